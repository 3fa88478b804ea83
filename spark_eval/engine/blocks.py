"""The shuffle's format. Spark's cost is per row, so each Spark row carries a whole block of ours as bytes."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from spark_eval.engine.ranges import Lane, Split
from spark_eval.engine.ranking import Context, Sorted, channels
from spark_eval.engine.sorting import between, changes, group, offsets, sort
from spark_eval.engine.terms import Array, Records

_ROW_COLUMNS = ("key", "target", "weight", "carry")
_BYTES = (*_ROW_COLUMNS, "segments", "lengths", "context", "records")
# A row is either a block of a range, or (with `kind` and `records`) finished records on their way through.
SCHEMA = pa.schema(
    [(name, pa.int32()) for name in ("task", "lane", "range")]
    + [("kind", pa.string())]
    + [(name, pa.binary()) for name in _BYTES]
)
DDL = "task int, lane int, range int, kind string, " + ", ".join(f"{name} binary" for name in _BYTES)


class Segmentation:
    """Rows' segment ids as small codes."""

    def __init__(self, ids: Array) -> None:
        encoded = pa.array(ids).dictionary_encode()
        self.ids: Array = encoded.dictionary.to_numpy()
        self.codes: Array = encoded.indices.to_numpy().astype(np.min_scalar_type(len(self.ids) - 1))


def pack(lane: Lane, ids: Array, codes: Array | None, columns: Records, task_keys: Array) -> pa.RecordBatch:
    """Cut rows, sorted by key, into one block per range. `codes` index `ids`, and are None for a single segment."""
    is_split = np.isin(ids, list(lane.splits))
    homes = np.where(is_split, -1, lane.shared.start + ids % len(lane.shared))
    if codes is None:
        lengths = np.array([len(columns["key"])])
    else:
        # Split segments first, then the others by range, so that every block is one slice.
        by_home = np.argsort(homes, kind="stable")
        codes = np.argsort(by_home).astype(codes.dtype).take(codes)
        order = group(codes, len(ids))
        columns = {name: values.take(order) for name, values in columns.items()}
        ids, homes, lengths = ids[by_home], homes[by_home], np.bincount(codes, minlength=len(ids))
    bounds, splits = offsets(lengths), int(is_split.sum())

    # A run is one segment's rows in one range.
    runs, contexts = [], [np.empty((0, 11))]
    for i in range(splits):
        split = lane.splits[int(ids[i])]
        rows = {name: values[bounds[i] : bounds[i + 1]] for name, values in columns.items()}
        sizes, context = _slice(split, rows, lane.stream.binary)
        runs.append((split.first + np.arange(len(sizes)), np.full(len(sizes), ids[i]), sizes))
        contexts.append(context)
    whole = splits + np.flatnonzero(lengths[splits:])
    runs.append((homes[whole], ids[whole], lengths[whole]))
    ranges, run_ids, run_lengths = (np.concatenate(parts) for parts in zip(*runs, strict=True))

    context = np.concatenate(contexts)
    first_runs = np.append(np.flatnonzero(changes(ranges)), len(ranges))
    first_rows, ranges = offsets(run_lengths)[first_runs], ranges[first_runs[:-1]]
    return _batch(
        task=pa.array(task_keys[ranges % len(task_keys)]),
        lane=pa.array(np.full(len(ranges), lane.number, np.int32)),
        range=pa.array(ranges.astype(np.int32)),
        segments=_binary(run_ids, first_runs),
        lengths=_binary(run_lengths.astype(np.int32), first_runs),
        context=_binary(context.ravel(), np.minimum(np.arange(len(first_runs)), len(context)) * 11),
        **{name: _binary(values, first_rows) for name, values in columns.items()},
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
    for i, channel in enumerate(channels(columns, binary)):
        sums = between(channel, np.append(bounds[firsts], bounds[-1]))
        running = offsets(sums)
        context[:, i], context[:, 3 + i], context[:, 6 + i] = running[block], running[-1], sums[block]
    context[:, 9], context[:, 10] = tied, leads
    return np.diff(bounds), context


def unpack(blocks: pa.Table, lanes: list[Lane]) -> Iterator[tuple[Lane, Sorted, Context | None]]:
    """Put each range's blocks together, one range at a time."""
    ranges = blocks["range"].to_numpy()
    order = np.argsort(ranges, kind="stable")
    batches = blocks.to_batches()
    batch_starts = offsets(np.array([len(batch) for batch in batches]))
    for rows in np.split(order, np.flatnonzero(changes(ranges[order]))[1:]) if len(order) else []:
        # Batch by batch, because Table.take would first copy the whole table.
        parts = np.split(rows, np.searchsorted(rows, batch_starts[1:-1]))
        taken = [batches[i].take(part - batch_starts[i]) for i, part in enumerate(parts) if len(part)]
        lane = lanes[taken[0]["lane"][0].as_py()]
        types = dict.fromkeys(_ROW_COLUMNS, "f8") | {"target": "i1" if lane.stream.binary else "f8"}
        columns = {name: _values(taken, name, kind) for name, kind in types.items() if not taken[0][name].null_count}
        if len(columns["key"]):
            ids, lengths = _values(taken, "segments", "i8"), _values(taken, "lengths", "i4")
            yield lane, _in_order(ids, lengths, columns), _context(_values(taken, "context", "f8"))


def _in_order(ids: Array, lengths: Array, columns: Records) -> Sorted:
    segments, codes = np.unique(ids, return_inverse=True)
    order, keys = sort(columns.pop("key"))
    if len(segments) > 1:
        regroup = group(np.repeat(codes.astype(np.int32), lengths).take(order), len(segments))
        order, keys = order.take(regroup), keys.take(regroup)
    bounds = offsets(np.bincount(codes, lengths).astype(int))
    return Sorted(segments, bounds, {"key": keys} | {name: values.take(order) for name, values in columns.items()})


def _context(parts: Array) -> Context | None:
    if not len(parts):
        return None
    sums = parts.reshape(-1, 11).sum(axis=0)
    return Context(before=sums[:3], total=sums[3:6], tied=sums[6:9] if sums[9] else None, leads=bool(sums[10]))


def pack_records(kind: str, table: pa.Table, task_keys: Array) -> pa.RecordBatch:
    """Records, dealt out by segment to the tasks that will finish them."""
    tasks = table["segment"].to_numpy() % len(task_keys)
    table, bounds = table.take(group(tasks, len(task_keys))), offsets(np.bincount(tasks))
    filled, payloads = np.flatnonzero(np.diff(bounds)), []
    for task in filled:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table[bounds[task] : bounds[task + 1]])
        payloads.append(sink.getvalue().to_pybytes())
    return _batch(
        task=pa.array(task_keys[filled]),
        kind=pa.array([kind] * len(filled), pa.string()),
        records=pa.array(payloads, pa.binary()),
    )


