"""From a source in the config to a table."""

import re
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import PurePosixPath

from pyspark.sql import DataFrame, Row, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_eval.config import Source
from spark_eval.errors import ConfigError
from spark_eval.sources import parquet
from spark_eval.sources.columns import Table, is_char, match_name
from spark_eval.sources.csv.files import read_csv
from spark_eval.sources.csv.layout import Layout
from spark_eval.sources.csv.totals import refusing_totals, with_totals
from spark_eval.sources.partitions import Partition, as_text, listing_options, respelled
from spark_eval.sources.refining import Loaded, Refiner, all_uses, analysed, run_sql
from spark_eval.sources.spellings import Spellings, composed
from spark_eval.sources.sql_syntax import names_a_place
from spark_eval.sources.survey import no_rows, survey
from spark_eval.spark.choice import needs_jvm
from spark_eval.spark.engines import on_sail, require_jvm
from spark_eval.spark.failures import explained
from spark_eval.spark.frames import has_step
from spark_eval.spark.paths import literal, located
from spark_eval.spark.reading import BLOCK, FILE, Files, files_under, read_files, settled, table_format
from spark_eval.spark.sql import quoted
from spark_eval.spark.tasks import in_few_tasks

_FORMATS = {"csv": "csv", "tsv": "csv", "txt": "csv", "json": "json", "jsonl": "json", "ndjson": "json", "orc": "orc"}
_FILES = ("parquet", "orc", "avro", "json", "csv")
_COLUMNAR = ("parquet", "orc", "delta", "iceberg")
_COSTLY = ("Join", "Aggregate", "Window", "GlobalLimit", "Sample")
# Without a fetch size, PostgreSQL's driver holds the whole table in memory.
_DEFAULT_OPTIONS = {"json": {"mode": "FAILFAST"}, "jdbc": {"fetchsize": "10000"}}


def format_of(source: Source) -> str | None:
    if source.format or not source.path:
        known = source.format and source.format.lower()
        return known and _FORMATS.get(known, known if known in (*_FILES, *_COLUMNAR, "jdbc") else source.format)
    name = re.sub(r"\.(gz|bz2)$", "", source.path[0].lower())
    return _FORMATS.get(PurePosixPath(name).suffix[1:], "parquet")


