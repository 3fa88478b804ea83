"""What is kept of the rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from spark_eval.arrays import Records
from spark_eval.summary.parts import Parts
from spark_eval.summary.plan import Plan


@dataclass(frozen=True)
class Summary:
    """By model and segment: named sums, a curve, and the records that took every row. With periods, a sketch too.

    A row of sums has its `run`, `model` and `slicing`, its segment's `json`, and a 64-bit id, `segment`, that ties it
    to the curve and the records. Multiclass sums come by `actual` and `predicted` class. Moments carry their centres,
    `centre_y` and `centre_p`. A period's run is named by its day, a merged one by its span, and any other by no text.
    """

    plan: Plan
    parts: Parts
    overall: Records  # the sums of each whole run, on the driver
    segments: Mapping[str, Sequence[int]]  # how many, by run and slicing
    worst: Records | None = None  # the rows with the largest errors
