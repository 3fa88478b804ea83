"""Gates: the `checks` table, from the `metrics` and `comparisons` tables and the stored history."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack
from itertools import takewhile

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_eval.config import Evaluation, Gate
from spark_eval.engine.platform import cached, number, text
from spark_eval.errors import ConfigError, suggest
from spark_eval.metrics import metrics_of
from spark_eval.report.wording import NOT_JUDGED
from spark_eval.store.commit import union
from spark_eval.store.history import History

_SEGMENT = ["model", "segment_by", "segment"]
ALARMS = 0.025  # on one side, like the end of a 95% interval

# When (SQL), the status, and the note (SQL). The first that holds decides.
Case = tuple[str, str, str]
# When (SQL) a result may be chance, given how many are tested at once; and the end of its note.
Chance = tuple[str, str] | None


def check_against(config: Evaluation, history: History) -> None:
    """A misspelled run would skip its gate for ever."""
    others = history.others
    for i, gate in enumerate(config.gates):
        if others and gate.against and gate.against not in {*others, config.run}:
            raise ConfigError(f"gates[{i}].against: no run {gate.against!r} is stored. {suggest(gate.against, others)}")


def judge(
    config: Evaluation, tables: Mapping[str, DataFrame], history: History | None, until: ExitStack
) -> tuple[DataFrame, bool]:
    """The checks, and whether none failed."""
    rules = [check for gate in config.gates for check in _Judge(config, gate, tables, history).checks()]
    checks = cached(union(check.withColumn("number", F.lit(i)) for i, check in enumerate(rules)), until)
    found = checks.groupBy("number", "model").agg(F.collect_set("status")).collect()
    if idle := [f"(number = {i} AND model = {text(model)})" for i, model, seen in found if seen == ["skip"]]:
        # A first run has nothing to be compared with. Later, a gate that judges nothing guards nothing.
        status, unjudged = "skip" if history and not history.others else "warn", " OR ".join(idle)
        note = f"IF({unjudged}, concat({text(NOT_JUDGED)}, note), note)"
        checks = checks.withColumns({"status": F.expr(f"IF({unjudged}, '{status}', status)"), "note": F.expr(note)})
    return checks.drop("number"), not any("fail" in seen for _, _, seen in found)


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


class _Judge:
    """Of one gate."""

    def __init__(
        self, config: Evaluation, gate: Gate, tables: Mapping[str, DataFrame], history: History | None
    ) -> None:
        self._config, self._gate, self._tables, self._history = config, gate, tables, history
        self._better = metrics_of(config.task)[gate.metric].better
        self._values = self._rows_of(tables["metrics"], gate.metric)
        self._too_small: list[Case] = []
        if gate.min_rows:
            used = self._rows_of(tables["metrics"], "rows").selectExpr(*_SEGMENT, "value AS used")
            self._values = self._values.join(used, _SEGMENT)
            few = _say("Only ", _figure("used"), f" rows; min_rows is {gate.min_rows}.")
            self._too_small.append((f"used < {gate.min_rows}", "skip", few))

    def _selecting(self, metric: str) -> str:
        return f"metric = {text(metric)} AND segment_by = {text(str(self._config.slicing_of(self._gate)))}"

    def _rows_of(self, frame: DataFrame, metric: str) -> DataFrame:
        model = f" AND model = {text(self._gate.model)}" if self._gate.model else ""
        return frame.where(self._selecting(metric) + model)

    def checks(self) -> Iterator[DataFrame]:
        gate, values = self._gate, self._values
        for rule, limit in (("min", gate.min), ("max", gate.max)):
            if limit is not None:
                tested, by_chance = self._tested(values, rule, "lower")
                yield self._check(tested, rule, f"{limit:.12g}", _bound(rule, limit, gate.significant, by_chance))
        if gate.max_drop is not None and self._history:
            yield self._max_drop(self._history)
        if gate.no_worse_than is not None:
            paired = self._rows_of(self._tables["comparisons"], gate.metric).selectExpr(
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
        if (self._gate, rule) not in self._config.tests:
            return frame, None
        tests = self._tables["tests"].where(f"test = {self._config.tests.index((self._gate, rule))}")
        frame = frame.join(tests.drop("test"), _SEGMENT, "left")
        judged = frame.where(f"{end} IS NOT NULL" + "".join(f" AND NOT {when}" for when, _, _ in self._too_small))
        counted = judged.selectExpr("count(1)", f"collect_list(IF(p_value <= {ALARMS}, p_value, NULL))")
        count, small = counted.collect()[0]
        if count < 2:
            return frame, None
        p = np.sort(small)
        rejected = p[np.logical_and.accumulate(p * (count - np.arange(len(p))) <= ALARMS)]
        return frame, (f"p_value > {number(rejected.max(initial=-1))}", f", which may be chance among {count:,} tests.")

    def _max_drop(self, history: History) -> DataFrame:
        gate = self._gate
        passed = [run for run in history.earlier if history.may_have_passed(run)]
        references = [run for run in history.others if run == gate.against] if gate.against else passed
        last = history.earlier[:1] or references[:1]  # passed or not, so that a segment that is gone fails only once
        sliced = self._config.slicing_of(gate) != "overall"
        needed = list(dict.fromkeys([*references[:1], *last * sliced]))
        stored = self._stored(history, needed, needed)
        values = self._with_before(history, stored, references)
        if gate.metric == "rows" and gate.min_rows:  # a segment that has shrunk below min_rows is what it is for
            values = values.withColumn("used", F.greatest("used", "before"))
        cases = _drop(gate, self._better, _why_no_reference(gate, history, references))
        checks = self._check(values, "max_drop", f"{gate.max_drop:.12g}", cases)
        if not (sliced and last):
            return checks
        had = self._rows_of(stored, "rows").where(f"run = {text(last[0])} AND value >= {max(gate.min_rows, 1)}")
        gone = had.join(self._rows_of(self._tables["metrics"], "rows").where("value > 0"), _SEGMENT, "left_anti")
        unjudged = (f"{text(gate.metric)} AS metric", "CAST(NULL AS DOUBLE) AS value")
        gone = gone.selectExpr(*_SEGMENT, *unjudged, "value AS had")
        note = _say("The segment is gone. It had ", _figure("had"), f" rows in run {last[0]}.")
        return union(
            [checks.join(gone, _SEGMENT, "left_anti"), _as_checks(gone, "max_drop", f"'{gate.severity}'", note)]
        )

    def _with_before(self, history: History, latest: DataFrame, references: list[str]) -> DataFrame:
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

    def _stored(self, history: History, runs: list[str], needed: Collection[str] = ()) -> DataFrame:
        wanted = f"({self._selecting(self._gate.metric)}) OR ({self._selecting('rows')})"
        return history.metrics(runs, wanted, list(self._config.all_models), needed)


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


def _why_no_reference(gate: Gate, history: History, references: list[str]) -> str:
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
