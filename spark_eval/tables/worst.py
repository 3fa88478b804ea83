"""The rows with the largest errors, for all models in one scan."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from spark_eval.engine.platform import collect, distribute, number, text
from spark_eval.engine.rows import Rows, of_model
from spark_eval.engine.sample import Sample
from spark_eval.engine.state import State
from spark_eval.engine.tally import CHANGED
from spark_eval.engine.terms import ROWS, USED
from spark_eval.errors import DataError
from spark_eval.metrics.regression import LARGEST_ERROR
from spark_eval.tables.schemas import OWN_COLUMNS, SEGMENT, ddl


def error_columns(models: int) -> list[str]:
    return [of_model(f"IF({USED}, abs(y - p), NULL)", m) for m in range(models)]


def worst_rows(rows: Rows, names: Sequence[str], count: int, sample: Sample, overall: Sequence[State]) -> DataFrame:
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
    return distribute(rows.frame.sparkSession, pa.table(found), ddl(SEGMENT | OWN_COLUMNS["worst"])).coalesce(1)
