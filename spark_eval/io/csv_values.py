"""How a CSV file spells numbers and dates. What could be read in two ways is refused, never guessed."""

import re
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_eval.config import Source
from spark_eval.engine.platform import quoted, text
from spark_eval.errors import DataError
from spark_eval.io.csv_layout import Layout
from spark_eval.io.failures import refuse
from spark_eval.prepare.columns import EITHER_MARK, match_name, parse_number

_DECIMAL = re.compile(r"(?i)[+-]?\d*([.,])\d+(e[+-]?\d+)?")
_OR_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_DATE_LIKE = re.compile(
    r"(\d\d?[-./ ](\d\d?|[A-Za-z]{3})[-./ ](\d\d){1,2}|\d{4}/\d\d?/\d\d?|[A-Za-z]{3} \d\d?, \d{4})( [\d:]+.*)?"
)
_DATES = {
    "d.M.yyyy": "%d.%m.%Y",
    "d/M/yyyy": "%d/%m/%Y",
    "M/d/yyyy": "%m/%d/%Y",
    "d-M-yyyy": "%d-%m-%Y",
    "M-d-yyyy": "%m-%d-%Y",
    "yyyy/M/d": "%Y/%m/%d",
    "d-MMM-yyyy": "%d-%b-%Y",
    "d MMM yyyy": "%d %b %Y",
    "MMM d, yyyy": "%b %d, %Y",
}


def _sql_of(source: Source) -> str:
    return "\n".join([source.where or "", *source.derive.values()])


def mentions(sql: str, name: str) -> bool:
    return bool(re.search(rf"(?i)(?<!\w){re.escape(name)}(?!\w)", sql))


def as_in_sql(name: str, source: Source) -> str:
    """A header's name as the user's SQL spells it, so that `score_date` finds `Score Date` there too."""
    sql = _sql_of(source)
    spellings = (word for word in re.findall(r"\w+", sql) if "_" in word and match_name(word, [name]))
    return name if mentions(sql, name) else next(spellings, name)


def _is_date(value: str, pattern: str) -> bool:
    try:
        return bool(datetime.strptime(value, pattern))
    except ValueError:
        return False


