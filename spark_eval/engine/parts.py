"""The passes' results. Few segments are finished on the driver and many on the executors, by the same code."""

from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from spark_eval.engine.blocks import DDL, pack_records, payloads, unpack_records
from spark_eval.engine.platform import Batches, cached, collect, distribute, in_python
from spark_eval.engine.terms import Array, Records

Finish = Callable[[dict[str, Records]], pa.Table]


def segment_ids(sums: Records, slicings: int) -> dict[int, Array]:
    return {i: np.unique(sums["segment"][sums["slicing"] == i]) for i in range(slicings)}


@dataclass(frozen=True)
class HeldSums:
    """The sums pass's result, computed once."""

    frame: DataFrame
    local: Records | None  # all of it, if it is small
    segments: list[int]  # how many, by slicing
    needs_centres: bool

    @classmethod
    def hold(cls, frame: DataFrame, slicings: int, centres: list[str], most: int, until: ExitStack) -> "HeldSums":
        """Bring the sums to the driver if they have at most `most` rows (0: don't try), else cache them."""
        local = collect(frame.limit(most + 1)) if most else None
        if local is not None and len(local["segment"]) <= most:
            segments = [len(ids) for ids in segment_ids(local, slicings).values()]
            return cls(frame, local, segments, any(np.isfinite(local[name].astype(float)).any() for name in centres))
        frame = cached(frame, until)
        centred = f"count(coalesce({', '.join([*centres, 'NULL'])}))"
        rows = frame.groupBy("slicing").agg(F.count_distinct("segment"), F.expr(centred)).collect()
        counts = {row[0]: row[1] for row in rows}
        return cls(frame, None, [counts.get(i, 0) for i in range(slicings)], any(row[2] for row in rows))

    def overall(self) -> Records:
        if self.local is None:
            return collect(self.frame.where("slicing = 0"))
        return {name: values[self.local["slicing"] == 0] for name, values in self.local.items()}

    def centres(self, columns: list[str]) -> DataFrame:
        frame = self.frame
        if self.local is not None:
            table = pa.table({name: self.local[name] for name in ("segment", "model", *columns)})
            schema = ", ".join(["segment long, model int", *(f"{name} double" for name in columns)])
            frame = F.broadcast(distribute(frame.sparkSession, table, schema))
        return frame.select("segment", "model", *columns).dropna(how="all", subset=columns)


class Parts(Protocol):
    def table(self, finish: Finish, kinds: Collection[str], schema: str) -> DataFrame:
        """`finish` gets the records of the given kinds, and the sums, of whole segments."""


@dataclass(frozen=True)
class LocalParts:
    spark: SparkSession
    records: dict[str, Records]

    def table(self, finish: Finish, kinds: Collection[str], schema: str) -> DataFrame:
        with np.errstate(all="ignore"):
            return distribute(self.spark, finish(self.records), schema).coalesce(1)


class DistributedParts:
    def __init__(self, sums: DataFrame, ranks: DataFrame | None, part_keys: Array, until: ExitStack) -> None:
        def pack(batches: Batches) -> Batches:
            return (pack_records("sums", pa.Table.from_batches([batch]), part_keys) for batch in batches if len(batch))

        packed = in_python(sums, pack, DDL)
        packed = packed if ranks is None else packed.unionByName(ranks)
        self._frame = cached(packed.repartition(len(part_keys), "task").select("kind", "records"), until)

    def table(self, finish: Finish, kinds: Collection[str], schema: str) -> DataFrame:
        def work(batches: Batches) -> Iterator[pa.RecordBatch]:
            records = unpack_records(payloads(batches))
            if "sums" in records:
                yield from finish(records).to_batches(50_000)

        return in_python(self._frame.where(F.col("kind").isin("sums", *kinds)), work, schema)
