"""Cuts of the ranking by score: gains groups, a campaign, calibration bins and thresholds."""

from collections.abc import Callable
from typing import Any

import numpy as np

from spark_eval.engine.cuts import cut, equal_groups, marks
from spark_eval.engine.ranking import Ranking
from spark_eval.engine.state import State
from spark_eval.engine.streams import Cuts
from spark_eval.engine.terms import WEIGHT, Array, Records
from spark_eval.metrics.declaration import Order, Setup, Statistic


def by_score(setup: Setup) -> list[Order]:
    return [Order(f"{setup.sign:.0f} * p", "y", setup.binary)]


def _bands(setup: Setup, edges: tuple[float, ...]) -> Cuts:
    return Cuts(keys=tuple(np.sort(setup.sign * setup.as_stored(edges))))


def _gains(setup: Setup) -> Cuts:
    def ends(totals: Array, weighted: bool) -> Array:
        if not setup.at:
            return equal_groups(totals, setup.groups, weighted)
        positions = totals[:, None] * np.array(setup.at)
        return positions if weighted else np.floor(positions + 0.500001)

    return _bands(setup, setup.edges) if setup.edges else Cuts(ends)


def _campaign(setup: Setup) -> Cuts:
    return Cuts(lambda totals, _: np.full((len(totals), 1), float(setup.contacts)))


def _grouping(name: str, cuts: Callable[[Setup], Cuts], may_keep_ties: bool = False, **traits: Any) -> Statistic:
    def reduce(ranking: Ranking, setup: Setup) -> Records:
        # A band is closed below, which is at its end when the highest score ranks first.
        return cut(ranking, cuts(setup), may_keep_ties and setup.keep_ties, closed=setup.sign < 0)

    return Statistic(name, by_score, reduce, cuts=cuts, **traits)


def _thresholds(ranking: Ranking, setup: Setup) -> Records:
    segment, _, block = marks(ranking, ranking.size, ranking.size.total[:, None] * np.arange(101) / 100)
    block, first = np.unique(block, return_index=True)
    segment = segment[first]
    records = {"segment": ranking.segments[segment], "threshold": setup.sign * ranking.key[block] + 0.0}
    for above, below, channel in (("tp", "fn", ranking.positives), ("fp", "tn", ranking.negatives)):
        total = channel.total[segment]
        rest = total - channel.end[block]
        records[above], records[below] = channel.end[block], np.where(rest > 1e-12 * total, rest, 0)
    return records


GAINS = _grouping("gains", _gains, may_keep_ties=True)
THRESHOLDS = Statistic("thresholds", by_score, _thresholds)
CALIBRATION = _grouping("calibration", lambda setup: _bands(setup, tuple(np.arange(1, 10) / 10)))
CAMPAIGN = _grouping("campaign", _campaign, overall_only=True)


def groups(s: State, setup: Setup, statistic: Statistic) -> Records:
    """A cut's groups, put together from their pieces, in order within each segment."""
    pieces = s.records(statistic.kind())
    merged, of_piece = np.unique(pieces["at"].astype(np.int64) << 16 | pieces["group"], return_inverse=True)
    at = merged >> 16
    size, positives, key = (np.bincount(of_piece, pieces[name]).astype(float) for name in ("size", "positives", "key"))
    first, last = np.full(len(at), np.inf), np.full(len(at), -np.inf)
    np.minimum.at(first, of_piece, pieces["first"])
    np.maximum.at(last, of_piece, pieces["last"])
    lowest, highest = (first, last) if setup.sign > 0 else (-last, -first)
    return {
        "at": at,
        "bucket": (merged & 0xFFFF) + 1,
        "size": size,
        "positives": positives,
        "min_score": lowest + 0.0,
        "max_score": highest + 0.0,
        "mean_score": np.clip(setup.sign * key / (size / s[WEIGHT][at]), lowest, highest) + 0.0,
    }
