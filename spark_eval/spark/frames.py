"""DataFrames: caching them, and moving small ones to and from the driver."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from functools import reduce
from typing import Any
from uuid import uuid4

import pandas as pd
import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from spark_eval.arrays import Records
from spark_eval.spark.settings import jvm_of


def ddl(columns: Mapping[str, str]) -> str:
    return ", ".join(f"`{name}` {kind}" for name, kind in columns.items())


def union(frames: Iterable[DataFrame]) -> DataFrame:
    return reduce(lambda first, second: first.unionByName(second), frames)


def has_step(frame: DataFrame, *steps: str) -> bool:
    """Whether Spark's optimised plan has one of these operators."""
    if jvm_of(frame.sparkSession):
        plan = frame._jdf.queryExecution().optimizedPlan().toString()
    else:
        plans = frame._explain_string(mode="extended")  # type: ignore[operator]
        plan = plans.partition("== Optimized Logical Plan ==")[2].partition("== Physical Plan ==")[0]
    return any(line.lstrip(" :+-").startswith(tuple(f"{step} " for step in steps)) for line in plan.splitlines())


def cached(frame: DataFrame, until: ExitStack) -> DataFrame:
    """Caching is a speed-up that a platform may refuse."""
    # Spark shares a cache between equal plans. This filter keeps ours from serving stale rows or dropping the caller's.
    own = frame.where(f"'{uuid4().hex}' IS NOT NULL")
    with suppress(PySparkException):
        own.persist()
        until.callback(own.unpersist)
    return own


def collect(frame: DataFrame) -> Records:
    """Bring a small frame to the driver. A null double becomes NaN."""
    local: pd.DataFrame = frame.toPandas()
    return {name: column.to_numpy() for name, column in local.items()}


def distribute(spark: SparkSession, table: pa.Table, schema: Any) -> DataFrame:
    if not table.num_rows:
        return spark.createDataFrame([], schema).where("false")
    return spark.createDataFrame(table.to_pandas(types_mapper=_nullable), schema)


def _nullable(kind: pa.DataType) -> Any:
    return pd.Int64Dtype() if pa.types.is_integer(kind) else None
