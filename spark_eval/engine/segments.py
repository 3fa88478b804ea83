"""Slicings as SQL over the segment keys k0, k1, ... of the prepared rows. Slicing 0 is the overall one."""

from collections.abc import Sequence

from spark_eval.engine.platform import text
from spark_eval.engine.sample import Sample


def json_object(names: Sequence[str], values: Sequence[str]) -> str:
    entries = ", ".join(f"{text(name)}, CAST({sql} AS STRING)" for name, sql in zip(names, values, strict=True))
    return f"to_json(map({entries}))" if entries else "'{}'"


class Slicings:
    def __init__(self, slicings: Sequence[Sequence[str]]) -> None:
        self.names = [tuple(names) for names in ((), *slicings)]
        self.columns = list(dict.fromkeys(name for names in self.names for name in names))
        self.keys = [tuple(f"k{self.columns.index(name)}" for name in names) for names in self.names]
        self.all_keys = [f"k{i}" for i in range(len(self.columns))]

    def __len__(self) -> int:
        return len(self.names)

    def label(self, slicing: int) -> str:
        return ",".join(self.names[slicing]) or "overall"

    def id(self, slicing: int) -> str:
        """A 64-bit id, so that Python never handles the keys."""
        keys = self.keys[slicing]
        # The hash skips nulls, which would confuse (null, x) with (x, null).
        nulls = [f"isnull({key})" for key in keys[:-1]]
        return f"xxhash64({', '.join([str(slicing), *nulls, *keys])})" if keys else "0L"

    def json(self, slicing: int) -> str:
        return json_object(self.names[slicing], self.keys[slicing])

    def crossings(self, sample: Sample | None, most: float) -> list[list[int]]:
        """Sets of slicings to aggregate by together. Each set scans the rows once; its slicings are rolled up from it.

        Slicings are crossed while that gives few groups, or hardly more than the finest of them has anyway.
        """
        if sample is None or len(self) == 1:
            return [list(range(len(self)))]

        def groups(slicings: list[int]) -> float:
            return sample.distinct([self.id(i) for i in slicings])

        size = {i: groups([i]) for i in range(1, len(self))}
        sets: list[list[int]] = []
        for slicing in sorted(size, key=size.__getitem__, reverse=True):
            fits = (each for each in sets if groups([*each, slicing]) <= max(most, 1.2 * size[each[0]]))
            if joined := next(fits, None):
                joined.append(slicing)
            else:
                sets.append([slicing])
        sets[-1].append(0)
        return sets
