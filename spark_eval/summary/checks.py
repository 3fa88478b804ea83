"""Refusing data that cannot be evaluated. The evidence rides in the sums pass; only a refusal reads more."""

import logging
from collections.abc import Sequence

import numpy as np
from pyspark.sql import functions as F

from spark_eval.arrays import Array, Records
from spark_eval.config.model import MAX_CLASSES, MAX_PERIODS
from spark_eval.dates import spell_days
from spark_eval.errors import DataError, counted, listing
from spark_eval.metrics.state import State
from spark_eval.metrics.terms import ROWS, WEIGHT, Aggregate, Extreme, Status, extremes, status_count
from spark_eval.rows.prepare import Prepared
from spark_eval.rows.tasks import Binary
from spark_eval.summary.sample import Sample

log = logging.getLogger(__name__)


def _negatives(prepared: Prepared) -> list[Extreme]:
    """The lowest and highest kind of negative class. Where that must be 0, only the others cost anything."""
    if not isinstance(prepared.reader, Binary):
        return []
    columns = ["negative_label", "negative_prediction"][: 2 if len(prepared.reader.class_columns()) > 1 else 1]
    suspect = "IS NOT NULL" if prepared.roles.positive else "!= 0"
    return [each for column in columns for each in extremes(column, f"{column} {suspect}")]


def evidence(prepared: Prepared) -> list[Aggregate]:
    return [WEIGHT, *map(status_count, Status), *_negatives(prepared)]


def row_counts(overall: State, runs: Array | slice = slice(None)) -> dict[Status, int]:
    return {status: int(overall[status_count(status)][runs].sum()) for status in Status}


def check_rows(prepared: Prepared, overall: Sequence[State]) -> None:
    """`overall` has each model's sums over the whole table."""
    title = prepared.columns.title
    counts = [row_counts(s) for s in overall]
    if not any(counts[0].values()):
        also = ", or every weight is 0" if prepared.rows.weighted else ""
        raise DataError(f"{title.capitalize()} has no rows{also}. Check `where`, and that the partition has arrived.")
    if not prepared.roles.skip_invalid and any(count[Status.INVALID] for count in counts):
        raise DataError(f"{_invalid_values(prepared)}\nFix the data, or set `invalid: skip` to leave such rows out.")
    if isinstance(prepared.reader, Binary) and prepared.roles.label:
        _check_negatives(prepared, prepared.reader, overall)
    mature = _mature(prepared, overall[0])
    for name, s in zip(prepared.outputs, overall, strict=True):
        if (empty := mature & (s[ROWS] == 0)).any():
            count, days = row_counts(s, empty), f" on {spell_days(s.run[empty])}" if prepared.roles.period else ""
            raise DataError(
                f"Model {name!r} has no usable row in {title}{days}: {count[Status.MISSING_LABEL]:,} without a label, "
                f"{count[Status.MISSING_PREDICTION]:,} without a prediction or weight, "
                f"{count[Status.INVALID]:,} invalid."
                + (f"\n{_invalid_values(prepared)}" if count[Status.INVALID] else " Check that the data has arrived.")
            )
        if prepared.rows.has_cells:
            _check_classes(prepared, len({*s.cells["actual"], *s.cells["predicted"]} - {None}))


def _mature(prepared: Prepared, overall: State) -> Array:
    """By run. There has to be one."""
    if not (period := prepared.roles.period):
        return np.ones(len(overall), bool)
    dated = overall.run != ""
    if not dated.any():
        raise DataError(f"No row has a period.\n{_invalid_values(prepared)}")
    if not (mature := dated & (overall.run <= period.last_mature)).any():
        raise period.too_early(overall.run[dated][0])
    if undated := sum(row_counts(overall, ~dated).values()):
        log.warning("%s without a date in %r: left out, and in no run.", counted(undated, "row"), period.column)
    return mature


