"""The job: read, evaluate, store, report."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

from spark_eval.config import Config, LoadedConfig, load_config, validate
from spark_eval.config.loader import outside_storage
from spark_eval.engine.platform import tuned
from spark_eval.errors import ConfigError, suggest
from spark_eval.evaluation import evaluate_tables
from spark_eval.gates import History, check_against
from spark_eval.io.catalog import CatalogStore
from spark_eval.io.failures import explained
from spark_eval.io.files import write_text
from spark_eval.io.folder import FolderStore
from spark_eval.io.labels import join_labels
from spark_eval.io.sources import Reader
from spark_eval.io.store import Store
from spark_eval.order import natural
from spark_eval.passes import Progress
from spark_eval.report.excerpt import Excerpt
from spark_eval.report.page import render_page
from spark_eval.result import Tables


def open_store(spark: SparkSession, config: Config) -> Store:
    if not (config.output and config.name):
        raise ConfigError("The config has no `output`, so no results are stored.")
    if config.output.path and config.output.format == "parquet":
        return FolderStore(spark, config.name, config.output.path)
    return CatalogStore(spark, config.name, config.output)


def load(
    spark: SparkSession, config: str | Path | Mapping[str, Any], variables: Mapping[str, str] | None = None
) -> Tables:
    """Every committed run that is stored under the config's `name`. The config is a YAML file, or its content."""
    if isinstance(config, Mapping):
        parsed = validate(Config, config)
    else:
        parsed = load_config(config, variables, outside_storage).config
    store = open_store(spark, parsed)
    return Tables(store.load(list(store.statuses())))


@contextmanager
def run_job(spark: SparkSession, loaded: LoadedConfig, progress: Progress) -> Iterator[Excerpt]:
    """The result is stored, and its report written, by the time that its excerpt is yielded."""
    config = loaded.config
    with tuned(spark), ExitStack() as until:
        progress("Reading")
        store, history = None, None
        if config.output:
            with explained("output"):
                store = open_store(spark, config)
                store.holding(config.run)  # refuse now, rather than after the work
                if config.report or any(gate.max_drop is not None for gate in config.gates):
                    history = _history(store, config.run)
                    check_against(config, history)

        keys = config.labels.join_on if config.labels else []
        reader = Reader(spark, loaded.variables, [*config.columns, *keys], until)
        table = reader.read(config.input, "input")
        baseline = reader.read(config.baseline, "baseline") if config.baseline else None
        with explained():
            if config.labels and config.label:
                table = join_labels(table, reader.read(config.labels, "labels"), config.labels, config.label)
            result = until.enter_context(evaluate_tables(config, loaded.public, table, baseline, history, progress))
        if store:
            progress("Storing")
            store.save(config.run, result.tables)
        excerpt = Excerpt(result.tables)
        if config.report:
            progress("Writing the report")
            _write_report(spark, config.report, excerpt, history)
        yield excerpt


def report_stored(spark: SparkSession, config: Config, run: str | None, destination: str) -> None:
    """The report of a stored run; by default, of the latest."""
    store = open_store(spark, config)
    runs = store.statuses()
    if not runs:
        raise ConfigError(f"No run of {config.name!r} is stored yet.")
    run = max(runs, key=natural) if run is None else run
    if run not in runs:
        raise ConfigError(f"No run {run!r} of {config.name!r} is stored. {suggest(run, runs)}")
    _write_report(spark, destination, Excerpt(store.load([run])), _history(store, run))


def _history(store: Store, run: str) -> History:
    """Without the run itself, whose stored rows may be about to go."""
    others = {other: status == "passed" for other, status in store.statuses().items() if other != run}
    return History(others, store.committed("metrics", list(others)) if others else None)


def _write_report(spark: SparkSession, location: str, excerpt: Excerpt, history: History | None) -> None:
    page = render_page(excerpt, history.metrics if history else None)
    write_text(location, page, lambda key: spark.conf.get(key, None))
