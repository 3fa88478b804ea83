"""The errors that users are meant to see, and the exit codes."""

from collections.abc import Iterable
from difflib import get_close_matches
from enum import IntEnum


class ExitCode(IntEnum):
    PASSED = 0
    BROKE = 1
    CONFIG = 2
    GATE = 3
    DATA = 4


class ConfigError(ValueError):
    """The config or the command line is wrong; an unknown column is included."""


class DataError(ValueError):
    """The data cannot be evaluated."""

    from_spark = False  # whether the message is Spark's, and so may quote the user's SQL


class SetupError(RuntimeError):
    """The machine lacks something."""


def suggest(name: str, choices: Iterable[str]) -> str:
    """The nearest valid name, or else the valid names, as the end of a message."""
    by_lower = {choice.lower(): choice for choice in choices}
    if nearest := get_close_matches(name.lower(), by_lower, n=1):
        return f"Did you mean {by_lower[nearest[0]]!r}?"
    if not by_lower:
        return "There is none."
    return f"Choose from: {listing(by_lower.values(), 30)}."


def first_line(error: Exception) -> str:
    """Past the line with which Py4J introduces Java's error."""
    lines = (line.removeprefix(": ") for line in str(error).splitlines() if not line.startswith("An error occurred"))
    return next(lines, type(error).__name__)[:500]


def listing(values: Iterable[object], most: int = 10) -> str:
    items = [repr(value) for value in values]
    return ", ".join(items[:most]) + (", ..." if len(items) > most else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
