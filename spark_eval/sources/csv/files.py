"""CSV files as people save them. Every column is read as text, and files are matched by column name."""

from collections.abc import Collection
from functools import reduce
from urllib.parse import unquote

from pyspark.sql import DataFrame, Row, SparkSession

from spark_eval.config import Source
from spark_eval.errors import ConfigError, DataError
from spark_eval.sources.columns import match_name
from spark_eval.sources.csv.layout import Layout, find_layout
from spark_eval.sources.survey import encoding_of
from spark_eval.spark.failures import refuse
from spark_eval.spark.paths import from_uri
from spark_eval.spark.reading import Files, Prune, first_lines, read_files
from spark_eval.spark.sql import quoted, text

MAX_LAYOUTS = 100
_HEAD_LINES = 1_000


def read_csv(
    spark: SparkSession,
    paths: list[str],
    files: list[Row],
    source: Source,
    wanted: Collection[str],
    text_partitions: Collection[str],
    prune: Prune,
) -> tuple[DataFrame, list[Layout]]:
    """`files` are from the survey, and `prune` leaves out the partitions that it left out."""
    options, encoding = {key.lower(): value for key, value in source.options.items()}, encoding_of(source)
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
        kept = prune if len(groups) == 1 else lambda frame: frame
        frames.append(_read(spark, own, members, layout, names, options, text_partitions, kept))
    frame = reduce(lambda one, other: one.unionByName(other, allowMissingColumns=True), frames)
    return frame, [layout for layout, _ in groups]


def _head(spark: SparkSession, uri: str, encoding: str | None) -> str:
    content = first_lines(spark, uri, _HEAD_LINES, 200_000)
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
    spark: SparkSession,
    paths: list[str],
    files: list[Row],
    layout: Layout,
    names: list[str],
    options: dict[str, str],
    text_partitions: Collection[str],
    prune: Prune,
) -> DataFrame:
    fields = [f"field_{i}" for i in range(len(names) + 1)]  # one to spare, to notice a row with too many
    # Line breaks in values make a file unsplittable, so that is asked for only where they can occur.
    whole = any(file.open_quotes for file in files) or "encoding" in options or "charset" in options
    defaults = {"multiline": str(whole), "ignoreleadingwhitespace": "true", "ignoretrailingwhitespace": "true"}
    fixed = {"header": "false", "sep": layout.separator, "escape": layout.escape, "mode": "PERMISSIVE"}

    def read(paths: list[str], **more: str) -> Files:
        settings = {key: value for key, value in (defaults | options | fixed | more).items() if value or key == "quote"}
        schema = ", ".join(f"{quoted(name)} string" for name in [*fields, *text_partitions])
        return read_files(spark, "csv", paths, settings, schema)

    # Spark cannot skip lines, so the title and header go by their content.
    record = "array(" + ", ".join(f"coalesce({field}, '')" for field in fields) + ")"
    filled = f"concat_ws('', {', '.join(fields)}) NOT IN ('', {text(chr(0xFEFF))})"
    keep = filled
    if layout.skip:
        head = read([from_uri(files[0].uri)], basepath="").frame.limit(_HEAD_LINES).selectExpr(record, filled).collect()
        top = [values for values, is_filled in head if is_filled][: layout.skip]
        keep += "".join(f" AND {record} != array({', '.join(map(text, values))})" for values in top)
    file = unquote(files[0].uri) + (" or a file like it" if len(files) > 1 else "")
    ragged = refuse(
        f"A row of {file} has more values than the header has names. "
        f"Quote values that hold {layout.separator!r}, decimal commas included."
    )
    cases = f"WHEN NOT ({keep}) THEN false WHEN {fields[-1]} != '' THEN {ragged}"
    if any(file.open_quotes % 2 for file in files):
        unclosed = refuse(f"A quote in {file} is never closed. Close it, or double a quote that is part of a value.")
        cases += f" WHEN contains(concat_ws('', {', '.join(fields)}), char(10)) THEN {unclosed}"
    if any(file.open_quotes for file in files) and "multiline" not in options:
        swallowed = refuse(
            f"In {file}, the text between two quotes looks like rows of the table. If the quotes are just text, give "
            '`options: {quote: ""}`. If it is one value with line breaks, give `options: {multiLine: true}`.'
        )
        cases += f" WHEN {_holds_rows(fields[:-1], layout.separator)} THEN {swallowed}"
    frame = read(paths).placed(prune).where(f"CASE {cases} ELSE true END").drop(fields[-1])
    others = frame.columns[len(names) :]
    repeated = [name for name in others if match_name(name, names)]
    return frame.drop(*repeated).toDF(*names, *(name for name in others if name not in repeated))


def _holds_rows(fields: list[str], separator: str) -> str:
    """SQL for whether a value's lines, with the values around it, look like rows."""

    def separators(line: str) -> str:
        return f"(length({line}) - length(replace({line}, {text(separator)}))) / {len(separator)}"

    last, tests = len(fields) - 1, []
    for i, field in enumerate(fields):
        lines = f"filter(split({field}, '\\r?\\n'), (line, at) -> at = 0 OR line != '')"
        between = f"slice({lines}, 2, greatest(size({lines}) - 2, 0))"
        tests.append(
            f"WHEN contains({field}, char(10)) AND {separators(f'get({lines}, 0)')} >= {last - i} "
            f"AND {separators(f'substring_index({field}, char(10), -1)')} >= {i} "
            f"AND forall({between}, line -> {separators('line')} > 0) THEN true"
        )
    return f"CASE {' '.join(tests)} ELSE false END" if last else "false"
