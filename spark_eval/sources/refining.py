"""`derive` and `where`. Where a source holds numbers as text, SQL gets them as numbers, since as text 9 > 100."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple
from uuid import uuid4

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from sqlglot.errors import SqlglotError

from spark_eval.config import Source
from spark_eval.config.sql_text import sql_parameters
from spark_eval.errors import ConfigError, DataError
from spark_eval.sources.columns import EITHER_MARK, is_missing, match_name, parse_number
from spark_eval.sources.partitions import Partition
from spark_eval.sources.spellings import Spellings
from spark_eval.sources.sql_syntax import Use, conjuncts, expression, is_random, uses
from spark_eval.spark.engines import on_sail
from spark_eval.spark.failures import explained
from spark_eval.spark.sail.coercion import with_sparks_casts
from spark_eval.spark.sql import BLANKS, SPACES, quoted, text

_WHOLE, _CODE = f"^{BLANKS}[+-]?[0-9]{{1,38}}{BLANKS}$", r"^[+-]?(0[0-9]|[0-9]{19})"
_SIGN = r"[^\p{L}0-9]{0,3}"
_AMOUNT = f"^{_SIGN}[0-9][0-9.,'{SPACES}]*{_SIGN}$"  # with a currency sign or thousands separators


def run_sql(spark: SparkSession, sql: str, variables: Mapping[str, str]) -> DataFrame:
    return analysed(spark.sql(sql, args={name: variables[name] for name in sql_parameters(sql)} or None))


def analysed(frame: DataFrame) -> DataFrame:
    """Spark Connect would report a mistake only later, far from the key that caused it."""
    _ = frame.schema
    return frame


class Loaded(NamedTuple):
    """A source as it is stored, with what its reader has learnt of its text."""

    frame: DataFrame
    partitions: Mapping[str, Partition] = {}
    spellings: Spellings | None = None  # if its files hold text
    quoted_text: bool = False  # whether they tell text from numbers, as JSON does


def all_uses(source: Source, variables: Mapping[str, str]) -> list[Use]:
    """SQL that does not parse is refused when its turn comes."""
    found = []
    for sql in filter(None, [*source.derive.values(), source.where]):
        with suppress(SqlglotError):
            found += uses(sql, variables)
    return found


class Refiner:
    """Of one source."""

    def __init__(
        self, loaded: Loaded, source: Source, key: str, variables: Mapping[str, str], until: ExitStack
    ) -> None:
        _, self._partitions, self._spellings, self._quoted_text = loaded
        self._source, self._key, self._variables, self._until = source, key, variables, until
        self._origins: dict[str, str | None] = {}  # of a derived column: the stored one that it copies, if any

    def refine(self, frame: DataFrame) -> DataFrame:
        for name, sql in self._source.derive.items():
            with explained(f"{self._key}.derive.{name}"):
                derived = self._query(frame, "SELECT *, (\n{}\n) AS `derived column` FROM {}", sql)
                copied = [self._origin(column) for column, use in self._mentions(frame, sql) if use.kind == "copied"]
                frame = derived.drop(name).withColumnRenamed("derived column", name)
                self._origins[name] = copied[0] if copied else None
        with explained(f"{self._key}.where"):
            return self._filter(frame, self._source.where)

    def decimal(self, name: str) -> str | None:
        """A column's decimal mark. SQL may have left a derived one with either."""
        if not self._spellings:
            return None
        origin = self._origin(name)
        return self._spellings.decimal(origin) if origin else EITHER_MARK

    def padded(self, name: str) -> Mapping[int, str]:
        """A partition column of whole numbers, such as `month=01`: each value's spelling."""
        return next(
            (each.spellings for key, each in self._partitions.items() if match_name(self._origin(name) or "", [key])),
            {},
        )

    def pruner(self, partitions: DataFrame) -> Callable[[DataFrame], DataFrame]:
        """Applies the parts of `where` that need only these partition columns."""
        conditions = []
        with suppress(SqlglotError):
            for condition in conjuncts(self._source.where) if self._source.where and partitions.columns else ():
                derived = any(
                    match_name(use.name, list(self._source.derive)) for use in uses(condition, self._variables)
                )
                with suppress(AnalysisException):
                    # What is random must not be applied twice. Spark refuses it in an aggregate, even from a UDF.
                    self._query(partitions, "SELECT max(\n{}\n) FROM {}", condition)
                    conditions += [f"({condition}\n)"] * (not derived and not is_random(condition))
        return lambda frame: self._filter(frame, " AND ".join(conditions))

    def _origin(self, name: str) -> str | None:
        derived = list(self._origins)
        return next((self._origins[derived[i]] for i in match_name(name, derived)), name)

    def _filter(self, frame: DataFrame, where: str | None) -> DataFrame:
        return self._query(frame, "SELECT * FROM {1} WHERE (\n{0}\n)", where) if where else frame

    def _query(self, frame: DataFrame, template: str, sql: str) -> DataFrame:
        try:
            mentions = self._mentions(frame, sql)
        except SqlglotError:
            self._run(frame, template, sql)  # Spark's own complaint is the better one
            raise ConfigError(
                f"{self._key}: cannot tell which columns this SQL takes as numbers. Put column names in backticks."
            ) from None
        facts = self._facts(frame, (column for column, use in mentions if self._wants_number(use)))
        typed: dict[str, str] = {}
        for column, use in reversed(mentions):
            if value := self._typed(frame, column, use, facts.get(column)):
                column = typed.setdefault(value, f"{column} as value {len(typed)}")
            sql = sql[: use.span[0]] + quoted(column) + sql[use.span[1] :]
        frame = frame.selectExpr("*", *(f"{value} AS {quoted(name)}" for value, name in typed.items()))
        return self._run(frame, template, sql).drop(*typed.values())

    def _run(self, frame: DataFrame, template: str, sql: str) -> DataFrame:
        view, spark = f"spark_eval_{uuid4().hex}", frame.sparkSession
        with suppress(SqlglotError):
            sql = with_sparks_casts(frame, sql, expression(sql)) if on_sail(spark) else sql
        frame.createTempView(view)
        self._until.callback(spark.catalog.dropTempView, view)
        return run_sql(spark, template.format(sql, f"{view} AS source"), self._variables)

    def _mentions(self, frame: DataFrame, sql: str) -> list[tuple[str, Use]]:
        """Of text columns that may stand for other values."""
        if not (self._spellings or self._partitions):
            return []
        names, kinds = frame.columns, dict(frame.dtypes)
        found = ((match_name(use.name, names), use) for use in uses(sql, self._variables))
        single = ((names[at[0]], use) for at, use in found if len(at) == 1)
        return [
            (name, use)
            for name, use in single
            if kinds[name] == "string" and (self._spellings or self._partition(name))
        ]

    def _partition(self, column: str) -> Partition | None:
        return self._partitions.get(self._origin(column) or "")

    def _facts(self, frame: DataFrame, columns: Iterable[str]) -> dict[str, Any]:
        """One scan, for whether these columns hold numbers."""
        names = [name for name in dict.fromkeys(columns) if not self._partition(name)]
        facts = []
        for name in names:
            value = quoted(name)
            number = f"{parse_number(value, self.decimal(name))} IS NOT NULL"
            words = f"NOT {number} AND NOT {is_missing(value)}"
            tests = {
                "numbers": f"any({number})",
                "words": f"any({words})",
                "amounts": f"any({value} RLIKE {text(_AMOUNT)})",
                "codes": f"any({value} RLIKE {text(_CODE)})",
                "long": f"any({value} RLIKE '[0-9]{{19}}')",
                "whole": f"every(NOT {number} OR {value} RLIKE {text(_WHOLE)})",
            }
            facts.append(f"struct({', '.join(f'{sql} AS {fact}' for fact, sql in tests.items())})")
        return dict(zip(names, frame.selectExpr(*facts).collect()[0], strict=True)) if names else {}

    def _wants_number(self, use: Use) -> bool:
        if use.as_text:  # and is about to be compared, as text, with a number in a string
            return use.kind == "number" and bool(use.strings) and not use.beside_words
        return use.kind == "number" or (use.kind == "other" and not self._quoted_text)

    def _typed(self, frame: DataFrame, column: str, use: Use, facts: Any) -> str | None:
        """SQL for the value that this use should see; None for the text."""
        value = quoted(column)
        if partition := self._partition(column):
            spelled = (
                use.as_text or use.kind in ("text", "parsed", "copied") or (use.kind == "equal" and partition.codes)
            )
            return None if spelled else f"CAST({value} AS {partition.type})"
        if not self._wants_number(use) or not (facts.numbers or facts.amounts):
            return None
        if use.as_text:
            raise ConfigError(
                f"{self._key}: SQL makes text of the numbers in column {column!r} and then compares it, so 9 would be "
                "more than 100. Put try_cast(... AS DOUBLE) around that text."
            )
        number = parse_number(value, self.decimal(column))
        if facts.words and use.kind == "number" and not (use.cast or use.beside_words):
            example = frame.where(f"{number} IS NULL AND NOT {is_missing(value)}").select(value).take(1)[0][0]
            raise DataError(
                f"{self._key}: SQL takes column {column!r} as numbers, but it holds {example[:60]!r}. Remove a "
                f"currency sign or unit with `derive`. Write try_cast({value} AS DOUBLE) to read other text as null, "
                f"or CAST({value} AS STRING) to compare text."
            )
        # A leading zero or a long run of digits makes a code, unless the SQL plainly wants a number.
        if facts.words or (facts.codes and use.kind == "other"):
            return None
        # Spark would cast the string '9.5' to the type of a whole number.
        whole = facts.whole and not any({".", "e"} & set(each.lower()) for each in use.strings)
        return (
            f"try_cast({value} AS {'DECIMAL(38)' if facts.long else 'BIGINT'})" if whole else f"nanvl({number}, NULL)"
        )
