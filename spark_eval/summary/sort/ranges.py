"""Where each row goes in the shuffle. The sample decides; a poor sample costs time and never changes a result.

Every stream is ranked once per slicing, in a lane of its own unless it can ride on the overall one. Within a lane, a
large segment is split into ranges of keys, and the other segments are hashed, whole, into shared ranges.
"""

from __future__ import annotations  # a field that names a later class could not be pickled by value

from collections.abc import Callable
from dataclasses import dataclass, field
from math import ceil
from typing import NamedTuple

import numpy as np

from spark_eval.arrays import Array, changes, group, offsets
from spark_eval.summary.sort.lumps import bracketed
from spark_eval.summary.sort.sizes import SortSizes
from spark_eval.summary.sort.streams import Stream
from spark_eval.summary.sort.tags import Field

_MOST_OPEN = 0.25  # of the overall rows; past it, riders save more than lumps
CARRIER = -1  # the slicing of a lane that ranks all periods together, only so that others can ride on it
_WIDEST = 4  # numbers in a row of the largest range


class Drawn(NamedTuple):
    """A stream's sample, in one slicing."""

    ids: Array
    keys: Array
    then: Array | None  # the keys of its second order
    weights: Array | None


@dataclass(frozen=True)
class Split:
    """A large segment's ranges. Edge i lies `fractions[i]` of the way through the rows whose key is `keys[i]`."""

    first: int
    keys: Array
    fractions: Array


class Rider(NamedTuple):
    slicing: int
    field: Field
    then: Lane | None  # its own lane in the second order, unless it rides there too


@dataclass(frozen=True)
class Lane:
    number: int
    stream: Stream
    slicing: int
    splits: dict[int, Split]  # by segment id
    shared: range
    then: Lane | None
    lumped: bool  # whether it may have closed ranges
    riders: list[Rider] = field(default_factory=list)


@dataclass(frozen=True)
class Shuffle:
    lanes: list[Lane]
    tasks: int
    task_keys: Array  # by range
    closed: Array  # by range


class Planner:
    """Lays out the lanes of one shuffle, numbering their ranges in a row."""

    def __init__(
        self, sizes: SortSizes, rows: int, sampled: float, following: Planner | None = None, lumps: bool = False
    ) -> None:
        self._sizes, self._sampled, self._following, self._lumps = sizes, sampled, following, lumps
        self._range_rows = sizes.rows_per_range(rows)
        self._samples = max(self._range_rows * sampled, 1)  # in a full range
        self._spare_cells = sizes.riding_cells
        self._width = 1  # numbers in the widest row
        self._loads: list[float] = []  # by range, as a share of a full one; 0 if it is closed
        self.lanes: list[Lane] = []

    def add(self, stream: Stream, slicing: int, segments: int, drawn: Drawn, overall: Lane | None = None) -> Lane:
        found, codes, counts = np.unique(drawn.ids, return_inverse=True, return_counts=True)
        order = np.argsort(drawn.keys)
        order, bounds = order[group(codes[order], len(found))], offsets(counts)
        large = counts >= self._samples / 4
        rows = {int(found[i]): order[bounds[i] : bounds[i + 1]] for i in np.flatnonzero(large)}
        lumped = overall.lumped if overall else self._lumps and stream.only_cuts
        near = {segment: self._near_cuts(stream, drawn, each) for segment, each in rows.items() if lumped}
        if not overall and any(each.mean() >= _MOST_OPEN for each in near.values()):
            lumped, near = False, {}
        splits = {i: self._split(drawn.keys[each], near.get(i, np.ones(len(each), bool))) for i, each in rows.items()}

        by_rows, by_segments = counts[~large].sum() / self._samples, segments / self._sizes.range_segments
        shared = range(len(self._loads), len(self._loads) + max(ceil(by_rows), ceil(by_segments), 1))
        self._loads += [max(by_rows, by_segments) / len(shared)] * len(shared)
        then = self._second(stream, slicing, segments, drawn)
        self._width = max(self._width, self._numbers(stream, drawn, 0))
        self.lanes.append(Lane(len(self.lanes), stream, slicing, splits, shared, then, lumped))
        return self.lanes[-1]

    def drop_last(self) -> None:
        lane = self.lanes.pop()
        del self._loads[min([lane.shared.start, *(split.first for split in lane.splits.values())]) :]
        if lane.then and self._following:
            self._following.drop_last()

    def _near_cuts(self, stream: Stream, drawn: Drawn, rows: Array) -> Array:
        weights = None if drawn.weights is None else drawn.weights[rows]
        return bracketed(drawn.keys[rows], weights, stream.cuts, self._sampled, self._sizes.deviations)

    def ride(self, overall: Lane, slicing: int, segments: Field, drawn: Drawn) -> bool:
        """Put a slicing on the overall lane, if that can take it."""
        split = overall.splits.get(0)
        # In a key's own ranges, the one that speaks for it may hold no row of a small segment.
        if overall.lumped or split is None or not changes(split.keys).all():
            return False
        cells, width = (
            len(segments.ids) * (len(split.keys) + 1),
            self._numbers(overall.stream, drawn, len(overall.riders) + 1),
        )
        if cells > self._spare_cells or width * self._range_rows > _WIDEST * self._sizes.task_rows:
            return False
        self._spare_cells, self._width = self._spare_cells - cells, max(self._width, width)
        rides_on = overall.then and self._following and self._following.ride(overall.then, slicing, segments, drawn)
        then = None if rides_on else self._second(overall.stream, slicing, len(segments.ids), drawn)
        overall.riders.append(Rider(slicing, segments, then))
        return True

    def _numbers(self, stream: Stream, drawn: Drawn, riders: int) -> int:
        """The doubles in a row. In a second order, it carries a placement for each slicing that it serves."""
        carried = (stream.then is not None) if self._following else 1 + riders
        return 1 + (not stream.order.binary) + (drawn.weights is not None) + carried

    def _second(self, stream: Stream, slicing: int, segments: int, drawn: Drawn) -> Lane | None:
        if not (stream.then and self._following) or drawn.then is None:
            return None
        return self._following.add(stream.then, slicing, segments, drawn._replace(keys=drawn.then, then=None))

    def _split(self, sample: Array, is_open: Array) -> Split:
        opened = np.flatnonzero(is_open)
        count = max(ceil(len(opened) / self._samples), 1)
        firsts = np.union1d(opened[np.arange(1, count) * len(opened) // count], np.flatnonzero(changes(is_open)))
        edges = sample[firsts[1:]]
        # A key that turns up as several edges is one huge tied block. It gets ranges of its own, evenly filled.
        starts = np.flatnonzero(changes(edges))
        repeats = np.diff(starts, append=len(edges))
        fractions = (np.arange(len(edges)) - np.repeat(starts, repeats)) / np.repeat(
            np.maximum(repeats - 1, 1), repeats
        )
        split = Split(len(self._loads), edges, fractions)
        self._loads += (np.diff(firsts, append=len(sample)) * is_open[firsts] / self._samples).tolist()
        return split

    def shuffle(self, task_keys: Callable[[int], Array]) -> Shuffle:
        loads = np.array(self._loads)
        tasks = max(ceil(loads.sum() / max(self._sizes.task_rows // self._width // self._range_rows, 1)), 1)
        keys = task_keys(tasks + tasks % 2)
        turns = np.argsort(np.argsort(-loads, kind="stable"))
        return Shuffle(self.lanes, len(keys), keys[turns % len(keys)], loads == 0)
