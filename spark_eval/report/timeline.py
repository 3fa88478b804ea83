"""As much of a job's periods as a person can read."""

import json
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property

from spark_eval.report.excerpt import HEADLINES, Excerpt
from spark_eval.spark.result_table import ResultTable, Row

MOST_CHECKS = 100
_CHECK = ("run", "model", "segment_by", "segment", "metric", "rule", "window", "value", "status", "note")

Tables = Mapping[str, ResultTable]


def main_values(runs: Sequence[Row], metrics: ResultTable) -> list[Row]:
    """Each run's status, and its first model's rows and main metric."""
    names = ["rows", *{name for each in HEADLINES.values() for name in each}, "psi"]
    values: dict[str, dict[str, dict[str, Row]]] = {run["run"]: {} for run in runs}
    for row in metrics.where(run=list(values), segment_by=["overall"], metric=names).rows():
        values[row["run"]].setdefault(row["model"], {})[row["metric"]] = row
    found = []
    for run in runs:
        models = values[run["run"]]
        model = next(iter([*(json.loads(run["config"]).get("models") or ()), *models]), None)
        own = models.get(str(model), {})
        main = next((own[name] for name in (*HEADLINES[run["task"]], "psi") if name in own), {})
        rows = int(own["rows"]["value"]) if "rows" in own else None
        about = {"run": run["run"], "status": run["status"], "model": model, "rows": rows}
        found.append(about | {name: main.get(name) for name in ("metric", "value", "lower", "upper")})
    return found


class Timeline:
    def __init__(self, tables: Tables, windows: Mapping[str, Tables], until: ExitStack | None = None) -> None:
        self._tables, self._windows = tables, windows
        self.runs = tables["runs"].rows(None, "-run")  # the latest first
        self.last = next(run["run"] for run in self.runs if run["status"] != "pending")
        if self.runs[1:]:
            tables = {name: table.where(run=[self.last]) for name, table in tables.items()}
            tables = {name: table.computed(until) for name, table in tables.items()} if until else tables
        self.latest = Excerpt(tables)

    def periods(self, pending: int, mature: int) -> list[Row]:
        """The latest few of each kind."""
        waiting = [run for run in self.runs if run["status"] == "pending"]
        shown = waiting[:pending] + self.runs[len(waiting) :][:mature]
        return main_values(shown, self._tables["metrics"])

    def windows(self) -> dict[str, dict[tuple[str, str], Row]]:
        """The overall metrics of those that end on the latest mature run, by length, then model and name."""
        found = {
            length: each["metrics"].where(run=[self.last], segment_by=["overall"])
            for length, each in self._windows.items()
        }
        return {length: {(row["model"], row["metric"]): row for row in table.rows()} for length, table in found.items()}

    @cached_property
    def checks(self) -> list[Row]:
        """Those that failed and then those that warned, the latest first."""
        if "checks" not in self._tables:
            return []
        troubled = self._tables["checks"].where(status=["fail", "warn"])
        return [
            {name: row[name] for name in _CHECK}
            for row in troubled.rows(MOST_CHECKS, "status", "-run", "metric", "segment")
        ]
