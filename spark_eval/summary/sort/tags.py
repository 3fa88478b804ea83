"""A row's segments in all small slicings, as one integer. Spark hands columns to Python at a cost per column."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from spark_eval.arrays import Array


@dataclass(frozen=True, eq=False)
class Field:
    """One slicing's part of the tag: a run of bits, in the lower half, in which all its segments' ids differ."""

    ids: Array
    shift: int
    bits: int
    offset: int  # in the tag

    def sql(self, segment_id: str) -> str:
        return f"shiftleft(shiftright({segment_id}, {self.shift}) & {(1 << self.bits) - 1}, {self.offset})"

    def codes(self, tags: Array) -> Array:
        """By row, an index into `ids`."""
        mask = (1 << self.bits) - 1
        table = np.zeros(mask + 1, np.min_scalar_type(len(self.ids) - 1))
        table[self.ids >> self.shift & mask] = np.arange(len(self.ids))
        return table.take(tags >> self.offset & mask)


@dataclass(frozen=True)
class Tag:
    fields: dict[int, Field]  # by slicing

    @classmethod
    def of(cls, ids: Mapping[int, Array]) -> Tag:
        """A field for as many of these slicings as fit, the smallest first."""
        fields, offset = {}, 0
        for slicing in sorted(ids, key=lambda i: len(ids[i])):
            for bits in range((len(ids[slicing]) - 1).bit_length(), min(63 - offset, 20) + 1):
                runs = np.sort(ids[slicing] >> np.arange(33 - bits)[:, None] & (1 << bits) - 1)
                if len(shifts := np.flatnonzero(np.diff(runs).all(axis=1))):
                    fields[slicing] = Field(ids[slicing], int(shifts[0]), bits, offset)
                    offset += bits
                    break
        return cls(fields)

    @property
    def size(self) -> int:
        """In bytes, with the sign bit left clear."""
        return next(size for size in (1, 2, 4, 8) if sum(field.bits for field in self.fields.values()) < 8 * size)

    def sql(self, segment_ids: Mapping[int, str]) -> str:
        kind = {1: "TINYINT", 2: "SMALLINT", 4: "INT", 8: "BIGINT"}[self.size]
        return f"CAST({' | '.join(field.sql(segment_ids[i]) for i, field in self.fields.items())} AS {kind})"
