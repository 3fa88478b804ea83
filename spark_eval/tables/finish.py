"""`finish`: from a summary to the result tables, without `name` and `run`."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import pyarrow as pa

from spark_eval.metrics.binary import SCORE_RANGE, SOFT_SCORES
from spark_eval.metrics.state import State
from spark_eval.rows.tasks import rounding
from spark_eval.spark.result_table import LocalTable, ResultTable, arrow_schema
from spark_eval.summary.plan import ModelPlan
from spark_eval.summary.summary import Summary
from spark_eval.tables.builders import BUILDERS, build
from spark_eval.tables.curve_tables import group_tables, threshold_table
from spark_eval.tables.schemas import OWN_COLUMNS, SEGMENT, TESTS


def finish(summary: Summary, until: ExitStack) -> dict[str, ResultTable]:
    models = [_knowing(model, State({"sums": summary.overall}, m)) for m, model in enumerate(summary.plan.models)]
    plan, parts = replace(summary.plan, models=models), summary.parts
    tables, with_groups = group_tables(plan, parts, until)
    tables |= threshold_table(plan, parts)
    for name in BUILDERS:
        if any(name in model.tables for model in models):
            columns = SEGMENT | OWN_COLUMNS.get(name, TESTS)
            source = with_groups if name == "metrics" else parts
            tables[name] = source.table(partial(build, name, columns, plan), columns)
    tables["metrics"] = tables["metrics"].computed(until)
    if summary.worst:
        worst = pa.table(summary.worst).cast(arrow_schema(SEGMENT | OWN_COLUMNS["worst"]))
        tables["worst"] = LocalTable(tables["metrics"].spark, worst)
    return tables


def _knowing(model: ModelPlan, overall: State) -> ModelPlan:
    """The plan, with what the sums over the whole table have shown."""
    setup, reason, remark = model.setup, "", model.setup.remark
    if SCORE_RANGE[0] in model.needs and setup.scored:
        if setup.sign > 0:
            reason = "With higher_is: negative, the scores are not probabilities."
        elif max(-overall[SCORE_RANGE[0]][0], overall[SCORE_RANGE[1]][0] - 1) > rounding(setup.single_precision):
            reason = "The scores leave [0, 1], so they are not probabilities."
    if SOFT_SCORES in model.needs and not overall[SOFT_SCORES][0]:
        remark = f"{remark} The scores are only 0 and 1, so the column looks like a `prediction`.".strip()
    no_threshold = f"{reason} Give a threshold." if reason and not setup.has_threshold else ""
    setup = replace(setup, no_probabilities=reason, no_threshold=no_threshold, remark=remark)
    return replace(model, setup=setup, tables=model.tables - {"calibration"} if reason else model.tables)
