"""The curve: a segment's ranking by score, as a row for each block of neighbouring scores.

A block has its `low`, `high` and `mean` key, and its `weight`, `positives` and `negatives`. Blocks end at every cut
that a table needs, and a score with a cut inside it is a block of its own. So a query over the curve is exact.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from spark_eval.arrays import Array, Records, between, changes, group, sort, where
from spark_eval.metrics.cuts import Cuts, Grouping, marks
from spark_eval.metrics.declaration import Groups, Statistic, by_score
from spark_eval.metrics.ranking import Ranking, Sorted
from spark_eval.metrics.state import State

CURVE = "curve"
SUMS = ("weight", "positives", "negatives")
SQUARES = ("positive squares", "negative squares")  # of weights, in a sketch

GAINS = Groups("gains", lambda setup: setup.gains)
CALIBRATION = Groups("calibration", lambda setup: Grouping(setup.bands(tuple(np.arange(1, 10) / 10))))
CAMPAIGN = Groups("campaign", lambda setup: Grouping(top=float(setup.contacts)), overall_only=True)
THRESHOLDS = 100  # steps of equal weight
AT_THRESHOLDS = Cuts(lambda totals, _: totals[:, None] * np.arange(THRESHOLDS + 1) / THRESHOLDS, inside_ties=False)


def curve(binary: bool, cuts: Sequence[Cuts]) -> Statistic:
    return Statistic(CURVE, by_score(binary), partial(_blocks, cuts), cuts=tuple(cuts))


def _blocks(cuts: Sequence[Cuts], ranking: Ranking) -> Records:
    scores = dict.fromkeys(("low", "high", "mean"), ranking.key)
    scores |= {"weight": ranking.size.size, "positives": ranking.positives.size}
    scores |= {"negatives": ranking.negatives.size} if ranking.binary else {}
    blocks = _joined(scores, ranking, cuts)
    return blocks if ranking.leads else where(blocks, np.zeros(0, int))


def _joined(blocks: Records, ranking: Ranking, cuts: Sequence[Cuts]) -> Records:
    """The ranking's blocks, joined between one cut and the next."""
    size, found = ranking.size, [ranking.bounds]
    for cut in cuts:
        if not cut.positions:
            found.append(ranking.search(ranking.key, np.tile(cut.keys, (len(ranking.segments), 1))).ravel())
            continue
        positions = cut.positions(size.total, ranking.weighted)
        found.append(marks(ranking, size, positions)[2] + 1)
        if cut.inside_ties:
            found.append(ranking.search(size.end, positions + ranking.slack(size), right=True).ravel())
    is_bound = np.zeros(len(ranking.key) + 1, bool)
    is_bound[np.concatenate(found)] = True
    return added_up(blocks, ranking, is_bound)


def added_up(blocks: Records, ranking: Ranking, is_bound: Array) -> Records:
    """The blocks between one bound and the next, as one. There is a bound before each segment, and at the end."""
    size, bounds = ranking.size, np.flatnonzero(is_bound)
    segment = np.searchsorted(ranking.bounds, bounds[:-1], "right") - 1
    sums = {name: between(blocks[name], bounds) for name in (*SUMS, *SQUARES) if name in blocks}
    low, high = blocks["low"][bounds[:-1]], blocks["high"][bounds[1:] - 1]
    # As parts of the segment's mean, which cannot overflow.
    parts = between(blocks["mean"] * (blocks["weight"] * ranking.spread(1 / size.total)), bounds)
    mean = np.fmin(np.fmax(parts / (sums["weight"] / size.total[segment]), low), high)
    return {"segment": ranking.segments[segment], "low": low, "high": high, "mean": mean} | sums


def in_order(s: State, name: str = CURVE) -> Records:
    """The curves of all segments."""
    blocks = s.records(name)
    if not len(blocks["at"]):
        return {each: blocks[each] for each in ("at", "low", "high", "mean", *SUMS)}
    order = group(blocks["at"], len(s))
    if ((np.diff(blocks["low"][order]) < 0) & ~changes(blocks["at"][order])[1:]).any():  # some came in several pieces
        order = sort(blocks["low"])[0]
        order = order[group(blocks["at"][order], len(s))]
    return where(blocks, order)


def coarser(blocks: Records, cuts: Cuts, weighted: bool) -> Records:
    """Curves in order, without the block ends that only other cuts need."""
    if not len(blocks["at"]):
        return blocks
    starts: Array = np.flatnonzero(changes(blocks["at"]))
    columns = {"key": blocks["low"], "weight": blocks["weight"], "target": np.zeros(len(blocks["at"]))}
    rows = Sorted(blocks["at"][starts], np.append(starts, len(blocks["at"])), columns)
    joined = _joined(blocks, Ranking(rows, False, weighted, None), [cuts])
    return joined | {"at": joined["segment"]}
