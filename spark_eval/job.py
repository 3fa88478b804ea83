"""The job: read, evaluate, store, report."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

from spark_eval.config import Config, LoadedConfig, load_config, validate
from spark_eval.config.loader import outside_storage
from spark_eval.errors import ConfigError, DataError, suggest
from spark_eval.evaluation import evaluate_tables
from spark_eval.report.excerpt import Excerpt
from spark_eval.report.page import render_page
from spark_eval.result import Tables
from spark_eval.sources.labels import join_labels
from spark_eval.sources.read import Reader
from spark_eval.spark.engines import require_jvm
from spark_eval.spark.failures import damaged_file, explained, retried
from spark_eval.spark.files import File, named_file
from spark_eval.spark.paths import located
from spark_eval.spark.result_table import SparkTable
from spark_eval.spark.settings import require_arrow, tuned
from spark_eval.store.catalog import CatalogStore
from spark_eval.store.commit import Store
from spark_eval.store.folder import FolderStore
from spark_eval.store.history import History, in_order, readable_commits, unreadable
from spark_eval.summary.summarize import Progress
from spark_eval.tables.gates import check_against
from spark_eval.tables.schemas import COLUMNS


def open_store(spark: SparkSession, config: Config) -> Store:
    if not (config.output and config.name):
        raise ConfigError("The config has no `output`, so no results are stored.")
    path = config.output.path and located(spark, config.output.path)
    if path and config.output.format == "parquet":
        return FolderStore(spark, config.name, path)
    require_jvm(spark, "store results in a catalog, or as Delta or Iceberg")
    return CatalogStore(spark, config.name, config.output.model_copy(update={"path": path}))


def load(
    spark: SparkSession, config: str | Path | Mapping[str, Any], variables: Mapping[str, str] | None = None
) -> Tables:
    """Every committed run that is stored under the config's `name`. The config is a YAML file, or its content."""
    if isinstance(config, Mapping):
        parsed = validate(Config, config)
    else:
        parsed = load_config(config, variables, outside_storage).config
    store = open_store(spark, parsed)
    found = store.read(COLUMNS, readable_commits(store))
    return Tables({table: store.empty(table) for table in ("metrics", "runs")} | found)


@contextmanager
def run_job(spark: SparkSession, loaded: LoadedConfig, progress: Progress) -> Iterator[tuple[Excerpt, File | None]]:
    """The result is stored, and its report written, by the time that its excerpt and the report's file are yielded."""
    config = loaded.config
    with tuned(spark), ExitStack() as until:
        require_arrow(spark)
        progress("Reading")
        store, history, report = None, None, None
        if config.report:
            report = named_file(spark, config.report, "report")
            report.check("report")
        if config.output:
            with explained("output"):
                store = open_store(spark, config)
                store.prepare(config.run)
                if config.report or config.gates:
                    history = History(store, store.commits(), config.run, until)
                    check_against(config.gates, config.run, history.others)

        keys = config.labels.join_on if config.labels else []
        reader = Reader(spark, loaded.variables, [*config.columns, *keys], config.amounts, until)
        table = reader.read(config.input, "input")
        baseline = reader.read(config.baseline, "baseline") if config.baseline else None
        with explained():
            if config.labels and config.label:
                outcomes = reader.read(config.labels, "labels")
                table = join_labels(table, outcomes, config.labels, config.label, config.columns, until)
            tables, _ = evaluate_tables(config, loaded.public, table, baseline, until, history, progress)
        if store:
            progress("Storing")
            store.save(config.run, {name: table.frame for name, table in tables.items()})
        excerpt = Excerpt(tables)
        if report:
            progress("Writing the report")
            report.write(render_page(excerpt, history))
        yield excerpt, report


def report_stored(spark: SparkSession, config: Config, run: str | None, destination: str) -> File:
    """The report of a stored run; by default, of the latest."""
    store, report = open_store(spark, config), named_file(spark, destination, "report")
    report.check("report")
    commits = store.commits()
    if not commits:
        raise ConfigError(f"No run of {config.name!r} is stored yet.")
    chosen = in_order(commits).runs[-1] if run is None else run
    if chosen not in commits:
        raise ConfigError(f"No run {chosen!r} of {config.name!r} is stored. {suggest(chosen, commits)}")

    def page() -> str:
        with ExitStack() as until:
            tables = store.read(COLUMNS, {chosen: commits[chosen]})
            return render_page(
                Excerpt({name: SparkTable(rows) for name, rows in tables.items()}),
                History(store, commits, chosen, until),
            )

    try:
        report.write(retried(page))
    except Exception as error:
        if file := damaged_file(error):
            raise DataError(unreadable(chosen, file)) from None
        raise
    return report
