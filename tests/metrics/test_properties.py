"""Every metric and table against the plain references, segment by segment."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import log_loss, roc_auc_score

from spark_eval import evaluate
from spark_eval.metrics import metrics_of
from tests import reference
from tests.helpers import assert_same_tables, binary, by_segment, close, gains, metrics, regression, rows_of, same

PROBABILITIES = {
    "smooth": lambda rng, n: rng.random(n),
    "tied": lambda rng, n: np.where(rng.random(n) < 0.4, 0.5, rng.integers(0, 11, n) / 10),
    "tiny": lambda rng, n: 10.0 ** rng.uniform(-300, -10, n),
    "adjacent": lambda rng, n: 0.3 + rng.integers(0, 40, n) * np.spacing(0.3),
    "constant": lambda rng, n: np.full(n, 0.25),
}
MARGINS = PROBABILITIES | {
    "huge": lambda rng, n: rng.choice([-1, 1], n) * 10.0 ** rng.uniform(290, 308, n),
    "band": lambda rng, n: np.where(rng.random(n) < 0.02, 1e30, 1 + rng.random(n) * 1e-9),
}
# No score here fills a range of its own, which would stop slicings from riding.
FINE = {kind: MARGINS[kind] for kind in ("smooth", "tiny", "adjacent", "huge", "band")}
SEGMENTS = ["kind", "shop", ["kind", "day"]]


def scored(rng, kinds, sizes=(1, 2, 7, 600)):
    """Large and tiny segments of each kind of score, with weights of very different scales, and gaps."""
    parts = []
    for kind, draw in kinds.items():
        for day, n in enumerate(sizes):
            s = draw(rng, n)
            part = {"kind": kind, "day": f"d{day}", "shop": rng.zipf(1.6, n).clip(max=25).astype(str), "s": s}
            w = rng.choice([0, 0.1, 0.3, 1, 2.5, 7], n) * 10.0 ** rng.integers(-2, 3)
            parts.append(pd.DataFrame(part | {"y": 1.0 * (rng.random(n) < stats.rankdata(s) / n), "w": w.round(6)}))
    frame = pd.concat(parts, ignore_index=True)
    for name in "ysw":
        frame.loc[rng.random(len(frame)) < 0.02, name] = np.nan
    return frame


def segments(frame, weighted, slicings=SEGMENTS, needs=("y", "s")):
    usable = frame.dropna(subset=list(needs))
    usable = usable[usable.w > 0] if weighted else usable.assign(w=1.0)
    yield None, usable
    for slicing in slicings:
        yield from usable.groupby(slicing)


def laid_out(spark, frame, layout):
    if layout == "sorted":
        return spark.createDataFrame(frame.sort_values("s"))
    return spark.createDataFrame(pa.table(frame)).repartition(5)


def check(found, expected, segment):
    for name, value in expected.items():
        same(found[name].value, value, (segment, name), abs=1e-10)
        assert found[name].value is not None or found[name].note, (segment, name)


def check_gains(found, expected, segment):
    assert len(found) == len(expected), segment
    for row, wanted in zip(found, expected, strict=True):
        assert (row.min_score, row.max_score) == (wanted["min_score"], wanted["max_score"]), segment
        scale = max(abs(row.min_score), abs(row.max_score))
        for name, value in wanted.items():
            same(row[name], value, (segment, name), abs=1e-9 * (scale if name == "mean_score" else 1))


@pytest.mark.parametrize(
    ("engine", "kinds", "weighted", "layout", "cuts"),
    [
        ("at_scale", PROBABILITIES, False, "shuffled", {}),
        ("at_scale", PROBABILITIES, True, "sorted", {"groups": 7, "ties": "keep"}),
        ("at_scale", MARGINS, False, "sorted", {"at": [0.01, 0.25, 0.5]}),
        ("at_scale", MARGINS, True, "shuffled", {"groups": 20}),
        ("riding", FINE, False, "sorted", {"ties": "keep"}),
        ("riding", FINE, True, "shuffled", {}),
    ],
    indirect=["engine"],
)
def test_binary(spark, engine, kinds, weighted, layout, cuts):
    frame = scored(np.random.default_rng(len(str(cuts))), kinds)
    options = {"weight": "w" if weighted else None, "segments": SEGMENTS, "gains": cuts, "threshold": 0.5}
    with binary(laid_out(spark, frame, layout), **options) as result:
        found, groups, curves = metrics(result), gains(result), by_segment(result.thresholds)
    for segment, part in segments(frame, weighted):
        y, s, w = part.y.to_numpy(int), part.s.to_numpy(), part.w.to_numpy()
        table = reference.gains(y, s, w if weighted else None, cuts.get("groups", 10), cuts.get("at"), "ties" in cuts)
        expected = reference.ranking(y, s, w) | reference.at_threshold(y, 1 * (s >= 0.5), w)
        expected |= {"top_lift": table[0]["lift"], "rows": len(y)}
        check(found[segment], expected | (reference.probabilities(y, s, w) if kinds is PROBABILITIES else {}), segment)
        check_gains(groups[segment], table, segment)

        thresholds = [row.threshold for row in curves[segment]]
        assert len(set(thresholds)) == len(thresholds) <= 101
        assert (min(thresholds), max(thresholds)) == (s.min(), s.max())
        for row in curves[segment][::7]:
            counts = [w[(y == label) & ((s >= row.threshold) == above)].sum() for above in (1, 0) for label in (1, 0)]
            assert [row.tp, row.fp, row.fn, row.tn] == close(counts, abs=1e-9)


@pytest.mark.parametrize(
    ("engine", "weighted", "layout"),
    [("at_scale", False, "sorted"), ("at_scale", True, "shuffled"), ("riding", True, "sorted")],
    indirect=["engine"],
)
def test_regression(spark, engine, weighted, layout):
    rng = np.random.default_rng(5)
    kinds = {
        "smooth": lambda rng, n: rng.normal(size=n),
        "whole": lambda rng, n: rng.integers(-2, 5, n) * 1.0,
        "far": lambda rng, n: 1e9 + rng.normal(size=n),
    }
    frame = scored(rng, kinds, (1, 2, 7, 400))
    frame["y"] = frame.s + np.where(frame.kind == "whole", rng.integers(-1, 2, len(frame)), rng.normal(size=len(frame)))
    names = [name for name, metric in metrics_of("regression").items() if not metric.given and name != "periods"]
    options = {"weight": "w" if weighted else None, "segments": SEGMENTS, "metrics": names, "gains": True}
    with regression(laid_out(spark, frame, layout), prediction="s", **options) as result:
        found, groups = metrics(result), gains(result)
    for segment, part in segments(frame, weighted):
        y, p, w = part.y.to_numpy(), part.s.to_numpy(), part.w.to_numpy()
        check(found[segment], reference.regression(y, p, w), segment)
        check_gains(groups[segment], reference.gains(y, p, w if weighted else None), segment)
        if not weighted and found[segment]["spearman"].value is not None:
            assert found[segment]["spearman"].value == close(stats.spearmanr(y, p).statistic)
            assert found[segment]["pearson"].value == close(stats.pearsonr(y - y[0], p - p[0]).statistic)


@pytest.mark.parametrize("weighted", [False, True])
def test_multiclass(spark, at_scale, weighted):
    rng = np.random.default_rng(7)
    frame, names = scored(rng, {"a": PROBABILITIES["smooth"], "b": PROBABILITIES["tied"]}), np.array(list("uvxz"))
    chances = rng.multinomial(8, [0.4, 0.3, 0.2, 0.1], len(frame)) / 8
    frame[names] = chances
    frame["label"], frame["guess"] = (
        [str(rng.choice(names, p=(row + 0.1) / 1.4)) for row in chances],
        names[chances.argmax(1)],
    )
    models = {"scores": {"score": {name: name for name in names}}, "classes": {"prediction": "guess"}}
    options = {"weight": "w" if weighted else None, "segments": SEGMENTS, "models": models}
    gate = {"metric": "macro_auc", "model": "scores", "min": 0}
    with evaluate(
        spark.createDataFrame(pa.table(frame)), task="multiclass", label="label", gates=[gate], **options
    ) as result:
        found = {model: metrics(result, model) for model in models}
        confusion, classes = by_segment(result.confusion, "scores"), by_segment(result.classes, "classes")
    for segment, part in segments(frame, weighted, needs=()):
        y, h, w = part.label.to_numpy(), part.guess.to_numpy(), part.w.to_numpy()
        expected = reference.multiclass(y, h, w)
        check(found["classes"][segment], expected, segment)
        areas = [roc_auc_score(y == name, part[name], sample_weight=w) for name in set(y) if len(set(y)) > 1]
        expected["macro_auc"] = np.mean(areas) if areas else None
        expected["log_loss"] = log_loss(y, part[names], sample_weight=w, labels=names)
        check(found["scores"][segment], expected, segment)
        cells = {(row.actual, row.predicted): row.size for row in confusion[segment]}
        assert cells == close(part.groupby(["label", "guess"]).w.sum().to_dict())
        assert {row["class"] for row in classes[segment]} == {*y, *h}
        for row in classes[segment]:
            right = w[(y == h) & (y == row["class"])].sum()
            same(row.recall, reference.ratio(right, w[y == row["class"]].sum()))
            same(row.precision, reference.ratio(right, w[h == row["class"]].sum()))


@pytest.mark.parametrize(
    ("engine", "weighted", "gaps"),
    [("at_scale", False, "t"), ("at_scale", True, "st"), ("riding", False, "st"), ("riding", True, "")],
    indirect=["engine"],
)
def test_delong_against_all_pairs(spark, engine, weighted, gaps):
    rng = np.random.default_rng(11)
    frame = scored(rng, PROBABILITIES, (40, 500)).dropna(subset=[] if "s" in gaps else ["s"])
    frame["t"] = -np.round(frame.s.fillna(0.5) + rng.normal(0, 0.3, len(frame)), 1)
    frame.loc[rng.random(len(frame)) < 0.1 * ("t" in gaps), "t"] = np.nan
    models = {"first": {"score": "s"}, "second": {"score": "t", "higher_is": "negative"}}
    options = {"weight": "w" if weighted else None, "segments": SEGMENTS, "metrics": ["auc", "gini"], "gains": False}
    with binary(spark.createDataFrame(pa.table(frame)).repartition(4), score=None, models=models, **options) as result:
        found, compared = metrics(result, "first"), by_segment(result.comparisons)
    z, methods = stats.norm.ppf(0.975), set()

    def enough(y, auc, variance):
        fewer = min(y.sum(), len(y) - y.sum())
        return fewer >= 20 and fewer * auc * (1 - auc) >= 4 and variance > 1e-20

    for segment, part in segments(frame, weighted):
        both = part.dropna(subset="t")
        if min((both.y == 0).sum(), (both.y == 1).sum()) < 2:
            continue
        y, w = part.y.to_numpy(), part.w.to_numpy()
        auc, variance = reference.delong(y, w, part.s.to_numpy())
        delong = np.clip(auc + np.array([-z, z]) * variance**0.5, 0, 1)
        row, large = found[segment]["auc"], enough(y, auc, variance)
        assert [row.lower, row.upper] == close(delong if large else reference.newcombe(auc, y, w), abs=1e-10)

        y, w, scores = both.y.to_numpy(), both.w.to_numpy(), (-both.t.to_numpy(), both.s.to_numpy())
        gap, variance = reference.delong(y, w, *scores)
        paired = all(enough(y, reference.delong(y, w, each)[0], variance) for each in scores)
        methods |= {("alone", bool(large)), ("paired", paired)}
        for row in compared[segment]:
            times = {"auc": 1, "gini": 2}[row.metric]
            assert (row.model, row.reference, row.difference) == ("second", "first", close(times * gap))
            lower, upper = times * np.clip(gap + np.array([-z, z]) * variance**0.5, -1, 1)
            if paired:
                assert (row.lower, row.upper) == close((lower, upper))
                assert row.p_value == close(2 * stats.norm.sf(abs(gap) / variance**0.5))
            else:
                assert row.lower <= lower <= upper <= row.upper and row.upper - row.lower > upper - lower
    assert len(methods) == 4


@pytest.mark.parametrize(
    ("engine", "kinds", "weighted"),
    [("at_scale", PROBABILITIES, False), ("at_scale", PROBABILITIES, True), ("riding", FINE, False)],
    indirect=["engine"],
)
def test_drift_without_labels(spark, engine, kinds, weighted):
    rng = np.random.default_rng(13)
    old, new = (scored(rng, kinds, (3, 12, 400)).drop(columns="y") for _ in range(2))
    old, new["s"] = old[old.kind != "tiny"].drop(columns="shop"), new.s * np.where(new.kind == "smooth", 0.7, 1)
    new = new[(new.kind != "adjacent") & (new.day != "d1")]  # segments that only the baseline has
    options = {
        "weight": "w" if weighted else None,
        "segments": SEGMENTS,
        "baseline": spark.createDataFrame(pa.table(old)),
    }
    with binary(spark.createDataFrame(pa.table(new)), label=None, **options) as result:
        found = metrics(result)
        assert result.gains is None
    before = dict(segments(old, weighted, ["kind", ["kind", "day"]], ["s"]))
    for segment, part in segments(new, weighted, needs=["s"]):
        if segment in before:
            weights = (before[segment].w.to_numpy(), part.w.to_numpy()) if weighted else ()
            check(
                found[segment],
                {"psi": reference.psi(before[segment].s.to_numpy(), part.s.to_numpy(), *weights)},
                segment,
            )
        else:
            assert found[segment]["psi"].value is None
            assert "baseline lacks" in found[segment]["psi"].note


def test_gains_equal_ntile_on_distinct_scores(spark, at_scale):
    frame = spark.range(5003).selectExpr("CAST(id % 7 AS STRING) AS g", "sin(id) AS s", "int(cos(id * id) > 0.5) AS y")
    tiles = frame.selectExpr("*", "ntile(13) OVER (PARTITION BY g ORDER BY s DESC) AS bucket").toPandas()
    expected = tiles.groupby(["g", "bucket"]).agg(n=("y", "size"), y=("y", "sum"), low=("s", "min"), high=("s", "max"))
    with binary(frame, segments=["g"], metrics=[], gains={"groups": 13}) as result:
        found = gains(result)
    for (g, bucket), row in expected.iterrows():
        ours = found[g][bucket - 1]
        assert (ours.size, ours.positives, ours.min_score, ours.max_score) == tuple(row)


def test_scaling_the_weights_changes_no_ratio_or_interval(spark):
    frame = scored(np.random.default_rng(3), PROBABILITIES, (300,))
    one, other = (
        rows_of(
            binary(frame.assign(w=frame.w * scale), weight="w").metrics.where("length(metric) > 2 OR metric = 'f1'")
        )
        for scale in (1e-9, 3e12)
    )
    assert_same_tables(one, other)


ROW = st.tuples(
    st.sampled_from(["a", "b", "c"]),
    st.sampled_from([0.0, 1.0, None]),
    st.one_of(st.sampled_from([0.0, 0.1, 0.5, 1.0, None]), st.floats(0, 1)),
    st.sampled_from([0.0, 0.1, 1.0, 3.0, None]),
)


@settings(max_examples=6, phases=[Phase.generate])
@given(st.lists(ROW, min_size=12, max_size=60), st.booleans(), st.integers(1, 12), st.integers(1, 4))
def test_any_small_table(spark, rows, weighted, groups, partitions):
    rows = [("a", 1.0, 0.5, 1.0), *rows]
    frame = pd.DataFrame(rows, columns=list("gysw")).astype(dict.fromkeys("ysw", float))
    given_frame = spark.createDataFrame(rows, "g string, y double, s double, w double").repartition(partitions)
    result = binary(given_frame, weight="w" if weighted else None, segments=["g"], gains={"groups": groups})
    found, tables = metrics(result), gains(result)
    for segment, part in segments(frame, weighted, ["g"]):
        y, s, w = part.y.to_numpy(int), part.s.to_numpy(), part.w.to_numpy()
        check(found[segment], reference.ranking(y, s, w) | reference.probabilities(y, s, w), segment)
        check_gains(tables[segment], reference.gains(y, s, w if weighted else None, groups), segment)
