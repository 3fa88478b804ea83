"""Gates: the `checks` table, from the `metrics` and `comparisons` tables and the stored history."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import takewhile
from typing import Protocol

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_eval.config.model import Criterion, Gate
from spark_eval.errors import ConfigError, suggest
from spark_eval.spark.frames import union
from spark_eval.spark.result_table import ResultTable
from spark_eval.spark.sql import number, text
from spark_eval.tables.schemas import OWN_COLUMNS, SEGMENT

NOT_JUDGED = "Not judged. "  # starts the notes of a gate that judged no segment
_SEGMENT = list(SEGMENT)
ALARMS = 0.025  # on one side, like the end of a 95% interval

# When (SQL), the status, and the note (SQL). The first that holds decides.
Case = tuple[str, str, str]
# When (SQL) a result may be chance, given how many are tested at once; and the end of its note.
Chance = tuple[str, str] | None


class EarlierRuns(Protocol):
    """What `max_drop` needs of the stored runs."""

    others: list[str]  # all but this one
    earlier: list[str]  # those that it may be compared with, the latest first
    damaged: dict[str, str]

    def may_have_passed(self, run: str) -> bool: ...

    def require(self, runs: Collection[str]) -> None:
        """Raises DataError if one is damaged."""

    def metrics(self, runs: Sequence[str], where: str, models: Sequence[str], needed: Collection[str]) -> DataFrame: ...


def check_against(gates: Sequence[Gate], run: str, others: Collection[str]) -> None:
    """A misspelled run would skip its gate for ever."""
    for i, gate in enumerate(gates):
        if others and gate.against and gate.against not in {*others, run}:
            raise ConfigError(f"gates[{i}].against: no run {gate.against!r} is stored. {suggest(gate.against, others)}")


def judge(
    criteria: Sequence[Criterion],
    models: Sequence[str],
    tables: Mapping[str, ResultTable],
    history: EarlierRuns | None,
    until: ExitStack,
) -> tuple[ResultTable, bool]:
    """The checks, and whether none failed."""
    rules = [check for each in criteria for check in _Judge(each, models, tables, history).checks()]
    columns = SEGMENT | OWN_COLUMNS["checks"] | {"number": "int"}
    numbered = union(check.withColumn("number", F.lit(i)) for i, check in enumerate(rules))
    checks = tables["metrics"].derived(numbered, columns).computed(until)
    found = checks.counts("number", "model", "status")
    judged = {(i, model) for i, model, status in found if status != "skip"}
    if idle := [f"(number = {i} AND model = {text(model)})" for i, model, _ in found if (i, model) not in judged]:
        # A first run has nothing to be compared with. Later, a gate that judges nothing guards nothing.
        status, unjudged = "skip" if history and not history.others else "warn", " OR ".join(idle)
        note = f"IF({unjudged}, concat({text(NOT_JUDGED)}, note), note)"
        marked = checks.frame.withColumns(
            {"status": F.expr(f"IF({unjudged}, '{status}', status)"), "note": F.expr(note)}
        )
        checks = checks.derived(marked, columns)
    return checks, not any(status == "fail" for _, _, status in found)


def _say(*parts: str) -> str:
    """SQL for a sentence. Odd parts are SQL, and even parts are text."""
    return f"concat({', '.join(part if i % 2 else text(part) for i, part in enumerate(parts))})"


def _figure(sql: str) -> str:
    plain = f"regexp_replace(format_string('%.6g', {sql}), '([.]0*|([.][0-9]*[1-9])0+)($|e)', '$2$3')"
    return f"IF({sql} = 0 OR abs({sql}) BETWEEN 1e5 AND 1e15, CAST(CAST(round({sql}) AS BIGINT) AS STRING), {plain})"


def _with_interval(value: str, lower: str, upper: str) -> str:
    interval = _say(" (95% interval ", _figure(lower), " to ", _figure(upper), ")")
    return f"concat({_figure(value)}, IF({lower} IS NULL OR {upper} IS NULL, '', {interval}))"


_VALUE = _with_interval("value", "lower", "upper")


class _Judge:
    """Of one gate."""

    def __init__(
        self,
        criterion: Criterion,
        models: Sequence[str],
        tables: Mapping[str, ResultTable],
        history: EarlierRuns | None,
    ) -> None:
        gate, metric, self._slicing, self._tests = criterion
        self._gate, self._better, self._models, self._tables, self._history = (
            gate,
            metric.better,
            models,
            tables,
            history,
        )
        self._values = self._own("metrics", gate.metric)
        self._too_small: list[Case] = []
        if gate.min_rows:
            used = self._own("metrics", "rows").selectExpr(*_SEGMENT, "value AS used")
            self._values = self._values.join(used, _SEGMENT)
            few = _say("Only ", _figure("used"), f" rows; min_rows is {gate.min_rows}.")
            self._too_small.append((f"used < {gate.min_rows}", "skip", few))

    def _own(self, table: str, metric: str) -> DataFrame:
        """This run's rows for the gate."""
        model = {"model": [self._gate.model]} if self._gate.model else {}
        return self._tables[table].where(metric=[metric], segment_by=[self._slicing], **model).frame

    def checks(self) -> Iterator[DataFrame]:
        gate, values = self._gate, self._values
        for rule, limit in (("min", gate.min), ("max", gate.max)):
            if limit is not None:
                tested, by_chance = self._tested(values, rule, "lower")
                yield self._check(tested, rule, f"{limit:.12g}", _bound(rule, limit, gate.significant, by_chance))
        if gate.max_drop is not None and self._history:
            yield self._max_drop(self._history)
        if gate.no_worse_than is not None:
            paired = self._own("comparisons", gate.metric).selectExpr(
                *_SEGMENT, "difference", "lower AS least", "upper AS most", "note AS why"
            )
            tested, by_chance = self._tested(values.join(paired, _SEGMENT), "no_worse_than", "least")
            yield self._check(tested, "no_worse_than", gate.no_worse_than, _no_worse(gate, self._better, by_chance))

    def _check(self, frame: DataFrame, rule: str, limit: str, cases: list[Case]) -> DataFrame:
        undefined = ("value IS NULL", "fail", _say(f"Undefined, against {rule} {limit}. ", "coalesce(note, '')"))
        cases, severity = [*self._too_small, undefined, *cases], self._gate.severity
        status = " ".join(f"WHEN {when} THEN '{severity if to == 'fail' else to}'" for when, to, _ in cases)
        note = " ".join(f"WHEN {when} THEN {says}" for when, _, says in cases)
        return _as_checks(frame, rule, f"CASE {status} END", f"CASE {note} END")

    def _tested(self, frame: DataFrame, rule: str, end: str) -> tuple[DataFrame, Chance]:
        """Holm's step-down over all that the rule tests, so that the gate as a whole seldom fails by chance."""
        if rule not in self._tests:
            return frame, None
        tests = self._tables["tests"].where(test=[self._tests[rule]]).frame
        frame = frame.join(tests.drop("test"), _SEGMENT, "left")
        judged = frame.where(f"{end} IS NOT NULL" + "".join(f" AND NOT {when}" for when, _, _ in self._too_small))
        counted = judged.selectExpr("count(1)", f"collect_list(IF(p_value <= {ALARMS}, p_value, NULL))")
        count, small = counted.collect()[0]
        if count < 2:
            return frame, None
        p = np.sort(small)
        rejected = p[np.logical_and.accumulate(p * (count - np.arange(len(p))) <= ALARMS)]
        return frame, (f"p_value > {number(rejected.max(initial=-1))}", f", which may be chance among {count:,} tests.")

    def _max_drop(self, history: EarlierRuns) -> DataFrame:
        gate = self._gate
        passed = [run for run in history.earlier if history.may_have_passed(run)]
        references = [run for run in history.others if run == gate.against] if gate.against else passed
        last = history.earlier[:1] or references[:1]  # passed or not, so that a segment that is gone fails only once
        sliced = self._slicing != "overall"
        needed = list(dict.fromkeys([*references[:1], *last * sliced]))
        stored = self._stored(history, needed, needed)
        values = self._with_before(history, stored, references)
        if gate.metric == "rows" and gate.min_rows:  # a segment that has shrunk below min_rows is what it is for
            values = values.withColumn("used", F.greatest("used", "before"))
        cases = _drop(gate, self._better, _why_no_reference(gate, history, references))
        checks = self._check(values, "max_drop", f"{gate.max_drop:.12g}", cases)
        if not (sliced and last):
            return checks
        had = stored.where(f"metric = 'rows' AND run = {text(last[0])} AND value >= {max(gate.min_rows, 1)}")
        had = had.where(f"model = {text(gate.model)}") if gate.model else had
        gone = had.join(self._own("metrics", "rows").where("value > 0"), _SEGMENT, "left_anti")
        unjudged = (f"{text(gate.metric)} AS metric", "CAST(NULL AS DOUBLE) AS value")
        gone = gone.selectExpr(*_SEGMENT, *unjudged, "value AS had")
        note = _say("The segment is gone. It had ", _figure("had"), f" rows in run {last[0]}.")
        return union(
            [checks.join(gone, _SEGMENT, "left_anti"), _as_checks(gone, "max_drop", f"'{gate.severity}'", note)]
        )

    def _with_before(self, history: EarlierRuns, latest: DataFrame, references: list[str]) -> DataFrame:
        """The values, each beside its reference. Older runs are read only for a segment that the latest lacks."""

        def lacking(values: DataFrame) -> bool:
            judged = "".join(f" AND NOT {when}" for when, _, _ in self._too_small)
            return bool(values.where(f"before IS NULL AND value IS NOT NULL{judged}").limit(1).count())

        values = self._values.join(_latest(latest, self._gate.metric, references[:1]), _SEGMENT, "left")
        if references[1:] and lacking(values):
            older = self._stored(history, references)
            sound = list(takewhile(lambda run: run not in history.damaged, references))
            values = self._values.join(_latest(older, self._gate.metric, sound), _SEGMENT, "left")
            if sound != references and lacking(values):
                history.require(references)
        return values

    def _stored(self, history: EarlierRuns, runs: list[str], needed: Collection[str] = ()) -> DataFrame:
        wanted = f"metric IN ({text(self._gate.metric)}, 'rows') AND segment_by = {text(self._slicing)}"
        return history.metrics(runs, wanted, self._models, needed)


