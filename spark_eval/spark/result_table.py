"""A result table, wherever it is. A small one stays on the driver, where a question costs no Spark job."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from spark_eval.spark.frames import cached, ddl, distribute, union
from spark_eval.spark.sql import quoted, text

Row = dict[str, Any]
Columns = Mapping[str, str]  # their types, by name

ARROW_TYPES = {
    "string": pa.string(),
    "double": pa.float64(),
    "int": pa.int32(),
    "long": pa.int64(),
    "array<double>": pa.list_(pa.float64()),
    "binary": pa.binary(),
    "timestamp": pa.timestamp("us", "UTC"),
}


def arrow_schema(columns: Columns) -> pa.Schema:
    return pa.schema((name, ARROW_TYPES[kind]) for name, kind in columns.items())


class ResultTable(ABC):
    spark: SparkSession

    @property
    @abstractmethod
    def frame(self) -> DataFrame: ...

    @abstractmethod
    def where(self, **allowed: Collection[Any]) -> ResultTable: ...

    @abstractmethod
    def starting(self, column: str, prefix: str, wanted: bool = True) -> ResultTable:
        """The rows whose text starts so, or else the others."""

    @abstractmethod
    def select(self, columns: Collection[str], **leading: str) -> ResultTable:
        """These columns, after some that hold one text each."""

    @abstractmethod
    def named(self, run: str) -> ResultTable:
        """As all of one run."""

    @abstractmethod
    def ending(self, column: str, length: int) -> ResultTable:
        """With only the end of that column's text."""

    @abstractmethod
    def rows(self, most: int | None = None, *order: str) -> list[Row]:
        """The first rows. A minus before a column's name sorts it downwards."""

    @abstractmethod
    def counts(self, *columns: str) -> dict[tuple[Any, ...], int]: ...

    @abstractmethod
    def derived(self, frame: DataFrame, columns: Columns) -> ResultTable:
        """A query's result, kept where this table is."""

    def computed(self, until: ExitStack) -> ResultTable:
        """This table, with the work behind it done once, and now, while errors can be explained."""
        return self


class LocalTable(ResultTable):
    def __init__(self, spark: SparkSession, table: pa.Table) -> None:
        self.spark, self.arrow = spark, table

    @classmethod
    def of(cls, table: ResultTable, columns: Columns) -> LocalTable:
        if isinstance(table, LocalTable):
            return table
        frame = table.frame
        return cls.collected(frame, {name: columns[name] for name in frame.columns})

    @classmethod
    def collected(cls, frame: DataFrame, columns: Columns) -> LocalTable:
        return cls(frame.sparkSession, frame.toArrow().select(list(columns)).cast(arrow_schema(columns)))

    @cached_property
    def frame(self) -> DataFrame:
        kinds = {kind: name for name, kind in ARROW_TYPES.items()}
        columns = {field.name: kinds[field.type] for field in self.arrow.schema}
        return distribute(self.spark, self.arrow, ddl(columns)).coalesce(1)

    def where(self, **allowed: Collection[Any]) -> ResultTable:
        table = self.arrow
        for name, values in allowed.items():
            table = table.filter(pc.is_in(table[name], pa.array(values, table[name].type)))
        return LocalTable(self.spark, table)

    def starting(self, column: str, prefix: str, wanted: bool = True) -> ResultTable:
        starts = pc.starts_with(self.arrow[column].fill_null(""), prefix)
        return LocalTable(self.spark, self.arrow.filter(pc.equal(starts, wanted)))

    def select(self, columns: Collection[str], **leading: str) -> ResultTable:
        constants = {name: pa.repeat(value, len(self.arrow)) for name, value in leading.items()}
        return LocalTable(self.spark, pa.table(constants | {name: self.arrow[name] for name in columns}))

    def named(self, run: str) -> ResultTable:
        return self.select([name for name in self.arrow.column_names if name != "run"], run=run)

    def ending(self, column: str, length: int) -> ResultTable:
        end = pc.utf8_slice_codeunits(self.arrow[column], -length)
        return LocalTable(self.spark, self.arrow.set_column(self.arrow.column_names.index(column), column, end))

    def rows(self, most: int | None = None, *order: str) -> list[Row]:
        keys = [(name.lstrip("-"), "descending" if name[0] == "-" else "ascending") for name in order]
        return list((self.arrow.sort_by(keys) if keys else self.arrow)[:most].to_pylist())

    def counts(self, *columns: str) -> dict[tuple[Any, ...], int]:
        return Counter(zip(*(self.arrow[name].to_pylist() for name in columns), strict=True))

    def derived(self, frame: DataFrame, columns: Columns) -> ResultTable:
        return self.collected(frame, columns)


class SparkTable(ResultTable):
    def __init__(self, frame: DataFrame) -> None:
        self.spark, self._frame = frame.sparkSession, frame

    @property
    def frame(self) -> DataFrame:
        return self._frame

    def where(self, **allowed: Collection[Any]) -> ResultTable:
        frame = self._frame
        for name, values in allowed.items():
            spelled = ", ".join(text(value) if isinstance(value, str) else str(value) for value in values)
            frame = frame.where(f"{quoted(name)} IN ({spelled})" if values else "false")
        return SparkTable(frame)

    def starting(self, column: str, prefix: str, wanted: bool = True) -> ResultTable:
        return SparkTable(self._frame.where(f"startswith(coalesce({quoted(column)}, ''), {text(prefix)}) = {wanted}"))

    def select(self, columns: Collection[str], **leading: str) -> ResultTable:
        constants = (f"{text(value)} AS {name}" for name, value in leading.items())
        return SparkTable(self._frame.selectExpr(*constants, *map(quoted, columns)))

    def named(self, run: str) -> ResultTable:
        return SparkTable(self._frame.withColumn("run", F.lit(run)))

    def ending(self, column: str, length: int) -> ResultTable:
        return SparkTable(self._frame.withColumn(column, F.expr(f"right({quoted(column)}, {length})")))

    def rows(self, most: int | None = None, *order: str) -> list[Row]:
        keys = [F.desc(name[1:]) if name[0] == "-" else F.asc(name) for name in order]
        frame = self._frame.orderBy(*keys) if keys else self._frame
        return [row.asDict() for row in (frame if most is None else frame.limit(most)).collect()]

    def counts(self, *columns: str) -> dict[tuple[Any, ...], int]:
        return {tuple(row[:-1]): row[-1] for row in self._frame.groupBy(*columns).count().collect()}

    def derived(self, frame: DataFrame, columns: Columns) -> ResultTable:
        return SparkTable(frame)

    def computed(self, until: ExitStack) -> ResultTable:
        frame = cached(self._frame, until)
        frame.count()
        return SparkTable(frame)


def together(tables: Sequence[ResultTable]) -> ResultTable:
    local = [each.arrow for each in tables if isinstance(each, LocalTable)]
    if len(local) == len(tables):
        return LocalTable(tables[0].spark, pa.concat_tables(local))
    return SparkTable(union(each.frame for each in tables))
