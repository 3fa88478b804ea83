"""The SparkSession of a command. Whatever spark-submit or SPARK_REMOTE has decided stays decided."""

import logging
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pyspark.sql import SparkSession

from spark_eval.config import Config
from spark_eval.errors import SetupError

_READS_A_TABLE = re.compile(r"(?i)\b(from|join)\s+(?!values\b|range\b|\w+\.`)[\w`]")


@contextmanager
def job_session(config: Config, verbose: bool) -> Iterator[SparkSession]:
    if not verbose:
        for logger in ("DataFrameQueryContextLogger", "SQLQueryContextLogger", "py4j"):
            logging.getLogger(logger).disabled = True
    active = SparkSession.getActiveSession()
    if active or "SPARK_REMOTE" in os.environ or "spark.remote" in config.spark:
        settings = dict(config.spark)
    elif "PYSPARK_GATEWAY_PORT" in os.environ:
        settings = _join_submitted(_defaults(config) | config.spark, verbose)
    else:
        _require_java()
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        settings = _defaults(config) | _launch_defaults(verbose) | config.spark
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
    reads = any(source.table or _READS_A_TABLE.search(source.sql or "") for source in sources)
    if reads or (config.output and config.output.catalog_schema):
        settings["spark.sql.catalogImplementation"] = "hive"  # Spark's default catalog forgets its tables at exit
    return settings


def _launch_defaults(verbose: bool) -> dict[str, str]:
    if not verbose:
        quiet = Path(__file__).with_name("log4j2.properties").as_uri()
        os.environ["SPARK_SUBMIT_OPTS"] = (
            f"-Dlog4j2.configurationFile={quiet} {os.environ.get('SPARK_SUBMIT_OPTS', '')}"
        )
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


def _require_java() -> None:
    home = os.environ.get("JAVA_HOME")
    java = shutil.which(Path(home, "bin", "java") if home else "java")
    printed = subprocess.run([java, "-version"], capture_output=True, text=True).stderr if java else ""
    version = re.search(r'version "(\d+)', printed)
    if not version or int(version[1]) < 17:
        raise SetupError(
            "Spark needs Java 17 or later: install it (apt install openjdk-17-jre-headless, or brew install "
            "openjdk@17) and put it on PATH or in JAVA_HOME."
        )
