"""Where each row goes in the shuffle. The sample decides; a poor sample costs time and never changes a result.

Every stream is ranked once per slicing, in a lane of its own. Within a lane, a large segment is split into ranges
of keys, and the other segments are hashed, whole, into shared ranges.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil

import numpy as np

from spark_eval.engine.ranking import Ranking
from spark_eval.engine.sizes import Sizes
from spark_eval.engine.sorting import changes, offsets
from spark_eval.engine.terms import Array, Records


@dataclass(frozen=True)
class Reduction:
    """Turns each range into a few records, each with the id of its `segment`."""

    kind: str
    compute: Callable[[Ranking], Records]
    overall_only: bool = False


@dataclass(frozen=True)
class Stream:
    """One ordering of the rows. `key` and `target` are SQL over the prepared rows."""

    key: str  # lowest first; a row whose key is null is not in the stream
    target: str | None
    binary: bool  # whether the target is 0 or 1
    reductions: tuple[Reduction, ...]
    then: "Stream | None" = None  # the same rows in a second order, each carrying its placement in the first

    def needs(self, slicing: int) -> bool:
        return slicing == 0 or self.then is not None or not all(each.overall_only for each in self.reductions)


@dataclass(frozen=True)
class Split:
    """A large segment's ranges. Edge i lies `fractions[i]` of the way through the rows whose key is `keys[i]`."""

    first: int
    keys: Array
    fractions: Array


@dataclass(frozen=True)
class Lane:
    number: int
    stream: Stream
    slicing: int
    splits: dict[int, Split]  # by segment id
    shared: range
    then: "Lane | None"


class Planner:
    """Lays out the lanes of one shuffle, numbering their ranges in a row."""

    def __init__(self, sizes: Sizes, rows: int, sampled: float, following: "Planner | None" = None) -> None:
        self._sizes, self._following = sizes, following
        self._range_rows = sizes.rows_per_range(rows)
        self._samples = max(self._range_rows * sampled, 1)  # in a full range
        self.lanes: list[Lane] = []
        self.ranges = 0

    def add(self, stream: Stream, slicing: int, segments: int, ids: Array, keys: list[Array]) -> Lane:
        """`ids` and `keys` are the stream's sample; `keys` has a second array if it has a second order."""
        found, codes, counts = np.unique(ids, return_inverse=True, return_counts=True)
        large = counts >= self._samples / 4
        by_segment, bounds = keys[0][np.lexsort((keys[0], codes))], offsets(counts)
        splits = {int(found[i]): self._split(by_segment[bounds[i] : bounds[i + 1]]) for i in np.flatnonzero(large)}
        shared = max(ceil(counts[~large].sum() / self._samples), ceil(segments / self._sizes.range_segments), 1)
        then = None
        if stream.then and self._following:
            then = self._following.add(stream.then, slicing, segments, ids, keys[1:])
        lane = Lane(len(self.lanes), stream, slicing, splits, range(self.ranges, self.ranges + shared), then)
        self.ranges += shared
        self.lanes.append(lane)
        return lane

    def _split(self, sample: Array) -> Split:
        count = ceil(len(sample) / self._samples)
        edges = sample[np.arange(1, count) * len(sample) // count]
        # A key that turns up as several edges is one huge tied block. It gets ranges of its own, evenly filled.
        starts = np.flatnonzero(changes(edges))
        repeats = np.diff(starts, append=len(edges))
        fractions = (np.arange(len(edges)) - np.repeat(starts, repeats)) / np.repeat(
            np.maximum(repeats - 1, 1), repeats
        )
        split = Split(self.ranges, edges, fractions)
        self.ranges += count
        return split

    @property
    def tasks(self) -> int:
        tasks = ceil(self.ranges / max(self._sizes.task_rows // self._range_rows, 1))
        return tasks + tasks % 2


def partition_keys(count: int) -> Array:
    """For each of `count` partitions, an int that `repartition(count, column)` sends there.

    Hashing range numbers would leave some tasks with twice the rows of others. This is Spark's hash: Murmur3, seed 42.
    """

    def rotated(x: Array, by: int) -> Array:
        return x << np.uint32(by) | x >> np.uint32(32 - by)

    h = rotated(np.arange(count * 40, dtype=np.uint32) * np.uint32(0xCC9E2D51), 15) * np.uint32(0x1B873593)
    h = (rotated(h ^ np.uint32(42), 13) * np.uint32(5) + np.uint32(0xE6546B64)) ^ np.uint32(4)
    h = (h ^ h >> np.uint32(16)) * np.uint32(0x85EBCA6B)
    h = (h ^ h >> np.uint32(13)) * np.uint32(0xC2B2AE35)
    partitions = (h ^ h >> np.uint32(16)).view(np.int32) % count
    return np.unique(partitions, return_index=True)[1].astype(np.int32)
