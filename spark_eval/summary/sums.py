"""The sums pass: one DataFrame aggregation for all metrics, models and slicings.

Its result has a row per segment and model, and in multiclass per pair of actual and predicted class.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_eval.arrays import Records, where
from spark_eval.metrics.terms import WEIGHT, Aggregate, Checksum, Extreme, Sum, spread
from spark_eval.rows.schema import Rows
from spark_eval.rows.segments import Slicings, in_capitals
from spark_eval.spark.engines import works_by_row
from spark_eval.spark.frames import cached, collect, ddl, distribute
from spark_eval.spark.sql import pick
from spark_eval.summary.sample import Sample

# Fourth moments about a point this many deviations from the mean keep about ten digits.
_FAR = 30
_MODELS_IN_ONE_METHOD = 8  # with many more, it is too long for Java to compile


def crossings(slicings: Slicings, sample: Sample | None, most: float) -> list[list[int]]:
    """Sets of slicings to aggregate by together. Each set scans the rows once; its slicings are rolled up from it.

    Slicings are crossed while that gives few groups, or hardly more than the finest of them has anyway.
    """
    if sample is None or len(slicings) == 1:
        return [list(range(len(slicings)))]

    def groups(crossed: list[int]) -> float:
        return sample.distinct([slicings.id(i) for i in crossed])

    size = {i: groups([i]) for i in range(1, len(slicings))}
    sets: list[list[int]] = []
    for slicing in sorted(size, key=size.__getitem__, reverse=True):
        fits = (each for each in sets if groups([*each, slicing]) <= max(most, 1.2 * size[each[0]]))
        if joined := next(fits, None):
            joined.append(slicing)
        else:
            sets.append([slicing])
    sets[-1].append(0)
    return sets


def _repeat(frame: DataFrame, index: str, count: int) -> DataFrame:
    indices = f"explode(array({', '.join(map(str, range(count)))}))" if count > 1 else "0"
    return frame.selectExpr("*", f"{indices} AS {index}")


@dataclass(frozen=True)
class HeldSums:
    """The sums pass's result, computed once."""

    frame: DataFrame  # with short names for the sums
    named: Callable[[Records], Records]  # gives its rows their own names
    local: Records | None  # all of it, if it is small
    overall: Records
    counts: dict[str, list[int]]  # of segments, by run and slicing
    centres: DataFrame | None  # for the segments whose moments have lost digits, if any have

    @property
    def totals(self) -> list[int]:
        """By slicing."""
        return [sum(each) for each in zip(*self.counts.values(), strict=True)]


def _named(columns: dict[str, str], records: Records) -> Records:
    return {name: records[column] for name, column in columns.items()}


