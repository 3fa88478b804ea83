"""Columns as NumPy arrays: sorting, several times faster than `np.argsort`, and runs of equal values."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Records = dict[str, Array]  # columns of equal length


def where(records: Records, wanted: Array) -> Records:
    return {name: values[wanted] for name, values in records.items()}


def concatenate(parts: Sequence[Records]) -> Records:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def by_kind(pieces: Iterable[tuple[str, Records]]) -> dict[str, Records]:
    found: dict[str, list[Records]] = {}
    for kind, records in pieces:
        found.setdefault(kind, []).append(records)
    return {kind: concatenate(each) for kind, each in found.items()}


def sort(keys: Array) -> tuple[Array, Array]:
    """The order that sorts finite doubles, and the sorted doubles.

    NumPy sorts values much faster than it sorts indices. So the leading bits of each key and its index share one
    word, and only the keys that those bits cannot tell apart are sorted again.
    """
    index_bits = max(len(keys) - 1, 1).bit_length()
    bits = keys.view(np.int64)
    ordered = bits >> 63
    ordered &= 0x7FFF_FFFF_FFFF_FFFF
    ordered ^= bits
    lowest = ordered.min()
    dropped = max((int(ordered.max()) - int(lowest)).bit_length() + index_bits - 61, 0)
    ordered -= lowest
    words = ordered.view(np.uint64)
    words >>= np.uint64(dropped)
    ordered <<= index_bits
    ordered |= np.arange(1 << 62, (1 << 62) + len(keys))  # bit 62 makes every word an ordinary double
    ordered.view(np.float64).sort()
    order = ordered & ((1 << index_bits) - 1)
    result = keys.take(order)

    wrong = np.flatnonzero(result[1:] < result[:-1])
    if len(wrong):
        leading = ordered[wrong] >> index_bits
        leading = leading[changes(leading)]
        starts = np.searchsorted(ordered, leading << index_bits)
        at = spans(starts, np.searchsorted(ordered, (leading + 1) << index_bits) - starts)
        again = at[np.argsort(result[at])]
        order[at], result[at] = order[again], result[again]
    return order, result


def group(codes: Array, count: int) -> Array:
    """The stable order of codes below `count`."""
    if count <= 1 << 16:
        return np.argsort(codes.astype(np.min_scalar_type(count - 1), copy=False), kind="stable")  # a radix sort
    return np.sort(codes.astype(np.int64) << 32 | np.arange(len(codes))) & 0xFFFF_FFFF


def grouped(codes: Array, count: int) -> tuple[Array, Array]:
    """That order, and how often each code occurs."""
    order = group(codes, count)
    if count > 256:
        return order, np.bincount(codes, minlength=count)
    return order, np.diff(np.searchsorted(codes, np.arange(count, dtype=codes.dtype), sorter=order), append=len(codes))


def changes(values: Array) -> Array:
    """True where a run of equal values starts."""
    starts = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=starts[1:])
    return starts


def offsets(lengths: Array) -> Array:
    return np.concatenate([[0], np.cumsum(lengths)])


def spans(starts: Array, lengths: Array) -> Array:
    """All the indices of several slices."""
    return np.repeat(starts - offsets(lengths)[:-1], lengths) + np.arange(lengths.sum())


def between(values: Array, bounds: Array) -> Array:
    """The sums between rising bounds. Unlike differences of a running sum, a huge value spoils no other slice."""
    sums = np.zeros(len(bounds) - 1)
    filled = bounds[1:] > bounds[:-1]
    if filled.any():
        sums[filled] = np.add.reduceat(values[: bounds[-1]], bounds[:-1][filled], dtype=float)
    return sums
