"""Paths as Spark reads them."""

import re
from collections.abc import Iterable
from os.path import abspath, expanduser
from urllib.parse import unquote

from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession

from spark_eval.spark.local import scheme_of
from spark_eval.spark.settings import jvm_of

# What a table format keeps beside its Parquet files.
_LOGS = {"delta": "_delta_log/*.json", "iceberg": "metadata/*.metadata.json", "hudi": ".hoodie/hoodie.properties"}


def is_absolute(path: str) -> bool:
    return bool(scheme_of(path)) or path.startswith("/")


def located(spark: SparkSession, path: str) -> str:
    """Where a path leads, the same for every use. Over Spark Connect only the server knows, so it stays as it is."""
    if scheme_of(path) or not (jvm := jvm_of(spark)):
        return path
    default = jvm.org.apache.hadoop.fs.FileSystem.get(spark._jsparkSession.sessionState().newHadoopConf())
    if default.getUri().getScheme() == "file":
        return abspath(expanduser(path))
    return str(default.makeQualified(jvm.org.apache.hadoop.fs.Path(f"./{path}" if path[0] != "/" else path)).toString())


def literal(path: str) -> str:
    """Spark reads a path as a glob, and writes it as it is."""
    return re.sub(r"([\\{}\[\]*?])", r"\\\1", path)


def any_of(globs: Iterable[str]) -> str:
    return "{" + ",".join(globs) + "}"


def from_uri(uri: str) -> str:
    return literal(unquote(uri))


def files_under(spark: SparkSession, glob: str) -> list[str]:
    """URIs, at any depth. Spark skips names that start with `_` or `.`, unless the glob leads past them."""
    reader = spark.read.format("binaryFile").options(recursiveFileLookup="true", ignoreMissingFiles="true")
    try:
        return reader.load(glob).inputFiles()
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
