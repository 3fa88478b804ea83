"""A row's day, and whether its labels are final."""

from dataclasses import dataclass
from datetime import date

from pyspark.sql import SparkSession
from pyspark.sql import types as T

from spark_eval.config import Evaluation
from spark_eval.dates import FIRST_DAY, LAST_DAY, last_mature, shifted
from spark_eval.errors import ConfigError, DataError
from spark_eval.sources.columns import Columns, Fault, Value, is_missing
from spark_eval.spark.sql import text

_ISO = "^[0-9]{4}-[0-9]{2}-[0-9]{2}([T ][0-9].*)?$"
_ZONED = "[T ].*(Z|UTC|[+-][0-9]{2}(:?[0-9]{2})?)$"


@dataclass(frozen=True)
class Period:
    column: str
    after: str = "0d"
    as_of: date = LAST_DAY

    @classmethod
    def of(cls, config: Evaluation, spark: SparkSession) -> Period | None:
        if not (config.period and config.maturity):
            return cls(config.period) if config.period else None
        as_of = config.maturity.as_of or spark.range(1).selectExpr("string(current_date())").collect()[0][0]
        return cls(config.period, config.maturity.after, date.fromisoformat(as_of))

    @property
    def last_mature(self) -> str:
        return str(last_mature(self.after, self.as_of))

    def is_pending(self, day: str) -> str:
        """SQL, from SQL for a day."""
        return f"{day} > DATE'{self.last_mature}'"

    def too_early(self, first: str) -> DataError:
        return DataError(
            f"No period is mature as of {self.as_of}. The labels of the first, {first}, are final on "
            f"{shifted(date.fromisoformat(first), self.after)}. Wait until then, or read earlier days."
        )

    def day(self, columns: Columns) -> Value:
        """A time with a zone has the day that it is in the session's zone."""
        column, fix = columns.get(self.column, "period"), ""
        if column.is_text:
            spelled = columns.let(f"trim(CAST({column.sql} AS STRING))")
            moment = f"IF({spelled} RLIKE {text(_ZONED)}, {spelled}, NULL)"
            plain = f"IF({moment} IS NULL, left({spelled}, 10), NULL)"
            sql = f"coalesce(try_cast({plain} AS DATE), CAST(try_cast({moment} AS TIMESTAMP) AS DATE))"
            sql, missing = f"IF({spelled} RLIKE {text(_ISO)}, {sql}, NULL)", is_missing(spelled)
            fix = "Spell days as 2026-12-31, or parse them with `derive`. For a CSV file, give `dateFormat`."
        elif isinstance(column.type, T.DateType | T.TimestampType | T.TimestampNTZType):
            zoned = f"CAST({column.sql} AS TIMESTAMP)" if isinstance(column.type, T.TimestampType) else column.sql
            sql, missing = f"CAST({zoned} AS DATE)", f"{column.sql} IS NULL"
        else:
            raise ConfigError(
                f"period: column {column.name!r} holds {column.type.simpleString()}, not dates. Make a date with "
                "`derive`, as in to_date(string(day), 'yyyyMMdd')."
            )
        found = columns.let(sql)
        day = columns.let(f"IF({found} BETWEEN DATE'{FIRST_DAY}' AND DATE'{LAST_DAY}', {found}, NULL)")
        unread = f"a value that is no date from {FIRST_DAY.year} to {LAST_DAY.year}"
        return Value(
            day, (Fault(missing, column, "no date"), Fault(f"{day} IS NULL AND NOT {missing}", column, unread, fix))
        )
