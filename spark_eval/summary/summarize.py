"""`summarize`: the passes over the rows. Their number does not depend on metrics, slicings or models."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from math import ceil

import numpy as np
from pyspark.sql import DataFrame

from spark_eval.arrays import Array, Records
from spark_eval.config.model import MAX_PERIODS
from spark_eval.metrics.sketch import MOST_SEGMENTS
from spark_eval.metrics.state import Part, State
from spark_eval.metrics.terms import Checksum
from spark_eval.rows.prepare import Prepared
from spark_eval.rows.segments import Slicings
from spark_eval.spark.frames import cached, collect
from spark_eval.spark.tasks import task_keys
from spark_eval.summary.checks import (
    check_ids,
    check_periods,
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
            *map(slicings.id, slicings.keyed),
            *class_hashes(table),
            *(error_columns(rows.models) if plan.worst_rows else ()),
        ]
        self._rows = replace(rows, frame=cached(rows.frame, until)) if rows.costly and self._sampled else rows
        self._ranked = self._rows.frame
        if baseline:  # its rows have no status, so only drift takes them in
            self._ranked = table.beside(self._rows.frame, baseline, self._days() if slicings.by_day else [])

    def _days(self) -> list[str]:
        days = self._rows.frame.selectExpr("string(day)").dropna().distinct().limit(MAX_PERIODS + 1).collect()
        check_periods(self._table, len(days))
        return [row[0] for row in days]

    def run(self) -> Summary:
        plan, rows = self._plan, self._rows
        beside = Tally.of_baseline(_overall_sums(self._baseline)) if self._baseline else Tally()
        # Without groups the sums need no sample, and going first they give its row count.
        grouped = self._table.slicings.keyed or rows.has_cells or self._baseline
        sample = self._sample(self._ranked.count) if grouped else None

        self._progress("Aggregating")
        sums = self._sums(sample)
        overall = [State({"sums": sums.overall}, m) for m in range(rows.models)]
        check_rows(self._table, overall)
        if not grouped:
            sample = self._sample(lambda: sum(row_counts(overall[0]).values()))

        plan = _within_limits(plan, sums.counts)
        worst, ranks, tally = None, None, None
        if plan.worst_rows and sample:
            self._progress("Finding the worst rows")
            worst = worst_rows(rows, self._table.slicings, plan, sample, overall)
        if self._statistics and sample:
            self._progress("Ranking")
            tally, counts = beside, sums.totals
            ranks = RankPass(
                over_rows(plan.models, overall), plan.weighted, self._table.slicings, sample, counts, SIZES.sort
            )
        return Summary(plan, self._parts(sums, ranks, partial(_checked, tally)), sums.overall, sums.counts, worst)

    def _sample(self, count: Callable[[], int]) -> Sample | None:
        if not self._sampled:
            return None
        self._progress("Sampling")
        rows, (least, most), affordable = count(), SIZES.sample_rows, MOST_VALUES / len(self._sampled)
        wanted = max(rows_to_sample(self._statistics, rows, affordable, SIZES.sort), min(least, affordable))
        sample = take_sample(self._ranked, rows, self._sampled, min(wanted, most), SIZES.driver_rows)
        check_sample(self._table, sample)
        return sample

    def _load(self, segments: Sequence[float]) -> float:
        """From segments by slicing: each once per model, and more often if its gains table or its sketch is long."""
        load = sum(segments) * self._rows.models * max(self._plan.models[0].setup.gains.edges / 100, 1)
        kept = np.where(np.divide(segments, max(segments[0], 1)) > MOST_SEGMENTS, 0, segments)
        return (
            load + sum(float(kept @ model.cells) for model in self._plan.models if model.cells) / SIZES.segment_blocks
        )

    def _fit_the_driver(self, segments: Sequence[float]) -> bool:
        return sum(segments) <= SIZES.driver_segments and self._load(segments) <= SIZES.driver_load

    def _sums(self, sample: Sample | None) -> HeldSums:
        table, slicings = self._table, self._table.slicings
        aggregates = [*evidence(table), *self._plan.aggregates, *[Checksum()] * bool(self._statistics)]
        expected = [sample.distinct([slicings.id(i)]) if sample and keys else 1 for i, keys in enumerate(slicings.keys)]
        most = SIZES.driver_cells if self._fit_the_driver(expected) else 0
        sums = SumsPass(self._rows, slicings, aggregates, few=bool(most and sample))
        cells = sample.distinct(class_hashes(table)[:2]) if sample else 1
        sets = crossings(slicings, sample, SIZES.crossing_groups / cells / self._rows.models)
        held = sums.hold(sums.run(sets), most, self._until)
        check_periods(table, len(held.counts.keys() - {""}))
        for slicing, counts in enumerate(zip(*held.counts.values(), strict=True)):
            check_segments(table, slicing, max(counts))
        if held.centres is not None:
            held = sums.hold(sums.run([[i] for i in range(len(slicings))], held.centres), most, self._until)
        return held

    def _parts(self, sums: HeldSums, ranks: RankPass | None, checked: Callable[[Part], Part]) -> Parts:
        if (local := sums.local) and self._fit_the_driver(sums.totals):
            records = ranks.collect(self._ranked, partial(self._segment_ids, local)) if ranks else {}
            return LocalParts(self._ranked.sparkSession, checked({"sums": local} | records))
        parts = 2 * ceil(self._load(sums.totals) / SIZES.part_segments / 2)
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


def _within_limits(plan: Plan, counts: Mapping[str, Sequence[int]]) -> Plan:
    """Without the sketches of slicings that have too many segments in every run."""
    fewest = [min(each) for each in zip(*(counts[run] for run in counts if plan.is_mature(run)), strict=True)]
    cells = (
        [n * (count <= MOST_SEGMENTS) for n, count in zip(model.cells, fewest, strict=False)] for model in plan.models
    )
    return replace(plan, models=[replace(model, cells=own) for model, own in zip(plan.models, cells, strict=True)])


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
    if tally is not None:
        tally.check(part)
    return part
