"""A summary as a metric sees it: one model's sums and records, as arrays with an entry per segment."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from spark_eval.arrays import Array, Records, where
from spark_eval.metrics.terms import Aggregate, Extreme

Part = Mapping[str, Records]  # of a summary, with whole segments: "sums", and each model's records as "MODEL/NAME"


class State:
    def __init__(self, part: Part, model: int) -> None:
        self.cells = where(part["sums"], part["sums"]["model"] == model)
        self._part, self._model = part, model
        self._ids, first, by_id = np.unique(self.cells["segment"], return_index=True, return_inverse=True)
        # Segments stand in the order that people read them in.
        order = np.argsort(self.cells["json"][first], kind="stable")
        for name in ("slicing", "run"):
            order = order[np.argsort(self.cells[name][first][order], kind="stable")]
        self._place = np.argsort(order)
        self.id, self.slicing, self.json = (self.cells[name][first[order]] for name in ("segment", "slicing", "json"))
        self.run: Array = self.cells["run"][first[order]]
        self.cell_segments: Array = self._place[by_id]
        self._memo: dict[Any, Any] = {}

    def __len__(self) -> int:
        return len(self._ids)

    def __getitem__(self, aggregate: Aggregate) -> Array:
        values = self.by_cell(aggregate)
        if isinstance(aggregate, Extreme):
            return self.extreme(self.cell_segments, values, aggregate.combine)
        return self.add(self.cell_segments, values)

    def by_cell(self, aggregate: Aggregate) -> Array:
        return self.cells[aggregate.name].astype(float)

    def add(self, at: Array, values: Array) -> Array:
        return np.bincount(at, values, len(self)).astype(float)

    def extreme(self, at: Array, values: Array, how: np.ufunc) -> Array:
        result = np.full(len(self), np.nan)
        how.at(result, at, values)
        return result

    def records(self, name: str) -> Found:
        """With `at` for their segments' places. Those of unknown segments are left out."""
        found = self._part.get(f"{self._model}/{name}")
        if found is None or not len(self):
            return Found(at=np.zeros(0, int))
        index = np.minimum(np.searchsorted(self._ids, found["segment"]), len(self) - 1)
        known = self._ids[index] == found["segment"]
        return Found(found if known.all() else where(found, known), at=self._place[index[known]])

    def totals(self, name: str) -> Found:
        """Records, added up by segment."""
        found = self.records(name)
        totals = Found({column: self.add(found["at"], found[column]) for column in found.keys() - {"at", "segment"}})
        totals["at"] = np.arange(len(self))
        return totals

    def once[T](self, compute: Callable[[State], T]) -> T:
        """For what several metrics share."""
        if compute not in self._memo:
            self._memo[compute] = compute(self)
        return self._memo[compute]


class Found(dict[str, Array]):
    """Records. Where there are none, its columns read as zeros."""

    def __missing__(self, name: str) -> Array:
        return np.zeros(len(self["at"]), int)
