"""spark-eval beside the usual ways, warm, with the answers checked equal.

python -m benchmarks.peers [WORDS IN A ROW'S TITLE ...]
"""

import sys
from functools import partial

from pyspark.ml.evaluation import BinaryClassificationEvaluator, RegressionEvaluator

from benchmarks import queries
from benchmarks.harness import (
    BINARY,
    REGRESSION,
    ROWS,
    THREE_SLICINGS,
    answers,
    assert_equal,
    heading,
    in_turns,
    line,
    main_table,
    ours,
    session,
    warm,
)
from benchmarks.single_machine import polars_scorecard, rapidstats_auc, scikit_learn_auc

ONE, THREE = ["overall"], ["overall", *THREE_SLICINGS]
WARM_UP = 8  # seconds on a small table, for us and for each peer


def main(words, spark):
    large, small = main_table(spark), main_table(spark, ROWS // 50)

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

    def scorecard(run):
        found = queries.decile_answers(run, THREE) | queries.auc_answers(run, THREE)
        return found | queries.aggregates(run, THREE, queries.losses())

    errors = REGRESSION | {"metrics": list(queries.ERRORS)}
    sliced = {"segments": THREE_SLICINGS}
    duck = queries.duck
    # By work: our settings, and the peers.
    table = {
        "MSE, RMSE, MAE, MAPE, Pearson": (
            errors,
            {
                "Three MLlib evaluator calls and `stat.corr`": mllib_errors,
                "DuckDB, no intervals": lambda path: queries.aggregates(duck(path), ONE, queries.ERRORS),
            },
        ),
        "The same, three slicings": (
            errors | sliced,
            {
                "One Spark SQL query, with the same intervals": lambda path: queries.error_intervals(sql(path), THREE),
                "One Spark SQL query, no intervals": lambda path: queries.aggregates(sql(path), THREE, queries.ERRORS),
                "DuckDB, no intervals": lambda path: queries.aggregates(duck(path), THREE, queries.ERRORS),
            },
        ),
        "Deciles": (
            BINARY | {"metrics": []},
            {
                "Spark SQL `NTILE`": lambda path: queries.decile_answers(sql(path), ONE),
                "DuckDB `ntile`": lambda path: queries.decile_answers(duck(path), ONE),
            },
        ),
        "Exact AUC": (
            BINARY | {"metrics": ["auc"], "gains": False},
            {
                "MLlib, `numBins=0`": mllib_auc,
                "Spark SQL window over distinct scores": lambda path: queries.auc_answers(sql(path), ONE),
                "pandas and scikit-learn": scikit_learn_auc,
                "DuckDB window over distinct scores": lambda path: queries.auc_answers(duck(path), ONE),
                "rapidstats": rapidstats_auc,
            },
        ),
        "Binary scorecard, three slicings": (
            BINARY | sliced,
            {
                "Spark SQL": lambda path: scorecard(sql(path)),
                "DuckDB": lambda path: scorecard(duck(path)),
                "Polars, sorting once": lambda path: polars_scorecard(path, THREE_SLICINGS),
            },
        ),
    }
    heading("Work", "Ours", "Peer", "Its time", "Its time over ours")
    for work, (settings, peers) in table.items():
        peers = {name: peer for name, peer in peers.items() if not words or any(w in f"{work} {name}" for w in words)}
        sides = [partial(ours, spark, **settings), *peers.values()] if peers else []
        for side in sides:
            warm(partial(side, small), WARM_UP)
        found = in_turns(*(partial(side, large) for side in sides), seconds=20)
        for name, (theirs, expected) in zip(peers, found[1:], strict=True):
            seconds, tables = found[0]
            assert_equal(answers(tables), expected)
            line(work, f"{seconds:.1f} s", name, f"{theirs:.1f} s", f"{theirs / seconds:.2f}")


if __name__ == "__main__":
    main(sys.argv[1:], session(memory="6g"))  # the peers' single-partition sorts would spill in less
