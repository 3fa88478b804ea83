"""The settings that we work under. They are speed-ups that a platform may refuse."""

import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from spark_eval.errors import SetupError
from spark_eval.spark.engines import jvm_of, on_sail

_SETTINGS = {
    # Any lower limit makes Spark measure the batch after every row.
    "spark.sql.execution.arrow.maxBytesPerBatch": "2147483647",
    "spark.sql.execution.arrow.maxRecordsPerBatch": "32768",
    # Spark keeps a smaller local table inside the plan, and evaluates it row by row in the optimiser.
    "spark.sql.execution.arrow.localRelationThreshold": "262144",
    "spark.sql.legacy.javaCharsets": "true",  # Spark would refuse windows-1252, which Excel writes
    "spark.sql.codegen.maxFields": "400",
    "spark.sql.codegen.hugeMethodLimit": "8000",  # Java never compiles a longer method, as many models would give
    "spark.sql.inMemoryColumnarStorage.compressed": "false",  # doubles and blocks gain nothing, and it is slow
    "spark.sql.optimizer.canChangeCachedPlanOutputPartitioning": "true",
}
# Past 32 folders, Spark lists them in a job with a task for each, which costs more than the listing.
FEW_LISTING_TASKS = {"spark.sql.sources.parallelPartitionDiscovery.parallelism": "8"}

_lock = threading.Lock()
_users: Counter[tuple[int, str]] = Counter()
_before: dict[tuple[int, str], str | None] = {}


@contextmanager
def tuned(spark: SparkSession, settings: Mapping[str, str] = _SETTINGS) -> Iterator[None]:
    """Apply the settings, and put back each of the caller's when the last thread that uses it leaves."""
    settings = {} if on_sail(spark) else settings  # it has none of them
    with _lock:
        for key, value in settings.items():
            _users[id(spark), key] += 1
            if _users[id(spark), key] == 1:
                with suppress(PySparkException):
                    old = spark.conf.get(key, None)
                    spark.conf.set(key, value)
                    _before[id(spark), key] = old
    try:
        yield
    finally:
        with _lock:
            for key in settings:
                _users[id(spark), key] -= 1
                if not _users[id(spark), key] and (id(spark), key) in _before:
                    if (old := _before.pop((id(spark), key))) is None:
                        spark.conf.unset(key)
                    else:
                        spark.conf.set(key, old)


def require_hadoop(spark: SparkSession) -> None:
    """Spark 4.1 bundles a Hadoop that fails from Java 24 on, unless the platform has replaced it."""
    if (jvm := jvm_of(spark)) and spark.version.startswith("4.1."):
        try:
            jvm.org.apache.hadoop.security.UserGroupInformation.getCurrentUser()
        except Exception as error:
            if "getSubject" not in str(error):
                raise
            raise SetupError(
                "Spark 4.1 cannot read files on Java 24 or later. Use Spark 4.2 or later, or Java 21."
            ) from None
