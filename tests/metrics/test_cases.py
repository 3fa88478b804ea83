"""Small inputs with known answers. Cases that share settings share a table, a segment each."""

import math
from decimal import Decimal

import pytest

from spark_eval import ConfigError, DataError, evaluate
from tests.helpers import binary, close, gains, metrics, regression, same, table, values

TIED = [1, 1, 0, 1, 0, 0], [0.8, 0.8, 0.8, 0.3, 0.3, 0.3]


def cases(spark, value, **columns):
    rows = [(name, *row) for name, (y, x) in columns.items() for row in zip(y, x, strict=True)]
    rows = [(name, *(None if v is None else float(v) for v in row)) for name, *row in rows]
    return spark.createDataFrame(rows, f"kind string, y double, {value} double").repartition(3)


def test_ranking(spark, either_path):
    frame = cases(
        spark,
        "s",
        tied=TIED,
        reversed=[each[::-1] for each in TIED],
        thirteen=([i % 2 for i in range(13)], [i / 13 for i in range(13)]),
        equal=([1, 0, 0] * 7, [0.4] * 21),
        tiny=([0, 0, 1, 0, 1, 1], [i * 1e-12 for i in range(1, 7)]),
        zeros=([1, 0], [0.0, -0.0]),
        one_class=([1, 1, 1], [0.9, 0.6, 0.3]),
    )
    with binary(frame, segments=["kind"]) as result:
        found, groups = metrics(result), gains(result)
    for kind in ("tied", "reversed"):
        assert [found[kind][name].value for name in ("auc", "ks", "average_precision")] == close(
            [2 / 3, 1 / 3, 11 / 18]
        )
    assert [row.size for row in groups["thirteen"]] == [2, 2, 2, 1, 1, 1, 1, 1, 1, 1]
    assert (found["equal"]["auc"].value, found["equal"]["ks"].value) == close((0.5, 0))
    assert [row.lift for row in groups["equal"]] == close([1] * 10)
    assert found["tiny"]["auc"].value == close(8 / 9)
    assert found["zeros"]["auc"].value == 0.5
    assert found["zeros"]["log_loss"].value == close(18.021827, abs=1e-6)
    assert found["one_class"]["auc"].value is None
    assert "one class" in found["one_class"]["auc"].note
    assert found["one_class"]["brier"].value == close(0.22)
    assert found["one_class"]["log_loss"].value == close(0.606720, abs=1e-6)
    assert all(row.note for rows in found.values() for row in rows.values() if row.value is None)


@pytest.mark.parametrize(
    ("ties", "sizes", "positives"), [("share", [2, 2, 2], [4 / 3, 1, 2 / 3]), ("keep", [3, 3], [2, 1])]
)
def test_ties_on_an_edge(spark, ties, sizes, positives):
    groups = gains(binary(cases(spark, "s", tied=TIED), metrics=[], gains={"groups": 3, "ties": ties}))[None]
    assert [row.size for row in groups] == sizes
    assert [row.positives for row in groups] == close(positives)


def test_credit_score(spark):
    frame = table(spark, "y int, s int", [1, 0, 0], [540, 700, 610])
    result = binary(frame, higher_is="negative", threshold=610)
    found = values(result)
    assert (found["auc"], found["tp"], found["fp"], found["brier"]) == (1, 1, 1, None)
    assert gains(result)[None][0].min_score == 540
    assert result.calibration is None


@pytest.mark.parametrize(("higher_is", "sizes"), [("positive", [2, 2, 1]), ("negative", [1, 2, 2])])
def test_bands_are_closed_below(spark, higher_is, sizes):
    frame = table(spark, "y int, s float", [1, 0, 1, 0, 1], [0.1, 0.3, 0.5, 0.7, 0.9])
    groups = gains(binary(frame, metrics=[], higher_is=higher_is, gains={"edges": [0.3, 0.7]}))[None]
    assert [row.size for row in groups] == sizes


def test_margins_have_no_default_threshold(spark):
    found = metrics(binary(table(spark, "y int, s double", [1, 0], [2.0, -1.0])))[None]
    assert found["auc"].value == 1
    assert all(found[name].value is None and "[0, 1]" in found[name].note for name in ("tp", "f1", "ece", "log_loss"))


def test_weights(spark):
    rows = [(1, 0.9, 1.0), (0, 0.8, 2.0), (1, 0.7, 3.0), (0, 0.1, 4.0)]
    rows = [("four", *row) for row in rows] + [("five", *row) for row in [*rows, (7, math.inf, 0.0)]]
    frame = spark.createDataFrame([*rows, ("absent", 1, 0.5, 0.0)], "kind string, y int, s double, w double")
    found = metrics(binary(frame, weight="w", segments=["kind"]))
    assert found.keys() == {None, "four", "five"}
    assert found["four"]["auc"].value == 0.75
    assert [row.value for row in found["four"].values()] == [row.value for row in found["five"].values()]


