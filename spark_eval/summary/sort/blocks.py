"""The shuffle's format. Spark's cost is per row, so each Spark row carries a whole block of ours as bytes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from spark_eval.arrays import Array, Records, changes, group, grouped, offsets, sort, spans
from spark_eval.metrics.ranking import Context, Sorted, slice_sums
from spark_eval.summary.sort.inbox import Cells, Inbox
from spark_eval.summary.sort.lumps import LUMP_ROWS, lumps
from spark_eval.summary.sort.ranges import Lane, Shuffle, Split
from spark_eval.summary.sort.riders import rider_contexts

_ROW_COLUMNS = ("key", "target", "weight", "carry", "tag")
CELLS = (*_ROW_COLUMNS, "segments", "lengths", "context", "riders")
_BYTES = (*CELLS, "records")
# A row is either a block of a range, or (with `kind` and `records`) finished records on their way through.
SCHEMA = pa.schema(
    [(name, pa.int32()) for name in ("task", "lane", "range")]
    + [("kind", pa.string())]
    + [(name, pa.binary()) for name in _BYTES]
)
DDL = "task int, lane int, range int, kind string, " + ", ".join(f"{name} binary" for name in _BYTES)
# Sorted keys share their leading bytes, which slows the shuffle's LZ4 sevenfold and saves nothing. Multiplying hides
# that, and ties still compress.
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)
_UNSCRAMBLE = np.uint64(pow(int(_SCRAMBLE), -1, 1 << 64))


class Runs(NamedTuple):
    """A run is one segment's rows in one range. Those of split segments come first, and have contexts."""

    ranges: Array
    ids: Array
    lengths: Array
    contexts: Array

    def where(self, wanted: Array) -> Runs:
        return Runs(*(each[wanted[: len(each)]] for each in self))


class Unpacked(NamedTuple):
    """One range."""

    lane: Lane
    rows: Sorted
    context: Context | None
    riders: Array  # their contexts
    closed: bool


class Segmentation:
    """Rows' segment ids as small codes."""

    def __init__(self, ids: Array) -> None:
        encoded = pa.array(ids).dictionary_encode()
        self.ids: Array = encoded.dictionary.to_numpy()
        self.codes: Array = encoded.indices.to_numpy().astype(np.min_scalar_type(len(self.ids) - 1))


def pack(lane: Lane, ids: Array, codes: Array | None, columns: Records, shuffle: Shuffle) -> Iterator[pa.RecordBatch]:
    """Cut rows, sorted by key, into one block per range. `codes` index `ids`, and are None for a single segment."""
    if codes is not None and codes.min() == codes.max():  # as in a table partitioned by the segment
        ids, codes = ids[codes[:1]], None
    is_split = np.isin(ids, list(lane.splits))
    homes = np.where(is_split, -1, lane.shared.start + ids % len(lane.shared))
    if codes is None:
        lengths = np.array([len(columns["key"])])
    else:
        # Split segments first, then the others by range, so that every block is one slice.
        by_home = np.argsort(homes, kind="stable")
        if (np.diff(by_home) < 0).any():
            codes = np.argsort(by_home).astype(codes.dtype).take(codes)
        order, lengths = grouped(codes, len(ids))
        columns = {name: values.take(order) for name, values in columns.items()}
        ids, homes = ids[by_home], homes[by_home]
    bounds, splits = offsets(lengths), int(is_split.sum())

    parts, contexts = [], [np.empty((0, 11))]
    for i in range(splits):
        split = lane.splits[int(ids[i])]
        rows = {name: values[bounds[i] : bounds[i + 1]] for name, values in columns.items()}
        sizes, context = _slice(split, rows, lane.stream.order.binary)
        parts.append((split.first + np.arange(len(sizes)), np.full(len(sizes), ids[i]), sizes))
        contexts.append(context)
    whole = splits + np.flatnonzero(lengths[splits:])
    parts.append((homes[whole], ids[whole], lengths[whole]))
    ranges, run_ids, run_lengths = map(np.concatenate, zip(*parts, strict=True))
    runs = Runs(ranges, run_ids, run_lengths, np.concatenate(contexts))

    closed = shuffle.closed[runs.ranges]
    if closed.any():
        filled = runs.lengths > 0
        lumped = runs._replace(lengths=filled * LUMP_ROWS).where(closed)
        yield _blocks(lane, lumped, lumps(columns, runs.lengths, closed & filled, lane.stream.order.binary), shuffle)
        kept = spans(offsets(runs.lengths)[:-1][~closed], runs.lengths[~closed])
        runs, columns = runs.where(~closed), {name: values.take(kept) for name, values in columns.items()}
    yield _blocks(lane, runs, columns, shuffle)


