"""The distributed sort: its shortcuts change no result, and no task gets a large segment."""

import numpy as np
import pandas as pd
import pytest

from spark_eval import evaluate
from spark_eval.metrics.cuts import Cuts
from spark_eval.summary.sizes import SIZES
from spark_eval.summary.sort import workers
from spark_eval.summary.sort.lumps import bracketed
from spark_eval.summary.sort.tags import Tag
from tests.helpers import assert_same_tables, binary, gains, rows_of, scored

ROWS = 80_000
LUMPING = {"driver_rows": 0, "sample_rows": (30_000, 30_000), "range_rows": 3_000, "pack_rows": 9_000}
BINARY = {"task": "binary", "label": "y", "metrics": ["top_lift", "ece"], "score": "smooth"}
REGRESSION = {"task": "regression", "label": "amount", "prediction": "smooth"}


@pytest.fixture(scope="module")
def table(spark, tmp_path_factory):
    rng = np.random.default_rng(17)
    smooth = rng.random(ROWS)
    frame = pd.DataFrame(
        {
            "g": rng.zipf(1.7, ROWS).clip(max=40),
            "day": np.arange(ROWS) * 2 // ROWS,
            "smooth": np.where(rng.random(ROWS) < 0.01, np.nan, smooth),
            "tied": np.where(rng.random(ROWS) < 0.1, 0.5, smooth.round(3)),
            "huge": (smooth - 0.5) * 2 * 1e308,
            "y": 1 * (rng.random(ROWS) < smooth),
            "amount": smooth + rng.normal(size=ROWS),
            "w": rng.choice([0, 0.1, 1, 2.5], ROWS),
        }
    )
    path = tmp_path_factory.mktemp("lumps") / "table.parquet"
    frame.to_parquet(path)
    return spark.read.parquet(str(path))


@pytest.mark.parametrize(
    "settings",
    [
        BINARY | {"campaign": {"budget": 7_001, "cost": 1, "value": 3}},
        BINARY | {"score": "tied", "metrics": [], "gains": {"groups": 3, "ties": "keep"}, "weight": "w"},
        BINARY
        | {"score": "tied", "metrics": [], "gains": {"edges": [-1, 0.123, 0.5, 0.9995]}, "higher_is": "negative"},
        BINARY | {"score": "huge", "metrics": [], "gains": {"at": [0.00001, 0.01, 0.5]}},
        REGRESSION | {"metrics": ["median_ae", "p99_ae", "outlier_share"], "gains": {"groups": 4}, "weight": "w"},
    ],
)
def test_lumps_change_no_result(table, resize, shuffles, settings):
    whole = evaluate(table, segments=["g", "day"], **settings)
    resize(**LUMPING)
    lumped = evaluate(table, segments=["g", "day"], **settings)
    assert len(shuffles) == 1 and shuffles[0].closed.any()
    for name in ("metrics", "gains"):
        assert_same_tables(rows_of(lumped[name]), rows_of(whole[name]))


def test_a_cut_outside_its_bracket_is_found_by_a_second_pass(table, resize, shuffles):
    resize(**LUMPING, deviations=0)
    found = gains(binary(table, score="huge", metrics=[]))[None]
    assert [shuffle.closed.sum() > 1 for shuffle in shuffles] == [True, False]
    tiles = table.selectExpr("y", "huge", "ntile(10) OVER (ORDER BY huge DESC) AS bucket").toPandas()
    expected = tiles.groupby("bucket").agg(y=("y", "sum"), low=("huge", "min"), high=("huge", "max"))
    assert [(row.positives, row.min_score, row.max_score) for row in found] == list(expected.itertuples(index=False))


@pytest.mark.parametrize("weigh", [lambda keys: None, lambda keys: np.where(keys > 0.7, 20.0, 1)])
def test_brackets_are_narrow_and_hold_the_cuts(weigh):
    rng, keys, shares = np.random.default_rng(1), np.arange(400_000) / 400_000, np.array([0.0005, 0.1, 0.5, 0.99])
    running = np.cumsum(np.ones(len(keys)) if weigh(keys) is None else weigh(keys))
    cuts = [Cuts(lambda totals, _: totals[:, None] * shares), Cuts(lambda totals, _: np.full((2, 1), 50_000.0))]
    true = keys[np.searchsorted(running, [*shares * running[-1], 50_000])]
    for _ in range(100):
        sample = keys[rng.random(len(keys)) < 0.05]
        near = bracketed(sample, weigh(sample), cuts, 0.05, SIZES.sort.deviations)
        assert near[np.maximum(np.searchsorted(sample, true, "right") - 1, 0)].all() and near.mean() < 0.2


def test_ranges_stay_small_under_ties_and_skew(spark, resize, monkeypatch):
    """The whole table is its own sample here, so the ranges can be watched in this process."""
    resize(range_rows=1_000, driver_segments=2_000)
    sizes, ranking = [], workers.Ranking
    monkeypatch.setattr(workers, "Ranking", lambda rows, *rest: sizes.append(rows.bounds[-1]) or ranking(rows, *rest))
    frame = scored(spark, 60_000).selectExpr("y", "IF(id % 100 = 0, id, -1) AS g", "IF(a = 0, 0.5, s1) AS s", "s2")
    binary(frame, score=None, models={"a": {"score": "s2"}, "b": {"score": "s"}}, segments=["g"])
    assert sum(sizes) == 60_000 * 2 * 2  # two slicings of two models; their pairing adds nothing
    assert max(sizes) <= 3_000


def test_the_tag_that_spark_computes_names_each_rows_segments(spark):
    ids = {i: f"xxhash64({i}, id % {count})" for i, count in enumerate((1, 2, 31, 700))}
    rows = spark.range(2_000)
    expected = rows.selectExpr(*ids.values()).toPandas().to_numpy().T
    tag = Tag.of({i: np.unique(each) for i, each in enumerate(expected)})
    tags = rows.selectExpr(tag.sql(ids)).toPandas().to_numpy().ravel()
    assert tags.itemsize == tag.size and tag.fields.keys() == ids.keys()
    assert all((field.ids[field.codes(tags)] == expected[i]).all() for i, field in tag.fields.items())
