"""Paths as Spark reads them."""

import re
from urllib.parse import unquote

from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession


def literal(path: str) -> str:
    """Spark reads a path as a glob, and writes it as it is."""
    return re.sub(r"([\\{}\[\]*?])", r"\\\1", path)


def from_uri(uri: str) -> str:
    return literal(unquote(uri))


def files_under(spark: SparkSession, glob: str) -> list[str]:
    """URIs, at any depth. Spark skips names that start with `_` or `.`."""
    reader = spark.read.format("binaryFile").options(recursiveFileLookup="true", ignoreMissingFiles="true")
    try:
        return reader.load(glob).inputFiles()
    except AnalysisException as error:
        if "PATH_NOT_FOUND" in str(error):
            return []
        raise
