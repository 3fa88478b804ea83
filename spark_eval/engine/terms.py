"""What can be asked of the sums pass.

Terms are SQL over one model's view of a row:

    y       the label; 1 for the positive class and 0 for the other; always 1 in multiclass
    p       the prediction or score; in multiclass, the probability given to the true class
    h       the predicted class as 0 or 1; in multiclass, 1 where it is right
    dy, dp  y and p less a constant near the segment's mean, for moments that keep their digits
    status  a Status
    ref_p, ref_h, ref_status  the same for the reference model
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Records = dict[str, Array]  # columns of equal length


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


@dataclass(frozen=True)
class Extreme:
    how: str  # min or max
    term: str
    among: str = USED


@dataclass(frozen=True)
class Checksum:
    """The sum of the rows' hashes, as a long."""


Aggregate = Sum | Extreme | Checksum

ROWS = Sum(power=0)
WEIGHT = Sum()


def status_count(status: Status) -> Sum:
    return Sum(power=0, among=f"status = {status}")


def extremes(term: str, among: str = USED) -> tuple[Extreme, Extreme]:
    return Extreme("min", term, among), Extreme("max", term, among)


def spread(column: str) -> tuple[Sum, Sum, Extreme, Extreme]:
    """What gives the variance of `y` or `p`, and tells whether it needs a better centre."""
    centred = f"d{column}"
    return (Sum((centred,)), Sum((centred, centred)), *extremes(column))
