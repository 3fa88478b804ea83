"""The Python tasks of the rank pass: scatter rows into blocks, and reduce each range to records."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pyarrow as pa

from spark_eval.engine.blocks import SCHEMA, Segmentation, as_records, pack, pack_records, unpack
from spark_eval.engine.ranges import Lane
from spark_eval.engine.ranking import Ranking
from spark_eval.engine.sorting import sort
from spark_eval.engine.terms import Array, Records

OVERALL = np.zeros(1, np.int64)  # the id of the overall segment


@dataclass(frozen=True)
class Shuffle:
    lanes: list[Lane]
    task_keys: Array


@dataclass(frozen=True)
class Work:
    shuffles: list[Shuffle]  # two if any stream has a second order
    names: dict[str, str]  # the input's columns, by their SQL
    part_keys: Array
    pack_rows: int

    def scatter(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        held: list[pa.RecordBatch] = []
        rows = 0
        for batch in batches:
            held.append(batch)
            rows += len(batch)
            if rows >= self.pack_rows:
                yield from self._scatter(as_records(pa.Table.from_batches(held)))
                held, rows = [], 0
        if rows:
            yield from self._scatter(as_records(pa.Table.from_batches(held)))

    def _scatter(self, rows: Records) -> Iterator[pa.RecordBatch]:
        shuffle = self.shuffles[0]
        slicings = {i: Segmentation(rows[f"id{i}"]) for i in {lane.slicing for lane in shuffle.lanes} if i}
        for stream, lanes in groupby(shuffle.lanes, lambda lane: lane.stream):
            keys = rows[self.names[stream.key]]
            absent = np.isnan(keys)
            if absent.all():
                continue
            present = np.flatnonzero(~absent) if absent.any() else None
            order, keys = sort(keys if present is None else keys.take(present))
            order = order if present is None else present.take(order)
            sources = {"target": stream.target, "weight": "w", "carry": stream.then and stream.then.key}
            columns = {"key": keys} | {
                name: rows[self.names[sql]].take(order) for name, sql in sources.items() if sql and sql in self.names
            }
            for lane in lanes:
                if segments := slicings.get(lane.slicing):
                    yield pack(lane, segments.ids, segments.codes.take(order), columns, shuffle.task_keys)
                else:
                    yield pack(lane, OVERALL, None, columns, shuffle.task_keys)

    def reduce(self, step: int, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        blocks = []
        for batch in batches:
            if batch["kind"].null_count < len(batch):
                yield batch.filter(batch["kind"].is_valid()).cast(SCHEMA)
                batch = batch.filter(batch["kind"].is_null())
            blocks.append(batch)
        if not blocks:
            return

        found: dict[str, list[Records]] = defaultdict(list)
        for lane, rows, context in unpack(pa.Table.from_batches(blocks), self.shuffles[step].lanes):
            ranking = Ranking(rows, lane.stream.binary, context)
            for reduction in lane.stream.reductions:
                if lane.slicing == 0 or not reduction.overall_only:
                    found[reduction.kind].append(reduction.compute(ranking))
            if lane.then:
                yield self._forward(lane.then, ranking)
        for kind, parts in found.items():
            table = pa.table({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})
            if len(table):
                yield pack_records(kind, table, self.part_keys)

    def _forward(self, lane: Lane, ranking: Ranking) -> pa.RecordBatch:
        """Send a range's rows on to their second order."""
        order, keys = sort(ranking.columns["carry"])
        columns = {name: values.take(order) for name, values in ranking.columns.items() if name in ("target", "weight")}
        columns |= {"key": keys, "carry": ranking.placements().take(order)}
        count, codes = len(ranking.segments), None
        if count > 1:
            codes = np.repeat(np.arange(count, dtype=np.int32), np.diff(ranking.row_bounds)).take(order)
        return pack(lane, ranking.segments, codes, columns, self.shuffles[1].task_keys)
