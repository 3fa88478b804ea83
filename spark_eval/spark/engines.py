"""Which engine runs a session. Everything that differs between them is in this folder."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

from pyspark.sql import SparkSession

from spark_eval.spark.choice import needs_jvm

_known: WeakKeyDictionary[SparkSession, str] = WeakKeyDictionary()


def jvm_of(spark: SparkSession) -> Any:
    """None over Spark Connect."""
    return vars(spark).get("_jvm")


def engine_of(spark: SparkSession) -> str:
    """`jvm` or `sail`. Spark's `version()` ends with a commit, and Sail's is just its own number."""
    if jvm_of(spark):
        return "jvm"
    if spark not in _known:
        version = spark.range(1).selectExpr("version()").collect()[0][0]
        _known[spark] = "sail" if " " not in version and version != spark.version else "jvm"
    return _known[spark]


def on_sail(spark: SparkSession) -> bool:
    return engine_of(spark) == "sail"


def require_jvm(spark: SparkSession, what: str) -> None:
    if on_sail(spark):
        raise needs_jvm(what)


def hash64(spark: SparkSession, seed: int, columns: Sequence[str], low_half: bool = False) -> str:
    """SQL for a 64-bit hash, or for a long with the same lower half. Sail's xxhash64 breaks on constant batches."""
    listed = ", ".join(columns)
    if not on_sail(spark):
        return f"xxhash64({seed}, {listed})"
    low = f"bigint(hash({listed}))"
    return low if low_half else f"(shiftleft(bigint(hash({seed}, {listed})), 32) ^ {low})"


def works_by_row(spark: SparkSession) -> bool:
    """Then skipping a row saves time. Sail works on whole columns, where that costs more than adding a zero."""
    return not on_sail(spark)


def uniform(spark: SparkSession) -> str:
    """SQL for a random share. With a seed, Sail would draw the same ones for each batch."""
    return "rand()" if on_sail(spark) else "rand(0)"
