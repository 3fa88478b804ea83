"""What a run costs, and what it leaves behind."""

import json
import re
import threading
import urllib.request
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyspark.errors import AnalysisException
from pyspark.sql import functions as F

from spark_eval import DataError, evaluate, passes
from spark_eval.engine import workers
from spark_eval.engine.ranges import partition_keys
from spark_eval.engine.segments import Slicings
from spark_eval.engine.sizes import SIZES
from spark_eval.engine.tags import Tag
from tests.helpers import assert_same_tables, binary, close, regression, rows_of, values


def scored(spark, rows=6_000):
    columns = ["id % 3 AS a", "id % 5 AS b", "id % 7 AS c", "int(cos(id * id) > 0.4) AS y"]
    return spark.range(0, rows, 1, 3).selectExpr("id", *columns, *(f"abs(sin(id * {i})) AS s{i}" for i in (1, 2, 3)))


def scans(spark, run):
    """How many times the input's rows are read, the fetching of every table included."""
    seen = spark.sparkContext.accumulator(0)
    counted = F.udf(lambda _: seen.add(1) or True, "boolean").asNondeterministic()
    with run(scored(spark).where(counted("id"))) as result:
        for frame in result.tables.values():
            frame.collect()
    return seen.value / 6_000


def test_passes_do_not_grow_with_metrics_slicings_or_models(classic, at_scale):
    models = {f"m{i}": {"score": f"s{i}"} for i in (1, 2, 3)}
    everything = {"score": None, "models": models, "segments": ["a", "b", ["a", "b", "c"]]}
    assert scans(classic, lambda frame: binary(frame, score="s1", metrics=["auc"], gains=False, segments=["a"])) == 4
    assert scans(classic, lambda frame: binary(frame, **everything, campaign={"budget": 9, "cost": 1, "value": 2})) == 4


def test_a_run_pays_only_for_the_passes_that_it_needs(classic):
    assert scans(classic, lambda frame: regression(frame, prediction="s1")) == 1
    assert scans(classic, lambda frame: binary(frame, score="s1")) == 2  # this small, the sample is the table
    assert scans(classic, lambda frame: binary(frame, score="s1", metrics=["log_loss", "f1"], gains=False)) == 1


def test_no_window_gets_more_than_a_sliver_of_a_large_table(classic):
    context = classic.sparkContext
    api = f"{context.uiWebUrl}/api/v1/applications/{context.applicationId}/sql?details=true&length=100000"
    context.setJobDescription("windows")
    with binary(scored(classic, 400_000), score="s1", segments=["a"]) as result:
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
    assert counts and max(counts) == 40  # four segments of ten groups


def test_ranges_stay_small_under_ties_and_skew(spark, monkeypatch):
    """The whole table is its own sample here, so the ranges can be watched in this process."""
    monkeypatch.setattr(passes, "SIZES", replace(SIZES, range_rows=1_000, driver_segments=2_000))
    sizes, ranking = [], workers.Ranking
    monkeypatch.setattr(workers, "Ranking", lambda rows, *rest: sizes.append(rows.bounds[-1]) or ranking(rows, *rest))
    frame = scored(spark, 60_000).selectExpr("y", "IF(id % 100 = 0, id, -1) AS g", "IF(a = 0, 0.5, s1) AS s", "s2")
    binary(frame, score=None, models={"a": {"score": "s2"}, "b": {"score": "s"}}, segments=["g"])
    assert sum(sizes) == 60_000 * 2 * 2  # two slicings of two models; their pairing adds nothing
    assert max(sizes) <= 3_000


def test_an_input_partitioned_by_the_segment_is_still_summed_in_parallel(classic):
    frame, context = scored(classic).repartition(7, "c"), classic.sparkContext
    context.setJobGroup("partitioned", "")
    regression(frame, prediction="s1", segments=["c"])
    context.setLocalProperty("spark.jobGroup.id", None)
    context._jsc.sc().listenerBus().waitUntilEmpty()
    tracker = context.statusTracker()
    stages = {stage for job in tracker.getJobIdsForGroup("partitioned") for stage in tracker.getJobInfo(job).stageIds}
    ran = [
        info.numCompletedTasks for stage in sorted(stages) if (info := tracker.getStageInfo(stage)).numCompletedTasks
    ]
    assert ran[-2:] == [7, 1]


