"""Text and CSV files as Spark reads them. Sail's reader takes no title, ragged row or other encoding."""

import bz2
import gzip
import re
from collections.abc import Iterator, Mapping
from itertools import islice, zip_longest
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

_BATCH_ROWS = 65_536
_QUOTED_NOTHING = "\0"  # is empty text, unless that is the `nullValue`
_BLANKS = "".join(map(chr, range(33)))


def opened(path: Path, mode: str = "rb", **options: Any) -> IO[Any]:
    return {".gz": gzip.open, ".bz2": bz2.open}.get(path.suffix, open)(path, mode, **options)  # type: ignore[operator]


def as_text(path: Path, options: Mapping[str, str], errors: str = "replace") -> IO[str]:
    encoding = options.get("encoding") or options.get("charset") or "utf-8"
    return opened(path, "rt", encoding=re.sub("(?i)^utf-?8$", "utf-8-sig", encoding), errors=errors)


def in_batches(items: Iterator[Any]) -> Iterator[list[Any]]:
    return iter(lambda: list(islice(items, _BATCH_ROWS)), [])


def lines(path: Path) -> Iterator[list[pa.Array]]:
    """The lines, and whether each has bytes that are not UTF-8."""
    with as_text(path, {}, "surrogateescape") as file:
        for batch in in_batches(file):
            try:
                values, garbled = pa.array(batch, pa.string()), pa.repeat(False, len(batch))
            except UnicodeEncodeError:
                mended = [line.encode(errors="surrogateescape").decode(errors="replace") for line in batch]
                values, garbled = pa.array(mended), pa.array(list(map(str.__ne__, mended, batch, strict=True)))
            yield [pc.utf8_rtrim(values, "\r\n"), garbled]


def csv_columns(path: Path, options: Mapping[str, str], width: int) -> Iterator[list[pa.Array]]:
    """As text. A short row is filled with nulls, and a long one is cut."""
    gaps = pa.array(["", options.get("nullvalue") or _QUOTED_NOTHING])
    with as_text(path, options) as file:
        for rows in in_batches(_Splitter(options).rows(file)):
            columns = [pa.array(values, pa.string()) for values in islice(zip_longest(*rows), width)]
            columns = [pc.if_else(pc.is_in(values, gaps), None, values) for values in columns]
            columns = [pc.if_else(pc.equal(values, _QUOTED_NOTHING), "", values) for values in columns]
            yield columns + [pa.nulls(len(rows), pa.string())] * (width - len(columns))


class _Splitter:
    """Python's `csv` would drop a stray quote, and take a backslash for an escape outside quotes too."""

    def __init__(self, options: Mapping[str, str]) -> None:
        self._separator, self._quote = options["sep"], options.get("quote", '"') or "\0"
        self._comment, self._multiline = options.get("comment"), options.get("multiline", "").lower() == "true"
        separator, quote, escape = map(re.escape, (self._separator, self._quote, options["escape"]))
        self._escaped = re.compile(f"{escape}([{quote}{escape}])")
        blank = f"(?:(?!{separator})[\\0- ])*"
        inside, rest = (
            f"(?:[^{quote}{escape}]|{escape}[{quote}{escape}]|(?!{quote}){escape})*+",
            f"(?:(?!{separator}).)*",
        )
        # In quotes; in quotes that are never closed; or else as it stands, with any stray quote.
        value = f"{quote}({inside}){quote}{blank}|{quote}({inside})\\Z()|((?:{quote}{inside})?{rest})"
        self._value = re.compile(f"(?s)(?:\\A|{separator}){blank}(?:{value})(?={separator}|\\Z)")

    def rows(self, lines: Iterator[str]) -> Iterator[list[str]]:
        for line in lines:
            if self._comment and line.startswith(self._comment):
                continue
            if self._quote not in line:
                yield [value.strip(_BLANKS) for value in line.split(self._separator)]
                continue
            values, is_open = self._split(line if self._multiline else line.rstrip("\r\n"))
            while is_open and self._multiline and (more := self._through_a_quote(lines)):
                values, is_open = self._split(line := line + more)
            yield values

    def _split(self, record: str) -> tuple[list[str], bool]:
        found = list(self._value.finditer(record))
        return [
            each[4].strip(_BLANKS)
            if each[4] is not None
            else self._escaped.sub(r"\1", each[1] or each[2] or _QUOTED_NOTHING)
            for each in found
        ], found[-1][3] is not None

    def _through_a_quote(self, lines: Iterator[str]) -> str:
        taken = []
        for line in lines:
            taken.append(line)
            if self._quote in line:
                break
        return "".join(taken)
