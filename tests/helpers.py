import json
import math
import os
from pathlib import Path

import pytest

from spark_eval import evaluate

ROOT = Path(__file__).parents[1]
SAIL = os.environ.get("SPARK_EVAL_ENGINE") == "sail"
ROWS = """SELECT id, IF(id < 6, 'd1', 'd2') AS day, IF(id % 2 = 0, '[red]x', 'b\\u001b[2J') AS g, int(id % 3 = 0) AS y,
IF(id % 3 = 0, 0.75D, 0.25D) AS s FROM range(12)"""
# Quicker for thousands of tiny jobs. With only the first compiler, Java's cache of code would be 48 MB, and thrash.
JAVA_OPTIONS = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=512m -XX:+UseSerialGC -Xms1g -XX:MetaspaceSize=512m"
QUICK_SPARK = {
    "spark.driver.memory": "2g",
    "spark.driver.extraJavaOptions": JAVA_OPTIONS,
    "spark.sql.codegen.cache.maxEntries": "3000",
    "spark.sql.ui.explainMode": "simple",
    "spark.sql.ui.retainedExecutions": "100",
    "spark.python.sql.dataFrameDebugging.enabled": "false",
}
QUICK = {"task": "binary", "label": "y", "score": "s", "metrics": ["brier"], "gains": False}


def close(expected, rel=1e-9, abs=1e-12):
    return pytest.approx(expected, rel=rel, abs=abs)


def same(actual, expected, what="", **tolerance):
    """None and NaN both stand for an undefined reference value, which must be null."""
    if expected is None or math.isnan(expected):
        assert actual is None, what
    else:
        assert actual == close(expected, **tolerance), what


def key(row):
    """A row's segment: None for overall, the value for one column, else a tuple."""
    values = tuple(json.loads(row.segment).values())
    return None if not values else values[0] if len(values) == 1 else values


def by_segment(frame, model=None):
    found = {}
    for row in frame.collect():
        if model in (None, row.model):
            found.setdefault(key(row), []).append(row)
    return found


def metrics(result, model=None):
    """By segment, then by name."""
    return {k: {row.metric: row for row in rows} for k, rows in by_segment(result.metrics, model).items()}


def values(result, segment=None, model=None):
    return {name: row.value for name, row in metrics(result, model)[segment].items()}


def gains(result, model=None):
    return {k: sorted(rows, key=lambda row: row.bucket) for k, rows in by_segment(result.gains, model).items()}


def table(spark, schema, *columns):
    return spark.createDataFrame(list(zip(*columns, strict=True)), schema)


def binary(frame, **settings):
    return evaluate(frame, **({"task": "binary", "label": "y", "score": "s"} | settings))


def regression(frame, **settings):
    return evaluate(frame, **({"task": "regression", "label": "y", "prediction": "p"} | settings))


def write_config(folder, **config):
    """JSON is YAML."""
    path = Path(folder) / "config.yaml"
    path.write_text(json.dumps(config, default=str, indent=1))
    return path


def assert_same_tables(first, second):
    """Lists of rows as dicts, in any order."""

    def ordered(rows):
        exact = ("model", "segment", "metric", "rule", "bucket", "threshold", "class", "rank", "actual", "predicted")
        return sorted(rows, key=lambda row: [str(row.get(name)) for name in exact])

    assert len(first) == len(second) > 0
    for one, other in zip(ordered(first), ordered(second), strict=True):
        assert one == {name: close(v, abs=1e-10) if isinstance(v, float) else v for name, v in other.items()}


def rows_of(frame):
    return [row.asDict() for row in frame.drop("name", "run").collect()]


def scored(spark, rows=6_000):
    columns = ["id % 3 AS a", "id % 5 AS b", "id % 7 AS c", "int(cos(id * id) > 0.4) AS y"]
    return spark.range(0, rows, 1, 3).selectExpr("id", *columns, *(f"abs(sin(id * {i})) AS s{i}" for i in (1, 2, 3)))


def refused_on_sail(feature):
    """`tests/spark/test_sail.py` sees each such feature refused."""
    return pytest.mark.skipif(SAIL, reason=f"Sail refuses {feature}")
