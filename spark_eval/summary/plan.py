"""From a config to what must be computed, and no more. A plan is plain data, which executors can read."""

from collections.abc import Iterator, Mapping, Sequence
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
from spark_eval.metrics.terms import SHARED_ROWS, WEIGHT, Aggregate, Extreme, Sum
from spark_eval.rows.prepare import Prepared
from spark_eval.rows.tasks import Output

_TABLE_NEEDS: dict[str, Sequence[Need]] = {
    "gains": [GAINS],
    "calibration": [CALIBRATION, *SCORE_RANGE],
    "comparisons": [SHARED_ROWS],
    "worst": [LARGEST_ERROR],
}
_OF_SUMS = {"metrics", "confusion", "classes", "comparisons"}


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

    @property
    def needs(self) -> list[Need]:
        needs: list[Need] = [WEIGHT, *[SOFT_SCORES] * (self.setup.binary and self.setup.scored)]
        needs += (need for metric in self.metrics for need in metric.needs)
        needs += (need for metric in self.paired if metric.paired for need in metric.paired.needs)
        needs += (need for table in sorted(self.tables) for need in _TABLE_NEEDS.get(table, ()))
        return list(dict.fromkeys(needs))

    @property
    def groups(self) -> list[Groups]:
        return [need for need in self.needs if isinstance(need, Groups)]

    @property
    def statistics(self) -> list[Statistic]:
        cuts = [each.grouping(self.setup).cuts for each in self.groups]
        cuts += [AT_THRESHOLDS] * ("thresholds" in self.tables)
        own = [need for need in self.needs if isinstance(need, Statistic)]
        return [*own, curve(self.setup.binary, cuts)] if cuts else own


@dataclass(frozen=True)
class Plan:
    models: Sequence[ModelPlan]  # the reference first
    slicings: Sequence[str]  # as `segment_by` names them
    weighted: bool
    prices: tuple[float, float] | None = None  # a campaign's value of a conversion, and cost of a contact
    worst_rows: int = 0

    @property
    def aggregates(self) -> list[Aggregate]:
        needs = (need for model in self.models for need in model.needs)
        return list(dict.fromkeys(need for need in needs if isinstance(need, Sum | Extreme)))

    def of_sums(self) -> "Plan":
        """Without what takes a ranking, or the rows themselves."""

        def summed(needs: Sequence[Need]) -> bool:
            return all(isinstance(need, Sum | Extreme) for need in needs)

        def model(plan: ModelPlan) -> ModelPlan:
            metrics = [metric for metric in plan.metrics if summed(metric.needs)]
            paired = [metric for metric in plan.paired if metric in metrics]
            tables = plan.tables & (_OF_SUMS if paired else _OF_SUMS - {"comparisons"})
            return ModelPlan(plan.name, plan.setup, metrics, paired, tables)

        return Plan([model(each) for each in self.models], self.slicings, self.weighted)


def make_plan(config: Evaluation, table: Prepared, baseline: Prepared | None) -> Plan:
    earlier: Mapping[str, Output] = baseline.outputs if baseline else {}
    present = set((baseline or table).keys)
    lacking = tuple(i for i, keys in enumerate(table.slicings.keys) if not present.issuperset(keys))
    models: list[ModelPlan] = []
    for (name, model), output in zip(config.all_models.items(), table.outputs.values(), strict=True):
        metrics = list(_metrics(config, name, model, has_baseline=bool(earlier)))
        compared = models[0].metrics if models and config.comparisons else []
        paired = [metric for metric in metrics if metric.paired and metric in compared]
        tests = list(_tests(config, name))
        tables = {"metrics", *_tables(config, model), *["comparisons"] * bool(paired), *["tests"] * bool(tests)}
        setup = replace(
            _setup(config, model, output),
            not_in_baseline=lacking,
            drift_in_floats=output.single_precision or earlier.get(name, output).single_precision,
            remark=table.remarks[name],
        )
        models.append(ModelPlan(name, setup, metrics, paired, frozenset(tables), tests))
    prices = (config.campaign.value, config.campaign.cost) if config.campaign else None
    return Plan(models, config.slicings, table.rows.weighted, prices, config.worst.rows if config.worst else 0)


def _metrics(config: Evaluation, name: str, model: Model, has_baseline: bool) -> Iterator[Metric]:
    gated = (gate.metric for gate in config.gates if gate.model in (None, name) or gate.no_worse_than == name)
    asked = {*(config.metrics or ()), *gated}
    for metric in metrics_of(config.task).values():
        unasked = metric.listed == "always" or (metric.listed == "default" and config.metrics is None)
        wanted = unasked or metric.name in asked or metric.given in ("campaign", "baseline")
        if wanted and not lacks(config, has_baseline, model, metric):
            yield metric


def _tests(config: Evaluation, model: str) -> Iterator[Test]:
    for gate, metric, slicing, tests in config.criteria:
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
