"""A summary as a table, with a row for each row of its sums. docs/tables.md has the format."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from spark_eval.arrays import Array, Records, offsets
from spark_eval.metrics.sketch import MOST_SEGMENTS, block_columns, whole_sketch
from spark_eval.metrics.state import Part, State
from spark_eval.metrics.terms import WEIGHT
from spark_eval.spark.result_table import ResultTable, arrow_schema
from spark_eval.summary.definition import stored_sums
from spark_eval.summary.plan import ModelPlan, Plan
from spark_eval.summary.summary import Summary

SUMMARIES = "run_summaries"
SUMMARY_COLUMNS = dict.fromkeys(("run", "model", "segment_by", "segment", "actual", "predicted"), "string")
SUMMARY_COLUMNS |= {"weight": "double", "sums": "binary", "sketch": "binary"}


def as_stored(summary: Summary) -> ResultTable:
    """Of its mature runs. Without periods, only the weights, which `compare` reads."""
    plan, names = summary.plan, stored_sums(summary) if summary.plan.last_mature else ()
    parts = summary.parts.only([run for run in summary.segments if plan.is_mature(run)])
    return parts.sketches(partial(_table, plan, names, summary.segments), SUMMARY_COLUMNS)


def _table(plan: Plan, names: Sequence[str], segments: Mapping[str, Sequence[int]], part: Part) -> pa.Table:
    tables = []
    for m, model in enumerate(plan.models):
        s = State(part, m)
        sums, rows = s.cells, len(s.cell_segments)
        columns = {"run": sums["run"], "model": pa.repeat(model.name, rows), "segment": sums["json"]}
        columns |= {"segment_by": pa.array(plan.slicings).take(sums["slicing"]), "weight": s.by_cell(WEIGHT)}
        columns |= {name: sums[name] for name in ("actual", "predicted") if name in sums}
        if names:
            columns["sums"] = _as_bytes(sums, names, np.arange(rows + 1))
        if model.cells:
            columns["sketch"] = _sketches(s, model, plan.weighted, segments)
        whole = {name: columns.get(name, pa.nulls(rows)) for name in SUMMARY_COLUMNS}
        tables.append(pa.table(whole).cast(arrow_schema(SUMMARY_COLUMNS)))
    return pa.concat_tables(tables)


def _sketches(s: State, model: ModelPlan, weighted: bool, segments: Mapping[str, Sequence[int]]) -> pa.Array:
    blocks = whole_sketch(s, model.setup, model.cells)
    found = _as_bytes(blocks, block_columns(weighted), offsets(np.bincount(blocks["segment"], minlength=len(s))))
    too_many = np.array([segments[run][i] > MOST_SEGMENTS for run, i in zip(s.run, s.slicing, strict=True)], bool)
    return found.take(pa.array(s.cell_segments, mask=too_many[s.cell_segments]))


def _as_bytes(records: Records, names: Sequence[str], bounds: Array) -> pa.Array:
    """Slices of the records, as little-endian doubles, one record after another."""
    values = np.column_stack([records[name].astype("<f8", copy=False) for name in names])
    positions = pa.py_buffer((bounds * 8 * len(names)).astype(np.int64))
    return pa.Array.from_buffers(pa.large_binary(), len(bounds) - 1, [None, positions, pa.py_buffer(values)])


def from_bytes(values: Array, names: Sequence[str]) -> tuple[Records, Array]:
    """The records, and how many each value held."""
    table = np.frombuffer(b"".join(values), "<f8").reshape(-1, len(names))
    return dict(zip(names, table.T, strict=True)), np.array([len(each) // (8 * len(names)) for each in values], int)
