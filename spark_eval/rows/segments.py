"""Slicings as SQL over the segment keys k0, k1, ... of the prepared rows. Slicing 0 is the overall one.

With periods, `day` is one more key of every slicing, though no part of a segment's JSON.
"""

from collections.abc import Sequence

from pyspark.sql import SparkSession

from spark_eval.spark.engines import hash64
from spark_eval.spark.sql import text


def json_object(names: Sequence[str], values: Sequence[str]) -> str:
    entries = ", ".join(f"{text(name)}, CAST({sql} AS STRING)" for name, sql in zip(names, values, strict=True))
    return f"to_json(map({entries}))" if entries else "'{}'"


def in_capitals(json: str) -> str:
    """SQL for JSON that escapes control characters as Spark does, such as \\u001B. Sail writes small letters."""
    backslash = text("\\" * 2)
    sql = f"replace({json}, {backslash}, char(1))"
    for code in (0x0B, 0x0E, 0x0F, *range(0x1A, 0x20)):
        small, capital = (text(f"\\u{code:04{case}}") for case in "xX")
        sql = f"replace({sql}, {small}, {capital})"
    return f"replace({sql}, char(1), {backslash})"


class Slicings:
    def __init__(self, slicings: Sequence[Sequence[str]], spark: SparkSession, by_day: bool = False) -> None:
        self._spark, self.by_day = spark, by_day
        self.names = [tuple(names) for names in ((), *slicings)]
        self.columns = list(dict.fromkeys(name for names in self.names for name in names))
        self.key_of = {name: f"k{i}" for i, name in enumerate(self.columns)}
        self.keys = [(*["day"] * by_day, *(self.key_of[name] for name in names)) for names in self.names]
        self.all_keys = [*["day"] * by_day, *self.key_of.values()]
        self.keyed = [i for i, keys in enumerate(self.keys) if keys]  # those that part the rows
        self.run = "coalesce(string(day), '')" if by_day else "''"  # SQL; empty where the row's day names no run

    def __len__(self) -> int:
        return len(self.names)

    def label(self, slicing: int) -> str:
        return ",".join(self.names[slicing]) or "overall"

    def id(self, slicing: int, low_half: bool = False) -> str:
        """A 64-bit id, so that Python never handles the keys."""
        keys = self.keys[slicing]
        # The hash skips nulls, which would confuse (null, x) with (x, null).
        nulls = [f"isnull({key})" for key in keys[:-1]]
        return hash64(self._spark, slicing, [*nulls, *keys], low_half) if keys else "0L"

    def json(self, slicing: int) -> str:
        return json_object(self.names[slicing], self.keys[slicing][self.by_day :])
