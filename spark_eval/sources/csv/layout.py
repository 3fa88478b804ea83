"""The shape of a CSV file, from its first lines: the separator, the header, and what stands above it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from spark_eval.errors import DataError
from spark_eval.sources.columns import match_name


@dataclass(frozen=True)
class Layout:
    separator: str
    escape: str
    names: tuple[str, ...]
    skip: int  # records that are not data: any title, then the header
    rows: list[list[str]] = field(compare=False)  # the first records of data


def find_layout(head: str, file: str, options: Mapping[str, str], wanted: Collection[str]) -> Layout:
    """`wanted` are names that the header is likely to hold."""
    given = options.get("sep") or options.get("delimiter")
    # Spreadsheets double a quote, and Spark puts a backslash before it.
    escape = options.get("escape") or ("\\" if re.search(r'\\"[^,;\t|\r\n"]', head) else '"')
    if comment := options.get("comment"):
        head = re.sub(f"(?m)^{re.escape(comment)}.*", "", head)
    best: tuple[tuple[int, bool, float], Layout] | None = None
    for separator in [given.replace("\\t", "\t")] if given else ",;\t|":
        rows = _records(head, separator, options.get("quote", '"'), escape)
        if not rows:
            raise DataError(f"{file} is empty.")
        width, agreeing = Counter(map(len, rows)).most_common(1)[0]
        named = [sum(bool(match_name(name, row)) for name in wanted) for row in rows[:50]]
        full = (i for i, row in enumerate(rows[:50]) if len(row) >= width and all(row[1:width]))
        at = named.index(max(named)) if max(named) else next(full, 0)
        if options.get("header", "").lower() == "false":
            layout = Layout(separator, escape, tuple(f"_c{i}" for i in range(width)), 0, rows)
        else:
            names = tuple(name or f"_c{i}" for i, name in enumerate(rows[at]))
            layout = Layout(separator, escape, names, at + 1, rows[at + 1 :])
        score = (max(named), width > 1, agreeing / len(rows))
        if best is None or score > best[0]:
            best = score, layout
    assert best
    return best[1]


def _records(head: str, separator: str, quote: str, escape: str) -> list[list[str]]:
    """Those that hold anything."""
    lines = io.StringIO(head.replace(separator, "\x1f").replace("\0", ""), newline=None)
    escaping = {} if escape == quote else {"escapechar": escape}
    reader = csv.reader(lines, delimiter="\x1f", quotechar=quote or "\x1e", skipinitialspace=True, **escaping)  # type: ignore[arg-type]
    rows = []
    try:
        for row in reader:
            rows.append([value.replace("\x1f", separator).strip() for value in row])
    except csv.Error:  # the head ends inside a long quoted value
        pass
    return [row for row in rows if any(row)]
