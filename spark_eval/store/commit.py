"""Storing runs so that readers always find each whole.

A run's row in `runs` is its commit, and is written last. A rerun first copies the old run to `run_backups`, and only
then withdraws the old commit. So a run is in the tables if it has a commit, and else in its backup if it has one.
Every step touches only the runs that are being stored, and takes them all at once.
"""

import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple
from urllib.parse import unquote, unquote_plus

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from spark_eval.errors import ConfigError
from spark_eval.spark.failures import Raced, damaged_file, retried
from spark_eval.spark.frames import ddl, union
from spark_eval.spark.paths import from_uri, literal
from spark_eval.spark.reading import Prune, read_files
from spark_eval.spark.sql import lookup, quoted
from spark_eval.summary.stored import SUMMARIES, SUMMARY_COLUMNS
from spark_eval.tables.schemas import COLUMNS, RUN
from spark_eval.version import FORMAT_VERSION

BACKUPS = "run_backups"
OF_A_RUN = COLUMNS | {SUMMARIES: RUN | SUMMARY_COLUMNS}
STORED = OF_A_RUN | {BACKUPS: RUN | {"source": "string", "record": "string"}}  # a row of the table `source`, as JSON
_JSON = {"timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX"}


class Commit(NamedTuple):
    status: str | None = None
    finished: int = 0  # in microseconds; it tells a rerun from the run that it replaced
    first_stored: int | None = None
    in_backup: bool = False
    damage: str | None = None  # the file that keeps it from being read
    window: str | None = None
    summary: str | None = None  # what its summary was made under; of a window, the runs that it was made from

    @property
    def is_mature(self) -> bool:
        return self.status != "pending"


class Snapshot(NamedTuple):
    """A table as it is now. After a later write, `rows` stay the same or fail to be read."""

    rows: DataFrame
    version: frozenset[str] | int  # its files, or the number that its format gives it
    pruned: Callable[[Prune], DataFrame] | None = None  # where a filter on `rows` would not keep files from being read

    def without(self, runs: Collection[str]) -> DataFrame:
        def prune(rows: DataFrame) -> DataFrame:
            return rows.where(~F.col("run").isin(list(runs)))

        return self.rows if not runs else self.pruned(prune) if self.pruned else prune(self.rows)

    @property
    def files(self) -> Collection[str]:
        return self.version if isinstance(self.version, frozenset) else self.rows.inputFiles()


