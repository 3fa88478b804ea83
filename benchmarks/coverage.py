"""How often the 95% intervals hold the truth, and how often two equally good models differ at p < 0.05.

python -m benchmarks.coverage
"""

import numpy as np
import pandas as pd
from scipy import special, stats

from spark_eval import evaluate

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


def main():
    from benchmarks.harness import session

    session()
    for design in DESIGNS:
        runs = {"binary": binary_coverage(design)}
        runs |= {errors: regression_coverage(design, errors) for errors in ("normal", "log-normal")}
        for name, (covered, alarms) in runs.items():
            for what, shares in (("covered", covered), ("p < 0.05", alarms)):
                print(f"{design}, {name}, {what}:", ", ".join(f"{k} {v:.1%}" for k, v in shares.items()))


if __name__ == "__main__":
    main()
