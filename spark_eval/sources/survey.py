"""One quick scan of text files, for what their first lines cannot show."""

from urllib.parse import unquote

from pyspark.sql import DataFrame, Row
from pyspark.sql import functions as F

from spark_eval.config import Source
from spark_eval.errors import DataError, listing
from spark_eval.spark.reading import FILE, GARBLED, position
from spark_eval.spark.sql import quoted, text

_LOOSE_ACCENT = r"[\u0300-\u036f\u1160-\u11ff\u3099\u309a]|\\u03[0-6]"  # as a character, or as JSON escapes it
_OPEN_ARRAY = r"^\ufeff?\s*\[(.*[^\]\s])?\s*$"
_ARRAY_START = r"^\ufeff?\[|^\]\["


def encoding_of(source: Source) -> str | None:
    return next((value for key, value in source.options.items() if key.lower() in ("encoding", "charset")), None)


def survey(lines: DataFrame, source: Source) -> list[Row]:
    """A row for each file that holds anything. `lines` are placed."""
    quote = next((value for key, value in source.options.items() if key.lower() == "quote"), '"')
    line, is_ascii = "value", "octet_length(value) = length(value)"
    facts = lines.where(f"trim({line}) != ''").selectExpr(
        f"{quoted(FILE)} AS uri",
        f"xxhash64({line}) AS line",
        f"{position(lines.sparkSession)} AS position",
        f"(octet_length({line}) - octet_length(replace({line}, {text(quote)}))) % 2 AS odd",
        f"{quoted(GARBLED)} AS garbled",
        f"(NOT {is_ascii} OR contains({line}, 'u03')) AND {line} RLIKE {text(_LOOSE_ACCENT)} AS accents",
        f"contains({line}, '[') AND {line} RLIKE {text(_OPEN_ARRAY)} AS opens_array",
        f"left({line}, 2) RLIKE {text(_ARRAY_START)} AS starts",
    )
    aggregates = (
        *("min_by(line, position) AS first_line", "min_by(opens_array, position) AS opens_array"),
        *("sum(odd) AS open_quotes", "max(garbled) AS garbled", "max(accents) AS loose_accents"),
        "greatest(count_if(starts), 1) AS starts",
    )
    files = sorted(facts.groupBy("uri").agg(*map(F.expr, aggregates)).collect())
    if not files:
        raise no_rows(source)
    if not encoding_of(source) and (garbled := next((file for file in files if file.garbled), None)):
        raise DataError(
            f"{unquote(garbled.uri)} is not UTF-8 text. Save it as UTF-8, or name its encoding, as in "
            "`options: {encoding: windows-1252}` (Excel's default) or UTF-16."
        )
    return files


def no_rows(source: Source) -> DataError:
    return DataError(
        f"There are no rows in {listing(source.path or ())}. Check `where`, and that the data has arrived."
    )
