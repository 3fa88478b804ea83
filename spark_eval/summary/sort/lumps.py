"""Ranking without moving most rows, where only a few cuts are wanted, as for deciles.

The sample brackets each cut. A range outside every bracket is closed: its rows travel as lumps that keep their sums
and their first and last key. If a cut turns out to lie in a closed range, the pass runs again with all ranges open.
"""

from collections.abc import Sequence

import numpy as np

from spark_eval.arrays import Array, Records, between, changes, offsets
from spark_eval.metrics.cuts import Cuts
from spark_eval.metrics.ranking import Ranking, slice_sums

LUMP_ROWS = 4


def bracketed(keys: Array, weights: Array | None, cuts: Sequence[Cuts], sampled: float, deviations: float) -> Array:
    """Which rows of a segment's sorted sample may have a cut beside them in the table."""
    scale = 1 if weights is None else weights.max()
    each = np.ones(len(keys)) if weights is None else weights / scale
    running, squares = offsets(each), offsets(each * each)
    total, last = running[-1], len(keys) - 1
    # A cut at a fixed weight, such as a budget's, is a share of a total that is only estimated.
    doubt = np.exp(deviations * np.sqrt(squares[-1]) / total * np.array([1, -1]))
    totals = total * scale / sampled * doubt
    marks = np.zeros(len(keys) + 1, int)
    for cut in cuts:
        firsts, lasts = np.searchsorted(keys, cut.keys) - 1, np.searchsorted(keys, cut.keys, "right")
        if cut.positions:
            shares = np.clip(cut.positions(totals, weights is not None) / totals[:, None], 0, 1)
            before = np.interp(shares * total, running, squares)
            error = np.sqrt((1 - shares) ** 2 * before + shares**2 * (squares[-1] - before)).max(axis=0)
            reach = deviations * error + deviations**2 / 3 * squares[-1] / total  # few rows are not normal
            firsts = np.append(firsts, np.searchsorted(running, shares.min(axis=0) * total - reach) - 1)
            lasts = np.append(lasts, np.searchsorted(running, shares.max(axis=0) * total + reach))
        np.add.at(marks, np.clip(firsts, 0, last), 1)
        np.add.at(marks, np.clip(lasts, 0, last) + 1, -1)
    starts = np.flatnonzero(changes(keys))  # a range ends only between two keys
    return np.repeat(np.maximum.reduceat(np.cumsum(marks[:-1]), starts) > 0, np.diff(starts, append=len(keys)))


def lumps(columns: Records, lengths: Array, wanted: Array, binary: bool) -> Records:
    """Weighted rows that stand for each wanted run: its first key, each class at its mean key, and its last key."""
    bounds, keys = offsets(lengths), columns["key"]
    size, positives, *negatives = slice_sums(columns, bounds, binary)
    parts = np.repeat(1 / size, lengths)  # of the mean, which cannot overflow as a sum can
    if "weight" in columns:
        parts *= columns["weight"]
    parts *= keys
    first, last = keys[bounds[:-1][wanted]], keys[bounds[1:][wanted] - 1]
    mean = np.clip(between(parts, bounds)[wanted], first, last)
    weight, target = np.zeros((len(mean), LUMP_ROWS)), np.zeros((len(mean), LUMP_ROWS), columns["target"].dtype)
    if binary:
        weight[:, 1], weight[:, 2], target[:, 1] = positives[wanted], negatives[0][wanted], 1
    else:
        weight[:, 1], target[:, 1] = size[wanted], (positives / size)[wanted]
    return {
        "key": np.column_stack([first, mean, mean, last]).ravel(),
        "target": target.ravel(),
        "weight": weight.ravel(),
    }


def holds_a_cut(closed: Ranking, cuts: Sequence[Cuts]) -> bool:
    size, slack = closed.size, 2 * closed.slack(closed.size)
    start, end = size.end[0] - size.size[0] - slack, size.end[-1] + slack
    positions = (cut.positions(size.total, closed.weighted) for cut in cuts if cut.positions)
    return any(((start <= each) & (each <= end)).any() for each in positions)
