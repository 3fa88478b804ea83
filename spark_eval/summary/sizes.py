"""Sizes that trade speed against memory. None of them changes a result."""

from dataclasses import dataclass, field

from spark_eval.summary.sort.sizes import SortSizes


@dataclass(frozen=True)
class Sizes:
    driver_rows: int = 100_000  # a table this small is its own sample, and is ranked on the driver
    driver_segments: int = 1_000  # up to this many are finished on the driver
    driver_load: int = 3_000  # ... if there are at most this many, counted once per model
    driver_cells: int = 200_000  # ... and their sums have at most this many rows
    segment_blocks: int = 250  # of a sketch, which count as one segment more
    driver_blocks: int = 2_000_000  # up to this many, in all, are merged on the driver
    task_spans: int = 64  # a task merges one segment for up to this many windows
    sample_rows: tuple[int, int] = (20_000, 500_000)
    part_segments: int = 10_000
    crossing_groups: int = 30_000  # Spark's fast aggregation map holds 65,536 groups
    sort: SortSizes = field(default_factory=SortSizes)


SIZES = Sizes()
