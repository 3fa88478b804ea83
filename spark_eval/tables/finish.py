"""`finish`: from a summary to the result tables, without `name` and `run`."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import functions as F

from spark_eval.arrays import Records, between, changes, where
from spark_eval.metrics.binary import SCORE_RANGE, SOFT_SCORES
from spark_eval.metrics.curve import CALIBRATION, SUMS, coarser, in_order
from spark_eval.metrics.cuts import Grouping
from spark_eval.metrics.declaration import Groups
from spark_eval.metrics.state import Part, State
from spark_eval.rows.tasks import rounding
from spark_eval.spark.result_table import LocalTable, ResultTable, arrow_schema
from spark_eval.spark.sql import pick
from spark_eval.summary.parts import Parts
from spark_eval.summary.plan import ModelPlan, Plan
from spark_eval.summary.summary import Summary
from spark_eval.tables.builders import BUILDERS, as_column, as_table, build
from spark_eval.tables.gains import BLOCK, CURVE_KEYS, TOTALS, curve, groups, lift_and_gain, thresholds
from spark_eval.tables.schemas import OWN_COLUMNS, SEGMENT, TESTS

_READ_BY_METRICS = "grouping segment_id bucket size positives min_score max_score mean_score lift cum_profit"


class _Wanted(NamedTuple):
    """A model's curve, and the groups to make of it, if any."""

    model: int
    groups: Groups | None = None


def finish(summary: Summary, until: ExitStack) -> dict[str, ResultTable]:
    models = [_knowing(model, State({"sums": summary.overall}, m)) for m, model in enumerate(summary.plan.models)]
    plan, parts = replace(summary.plan, models=models), summary.parts
    tables, with_groups = _grouped(plan, parts, until)
    if wanted := [_Wanted(m) for m, model in enumerate(models) if "thresholds" in model.tables]:
        packed = _curves(plan, parts, wanted)
        tables["thresholds"] = packed.derived(
            thresholds(curve(packed), plan.weighted), SEGMENT | OWN_COLUMNS["thresholds"]
        )
    for name in BUILDERS:
        if any(name in model.tables for model in models):
            columns = SEGMENT | OWN_COLUMNS.get(name, TESTS)
            source = with_groups if name == "metrics" else parts
            tables[name] = source.table(partial(build, name, columns, plan), columns)
    tables["metrics"] = tables["metrics"].computed(until)
    if summary.worst:
        worst = pa.table(summary.worst).cast(arrow_schema(SEGMENT | OWN_COLUMNS["worst"]))
        tables["worst"] = LocalTable(tables["metrics"].spark, worst)
    return tables


def _knowing(model: ModelPlan, overall: State) -> ModelPlan:
    """The plan, with what the sums over the whole table have shown."""
    setup, reason, remark = model.setup, "", model.setup.remark
    if SCORE_RANGE[0] in model.needs and setup.scored:
        if setup.sign > 0:
            reason = "With higher_is: negative, the scores are not probabilities."
        elif max(-overall[SCORE_RANGE[0]][0], overall[SCORE_RANGE[1]][0] - 1) > rounding(setup.single_precision):
            reason = "The scores leave [0, 1], so they are not probabilities."
    if SOFT_SCORES in model.needs and not overall[SOFT_SCORES][0]:
        remark = f"{remark} The scores are only 0 and 1, so the column looks like a `prediction`.".strip()
    no_threshold = f"{reason} Give a threshold." if reason and not setup.has_threshold else ""
    setup = replace(setup, no_probabilities=reason, no_threshold=no_threshold, remark=remark)
    return replace(model, setup=setup, tables=model.tables - {"calibration"} if reason else model.tables)


def _grouped(plan: Plan, parts: Parts, until: ExitStack) -> tuple[dict[str, ResultTable], Parts]:
    """The gains and calibration tables, and the parts with the groups that metrics read. One query makes them all."""
    wanted = [_Wanted(m, each) for m, model in enumerate(plan.models) for each in model.groups]
    if not wanted:
        return {}, parts
    groupings: list[Grouping] = [each.grouping(plan.models[m].setup) for m, each in wanted if each]
    packed = _curves(plan, parts, wanted)
    # Calibration counts its bins from the lowest scores, and has no use for running sums.
    bucket = pick("grouping", ["11 - bucket" if each.groups == CALIBRATION else "bucket" for each in wanted])
    query = lift_and_gain(
        groups(curve(packed), groupings, plan.weighted).withColumn("bucket", F.expr(bucket)), plan.prices
    )
    found = packed.derived(query, CURVE_KEYS | OWN_COLUMNS["gains"]).computed(until)

    tables, read = {}, []
    for name in ("gains", "calibration"):
        shown = [
            i for i, (m, each) in enumerate(wanted) if each and name == each.name and name in plan.models[m].tables
        ]
        if shown:
            tables[name] = found.where(grouping=shown).select(SEGMENT | OWN_COLUMNS[name])
    for i, (m, each) in enumerate(wanted):
        read += [i] * any(each in metric.needs for metric in plan.models[m].metrics)
    if not read:
        return tables, parts
    kinds = {i: f"{m}/{each.name}" for i, (m, each) in enumerate(wanted) if each and i in read}
    return tables, parts.adding(found.where(grouping=read).select(_READ_BY_METRICS.split()), partial(_by_kind, kinds))


def _by_kind(kinds: dict[int, str], found: Records) -> Part:
    found["segment"] = found.pop("segment_id")
    return {kind: where(found, found["grouping"] == i) for i, kind in kinds.items()}


def _curves(plan: Plan, parts: Parts, wanted: Sequence[_Wanted]) -> ResultTable:
    def make(part: Part) -> pa.Table:
        return pa.concat_tables(_packed_curves(plan, wanted, part))

    return parts.table(make, CURVE_KEYS | TOTALS | BLOCK, curve=True)


def _packed_curves(plan: Plan, wanted: Sequence[_Wanted], part: Part) -> Iterator[pa.Table]:
    for m in dict.fromkeys(each.model for each in wanted):
        s, model = State(part, m), plan.models[m]
        whole = in_order(s)
        for i, each in ((i, each.groups) for i, each in enumerate(wanted) if each.model == m):
            blocks = where(whole, s.slicing[whole["at"]] == 0) if each and each.overall_only else whole
            # Spark's cost is per row, and a query for ten groups needs few of the blocks.
            blocks = coarser(blocks, each.grouping(model.setup).cuts, plan.weighted) if each else blocks
            blocks = {"negatives": np.zeros(len(blocks["at"]))} | blocks
            bounds = np.append(np.flatnonzero(changes(blocks["at"])), len(blocks["at"]))
            at = blocks["at"][bounds[:-1]]
            rows = {"at": at, "place": i << 32 | at, "segment_id": s.id[at], "grouping": np.full(len(at), i)}
            rows |= {"sign": np.full(len(at), model.setup.sign)}
            rows |= {f"all_{name}": between(blocks[name], bounds) for name in SUMS}
            table = as_table(rows, CURVE_KEYS | TOTALS, s, model.name, plan.slicings)
            for name in BLOCK:
                values = pa.ListArray.from_arrays(bounds.astype(np.int32), as_column(blocks[name], "double"))
                table = table.append_column(name, values)
            yield table
