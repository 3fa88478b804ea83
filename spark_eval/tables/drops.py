"""`max_drop`. A period's reference depends on which earlier ones passed, so the driver walks them in order.

It holds a few numbers for each judged value, under a hash of its model and segment.
"""

from collections.abc import Collection, Sequence
from itertools import takewhile
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_eval.arrays import Array, Records, concatenate, where
from spark_eval.config.model import Criterion
from spark_eval.metrics.intervals import difference, holm, upper_tail
from spark_eval.spark.engines import hash64
from spark_eval.spark.frames import collect
from spark_eval.spark.result_table import LocalTable, arrow_schema
from spark_eval.spark.sql import text
from spark_eval.tables.builders import as_column
from spark_eval.tables.schemas import SEGMENT

_ESTIMATE = ("value", "lower", "upper")
_DECIDED = {"run": "string", "id": "long"} | dict.fromkeys(("before", "moved", "least", "most"), "double")
_DECIDED |= dict.fromkeys(("source", "outcome", "tests"), "string")


class EarlierRuns(Protocol):
    """What gates need of the stored runs. Pending ones are not among them."""

    others: list[str]  # all but this job's
    earlier: list[str]  # those before the job's last run, its own too, that it may be compared with; the latest first
    damaged: dict[str, str]

    def may_have_passed(self, run: str) -> bool: ...

    def require(self, runs: Collection[str]) -> None:
        """Raises DataError if one is damaged."""

    def metrics(self, runs: Sequence[str], where: str, models: Sequence[str], needed: Collection[str]) -> DataFrame: ...


def _id(frame: DataFrame) -> str:
    return f"{hash64(frame.sparkSession, 0, ['model', 'segment'])} AS id"


def _by_run(frame: DataFrame, *more: str) -> dict[str, Records]:
    found = collect(frame.selectExpr("run", _id(frame), *_ESTIMATE, *more))
    found |= {name: found[name].astype(float) for name in (*_ESTIMATE, *more)}
    order = np.argsort(found["run"], kind="stable")
    runs, starts = np.unique(found.pop("run")[order], return_index=True)
    return {run: where(found, at) for run, at in zip(runs, np.split(order, starts[1:]), strict=False)}


