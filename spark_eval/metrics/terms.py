"""The sums that a metric can ask for. Each has a name, which is the same in every run.

Terms are SQL over one model's view of a row:

    y       the label; 1 for the positive class and 0 for the other; always 1 in multiclass
    p       the prediction or score; in multiclass, the probability given to the true class
    h       the predicted class as 0 or 1; in multiclass, 1 where it is right
    dy, dp  y and p less their centre, a constant near the segment's mean, so that moments keep their digits
    status  a Status
    ref_p, ref_h, ref_status  the same for the reference model
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from math import comb

import numpy as np

from spark_eval.arrays import Array


class Status(IntEnum):
    USED = 0
    MISSING_LABEL = 1
    MISSING_PREDICTION = 2
    INVALID = 3


USED = f"status = {Status.USED}"
SHARED = f"status = {Status.USED} AND ref_status = {Status.USED}"


@dataclass(frozen=True)
class Sum:
    """The sum of weight ** power times the product of `terms`, over the rows where `among` holds."""

    terms: tuple[str, ...] = ()
    power: int = 1
    among: str = USED

    @property
    def name(self) -> str:
        return f"sum({', '.join([f'w^{self.power}', *self.terms])}) where {self.among}"


@dataclass(frozen=True)
class Extreme:
    how: str  # min or max
    term: str
    among: str = USED

    @property
    def name(self) -> str:
        return f"{self.how}({self.term}) where {self.among}"

    @property
    def combine(self) -> np.ufunc:
        return np.fmin if self.how == "min" else np.fmax


@dataclass(frozen=True)
class Checksum:
    """The sum of the rows' hashes, as a long."""

    name = "checksum"


Aggregate = Sum | Extreme | Checksum

ROWS = Sum(power=0)
WEIGHT = Sum()
SHARED_ROWS = Sum(power=0, among=SHARED)


def status_count(status: Status) -> Sum:
    return Sum(power=0, among=f"status = {status}")


def extremes(term: str, among: str = USED) -> tuple[Extreme, Extreme]:
    return Extreme("min", term, among), Extreme("max", term, among)


def moment(y: int, p: int, power: int = 1) -> Sum:
    return Sum(("dy",) * y + ("dp",) * p, power)


def spread(column: str) -> tuple[Sum, Sum, Extreme, Extreme]:
    """What gives the variance of `y` or `p`, and tells whether it needs a better centre."""
    centred = f"d{column}"
    return (Sum((centred,)), Sum((centred, centred)), *extremes(column))


def recentred(sums: Callable[[Sum], Array], y: int, p: int, power: int, by_y: Array, by_p: Array) -> Array:
    """A moment about centres that are higher by these amounts, from the moments up to it."""
    terms = [
        comb(y, i) * comb(p, j) * (-by_y) ** (y - i) * (-by_p) ** (p - j) * sums(moment(i, j, power))
        for i in range(y + 1)
        for j in range(p + 1)
    ]
    return sum(terms[1:], terms[0])
