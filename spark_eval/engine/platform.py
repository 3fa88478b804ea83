"""What differs between Spark versions and platforms. Settings and caching are speed-ups that may be refused."""

import pickle
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from io import BytesIO
from operator import getitem
from typing import Any
from uuid import uuid4
from zipimport import zipimporter

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark import cloudpickle
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

import spark_eval
from spark_eval.engine.terms import Records
from spark_eval.errors import SetupError

# Executors need not have this package. So code that they run imports names, never modules, and nothing lazily.
cloudpickle.register_pickle_by_value(spark_eval)

Batches = Iterator[pa.RecordBatch]

_SETTINGS = {
    "spark.sql.execution.arrow.pyspark.enabled": "true",
    # Any lower limit makes Spark 4 measure the batch after every row.
    "spark.sql.execution.arrow.maxBytesPerBatch": "2147483647",
    "spark.sql.execution.arrow.maxRecordsPerBatch": "32768",
    # Spark keeps a smaller pandas frame inside the plan, and evaluates it row by row in the optimiser.
    "spark.sql.execution.arrow.localRelationThreshold": "262144",
    "spark.sql.legacy.javaCharsets": "true",  # Spark 4 would refuse windows-1252, which Excel writes
    "spark.sql.codegen.maxFields": "400",
    "spark.sql.inMemoryColumnarStorage.compressed": "false",  # doubles and blocks gain nothing, and it is slow
    "spark.sql.optimizer.canChangeCachedPlanOutputPartitioning": "true",
}
_lock = threading.Lock()
_users: Counter[int] = Counter()
_before: dict[int, dict[str, str | None]] = {}


@contextmanager
def tuned(spark: SparkSession) -> Iterator[None]:
    """Apply our settings, and put back the caller's when the last thread that uses the session leaves."""
    session = id(spark)
    with _lock:
        if not _users[session]:
            _before[session] = {}
            for key, value in _SETTINGS.items():
                with suppress(PySparkException):
                    old = spark.conf.get(key, None)
                    spark.conf.set(key, value)
                    _before[session][key] = old
        _users[session] += 1
    try:
        yield
    finally:
        with _lock:
            _users[session] -= 1
            if not _users[session]:
                for key, old in _before.pop(session).items():
                    if old is None:
                        spark.conf.unset(key)
                    else:
                        spark.conf.set(key, old)


def jvm_of(spark: SparkSession) -> Any:
    """None over Spark Connect."""
    return vars(spark).get("_jvm")


def has_step(frame: DataFrame, *steps: str) -> bool:
    """Whether Spark's optimised plan has one of these operators."""
    if jvm_of(frame.sparkSession):
        plan = frame._jdf.queryExecution().optimizedPlan().toString()
    else:
        plans = frame._explain_string(mode="extended")  # type: ignore[operator]
        plan = plans.partition("== Optimized Logical Plan ==")[2].partition("== Physical Plan ==")[0]
    return any(line.lstrip(" :+-").startswith(tuple(f"{step} " for step in steps)) for line in plan.splitlines())


def require_arrow(spark: SparkSession) -> None:
    """Spark 3.5 bundles an Arrow that fails from Java 21 on, unless the platform has replaced it."""
    jvm = jvm_of(spark)
    if jvm and spark.version.startswith("3.") and float(jvm.System.getProperty("java.specification.version")) >= 21:
        try:
            collect(spark.range(1))
        except Exception:
            raise SetupError("Spark 3.5 cannot use Arrow on Java 21 or later. Use Java 17, or Spark 4.") from None


def cached(frame: DataFrame, until: ExitStack) -> DataFrame:
    # Spark shares a cache between equal plans. The tag keeps ours from serving stale rows or dropping the caller's.
    tag = f"tag_{uuid4().hex}"
    tagged = frame.withColumn(tag, F.lit(tag))
    with suppress(PySparkException):
        tagged.persist()
        until.callback(tagged.unpersist)
    return tagged.drop(tag)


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


class _Pickler(cloudpickle.CloudPickler):
    """NumPy 2 pickles its values by module names that an executor's NumPy 1 lacks."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            return getitem, (np.asarray(value), ())
        if isinstance(value, np.ndarray):
            return _array, (value.tobytes(), value.dtype.str, value.shape)
        return super().reducer_override(value)


def _array(content: bytes, dtype: str, shape: tuple[int, ...]) -> Any:
    return np.frombuffer(content, dtype).reshape(shape)


def in_python(frame: DataFrame, work: Callable[[Batches], Batches], schema: Any) -> DataFrame:
    _Pickler(file := BytesIO()).dump(work)
    pickled = file.getvalue()

    def task(batches: Any) -> Batches:
        # Freeing one large block raises glibc's threshold for mmap, so NumPy's temporaries stop causing page faults.
        np.empty(31 << 20, np.uint8)
        with np.errstate(all="ignore"):
            yield from pickle.loads(pickled)(batches)
        # Before each task, PySpark makes every cached zip importer read its archive's index again.
        for path, importer in list(sys.path_importer_cache.items()):
            if isinstance(importer, zipimporter):
                del sys.path_importer_cache[path]

    return frame.mapInArrow(task, schema)


def text(value: str) -> str:
    """SQL for a string. Hex, so that no quote, backslash or ${...} in it can be read as SQL."""
    return f"CAST(X'{value.encode().hex()}' AS STRING)"


def number(value: float) -> str:
    return f"({float(value)!r}D)"


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"
