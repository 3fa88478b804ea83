"""From a source in the config to a table."""

import re
from collections.abc import Collection, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from uuid import uuid4

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession

from spark_eval.config import Source
from spark_eval.config.loader import sql_parameters
from spark_eval.engine.platform import quoted
from spark_eval.io.csv_files import read_csv
from spark_eval.io.csv_values import typed_for_sql
from spark_eval.io.failures import explained
from spark_eval.io.paths import files_under, literal
from spark_eval.prepare.columns import Table

_FORMATS = {"csv": "csv", "tsv": "csv", "txt": "csv", "json": "json", "jsonl": "json", "ndjson": "json", "orc": "orc"}
_COLUMNAR = ("parquet", "orc", "delta", "iceberg")
_COSTLY_SQL = re.compile(r"(?i)\b(join|group\s+by|over|distinct|limit|tablesample)\b")


def format_of(source: Source) -> str | None:
    if source.format or not source.path:
        return source.format and _FORMATS.get(source.format.lower(), source.format)
    name = re.sub(r"\.(gz|bz2)$", "", source.path[0].lower())
    return _FORMATS.get(PurePosixPath(name).suffix[1:], "parquet")


@dataclass(frozen=True)
class Reader:
    spark: SparkSession
    variables: Mapping[str, str]
    wanted: Collection[str]  # the columns that the config names
    until: ExitStack

    def read(self, source: Source, key: str) -> Table:
        with explained(key):
            table = self._open(source)
            frame, restore = typed_for_sql(table, source)
        for name, sql in source.derive.items():
            with explained(f"{key}.derive.{name}"):
                derived = self._query(frame, f"SELECT *, (\n{sql}\n) AS `derived column` FROM", "")
                frame = derived.drop(name).withColumnRenamed("derived column", name)
        with explained(f"{key}.where"):
            return replace(table, frame=restore(self._filter(frame, source)))

    def _open(self, source: Source) -> Table:
        spark, kind = self.spark, format_of(source)
        if source.sql:
            return Table(self._sql(source.sql), costly=bool(_COSTLY_SQL.search(source.sql)))
        reader = spark.read.option("mode", "FAILFAST") if kind == "json" else spark.read
        reader = reader.options(**source.options)
        if source.table:
            return Table(_analysed(reader.table(source.table)))
        paths = [self._glob(path) for path in source.path or ()]
        if kind == "csv":
            return read_csv(spark, paths, source, self.wanted, lambda lines: self._prune(lines, source))
        frame = reader.format(str(kind)).load(paths[0] if len(paths) == 1 else paths or None)
        return Table(_analysed(frame), costly=kind not in _COLUMNAR)

    def _glob(self, path: str) -> str:
        """A path that exists means itself, even if it could be read as a glob."""
        return literal(path) if literal(path) != path and files_under(self.spark, literal(path)) else path

    def _filter(self, frame: DataFrame, source: Source) -> DataFrame:
        return self._query(frame, "SELECT * FROM", f"WHERE (\n{source.where}\n)") if source.where else frame

    def _prune(self, frame: DataFrame, source: Source) -> DataFrame:
        """Apply `where` if it needs no more than the frame has: partition columns."""
        with suppress(AnalysisException):
            return self._filter(frame, source)
        return frame

    def _query(self, frame: DataFrame, before: str, after: str) -> DataFrame:
        view = f"spark_eval_{uuid4().hex}"
        frame.createTempView(view)
        self.until.callback(self.spark.catalog.dropTempView, view)
        return self._sql(f"{before} {quoted(view)} {after}")

    def _sql(self, sql: str) -> DataFrame:
        return _analysed(self.spark.sql(sql, args={name: self.variables[name] for name in sql_parameters(sql)} or None))


def _analysed(frame: DataFrame) -> DataFrame:
    """Spark Connect would report a mistake only later, far from the key that caused it."""
    _ = frame.schema
    return frame
