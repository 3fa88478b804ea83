"""`merge`: the summaries of spans of days, from those of their runs, without reading any input."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from hashlib import blake2b
from math import ceil

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from spark_eval.arrays import Array, Records, by_kind, where
from spark_eval.dates import Span
from spark_eval.metrics.curve import GAINS
from spark_eval.metrics.pairs import BOUNDS
from spark_eval.metrics.sketch import BESIDE_A_SKETCH, OF_A_SKETCH, OVERALL_CELLS, SEGMENT_CELLS, SKETCH, block_columns
from spark_eval.metrics.state import Part, State
from spark_eval.metrics.terms import Aggregate
from spark_eval.metrics.windows import PERIODS, TOO_WIDE, UNDEFINED, WIDEST_GAIN_BOUND, ranked
from spark_eval.spark.executors import Batches, in_python
from spark_eval.spark.frames import as_records, cached, union
from spark_eval.spark.result_table import LocalTable, ResultTable
from spark_eval.spark.tasks import task_keys
from spark_eval.summary.adding import added_up, codes
from spark_eval.summary.definition import Definition
from spark_eval.summary.matching import CURVE_TABLES, Makeup, Match, Place, makeup, match
from spark_eval.summary.packing import DDL
from spark_eval.summary.parts import DistributedParts, LocalParts, Parts, dealt, pack_part
from spark_eval.summary.plan import Plan
from spark_eval.summary.sizes import SIZES
from spark_eval.summary.stored import SUMMARY_COLUMNS, from_bytes
from spark_eval.summary.summary import Summary


class LostSummary(Exception):
    """A run that should have a summary has no row of it. The argument is the run."""


def merge(
    tables: Sequence[ResultTable],
    runs: Mapping[str, Definition | None],
    today: Definition,
    spans: Collection[Span],
    plan: Plan,
    until: ExitStack,
) -> Summary | None:
    """`tables` hold the summaries of the mature `runs`. Each span becomes a run; None if none has anything to merge."""
    matches = {run: found for run, stored in runs.items() if stored and (found := match(today, stored, plan)).places}
    made = {span: its for span in sorted(spans) if (its := makeup(span, list(runs), matches, plan))}
    if not made:
        return None
    merger, spark = _Merger(plan, matches, made), tables[0].spark
    segments = {
        str(span): np.max([matches[run].segments for run in span.among(matches)], axis=0).tolist() for span in made
    }
    load = np.sum(list(segments.values())) * len(plan.models)
    # Without a sketch, a row's sums weigh as a few blocks.
    sizes = [OVERALL_CELLS, *[SEGMENT_CELLS] * (len(plan.slicings) - 1)] if merger.ranks else [20] * len(plan.slicings)
    blocks = sum(np.dot(each.segments, sizes) for each in matches.values()) * len(plan.models)
    parts: Parts
    if load <= min(SIZES.driver_load, 3 * SIZES.driver_segments) and blocks <= SIZES.driver_blocks:
        part = merger.part(merger.complete(_collected(tables)), list(made))
        parts, overall = LocalParts(spark, part), where(part["sums"], part["sums"]["slicing"] == 0)
    else:
        wholes = [table.where(segment_by=["overall"]).select(list(SUMMARY_COLUMNS)[:-1]) for table in tables]
        overall = merger.part(merger.complete(_collected(wholes)), list(made))["sums"]
        rows = union(table.frame for table in tables)
        parts = _on_executors(
            spark, merger, rows, ceil(blocks / SIZES.driver_blocks), ceil(load / SIZES.part_segments), until
        )
    return Summary(plan, parts, overall, segments)


def _collected(tables: Sequence[ResultTable]) -> Records:
    return as_records(pa.concat_tables(LocalTable.of(table, SUMMARY_COLUMNS).arrow for table in tables))


def _on_executors(
    spark: SparkSession, merger: _Merger, rows: DataFrame, tasks: int, parts: int, until: ExitStack
) -> Parts:
    """A task merges some segments for a batch of neighbouring spans, so that none holds every day of a long job."""
    spans = sorted(merger.made, key=lambda span: span.last)
    batches = [spans[i : i + SIZES.task_spans] for i in range(0, len(spans), SIZES.task_spans)]
    within = (
        f"IF(run BETWEEN '{min(span.first for span in batch)}' AND '{batch[-1].last}', {i}, NULL)"
        for i, batch in enumerate(batches)
    )
    rows = rows.selectExpr("*", f"explode(array({', '.join(within)})) AS batch").where("batch IS NOT NULL")
    keys = task_keys(spark, max(parts, 2))
    rows = rows.repartition(len(task_keys(spark, max(2 * tasks, 2))), "batch", "segment")
    packed = in_python(rows, partial(_task, merger, batches, keys), DDL)
    return DistributedParts(cached(dealt(packed, keys), until), keys, dict)


def _task(merger: _Merger, batches: Sequence[Sequence[Span]], keys: Array, incoming: Batches) -> Batches:
    if held := [each for each in incoming if len(each)]:
        rows = as_records(pa.Table.from_batches(held))
        for batch in np.unique(rows["batch"]):
            yield from pack_part(merger.part(where(rows, rows["batch"] == batch), batches[batch]), keys)


@dataclass(frozen=True)
class _Merger:
    plan: Plan
    matches: Mapping[str, Match]
    made: Mapping[Span, Mapping[Place, Makeup]]

    @property
    def ranks(self) -> list[int]:
        """The models that need their sketches."""
        return [m for m, model in enumerate(self.plan.models) if any(need.name in OF_A_SKETCH for need in model.needs)]

    @property
    def _aggregates(self) -> list[Aggregate]:
        return list(dict.fromkeys([*self.plan.aggregates, *BESIDE_A_SKETCH * bool(self.ranks)]))

    def complete(self, rows: Records) -> Records:
        present = set(rows["run"][rows["segment_by"] == "overall"])
        for run in sorted({run for span in self.made for run in span.among(self.matches)} - present):
            raise LostSummary(run)
        return rows

    def part(self, rows: Records, spans: Sequence[Span]) -> Part:
        with np.errstate(all="ignore"):
            sums = self._sums(rows)
            days, day = np.unique(sums.pop("run"), return_inverse=True)
            inside = ((span, ((days >= span.first) & (days <= span.last))[day]) for span in spans)
            return by_kind(piece for span, at in inside if at.any() for piece in self._span(span, where(sums, at)))

    def _sums(self, rows: Records) -> Records:
        """Of the rows that merge, under today's numbers. A sum that a run lacks is NaN."""
        named = zip(rows["run"], rows["model"], rows["segment_by"], strict=True)
        found = (self.matches[run].places.get((model, by)) if run in self.matches else None for run, model, by in named)
        places = np.array([place or (-1, -1) for place in found], int).reshape(-1, 2)
        rows, places = where(rows, places[:, 0] >= 0), places[places[:, 0] >= 0]
        # A run's own ids depend on its columns' types, and the JSON does not.
        segments, at = codes(rows["segment"])
        ids = np.frombuffer(b"".join(blake2b(json.encode(), digest_size=8).digest() for json in segments), "<i8")
        sums = {"run": rows["run"], "model": places[:, 0], "slicing": places[:, 1], "json": rows["segment"]}
        sums |= {"segment": ids[at]} | {name: rows[name] for name in ("actual", "predicted", "sketch") if name in rows}
        wanted = [*(each.name for each in self._aggregates), "centre_y", "centre_p"]
        sums |= {name: np.full(len(at), np.nan) for name in wanted}
        runs, of_run = codes(rows["run"])
        for i, run in enumerate(runs):
            own = np.flatnonzero(of_run == i)
            for name, values in from_bytes(rows["sums"][own], self.matches[run].sums)[0].items():
                if name in sums:
                    sums[name][own] = values
        return sums

    def _span(self, span: Span, rows: Records) -> Iterator[tuple[str, Records]]:
        # Each span has its own ids.
        rows["segment"] = rows["segment"] ^ np.frombuffer(blake2b(str(span).encode(), digest_size=8).digest(), "<i8")
        sketches, made = rows.pop("sketch", None), self.made[span]
        sums = added_up(rows, self._aggregates)
        sums["run"] = np.full(len(sums["segment"]), str(span), object)
        yield "sums", sums
        for m, model in enumerate(self.plan.models):
            s = State({"sums": sums}, m)
            for i in np.unique(s.slicing):
                ids, (runs, note, lacks) = s.id[s.slicing == i], made[m, i]
                yield f"{m}/{PERIODS}", _for_each(ids, count=runs, note=note)
                yield from ((f"{m}/{UNDEFINED}", _for_each(ids, metric=name, note=why)) for name, why in lacks.items())
            if sketches is None or m not in self.ranks:
                continue
            whole = [i for (number, i), each in made.items() if number == m and CURVE_TABLES not in each.lacks]
            own = (rows["model"] == m) & np.isin(rows["slicing"], whole)
            blocks, lengths = from_bytes(sketches[own], block_columns(self.plan.weighted))
            blocks["segment"] = np.repeat(rows["segment"][own], lengths)
            records = ranked(State({"sums": sums, f"{m}/{SKETCH}": blocks}, m), model.setup, self.plan.weighted)
            yield from ((f"{m}/{kind}", each) for kind, each in records.items())
            if BOUNDS in records:
                wide = records[BOUNDS]["segment"][records[BOUNDS]["gain"] > WIDEST_GAIN_BOUND]
                for name in (each.name for each in model.metrics if GAINS.name in (need.name for need in each.needs)):
                    yield f"{m}/{UNDEFINED}", _for_each(wide, metric=name, note=TOO_WIDE)


def _for_each(ids: Array, **values: str | int) -> Records:
    kinds = {str: object, int: float}
    return {"segment": ids} | {name: np.full(len(ids), each, kinds[type(each)]) for name, each in values.items()}
