"""What can be asked of the rank pass."""

from collections.abc import Callable
from dataclasses import dataclass

from spark_eval.engine.ranking import Ranking
from spark_eval.engine.terms import Array, Records


@dataclass(frozen=True)
class Cuts:
    """The only places where a reduction tells rows apart. Between them it takes sums, and the first and last key."""

    # From segments' total weights, and whether rows are weighted, to a row of cumulative weights for each.
    positions: Callable[[Array, bool], Array] | None = None
    keys: tuple[float, ...] = ()


@dataclass(frozen=True)
class Reduction:
    """Turns each range into a few records, each with the id of its `segment`."""

    kind: str
    compute: Callable[[Ranking], Records]
    overall_only: bool = False
    cuts: Cuts | None = None  # None if every row's rank matters


@dataclass(frozen=True, eq=False)
class Stream:
    """One ordering of the rows. `key` and `target` are SQL over the prepared rows."""

    key: str  # lowest first; a row whose key is null is not in the stream
    target: str
    binary: bool  # whether the target is 0 or 1
    reductions: tuple[Reduction, ...]
    then: "Stream | None" = None  # the same rows in a second order, each carrying its placement in the first

    def needs(self, slicing: int) -> bool:
        return self.then is not None or bool(self.reductions_in(slicing))

    def reductions_in(self, slicing: int) -> list[Reduction]:
        return [each for each in self.reductions if slicing == 0 or not each.overall_only]

    @property
    def only_cuts(self) -> bool:
        return self.then is None and all(each.cuts for each in self.reductions)

    def cuts_in(self, slicing: int) -> list[Cuts]:
        return [each.cuts for each in self.reductions_in(slicing) if each.cuts]
