"""Proof that the sums pass and the rank pass saw the same rows: their count, and the sum of a hash of each.

Both are whole numbers, so they are equal or the input changed, however many rows it has. Each segment has its own sum,
which is cheaper than hashing its keys. A baseline is not summed by segment, so beside one the keys are hashed.
"""

from collections.abc import Iterable, Sequence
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
    rows: int
    checksum: int
    by_segment: bool

    @classmethod
    def of_sums(cls, tables: Sequence[State]) -> "Tally":
        """From the overall sums of the input, and of any baseline."""
        rows = sum(int(s[status_count(each)][0]) for s in tables for each in Status)
        return cls(rows, sum(int(s.cells[Checksum.name].sum()) for s in tables), len(tables) == 1)

    def check(self, part: Part) -> None:
        s = State(part, 0)
        found, overall = s.records("tally"), s.slicing == 0
        missing = np.zeros(len(s), np.int64)
        np.add.at(missing, s.cell_segments, s.cells[Checksum.name])
        missing[overall] = self.checksum
        np.subtract.at(missing, found["at"], found["checksum"])
        if missing[overall | self.by_segment].any() or found["rows"].sum() != self.rows * overall.sum():
            raise DataError(CHANGED)


def tally(hashes: Array, slicings: Iterable[tuple[Array, Array]]) -> Records:
    """Of a few million rows at most, whose sums a double holds. A slicing is its ids, and each row's place in them."""
    values = hashes.astype(float)
    sums = [
        (np.zeros(1, np.int64), [values.sum()]),
        *((ids, np.bincount(at, values, len(ids))) for ids, at in slicings),
    ]
    segments, checksums = (np.concatenate(each).astype(np.int64) for each in zip(*sums, strict=True))
    return {"segment": segments, "checksum": checksums, "rows": np.pad([len(hashes)], (0, len(segments) - 1))}
