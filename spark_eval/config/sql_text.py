"""The parts of a user's SQL that a config must know without Spark: its parameters, and its strings and comments."""

import re
from collections.abc import Callable, Iterator

_TOKEN = re.compile(
    r"""(?P<quoted>(?<!\w)[rR](?:'[^']*'|"[^"]*")|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|--[^\n]*|/\*(?!\+).*?\*/|['"].*)"""
    r"""|`[^`]*`|/\*.*?\*/|(?<![\w:`)\]]):(?P<parameter>[A-Za-z_]\w*)""",
    re.DOTALL,
)


def sql_parameters(sql: str) -> list[str]:
    return [found["parameter"] for found in _TOKEN.finditer(sql) if found["parameter"]]


def free_text(sql: str) -> Iterator[re.Match[str]]:
    """Strings and comments, with their delimiters."""
    return (found for found in _TOKEN.finditer(sql) if found["quoted"])


def rename_parameters(sql: str, rename: Callable[[str], str]) -> str:
    return _TOKEN.sub(lambda found: f":{rename(found['parameter'])}" if found["parameter"] else found[0], sql)
