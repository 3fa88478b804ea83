"""`evaluate`: a DataFrame and settings in, result tables out."""

from contextlib import ExitStack
from datetime import UTC, datetime
from typing import Any

import pandas as pd
from pyspark.sql import DataFrame, SparkSession

from spark_eval.config import Evaluation, validate
from spark_eval.engine.platform import has_step, require_arrow, text, tuned
from spark_eval.errors import ConfigError
from spark_eval.gates import judge
from spark_eval.io.failures import explained
from spark_eval.passes import Passes, Progress
from spark_eval.prepare.columns import Table
from spark_eval.prepare.from_pandas import to_spark
from spark_eval.result import Result
from spark_eval.store.history import History
from spark_eval.version import FORMAT_VERSION, __version__

DEFAULT_NAME = "evaluation"


def evaluate(
    df: DataFrame | pd.DataFrame, *, baseline: DataFrame | pd.DataFrame | None = None, **settings: Any
) -> Result:
    """Evaluate the predictions in a Spark or pandas DataFrame.

    The settings are the config's keys from `task` to `gates`, and optionally `name` and `run`. Nothing is written,
    and the SparkSession is left as it was once the result is closed. Raises ConfigError or DataError.
    """
    config = validate(Evaluation, settings, has_baseline=baseline is not None)
    frames = [df] if baseline is None else [df, baseline]
    for frame in frames:
        if not isinstance(frame, pd.DataFrame) and not hasattr(type(frame), "sparkSession"):
            raise ConfigError(f"Expected a Spark or pandas DataFrame, not {type(frame).__name__}.")
    sessions = (frame.sparkSession for frame in frames if not isinstance(frame, pd.DataFrame))
    spark = next(sessions, None) or SparkSession.builder.getOrCreate()
    with tuned(spark), explained():
        require_arrow(spark)
        tables = [_table(spark, each, config) for each in frames]
        return evaluate_tables(
            config, config.model_dump_json(exclude_unset=True), tables[0], next(iter(tables[1:]), None)
        )


def evaluate_tables(
    config: Evaluation,
    public_config: str,
    table: Table,
    baseline: Table | None = None,
    history: History | None = None,
    progress: Progress = lambda step: None,
) -> Result:
    started = datetime.now(UTC)
    name = config.name or DEFAULT_NAME
    with ExitStack() as until_closed:
        tables = Passes(table, baseline, config, until_closed).run(progress)
        passed = True
        if config.gates:
            progress("Judging the gates")
            tables["checks"], passed = judge(config, tables, history, until_closed)
            tables.pop("tests", None)
        stamp = (f"{text(name)} AS name", f"{text(config.run)} AS run")
        tables = {key: frame.selectExpr(*stamp, "*") for key, frame in tables.items()}
        spark = table.frame.sparkSession
        tables["runs"] = spark.range(0, 1, 1, 1).selectExpr(
            *stamp,
            f"'{'passed' if passed else 'failed'}' AS status",
            f"'{config.task}' AS task",
            f"CAST('{started.isoformat()}' AS TIMESTAMP) AS started_at",
            f"CAST('{datetime.now(UTC).isoformat()}' AS TIMESTAMP) AS finished_at",
            f"'{__version__}' AS spark_eval_version",
            f"{text(spark.version)} AS spark_version",
            f"{FORMAT_VERSION} AS format_version",
            f"{text(public_config)} AS config",
            "CAST(NULL AS TIMESTAMP) AS first_stored_at",
        )
        return Result(tables, passed, until_closed.pop_all())


def _table(spark: SparkSession, frame: DataFrame | pd.DataFrame, config: Evaluation) -> Table:
    if isinstance(frame, pd.DataFrame):
        return Table(to_spark(spark, frame, config.columns))
    # Sums of doubles differ in their last digits from one computation to the next, which would read as a change.
    return Table(frame, costly=has_step(frame, "Aggregate", "Window"))
