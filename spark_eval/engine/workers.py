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
from spark_eval.engine.ranking import Ranking, Sorted
from spark_eval.engine.riders import views
from spark_eval.engine.sorting import sort
from spark_eval.engine.tags import Tag
from spark_eval.engine.tally import KIND, tally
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
        yield pack_records(KIND, pa.table(tally(rows, self.names["checksum"])), self.part_keys)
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
                yield from pa.Table.from_batches([batch.filter(batch["kind"].is_valid())]).cast(SCHEMA).to_batches()
                batch = batch.filter(batch["kind"].is_null())
            blocks.append(batch)
        if not blocks:
            return

        found: dict[str, list[Records]] = defaultdict(list)
        for part in unpack(pa.Table.from_batches(blocks), self.shuffles[step], self.tag.size):
            yield from self._reduce(part, found)
        for kind, parts in found.items():
            table = pa.table({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})
            if len(table):
                yield pack_records(kind, table, self.part_keys)

    def _reduce(self, part: Unpacked, found: dict[str, list[Records]]) -> Iterator[pa.RecordBatch]:
        """Add one range's records to `found`, and send its rows on to any second order."""
        lane, stream = part.lane, part.lane.stream
        placements = np.empty((len(part.rows.columns["key"]), 1 + len(lane.then.riders)) if lane.then else 0)
        carried = iter(placements.T)
        seen = views([rider.field for rider in lane.riders], part.rows, part.context, part.riders)
        slicings: list[Lane | Rider] = [lane, *lane.riders]
        for each, view in zip(slicings, seen, strict=True):
            ranking = Ranking(view.rows, stream.binary, self.weighted, view.context)
            if part.closed and holds_a_cut(ranking, stream.cuts_in(each.slicing)):
                found[MISSED].append({"segment": ranking.segments})
            for reduction in stream.reductions_in(each.slicing):
                found[reduction.kind].append(reduction.compute(ranking))
            if each.then and each is not lane:
                yield from self._forward(each.then, view.rows, ranking.placements())
            elif lane.then:
                next(carried)[view.order] = ranking.placements()
        if lane.then:
            yield from self._forward(lane.then, part.rows, placements if lane.then.riders else placements[:, 0])

    def _forward(self, lane: Lane, rows: Sorted, placements: Array) -> Iterator[pa.RecordBatch]:
        order, keys = sort(rows.columns["carry"])
        kept = {"target", "weight", *["tag"] * bool(lane.riders)} & rows.columns.keys()
        columns = {name: rows.columns[name].take(order) for name in kept}
        columns |= {"key": keys, "carry": placements.take(order, 0)}
        count, codes = len(rows.segments), None
        if count > 1:
            codes = np.repeat(np.arange(count, dtype=np.int32), np.diff(rows.bounds)).take(order)
        return pack(lane, rows.segments, codes, columns, self.shuffles[1])
