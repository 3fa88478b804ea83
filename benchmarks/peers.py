"""spark-eval beside the usual ways, warm, with the answers checked equal.

python -m benchmarks.peers [WORDS IN A ROW'S TITLE ...]
"""

import sys
from functools import partial

import pandas as pd
from pyspark.ml.evaluation import BinaryClassificationEvaluator, RegressionEvaluator
from sklearn.metrics import roc_auc_score

from benchmarks import queries
from benchmarks.harness import (
    BINARY,
    REGRESSION,
    ROWS,
    THREE_SLICINGS,
    answers,
    assert_equal,
    heading,
    line,
    main_table,
    ours,
    session,
    timed,
    warm,
)

ONE, THREE = ["overall"], ["overall", *THREE_SLICINGS]
WARM_UP = 15  # seconds on a small table, for us and for each peer


def main(words):
    spark = session(memory="6g")  # the peers' single-partition sorts would spill in less
    large, small = main_table(spark), main_table(spark, ROWS // 100)

    warm(partial(ours, spark, small, **REGRESSION, segments=THREE_SLICINGS), 3 * WARM_UP)

    def sql(path):
        spark.read.parquet(path).createOrReplaceTempView("t")
        return lambda query: spark.sql(query).collect()

    def overall(**values):
        return {("overall", "", name): value for name, value in values.items()}

    def mllib_errors(path):
        frame, evaluator = (
            spark.read.parquet(path),
            partial(RegressionEvaluator, labelCol="actual", predictionCol="forecast"),
        )
        errors = {name: evaluator(metricName=name).evaluate(frame) for name in ("mse", "rmse", "mae")}
        return overall(**errors, pearson=frame.stat.corr("actual", "forecast"))

    def mllib_auc(path):
        evaluator = BinaryClassificationEvaluator(rawPredictionCol="score", numBins=0)
        return overall(auc=evaluator.evaluate(spark.read.parquet(path)))

    def scikit_learn(path):
        frame = pd.read_parquet(path, columns=["label", "score"])
        return overall(auc=roc_auc_score(frame.label, frame.score))

    def scorecard(run):
        found = queries.decile_answers(run, THREE) | queries.auc_answers(run, THREE)
        return found | queries.aggregates(run, THREE, queries.losses())

    errors = REGRESSION | {"metrics": list(queries.ERRORS)}
    sliced = {"segments": THREE_SLICINGS}
    # By work: our settings, and each peer with its target and how many times it is timed.
    table = {
        "MSE, RMSE, MAE, MAPE, Pearson": (
            errors,
            [("three MLlib evaluator calls and `stat.corr`", mllib_errors, 5, 3)],
        ),
        "The same, three slicings": (
            errors | sliced,
            [("one grouping-sets query", lambda path: queries.aggregates(sql(path), THREE, queries.ERRORS), 2, 5)],
        ),
        "Deciles": (
            BINARY | {"metrics": []},
            [("`NTILE` query", lambda path: queries.decile_answers(sql(path), ONE), 4, 1)],
        ),
        "Deciles, three slicings": (
            BINARY | {"metrics": []} | sliced,
            [("three `NTILE` queries", lambda path: queries.decile_answers(sql(path), THREE), 10, 1)],
        ),
        "Exact AUC alone": (
            BINARY | {"metrics": ["auc"], "gains": False},
            [
                ("pandas and scikit-learn", scikit_learn, 1.5, 3),
                ("Spark SQL window over distinct scores", lambda path: queries.auc_answers(sql(path), ONE), 6, 1),
                ("`BinaryClassificationEvaluator(numBins=0)`", mllib_auc, 30, 1),
            ],
        ),
        "Default binary run, three slicings": (
            BINARY | sliced,
            [
                ("DuckDB: deciles, AUC, log loss, Brier", lambda path: scorecard(queries.duck(path)), 2, 1),
                ("Spark SQL: the same", lambda path: scorecard(sql(path)), 15, 1),
            ],
        ),
    }
    heading("Work", "Ours", "Peer", "Its time", "Ratio", "Target")
    for work, (settings, peers) in table.items():
        peers = [peer for peer in peers if not words or any(word in f"{work} {peer[0]}" for word in words)]
        if peers:
            run = partial(ours, spark, large, **settings)
            warm(partial(ours, spark, small, **settings), WARM_UP)
            run()
            seconds, tables = timed(run, 5)
        for name, peer, target, repeats in peers:
            warm(partial(peer, small), WARM_UP)
            theirs, expected = timed(partial(peer, large), repeats)
            assert_equal(answers(tables), expected)
            missed = "" if theirs / seconds >= target else " (missed)"
            line(work, f"{seconds:.1f} s", name, f"{theirs:.1f} s", f"{theirs / seconds:.1f}x", f"{target}x{missed}")


if __name__ == "__main__":
    main(sys.argv[1:])
