"""The rank pass: every stream and slicing, in one scan and one shuffle (two if a stream has a second order)."""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from spark_eval.engine.blocks import DDL, payloads, unpack_records
from spark_eval.engine.platform import in_python
from spark_eval.engine.ranges import Planner, Stream, partition_keys
from spark_eval.engine.sample import Sample
from spark_eval.engine.segments import Slicings
from spark_eval.engine.sizes import Sizes
from spark_eval.engine.terms import Array, Records
from spark_eval.engine.workers import Shuffle, Work


def stream_columns(streams: Iterable[Stream], weighted: bool) -> list[str]:
    """The SQL of each column that the streams read, once."""
    columns = [sql for each in streams for sql in (each.key, each.target, each.then and each.then.key) if sql]
    return list(dict.fromkeys(columns + ["w"] * (weighted and bool(columns))))


class RankPass:
    def __init__(
        self,
        streams: Sequence[Stream],
        weighted: bool,
        slicings: Slicings,
        segments: Sequence[int],
        sample: Sample,
        part_keys: Array,
        sizes: Sizes,
    ) -> None:
        second = Planner(sizes, sample.table_rows, sample.fraction)
        first = Planner(sizes, sample.table_rows, sample.fraction, second)
        for stream in streams:
            keys = [sample[each.key] for each in (stream, stream.then) if each]
            present = ~np.isnan(keys[0])
            for slicing in filter(stream.needs, range(len(slicings))):
                ids = sample[slicings.id(slicing)][present] if slicing else np.zeros(present.sum(), np.int64)
                first.add(stream, slicing, segments[slicing], ids, [each[present] for each in keys])

        names = {sql: f"v{i}" for i, sql in enumerate(stream_columns(streams, weighted))}
        names |= {slicings.id(lane.slicing): f"id{lane.slicing}" for lane in first.lanes if lane.slicing}
        shuffles = [Shuffle(each.lanes, partition_keys(each.tasks)) for each in (first, second) if each.lanes]
        # Wide rows are packed sooner, so that a task's memory does not grow with models or classes.
        self._work = Work(shuffles, names, part_keys, sizes.pack_rows // max(len(names) // 8, 1))
        self._sample = sample

    def distributed(self, rows: DataFrame) -> DataFrame:
        """The records, packed. Lazy."""
        work = self._work
        frame = in_python(rows.selectExpr(*(f"{sql} AS {name}" for sql, name in work.names.items())), work.scatter, DDL)
        for step, shuffle in enumerate(work.shuffles):
            frame = in_python(frame.repartition(len(shuffle.task_keys), "task"), partial(work.reduce, step), DDL)
        return frame

    def collect(self, rows: DataFrame) -> dict[str, Records]:
        """The records, on the driver. A sample that is the whole table needs no further scan."""
        if self._sample.fraction < 1:
            packed = self.distributed(rows).select("kind", "records").collect()
            return unpack_records((row.kind, bytes(row.records)) for row in packed)
        work = self._work
        with np.errstate(all="ignore"):
            batches = work.scatter([pa.record_batch({name: self._sample[sql] for sql, name in work.names.items()})])
            for step in range(len(work.shuffles)):
                batches = work.reduce(step, batches)
            return unpack_records(payloads(batches))
