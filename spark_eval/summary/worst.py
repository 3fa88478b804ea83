"""The rows with the largest errors, for all models in one scan."""

from collections.abc import Sequence

import numpy as np

from spark_eval.arrays import Records
from spark_eval.errors import DataError
from spark_eval.metrics.regression import LARGEST_ERROR
from spark_eval.metrics.state import State
from spark_eval.metrics.terms import ROWS, Status
from spark_eval.rows.schema import Rows
from spark_eval.spark.frames import collect
from spark_eval.spark.sql import number, text
from spark_eval.summary.sample import Sample
from spark_eval.summary.tally import CHANGED


def error_columns(models: int) -> list[str]:
    return [f"IF(status{m} = {Status.USED}, abs(y - p{m}), NULL)" for m in range(models)]


def worst_rows(rows: Rows, names: Sequence[str], count: int, sample: Sample, overall: Sequence[State]) -> Records:
    candidates = []
    for m, (name, error) in enumerate(zip(names, error_columns(rows.models), strict=True)):
        # The table's worst rows are at least as bad as the sample's, so this floor loses none of them.
        sampled = np.sort(sample[error][np.isfinite(sample[error])])
        floor = sampled[-count] if len(sampled) >= count else 0
        candidates.append(f"{text(name)}, IF({error} >= {number(floor)}, p{m}, NULL)")
    order = "abs(y - predicted) DESC, id, y, predicted"
    found = collect(
        rows.frame.selectExpr("id", "y", f"stack({rows.models}, {', '.join(candidates)}) AS (model, predicted)")
        .where("predicted IS NOT NULL")
        .selectExpr(
            "model",
            "'overall' AS segment_by",
            "'{}' AS segment",
            f"row_number() OVER (PARTITION BY model ORDER BY {order}) AS rank",
            "id",
            "y AS actual",
            "predicted",
            "y - predicted AS error",
        )
        .where(f"rank <= {count}")
    )
    for name, s in zip(names, overall, strict=True):
        errors = np.abs(found["error"][found["model"] == name])
        if len(errors) != min(count, s[ROWS][0]) or errors.max() != s[LARGEST_ERROR][0]:
            raise DataError(CHANGED)
    return found
