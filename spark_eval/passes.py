"""Runs the passes in order: sample, sums, ranks. Their number does not depend on metrics, slicings or models."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from math import ceil

import numpy as np
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame

from spark_eval.config import Evaluation
from spark_eval.engine.parts import DistributedParts, HeldSums, LocalParts, Parts, segment_ids
from spark_eval.engine.platform import cached, collect
from spark_eval.engine.ranges import partition_keys
from spark_eval.engine.ranks import RankPass, stream_columns
from spark_eval.engine.sample import Sample, take_sample
from spark_eval.engine.segments import Slicings
from spark_eval.engine.sizes import SIZES, Sizes
from spark_eval.engine.state import State
from spark_eval.engine.sums import SumsPass
from spark_eval.engine.tally import CHANGED, KIND, Tally
from spark_eval.engine.terms import Array, Checksum, Records
from spark_eval.errors import DataError
from spark_eval.plan import Plan
from spark_eval.prepare.checks import check_rows, check_sample, check_segments, class_hashes, evidence, row_counts
from spark_eval.prepare.columns import Table
from spark_eval.prepare.indexed import with_indexed_classes
from spark_eval.prepare.table import Prepared, unlike_keys
from spark_eval.tables.finish import BUILDERS, Finisher
from spark_eval.tables.gains import lift_and_gain
from spark_eval.tables.schemas import ddl
from spark_eval.tables.worst import error_columns, worst_rows

Progress = Callable[[str], None]


class Passes:
    def __init__(self, table: Table, baseline: Table | None, config: Evaluation, until: ExitStack) -> None:
        config, indexed = with_indexed_classes(config, table)
        self._config, self._until = config, until
        self._sizes: Sizes = SIZES
        slicings = self._slicings = Slicings(config.segments)
        text_keys = unlike_keys(table, baseline, slicings)
        self._input = Prepared(table, config, slicings, text_keys)
        self._remarks = {name: indexed.get(name, self._input.reader.remark) for name in config.all_models}
        self._baseline = baseline and Prepared(baseline, config, slicings, text_keys, of=table)
        present = set(self._baseline.keys if self._baseline else slicings.all_keys)
        lacking = tuple(i for i, keys in enumerate(slicings.keys) if not present.issuperset(keys))
        earlier = self._baseline.outputs if self._baseline else {}
        self._plan = Plan.of(config, list(self._input.outputs.values()), earlier, lacking)
        self._streams = self._plan.streams()
        self._sampled = self._columns_to_sample()
        if table.costly and self._sampled:
            self._input.rows = replace(self._input.rows, frame=cached(self._input.rows.frame, until))
        self._sums = SumsPass(self._input.rows, slicings, [*evidence(self._input), *self._plan.aggregates])

    def run(self, progress: Progress) -> dict[str, DataFrame]:
        """The result tables, without `name` and `run`."""
        rows, config = self._input.rows, self._config
        ranked_rows, baseline_sums = self._with_baseline()
        # Without groups the sums need no sample, and going first they give its row count.
        grouped = len(self._slicings) > 1 or rows.has_cells or self._baseline
        sample = self._sample(ranked_rows, ranked_rows.count, progress) if grouped else None

        progress("Aggregating")
        sums = self._hold_sums(sample)
        overall_sums = {"sums": sums.overall()}
        overall = [State(overall_sums, m, self._sums.names) for m in range(rows.models)]
        check_rows(self._input, overall)
        plan = self._plan.knowing(config, overall, self._remarks)
        if not grouped:
            sample = self._sample(ranked_rows, lambda: sum(row_counts(overall[0]).values()), progress)

        tables = {}
        if config.worst and sample:
            progress("Finding the worst rows")
            tables["worst"] = worst_rows(rows, list(config.all_models), config.worst.rows, sample, overall)

        streams = plan.streams()
        load = self._load(sum(sums.segments))
        local = sums.local if load <= self._sizes.driver_segments else None
        ranks, tally = None, None
        if streams and sample:
            progress("Ranking")
            tally = Tally.of_sums([overall[0], *baseline_sums])
            ranks = RankPass(streams, rows.weighted, self._slicings, sample, sums.segments, self._sizes)
        parts: Parts
        if local:
            ranked = ranks.collect(ranked_rows, lambda: self._segment_ids(local, ranked_rows)) if ranks else {}
            parts = LocalParts(rows.frame.sparkSession, {"sums": local} | ranked)
        else:
            part_keys = partition_keys(2 * ceil(load / self._sizes.part_segments / 2))
            packed = ranks.distributed(ranked_rows, part_keys) if ranks else None
            parts = DistributedParts(sums.frame, packed, part_keys, self._until)

        labels = [self._slicings.label(i) for i in range(len(self._slicings))]
        kinds = [r.kind for first in streams for each in (first, first.then) if each for r in each.reductions]
        for table in BUILDERS:
            if any(table in model.tables for model in plan.models):
                finish = Finisher(table, plan.models, labels, self._sums.names, tally)
                tables[table] = parts.table(finish, [KIND, *filter(finish.reads, kinds)], ddl(finish.columns))
        if "gains" in tables:
            tables["gains"] = lift_and_gain(tables["gains"], config.campaign)
        if not local:
            tables["metrics"] = self._computed(tables["metrics"])
        return tables

    def _with_baseline(self) -> tuple[DataFrame, list[State]]:
        """The rows to rank, and any baseline's sums. Its rows have no status, so only drift takes them in."""
        frame = self._input.rows.frame
        if not (baseline := self._baseline):
            return frame, []
        sums = SumsPass(baseline.rows, Slicings([]), [*evidence(baseline), Checksum()])
        records = {"sums": collect(sums.run([[0]]))}
        overall = [State(records, m, sums.names) for m in range(baseline.rows.models)]
        check_rows(baseline, overall)
        models = list(self._input.outputs)
        scores = [f"p{m} AS p{models.index(name)}" for m, name in enumerate(baseline.outputs)]
        old = baseline.rows.frame.selectExpr(*baseline.keys, "w", "checksum", *scores, "true AS in_baseline")
        return frame.selectExpr("*", "false AS in_baseline").unionByName(old, allowMissingColumns=True), overall[:1]

    def _segment_ids(self, sums: Records, ranked_rows: DataFrame) -> dict[int, Array] | None:
        """Of all rows to rank, by slicing. None if the baseline adds too many."""
        slicings, most = self._slicings, self._sizes.driver_segments
        if self._baseline and len(slicings) > 1:
            pairs = ", ".join(f"{i}, {slicings.id(i)}" for i in range(1, len(slicings)))
            old = ranked_rows.where("in_baseline").selectExpr(
                f"stack({len(slicings) - 1}, {pairs}) AS (slicing, segment)"
            )
            more = collect(old.distinct().limit(most + 1))
            if len(more["segment"]) > most:
                return None
            sums = {name: np.append(sums[name], values) for name, values in more.items()}
        return segment_ids(sums, len(slicings))

    def _columns_to_sample(self) -> list[str]:
        slicings, models = self._slicings, self._input.rows.models
        return [
            *stream_columns(self._streams, self._input.rows.weighted),
            *(slicings.id(i) for i in range(1, len(slicings))),
            *class_hashes(self._input),
            *(error_columns(models) if self._config.worst else ()),
        ]

    def _sample(self, rows: DataFrame, count: Callable[[], int], progress: Progress) -> Sample | None:
        if not self._sampled:
            return None
        progress("Sampling")
        for_cuts = any(stream.only_cuts for stream in self._streams)
        sample = take_sample(rows, count(), self._sampled, self._sizes, for_cuts)
        check_sample(self._input, self._slicings, sample)
        return sample

    def _load(self, segments: float) -> float:
        """Segments, counted once per model, and more often if their gains tables are long."""
        setup = self._plan.models[0].setup
        return segments * self._input.rows.models * max(max(setup.groups, len(setup.at), len(setup.edges)) / 100, 1)

    def _hold_sums(self, sample: Sample | None) -> HeldSums:
        slicings, sizes, sums = self._slicings, self._sizes, self._sums
        expected = 1 + sum(sample.distinct([slicings.id(i)]) for i in range(1, len(slicings)) if sample)
        most = sizes.driver_cells if self._load(expected) <= sizes.driver_segments else 0
        few = bool(most) and sample is not None
        cells = sample.distinct(class_hashes(self._input)[:2]) if sample else 1
        crossings = slicings.crossings(sample, sizes.crossing_groups / cells / self._input.rows.models)
        held = HeldSums.hold(sums.run(crossings, few=few), len(slicings), sums.centres, most, self._until)
        for slicing, count in enumerate(held.segments):
            check_segments(slicings, slicing, count, self._config.max_segments)
        if held.needs_centres:
            again = sums.run([[i] for i in range(len(slicings))], held.centres(sums.centres), few=few)
            held = HeldSums.hold(again, len(slicings), sums.centres, most, self._until)
        return held

    def _computed(self, metrics: DataFrame) -> DataFrame:
        """Run the distributed passes now, while our settings hold and errors can be explained."""
        metrics = cached(metrics, self._until)
        try:
            metrics.count()
        except PySparkException as error:
            if CHANGED in str(error):
                raise DataError(CHANGED) from None
            raise
        return metrics
