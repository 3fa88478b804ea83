"""On Sail: beside the single-machine peers, from a cold start, and the memory of ten times the rows.

python -m benchmarks.sail [peers] [cold] [large]

It needs the extra [sail], and Java for the tables and the bare job.
"""

import os
import resource
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from pyspark.sql import SparkSession

from benchmarks import job, peers, queries
from benchmarks.harness import (
    BINARY,
    DATA,
    ROWS,
    THREE_SLICINGS,
    answers,
    assert_equal,
    heading,
    in_turns,
    line,
    main_table,
    ours,
    session,
    table,
    timed,
)


def tables():
    """Sail repeats its seeded random numbers."""
    spark = session()
    for rows in (10_000, ROWS // 50, ROWS):
        main_table(spark, rows)
    table(spark, "large", {}, ROWS * 10)


@contextmanager
def users_own():
    """A session that the user has started, with its default settings."""
    from pysail.spark import SparkConnectServer

    os.environ["RUST_LOG"] = "off"
    (server := SparkConnectServer()).start()
    spark = SparkSession.builder.remote(f"sc://127.0.0.1:{server.listening_address[1]}").getOrCreate()
    yield spark
    spark.stop()
    server.stop()


def beside_peers():
    with users_own() as spark:
        peers.main(["Pearson DuckDB", "slicings DuckDB, no", "`ntile`", "rapidstats", "Polars"], spark)


def cold():
    heading("From a cold start, on Sail", "Ours", "Bare job on the JVM", "Ratio")
    with TemporaryDirectory() as temporary:
        for rows in (10_000, ROWS):
            folder, path = Path(temporary), str(DATA / f"main-{rows}")
            gates = [{"metric": "auc", "min": 0.6, "segment_by": "day"}]
            file = job.config(folder, path, gates=gates, output={"path": f"out{rows}"}, report="report.html")
            run = job.command(folder, "spark-eval", "run", file, "--engine", "sail")
            (seconds, _), (unit, _) = in_turns(run, job.command(folder, "python", "-c", job.BARE, path), seconds=90)
            job.compare(f"`spark-eval run`, {rows:,} rows", seconds, unit)


def large():
    path = str(DATA / f"large-{ROWS * 10}")
    with users_own() as spark:
        seconds, found = timed(partial(ours, spark, path, **BINARY, segments=THREE_SLICINGS))
    heading(f"On Sail, {ROWS * 10:,} rows", "Measured")
    line("Time", f"{seconds:.0f} s")
    line("Most memory", f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GB")
    assert_equal(answers(found), queries.auc_answers(queries.duck(path), ["overall"]))


if __name__ == "__main__":
    parts = {"tables": tables, "peers": beside_peers, "cold": cold, "large": large}
    if sys.argv[1:2] == ["--only"]:
        parts[sys.argv[2]]()
    else:  # each needs a process of its own
        for part in ["tables", *(sys.argv[1:] or list(parts)[1:])]:
            subprocess.run([sys.executable, "-m", "benchmarks.sail", "--only", part], check=True)
