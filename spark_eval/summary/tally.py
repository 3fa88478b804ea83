"""Proof that the sums pass and the rank pass saw the same rows: their count, and the sum of a hash of each.

Both are whole numbers, so they are equal or the input changed, however many rows it has. Each segment has its own sum,
which is cheaper than hashing its keys. A baseline is not summed by segment, so beside one the keys are hashed.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from spark_eval.arrays import Array, Records
from spark_eval.errors import DataError
from spark_eval.metrics.state import Part, State
from spark_eval.metrics.terms import Checksum, Status, status_count

CHANGED = (
    "The input changed between two passes over it. Evaluate a table that nothing is writing to, "
    "and cache or save a DataFrame whose rows are random."
)
TALLY = "0/tally"  # the rank pass's records, which go with the first model


class Tally(NamedTuple):
    """What a baseline adds to each run's."""

    rows: int = 0
    checksum: int = 0

    @classmethod
    def of_baseline(cls, overall: State) -> Tally:
        return cls(int(_rows(overall).sum()), int(overall.cells[Checksum.name].sum()))

    def check(self, part: Part) -> None:
        s = State(part, 0)
        found, overall = s.records("tally"), s.slicing == 0
        added = overall & ((s.run != "") | (s.id == 0))  # rows without a day have no baseline
        missing = np.where(added, self.checksum, 0).astype(np.int64)
        np.add.at(missing, s.cell_segments, s.cells[Checksum.name])
        np.subtract.at(missing, found["at"], found["checksum"])
        uncounted = _rows(s) + added * self.rows - s.add(found["at"], found["rows"])
        if missing[overall | (not self.rows)].any() or uncounted[overall].any():
            raise DataError(CHANGED)


def _rows(s: State) -> Array:
    return np.sum([s[status_count(each)] for each in Status], axis=0)


def tally(hashes: Array, slicings: Mapping[int, tuple[Array, Array]]) -> Records:
    """Of a few million rows at most, whose sums a double holds. A slicing is its ids, and each row's place in them."""
    values = hashes.astype(float)
    found = [] if 0 in slicings else [([0], [values.sum()], [len(hashes)])]
    for i, (ids, at) in slicings.items():
        rows = np.zeros(len(ids)) if i else np.bincount(at, minlength=len(ids))
        found.append((ids, np.bincount(at, values, len(ids)), rows))  # type: ignore[arg-type]
    columns = (np.concatenate(each).astype(np.int64) for each in zip(*found, strict=True))
    return dict(zip(("segment", "checksum", "rows"), columns, strict=True))
