"""Which task gets which rows. Spark runs a few tasks at a time, and Sail all at once, as threads."""

import os
from weakref import WeakKeyDictionary

import numpy as np
from pyspark.sql import DataFrame, SparkSession

from spark_eval.arrays import Array
from spark_eval.spark.engines import on_sail

_THREADS = min(os.cpu_count() or 1, 8)  # more would wait for Python's lock
_sail_keys: WeakKeyDictionary[SparkSession, Array] = WeakKeyDictionary()


def task_keys(spark: SparkSession, wanted: int) -> Array:
    """For each task, an int that `repartition(len(keys), column)` sends there. Sail gets a task for each thread.

    Hashing any numbers would leave some tasks with twice the rows of others.
    """
    if wanted == 1 or not on_sail(spark):
        return _by_sparks_hash(wanted)
    if spark not in _sail_keys:
        keys = spark.range(_THREADS * 40).selectExpr("int(id) AS key").repartition(_THREADS, "key")
        found = {task: key for key, task in keys.selectExpr("key", "spark_partition_id()").collect()}
        _sail_keys[spark] = np.array([key for _, key in sorted(found.items())], np.int32)
    return _sail_keys[spark]


def _by_sparks_hash(count: int) -> Array:
    """Murmur3, seed 42."""

    def rotated(x: Array, by: int) -> Array:
        return x << np.uint32(by) | x >> np.uint32(32 - by)

    h = rotated(np.arange(count * 40, dtype=np.uint32) * np.uint32(0xCC9E2D51), 15) * np.uint32(0x1B873593)
    h = (rotated(h ^ np.uint32(42), 13) * np.uint32(5) + np.uint32(0xE6546B64)) ^ np.uint32(4)
    h = (h ^ h >> np.uint32(16)) * np.uint32(0x85EBCA6B)
    h = (h ^ h >> np.uint32(13)) * np.uint32(0xC2B2AE35)
    partitions = (h ^ h >> np.uint32(16)).view(np.int32) % count
    return np.unique(partitions, return_index=True)[1].astype(np.int32)


def in_few_tasks(frame: DataFrame) -> DataFrame:
    """On Sail, a table of many folders would have a task for each. No filter gets past this."""
    return frame.coalesce(_THREADS) if on_sail(frame.sparkSession) else frame


def still_by(frame: DataFrame, tasks: int, column: str) -> DataFrame:
    """Of rows that were repartitioned so, and then cached or filtered. Spark keeps them in place, and Sail does not."""
    return frame.repartition(tasks, column) if on_sail(frame.sparkSession) else frame