class Store(ABC):
    """The results of one name."""

    def __init__(self, spark: SparkSession, name: str) -> None:
        self.spark, self.name = spark, name
        self._known: dict[str, tuple[frozenset[str], Commit]] = {}  # by run: the files of a commit, and what they hold

    @abstractmethod
    def named(self, name: str) -> Store:
        """Another name's results in the same place."""

    @abstractmethod
    def names_under(self) -> set[str]:
        """The stored names that start with this one and a slash."""

    @abstractmethod
    def prepare(self, runs: Sequence[str], summaries: bool) -> None:
        """Raises ConfigError unless every place that the runs, and any summaries, go to is ours and can be written."""

    @abstractmethod
    def holding(self, runs: Sequence[str]) -> set[str]:
        """The tables that may hold rows of these runs."""

    @abstractmethod
    def replace(self, table: str, runs: Sequence[str], rows: DataFrame) -> None:
        """Make these the runs' rows in the table, and touch no other run."""

    @abstractmethod
    def remove(self, table: str, runs: Sequence[str]) -> None:
        """Their rows, and their partitions too."""

    @abstractmethod
    def snapshot(self, table: str, runs: Collection[str] | None) -> Snapshot | None:
        """The rows of these runs, or of all, committed or not. None if there is no such table."""

    def save(self, runs: Sequence[str], tables: Mapping[str, DataFrame], keep_old: bool = True) -> None:
        """Old runs that no reader may see need no backup."""
        held = self.holding(runs)
        old = self.commits(runs) if held & {"runs", BACKUPS} else {}
        if in_backup := {run: commit for run, commit in old.items() if commit.in_backup}:
            held |= self._pinned(OF_A_RUN, in_backup).keys()  # a write that was cut short may have left no file
        if keep_old and (committed := {run: commit for run, commit in old.items() if run not in in_backup}):
            self._back_up(committed, held)
            self._clear("runs", list(committed))
        for table in OF_A_RUN:
            if table != "runs" and table in tables:
                self.replace(table, runs, tables[table])
            elif table != "runs" and table in held:
                self._clear(table, runs)
        first = lookup("run", {run: f"{commit.first_stored}L" for run, commit in old.items() if commit.first_stored})
        first = f"coalesce(timestamp_micros(CAST({first} AS BIGINT)), finished_at)"
        self.replace("runs", runs, tables["runs"].withColumn("first_stored_at", F.expr(first)))
        if old and keep_old:
            self._clear(BACKUPS, list(old))

    def _clear(self, table: str, runs: Sequence[str]) -> None:
        self.replace(table, runs, self.empty(table))

    def _back_up(self, old: Mapping[str, Commit], held: set[str]) -> None:
        records = [
            rows.select(*RUN, F.lit(table).alias("source"), _as_record(table))
            for table, rows in self._pinned(held - {BACKUPS}, old).items()
        ]
        try:
            self.replace(BACKUPS, list(old), union(records))
        except Exception as error:
            if not (file := damaged_file(error)):
                raise
            broken = [run for run in old if run == run_of(file)] or list(old)
            self._clear(BACKUPS, broken)  # the old run is not whole, and the new one mends it
            if sound := {run: commit for run, commit in old.items() if run not in broken}:
                self._back_up(sound, held)

    def mark(self, runs: Sequence[str], status: str) -> None:
        """Changes their status. If it is cut short, they may be left with no commit."""
        if table := self.snapshot("runs", runs):
            marked = table.rows.withColumn("status", F.lit(status))
            records = marked.select(*RUN, F.lit("runs").alias("source"), _as_record("runs")).collect()
            self.replace("runs", runs, _restored(self.spark.createDataFrame(records, ddl(STORED[BACKUPS])), "runs"))

    def has_rows(self, run: str) -> bool:
        found = (self.snapshot(table, [run]) for table in self.holding([run]))
        return any(table and table.rows.limit(1).count() for table in found)

    def delete(self, runs: Sequence[str]) -> None:
        """Readers lose a run with its backup or its commit, so those go first."""
        held = self.holding(runs)
        for table in sorted(held, key=lambda table: (table != BACKUPS, table != "runs")):
            self.remove(table, runs)

    def commits(self, runs: Collection[str] | None = None) -> dict[str, Commit]:
        """Of these runs, or of all."""

        def read() -> dict[str, Commit]:
            first = self.snapshot("runs", runs)
            found = self._committed(first, runs) if first else {}
            if runs is not None and found.keys() == set(runs):
                return found
            if backups := self.snapshot(BACKUPS, runs):
                found |= self._commits(backups, list(found), in_backup=True)
            if first and isinstance(first.version, frozenset):
                found = self._emptied(first.version, found) | found
            # A rerun that ended between those two reads was in neither.
            last = self.snapshot("runs", runs)
            return (
                found | self._committed(last, runs) if last and (not first or last.version != first.version) else found
            )

        return retried(read)

    def _committed(self, table: Snapshot, runs: Collection[str] | None) -> dict[str, Commit]:
        """A rerun writes a file of another name, so no file needs reading twice."""
        files: dict[str, frozenset[str]] = defaultdict(frozenset)
        for uri in table.version if isinstance(table.version, frozenset) else ():
            files[run_of(unquote(uri)) or ""] |= {uri}
        if files and all(run in self._known and self._known[run][0] == own for run, own in files.items()):
            return {run: self._known[run][1] for run in files if runs is None or run in runs}
        found = self._commits(table, [])
        self._known |= {run: (files[run], commit) for run, commit in found.items() if run in files}
        return found

    def _commits(self, table: Snapshot, others: list[str], in_backup: bool = False) -> dict[str, Commit]:
        """Of all runs but the `others`."""
        rows = _restored(table.without(others), "runs") if in_backup else table.without(others)
        times = ("unix_micros(finished_at)", "unix_micros(coalesce(first_stored_at, finished_at))")
        try:
            found = rows.selectExpr("run", "format_version", "status", *times, "`window`", "summary").collect()
        except Exception as error:
            file = damaged_file(error)
            if not file or (run := run_of(file)) is None or run in others:
                raise
            return self._commits(table, [*others, run], in_backup) | {run: self._damaged(run, file)}
        if newer := [row.format_version for row in found if row.format_version > FORMAT_VERSION]:
            raise ConfigError(f"The stored results have format version {max(newer)}. Upgrade spark-eval to read them.")
        return {row.run: Commit(row.status, row[3], row[4], in_backup, None, *row[5:]) for row in found}

    def _emptied(self, files: Iterable[str], found: Collection[str]) -> dict[str, Commit]:
        """Spark skips a file of no bytes, so its run would pass for one that was never committed."""
        silent = {run: unquote(uri) for uri in files if (run := run_of(unquote(uri))) and run not in found}
        return {run: self._damaged(run, file) for run, file in silent.items() if columns_of(self.spark, file) is None}

    def _damaged(self, run: str, file: str) -> Commit:
        """Its metrics were written just before it, which keeps its place among the runs."""
        metrics = self.snapshot("metrics", [run])
        files = [from_uri(uri) for uri in metrics.files] if metrics else []
        if not files:
            return Commit(damage=file)
        written = read_files(self.spark, "binaryFile", files).frame.selectExpr("unix_micros(max(modificationTime))")
        return Commit(first_stored=written.collect()[0][0], damage=file)

    def read(self, tables: Iterable[str], commits: Mapping[str, Commit]) -> dict[str, DataFrame]:
        """Those of the tables that exist, with these runs whole: as committed, or as a rerun has since left them."""
        tables, wanted = list(tables), dict(commits)

        def read() -> dict[str, DataFrame]:
            found = self._pinned(tables, wanted)
            now = self.commits(list(wanted)) if wanted else {}
            if now != wanted:
                wanted.clear()
                wanted.update(now)
                raise Raced("A stored run keeps being replaced.")
            return found

        return retried(read)

    def _pinned(self, tables: Iterable[str], commits: Mapping[str, Commit]) -> dict[str, DataFrame]:
        in_backup = [run for run, commit in commits.items() if commit.in_backup]
        in_tables = [run for run in commits if run not in in_backup]
        backups = self.snapshot(BACKUPS, in_backup) if in_backup else None
        filled = {row.source for row in backups.rows.select("source").distinct().collect()} if backups else ()
        found = {}
        for table in tables:
            parts = [_restored(backups.rows, table)] if backups and table in filled else []
            if in_tables and (own := self.snapshot(table, in_tables)):
                parts.append(own.rows)
            if parts:
                found[table] = union(parts)
        return found

    def empty(self, table: str) -> DataFrame:
        columns = (f"CAST(NULL AS {kind}) AS {quoted(name)}" for name, kind in STORED[table].items())
        return self.spark.range(0, 0, 1, 1).selectExpr(*columns)