@dataclass(frozen=True)
class Reader:
    spark: SparkSession
    variables: Mapping[str, str]
    named: Collection[str]  # the columns that the config names
    amounts: Collection[str]  # those that a row of totals would add up
    until: ExitStack

    def read(self, source: Source, key: str) -> Table:
        kind = format_of(source)
        with explained(key):
            from_files = source.path and kind in _FILES
            loaded = self._files(source, key, str(kind)) if from_files else Loaded(self._other(source, kind))
        frame, refiner = loaded.frame, Refiner(loaded, source, key, self.variables, self.until)
        frame = refusing_totals(refiner.refine(_unpadded(frame) if source.derive else frame), self.until)
        if spellings := loaded.spellings:
            stored = [name for name in _texts(frame, self.named) if not match_name(name, list(source.derive))]
            frame = spellings.with_missing(frame, stored)
        with explained(key):
            costly = (kind is not None and kind not in _COLUMNAR) or has_step(frame, *_COSTLY)
        return Table(in_few_tasks(frame), costly, untyped=kind == "csv", decimal=refiner.decimal, padded=refiner.padded)

    def _other(self, source: Source, kind: str | None) -> DataFrame:
        if source.sql:
            if on_sail(self.spark) and names_a_place(source.sql):
                raise needs_jvm("read the files or tables that `sql` names as Spark does; `path` is for files")
            return run_sql(self.spark, source.sql, self.variables)
        what = f"the table {source.table} from a catalog" if source.table else f"the format {kind}"
        require_jvm(self.spark, f"read {what}")
        reader = self.spark.read.options(**_DEFAULT_OPTIONS.get(str(kind), {})).options(**source.options)
        if source.table:
            return analysed(reader.table(source.table))
        paths = [located(self.spark, path) if kind == "delta" else path for path in source.path or ()]
        return analysed(reader.format(str(kind)).load(paths[0] if len(paths) == 1 else paths or None))

    def _files(self, source: Source, key: str, kind: str) -> Loaded:
        paths = [self._glob(located(self.spark, path)) for path in source.path or ()]
        if kind in ("csv", "json"):
            return self._text_files(source, key, kind, paths)
        if not source.format and (found := table_format(self.spark, _tables_around(paths))):
            raise ConfigError(
                f"{key}: the path is in a {found.capitalize()} table, whose files also hold rows that were deleted or "
                f"replaced. Give the table's own folder with `format: {found}`, and choose partitions with `where`."
            )
        try:
            return self._load(source, kind, paths)
        except Exception as error:
            if "Illegal Parquet type" not in str(error):
                raise
        files = read_files(self.spark, "binaryFile", paths, listing_options(source.options))
        stored = parquet.footer_schema(files.frame)
        schema = parquet.readable(stored, self._used(source))
        loaded = self._load(source, kind, paths, schema)
        return loaded._replace(frame=parquet.with_times(loaded.frame, stored))

    def _used(self, source: Source) -> list[str]:
        return [*self.named, *(use.name for use in all_uses(source, self.variables))]

    def _load(self, source: Source, kind: str, paths: list[str], schema: T.StructType | None = None) -> Loaded:
        files, partitions = self._open(kind, paths, _DEFAULT_OPTIONS.get(kind, {}) | source.options, schema)
        return Loaded(files.frame, partitions)

    def _open(
        self, kind: str, paths: list[str], options: Mapping[str, str], schema: T.StructType | None = None
    ) -> tuple[Files, dict[str, Partition]]:
        files = read_files(self.spark, kind, paths, options, schema)
        if partitions := respelled(files, paths, options):
            files = read_files(self.spark, kind, paths, options, as_text(files.frame.schema, partitions))
        return files, partitions

    def _text_files(self, source: Source, key: str, kind: str, paths: list[str]) -> Loaded:
        texts, partitions = self._open("text", paths, listing_options(source.options))
        loaded = Loaded(lines := texts.frame, partitions)
        prune = Refiner(loaded, source, key, self.variables, self.until).pruner(lines.drop("value"))
        files, uses = survey(texts.placed(prune), source), all_uses(source, self.variables)
        if kind == "csv":
            stored = [name for name in self.named if not match_name(name, list(source.derive))]
            frame, layouts = read_csv(self.spark, paths, files, source, stored, loaded.partitions, prune)
        else:
            loaded, layouts = self._json(source, paths, files)
            frame = loaded.frame
        frame, spellings = settled(frame, self.until), Spellings(layouts, source)
        if kind == "csv":
            summed = [*self.amounts, *(use.name for use in uses if use.kind == "number" and source.derive)]
            names = [name for name in layouts[0].names if frame.columns.count(name) == 1]
            amounts = {name: spellings.decimal(name) for name in names if any(match_name(a, [name]) for a in summed)}
            frame = with_totals(frame, names, amounts) if amounts and self.amounts else frame
            frame = frame.drop(FILE, BLOCK)
        if any(file.loose_accents for file in files):
            used = _texts(frame, self._used(source))
            frame = composed(frame, [name for name in used if name not in lines.columns[1:]])
        return Loaded(spellings.with_iso_dates(frame, uses), loaded.partitions, spellings, quoted_text=kind == "json")

    def _json(self, source: Source, paths: list[str], files: list[Row]) -> tuple[Loaded, list[Layout]]:
        # Read whole, a file with a record on each line would give only its first.
        whole = {"multiLine": "true"} if all(file.opens_array and file.starts == 1 for file in files) else {}
        loaded = self._load(source.model_copy(update={"options": whole | source.options}), "json", paths)
        frame = loaded.frame
        if not frame.columns:
            raise no_rows(source)
        names = _texts(frame, self._used(source))
        first = frame.select(*map(quoted, names)).take(1_000) if names else []
        return loaded, [Layout(",", "", tuple(names), 0, [[value or "" for value in row] for row in first])]

    def _glob(self, path: str) -> str:
        """A path that exists means itself, even if it could be read as a glob."""
        return literal(path) if literal(path) != path and files_under(self.spark, literal(path)) else path


def _unpadded(frame: DataFrame) -> DataFrame:
    """What SQL makes of a CHAR(n) column no longer says that it is padded."""
    chars = {field.name: F.rtrim(F.col(quoted(field.name))) for field in frame.schema if is_char(field)}
    return frame.withColumns(chars) if chars else frame


def _texts(frame: DataFrame, wanted: Collection[str]) -> list[str]:
    """Those of the columns that hold text."""
    names = frame.columns
    found = {at[0] for name in wanted if len(at := match_name(name, names)) == 1}
    return [name for i, (name, kind) in enumerate(frame.dtypes) if i in found and kind == "string"]


def _tables_around(paths: list[str]) -> list[str]:
    """The folders that would be the table, were these paths a table, its partitions or its files."""
    given = [path.rstrip("/") for path in paths]
    above = [re.sub(r"(/data)?(/[^/]*[=*][^/]*)*(/[^/]*\.parquet)?$", "", path, count=1) for path in given]
    # Each costs a listing, so a long list of files or partitions is judged by the folders above them.
    return [folder for folder in dict.fromkeys([*given[:10], *above]) if folder]