def _as_checks(frame: DataFrame, rule: str, status: str, note: str) -> DataFrame:
    return frame.selectExpr(*_SEGMENT, "metric", f"'{rule}' AS rule", "value", f"{status} AS status", f"{note} AS note")


def _bound(rule: str, limit: float, significant: bool, chance: Chance) -> list[Case]:
    past, side, near = ("<", "below", "upper") if rule == "min" else (">", "above", "lower")
    beyond = f" is {side} {rule} {limit:.12g}"
    cases = [(f"NOT value {past} {number(limit)}", "pass", _say("", _VALUE, f" meets {rule} {limit:.12g}."))]
    if significant:
        cases += [
            (f"{near} IS NULL", "skip", _say("", _VALUE, f"{beyond}, but has too few rows for an interval.")),
            (f"NOT {near} {past} {number(limit)}", "pass", _say("", _VALUE, f"{beyond}, but not significantly.")),
        ]
    if chance:
        cases.append((chance[0], "pass", _say("", _VALUE, beyond + chance[1])))
    return [*cases, ("true", "fail", _say("", _VALUE, f"{beyond}."))]


def _why_no_reference(gate: Gate, history: EarlierRuns, references: list[str]) -> str:
    if references:
        return f"Run {gate.against} lacks this value." if gate.against else "No earlier run that passed has this value."
    if history.earlier:
        return "No earlier run has passed."
    return "No stored run comes before this one among ids like it." if history.others else "No earlier run is stored."


