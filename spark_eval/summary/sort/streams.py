"""Statistics, gathered by the order that they read."""

from __future__ import annotations  # a field that names a later class could not be pickled by value

from collections.abc import Iterable
from dataclasses import dataclass, replace

from spark_eval.metrics.cuts import Cuts
from spark_eval.metrics.declaration import Order, Statistic


@dataclass(frozen=True, eq=False)
class Stream:
    order: Order
    statistics: list[Statistic]
    then: Stream | None = None  # the same rows in a second order, each carrying its placement in the first

    @property
    def only_cuts(self) -> bool:
        return self.then is None and all(each.cuts for each in self.statistics)

    @property
    def cuts(self) -> list[Cuts]:
        return [cut for each in self.statistics for cut in each.cuts]


def streams(statistics: Iterable[Statistic]) -> list[Stream]:
    by_order: dict[Order, dict[str | None, list[Statistic]]] = {}
    for each in statistics:
        by_order.setdefault(each.order, {}).setdefault(each.then, []).append(each)
    return [
        Stream(order, found.get(None, []), *(Stream(replace(order, key=key), found[key]) for key in found if key))
        for order, found in by_order.items()
    ]
