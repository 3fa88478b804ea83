"""DataFrames: caching them, and moving small ones to and from the driver."""

import re
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from spark_eval.arrays import Records
from spark_eval.spark.engines import jvm_of, on_sail
from spark_eval.spark.local import scratch_folder

_SAIL_STEPS = {
    "Join": r"\w+ Join:",
    "Aggregate": "Aggregate:",
    "Window": "WindowAggr:",
    "GlobalLimit": "Limit:",
    "Sample": r".*\brandom\(",
}


def ddl(columns: Mapping[str, str]) -> str:
    return ", ".join(f"`{name}` {kind}" for name, kind in columns.items())


def union(frames: Iterable[DataFrame]) -> DataFrame:
    """As a balanced tree, since Spark Connect limits the depth of a plan."""
    frames = list(frames)
    half = len(frames) // 2
    return union(frames[:half]).unionByName(union(frames[half:])) if half else frames[0]


def has_step(frame: DataFrame, *steps: str) -> bool:
    """Whether the optimised plan has one of these operators of Spark's."""
    if jvm_of(frame.sparkSession):
        plan = frame._jdf.queryExecution().optimizedPlan().toString()
    else:
        plans = frame._explain_string(mode="extended")  # type: ignore[operator]
        plan = plans.partition("== Optimized Logical Plan ==")[2].partition("== Physical Plan ==")[0]
    starts = (_SAIL_STEPS[step] if on_sail(frame.sparkSession) else f"{step} " for step in steps)
    return bool(re.search(f"(?m)^[ :+-]*({'|'.join(starts)})", plan))


def cached(frame: DataFrame, until: ExitStack) -> DataFrame:
    """Caching is a speed-up that a platform may refuse."""
    if on_sail(frame.sparkSession):
        return _saved(frame, until)
    # Spark shares a cache between equal plans. This filter keeps ours from serving stale rows or dropping the caller's.
    own = frame.where(f"'{uuid4().hex}' IS NOT NULL")
    with suppress(PySparkException):
        own.persist()
        until.callback(own.unpersist)
    return own


def _saved(frame: DataFrame, until: ExitStack) -> DataFrame:
    """Sail has no cache, so the rows go to a private folder, at once."""
    folder = Path(scratch_folder(until))
    frame.write.format("arrow").mode("append").save(folder.as_uri())
    if not any(folder.iterdir()):
        return frame.limit(0)
    return frame.sparkSession.read.format("arrow").load(folder.as_uri() + "/")


def collect(frame: DataFrame) -> Records:
    """Bring a small frame to the driver. A null double becomes NaN."""
    return as_records(frame.toArrow())


def as_records(table: pa.Table) -> Records:
    return {name: table[name].to_numpy() for name in table.column_names}


def distribute(spark: SparkSession, table: pa.Table, schema: Any) -> DataFrame:
    if not table.num_rows:
        return spark.createDataFrame([], schema).where("false")
    return spark.createDataFrame(table, schema)
