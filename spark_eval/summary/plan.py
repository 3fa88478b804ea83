"""From a config to what must be computed, and no more. A plan is plain data, which executors can read."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import NamedTuple

from spark_eval.config import Evaluation, Model
from spark_eval.config.model import Gains
from spark_eval.config.rules import lacks, ranks
from spark_eval.metrics import metrics_of
from spark_eval.metrics.binary import SCORE_RANGE, SOFT_SCORES
from spark_eval.metrics.curve import AT_THRESHOLDS, CALIBRATION, GAINS, curve
from spark_eval.metrics.cuts import Grouping
from spark_eval.metrics.declaration import Groups, Metric, Need, Setup, Statistic
from spark_eval.metrics.regression import LARGEST_ERROR
from spark_eval.metrics.sketch import BESIDE_A_SKETCH, OVERALL_CELLS, SEGMENT_CELLS, merges, sketch
from spark_eval.metrics.terms import SHARED_ROWS, WEIGHT, Aggregate, Extreme, Sum
from spark_eval.rows.prepare import Prepared
from spark_eval.rows.tasks import NOTHING, Output

_TABLE_NEEDS: dict[str, Sequence[Need]] = {
    "gains": [GAINS],
    "calibration": [CALIBRATION, *SCORE_RANGE],
    "comparisons": [SHARED_ROWS],
    "worst": [LARGEST_ERROR],
}
_IN_WINDOWS = {"binary": {"gains", "calibration"}, "multiclass": {"confusion", "classes"}, "regression": set()}


class Test(NamedTuple):
    """A gate's question: is a metric past a limit, or its paired difference past 0?"""

    number: int
    metric: Metric
    slicing: int
    limit: float | None  # None for the difference
    side: int  # 1 if above the limit is bad, else -1


@dataclass(frozen=True)
class ModelPlan:
    name: str
    setup: Setup
    metrics: Sequence[Metric]
    paired: Sequence[Metric]  # those that are compared with the reference
    tables: frozenset[str]
    tests: Sequence[Test] = ()
    cells: Sequence[int] = ()  # of its sketch, by slicing

    @property
    def needs(self) -> list[Need]:
        needs: list[Need] = [WEIGHT, *[SOFT_SCORES] * (self.setup.binary and self.setup.scored)]
        needs += (need for metric in self.metrics for need in metric.needs)
        needs += (need for metric in self.paired if metric.paired for need in metric.paired.needs)
        needs += (need for table in sorted(self.tables) for need in _TABLE_NEEDS.get(table, ()))
        return list(dict.fromkeys([*needs, *BESIDE_A_SKETCH * bool(self.cells)]))

    @property
    def groups(self) -> list[Groups]:
        return [need for need in self.needs if isinstance(need, Groups)]

    @property
    def statistics(self) -> list[Statistic]:
        cuts = [each.grouping(self.setup).cuts for each in self.groups]
        cuts += [AT_THRESHOLDS] * ("thresholds" in self.tables)
        own = [need for need in self.needs if isinstance(need, Statistic)]
        own += [sketch(self.setup, self.cells)] if self.cells else []
        return [*own, curve(self.setup.binary, cuts)] if cuts else own


@dataclass(frozen=True)
class Plan:
    models: Sequence[ModelPlan]  # the reference first
    slicings: Sequence[str]  # as `segment_by` names them
    weighted: bool
    prices: tuple[float, float] | None = None  # a campaign's value of a conversion, and cost of a contact
    worst_rows: int = 0
    last_mature: str | None = None  # with periods

    @property
    def aggregates(self) -> list[Aggregate]:
        needs = (need for model in self.models for need in model.needs)
        return list(dict.fromkeys(need for need in needs if isinstance(need, Sum | Extreme)))

    def is_mature(self, run: str) -> bool:
        """With periods, the run of no name has the rows that lack a day. It is neither mature nor pending."""
        return self.last_mature is None or "" < run <= self.last_mature


