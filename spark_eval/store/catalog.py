"""Results as catalog tables, partitioned by name and run: Parquet in a Hive metastore, Iceberg or Delta."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import partial
from itertools import takewhile
from urllib.parse import unquote

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from spark_eval.config import Output
from spark_eval.errors import ConfigError, first_line
from spark_eval.spark.failures import retried
from spark_eval.spark.files import check_folder, remove_folders
from spark_eval.spark.frames import ddl
from spark_eval.spark.paths import any_of, is_absolute, literal
from spark_eval.spark.reading import files_under
from spark_eval.spark.sql import quoted
from spark_eval.store.commit import BACKUPS, STORED, Snapshot, Store, not_ours, run_of
from spark_eval.store.folder import check_new_folder, partition, write_partition, write_runs
from spark_eval.summary.stored import SUMMARIES
from spark_eval.tables.schemas import ADDED, RUN

_MISSING = re.compile(
    r"TABLE_OR_VIEW_NOT_FOUND|SCHEMA_NOT_FOUND|PATH_DOES_NOT_EXIST|PATH_NOT_FOUND|DELTA_MISSING_DELTA"
)


def _string(value: str) -> str:
    """A string literal, for DDL that takes no expression. Every character that could mean something is escaped."""
    return "'" + re.sub(r"[^\w ./=%:\-\u0100-\U0010ffff]", lambda c: f"\\u{ord(c[0]):04x}", value) + "'"


class CatalogStore(Store):
    def __init__(self, spark: SparkSession, name: str, output: Output) -> None:
        super().__init__(spark, name)
        self._output, self._format, self._path = output, output.format, output.path
        if output.path and not is_absolute(output.path):
            raise ConfigError("output.path: over Spark Connect, a Delta folder needs an absolute path or a URL.")
        parts = re.findall(r"`((?:[^`]|``)+)`|([^.]+)", output.catalog_schema or "")
        self._schema = ".".join(quoted(plain or inner.replace("``", "`")) for inner, plain in parts)

    def _identifier(self, table: str) -> str:
        if self._path is None:
            return f"{self._schema}.{quoted(table)}"
        return "delta." + quoted(f"{self._path.rstrip('/')}/{table}")

    def _table(self, table: str) -> DataFrame | None:
        try:
            frame = self.spark.table(self._identifier(table))
            _ = frame.schema
        except AnalysisException as error:
            if _MISSING.search(str(error)):
                return None
            raise
        return frame

    def _details(self, table: str) -> tuple[dict[str, str], list[str]]:
        """The table's properties, and its partition columns."""
        rows = [row[:2] for row in self.spark.sql(f"DESCRIBE TABLE EXTENDED {self._identifier(table)}").collect()]
        names = [name for name, _ in rows]
        after = names[names.index("# col_name") + 1 :] if "# col_name" in names else []
        return dict(rows), list(takewhile(lambda name: name and not name.startswith("#"), after))

    def named(self, name: str) -> Store:
        return CatalogStore(self.spark, name, self._output)

    def names_under(self) -> set[str]:
        if self._table("runs") is None:
            return set()
        self.spark.catalog.refreshTable(self._identifier("runs"))
        names = self.spark.table(self._identifier("runs")).select("name")
        return {row[0] for row in names.where(F.col("name").startswith(f"{self.name}/")).distinct().collect()}

    def prepare(self, runs: Sequence[str], summaries: bool) -> None:
        held = self.holding(runs)
        for table in held:
            self._check_ours(table)
        if self._path and not held:
            if files := files_under(self.spark, f"{literal(self._path)}/{any_of(STORED)}"):
                if self._table("runs") is None:  # else another run is storing its first
                    raise not_ours(f"{self._path} is not a folder of Delta results: it holds {files[0]}")
            else:
                check_new_folder(self.spark, self._path)
        if self._path:
            check_folder(self.spark, self._path, list(STORED))
        for table in held & ADDED.keys():
            self._add_columns(table)
        # Making a table, or else writing no rows to it, shows that the catalog will take the results.
        rerun = "runs" in held and BACKUPS not in held and self.commits(runs or None)
        for table in {BACKUPS if rerun else "runs", *[SUMMARIES] * summaries} - held:
            try:
                retried(partial(self._created, table))
            except Exception as error:
                raise ConfigError(
                    f"output: cannot create {self._identifier(table)} as {self._format}: {first_line(error)}\n"
                    "Check the schema and the right to create tables in it. In Unity Catalog, give `format: delta`."
                ) from None
            self._check_ours(table)
        if self._format == "parquet":
            check_folder(self.spark, self._details("runs")[0]["Location"], [partition("name", self.name)])
        elif not self._path and "runs" in held:
            name = self._identifier("runs")
            retried(lambda: self.spark.table(name).limit(0).writeTo(name).append())

    def _check_ours(self, table: str) -> None:
        name, types = self._identifier(table), self._types(table)
        types = {column: STORED[table][column] for column in ADDED.get(table, ())} | types
        if wrong := [f"{column} {kind}" for column, kind in STORED[table].items() if types.get(column) != kind]:
            raise not_ours(f"{name} is not a table of results: it has no column {wrong[0]}")
        details, partitions = self._details(table)
        if (provider := details.get("Provider", "").lower()) != self._format:
            fix = [f"Set `format: {provider}`, or choose a new place"] * (provider in ("parquet", "iceberg", "delta"))
            raise not_ours(f"{name} is not stored as {self._format}", *fix)
        if self._format != "delta" and sorted(partitions) != list(RUN):
            raise not_ours(f"{name} is not partitioned by name and run")

    def _types(self, table: str) -> dict[str, str]:
        return {column.lower(): kind for column, kind in self.spark.table(self._identifier(table)).dtypes}

    def _add_columns(self, table: str) -> None:
        def missing() -> dict[str, str]:
            return {column: STORED[table][column] for column in ADDED[table] - self._types(table).keys()}

        if columns := missing():
            statement = f"ALTER TABLE {self._identifier(table)} ADD COLUMNS ({ddl(columns)})"
            try:
                self.spark.sql(statement)
            except Exception as error:
                self.spark.catalog.refreshTable(self._identifier(table))
                if missing():  # else another run has just added them
                    raise ConfigError(
                        f"output: this version needs a new column, but cannot add it: {first_line(error)}\n"
                        f"Have the table's owner run:\n  {statement}"
                    ) from None

    def holding(self, runs: Sequence[str]) -> set[str]:
        return {table for table in STORED if self._table(table) is not None}

    def replace(self, table: str, runs: Sequence[str], rows: DataFrame) -> None:
        name, target = self._identifier(table), retried(lambda: self._created(table))
        columns = (
            F.col(quoted(column)) if column.lower() in STORED[table] else F.lit(None).cast(kind).alias(column)
            for column, kind in target.dtypes
        )
        rows = rows.select(*columns)
        if self._format != "parquet":
            own = F.col("run").isin(*runs) if runs[1:] else F.col("run") == runs[0]
            retried(lambda: rows.writeTo(name).overwrite((F.col("name") == self.name) & own))
            return
        # INSERT OVERWRITE would share a temporary folder with every other run that is storing.
        folders = self._folders(table, runs)
        if (parent := folders[runs[0]].rpartition("/")[0]).endswith(f"/{partition('name', self.name)}"):
            write_runs(rows, parent, runs)
        else:  # partitioned by run first
            for run, folder in folders.items():
                write_partition(rows.where(F.col("run") == run), folder)
            parent = ""
        self._add(table, folders)
        if runs[1:] and parent:  # a call to the metastore for each run would be slow
            written = self._files(
                files_under(self.spark, f"{literal(parent)}/{any_of(partition('run', run) for run in runs)}")
            )
            seen = self._files(self.spark.table(name).inputFiles())
            self._point(table, {run: folder for run, folder in folders.items() if seen.get(run) != written.get(run)})
            self._drop(table, [run for run in runs if run not in written])  # other engines refuse a missing folder
        else:
            self._point(table, folders)

    def remove(self, table: str, runs: Sequence[str]) -> None:
        if self._format != "parquet":
            self.replace(table, runs, self.empty(table))
            return
        self._add(table, folders := self._folders(table, runs))
        self._point(table, folders)  # or dropping would delete the files of an old place
        self._drop(table, runs)
        remove_folders(self.spark, list(folders.values()))

    def _folders(self, table: str, runs: Sequence[str]) -> dict[str, str]:
        details, partitions = self._details(table)
        own = ({"name": partition("name", self.name), "run": partition("run", run)} for run in runs)
        return {
            run: "/".join([details["Location"], *(each[column] for column in partitions)])
            for run, each in zip(runs, own, strict=True)
        }

    def _spec(self, run: str) -> str:
        return f"PARTITION (name = {_string(self.name)}, run = {_string(run)})"

    def _add(self, table: str, folders: dict[str, str]) -> None:
        places = " ".join(f"{self._spec(run)} LOCATION {_string(folder)}" for run, folder in folders.items())
        self.spark.sql(f"ALTER TABLE {self._identifier(table)} ADD IF NOT EXISTS {places}")
        self.spark.catalog.refreshTable(self._identifier(table))

    def _point(self, table: str, folders: dict[str, str]) -> None:
        """A partition keeps the place that it had before the table moved."""
        for run, folder in folders.items():
            self.spark.sql(f"ALTER TABLE {self._identifier(table)} {self._spec(run)} SET LOCATION {_string(folder)}")
        self.spark.catalog.refreshTable(self._identifier(table))

    def _drop(self, table: str, runs: Sequence[str]) -> None:
        if runs:
            self.spark.sql(f"ALTER TABLE {self._identifier(table)} DROP IF EXISTS {', '.join(map(self._spec, runs))}")
            self.spark.catalog.refreshTable(self._identifier(table))

    def _files(self, uris: Iterable[str]) -> dict[str | None, set[str]]:
        """The names of this name's, by run."""
        found = defaultdict(set)
        for file in (each for each in map(unquote, uris) if f"/{partition('name', self.name)}/" in each):
            found[run_of(file)].add(file.rpartition("/")[2])
        return found

    def _created(self, table: str) -> DataFrame:
        if (existing := self._table(table)) is not None:
            return existing
        if self._path is None and not self.spark.catalog.databaseExists(self._schema):
            self.spark.sql(f"CREATE SCHEMA IF NOT EXISTS {self._schema}")
        name, columns = self._identifier(table), ddl(STORED[table])
        self.spark.sql(f"CREATE TABLE IF NOT EXISTS {name} ({columns}) USING {self._format} PARTITIONED BY (name, run)")
        return self.spark.table(name)

    def snapshot(self, table: str, runs: Collection[str] | None) -> Snapshot | None:
        if self._table(table) is None:
            return None
        name = self._identifier(table)
        if self._format != "delta":  # Spark remembers what other drivers have since replaced
            self.spark.catalog.refreshTable(name)
        if self._format == "parquet":
            rows = self._own(self.spark.table(name), table, runs)
            return Snapshot(rows, frozenset(rows.inputFiles()))  # which Spark remembers in turn
        latest = {
            "delta": f"DESCRIBE HISTORY {name} LIMIT 1",
            "iceberg": f"SELECT snapshot_id FROM {name}.refs WHERE name = 'main'",
        }
        for row in self.spark.sql(latest[self._format]).collect():
            return Snapshot(
                self._own(self.spark.sql(f"SELECT * FROM {name} VERSION AS OF {row[0]}"), table, runs), row[0]
            )
        return None

    def _own(self, rows: DataFrame, table: str, runs: Collection[str] | None) -> DataFrame:
        rows = rows.where((F.col("name") == self.name) & (F.lit(True) if runs is None else F.col("run").isin(*runs)))
        present = {column.lower() for column in rows.columns}
        return rows.selectExpr(
            *(
                f"{quoted(c) if c in present else f'CAST(NULL AS {kind})'} AS {quoted(c)}"
                for c, kind in STORED[table].items()
            )
        )
