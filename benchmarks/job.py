"""The whole job: from a cold start, with late labels, beside many stored runs, and with many models.

python -m benchmarks.job [cold] [labels] [history] [models]
"""

import json
import os
import shutil
import subprocess
import sys
import time
from datetime import date, timedelta
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import spark_eval
from benchmarks import queries
from benchmarks.harness import (
    BINARY,
    DATA,
    ROWS,
    THREE_SLICINGS,
    answers,
    assert_equal,
    heading,
    in_turns,
    line,
    main_table,
    ours,
    probability,
    session,
    table,
    timed,
    warm,
)
from spark_eval.config import load_config
from spark_eval.job import run_job

BIN = Path(sys.executable).parent
SCRIPT = Path(__file__).parents[1] / "jobs" / "evaluate.py"
SHELL = {key: value for key, value in os.environ.items() if not key.startswith(("PYSPARK_", "SPARK_"))}
SHELL |= {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", "SPARK_LOCAL_IP": "127.0.0.1"}
BARE = """import sys
from pyspark.sql import SparkSession
spark = SparkSession.builder.config("spark.ui.enabled", "false").config("spark.driver.memory", "2g").getOrCreate()
spark.read.parquet(sys.argv[1]).groupBy("segment").avg("score").write.mode("overwrite").parquet("bare")
spark.stop()"""


def config(folder, path, stem="job", **more):
    settings = BINARY | {"name": "bench", "segments": THREE_SLICINGS, "input": {"path": path}} | more
    (file := folder / f"{stem}.yaml").write_text(json.dumps(settings, default=str))
    return file


def command(folder, *words, cache=DATA / "cache"):
    environment = SHELL | {"XDG_CACHE_HOME": str(cache)}
    return partial(subprocess.run, words, check=True, capture_output=True, cwd=folder, env=environment)


def until_archived(run):
    """A machine's second job starts the archive of Spark's classes."""
    while not list(DATA.glob("cache/*/*.tried")) + list(DATA.glob("cache/*/*.jsa")):
        run()
    for _ in range(300):
        if list(DATA.glob("cache/*/*.jsa")):
            return
        time.sleep(1)


def in_process(spark, file):
    with run_job(spark, load_config(file, {}), lambda step: None) as outcome:
        return {name: row["value"] for name, row in outcome.timeline.latest.metrics["score"].items()}


def compare(title, ours, other):
    line(title, f"{ours:.1f} s", f"{other:.1f} s", f"{ours / other:.2f}")


def cold(folder):
    spark = session()
    paths = {rows: main_table(spark, rows) for rows in (10_000, ROWS)}
    spark.stop()
    heading("From a cold start", "Ours", "Bare job", "Ratio")
    for rows, path in paths.items():
        gates = [{"metric": "auc", "min": 0.6, "segment_by": "day"}]
        file = config(folder, path, gates=gates, output={"path": f"out{rows}"}, report="report.html")
        run, bare = command(folder, "spark-eval", "run", file), command(folder, "python", "-c", BARE, path)
        until_archived(run)
        (seconds, _), (unit, _) = in_turns(run, bare, seconds=90)
        compare(f"`spark-eval run`, {rows:,} rows", seconds, unit)
        first = command(folder, "spark-eval", "run", file, cache=folder / f"cache{rows}")
        compare("The same, as a machine's first job", timed(first)[0], unit)
        compare(f"`spark-submit`, {rows:,} rows", timed(command(folder, "spark-submit", SCRIPT, file))[0], unit)
    line("`spark-eval check`", f"{timed(command(folder, 'spark-eval', 'check', file))[0]:.1f} s", "", "")


def _apart(spark, rows):
    """Scores, labels in another order, and the positive labels alone."""
    paths = [DATA / f"{name}-{rows}" for name in ("scores", "labels", "events")]
    if not (paths[-1] / "_SUCCESS").exists():
        whole = spark.read.parquet(main_table(spark, rows)).selectExpr("*", "xxhash64(score, actual) AS id")
        labels = whole.select("id", "label").repartition(10, "id")
        frames = whole.select("id", "score", *THREE_SLICINGS), labels, labels.where("label = 1")
        for frame, path in zip(frames, paths, strict=True):
            frame.write.mode("overwrite").parquet(str(path))
    return list(map(str, paths))


def labels(folder):
    spark = session(memory="6g")

    def sides(rows):
        scores, every, events = _apart(spark, rows)
        yield partial(in_process, spark, config(folder, main_table(spark, rows), f"joined{rows}"))
        for i, (path, more) in enumerate(((every, {}), (events, {"unmatched": {"label": 0}}))):
            file = config(folder, scores, f"late{i}{rows}", labels={"path": path, "join_on": "id"} | more)
            yield partial(in_process, spark, file)
            joined = spark.read.parquet(scores).join(spark.read.parquet(path), "id", "left").drop("id")
            yield joined.write.format("noop").mode("overwrite").save

    for side in sides(ROWS // 50):
        warm(side, 8)
    (base, expected), *found = in_turns(*sides(ROWS), seconds=25, most=2)
    heading("`labels`", "Adds", "A plain join", "Ratio")
    for title, (seconds, values), (plain, _) in zip(
        ("A label for each row", "Events only"), found[::2], found[1::2], strict=True
    ):
        assert_equal(values, expected)
        compare(title, seconds - base, plain)
    spark.stop()


def _copies(folder, output, name, count):
    """The stored run, again as each of the days before it."""
    for stored in (folder / "seed").glob("*/name=bench/run=*"):
        for day in range(1, count + 1):
            run = date(2027, 1, 1) - timedelta(day)
            shutil.copytree(stored, folder / output / stored.parts[-3] / f"name={name}" / f"run={run}")


def history(folder):
    spark = session()
    path = main_table(spark, 10_000)
    settings = {"gates": [{"metric": "auc", "max_drop": 0.01}], "report": folder / "report.html", "run": "2027-01-01"}
    in_process(spark, config(folder, path, output={"path": folder / "seed"}, **settings))
    files = [config(folder, path, f"job{n}", output={"path": folder / f"out{n}"}, **settings) for n in (400, 4)]
    for count in (400, 4):
        _copies(folder, f"out{count}", "bench", count)
        _copies(folder, f"out{count}", "few", 4)

    def afresh(job):
        """As a new run each time, not a rerun."""
        for stored in folder.glob("out*/*/*/run=2027-01-01"):
            shutil.rmtree(stored)
        return job()

    def load(count):
        stored = spark_eval.load(
            spark, config(folder, path, "few", name="few", output={"path": folder / f"out{count}"})
        )
        return stored.metrics.count()

    heading("Stored runs", "Beside 400", "Beside 4", "Ratio")
    for title, sides in {
        "A job with `max_drop` and a report, in a warm session": [
            partial(afresh, partial(in_process, spark, file)) for file in files
        ],
        "`load`, where they have another name": [partial(load, 400), partial(load, 4)],
    }.items():
        for side in sides:
            warm(side, 6)
        (many, found), (few, expected) = in_turns(*sides, most=5)
        assert found == expected
        compare(title, many, few)
    spark.stop()
    runs = [partial(afresh, command(folder, "spark-eval", "run", file)) for file in files]
    until_archived(runs[1])
    (many, _), (few, _) = in_turns(*runs, most=2)
    compare("That job from a cold start", many, few)


def models(folder):
    spark = session(memory="6g")
    columns = {f"m{i}": probability(f"z + 0.2 * randn({1900 + 100 * i})") for i in range(48)}

    def side(count, rows):
        settings = {"task": "binary", "label": "label", "models": {f"m{i}": {"score": f"m{i}"} for i in range(count)}}
        return partial(ours, spark, table(spark, "models", columns, rows), segments=THREE_SLICINGS, **settings)

    rows = ROWS // 20
    for count in (48, 12):
        warm(side(count, rows // 5), 15)
    (many, tables), (few, _) = in_turns(side(48, rows), side(12, rows), seconds=20)
    expected = queries.auc_answers(queries.duck(table(spark, "models", columns, rows)), THREE_SLICINGS, score="m47")
    assert_equal(answers(tables, "m47"), expected)
    heading("Models", "48", "12", "Ratio")
    compare(f"The scorecard with paired tests, {rows:,} rows", many, few)
    spark.stop()


if __name__ == "__main__":
    parts = {"cold": cold, "history": history, "labels": labels, "models": models}
    if len(sys.argv) == 2:
        with TemporaryDirectory() as temporary:
            parts[sys.argv[1]](Path(temporary))
    else:  # each needs a JVM of its own
        for part in sys.argv[1:] or parts:
            subprocess.run([sys.executable, "-m", "benchmarks.job", part], check=True)
