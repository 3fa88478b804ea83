"""What is done with stored results: loading, listing, comparing, reporting and deleting them."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from spark_eval.config import Config, LoadedConfig, load_config, validate
from spark_eval.config.loader import outside_storage
from spark_eval.dates import Span, spell_days
from spark_eval.errors import ConfigError, DataError, suggest
from spark_eval.evaluation import Job, stamped
from spark_eval.report.excerpt import Excerpt
from spark_eval.report.page import render_page
from spark_eval.report.timeline import main_values
from spark_eval.result import Tables
from spark_eval.spans import Stored, merged
from spark_eval.spark.engines import require_jvm
from spark_eval.spark.failures import damaged_file, retried
from spark_eval.spark.files import File, named_file
from spark_eval.spark.paths import located
from spark_eval.spark.result_table import Row, SparkTable
from spark_eval.spark.settings import tuned
from spark_eval.store.catalog import CatalogStore
from spark_eval.store.commit import Commit, Store, run_of
from spark_eval.store.folder import FolderStore
from spark_eval.store.history import History, in_order, mature, readable, unreadable
from spark_eval.store.run_order import day_of
from spark_eval.store.windows import Windows, days_of
from spark_eval.summary.definition import Definition
from spark_eval.summary.stored import SUMMARIES
from spark_eval.tables.moves import moves
from spark_eval.tables.schemas import COLUMNS

ConfigLike = str | Path | Mapping[str, Any]


def open_store(spark: SparkSession, config: Config) -> Store:
    if not (config.output and config.name):
        raise ConfigError("The config has no `output`, so no results are stored.")
    path = config.output.path and located(spark, config.output.path)
    if path and config.output.format == "parquet":
        return FolderStore(spark, config.name, path)
    require_jvm(spark, "store results in a catalog, or as Delta or Iceberg")
    return CatalogStore(spark, config.name, config.output.model_copy(update={"path": path}))


def _parsed(config: ConfigLike, variables: Mapping[str, str] | None) -> Config:
    if isinstance(config, Mapping):
        return validate(Config, config)
    return load_config(config, variables, outside_storage).config


def load(spark: SparkSession, config: ConfigLike, variables: Mapping[str, str] | None = None) -> Tables:
    """Every committed run that is stored under the config's `name`. The config is a YAML file, or its content."""
    parsed = _parsed(config, variables)
    store = open_store(spark, parsed)
    commits = store.commits()
    days = days_of(commits)
    windows = Windows(store, parsed.windows) if days or parsed.windows else None
    by_length = (
        {length: _tables(own, windows.fresh(length, days)) for length, own in windows.stores.items()} if windows else {}
    )
    if any(commit.window for commit in commits.values()):  # the config names a window itself
        parent, _, length = store.name.rpartition("/")
        commits = Windows(above := store.named(parent), [length]).fresh(length, days_of(above.commits()))
    return Tables(_tables(store, readable(commits)).tables, by_length)


def _tables(store: Store, commits: Mapping[str, Commit]) -> Tables:
    return Tables({table: store.empty(table) for table in ("metrics", "runs")} | store.read(COLUMNS, commits))


def list_runs(spark: SparkSession, config: Config) -> list[Row]:
    """The latest first."""
    store = open_store(spark, config)
    commits = store.commits()
    tables = store.read(["runs", "metrics"], readable(commits))
    runs = SparkTable(tables["runs"]).select(["run", "status", "task", "config"]).rows() if tables else []
    metrics = SparkTable(tables.get("metrics", store.empty("metrics")))
    found = {each["run"]: each for each in _explaining_damage(lambda: main_values(runs, metrics))}
    damaged = {"status": "damaged"} | dict.fromkeys(("model", "rows", "metric", "value", "lower", "upper"))
    return [found.get(run, {"run": run} | damaged) for run in reversed(in_order(commits).runs)]


def _chosen(store: Store, commits: Mapping[str, Commit], run: str | None) -> str:
    """By default, the latest mature one."""
    if not commits:
        raise ConfigError(f"No run of {store.name!r} is stored yet.")
    chosen = in_order(mature(commits) or commits).runs[-1] if run is None else str(run)
    if chosen not in commits:
        raise ConfigError(f"No run {chosen!r} of {store.name!r} is stored. {suggest(chosen, commits)}")
    if file := commits[chosen].damage:
        raise DataError(unreadable(chosen, file))
    return chosen


