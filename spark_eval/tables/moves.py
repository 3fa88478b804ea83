"""The differences between two stored runs."""

import json
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_eval.metrics import metrics_of
from spark_eval.metrics.intervals import difference, upper_tail
from spark_eval.spark.executors import Batches, in_python
from spark_eval.spark.frames import as_records, ddl
from spark_eval.summary.stored import SUMMARIES
from spark_eval.tables.builders import as_column
from spark_eval.tables.schemas import RUN, SEGMENT

_NAMES = RUN | SEGMENT | {"against": "string", "metric": "string"}
_NUMBERS = ("difference", "lower", "upper", "p_value", "effect")
_ESTIMATE = ("value", "lower", "upper")


def moves(tables: Mapping[str, DataFrame], run: str, against: str) -> DataFrame:
    """`tables` hold both runs. Models match by name, and lone ones whatever they are called."""
    runs = {row.run: row for row in tables["runs"].select("run", "task", "config").collect()}
    lone = len(tables["metrics"].where("segment_by = 'overall' AND metric = 'rows'").select("run").collect()) == len(
        runs
    )
    means = [name for name, metric in metrics_of(runs[run].task).items() if metric.mean]
    now, before = (
        _side(tables, each, bool(json.loads(runs[each].config).get("weight")), means) for each in (run, against)
    )
    on = [*list(SEGMENT)[lone:], "metric"]
    before = before.selectExpr(*on, "run AS against", *(f"{name} AS {name}_before" for name in (*_ESTIMATE, "share")))
    return in_python(now.join(before, on), _differences, ddl(_NAMES | dict.fromkeys(_NUMBERS, "double")))


def _side(tables: Mapping[str, DataFrame], run: str, weighted: bool, means: list[str]) -> DataFrame:
    """For a mean over all of a segment's rows, with that segment's `share` of the weight."""
    metrics = tables["metrics"].where(F.col("run") == run)
    weights = metrics.where("metric = 'rows'").selectExpr(*SEGMENT, "value AS weight")
    if weighted and SUMMARIES in tables:
        weights = tables[SUMMARIES].where(F.col("run") == run).groupBy(*SEGMENT).agg(F.sum("weight").alias("weight"))
    elif weighted:  # format version 1 did not keep them
        weights = weights.where("false")
    whole = weights.where("segment_by = 'overall'").selectExpr("model", "weight AS whole")
    shares = weights.where("segment_by != 'overall'").join(F.broadcast(whole), "model")
    found = metrics.join(shares, list(SEGMENT), "left")
    of_all = F.col("metric").isin(means) & F.expr("NOT contains(coalesce(note, ''), 'with label 0 left out')")
    return found.select(*RUN, *SEGMENT, "metric", *_ESTIMATE, F.when(of_all, F.expr("weight / whole")).alias("share"))


def _differences(batches: Batches) -> Batches:
    for batch in batches:
        rows = as_records(pa.Table.from_batches([batch]))
        moved = difference(rows, {name: rows[f"{name}_before"] for name in _ESTIMATE})
        p_value, effect = (
            2 * upper_tail(abs(np.asarray(moved.deviations))),
            moved.value * (rows["share"] + rows["share_before"]) / 2,
        )
        numbers = (
            as_column(np.asarray(each) + 0.0, "double")
            for each in (moved.value, moved.lower, moved.upper, p_value, effect)
        )
        yield pa.record_batch([*(batch[name] for name in _NAMES), *numbers], [*_NAMES, *_NUMBERS])
