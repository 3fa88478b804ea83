"""A stretch of a ranking, in memory: what every rank statistic is computed from.

It holds either several whole segments or slices of segments. Rows of a segment with equal keys form a
block. Running sums and totals are those of the whole segment, so a statistic need not know which case it sees.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spark_eval.arrays import Array, Records, between, changes

# How far a running sum may miss a position that it was meant to hit: a share of the total weight, or of a row.
WEIGHT_SLACK, ROW_SLACK = 1e-11, 1e-4


class Sorted(NamedTuple):
    """Rows in order of segment, then key."""

    segments: Array  # ids
    bounds: Array  # where each segment's rows start, and the end
    columns: Records  # key and target; weight, if any; and in a second order `carry`, the placement in the first


class Context(NamedTuple):
    """What slices of segments cannot see. Each array is by quantity, then segment."""

    before: Array
    total: Array
    tied: Array | None = None  # the whole block, where one key fills several stretches
    leads: bool = True  # whether this stretch speaks for that block


@dataclass
class Running:
    """One additive quantity, by block."""

    own: Array  # what the block's rows in this stretch add up to
    size: Array  # the whole block
    end: Array  # the running sum, with the block
    total: Array  # by segment


def quantities(columns: Records, binary: bool) -> list[Array]:
    """By row: the weight, the weighted target, and for classes the weight of the negatives."""
    weight, target = columns.get("weight"), columns["target"]
    size = np.ones(len(target), np.int8) if weight is None else weight
    positives = target if weight is None else weight * target
    return [size, positives, size - positives] if binary else [size, positives]


def slice_sums(columns: Records, bounds: Array, binary: bool) -> list[Array]:
    """The quantities' sums between rising bounds."""
    if "weight" in columns:
        return [between(each, bounds) for each in quantities(columns, binary)]
    size, positives = np.diff(bounds).astype(float), between(columns["target"], bounds)
    return [size, positives, size - positives] if binary else [size, positives]


class Ranking:
    def __init__(self, rows: Sorted, binary: bool, weighted: bool, context: Context | None, slicing: int = 0) -> None:
        self.segments, self.columns, self.binary = rows.segments, rows.columns, binary
        self.row_bounds = rows.bounds
        self.weighted, self.slicing = weighted, slicing
        self.leads = context is None or context.leads

        new = changes(rows.columns["key"])
        new[rows.bounds[:-1]] = True
        self._starts = None if new.all() else np.flatnonzero(new)
        self.key = rows.columns["key"] if self._starts is None else rows.columns["key"][self._starts]
        self.bounds = rows.bounds if self._starts is None else np.searchsorted(self._starts, rows.bounds)

        self._by_row = quantities(rows.columns, binary)
        self._sums: dict[int, Running] = {}
        self._context = context

    @property
    def size(self) -> Running:
        return self._sum(0)

    @property
    def positives(self) -> Running:
        return self._sum(1)

    @property
    def negatives(self) -> Running:
        return self._sum(2)

    def _sum(self, index: int) -> Running:
        if index not in self._sums:
            blocks = self.by_block(self._by_row[index])
            own = blocks.astype(float, copy=False)
            context = self._context
            before = context.before[index] if context else np.zeros(len(self.segments))
            if context and context.tied is not None:
                quantity = Running(own, context.tied[index], before + context.tied[index], context.total[index])
            elif index == 2 and not self.weighted:  # counts subtract exactly
                quantity = Running(own, own, self.size.end - self.positives.end, self.size.total - self.positives.total)
            else:
                sums = self.by_segment(own)
                end = self._running(blocks, sums, before)
                quantity = Running(own, own, end, context.total[index] if context else sums)
            self._sums[index] = quantity
        return self._sums[index]

    def _running(self, values: Array, sums: Array, before: Array) -> Array:
        """One cumsum serves all segments."""
        starts = self.bounds[:-1]
        if values.dtype.kind == "i":
            counts = values.astype(np.int64)
            counts[starts] += (before - np.append(0, (before + sums)[:-1])).astype(np.int64)
            return np.cumsum(counts, out=counts).astype(float)
        if len(sums) == 1:
            return np.cumsum(values) + before
        # Scaling each by a power of two, which is exact, and returning to about zero at each start keeps a heavy
        # segment from costing the next one its digits.
        scale = self.spread(np.ldexp(1.0, np.frexp(sums)[1]))
        steps = values / scale
        first = steps[starts]
        steps[starts[1:]] -= np.frexp(sums[:-1])[0]
        running = np.cumsum(steps)
        return (running - self.spread(running[starts] - first)) * scale + self.spread(before)

    def by_block(self, by_row: Array) -> Array:
        if self._starts is None:
            return by_row
        return np.add.reduceat(by_row, self._starts, dtype=np.result_type(by_row, np.int64))

    def by_row(self, by_block: Array) -> Array:
        if self._starts is None:
            return by_block
        return np.repeat(by_block, np.diff(self._starts, append=self.row_bounds[-1]))

    def by_segment(self, by_block: Array, how: np.ufunc = np.add) -> Array:
        return how.reduceat(by_block, self.bounds[:-1])

    def rows_by_segment(self, by_row: Array) -> Array:
        return between(by_row, self.row_bounds)

    def spread(self, by_segment: Array) -> Array:
        """By segment to by block. One segment broadcasts."""
        return by_segment if len(by_segment) == 1 else np.repeat(by_segment, np.diff(self.bounds))

    def midpoint(self, quantity: Running) -> Array:
        """The share of the quantity that ranks before each block, a tie counting half."""
        share = quantity.size * -0.5
        share += quantity.end
        share *= self.spread(np.where(quantity.total > 0, 1 / quantity.total, 0))
        return share

    def placements(self) -> Array:
        """By row: the share of the other class that it is ranked correctly against, or without classes its mid-rank."""
        if not self.binary:
            return self.by_row(self.midpoint(self.size))
        beaten, beating = 1 - self.midpoint(self.negatives), self.midpoint(self.positives)
        return np.where(self.columns["target"], self.by_row(beaten), self.by_row(beating))

    def slack(self, quantity: Running) -> Array:
        """By segment, as a column."""
        return (quantity.total * WEIGHT_SLACK if self.weighted else np.full(len(self.segments), ROW_SLACK))[:, None]

    def search(self, by_block: Array, wanted: Array, right: bool = False) -> Array:
        """`np.searchsorted` within each segment, with a row of `wanted` for each."""
        if len(self.segments) == 1:
            return np.searchsorted(by_block, wanted, side="right" if right else "left")
        found, ends = np.repeat(self.bounds[:-1, None], wanted.shape[1], axis=1), self.bounds[1:, None]
        for power in reversed(range(int(np.diff(self.bounds).max()).bit_length())):
            further = np.minimum(found + (1 << power), ends)
            passed = by_block[further - 1]
            found = np.where(passed <= wanted if right else passed < wanted, further, found)
        return found
