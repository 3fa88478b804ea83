"""Refusing rows that were loaded twice. No key's value ever reaches a message."""

from collections.abc import Sequence

from spark_eval.errors import DataError, counted, listing
from spark_eval.sources.columns import Columns, Table, segment_key
from spark_eval.spark.sql import quoted


def check_unique(table: Table, names: Sequence[str], called: str | None = None) -> None:
    columns = Columns(table)
    keys = {f"key{i}": segment_key(columns.key(columns.get(name, "unique"))) for i, name in enumerate(names)}
    # Keys seldom repeat, so adding them up before they move would gain nothing.
    moved = columns.frame().selectExpr(*(f"{sql} AS {name}" for name, sql in keys.items())).repartition(*keys)
    shared, rows = moved.groupBy(*keys).count().where("count > 1").selectExpr("count(1)", "sum(count)").collect()[0]
    if shared:
        raise DataError(
            f"unique: {counted(rows, 'input row')} share {counted(shared, 'key')} of {listing(names)}. Check whether "
            f"predictions were loaded twice. This finds them:\n  {repeats_query(names, called or 'input')}"
        )


def repeats_query(names: Sequence[str], table: str) -> str:
    keys = ", ".join(map(quoted, names))
    return f"SELECT {keys}, count(*) FROM {table} GROUP BY {keys} HAVING count(*) > 1"
