"""What is kept of the rows."""

from dataclasses import dataclass

from spark_eval.arrays import Records
from spark_eval.summary.parts import Parts
from spark_eval.summary.plan import Plan


@dataclass(frozen=True)
class Summary:
    """By model and segment: named sums and a curve, which merge; and for one run, the records that took every row.

    A row of sums has its `model`, its `slicing`, its segment's `json`, and a 64-bit id, `segment`, that ties it to the
    curve and the records. Multiclass sums come by `actual` and `predicted` class. Moments carry their centres,
    `centre_y` and `centre_p`.
    """

    plan: Plan
    parts: Parts
    overall: Records  # the sums of the whole table, on the driver
    worst: Records | None = None  # the rows with the largest errors
