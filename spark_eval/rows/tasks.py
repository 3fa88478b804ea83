"""How each task reads its label and a model's output."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

import numpy as np
from pyspark.sql import types as T

from spark_eval.config import Model
from spark_eval.config.model import MAX_CLASSES
from spark_eval.errors import ConfigError, DataError, listing
from spark_eval.rows.roles import Roles
from spark_eval.rows.vectors import Vector
from spark_eval.sources.columns import Column, Columns, Fault, Value, is_missing, parse_number
from spark_eval.spark.engines import hash64
from spark_eval.spark.sql import BLANKS, number, text

_TRUE, _FALSE = (f"(?i)^{BLANKS}({each}([.,]0*)?){BLANKS}$" for each in ("true|[+]?1", "false|[+-]?0"))
NOTHING = Value("CAST(NULL AS DOUBLE)")


@dataclass(frozen=True)
class Output:
    """A model's output in one row."""

    present: Value  # null where the model gave nothing usable
    columns: dict[str, str] = field(default_factory=dict)  # `p` defaults to `present`
    single_precision: bool = False
    classes: int = 0


def rounding(single_precision: bool) -> float:
    """How far arithmetic in a column's precision may carry a probability out of [0, 1]."""
    return 8 * float(np.finfo(np.float32 if single_precision else float).eps)


def _spelling(columns: Columns, sql: str) -> str:
    spelled = f"CAST({sql} AS STRING)"
    if not columns.table.untyped:
        return spelled
    # Spreadsheets and pandas write the class 1 as 1.0 when its column has gaps, and a gap as NaN.
    return f"IF({spelled} IN ('NaN', 'nan'), NULL, regexp_replace({spelled}, '^(-?[0-9]+)[.,]0+$', '$1'))"


def _as_number(spelled: str, key: str) -> float:
    try:
        return float({"true": 1, "false": 0}.get(spelled.lower(), spelled))
    except ValueError:
        raise ConfigError(f"{key}: {spelled!r} is text, but the classes in the table are numbers.") from None


class TaskReader(ABC):
    class_type: str | None = None

    def __init__(self, roles: Roles, columns: Columns) -> None:
        self.roles, self.columns = roles, columns
        self.label_column = columns.get(roles.label, "label") if roles.label else None

    @abstractmethod
    def label(self) -> tuple[Value, dict[str, str]]:
        """The label, and the columns that come from it."""

    @abstractmethod
    def output(self, model: Model) -> Output: ...

    def class_columns(self) -> list[Column]:
        predicted = (self.columns.get(m.prediction, "prediction") for m in self.roles.models.values() if m.prediction)
        return [*filter(None, [self.label_column]), *predicted]

    @cached_property
    def _declared_classes(self) -> set[str]:
        maps = (model.score for model in self.roles.models.values() if isinstance(model.score, dict))
        return {self.roles.positive or "", *(self.roles.classes or ()), *chain(*maps)}

    @cached_property
    def _gaps_as_classes(self) -> set[str]:
        """The words for a gap, such as NA, that a CSV file's label holds and a model predicts."""
        named = self.class_columns()
        if not self.columns.table.untyped or len(named) < 2 or self.roles.task == "regression":
            return set()
        texts = (f"CAST({column.sql} AS STRING)" for column in named)
        gaps = (f"collect_set(IF({is_missing(sql)}, {sql}, NULL))" for sql in texts)
        actual, *predicted = self.columns.frame().selectExpr(*gaps).collect()[0]
        return set(actual) & {*chain(*predicted)} - self._declared_classes - {""}

    @property
    def remark(self) -> str:
        if not (gaps := sorted(self._gaps_as_classes)):
            return ""
        fix = f"`options: {{nullValue: {gaps[0]}}}`"
        return f"{gaps[0]} is predicted, so it counts as a class. If it is a gap, give {fix}."

    def _gap_faults(self, column: Column) -> tuple[Fault, ...]:
        """In a CSV file, NA may be a gap or North America."""
        if not (self.columns.table.untyped and column.is_text):
            return ()
        classes = ", ".join(map(text, sorted({"", *self._declared_classes, *self._gaps_as_classes})))
        fix = "If it is a gap, say so, as in `options: {nullValue: NA}`. If it is a class, list the `classes`."
        return (
            Fault(f"{is_missing(column.sql)} AND {column.sql} NOT IN ({classes})", column, "a word for a gap", fix),
        )

    def _number(self, name: str, key: str) -> Output:
        column = self.columns.get(name, key)
        return Output(self.columns.number(column, key), single_precision=isinstance(column.type, T.FloatType))


