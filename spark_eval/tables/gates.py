"""Gates: the `checks` table, from the result tables, those of merged spans, and the stored history."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_eval.config.model import Criterion, Gate
from spark_eval.dates import Span, as_day
from spark_eval.errors import ConfigError, counted, suggest
from spark_eval.metrics.intervals import ALARMS, holm
from spark_eval.spark.frames import union
from spark_eval.spark.result_table import ResultTable
from spark_eval.spark.sql import lookup, number, text
from spark_eval.tables import rules
from spark_eval.tables.drops import Drop, EarlierRuns
from spark_eval.tables.schemas import KEY, OWN_COLUMNS, SEGMENT

NOT_JUDGED = "Not judged. "  # starts the notes of a gate that judged no segment
_KEY = list(KEY)
_COLUMNS = KEY | OWN_COLUMNS["checks"] | {"gate": "int"}
_BOUNDS = {"auc": 1, "gini": 2}  # times auc_bound


@dataclass(frozen=True)
class Subject:
    """What is judged."""

    runs: Sequence[str]  # the mature ones, in order
    models: Sequence[str]
    tables: Mapping[str, ResultTable]
    spans: Mapping[str, ResultTable]  # whose `run` is a span
    history: EarlierRuns | None
    by_period: bool

    @property
    def timeline(self) -> list[str]:
        """With the stored runs before and between them."""
        return [*self.history.earlier[::-1], self.runs[-1]] if self.history else list(self.runs)

    @property
    def others(self) -> list[str]:
        return self.history.others if self.history else []


class Judgement(NamedTuple):
    checks: ResultTable  # with the number of each one's `gate`
    failed: set[str]  # the runs with a failed check
    stopping: set[str]  # those of them that stop the job


def check_against(gates: Sequence[Gate], runs: Collection[str], others: Collection[str]) -> None:
    """A misspelled run would skip its gate for ever."""
    for i, gate in enumerate(gates):
        if (others or len(runs) > 1) and gate.against_run and gate.against_run not in (known := [*others, *runs]):
            hint = suggest(gate.against_run, others or known)
            raise ConfigError(f"gates[{i}].against: no run {gate.against!r} is stored. {hint}")


def spans_to_judge(gates: Sequence[Gate], runs: Sequence[str]) -> set[Span]:
    spans = {gate.judged_span(run) for gate in gates if gate.window for run in runs}
    return spans | {gate.reference_span(run) for gate in gates if gate.against_span for run in runs}


def judge(criteria: Sequence[Criterion], subject: Subject, until: ExitStack) -> Judgement:
    judges, metrics = [_Judge(each, subject) for each in criteria], subject.tables["metrics"]

    def table(checks: list[tuple[int, DataFrame]]) -> ResultTable:
        return metrics.derived(union(each.withColumn("gate", F.lit(i)) for i, each in checks), _COLUMNS).computed(until)

    checks = [(i, check) for i, each in enumerate(judges) for check in each.checks()]
    if drops := {i: each for i, each in enumerate(judges) if each.gate.max_drop is not None}:
        gone = {i: lost for i, each in drops.items() if (lost := each.gone()) is not None}
        so_far = [*checks, *gone.items()] if len(subject.runs) > 1 else []
        failed = {run for (run,) in table(so_far).where(status=["fail"]).counts("run")} if so_far else set()
        _walk(list(drops.values()), subject, failed)
        checks += [(i, each.drop_checks(gone.get(i))) for i, each in drops.items()]

    found = table(checks)
    counts = found.counts("gate", "rule", "model", "run", "status")
    failures = {(criteria[i].gate.periods, run) for i, _, _, run, status in counts if status == "fail"}
    stopping = {run for periods, run in failures if periods == "all" or run == subject.runs[-1]}
    return Judgement(_marking_idle(found, counts, subject), {run for _, run in failures}, stopping)


def _walk(judges: Sequence[_Judge], subject: Subject, failed: set[str]) -> None:
    """Judges each run's drops. `failed` are the runs that other rules have failed."""
    own, timeline = set(subject.runs), subject.timeline
    start = timeline.index(subject.runs[0])
    passed = [run for run in timeline if run not in own and subject.history and subject.history.may_have_passed(run)]
    older = [run for run in reversed(timeline[:start]) if run in passed]
    for each in judges:
        each.read_references(older, passed[len(older) :])
    any_passed = bool(older)
    for place, run in enumerate(timeline[start:], start):
        if any_passed:
            why = "No earlier run that passed has this value."
        elif place:
            why = "No earlier run has passed."
        else:
            why = (
                "No stored run comes before this one among ids like it."
                if subject.others
                else "No earlier run is stored."
            )
        outcomes = [each.drop_fails(run, why) for each in judges] if run in own else []
        if run in passed or (run in own and run not in failed and not any(outcomes)):
            any_passed = True
            for each in judges:
                each.drop.remember(run)


