"""Results as catalog tables, partitioned by name and run: Parquet in a Hive metastore, Iceberg or Delta."""

import re
from itertools import takewhile
from os.path import abspath

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from spark_eval.config import Output
from spark_eval.engine.platform import quoted
from spark_eval.io.failures import retried
from spark_eval.io.folder import partition, write_partition
from spark_eval.io.paths import files_under, literal
from spark_eval.io.store import Store, not_ours
from spark_eval.tables.schemas import COLUMNS, RUN, ddl

_MISSING = re.compile(
    r"TABLE_OR_VIEW_NOT_FOUND|SCHEMA_NOT_FOUND|PATH_DOES_NOT_EXIST|PATH_NOT_FOUND|DELTA_MISSING_DELTA"
)


def _string(value: str) -> str:
    """A string literal, for DDL that takes no expression. Every character that could mean something is escaped."""
    return "'" + re.sub(r"[^\w ./=%:\-\u0100-\U0010ffff]", lambda c: f"\\u{ord(c[0]):04x}", value) + "'"


class CatalogStore(Store):
    def __init__(self, spark: SparkSession, name: str, output: Output) -> None:
        super().__init__(spark, name)
        self._format, self._path = output.format, output.path
        parts = re.findall(r"`((?:[^`]|``)+)`|([^.]+)", output.catalog_schema or "")
        self._schema = ".".join(quoted(plain or inner.replace("``", "`")) for inner, plain in parts)

    def _identifier(self, table: str) -> str:
        if self._path is None:
            return f"{self._schema}.{quoted(table)}"
        root = self._path if re.match(r"\w+:|/", self._path) else abspath(self._path)
        return "delta." + quoted(f"{root.rstrip('/')}/{table}")

    def _table(self, table: str) -> DataFrame | None:
        try:
            frame = self.spark.table(self._identifier(table))
            _ = frame.schema
        except AnalysisException as error:
            if _MISSING.search(str(error)):
                return None
            raise
        return frame

    def _details(self, table: str) -> tuple[dict[str, str], list[str]]:
        """The table's properties, and its partition columns."""
        rows = [row[:2] for row in self.spark.sql(f"DESCRIBE TABLE EXTENDED {self._identifier(table)}").collect()]
        names = [name for name, _ in rows]
        after = names[names.index("# col_name") + 1 :] if "# col_name" in names else []
        return dict(rows), list(takewhile(lambda name: name and not name.startswith("#"), after))

    def holding(self, run: str) -> set[str]:
        held = set()
        for table, columns in COLUMNS.items():
            if (frame := self._table(table)) is None:
                continue
            name, types = self._identifier(table), {column.lower(): kind for column, kind in frame.dtypes}
            if wrong := [f"{column} {kind}" for column, kind in columns.items() if types.get(column) != kind]:
                raise not_ours(f"{name} is not a table of results: it has no column {wrong[0]}")
            details, partitions = self._details(table)
            if details.get("Provider", "").lower() != self._format:
                raise not_ours(f"{name} is not stored as {self._format}")
            if self._format != "delta" and sorted(partitions) != list(RUN):
                raise not_ours(f"{name} is not partitioned by name and run")
            held.add(table)
        if self._path and not held:
            foreign = (file for file in files_under(self.spark, literal(self._path)) if not file.endswith(".html"))
            if (file := next(foreign, None)) and self._table("metrics") is None:
                raise not_ours(f"{self._path} is not a folder of Delta results: it holds {file}")
        return held

    def replace(self, table: str, run: str, rows: DataFrame) -> None:
        name, target = self._identifier(table), retried(lambda: self._created(table))
        columns = (
            F.col(quoted(column)) if column.lower() in COLUMNS[table] else F.lit(None).cast(kind).alias(column)
            for column, kind in target.dtypes
        )
        rows = rows.select(*columns)
        if self._format != "parquet":
            retried(lambda: rows.writeTo(name).overwrite((F.col("name") == self.name) & (F.col("run") == run)))
            return
        # INSERT OVERWRITE would share a temporary folder with every other run that is storing.
        details, partitions = self._details(table)
        values = {"name": self.name, "run": run}
        folder = "/".join([details["Location"], *(partition(column, values[column]) for column in partitions)])
        write_partition(rows, folder)
        spec = ", ".join(f"{column} = {_string(value)}" for column, value in values.items())
        self.spark.sql(f"ALTER TABLE {name} ADD IF NOT EXISTS PARTITION ({spec}) LOCATION {_string(folder)}")
        self.spark.catalog.refreshTable(name)

    def _created(self, table: str) -> DataFrame:
        if (existing := self._table(table)) is not None:
            return existing
        if self._path is None and not self.spark.catalog.databaseExists(self._schema):
            self.spark.sql(f"CREATE SCHEMA IF NOT EXISTS {self._schema}")
        name, columns = self._identifier(table), ddl(COLUMNS[table])
        self.spark.sql(f"CREATE TABLE IF NOT EXISTS {name} ({columns}) USING {self._format} PARTITIONED BY (name, run)")
        return self.spark.table(name)

    def read(self, table: str) -> DataFrame | None:
        if self._table(table) is None:
            return None
        if self._format == "parquet":  # Spark remembers its files, which other drivers replace
            self.spark.catalog.refreshTable(self._identifier(table))
        rows = self.spark.table(self._identifier(table))
        return rows.where(F.col("name") == self.name).select(*map(quoted, COLUMNS[table]))
