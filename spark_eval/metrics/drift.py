"""The population stability index. The baseline's rows and today's are ranked together, as two classes."""

import numpy as np

from spark_eval.arrays import Records, changes
from spark_eval.metrics.cuts import equal_groups, marks
from spark_eval.metrics.declaration import Estimate, Order, Statistic
from spark_eval.metrics.ranking import Ranking
from spark_eval.metrics.state import State

_BY_SCORE = Order("-{drift_score}", "in_baseline", binary=True)


def _edges(ranking: Ranking) -> Records:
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


def _counts(ranking: Ranking) -> Records:
    old = ranking.rows_by_segment(ranking.columns["target"])
    return {"segment": ranking.segments, "old": old, "new": np.diff(ranking.row_bounds) - old}


EDGES = Statistic("drift edges", _BY_SCORE, _edges)
COUNTS = Statistic("drift counts", _BY_SCORE, _counts)


def stability_index(s: State) -> Estimate:
    edges, counts = s.records(EDGES.name), s.totals(COUNTS.name)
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
