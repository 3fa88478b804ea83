"""Proof that the sums pass and the rank pass saw the same rows."""

import numpy as np

from spark_eval.engine.ranking import Ranking
from spark_eval.engine.state import State
from spark_eval.engine.terms import Records, Sum
from spark_eval.errors import DataError
from spark_eval.metrics.declaration import Order

CHANGED = (
    "The input changed between two passes over it. Evaluate a table that nothing is writing to, "
    "and cache or save a DataFrame whose rows are random."
)


def tally_needs(order: Order) -> list[Sum]:
    """The weight, key and target, and the magnitude against which the target's rounding is judged."""
    target = "0" if order.with_baseline else order.target
    magnitude = target if order.binary else f"abs({target})"
    return [Sum(terms, 1, order.among) for terms in ((), (order.key,), (target,), (magnitude,))]


def tally(order: Order, ranking: Ranking) -> Records:
    own = (ranking.negatives if order.with_baseline else ranking.size).own
    size = ranking.by_segment(own)
    largest = np.maximum(-ranking.key[ranking.bounds[:-1]], ranking.key[ranking.bounds[1:] - 1])
    return {
        "segment": ranking.segments,
        "size": size,
        "size scale": size * ranking.weighted,  # counts must be equal
        "key": ranking.by_segment(own * ranking.key),
        "key scale": size * largest,
        "target": ranking.by_segment(ranking.positives.own) * (not order.with_baseline),
    }


def check_tally(s: State, index: int, order: Order) -> None:
    ranked = s.totals(f"tally/{index}")
    *sums, ranked["target scale"] = (s[each] for each in tally_needs(order))
    for name, summed in zip(("size", "key", "target"), sums, strict=True):
        # Where a sum overflows this is false, as that proves nothing.
        if (np.abs(ranked[name] - summed) > 1e-9 * ranked[f"{name} scale"] + 1e-300).any():
            raise DataError(CHANGED)
