"""Values as SQL text."""

from collections.abc import Mapping, Sequence

INFINITY = "CAST('Infinity' AS DOUBLE)"
# For regular expressions. Java's \s* and \h, which Sail lacks or takes to mean more.
BLANKS = "[ \t\n\v\f\r]*"
SPACES = " \t\u00a0\u1680\u180e\u2000-\u200a\u202f\u205f\u3000"


def text(value: str) -> str:
    """SQL for a string. Hex, so that no quote, backslash or ${...} in it can be read as SQL."""
    return f"CAST(X'{value.encode().hex()}' AS STRING)"


def number(value: float) -> str:
    return f"({float(value)!r}D)"


def float_text(sql: str) -> str:
    """SQL for a float or double as Java writes it, such as 1.0E7. Sail's cast has the same digits in another form."""
    cast = f"CAST({sql} AS STRING)"
    mantissa = f"substring_index(ltrim('-', upper({cast})), 'E', 1)"
    digits = f"replace({mantissa}, '.', '')"
    places = f"length(substring_index({mantissa}, '.', 1)) - length({digits}) + length(ltrim('0', {digits})) - 1"
    exponent = f"{places} + coalesce(try_cast(regexp_extract({cast}, '[eE](.*)', 1) AS INT), 0)"
    scientific = f"regexp_replace(rtrim('0', ltrim('0', {digits})), '^(.)', '$1.')"
    scientific = f"concat(IF({sql} < 0, '-', ''), regexp_replace({scientific}, '[.]$', '.0'), 'E', string({exponent}))"
    return (
        f"CASE WHEN {sql} = 0 OR isnan({sql}) OR (abs({sql}) >= 0.001D AND abs({sql}) < 1e7D) THEN {cast} "
        f"WHEN abs({sql}) = {INFINITY} THEN IF({sql} < 0, '-Infinity', 'Infinity') ELSE {scientific} END"
    )


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def lookup(key: str, values: Mapping[str, str]) -> str:
    """The SQL that a column of text names; else null."""
    pairs = ", ".join(f"{text(name)}, {sql}" for name, sql in values.items())
    return f"try_element_at(map({pairs}), {key})" if values else "NULL"


def pick(index: str, options: Sequence[str]) -> str:
    """The option that a column of numbers from 0 names."""
    numbers: dict[str, list[str]] = {}
    for i, sql in enumerate(options):
        numbers.setdefault(sql, []).append(str(i))
    if len(numbers) == 1:
        return options[0]
    cases = (f"WHEN {index} IN ({', '.join(found)}) THEN {sql}" for sql, found in numbers.items())
    return f"CASE {' '.join(cases)} END"
