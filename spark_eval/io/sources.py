"""From a source in the config to a table."""

import re
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from uuid import uuid4

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession

from spark_eval.config import Source
from spark_eval.config.loader import sql_parameters
from spark_eval.io.csv_files import read_csv
from spark_eval.io.csv_values import mentions, typed_for_sql
from spark_eval.io.failures import explained
from spark_eval.io.paths import files_under, literal
from spark_eval.prepare.columns import Table, match_name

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
        if format_of(source) != "csv":
            with explained(key):
                table = self._open(source)
            return replace(table, frame=self._refined(table.frame, source, key))
        with explained(key):
            paths = [self._glob(path) for path in source.path or ()]
            stored = [name for name in self.wanted if not match_name(name, list(source.derive))]
            frame, spellings = read_csv(self.spark, paths, source, stored, lambda found: self._pruner(found, source))
            typed, as_spelled = typed_for_sql(frame, source, spellings)
        frame = as_spelled(self._refined(typed, source, key))
        return Table(frame, costly=True, untyped=True, decimal=spellings.decimal)

    def _refined(self, frame: DataFrame, source: Source, key: str) -> DataFrame:
        for name, sql in source.derive.items():
            with explained(f"{key}.derive.{name}"):
                derived = self._query(frame, f"SELECT *, (\n{sql}\n) AS `derived column` FROM", "")
                frame = derived.drop(name).withColumnRenamed("derived column", name)
        with explained(f"{key}.where"):
            return self._filter(frame, source.where)

    def _open(self, source: Source) -> Table:
        spark, kind = self.spark, format_of(source)
        if source.sql:
            return Table(self._sql(source.sql), costly=bool(_COSTLY_SQL.search(source.sql)))
        reader = spark.read.option("mode", "FAILFAST") if kind == "json" else spark.read
        reader = reader.options(**source.options)
        if source.table:
            return Table(_analysed(reader.table(source.table)))
        paths = [self._glob(path) for path in source.path or ()]
        frame = reader.format(str(kind)).load(paths[0] if len(paths) == 1 else paths or None)
        return Table(_analysed(frame), costly=kind not in _COLUMNAR)

    def _glob(self, path: str) -> str:
        """A path that exists means itself, even if it could be read as a glob."""
        return literal(path) if literal(path) != path and files_under(self.spark, literal(path)) else path

    def _filter(self, frame: DataFrame, where: str | None) -> DataFrame:
        return self._query(frame, "SELECT * FROM", f"WHERE (\n{where}\n)") if where else frame

    def _pruner(self, partitions: DataFrame, source: Source) -> Callable[[DataFrame], DataFrame]:
        """Applies the parts of `where` that need only these partition columns."""
        conditions = []
        for condition in _conjuncts(source.where or "") if partitions.columns else ():
            with suppress(AnalysisException):
                self._filter(partitions, condition)
                if not any(mentions(condition, name) for name in source.derive):
                    conditions.append(f"({condition}\n)")
        return lambda frame: self._filter(frame, " AND ".join(conditions))

    def _query(self, frame: DataFrame, before: str, after: str) -> DataFrame:
        view = f"spark_eval_{uuid4().hex}"
        frame.createTempView(view)
        self.until.callback(self.spark.catalog.dropTempView, view)
        return self._sql(f"{before} {view} AS source {after}")

    def _sql(self, sql: str) -> DataFrame:
        return _analysed(self.spark.sql(sql, args={name: self.variables[name] for name in sql_parameters(sql)} or None))


def _conjuncts(where: str) -> list[str]:
    """The sides of each AND, where it is plain that all of them must hold; else the whole."""
    parts = re.split(r"(?i)\band\b", where)
    nested = any(part.count("(") != part.count(")") or part.count("'") % 2 or part.count('"') % 2 for part in parts)
    return [where] if nested or re.search(r"(?i)\b(or|between|case)\b|--|/\*", where) else parts


def _analysed(frame: DataFrame) -> DataFrame:
    """Spark Connect would report a mistake only later, far from the key that caused it."""
    _ = frame.schema
    return frame
