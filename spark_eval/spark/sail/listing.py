"""Local files and their partition folders, by Spark's rules. Sail's own differ, and in silence."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from pyspark.errors import AnalysisException

from spark_eval.errors import DataError
from spark_eval.spark.choice import needs_jvm
from spark_eval.spark.local import LocalFile, scheme_of

# The first that fits all of a partition column's values is its type.
_TYPES: dict[str, Callable[[str], object]] = {
    "int": lambda value: re.fullmatch(r"[+-]?[0-9]+", value) and -(2**31) <= int(value) < 2**31,
    "bigint": lambda value: re.fullmatch(r"[+-]?[0-9]+", value) and -(2**63) <= int(value) < 2**63,
    "decimal(38,0)": re.compile(r"[+-]?[0-9]{1,38}").fullmatch,
    "double": re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?[dDfF]?").fullmatch,
    "date": re.compile(r"[0-9]{4}-[01][0-9]-[0-3][0-9]").fullmatch,
    "timestamp": re.compile(r"[0-9]{4}-[01][0-9]-[0-3][0-9]( [0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9])?)?").fullmatch,
    "string": lambda value: True,
}


class Listed(NamedTuple):
    path: Path
    partitions: dict[str, str | None]


def local_path(location: str) -> str:
    if scheme_of(location) not in (None, "file"):
        raise needs_jvm(f"reach {scheme_of(location)}: paths for an input or output, but only this machine's files")
    return LocalFile(location).location


def list_files(paths: Sequence[str], options: Mapping[str, str]) -> list[Listed]:
    """`paths` are Hadoop's globs, and the options' names are in lower case."""
    roots: dict[Path, None] = {}
    for path in paths:
        found = [match for each in _globs(local_path(path)) for match in glob.glob(each, include_hidden=True)]
        if not found:
            raise AnalysisException(f"[PATH_NOT_FOUND] Path does not exist: file:{local_path(path)}.")
        roots |= dict.fromkeys(map(Path, found))
    names = list(_globs(options.get("pathglobfilter", "*")))
    files = sorted({file for root in roots for file in _under(root) if any(fnmatchcase(file.name, n) for n in names)})
    if options.get("recursivefilelookup", "").lower() == "true":
        return [Listed(file, {}) for file in files]
    given = {root if root.is_dir() else root.parent for root in roots}
    bases = {Path(local_path(options["basepath"]))} if options.get("basepath") else given
    folders = {folder: _partitions(folder, bases) for folder in {file.parent for file in files}}
    if len(shapes := {(base, *values) for base, values in folders.values() if values}) > 1:
        raise DataError(f"The folders under {paths[0]} are not partitioned alike, or belong to several tables.")
    listed = (Listed(file, folders[file.parent][1]) for file in files)
    return [each for each in listed if (each.partitions if shapes else each.path.parent in given)]


def partition_types(files: Sequence[Listed]) -> dict[str, str]:
    def of(values: set[str]) -> str:
        return next(kind for kind, fits in _TYPES.items() if all(map(fits, values))) if values else "string"

    names = files[0].partitions if files else ()
    return {name: of({value for file in files if (value := file.partitions[name]) is not None}) for name in names}


def _globs(pattern: str) -> Iterator[str]:
    """Python's, which have no alternatives in braces and no backslash."""
    depth, bounds = 0, list[int]()
    for mark in re.finditer(r"\\.|[{},]", pattern):
        depth += mark[0] == "{"
        if depth == 1 and len(mark[0]) == 1:
            bounds.append(mark.start())
        if depth and mark[0] == "}" and not (depth := depth - 1):
            for start, end in pairwise(bounds):
                yield from _globs(pattern[: bounds[0]] + pattern[start + 1 : end] + pattern[bounds[-1] + 1 :])
            return
    yield re.sub(r"\\(.)|\[\^", lambda found: glob.escape(found[1]) if found[1] else "[!", pattern)


def _is_hidden(name: str) -> bool:
    return (name.startswith("_") and "=" not in name) or name.startswith(".") or name.endswith("._COPYING_")


def _under(root: Path) -> Iterable[Path]:
    def refuse(error: OSError) -> None:
        raise error

    if not root.is_dir():
        yield from [root] * (not _is_hidden(root.name))
        return
    for folder, inner, names in os.walk(root, onerror=refuse, followlinks=True):
        inner[:] = (name for name in inner if not _is_hidden(name))
        yield from (Path(folder, name) for name in names if not _is_hidden(name))


def _partitions(folder: Path, bases: set[Path]) -> tuple[Path, dict[str, str | None]]:
    """The table's folder, and the values of the partitions between it and this one."""
    values: dict[str, str | None] = {}
    while folder not in bases and folder != folder.parent:
        name, is_partition, value = (unquote(each, "latin-1") for each in folder.name.partition("="))
        if is_partition:
            values = {name: None if value == "__HIVE_DEFAULT_PARTITION__" else value} | values
        elif values:
            break
        folder = folder.parent
    return folder, values
