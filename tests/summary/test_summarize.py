"""What a run costs, and what it leaves behind."""

import gc
import json
import os
import re
import tempfile
import threading
import urllib.request
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pyspark.errors import AnalysisException
from pyspark.sql import functions as F

from spark_eval import DataError, evaluate
from spark_eval.rows.segments import Slicings
from spark_eval.spark.tasks import task_keys
from spark_eval.summary import sums
from spark_eval.tables import curve_tables
from tests.helpers import ROOT, SAIL, assert_same_tables, binary, close, regression, rows_of, scored


@pytest.fixture
def scans(spark, reads):
    """How many times the input's rows are read, the fetching of every table included."""
    counted, seen = reads

    def of(run):
        before = seen()
        with run(scored(spark).where(counted)) as result:
            for frame in result.tables.values():
                frame.collect()
        return (seen() - before) / 6_000

    return of


MODELS = {"score": None, "models": {f"m{i}": {"score": f"s{i}"} for i in (1, 2, 3)}}
EVERYTHING = MODELS | {"segments": ["a", "b", ["a", "b", "c"]], "campaign": {"budget": 9, "cost": 1, "value": 2}}
RUNS = {
    "Sums alone, with no segments": lambda frame: regression(frame, prediction="s1"),
    "Sums by segment": lambda frame: regression(frame, prediction="s1", segments=["a"]),
    "Ranks, with no segments": lambda frame: binary(frame, score="s1", metrics=["auc"], gains=False),
    "Ranks by segment, with any number of metrics, slicings and models": lambda frame: binary(frame, **EVERYTHING),
}


@pytest.mark.parametrize("run", RUNS)
def test_the_input_is_scanned_as_often_as_the_docs_say(scans, request, run):
    row = re.search(rf"\| {run} \| (\d) \| (\d) \|", (ROOT / "docs" / "architecture.md").read_text())
    small = scans(RUNS[run])
    request.getfixturevalue("at_scale")
    assert (scans(RUNS[run]), small) == (int(row[1]), int(row[2]))


def test_what_adds_a_scan(scans):
    assert scans(lambda frame: binary(frame, score="s1", metrics=["log_loss", "f1"], gains=False)) == 1
    assert scans(lambda frame: regression(frame, prediction="s1", segments=["a"], worst={})) == 3 + 1
    assert scans(lambda frame: regression(frame.withColumn("y", frame.s2 + 1e6), prediction="s1")) == 1 + 1


def test_a_join_with_labels_reads_the_predictions_once(spark, job, reads):
    counted, seen = reads
    scored(spark, 500).drop("y").where(counted).createOrReplaceTempView("counted_rows")
    labels = {"sql": "SELECT id, id % 2 AS y FROM range(500)", "join_on": "id"}
    done = job(
        input={"sql": "SELECT * FROM counted_rows"},
        labels=labels,
        score="s1",
        metrics=["auc"],
        segments=["a"],
        output=None,
    )
    spark.catalog.dropTempView("counted_rows")
    assert (done.code, seen()) == (0, 500)


def test_no_window_gets_more_than_a_sliver_of_a_large_table(request, spark, monkeypatch):
    if SAIL:  # which keeps no record of its queries
        sizes, curve = [], curve_tables.curve
        monkeypatch.setattr(curve_tables, "curve", lambda packed: sizes.append(curve(packed).count()) or curve(packed))
        binary(scored(spark, 400_000), score="s1", segments=["a"])
        assert 400 <= max(sizes) <= 4 * 130
        return
    context = request.getfixturevalue("classic").sparkContext
    api = f"{context.uiWebUrl}/api/v1/applications/{context.applicationId}/sql?details=true&length=100000"
    context.setJobDescription("windows")
    with binary(scored(spark, 400_000), score="s1", segments=["a"]) as result:
        for frame in result.tables.values():
            frame.collect()
    context.setJobDescription(None)
    context._jsc.sc().listenerBus().waitUntilEmpty()
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(api) as response:
        queries = [query for query in json.load(response) if query["description"] == "windows"]
    windowed = [query for query in queries if any(node["nodeName"] == "Window" for node in query["nodes"])]
    counts = [
        int(metric["value"].replace(",", ""))
        for query in windowed
        for node in query["nodes"]
        for metric in node["metrics"]
        if metric["name"] == "number of output rows"
    ]
    assert counts and 400 <= max(counts) <= 4 * 130  # four curves, with a block for each threshold and bin


