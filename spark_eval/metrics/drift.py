"""The population stability index. The baseline's rows and today's are ranked together, as two classes."""

import numpy as np

from spark_eval.engine.cuts import equal_groups, marks
from spark_eval.engine.ranking import Ranking
from spark_eval.engine.sorting import changes
from spark_eval.engine.state import State
from spark_eval.engine.terms import Array, Records
from spark_eval.metrics.declaration import Order, Setup, Statistic


def _by_score(setup: Setup) -> list[Order]:
    return [Order("-p", "in_baseline", binary=True, among="p IS NOT NULL", with_baseline=True)]


def _edges(ranking: Ranking, setup: Setup) -> Records:
    """The share of each table at or above the lowest score of each baseline decile but the last."""
    old, new = ranking.positives, ranking.negatives
    ends = equal_groups(old.total, 10, ranking.weighted)
    segment, _, block = marks(ranking, old, np.where(ends < old.total[:, None], ends, np.inf))
    block, first = np.unique(block, return_index=True)
    segment = segment[first]
    return {
        "segment": ranking.segments[segment],
        "key": ranking.key[block],
        "old": old.end[block] / old.total[segment],
        "new": new.end[block] / new.total[segment],
    }


def _counts(ranking: Ranking, setup: Setup) -> Records:
    old = ranking.rows_by_segment(ranking.columns["target"])
    return {"segment": ranking.segments, "old": old, "new": np.diff(ranking.row_bounds) - old}


EDGES = Statistic("drift edges", _by_score, _edges)
COUNTS = Statistic("drift counts", _by_score, _counts)


def stability_index(s: State) -> Array:
    edges, counts = s.records(EDGES.kind()), s.totals(COUNTS.kind())
    # Every segment's last bin is open, and ends at a share of 1.
    at = np.append(edges["at"], np.arange(len(s)))
    order = np.lexsort((np.append(edges["key"], np.full(len(s), np.inf)), at))
    at = at[order]
    shares = []
    for table in ("old", "new"):
        running = np.append(edges[table], np.ones(len(s)))[order]
        share = np.where(changes(at), running, np.diff(running, prepend=0))
        shares.append(np.where(share > 1e-11, share, 0.5 / counts[table][at]))
    old, new = shares
    return s.add(at, (new - old) * np.log(new / old))