def test_partition_keys_match_sparks_hash(spark):
    keys = spark.createDataFrame([(int(key),) for key in partition_keys(37)], "task int")
    found = keys.repartition(37, "task").selectExpr("task", "spark_partition_id() AS partition").collect()
    assert [dict(found)[key] for key in partition_keys(37)] == list(range(37))


@pytest.mark.parametrize("driver_segments", [0, 100])
def test_input_that_changes_between_passes_fails(spark, monkeypatch, driver_segments):
    monkeypatch.setattr(passes, "SIZES", replace(SIZES, driver_segments=driver_segments))
    changing = scored(spark, 300).withColumn(
        "s", F.udf(lambda _: float(np.random.default_rng().random()), "double")("id")
    )
    with pytest.raises(DataError, match="changed between two passes"):
        binary(changing)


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


@given(st.lists(st.sets(st.integers(-(2**63), 2**63 - 1), min_size=1, max_size=40), max_size=12), st.randoms())
def test_a_tag_gives_back_each_segment(slicings, random):
    tag = Tag.of({i: np.array(sorted(ids)) for i, ids in enumerate(slicings)})
    chosen = {i: random.randrange(len(field.ids)) for i, field in tag.fields.items()}
    value = sum((int(f.ids[chosen[i]]) >> f.shift) % 2**f.bits << f.offset for i, f in tag.fields.items())
    assert {i: field.codes(np.array([value], f"i{tag.size}"))[0] for i, field in tag.fields.items()} == chosen


def test_segments_with_one_id_are_refused(spark, monkeypatch):
    monkeypatch.setattr(Slicings, "id", lambda self, slicing: f"{slicing}L")
    with pytest.raises(DataError, match="same 64-bit hash"):
        regression(scored(spark, 100), prediction="s1", segments=["a"])


def _traces(spark):
    cached = spark._jsparkSession.sharedState().cacheManager().isEmpty()
    return sorted(spark.sql("SET").collect()), [view.name for view in spark.catalog.listTables()], cached


def test_the_session_is_left_as_it_was(classic, at_scale):
    classic.catalog.clearCache()
    classic.conf.set("spark.sql.execution.arrow.maxRecordsPerBatch", "777")
    before, found = _traces(classic), []

    def run():
        with binary(scored(classic, 500), score="s1", segments=["a"], gates=[{"metric": "auc", "min": 0}]) as result:
            found.append(result.passed)

    threads = [threading.Thread(target=run) for _ in range(2)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    with pytest.raises(DataError):
        binary(scored(classic, 500), label="b", score="s1", segments=["a"])
    assert (found, _traces(classic)) == ([True, True], before)
    classic.conf.unset("spark.sql.execution.arrow.maxRecordsPerBatch")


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


def test_vectors_and_arrays(spark):
    from pyspark.ml.linalg import Vectors

    rows = [(1, Vectors.dense(0.2, 0.8), [0.2, 0.8]), (1, Vectors.sparse(2, {1: 1.0}), [0.0, 1.0])]
    rows += [(0, Vectors.sparse(2, {0: 1.0}), [1.0, 0.0]), (0, None, None)]
    frame, models = spark.createDataFrame(rows, list("yva")), {name: {"score": name} for name in "va"}
    for settings in ({}, {"positive": 0}):
        result = binary(frame, score=None, models=models, metrics=["brier"], gains=False, **settings)
        assert [values(result, model=name)["brier"] for name in models] == close([0.04 / 3] * 2)
    assert values(evaluate(frame, task="multiclass", label="y", score="v"))["log_loss"] == close(-np.log(0.8) / 3)


def test_a_fitted_classifiers_output_evaluates_as_it_is(classic):
    from pyspark.ml.classification import LogisticRegression
    from pyspark.ml.evaluation import BinaryClassificationEvaluator, MulticlassClassificationEvaluator
    from pyspark.ml.feature import VectorAssembler

    features = VectorAssembler(inputCols=["s1", "s2"], outputCol="features").transform(scored(classic, 400))
    for task, label in (("binary", "double(s1 + s3 > 1.3)"), ("multiclass", "floor((s1 + s3) * 1.45) * 1D")):
        training = features.withColumn("label", F.expr(label))
        output = LogisticRegression(maxIter=3).fit(training).transform(training)
        found = values(evaluate(output, task=task, label="label", score="probability"))
        assert found["accuracy"] == close(MulticlassClassificationEvaluator(metricName="accuracy").evaluate(output))
        if task == "binary":
            assert found["auc"] == close(BinaryClassificationEvaluator(numBins=0).evaluate(output))