def _marking_idle(
    checks: ResultTable, counts: Collection[tuple[int, str, str, str, str]], subject: Subject
) -> ResultTable:
    """A first run has nothing to be compared with. Later, a rule that judges nothing guards nothing."""
    idle = defaultdict(list)
    for *rule, run in {each[:-1] for each in counts} - {each[:-1] for each in counts if each[-1] != "skip"}:
        idle[tuple(rule)].append(text(run))
    if not idle:
        return checks
    unjudged = " OR ".join(
        f"(gate = {i} AND rule = '{rule}' AND model = {text(str(model))} AND run IN ({', '.join(runs)}))"
        for (i, rule, model), runs in idle.items()
    )
    first = f"run = {text(subject.runs[0])}" if subject.history and not subject.others else "false"
    marked = {
        "status": F.expr(f"IF({unjudged}, IF({first}, 'skip', 'warn'), status)"),
        "note": F.expr(f"IF({unjudged}, concat({text(NOT_JUDGED)}, note), note)"),
    }
    return checks.derived(checks.frame.withColumns(marked), _COLUMNS)


class _Judge:
    """Of one gate."""

    def __init__(self, criterion: Criterion, subject: Subject) -> None:
        gate, metric, self._slicing, self._tests = criterion
        self.gate, self._better, self._subject = gate, metric.better, subject
        self._inexact = bool(gate.window) and gate.metric in _BOUNDS
        self._values = self._own("metrics", gate.metric)
        beside = {"rows": "value AS used"} if gate.min_rows else {}
        beside |= {"periods": "value AS merged"} if gate.window else {}
        beside |= {"auc_bound": f"value * {_BOUNDS[gate.metric]} AS off"} if self._inexact else {}
        for name, sql in beside.items():
            self._values = self._values.join(self._own("metrics", name).selectExpr(*KEY, sql), _KEY)
        if gate.window:
            days = {run: str(_days(gate.judged_span(run))) for run in subject.runs}
            self._values = self._values.withColumn("days", F.expr(lookup("run", days)))
        if gate.max_drop is not None:
            self.drop = Drop(criterion, self._values)
        self._merged, self._lacking = (
            dict[str, int](),
            dict[str, str](),
        )  # by reference span: its runs; why it has no value

    def _table(self, table: str) -> ResultTable:
        """Of the runs, or of their windows under the runs' names."""
        if not self.gate.window:
            return self._subject.tables[table].where(run=self._subject.runs)
        spans = [str(self.gate.judged_span(run)) for run in self._subject.runs]
        return self._subject.spans[table].where(run=spans).ending("run", len(self._subject.runs[0]))

    def _own(self, table: str, metric: str) -> DataFrame:
        return self._of_gate(self._table(table), metric)

    def _of_gate(self, table: ResultTable, metric: str) -> DataFrame:
        model = {"model": [self.gate.model]} if self.gate.model else {}
        return table.where(metric=[metric], segment_by=[self._slicing], **model).frame

    def checks(self) -> Iterator[DataFrame]:
        """Of the rules that need no earlier run."""
        gate, values = self.gate, self._values
        for rule, limit in (("min", gate.min), ("max", gate.max)):
            if limit is not None:
                tested, chance = self._tested(values, rule, "lower")
                yield self._check(
                    tested, rule, f"{limit:.12g}", rules.bound(rule, limit, gate.significant, chance, self._inexact)
                )
        if gate.no_worse_than is not None:
            paired = self._own("comparisons", gate.metric).selectExpr(
                *KEY, "difference", "lower AS least", "upper AS most", "note AS why"
            )
            tested, chance = self._tested(values.join(paired, _KEY), "no_worse_than", "least")
            yield self._check(tested, "no_worse_than", gate.no_worse_than, rules.no_worse(gate, self._better, chance))

    def _check(self, frame: DataFrame, rule: str, limit: str, cases: list[rules.Case]) -> DataFrame:
        return rules.as_checks(frame, self.gate, rule, [*rules.unjudgeable(self.gate, rule, limit), *cases])

    def _tested(self, frame: DataFrame, rule: str, end: str) -> tuple[DataFrame, rules.Chance]:
        """Holm's step-down over all that the rule tests in a run, so that the gate seldom fails by chance."""
        if rule not in self._tests:
            return frame, None
        frame = frame.join(self._table("tests").where(test=[self._tests[rule]]).frame.drop("test"), _KEY, "left")
        judged = frame.where(f"{end} IS NOT NULL" + f" AND used >= {self.gate.min_rows}" * bool(self.gate.min_rows))
        small = F.expr(f"collect_list(IF(p_value <= {ALARMS}, p_value, NULL))")
        found = [row for row in judged.groupBy("run").agg(F.count("*"), small).collect() if row[1] > 1]
        if not found:
            return frame, None
        tests = lookup("run", {run: f"'{count:,}'" for run, count, _ in found})
        highest = lookup("run", {run: number(holm(p or [], count)) for run, count, p in found})
        return frame.withColumn("tests", F.expr(tests)), f"p_value > {highest}"

    @property
    def _wanted(self) -> str:
        return f"segment_by = {text(self._slicing)}"

    def _stored(self, runs: Sequence[str], metric: str) -> DataFrame:
        assert self._subject.history
        wanted = f"metric = {text(metric)} AND {self._wanted}"
        return self._subject.history.metrics(runs, wanted, self._subject.models, runs)

    def read_references(self, older: list[str], between: list[str]) -> None:
        """These are the stored runs that passed: before the job's first, latest first, and among its own."""
        gate, subject = self.gate, self._subject
        if gate.against_span:
            self._read_spans()
        elif gate.against_run in subject.others:
            self.drop.read(self._stored([str(gate.against_run)], gate.metric))
        elif subject.history and not gate.against and (older or between):
            self.drop.read(self._stored([*older[:1], *between], gate.metric))
            if older:
                self.drop.start_from(subject.history, older, self._wanted, subject.models)

    def _read_spans(self) -> None:
        if not self._subject.spans:
            return
        spans = self._subject.spans["metrics"].where(
            run=[str(self.gate.reference_span(run)) for run in self._subject.runs]
        )
        values = self._of_gate(spans, self.gate.metric)
        if self.drop.per_period:
            values = values.join(self._of_gate(spans, "periods").selectExpr(*KEY, "value AS merged"), _KEY)
            values = values.withColumn("value", F.expr("value / merged"))
        self.drop.read(values)
        found = spans.where(metric=["periods", self.gate.metric], segment_by=["overall"]).rows()
        self._merged = {row["run"]: int(row["value"]) for row in found if row["metric"] == "periods"}
        self._lacking = {row["run"]: row["note"] for row in found if row["value"] is None}

    def drop_fails(self, run: str, why_none: str) -> bool:
        """`why_none` is for a gate that follows the latest run that passed."""
        gate, against = self.gate, self.gate.against_run
        if gate.against or gate.against_span:
            self.drop.forget()
        if against and self._subject.by_period and as_day(against) and against >= run:
            why_none = f"The reference, {against}, is not before this run."
        elif gate.against_span:
            span = gate.reference_span(run)
            runs = f"{counted(self._merged.get(str(span), 0), 'run')} from {span}"
            self.drop.remember(str(span), runs + ", scaled to as many runs" * self.drop.per_period)
            why_none = f"No run from {span} has this value. {self._lacking.get(str(span), '')}".strip()
            why_none = why_none if span.first <= span.last else "The span is not before this run."
        elif against == run:
            why_none = "This run is the reference." if self._subject.others else why_none
        elif against:
            self.drop.remember(against)
            why_none = (
                f"Run {against} lacks this value." if self._subject.others or self._subject.runs[1:] else why_none
            )
        return self.drop.fails(run, why_none)

    def gone(self) -> DataFrame | None:
        """Segments that the run just before had. It may have failed, so that one that is gone fails only once."""
        gate, subject = self.gate, self._subject
        if self._slicing == "overall" or gate.window:
            return None
        first = gate.against_run if gate.against_run in subject.others and not subject.by_period else None
        pairs = zip([first, *subject.timeline], subject.timeline, strict=False)
        following = {before: run for before, run in pairs if before and run in subject.runs}
        if not following:
            return None
        own, stored = self._own("metrics", "rows"), [run for run in following if run not in subject.runs]
        had = union([*[own] * bool(subject.runs[1:]), *(self._stored(stored, "rows").drop("name") for _ in stored[:1])])
        had = had.where(
            f"value >= {max(gate.min_rows, 1)}" + f" AND model = {text(gate.model or '')}" * bool(gate.model)
        )
        had = had.selectExpr(
            f"{lookup('run', {before: text(run) for before, run in following.items()})} AS run",
            *SEGMENT,
            f"{text(gate.metric)} AS metric",
            "value AS had",
            "run AS had_in",
        )
        gone = had.where("run IS NOT NULL").join(own.where("value > 0").select(*KEY), _KEY, "left_anti")
        note = rules.say("The segment is gone. It had ", rules.figure("had"), " rows in run ", "had_in", ".")
        return rules.as_checks(
            gone.withColumn("value", F.lit(None).cast("double")), gate, "max_drop", [("true", "fail", note)]
        )

    def drop_checks(self, gone: DataFrame | None) -> DataFrame:
        checks = self._check(self.drop.decided(), "max_drop", f"{self.gate.max_drop:.12g}", rules.drop(self.gate))
        return checks if gone is None else union([checks.join(gone, _KEY, "left_anti"), gone])


def _days(span: Span) -> int:
    return (date.fromisoformat(span.last) - date.fromisoformat(span.first)).days + 1
