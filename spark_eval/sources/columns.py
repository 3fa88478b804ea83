"""Finding a user's columns, and reading them as numbers with a record of what can be wrong."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pyspark.sql import Column as SparkColumn
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_eval.errors import ConfigError, suggest
from spark_eval.spark.engines import require_jvm
from spark_eval.spark.sql import BLANKS, INFINITY, SPACES, float_text, quoted, text

EITHER_MARK = ".,"
GROUPED = {".": "1,000.", ",": "1.000,"}  # by decimal mark, for a column with thousands separators
_GROUP = "[,' \u00a0\u202f\u2019]"
THOUSANDS = f"[+-]?[1-9][0-9]{{0,2}}({_GROUP}[0-9]{{3}})+([.][0-9]+)?"
MISSING = ("NA", "N/A", "#N/A", "NULL")  # as R, spreadsheets and databases save a gap
_PERCENT = f"[{SPACES}]?%"
_NUMBER = f"(?i)^{BLANKS}[+-]?(([0-9]+[.]?[0-9]*|[.][0-9]+)(e[+-]?[0-9]+|{_PERCENT})?|inf|infinity|nan){BLANKS}$"
_JSON = "map('timestampFormat', 'yyyy-MM-dd HH:mm:ss.SSSSSSxxx', 'timestampNTZFormat', 'yyyy-MM-dd HH:mm:ss.SSSSSS')"


@dataclass(frozen=True)
class Table:
    frame: DataFrame
    costly: bool = False  # to read, so that its prepared rows are worth caching
    untyped: bool = False  # read from CSV, so text is all that the file could hold
    decimal: Callable[[str], str | None] = lambda column: None  # a CSV column's decimal mark
    padded: Callable[[str], Mapping[int, str]] = lambda column: {}  # how folders such as month=01 spell their numbers


class Column(NamedTuple):
    name: str
    sql: str
    type: T.DataType

    @property
    def is_number(self) -> bool:
        return isinstance(self.type, T.NumericType)

    @property
    def is_text(self) -> bool:
        return isinstance(self.type, T.StringType | T.VarcharType | T.CharType | T.NullType)


class Fault(NamedTuple):
    """A way for a row to be invalid."""

    condition: str  # SQL
    column: Column
    problem: str
    fix: str = ""


class Value(NamedTuple):
    sql: str  # null where the value is missing or invalid
    faults: tuple[Fault, ...] = ()


def match_name(name: str, names: Sequence[str]) -> list[int]:
    """The exact spelling; failing that, any letter case; failing that, spaces for underscores too."""
    for form in (str, str.casefold, lambda each: re.sub(r"[\s_]+", "_", each.strip().casefold())):
        if found := [i for i, each in enumerate(names) if form(each) == form(name)]:
            return found
    return []


def named(wanted: Iterable[str], names: Sequence[str]) -> set[int]:
    """The columns that these names may mean, as a whole or by a field."""
    parts = (name[:end] for name in wanted for end in [len(name), *(dot.start() for dot in re.finditer(r"\.", name))])
    return {i for part in parts for i in match_name(part, names)}


def is_char(field: T.StructField) -> bool:
    """CHAR(n), which pads its values."""
    return bool(field.metadata.get("__CHAR_VARCHAR_TYPE_STRING", "").startswith("char("))


def parse_number(sql: str, decimal: str | None = None) -> str:
    """`decimal` is the decimal mark, EITHER_MARK, or one of GROUPED."""
    if decimal in (",", GROUPED[","]):
        sql = f"translate({sql}, ',.', '.,')"
    elif decimal == EITHER_MARK:  # but 1,234 stays unread: its comma may be for thousands
        sql = f"IF({sql} RLIKE '^[+-]?[1-9][0-9]?[0-9]?,[0-9]{{3}}$', {sql}, replace({sql}, ',', '.'))"
    if decimal in GROUPED.values():
        sql = f"IF({sql} RLIKE {text(f'^{THOUSANDS}$')}, regexp_replace({sql}, {text(_GROUP)}, ''), {sql})"
    # A bare cast would read `5d` as 5. As an exponent, a percentage rounds as its fraction would.
    percent = f"try_cast(regexp_replace({sql}, {text(_PERCENT)}, 'e-2') AS DOUBLE)"
    return f"IF({sql} RLIKE {text(_NUMBER)}, coalesce(try_cast({sql} AS DOUBLE), {percent}), NULL)"


def is_missing(sql: str) -> str:
    """SQL for whether text stands for no value."""
    return f"coalesce(upper(trim({sql})) IN ('', {', '.join(map(repr, MISSING))}), true)"


class Columns:
    """A table under neutral names, to which steps of derived columns are added."""

    def __init__(self, table: Table, title: str = "the input") -> None:
        self.table, self.title = table, title
        self._fields = table.frame.schema.fields
        self._steps: list[dict[str, str]] = []
        self._names: dict[str, str] = {}
        self._depth: dict[str, int] = {}
        self._given: list[SparkColumn] = []

    def get(self, name: str, key: str) -> Column:
        if column := self.find(name):
            return column
        names = [field.name for field in self._fields]
        raise ConfigError(f"{key}: {self.title} has no column {name!r}. {suggest(name, names)}")

    def find(self, name: str) -> Column | None:
        return self._find(name, self._fields, None, "")

    def _find(self, name: str, fields: list[T.StructField], parent: str | None, prefix: str) -> Column | None:
        for end in [len(name), *(dot.start() for dot in re.finditer(r"\.", name))]:
            found = match_name(name[:end], [field.name for field in fields])
            if len(found) > 1:
                raise ConfigError(f"{self.title.capitalize()} has {len(found)} columns named {name[:end]!r}.")
            for i in found:
                field = fields[i]
                sql = f"{parent}.{quoted(field.name)}" if parent else f"c{i}"
                if is_char(field):
                    sql = f"rtrim({sql})"
                if end == len(name):
                    return Column(prefix + field.name, sql, field.dataType)
                if isinstance(field.dataType, T.StructType):
                    return self._find(name[end + 1 :], field.dataType.fields, sql, f"{prefix}{field.name}.")
        return None

    def key(self, column: Column) -> Column:
        """For a segment or an id, whose text must be the same on either engine."""
        kind = column.type.simpleString()
        if "<" in kind and re.search(r"[<:,](float|double|decimal|timestamp|binary|interval)", kind):
            require_jvm(self.table.frame.sparkSession, f"spell the values inside column {column.name!r} as Spark does")
        return column

    def by_value(self, column: Column) -> Column:
        """A padded number as the number, to match another table's."""
        padded = self.table.padded(column.name)
        return Column(column.name, f"CAST({column.sql} AS BIGINT)", T.LongType()) if padded else column

    def let(self, sql: str) -> str:
        """A name for an expression, so that it is computed once however often it is used."""
        if sql not in self._names:
            name = self._names[sql] = f"x{len(self._names)}"
            depth = max((self._depth.get(used, -1) + 1 for used in re.findall(r"\bx\d+\b", sql)), default=0)
            self._steps += [{} for _ in range(len(self._steps), depth + 1)]
            self._steps[depth][name], self._depth[name] = sql, depth
        return self._names[sql]

    def let_column(self, column: SparkColumn) -> str:
        """A name for what SQL cannot express."""
        self._given.append(column.alias(f"g{len(self._given)}"))
        return f"g{len(self._given) - 1}"

    def frame(self) -> DataFrame:
        frame = self.table.frame.toDF(*(f"c{i}" for i in range(len(self._fields)))).select("*", *self._given)
        for step in self._steps:
            frame = frame.selectExpr("*", *(f"{sql} AS {name}" for name, sql in step.items()))
        return frame

    def number(self, column: Column, key: str) -> Value:
        faults: tuple[Fault, ...] = ()
        if column.is_text:
            spelled = f"CAST({column.sql} AS STRING)"
            value = self.let(parse_number(spelled, self.table.decimal(column.name)))
            fix = (
                "Remove currency signs, units and thousands separators, in the source or with `derive`. In a CSV file, "
                '`decimal: ","` reads decimal commas and `options: {nullValue: "?"}` reads ? as missing.'
            )
            faults = (
                Fault(f"{value} IS NULL AND NOT {is_missing(spelled)}", column, "text that is not a number", fix),
            )
        elif column.is_number or isinstance(column.type, T.BooleanType):
            value = f"CAST({column.sql} AS DOUBLE)"
            if not isinstance(column.type, T.FloatType | T.DoubleType):
                return Value(value)
        else:
            raise ConfigError(f"{key}: column {column.name!r} holds {column.type.simpleString()}, not numbers.")
        return self.finite(value, column, faults)

    def finite(self, sql: str, column: Column, faults: tuple[Fault, ...] = ()) -> Value:
        # In Spark NaN is above infinity, so it too becomes null, without being a fault.
        infinite = Fault(f"abs({sql}) = {INFINITY}", column, "an infinite value")
        return Value(self.let(f"IF(abs({sql}) < {INFINITY}, {sql}, NULL)"), (*faults, infinite))


