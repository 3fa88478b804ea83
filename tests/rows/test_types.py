"""Column types of Spark, Spark ML and pandas."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from spark_eval import DataError, evaluate
from tests.helpers import (
    assert_same_tables,
    binary,
    close,
    metrics,
    refused_on_sail,
    regression,
    rows_of,
    table,
    values,
)


def test_pandas_input(spark):
    frame = pd.DataFrame(
        {
            "y": pd.array([1, 0, None], "Int64"),
            "s": [0.9, 0.1, 0.5],
            "g": pd.Categorical(["a", None, "a"]),
            7: [object(), 1, "mixed"],
        }
    )
    found = metrics(binary(frame, segments="g"))
    assert (found["a"]["rows"].value, found["a"]["rows_missing_label"].value) == (1, 1)


def test_each_pandas_type_gives_what_its_plain_twin_gives(spark):
    months, day = pd.period_range("2026-01", periods=4, freq="M"), pd.Timestamp("2026-12-31 02:30")
    twins = {
        "small": (np.array([1, 200, 1, 3], "u1"), [1, 200, 1, 3]),
        "huge": (np.array([2**64 - 1, 2**64 - 2, 0, 0], "u8"), [str(2**64 - 1), str(2**64 - 2), "0", "0"]),
        "half": (np.array([0.5, 1, np.nan, 1], "f2"), ["0.5", "1.0", None, "1.0"]),
        "month": (months, list(months.astype(str))),
        "band": (pd.cut([1, 5, 9, np.nan], [0, 4, 10]), ["(0, 4]", "(4, 10]", "(4, 10]", None]),
        "coded": (pd.Categorical([7, None, 7, 8]), ["7", None, "7", "8"]),
        "flag": (pd.array([True, None, False, True]), ["true", None, "false", "true"]),
        "long": (pd.array([2**60, 2**60 + 1, None, 0], "Int64"), [str(2**60), str(2**60 + 1), None, "0"]),
        "arrow": (pd.array(["a", None, "b", "a"], "string[pyarrow]"), ["a", None, "b", "a"]),
        "sparse": (pd.arrays.SparseArray([0, 0, 3, 0]), [0, 0, 3, 0]),
        "mixed": (pd.Series([1, "a", np.nan, 2.5]), ["1", "a", None, "2.5"]),
        "time": (pd.Series([day, pd.NaT, day, day]), [str(day), None, str(day), str(day)]),
        "exact": ([Decimal("1.50"), None, Decimal(2), Decimal(2)], ["1.50", None, "2.00", "2.00"]),
    }
    classes = {"y": ["a", np.nan, "b", "a"], "h": ["a", "a", "a", np.nan], "unused": [object()] * 4}
    odd, plain = (
        evaluate(
            pd.DataFrame(classes | {name: pair[i] for name, pair in twins.items()}),
            **{"task": "multiclass", "label": "y", "prediction": "h", "metrics": ["accuracy"], "segments": list(twins)},
        )
        for i in (0, 1)
    )
    assert_same_tables(rows_of(odd.metrics), rows_of(plain.metrics))
    overall = {row.metric: row.value for row in odd.metrics.where("segment_by = 'overall'").collect()}
    assert [overall[name] for name in ("rows", "rows_missing_label", "accuracy")] == [2, 1, 0.5]


@pytest.mark.parametrize("ansi", ["true", "false"])
def test_distinct_segments_stay_distinct_in_every_mode(spark, ansi):
    settings = {"spark.sql.ansi.enabled": ansi, "spark.sql.session.timeZone": "Europe/Berlin"}
    before = {key: spark.conf.get(key) for key in settings}
    try:
        for key, value in settings.items():
            spark.conf.set(key, value)
        frame = spark.range(2).selectExpr(
            *("id AS y", "id AS p", "CAST(id * 1e-9 AS DECIMAL(20, 10)) AS exact", "IF(id = 0, X'ff', X'fe') AS bytes"),
            "IF(id = 0, array('a, b'), array('a', 'b')) AS list",
            "IF(id = 0, float(0.1), float(1e10)) AS single",
            "timestamp_seconds(1792888200 + 3600 * id) AS time",
        )
        found = metrics(regression(frame, metrics=[], segments=frame.columns[2:]))
    finally:
        for key, value in before.items():
            spark.conf.set(key, value)
    others = {"2026-10-25 02:30:00", "2026-10-25 02:30:00+01:00", "0.1", "1.0E10"}
    assert found.keys() == {None, "0.0000000000", "0.0000000010", "0xFF", "0xFE", '["a, b"]', '["a","b"]', *others}


@pytest.mark.parametrize(("kind", "highest"), [("double", 1.0000000000000002), ("float", 1.0000001)])
def test_a_score_within_rounding_of_a_probability_is_one(spark, kind, highest):
    result = binary(table(spark, f"y int, s {kind}", [1, 0, 1], [highest, -1e-17, 0.5]))
    assert [values(result)[name] for name in ("brier", "log_loss", "tp")] == close([0.25 / 3, np.log(2) / 3, 2])
    assert [row.bucket for row in result.calibration.collect()] == [1, 6, 10]


def test_an_array_of_one_entry_is_the_score(spark):
    assert values(binary(table(spark, "y int, s array<float>", [1, 0], [[0.75], [0.25]])))["brier"] == 0.0625


def test_only_log_loss_needs_class_probabilities(spark):
    frame = table(spark, "y int, s array<double>", [0, 1, 2], [[2.0, -1.0, 0.0], [-3.0, 4.0, 1.0], [1.0, 0.0, 0.5]])
    settings = {"task": "multiclass", "label": "y", "score": "s"}
    with pytest.raises(DataError, match="without `log_loss`"):
        evaluate(frame, **settings)
    found = values(evaluate(frame, metrics=["accuracy", "macro_auc"], **settings))
    assert (found["accuracy"], found["macro_auc"]) == close((2 / 3, 2.5 / 3))


@refused_on_sail("ML vectors")
def test_a_label_that_went_through_string_indexer(classic):
    from pyspark.ml import Pipeline
    from pyspark.ml.classification import LogisticRegression
    from pyspark.ml.feature import StringIndexer, VectorAssembler

    rows = classic.range(90).selectExpr(
        "int(id % 3 > 0) AS y", "id % 3 + sin(id) AS x", "int(id % 3 > 0 OR id = 0) AS near"
    )
    stages = [StringIndexer(inputCols=["near", "y"], outputCols=["other", "index"])]
    stages += [VectorAssembler(inputCols=["x"], outputCol="features"), LogisticRegression(labelCol="index", maxIter=3)]
    output = Pipeline(stages=stages).fit(rows).transform(rows)

    def auc(frame, **settings):
        return metrics(binary(frame, score="probability", metrics=["auc"], gains=False, **settings))[None]["auc"]

    right, backwards = auc(output), auc(output.drop("index"))
    assert right.value > 0.85 and "'index'" in right.note
    assert backwards.value == close(1 - right.value) and all(
        each in backwards.note for each in ("`classes`", "`higher_is`")
    )
    assert auc(output.drop("index"), classes=[1, 0]).value == auc(output, label="index").value == close(right.value)


def test_a_score_of_zeros_and_ones_looks_like_a_prediction(spark):
    assert "`prediction`" in metrics(binary(table(spark, "y int, s int", [1, 0], [1, 0])))[None]["auc"].note
