"""The population stability index. The baseline's rows and today's are ranked together, as two classes."""

import numpy as np

from spark_eval.engine.cuts import equal_groups, marks
from spark_eval.engine.ranking import Ranking
from spark_eval.engine.sorting import changes
from spark_eval.engine.state import State
from spark_eval.engine.terms import Records
from spark_eval.metrics.declaration import Estimate, Order, Setup, Statistic


def _by_score(setup: Setup) -> list[Order]:
    # A 32-bit 0.1 is not the double 0.1, so the two tables meet at the coarser precision.
    score = "IF(abs(p) < 3e38, CAST(CAST(p AS FLOAT) AS DOUBLE), p)" if setup.drift_in_floats else "p"
    return [Order(f"-{score}", "in_baseline", binary=True, among="p IS NOT NULL", with_baseline=True)]


def _edges(ranking: Ranking, setup: Setup) -> Records:
    """The share of each table above each edge.

    An edge lies under the lowest score of each baseline decile but the last, and on both sides of a score that holds a
    tenth of the baseline.
    """
    old, new = ranking.positives, ranking.negatives
    ends = equal_groups(old.total, 10, ranking.weighted)
    _, _, lowest = marks(ranking, old, np.where(ends < old.total[:, None], ends, np.inf))
    heavy = np.flatnonzero((old.size > 0) & (old.size >= ranking.spread(old.total) * (0.1 - 1e-11)) & ranking.leads)
    block = np.append(heavy, np.union1d(lowest, heavy))
    under = np.arange(len(block)) >= len(heavy)
    segment = np.searchsorted(ranking.bounds, block, "right") - 1
    shares = {
        name: (table.end[block] - table.size[block] * ~under) / table.total[segment]
        for name, table in (("old", old), ("new", new))
    }
    return {"segment": ranking.segments[segment], "key": ranking.key[block], "under": under * 1} | shares


def _counts(ranking: Ranking, setup: Setup) -> Records:
    old = ranking.rows_by_segment(ranking.columns["target"])
    return {"segment": ranking.segments, "old": old, "new": np.diff(ranking.row_bounds) - old}


EDGES = Statistic("drift edges", _by_score, _edges)
COUNTS = Statistic("drift counts", _by_score, _counts)


def stability_index(s: State) -> Estimate:
    edges, counts = s.records(EDGES.kind()), s.totals(COUNTS.kind())
    # Every segment's last bin is open, and ends at a share of 1.
    at, last = np.append(edges["at"], np.arange(len(s))), np.ones(len(s))
    order = np.lexsort((np.append(edges["under"], last), np.append(edges["key"], last * np.inf), at))
    at = at[order]
    running = np.array([np.append(edges[table], last)[order] for table in ("old", "new")])
    shares = np.where(changes(at), running, np.diff(running, prepend=0))
    empty = ~(shares > 1e-11)
    # Half a row, unless that is far more than the other table has there: a small sample just misses a rare score.
    stand_in = np.minimum(0.5 / np.array([counts["old"][at], counts["new"][at]]), 10 * shares[::-1])
    old, new = np.where(empty, stand_in, shares)
    terms = np.where(empty.all(axis=0), 0, (new - old) * np.log(new / old))
    estimate = Estimate(s.add(at, terms))
    return estimate.noting(s.add(at, empty[0] != empty[1]) > 0, "A bin was empty on one side, so the size is rough.")