@pytest.mark.parametrize("ansi", ["true", "false"])
def test_errors(spark, ansi):
    frame = cases(
        spark,
        "p",
        zero=([0, 10, -20], [1, 12, -15]),
        offset=([1e9 + i for i in (1, 2, 3, 4)], [1e9 + i for i in (1.5, 2, 2.5, 4.5)]),
        constant=([0.1] * 3, [1, 2, 3]),
        missing=([1, 2, None, 4], [1, math.nan, 3, 6]),
        nothing=([None], [1]),
    )
    before = spark.conf.get("spark.sql.ansi.enabled")
    spark.conf.set("spark.sql.ansi.enabled", ansi)
    try:
        found = metrics(regression(frame, segments=["kind"]))
    finally:
        spark.conf.set("spark.sql.ansi.enabled", before)
    assert (found["zero"]["mape"].value, found["zero"]["wape"].value) == close((22.5, 80 / 3))
    assert "1 row " in found["zero"]["mape"].note
    assert (found["offset"]["r2"].value, found["offset"]["pearson"].value) == close((0.85, 0.932673), abs=1e-6)
    for name in ("r2", "pearson"):
        assert (found["constant"][name].value, found["constant"][name].note) == (None, "The label is constant.")
    counts = ("rows", "rows_missing_label", "rows_missing_prediction", "mae", "coverage")
    assert [found["missing"][name].value for name in counts] == [2, 1, 1, 1, 0.5]
    assert (found["nothing"]["rows"].value, found["nothing"]["mae"].note) == (0, "No row is usable.")


def test_numbers_are_doubles_whatever_the_type(spark):
    frame = table(
        spark, "y int, i int, d decimal(12, 1), t string", [2000000000], [-2000000000], [Decimal("-2e9")], [" -2e9"]
    )
    models = {name: {"prediction": name} for name in "idt"}
    result = evaluate(frame, task="regression", label="y", models=models, metrics=["mae", "mse"])
    for model in models:
        assert [values(result, model=model)[name] for name in ("mae", "mse")] == [4e9, 1.6e19]


def test_overflow_is_undefined(spark):
    found = metrics(regression(table(spark, "y double, p double", [1e200, -1e200, 3e200], [0.0, 1.0, 2.0])))[None]
    assert found["mae"].value == close(5e200 / 3)
    assert all(found[name].value is None and "overflow" in found[name].note for name in ("mse", "r2", "pearson"))


def test_threshold_in_the_columns_precision(spark):
    result = binary(table(spark, "y int, s float", [1], [0.7]), threshold=0.7)
    assert values(result)["tp"] == 1
    assert result.calibration.first().bucket == 8


@pytest.mark.parametrize(
    ("kind", "labels", "positive"),
    [
        ("boolean", [True, False, False], None),
        ("string", ["1.0", "0", " FALSE"], None),
        ("string", ["yes", "no", "no"], "yes"),
        ("string", ["it's ${x}\\", "no", "no"], "it's ${x}\\"),
        ("double", [2.0, 1.0, 1.0], 2),
        ("int", [0, 1, 1], False),
    ],
)
def test_label_spellings(spark, kind, labels, positive):
    frame = table(spark, f"y {kind}, s double", labels, [0.9, 0.2, 0.1])
    assert values(binary(frame, positive=positive, metrics=["recall", "tn"], gains=False))["tn"] == 2


@pytest.mark.parametrize(
    ("labels", "positive", "words"),
    [(["yes", "no", "no"], None, ["'yes'", "'no'", "`positive`"]), (["yes", "no", "No"], "yes", ["'no'", "'No'"])],
)
def test_unclear_labels_are_refused(spark, labels, positive, words):
    with pytest.raises(DataError) as error:
        binary(table(spark, "y string, s double", labels, [0.9, 0.2, 0.1]), positive=positive, invalid="skip")
    assert all(word in str(error.value) for word in words)


def test_predicted_classes_must_be_the_labels_classes(spark):
    frame = table(spark, "y string, p string", ["yes", "no"], ["No", "No"])
    with pytest.raises(DataError, match="'No'"):
        binary(frame, score=None, prediction="p", positive="yes")


def test_invalid_values(spark):
    scores, weights = ["0.9", "0.1", "5d", "oops", "Infinity", "0.5", ""], [1, 1, 1, 1, 1, -2, 1]
    frame = table(spark, "y int, s string, w int", [1, 0, 1, 0, 1, 0, 1], scores, weights)
    with pytest.raises(DataError) as error:
        binary(frame, weight="w")
    for words in ("'s'", "not a number in 2 rows, such as '5d'", "infinite value in 1 row", "negative weight in 1 row"):
        assert words in str(error.value)
    found = values(binary(frame, weight="w", invalid="skip"))
    assert (found["rows"], found["rows_invalid"], found["rows_missing_prediction"], found["auc"]) == (2, 4, 1, 1)