def make_plan(config: Evaluation, table: Prepared, baseline: Prepared | None) -> Plan:
    earlier: Mapping[str, Output] = baseline.outputs if baseline else {}
    present, period = {"day", *(baseline or table).keys}, table.roles.period
    lacking = tuple(i for i, keys in enumerate(table.slicings.keys) if not present.issuperset(keys))
    models: list[ModelPlan] = []
    for (name, model), output in zip(config.all_models.items(), table.outputs.values(), strict=True):
        setup = replace(
            _setup(config, model, output),
            not_in_baseline=lacking,
            drift_in_floats=output.single_precision or earlier.get(name, output).single_precision,
            remark=table.remarks[name],
        )
        metrics = list(_metrics(config, name, model, has_baseline=bool(earlier)))
        plan = _model_plan(config, name, setup, metrics, set(_tables(config, model)), models[:1])
        if period and config.label and setup.binary and setup.scored:
            plan = replace(plan, cells=(OVERALL_CELLS, *[SEGMENT_CELLS] * len(config.segments)))
        models.append(plan)
    prices = (config.campaign.value, config.campaign.cost) if config.campaign else None
    worst = config.worst.rows if config.worst else 0
    return Plan(models, config.slicings, table.rows.weighted, prices, worst, period.last_mature if period else None)


def window_plan(config: Evaluation, in_floats: Collection[str]) -> Plan:
    """For merged summaries. `in_floats` are the models whose scores have 32 bits."""
    models: list[ModelPlan] = []
    for name, model in config.all_models.items():
        setup = _setup(config, model, Output(NOTHING, single_precision=name in in_floats))
        tables = _IN_WINDOWS[config.task].intersection(_tables(config, model))
        metrics = [each for each in _metrics(config, name, model, in_window=True) if merges(each, config.task)]
        needs = {*(need for each in metrics for need in each.needs), *[GAINS] * ("gains" in tables)}
        bounds = (each for each in metrics_of(config.task).values() if each.listed == "in windows")
        metrics += [each for each in bounds if each not in metrics and needs.issuperset(each.needs)]
        models.append(_model_plan(config, name, setup, metrics, tables, models[:1], in_window=True))
    return Plan(models, config.slicings, bool(config.weight))


def _model_plan(
    config: Evaluation,
    name: str,
    setup: Setup,
    metrics: list[Metric],
    tables: set[str],
    reference: Sequence[ModelPlan],
    in_window: bool = False,
) -> ModelPlan:
    compared = reference[0].metrics if reference and config.comparisons else []
    paired = [
        each
        for each in metrics
        if each.paired and each in compared and (not in_window or merges(each.paired, config.task))
    ]
    tests = list(_tests(config, name, in_window))
    tables = {"metrics", *tables, *["comparisons"] * bool(paired), *["tests"] * bool(tests)}
    return ModelPlan(name, setup, metrics, paired, frozenset(tables), tests)


def _metrics(
    config: Evaluation, name: str, model: Model, has_baseline: bool = False, in_window: bool = False
) -> Iterator[Metric]:
    gated = (gate.metric for gate in config.gates if gate.model in (None, name) or gate.no_worse_than == name)
    asked = {*(config.metrics or ()), *gated}
    for metric in metrics_of(config.task).values():
        unasked = metric.listed == "always" or (metric.listed == "default" and config.metrics is None)
        wanted = unasked or metric.name in asked or metric.given in ("campaign", "baseline")
        if wanted and not lacks(config, has_baseline, model, metric, in_window):
            yield metric


def _tests(config: Evaluation, model: str, in_window: bool) -> Iterator[Test]:
    for gate, metric, slicing, tests in (each for each in config.criteria if bool(each.gate.window) == in_window):
        for rule, number in tests.items():
            if gate.model not in (None, model) or (rule, model) == ("no_worse_than", gate.no_worse_than):
                continue
            if rule == "no_worse_than":
                limit, side = None, -1 if metric.better == "higher" else 1
            else:
                limit, side = getattr(gate, rule), -1 if rule == "min" else 1
            yield Test(number, metric, config.slicings.index(slicing), limit, side)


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
    gains, campaign = config.gains or Gains(), config.campaign
    setup = Setup(
        binary=config.task == "binary",
        scored=model.score is not None,
        has_threshold=model.threshold is not None,
        sign=1 if model.higher_is == "negative" else -1,
        single_precision=output.single_precision,
        # As decimals, because 0.3 / 0.1 is under 3 in binary.
        contacts=int(Decimal(repr(campaign.budget)) / Decimal(repr(campaign.cost))) if campaign else 0,
        classes=output.classes,
    )
    bands, shares = setup.bands(gains.edges or ()), tuple(gains.at or ())
    return replace(setup, gains=Grouping(bands, shares, groups=gains.groups or 10, keep_ties=gains.ties == "keep"))
