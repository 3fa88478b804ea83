"""Proof that the sums pass and the rank pass saw the same rows."""

import numpy as np

from spark_eval.engine.ranking import Ranking
from spark_eval.engine.state import State
from spark_eval.engine.terms import Records, Sum
from spark_eval.errors import DataError
from spark_eval.metrics.declaration import Order

CHANGED = (
    "The input changed between two passes over it. Evaluate a table that nothing is writing to, "
    "and cache or save a DataFrame whose rows are random."
)


def tally_needs(order: Order) -> list[Sum]:
    target = "0" if order.with_baseline else order.target
    return [Sum(terms, power, order.among) for terms, power in (((), 0), ((order.key,), 1), ((target,), 1))]


def tally(order: Order, ranking: Ranking) -> Records:
    rows, own = np.diff(ranking.row_bounds), ranking.size.own
    if order.with_baseline:
        rows, own = rows - ranking.rows_by_segment(ranking.columns["target"]), ranking.negatives.own
    records = {"segment": ranking.segments, "rows": rows}
    for name, values in (("key", own * ranking.key), ("target", ranking.positives.own * (not order.with_baseline))):
        records[name], records[f"{name} scale"] = ranking.by_segment(values), ranking.by_segment(np.abs(values))
    return records


def check_tally(s: State, index: int, order: Order) -> None:
    ranked = s.totals(f"tally/{index}")
    rows, key, target = (s[each] for each in tally_needs(order))
    same = ranked["rows"] == rows
    for name, summed in (("key", key), ("target", target)):
        same &= ~(np.abs(ranked[name] - summed) > 1e-9 * ranked[f"{name} scale"] + 1e-300)  # overflow proves nothing
    if not same.all():
        raise DataError(CHANGED)
