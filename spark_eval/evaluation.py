"""`evaluate`: a DataFrame and settings in, result tables out."""

from contextlib import ExitStack
from datetime import UTC, datetime
from typing import Any

import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from spark_eval.config import Evaluation, validate
from spark_eval.errors import ConfigError
from spark_eval.result import Result
from spark_eval.rows.prepare import prepare
from spark_eval.rows.roles import Roles
from spark_eval.sources.columns import Table
from spark_eval.sources.from_pandas import to_spark
from spark_eval.spark.engines import engine_of
from spark_eval.spark.failures import explained
from spark_eval.spark.frames import has_step
from spark_eval.spark.result_table import LocalTable, ResultTable, arrow_schema
from spark_eval.spark.session import ambient_session
from spark_eval.spark.settings import require_arrow, tuned
from spark_eval.summary.plan import make_plan
from spark_eval.summary.summarize import Progress, summarize
from spark_eval.tables.finish import finish
from spark_eval.tables.gates import EarlierRuns, judge
from spark_eval.tables.schemas import COLUMNS, OWN_COLUMNS, SEGMENT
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
    spark = next(sessions, None) or ambient_session()
    with tuned(spark), explained(), ExitStack() as until:
        require_arrow(spark)
        table, *earlier = (_table(spark, each, config.columns) for each in frames)
        public = config.model_dump_json(exclude_unset=True)
        tables, passed = evaluate_tables(config, public, table, next(iter(earlier), None), until)
        return Result(tables, passed, until)


def evaluate_tables(
    config: Evaluation,
    public_config: str,
    table: Table,
    baseline: Table | None,
    until: ExitStack,
    history: EarlierRuns | None = None,
    progress: Progress = lambda step: None,
) -> tuple[dict[str, ResultTable], bool]:
    """The result tables, and whether the gates passed. Each step gets its part of the config here."""
    started, spark = datetime.now(UTC), table.frame.sparkSession
    rows, earlier = prepare(table, baseline, Roles.of(config))
    tables = finish(summarize(rows, earlier, make_plan(config, rows, earlier), until, progress), until)
    passed = True
    if config.gates:
        progress("Judging the gates")
        tables["checks"], passed = judge(config.criteria, list(config.all_models), tables, history, until)
    stamp = {"name": config.name or DEFAULT_NAME, "run": config.run}
    run: dict[str, object] = {
        **stamp,
        "status": "passed" if passed else "failed",
        "task": config.task,
        "started_at": started,
        "finished_at": datetime.now(UTC),
        "spark_eval_version": __version__,
        "spark_version": spark.version,
        "format_version": FORMAT_VERSION,
        "config": public_config,
        "engine": engine_of(spark),
    }
    tables = {name: tables[name].select(SEGMENT | own, **stamp) for name, own in OWN_COLUMNS.items() if name in tables}
    return tables | {"runs": LocalTable(spark, pa.Table.from_pylist([run], arrow_schema(COLUMNS["runs"])))}, passed


def _table(spark: SparkSession, frame: DataFrame | pd.DataFrame, columns: list[str]) -> Table:
    if isinstance(frame, pd.DataFrame):
        return Table(to_spark(spark, frame, columns))
    # Sums of doubles differ in their last digits from one computation to the next, which would read as a change.
    return Table(frame, costly=has_step(frame, "Aggregate", "Window"))
