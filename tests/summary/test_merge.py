"""The merged summaries of any split of a table give the whole table's sum metrics and intervals."""

from contextlib import ExitStack
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from spark_eval import evaluate
from spark_eval.config import Evaluation
from spark_eval.metrics.curve import in_order
from spark_eval.metrics.state import State
from spark_eval.rows.prepare import prepare
from spark_eval.rows.roles import Roles
from spark_eval.sources.columns import Table
from spark_eval.sources.from_pandas import to_spark
from spark_eval.spark.settings import tuned
from spark_eval.summary.merge import merge
from spark_eval.summary.plan import make_plan
from spark_eval.summary.summarize import summarize
from spark_eval.tables.finish import finish
from tests.helpers import assert_same_tables, close, rows_of

TASKS = {
    "binary": {"label": "y", "models": {"a": {"score": "s"}, "b": {"score": "t"}}},
    "regression": {"label": "amount", "models": {"a": {"prediction": "guess"}, "b": {"prediction": "other"}}},
    "multiclass": {"label": "grade", "models": {"a": {"prediction": "given"}, "b": {"prediction": "y"}}},
}
EXPECTED = {"binary": "log_loss", "regression": "pearson", "multiclass": "kappa"}


def drawn(seed, rows=400):
    """Segments of many sizes, with gaps. One lies so far from zero that its moments need a centre."""
    rng = np.random.default_rng(seed)
    g = rng.zipf(1.7, rows).clip(max=12)
    amount = np.where(g == 2, 1e9, 0) + np.where(g == 3, 5, rng.normal(size=rows))
    frame = pd.DataFrame({"g": g, "amount": amount, "w": rng.choice([0, 0.2, 1, 7], rows)})
    frame["y"], frame["grade"], frame["given"] = (rng.integers(0, count, rows) for count in (2, 3, 4))
    for score, guess in (("s", "guess"), ("t", "other")):
        frame[score], frame[guess] = rng.random(rows), amount + rng.normal(size=rows)
    for name in ("s", "t", "guess", "other"):
        frame.loc[rng.random(rows) < 0.05, name] = np.nan
    return frame


def summary(spark, frame, options, until):
    config = Evaluation(**options)
    rows, _ = prepare(Table(to_spark(spark, frame, config.columns)), None, Roles.of(config))
    return summarize(rows, None, make_plan(config, rows, None), until)


def check(spark, frame, options, merged, until):
    tables = {name: table.rows() for name, table in finish(merged, until).items()}
    kept = {row["metric"] for row in tables["metrics"]}
    assert {"rows", EXPECTED[options["task"]]} <= kept and "auc" not in kept
    assert sum(row["lower"] is not None for row in tables["metrics"]) >= 10 and "comparisons" in tables
    with evaluate(frame, **options) as whole:
        for name, rows in tables.items():
            assert_same_tables(rows, [row for row in rows_of(whole[name]) if row.get("metric", "rows") in kept])


@pytest.mark.parametrize("task", TASKS)
@settings(max_examples=2, phases=[Phase.generate])
@given(
    st.integers(0, 1_000),
    st.sets(st.integers(40, 360).map(lambda at: at // 20 * 20), min_size=1, max_size=2),
    st.booleans(),
)
def test_any_split(spark, task, seed, cuts, weighted):
    frame, bounds = drawn(seed), [0, *sorted(cuts), 400]
    options = TASKS[task] | {"task": task, "segments": ["g"], "weight": "w" if weighted else None}
    options |= {"gains": False, "curves": False} if task == "binary" else {}
    with tuned(spark), ExitStack() as until:
        parts = [summary(spark, frame[start:end], options, until) for start, end in pairwise(bounds)]
        check(spark, frame, options, merge([merge(parts[:1], until), *parts[1:]], until), until)


def test_summaries_on_the_executors_and_with_other_column_types(spark, resize):
    frame, options = drawn(1), TASKS["regression"] | {"task": "regression", "segments": ["g"]}
    with tuned(spark), ExitStack() as until:
        first = summary(spark, frame[:150].astype({"g": str}), options, until)
        resize(driver_segments=0)
        merged = merge([first, summary(spark, frame[150:], options, until)], until)
        resize()
        check(spark, frame, options, merged, until)


def test_a_merged_curve_has_every_row_and_other_configs_are_refused(spark):
    frame, options = drawn(2).dropna(), {"task": "binary", "label": "y", "score": "s", "metrics": []}
    with tuned(spark), ExitStack() as until:
        parts = [summary(spark, frame[start::2], options, until) for start in (0, 1)]
        curve = in_order(State(merge(parts, until).parts.part, 0))
        with pytest.raises(ValueError, match="same models"):
            merge([parts[0], summary(spark, frame, options | {"score": "t"}, until)], until)
    assert (curve["weight"].sum(), curve["positives"].sum()) == (len(frame), frame.y.sum())
    assert -curve["mean"] @ curve["weight"] == close(frame.s.sum())
