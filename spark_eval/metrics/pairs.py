"""Statistics over all pairs of a positive and a negative row: AUC, DeLong's variance and his paired test."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from spark_eval.arrays import Array, Records
from spark_eval.metrics.declaration import Estimate, Order, Statistic, by_score
from spark_eval.metrics.intervals import Z, centred, normal, student
from spark_eval.metrics.ranking import Ranking
from spark_eval.metrics.state import State

ONE_CLASS = "The labels have one class."
BOUNDS = "bounds"  # a window's records of how far its `auc` and `gain` may be off


def squared_weights(ranking: Ranking) -> tuple[Array, Array]:
    """Of the positives and the negatives, by block. A row that stands for several brings their `square`."""
    if not ranking.weighted:
        return ranking.positives.own, ranking.negatives.own
    columns = ranking.columns
    square = columns["square"] if "square" in columns else columns["weight"] * columns["weight"]
    positive = square * columns["target"]
    return ranking.by_block(positive), ranking.by_block(square - positive)


def placement_sums(ranking: Ranking) -> Records:
    positives, negatives = ranking.positives, ranking.negatives
    squares = squared_weights(ranking)
    sides = {
        "positive": (1 - ranking.midpoint(negatives), positives.own, squares[0]),
        "negative": (ranking.midpoint(positives), negatives.own, squares[1]),
    }
    return _moments(ranking, sides, ranking.by_segment)


def _difference_sums(ranking: Ranking) -> Records:
    gap = ranking.columns["carry"] - ranking.placements()
    weight = ranking.columns.get("weight", 1.0)
    positive = weight * ranking.columns["target"]
    sides = {
        name: (gap, side, side * side if ranking.weighted else side)
        for name, side in (("positive", positive), ("negative", weight - positive))
    }
    own = ranking.rows_by_segment(positive * ranking.columns["carry"])
    return _moments(ranking, sides, ranking.rows_by_segment) | {"own wx": own}


def _moments(ranking: Ranking, sides: dict[str, tuple[Array, Array, Array]], add: Callable[[Array], Array]) -> Records:
    """For each class, the sums that give a weighted mean of x and its variance."""
    positives = ranking.rows_by_segment(ranking.columns["target"])
    rows = {"positive rows": positives, "negative rows": np.diff(ranking.row_bounds) - positives}
    records = {"segment": ranking.segments} | rows
    for side, (x, weight, square) in sides.items():
        linear = square * x
        sums = [add(square), add(linear), add(linear * x)]
        sums += [add(weight), add(weight * x)] if ranking.weighted else sums[:2]
        records |= {f"{side} {name}": values for name, values in zip(_SUMS, sums, strict=True)}
    return records


_SUMS = ("ww", "wwx", "wwxx", "w", "wx")

PLACEMENTS = Statistic("placements", by_score(binary=True), placement_sums)
DIFFERENCES = Statistic(
    "differences", Order("IF({shared}, {score}, NULL)", "y", binary=True), _difference_sums, then="{reference_score}"
)


class Placements(NamedTuple):
    """By segment."""

    mean: Array
    error: Array  # DeLong's standard error; NaN without two rows of each class
    sizes: Array  # of the two classes; Kish's, with weights
    fewer_rows: Array  # in the smaller class

    def too_few(self, auc: Array) -> Array:
        """Where DeLong's interval falls short of its coverage."""
        return (self.fewer_rows < 20) | (self.fewer_rows * auc * (1 - auc) < 4) | (self.error == 0)


def delong(sums: Records) -> Placements:
    mean = sums["positive wx"] / sums["positive w"]
    variance, sizes = np.zeros(len(mean)), []
    for side in ("positive", "negative"):
        ww, wwx, wwxx, w, _ = (sums[f"{side} {name}"] for name in _SUMS)
        # w^2 - ww is DeLong's n (n - 1) when all weights are 1.
        variance += np.where(w * w > ww * (1 + 1e-12), centred(wwxx, wwx, ww, mean) / (w * w - ww), np.nan)
        sizes.append(w * w / ww)
    error = np.sqrt(np.where(variance < 1e-26, 0, variance))  # models that rank alike differ by rounding alone
    return Placements(mean, error, np.array(sizes), np.minimum(sums["positive rows"], sums["negative rows"]))


def _newcombe(auc: Array, sizes: Array) -> Estimate:
    """Newcombe's (2006) score interval: the true values from which the AUC lies within Z of their own deviations."""
    m, n = sizes

    def z(true: Array | float) -> Array:
        true = np.clip(true, 0, 1)
        pairs = 1 + ((m + n) / 2 - 1) * ((1 - true) / (2 - true) + true / (1 + true))
        return (auc - true) / np.sqrt(true * (1 - true) * pairs / (m * n))

    def end(outside: Array) -> Array:
        inside = auc
        for _ in range(52):
            middle = (inside + outside) / 2
            within = np.abs(z(middle)) < Z
            inside, outside = np.where(within, middle, inside), np.where(within, outside, middle)
        return inside

    return Estimate(auc, end(np.zeros(len(auc))), end(np.ones(len(auc))), z=z)


def area(s: State) -> Estimate:
    found = delong(s.totals(PLACEMENTS.name))
    auc = np.clip(found.mean, 0, 1)
    estimate = normal(auc, found.error, found.sizes.min(axis=0)).clipped(0, 1)
    if (few := found.too_few(auc) & ~np.isnan(found.error)).any():
        estimate = estimate.or_else(_newcombe(auc, found.sizes), few)
    bound = s.totals(BOUNDS)["auc"]
    estimate = replace(estimate, lower=estimate.lower - bound, upper=estimate.upper + bound).clipped(0, 1)
    return estimate.unless(found.fewer_rows == 0, ONE_CLASS)


def area_difference(s: State) -> Estimate:
    sums = s.totals(DIFFERENCES.name)
    found = delong(sums)
    gap, own = np.where(np.abs(found.mean) < 1e-13, 0, found.mean), sums["own wx"] / sums["positive w"]
    size = 2 * found.sizes.min(axis=0) - 1
    # After Agresti and Min, for paired rates: as if the models disagreed wholly on half a row more of each class.
    padded = np.sqrt(found.error**2 + (0.5 / (found.sizes + 1) ** 2).sum(axis=0)) * student(size) / Z
    error = np.where(found.too_few(own) | found.too_few(own - gap), padded, found.error)
    return normal(gap, error, size).clipped(-1, 1).unless(found.fewer_rows == 0, ONE_CLASS)
