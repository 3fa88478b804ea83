"""Joining outcomes that arrive later. No key's value ever reaches a message."""

from collections.abc import Collection, Mapping
from contextlib import ExitStack

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_eval.config import Labels
from spark_eval.config.model import Unmatched
from spark_eval.dates import spell_days
from spark_eval.errors import ConfigError, DataError, counted, listing
from spark_eval.sources.columns import Column, Columns, Table, is_missing, match_name, named
from spark_eval.sources.periods import Period
from spark_eval.sources.unique import repeats_query
from spark_eval.spark.failures import refuse
from spark_eval.spark.frames import cached
from spark_eval.spark.sql import text

_SCIENTIFIC = r"^-?[1-9]([.,][0-9]+[eE][+]?|[eE][+])[0-9]+$"
# A spreadsheet shows six digits from 1E+11 on, and a double holds fifteen.
_ROUNDED = r"^-?[1-9]([.,][0-9]{1,5})?E[+]1[1-4]$|^-?[1-9]([.,][0-9]+[eE][+]?|[eE][+])(1[5-9]|[2-9][0-9])$"
_POINT_ZERO = r"^(-?[0-9]+)([.]0+|,00?)$"
_TASK_ROWS, _TASK_KEYS, _MOST_HASH_TASKS = 1_000_000, 250_000, 2_000


