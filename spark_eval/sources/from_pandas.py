"""A pandas table as a Spark one. Each column goes over as its plain twin, with its gaps as nulls."""

from collections.abc import Collection
from typing import Any

import pandas as pd
import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T
from pyspark.sql.pandas.types import from_arrow_type

from spark_eval.sources.columns import named
from spark_eval.spark.frames import distribute

_WIDER = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20),
    pa.float16(): pa.float32(),
    pa.large_string(): pa.string(),
    pa.null(): pa.string(),
}


def _plain(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(kind):
        return _plain(kind.value_type)
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz and "UTC")
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.list_(_plain(kind.value_type))
    return kind if isinstance(kind, pa.BaseExtensionType) else _WIDER.get(kind, kind)


def spark_type(kind: pa.DataType) -> T.DataType | None:
    try:
        return from_arrow_type(_plain(kind), prefer_timestamp_ntz=True)
    except PySparkException, TypeError:
        return None


def _array(column: pd.Series) -> pa.Array:
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = column.cat.codes.to_numpy()
        return _array(column.cat.categories.to_series()).take(pa.array(codes, mask=codes < 0))
    first: Any = next(iter(column.dropna().head(1)), None) if column.dtype == object else None
    if hasattr(first, "toArray"):  # an ML vector
        column = column.map(lambda vector: vector.toArray(), na_action="ignore")
    try:
        array = pa.array(column, from_pandas=True)
        if not isinstance(array.type, pa.BaseExtensionType) and spark_type(array.type):
            return array.cast(_plain(array.type), safe=False)
    except pa.ArrowException, OverflowError:
        pass
    # Periods, intervals, times of day and values of mixed types, as pandas prints them.
    return pa.array(
        [None if gap else str(value) for value, gap in zip(column, column.isna(), strict=True)], pa.string()
    )


def to_spark(spark: SparkSession, frame: pd.DataFrame, wanted: Collection[str]) -> DataFrame:
    """Only the columns that are named are converted, so that an odd column elsewhere does no harm."""
    names = [str(name) for name in frame.columns]
    used = named(wanted, names)
    if frame.empty or not used:
        return spark.range(0).selectExpr(*["0D"] * len(names)).toDF(*names)
    table = pa.table({f"c{i}": _array(frame.iloc[:, i]) for i in sorted(used)})
    schema = T.StructType([T.StructField(field.name, spark_type(field.type) or T.NullType()) for field in table.schema])
    columns = [f"c{i}" if i in used else "NULL" for i in range(len(names))]
    return distribute(spark, table, schema).selectExpr(*columns).toDF(*names)
