"""Partition folders. Spark reads `shop=007` as the number 7, which would merge it with `shop=7`."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import unquote

from pyspark.sql import types as T

from spark_eval.spark.reading import Files, read_files

LISTING = ("pathglobfilter", "recursivefilelookup", "basepath", "modifiedbefore", "modifiedafter")
_AS_SPARK_SPELLS = re.compile(r"0|-?[1-9]\d*|\d{4}-\d\d-\d\d|__HIVE_DEFAULT_PARTITION__")


class Partition(NamedTuple):
    """A column that is read as text, to keep its spelling."""

    type: str  # that Spark took it for, and that SQL compares it as
    codes: bool  # whether equal values may be different folders, so that only the spelling picks one
    spellings: dict[int, str]  # of whole numbers that are no such codes


def listing_options(options: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in options.items() if key.lower() in LISTING}


def respelled(files: Files, paths: list[str], options: Mapping[str, str]) -> dict[str, Partition]:
    """The partition columns whose spelling the frame has lost."""
    frame, values = files.frame, defaultdict(set)
    for folder in {uri.rpartition("/")[0] for uri in files.uris()}:
        for name, value in re.findall(r"/([^/=]+)=([^/]*)", unquote(folder)):
            values[unquote(name)].add(unquote(value))
    lost = [
        field
        for field in frame.schema
        if field.dataType != T.StringType() and not all(map(_AS_SPARK_SPELLS.fullmatch, values[field.name]))
    ]
    if not lost:
        return {}
    # A folder above the given path is no partition, though a column in the files may share its name.
    columns = read_files(frame.sparkSession, "binaryFile", paths, listing_options(options)).frame.columns
    return {field.name: _partition(field.dataType, values[field.name]) for field in lost if field.name in columns}


def _partition(kind: T.DataType, values: set[str]) -> Partition:
    if not isinstance(kind, T.IntegralType):
        return Partition(kind.simpleString(), isinstance(kind, T.NumericType), {})
    spelled = [value for value in values if not value.startswith("__")]
    spellings = {int(value): value for value in spelled}
    codes = len(spellings) < len(spelled)
    return Partition(kind.simpleString(), codes, {} if codes else spellings)


def as_text(schema: T.StructType, partitions: Mapping[str, Partition]) -> T.StructType:
    return T.StructType([T.StructField(f.name, T.StringType()) if f.name in partitions else f for f in schema])