class Regression(TaskReader):
    def label(self) -> tuple[Value, dict[str, str]]:
        value = self.columns.number(self.label_column, "label") if self.label_column else NOTHING
        return value, {"y": value.sql}

    def output(self, model: Model) -> Output:
        return self._number(str(model.score or model.prediction), "score" if model.score else "prediction")


class Binary(TaskReader):
    """A class is read as a double, its kind: its value if it has one, else a hash of its spelling."""

    def kind(self, column: Column) -> Value:
        if column.is_number or isinstance(column.type, T.BooleanType):
            return self.columns.number(column, "label")
        return Value(
            self.columns.let(self._kind_of_text(_spelling(self.columns, column.sql))), self._gap_faults(column)
        )

    def _kind_of_text(self, sql: str) -> str:
        readings = [f"CAST({hash64(self.columns.table.frame.sparkSession, 0, [sql])} AS DOUBLE)"]
        if any(column.is_number for column in self.class_columns()):
            readings.insert(0, parse_number(sql))
        if self.roles.positive is None or re.match(_TRUE, self.roles.positive) or re.match(_FALSE, self.roles.positive):
            readings.insert(
                0, f"CASE WHEN {sql} RLIKE {text(_TRUE)} THEN 1D WHEN {sql} RLIKE {text(_FALSE)} THEN 0D END"
            )
        return f"IF(trim({sql}) != '', nanvl(coalesce({', '.join(readings)}), NULL), NULL)"

    def _class(self, kind: Value) -> tuple[str, str]:
        """1 or 0, and the kind if it is negative."""
        positive = self._kind_of_text(_spelling(self.columns, text(self.roles.positive or "1")))
        flag = self.columns.let(f"CAST({kind.sql} = {positive} AS DOUBLE)")
        return flag, f"nullif({kind.sql}, {positive})"

    def label(self) -> tuple[Value, dict[str, str]]:
        kind = self.kind(self.label_column) if self.label_column else NOTHING
        flag, negative = self._class(kind)
        return kind, {"y": flag, "negative_label": negative}

    def output(self, model: Model) -> Output:
        if model.prediction:
            kind = self.kind(self.columns.get(model.prediction, "prediction"))
            flag, negative = self._class(kind)
            return Output(kind, {"p": NOTHING.sql, "h": flag, "negative_prediction": negative})
        column = self.columns.get(str(model.score), "score")
        if vector := Vector.of(self.columns, column):
            length = min(vector.usual_length(self.columns), 2)
            entry = self.columns.let(vector.entry(self._positive_entry(column) if length == 2 else 0))
            score = Output(
                self.columns.finite(entry, column, (vector.wrong_length(length),)), {}, vector.single_precision
            )
        else:
            score = self._number(str(model.score), "score")
        threshold = 0.5 if model.threshold is None else model.threshold
        stored = number(np.float32(threshold).item() if score.single_precision and abs(threshold) < 3e38 else threshold)
        flag = f"CAST({score.present.sql} {'<=' if model.higher_is == 'negative' else '>='} {stored} AS DOUBLE)"
        return Output(score.present, {"h": flag, "negative_prediction": NOTHING.sql}, score.single_precision)

    def _positive_entry(self, column: Column) -> int:
        def plain(spelled: str) -> str:
            return "1" if re.match(_TRUE, spelled) else "0" if re.match(_FALSE, spelled) else spelled.removesuffix(".0")

        classes, positive = [plain(each) for each in self.roles.classes or "01"], plain(self.roles.positive or "1")
        if positive not in classes:
            raise ConfigError(
                f"classes: {column.name!r} has an entry per class, but the positive class {positive!r} is not one of "
                f"{listing(classes)}. List both in order, as in `classes: [no, yes]`, and name one in `positive`."
            )
        return classes.index(positive)


