"""The Python tasks of the rank pass: scatter rows into blocks, and reduce each range to records."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pyarrow as pa

from spark_eval.engine.blocks import SCHEMA, Segmentation, Unpacked, as_records, pack, pack_records, unpack
from spark_eval.engine.lumps import holds_a_cut
from spark_eval.engine.ranges import Lane, Rider, Shuffle
from spark_eval.engine.ranking import Ranking
from spark_eval.engine.riders import regrouped
from spark_eval.engine.sorting import sort
from spark_eval.engine.tags import Tag
from spark_eval.engine.terms import Array, Records

OVERALL = np.zeros(1, np.int64)  # the id of the overall segment
MISSED = "missed"  # the kind of record that says that a cut lies in a closed range


@dataclass(frozen=True)
class Work:
    shuffles: list[Shuffle]  # two if any stream has a second order
    names: dict[str, str]  # the input's columns, by their SQL
    tag: Tag
    weighted: bool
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
        by_id = {lane.slicing for lane in shuffle.lanes} - {0, *self.tag.fields}
        slicings = {i: Segmentation(rows[f"id{i}"]) for i in by_id}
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
            tags = {"tag": rows["tag"].take(order)} if self.tag.fields else {}
            for lane in lanes:
                if field := self.tag.fields.get(lane.slicing):
                    yield from pack(lane, field.ids, field.codes(tags["tag"]), columns, shuffle)
                elif segments := slicings.get(lane.slicing):
                    yield from pack(lane, segments.ids, segments.codes.take(order), columns, shuffle)
                else:
                    yield from pack(lane, OVERALL, None, columns | tags if lane.riders else columns, shuffle)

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
        for part in unpack(pa.Table.from_batches(blocks), self.shuffles[step], self.tag.size):
            stream = part.lane.stream
            for view, ranking in self._rankings(part):
                if part.closed and holds_a_cut(ranking, stream.cuts_in(view.slicing)):
                    found[MISSED].append({"segment": ranking.segments})
                for reduction in stream.reductions_in(view.slicing):
                    found[reduction.kind].append(reduction.compute(ranking))
                if view.then:
                    yield from self._forward(view.then, ranking)
        for kind, parts in found.items():
            table = pa.table({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})
            if len(table):
                yield pack_records(kind, table, self.part_keys)

    def _rankings(self, part: Unpacked) -> Iterator[tuple[Lane | Rider, Ranking]]:
        lane, binary = part.lane, part.lane.stream.binary
        yield lane, Ranking(part.rows, binary, self.weighted, part.context)
        if lane.riders:
            slices = regrouped([rider.field for rider in lane.riders], part.rows, part.riders)
            for rider, (rows, context) in zip(lane.riders, slices, strict=True):
                yield rider, Ranking(rows, binary, self.weighted, context)

    def _forward(self, lane: Lane, ranking: Ranking) -> Iterator[pa.RecordBatch]:
        """Send a range's rows on to their second order."""
        order, keys = sort(ranking.columns["carry"])
        columns = {name: values.take(order) for name, values in ranking.columns.items() if name in ("target", "weight")}
        columns |= {"key": keys, "carry": ranking.placements().take(order)}
        count, codes = len(ranking.segments), None
        if count > 1:
            codes = np.repeat(np.arange(count, dtype=np.int32), np.diff(ranking.row_bounds)).take(order)
        return pack(lane, ranking.segments, codes, columns, self.shuffles[1])
