"""From sums and rank records to rows of the result tables, in NumPy. Runs on the driver or on executors."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from spark_eval.engine.state import State
from spark_eval.engine.tally import Tally
from spark_eval.engine.terms import ROWS, SHARED, Aggregate, Array, Records, Sum
from spark_eval.metrics.binary import f_score
from spark_eval.metrics.curve import CALIBRATION, GAINS, THRESHOLDS, groups
from spark_eval.metrics.declaration import Estimate, Metric, Setup, Statistic
from spark_eval.metrics.intervals import upper_tail
from spark_eval.metrics.multiclass import cells, class_scores, classes
from spark_eval.tables.schemas import GAINS_GROUPS, OWN_COLUMNS, SEGMENT, TESTS

SHARED_ROWS = Sum(power=0, among=SHARED)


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
    statistics: Sequence[Statistic] = ()
    tests: Sequence[Test] = ()


def _long(s: State, estimates: Sequence[tuple[Metric, Estimate]], no_rows: Array, reason: str) -> Records:
    """A row per segment and metric."""
    columns: dict[str, list[Array]] = {name: [] for name in ("value", "lower", "upper", "p_value", "note")}
    for metric, estimate in estimates:
        unexplained = ~np.isfinite(estimate.value) & np.equal(estimate.note, np.array(None))
        estimate = estimate.unless(unexplained | np.isinf(estimate.value), "The values overflow a double.")
        estimate = estimate.unless(no_rows & metric.needs_rows, reason)
        for name, values in columns.items():
            values.append(np.broadcast_to(getattr(estimate, name), len(s)))
    wanted = np.column_stack([(s.slicing == 0) | (not metric.overall_only) for metric, _ in estimates])
    at, which = np.nonzero(wanted)
    names = np.array([metric.name for metric, _ in estimates], object)
    return {"at": at, "metric": names[which]} | {name: np.column_stack(each)[wanted] for name, each in columns.items()}


def _metrics(s: State, model: ModelPlan, reference: ModelPlan) -> Records:
    estimates = [(metric, metric.compute(s, model.setup)) for metric in model.metrics]
    rows = _long(s, estimates, s[ROWS] == 0, "No row is usable.")
    if remark := model.setup.remark:
        main = next((each for each in model.metrics if each.better and each.listed != "always"), model.metrics[0])
        for i in np.flatnonzero((s.slicing[rows["at"]] == 0) & (rows["metric"] == main.name)):
            rows["note"][i] = f"{rows['note'][i] or ''} {remark}".strip()
    return rows


def _difference(s: State, metric: Metric, model: ModelPlan, reference: ModelPlan) -> Estimate:
    both = replace(
        model.setup,
        no_probabilities=model.setup.no_probabilities or reference.setup.no_probabilities,
        no_threshold=model.setup.no_threshold or reference.setup.no_threshold,
    )
    assert metric.paired
    return metric.paired.compute(s, both)


def _comparisons(s: State, model: ModelPlan, reference: ModelPlan) -> Records:
    estimates = [(metric, _difference(s, metric, model, reference)) for metric in model.paired]
    rows = _long(s, estimates, s[SHARED_ROWS] == 0, "The models share no usable row.")
    return rows | {"difference": rows["value"], "reference": np.full(len(rows["at"]), reference.name, object)}


def _tests(s: State, model: ModelPlan, reference: ModelPlan) -> Records:
    """One-sided p-values."""
    found = []
    for number, metric, slicing, limit, side in model.tests:
        estimate = _difference(s, metric, model, reference) if limit is None else metric.compute(s, model.setup)
        assert estimate.z
        at = np.flatnonzero(s.slicing == slicing)
        found.append((at, np.full(len(at), number), upper_tail(side * estimate.z(limit or 0)[at])))
    return dict(zip(("at", "test", "p_value"), map(np.concatenate, zip(*found, strict=True)), strict=True))


def _thresholds(s: State, model: ModelPlan, reference: ModelPlan) -> Records:
    found = s.records(THRESHOLDS.kind())
    order = np.lexsort((model.setup.sign * found["threshold"], found["at"]))
    rows = {name: found[name][order] for name in ("at", "threshold", "tp", "fp", "fn", "tn")}
    tp, fp, fn, tn = (rows[name] for name in ("tp", "fp", "fn", "tn"))
    return rows | {
        "precision": tp / (tp + fp),
        "recall": tp / (tp + fn),
        "fpr": fp / (fp + tn),
        "f1": f_score(tp, fp, fn),
    }


def _calibration(s: State, model: ModelPlan, reference: ModelPlan) -> Records:
    bins = groups(s, model.setup, CALIBRATION)
    bins |= {"bucket": 11 - bins["bucket"], "response_rate": bins["positives"] / bins["size"]}
    order = np.lexsort((bins["bucket"], bins["at"]))
    return {name: values[order] for name, values in bins.items()}


def _confusion(s: State, model: ModelPlan, reference: ModelPlan) -> Records:
    names, found = cells(s)
    order = np.lexsort((found["predicted"], found["actual"], found["at"]))
    named = found | {"actual": names[found["actual"]], "predicted": names[found["predicted"]]}
    return {name: values[order] for name, values in named.items()}


def _classes(s: State, model: ModelPlan, reference: ModelPlan) -> Records:
    names, found = classes(s)
    return {"at": found.at, "class": names, "size": found.actual} | class_scores(found)


BUILDERS: dict[str, Callable[[State, ModelPlan, ModelPlan], Records]] = {
    "metrics": _metrics,
    "gains": lambda s, model, _: groups(s, model.setup, GAINS),
    "thresholds": _thresholds,
    "calibration": _calibration,
    "confusion": _confusion,
    "classes": _classes,
    "comparisons": _comparisons,
    "tests": _tests,
}
_READS = {"gains": GAINS, "thresholds": THRESHOLDS, "calibration": CALIBRATION}


@dataclass(frozen=True)
class Finisher:
    table: str
    models: Sequence[ModelPlan]
    slicings: Sequence[str]
    names: Mapping[Aggregate, str]
    tally: Tally | None  # what the rank pass must have seen, if there was one

    @property
    def columns(self) -> dict[str, str]:
        return SEGMENT | (OWN_COLUMNS | {"gains": GAINS_GROUPS, "tests": TESTS})[self.table]

    def reads(self, kind: str) -> bool:
        """Whether this table may need records of that kind."""
        if self.table in _READS:
            return kind.endswith(_READS[self.table].kind())
        return not kind.endswith(THRESHOLDS.kind())

    def __call__(self, parts: Mapping[str, Records]) -> pa.Table:
        if self.tally:
            self.tally.check(State(parts, 0, self.names))
        return pa.concat_tables(self._by_model(parts))

    def _by_model(self, parts: Mapping[str, Records]) -> Iterator[pa.Table]:
        for m, model in enumerate(self.models):
            if self.table in model.tables:
                s = State(parts, m, self.names)
                rows = BUILDERS[self.table](s, model, self.models[0])
                at = rows["at"]
                segment = {
                    "model": pa.repeat(model.name, len(at)),
                    "segment_by": pa.array(self.slicings).take(s.slicing[at]),
                    "segment": pa.array(s.json, pa.string()).take(at),
                }
                own = {name: _column(rows[name], kind) for name, kind in self.columns.items() if name not in segment}
                yield pa.table(segment | own)


def _column(values: Array, kind: str) -> pa.Array:
    if kind == "double":
        return pa.array(values, pa.float64(), mask=~np.isfinite(values))
    return pa.array(values, pa.string() if kind == "string" else pa.int32())
