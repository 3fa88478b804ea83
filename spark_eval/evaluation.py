"""`evaluate`: a DataFrame and settings in, result tables out."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from spark_eval.config import Evaluation, validate
from spark_eval.dates import Span
from spark_eval.errors import ConfigError
from spark_eval.result import Result
from spark_eval.rows.prepare import prepare
from spark_eval.rows.roles import Roles
from spark_eval.sources.columns import Table
from spark_eval.sources.from_pandas import to_spark
from spark_eval.sources.periods import Period
from spark_eval.sources.unique import check_unique
from spark_eval.spans import Merged, Stored, merged, windows_due
from spark_eval.spark.engines import engine_of
from spark_eval.spark.failures import explained
from spark_eval.spark.frames import has_step
from spark_eval.spark.result_table import LocalTable, ResultTable, arrow_schema
from spark_eval.spark.session import ambient_session
from spark_eval.spark.settings import require_hadoop, tuned
from spark_eval.store.history import History
from spark_eval.store.windows import days_of
from spark_eval.summary.definition import Definition
from spark_eval.summary.plan import make_plan
from spark_eval.summary.stored import SUMMARY_COLUMNS, as_stored
from spark_eval.summary.summarize import Progress, summarize
from spark_eval.tables.finish import finish
from spark_eval.tables.gates import Subject, check_against, judge, spans_to_judge
from spark_eval.tables.schemas import COLUMNS, KEY, OWN_COLUMNS
from spark_eval.version import FORMAT_VERSION, __version__

DEFAULT_NAME = "evaluation"
_EPOCH = datetime.fromtimestamp(0, UTC)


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
        require_hadoop(spark)
        table, *earlier = (_table(spark, each, config.columns) for each in frames)
        public = config.model_dump_json(exclude_unset=True, by_alias=True)
        job = Job(config, public, Period.of(config, spark))
        if config.unique:
            check_unique(table, config.unique)
        found = evaluate_tables(job, table, next(iter(earlier), None), until)
        windows = {length: Result(tables, True, ExitStack()) for length, tables in found.windows.items()}
        return Result(found.tables, not found.stopping, until, windows)


class Job(NamedTuple):
    config: Evaluation
    public: str  # the config as it may be stored
    period: Period | None = None
    variables: Mapping[str, str] = {}

    @property
    def name(self) -> str:
        return self.config.name or DEFAULT_NAME


class Evaluated(NamedTuple):
    tables: dict[str, ResultTable]  # of every run, pending ones too
    summaries: ResultTable | None
    windows: dict[str, dict[str, ResultTable]]  # by length
    mature: list[str]  # the runs, in order
    pending: list[str]
    stopping: set[str]  # the runs whose failed gates stop the job


def evaluate_tables(
    job: Job,
    table: Table,
    baseline: Table | None,
    until: ExitStack,
    stored: Stored | None = None,
    progress: Progress = lambda step: None,
) -> Evaluated:
    """Each step gets its part of the config here."""
    config, started, spark = job.config, datetime.now(UTC), table.frame.sparkSession
    rows, earlier = prepare(table, baseline, Roles.of(config, job.period))
    summary = summarize(rows, earlier, make_plan(config, rows, earlier), until, progress)
    tables = finish(summary, until)
    days = [day for day in summary.segments if day]
    mature = [day for day in days if summary.plan.is_mature(day)] or [config.run]
    summaries = as_stored(summary) if config.has_summaries and (job.period or stored) else None
    if not job.period:
        tables = {name: table.named(run=config.run) for name, table in tables.items()}
        summaries = summaries and summaries.named(run=config.run)

    today = Definition.of(config, job.variables)
    own = {day: today.of_run(summary, day) for day in mature if job.period and summaries}
    others = {day: time for day, time in days_of(stored.commits).items() if day not in own} if stored else {}
    due = windows_due(config, today, list(own), others, stored)
    spans = {Span.ending(day, length) for length, ends in due.items() for day in ends}
    found = Merged({}, ())
    if summaries and (spans := spans | spans_to_judge(config.gates, mature)):
        progress("Merging the windows")
        summaries = summaries.computed(until)
        found = merged(config, today, spans, own, [summaries], stored, until)

    failed, stopping = set[str](), set[str]()
    if config.gates:
        progress("Judging the gates")
        history = History(stored.store, stored.commits, mature, until) if stored else None
        check_against(config.gates, mature, history.others if history else ())
        subject = Subject(mature, list(config.all_models), tables, found.tables, history, bool(job.period))
        tables["checks"], failed, stopping = judge(config.criteria, subject, until)

    finished, pending = datetime.now(UTC), [day for day in days if day not in mature]
    statuses = dict.fromkeys(mature, "passed") | dict.fromkeys(failed, "failed") | dict.fromkeys(pending, "pending")
    runs = [
        {"run": run, "status": status, "summary": own[run].to_json() if run in own else None}
        for run, status in statuses.items()
    ]
    stamp = partial(stamped, job, spark, started, finished)
    others |= dict.fromkeys(mature, (finished - _EPOCH) // timedelta(microseconds=1))
    windows = {
        length: stamp(f"{job.name}/{length}", *window)
        for length, ends in due.items()
        if (window := found.as_windows(length, ends, others))
    }
    summaries = summaries and summaries.select(SUMMARY_COLUMNS, name=job.name)
    return Evaluated(stamp(job.name, tables, runs), summaries, windows, mature, pending, stopping)


def stamped(
    job: Job,
    spark: SparkSession,
    started: datetime,
    finished: datetime,
    name: str,
    tables: Mapping[str, ResultTable],
    runs: Sequence[Mapping[str, str | None]],
) -> dict[str, ResultTable]:
    """The tables as users see them, and `runs`, from what is particular to each of its rows."""
    shared: dict[str, object] = {
        "name": name,
        "status": "passed",
        "task": job.config.task,
        "started_at": started,
        "finished_at": finished,
        "spark_eval_version": __version__,
        "spark_version": spark.version,
        "format_version": FORMAT_VERSION,
        "config": job.public,
        "engine": engine_of(spark),
    }
    rows = pa.Table.from_pylist([{**shared, **run} for run in runs], arrow_schema(COLUMNS["runs"]))
    named = {table: tables[table].select(KEY | own, name=name) for table, own in OWN_COLUMNS.items() if table in tables}
    return named | {"runs": LocalTable(spark, rows)}


def _table(spark: SparkSession, frame: DataFrame | pd.DataFrame, columns: list[str]) -> Table:
    if isinstance(frame, pd.DataFrame):
        return Table(to_spark(spark, frame, columns))
    # Sums of doubles differ in their last digits from one computation to the next, which would read as a change.
    return Table(frame, costly=has_step(frame, "Aggregate", "Window"))
