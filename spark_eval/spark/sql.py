"""Values as SQL text."""

from collections.abc import Sequence

INFINITY = "CAST('Infinity' AS DOUBLE)"


def text(value: str) -> str:
    """SQL for a string. Hex, so that no quote, backslash or ${...} in it can be read as SQL."""
    return f"CAST(X'{value.encode().hex()}' AS STRING)"


def number(value: float) -> str:
    return f"({float(value)!r}D)"


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def pick(index: str, options: Sequence[str]) -> str:
    """The option that a column of numbers from 0 names."""
    numbers: dict[str, list[str]] = {}
    for i, sql in enumerate(options):
        numbers.setdefault(sql, []).append(str(i))
    if len(numbers) == 1:
        return options[0]
    cases = (f"WHEN {index} IN ({', '.join(found)}) THEN {sql}" for sql, found in numbers.items())
    return f"CASE {' '.join(cases)} END"
