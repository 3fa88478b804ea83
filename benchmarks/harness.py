"""What the benchmarks share: a Spark with default settings, generated tables, and timing."""

import os
import sys
import time
from pathlib import Path

import numpy as np
from pyspark.sql import SparkSession

from spark_eval import evaluate

DATA = Path(os.environ.get("BENCH_DATA", Path(__file__).parents[1] / ".cache" / "bench"))
ROWS = int(os.environ.get("BENCH_ROWS", 20_000_000))
THREE_SLICINGS = ["segment", "day"]
BINARY = {"task": "binary", "label": "label", "score": "score"}
REGRESSION = {"task": "regression", "label": "actual", "prediction": "forecast"}


def session(cores=2, memory="2g", **settings):
    os.environ["PYSPARK_PYTHON"] = sys.executable
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    settings = {
        "spark.driver.memory": memory,
        "spark.log.level": "OFF",
        "spark.ui.showConsoleProgress": "false",
    } | settings
    return SparkSession.builder.master(f"local[{cores}]").config(map=settings).getOrCreate()


def probability(margin):
    return f"1 / (1 + exp(2.4 - ({margin})))"


# 10 day partitions, 20 segments of Zipf sizes, 12% positives and distinct scores.
COLUMNS = {
    "segment": "concat('s', int(pow(21, rand(100))))",
    "label": f"int(luck < {probability('z')})",
    "score": probability("z"),
}


def table(spark, name, columns, rows=ROWS, sort=None):
    """The path of a Parquet table, written on first use."""
    path = DATA / f"{name}-{rows}"
    if not (path / "_SUCCESS").exists():
        day = f"date_add(DATE'2026-12-01', int(id * 10 DIV {rows})) AS day"
        seeds = spark.range(0, rows, 1, max(10, rows // 4_000_000)).selectExpr(
            day, "randn(200) AS z", "rand(300) AS luck"
        )
        frame = seeds.selectExpr("day", *(f"{sql} AS {column}" for column, sql in (COLUMNS | columns).items()))
        frame = frame.repartitionByRange(10, sort).sortWithinPartitions(sort) if sort else frame
        frame.write.mode("overwrite").partitionBy([] if sort else ["day"]).parquet(str(path))
    return str(path)


def main_table(spark, rows=ROWS):
    more = {"actual": "100 + 20 * z + 10 * randn(400)", "forecast": "100 + 20 * z"}
    return table(spark, "main", more | {"challenger": probability("z + 0.3 * randn(500)")}, rows)


def ours(spark, path, **settings):
    """Evaluate and fetch every table."""
    with evaluate(spark.read.parquet(path), **settings) as result:
        return {name: frame.toArrow() for name, frame in result.tables.items()}


def warm(work, seconds=0):
    """Run it once, and on until the time is up. Spark's planner takes many queries to be compiled."""
    end = time.perf_counter() + seconds
    work()
    while time.perf_counter() < end:
        work()


def timed(work, repeats=1):
    """The median time, and the answer."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        answer = work()
        times.append(time.perf_counter() - started)
    return float(np.median(times)), answer


def in_turns(*works, seconds=30, most=3):
    """Each one's median time and answer. They take turns; one drops out once it has used up its seconds."""
    times, found = [[] for _ in works], [None] * len(works)
    for _ in range(most):
        for i, work in enumerate(works):
            if sum(times[i]) < seconds:
                spent, found[i] = timed(work)
                times[i].append(spent)
    return [(float(np.median(each)), answer) for each, answer in zip(times, found, strict=True)]


def answers(tables, model=None):
    """As {(slicing, segment's value, name): number}; a decile's positives are named by its number."""
    found = {}
    for name, key, values in (("metrics", "metric", ("value", "lower", "upper")), ("gains", "bucket", ("positives",))):
        if name in tables:
            rows = tables[name].select(["model", "segment_by", "segment", key, *values]).to_pandas()
            rows = rows[rows.model == model] if model else rows
            segments = rows.segment.str.extract(r':"(.*)"}$')[0].fillna("")
            for value in values:
                names = rows[key].astype(str) + ("" if value == values[0] else f" {value}")
                found |= dict(zip(zip(rows.segment_by, segments, names, strict=True), rows[value], strict=True))
    return found


def assert_equal(found, expected):
    assert expected, "the reference gave nothing"
    ours, theirs = np.array([found[key] for key in expected], float), np.array(list(expected.values()), float)
    np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-12)


def line(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*cells):
    print()
    line(*cells)
    print("|---" * len(cells) + "|")
