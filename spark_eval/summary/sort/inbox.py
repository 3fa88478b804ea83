"""The blocks that a task has been sent. A task of Sail's gets a whole core's share, so they may go on to a disk."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import pairwise
from tempfile import TemporaryFile
from typing import IO

import numpy as np
import pyarrow as pa

Cells = dict[str, list[memoryview]]  # of one range's blocks, by column


class Inbox:
    def __init__(self, columns: Sequence[str], most_bytes: int, until: ExitStack) -> None:
        self._columns, self._room, self._until = columns, most_bytes, until
        self._files: list[IO[bytes]] = []  # one, from when it is needed
        self._lanes: dict[int, int] = {}  # by range, as the next two
        self._held: dict[int, Cells] = defaultdict(lambda: defaultdict(list))
        self._spilled: dict[int, list[tuple[str, int, int]]] = defaultdict(list)

    def add(self, blocks: pa.RecordBatch) -> None:
        ranges = blocks["range"].to_pylist()
        self._lanes.update(zip(ranges, blocks["lane"].to_pylist(), strict=True))
        self._room -= blocks.nbytes
        if self._room < 0 and not self._files:
            self._files.append(self._until.enter_context(TemporaryFile()))  # noqa: SIM115
        for name in self._columns:
            for number, cell in zip(ranges, _cells(blocks[name]), strict=True):
                if cell is not None and self._files:
                    self._spilled[number].append((name, self._files[0].tell(), self._files[0].write(cell)))
                elif cell is not None:
                    self._held[number][name].append(cell)

    def __iter__(self) -> Iterator[tuple[int, int, Cells]]:
        """Each range, with its lane and its blocks."""
        for number, lane in sorted(self._lanes.items()):
            cells = self._held.pop(number, None) or defaultdict(list)
            for name, start, length in self._spilled.pop(number, ()):
                self._files[0].seek(start)
                cells[name].append(memoryview(self._files[0].read(length)))
            yield number, lane, cells


def _cells(column: pa.Array) -> list[memoryview | None]:
    """The values of a binary column, without a copy."""
    _, positions, data = column.buffers()
    bounds = np.frombuffer(positions, "i8" if pa.types.is_large_binary(column.type) else "i4")[column.offset :]
    content, spans = memoryview(data or b""), pairwise(bounds[: len(column) + 1].tolist())
    return [content[a:b] if valid else None for (a, b), valid in zip(spans, column.is_valid().to_pylist(), strict=True)]
