"""Parquet files on Sail, with the types that Spark gives their columns."""

import json
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T
from pyspark.sql.pandas.types import from_arrow_type

from spark_eval.errors import DataError
from spark_eval.spark.sail.listing import local_path
from spark_eval.spark.sql import quoted, text

_SPARK_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata"
_UNSIGNED = {pa.uint8(): "SMALLINT", pa.uint16(): "INT", pa.uint32(): "BIGINT", pa.uint64(): "DECIMAL(20)"}
_INT96 = {b"stored as": b"INT96"}
_WIDENING = [each.split() for each in ("int8 int16 int32 int64", "int8 int16 int32 double", "float double")]


def inferred(spark: SparkSession, path: Path, footer: pa.Schema) -> T.StructType:
    """With what Spark noted of each column, such as the classes of an indexed label."""
    if is_odd(footer):
        raise AnalysisException("Illegal Parquet type")
    noted = json.loads((footer.metadata or {}).get(_SPARK_SCHEMA, "{}")).get("fields", ())
    notes = {field["name"]: field["metadata"] for field in noted}
    columns = (f"{_plain(field)} AS {quoted(field.name)}" for field in footer)
    found = spark.read.parquet(path.as_uri()).selectExpr(*columns).schema
    return T.StructType([T.StructField(each.name, each.dataType, True, notes.get(each.name)) for each in found])


def read_footer(path: Path) -> pa.Schema:
    with open(path, "rb") as file:
        stored = pq.ParquetFile(file, coerce_int96_timestamp_unit="us")
        instants = {column.path for column in stored.schema if column.physical_type == "INT96"}  # as Spark writes them
        fields = [
            pa.field(f.name, pa.timestamp("us", "UTC"), metadata=_INT96) if f.name in instants else f
            for f in stored.schema_arrow
        ]
        return pa.schema(fields, stored.schema_arrow.metadata)


def is_odd(footer: pa.Schema) -> bool:
    """Whether it has a type that Spark lacks."""
    return any(
        word in str(field.type) for field in footer for word in ("halffloat", "[ns", "duration", "time32", "time64")
    )


def _plain(field: pa.Field) -> str:
    """SQL for a column in Spark's type. Sail would restore a pandas categorical, and keep a timestamp in UTC."""
    kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    if field.metadata == _INT96:  # Sail takes its time in UTC for one without a zone
        return f"CAST(concat(CAST(CAST({quoted(field.name)} AS TIMESTAMP_NTZ) AS STRING), 'Z') AS TIMESTAMP)"
    if not pa.types.is_primitive(kind) and kind == field.type:
        return quoted(field.name)
    spark_type = _UNSIGNED.get(kind) or from_arrow_type(kind, prefer_timestamp_ntz=True).simpleString()
    return f"CAST({quoted(field.name)} AS {spark_type})"


def as_first(wanted: T.StructField, first: pa.Schema, own: pa.Schema, path: Path) -> str:
    """SQL for a file's column in the first file's type."""
    field = _named(wanted.name, own)
    if conflict := _conflict(field, first, path):
        value = f"raise_error({text(conflict)})"
    elif field and _family(field) == _family(_named(wanted.name, first)):
        return _plain(field)
    else:
        value = _plain(field) if field else "NULL"
    return f"CAST({value} AS {wanted.dataType.simpleString()})"


def _named(name: str, schema: pa.Schema) -> pa.Field | None:
    return next((field for field in schema if field.name.lower() == name.lower()), None)


def _conflict(field: pa.Field | None, first: pa.Schema, path: Path) -> str | None:
    """Like Spark, we widen numbers, and refuse other changes of type."""
    if field is None or pa.types.is_null(field.type):
        return None
    stored, kind = _family(field), _family(_named(field.name, first) or field)
    if stored == kind or any(stored in steps and kind in steps[steps.index(stored) :] for steps in _WIDENING):
        return None
    return f"Parquet column cannot be converted in {path}: {field.name} holds {stored}, not {kind}."


def _family(field: pa.Field) -> str:
    """A type, without what is only a way of storing it."""
    kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    return re.sub(r"large_|_view|\[[mu]s(?=[],])|(?<=tz)=[^]]*| not null|(item|element): ", "", str(kind))


def parquet_columns(path: Path, schema: pa.Schema, first: pa.Schema) -> Iterator[list[pa.Array]]:
    with open(path, "rb") as file:
        stored = pq.ParquetFile(file, coerce_int96_timestamp_unit="us")
        own = read_footer(path)
        fields = [(_named(wanted.name, own), wanted.type) for wanted in schema]
        for conflict in filter(None, (_conflict(field, first, path) for field, _ in fields)):
            raise DataError(conflict)
        for batch in stored.iter_batches(use_threads=False):
            yield [batch[field.name].cast(kind) if field else pa.nulls(len(batch), kind) for field, kind in fields]


def write_parquet(rows: DataFrame, folder: str) -> None:
    """No reader sees half a file, even if the job is killed."""
    target = Path(local_path(folder))
    with suppress(FileNotFoundError):
        shutil.rmtree(target)
    (temporary := target / "_temporary").mkdir(parents=True)
    rows.write.mode("append").parquet(temporary.as_uri())
    for file in temporary.iterdir():
        file.rename(target / f"part-{file.name}")
    temporary.rmdir()


def write_partitions(rows: DataFrame, folder: str, column: str) -> None:
    """Those that have rows must not be there yet."""
    (target := Path(local_path(folder))).mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".staging-", dir=target) as staging:
        rows.write.mode("append").partitionBy(column).parquet(Path(staging).as_uri())
        for written in Path(staging).iterdir():
            for file in list(written.iterdir()):
                file.rename(written / f"part-{file.name}")
            written.rename(target / written.name)
