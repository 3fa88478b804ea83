"""Metrics of more than one task: row counts, campaigns and drift."""

import numpy as np

from spark_eval.arrays import Array
from spark_eval.metrics.curve import CAMPAIGN
from spark_eval.metrics.declaration import Estimate, Setup, declare
from spark_eval.metrics.drift import COUNTS, EDGES, stability_index
from spark_eval.metrics.state import State
from spark_eval.metrics.terms import ROWS, WEIGHT, Status, status_count

_COUNT = {"needs": [status_count(status) for status in Status], "listed": "always", "needs_rows": False}
_TOTAL = _COUNT | {"total": True}
_CAMPAIGN = {"needs": [CAMPAIGN, WEIGHT], "given": "campaign", "overall_only": True}

metric = declare("regression", "binary", "multiclass")
ranked_metric = declare("regression", "binary")


@metric(better="higher", **_TOTAL)
def rows(s: State, setup: Setup) -> Estimate:
    """Rows used."""
    return Estimate(s[ROWS])


@metric(better="lower", **_TOTAL)
def rows_missing_label(s: State, setup: Setup) -> Estimate:
    """Rows left out for having no label."""
    return Estimate(s[status_count(Status.MISSING_LABEL)])


@metric(better="lower", **_TOTAL)
def rows_missing_prediction(s: State, setup: Setup) -> Estimate:
    """Labelled rows left out for having no score, prediction or weight."""
    return Estimate(s[status_count(Status.MISSING_PREDICTION)])


@metric(better="lower", **_TOTAL)
def rows_invalid(s: State, setup: Setup) -> Estimate:
    """Rows left out for an invalid value, such as infinity or a negative weight."""
    return Estimate(s[status_count(Status.INVALID)])


@metric(better="higher", **_COUNT)
def coverage(s: State, setup: Setup) -> Estimate:
    """Rows used, as a share of all rows of non-zero weight."""
    return Estimate(s[ROWS] / sum(s[status_count(status)] for status in Status))


def _contacted(s: State, column: str) -> Array:
    found = s.records(CAMPAIGN.name)
    first = found["bucket"] == 1
    return s.add(found["at"][first], found[column][first])


@ranked_metric(**_CAMPAIGN)
def campaign_contacts(s: State, setup: Setup) -> Estimate:
    """The top rows (or weight) that the budget pays for."""
    return Estimate(np.minimum(float(setup.contacts), s[WEIGHT]))


@ranked_metric(better="higher", **_CAMPAIGN)
def campaign_conversions(s: State, setup: Setup) -> Estimate:
    """Positives among the contacts."""
    return Estimate(_contacted(s, "positives"))


@ranked_metric(better="higher", **_CAMPAIGN)
def campaign_profit(s: State, setup: Setup) -> Estimate:
    """Conversions times their value, less contacts times their cost."""
    return Estimate(_contacted(s, "cum_profit"))


@ranked_metric(**_CAMPAIGN)
def campaign_cutoff(s: State, setup: Setup) -> Estimate:
    """The score of the last row contacted."""
    cutoff = _contacted(s, "min_score" if setup.sign < 0 else "max_score")
    return Estimate(cutoff).unless(setup.contacts == 0, "The budget pays for no contact.")


@ranked_metric(needs=[EDGES, COUNTS], better="lower", given="baseline", needs_rows=False)
def psi(s: State, setup: Setup) -> Estimate:
    """Population stability index: how far scores have moved from the baseline's deciles. Over 0.25 is a large shift."""
    counts = s.totals(COUNTS.name)
    return (
        stability_index(s)
        .unless(counts["new"] == 0, "No row has a score.")
        .unless(counts["old"] == 0, "The baseline lacks this segment.")
        .unless(np.isin(s.slicing, setup.not_in_baseline), "The baseline lacks this segment's column.")
    )
