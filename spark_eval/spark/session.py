"""The SparkSession of a command. Whatever spark-submit or SPARK_REMOTE has decided stays decided."""

import atexit
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

from pyspark.sql import SparkSession

from spark_eval.spark.choice import chosen_engine, needs_jvm
from spark_eval.spark.engines import engine_of, on_sail
from spark_eval.spark.launch import launched
from spark_eval.spark.sail.server import check_settings, sail_session

log = logging.getLogger(__name__)


@contextmanager
def job_session(
    own: Mapping[str, str], needs_catalog: bool, verbose: bool, engine: str | None = None
) -> Iterator[SparkSession]:
    """`own` are the config's settings, and `engine` is the one that was asked for."""
    if not verbose:
        for logger in ("DataFrameQueryContextLogger", "SQLQueryContextLogger", "py4j"):
            logging.getLogger(logger).disabled = True
    if engine == "sail" and not _is_decided():
        if needs_catalog:
            raise needs_jvm("use a catalog's tables")
        with sail_session(own, verbose) as spark:
            yield spark
        return
    active = _is_active()
    if (current := SparkSession.getActiveSession()) and on_sail(current):
        check_settings(own)  # before they reach the caller's session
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
        if on_sail(spark) and not current:
            check_settings(own)
        if engine and engine != engine_of(spark):
            log.warning(f"The SparkSession was chosen before this job, so the engine is {engine_of(spark)}.")
        yield spark


def ambient_session() -> SparkSession:
    """The caller's, or else one that lasts as long as the process."""
    if chosen_engine(None) != "sail" or _is_decided():
        return SparkSession.getActiveSession() or SparkSession.builder.getOrCreate()
    atexit.register((running := ExitStack()).close)
    return running.enter_context(sail_session({}))


def _is_active() -> bool:
    # On Databricks the session is the cluster's, even where this thread has not touched it yet.
    return bool(SparkSession.getActiveSession() or "DATABRICKS_RUNTIME_VERSION" in os.environ)


def _is_decided() -> bool:
    return _is_active() or bool({"SPARK_REMOTE", "PYSPARK_GATEWAY_PORT"} & os.environ.keys())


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