def join_labels(
    predictions: Table,
    outcomes: Table,
    labels: Labels,
    label: str,
    wanted: Collection[str],
    period: Period | None,
    until: ExitStack,
) -> Table:
    """The predictions, with the label and whatever other columns only the label table has.

    The join runs once, and is cached. Columns that are not `wanted` keep their names, for messages, and hold nothing.
    """
    left, right = Columns(predictions), Columns(outcomes, "the label table")
    pairs = [[side.by_value(side.get(name, "labels.join_on")) for side in (left, right)] for name in labels.join_on]
    from_csv = predictions.untyped or outcomes.untyped
    keys = [_comparable(first, second, from_csv, alone=len(pairs) == 1) for first, second in pairs]
    outcome = right.get(label, "label")
    on = [f"key{i}" for i in range(len(keys))]
    own = {i: name for i, name in enumerate(predictions.frame.columns) if not match_name(label, [name])}
    others = {i: name for i, name in enumerate(outcomes.frame.columns) if not match_name(name, [label, *own.values()])}
    scores = {f"c{i}": f"c{i}" for i in _needed(predictions, wanted) & own.keys()}
    scores |= {"day": period.day(left).sql} if period else {}
    brought = {"outcome": outcome.sql} | {f"other{i}": f"c{i}" for i in _needed(outcomes, wanted) & others.keys()}

    def side(columns: Columns, which: int, values: Mapping[str, str]) -> DataFrame:
        values = {name: key[which] for name, key in zip(on, keys, strict=True)} | dict(values)
        return columns.frame().selectExpr(*(f"{sql} AS {name}" for name, sql in values.items()))

    found, keyed, value = side(right, 1, brought), " AND ".join(f"{name} IS NOT NULL" for name in on), "outcome"
    count, unkeyed = found.selectExpr("count(1)", f"count_if(NOT ({keyed}))").collect()[0]
    if isinstance(labels.unmatched, Unmatched):
        _check_keys(unkeyed, labels, labels.unmatched)
        value = f"IF(matches IS NULL AND {keyed}, {_as_label(found, labels.unmatched.label, outcome)}, outcome)"
    joined = side(left, 0, scores).join(_by_key(found.where(keyed), on, _hash_tasks(predictions, count)), on, "left")
    joined = cached(joined.selectExpr(*scores, f"{value} AS outcome", *list(brought)[1:], "matches"), until)
    joined = joined.coalesce(max(_checked_rows(joined, labels, period) // _TASK_ROWS, 2))

    columns = [*(f"c{i}" for i in own), "outcome", *(f"other{i}" for i in others)]
    frame = joined.selectExpr(*(name if name in scores or name in brought else "NULL" for name in columns))

    def owner(name: str) -> Table:
        return predictions if name in own.values() else outcomes

    frame = frame.toDF(*own.values(), label, *others.values())
    decimal, padded = (lambda name: owner(name).decimal(name)), (lambda name: owner(name).padded(name))
    return Table(frame, costly=from_csv, untyped=from_csv, decimal=decimal, padded=padded)


def _hash_tasks(predictions: Table, keys: int) -> int | None:
    """Hashing beats sorting but cannot spill, so a task gets few keys. Spark broadcasts a small table by itself."""
    if predictions.costly or not _TASK_KEYS < keys <= _TASK_KEYS * _MOST_HASH_TASKS:
        return None
    return max(keys // _TASK_KEYS, predictions.frame.count() // _TASK_ROWS, 2)


def _by_key(found: DataFrame, on: list[str], tasks: int | None) -> DataFrame:
    """A row for each key, with its `matches`, so that a wrong key cannot multiply the predictions."""
    brought = (field for field in found.schema if field.name not in on)
    firsts = (F.first(field.name).alias(field.name, metadata=field.metadata) for field in brought)
    # Keys seldom repeat, so adding them up before they move would gain nothing.
    moved = found.repartition(tasks, *on) if tasks else found.repartition(*on)
    keyed = moved.groupBy(*on).agg(*firsts, F.expr("tinyint(least(count(1), 2)) AS matches"))
    return keyed.hint("shuffle_hash") if tasks else keyed


def _needed(table: Table, wanted: Collection[str]) -> set[int]:
    """An indexed column may give the order of a model's classes."""
    indexed = {i for i, field in enumerate(table.frame.schema) if "vals" in field.metadata.get("ml_attr", {})}
    return named(wanted, table.frame.columns) | indexed


def _check_keys(lost: int, labels: Labels, unmatched: Unmatched) -> None:
    if lost:
        raise DataError(
            f"In {counted(lost, 'row')} of the label table, {listing(labels.join_on)} is null or does not fit the "
            f"input's type. Their prediction rows would get the label {unmatched.label}. Mend the keys, or "
            "leave those rows out with `labels.where`."
        )


def _comparable(left: Column, right: Column, from_csv: bool, alone: bool) -> tuple[str, str]:
    if not (left.is_text or right.is_text or left.type == right.type or (left.is_number and right.is_number)):
        raise ConfigError(
            f"labels.join_on: {left.name!r} holds {left.type.simpleString()} in the input and "
            f"{right.type.simpleString()} in the label table. Cast one of them with `derive`."
        )
    return _key(left, right, from_csv, alone), _key(right, left, from_csv, alone)


def _key(own: Column, other: Column, from_csv: bool, alone: bool) -> str:
    """SQL for a key as the other side can be compared with; null if it is blank, or cannot be."""
    rounded = refuse(
        f"Keys in column {own.name!r} have lost digits, as long ids do when kept as numbers. Save them as text."
    )
    if not own.is_text:
        exact = {"float": 2**24, "double": 2**53}.get(own.type.simpleString())
        if not exact:
            return own.sql
        too_long = f"WHEN abs({own.sql}) >= {exact} THEN {rounded}" * (own.type != other.type)
        return f"CASE WHEN isnan({own.sql}) THEN NULL {too_long} ELSE {own.sql} END"
    sql = own.sql
    if from_csv or other.is_number:
        # R writes 100000 as 1e+05, and pandas writes 1 as 1.0 in a column with gaps. 007 stays as it is.
        value = f"try_cast(replace({sql}, ',', '.') AS DOUBLE)"
        whole = f"coalesce(CAST(try_cast(IF({value} % 1 = 0, {value}, NULL) AS BIGINT) AS STRING), {sql})"
        whole = f"IF({sql} RLIKE {text(_ROUNDED)}, {rounded}, {whole})"
        plain = f"IF({sql} RLIKE {text(_SCIENTIFIC)}, {whole}, {sql})"
        sql = f"regexp_replace({plain}, {text(_POINT_ZERO)}, '$1')"
    # NA is no id, though in a key of several columns it may be a country.
    gap = f"{is_missing(own.sql)} OR upper({own.sql}) = 'NAN'" if from_csv and alone else f"trim({own.sql}) = ''"
    sql = f"IF({gap}, NULL, {sql})"
    # Spark's own cast would print a key that fails it.
    return sql if other.is_text else f"try_cast({sql} AS {other.type.simpleString()})"


def _checked_rows(joined: DataFrame, labels: Labels, period: Period | None) -> int:
    """The rules hold for each mature period alone."""
    sums = map(F.expr, ("count(1) AS rows", "count_if(matches > 1) AS twice", "count_if(matches IS NULL) AS unmatched"))
    day = F.expr(f"IF({period.is_pending('day')}, NULL, string(day))" if period else "''").alias("mature")
    found = (joined.groupBy(day).agg(*sums) if period else joined.select(day, *sums)).collect()
    refusals = {each.mature: _refusal(labels, *each[1:]) for each in found if each.mature is not None}
    if wrong := sorted(day for day, refusal in refusals.items() if refusal):
        others = f"\nThe labels of {spell_days(wrong[1:])} are refused too." if wrong[1:] else ""
        raise DataError(f"{f'On {wrong[0]}: ' if period else ''}{refusals[wrong[0]]}{others}")
    return sum(each.rows for each in found)


def _refusal(labels: Labels, rows: int, twice: int, unmatched: int) -> str | None:
    if twice:
        return (
            f"More than one label row matches {counted(twice, 'prediction row')}. Add to `join_on`, or keep one label "
            f"per key. This finds them:\n  {repeats_query(labels.join_on, labels.table or 'labels')}"
        )
    if rows and unmatched == rows:
        return (
            f"None of the {rows:,} prediction rows has a label row, so `unmatched` does not apply. "
            "Check `join_on`, and that the labels have arrived."
        )
    if unmatched and labels.unmatched is None:
        return (
            f"No label row matches {unmatched:,} of {counted(rows, 'prediction row')}. If their labels are still to "
            "come, set `unmatched: skip`. If the table lists only the events, set `unmatched: {label: 0}`."
        )
    return None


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
