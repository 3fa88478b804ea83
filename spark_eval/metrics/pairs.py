"""Statistics over all pairs of a positive and a negative row: AUC, DeLong's variance and his paired test."""

from collections.abc import Callable

import numpy as np

from spark_eval.engine.ranking import Ranking
from spark_eval.engine.state import State
from spark_eval.engine.terms import SHARED, Array, Records
from spark_eval.metrics.curve import by_score
from spark_eval.metrics.declaration import Estimate, Order, Setup, Statistic
from spark_eval.metrics.intervals import centred, difference, normal

ONE_CLASS = "The labels have one class."


def placement_sums(ranking: Ranking, setup: Setup) -> Records:
    positives, negatives = ranking.positives, ranking.negatives
    squares = [positives.own, negatives.own]
    if ranking.weighted:
        weight = ranking.columns["weight"]
        positive = weight * weight * ranking.columns["target"]
        squares = [ranking.by_block(positive), ranking.by_block(weight * weight - positive)]
    sides = {
        "positive": (1 - ranking.midpoint(negatives), positives.own, squares[0]),
        "negative": (ranking.midpoint(positives), negatives.own, squares[1]),
    }
    return _moments(ranking, sides, ranking.by_segment)


def _difference_sums(ranking: Ranking, setup: Setup) -> Records:
    gap = ranking.columns["carry"] - ranking.placements()
    weight = ranking.columns.get("weight", 1.0)
    positive = weight * ranking.columns["target"]
    sides = {
        name: (gap, side, side * side if ranking.weighted else side)
        for name, side in (("positive", positive), ("negative", weight - positive))
    }
    return _moments(ranking, sides, ranking.rows_by_segment)


def _moments(ranking: Ranking, sides: dict[str, tuple[Array, Array, Array]], add: Callable[[Array], Array]) -> Records:
    """For each class, the sums that give a weighted mean of x and its variance."""
    records = {"segment": ranking.segments}
    for side, (x, weight, square) in sides.items():
        linear = square * x
        sums = [add(square), add(linear), add(linear * x)]
        sums += [add(weight), add(weight * x)] if ranking.weighted else sums[:2]
        records |= {f"{side} {name}": values for name, values in zip(_SUMS, sums, strict=True)}
    return records


_SUMS = ("ww", "wwx", "wwxx", "w", "wx")

PLACEMENTS = Statistic("placements", by_score, placement_sums)
DIFFERENCES = Statistic(
    "differences",
    lambda setup: [Order(by_score(setup)[0].key, "y", binary=True, among=SHARED)],
    _difference_sums,
    then=lambda setup: f"IF(ref_status = 0, {setup.reference_sign:.0f} * ref_p, NULL)",
)


def delong(s: State, kind: str) -> tuple[Array, Array, Array]:
    """The mean placement, its standard error, and where a class is missing."""
    sums = s.totals(kind)
    mean = sums["positive wx"] / sums["positive w"]
    variance, one_class = np.zeros(len(s)), np.zeros(len(s), bool)
    for side in ("positive", "negative"):
        ww, wwx, wwxx, w, _ = (sums[f"{side} {name}"] for name in _SUMS)
        # w^2 - ww is DeLong's n (n - 1) when all weights are 1.
        variance += np.where(w * w > ww * (1 + 1e-12), centred(wwxx, wwx, ww, mean) / (w * w - ww), np.nan)
        one_class |= w == 0
    return mean, np.sqrt(variance), one_class


def area(s: State) -> Estimate:
    value, error, one_class = delong(s, PLACEMENTS.kind())
    return normal(value, error).map(lambda x: np.clip(x, 0, 1)).unless(one_class, ONE_CLASS)


def area_difference(s: State) -> Estimate:
    value, error, one_class = delong(s, DIFFERENCES.kind())
    # Models that rank alike differ by rounding alone.
    return difference(np.where(np.abs(value) < 1e-13, 0, value), error).unless(one_class, ONE_CLASS)
