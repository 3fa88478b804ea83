"""Slicings with few segments ride on the overall lane: rows are shuffled and sorted once for all of them.

A range of the overall ranking, regrouped by segment, is a slice of each segment's ranking. So a block carries a context
for every segment of its riders.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from spark_eval.arrays import Array, Records, grouped, offsets
from spark_eval.metrics.ranking import Context, Sorted
from spark_eval.summary.sort.tags import Field


class View(NamedTuple):
    rows: Sorted
    context: Context | None
    order: Array | slice  # where its rows are in the range


def rider_contexts(fields: Sequence[Field], lengths: Array, columns: Records, binary: bool) -> Array:
    """What sorted rows, cut into ranges, add to the contexts: by range, before or in all, quantity and segment."""
    weight, target, sums = columns.get("weight"), columns["target"], []
    for field in fields:
        count = len(lengths) * len(field.ids)
        cells = np.repeat(np.arange(0, count, len(field.ids)), lengths)
        cells += field.codes(columns["tag"])
        if binary:
            cells <<= 1
            cells |= target
            negatives, positives = np.bincount(cells, weight, 2 * count).reshape(-1, 2).T
            by_cell = [negatives + positives, positives, negatives]
        else:
            by_cell = [
                np.bincount(cells, each, count) for each in (weight, target if weight is None else weight * target)
            ]
            by_cell.append(np.zeros_like(by_cell[0]))
        sums.append(np.reshape(by_cell, (3, len(lengths), -1)).transpose(1, 0, 2))
    running = np.cumsum(np.concatenate(sums, axis=2), axis=0, dtype=float)
    contexts = np.zeros((len(lengths), 2, *running.shape[1:]))
    contexts[1:, 0], contexts[:, 1] = running[:-1], running[-1]
    return contexts


def views(fields: Sequence[Field], rows: Sorted, context: Context | None, contexts: Array) -> Iterator[View]:
    """A range as its lane sees it, and then as each rider does. `contexts` are the riders', from all its blocks."""
    columns = {name: values for name, values in rows.columns.items() if name != "tag"}

    def of_view(index: int) -> Records:
        # In a second order, a row carries a placement for each view.
        carry = columns.get("carry")
        return columns | {"carry": carry[:, index]} if carry is not None and carry.ndim == 2 else columns

    yield View(rows._replace(columns=of_view(0)), context, slice(None))
    if not fields:
        return
    start, (before, total) = 0, contexts.reshape(-1, 2, 3, sum(len(field.ids) for field in fields)).sum(axis=0)
    for i, field in enumerate(fields, 1):
        order, lengths = grouped(field.codes(rows.columns["tag"]), len(field.ids))
        present = np.flatnonzero(lengths)
        regrouped = {name: values.take(order) for name, values in of_view(i).items()}
        context = Context(before[:, start + present], total[:, start + present])
        yield View(Sorted(field.ids[present], offsets(lengths[present]), regrouped), context, order)
        start += len(field.ids)
