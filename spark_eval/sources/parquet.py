"""Parquet files with a type that Spark will not infer a schema from, as pandas writes: nanoseconds, 16-bit floats."""

from collections.abc import Collection
from os.path import isfile
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_eval.errors import DataError
from spark_eval.sources.columns import match_name
from spark_eval.sources.from_pandas import spark_type
from spark_eval.spark.failures import refuse
from spark_eval.spark.paths import from_uri
from spark_eval.spark.reading import read_files
from spark_eval.spark.sql import quoted

_LARGEST_FOOTER = 1 << 25


def footer_schema(files: DataFrame) -> pa.Schema:
    """Of the smallest of these files, which Spark reads as `binaryFile`."""
    path = files.where("length > 0").orderBy("length").select("path").take(1)[0].path
    local = unquote(path.removeprefix("file:"))
    if isfile(local):
        return pq.read_schema(local)
    end = F.expr(f"substring(content, greatest(length(content) - {_LARGEST_FOOTER}, 1))")
    one = read_files(files.sparkSession, "binaryFile", [from_uri(path)]).frame
    return pq.read_schema(pa.BufferReader(bytes(one.select(end).collect()[0][0])))


def _is_nanoseconds(kind: pa.DataType) -> bool:
    return pa.types.is_timestamp(kind) and kind.unit == "ns"


def readable(schema: pa.Schema, wanted: Collection[str]) -> T.StructType:
    """Nanoseconds are read as whole numbers, and the other odd columns are left out."""
    fields = []
    for field in schema:
        odd = any(word in str(field.type) for word in ("halffloat", "[ns", "duration"))
        if kind := T.LongType() if _is_nanoseconds(field.type) else None if odd else spark_type(field.type):
            fields.append(T.StructField(field.name, kind))
        elif any(match_name(name, [field.name]) for name in wanted):
            raise DataError(
                f"Column {field.name!r} holds {field.type}, which Spark cannot read. Save it as another type, such as "
                "float32."
            )
    return T.StructType(fields)


def with_times(frame: DataFrame, schema: pa.Schema) -> DataFrame:
    """Nanoseconds as Spark's times, which end at microseconds."""
    times = {}
    for field in schema:
        if _is_nanoseconds(field.type):
            name = quoted(field.name)
            mixed = refuse(f"Column {field.name!r} is in nanoseconds in some files only. Save them all alike.")
            name = f"IF(abs({name}) BETWEEN 1e11 AND 1e16, {mixed}, {name})"  # else these would all be in early 1970
            micros = f"(({name} - pmod({name}, 1000)) DIV 1000)"
            naive = f"TIMESTAMP_NTZ'1970-01-01' + make_dt_interval(0, 0, 0, CAST({micros} AS DECIMAL(18)) * 0.000001)"
            times[field.name] = F.expr(f"timestamp_micros({micros})" if field.type.tz else naive)
    return frame.withColumns(times) if times else frame
