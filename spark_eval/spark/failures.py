"""Which of Spark's errors are the config's fault or the data's, and which are worth a retry."""

import random
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from urllib.parse import unquote

from spark_eval.errors import ConfigError, DataError
from spark_eval.spark.sql import text

_OURS = re.compile(r"<spark-eval>(.*?)</spark-eval>", re.DOTALL)
_BAD_DATA = re.compile(
    r"\[(?:PATH_NOT_FOUND|UNABLE_TO_INFER_SCHEMA|CAST_INVALID_INPUT|CAST_OVERFLOW|DIVIDE_BY_ZERO|ARITHMETIC_OVERFLOW"
    r"|CANNOT_PARSE_TIMESTAMP|MALFORMED_RECORD_IN_PARSING|INVALID_JSON_RECORD_TYPE|CANNOT_MERGE_SCHEMAS"
    r"|(?:FAILED_READ_FILE.)?PARQUET_COLUMN_DATA_TYPE_MISMATCH)[].].*"
    r"|Malformed records are detected.*|Parquet column cannot be converted.*"
    r"|Cannot cast string .*|Can't cast value .*|Division by zero|divide by zero"  # Sail's
)
_BAD_CONFIG = re.compile(
    r"\[(?:PARSE_|UNRESOLVED_|UNBOUND_SQL|TABLE_OR_VIEW_NOT_FOUND|SCHEMA_NOT_FOUND|DATA_SOURCE_NOT_FOUND|AMBIGUOUS_"
    r"|DATATYPE_MISMATCH|WRONG_NUM_ARGS|MISSING_AGGREGATION|MISSING_GROUP_BY|INVALID_WHERE_CONDITION|FIELD_NOT_FOUND"
    r"|UNCLOSED_BRACKETED|INVALID_SQL_SYNTAX|INVALID_TYPED_LITERAL|REQUIRES_SINGLE_PART_NAMESPACE).*"
)
# Sail's errors have no classes.
_BAD_ON_SAIL = re.compile(
    r"^(?:(attribute ObjectName)|invalid argument: |(?:unknown )?function: |No field named|Placeholder |Execution error"
    r"|Cannot (?:infer common|coerce|create filter)|Failed to coerce|No data source found|Invalid function).*"
)
_NO_FILE_SYSTEM = re.compile(
    r"No FileSystem for scheme.*|Incomplete HDFS URI.*|Class org.apache.hadoop.fs\S+ not found"
)
_UNREADABLE_PATH = re.compile(
    r"(?:Exception: |InputFile\{path=)((?:\w+:)?/.*?)\}? is not a Parquet file"
    r"|(?:Checksum error: |FOOTER\] Encountered error while reading file |Could not read footer for file: )(.*?)"
    r"(?: at \d|\. Could not read footer|\. Please ensure)"
)
_UNREADABLE_URI = re.compile(r"Encountered error while reading file (\S+?)\.(?:\s|$)")
_UNREACHABLE = re.compile(
    r"\.FILE_NOT_EXIST\]|<spark-eval>|OutOfMemoryError"
    r"|(NotFound|NoSuchFile|Socket|Timeout|\.Connect|Access\w+|BlockMissing|SdkClient|InterruptedIO)Exception"
)
_FIXES = {
    "PATH_NOT_FOUND": "Check the path, and that the data has arrived.",
    "UNABLE_TO_INFER_SCHEMA": "The folder holds no data files. Check that the data has arrived.",
    "CAST_INVALID_INPUT|Cannot cast string": "Compare a column in `where` or `derive` only with values of its type. "
    "A spreadsheet may have saved dates as day numbers; save them as 2026-12-31.",
    "alformed": "A JSON file holds a record on each line, or one array, and no comment, fence or trailing comma.",
}


def marked(message: str) -> str:
    """A DataError's message, such that `explained` finds it inside Spark's error."""
    return f"<spark-eval>{message}</spark-eval>"


def refuse(message: str, value: str | None = None) -> str:
    """SQL that stops the run with a DataError. `value` is SQL for the text that takes the place of `{}`."""
    sql = text(marked(message))
    return f"raise_error(replace({sql}, '{{}}', {value}))" if value else f"raise_error({sql})"


@contextmanager
def explained(key: str = "") -> Iterator[None]:
    """Turn Spark's error into ours where the user can fix it. `key` is the part of the config being read."""
    try:
        yield
    except ConfigError, DataError:
        raise
    except Exception as error:
        message, prefix = str(error), f"{key}: " if key else ""
        if ours := _OURS.search(message):
            raise DataError(ours[1]) from None
        if found := _BAD_DATA.search(message):
            fix = next((f"\n{fix}" for sign, fix in _FIXES.items() if re.search(sign, found[0])), "")
            refusal = DataError(f"{prefix}{_plain(found[0])}{fix}")
            refusal.from_spark = True
            raise refusal from None
        if file := damaged_file(error):
            fix = "If it is damaged, write it again. If it is not Parquet, give `format`."
            raise DataError(f"{prefix}{file} cannot be read. {fix}") from None
        if found := _NO_FILE_SYSTEM.search(message):
            fix = "Give the whole URL, and add the file system's jar with `--packages`."
            raise ConfigError(f"{prefix}{found[0]}. {fix}") from None
        if key and (found := _BAD_CONFIG.search(message)):
            raise ConfigError(f"{prefix}{_plain(found[0])}") from None
        if key and (found := _BAD_ON_SAIL.search(message)):
            said = re.sub(r"ObjectName|Identifier|[][()]", "", found[0]) if found[1] else found[0]
            fix = "If Spark takes this SQL, use `--engine jvm`."
            raise ConfigError(f"{prefix}Syntax error, or SQL that Sail cannot run: {_plain(said)}. {fix}") from None
        raise


def damaged_file(error: Exception) -> str | None:
    """The file whose content Spark could not read. One that is gone, or out of reach, is not damaged."""
    message = re.sub(r"(?m)^\s+at .*", "", str(error))
    if _UNREACHABLE.search(message):
        return None
    if found := _UNREADABLE_PATH.search(message):
        return found[1] or found[2]
    found = _UNREADABLE_URI.search(message)
    return found and unquote(found[1])


def _plain(line: str) -> str:
    return re.sub(r"^\[[A-Z_.]+\] *|;? *SQLSTATE.*|; line \d+ pos.*", "", line)[:500]


_RACE = re.compile(
    r"Concurrent|CommitFailed|CommitState|AlreadyExists|ALREADY_EXISTS|NON_EMPTY_LOCATION|Changed|FileNotFound"
    r"|No such file|FILE_NOT_EXIST|Raced|basePath|PATH_NOT_FOUND"
)


class Raced(RuntimeError):
    """Another run got in between."""


def retried[T](action: Callable[[], T]) -> T:
    """For steps that can lose a race with another run that is storing its results."""
    for attempt in range(7):
        try:
            return action()
        except ConfigError, DataError:
            raise
        except Exception as error:
            if not _RACE.search(f"{type(error).__name__} {error}"):
                raise
            time.sleep(random.uniform(0, 0.2 * 2**attempt))
    return action()