def _explaining_damage[T](read: Callable[[], T]) -> T:
    try:
        return retried(read)
    except Exception as error:
        if (file := damaged_file(error)) and (run := run_of(file)):
            raise DataError(unreadable(run, file)) from None
        raise


def compare(
    spark: SparkSession,
    config: ConfigLike,
    run: str | None = None,
    against: str | None = None,
    variables: Mapping[str, str] | None = None,
) -> DataFrame:
    """How far each metric moved from the stored run `against` to `run`, in each segment that both have.

    By default these are the latest mature run, and the one before it.
    """
    return compare_runs(open_store(spark, _parsed(config, variables)), run, against)


def compare_runs(store: Store, run: str | None, against: str | None, until: ExitStack | None = None) -> DataFrame:
    """With `until`, it is computed now."""
    commits = store.commits()
    run = _chosen(store, commits, run)
    if against is None and not (against := next(iter(in_order(mature(commits), [run]).before(run)), None)):
        raise ConfigError(f"No stored run of {store.name!r} comes before {run!r}. Name one to compare it against.")
    against = _chosen(store, commits, against)
    both = {each: commits[each] for each in (run, against)}

    def read() -> DataFrame:
        found = moves(store.read(["runs", "metrics", SUMMARIES], both), run, against)
        return SparkTable(found).computed(until).frame if until else found

    return _explaining_damage(read)


def report_stored(spark: SparkSession, config: Config, run: str | None, destination: str) -> File:
    """The report of a stored run; by default, of the latest."""
    store, report = open_store(spark, config), named_file(spark, destination, "report")
    report.check("report")
    commits = store.commits()
    chosen = _chosen(store, commits, run)

    def page() -> str:
        with ExitStack() as until:
            tables = store.read(COLUMNS, {chosen: commits[chosen]})
            return render_page(
                Excerpt({name: SparkTable(rows) for name, rows in tables.items()}),
                History(store, commits, [chosen], until),
            )

    report.write(_explaining_damage(page))
    return report


def report_span(
    spark: SparkSession, loaded: LoadedConfig, first: str | None, last: str | None, destination: str
) -> File:
    """The report of the mature runs from one day to another, merged now."""
    config, report = loaded.config, named_file(spark, destination, "report")
    if not (config.period and config.label):
        raise ConfigError("--from and --to merge stored periods, so the config needs a `period` and a `label`.")
    report.check("report")
    store, started = open_store(spark, config), datetime.now(UTC)
    days = list(days_of(commits := store.commits()))
    if not days or not (span := Span(first or days[0], last or days[-1])).among(days):
        stored = f"These are: {spell_days(days)}." if days else "None is stored yet."
        raise ConfigError(f"No mature run of {config.name!r} is in that span. {stored}")
    with tuned(spark), ExitStack() as until:
        today = Definition.of(config, loaded.variables)
        if not (tables := merged(config, today, [span], {}, [], Stored(store, commits), until).tables):
            raise DataError(
                f"No run from {span} has a summary under this config's definition. Give the same --var values as its "
                f"jobs did, or backfill {spell_days(span.among(days))}."
            )
        run = {"run": str(span), "window": str(span)}
        tables = stamped(Job(config, loaded.public), spark, started, datetime.now(UTC), store.name, tables, [run])
        report.write(render_page(Excerpt(tables)))
    return report


def delete(
    spark: SparkSession, config: Config, run: str | None, before: str | None, really: bool
) -> dict[str, list[str]]:
    """What goes, by name: a run or those before a day, and the windows that end on them."""
    store = open_store(spark, config)
    commits = store.commits()
    if run is None:
        runs = [each for each in in_order(commits).runs if before and (day_of(each) or before) < before]
    elif run in commits or store.has_rows(run):  # a deletion that was cut short leaves rows without a commit
        runs = [run]
    else:
        raise ConfigError(f"No run {run!r} of {config.name!r} is stored. {suggest(run, commits)}")
    windows = Windows(store)
    going = {
        own: ends
        for length, own in windows.stores.items()
        if (ends := [day for day in sorted(windows.commits[length]) if day in runs])
    }
    if really and runs:
        for own, ends in going.items():
            own.delete(ends)
        Windows(store).mark_stale([day for day in days_of(commits) if day in runs])
        store.delete(runs)
    return {store.name: runs} | {own.name: ends for own, ends in going.items()}
