"""The list of metrics, from their declarations."""

from typing import get_args

from rich.console import Console
from rich.table import Table

from spark_eval.metrics import METRICS
from spark_eval.metrics.declaration import Metric, Task

_HEADINGS = ("Metric", "Meaning", "Better", "Interval", "Needs")

_INTRO = """# Metrics

<!-- Written by `make docs` from the declarations in spark_eval/metrics. -->

Every value of a run is exact, and every mean is weighted. An undefined value is null, with its reason in `note`.
[Definitions](definitions.md) has the rules for ties, thresholds and left-out rows, and [Intervals](intervals.md) the
methods. "Paired" marks the metrics of the `comparisons` table.
"""


def _sections() -> dict[str, list[Metric]]:
    own = {task.capitalize(): [m for m in METRICS if m.tasks == (task,)] for task in get_args(Task)}
    return own | {"Several tasks": [metric for metric in METRICS if len(metric.tasks) > 1]}


def _cells(metric: Metric) -> tuple[str, ...]:
    interval = ", ".join(filter(None, [metric.interval, "paired" if metric.paired else None]))
    needs = ", ".join(
        filter(
            None,
            [
                metric.given,
                "listing in metrics" * (metric.listed == "on request"),
                "window" * (metric.listed == "in windows"),
            ],
        )
    )
    return metric.summary, {"zero": "near 0"}.get(str(metric.better), metric.better or ""), interval, needs


def print_metrics() -> None:
    console = Console()
    for title, metrics in _sections().items():
        table = Table(*_HEADINGS, title=title, title_justify="left", title_style="bold", box=None, pad_edge=False)
        table.columns[0].no_wrap = True
        for metric in metrics:
            table.add_row(metric.name, *_cells(metric))
        console.print(table, "")


def metrics_page() -> str:
    lines = [_INTRO]
    for title, metrics in _sections().items():
        lines += [f"## {title}\n", f"| {' | '.join(_HEADINGS)} |", "|---" * len(_HEADINGS) + "|"]
        lines += [*(f"| `{metric.name}` | {' | '.join(_cells(metric))} |" for metric in metrics), ""]
    return "\n".join(lines)
