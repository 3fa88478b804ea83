"""The SparkSession of a command. Whatever spark-submit or SPARK_REMOTE has decided stays decided."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from pyspark.sql import SparkSession

from spark_eval.config import Config
from spark_eval.io.sql_syntax import reads_a_table
from spark_eval.launch import launch


@contextmanager
def job_session(config: Config, verbose: bool) -> Iterator[SparkSession]:
    # It quotes the error that follows it, before any secret is hidden.
    warnings.filterwarnings("ignore", "toPandas attempted Arrow optimization")
    if not verbose:
        for logger in ("DataFrameQueryContextLogger", "SQLQueryContextLogger", "py4j"):
            logging.getLogger(logger).disabled = True
    # On Databricks the session is the cluster's, even where this thread has not touched it yet.
    active = SparkSession.getActiveSession() or "DATABRICKS_RUNTIME_VERSION" in os.environ
    if active or "SPARK_REMOTE" in os.environ or "spark.remote" in config.spark:
        settings = dict(config.spark)
    elif "PYSPARK_GATEWAY_PORT" in os.environ:
        settings = _join_submitted(_defaults(config) | config.spark, verbose)
    else:
        settings = _defaults(config) | _local_defaults() | config.spark
        launch(settings, verbose)
    builder = SparkSession.Builder()
    for key, value in settings.items():
        builder = builder.config(key, value)
    spark = builder.getOrCreate()
    try:
        yield spark
    finally:
        if not active:
            spark.stop()


def _defaults(config: Config) -> dict[str, str]:
    settings = {"spark.ui.showConsoleProgress": "false"}
    sources = [source for source in (config.input, config.labels, config.baseline) if source]
    reads = any(source.table or (source.sql and reads_a_table(source.sql)) for source in sources)
    if reads or (config.output and config.output.catalog_schema):
        settings["spark.sql.catalogImplementation"] = "hive"  # Spark's default catalog forgets its tables at exit
    return settings


def _local_defaults() -> dict[str, str]:
    # An installed Spark has its own spark-defaults.conf, which these would override.
    if {"SPARK_HOME", "SPARK_CONF_DIR"} & os.environ.keys():
        return {}
    return {"spark.app.name": "spark-eval", "spark.driver.memory": "2g", "spark.ui.enabled": "false"}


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
