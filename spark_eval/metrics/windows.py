"""The metrics of a window, and its ranking, from the sketches of its runs.

Blocks of different runs overlap. The best ranking that they allow has each block's positives first and its negatives
last, and the worst has them the other way round. The true AUC and gains lie between those of these two.
"""

import numpy as np

from spark_eval.arrays import Array, Records, changes, group, sort
from spark_eval.metrics.binary import GAPS
from spark_eval.metrics.curve import CALIBRATION, GAINS, SQUARES, curve
from spark_eval.metrics.cuts import Grouping
from spark_eval.metrics.declaration import Estimate, Setup, declare
from spark_eval.metrics.pairs import BOUNDS, ONE_CLASS, PLACEMENTS
from spark_eval.metrics.ranking import Ranking, Sorted
from spark_eval.metrics.sketch import CLASS_ROWS, SKETCH
from spark_eval.metrics.state import State

PERIODS = "periods"
UNDEFINED = "undefined"  # records of a `metric` that a segment cannot have, and the `note` that says why
WIDEST_GAIN_BOUND = 0.02  # past it, a segment has no gains
TOO_WIDE = f"The days' scores lie too close around a cut to bound the gains within {WIDEST_GAIN_BOUND}."

_OF_CURVES = {"better": "lower", "given": "score", "listed": "in windows"}


@declare("regression", "binary", "multiclass")(better="higher", listed="in windows", needs_rows=False)
def periods(s: State, setup: Setup) -> Estimate:
    """The runs that a window merges."""
    found, notes = s.records(PERIODS), np.full(len(s), None, object)
    notes[found["at"]] = [note or None for note in found["note"]]
    return Estimate(s.add(found["at"], found["count"]), note=notes)


@declare("binary")(needs=[PLACEMENTS], **_OF_CURVES)
def auc_bound(s: State, setup: Setup) -> Estimate:
    """The most by which a window's auc can differ from that of a run on all its rows."""
    one_class = np.minimum(*(s[rows] for rows in CLASS_ROWS.values())) == 0
    return Estimate(s.totals(BOUNDS)["auc"].astype(float)).unless(one_class, ONE_CLASS)


@declare("binary")(needs=[GAINS], **_OF_CURVES)
def gain_bound(s: State, setup: Setup) -> Estimate:
    """The same for any cum_gain."""
    return Estimate(s.totals(BOUNDS)["gain"].astype(float))


def ranked(s: State, setup: Setup, weighted: bool) -> dict[str, Records]:
    """The records that a run on all the rows would have, with their bounds."""
    blocks = s.records(SKETCH)
    if not len(blocks["at"]):
        return {}
    central, best, worst = (
        _placed(s, blocks, weighted, *at) for at in (("mean", "mean"), ("low", "high"), ("high", "low"))
    )
    at = blocks["at"]
    places = np.flatnonzero(np.bincount(at))
    inexact = s.add(at, blocks["low"] < blocks["high"])[places] > 0

    highest, lowest = (_area(each) for each in (best, worst))
    placements = PLACEMENTS.reduce(central) | {f"{side} rows": s[rows][places] for side, rows in CLASS_ROWS.items()}
    placements["positive wx"] = placements["positive w"] * (highest + lowest) / 2
    grouping = setup.gains
    if grouping.bands or grouping.keep_ties:
        gain = _between_scores(grouping, *(_placed(s, blocks, weighted, end, end) for end in ("low", "high")))
    else:
        most, likely, least = (_gains(each, _ends(grouping, each)) for each in (best, central, worst))
        gain = np.maximum(most - likely, likely - least)
    bounds = {"auc": (highest - lowest) / 2, "gain": gain.max(axis=1, initial=0)}
    bounds = {name: np.where(inexact & (each > 1e-14), each, 0) for name, each in bounds.items()}

    blocks_for_tables = curve(True, [each.grouping(setup).cuts for each in (GAINS, CALIBRATION)])
    found = {each.name: each.reduce(central) for each in (GAPS, blocks_for_tables)}
    return found | {PLACEMENTS.name: placements, BOUNDS: {"segment": central.segments} | bounds}


def _placed(s: State, blocks: Records, weighted: bool, positives_at: str, negatives_at: str) -> Ranking:
    """A ranking with each block's classes as two rows, at these of its keys."""
    weight = np.append(blocks["positives"], blocks["negatives"])
    filled, count = np.flatnonzero(weight > 0), len(blocks["at"])
    order, keys = sort(np.append(blocks[positives_at], blocks[negatives_at])[filled])
    at = blocks["at"][(order := filled[order]) % count]
    regroup = group(at, len(s))
    order, at = order[regroup], at[regroup]
    columns = {"key": keys[regroup], "weight": weight[order], "target": (order < count).view(np.int8)}
    if weighted:
        columns["square"] = np.append(*(blocks[name] for name in SQUARES))[order]
    starts = np.flatnonzero(changes(at))
    return Ranking(Sorted(s.id[at[starts]], np.append(starts, len(at)), columns), True, weighted, None)


def _area(ranking: Ranking) -> Array:
    return (
        ranking.by_segment(ranking.positives.own * (1 - ranking.midpoint(ranking.negatives))) / ranking.positives.total
    )


def _ends(grouping: Grouping, ranking: Ranking) -> Array:
    assert grouping.cuts.positions
    return grouping.cuts.positions(ranking.size.total, ranking.weighted)


def _reaching(ranking: Ranking, positions: Array) -> Array:
    """The blocks in which the ranking gets to these positions."""
    return np.minimum(ranking.search(ranking.size.end, positions), ranking.bounds[1:, None] - 1)


def _gains(ranking: Ranking, positions: Array) -> Array:
    size, positives, block = ranking.size, ranking.positives, _reaching(ranking, positions)
    beyond = np.clip((size.end[block] - positions) / size.size[block], 0, 1)
    return (positives.end[block] - beyond * positives.size[block]) / positives.total[:, None]


def _between_scores(grouping: Grouping, early: Ranking, late: Ranking) -> Array:
    """How much gain is in doubt where groups end at a score. The rankings have all rows at their block's two ends."""

    def gain(ranking: Ranking, other: Ranking) -> Array:
        if grouping.bands:
            past = ranking.search(ranking.key, np.tile(grouping.bands, (len(ranking.segments), 1)))
        else:
            last = other.key[_reaching(other, _ends(grouping, other) - other.slack(other.size))]
            past = ranking.search(ranking.key, last, right=True)
        found = np.where(past > ranking.bounds[:-1, None], ranking.positives.end[past - 1], 0)
        return found / ranking.positives.total[:, None]

    return gain(early, late) - gain(late, early)


def unless_undefined(estimate: Estimate, s: State, name: str) -> Estimate:
    found = s.records(UNDEFINED)
    if not len(found["at"]):
        return estimate
    own = found["metric"] == name
    for note in dict.fromkeys(found["note"][own]):
        estimate = estimate.unless(s.add(found["at"], own & (found["note"] == note)) > 0, note)
    return estimate
