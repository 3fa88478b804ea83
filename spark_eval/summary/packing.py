"""Records as bytes in Spark rows, dealt out by segment. Spark's cost is per row, so each row carries many."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from spark_eval.arrays import Array, Records, by_kind, group, offsets
from spark_eval.spark.frames import as_records

DDL = "task int, kind string, records binary"


def pack_records(kind: str, table: pa.Table, task_keys: Array) -> pa.RecordBatch:
    """A row for each task that gets any of the records."""
    tasks = table["segment"].to_numpy() % len(task_keys)
    table, bounds = table.take(group(tasks, len(task_keys))), offsets(np.bincount(tasks))
    filled, packed = np.flatnonzero(np.diff(bounds)), []
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)  # Spark copies the bytes many times
    for task in filled:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
            writer.write_table(table[bounds[task] : bounds[task + 1]])
        packed.append(sink.getvalue().to_pybytes())
    columns = pa.array(task_keys[filled]), pa.array([kind] * len(filled), pa.string()), pa.array(packed, pa.binary())
    return pa.record_batch(list(columns), ["task", "kind", "records"])


def unpack_records(packed: Iterable[tuple[str, bytes]]) -> dict[str, Records]:
    return by_kind((kind, as_records(pa.ipc.open_stream(payload).read_all())) for kind, payload in packed)


def payloads(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[str, bytes]]:
    for batch in batches:
        yield from zip(batch["kind"].to_pylist(), batch["records"].to_pylist(), strict=True)
