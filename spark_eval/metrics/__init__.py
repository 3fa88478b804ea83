"""One declaration per metric. Importing this package loads NumPy and no Spark."""

from spark_eval.metrics import binary, common, multiclass, regression, windows
from spark_eval.metrics.declaration import Metric

METRICS: list[Metric] = [
    declared
    for module in (common, regression, binary, multiclass, windows)
    for declared in vars(module).values()
    if isinstance(declared, Metric)
]
NAMES = list(dict.fromkeys(metric.name for metric in METRICS))


def metrics_of(task: str) -> dict[str, Metric]:
    """A task's metrics: its own first, then those that every task has."""
    found = sorted((metric for metric in METRICS if task in metric.tasks), key=lambda metric: len(metric.tasks) > 1)
    return {metric.name: metric for metric in found}
