"""Proof that the sums pass and the rank pass saw the same rows: their count, and the sum of a hash of each.

Both are whole numbers, so they are equal or the input changed, however many rows it has.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from spark_eval.engine.state import State
from spark_eval.engine.terms import Checksum, Records, Status, status_count
from spark_eval.errors import DataError

CHANGED = (
    "The input changed between two passes over it. Evaluate a table that nothing is writing to, "
    "and cache or save a DataFrame whose rows are random."
)
KIND = "0/tally"  # the rank pass's records; they go with the first model's overall segment


def checksum(columns: Iterable[str]) -> str:
    """SQL for a row's hash. With 28 bits, sums over 30 billion equal rows fit a long."""
    return f"shiftright(hash({', '.join(columns)}), 4)"


class Tally(NamedTuple):
    rows: int
    checksum: int

    @classmethod
    def of_sums(cls, tables: Iterable[State]) -> "Tally":
        """From the overall sums of each table that is ranked."""
        counts = [(sum(s[status_count(each)][0] for each in Status), s.whole(Checksum())) for s in tables]
        return cls(sum(int(rows) for rows, _ in counts), sum(total for _, total in counts))

    def check(self, s: State) -> None:
        """`s` is the first model's."""
        if len(s) and s.slicing[0] == 0:
            found = s.records("tally")
            if self != (found["rows"].sum(), found["checksum"].sum()):
                raise DataError(CHANGED)


def tally(rows: Records, column: str) -> Records:
    hashes = rows[column]
    counts = {"segment": 0, "rows": len(hashes), "checksum": hashes.sum(dtype=np.int64)}
    return {name: np.array([count], np.int64) for name, count in counts.items()}
