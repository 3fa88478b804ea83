"""One model's sums and rank records for some segments, as arrays with an entry per segment."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from spark_eval.engine.terms import Aggregate, Array, Extreme, Records
from spark_eval.errors import DataError

T = TypeVar("T")


class State:
    def __init__(self, parts: Mapping[str, Records], model: int, names: Mapping[Aggregate, str]) -> None:
        mine = parts["sums"]["model"] == model
        self.cells = {name: values[mine] for name, values in parts["sums"].items()}
        self._parts, self._model, self._names = parts, model, names
        self._ids, first, by_id = np.unique(self.cells["segment"], return_index=True, return_inverse=True)
        if (self.cells["json"] != self.cells["json"][first][by_id]).any():
            raise DataError("Two segments have the same 64-bit hash. Spell their values otherwise with `derive`.")
        # Segments stand in the order that people read them in.
        order = np.argsort(self.cells["json"][first], kind="stable")
        order = order[np.argsort(self.cells["slicing"][first][order], kind="stable")]
        self._place = np.argsort(order)
        self.slicing, self.json = self.cells["slicing"][first[order]], self.cells["json"][first[order]]
        self.cell_segments: Array = self._place[by_id]
        self._memo: dict[Any, Any] = {}

    def __len__(self) -> int:
        return len(self._ids)

    def __getitem__(self, aggregate: Aggregate) -> Array:
        values = self.by_cell(aggregate)
        if isinstance(aggregate, Extreme):
            return self.extreme(self.cell_segments, values, np.fmin if aggregate.how == "min" else np.fmax)
        return self.add(self.cell_segments, values)

    def by_cell(self, aggregate: Aggregate) -> Array:
        return self.cells[self._names[aggregate]].astype(float)

    def whole(self, aggregate: Aggregate) -> int:
        """Over all segments, and without rounding."""
        return int(self.cells[self._names[aggregate]].sum())

    def add(self, at: Array, values: Array) -> Array:
        return np.bincount(at, values, len(self)).astype(float)

    def extreme(self, at: Array, values: Array, how: np.ufunc) -> Array:
        result = np.full(len(self), np.nan)
        how.at(result, at, values)
        return result

    def records(self, kind: str) -> "Found":
        """A reduction's records, with `at` for their segments' places. Those of unknown segments are left out."""
        found = self._parts.get(f"{self._model}/{kind}")
        if found is None or not len(self):
            return Found(at=np.zeros(0, int))
        index = np.minimum(np.searchsorted(self._ids, found["segment"]), len(self) - 1)
        known = self._ids[index] == found["segment"]
        return Found({name: values[known] for name, values in found.items()}, at=self._place[index[known]])

    def totals(self, kind: str) -> "Found":
        """A reduction's records, added up by segment."""
        found = self.records(kind)
        totals = Found({name: self.add(found["at"], found[name]) for name in found.keys() - {"at", "segment"}})
        totals["at"] = np.arange(len(self))
        return totals

    def once(self, compute: Callable[["State"], T]) -> T:
        """For what several metrics share."""
        if compute not in self._memo:
            self._memo[compute] = compute(self)
        return self._memo[compute]


class Found(dict[str, Array]):
    """Records. Where a reduction gave none, its columns read as zeros."""

    def __missing__(self, name: str) -> Array:
        return np.zeros(len(self["at"]), int)
