"""What a metric is: what it needs from the passes, and the arithmetic from there to a number."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from spark_eval.engine.ranking import Ranking
from spark_eval.engine.state import State
from spark_eval.engine.streams import Cuts
from spark_eval.engine.terms import USED, Aggregate, Array, Records

Task = Literal["regression", "binary", "multiclass"]


@dataclass(frozen=True)
class Setup:
    """One model's settings, as plain data that executors can read."""

    binary: bool = False
    sign: float = -1  # rows rank by sign * score, lowest first
    reference_sign: float = -1
    single_precision: bool = False
    drift_in_floats: bool = False  # the input or the baseline holds 32-bit scores
    groups: int = 10
    at: tuple[float, ...] = ()
    edges: tuple[float, ...] = ()
    keep_ties: bool = False
    contacts: int = 0
    cost: float = 0
    value: float = 0
    classes: int = 0
    not_in_baseline: tuple[int, ...] = ()  # slicings by a column that the baseline lacks
    no_probabilities: str = ""  # why the scores are not probabilities
    no_threshold: str = ""
    remark: str = ""  # on how the model's output was read

    def as_stored(self, scores: Sequence[float]) -> Array:
        """Scores as the column would hold them, so that 0.7 equals a 32-bit 0.7."""
        return np.array(scores, np.float32 if self.single_precision else float).astype(float)


@dataclass(frozen=True)
class Order:
    """A ranking of rows, lowest key first, in the SQL of `engine/terms.py`."""

    key: str
    target: str
    binary: bool
    among: str = USED
    with_baseline: bool = False  # the baseline's rows join in, as the positives


@dataclass(frozen=True)
class Statistic:
    """Something that the rank pass takes from each range of a ranking."""

    name: str
    orders: Callable[[Setup], list[Order]]
    reduce: Callable[[Ranking, Setup], Records]
    then: Callable[[Setup], str] | None = None  # `reduce` sees the rows ranked again by this key
    overall_only: bool = False
    cuts: Callable[[Setup], Cuts] | None = None  # where it looks, if it needs only a few places

    def kind(self, order: int = 0) -> str:
        return f"{self.name}/{order}"

    def apply(self, setup: Setup, ranking: Ranking) -> Records:
        return self.reduce(ranking, setup)


Need = Aggregate | Statistic


@dataclass(frozen=True)
class Estimate:
    """By segment. NaN stands for null."""

    value: Array
    lower: Array | float = np.nan
    upper: Array | float = np.nan
    note: Any = None
    p_value: Array | float = np.nan
    # How many normal deviates the value lies above a limit. Unlike the interval, it must hold far into the tails.
    z: Callable[[float], Array] | None = None

    def unless(self, undefined: Array | bool, reason: str) -> "Estimate":
        """Null, with the reason, where `undefined` holds. The last reason given wins."""
        value, lower, upper, p_value = (
            np.where(undefined, np.nan, each) for each in (self.value, self.lower, self.upper, self.p_value)
        )
        return replace(self.noting(undefined, reason), value=value, lower=lower, upper=upper, p_value=p_value)

    def noting(self, where: Array | bool, note: str) -> "Estimate":
        return replace(self, note=np.where(where, np.array(note, object), self.note))

    def or_else(self, other: "Estimate", where: Array) -> "Estimate":
        """With the other's interval and tests where `where` holds."""
        own, its = self.z, other.z
        assert own and its
        chosen = {name: np.where(where, getattr(other, name), getattr(self, name)) for name in _TESTED}
        return replace(self, z=lambda limit: np.where(where, its(limit), own(limit)), **chosen)

    def map(self, rising: Callable[[Any], Any], inverse: Callable[[float], float]) -> "Estimate":
        z = self.z
        ends = {"lower": rising(self.lower), "upper": rising(self.upper)}
        return replace(self, value=rising(self.value), z=z and (lambda limit: z(inverse(limit))), **ends)

    def scaled(self, factor: float, offset: float = 0) -> "Estimate":
        return self.map(lambda x: factor * x + offset, lambda x: (x - offset) / factor)

    def clipped(self, lowest: float, highest: float) -> "Estimate":
        return self.map(lambda x: np.clip(x, lowest, highest), float)


_TESTED = ("lower", "upper", "p_value")

Compute = Callable[[State, Setup], Estimate]


@dataclass(frozen=True)
class Paired:
    """A model's difference from the reference, on the rows that both have."""

    needs: Sequence[Need]
    compute: Compute


@dataclass(frozen=True)
class Metric:
    name: str
    summary: str
    compute: Compute
    tasks: tuple[Task, ...]
    needs: Sequence[Need] = field(default=(), repr=False)
    better: Literal["higher", "lower", "zero"] | None = None
    given: Literal["score", "campaign", "baseline"] | None = None  # what the config must have
    listed: Literal["always", "default", "on request"] = "default"
    interval: str | None = None  # its method
    paired: Paired | None = None
    overall_only: bool = False
    needs_rows: bool = True  # undefined in a segment with no usable row


def declare(*tasks: Task) -> Callable[..., Callable[[Compute], Metric]]:
    """A decorator for these tasks' metrics. The function gives the name, and its docstring the line that users read."""

    def metric(**traits: Any) -> Callable[[Compute], Metric]:
        return lambda compute: Metric(
            compute.__name__, " ".join(str(compute.__doc__).split()), compute, tasks, **traits
        )

    return metric
