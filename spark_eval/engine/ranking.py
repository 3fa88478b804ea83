"""One range of a ranking, in memory: what every rank statistic is computed from.

A range holds either several whole segments or slices of segments. Rows of a segment with equal keys form a
block. Running sums and totals are those of the whole segment, so a statistic need not know which case it sees.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spark_eval.engine.sorting import between, changes
from spark_eval.engine.terms import Array, Records


class Sorted(NamedTuple):
    """Rows in order of segment, then key."""

    segments: Array  # ids
    bounds: Array  # where each segment's rows start, and the end
    columns: Records  # key and target, and any of weight, carry and tag


class Context(NamedTuple):
    """What slices of segments cannot see. Each array is by channel, then segment."""

    before: Array
    total: Array
    tied: Array | None = None  # the whole block, where one key fills several ranges
    leads: bool = True  # whether this range speaks for that block


@dataclass
class Channel:
    """One additive quantity, by block."""

    own: Array  # what the block's rows in this range add up to
    size: Array  # the whole block
    end: Array  # the running sum, with the block
    total: Array  # by segment


def channels(columns: Records, binary: bool) -> list[Array]:
    """By row: the weight, the weighted target, and for classes the weight of the negatives."""
    weight, target = columns.get("weight"), columns["target"]
    size = np.ones(len(target), np.int8) if weight is None else weight
    positives = target if weight is None else weight * target
    return [size, positives, size - positives] if binary else [size, positives]


def channel_sums(columns: Records, bounds: Array, binary: bool) -> list[Array]:
    """The channels' sums between rising bounds."""
    if "weight" in columns:
        return [between(channel, bounds) for channel in channels(columns, binary)]
    size, positives = np.diff(bounds).astype(float), between(columns["target"], bounds)
    return [size, positives, size - positives] if binary else [size, positives]


class Ranking:
    def __init__(self, rows: Sorted, binary: bool, weighted: bool, context: Context | None) -> None:
        self.segments, self.columns, self.binary = rows.segments, rows.columns, binary
        self.row_bounds = rows.bounds
        self.weighted = weighted
        self.leads = context is None or context.leads

        new = changes(rows.columns["key"])
        new[rows.bounds[:-1]] = True
        self._starts = None if new.all() else np.flatnonzero(new)
        self.key = rows.columns["key"] if self._starts is None else rows.columns["key"][self._starts]
        self.bounds = rows.bounds if self._starts is None else np.searchsorted(self._starts, rows.bounds)

        self._by_row = channels(rows.columns, binary)
        self._channels: dict[int, Channel] = {}
        self._context = context

    @property
    def size(self) -> Channel:
        return self._channel(0)

    @property
    def positives(self) -> Channel:
        return self._channel(1)

    @property
    def negatives(self) -> Channel:
        return self._channel(2)

    def _channel(self, index: int) -> Channel:
        if index not in self._channels:
            blocks = self.by_block(self._by_row[index])
            own = blocks.astype(float, copy=False)
            context = self._context
            before = context.before[index] if context else np.zeros(len(self.segments))
            if context and context.tied is not None:
                channel = Channel(own, context.tied[index], before + context.tied[index], context.total[index])
            else:
                sums = self.by_segment(own)
                end = self._running(blocks, sums, before)
                channel = Channel(own, own, end, context.total[index] if context else sums)
            self._channels[index] = channel
        return self._channels[index]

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

    def midpoint(self, channel: Channel) -> Array:
        """The share of the channel that ranks before each block, a tie counting half."""
        return (channel.end - channel.size * 0.5) * self.spread(np.where(channel.total > 0, 1 / channel.total, 0))

    def placements(self) -> Array:
        """By row: the share of the other class that it is ranked correctly against, or without classes its mid-rank."""
        if not self.binary:
            return self.by_row(self.midpoint(self.size))
        beaten, beating = 1 - self.midpoint(self.negatives), self.midpoint(self.positives)
        return np.where(self.columns["target"], self.by_row(beaten), self.by_row(beating))

    def slack(self, channel: Channel) -> Array:
        """By segment, as a column: how far a running sum may miss a position that it was meant to hit."""
        return (channel.total * 1e-11 if self.weighted else np.full(len(self.segments), 1e-4))[:, None]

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
