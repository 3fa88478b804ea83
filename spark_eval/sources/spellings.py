"""How a CSV or JSON file spells numbers, dates and text. What could be read in two ways is refused, never guessed."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from datetime import datetime

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_eval.config import Source
from spark_eval.errors import DataError
from spark_eval.sources.columns import GROUPED, MISSING, THOUSANDS, is_missing, match_name
from spark_eval.sources.csv.layout import Layout
from spark_eval.sources.sql_syntax import Use
from spark_eval.spark.failures import refuse
from spark_eval.spark.sql import quoted, text

_DECIMAL = re.compile(r"(?i)[+-]?\d*([.,])\d+(e[+-]?\d+|\s?%)?")
_NUMBER_OR_FLAG = re.compile(r"(?i)[+-]?[\d.,]*\d(e[+-]?\d+|\s?%)?|true|false")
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


def _is_date(value: str, pattern: str) -> bool:
    try:
        return bool(datetime.strptime(value, pattern))
    except ValueError:
        return False


def _grouped_with(value: str) -> list[str]:
    """The decimal marks under which the value has thousands separators. A lone 1,234 shows neither."""
    readings = {".": value, ",": value.translate(str.maketrans(",.", ".,"))}
    clear = not _OR_THOUSANDS.fullmatch(value)
    return [mark for mark, reading in readings.items() if clear and re.fullmatch(THOUSANDS, reading)]


class Spellings:
    """Judged from the first rows of each layout."""

    def __init__(self, layouts: Sequence[Layout], source: Source) -> None:
        options = {key.lower(): value for key, value in source.options.items()}
        self._layouts, self._given = layouts, source.decimal
        self._date_format, self._missing = options.get("dateformat"), options.get("nullvalue")

    def _values(self, layout: Layout, name: str) -> list[str]:
        values = (row[i] for i in match_name(name, layout.names)[:1] for row in layout.rows if i < len(row))
        return [value for value in values if value != self._missing and value.upper() not in ("", *MISSING)]

    def _distinct(self, name: str) -> list[str]:
        return list(dict.fromkeys(value for layout in self._layouts for value in self._values(layout, name)))

    def decimal(self, name: str) -> str | None:
        """None if the column is not one of the file's."""
        if not any(match_name(name, layout.names) for layout in self._layouts):
            return None
        grouped = {mark for value in self._distinct(name) for mark in _grouped_with(value)}
        marks = {self._given} if self._given else {mark for each in self._layouts if (mark := self._mark(each, name))}
        if len(marks) > 1:
            raise DataError(f"Column {name!r} has decimal points in one file and commas in another. Save them alike.")
        mark = marks.pop() if marks else "."
        return GROUPED[mark] if mark in grouped else mark

    def _mark(self, layout: Layout, name: str) -> str | None:
        def certain(values: list[str]) -> list[str]:
            clear = [value for value in values if not _OR_THOUSANDS.fullmatch(value)]
            return [found[1] for value in clear if (found := _DECIMAL.fullmatch(value))]

        values = self._values(layout, name)
        if own := certain(values) + [marks[0] for marks in map(_grouped_with, values) if len(marks) == 1]:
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

    def with_missing(self, frame: DataFrame, names: Collection[str]) -> DataFrame:
        """Among numbers, NA and its like stand for no value, in a class or a key too."""
        numeric = (
            name for name in names if (seen := self._distinct(name)) and all(map(_NUMBER_OR_FLAG.fullmatch, seen))
        )
        return _replaced(frame, {name: f"IF({is_missing(quoted(name))}, NULL, {quoted(name)})" for name in numeric})

    def with_iso_dates(self, frame: DataFrame, uses: Sequence[Use]) -> DataFrame:
        """Dates spelled otherwise would sort and compare wrongly. A column that the user's SQL parses is left to it."""
        columns = {}
        for name in self._layouts[0].names:
            values, own = self._distinct(name), [use for use in uses if match_name(use.name, [name])]
            kinds = {use.kind for use in own}
            # SQL that names a date as the file spells it can find that text, but cannot order by it.
            as_saved = {use.kind for use in own if any(map(_DATE_LIKE.fullmatch, use.strings))}
            if values and _DATE_LIKE.fullmatch(values[0]) and "number" in as_saved:
                raise DataError(f"Column {name!r} holds dates. In SQL, write the dates to compare with as 2026-12-31.")
            if "parsed" in kinds or as_saved or not values or not _DATE_LIKE.fullmatch(values[0]):
                continue
            fits = [spark for spark, python in _DATES.items() if all(_is_date(value, python) for value in values)]
            if pattern := fits[0] if len(fits) == 1 else self._date_format:
                kind = "TIMESTAMP" if re.search("[Hh]", pattern) else "DATE"
                date = f"CAST(CAST(try_to_timestamp({quoted(name)}, {text(pattern)}) AS {kind}) AS STRING)"
                unfit = refuse(f"Column {name!r} holds a date that is not spelled {pattern}. Give `dateFormat`.")
                other = f"IF({is_missing(quoted(name))}, NULL, {unfit})" if kinds else quoted(name)
                columns[name] = f"coalesce({date}, {other})"
            elif kinds:
                raise DataError(
                    f"Column {name!r} holds {values[0]!r}, which is not clear as a date. Say how it is spelled, as in "
                    f"`options: {{dateFormat: {fits[0] if fits else 'd/M/yy H:mm'}}}`, or parse it with to_date."
                )
        return _replaced(frame, columns)


def composed(frame: DataFrame, names: Collection[str]) -> DataFrame:
    """With each accent as part of its letter. macOS saves them apart, which looks the same and compares unequal."""
    compose = F.udf(lambda value: value and unicodedata.normalize("NFC", value), "string")
    return frame.withColumns({name: compose(F.col(quoted(name))) for name in names}) if names else frame


def _replaced(frame: DataFrame, columns: dict[str, str]) -> DataFrame:
    return frame.withColumns({name: F.expr(sql) for name, sql in columns.items()}) if columns else frame
