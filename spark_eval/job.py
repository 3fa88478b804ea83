"""The job: read, evaluate, store, report."""

import logging
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from pyspark.sql import DataFrame, SparkSession

from spark_eval.config import Config, LoadedConfig
from spark_eval.dates import as_day
from spark_eval.errors import DataError
from spark_eval.evaluation import Evaluated, Job, evaluate_tables
from spark_eval.report.page import render_page
from spark_eval.report.timeline import Timeline
from spark_eval.sources.labels import join_labels
from spark_eval.sources.periods import Period
from spark_eval.sources.read import Reader
from spark_eval.sources.unique import check_unique
from spark_eval.spans import Stored
from spark_eval.spark.failures import explained
from spark_eval.spark.files import File, named_file
from spark_eval.spark.result_table import ResultTable
from spark_eval.spark.settings import require_hadoop, tuned
from spark_eval.store.history import History, mature
from spark_eval.store.windows import Windows, check_not_a_window
from spark_eval.stored import compare_runs, open_store
from spark_eval.summary.stored import SUMMARIES
from spark_eval.summary.summarize import Progress
from spark_eval.tables.gates import check_against

log = logging.getLogger(__name__)


class Outcome(NamedTuple):
    timeline: Timeline
    passed: bool
    report: File | None
    moves: tuple[DataFrame, list[str]] | None  # after a failed gate: since an earlier run, and the metrics that failed


@contextmanager
def run_job(spark: SparkSession, loaded: LoadedConfig, progress: Progress) -> Iterator[Outcome]:
    """The result is stored, and its report written, by the time that the outcome is yielded."""
    config = loaded.config
    with tuned(spark), ExitStack() as until:
        require_hadoop(spark)
        progress("Reading")
        stored, report = None, None
        if config.report:
            report = named_file(spark, config.report, "report")
            report.check("report")
        if config.output:
            with explained("output"):
                stored = _open(spark, config)

        keys, period = config.labels.join_on if config.labels else [], Period.of(config, spark)
        reader = Reader(spark, loaded.variables, [*config.columns, *keys], config.amounts, until)
        table = reader.read(config.input, "input")
        baseline = reader.read(config.baseline, "baseline") if config.baseline else None
        with explained():
            if config.unique:
                check_unique(table, config.unique, config.input.table)
            if config.labels and config.label:
                outcomes = reader.read(config.labels, "labels")
                table = join_labels(table, outcomes, config.labels, config.label, config.columns, period, until)
            job = Job(config, loaded.public, period, loaded.variables)
            found = evaluate_tables(job, table, baseline, until, stored, progress)
        if stored:
            progress("Storing")
            _store(stored, found)
            stored = stored._replace(commits=stored.store.commits()) if found.mature[1:] else stored
        timeline = Timeline(found.tables, found.windows, until)
        if report:
            progress("Writing the report")
            history = stored and History(stored.store, stored.commits, found.mature[-1:], until)
            report.write(render_page(timeline.latest, history))
        moves = _moves(config, stored, timeline, max(found.stopping), until) if stored and found.stopping else None
        yield Outcome(timeline, not found.stopping, report, moves)


def _open(spark: SparkSession, config: Config) -> Stored:
    """All that can refuse the output before the passes."""
    store = open_store(spark, config)
    store.prepare([] if config.period else [config.run], config.has_summaries)
    check_not_a_window(store)
    commits = store.commits() if config.report or config.gates or config.period else {}
    if not config.period:
        check_against(config.gates, [config.run], mature(commits).keys() - {config.run})
    return Stored(store, commits, Windows(store, config.windows) if config.period or as_day(config.run) else None)


def _store(stored: Stored, found: Evaluated) -> None:
    """Windows go stale before their days change, and are rebuilt after."""
    kept = mature(stored.commits).keys() & set(found.pending)  # a pending run never replaces a mature one
    runs = [run for run in (*found.mature, *found.pending) if run not in kept]
    tables = found.tables | ({SUMMARIES: found.summaries} if found.summaries else {})
    if kept:
        tables = {name: table.where(run=runs) for name, table in tables.items()}
    if stored.windows:
        stored.windows.mark_stale(found.mature)
    stored.store.save(runs, _frames(tables))

    def save(length: str) -> None:
        assert stored.windows
        ends = [row["run"] for row in found.windows[length]["runs"].rows()]
        stored.windows.stores[length].save(ends, _frames(found.windows[length]), keep_old=False)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(save, found.windows))


def _frames(tables: Mapping[str, ResultTable]) -> dict[str, DataFrame]:
    return {name: table.frame for name, table in tables.items()}


def _moves(
    config: Config, stored: Stored, timeline: Timeline, run: str, until: ExitStack
) -> tuple[DataFrame, list[str]] | None:
    """Since the run that a failed gate names, or the latest earlier one that passed, or else the one before."""
    failed = [check["metric"] for check in timeline.checks if (check["run"], check["status"]) == (run, "fail")]
    history = History(stored.store, stored.commits, [run], until)
    named = [gate.against_run for gate in config.gates if gate.metric in failed and gate.against_run in history.others]
    references = [*named, *filter(history.may_have_passed, history.earlier), *history.earlier]
    if not (config.segments and failed and references):
        return None
    try:
        return compare_runs(stored.store, run, references[0], until), list(dict.fromkeys(failed))[:3]
    except DataError as error:  # a damaged earlier run must not hide the failed gate
        log.warning(str(error))
        return None
