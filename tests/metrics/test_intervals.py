"""Seeded simulations, a segment per trial."""

import numpy as np
import pytest
from scipy import stats

from benchmarks.coverage import DESIGNS, binary_coverage, gate_alarms, regression_coverage, small_auc_coverage
from tests.helpers import binary, close, metrics, regression, rows_of, table


@pytest.mark.parametrize("design", DESIGNS)
def test_binary_coverage_and_false_alarms(spark, design):
    covered, alarms = binary_coverage(design)
    assert {"auc", "brier", "positive_rate", "precision", "recall", "specificity", "npv", "accuracy"} <= covered.keys()
    assert {name: share for name, share in covered.items() if not 0.93 <= share <= 0.97} == {}
    assert alarms.keys() == {"auc", "gini", "log_loss", "brier", "accuracy"}
    assert {name: share for name, share in alarms.items() if not 0.03 <= share <= 0.07} == {}


@pytest.mark.parametrize("design", DESIGNS)
def test_regression_coverage_and_false_alarms(spark, design):
    covered, alarms = regression_coverage(design, "normal")
    assert {"mae", "mse", "pearson"} <= covered.keys()
    assert {name: share for name, share in covered.items() if not 0.93 <= share <= 0.97} == {}
    assert alarms.keys() == {"mae", "mse"}
    assert {name: share for name, share in alarms.items() if not 0.03 <= share <= 0.07} == {}


def test_rates_have_wilsons_interval(spark):
    frame = table(spark, "y int, s double", [1] * 10 + [0] * 5, [0.9] * 7 + [0.1] * 8)
    found = metrics(binary(frame, metrics=["recall", "fpr"], gains=False))[None]
    for name, hits, rows in (("recall", 7, 10), ("fpr", 0, 5)):
        expected = stats.binomtest(hits, rows).proportion_ci(method="wilson")
        assert (found[name].lower, found[name].upper) == close(tuple(expected))


def test_paired_means_use_the_rows_that_both_models_have(spark):
    y, a, b, w = np.random.default_rng(0).random((4, 50))
    a[:5], b[5:12] = np.nan, np.nan
    frame = table(spark, "y double, a double, b double, w double", *(each.tolist() for each in (y, a, b, w)))
    models = {"a": {"prediction": "a"}, "b": {"prediction": "b"}, "same": {"prediction": "a"}}
    result = regression(frame, prediction=None, models=models, weight="w", metrics=["mae"])
    found = {row["model"]: row for row in rows_of(result.comparisons)}
    gaps, w = (np.abs(y - b) - np.abs(y - a))[12:], w[12:]
    mean = np.average(gaps, weights=w)
    error = np.sqrt(np.sum(w**2 * (gaps - mean) ** 2)) / w.sum()
    assert (found["b"]["lower"], found["b"]["upper"]) == close(stats.norm.interval(0.95, mean, error))
    assert found["b"]["p_value"] == close(2 * stats.norm.sf(abs(mean) / error))
    assert (found["same"]["difference"], found["same"]["p_value"]) == (0, 1)
    assert [metrics(result, model)[None]["rows"].value for model in "ab"] == [45, 43]


def test_auc_in_small_samples(spark):
    found = small_auc_coverage()
    assert len(found) == 12 and found.covered.min() >= 0.92 and found.alarms.max() <= 0.07, found


@pytest.mark.slow
def test_false_alarms_of_a_gate_over_200_segments(spark):
    alarms = gate_alarms()
    assert len(alarms) == 8 and max(alarms.values()) <= 0.05, alarms