class Spellings:
    def __init__(self, layouts: Sequence[Layout], source: Source, options: Mapping[str, str]) -> None:
        self._layouts, self._source, self._given = layouts, source, source.decimal
        self._date_format, self._missing = options.get("dateformat"), ("", options.get("nullvalue"))

    def _values(self, layout: Layout, name: str) -> list[str]:
        values = (row[i] for i in match_name(name, layout.names)[:1] for row in layout.rows if i < len(row))
        return [value for value in values if value not in self._missing]

    def decimal(self, name: str) -> str | None:
        """The decimal mark of a column that is to be evaluated. SQL may have left a derived one with either."""
        return EITHER_MARK if match_name(name, list(self._source.derive)) else self.stored_decimal(name)

    def stored_decimal(self, name: str) -> str | None:
        """None if the column is not one of the file's."""
        if not any(match_name(name, layout.names) for layout in self._layouts):
            return None
        if self._given:
            return self._given
        marks = {mark for layout in self._layouts if (mark := self._mark(layout, name))}
        if len(marks) > 1:
            raise DataError(f"Column {name!r} has decimal points in one file and commas in another. Save them alike.")
        return marks.pop() if marks else "."

    def _mark(self, layout: Layout, name: str) -> str | None:
        def certain(values: list[str]) -> list[str]:
            return [
                found[1]
                for value in values
                if (found := _DECIMAL.fullmatch(value)) and not _OR_THOUSANDS.fullmatch(value)
            ]

        values = self._values(layout, name)
        if own := certain(values):
            return max(".,", key=own.count)
        elsewhere = set(certain([value for row in layout.rows for value in row]))
        usual = elsewhere.pop() if len(elsewhere) == 1 else "." if not elsewhere and layout.separator != ";" else None
        for value in filter(_OR_THOUSANDS.fullmatch, values):
            if value[-4] != usual:
                raise DataError(
                    f"Column {name!r} holds {value!r}, which may be a decimal or thousands. If it is a decimal, give "
                    f'`decimal: "{value[-4]}"` beside `path`. If not, save the file without thousands separators.'
                )
        return usual if any(_DECIMAL.fullmatch(value) for value in values) or len(self._layouts) == 1 else None

    def with_iso_dates(self, frame: DataFrame) -> DataFrame:
        """Dates spelled otherwise would sort and compare wrongly. A column that the user's SQL parses is left to it."""
        sql, columns = _sql_of(self._source), {}
        for name in self._layouts[0].names:
            values = list(dict.fromkeys(value for layout in self._layouts for value in self._values(layout, name)))
            parsed_there = re.search(
                rf"(?i)(to_date|to_timestamp|unix_timestamp)\s*\(\s*`?{re.escape(name)}(?!\w)", sql
            )
            if parsed_there or not values or not _DATE_LIKE.fullmatch(values[0]):
                continue
            fits = [spark for spark, python in _DATES.items() if all(_is_date(value, python) for value in values)]
            if pattern := fits[0] if len(fits) == 1 else self._date_format:
                kind = "TIMESTAMP" if re.search("[Hh]", pattern) else "DATE"
                date = f"CAST(CAST(try_to_timestamp({quoted(name)}, {text(pattern)}) AS {kind}) AS STRING)"
                unfit = refuse(f"Column {name!r} holds a date that is not spelled {pattern}. Give `dateFormat`.")
                other = f"IF({quoted(name)} != '', {unfit}, NULL)" if mentions(sql, name) else quoted(name)
                columns[name] = f"coalesce({date}, {other})"
            elif mentions(sql, name):
                raise DataError(
                    f"Column {name!r} holds {values[0]!r}, which is not clear as a date. Say how it is spelled, as in "
                    f"`options: {{dateFormat: {fits[0] if fits else 'd/M/yy H:mm'}}}`, or parse it with to_date."
                )
        return _replaced(frame, columns)


def _replaced(frame: DataFrame, columns: dict[str, str]) -> DataFrame:
    return frame.withColumns({name: F.expr(sql) for name, sql in columns.items()}) if columns else frame


def typed_for_sql(
    frame: DataFrame, source: Source, spellings: Spellings
) -> tuple[DataFrame, Callable[[DataFrame], DataFrame]]:
    """The frame with numbers for `where` and `derive`, where text would make 9 > 10; and the way back to the text."""
    # A column that is only tested for being some text stays text, so that version 1.10 is not version 1.1.
    sql = re.sub(r"(?i)(`[^`]+`|\w+)\s*(==?|!=|<>|(not\s+)?in\s*\()\s*(?=['\":])", "", _sql_of(source))
    names = [name for name, kind in frame.dtypes if kind == "string" and mentions(sql, name)]
    if not names:
        return frame, lambda same: same
    # A leading zero or a long run of digits makes a code, not a number.
    code, whole = text(r"^[+-]?(0[0-9]|[0-9]{19})"), text(r"^[+-]?[0-9]+$")
    parsed = {name: parse_number(quoted(name), spellings.stored_decimal(name)) for name in names}
    tests = [
        f"min(CASE WHEN {quoted(name)} RLIKE {code} THEN 0 WHEN {quoted(name)} RLIKE {whole} THEN 2 "
        f"WHEN {number} IS NOT NULL THEN 1 WHEN {quoted(name)} != '' THEN 0 END)"
        for name, number in parsed.items()
    ]
    kinds = dict(zip(names, frame.selectExpr(*tests).collect()[0], strict=True))
    typed = {
        name: parsed[name] if kinds[name] == 1 else f"try_cast({quoted(name)} AS BIGINT)"
        for name in names
        if kinds[name]
    }
    kept = {name: f"spelling of {name}" for name in typed if not match_name(name, list(source.derive))}
    frame = _replaced(frame, {copy: quoted(name) for name, copy in kept.items()} | typed)
    return frame, lambda done: _replaced(done, {name: quoted(copy) for name, copy in kept.items()}).drop(*kept.values())