@pytest.mark.parametrize(("where", "words"), [("false", "no rows"), ("y IS NULL", "1 without a label")])
def test_no_usable_row(spark, where, words):
    with pytest.raises(DataError, match=words):
        binary(table(spark, "y int, s double", [None, 1], [0.5, 0.5]).where(where), segments=["y"])


def test_multiclass(spark):
    frame = table(spark, "kind string, y string, p string", "aaabb", [*"aab", "07", "7"], [*"acb", "7", "7"])
    found = metrics(evaluate(frame, task="multiclass", label="y", prediction="p", segments=["kind"]))
    names = ("macro_recall", "macro_precision", "balanced_accuracy")
    assert [found["a"][name].value for name in names] == close([0.5, 2 / 3, 0.75])
    assert found["b"]["accuracy"].value == 0.5


def test_numeric_classes_compare_by_value(spark):
    frame = table(spark, "y int, p double", [1, 2, 0], [1.0, 10.0, -0.0])
    result = evaluate(frame, task="multiclass", label="y", prediction="p")
    assert [(row.actual, row.predicted) for row in result.confusion.collect()] == [("0", "0"), ("1", "1"), ("2", "10")]


def test_class_probabilities(spark):
    scores = [[0.4, 0.4, 0.2], [0.5, 0.3, 0.1], [0.5, 0.5], [0.2, 0.2, 0.6], [0.2, None, 0.6], None]
    frame = table(spark, "y string, s array<double>", "aaazaa", scores)
    settings = {"task": "multiclass", "label": "y", "score": "s", "classes": list("abc")}
    with pytest.raises(DataError, match=r"(?s)length other than 3.*do not sum to 1.*such as 'z'"):
        evaluate(frame, **settings)
    found = values(evaluate(frame, **settings, invalid="skip"))
    assert (found["rows_invalid"], found["rows_missing_prediction"], found["accuracy"]) == (3, 2, 1)
    assert found["log_loss"] == close(-math.log(0.4))


def test_awkward_segment_values(spark, either_path):
    names = [None, "", "overall", "null", "a,b", '"x"']
    frame = table(spark, "g string, h string, y int, s double", names, names[::-1], [1] * 6, [0.5] * 6)
    result = binary(frame, segments=["g", ["g", "h"]], metrics=["ks"])
    found = {(row.segment_by, row.segment): row.value for row in result.metrics.where("metric = 'rows'").collect()}
    assert len(found) == 13
    assert (found["overall", "{}"], found["g", '{"g":null}'], found["g", '{"g":"\\"x\\""}']) == (6, 1, 1)
    assert found["g,h", '{"g":"overall","h":"null"}'] == 1


def test_awkward_column_names(spark):
    frame = spark.createDataFrame(
        [(0.9, 1, "a", 1.0, (0.1,), 0), (0.1, 0, "a", 1.0, (0.9,), 0)],
        "`model.score` double, value int, segment string, bucket double, model struct<other: double>, `x0 ``y` int",
    )
    models = {"dotted": {"score": "Model.Score"}, "nested": {"score": "model.OTHER"}}
    result = evaluate(
        frame, task="binary", label="VALUE", models=models, weight="bucket", segments=["segment", "x0 `y"]
    )
    assert [values(result, "a", model)["auc"] for model in models] == [1, 0]
    with pytest.raises(ConfigError, match=r"no column 'valeu'\. Did you mean 'value'"):
        binary(frame, label="valeu")


def test_campaign_shares_ties_and_stops_at_the_last_row(spark):
    frame = cases(spark, "s", tied=TIED)
    names = ("campaign_contacts", "campaign_conversions", "campaign_profit", "campaign_cutoff")
    for budget, expected in ((0.4, [4, 7 / 3, 7 / 3 * 9 - 0.4, 0.3]), (5, [6, 3, 26.4, 0.3]), (0, [0, 0, 0, None])):
        result = binary(frame, metrics=[], segments=["kind"], campaign={"budget": budget, "cost": 0.1, "value": 9})
        found = values(result)
        for name, value in zip(names, expected, strict=True):
            same(found[name], value)
    assert "campaign_profit" not in values(result, "tied")
    assert gains(result)["tied"][-1].cum_profit == close(26.4)


def test_worst_rows(spark, either_path):
    frame = spark.range(3000).selectExpr("id", "id % 2 AS odd", "0 AS y", "id % 1000 AS a", "-id AS b")
    models = {"a": {"prediction": "a"}, "b": {"prediction": "b"}}
    result = evaluate(
        frame, task="regression", label="y", models=models, metrics=[], worst={"rows": 2, "id": ["id", "odd"]}
    )
    assert sorted((row.model, row.rank, row.id, row.error) for row in result.worst.collect()) == [
        ("a", 1, '{"id":"1999","odd":"1"}', -999),
        ("a", 2, '{"id":"2999","odd":"1"}', -999),
        ("b", 1, '{"id":"2999","odd":"1"}', 2999),
        ("b", 2, '{"id":"2998","odd":"0"}', 2998),
    ]
