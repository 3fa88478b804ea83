"""Ten times the rows in a 2 GB heap, one core against two, and the limits.

python -m benchmarks.scale [large] [cores] [limits]
"""

import json
import sys
import threading
import time
import urllib.request
from contextlib import contextmanager, suppress
from functools import partial

import psutil

from benchmarks import queries
from benchmarks.harness import (
    BINARY,
    ROWS,
    THREE_SLICINGS,
    answers,
    assert_equal,
    heading,
    line,
    main_table,
    ours,
    session,
    table,
    timed,
    warm,
)
from spark_eval import DataError

DEFAULT = BINARY | {"segments": THREE_SLICINGS}


@contextmanager
def largest_worker():
    """Gives a list whose first entry becomes the most memory that any Python worker held, in MB."""
    peak, done = [0], threading.Event()

    def watch():
        while not done.wait(0.2):
            for child in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    if "python" in child.name():
                        peak[0] = max(peak[0], child.memory_info().rss >> 20)

    threading.Thread(target=watch, daemon=True).start()
    yield peak
    done.set()


def stages(spark):
    context = spark.sparkContext
    url = f"{context.uiWebUrl}/api/v1/applications/{context.applicationId}/stages?status=complete&details=true"
    with urllib.request.urlopen(url) as response:
        return json.load(response)


def default_time(spark):
    run = partial(ours, spark, main_table(spark), **DEFAULT)
    warm(run, 30)
    return timed(run)[0]


def large():
    spark = session()
    path, unit = table(spark, "large", {}, ROWS * 10), default_time(spark)
    earlier = {stage["stageId"] for stage in stages(spark)}
    with largest_worker() as peak:
        seconds, tables = timed(partial(ours, spark, path, **DEFAULT))
    own = [stage for stage in stages(spark) if stage["stageId"] not in earlier]
    spark.stop()
    run = queries.duck(path)
    assert_equal(
        answers(tables),
        queries.auc_answers(run, ["overall"]) | queries.aggregates(run, THREE_SLICINGS, queries.losses()),
    )
    tasks = [task["duration"] for stage in own for task in stage["tasks"].values()]
    heading(f"{ROWS * 10:,} rows, 2 GB heap", "Measured")
    line("Time", f"{seconds:.0f} s, {seconds / unit:.1f} times the {unit:.1f} s of {ROWS:,} rows")
    line("Largest Python worker", f"{peak[0]} MB")
    line("Largest task's share of all task time", f"{max(tasks) / sum(tasks):.1%}, of {len(tasks)} tasks")
    line("Shuffled per row", f"{sum(stage['shuffleWriteBytes'] for stage in own) / (ROWS * 10):.1f} bytes")


def cores():
    """The JVM and its workers are pinned, or one task slot would still use both cores."""
    me, times = psutil.Process(), {}
    allowed = me.cpu_affinity()
    for count in (1, 2):
        spark = session(cores=count)
        for process in (me, *me.children(recursive=True)):
            for thread in process.threads():
                with suppress(psutil.Error):
                    psutil.Process(thread.id).cpu_affinity(allowed[:count])
        times[count] = default_time(spark)
        spark.stop()
    heading("One core", "Two cores", "Speed-up")
    line(f"{times[1]:.1f} s", f"{times[2]:.1f} s", f"{times[1] / times[2]:.2f}")


def limits():
    spark = session()
    path = main_table(spark)
    heading(f"Refusal, {ROWS:,} rows, 2 GB heap", "Time")
    for title, settings in {
        "A continuous column as a segment": BINARY | {"segments": ["actual"]},
        "A continuous column as classes": {"task": "multiclass", "label": "actual", "prediction": "forecast"},
        "A continuous column as a binary label": BINARY | {"label": "actual"},
    }.items():
        started = time.perf_counter()
        try:
            ours(spark, path, **settings)
        except DataError:
            line(title, f"{time.perf_counter() - started:.1f} s")
        else:
            raise AssertionError(f"not refused: {title}")
    spark.stop()


if __name__ == "__main__":
    for part in sys.argv[1:] or ("large", "cores", "limits"):
        {"large": large, "cores": cores, "limits": limits}[part]()
