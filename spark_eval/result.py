"""What an evaluation returns."""

from collections.abc import Mapping
from contextlib import ExitStack
from html import escape
from pathlib import Path
from typing import Self

from pyspark.sql import DataFrame

from spark_eval.report.page import render_page
from spark_eval.report.terminal import print_summary
from spark_eval.report.timeline import Timeline
from spark_eval.spark.result_table import ResultTable


class Tables:
    """The result tables as Spark DataFrames. A table that was not produced is None. `windows` are by length."""

    def __init__(self, tables: Mapping[str, DataFrame], windows: Mapping[str, Tables] | None = None) -> None:
        self.tables, self.windows = dict(tables), dict(windows or {})
        self.metrics: DataFrame = tables["metrics"]
        self.runs: DataFrame = tables["runs"]
        self.gains: DataFrame | None = tables.get("gains")
        self.thresholds: DataFrame | None = tables.get("thresholds")
        self.calibration: DataFrame | None = tables.get("calibration")
        self.confusion: DataFrame | None = tables.get("confusion")
        self.classes: DataFrame | None = tables.get("classes")
        self.worst: DataFrame | None = tables.get("worst")
        self.comparisons: DataFrame | None = tables.get("comparisons")
        self.checks: DataFrame | None = tables.get("checks")

    def __getitem__(self, table: str) -> DataFrame:
        return self.tables[table]


class Result(Tables):
    """One job's tables. Close it, or use it in a `with` block, to drop what it has cached."""

    def __init__(
        self,
        tables: Mapping[str, ResultTable],
        passed: bool,
        cache: ExitStack,
        windows: Mapping[str, Result] | None = None,
    ) -> None:
        super().__init__({name: table.frame for name, table in tables.items()}, windows)
        self.passed, self._windows = passed, {length: each._held for length, each in (windows or {}).items()}
        self._held: Mapping[str, ResultTable] = tables
        self._cache = cache.pop_all()

    def show(self) -> None:
        """Print a summary: of the latest mature period, if there are several."""
        print_summary(Timeline(self._held, self._windows))

    def to_html(self, path: str | Path | None = None) -> str:
        """The report, as one page that needs nothing else. It is also saved, if a path is given."""
        page = render_page(Timeline(self._held, self._windows).latest)
        if path is not None:
            Path(path).write_text(page, encoding="utf-8")
        return page

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and scripts apart from the notebook's.
        style = "width: 100%; height: 900px; border: 0"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{escape(self.to_html())}"></iframe>'

    def close(self) -> None:
        self._cache.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
