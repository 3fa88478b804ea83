"""CSV files as people save them. Every column is read as text, and files are matched by column name."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import reduce
from urllib.parse import unquote

from pyspark.sql import DataFrame, Row, SparkSession
from pyspark.sql import functions as F

from spark_eval.config import Source
from spark_eval.engine.platform import quoted, text
from spark_eval.errors import ConfigError, DataError, listing
from spark_eval.io.csv_layout import Layout, find_layout
from spark_eval.io.csv_values import Spellings, as_in_sql
from spark_eval.io.failures import refuse
from spark_eval.io.paths import from_uri
from spark_eval.prepare.columns import match_name

MAX_LAYOUTS = 100
_LISTING = ("pathglobfilter", "recursivefilelookup", "basepath", "modifiedbefore", "modifiedafter")


def read_csv(
    spark: SparkSession,
    paths: list[str],
    source: Source,
    wanted: Collection[str],
    pruner: Callable[[DataFrame], Callable[[DataFrame], DataFrame]],
) -> tuple[DataFrame, Spellings]:
    """`pruner` takes the partition columns, and gives a filter for the partitions that the run does not need."""
    options = {key.lower(): value for key, value in source.options.items()}
    encoding = options.get("encoding") or options.get("charset")
    listed = {key: value for key, value in options.items() if key in _LISTING}
    lines = spark.read.options(**listed).text(paths)
    prune = pruner(lines.drop("value"))
    files = _survey(lines, prune, options.get("quote", '"'))
    if not files:
        raise DataError(f"There are no rows in {listing(paths)}. Check `where`, and that the data has arrived.")
    if not encoding and (garbled := next((file for file in files if file.garbled), None)):
        raise DataError(
            f"{unquote(garbled.uri)} is not UTF-8 text. Save it as UTF-8, or name its encoding, as in "
            "`options: {encoding: windows-1252}` (Excel's default) or UTF-16."
        )

    # Files that start with the same header share a layout. A file with a title has to be looked at itself.
    by_first_line: dict[int, Layout] = {}
    groups: dict[tuple[Layout, str], list[Row]] = {}
    for file in files:
        layout = by_first_line.get(file.first_line)
        if layout is None:
            if len(groups) == MAX_LAYOUTS:
                raise DataError(
                    f"The files start in over {MAX_LAYOUTS} ways. Give each a plain header, or use Parquet."
                )
            head = _head(spark, file.uri, encoding)
            layout = find_layout(head, unquote(file.uri), options, wanted)
            untitled = layout.skip == 0 or (layout.skip == 1 and layout.names[0] in head.partition("\n")[0])
            layout = replace(layout, names=tuple(as_in_sql(name, source) for name in layout.names))
            if untitled:
                by_first_line[file.first_line] = layout
        title = "" if file.first_line in by_first_line else file.uri
        groups.setdefault((layout, title), []).append(file)

    first, frames = next(iter(groups))[0], []
    for (layout, _), members in groups.items():
        # One layout reads the paths as given, which keeps partition pruning cheap.
        own = paths if len(groups) == 1 else [from_uri(file.uri) for file in members]
        if len(groups) > 1 and len(paths) == 1 and not set(paths[0]) & set("*?[{"):
            options = {"basepath": paths[0]} | options
        names = _align(layout, first, members[0].uri, wanted)
        frame = _read(spark, own, members, layout, names, options)
        frames.append(prune(frame) if len(groups) == 1 else frame)
    frame = reduce(lambda one, other: one.unionByName(other, allowMissingColumns=True), frames)
    spellings = Spellings([layout for layout, _ in groups], source, options)
    return spellings.with_iso_dates(frame), spellings


def _survey(lines: DataFrame, prune: Callable[[DataFrame], DataFrame], quote: str) -> list[Row]:
    """One quick scan, for what the first lines cannot show."""
    marked = lines.selectExpr(
        "value AS `a line`",
        "_metadata.file_path AS `its file`",
        "_metadata.file_block_start = 0 AS `its first block`",
        *map(quoted, lines.columns[1:]),
    )
    facts = prune(marked).selectExpr(
        "`its file` AS uri",
        "xxhash64(`a line`) AS line",
        "IF(`its first block`, monotonically_increasing_id(), NULL) AS position",
        f"(octet_length(`a line`) - octet_length(replace(`a line`, {text(quote)}))) % 2 AS odd",
        f"`a line` RLIKE {text(chr(0xFFFD))} AS garbled",
    )
    aggregates = ("min_by(line, position) AS first_line", "sum(odd) AS open_quotes", "max(garbled) AS garbled")
    return sorted(facts.groupBy("uri").agg(*map(F.expr, aggregates)).collect())


def _head(spark: SparkSession, uri: str, encoding: str | None) -> str:
    lines = spark.read.text(from_uri(uri), lineSep="\n").limit(1_000)
    content = b"\n".join(row[0] for row in lines.selectExpr("substr(CAST(value AS BINARY), 1, 200000)").collect())
    try:
        return content.decode(encoding or "utf-8", "ignore").removeprefix("\ufeff")
    except LookupError:
        raise ConfigError("options.encoding: unknown encoding. Try windows-1252, ISO-8859-1 or UTF-16.") from None


def _align(layout: Layout, first: Layout, uri: str, wanted: Collection[str]) -> list[str]:
    """The layout's column names, spelled as the first file spells them."""
    if layout == first:
        return list(first.names)
    for name in wanted:
        if bool(match_name(name, layout.names)) != bool(match_name(name, first.names)):
            raise DataError(f"{unquote(uri)} and the files before it do not all have a column {name!r}.")
    return [next((first.names[i] for i in match_name(name, first.names)), name) for name in layout.names]


