"""Multiclass metrics. The sums come by cell: a pair of actual and predicted class."""

import numpy as np

from spark_eval.arrays import Array, Records
from spark_eval.metrics.agreement import Classes, f_score
from spark_eval.metrics.declaration import Estimate, Order, Setup, Statistic, declare
from spark_eval.metrics.intervals import Rate
from spark_eval.metrics.losses import LOG_LOSS, PAIRED_ACCURACY, PAIRED_LOG_LOSS
from spark_eval.metrics.pairs import ONE_CLASS, delong, placement_sums
from spark_eval.metrics.state import State
from spark_eval.metrics.terms import USED, WEIGHT
from spark_eval.order import natural

metric = declare("multiclass")

ACCURACY = Rate((f"{USED} AND h = 1",), (f"{USED} AND h = 0",))


def cells(s: State) -> tuple[Array, Records]:
    """The class names in order, and the filled cells with their classes as indices of these."""
    size = s.by_cell(WEIGHT)
    filled = size > 0
    both = np.append(s.cells["actual"][filled], s.cells["predicted"][filled])
    names = sorted(set(both), key=natural)
    index = {name: i for i, name in enumerate(names)}
    actual, predicted = np.split(np.fromiter(map(index.__getitem__, both), int, len(both)), 2)
    found = {"at": s.cell_segments[filled], "actual": actual, "predicted": predicted, "size": size[filled]}
    return np.array(names, object), found


def classes(s: State) -> tuple[Array, Classes]:
    """Each segment's classes, seen as label or prediction: their names and weights."""
    names, found = s.once(cells)
    count, size = max(len(names), 1), found["size"]
    pairs = np.append(found["at"] * count + found["actual"], found["at"] * count + found["predicted"])
    seen, index = np.unique(pairs, return_inverse=True)
    actual, predicted = np.split(index, 2)
    sums = ((actual, size), (predicted, size), (actual, size * (actual == predicted)))
    weights = (np.bincount(where, values, len(seen)).astype(float) for where, values in sums)
    return names[seen % count], Classes(s, seen // count, *weights)


def class_scores(found: Classes) -> Records:
    return {
        "precision": found.right / found.predicted,
        "recall": found.right / found.actual,
        "f1": f_score(found.right, found.predicted - found.right, found.actual - found.right),
    }


def _macro(s: State, score: str) -> Estimate:
    found = s.once(classes)[1]
    return found.mean(class_scores(found)[score], np.ones(len(found.at)))


@metric(needs=ACCURACY.needs, better="higher", interval="Wilson", paired=PAIRED_ACCURACY, mean=True)
def accuracy(s: State, setup: Setup) -> Estimate:
    """The share of rows whose predicted class is right."""
    return ACCURACY.estimate(s)


@metric(better="higher")
def balanced_accuracy(s: State, setup: Setup) -> Estimate:
    """Mean recall over the classes seen as label."""
    return s.once(classes)[1].balanced_accuracy()


@metric(better="higher")
def macro_precision(s: State, setup: Setup) -> Estimate:
    """Mean precision over the classes seen as label or prediction."""
    return _macro(s, "precision")


@metric(better="higher")
def macro_recall(s: State, setup: Setup) -> Estimate:
    """Mean recall over the classes seen as label or prediction."""
    return _macro(s, "recall")


@metric(better="higher")
def macro_f1(s: State, setup: Setup) -> Estimate:
    """Mean F1 over the classes seen as label or prediction."""
    return _macro(s, "f1")


@metric(better="higher")
def weighted_f1(s: State, setup: Setup) -> Estimate:
    """Mean F1, with each class weighted by its size."""
    found = s.once(classes)[1]
    return found.mean(class_scores(found)["f1"], found.actual)


@metric(better="higher")
def mcc(s: State, setup: Setup) -> Estimate:
    """Matthews correlation of label and predicted class, from -1 to 1."""
    return s.once(classes)[1].mcc()


@metric(better="higher")
def kappa(s: State, setup: Setup) -> Estimate:
    """Cohen's kappa: accuracy beyond chance, where 0 is chance and 1 is perfect."""
    return s.once(classes)[1].kappa()


@metric(needs=LOG_LOSS.needs, better="lower", given="score", interval="Hall", paired=PAIRED_LOG_LOSS, mean=True)
def log_loss(s: State, setup: Setup) -> Estimate:
    """Mean of minus the log of the probability given to the true class."""
    return LOG_LOSS.estimate(s)


_AGAINST_THE_REST = Order("IF({used}, -get({probabilities}, {class}), NULL)", "{true_class} = {class}", binary=True)
CLASS_PLACEMENTS = Statistic("placements of class", _AGAINST_THE_REST, placement_sums, per_class=True)


@metric(needs=[CLASS_PLACEMENTS], better="higher", given="score", listed="on request")
def macro_auc(s: State, setup: Setup) -> Estimate:
    """Mean AUC of each class against the rest, over the classes seen as label."""
    total, count = np.zeros(len(s)), np.zeros(len(s))
    for i in range(setup.classes):
        found = delong(s.totals(f"{CLASS_PLACEMENTS.name} {i}"))
        present = found.fewer_rows > 0
        total, count = total + np.where(present, found.mean, 0), count + present
    return Estimate(total / count).unless(count == 0, ONE_CLASS)
