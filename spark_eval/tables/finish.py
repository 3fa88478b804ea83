"""`finish`: from a summary to the result tables, without `name`."""

from collections import defaultdict
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from spark_eval.metrics.binary import SCORE_RANGE, SOFT_SCORES
from spark_eval.metrics.common import rows, rows_invalid, rows_missing_label, rows_missing_prediction
from spark_eval.metrics.state import State
from spark_eval.rows.tasks import rounding
from spark_eval.spark.result_table import LocalTable, ResultTable, arrow_schema, together
from spark_eval.summary.parts import Parts
from spark_eval.summary.plan import ModelPlan, Plan
from spark_eval.summary.summary import Summary
from spark_eval.tables.builders import BUILDERS, build
from spark_eval.tables.curve_tables import group_tables, threshold_table
from spark_eval.tables.schemas import KEY, OWN_COLUMNS, TESTS


class _Scores(NamedTuple):
    """What the sums over a whole run have shown of a model's."""

    improbable: bool
    hard: bool


def finish(summary: Summary, until: ExitStack) -> dict[str, ResultTable]:
    """Runs whose scores are alike in kind are finished together, and the pending ones apart."""
    plan, found = summary.plan, defaultdict(list)
    kinds = [_scores(model, State({"sums": summary.overall}, m)) for m, model in enumerate(plan.models)]
    alike: dict[tuple[_Scores, ...] | None, list[str]] = defaultdict(list)
    for run in (run for run in summary.segments if run or plan.is_mature(run)):
        usual = _Scores(False, False)  # for a model that a span lacks
        alike[tuple(each.get(run, usual) for each in kinds) if plan.is_mature(run) else None].append(run)
    for kind, runs in alike.items():
        models = list(map(_knowing, plan.models, kind, strict=True) if kind else map(_unlabelled, plan.models))
        parts = summary.parts if len(runs) == len(summary.segments) else summary.parts.only(runs)
        for name, table in _tables(replace(plan, models=models), parts, until).items():
            found[name].append(table)
    tables = {name: together(each) for name, each in found.items()}
    tables["metrics"] = tables["metrics"].computed(until)
    if summary.worst:
        worst = pa.table(summary.worst).cast(arrow_schema(KEY | OWN_COLUMNS["worst"]))
        tables["worst"] = LocalTable(tables["metrics"].spark, worst)
    return tables


def _tables(plan: Plan, parts: Parts, until: ExitStack) -> dict[str, ResultTable]:
    tables, with_groups = group_tables(plan, parts, until)
    tables |= threshold_table(plan, parts)
    for name in BUILDERS:
        if any(name in model.tables for model in plan.models):
            columns = KEY | OWN_COLUMNS.get(name, TESTS)
            source = with_groups if name == "metrics" else parts
            tables[name] = source.table(partial(build, name, columns, plan), columns)
    return tables


def _scores(model: ModelPlan, overall: State) -> dict[str, _Scores]:
    """By run."""
    needs, improbable, hard = model.needs, np.zeros(len(overall), bool), np.zeros(len(overall), bool)
    if SCORE_RANGE[0] in needs and model.setup.scored:
        outside = np.maximum(-overall[SCORE_RANGE[0]], overall[SCORE_RANGE[1]] - 1)
        improbable = (outside > rounding(model.setup.single_precision)) | (model.setup.sign > 0)
    if SOFT_SCORES in needs:
        hard = overall[SOFT_SCORES] == 0
    return dict(zip(overall.run, map(_Scores, improbable.tolist(), hard.tolist(), strict=True), strict=True))


def _knowing(model: ModelPlan, scores: _Scores) -> ModelPlan:
    setup, reason, remark = model.setup, "", model.setup.remark
    if scores.improbable and setup.sign > 0:
        reason = "With higher_is: negative, the scores are not probabilities."
    elif scores.improbable:
        reason = "The scores leave [0, 1], so they are not probabilities."
    if scores.hard:
        remark = f"{remark} The scores are only 0 and 1, so the column looks like a `prediction`.".strip()
    no_threshold = f"{reason} Give a threshold." if reason and not setup.has_threshold else ""
    setup = replace(setup, no_probabilities=reason, no_threshold=no_threshold, remark=remark)
    return replace(model, setup=setup, tables=model.tables - {"calibration"} if reason else model.tables)


def _unlabelled(model: ModelPlan) -> ModelPlan:
    """For pending runs, whose rows all count as lacking a label."""
    metrics = [replace(rows, compute=rows_missing_label.compute), rows_missing_prediction, rows_invalid]
    metrics += [each for each in model.metrics if each.given == "baseline"]
    return ModelPlan(model.name, replace(model.setup, remark=""), metrics, (), frozenset({"metrics"}))
