"""The rank pass: every stream and slicing, in one scan and one shuffle (two if a stream has a second order)."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from spark_eval.arrays import Array, Records
from spark_eval.metrics.declaration import Statistic
from spark_eval.rows.segments import Slicings
from spark_eval.spark.executors import in_python
from spark_eval.spark.tasks import task_keys
from spark_eval.summary.packing import payloads, unpack_records
from spark_eval.summary.sample import Sample
from spark_eval.summary.sort.blocks import DDL
from spark_eval.summary.sort.ranges import CARRIER, Drawn, Lane, Planner
from spark_eval.summary.sort.sizes import SortSizes
from spark_eval.summary.sort.streams import streams
from spark_eval.summary.sort.tags import Tag
from spark_eval.summary.sort.workers import MISSED, Work

_ONE_PART = np.zeros(1, np.int32)


def columns_to_rank(statistics: Iterable[Statistic], weighted: bool) -> list[str]:
    """The SQL of each column that they read, once."""
    columns = [sql for each in statistics for sql in (each.order.key, each.order.target, each.then) if sql]
    return list(dict.fromkeys([*columns, "checksum", *["w"] * weighted])) if columns else []


def rows_to_sample(statistics: Iterable[Statistic], rows: int, affordable: float, sizes: SortSizes) -> float:
    lumps = any(stream.only_cuts for stream in streams(statistics))
    for_ranges = rows / sizes.rows_per_range(rows) * sizes.samples_per_range
    return max(for_ranges, min(sizes.cut_samples, rows // 50, affordable) if lumps else 0)


@dataclass(frozen=True)
class RankPass:
    statistics: Sequence[Statistic]
    weighted: bool
    slicings: Slicings
    sample: Sample
    segments: Sequence[int]  # how many, by slicing
    sizes: SortSizes

    def distributed(self, rows: DataFrame, part_keys: Array) -> DataFrame:
        """The records, packed. Lazy."""
        return _run(self._work(rows, part_keys), rows)

    def collect(self, rows: DataFrame, segment_ids: Callable[[], Mapping[int, Array] | None]) -> dict[str, Records]:
        """The records, on the driver. `segment_ids` gives those of all the rows by slicing, if they are few."""
        if self.sample.fraction == 1:
            return self._from_sample(rows)
        ids = segment_ids()
        for lumps in (True, False):
            packed = _run(self._work(rows, _ONE_PART, ids, lumps), rows).collect()
            records = unpack_records((row.kind, bytes(row.records)) for row in packed)
            if MISSED not in records:
                break
        return records

    def _from_sample(self, rows: DataFrame) -> dict[str, Records]:
        """A sample that is the whole table needs no further scan."""
        work = self._work(rows, _ONE_PART)
        with np.errstate(all="ignore"):
            batches = work.scatter([pa.record_batch({name: self.sample[sql] for sql, name in work.names.items()})])
            for step in range(len(work.shuffles)):
                batches = work.reduce(step, batches)
            return unpack_records(payloads(batches))

    def _work(
        self, rows: DataFrame, part_keys: Array, ids: Mapping[int, Array] | None = None, lumps: bool = False
    ) -> Work:
        sample, sizes = self.sample, self.sizes
        needed = {i: self.slicings.id(i) for i in self.slicings.keyed}
        tag = Tag.of({i: ids[i] for i in needed} if ids else {})
        second = Planner(sizes, sample.table_rows, sample.fraction)
        first = Planner(sizes, sample.table_rows, sample.fraction, second, lumps)
        for stream in streams(self.statistics):
            present = ~np.isnan(sample[stream.order.key])
            then = sample[stream.then.order.key][present] if stream.then else None
            weights = sample["w"][present] if self.weighted else None
            drawn = Drawn(np.zeros(present.sum(), np.int64), sample[stream.order.key][present], then, weights)
            overall: Lane | None = first.add(stream, CARRIER if 0 in needed else 0, 1, drawn)
            own = {i: drawn._replace(ids=sample[sql][present]) for i, sql in needed.items()}
            for i, field in tag.fields.items() if 0 not in needed or len(tag.fields) > 1 else ():
                if overall and first.ride(overall, i, field, own[i]):
                    del own[i]
            if 0 in needed and len(own) == len(needed):
                first.drop_last()
                overall = None
            for i, each in own.items():
                first.add(stream, i, self.segments[i], each, overall)

        names = {sql: f"v{i}" for i, sql in enumerate(columns_to_rank(self.statistics, self.weighted))}
        names["checksum"] = "checksum"
        names |= {sql: f"id{i}" for i, sql in needed.items() if i not in tag.fields}
        names |= {tag.sql({i: self.slicings.id(i, low_half=True) for i in needed}): "tag"} if tag.fields else {}
        shuffles = [each.shuffle(partial(task_keys, rows.sparkSession)) for each in (first, second) if each.lanes]
        # Wide rows are packed sooner, so that a task's memory does not grow with models or classes.
        pack_rows = sizes.pack_rows // max(len(names) // 8, 1)
        return Work(shuffles, names, tag, self.weighted, part_keys, pack_rows, sizes.held_bytes)


def _run(work: Work, rows: DataFrame) -> DataFrame:
    frame = in_python(rows.selectExpr(*(f"{sql} AS {name}" for sql, name in work.names.items())), work.scatter, DDL)
    for step, shuffle in enumerate(work.shuffles):
        frame = in_python(frame.repartition(shuffle.tasks, "task"), partial(work.reduce, step), DDL)
    return frame.select("task", "kind", "records")