def _latest(stored: DataFrame, metric: str, runs: list[str]) -> DataFrame:
    """By segment, the value to compare with and its run. The runs are in order of preference."""
    place = f"array_position(CAST(array({', '.join(map(text, runs))}) AS ARRAY<STRING>), run)"
    found = stored.where(f"metric = {text(metric)} AND value IS NOT NULL AND {place} > 0").groupBy(*_SEGMENT)
    return found.agg(F.expr(f"min_by(value, {place}) AS before"), F.expr(f"min_by(run, {place}) AS before_run"))


def _drop(gate: Gate, better: str | None, no_reference: str) -> list[Case]:
    drop = {"higher": "before - value", "lower": "value - before"}.get(str(better), "abs(value) - abs(before)")
    note = _say(
        "", _VALUE, " against ", _figure("before"), " in run ", "before_run", f"; max_drop is {gate.max_drop:.12g}."
    )
    # Equal runs differ in their last digits, and 0.8 - 0.7 is not 0.1.
    within = f"{drop} <= {number(gate.max_drop or 0)} + 1e-11 * abs(before)"
    return [
        ("before IS NULL", "skip", text(no_reference)),
        (within, "pass", note),
        ("true", "fail", note),
    ]


def _no_worse(gate: Gate, better: str | None, chance: Chance) -> list[Case]:
    best, worst = ("most", "least") if better == "higher" else ("-least", "-most")
    holds = f"{best} >= 0" if gate.margin is None else f"{worst} > {number(-gate.margin)}"
    margin = "" if gate.margin is None else f"; the margin is {gate.margin:.12g}"
    gap = _with_interval("difference", "least", "most")
    differs = ("", _figure("value"), f" differs from {gate.no_worse_than} by ", gap)
    note = _say(*differs, f"{margin}.")
    thin = _say("The difference of ", gap, " has too few rows for an interval.")
    return [
        ("difference IS NULL", "fail", _say("The difference is undefined. ", "coalesce(why, '')")),
        ("least IS NULL", "skip" if gate.margin is None else "fail", thin),
        (holds, "pass", note),
        *([(chance[0], "pass", _say(*differs, chance[1]))] if chance else []),
        ("true", "fail", note),
    ]
