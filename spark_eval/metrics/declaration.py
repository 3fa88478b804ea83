"""What a metric is: what it needs of a summary, and the arithmetic from there to a number."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from spark_eval.arrays import Array, Records
from spark_eval.metrics.cuts import Cuts, Grouping
from spark_eval.metrics.ranking import Ranking
from spark_eval.metrics.state import State
from spark_eval.metrics.terms import Aggregate

Task = Literal["regression", "binary", "multiclass"]


@dataclass(frozen=True)
class Setup:
    """One model's settings, as plain data that executors can read."""

    binary: bool = False
    scored: bool = False  # whether it gives a `score`
    has_threshold: bool = False
    sign: float = -1  # rows rank by sign * score, lowest first
    single_precision: bool = False
    drift_in_floats: bool = False  # the input or the baseline holds 32-bit scores
    gains: Grouping = field(default_factory=Grouping)
    contacts: int = 0  # that a campaign's budget pays for
    classes: int = 0
    not_in_baseline: tuple[int, ...] = ()  # slicings by a column that the baseline lacks
    no_probabilities: str = ""  # why the scores are not probabilities
    no_threshold: str = ""
    remark: str = ""  # on how the model's output was read

    def bands(self, edges: Sequence[float]) -> tuple[float, ...]:
        """The keys that start score bands, each closed below. An edge of 0.7 equals a 32-bit score of 0.7."""
        with np.errstate(over="ignore"):
            keys = np.sort(self.sign * np.array(edges, np.float32 if self.single_precision else float).astype(float))
            return tuple(np.nan_to_num(keys if self.sign > 0 else np.nextafter(keys, np.inf)).tolist())


@dataclass(frozen=True)
class Order:
    """A ranking of the rows whose key is not null, lowest key first. Its SQL may use `y`, `in_baseline` and:

    {used}, {shared}  whether the model uses the row; whether the reference does too
    {p}, {probabilities}, {true_class}  the model's output
    {sign}, {score}  the sign that ranks the best first, and `p` with that sign
    {reference_score}  the reference's, where it uses the row
    {drift_score}  the score in a precision that the baseline has too
    {class}  in a statistic `per_class`, the class's number
    """

    key: str
    target: str
    binary: bool  # whether the target is 0 or 1


def by_score(binary: bool) -> Order:
    return Order("IF({used}, {score}, NULL)", "y", binary)


@dataclass(frozen=True)
class Statistic:
    """What takes every row's rank: `reduce` turns each stretch of a ranking into records with their `segment`."""

    name: str
    order: Order
    reduce: Callable[[Ranking], Records]
    then: str | None = None  # `reduce` sees the rows ranked again by this key
    cuts: tuple[Cuts, ...] = ()  # where it looks, if it needs only a few places
    per_class: bool = False  # its records are then named "NAME CLASS"


@dataclass(frozen=True)
class Groups:
    """Groups of the curve. Their records have the columns of the `gains` table."""

    name: str
    grouping: Callable[[Setup], Grouping]
    overall_only: bool = False


Need = Aggregate | Statistic | Groups


@dataclass(frozen=True)
class Estimate:
    """By segment. NaN stands for null."""

    value: Array
    lower: Array | float = np.nan
    upper: Array | float = np.nan
    note: Any = None
    deviations: Array | float = np.nan  # standard errors from 0, which give a difference its p-value
    # How many normal deviates the value lies above a limit. Unlike the interval, it must hold far into the tails.
    z: Callable[[float], Array] | None = None

    def unless(self, undefined: Array | bool, reason: str) -> Estimate:
        """Null, with the reason, where `undefined` holds. The last reason given wins."""
        nulled: dict[str, Any] = {
            name: np.where(undefined, np.nan, getattr(self, name)) for name in ("value", *_TESTED)
        }
        return replace(self.noting(undefined, reason), **nulled)

    def noting(self, where: Array | bool, note: str) -> Estimate:
        return replace(self, note=np.where(where, np.array(note, object), self.note))

    def or_else(self, other: Estimate, where: Array) -> Estimate:
        """With the other's interval and tests where `where` holds."""
        own, its = self.z, other.z
        assert own and its
        chosen = {name: np.where(where, getattr(other, name), getattr(self, name)) for name in _TESTED}
        return replace(self, z=lambda limit: np.where(where, its(limit), own(limit)), **chosen)

    def map(self, rising: Callable[[Any], Any], inverse: Callable[[float], float]) -> Estimate:
        z = self.z
        ends = {"lower": rising(self.lower), "upper": rising(self.upper)}
        return replace(self, value=rising(self.value), z=z and (lambda limit: z(inverse(limit))), **ends)

    def scaled(self, factor: float, offset: float = 0) -> Estimate:
        return self.map(lambda x: factor * x + offset, lambda x: (x - offset) / factor)

    def clipped(self, lowest: float, highest: float) -> Estimate:
        return self.map(lambda x: np.clip(x, lowest, highest), float)


_TESTED = ("lower", "upper", "deviations")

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
    listed: Literal["always", "default", "on request", "in windows"] = "default"
    interval: str | None = None  # its method
    paired: Paired | None = None
    overall_only: bool = False
    total: bool = False  # it grows with the rows, and so with the days of a span
    mean: bool = False  # over the rows, so that segments add up to the whole
    needs_rows: bool = True  # undefined in a segment with no usable row


def declare(*tasks: Task) -> Callable[..., Callable[[Compute], Metric]]:
    """A decorator for these tasks' metrics. The function gives the name, and its docstring the line that users read."""

    def metric(**traits: Any) -> Callable[[Compute], Metric]:
        return lambda compute: Metric(
            compute.__name__, " ".join(str(compute.__doc__).split()), compute, tasks, **traits
        )

    return metric