class Drop:
    """Of one gate. `values` are its rows of `metrics`, and with `min_rows` how many rows each `used`."""

    def __init__(self, criterion: Criterion, values: DataFrame) -> None:
        self.gate, self._better, self._values = criterion.gate, criterion.metric.better, values
        self.per_period = criterion.metric.total and self.gate.against_span  # then references are read so
        self._own = _by_run(values, *["used"] * bool(self.gate.min_rows), *["merged"] * bool(self.gate.window))
        self._ids = np.unique(np.concatenate([np.zeros(0, np.int64), *(rows["id"] for rows in self._own.values())]))
        self._known, self._decided = dict[str, Records](), list[Records]()
        self.forget()

    def forget(self) -> None:
        self._before = {name: np.full(len(self._ids), np.nan) for name in _ESTIMATE}
        self._source = np.full(len(self._ids), None, object)

    def read(self, rows: DataFrame) -> None:
        """Values that may become the reference, by run or span."""
        self._known |= _by_run(rows.where(f"metric = {text(self.gate.metric)} AND value IS NOT NULL"))

    def remember(self, run: str, called: str | None = None) -> None:
        """Its values become the reference, where it has any."""
        if rows := self._own.get(run) or self._known.get(run):
            rows = where(rows, np.isin(rows["id"], self._ids) & ~np.isnan(rows["value"]))
            at = np.searchsorted(self._ids, rows["id"])
            self._source[at] = called or f"run {run}"
            for name, values in self._before.items():
                values[at] = rows[name]

    def start_from(self, history: EarlierRuns, passed: list[str], where: str, models: Sequence[str]) -> None:
        """Of these stored runs, latest first, the older ones are read only for a segment that the latest lacks."""
        self.remember(passed[0])
        if not (passed[1:] and self._lacking()):
            return
        older = history.metrics(passed, f"metric = {text(self.gate.metric)} AND {where}", models, ())
        sound = list(takewhile(lambda run: run not in history.damaged, passed))
        place = f"array_position(CAST(array({', '.join(map(text, sound))}) AS ARRAY<STRING>), run)"
        by_segment = older.where(f"value IS NOT NULL AND {place} > 0").groupBy(*SEGMENT, "metric")
        latest = by_segment.agg(F.expr(f"min_by(struct(run, {', '.join(_ESTIMATE)}), {place}) AS latest"))
        self.read(latest.select(*SEGMENT, "metric", "latest.*"))
        for run in reversed(sound):
            self.remember(run)
        if sound != passed and self._lacking():
            history.require(passed)

    def _lacking(self) -> bool:
        judged = (rows["id"][~np.isnan(rows["value"]) & ~self._too_small(rows)] for rows in self._own.values())
        return any(np.isnan(self._before["value"][np.searchsorted(self._ids, ids)]).any() for ids in judged)

    def _too_small(self, rows: Records, before: Array | float = np.nan) -> Array:
        """A segment that has shrunk below min_rows is what a drop in `rows` is for."""
        used = rows.get("used", np.zeros(len(rows["id"])))
        return np.fmax(used, before if self.gate.metric == "rows" else 0) < self.gate.min_rows

    def fails(self, run: str, no_reference: str) -> bool:
        """Judges a run against what is remembered."""
        if not (rows := self._own.get(run)):
            return False
        at, limit = np.searchsorted(self._ids, rows["id"]), self.gate.max_drop or 0
        before, count = where(self._before, at), len(at)
        before["value"] *= rows.get("merged", 1) if self.per_period else 1
        with np.errstate(all="ignore"):
            moved = difference(self._badness(rows), self._badness(before))
            assert moved.z
            p_values = upper_tail(moved.z(limit)) if self.gate.significant else np.zeros(count)
        small, unset = self._too_small(rows, before["value"]), np.isnan(before["value"])
        tests = int(np.sum(~np.isnan(moved.lower) & ~small))
        # Equal runs differ in their last digits, and 0.8 - 0.7 is not 0.1.
        outcomes: dict[str, Any] = {"within": unset | (moved.value <= limit + 1e-11 * np.abs(before["value"]))}
        if self.gate.significant:
            outcomes |= {"thin": np.isnan(moved.lower), "unclear": moved.lower <= limit}
            outcomes["chance"] = (p_values > holm(p_values[~small & ~np.isnan(p_values)], tests)) & (tests > 1)
        which = np.select(list(outcomes.values()), list(range(len(outcomes))), len(outcomes))

        decided: dict[str, Any] = {
            "id": rows["id"],
            "before": before["value"],
            "moved": moved.value,
            "least": moved.lower,
            "most": moved.upper,
        }
        decided |= {"outcome": np.array([*outcomes, "fail"], object)[which]}
        decided |= {"source": np.where(unset, np.array(no_reference, object), self._source[at])}
        self._decided.append(
            decided | {"run": np.full(count, run, object), "tests": np.full(count, f"{tests:,}", object)}
        )
        failing = (np.isnan(rows["value"]) | (which == len(outcomes))) & ~small
        return self.gate.severity == "fail" and bool(failing.any())

    def _badness(self, rows: Records) -> Records:
        turned = rows["value"] < 0 if self._better == "zero" else self._better == "higher"
        ends = {"value": "value", "lower": "upper", "upper": "lower"}
        return {name: np.where(turned, -rows[other], rows[name]) for name, other in ends.items()}

    def decided(self) -> DataFrame:
        """The values, with their outcomes."""
        schema, found = arrow_schema(_DECIDED), concatenate(self._decided) if self._decided else None
        table = (
            pa.table({name: as_column(found[name], kind) for name, kind in _DECIDED.items()})
            if found
            else schema.empty_table()
        )
        values = self._values.selectExpr("*", _id(self._values))
        values = values.join(LocalTable(values.sparkSession, table).frame, ["run", "id"])
        return (
            values.withColumn("used", F.greatest("used", "before"))
            if self.gate.metric == "rows" and self.gate.min_rows
            else values
        )
