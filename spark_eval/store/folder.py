"""Results as Parquet files in PATH/table/name=.../run=.../.

A lone run is written straight into its own folders, and several through a staging folder of the job's own. So
concurrent jobs share no temporary folder.
"""

import re
from collections.abc import Collection, Sequence
from urllib.parse import unquote

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from spark_eval.spark.failures import retried
from spark_eval.spark.files import check_folder, remove_folders
from spark_eval.spark.frames import ddl
from spark_eval.spark.paths import any_of, from_uri, literal
from spark_eval.spark.reading import files_under, read_files, table_format, write_parquet, write_partitions
from spark_eval.spark.settings import FEW_LISTING_TASKS, tuned
from spark_eval.spark.sql import quoted, text
from spark_eval.store.commit import STORED, Commit, Snapshot, Store, columns_of, not_ours
from spark_eval.tables.schemas import ADDED, RUN

_OURS = re.compile(rf"/({'|'.join(STORED)})/name=[^/]+/run=[^/]+/[^/]+\.parquet$")
_TABLES = any_of(STORED)
_NOT_A_NAME = "{[^n]*,n[^a]*,na[^m]*,nam[^e]*,name[^=]*}"  # a glob has no other way to say so


def partition(column: str, value: str) -> str:
    """A folder name that Spark reads back as the value."""
    # Spark would take 007 or 1.10 for a number, unless its first character is escaped too.
    numeric = re.fullmatch(r"(?i)[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?[df]?|nan|infinity|__hive_\w*", value)
    first = "^.|" if numeric and not re.fullmatch(r"[1-9]\d{0,14}", value) else ""
    return f"{column}=" + re.sub(first + r"[^A-Za-z0-9_.\-\u0100-\U0010ffff]", lambda c: f"%{ord(c[0]):02X}", value)


def write_partition(rows: DataFrame, folder: str) -> None:
    write_parquet(rows.drop(*RUN), folder)


def write_runs(rows: DataFrame, folder: str, runs: Sequence[str]) -> None:
    """In place of these runs' partitions of the folder. Several runs are days, whose names need no escaping."""
    folders = {run: f"{folder}/{partition('run', run)}" for run in runs}
    if len(runs) > 1:
        remove_folders(rows.sparkSession, list(folders.values()))  # a run may have no rows now
        if write_partitions(rows.drop("name"), folder, "run", len(runs)):
            return
    for run, own in folders.items():
        write_partition(rows.where(F.col("run") == run) if len(runs) > 1 else rows, own)


def check_new_folder(spark: SparkSession, path: str) -> None:
    """Before a folder holds results, it may hold only what a job leaves beside them: reports and verdicts."""
    others = [uri for uri in retried(lambda: files_under(spark, literal(path))) if not uri.endswith(".html")]
    if not others or any(_OURS.search(unquote(uri)) for uri in others):  # as when another run is storing its first
        return
    files = read_files(spark, "binaryFile", [from_uri(uri) for uri in others[:100]]).frame
    verdicts = files.where("length < 1e6").where("startswith(CAST(content AS STRING), '{\"exit_code\"')")
    known = {unquote(row.path).rpartition("/")[2] for row in verdicts.select("path").collect()}
    if foreign := [file for file in map(unquote, others[:100]) if file.rpartition("/")[2] not in known]:
        raise not_ours(f"{path} is not a folder of results: it holds {foreign[0]}")


class FolderStore(Store):
    def __init__(self, spark: SparkSession, name: str, path: str) -> None:
        super().__init__(spark, name)
        self._path, self._name = path.rstrip("/"), partition("name", name)

    def _listed(self, glob: str) -> list[str]:
        with tuned(self.spark, FEW_LISTING_TASKS):
            return [unquote(uri) for uri in retried(lambda: files_under(self.spark, f"{literal(self._path)}/{glob}"))]

    def named(self, name: str) -> Store:
        return FolderStore(self.spark, name, self._path)

    def names_under(self) -> set[str]:
        files = self._listed(f"runs/{partition('name', self.name + '/')}*")
        return {
            unquote(found[1], "latin-1")
            for file in files
            if (found := re.search("/name=([^/]+)/run=[^/]+/[^/]+$", file))
        }

    def _files(self, runs: Sequence[str]) -> list[str]:
        return self._listed(f"{_TABLES}/{self._name}/{any_of(partition('run', run) for run in runs)}") if runs else []

    def _by_table(self, files: list[str]) -> dict[str, str]:
        """A file of each."""
        by_table = {}
        for file in files:
            if not (found := _OURS.search(file)):
                raise not_ours(f"{self._path} is not a folder of results: it holds {file}")
            by_table[found[1]] = file
        return by_table

    def _check_format(self, tables: str) -> None:
        if found := table_format(self.spark, [f"{literal(self._path)}/{tables}"]):
            fix = "Add `format: delta` to use them, or choose a new place" if found == "delta" else "Choose a new place"
            raise not_ours(f"{self._path} holds {found.capitalize()} tables", fix)

    def prepare(self, runs: Sequence[str], summaries: bool) -> None:
        self._check_format(_TABLES)
        by_table = self._by_table([*self._listed(f"{_TABLES}/{_NOT_A_NAME}"), *self._files(runs)])
        for table, file in by_table.items():
            self._check_columns(table, file)
        if not (by_table or self._listed(f"runs/{self._name}")):
            check_new_folder(self.spark, self._path)
        folders = [partition("run", run) for run in runs] or [""]
        check_folder(self.spark, self._path, [f"{table}/{self._name}/{own}" for table in STORED for own in folders])

    def _check_columns(self, table: str, file: str) -> None:
        columns = columns_of(self.spark, file)  # this run is about to mend a damaged one
        if columns is not None and not STORED[table].keys() - RUN - ADDED.get(table, set()) <= set(columns):
            raise not_ours(f"{file} does not have the columns of the {table} table")

    def holding(self, runs: Sequence[str]) -> set[str]:
        return set(self._by_table(self._files(runs)))

    def replace(self, table: str, runs: Sequence[str], rows: DataFrame) -> None:
        write_runs(rows, f"{self._path}/{table}/{self._name}", runs)

    def remove(self, table: str, runs: Sequence[str]) -> None:
        folders = [f"{self._path}/{table}/{self._name}/{partition('run', run)}" for run in runs]
        remove_folders(self.spark, folders)

    def commits(self, runs: Collection[str] | None = None) -> dict[str, Commit]:
        if runs is None:
            self._check_format("runs")  # Delta's old files would read as runs twice over
        return super().commits(runs)

    def snapshot(self, table: str, runs: Collection[str] | None) -> Snapshot | None:
        folder, columns = f"{self._path}/{table}/{self._name}", dict(list(STORED[table].items())[1:])
        glob = literal(folder) + ("" if runs is None else "/" + any_of(partition("run", run) for run in runs))
        try:
            with tuned(self.spark, FEW_LISTING_TASKS):
                stored = read_files(self.spark, "parquet", [glob], {"basePath": folder}, ddl(columns), pinned=True)
            files = frozenset(stored.uris())
        except AnalysisException as error:
            if "PATH_NOT_FOUND" in str(error):
                return None
            raise
        named = (f"{text(self.name)} AS name", *map(quoted, columns))
        return Snapshot(stored.frame.selectExpr(*named), files, lambda prune: stored.placed(prune).selectExpr(*named))
