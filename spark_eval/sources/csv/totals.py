"""A row of totals under a table of amounts, which would be scored as one huge row."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_eval.sources.columns import parse_number
from spark_eval.spark.failures import refuse
from spark_eval.spark.reading import FILE, position, settled
from spark_eval.spark.sql import quoted, text

TOTAL = "its total"  # a column with the row's text, where the row is a total
_WORD = r"(?i)(^|, )(grand )?(totals?|totale|totaal|sum|summe|somme|suma|gesamt|all)\b"


def with_totals(frame: DataFrame, names: Sequence[str], amounts: Mapping[str, str | None]) -> DataFrame:
    """`names` are the file's columns, and `amounts` has the decimal marks of those that a total would sum."""
    cells = [f"coalesce({quoted(name)}, '')" for name in names]
    row, spelled = f"xxhash64({', '.join(cells)})", f"concat_ws(', ', {', '.join(cells)})"
    values = []
    for name, mark in amounts.items():
        bare = f"regexp_replace({quoted(name)}, {text('[^0-9' + (mark or '.')[-1] + '-]')}, '')"
        values.append(f"coalesce({parse_number(quoted(name), mark)}, {parse_number(bare, mark)})")
    place = quoted(FILE), f"{position(frame.sparkSession)} AS position"
    rows = frame.selectExpr(*place, f"{row} AS row", *(f"{sql} AS v{i}" for i, sql in enumerate(values)))
    rows = rows.where(" OR ".join(f"v{i} IS NOT NULL" for i in range(len(values))))  # a footer may follow the total
    facts = [
        f"struct(max_by(v{i}, position) AS last, sum(v{i}) AS total, count_if(v{i} != 0) AS filled)"
        for i in range(len(values))
    ]
    certain, possible = [], []
    for _, last, *columns in rows.groupBy(FILE).agg(*map(F.expr, ["max_by(row, position)", *facts])).collect():
        summed = [each for each in columns if each.last]
        fits = [each.filled for each in summed if abs(each.total - 2 * each.last) <= 1e-3 * abs(each.last)]
        # A few small numbers may add up by chance. Then the row has to say that it is a total.
        if fits and len(fits) == len(summed) == len([each for each in columns if each.filled]) and max(fits) > 3:
            certain.append(f"{last}L")
        elif fits and max(fits) > 2:
            possible.append(f"{last}L")
    tests = [f"{row} IN ({', '.join(certain)})"] * bool(certain)
    tests += [f"{row} IN ({', '.join(possible)}) AND {spelled} RLIKE {text(_WORD)}"] * bool(possible)
    return frame.withColumn(TOTAL, F.expr(f"IF({' OR '.join(tests)}, {spelled}, NULL)")) if tests else frame


def refusing_totals(frame: DataFrame, until: ExitStack) -> DataFrame:
    """After `where`, which may already leave them out."""
    if TOTAL not in frame.columns:
        return frame
    message = "The last row of a file is the total of the others: {}. Delete that row, or leave it out with `where`."
    stop = refuse(message, f"left({quoted(TOTAL)}, 200)")
    return settled(frame, until).where(f"IF({quoted(TOTAL)} IS NULL, true, {stop})").drop(TOTAL)
