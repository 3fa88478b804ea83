"""Means over rows that several tasks share, and their differences from the reference model."""

from spark_eval.metrics.intervals import Mean, paired_mean

_EPSILON = 2.220446049250313e-16


def _log_loss(p: str) -> str:
    return f"-ln(least(greatest(y * {p} + (1 - y) * (1 - {p}), {_EPSILON!r}D), {1 - _EPSILON!r}D))"


ABSOLUTE = Mean("abs(y - p)", loss=True)
SQUARED = Mean(ABSOLUTE.term, loss=True, exponent=2)
LOG_LOSS = Mean(_log_loss("p"), loss=True)

PAIRED_ABSOLUTE = paired_mean("abs(y - p)", "abs(y - ref_p)", ABSOLUTE)
PAIRED_SQUARED = paired_mean("(y - p) * (y - p)", "(y - ref_p) * (y - ref_p)", SQUARED)
PAIRED_LOG_LOSS = paired_mean(_log_loss("p"), _log_loss("ref_p"), LOG_LOSS)
PAIRED_ACCURACY = paired_mean("IF(h = y, 1, 0)", "IF(ref_h = y, 1, 0)")
