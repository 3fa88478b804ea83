"""Cuts of a ranking. Gains, campaigns, calibration, thresholds, quantiles and drift are all made of these.

Positions and keys come as a matrix with one rising row per segment.
"""

import numpy as np

from spark_eval.engine.ranking import Channel, Ranking
from spark_eval.engine.sorting import between
from spark_eval.engine.streams import Cuts
from spark_eval.engine.terms import Array, Records


def cut(ranking: Ranking, cuts: Cuts, keep_ties: bool = False, closed: bool = False) -> Records:
    """Groups that end at the positions, or else at the keys; `closed` if a key belongs to the group that it ends."""
    if cuts.positions:
        return _at_positions(ranking, cuts.positions(ranking.size.total, ranking.weighted), keep_ties)
    return _pieces(ranking, ranking.search(ranking.key, np.tile(cuts.keys, (len(ranking.segments), 1)), right=closed))


def _at_positions(ranking: Ranking, positions: Array, keep_ties: bool) -> Records:
    """A block on an edge is shared, or kept in the first group it reaches."""
    size, slack = ranking.size, ranking.slack(ranking.size)
    if keep_ties:
        return _pieces(ranking, ranking.search(size.end - size.size, positions - slack))
    blocks = ranking.search(size.end, positions + slack, right=True)
    at = np.minimum(blocks, len(size.end) - 1)
    into = positions - (size.end[at] - size.size[at])
    inside = (blocks < ranking.bounds[1:, None]) & (into > slack)
    return _pieces(ranking, blocks, np.where(inside, into / size.size[at], 0))


def _pieces(ranking: Ranking, blocks: Array, fractions: Array | None = None) -> Records:
    """This range's part of each group. An edge lies a fraction of the way into a block."""
    groups = blocks.shape[1] + 1
    blocks = np.append(np.column_stack([ranking.bounds[:-1], blocks]), ranking.bounds[-1])
    fractions = np.zeros(len(blocks)) if fractions is None else np.append(np.pad(fractions, ((0, 0), (1, 0))), 0)
    at = np.minimum(blocks, len(ranking.key) - 1)
    filled = np.flatnonzero(((np.diff(blocks) > 0) | (np.diff(fractions) > 0)) & ranking.leads)

    def total(values: Array) -> Array:
        partial = np.where(fractions > 0, fractions * values[at], 0)
        return (between(values, blocks) - partial[:-1] + partial[1:])[filled]

    size = total(ranking.size.size)
    return {
        "segment": ranking.segments[filled // groups],
        "group": filled % groups,
        "size": size if ranking.weighted else np.round(size),
        "positives": total(ranking.positives.size),
        "first": ranking.key[blocks[filled]],
        "last": ranking.key[blocks[filled + 1] - (fractions[filled + 1] == 0)],
        # As a part of the segment's mean, which cannot overflow.
        "key": total(ranking.key * (ranking.size.size * ranking.spread(1 / ranking.size.total))),
    }


def marks(ranking: Ranking, channel: Channel, positions: Array) -> tuple[Array, Array, Array]:
    """The blocks at which a channel's running sum reaches the positions: (segment, position, block) indices.

    Only the marks that fall in this range come back. A position of 0 marks the first block.
    """
    slack = ranking.slack(channel)
    wanted = np.maximum(positions - slack, slack)
    blocks = ranking.search(channel.end, wanted)
    starts = ranking.bounds[:-1]
    before = (channel.end[starts] - channel.size[starts])[:, None]
    segment, position = np.nonzero((wanted > before) & (blocks < ranking.bounds[1:, None]) & ranking.leads)
    return segment, position, blocks[segment, position]


def equal_groups(totals: Array, groups: int, weighted: bool) -> Array:
    """Where all but the last of equal groups end. Without weights the sizes are NTILE's: larger groups first."""
    ends, totals = np.arange(1, groups), totals[:, None]
    return totals * ends / groups if weighted else totals // groups * ends + np.minimum(ends, totals % groups)