def _in_json(table: str) -> dict[str, str]:
    """The types. Sail would read a JSON number with its last digit off."""
    return {name: "string" if kind in ("double", "binary") else kind for name, kind in STORED[table].items()}


def _as_record(table: str) -> Column:
    def value(name: str, kind: str) -> Column:
        return F.base64(name) if STORED[table][name] == "binary" else F.col(quoted(name)).cast(kind)

    values = (value(name, kind).alias(name) for name, kind in _in_json(table).items())
    return F.to_json(F.struct(*values), _JSON).alias("record")


def _restored(backups: DataFrame, table: str) -> DataFrame:
    def value(name: str, kind: str) -> Column:
        stored = F.col(f"record.{quoted(name)}")
        return F.unbase64(stored) if kind == "binary" else stored.cast(kind)

    record = F.from_json("record", ddl(_in_json(table)), _JSON).alias("record")
    own = (value(name, kind).alias(name) for name, kind in STORED[table].items() if name not in RUN)
    return backups.where(F.col("source") == table).select(*RUN, record).select(*RUN, *own)


def columns_of(spark: SparkSession, file: str) -> list[str] | None:
    """Of a Parquet file. None if it is damaged."""
    try:
        return read_files(spark, "parquet", [literal(file)]).frame.columns
    except Exception as error:
        if damaged_file(error) or "UNABLE_TO_INFER_SCHEMA" in str(error):
            return None
        raise


def run_of(file: str) -> str | None:
    """The run that a stored file belongs to. Iceberg, whose files are under `data`, writes a space as a plus."""
    found = re.search(r"(/data)?/name=[^/]*/run=([^/]+)/[^/]+$", file)
    return found and (unquote_plus(found[2]) if found[1] else unquote(found[2], "latin-1"))


def not_ours(what: str, fix: str = "Choose a new place, or one that holds only results") -> ConfigError:
    return ConfigError(f"output: {what}. Nothing was changed. {fix}.")
