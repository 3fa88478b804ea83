"""The sketch: what a run keeps of a binary ranking, so that runs can be ranked together later.

It is a curve with many blocks. The ranking is cut into cells, each an equal part of the two classes' shares together.
A block of several scores is at most a quarter larger than a cell, so it holds at most 2.5 / cells of either class.
Only pairs from blocks that overlap have no known order, and they are at most twice that share of all pairs.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from spark_eval.arrays import Array, Records, changes
from spark_eval.metrics.binary import GAPS, OUTCOMES, SCORE_RANGE
from spark_eval.metrics.curve import CALIBRATION, GAINS, SQUARES, SUMS, added_up, in_order
from spark_eval.metrics.declaration import Metric, Paired, Setup, Statistic, by_score
from spark_eval.metrics.pairs import PLACEMENTS, squared_weights
from spark_eval.metrics.ranking import Ranking, Sorted
from spark_eval.metrics.state import State
from spark_eval.metrics.terms import USED, Aggregate, Extreme, Sum

SKETCH = "sketch"
OVERALL_CELLS, SEGMENT_CELLS = 5_120, 512  # which keep auc within 0.0005 and 0.005
MOST_SEGMENTS = 1_000  # of a slicing in one run
_FEW_SCORES = 100  # are all kept apart
_HEAVY = 0.25  # of a cell

CLASS_ROWS = {side: Sum(power=0, among=f"{USED} AND y = {y}") for side, y in (("positive", 1), ("negative", 0))}
# With these, it can give each of its metrics.
BESIDE_A_SKETCH: list[Aggregate] = [*CLASS_ROWS.values(), *OUTCOMES, *SCORE_RANGE]
OF_A_SKETCH = {PLACEMENTS.name, GAPS.name, GAINS.name, CALIBRATION.name}


def merges(metric: Metric | Paired, task: str) -> bool:
    """Whether summaries give it, or bound it."""
    return all(
        isinstance(need, Sum | Extreme) or (task == "binary" and need.name in OF_A_SKETCH) for need in metric.needs
    )


def block_columns(weighted: bool) -> list[str]:
    """As they are stored."""
    return ["low", "high", "mean", "positives", "negatives", *SQUARES * weighted]


def sketch(setup: Setup, cells: Sequence[int]) -> Statistic:
    """`cells` is by slicing, and 0 for one that keeps sums only."""
    return Statistic(SKETCH, by_score(binary=True), partial(_of_stretch, _bands(setup), cells))


def _bands(setup: Setup) -> tuple[float, ...]:
    """Blocks end at these too, so that calibration and fixed score bands stay exact."""
    return (*CALIBRATION.grouping(setup).bands, *setup.gains.bands)


def _of_stretch(bands: Sequence[float], cells: Sequence[int], ranking: Ranking) -> Records:
    if not cells[ranking.slicing]:
        none = dict.fromkeys(["weight", *block_columns(ranking.weighted)], np.zeros(0))
        return {"segment": ranking.segments[:0]} | none
    blocks = dict.fromkeys(("low", "high", "mean"), ranking.key)
    blocks |= {"weight": ranking.size.own, "positives": ranking.positives.own, "negatives": ranking.negatives.own}
    blocks |= dict(zip(SQUARES, squared_weights(ranking), strict=True)) if ranking.weighted else {}
    few = np.diff(ranking.bounds) <= _FEW_SCORES
    return _in_cells(blocks, ranking, np.full(len(few), cells[ranking.slicing]), bands, few)


def whole_sketch(s: State, setup: Setup, cells: Sequence[int]) -> Records:
    """The blocks of all stretches, as if each segment had been one. Their `segment` is its place."""
    blocks = in_order(s, SKETCH)
    if not len(at := blocks["at"]):
        return blocks | dict.fromkeys(("segment", *SQUARES), at)
    starts = np.flatnonzero(changes(at))
    columns = {"key": blocks["low"], "weight": blocks["weight"], "target": blocks["positives"] / blocks["weight"]}
    ranking = Ranking(Sorted(at[starts], np.append(starts, len(at)), columns), True, True, None)
    first = changes(blocks["low"]) | changes(at)  # a score that filled several stretches has a block from each
    scores = {name: blocks[name][first] for name in ("low", "high", "mean")}
    scores |= {name: ranking.by_block(blocks[name]) for name in (*SUMS, *SQUARES) if name in blocks}
    few = (np.diff(ranking.bounds) <= _FEW_SCORES) & ranking.by_segment(scores["low"] == scores["high"], np.minimum)
    return _in_cells(scores, ranking, np.array(cells)[s.slicing[ranking.segments]], _bands(setup), few)


def _in_cells(blocks: Records, ranking: Ranking, cells: Array, bands: Sequence[float], few: Array) -> Records:
    """A block ends with the score that fills its cell. If that score is heavy, it is a block of its own."""
    sides = [
        (side, np.where(side.total > 0, cells / 2 / side.total, 0)) for side in (ranking.positives, ranking.negatives)
    ]
    filled = np.add(*(side.end * ranking.spread(scale) for side, scale in sides))
    filled += 1e-6  # equal weights end on a cell's edge, but for rounding
    fills = changes(np.floor(filled, out=filled))
    fills[ranking.bounds[:-1]] = True
    last = np.flatnonzero(fills)
    segment = np.searchsorted(ranking.bounds, last, "right") - 1
    heavy = np.add(*(side.size[last] * scale[segment] for side, scale in sides)) > _HEAVY + 1e-6

    is_bound = np.append(True, fills | ranking.spread(few))
    is_bound[last[heavy & (blocks["low"][last] == blocks["high"][last])]] = is_bound[ranking.bounds] = True
    is_bound[ranking.search(ranking.key, np.tile(bands, (len(cells), 1)))] = True
    return added_up(blocks, ranking, is_bound)
