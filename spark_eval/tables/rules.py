"""What each rule of a gate says of a value: a status and a sentence, as SQL."""

import re

from pyspark.sql import DataFrame

from spark_eval.config.model import Gate
from spark_eval.spark.sql import number, text
from spark_eval.tables.schemas import KEY

# When (SQL), the status, and the note (SQL). The first that holds decides.
Case = tuple[str, str, str]
# When (SQL) a result may be chance, given how many are tested at once.
Chance = str | None


def say(*parts: str) -> str:
    """SQL for a sentence. Odd parts are SQL, and even parts are text."""
    return f"concat({', '.join(part if i % 2 else text(part) for i, part in enumerate(parts))})"


def figure(column: str) -> str:
    """Its text. `as_checks` spells each once, as the SQL for that is long."""
    return f"spelled_{column}"


def _spelled(sql: str) -> str:
    plain = f"regexp_replace(format_string('%.6g', {sql}), '([.]0*|([.][0-9]*[1-9])0+)($|e)', '$2$3')"
    return f"IF({sql} = 0 OR abs({sql}) BETWEEN 1e5 AND 1e15, CAST(CAST(round({sql}) AS BIGINT) AS STRING), {plain})"


def _with_interval(value: str, lower: str, upper: str) -> str:
    interval = say(" (95% interval ", figure(lower), " to ", figure(upper), ")")
    return f"concat({figure(value)}, IF({lower} IS NULL OR {upper} IS NULL, '', {interval}))"


_VALUE = _with_interval("value", "lower", "upper")
_BY_CHANCE = say(", which may be chance among ", "tests", " tests.")


def as_checks(frame: DataFrame, gate: Gate, rule: str, cases: list[Case]) -> DataFrame:
    """A window's values come with the days that were `merged`, of how many `days`."""
    status = " ".join(f"WHEN {when} THEN '{gate.severity if to == 'fail' else to}'" for when, to, _ in cases)
    note = " ".join(f"WHEN {when} THEN {says}" for when, _, says in cases)
    figures = sorted(set(re.findall(r"spelled_(\w+)", note)))
    frame = frame.selectExpr("*", *(f"{_spelled(name)} AS {figure(name)}" for name in figures))
    window = f"{text(gate.window) if gate.window else 'CAST(NULL AS STRING)'} AS `window`"
    own = (*KEY, "metric", f"'{rule}' AS rule", "value")
    if not gate.window:
        return frame.selectExpr(*own, f"CASE {status} END AS status", f"CASE {note} END AS note", window)
    thin = "decided = 'pass' AND 2 * merged < days"
    few = say(" The window has only ", "string(int(merged))", " of its ", "string(days)", " days.")
    frame = frame.selectExpr("*", f"CASE {status} END AS decided", f"CASE {note} END AS said")
    return frame.selectExpr(
        *own, f"IF({thin}, 'warn', decided) AS status", f"concat(said, IF({thin}, {few}, '')) AS note", window
    )


def unjudgeable(gate: Gate, rule: str, limit: str) -> list[Case]:
    few = say("Only ", figure("used"), f" rows; min_rows is {gate.min_rows}.")
    undefined = say(f"Undefined, against {rule} {limit}. ", "coalesce(note, '')")
    return [*[(f"used < {gate.min_rows}", "skip", few)] * bool(gate.min_rows), ("value IS NULL", "fail", undefined)]


def bound(rule: str, limit: float, significant: bool, chance: Chance, inexact: bool) -> list[Case]:
    """An `inexact` value comes with the most that it may be `off`."""
    past, side, near, sign = ("<", "below", "upper", "-") if rule == "min" else (">", "above", "lower", "+")
    beyond, meets = f" is {side} {rule} {limit:.12g}", f" meets {rule} {limit:.12g}"
    cases = [(f"NOT value {past} {number(limit)}", "pass", say("", _VALUE, f"{meets}."))]
    if inexact and not significant:
        unsure = say("", _VALUE, f"{meets}, but by less than its bound of ", figure("off"), ".")
        cases.insert(0, (f"{cases[0][0]} AND value {sign} off {past} {number(limit)}", "warn", unsure))
    if significant:
        cases += [
            (f"{near} IS NULL", "skip", say("", _VALUE, f"{beyond}, but has too few rows for an interval.")),
            (f"NOT {near} {past} {number(limit)}", "pass", say("", _VALUE, f"{beyond}, but not significantly.")),
        ]
    if chance:
        cases.append((chance, "pass", say("", _VALUE, beyond, _BY_CHANCE)))
    return [*cases, ("true", "fail", say("", _VALUE, f"{beyond}."))]


def drop(gate: Gate) -> list[Case]:
    """From the `outcome` that `Drop` gives. Without a reference, `source` says why."""
    moved = ("", _VALUE, " against ", figure("before"), " in ", "source", f"; max_drop is {gate.max_drop:.12g}")
    note, cases = say(*moved[:-1], f"{moved[-1]}."), list[Case]()
    if gate.significant:
        tested = (*moved[:-1], f"{moved[-1]}. It moved by ", _with_interval("moved", "least", "most"))
        cases += [
            ("outcome = 'thin'", "skip", say(*tested, ", with too few rows for an interval.")),
            ("outcome = 'unclear'", "pass", say(*tested, ", which is not significantly more.")),
            ("outcome = 'chance'", "pass", say(*tested, "", _BY_CHANCE)),
            ("outcome = 'fail'", "fail", say(*tested, ".")),
        ]
    return [("before IS NULL", "skip", "source"), ("outcome = 'within'", "pass", note), *cases, ("true", "fail", note)]


def no_worse(gate: Gate, better: str | None, chance: Chance) -> list[Case]:
    best, worst = ("most", "least") if better == "higher" else ("-least", "-most")
    holds = f"{best} >= 0" if gate.margin is None else f"{worst} > {number(-gate.margin)}"
    margin = "" if gate.margin is None else f"; the margin is {gate.margin:.12g}"
    gap = _with_interval("difference", "least", "most")
    differs = ("", figure("value"), f" differs from {gate.no_worse_than} by ", gap)
    note = say(*differs, f"{margin}.")
    thin = say("The difference of ", gap, " has too few rows for an interval.")
    return [
        ("difference IS NULL", "fail", say("The difference is undefined. ", "coalesce(why, '')")),
        ("least IS NULL", "skip" if gate.margin is None else "fail", thin),
        (holds, "pass", note),
        *([(chance, "pass", say(*differs, "", _BY_CHANCE))] if chance else []),
        ("true", "fail", note),
    ]