def _blocks(lane: Lane, runs: Runs, columns: Records, shuffle: Shuffle) -> pa.RecordBatch:
    first_runs = np.append(np.flatnonzero(changes(runs.ranges)), len(runs.ranges))
    first_rows, ranges = offsets(runs.lengths)[first_runs], runs.ranges[first_runs[:-1]]
    blocks = np.arange(len(first_runs))
    riders = np.empty((len(ranges), 0))
    if lane.riders:
        riders = rider_contexts([rider.field for rider in lane.riders], runs.lengths, columns, lane.stream.order.binary)
    scrambled = {"key": columns["key"].view(np.uint64) * _SCRAMBLE}
    return _batch(
        task=pa.array(shuffle.task_keys[ranges]),
        lane=pa.array(np.full(len(ranges), lane.number, np.int32)),
        range=pa.array(ranges.astype(np.int32)),
        segments=_binary(runs.ids, first_runs),
        lengths=_binary(runs.lengths.astype(np.int32), first_runs),
        context=_binary(runs.contexts.ravel(), np.minimum(blocks, len(runs.contexts)) * 11),
        riders=_binary(riders.ravel(), blocks * riders[:1].size),
        **{name: _binary(values, first_rows) for name, values in (columns | scrambled).items()},
    )


def _slice(split: Split, columns: Records, binary: bool) -> tuple[Array, Array]:
    """How many of a segment's rows fall in each of its ranges, and what these rows add to each range's context."""
    left, right = np.searchsorted(columns["key"], split.keys), np.searchsorted(columns["key"], split.keys, "right")
    # Rounding up puts a row in the leading range of a tied block whenever the block has one.
    bounds = np.concatenate([[0], left + np.ceil(split.fractions * (right - left)).astype(int), [len(columns["key"])]])
    count = len(bounds) - 1
    tied = np.zeros(count, bool)
    tied[1:-1] = split.keys[1:] == split.keys[:-1]
    leads = ~tied | changes(tied)
    block, firsts = np.cumsum(leads) - 1, np.flatnonzero(leads)

    context = np.zeros((count, 11))
    for i, sums in enumerate(slice_sums(columns, np.append(bounds[firsts], bounds[-1]), binary)):
        running = offsets(sums)
        context[:, i], context[:, 3 + i], context[:, 6 + i] = running[block], running[-1], sums[block]
    context[:, 9], context[:, 10] = tied, leads
    return np.diff(bounds), context


def unpack(blocks: Inbox, shuffle: Shuffle, tag_size: int) -> Iterator[Unpacked]:
    """Put each range's blocks together, one range at a time."""
    for number, lane_number, taken in blocks:
        lane = shuffle.lanes[lane_number]
        types = dict.fromkeys(_ROW_COLUMNS, "f8") | {
            "target": "i1" if lane.stream.order.binary else "f8",
            "tag": f"i{tag_size}",
        }
        columns = {name: _values(taken, name, kind) for name, kind in types.items() if name in taken}
        if rows_here := len(columns["key"]):
            if len(columns.get("carry", ())) > rows_here:
                columns["carry"] = columns["carry"].reshape(rows_here, -1)
            ids, lengths = _values(taken, "segments", "i8"), _values(taken, "lengths", "i4")
            context, riders = _context(_values(taken, "context", "f8")), _values(taken, "riders", "f8")
            yield Unpacked(lane, _in_order(ids, lengths, columns), context, riders, shuffle.closed[number])


def _in_order(ids: Array, lengths: Array, columns: Records) -> Sorted:
    segments, codes = np.unique(ids, return_inverse=True)
    order, keys = sort((columns.pop("key").view(np.uint64) * _UNSCRAMBLE).view(float))
    if len(segments) > 1:
        regroup = group(np.repeat(codes.astype(np.int32), lengths).take(order), len(segments))
        order, keys = order.take(regroup), keys.take(regroup)
    bounds = offsets(np.bincount(codes, lengths).astype(int))
    return Sorted(segments, bounds, {"key": keys} | {name: each.take(order, 0) for name, each in columns.items()})


def _context(parts: Array) -> Context | None:
    if not len(parts):
        return None
    sums = parts.reshape(-1, 11, 1).sum(axis=0)
    return Context(before=sums[:3], total=sums[3:6], tied=sums[6:9] if sums[9, 0] else None, leads=sums[10, 0] > 0)


def passing(records: pa.RecordBatch) -> pa.RecordBatch:
    """Packed records, as rows that pass through a shuffle of blocks."""
    return _batch(**dict(zip(records.schema.names, records.columns, strict=True)))


def _batch(**columns: pa.Array) -> pa.RecordBatch:
    count = len(columns["task"])
    return pa.record_batch([columns.get(field.name, pa.nulls(count, field.type)) for field in SCHEMA], schema=SCHEMA)


def _binary(values: Array, bounds: Array) -> pa.Array:
    """Slices of an array as a binary column, without a copy."""
    positions = pa.py_buffer((bounds * values[:1].nbytes).astype(np.int32))
    return pa.Array.from_buffers(pa.binary(), len(bounds) - 1, [None, positions, pa.py_buffer(values)])


def _values(taken: Cells, name: str, dtype: str) -> Array:
    return np.frombuffer(b"".join(taken[name]), dtype)
