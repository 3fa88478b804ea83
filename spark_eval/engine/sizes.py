"""Sizes that trade speed against memory. None of them changes a result."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Sizes:
    driver_rows: int = 100_000  # a table this small is its own sample, and is ranked on the driver
    driver_segments: int = 1_000  # up to this many (times models) are finished on the driver
    driver_cells: int = 200_000  # ... if their sums have at most this many rows
    sample_rows: tuple[int, int] = (20_000, 500_000)
    samples_per_range: int = 64
    cut_samples: int = 200_000  # where they close ranges; a decile's bracket is then 1% of the rows
    deviations: float = 4.2  # a bracket's reach, which misses one cut in 40,000
    riding_cells: int = 1 << 17  # riders' segments times ranges; each adds to the contexts and the records
    range_rows: int = 1 << 18  # sorts within the CPU's cache
    range_segments: int = 4_096
    most_ranges: int = 2_048  # per slicing; past it ranges grow, up to task_rows, so that blocks stay large
    task_rows: int = 1 << 22  # of one number each; a task takes fewer wide rows
    pack_rows: int = 1 << 20
    part_segments: int = 10_000
    crossing_groups: int = 30_000  # Spark's fast aggregation map holds 65,536 groups

    def rows_per_range(self, rows: int) -> int:
        return min(max(self.range_rows, rows // self.most_ranges), self.task_rows)


SIZES = Sizes()
