"""Places in a ranking. Gains, campaigns, calibration, thresholds, quantiles and drift look only at these."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from spark_eval.arrays import Array
from spark_eval.metrics.ranking import Ranking, Running

HALF_UP = 0.500001  # 0.35 of 10 rows is 3.4999...


@dataclass(frozen=True)
class Cuts:
    """Where a statistic tells rows apart. In between, it takes only sums, and the first and last key."""

    # From segments' total weights, and whether rows are weighted, to a rising row of cumulative weights for each.
    positions: Callable[[Array, bool], Array] | None = None
    keys: tuple[float, ...] = ()  # each starts a band
    inside_ties: bool = True  # whether the rows of one score may be shared between the sides of a position


def marks(ranking: Ranking, running: Running, positions: Array) -> tuple[Array, Array, Array]:
    """The blocks at which a running sum reaches the positions: (segment, position, block) indices.

    Only the marks that fall in this stretch come back. A position of 0 marks the first block.
    """
    slack = ranking.slack(running)
    wanted = np.maximum(positions - slack, slack)
    blocks = ranking.search(running.end, wanted)
    starts = ranking.bounds[:-1]
    before = (running.end[starts] - running.size[starts])[:, None]
    segment, position = np.nonzero((wanted > before) & (blocks < ranking.bounds[1:, None]) & ranking.leads)
    return segment, position, blocks[segment, position]


def equal_groups(totals: Array, groups: int, weighted: bool) -> Array:
    """Where all but the last of equal groups end. Without weights the sizes are NTILE's: larger groups first."""
    ends, totals = np.arange(1, groups), totals[:, None]
    return totals * ends / groups if weighted else totals // groups * ends + np.minimum(ends, totals % groups)


@dataclass(frozen=True)
class Grouping:
    """Groups of a ranking: score bands, or ending at shares, or the top rows and the rest, or else equal ones."""

    bands: tuple[float, ...] = ()  # the key that starts each band but the first
    shares: tuple[float, ...] = ()
    top: float | None = None
    groups: int = 10
    keep_ties: bool = False

    @property
    def edges(self) -> int:
        """How many there are between the groups."""
        return len(self.bands or self.shares) or (self.groups - 1 if self.top is None else 1)

    @property
    def cuts(self) -> Cuts:
        return Cuts(keys=self.bands) if self.bands else Cuts(self._ends)

    def _ends(self, totals: Array, weighted: bool) -> Array:
        if self.top is not None:
            return np.full((len(totals), 1), self.top)
        if not self.shares:
            return equal_groups(totals, self.groups, weighted)
        positions = totals[:, None] * np.array(self.shares)
        return positions if weighted else np.floor(positions + HALF_UP)