class SumsPass:
    """With `few` groups, one task rolls them up."""

    def __init__(self, rows: Rows, slicings: Slicings, aggregates: Iterable[Aggregate], few: bool = False) -> None:
        self._rows, self._slicings, self._few = rows, slicings, few
        self._columns: dict[Aggregate, str] = {}
        self._names: dict[Aggregate, str] = {}  # several aggregates may share a column
        for asked in aggregates:
            same = replace(asked, power=0) if isinstance(asked, Sum) and not rows.weighted else asked
            self._names[asked] = self._columns.setdefault(same, f"a{len(self._columns)}")
        self._cells = ["actual", "predicted"] if rows.has_cells else []
        self._centred = [column for column in "yp" if spread(column)[1] in self._names]
        keys = ["run", "slicing", "model", "segment", "json", *self._cells, *(f"centre_{c}" for c in self._centred)]
        self.named = partial(_named, {key: key for key in keys} | {a.name: name for a, name in self._names.items()})

    def hold(self, frame: DataFrame, most: int, until: ExitStack) -> HeldSums:
        """Bring the sums to the driver if they have at most `most` rows (0: don't try), else cache them."""
        far = [f"far_{column}" for column in self._centred]
        found = collect(frame.limit(most + 1)) if most else None
        if found is None or len(found["segment"]) > most:
            frame = cached(frame, until)
            any_far = F.expr(f"count(coalesce({', '.join([*far, 'NULL'])}))")
            rows = frame.groupBy("run", "slicing").agg(F.count_distinct("segment"), any_far).collect()
            counts = self._by_run({(row[0], row[1]): row[2] for row in rows})
            needed = any(row[3] for row in rows)
            centres = frame.select("segment", "model", *far).dropna(how="all", subset=far) if needed else None
            overall = self.named(collect(frame.where("slicing = 0")))
            return HeldSums(frame, self.named, None, overall, counts, centres)
        local, centres = self.named(found), None
        if any(np.isfinite(found[name].astype(float)).any() for name in far):
            columns = {"segment": "long", "model": "int"} | dict.fromkeys(far, "double")
            table = pa.table({name: pa.array(found[name], from_pandas=True) for name in columns})
            centres = F.broadcast(distribute(frame.sparkSession, table, ddl(columns)))
        first = np.unique(local["segment"], return_index=True)[1]
        counts = self._by_run(Counter(zip(local["run"][first], local["slicing"][first], strict=True)))
        return HeldSums(frame, self.named, local, where(local, local["slicing"] == 0), counts, centres)

    def _by_run(self, counts: Mapping[tuple[str, int], int]) -> dict[str, list[int]]:
        return {run: [counts.get((run, i), 0) for i in range(len(self._slicings))] for run, _ in sorted(counts)}

    def run(self, crossings: list[list[int]], centres: DataFrame | None = None) -> DataFrame:
        """`centres` are earlier sums' `far_y` and `far_p`; each crossing is then one slicing."""
        slicings = self._slicings
        frame = _repeat(self._by_model(), "crossing", len(crossings))
        used = [{key for i in crossing for key in slicings.keys[i]} for crossing in crossings]
        keys = [f"{pick('crossing', self._masks(key, used))} AS {key}" for key in slicings.all_keys]
        shifted = ["y AS dy", "p AS dp"]
        if centres is not None:
            frame = frame.withColumn("segment", F.expr(pick("crossing", [slicings.id(i) for (i,) in crossings])))
            frame = frame.join(centres, ["segment", "model"], "left")
            shifted = [f"{c} - coalesce(far_{c}, 0) AS d{c}" if c in self._centred else f"{c} AS d{c}" for c in "yp"]
        frame = frame.selectExpr("*", *shifted)

        terms, aggregates = self._aggregates()
        if centres is not None:
            terms |= {f"coalesce(far_{column}, 0D)": f"far_{column}" for column in self._centred}
            aggregates += [f"max(far_{column}) AS centre_{column}" for column in self._centred]
        indices = ["crossing"] * (len(crossings) > 1) + ["model"] * (self._rows.models > 1)
        frame = frame.selectExpr(*indices, *keys, *self._cells, *(f"{sql} AS {name}" for sql, name in terms.items()))
        frame = frame.groupBy(*indices, *slicings.all_keys, *self._cells).agg(*map(F.expr, aggregates))
        frame = frame.selectExpr("*", *(f"0 AS {name}" for name in ("crossing", "model") if name not in indices))
        # Coalescing would be cheaper, but would pull the scan of an input partitioned by the keys into one task.
        frame = self._roll_up(frame.repartition(1) if self._few else frame, crossings)
        return self._describe(frame, centred=centres is not None)

    @staticmethod
    def _masks(key: str, used: Iterable[Iterable[str]]) -> list[str]:
        return [key if key in each else "NULL" for each in used]

    def _by_model(self) -> DataFrame:
        """A row per input row and model, with the columns that terms are written in."""
        rows = self._rows
        names = [name for name in rows.model_columns if name not in ("probabilities", "true_class")]
        own = ["0 AS model", *(f"{name}0 AS {name}" for name in names)]
        if rows.models > 1:
            each = ", ".join(f"{m}, {', '.join(f'{name}{m}' for name in names)}" for m in range(rows.models))
            own = [f"stack({rows.models}, {each}) AS (model, {', '.join(names)})"]
        frame = rows.frame.selectExpr("*", *own)
        if rows.models > _MODELS_IN_ONE_METHOD:
            frame = frame.coalesce(2**31 - 1)  # merges nothing, but the aggregation gets a generated method of its own
        return frame.selectExpr("*", "p0 AS ref_p", "h0 AS ref_h", "IF(model > 0, status0, NULL) AS ref_status")

    def _aggregates(self) -> tuple[dict[str, str], list[str]]:
        """Terms, each computed once per row, and the aggregates over them. Sums are faster without nulls."""
        terms: dict[str, str] = {}

        def term(sql: str) -> str:
            return terms.setdefault(sql, f"t{len(terms)}")

        def value(sql: str, among: str) -> str:
            return f"coalesce({term(f'IF({among}, CAST({sql} AS DOUBLE), 0D)')}, 0D)"

        aggregates, by_row = [], works_by_row(self._rows.frame.sparkSession)
        for each, name in self._columns.items():
            if isinstance(each, Checksum):
                aggregates.append(f"coalesce(sum({term('checksum')}), 0L) AS {name}")
                continue
            # Updating a group is the main cost, so a row skips the aggregates that it does not belong to.
            only = f"FILTER (WHERE {term(f'({each.among}) <=> true')})"
            if isinstance(each, Extreme):
                sql = f"{each.how}({term(f'CAST({each.term} AS DOUBLE)')}) {only}"
            elif each.terms or each.power:
                weights = [value("w", "true" if by_row else each.among) for _ in range(each.power)]
                factors = weights + [value(sql, each.among) for sql in each.terms]
                sql = f"coalesce(sum({' * '.join(factors)}) {only * by_row}, 0D)"
            else:
                sql = f"CAST(count(*) {only} AS DOUBLE)"
            aggregates.append(f"{sql} AS {name}")
        return terms, aggregates

    def _roll_up(self, frame: DataFrame, crossings: list[list[int]]) -> DataFrame:
        slicings = self._slicings
        if all(len(crossing) == 1 for crossing in crossings):
            return frame.selectExpr("*", f"{pick('crossing', [str(i) for (i,) in crossings])} AS slicing")
        members = pick("crossing", [f"array({', '.join(map(str, crossing))})" for crossing in crossings])
        keys = [F.expr(pick("slicing", self._masks(key, slicings.keys))).alias(key) for key in slicings.all_keys]
        merges = [
            F.expr(f"{each.how if isinstance(each, Extreme) else 'sum'}({name}) AS {name}")
            for each, name in self._columns.items()
        ]
        frame = frame.selectExpr("*", f"explode({members}) AS slicing")
        return frame.groupBy("slicing", "model", *self._cells, *keys).agg(*merges)

    def _describe(self, frame: DataFrame, centred: bool) -> DataFrame:
        slicings = range(len(self._slicings))
        return frame.selectExpr(
            f"{self._slicings.run} AS run",
            "slicing",
            "model",
            f"{pick('slicing', [self._slicings.id(i) for i in slicings])} AS segment",
            f"{in_capitals(pick('slicing', [self._slicings.json(i) for i in slicings]))} AS json",
            *(f"{self._rows.class_text(cell)} AS {cell}" for cell in self._cells),
            *self._columns.values(),
            *(f"centre_{column}" if centred else f"0D AS centre_{column}" for column in self._centred),
            *(f"{self._far(column)} AS far_{column}" for column in self._centred),
        )

    def _far(self, column: str) -> str:
        """The mean, where it is so far from zero that the variance has lost digits; else null."""
        total, squares, lowest, highest = (self._names[each] for each in spread(column))
        mean, square = (f"({name} / nullif({self._names[WEIGHT]}, 0))" for name in (total, squares))
        return f"IF({lowest} < {highest} AND {mean} * {mean} > {_FAR**2} * ({square} - {mean} * {mean}), {mean}, NULL)"
