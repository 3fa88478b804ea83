"""Reading and writing files with either engine."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import Protocol

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from spark_eval.spark.engines import on_sail
from spark_eval.spark.frames import cached
from spark_eval.spark.paths import any_of, from_uri
from spark_eval.spark.sail import files as sail
from spark_eval.spark.sail import parquet as sail_parquet
from spark_eval.spark.sail.files import BLOCK, FILE, GARBLED
from spark_eval.spark.sql import quoted, text

# What a table format keeps beside its Parquet files.
_LOGS = {"delta": "_delta_log/*.json", "iceberg": "metadata/*.metadata.json", "hudi": ".hoodie/hoodie.properties"}
_FILES_IN_A_TASK = 16

Prune = Callable[[DataFrame], DataFrame]  # a filter on the partition columns


class Files(Protocol):
    @property
    def frame(self) -> DataFrame: ...

    def uris(self) -> list[str]: ...

    def placed(self, prune: Prune) -> DataFrame:
        """With each row's FILE and BLOCK; and for text, whether it is GARBLED. Pruned files are not read."""


class _SparkFiles:
    def __init__(self, frame: DataFrame, kind: str) -> None:
        self.frame, self._kind = frame, kind

    def uris(self) -> list[str]:
        return self.frame.inputFiles()

    def placed(self, prune: Prune) -> DataFrame:
        columns = {FILE: "_metadata.file_path", BLOCK: "_metadata.file_block_start"}
        if self._kind == "text":  # bytes that are not UTF-8 decode to this character, but do not equal it
            columns[GARBLED] = f"replace(value, {text(chr(0xFFFD))}) RLIKE {text(chr(0xFFFD))}"
        return prune(self.frame.selectExpr("*", *(f"{sql} AS {quoted(name)}" for name, sql in columns.items())))


def read_files(
    spark: SparkSession,
    kind: str,
    paths: Sequence[str],
    options: Mapping[str, str] | None = None,
    schema: T.StructType | str | None = None,
    pinned: bool = False,
) -> Files:
    """`paths` are globs. The rows of `pinned` files fail to be read once any of the files is gone."""
    if on_sail(spark):
        return sail.SailFiles(spark, kind, paths, options or {}, schema, pinned)
    return _SparkFiles(spark.read.format(kind).options(**options or {}).load(list(paths), schema=schema), kind)


def position(spark: SparkSession) -> str:
    """SQL for the order of placed rows within their file."""
    if on_sail(spark):  # where each row is a block
        return quoted(BLOCK)
    # A row takes more than a byte, so the rows of a block stay short of the next block's start.
    return f"{quoted(BLOCK)} + monotonically_increasing_id() % 8589934592"


def settled(rows: DataFrame, until: ExitStack) -> DataFrame:
    """Rows of text files. Sail would try later conditions on dropped rows too, and parse for each query."""
    return cached(rows, until) if on_sail(rows.sparkSession) else rows


def files_under(spark: SparkSession, glob: str) -> list[str]:
    """URIs, at any depth. Spark skips names that start with `_` or `.`, unless the glob leads past them."""
    try:
        return read_files(
            spark, "binaryFile", [glob], {"recursiveFileLookup": "true", "ignoreMissingFiles": "true"}
        ).uris()
    except AnalysisException as error:
        if "PATH_NOT_FOUND" in str(error):
            return []
        raise


def table_format(spark: SparkSession, folders: Iterable[str]) -> str | None:
    """The format of a table that one of these globs leads to. Its Parquet files also hold deleted rows."""
    for folder in folders:
        for file in files_under(spark, f"{folder}/{any_of(_LOGS.values())}"):
            return next(kind for kind, log in _LOGS.items() if log.partition("/")[0] == file.split("/")[-2])
    return None


def first_lines(spark: SparkSession, uri: str, count: int, longest: int) -> bytes:
    if on_sail(spark):
        return sail.first_lines(uri, count, longest)
    lines = spark.read.text(from_uri(uri), lineSep="\n").limit(count)
    return b"\n".join(row[0] for row in lines.selectExpr(f"substr(CAST(value AS BINARY), 1, {longest})").collect())


def write_parquet(rows: DataFrame, folder: str) -> None:
    """In place of whatever the folder holds."""
    if on_sail(rows.sparkSession):
        sail_parquet.write_parquet(rows, folder)
    else:
        rows.write.mode("overwrite").parquet(folder)


def write_partitions(rows: DataFrame, folder: str, column: str, count: int) -> bool:
    """A file for each of the column's `count` values, beside other partitions. False if the committer cannot."""
    rows = rows.repartition(max(count // _FILES_IN_A_TASK, 2), column)
    if on_sail(rows.sparkSession):
        sail_parquet.write_partitions(rows, folder, column)
        return True
    try:
        rows.write.mode("overwrite").option("partitionOverwriteMode", "dynamic").partitionBy(column).parquet(folder)
    except Exception as error:
        if "dynamicPartitionOverwrite" not in str(error):  # as with S3A's own committers
            raise
        return False
    return True
