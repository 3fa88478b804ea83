"""Files as DataFrames on Sail, with the columns, types and errors that Spark gives."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from spark_eval.spark.choice import needs_jvm
from spark_eval.spark.executors import Batches, in_python
from spark_eval.spark.frames import union
from spark_eval.spark.sail.json_files import json_columns, json_schema
from spark_eval.spark.sail.listing import Listed, list_files, local_path, partition_types
from spark_eval.spark.sail.parquet import as_first, inferred, is_odd, parquet_columns, read_footer
from spark_eval.spark.sail.text import csv_columns, lines, opened
from spark_eval.spark.sql import quoted, text

FILE, BLOCK, GARBLED = "its file", "its block", "its bytes are garbled"

_LISTING = "pathglobfilter recursivefilelookup basepath"
_OPTIONS = {
    "parquet": "",
    "text": "",
    "binaryFile": "ignoremissingfiles",
    "json": "multiline encoding charset dateformat mode=failfast",
    "csv": "sep delimiter quote escape header multiline encoding charset comment nullvalue dateformat inferschema "
    "mode=permissive ignoreleadingwhitespace=true ignoretrailingwhitespace=true",
}
_PACKED = {".deflate", ".snappy", ".lz4", ".zst"}
_BINARY = "path string, modificationTime timestamp, length long, content binary"

Columns = Callable[[Path], Iterator[list[pa.Array]]]  # of a file, in batches


class SailFiles:
    """Sail scans an input's Parquet itself. Python reads the rest, in Sail's tasks."""

    def __init__(
        self,
        spark: SparkSession,
        kind: str,
        paths: Sequence[str],
        options: Mapping[str, str],
        schema: T.StructType | str | None,
        pinned: bool,
    ) -> None:
        if kind not in _OPTIONS:
            raise needs_jvm(f"read the format {kind}")
        known = f"{_LISTING} {_OPTIONS[kind]}".split()
        for key, value in options.items():
            if key.lower() not in known and f"{key}={value}".lower() not in known:
                raise needs_jvm(f"obey the option {key} of {kind} files")
        self._spark, self._kind, self._given, self._pinned = spark, kind, schema, pinned
        self._options = {key.lower(): value for key, value in options.items()}
        self._files = list_files(paths, self._options)
        if kind == "text" and (packed := _PACKED.intersection(file.path.suffix for file in self._files)):
            raise needs_jvm(f"unpack {min(packed)} files")

    def uris(self) -> list[str]:
        return [file.path.as_uri() for file in self._files]

    @cached_property
    def frame(self) -> DataFrame:
        if self._kind == "parquet" and not self._pinned:
            return self._scanned()
        return self._in_python(self._files).drop(FILE, BLOCK, GARBLED)

    def placed(self, prune: Callable[[DataFrame], DataFrame]) -> DataFrame:
        if not self._partitions:
            return self._in_python(self._files)
        # Sail cannot push a filter through Python, so it gets the list of files to filter.
        values = [(str(i), *file.partitions.values()) for i, file in enumerate(self._files)]
        listing = self._spark.createDataFrame(values, _texts([FILE, *self._partitions]))
        kept = prune(listing.withColumns({name: F.expr(sql) for name, sql in self._cast(quoted).items()}))
        return self._in_python([self._files[int(row[0])] for row in kept.select(quoted(FILE)).collect()])

    @cached_property
    def _schema(self) -> T.StructType | None:
        return self._spark._parse_ddl(self._given) if isinstance(self._given, str) else self._given  # type: ignore[return-value]

    @cached_property
    def _partitions(self) -> dict[str, str]:
        """Their types."""
        given = {field.name: field.dataType.simpleString() for field in self._schema or ()}
        return {name: given.get(name, kind) for name, kind in partition_types(self._files).items()}

    def _cast(self, value: Callable[[str], str]) -> dict[str, str]:
        return {name: f"CAST({value(name)} AS {kind})" for name, kind in self._partitions.items()}

    def _own(self, schema: T.StructType) -> T.StructType:
        """Without the columns that a partition stands for."""
        return T.StructType([field for field in schema if field.name.lower() not in map(str.lower, self._partitions)])

    @cached_property
    def _format(self) -> tuple[T.StructType, Columns]:
        if self._kind == "text":
            return T.StructType().add("value", T.StringType()).add(GARBLED, T.BooleanType()), lines
        if self._kind == "binaryFile":
            return self._spark._parse_ddl(_BINARY), _whole  # type: ignore[return-value]
        paths = (file.path for file in self._files)
        schema = self._own(self._schema or from_arrow_schema(json_schema(paths, self._options)))
        if self._kind == "csv":
            return schema, partial(csv_columns, options=self._options, width=len(schema))
        if self._kind == "json":
            return schema, partial(json_columns, options=self._options, schema=_arrow(schema))
        return schema, partial(parquet_columns, schema=_arrow(schema), first=pa.schema([]))

    def _in_python(self, files: Sequence[Listed], reading: tuple[T.StructType, Columns] | None = None) -> DataFrame:
        own, columns = reading or self._format
        schema = T.StructType([*own, *_texts([*self._partitions, FILE]), T.StructField(BLOCK, T.LongType())])
        work = partial(_read, files, columns, schema.names, self._kind == "binaryFile")
        frame = in_python(self._spark.range(0, len(files), 1, 1), work, schema)
        typed = (f"{sql} AS {quoted(name)}" for name, sql in self._cast(quoted).items())
        return frame.selectExpr(*map(quoted, own.names), *typed, quoted(FILE), quoted(BLOCK))

    def _scanned(self) -> DataFrame:
        """A scan for each folder, with its partitions as constants, so that a filter drops whole scans."""
        files = [file for file in self._files if file.path.stat().st_size]
        if not files:
            raise AnalysisException("[UNABLE_TO_INFER_SCHEMA] Unable to infer schema for Parquet.")
        with _as_spark_fails(files[0].path):
            first = read_footer(files[0].path)
        schema = self._own(self._schema or inferred(self._spark, files[0].path, first))
        groups: dict[tuple[Path, str | None], list[Listed]] = defaultdict(list)
        footers: dict[str | None, pa.Schema] = {}
        for file in files:
            layout = None  # for Python to read
            with suppress(pa.ArrowException, OSError):  # damage counts only if the file is read
                footer = read_footer(file.path)
                if not is_odd(footer) and not is_odd(first):
                    footers[layout := str(footer.remove_metadata())] = footer
            groups[file.path.parent, layout].append(file)

        scans = []
        for (_, layout), members in groups.items():
            if layout is None:
                columns = partial(parquet_columns, schema=_arrow(schema), first=first)
                frame = self._in_python(members, (schema, columns))
                own = [quoted(name) for name in schema.names]
            else:
                frame = self._spark.read.parquet(*(file.path.as_uri() for file in members))
                own = [as_first(field, first, footers[layout], members[0].path) for field in schema]
            values = {name: "NULL" if each is None else text(each) for name, each in members[0].partitions.items()}
            named = zip([*own, *self._cast(values.__getitem__).values()], [*schema.names, *values], strict=True)
            scans.append(frame.selectExpr(*(f"{sql} AS {quoted(name)}" for sql, name in named)))
        frame = union(scans)
        for field in (each for each in schema if each.metadata):
            frame = frame.withMetadata(field.name, field.metadata)
        return frame


def _read(files: Sequence[Listed], columns: Columns, names: list[str], even_empty: bool, numbers: Batches) -> Batches:
    for path, partitions in (files[i] for batch in numbers for i in batch[0].to_pylist()):
        constants, end = [pa.scalar(value, pa.string()) for value in (*partitions.values(), path.as_uri())], 0
        with _as_spark_fails(path):
            for arrays in columns(path) if even_empty or path.stat().st_size else ():
                rows = np.arange(end, end := end + len(arrays[0]))
                yield pa.record_batch([*arrays, *(pa.repeat(each, len(rows)) for each in constants), rows], names)


def _arrow(schema: T.StructType) -> pa.Schema:
    return to_arrow_schema(schema, timezone="UTC")


def _texts(names: Sequence[str]) -> T.StructType:
    return T.StructType([T.StructField(name, T.StringType()) for name in names])


@contextmanager
def _as_spark_fails(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, EOFError) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        message = f"Encountered error while reading file {path.as_uri()}. {error}"
        raise RuntimeError(message) from None


def _whole(path: Path) -> Iterator[list[pa.Array]]:
    """A large file's content is left out: only its length and name are ever asked for."""
    facts = path.stat()
    content = path.read_bytes() if facts.st_size < 1e6 else None
    values = path.as_uri(), datetime.fromtimestamp(facts.st_mtime, UTC), facts.st_size
    yield [*(pa.array([value]) for value in values), pa.array([content], pa.binary())]


def first_lines(uri: str, count: int, longest: int) -> bytes:
    with opened(Path(local_path(unquote(uri)))) as file:
        return b"\n".join(line.removesuffix(b"\n")[:longest] for line in islice(file, count))
