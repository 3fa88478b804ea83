"""Means, rates and differences with 95% intervals from closed forms. docs/intervals.md gives the methods."""

import math
from dataclasses import dataclass, replace

import numpy as np

from spark_eval.arrays import Array, Records
from spark_eval.metrics.declaration import Estimate, Paired, Setup
from spark_eval.metrics.state import State
from spark_eval.metrics.terms import SHARED, USED, Sum

Z = 1.959963984540054
ALARMS = 0.025  # on one side, like the end of a 95% interval


def centred(square: Array, linear: Array, constant: Array, mean: Array) -> Array:
    """sum(v (x - mean)^2) from the sums of v x^2, v x and v. What is only rounding noise becomes 0."""
    result = square - 2 * mean * linear + mean * mean * constant
    return np.where(result <= 1e-13 * square, 0, result)


def upper_tail(z: Array) -> Array:
    return np.vectorize(math.erfc, otypes=[float])(z / math.sqrt(2)) / 2


def _as_normal(t: Array, size: Array) -> Array:
    """The normal deviate with the tail of Student's t from a sample of that size (Wallace, 1959)."""
    degrees = np.maximum(size - 1, 1)
    return np.sign(t) * (8 * degrees + 1) / (8 * degrees + 3) * np.sqrt(degrees * np.log1p(t * t / degrees))


def student(size: Array) -> Array:
    """The inverse of that at Z: how many standard errors a 95% interval needs."""
    degrees = np.maximum(size - 1, 1)
    return np.sqrt(degrees * np.expm1((Z * (8 * degrees + 3) / (8 * degrees + 1)) ** 2 / degrees))


def normal(value: Array, error: Array, size: Array) -> Estimate:
    """`size` is that of the sample which gave the standard error."""
    return Estimate(
        value,
        value - Z * error,
        value + Z * error,
        deviations=value / error,
        z=lambda limit: _as_normal((value - limit) / error, size),
    )


def unseen_error(reach: Array | float, size: Array) -> Array:
    """The standard error where all rows agree: the share that Wilson allows to have gone unseen is off by `reach`."""
    return np.where(reach > 0, reach, 1) * Z / (size + Z * Z)


@dataclass(frozen=True)
class Mean:
    """The weighted mean of a term. That of a `loss`, which is never negative, has its interval corrected for skew."""

    term: str
    among: str = USED
    loss: bool = False
    exponent: int = 1  # of the term; means of its powers then share their sums

    def sum(self, degree: int, power: int = 1) -> Sum:
        """Of weight ** power * value ** degree."""
        return Sum((self.term,) * degree * self.exponent, power, self.among)

    @property
    def needs(self) -> list[Sum]:
        skew = [self.sum(degree, 3) for degree in range(4)] if self.loss else []
        return [self.sum(0, 0), self.sum(0), self.sum(1), *(self.sum(degree, 2) for degree in range(3)), *skew]

    def mean(self, s: State) -> Array:
        return s[self.sum(1)] / s[self.sum(0)]

    def estimate(self, s: State, reach: Array | float = 0) -> Estimate:
        """`reach` is how far a row might lie from the rest, if more than the mean's own size."""
        weight, mean = s[self.sum(0)], self.mean(s)
        size = np.where(s[self.sum(0, 0)] > 1, weight * weight / s[self.sum(0, 2)], np.nan)
        error = np.sqrt(centred(s[self.sum(2, 2)], s[self.sum(1, 2)], s[self.sum(0, 2)], mean)) / weight
        varies = error != 0
        error = np.where(varies, error, unseen_error(np.fmax(np.abs(mean), reach), size)) + 0 * size
        if not self.loss:
            return normal(mean, error, size)
        m0, m1, m2, m3 = (s[self.sum(degree, 3)] for degree in range(4))
        skew = (m3 - mean * (3 * m2 - mean * (3 * m1 - mean * m0))) / (error * weight) ** 3
        # Where the term hardly varies, the third moment is rounding noise.
        skew = np.clip(np.where(np.isfinite(skew) & varies & (error > 1e-5 * mean), skew, 0), -1, 1)

        def bound(z: float) -> Array:
            # The inverse of Hall's (1992) cubic transformation, in a form that is stable at skew 0.
            shifted = z - skew / 6
            root = np.cbrt(1 + skew * shifted)
            return mean - error * 3 * shifted / (root * root + root + 1)

        def z(limit: float) -> Array:
            # Far out the transformation may overshoot, so it can only weaken the evidence.
            t = (mean - limit) / error
            bent = t + skew * t * t / 3 + skew * skew * t**3 / 27 + skew / 6
            return _as_normal(np.where(np.abs(bent) < np.abs(t), bent, t), size)

        return Estimate(mean, np.maximum(bound(Z), 0), bound(-Z), z=z)