def test_an_input_partitioned_by_the_segment_is_still_summed_in_parallel(request, spark, monkeypatch):
    frame = scored(spark).repartition(7, "c")
    if SAIL:
        plans, collect = [], sums.collect
        monkeypatch.setattr(sums, "collect", lambda rows: plans.append(rows._explain_string()) or collect(rows))
        regression(frame, prediction="s1", segments=["c"])
        assert (
            re.search(r"(?s)partitioning=Hash\(\S+ 7\)", plans[0])
            and "Coalesce" not in plans[0].rpartition("AggregateExec")[2]
        )
        return
    context = request.getfixturevalue("classic").sparkContext
    context.setJobGroup("partitioned", "")
    regression(frame, prediction="s1", segments=["c"])
    context.setLocalProperty("spark.jobGroup.id", None)
    context._jsc.sc().listenerBus().waitUntilEmpty()
    tracker = context.statusTracker()
    stages = {stage for job in tracker.getJobIdsForGroup("partitioned") for stage in tracker.getJobInfo(job).stageIds}
    known = filter(None, map(tracker.getStageInfo, sorted(stages)))  # a long session forgets skipped stages first
    ran = [info.numCompletedTasks for info in known if info.numCompletedTasks]
    assert ran[-2:] == [7, 1]


def test_each_task_has_a_key(spark):
    keys = task_keys(spark, 37).tolist()
    frame = spark.createDataFrame([(key,) for key in keys], "task int").repartition(len(keys), "task")
    found = dict(frame.selectExpr("task", "spark_partition_id() AS partition").collect())
    assert [found[key] for key in keys] == list(range(min(os.cpu_count(), 8) if SAIL else 37))


@pytest.mark.parametrize("driver_segments", [0, 100])
def test_input_that_changes_between_passes_fails(spark, resize, driver_segments):
    resize(driver_segments=driver_segments)
    changing = scored(spark, 300).withColumn(
        "s", F.udf(lambda _: float(np.random.default_rng().random()), "double")("id")
    )
    with pytest.raises(DataError, match="changed between two passes"):
        binary(changing)


@pytest.mark.parametrize(
    ("path", "with_baseline"), [(None, False), ("at_scale", False), ("riding", False), (None, True)]
)
def test_a_row_that_moves_to_another_segment_fails(spark, tmp_path, request, path, with_baseline):
    def move(segment, row):
        """Each time that it is read, it is in the next segment."""
        if row != 7:
            return segment
        with open(tmp_path / "seen", "a") as file:
            file.write("x")
            return file.tell() % 3

    if path:
        request.getfixturevalue(path)
    changing = scored(spark, 3_000).withColumn("a", F.udf(move, "long")("a", "id"))
    with pytest.raises(DataError, match="changed between two passes"):
        binary(changing, score="s1", segments=["a"], baseline=scored(spark, 100) if with_baseline else None)


@pytest.mark.parametrize("column", ["w", "s1", "y"])
def test_the_least_change_to_one_weighted_row_fails(spark, tmp_path, column):
    def flip(value, row):
        """In the second pass, one row differs: in its last digit, where it has one."""
        seen = tmp_path / "seen"
        if row != 7:
            return value
        if not seen.exists():
            seen.touch()
            return value
        return float(np.nextafter(value, 9)) if column in ("w", "s1") else 1 - value

    frame = scored(spark, 300).selectExpr("id", "s1", "double(y) AS y", "0.1D AS w")
    changing = frame.withColumn(column, F.udf(flip, "double").asNondeterministic()(column, "id"))
    with pytest.raises(DataError, match="changed between two passes"):
        binary(changing, score="s1", weight="w")


