"""The tables that NumPy builds from a part of a summary, on the driver or on an executor."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from spark_eval.arrays import Array, Records
from spark_eval.metrics.declaration import Estimate, Metric
from spark_eval.metrics.intervals import upper_tail
from spark_eval.metrics.multiclass import cells, class_scores, classes
from spark_eval.metrics.state import Part, State
from spark_eval.metrics.terms import ROWS, SHARED_ROWS
from spark_eval.metrics.windows import unless_undefined
from spark_eval.spark.result_table import ARROW_TYPES
from spark_eval.summary.matching import paired_name
from spark_eval.summary.plan import ModelPlan, Plan


def _long(s: State, estimates: Sequence[tuple[Metric, Estimate]], no_rows: Array, reason: str) -> Records:
    """A row per segment and metric."""
    columns: dict[str, list[Array]] = {name: [] for name in ("value", "lower", "upper", "deviations", "note")}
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
    estimates = [(metric, unless_undefined(metric.compute(s, model.setup), s, metric.name)) for metric in model.metrics]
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
    return unless_undefined(metric.paired.compute(s, both), s, paired_name(metric.name))


def _comparisons(s: State, model: ModelPlan, reference: ModelPlan) -> Records:
    estimates = [(metric, _difference(s, metric, model, reference)) for metric in model.paired]
    rows = _long(s, estimates, s[SHARED_ROWS] == 0, "The models share no usable row.")
    tested = {"difference": rows["value"], "p_value": 2 * upper_tail(np.abs(rows["deviations"]))}
    return rows | tested | {"reference": np.full(len(rows["at"]), reference.name, object)}


def _tests(s: State, model: ModelPlan, reference: ModelPlan) -> Records:
    """One-sided p-values."""
    found = []
    for number, metric, slicing, limit, side in model.tests:
        estimate = _difference(s, metric, model, reference) if limit is None else metric.compute(s, model.setup)
        assert estimate.z
        at = np.flatnonzero(s.slicing == slicing)
        found.append((at, np.full(len(at), number), upper_tail(side * estimate.z(limit or 0)[at])))
    return dict(zip(("at", "test", "p_value"), map(np.concatenate, zip(*found, strict=True)), strict=True))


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
    "confusion": _confusion,
    "classes": _classes,
    "comparisons": _comparisons,
    "tests": _tests,
}


def build(table: str, columns: Mapping[str, str], plan: Plan, part: Part) -> pa.Table:
    tables = []
    for m, model in enumerate(plan.models):
        if table in model.tables:
            s = State(part, m)
            tables.append(as_table(BUILDERS[table](s, model, plan.models[0]), columns, s, model.name, plan.slicings))
    return pa.concat_tables(tables)


def as_table(rows: Records, columns: Mapping[str, str], s: State, model: str, slicings: Sequence[str]) -> pa.Table:
    """The rows, with the names of their runs, model and segments."""
    names = {
        "run": pa.array(s.run, pa.string()).take(rows["at"]),
        "model": pa.repeat(model, len(rows["at"])),
        "segment_by": pa.array(slicings).take(s.slicing[rows["at"]]),
        "segment": pa.array(s.json, pa.string()).take(rows["at"]),
    }
    return pa.table(
        {name: names[name] if name in names else as_column(rows[name], kind) for name, kind in columns.items()}
    )


def as_column(values: Array, kind: str) -> pa.Array:
    if kind == "double":
        return pa.array(values, pa.float64(), mask=~np.isfinite(values))
    return pa.array(values, ARROW_TYPES[kind])
