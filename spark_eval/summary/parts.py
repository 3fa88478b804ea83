"""Where a summary is: on the driver if it has few segments, else in parts on the executors. One code reads both."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from spark_eval.arrays import Array, Records, where
from spark_eval.metrics.curve import CURVE
from spark_eval.metrics.sketch import SKETCH
from spark_eval.metrics.state import Part
from spark_eval.spark.executors import Batches, in_python
from spark_eval.spark.frames import as_records, ddl
from spark_eval.spark.result_table import Columns, LocalTable, ResultTable, SparkTable
from spark_eval.spark.tasks import still_by
from spark_eval.summary.packing import DDL, pack_records, payloads, unpack_records
from spark_eval.summary.tally import TALLY

Change = Callable[[Part], Part]
Make = Callable[[Part], pa.Table]


class Parts(ABC):
    @abstractmethod
    def table(self, make: Make, columns: Columns) -> ResultTable:
        """What `make` gives for each part, from the sums and the records."""

    @abstractmethod
    def curves(self, make: Make, columns: Columns, by: Sequence[str]) -> ResultTable:
        """The same from the sums and the curve. A window over the columns `by` needs no further shuffle."""

    @abstractmethod
    def adding(self, table: ResultTable, split: Callable[[Records], Part]) -> Parts:
        """With more records, from a table that came from these parts."""

    @abstractmethod
    def sketches(self, make: Make, columns: Columns) -> ResultTable:
        """The same from the sums and the sketch."""

    @abstractmethod
    def only(self, runs: Sequence[str]) -> Parts: ...


@dataclass(frozen=True)
class LocalParts(Parts):
    spark: SparkSession
    part: Part

    def table(self, make: Make, columns: Columns) -> ResultTable:
        with np.errstate(all="ignore"):
            return LocalTable(self.spark, make(self.part))

    def curves(self, make: Make, columns: Columns, by: Sequence[str]) -> ResultTable:
        return self.table(make, columns)

    def adding(self, table: ResultTable, split: Callable[[Records], Part]) -> Parts:
        assert isinstance(table, LocalTable)
        return replace(self, part={**self.part, **split(as_records(table.arrow))})

    def sketches(self, make: Make, columns: Columns) -> ResultTable:
        return self.table(make, columns)

    def only(self, runs: Sequence[str]) -> Parts:
        return replace(self, part=_only(runs, dict, self.part))


@dataclass(frozen=True)
class DistributedParts(Parts):
    frame: DataFrame  # packed records, with a partition for each key
    keys: Array
    ready: Change  # what a part goes through each time that it is read

    def table(self, make: Make, columns: Columns) -> ResultTable:
        return SparkTable(
            self._made(make, columns, f"NOT endswith(kind, '/{CURVE}') AND NOT endswith(kind, '/{SKETCH}')", 50_000)
        )

    def curves(self, make: Make, columns: Columns, by: Sequence[str]) -> ResultTable:
        rows = self._made(make, columns, _beside_the_sums(CURVE), 2_000)
        # Left to itself, Spark sizes the tasks by these rows, which a query then explodes a hundredfold.
        return SparkTable(rows.repartition(4 * len(self.keys), *by))

    def _made(self, make: Make, columns: Columns, wanted: str, batch_rows: int) -> DataFrame:
        work = _on_parts(self.ready, lambda part: iter(make(part).to_batches(batch_rows)))
        return in_python(self._dealt(wanted), work, ddl(columns))

    def _dealt(self, wanted: str) -> DataFrame:
        return still_by(self.frame.where(wanted), len(self.keys), "task")

    def adding(self, table: ResultTable, split: Callable[[Records], Part]) -> Parts:
        more = packed_rows(table.frame, split, self.keys)
        return replace(self, frame=dealt(self.frame.unionByName(more), self.keys))

    def sketches(self, make: Make, columns: Columns) -> ResultTable:
        return SparkTable(self._made(make, columns, _beside_the_sums(SKETCH), 200))

    def only(self, runs: Sequence[str]) -> Parts:
        return replace(self, ready=partial(_only, runs, self.ready))


def _beside_the_sums(kind: str) -> str:
    return f"kind IN ('sums', '{TALLY}') OR endswith(kind, '/{kind}')"


def _only(runs: Sequence[str], ready: Change, part: Part) -> Part:
    """Records whose segment has no sums are never read."""
    part, wanted = ready(part), set(runs)
    return {**part, "sums": where(part["sums"], np.array([run in wanted for run in part["sums"]["run"]], bool))}


def dealt(packed: DataFrame, keys: Array) -> DataFrame:
    return packed.repartition(len(keys), "task")


def packed_rows(frame: DataFrame, split: Callable[[Records], Part], keys: Array) -> DataFrame:
    def pack(batches: Batches) -> Batches:
        for batch in batches:
            yield from pack_part(split(as_records(pa.Table.from_batches([batch]))), keys)

    return in_python(frame, pack, DDL)


def pack_part(part: Part, keys: Array) -> Iterator[pa.RecordBatch]:
    return (pack_records(kind, pa.table(records), keys) for kind, records in part.items() if len(records["segment"]))


def _on_parts(ready: Change, work: Callable[[Part], Batches]) -> Callable[[Batches], Batches]:
    def task(batches: Batches) -> Batches:
        part = unpack_records(payloads(batches))
        if "sums" in part and len((part := dict(ready(part)))["sums"]["segment"]):
            yield from work(part)

    return task
