"""Binary classification metrics."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any

import numpy as np

from spark_eval.arrays import Array, Records
from spark_eval.metrics.agreement import Classes, f_score
from spark_eval.metrics.curve import CALIBRATION, GAINS
from spark_eval.metrics.declaration import Compute, Estimate, Metric, Paired, Setup, Statistic, by_score, declare
from spark_eval.metrics.intervals import Rate
from spark_eval.metrics.losses import LOG_LOSS, PAIRED_ACCURACY, PAIRED_LOG_LOSS, PAIRED_SQUARED, SQUARED
from spark_eval.metrics.pairs import DIFFERENCES, ONE_CLASS, PLACEMENTS, area, area_difference
from spark_eval.metrics.ranking import Ranking
from spark_eval.metrics.state import State
from spark_eval.metrics.terms import USED, WEIGHT, Sum, extremes

metric = declare("binary")

TP, FP, FN, TN = (f"{USED} AND y = {y} AND h = {h}" for h in (1, 0) for y in (1, 0))
OUTCOMES = [Sum(among=outcome) for outcome in (TP, FP, FN, TN)]
SCORE_RANGE = extremes("p", among="p IS NOT NULL")
SOFT_SCORES = Sum(power=0, among="p * p != p")
NO_POSITIVES, NO_NEGATIVES = "No label is positive.", "No label is negative."


def _guarded(reason: Callable[[Setup], str], **traits: Any) -> Callable[[Compute], Metric]:
    """Declare a metric that is undefined in every segment, and in comparisons, when the model gives a `reason`."""

    def guard(compute: Compute) -> Compute:
        return wraps(compute)(lambda s, setup: compute(s, setup).unless(bool(reason(setup)), reason(setup)))

    traits["needs"] = [*traits["needs"], *SCORE_RANGE]
    if paired := traits.get("paired"):
        traits["paired"] = replace(paired, compute=guard(paired.compute))
    return lambda compute: metric(**traits)(guard(compute))


def of_probabilities(**traits: Any) -> Callable[[Compute], Metric]:
    return _guarded(lambda setup: setup.no_probabilities, given="score", better="lower", **traits)


def at_threshold(**traits: Any) -> Callable[[Compute], Metric]:
    return _guarded(lambda setup: setup.no_threshold, **({"needs": OUTCOMES, "better": "higher"} | traits))


def of_rate(rate: Rate, **traits: Any) -> Callable[[Compute], Metric]:
    return at_threshold(needs=rate.needs, interval="Wilson", **traits)


def _total(s: State, *outcomes: str) -> Array:
    return np.sum([s[Sum(among=outcome)] for outcome in outcomes], axis=0)


def _share(s: State, rate: Rate, when_empty: str) -> Estimate:
    estimate = rate.estimate(s)
    return estimate.unless(np.isnan(estimate.value), when_empty)


PREVALENCE = Rate((TP, FN), (FP, TN))


@metric(needs=PREVALENCE.needs, interval="Wilson", mean=True)
def positive_rate(s: State, setup: Setup) -> Estimate:
    """The share of rows whose label is positive."""
    return PREVALENCE.estimate(s)


_AREA = {"needs": [PLACEMENTS], "better": "higher", "given": "score", "interval": "DeLong"}
_BACKWARDS = "The scores rank backwards. Check `higher_is`, and for a vector of scores the order of `classes`."


@metric(paired=Paired([DIFFERENCES], lambda s, _: s.once(area_difference)), **_AREA)
def auc(s: State, setup: Setup) -> Estimate:
    """Area under the ROC curve: the chance that a positive outranks a negative, a tie counting half."""
    estimate = s.once(area)
    return estimate.noting(np.asarray(estimate.upper) < 0.5, _BACKWARDS)


@metric(paired=Paired([DIFFERENCES], lambda s, _: s.once(area_difference).scaled(2)), **_AREA)
def gini(s: State, setup: Setup) -> Estimate:
    """2 auc - 1: 0 for a random ranking and 1 for a perfect one."""
    return s.once(area).scaled(2, -1)


def _precision_sum(ranking: Ranking) -> Records:
    steps = ranking.positives.own * (ranking.positives.end / ranking.size.end)
    return {"segment": ranking.segments, "sum": ranking.by_segment(steps)}


def _widest_gap(ranking: Ranking) -> Records:
    found, alarms = (side.end * ranking.spread(1 / side.total) for side in (ranking.positives, ranking.negatives))
    found -= alarms
    return {"segment": ranking.segments, "gap": ranking.by_segment(np.abs(found, out=found), np.maximum)}


PRECISIONS = Statistic("precisions", by_score(binary=True), _precision_sum)
GAPS = Statistic("gaps", by_score(binary=True), _widest_gap)


@metric(needs=[PRECISIONS, *OUTCOMES], better="higher", given="score")
def average_precision(s: State, setup: Setup) -> Estimate:
    """Area under the precision-recall curve, as a step sum over distinct scores."""
    value = s.totals(PRECISIONS.name)["sum"] / _total(s, TP, FN)
    return Estimate(np.minimum(value, 1)).unless(_total(s, TP, FN) == 0, NO_POSITIVES)


@metric(needs=[GAPS, *OUTCOMES], better="higher", given="score")
def ks(s: State, setup: Setup) -> Estimate:
    """Kolmogorov-Smirnov: the widest gap between the true and false positive rates."""
    found = s.records(GAPS.name)
    value = np.minimum(s.extreme(found["at"], found["gap"], np.fmax), 1)
    return Estimate(value).unless((_total(s, TP, FN) == 0) | (_total(s, FP, TN) == 0), ONE_CLASS)


@metric(needs=[GAINS, *OUTCOMES], better="higher", given="score")
def top_lift(s: State, setup: Setup) -> Estimate:
    """How many times the overall positive rate the first gains group has."""
    found = s.records(GAINS.name)
    top = found["bucket"] == s.extreme(found["at"], found["bucket"], np.fmin)[found["at"]]
    return Estimate(s.add(found["at"][top], found["lift"][top])).unless(_total(s, TP, FN) == 0, NO_POSITIVES)


@of_probabilities(needs=LOG_LOSS.needs, interval="Hall", paired=PAIRED_LOG_LOSS, mean=True)
def log_loss(s: State, setup: Setup) -> Estimate:
    """Mean of minus the log of the probability given to the true class."""
    return LOG_LOSS.estimate(s)


@of_probabilities(needs=SQUARED.needs, interval="Hall", paired=PAIRED_SQUARED, mean=True)
def brier(s: State, setup: Setup) -> Estimate:
    """Mean squared error of the probability."""
    return SQUARED.estimate(s).clipped(0, 1)


@of_probabilities(needs=[CALIBRATION])
def ece(s: State, setup: Setup) -> Estimate:
    """Expected calibration error: the mean gap between score and positive rate, over ten equal-width bins."""
    bins = s.records(CALIBRATION.name)
    return Estimate(s.add(bins["at"], np.abs(bins["positives"] - bins["mean_score"] * bins["size"])) / s[WEIGHT])


@at_threshold(total=True)
def tp(s: State, setup: Setup) -> Estimate:
    """True positives: positives predicted positive."""
    return Estimate(_total(s, TP))


@at_threshold(better="lower", total=True)
def fp(s: State, setup: Setup) -> Estimate:
    """False positives: negatives predicted positive."""
    return Estimate(_total(s, FP))


@at_threshold(better="lower", total=True)
def fn(s: State, setup: Setup) -> Estimate:
    """False negatives: positives predicted negative."""
    return Estimate(_total(s, FN))


@at_threshold(total=True)
def tn(s: State, setup: Setup) -> Estimate:
    """True negatives: negatives predicted negative."""
    return Estimate(_total(s, TN))


def _classes(s: State) -> Classes:
    tp, fp, fn, tn = (s[outcome] for outcome in OUTCOMES)
    at = np.tile(np.arange(len(s)), 2)
    return Classes(s, at, np.append(tp + fn, tn + fp), np.append(tp + fp, tn + fn), np.append(tp, tn))


ACCURACY = Rate((TP, TN), (FP, FN))
PRECISION, NPV = Rate((TP,), (FP,)), Rate((TN,), (FN,))
RECALL, FNR = Rate((TP,), (FN,)), Rate((FN,), (TP,))
SPECIFICITY, FPR = Rate((TN,), (FP,)), Rate((FP,), (TN,))


@of_rate(ACCURACY, paired=PAIRED_ACCURACY, mean=True)
def accuracy(s: State, setup: Setup) -> Estimate:
    """The share of rows whose predicted class is right."""
    return ACCURACY.estimate(s)


@at_threshold()
def balanced_accuracy(s: State, setup: Setup) -> Estimate:
    """Mean recall over the classes seen as label."""
    return s.once(_classes).balanced_accuracy()


@of_rate(PRECISION)
def precision(s: State, setup: Setup) -> Estimate:
    """The share of predicted positives that are positive."""
    return _share(s, PRECISION, "No row is predicted positive.")


@of_rate(RECALL)
def recall(s: State, setup: Setup) -> Estimate:
    """The share of positives that are predicted positive."""
    return _share(s, RECALL, NO_POSITIVES)


@of_rate(SPECIFICITY)
def specificity(s: State, setup: Setup) -> Estimate:
    """The share of negatives that are predicted negative."""
    return _share(s, SPECIFICITY, NO_NEGATIVES)


@of_rate(NPV)
def npv(s: State, setup: Setup) -> Estimate:
    """Negative predictive value: the share of predicted negatives that are negative."""
    return _share(s, NPV, "No row is predicted negative.")


@of_rate(FPR, better="lower")
def fpr(s: State, setup: Setup) -> Estimate:
    """False positive rate: the share of negatives that are predicted positive."""
    return _share(s, FPR, NO_NEGATIVES)


@of_rate(FNR, better="lower")
def fnr(s: State, setup: Setup) -> Estimate:
    """False negative rate: the share of positives that are predicted negative."""
    return _share(s, FNR, NO_POSITIVES)


@at_threshold()
def f1(s: State, setup: Setup) -> Estimate:
    """The harmonic mean of precision and recall."""
    value = f_score(*(s[outcome] for outcome in OUTCOMES[:3]))
    return Estimate(value).unless(np.isnan(value), "No label or prediction is positive.")


@at_threshold()
def mcc(s: State, setup: Setup) -> Estimate:
    """Matthews correlation of label and predicted class, from -1 to 1."""
    return s.once(_classes).mcc()


@at_threshold()
def kappa(s: State, setup: Setup) -> Estimate:
    """Cohen's kappa: accuracy beyond chance, where 0 is chance and 1 is perfect."""
    return s.once(_classes).kappa()
