"""Joining outcomes that arrive later. No key's value ever reaches a message."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_eval.config import Labels
from spark_eval.config.model import Unmatched
from spark_eval.engine.platform import quoted, text
from spark_eval.errors import ConfigError, DataError, counted
from spark_eval.prepare.columns import Column, Columns, Table, match_name


def join_labels(predictions: Table, outcomes: Table, labels: Labels, label: str) -> Table:
    """The predictions, with the label and whatever other columns only the label table has."""
    left, right = Columns(predictions), Columns(outcomes, "the label table")
    keys = [_comparable(left.get(name, "labels.join_on"), right.get(name, "labels.join_on")) for name in labels.join_on]
    outcome = right.get(label, "label")
    on = [f"key{i}" for i in range(len(keys))]
    own = {f"c{i}": name for i, name in enumerate(predictions.frame.columns) if not match_name(label, [name])}
    others = {i: name for i, name in enumerate(outcomes.frame.columns) if not match_name(name, [label, *own.values()])}

    found = right.frame().selectExpr(
        *(f"{key[1]} AS {name}" for key, name in zip(keys, on, strict=True)),
        f"{outcome.sql} AS outcome",
        *(f"c{i} AS other{i}" for i in others),
    )
    found = found.where(" AND ".join(f"{name} IS NOT NULL" for name in on))
    scored = left.frame().selectExpr(*own, *(f"{key[0]} AS {name}" for key, name in zip(keys, on, strict=True)))
    _check(scored.select(*on).join(found.groupBy(*on).count(), on, "left"), labels)

    value = "outcome"
    if isinstance(labels.unmatched, Unmatched):
        value = f"IF(matched, outcome, {_as_label(found, labels.unmatched.label, outcome)})"
    joined = scored.join(found.withColumn("matched", F.lit(True)), on, "left")
    frame = joined.selectExpr(*own, value, *(f"other{i}" for i in others)).toDF(*own.values(), label, *others.values())

    def decimal(name: str) -> str | None:
        return (predictions if name in own.values() else outcomes).decimal(name)

    return Table(frame, costly=True, untyped=predictions.untyped or outcomes.untyped, decimal=decimal)


def _comparable(left: Column, right: Column) -> tuple[str, str]:
    if left.is_text != right.is_text:
        return (_like(left, right), right.sql) if left.is_text else (left.sql, _like(right, left))
    if left.type != right.type and not (left.is_text or (left.is_number and right.is_number)):
        raise ConfigError(
            f"labels.join_on: {left.name!r} holds {left.type.simpleString()} in the input and "
            f"{right.type.simpleString()} in the label table. Cast one of them with `derive`."
        )
    return left.sql, right.sql


def _like(spelled: Column, other: Column) -> str:
    """A text key as the other side's type. Spark's own cast would print a key that fails it."""
    sql = f"regexp_replace({spelled.sql}, '[.]0+$', '')" if other.is_number else spelled.sql
    return f"try_cast({sql} AS {other.type.simpleString()})"


def _check(matches: DataFrame, labels: Labels) -> None:
    counts = matches.selectExpr("count(1)", "count_if(`count` > 1)", "count_if(`count` IS NULL)")
    rows, twice, unmatched = counts.collect()[0]
    if twice:
        keys = ", ".join(quoted(name) for name in labels.join_on)
        raise DataError(
            f"More than one label row matches {counted(twice, 'prediction row')}. Add to `join_on`, or keep one label "
            f"per key. This finds them:\n  SELECT {keys}, count(*) FROM {labels.table or 'labels'} "
            f"GROUP BY {keys} HAVING count(*) > 1"
        )
    if rows and unmatched == rows:
        raise DataError(
            f"None of the {rows:,} prediction rows has a label row, so `unmatched` does not apply. "
            "Check `join_on`, and that the labels have arrived."
        )
    if unmatched and labels.unmatched is None:
        raise DataError(
            f"No label row matches {unmatched:,} of {counted(rows, 'prediction row')}. If their labels are still to "
            "come, set `unmatched: skip`. If the table lists only the events, set `unmatched: {label: 0}`."
        )


def _as_label(frame: DataFrame, spelled: str, column: Column) -> str:
    kind = "string" if column.is_text else column.type.simpleString()
    if column.is_number:
        spelled = {"false": "0", "true": "1"}.get(spelled.lower(), spelled.removesuffix(".0"))
    sql = f"try_cast({text(spelled)} AS {kind})"
    if frame.sparkSession.range(1).selectExpr(sql).collect()[0][0] is None:
        raise ConfigError(
            f"labels.unmatched.label: {spelled!r} does not fit column {column.name!r}, which holds {kind}."
        )
    return sql