def paired_mean(term: str, reference_term: str, loss: Mean | None = None) -> Paired:
    """The terms are those of a `loss`, or else 0 or 1."""
    gap = Mean(f"({term}) - ({reference_term})", SHARED)

    def compute(s: State, setup: Setup) -> Estimate:
        estimate = gap.estimate(s, loss.mean(s) if loss else 1 + np.abs(gap.mean(s)))
        return replace(estimate, deviations=np.where(estimate.value == 0, 0, estimate.deviations))

    return Paired(gap.needs, compute)


@dataclass(frozen=True)
class Rate:
    """The weight where any of `hits` holds, as a share of the weight where any of `hits` or `misses` does."""

    hits: tuple[str, ...]
    misses: tuple[str, ...]

    @property
    def needs(self) -> list[Sum]:
        return [Sum((), power, among) for among in self.hits + self.misses for power in (1, 2)]

    def estimate(self, s: State) -> Estimate:
        hits, misses, hit_squares, miss_squares = (
            np.sum([s[Sum((), power, among)] for among in side], axis=0)
            for power in (1, 2)
            for side in (self.hits, self.misses)
        )
        total = hits + misses
        rate, rest = hits / total, misses / total
        # The sample size that the weighted variance implies. A rate of 0 or 1 has no variance, so it takes Kish's.
        implied = hits * misses / (hit_squares * rest**2 + miss_squares * rate**2)
        size = np.where((hits > 0) & (misses > 0), implied, total**2 / (hit_squares + miss_squares))
        pull = Z * Z / size
        centre, half = rate + pull / 2, np.sqrt(pull * (rate * rest + pull / 4))
        lower, upper = (centre - half) / (1 + pull), (centre + half) / (1 + pull)

        def z(limit: float) -> Array:
            # The signed root of the likelihood ratio, half a row nearer to the limit, has nearly the binomial's tails.
            limit = min(max(limit, 0), 1)
            seen = rate + np.clip(limit - rate, -0.5 / size, 0.5 / size)
            sides = ((seen, limit), (1 - seen, 1 - limit))
            divergence = sum(np.where(p > 0, p * np.log(p / q), 0) for p, q in sides)
            return np.sign(rate - limit) * np.sqrt(2 * size * np.maximum(divergence, 0))

        return Estimate(rate, np.where(hits > 0, lower, 0), np.where(misses > 0, upper, 1), z=z)


def difference(first: Records, second: Records) -> Estimate:
    """Of values from different rows, from their own intervals (Zou and Donner's MOVER)."""
    gap = first["value"] - second["value"]
    down = np.hypot(first["value"] - first["lower"], second["upper"] - second["value"])
    up = np.hypot(first["upper"] - first["value"], second["value"] - second["lower"])

    def z(limit: float) -> Array:
        return np.where(gap == limit, 0 * down, Z * (gap - limit) / np.where(gap > limit, down, up))

    return Estimate(gap, gap - down, gap + up, deviations=z(0), z=z)


def holm(p_values: Array | list[float], count: int) -> float:
    """The largest of these one-sided p-values that is beyond chance among `count` tests; else -1."""
    p = np.sort(p_values)
    return float(p[np.logical_and.accumulate(p * (count - np.arange(len(p))) <= ALARMS)].max(initial=-1))
