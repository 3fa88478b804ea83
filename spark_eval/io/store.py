"""Storing runs. A run's row in `runs` is its commit: it goes first and comes back last."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from spark_eval.errors import ConfigError
from spark_eval.tables.schemas import COLUMNS
from spark_eval.version import FORMAT_VERSION


class Store(ABC):
    """The results of one name."""

    def __init__(self, spark: SparkSession, name: str) -> None:
        self.spark, self.name = spark, name

    @abstractmethod
    def holding(self, run: str) -> set[str]:
        """The tables that may hold rows of this run. Raises ConfigError if any place to write is not ours."""

    @abstractmethod
    def replace(self, table: str, run: str, rows: DataFrame) -> None:
        """Make these the run's rows in the table, and touch no other run."""

    @abstractmethod
    def read(self, table: str) -> DataFrame | None:
        """Committed or not; None if there is no such table."""

    def save(self, run: str, tables: Mapping[str, DataFrame]) -> None:
        held = self.holding(run)
        if "runs" in held:
            self.replace("runs", run, self.empty("runs"))
        for table in COLUMNS:
            if table != "runs" and (table in tables or table in held):
                self.replace(table, run, tables[table] if table in tables else self.empty(table))
        self.replace("runs", run, tables["runs"])

    def statuses(self) -> dict[str, str]:
        """Of the committed runs."""
        runs = self.read("runs")
        rows = [] if runs is None else runs.select("run", "status", "format_version").collect()
        if newer := [row.format_version for row in rows if row.format_version > FORMAT_VERSION]:
            raise ConfigError(f"The stored results have format version {max(newer)}. Upgrade spark-eval to read them.")
        return {row.run: row.status for row in rows}

    def committed(self, table: str, runs: list[str]) -> DataFrame | None:
        rows = self.read(table)
        return None if rows is None else rows.where(F.col("run").isin(runs))

    def load(self, runs: list[str]) -> dict[str, DataFrame]:
        found = {table: rows for table in COLUMNS if (rows := self.committed(table, runs)) is not None}
        return {table: self.empty(table) for table in ("metrics", "runs")} | found

    def empty(self, table: str) -> DataFrame:
        columns = (f"CAST(NULL AS {kind}) AS `{name}`" for name, kind in COLUMNS[table].items())
        return self.spark.range(0, 0, 1, 1).selectExpr(*columns)


def not_ours(what: str) -> ConfigError:
    return ConfigError(f"output: {what}. Nothing was changed. Choose a new place, or one that holds only results.")
