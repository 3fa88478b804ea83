"""Means, rates and differences with 95% intervals from closed forms. docs/intervals.md gives the methods."""

import math
from dataclasses import dataclass, replace

import numpy as np

from spark_eval.engine.state import State
from spark_eval.engine.terms import SHARED, USED, Array, Sum
from spark_eval.metrics.declaration import Estimate, Paired

Z = 1.959963984540054


def centred(square: Array, linear: Array, constant: Array, mean: Array) -> Array:
    """sum(v (x - mean)^2) from the sums of v x^2, v x and v. What is only rounding noise becomes 0."""
    result = square - 2 * mean * linear + mean * mean * constant
    return np.where(result <= 1e-13 * square, 0, result)


def normal(value: Array, error: Array) -> Estimate:
    return Estimate(value, value - Z * error, value + Z * error)


def difference(value: Array, error: Array) -> Estimate:
    """With the two-sided p-value for no difference."""
    z = np.where(value == 0, 0 * error, np.abs(value) / error)
    return replace(normal(value, error), p_value=np.vectorize(math.erfc, otypes=[float])(z / math.sqrt(2)))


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

    def with_error(self, s: State) -> tuple[Array, Array]:
        weight = s[self.sum(0)]
        mean = s[self.sum(1)] / weight
        error = np.sqrt(centred(s[self.sum(2, 2)], s[self.sum(1, 2)], s[self.sum(0, 2)], mean)) / weight
        return mean, np.where(s[self.sum(0, 0)] > 1, error, np.nan)

    def estimate(self, s: State) -> Estimate:
        mean, error = self.with_error(s)
        if not self.loss:
            return normal(mean, error)
        m0, m1, m2, m3 = (s[self.sum(degree, 3)] for degree in range(4))
        skew = (m3 - mean * (3 * m2 - mean * (3 * m1 - mean * m0))) / (error * s[self.sum(0)]) ** 3
        # Where the term hardly varies, the third moment is rounding noise.
        skew = np.clip(np.where(np.isfinite(skew) & (error > 1e-5 * mean), skew, 0), -1, 1)

        def bound(z: float) -> Array:
            # The inverse of Hall's (1992) cubic transformation, in a form that is stable at skew 0.
            shifted = z - skew / 6
            root = np.cbrt(1 + skew * shifted)
            return mean - error * 3 * shifted / (root * root + root + 1)

        return Estimate(mean, np.maximum(bound(Z), 0), bound(-Z))


def paired_mean(term: str, reference_term: str) -> Paired:
    mean = Mean(f"({term}) - ({reference_term})", SHARED)
    return Paired(mean.needs, lambda s, _: difference(*mean.with_error(s)))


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
        return Estimate(rate, np.where(hits > 0, lower, 0), np.where(misses > 0, upper, 1))
