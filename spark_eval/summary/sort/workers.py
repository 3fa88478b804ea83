"""The Python tasks of the rank pass: scatter rows into blocks, and reduce each range to records."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pyarrow as pa

from spark_eval.arrays import Array, Records, concatenate, sort
from spark_eval.metrics.ranking import Ranking, Sorted
from spark_eval.spark.frames import as_records
from spark_eval.summary.packing import pack_records
from spark_eval.summary.sort.blocks import CELLS, SCHEMA, Segmentation, Unpacked, pack, passing, unpack
from spark_eval.summary.sort.inbox import Inbox
from spark_eval.summary.sort.lumps import holds_a_cut
from spark_eval.summary.sort.ranges import CARRIER, Lane, Shuffle
from spark_eval.summary.sort.riders import View, views
from spark_eval.summary.sort.tags import Tag
from spark_eval.summary.tally import TALLY, tally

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
    held_bytes: int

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
        by_id = {lane.slicing for lane in shuffle.lanes if f"id{lane.slicing}" in rows}
        slicings = {i: Segmentation(rows[f"id{i}"]) for i in by_id}
        places = {i: (each.ids, each.codes) for i, each in slicings.items()}
        places |= {i: (field.ids, field.codes(rows["tag"])) for i, field in self.tag.fields.items()}
        yield passing(pack_records(TALLY, pa.table(tally(rows["checksum"], places)), self.part_keys))
        for stream, lanes in groupby(shuffle.lanes, lambda lane: lane.stream):
            keys = rows[self.names[stream.order.key]]
            absent = np.isnan(keys)
            if absent.all():
                continue
            present = np.flatnonzero(~absent) if absent.any() else None
            order, keys = sort(keys if present is None else keys.take(present))
            order = order if present is None else present.take(order)
            sources = {"target": stream.order.target, "weight": "w"} | (
                {"carry": stream.then.order.key} if stream.then else {}
            )
            columns = {"key": keys} | {
                name: rows[self.names[sql]].take(order) for name, sql in sources.items() if sql in self.names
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
        found: dict[str, list[Records]] = defaultdict(list)
        with ExitStack() as files:
            blocks = Inbox(CELLS, self.held_bytes, files)
            for batch in batches:
                if batch["kind"].null_count < len(batch):
                    finished = batch.filter(batch["kind"].is_valid())
                    yield from pa.Table.from_batches([finished]).cast(SCHEMA).to_batches()
                    batch = batch.filter(batch["kind"].is_null())
                if len(batch):
                    blocks.add(batch)
            for part in unpack(blocks, self.shuffles[step], self.tag.size):
                yield from self._reduce(part, found)
        for kind, parts in found.items():
            if len(table := pa.table(concatenate(parts))):
                yield passing(pack_records(kind, table, self.part_keys))

    def _reduce(self, part: Unpacked, found: dict[str, list[Records]]) -> Iterator[pa.RecordBatch]:
        """Add one range's records to `found`, and send its rows on to any second order."""
        lane, stream, placed = part.lane, part.lane.stream, []
        seen = views([rider.field for rider in lane.riders], part.rows, part.context, part.riders)
        for view, slicing in zip(seen, (lane.slicing, *(rider.slicing for rider in lane.riders)), strict=True):
            ranking = Ranking(view.rows, stream.order.binary, self.weighted, view.context, slicing)
            if part.closed and holds_a_cut(ranking, stream.cuts):
                found[MISSED].append({"segment": ranking.segments})
            for statistic in stream.statistics if slicing != CARRIER else ():
                found[statistic.name].append(statistic.reduce(ranking))
            if lane.then:
                placed.append((view, ranking.placements()))
        return self._to_second_order(part, lane.then, placed) if lane.then else iter(())

    def _to_second_order(
        self, part: Unpacked, then: Lane, placed: list[tuple[View, Array]]
    ) -> Iterator[pa.RecordBatch]:
        """A row carries a placement for the lane, and for each rider that rides on the second order too."""
        placements = np.empty((len(part.rows.columns["key"]), 1 + len(then.riders)))
        carried = iter(placements.T)
        for own, (view, values) in zip([None, *(rider.then for rider in part.lane.riders)], placed, strict=True):
            if own:
                yield from self._forward(own, view.rows, values)
            else:
                next(carried)[view.order] = values
        yield from self._forward(then, part.rows, placements if then.riders else placements[:, 0])

    def _forward(self, lane: Lane, rows: Sorted, placements: Array) -> Iterator[pa.RecordBatch]:
        order, keys = sort(rows.columns["carry"])
        kept = {"target", "weight", *["tag"] * bool(lane.riders)} & rows.columns.keys()
        columns = {name: rows.columns[name].take(order) for name in kept}
        columns |= {"key": keys, "carry": placements.take(order, 0)}
        count, codes = len(rows.segments), None
        if count > 1:
            codes = np.repeat(np.arange(count, dtype=np.int32), np.diff(rows.bounds)).take(order)
        return pack(lane, rows.segments, codes, columns, self.shuffles[1])
