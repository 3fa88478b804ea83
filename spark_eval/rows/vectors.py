"""Scores that come as an ML vector or an array."""

from dataclasses import dataclass
from statistics import mode

from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_eval.errors import ConfigError
from spark_eval.sources.columns import Column, Columns, Fault
from spark_eval.spark.engines import require_jvm


@dataclass(frozen=True)
class Vector:
    column: Column
    sql: str
    is_array: bool
    single_precision: bool = False

    @classmethod
    def of(cls, columns: Columns, column: Column) -> Vector | None:
        if isinstance(column.type, T.ArrayType):
            element = column.type.elementType
            if not isinstance(element, T.NumericType):
                raise ConfigError(f"score: column {column.name!r} holds {column.type.simpleString()}, not numbers.")
            return cls(column, f"CAST({column.sql} AS ARRAY<DOUBLE>)", True, isinstance(element, T.FloatType))
        if column.type.simpleString().startswith(("vector", "struct<type:tinyint,size:int,indices:")):
            require_jvm(columns.table.frame.sparkSession, f"read the ML vector {column.name!r}")
        if column.type.simpleString() == "vector":
            # Read as the struct that it is stored as, which is many times faster than ML's own vector_to_array.
            return cls(column, columns.let_column(F.unwrap_udt(F.expr(column.sql))), False)
        return None

    @property
    def length(self) -> str:
        v = self.sql
        size = f"size({v})" if self.is_array else f"IF({v}.type = 1, size({v}.`values`), {v}.size)"
        return f"IF({self.column.sql} IS NULL, NULL, {size})"

    def entry(self, i: int) -> str:
        v = self.sql
        if self.is_array:
            return f"get({v}, {i})"
        sparse = f"coalesce(get({v}.`values`, CAST(array_position({v}.indices, {i}) AS INT) - 1), 0D)"
        return f"CASE {v}.type WHEN 1 THEN get({v}.`values`, {i}) WHEN 0 THEN {sparse} END"

    def entries(self, count: int) -> str:
        if self.is_array:
            return self.sql
        return f"IF({self.sql}.type = 1, {self.sql}.`values`, array({', '.join(map(self.entry, range(count)))}))"

    def usual_length(self, columns: Columns) -> int:
        """Among the first rows."""
        first = columns.frame().selectExpr(f"{self.length} AS n").where("n > 0").take(100)
        return mode(row.n for row in first) if first else 2

    def wrong_length(self, count: int) -> Fault:
        fix = "A score has one entry per class, in the order of `classes`."
        return Fault(f"{self.length} != {count}", self.column, f"a length other than {count}", fix)
