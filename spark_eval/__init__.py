"""Exact model evaluation on Spark."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from spark_eval.errors import ConfigError, DataError
from spark_eval.version import __version__

if TYPE_CHECKING:
    from spark_eval.evaluation import evaluate
    from spark_eval.result import Result
    from spark_eval.stored import compare, load

__all__ = ["ConfigError", "DataError", "Result", "__version__", "compare", "evaluate", "load"]

# Imported on first use, so that `spark-eval check` and Airflow's DAG parser never load Spark.
_LAZY = {"evaluate": "evaluation", "load": "stored", "compare": "stored", "Result": "result"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