def test_a_sum_of_doubles_is_computed_once_and_so_never_changes(spark):
    noise = F.udf(lambda: float(np.random.default_rng().random()) * 1e-15, "double").asNondeterministic()
    totals = scored(spark, 300).withColumn("p", F.col("s1") + noise()).groupBy("c").agg(F.sum("y"), F.sum("p"))
    with regression(totals.toDF("c", "y", "p"), gains=True) as result:
        assert result.gains.count() == 7


def test_labels_that_cancel_within_a_tie_are_not_taken_for_a_change(spark):
    half = np.random.default_rng(0).normal(size=500)
    result = regression(pd.DataFrame({"y": np.append(half, -half), "p": 0.0}), gains={"groups": 2})
    assert [(row.size, row.positives) for row in result.gains.collect()] == [(500, close(0))] * 2


def test_segments_with_one_id_are_refused(spark, monkeypatch):
    monkeypatch.setattr(Slicings, "id", lambda self, slicing, **_: f"{slicing}L")
    with pytest.raises(DataError, match="same 64-bit hash"):
        regression(scored(spark, 100), prediction="s1", segments=["a"])


def _traces(spark):
    if SAIL:
        return spark.conf.getAll, spark.catalog.listTables(), list(Path(tempfile.gettempdir()).iterdir())
    cached = spark._jsparkSession.sharedState().cacheManager().isEmpty()
    return sorted(spark.sql("SET").collect()), [view.name for view in spark.catalog.listTables()], cached


def test_the_session_is_left_as_it_was(request, spark, at_scale, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    SAIL or request.getfixturevalue("classic").catalog.clearCache()
    spark.conf.set("spark.sql.execution.arrow.maxRecordsPerBatch", "777")
    before, found = _traces(spark), []

    def run():
        with binary(scored(spark, 500), score="s1", segments=["a"], gates=[{"metric": "auc", "min": 0}]) as result:
            found.append(result.passed)

    threads = [threading.Thread(target=run) for _ in range(2)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    with pytest.raises(DataError):
        binary(scored(spark, 500), label="b", score="s1", segments=["a"])
    assert (found, _traces(spark)) == ([True, True], before)
    spark.conf.unset("spark.sql.execution.arrow.maxRecordsPerBatch")


@pytest.mark.slow
def test_results_are_the_same_where_caching_and_settings_are_refused(spark, at_scale, monkeypatch):
    def tables():
        with binary(scored(spark, 1_000), score="s1", segments=["a"]) as result:
            return [rows_of(result[name]) for name in ("metrics", "gains")]

    def refuse(*arguments):
        raise AnalysisException("[NOT_SUPPORTED_WITH_SERVERLESS] Not available here.")

    expected = tables()
    monkeypatch.setattr(type(spark.range(1)), "persist", refuse)
    monkeypatch.setattr(type(spark.conf), "set", refuse)
    for one, other in zip(tables(), expected, strict=True):
        assert_same_tables(one, other)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"task": "binary", "label": "y", "score": "s1", "segments": ["s2"], "max_segments": 5_000}, "'s2'.*5,000"),
        ({"task": "binary", "label": "y", "score": "s1", "segments": ["c"], "max_segments": 6}, "7 segments"),
        ({"task": "multiclass", "label": "y", "prediction": "s1"}, "1,000 classes.*'s1'"),
        ({"task": "binary", "label": "s2", "score": "s1"}, "'s2'.*\n.*another `task`"),
    ],
)
def test_limits_are_refused(spark, settings, words):
    with pytest.raises(DataError) as error:
        evaluate(scored(spark, 200_000), **settings)
    assert re.search(words, str(error.value))


def test_a_table_outlives_a_result_that_was_never_closed(spark, at_scale):
    gains = binary(scored(spark, 500), score="s1", segments=["a"]).gains
    gc.collect()
    assert gains.count() == 40
