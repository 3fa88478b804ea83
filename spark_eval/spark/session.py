"""The SparkSession of a command. Whatever spark-submit or SPARK_REMOTE has decided stays decided."""

import logging
import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

from pyspark.sql import SparkSession

from spark_eval.spark.launch import launched


@contextmanager
def job_session(own: Mapping[str, str], needs_catalog: bool, verbose: bool) -> Iterator[SparkSession]:
    """`own` are the config's settings."""
    # It quotes the error that follows it, before any secret is hidden.
    warnings.filterwarnings("ignore", "toPandas attempted Arrow optimization")
    if not verbose:
        for logger in ("DataFrameQueryContextLogger", "SQLQueryContextLogger", "py4j"):
            logging.getLogger(logger).disabled = True
    # On Databricks the session is the cluster's, even where this thread has not touched it yet.
    active = SparkSession.getActiveSession() or "DATABRICKS_RUNTIME_VERSION" in os.environ
    defaults = {"spark.ui.showConsoleProgress": "false"}
    if needs_catalog:
        defaults["spark.sql.catalogImplementation"] = "hive"  # Spark's default catalog forgets its tables at exit
    with ExitStack() as running:
        if active or "SPARK_REMOTE" in os.environ or "spark.remote" in own:
            settings = dict(own)
        elif "PYSPARK_GATEWAY_PORT" in os.environ:
            settings = _join_submitted({**defaults, **own}, verbose)
        else:
            settings = running.enter_context(launched({**defaults, **own}, verbose))
        spark = SparkSession.Builder().config(map={**settings}).getOrCreate()
        if not active:
            running.callback(spark.stop)
        yield spark


def _join_submitted(settings: dict[str, str], verbose: bool) -> dict[str, str]:
    """The settings that spark-submit has not made: one set on the builder would beat its --conf and --master."""
    from pyspark import SparkConf, SparkContext  # absent from Connect-only installs

    SparkContext._ensure_initialized()  # joins the JVM that spark-submit started, whose settings SparkConf then reads
    submitted = SparkConf()
    if (jvm := SparkContext._jvm) and not verbose and not submitted.contains("spark.log.level"):
        # spark.log.level would take hold only after the first lines. Spark loads its own log settings on first use.
        jvm.org.apache.spark.SparkConf().log()
        log4j = jvm.org.apache.logging.log4j
        log4j.core.config.Configurator.setAllLevels("", log4j.Level.OFF)
    return {key: value for key, value in settings.items() if not submitted.contains(key)}
