"""The rows with the largest errors, for all models in one scan."""

from collections.abc import Sequence

import numpy as np

from spark_eval.arrays import Records, where
from spark_eval.errors import DataError
from spark_eval.metrics.regression import LARGEST_ERROR
from spark_eval.metrics.state import State
from spark_eval.metrics.terms import ROWS, Status
from spark_eval.rows.schema import Rows
from spark_eval.rows.segments import Slicings
from spark_eval.spark.frames import collect
from spark_eval.spark.sql import number, text
from spark_eval.summary.plan import Plan
from spark_eval.summary.sample import Sample
from spark_eval.summary.tally import CHANGED


def error_columns(models: int) -> list[str]:
    return [f"IF(status{m} = {Status.USED}, abs(y - p{m}), NULL)" for m in range(models)]


def worst_rows(rows: Rows, slicings: Slicings, plan: Plan, sample: Sample, overall: Sequence[State]) -> Records:
    names, count, candidates = [model.name for model in plan.models], plan.worst_rows, []
    for m, (name, error) in enumerate(zip(names, error_columns(rows.models), strict=True)):
        # A run's worst rows are at least as bad as its sample's, so this floor loses none of them.
        used = np.isfinite(sample[error])
        errors, runs = sample[error][used], sample[slicings.id(0)][used] if slicings.by_day else np.zeros(used.sum())
        sampled = (np.sort(errors[runs == run]) for run in overall[m].id[overall[m][ROWS] > 0])
        floor = min(each[-count] if len(each) >= count else 0 for each in sampled)
        candidates.append(f"{text(name)}, IF({error} >= {number(floor)}, p{m}, NULL)")
    order = "abs(y - predicted) DESC, id, y, predicted"
    found = collect(
        rows.frame.selectExpr(
            f"{slicings.run} AS run", "id", "y", f"stack({rows.models}, {', '.join(candidates)}) AS (model, predicted)"
        )
        .where("predicted IS NOT NULL")
        .selectExpr(
            "run",
            "model",
            "'overall' AS segment_by",
            "'{}' AS segment",
            f"row_number() OVER (PARTITION BY run, model ORDER BY {order}) AS rank",
            "id",
            "y AS actual",
            "predicted",
            "y - predicted AS error",
        )
        .where(f"rank <= {count}")
    )
    for name, s in zip(names, overall, strict=True):
        own = where(found, found["model"] == name)
        at = np.searchsorted(s.run, own["run"])
        if (
            not np.isin(own["run"], s.run).all()
            or (s.add(at, np.ones(len(at))) != np.minimum(count, s[ROWS])).any()
            or not np.array_equal(s.extreme(at, np.abs(own["error"]), np.fmax), s[LARGEST_ERROR], equal_nan=True)
        ):
            raise DataError(CHANGED)
    return found
