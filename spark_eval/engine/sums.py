"""The sums pass: one DataFrame aggregation for all metrics, models and slicings.

Its result has a row per segment and model, and in multiclass per pair of actual and predicted class.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_eval.engine.rows import Rows
from spark_eval.engine.segments import Slicings
from spark_eval.engine.terms import WEIGHT, Aggregate, Checksum, Extreme, Sum, spread

# Fourth moments about a point this many deviations from the mean keep about ten digits.
_FAR = 30


def _pick(index: str, options: Sequence[str]) -> str:
    if len(set(options)) == 1:
        return options[0]
    return f"CASE {index} {' '.join(f'WHEN {i} THEN {sql}' for i, sql in enumerate(options))} END"


def _repeat(frame: DataFrame, index: str, count: int) -> DataFrame:
    indices = f"explode(array({', '.join(map(str, range(count)))}))" if count > 1 else "0"
    return frame.selectExpr("*", f"{indices} AS {index}")


class SumsPass:
    def __init__(self, rows: Rows, slicings: Slicings, aggregates: Iterable[Aggregate]) -> None:
        self._rows, self._slicings = rows, slicings
        self._columns: dict[Aggregate, str] = {}
        self.names: dict[Aggregate, str] = {}  # several aggregates may share a column
        for asked in aggregates:
            same = replace(asked, power=0) if isinstance(asked, Sum) and not rows.weighted else asked
            self.names[asked] = self._columns.setdefault(same, f"a{len(self._columns)}")
        self._cells = ["actual", "predicted"] if rows.has_cells else []
        self._centred = [column for column in "yp" if spread(column)[1] in self.names]

    def run(self, crossings: list[list[int]], centres: DataFrame | None = None, few: bool = False) -> DataFrame:
        """`centres` are earlier sums' `centre_y` and `centre_p`; each crossing is then one slicing.

        With `few` groups, one task rolls them up. Coalescing would be cheaper, but on an input that is already
        partitioned by the keys it would pull the whole scan into that task.
        """
        slicings = self._slicings
        frame = _repeat(self._by_model(), "crossing", len(crossings))
        used = [{key for i in crossing for key in slicings.keys[i]} for crossing in crossings]
        keys = [f"{_pick('crossing', self._masks(key, used))} AS {key}" for key in slicings.all_keys]
        shifted = ["y AS dy", "p AS dp"]
        if centres is not None:
            frame = frame.withColumn("segment", F.expr(_pick("crossing", [slicings.id(i) for (i,) in crossings])))
            frame = frame.join(centres, ["segment", "model"], "left")
            shifted = [f"{c} - coalesce(centre_{c}, 0) AS d{c}" if c in self._centred else f"{c} AS d{c}" for c in "yp"]
        frame = frame.selectExpr("*", *shifted)

        terms, aggregates = self._aggregates()
        indices = ["crossing"] * (len(crossings) > 1) + ["model"] * (self._rows.models > 1)
        frame = frame.selectExpr(*indices, *keys, *self._cells, *(f"{sql} AS {name}" for sql, name in terms.items()))
        frame = frame.groupBy(*indices, *slicings.all_keys, *self._cells).agg(*map(F.expr, aggregates))
        frame = frame.selectExpr("*", *(f"0 AS {name}" for name in ("crossing", "model") if name not in indices))
        return self._describe(self._roll_up(frame.repartition(1) if few else frame, crossings))

    @staticmethod
    def _masks(key: str, used: Iterable[Iterable[str]]) -> list[str]:
        return [key if key in each else "NULL" for each in used]

    def _by_model(self) -> DataFrame:
        """A row per input row and model, with the columns that terms are written in."""
        rows, models = self._rows, range(self._rows.models)
        own = [f"{_pick('model', [f'{name}{m}' for m in models])} AS {name}" for name in rows.model_columns]
        reference = ["p0 AS ref_p", "h0 AS ref_h", "IF(model > 0, status0, NULL) AS ref_status"]
        return _repeat(rows.frame, "model", rows.models).selectExpr("*", *own, *reference)

    def _aggregates(self) -> tuple[dict[str, str], list[str]]:
        """Terms, each computed once per row, and the aggregates over them. Sums are faster without nulls."""
        terms: dict[str, str] = {}

        def term(sql: str) -> str:
            return terms.setdefault(sql, f"t{len(terms)}")

        def value(sql: str, among: str) -> str:
            return term(f"IF({among}, coalesce(CAST({sql} AS DOUBLE), 0D), 0D)")

        aggregates = []
        for each, name in self._columns.items():
            if isinstance(each, Checksum):
                aggregates.append(f"coalesce(sum({term('checksum')}), 0L) AS {name}")
                continue
            # Updating a group is the main cost, so a row skips the aggregates that it does not belong to.
            only = f"FILTER (WHERE {term(f'({each.among}) <=> true')})"
            if isinstance(each, Extreme):
                sql = f"{each.how}({term(f'CAST({each.term} AS DOUBLE)')}) {only}"
            elif each.terms or each.power:
                factors = [value("w", "true")] * each.power + [value(sql, each.among) for sql in each.terms]
                sql = f"coalesce(sum({' * '.join(factors)}) {only}, 0D)"
            else:
                sql = f"CAST(count(*) {only} AS DOUBLE)"
            aggregates.append(f"{sql} AS {name}")
        return terms, aggregates

    def _roll_up(self, frame: DataFrame, crossings: list[list[int]]) -> DataFrame:
        slicings = self._slicings
        if all(len(crossing) == 1 for crossing in crossings):
            return frame.selectExpr("*", f"{_pick('crossing', [str(i) for (i,) in crossings])} AS slicing")
        members = _pick("crossing", [f"array({', '.join(map(str, crossing))})" for crossing in crossings])
        keys = [F.expr(_pick("slicing", self._masks(key, slicings.keys))).alias(key) for key in slicings.all_keys]
        merges = [
            F.expr(f"{each.how if isinstance(each, Extreme) else 'sum'}({name}) AS {name}")
            for each, name in self._columns.items()
        ]
        frame = frame.selectExpr("*", f"explode({members}) AS slicing")
        return frame.groupBy("slicing", "model", *self._cells, *keys).agg(*merges)

    def _describe(self, frame: DataFrame) -> DataFrame:
        slicings = range(len(self._slicings))
        return frame.selectExpr(
            "slicing",
            "model",
            f"{_pick('slicing', [self._slicings.id(i) for i in slicings])} AS segment",
            f"{_pick('slicing', [self._slicings.json(i) for i in slicings])} AS json",
            *(f"{self._rows.class_text(cell)} AS {cell}" for cell in self._cells),
            *self._columns.values(),
            *(f"{self._centre(column)} AS centre_{column}" for column in self._centred),
        )

    def _centre(self, column: str) -> str:
        """The mean, where it is so far from zero that the variance has lost digits; else null."""
        total, squares, lowest, highest = (self.names[each] for each in spread(column))
        mean, square = (f"try_divide({name}, {self.names[WEIGHT]})" for name in (total, squares))
        return f"IF({lowest} < {highest} AND {mean} * {mean} > {_FAR**2} * ({square} - {mean} * {mean}), {mean}, NULL)"

    @property
    def centres(self) -> list[str]:
        return [f"centre_{column}" for column in self._centred]
