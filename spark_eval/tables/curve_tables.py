"""Hands the models' curves to the window queries, and their groups on to the metrics that read them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import functions as F

from spark_eval.arrays import Records, between, changes, where
from spark_eval.metrics.curve import CALIBRATION, GAINS, SUMS, coarser, in_order
from spark_eval.metrics.cuts import Grouping
from spark_eval.metrics.pairs import BOUNDS
from spark_eval.metrics.state import Part, State
from spark_eval.metrics.windows import WIDEST_GAIN_BOUND
from spark_eval.spark.result_table import ResultTable
from spark_eval.spark.sql import pick
from spark_eval.summary.parts import Parts
from spark_eval.summary.plan import Plan
from spark_eval.tables.builders import as_column, as_table
from spark_eval.tables.gains import BLOCK, CURVE_KEYS, TOTALS, curve, groups, lift_and_gain, thresholds
from spark_eval.tables.schemas import KEY, OWN_COLUMNS

_READ_BY_METRICS = "grouping segment_id bucket size positives min_score max_score mean_score lift cum_profit"


class _Use(NamedTuple):
    """Of a model's curve."""

    model: int
    name: str
    grouping: Grouping | None = None
    overall_only: bool = False


def threshold_table(plan: Plan, parts: Parts) -> dict[str, ResultTable]:
    uses = [_Use(m, "thresholds") for m, model in enumerate(plan.models) if "thresholds" in model.tables]
    if not uses:
        return {}
    packed, columns = _packed(plan, parts, uses, ["high", *SUMS]), KEY | OWN_COLUMNS["thresholds"]
    return {"thresholds": packed.derived(thresholds(curve(packed.frame), plan.weighted), columns)}


def group_tables(plan: Plan, parts: Parts, until: ExitStack) -> tuple[dict[str, ResultTable], Parts]:
    """Gains and calibration, and the parts with the groups that metrics read. One query makes them all."""
    uses, shown, read = list[_Use](), dict[str, list[int]](), dict[int, str]()
    for m, model in enumerate(plan.models):
        for each in model.groups:
            if each.name in model.tables:
                shown.setdefault(each.name, []).append(len(uses))
            if any(each in metric.needs for metric in model.metrics):
                read[len(uses)] = f"{m}/{each.name}"
            uses.append(_Use(m, each.name, each.grouping(model.setup), each.overall_only))
    if not uses:
        return {}, parts

    packed = _packed(plan, parts, uses, BLOCK)
    rows = groups(curve(packed.frame), [use.grouping for use in uses if use.grouping], plan.weighted)
    # Calibration counts its bins from the lowest scores, and has no use for running sums.
    bucket = pick("grouping", ["11 - bucket" if use.name == CALIBRATION.name else "bucket" for use in uses])
    rows = lift_and_gain(rows.withColumn("bucket", F.expr(bucket)), plan.prices)
    found = packed.derived(rows, CURVE_KEYS | OWN_COLUMNS["gains"]).computed(until)
    if read:
        parts = parts.adding(found.where(grouping=list(read)).select(_READ_BY_METRICS.split()), partial(_by_kind, read))
    return {name: found.where(grouping=own).select(KEY | OWN_COLUMNS[name]) for name, own in shown.items()}, parts


def _by_kind(kinds: Mapping[int, str], found: Records) -> Part:
    found["segment"] = found.pop("segment_id")
    return {kind: where(found, found["grouping"] == number) for number, kind in kinds.items()}


def _packed(plan: Plan, parts: Parts, uses: Sequence[_Use], arrays: Sequence[str]) -> ResultTable:
    """A row of arrays for each use and segment."""

    def curves(part: Part) -> Iterator[pa.Table]:
        for m in dict.fromkeys(use.model for use in uses):
            s = State(part, m)
            whole = in_order(s)
            own = ((number, use) for number, use in enumerate(uses) if use.model == m)
            yield from (_as_rows(plan, s, whole, use, number, arrays) for number, use in own)

    columns = CURVE_KEYS | TOTALS | dict.fromkeys(arrays, "array<double>")
    return parts.curves(lambda part: pa.concat_tables(curves(part)), columns, ["place", "segment_id"])


def _as_rows(plan: Plan, s: State, blocks: Records, use: _Use, number: int, arrays: Sequence[str]) -> pa.Table:
    if use.overall_only:
        blocks = where(blocks, s.slicing[blocks["at"]] == 0)
    if use.name == GAINS.name and (wide := s.totals(BOUNDS)["gain"] > WIDEST_GAIN_BOUND).any():
        blocks = where(blocks, ~wide[blocks["at"]])
    if use.grouping:  # Spark's cost is per row, and a query for ten groups needs few of the blocks
        blocks = coarser(blocks, use.grouping.cuts, plan.weighted)
    blocks = {"negatives": np.zeros(len(blocks["at"]))} | blocks
    bounds = np.append(np.flatnonzero(changes(blocks["at"])), len(blocks["at"]))
    at, model = blocks["at"][bounds[:-1]], plan.models[use.model]
    rows = {"at": at, "place": number << 32 | at, "segment_id": s.id[at]}
    rows |= {"grouping": np.full(len(at), number), "sign": np.full(len(at), int(model.setup.sign))}
    rows |= {f"all_{name}": between(blocks[name], bounds) for name in SUMS}
    table = as_table(rows, CURVE_KEYS | TOTALS, s, model.name, plan.slicings)
    for name in arrays:
        values = pa.ListArray.from_arrays(bounds.astype(np.int32), as_column(blocks[name], "double"))
        table = table.append_column(name, values)
    return table