def segment_key(column: Column, as_text: bool = False) -> str:
    """Types that group quickly, and whose text is one to one, stay as they are."""
    if not as_text and isinstance(column.type, T.IntegralType | T.DateType | T.BooleanType):
        return column.sql
    return spelling(column)


def spelling(column: Column) -> str:
    """SQL for a value as text: distinct for distinct values, and the same in every mode of Spark."""
    value, kind, cast = column.sql, column.type, f"CAST({column.sql} AS STRING)"
    if isinstance(kind, T.FloatType | T.DoubleType):
        return float_text(f"({value} + float(0))")  # -0.0 is 0.0
    if isinstance(kind, T.DecimalType) and kind.scale > 6:  # without ANSI mode, a cast gives 0E-10
        return f"IF(abs({value}) < 0.000001, format_number({value}, {kind.scale}), {cast})"
    if isinstance(kind, T.TimestampType):  # the second time that the clocks show an hour, it gets its offset
        value = f"CAST({value} AS TIMESTAMP)"  # on Sail, this gives it the session's zone
        cast, offset = f"CAST({value} AS STRING)", f"date_format({value}, 'xxx')"
        first = f"try_cast({cast} AS TIMESTAMP) = {value} OR {offset} = date_format({value} - INTERVAL 3 HOURS, 'xxx')"
        return f"IF({first}, {cast}, concat({cast}, {offset}))"
    if isinstance(kind, T.BinaryType):
        return f"IF(try_{cast} NOT RLIKE {text('^0x|' + chr(0xFFFD))}, try_{cast}, concat('0x', hex({value})))"
    if isinstance(kind, T.ArrayType | T.MapType | T.StructType):
        return f"to_json({value}, {_JSON})"
    return cast
