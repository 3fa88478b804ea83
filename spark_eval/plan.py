"""From a config to what the passes must compute, and no more."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial

from spark_eval.config import Evaluation, Model
from spark_eval.config.model import Gains
from spark_eval.config.rules import lacks, ranks
from spark_eval.engine.rows import of_model
from spark_eval.engine.state import State
from spark_eval.engine.streams import Cuts, Reduction, Stream
from spark_eval.engine.terms import ROWS, SHARED, USED, Aggregate
from spark_eval.metrics import metrics_of
from spark_eval.metrics.binary import SCORE_RANGE
from spark_eval.metrics.curve import CALIBRATION, GAINS, THRESHOLDS
from spark_eval.metrics.declaration import Need, Order, Setup, Statistic
from spark_eval.metrics.regression import LARGEST_ERROR
from spark_eval.prepare.tasks import Output
from spark_eval.tables.finish import SHARED_ROWS, ModelPlan
from spark_eval.tables.tally import tally, tally_needs

_TABLE_NEEDS: dict[str, Sequence[Need]] = {
    "gains": [GAINS],
    "thresholds": [THRESHOLDS],
    "calibration": [CALIBRATION, *SCORE_RANGE],
    "comparisons": [SHARED_ROWS],
    "worst": [LARGEST_ERROR],
}


@dataclass(frozen=True)
class Plan:
    models: list[ModelPlan]
    on_own_rows: frozenset[int] = frozenset()  # models whose every row the reference has too
    twin: int | None = None  # one of those that also has every row of the reference

    @classmethod
    def of(cls, config: Evaluation, outputs: Sequence[Output], has_baseline: bool, lacking: tuple[int, ...]) -> "Plan":
        """`lacking` are the slicings that the baseline has no columns for."""
        models: list[ModelPlan] = []
        for (name, model), output in zip(config.all_models.items(), outputs, strict=True):
            asked = {*(config.metrics or ())} | {
                gate.metric for gate in config.gates if gate.model in (None, name) or gate.no_worse_than == name
            }
            metrics = [
                metric
                for metric in metrics_of(config.task).values()
                if not lacks(config, has_baseline, model, metric)
                and (
                    metric.name in asked
                    or metric.listed == "always"
                    or metric.given in ("campaign", "baseline")
                    or (metric.listed == "default" and config.metrics is None)
                )
            ]
            compared = models[0].metrics if models and config.comparisons else []
            paired = [metric for metric in metrics if metric.paired and metric in compared]
            tables = {"metrics", *_tables(config, model), *["comparisons"] * bool(paired)}
            setup = replace(_setup(config, model, output), not_in_baseline=lacking)
            setup = replace(setup, reference_sign=models[0].setup.sign if models else setup.sign)
            plan = ModelPlan(name, setup, metrics, paired, frozenset(tables))
            statistics = [need for need in dict.fromkeys(_needs(plan)) if isinstance(need, Statistic)]
            orders = {statistic.orders(setup)[0] for statistic in statistics}
            tallied = sorted((order for order in orders if order.among != SHARED), key=repr)
            models.append(replace(plan, statistics=statistics, tallied=tallied))
        return cls(models)

    @property
    def aggregates(self) -> list[Aggregate]:
        needs = [need for model in self.models for need in _needs(model) if not isinstance(need, Statistic)]
        return needs + [need for model in self.models for order in model.tallied for need in tally_needs(order)]

    def streams(self) -> list[Stream]:
        by_model = [list(self._streams(m)) for m in range(len(self.models))]
        if self.twin is not None:
            # Its paired test ranks the reference's rows in the reference's order, so they need no stream of their own.
            for i, host in enumerate(by_model[self.twin]):
                then = host.then
                if then and (guest := next((each for each in by_model[0] if each.key == then.key), None)):
                    by_model[0].remove(guest)
                    by_model[self.twin][i] = replace(
                        host, then=replace(then, reductions=then.reductions + guest.reductions)
                    )
        return [stream for streams in by_model for stream in streams]

    def _streams(self, m: int) -> Iterator[Stream]:
        model = self.models[m]
        reductions: dict[Order, dict[str | None, list[Reduction]]] = {}
        for i, order in enumerate(model.tallied):
            reductions[order] = {None: [Reduction(f"{m}/tally/{i}", partial(tally, order), cuts=Cuts())]}
        for statistic in model.statistics:
            compute = partial(statistic.apply, model.setup)
            cuts = statistic.cuts(model.setup) if statistic.cuts else None
            for i, order in enumerate(statistic.orders(model.setup)):
                if order.among == SHARED and m in self.on_own_rows:
                    order = replace(order, among=USED)  # which saves ranking the same rows twice
                then = statistic.then(model.setup) if statistic.then else None
                reduction = Reduction(f"{m}/{statistic.kind(i)}", compute, statistic.overall_only, cuts)
                reductions.setdefault(order, {}).setdefault(then, []).append(reduction)
        for order, by_second_key in reductions.items():
            kind = "TINYINT" if order.binary else "DOUBLE"
            target = of_model(f"coalesce(CAST({order.target} AS {kind}), CAST(0 AS {kind}))", m)
            first = tuple(by_second_key.pop(None, ()))
            seconds = [Stream(of_model(str(k), m), target, order.binary, tuple(r)) for k, r in by_second_key.items()]
            key = of_model(f"IF({order.among}, {order.key}, NULL)", m)
            yield Stream(key, target, order.binary, first, *seconds)

    def knowing(self, config: Evaluation, overall: Sequence[State]) -> "Plan":
        """The plan, with what the overall sums show about each model."""
        models = []
        for plan, model, s in zip(self.models, config.all_models.values(), overall, strict=True):
            reason = ""
            if SCORE_RANGE[0] in _needs(plan) and model.score:
                if model.higher_is == "negative":
                    reason = "With higher_is: negative, the scores are not probabilities."
                elif s[SCORE_RANGE[0]][0] < 0 or s[SCORE_RANGE[1]][0] > 1:
                    reason = "The scores leave [0, 1], so they are not probabilities."
            no_threshold = f"{reason} Give a threshold." if reason and model.threshold is None else ""
            tables = plan.tables - {"calibration"} if reason else plan.tables
            setup = replace(plan.setup, no_probabilities=reason, no_threshold=no_threshold)
            models.append(replace(plan, setup=setup, tables=tables))
        same = [m for m, s in enumerate(overall) if models[m].paired and s[SHARED_ROWS][0] == s[ROWS][0]]
        twin = next((m for m in same if overall[m][ROWS][0] == overall[0][ROWS][0]), None)
        return Plan(models, frozenset(same), twin)


def _needs(model: ModelPlan) -> Iterator[Need]:
    for metric in model.metrics:
        yield from metric.needs
    for metric in model.paired:
        yield from metric.paired.needs if metric.paired else ()
    for table in sorted(model.tables):
        yield from _TABLE_NEEDS.get(table, ())


def _tables(config: Evaluation, model: Model) -> Iterator[str]:
    if config.task == "multiclass":
        yield from ("confusion", "classes")
    elif config.label and ranks(config, model):
        if config.gains or (config.gains is None and (config.task == "binary" or config.campaign)):
            yield "gains"
        if config.task == "binary" and (config.metrics is None if config.curves is None else config.curves):
            yield from ("thresholds", "calibration")
        if config.worst:
            yield "worst"


def _setup(config: Evaluation, model: Model, output: Output) -> Setup:
    gains = config.gains or Gains()
    setup = Setup(
        binary=config.task == "binary",
        sign=1 if model.higher_is == "negative" else -1,
        single_precision=output.single_precision,
        groups=gains.groups or 10,
        at=tuple(gains.at or ()),
        edges=tuple(gains.edges or ()),
        keep_ties=gains.ties == "keep",
        classes=output.classes,
    )
    if campaign := config.campaign:
        # As decimals, because 0.3 / 0.1 is under 3 in binary.
        contacts = int(Decimal(repr(campaign.budget)) / Decimal(repr(campaign.cost)))
        setup = replace(setup, contacts=contacts, cost=campaign.cost, value=campaign.value)
    return setup