def _read(
    spark: SparkSession, paths: list[str], files: list[Row], layout: Layout, names: list[str], options: dict[str, str]
) -> DataFrame:
    fields = [f"field_{i}" for i in range(len(names) + 1)]  # one to spare, to notice a row with too many
    # Line breaks in values make a file unsplittable, so that is asked for only where they can occur.
    whole = any(file.open_quotes for file in files) or "encoding" in options or "charset" in options
    defaults = {"multiline": str(whole), "ignoreleadingwhitespace": "true", "ignoretrailingwhitespace": "true"}
    fixed = {"header": "false", "sep": layout.separator, "escape": layout.escape, "mode": "PERMISSIVE"}

    def read(paths: list[str], **more: str) -> DataFrame:
        settings = {key: value for key, value in (defaults | options | fixed | more).items() if value or key == "quote"}
        return spark.read.schema(", ".join(f"{field} string" for field in fields)).options(**settings).csv(paths)

    # Spark cannot skip lines, so the title and header go by their content.
    record = "array(" + ", ".join(f"coalesce({field}, '')" for field in fields) + ")"
    filled = f"concat_ws('', {', '.join(fields)}) NOT IN ('', {text(chr(0xFEFF))})"
    keep = filled
    if layout.skip:
        top = read([from_uri(files[0].uri)], basepath="").where(filled).selectExpr(record).limit(layout.skip).collect()
        keep += "".join(f" AND {record} != array({', '.join(map(text, row[0]))})" for row in top)
    file = unquote(files[0].uri) + (" or a file like it" if len(files) > 1 else "")
    ragged = refuse(
        f"A row of {file} has more values than the header has names. "
        f"Quote values that hold {layout.separator!r}, decimal commas included."
    )
    cases = f"WHEN NOT ({keep}) THEN false WHEN {fields[-1]} != '' THEN {ragged}"
    if any(file.open_quotes % 2 for file in files):
        unclosed = refuse(f"A quote in {file} is never closed. Close it, or double a quote that is part of a value.")
        cases += f" WHEN contains(concat_ws('', {', '.join(fields)}), char(10)) THEN {unclosed}"
    frame = read(paths).where(f"CASE {cases} ELSE true END").drop(fields[-1])
    partitions = frame.columns[len(names) :]
    repeated = [name for name in partitions if match_name(name, names)]
    return frame.drop(*repeated).toDF(*names, *(name for name in partitions if name not in repeated))