def _invalid_values(prepared: Prepared) -> str:
    faults = prepared.faults
    found = prepared.source.selectExpr(
        *(f"count_if({fault.condition})" for fault in faults),
        *(f"min(IF({fault.condition}, left(CAST({fault.column.sql} AS STRING), 60), NULL))" for fault in faults),
    ).collect()[0]
    return "\n".join(
        f"Column {fault.column.name!r} of {prepared.columns.title} has {fault.problem} in {counted(count, 'row')}, "
        f"such as {example!r}. {fault.fix}".strip()
        for fault, count, example in zip(faults, found[: len(faults)], found[len(faults) :], strict=True)
        if count
    )


def _check_negatives(prepared: Prepared, reader: Binary, overall: Sequence[State]) -> None:
    positive = prepared.roles.positive
    kinds = {float(kind) for s in overall for each in _negatives(prepared) for kind in s[each] if not np.isnan(kind)}
    if len(kinds) <= bool(positive):
        return
    seen = []
    for column in reader.class_columns():
        values = prepared.source.selectExpr(f"left(CAST({column.sql} AS STRING), 60) AS value").dropna()
        # Spark stops at the first rows that it finds, however many values a continuous column has.
        few = values.limit(10_000).distinct().count() < 100
        found = (values if few else values.limit(10_000)).groupBy("value").count()
        top = found.orderBy(F.desc("count"), "value").limit(11).collect()
        shown = ", ".join(f"{value!r} ({counted(count, 'row')})" if few else repr(value) for value, count in top[:10])
        seen.append(f"Column {column.name!r} holds {shown}{', ...' if len(top) > 10 else ''}.")
    if positive:
        fix = f"Besides `positive: {positive}` there must be one class. Merge the others with `derive`"
    else:
        fix = "These are not 0/1 or false/true. Name the positive class with `positive`"
    raise DataError(f"{' '.join(seen)}\n{fix}, or use another `task`.")


def class_hashes(prepared: Prepared) -> list[str]:
    columns = ["actual", *(f"predicted{m}" for m in range(prepared.rows.models))]
    return [f"hash({name})" for name in columns] if prepared.rows.has_cells else []


def _check_classes(prepared: Prepared, seen: int) -> None:
    if seen > MAX_CLASSES:
        names = listing(column.name for column in prepared.reader.class_columns())
        raise DataError(
            f"There are more than {MAX_CLASSES:,} classes, which is the limit, in {names}. "
            "For a continuous column, use `task: regression`."
        )


def check_sample(prepared: Prepared, sample: Sample) -> None:
    """Refuse what is past a limit before aggregating by it."""
    for sql in class_hashes(prepared):
        _check_classes(prepared, len(np.unique(sample[sql])) - 1)  # one may be null
    slicings, limit = prepared.slicings, prepared.roles.max_segments
    runs = len(np.unique(sample[slicings.id(0)])) if slicings.by_day else 1
    check_periods(prepared, runs - 1)  # one may be null
    suspects = [i for i in range(1, len(slicings)) if sample.distinct([slicings.id(i)]) > limit * runs / 2]
    if suspects:
        distinct = (F.expr(f"approx_count_distinct({slicings.id(i)}) AS n{i}") for i in suspects)
        counts = prepared.rows.frame.groupBy(*slicings.keys[0]).agg(*distinct).collect()
        for slicing in suspects:
            if (count := max(row[f"n{slicing}"] for row in counts)) > limit * 1.25:
                check_segments(prepared, slicing, count)


def check_periods(prepared: Prepared, count: int) -> None:
    if count > MAX_PERIODS and prepared.roles.period:
        raise DataError(
            f"Column {prepared.roles.period.column!r} has more than {MAX_PERIODS:,} days, which is the limit for one "
            "job. Split the backfill with `where`, the earliest days first."
        )


def check_segments(prepared: Prepared, slicing: int, count: int) -> None:
    slicings, limit = prepared.slicings, prepared.roles.max_segments
    if count > limit:
        raise DataError(
            f"Slicing by {slicings.label(slicing)!r} gives about {count:,} segments; the limit is {limit:,}. "
            "Put a continuous column into bands with `derive`, or raise `max_segments`."
        )


def check_ids(sums: Records) -> None:
    _, first, by_id = np.unique(sums["segment"], return_index=True, return_inverse=True)
    if (sums["json"] != sums["json"][first][by_id]).any():
        raise DataError("Two segments have the same 64-bit hash. Spell their values otherwise with `derive`.")
