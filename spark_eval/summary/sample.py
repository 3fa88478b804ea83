"""A sample that lays out the other passes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame

from spark_eval.arrays import Array, Records
from spark_eval.spark.engines import uniform
from spark_eval.spark.frames import collect

MOST_VALUES = 5_000_000


@dataclass(frozen=True)
class Sample:
    table_rows: int
    fraction: float
    columns: Records  # by their SQL

    def __getitem__(self, sql: str) -> Array:
        return self.columns[sql]

    def distinct(self, hashes: Sequence[str]) -> float:
        """An estimate of how many combinations of these columns the table has (Chao's)."""
        if not hashes:
            return 1
        combined = np.zeros(len(self[hashes[0]]), np.int64)
        for sql in hashes:
            combined = combined * 1_000_003 + self[sql]
        counts = np.bincount(pd.factorize(combined)[0])
        once, twice = np.sum(counts == 1), np.sum(counts == 2)
        unseen = once * (once - 1) / (2 * (twice + 1)) if self.fraction < 1 else 0
        return min(len(counts) + unseen, len(counts) + once / self.fraction)


def take_sample(rows: DataFrame, table_rows: int, columns: Sequence[str], wanted: float, whole: int) -> Sample:
    """A table of up to `whole` rows is its own sample."""
    columns = list(dict.fromkeys(columns))
    fraction = 1.0
    if table_rows > min(whole, MOST_VALUES // len(columns)):
        fraction = min(wanted / table_rows, 0.5)
        rows = rows.where(f"{uniform(rows.sparkSession)} < {fraction!r}D")
    values = collect(rows.selectExpr(*(f"{sql} AS v{i}" for i, sql in enumerate(columns))))
    return Sample(table_rows, fraction, dict(zip(columns, values.values(), strict=True)))
