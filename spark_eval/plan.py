"""From a config to what the passes must compute, and no more."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial

from spark_eval.config import Evaluation, Model
from spark_eval.config.model import Gains
from spark_eval.config.rules import lacks, ranks
from spark_eval.engine.rows import of_model
from spark_eval.engine.state import State
from spark_eval.engine.streams import Reduction, Stream
from spark_eval.engine.terms import ROWS, SHARED, USED, Aggregate, Checksum
from spark_eval.metrics import metrics_of
from spark_eval.metrics.binary import SCORE_RANGE, SOFT_SCORES
from spark_eval.metrics.curve import CALIBRATION, GAINS, THRESHOLDS
from spark_eval.metrics.declaration import Need, Order, Setup, Statistic
from spark_eval.metrics.regression import LARGEST_ERROR
from spark_eval.prepare.tasks import Output, rounding
from spark_eval.tables.finish import SHARED_ROWS, ModelPlan, Test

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
    def of(
        cls, config: Evaluation, outputs: Sequence[Output], baseline: Mapping[str, Output], lacking: tuple[int, ...]
    ) -> "Plan":
        """`baseline` has its outputs by model, and `lacking` are the slicings that it has no columns for."""
        models: list[ModelPlan] = []
        for (name, model), output in zip(config.all_models.items(), outputs, strict=True):
            asked = {*(config.metrics or ())} | {
                gate.metric for gate in config.gates if gate.model in (None, name) or gate.no_worse_than == name
            }
            metrics = [
                metric
                for metric in metrics_of(config.task).values()
                if not lacks(config, bool(baseline), model, metric)
                and (
                    metric.name in asked
                    or metric.listed == "always"
                    or metric.given in ("campaign", "baseline")
                    or (metric.listed == "default" and config.metrics is None)
                )
            ]
            compared = models[0].metrics if models and config.comparisons else []
            paired = [metric for metric in metrics if metric.paired and metric in compared]
            tests = list(_tests(config, name))
            tables = {"metrics", *_tables(config, model), *["comparisons"] * bool(paired), *["tests"] * bool(tests)}
            in_floats = output.single_precision or baseline.get(name, output).single_precision
            setup = replace(_setup(config, model, output), not_in_baseline=lacking, drift_in_floats=in_floats)
            setup = replace(setup, reference_sign=models[0].setup.sign if models else setup.sign)
            plan = ModelPlan(name, setup, metrics, paired, frozenset(tables), tests=tests)
            statistics = [need for need in dict.fromkeys(_needs(plan)) if isinstance(need, Statistic)]
            models.append(replace(plan, statistics=statistics))
        return cls(models)

    @property
    def aggregates(self) -> list[Aggregate]:
        needs = [need for model in self.models for need in _needs(model) if not isinstance(need, Statistic)]
        return [*needs, Checksum()] if any(model.statistics for model in self.models) else needs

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

    def knowing(self, config: Evaluation, overall: Sequence[State], remarks: Mapping[str, str]) -> "Plan":
        """The plan, with what reading each model's output and its overall sums have shown."""
        models = []
        for plan, model, s in zip(self.models, config.all_models.values(), overall, strict=True):
            reason = ""
            if SCORE_RANGE[0] in _needs(plan) and model.score:
                if model.higher_is == "negative":
                    reason = "With higher_is: negative, the scores are not probabilities."
                elif max(-s[SCORE_RANGE[0]][0], s[SCORE_RANGE[1]][0] - 1) > rounding(plan.setup.single_precision):
                    reason = "The scores leave [0, 1], so they are not probabilities."
            no_threshold = f"{reason} Give a threshold." if reason and model.threshold is None else ""
            tables = plan.tables - {"calibration"} if reason else plan.tables
            remark = remarks[plan.name]
            if plan.setup.binary and model.score and not s[SOFT_SCORES][0]:
                remark = f"{remark} The scores are only 0 and 1, so the column looks like a `prediction`.".strip()
            setup = replace(plan.setup, no_probabilities=reason, no_threshold=no_threshold, remark=remark)
            models.append(replace(plan, setup=setup, tables=tables))
        same = [m for m, s in enumerate(overall) if models[m].paired and s[SHARED_ROWS][0] == s[ROWS][0]]
        twin = next((m for m in same if overall[m][ROWS][0] == overall[0][ROWS][0]), None)
        return Plan(models, frozenset(same), twin)


def _tests(config: Evaluation, model: str) -> Iterator[Test]:
    for number, (gate, rule) in enumerate(config.tests):
        if gate.model in (None, model) and (rule, model) != ("no_worse_than", gate.no_worse_than):
            metric, slicing = metrics_of(config.task)[gate.metric], config.slicings.index(str(config.slicing_of(gate)))
            if rule == "no_worse_than":
                yield Test(number, metric, slicing, None, -1 if metric.better == "higher" else 1)
            else:
                yield Test(number, metric, slicing, getattr(gate, rule), -1 if rule == "min" else 1)


def _needs(model: ModelPlan) -> Iterator[Need]:
    if model.setup.binary:
        yield SOFT_SCORES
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
