"""The sort's sizes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SortSizes:
    samples_per_range: int = 64
    cut_samples: int = 200_000  # where they close ranges; a decile's bracket is then 1% of the rows
    deviations: float = 4.2  # a bracket's reach, which misses one cut in 40,000
    riding_cells: int = 1 << 17  # riders' segments times ranges; each adds to the contexts and the records
    range_rows: int = 1 << 18  # sorts within the CPU's cache
    range_segments: int = 4_096
    most_ranges: int = 2_048  # per slicing; past it ranges grow, up to task_rows, so that blocks stay large
    task_rows: int = 1 << 22  # of one number each; a task takes fewer wide rows
    pack_rows: int = 1 << 20
    held_bytes: int = 1 << 28  # of a task's blocks; the rest goes to a temporary file

    def rows_per_range(self, rows: int) -> int:
        return min(max(self.range_rows, rows // self.most_ranges), self.task_rows)
