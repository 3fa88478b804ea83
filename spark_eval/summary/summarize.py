"""`summarize`: the passes over the rows. Their number does not depend on metrics, slicings or models."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from math import ceil

import numpy as np
from pyspark.sql import DataFrame

from spark_eval.arrays import Array, Records
from spark_eval.metrics.state import Part, State
from spark_eval.metrics.terms import Checksum
from spark_eval.rows.prepare import Prepared
from spark_eval.rows.segments import Slicings
from spark_eval.spark.frames import cached, collect
from spark_eval.spark.tasks import task_keys
from spark_eval.summary.checks import (
    check_ids,
    check_rows,
    check_sample,
    check_segments,
    class_hashes,
    evidence,
    row_counts,
)
from spark_eval.summary.parts import DistributedParts, LocalParts, Parts, dealt, packed_rows
from spark_eval.summary.plan import Plan
from spark_eval.summary.sample import MOST_VALUES, Sample, take_sample
from spark_eval.summary.sizes import SIZES
from spark_eval.summary.sort import RankPass, columns_to_rank, rows_to_sample
from spark_eval.summary.statistics import over_rows
from spark_eval.summary.summary import Summary
from spark_eval.summary.sums import HeldSums, SumsPass, crossings
from spark_eval.summary.tally import Tally
from spark_eval.summary.worst import error_columns, worst_rows

Progress = Callable[[str], None]


def summarize(
    table: Prepared, baseline: Prepared | None, plan: Plan, until: ExitStack, progress: Progress = lambda step: None
) -> Summary:
    """Raises DataError for rows that cannot be evaluated."""
    return _Passes(table, baseline, plan, until, progress).run()


class _Passes:
    def __init__(
        self, table: Prepared, baseline: Prepared | None, plan: Plan, until: ExitStack, progress: Progress
    ) -> None:
        self._table, self._baseline, self._plan, self._until, self._progress = table, baseline, plan, until, progress
        rows, slicings = table.rows, table.slicings
        self._statistics = over_rows(plan.models)
        self._sampled = [
            *columns_to_rank(self._statistics, plan.weighted),
            *(slicings.id(i) for i in range(1, len(slicings))),
            *class_hashes(table),
            *(error_columns(rows.models) if plan.worst_rows else ()),
        ]
        self._rows = replace(rows, frame=cached(rows.frame, until)) if rows.costly and self._sampled else rows
        # A baseline's rows have no status, so only drift takes them in.
        self._ranked = table.beside(self._rows.frame, baseline) if baseline else self._rows.frame

    def run(self) -> Summary:
        plan, rows = self._plan, self._rows
        earlier = [_overall_sums(self._baseline)] if self._baseline else []
        # Without groups the sums need no sample, and going first they give its row count.
        grouped = len(plan.slicings) > 1 or rows.has_cells or self._baseline
        sample = self._sample(self._ranked.count) if grouped else None

        self._progress("Aggregating")
        sums = self._sums(sample)
        overall = [State({"sums": sums.overall}, m) for m in range(rows.models)]
        check_rows(self._table, overall)
        if not grouped:
            sample = self._sample(lambda: sum(row_counts(overall[0]).values()))

        worst, ranks, tally = None, None, None
        if plan.worst_rows and sample:
            self._progress("Finding the worst rows")
            worst = worst_rows(rows, [model.name for model in plan.models], plan.worst_rows, sample, overall)
        if self._statistics and sample:
            self._progress("Ranking")
            tally, counts = Tally.of_sums([overall[0], *earlier]), sums.counts
            ranks = RankPass(
                over_rows(plan.models, overall), plan.weighted, self._table.slicings, sample, counts, SIZES.sort
            )
        return Summary(plan, self._parts(sums, ranks, partial(_checked, tally)), sums.overall, worst)

    def _sample(self, count: Callable[[], int]) -> Sample | None:
        if not self._sampled:
            return None
        self._progress("Sampling")
        rows, (least, most), affordable = count(), SIZES.sample_rows, MOST_VALUES / len(self._sampled)
        wanted = max(rows_to_sample(self._statistics, rows, affordable, SIZES.sort), min(least, affordable))
        sample = take_sample(self._ranked, rows, self._sampled, min(wanted, most), SIZES.driver_rows)
        check_sample(self._table, sample)
        return sample

    def _load(self, segments: float) -> float:
        """Segments, counted once per model, and more often if their gains tables are long."""
        return segments * self._rows.models * max(self._plan.models[0].setup.gains.edges / 100, 1)

    def _fit_the_driver(self, segments: float) -> bool:
        return segments <= SIZES.driver_segments and self._load(segments) <= SIZES.driver_load

    def _sums(self, sample: Sample | None) -> HeldSums:
        table, slicings = self._table, self._table.slicings
        aggregates = [*evidence(table), *self._plan.aggregates, *[Checksum()] * bool(self._statistics)]
        expected = 1 + sum(sample.distinct([slicings.id(i)]) for i in range(1, len(slicings)) if sample)
        most = SIZES.driver_cells if self._fit_the_driver(expected) else 0
        sums = SumsPass(self._rows, slicings, aggregates, few=bool(most and sample))
        cells = sample.distinct(class_hashes(table)[:2]) if sample else 1
        sets = crossings(slicings, sample, SIZES.crossing_groups / cells / self._rows.models)
        held = sums.hold(sums.run(sets), most, self._until)
        for slicing, count in enumerate(held.counts):
            check_segments(table, slicing, count)
        if held.centres is not None:
            held = sums.hold(sums.run([[i] for i in range(len(slicings))], held.centres), most, self._until)
        return held

    def _parts(self, sums: HeldSums, ranks: RankPass | None, checked: Callable[[Part], Part]) -> Parts:
        if (local := sums.local) and self._fit_the_driver(sum(sums.counts)):
            records = ranks.collect(self._ranked, partial(self._segment_ids, local)) if ranks else {}
            return LocalParts(self._ranked.sparkSession, checked({"sums": local} | records))
        parts = 2 * ceil(self._load(sum(sums.counts)) / SIZES.part_segments / 2)
        keys, named = task_keys(self._ranked.sparkSession, parts), sums.named
        packed = packed_rows(sums.frame, lambda records: {"sums": named(records)}, keys)
        packed = packed.unionByName(ranks.distributed(self._ranked, keys)) if ranks else packed
        return DistributedParts(cached(dealt(packed, keys), self._until), keys, checked)

    def _segment_ids(self, sums: Records) -> dict[int, Array] | None:
        """Of all rows to rank, by slicing. None if the baseline adds too many."""
        slicings, most = self._table.slicings, SIZES.driver_segments
        if self._baseline and len(slicings) > 1:
            more = collect(_segments_of(self._ranked.where("in_baseline"), slicings).limit(most + 1))
            if len(more["segment"]) > most:
                return None
            sums = {name: np.append(sums[name], values) for name, values in more.items()}
        return {i: np.unique(sums["segment"][sums["slicing"] == i]) for i in range(len(slicings))}


def _segments_of(rows: DataFrame, slicings: Slicings) -> DataFrame:
    pairs = ", ".join(f"{i}, {slicings.id(i)}" for i in range(1, len(slicings)))
    return rows.selectExpr(f"stack({len(slicings) - 1}, {pairs}) AS (slicing, segment)").distinct()


def _overall_sums(baseline: Prepared) -> State:
    sums = SumsPass(baseline.rows, Slicings([], baseline.source.sparkSession), [*evidence(baseline), Checksum()])
    part = {"sums": sums.named(collect(sums.run([[0]])))}
    overall = [State(part, m) for m in range(baseline.rows.models)]
    check_rows(baseline, overall)
    return overall[0]


def _checked(tally: Tally | None, part: Part) -> Part:
    check_ids(part["sums"])
    if tally:
        tally.check(part)
    return part
