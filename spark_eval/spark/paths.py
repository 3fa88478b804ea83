"""Paths as Spark reads them."""

import re
from collections.abc import Iterable
from os.path import abspath, expanduser
from urllib.parse import unquote

from pyspark.sql import SparkSession

from spark_eval.spark.engines import jvm_of, on_sail
from spark_eval.spark.local import scheme_of


def is_absolute(path: str) -> bool:
    return bool(scheme_of(path)) or path.startswith("/")


def located(spark: SparkSession, path: str) -> str:
    """Where a path leads, the same for every use. Over Spark Connect only the server knows, so it stays as it is."""
    if scheme_of(path):
        return path
    if not (jvm := jvm_of(spark)):
        return abspath(expanduser(path)) if on_sail(spark) else path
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