def unpack_records(payloads: Iterable[tuple[str, bytes]]) -> dict[str, Records]:
    tables: dict[str, list[pa.Table]] = {}
    for kind, payload in payloads:
        tables.setdefault(kind, []).append(pa.ipc.open_stream(payload).read_all())
    return {kind: as_records(pa.concat_tables(parts)) for kind, parts in tables.items()}


def payloads(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[str, bytes]]:
    for batch in batches:
        yield from zip(batch["kind"].to_pylist(), batch["records"].to_pylist(), strict=True)


def as_records(table: pa.Table) -> Records:
    return {name: table[name].to_numpy() for name in table.column_names}


def _batch(**columns: pa.Array) -> pa.RecordBatch:
    count = len(columns["task"])
    return pa.record_batch([columns.get(field.name, pa.nulls(count, field.type)) for field in SCHEMA], schema=SCHEMA)


def _binary(values: Array, bounds: Array) -> pa.Array:
    """Slices of an array as a binary column, without a copy."""
    positions = pa.py_buffer((bounds * values.itemsize).astype(np.int32))
    return pa.Array.from_buffers(pa.binary(), len(bounds) - 1, [None, positions, pa.py_buffer(values)])


def _values(batches: list[pa.RecordBatch], name: str, dtype: str) -> Array:
    """All the bytes of a binary column as one array."""
    parts = []
    for batch in batches:
        _, positions, data = batch[name].buffers()
        size = np.frombuffer(positions, "i8" if pa.types.is_large_binary(batch[name].type) else "i4")[len(batch)]
        parts.append(np.frombuffer(data or b"", np.uint8, size))
    return (parts[0] if len(parts) == 1 else np.concatenate(parts)).view(dtype)
