"""Gates: the `checks` table, from the `metrics` and `comparisons` tables and the stored history."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import reduce

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_eval.config import Evaluation, Gate
from spark_eval.engine.platform import number, text
from spark_eval.errors import ConfigError, suggest
from spark_eval.metrics import metrics_of
from spark_eval.order import natural

_SEGMENT = ["model", "segment_by", "segment"]

# When (SQL), the status, and the note (SQL). The first that holds decides.
Case = tuple[str, str, str]


@dataclass(frozen=True)
class History:
    """The other committed runs of the same name."""

    passed: dict[str, bool]  # by run
    metrics: DataFrame | None


def check_against(config: Evaluation, history: History) -> None:
    """A misspelled run would skip its gate for ever."""
    others = history.passed
    for i, gate in enumerate(config.gates):
        if others and gate.against and gate.against not in {*others, config.run}:
            raise ConfigError(f"gates[{i}].against: no run {gate.against!r} is stored. {suggest(gate.against, others)}")


def judge(config: Evaluation, tables: Mapping[str, DataFrame], history: History | None) -> DataFrame:
    checks = (check for gate in config.gates for check in _checks(config, gate, tables, history))
    return reduce(lambda first, second: first.unionByName(second), checks)


def _say(*parts: str) -> str:
    """SQL for a sentence. Odd parts are SQL, and even parts are text."""
    return f"concat({', '.join(part if i % 2 else text(part) for i, part in enumerate(parts))})"


def _figure(sql: str) -> str:
    plain = f"regexp_replace(format_string('%.6g', {sql}), '[.]0*($|(?=e))|([.][0-9]*[1-9])0+($|(?=e))', '$2')"
    return f"IF(abs({sql}) BETWEEN 1e5 AND 1e15, format_string('%.0f', {sql}), {plain})"


def _with_interval(value: str, lower: str, upper: str) -> str:
    interval = _say(" (95% interval ", _figure(lower), " to ", _figure(upper), ")")
    return f"concat({_figure(value)}, IF({lower} IS NULL OR {upper} IS NULL, '', {interval}))"


_VALUE = _with_interval("value", "lower", "upper")


def _checks(
    config: Evaluation, gate: Gate, tables: Mapping[str, DataFrame], history: History | None
) -> Iterator[DataFrame]:
    def rows_of(frame: DataFrame, metric: str) -> DataFrame:
        model = f" AND model = {text(gate.model)}" if gate.model else ""
        return frame.where(f"metric = {text(metric)} AND segment_by = {text(str(config.slicing_of(gate)))}{model}")

    values = rows_of(tables["metrics"], gate.metric)
    first: list[Case] = []
    if gate.min_rows:
        values = values.join(rows_of(tables["metrics"], "rows").selectExpr(*_SEGMENT, "value AS used"), _SEGMENT)
        few = _say("Only ", _figure("used"), f" rows; min_rows is {gate.min_rows}.")
        first.append((f"used < {gate.min_rows}", "skip", few))

    def check(frame: DataFrame, rule: str, limit: str, cases: list[Case]) -> DataFrame:
        undefined = ("value IS NULL", "fail", _say(f"Undefined, against {rule} {limit}. ", "coalesce(note, '')"))
        cases = [*first, undefined, *cases]
        status = " ".join(f"WHEN {when} THEN '{gate.severity if to == 'fail' else to}'" for when, to, _ in cases)
        note = " ".join(f"WHEN {when} THEN {says}" for when, _, says in cases)
        return frame.selectExpr(
            *_SEGMENT,
            "metric",
            f"'{rule}' AS rule",
            "value",
            f"CASE {status} END AS status",
            f"CASE {note} END AS note",
        )

    better = metrics_of(config.task)[gate.metric].better
    for rule, limit in (("min", gate.min), ("max", gate.max)):
        if limit is not None:
            yield check(values, rule, f"{limit:.12g}", _bound(rule, limit, gate.significant))
    if gate.max_drop is not None and history:
        earlier = _earlier(
            config,
            gate,
            history,
            rows_of(tables["metrics"] if history.metrics is None else history.metrics, gate.metric),
        )
        yield check(values.join(earlier, _SEGMENT, "left"), "max_drop", f"{gate.max_drop:.12g}", _drop(gate, better))
    if gate.no_worse_than is not None:
        paired = rows_of(tables["comparisons"], gate.metric).selectExpr(
            *_SEGMENT, "difference", "lower AS least", "upper AS most", "note AS why"
        )
        yield check(values.join(paired, _SEGMENT), "no_worse_than", gate.no_worse_than, _no_worse(gate, better))


def _bound(rule: str, limit: float, significant: bool) -> list[Case]:
    past, side, near = ("<", "below", "upper") if rule == "min" else (">", "above", "lower")
    beyond = f" is {side} {rule} {limit:.12g}"
    cases = [(f"NOT value {past} {number(limit)}", "pass", _say("", _VALUE, f" meets {rule} {limit:.12g}."))]
    if significant:
        cases += [
            (f"{near} IS NULL", "skip", _say("", _VALUE, f"{beyond}, but has too few rows for an interval.")),
            (f"NOT {near} {past} {number(limit)}", "pass", _say("", _VALUE, f"{beyond}, but not significantly.")),
        ]
    return [*cases, ("true", "fail", _say("", _VALUE, f"{beyond}."))]


def _earlier(config: Evaluation, gate: Gate, history: History, stored: DataFrame) -> DataFrame:
    """By segment, the value to compare with and its run."""
    if gate.against:
        runs = [run for run in history.passed if run == gate.against]
    else:
        runs = [run for run, passed in history.passed.items() if passed and natural(run) < natural(config.run)]
    if not runs:
        return stored.where("false").selectExpr(*_SEGMENT, "value AS before", "'' AS before_run")
    order = f"array_position(array({', '.join(map(text, sorted(runs, key=natural)))}), run)"
    latest = stored.where(F.col("run").isin(runs) & F.col("value").isNotNull()).groupBy(*_SEGMENT)
    return latest.agg(F.expr(f"max_by(value, {order}) AS before"), F.expr(f"max_by(run, {order}) AS before_run"))


def _drop(gate: Gate, better: str | None) -> list[Case]:
    drop = {"higher": "before - value", "lower": "value - before"}.get(str(better), "abs(value) - abs(before)")
    note = _say(
        "", _VALUE, " against ", _figure("before"), " in run ", "before_run", f"; max_drop is {gate.max_drop:.12g}."
    )
    # Equal runs differ in their last digits, and 0.8 - 0.7 is not 0.1.
    within = f"{drop} <= {number(gate.max_drop or 0)} + 1e-11 * abs(before)"
    return [
        ("before IS NULL", "skip", text("No earlier run has this value.")),
        (within, "pass", note),
        ("true", "fail", note),
    ]


def _no_worse(gate: Gate, better: str | None) -> list[Case]:
    best, worst = ("most", "least") if better == "higher" else ("-least", "-most")
    holds = f"{best} >= 0" if gate.margin is None else f"{worst} > {number(-gate.margin)}"
    margin = "" if gate.margin is None else f"; the margin is {gate.margin:.12g}"
    gap = _with_interval("difference", "least", "most")
    note = _say("", _figure("value"), f" differs from {gate.no_worse_than} by ", gap, f"{margin}.")
    thin = _say("The difference of ", gap, " has too few rows for an interval.")
    return [
        ("difference IS NULL", "fail", _say("The difference is undefined. ", "coalesce(why, '')")),
        ("least IS NULL", "skip" if gate.margin is None else "fail", thin),
        (holds, "pass", note),
        ("true", "fail", note),
    ]
