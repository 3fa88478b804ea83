"""Arithmetic that binary and multiclass metrics share."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from spark_eval.arrays import Array
from spark_eval.metrics.declaration import Estimate
from spark_eval.metrics.state import State


def f_score(tp: Any, fp: Any, fn: Any) -> Any:
    """Of arrays, or of Spark columns."""
    return 2 * tp / (2 * tp + fp + fn)


@dataclass(frozen=True)
class Classes:
    """Weights by segment (`at`) and class."""

    s: State
    at: Array
    actual: Array
    predicted: Array
    right: Array

    def mean(self, values: Array, weights: Array) -> Estimate:
        """A class's undefined term counts as 0."""
        return Estimate(self.s.add(self.at, np.nan_to_num(values) * weights) / self.s.add(self.at, weights))

    def balanced_accuracy(self) -> Estimate:
        return self.mean(self.right / self.actual, self.actual > 0)

    def _chance(self, first: Array, second: Array) -> Array:
        """How often two draws by these weights would disagree."""
        total = self.s.add(self.at, second)[self.at]
        return self.s.add(self.at, first / total * ((total - second) / total))

    def _wrong(self) -> Array:
        return self.s.add(self.at, self.actual - self.right) / self.s.add(self.at, self.actual)

    def _one_class(self, weights: Array) -> Array:
        return self.s.add(self.at, weights > 0) < 2

    def mcc(self) -> Estimate:
        spread = np.sqrt(self._chance(self.actual, self.actual) * self._chance(self.predicted, self.predicted))
        return (
            Estimate(np.clip((self._chance(self.actual, self.predicted) - self._wrong()) / spread, -1, 1))
            .unless(self._one_class(self.predicted), "The predictions have one class.")
            .unless(self._one_class(self.actual), "The labels have one class.")
        )

    def kappa(self) -> Estimate:
        estimate = Estimate(1 - self._wrong() / self._chance(self.actual, self.predicted))
        return estimate.unless(self._one_class(self.actual + self.predicted), "Labels and predictions have one class.")
