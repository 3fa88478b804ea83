"""How often the 95% intervals hold the truth, and how often two equally good models differ at p < 0.05.

python -m benchmarks.coverage
"""

from contextlib import ExitStack
from itertools import product

import numpy as np
import pandas as pd
from pyspark.sql import SparkSession
from scipy import special, stats

from spark_eval import evaluate
from spark_eval.config import Evaluation
from spark_eval.rows.prepare import prepare
from spark_eval.rows.roles import Roles
from spark_eval.sources.columns import Table
from spark_eval.sources.from_pandas import to_spark
from spark_eval.spark.settings import tuned
from spark_eval.summary.plan import make_plan
from spark_eval.summary.summarize import summarize
from spark_eval.tables.finish import finish
from spark_eval.tables.gates import ALARMS

DESIGNS = ("unweighted", "random weights", "downsampled")
TRIALS, ROWS = 2_000, 400
PREVALENCE, KEPT = 0.25, 0.3  # a downsampled design keeps this share of the common class


def _drawn(rng, design):
    """Each row's trial, whether it is of the rare class, and its weight."""
    n = TRIALS * ROWS
    share = PREVALENCE / (PREVALENCE + KEPT * (1 - PREVALENCE)) if design == "downsampled" else PREVALENCE
    rare = rng.random(n) < share
    weights = {"random weights": rng.uniform(0.2, 2, n), "downsampled": np.where(rare, 1, 1 / KEPT)}
    return pd.DataFrame({"trial": np.arange(n) // ROWS, "rare": rare, "w": weights.get(design, 1.0)})


def _shares(frame, design, truth, **settings):
    settings |= {"weight": None if design == "unweighted" else "w", "segments": ["trial"], "metrics": list(truth)}
    with evaluate(frame, label="y", gains=False, **settings) as result:
        found = result.metrics.where("segment_by = 'trial' AND model = 'a' AND lower IS NOT NULL").toPandas()
        tests = result.comparisons.where("segment_by = 'trial'").toPandas()
    covered = found.metric.map(truth).between(found.lower, found.upper).groupby(found.metric).sum() / TRIALS
    return covered.to_dict(), (tests.p_value < 0.05).groupby(tests.metric).mean().to_dict()


def binary_coverage(design):
    rng = np.random.default_rng(1)
    frame = _drawn(rng, design)
    shared = rng.normal(size=len(frame))
    for model in "ab":  # each model's margin is normal, about 0.5 for a positive and -0.7 for a negative
        margin = np.where(frame.rare, 0.5, -0.7) + 0.6 * shared + 0.8 * rng.normal(size=len(frame))
        frame[model] = special.expit(margin)

    def mean(loss):
        positive, negative = stats.norm(0.5), stats.norm(0.7)  # of the margin towards the true class
        return PREVALENCE * positive.expect(loss) + (1 - PREVALENCE) * negative.expect(loss)

    recall, specificity, auc = stats.norm.cdf([0.5, 0.7, 1.2 / 2**0.5])
    tp, tn = PREVALENCE * recall, (1 - PREVALENCE) * specificity
    truth = {"auc": auc, "gini": 2 * auc - 1, "positive_rate": PREVALENCE, "accuracy": tp + tn}
    truth |= {"recall": recall, "fnr": 1 - recall, "specificity": specificity, "fpr": 1 - specificity}
    truth |= {"precision": tp / (tp + 1 - PREVALENCE - tn), "npv": tn / (tn + PREVALENCE - tp)}
    truth |= {"brier": mean(lambda x: special.expit(-x) ** 2), "log_loss": mean(lambda x: -special.log_expit(x))}
    models = {name: {"score": name} for name in "ab"}
    return _shares(frame.rename(columns={"rare": "y"}), design, truth, task="binary", models=models)


def regression_coverage(design, errors):
    """`errors` is normal, or log-normal (sigma 1) with a random sign."""
    rng = np.random.default_rng(2)
    frame = _drawn(rng, design)
    n = len(frame)
    frame["y"] = 10 + 2 * frame.rare + rng.normal(0, 2, n)
    for model in "ab":
        frame[model] = frame.y + (
            rng.normal(size=n) if errors == "normal" else rng.lognormal(size=n) * rng.choice([-1, 1], n)
        )
    mae, mse = ((2 / np.pi) ** 0.5, 1) if errors == "normal" else (np.exp(0.5), np.exp(2))
    variance = 4 + 4 * PREVALENCE * (1 - PREVALENCE)
    truth = {"mae": mae, "mse": mse, "mean_error": 0, "pearson": (variance / (variance + mse)) ** 0.5}
    return _shares(frame, design, truth, task="regression", models={name: {"prediction": name} for name in "ab"})


def _binormal(rng, y, auc):
    """Two equally good models whose margins correlate."""
    shared = stats.norm.ppf(auc) * 2**0.5 * (y - 0.5) + 0.6 * rng.normal(size=len(y))
    return {model: special.expit(shared + 0.8 * rng.normal(size=len(y))) for model in "ab"}


def small_auc_coverage(trials=1_000):
    """By true AUC and the sizes of the classes."""
    rng, parts = np.random.default_rng(3), []
    for auc, sizes in product((0.7, 0.95), ((2, 8), (5, 5), (5, 45), (20, 20), (25, 100), (90, 90))):
        y = np.tile(np.repeat([1, 0], sizes), trials)
        keys = {"design": f"{auc} {sizes}", "trial": np.arange(len(y)) // sum(sizes), "y": y}
        parts.append(pd.DataFrame(keys | _binormal(rng, y, auc)))
    settings = {"models": {name: {"score": name} for name in "ab"}, "metrics": ["auc"], "gains": False}
    with evaluate(pd.concat(parts), task="binary", label="y", segments=[["design", "trial"]], **settings) as result:
        found, tests = (
            table.where(f"segment_by != 'overall' AND metric = 'auc' AND model = '{model}'")
            .selectExpr("*", "get_json_object(segment, '$.design') AS design")
            .toPandas()
            for table, model in ((result.metrics, "a"), (result.comparisons, "b"))
        )
    covered = found.design.str.split().str[0].astype(float).between(found.lower, found.upper)
    alarms = (tests.p_value < 0.05).groupby(tests.design).mean()
    return pd.DataFrame({"covered": covered.groupby(found.design).mean(), "alarms": alarms})


def gate_alarms(nights=150, segments=200, rows=40):
    """How often a gate over many segments fails, when each segment is truly at its limit.

    Holm's first step decides that: it takes a p-value under the gate's level over the number of segments.
    """
    rng = np.random.default_rng(5)
    y = np.tile([1, 0], nights * segments * rows // 2)
    frame = pd.DataFrame({"trial": np.arange(len(y)) // rows, "y": y} | _binormal(rng, y, 0.9))
    margin = stats.norm(stats.norm.ppf(0.9) / 2**0.5)  # towards the true class
    limits = {"auc": {"min": 0.9}, "accuracy": {"min": margin.sf(0)}}
    limits["brier"] = {"max": margin.expect(lambda x: special.expit(-x) ** 2)}
    limits["log_loss"] = {"max": margin.expect(lambda x: -special.log_expit(x))}
    gates = [{"metric": name, "model": "a", "significant": True} | limit for name, limit in limits.items()]
    gates += [{"metric": name, "no_worse_than": "a"} for name in limits]
    settings = {
        "models": {name: {"score": name} for name in "ab"},
        "metrics": [],
        "gains": False,
        "segments": ["trial"],
    }
    config = Evaluation(task="binary", label="y", gates=[gate | {"segment_by": "trial"} for gate in gates], **settings)
    spark = SparkSession.active()
    with tuned(spark), ExitStack() as until:
        rows, _ = prepare(Table(to_spark(spark, frame, config.columns)), None, Roles.of(config))
        tests = finish(summarize(rows, None, make_plan(config, rows, None), until), until)["tests"].frame.toPandas()
    tests["night"] = tests.segment.str.extract(r"(\d+)")[0].astype(int) // segments
    failed = (tests.groupby(["test", "night"]).p_value.min() <= ALARMS / segments).groupby("test").mean()
    return {f"{each.gate.metric} {rule}": failed[i] for each in config.criteria for rule, i in each.tests.items()}


def main():
    from benchmarks.harness import session

    session()
    print(small_auc_coverage(), gate_alarms(), sep="\n")
    for design in DESIGNS:
        runs = {"binary": binary_coverage(design)}
        runs |= {errors: regression_coverage(design, errors) for errors in ("normal", "log-normal")}
        for name, (covered, alarms) in runs.items():
            for what, shares in (("covered", covered), ("p < 0.05", alarms)):
                print(f"{design}, {name}, {what}:", ", ".join(f"{k} {v:.1%}" for k, v in shares.items()))


if __name__ == "__main__":
    main()
