"""The casts that Spark makes unasked in a user's expression, written out where Sail would make others."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame
from sqlglot import exp

_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod)
_COMPARISONS = (exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between, exp.In)
_CHOICES = (exp.If, exp.Case, exp.Coalesce, exp.Nullif, exp.Greatest, exp.Least)


def with_sparks_casts(frame: DataFrame, sql: str, tree: exp.Expr) -> str:
    def type_of(node: exp.Expr) -> str:
        with suppress(PySparkException):
            return frame.alias("source").selectExpr(node.sql("spark")).dtypes[0][1]
        return "unknown"

    edits = []
    for node in tree.find_all(exp.Literal, exp.Column):
        parts = [part.meta for part in (node.parts if isinstance(node, exp.Column) else [node])]
        if all("start" in place for place in parts):
            start, end = parts[0]["start"], parts[-1]["end"] + 1
            if template := _cast(node, sql[start:end], type_of):
                edits.append((start, end, template))
    for start, end, template in sorted(edits, reverse=True):
        sql = sql[:start] + template.format(sql[start:end]) + sql[end:]
    return sql


def _cast(node: exp.Expr, spelled: str, type_of: Callable[[exp.Expr], str]) -> str | None:
    if isinstance(node, exp.Literal):
        # Beside 0.5, Sail would round a double to a decimal, and fail on NaN.
        is_decimal = node.is_number and "." in spelled and spelled[-1].isdigit() and "e" not in spelled.lower()
        return "{}D" if is_decimal and {"float", "double"} & set(map(type_of, _operands(node))) else None
    parent, kind = node.parent, type_of(node)
    if not isinstance(parent, _ARITHMETIC + _COMPARISONS):
        return None
    others = {type_of(each) for each in parent.iter_expressions() if each is not node}
    if kind == "timestamp" and "date" in others:  # Sail would take the date's midnight in UTC
        return "CAST(CAST({} AS STRING) AS TIMESTAMP_NTZ)"
    value = "CAST({} AS DOUBLE)" if kind == "float" and others - {"float", "string", "unknown"} else "{}"
    if kind in ("float", "double") and isinstance(parent, _COMPARISONS):  # in Spark every NaN is above all numbers
        return f"nanvl({value}, CAST('NaN' AS {'DOUBLE' if 'CAST' in value else kind}))"
    return value


def _operands(node: exp.Expr) -> Iterator[exp.Expr]:
    """Those that its value meets."""
    while isinstance(parent := node.parent, (exp.Paren, exp.Neg, *_ARITHMETIC, *_COMPARISONS, *_CHOICES)):
        yield from (each for each in parent.iter_expressions() if each is not node)
        if isinstance(node := parent, _COMPARISONS):
            return
