"""Adding up the sums of several runs."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from spark_eval.arrays import Array, Records, where
from spark_eval.metrics.terms import WEIGHT, Aggregate, Extreme, Sum, recentred, spread

_IDENTITY = ("segment", "model", "actual", "predicted")


def codes(values: Iterable[Any]) -> tuple[list[Any], Array]:
    """The distinct values, and each one's place among them."""
    places: dict[Any, int] = {}
    at = np.array([places.setdefault(each, len(places)) for each in values], int)
    return list(places), at


def added_up(sums: Records, aggregates: Sequence[Aggregate]) -> Records:
    """One row for each model and segment, and in multiclass for each cell."""
    _, at = codes(zip(*(sums[name].tolist() for name in _IDENTITY), strict=True))
    sums = sums | _about_the_mean(sums, at, aggregates)
    total = where(sums, np.unique(at, return_index=True)[1])
    for each in aggregates:
        if isinstance(each, Extreme):
            each.combine.at(total[each.name], at, sums[each.name])
        else:
            total[each.name] = np.bincount(at, sums[each.name])
    return total


def _about_the_mean(sums: Records, at: Array, aggregates: Sequence[Aggregate]) -> Records:
    """The moments and their centres, moved to the mean of all the rows that they are about to be added to."""
    weight, moved = sums[WEIGHT.name], {}
    constant, shift = {}, dict.fromkeys("yp", np.zeros(len(at)))
    for column in (each for each in "yp" if spread(each)[1] in aggregates):
        deviations, _, lowest, highest = (sums[each.name] for each in spread(column))
        # A constant is never centred, so its moments may have no digit to spare. About itself they are 0.
        constant[f"d{column}"] = same = lowest == highest
        centre = np.where(same, lowest, sums[f"centre_{column}"])
        mean = np.bincount(at, centre * weight + np.where(same, 0, deviations)) / np.bincount(at, weight)
        moved[f"centre_{column}"] = np.nan_to_num(mean)[at]
        shift[column] = np.where(weight > 0, moved[f"centre_{column}"] - centre, 0)

    def own(moment: Sum) -> Array:
        return np.where(np.any([constant[term] for term in moment.terms], axis=0), 0, sums[moment.name])

    for each in aggregates:
        if isinstance(each, Sum) and constant.keys() & each.terms:
            y, p = each.terms.count("dy"), each.terms.count("dp")
            moved[each.name] = recentred(own, y, p, each.power, shift["y"], shift["p"])
    return moved