class Multiclass(TaskReader):
    def __init__(self, roles: Roles, columns: Columns) -> None:
        super().__init__(roles, columns)
        named = self.class_columns()
        by_index = not roles.classes and any(isinstance(model.score, str) for model in roles.models.values())
        if all(isinstance(column.type, T.IntegralType) for column in named):
            self.class_type = "BIGINT"
        else:
            self.class_type = "DOUBLE" if by_index or any(column.is_number for column in named) else "STRING"
        self._actual = self._class(named[0], "label")

    def _class(self, column: Column, key: str) -> Value:
        if self.class_type == "DOUBLE":
            value = self.columns.number(column, key)
            fix = "The other classes are numbers. For a vector or array of scores, list the class names in `classes`."
            faults = tuple(fault._replace(fix=fix) if fault.fix else fault for fault in value.faults)
            return Value(self.columns.let(f"{value.sql} + 0"), faults)
        if self.class_type == "BIGINT":
            return Value(f"CAST({column.sql} AS BIGINT)")
        return Value(self.columns.let(_spelling(self.columns, column.sql)), self._gap_faults(column))

    def label(self) -> tuple[Value, dict[str, str]]:
        return self._actual, {"y": "1D", "actual": self._actual.sql}

    def output(self, model: Model) -> Output:
        if model.prediction:
            predicted = self._class(self.columns.get(model.prediction, "prediction"), "prediction")
            return Output(predicted, self._predicting(predicted.sql) | {"p": NOTHING.sql})
        column, classes, given = self._probabilities(model)
        single_precision = column.type in (T.FloatType(), T.ArrayType(T.FloatType()), T.ArrayType(T.FloatType(), False))
        let, count = self.columns.let, len(classes)
        entries = let(given.sql)
        total = self.columns.finite(let(_tree_sum([f"get({entries}, {i})" for i in range(count)])), column)
        literals = f"array({', '.join(map(self._literal, classes))})"
        true_class = let(f"CAST(array_position({literals}, {self._actual.sql}) AS INT) - 1")
        fix = "For margins, list the `metrics` that you want, without `log_loss`."
        improper = (
            Fault(f"abs({total.sql} - 1) > 0.0200001D", column, "class probabilities that do not sum to 1", fix),
            Fault(
                f"array_min({entries}) < -{number(rounding(single_precision))}", column, "a negative probability", fix
            ),
        )
        faults = (
            *given.faults,
            *total.faults,
            *(improper if model in self.roles.proper else ()),
            Fault(f"{true_class} < 0", self.class_columns()[0], f"a class that is not one of {listing(classes)}"),
        )
        predicted_class = let(f"get({literals}, CAST(array_position({entries}, array_max({entries})) AS INT) - 1)")
        columns = {"p": f"get({entries}, {true_class})", "probabilities": entries, "true_class": true_class}
        return Output(Value(total.sql, faults), self._predicting(predicted_class) | columns, classes=count)

    def _predicting(self, predicted: str) -> dict[str, str]:
        none = {"probabilities": "CAST(NULL AS ARRAY<DOUBLE>)", "true_class": "-1"}
        return {"h": f"CAST({predicted} = {self._actual.sql} AS DOUBLE)", "predicted": predicted} | none

    def _literal(self, name: str) -> str:
        if self.class_type == "STRING":
            return _spelling(self.columns, text(name))
        value = _as_number(name, "classes")
        return number(value) if self.class_type == "DOUBLE" else f"{name if name.isdigit() else int(value)}L"

    def _probabilities(self, model: Model) -> tuple[Column, Sequence[str], Value]:
        """The column to name in messages, the classes in order, and their probabilities as an array."""
        if isinstance(model.score, dict):
            found = [self.columns.get(name, "score") for name in model.score.values()]
            values = [self.columns.number(column, "score") for column in found]
            array = Value(f"array({', '.join(v.sql for v in values)})", tuple(f for v in values for f in v.faults))
            return Column(", ".join(c.name for c in found), array.sql, found[0].type), list(model.score), array
        column = self.columns.get(str(model.score), "score")
        vector = Vector.of(self.columns, column)
        if vector is None:
            raise ConfigError(
                f"score: column {column.name!r} holds one value per row, but a multiclass score is a vector, an array "
                "or a map from class to column. For a predicted class, use `prediction`."
            )
        classes = self.roles.classes or [str(i) for i in range(self._length(vector))]
        return column, classes, Value(vector.entries(len(classes)), (vector.wrong_length(len(classes)),))

    def _length(self, vector: Vector) -> int:
        length = vector.usual_length(self.columns)
        if length > MAX_CLASSES:
            raise DataError(f"Column {vector.column.name!r} has {length:,} classes; the limit is {MAX_CLASSES:,}.")
        return length


def _tree_sum(terms: list[str]) -> str:
    """Balanced, because Spark's analyser recurses once per level."""
    half = len(terms) // 2
    return f"({_tree_sum(terms[:half])} + {_tree_sum(terms[half:])})" if half else terms[0]


READERS: dict[str, type[TaskReader]] = {"regression": Regression, "binary": Binary, "multiclass": Multiclass}
