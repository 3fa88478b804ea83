"""Periods and windows: whole jobs from a cold start, with a gate, stored, and with a report.

python -m benchmarks.periods [jvm|sail]
"""

import json
import shutil
import sys
import time
from pathlib import Path
from subprocess import DEVNULL, Popen
from tempfile import TemporaryDirectory

import duckdb
import psutil

from benchmarks.harness import COLUMNS, DATA, ROWS, heading, in_turns, line, session
from benchmarks.job import SHELL, command, compare, config, until_archived

WINDOWS = {"period": "day", "windows": ["7d", "28d"]}
NIGHT = "2026-12-31"


def by_day(days, rows=ROWS, last=NIGHT):
    """The main table's columns with a second slicing, in a partition for each day."""
    path = DATA / f"days-{days}-{rows}-{last}"
    if not (path / "_SUCCESS").exists():
        spark = session()
        day = f"date_sub(DATE'{last}', int(id * {days} DIV {rows})) AS day"
        seeds = spark.range(0, rows, 1, 10).selectExpr(day, "randn(200) AS z", "rand(300) AS luck")
        columns = COLUMNS | {"channel": "int(rand(700) * 4)"}
        frame = seeds.selectExpr("day", *(f"{sql} AS {name}" for name, sql in columns.items()))
        frame.write.mode("overwrite").partitionBy("day").parquet(str(path))
        spark.stop()
    return str(path)


class Job:
    """Each call starts from the same stored results, and notes the peak memory of the driver's Python."""

    def __init__(self, folder, stem, engine, path, beside=None, **more):
        self.output, self.beside, self.peak = folder / stem, beside, 0
        gates = [{"metric": "auc", "max_drop": 0.1}]
        settings = {"segments": ["segment", "channel"], "gates": gates, "report": folder / "report.html"} | more
        file = config(folder, path, stem, output={"path": self.output}, **settings)
        self.words = ["spark-eval", "run", file, "--engine", engine]

    def __call__(self):
        shutil.rmtree(self.output, ignore_errors=True)
        if self.beside:
            shutil.copytree(self.beside.output, self.output)
        environment, started = SHELL | {"XDG_CACHE_HOME": str(DATA / "cache")}, time.perf_counter()
        with Popen(self.words, stdout=DEVNULL, stderr=DEVNULL, env=environment) as process:
            while process.poll() is None:
                self.peak = max(self.peak, psutil.Process(process.pid).memory_info().rss)
                time.sleep(0.05)
        assert process.returncode == 0, self.words
        self.seconds = [*getattr(self, "seconds", ()), time.perf_counter() - started]

    @property
    def median(self):
        return sorted(self.seconds)[(len(self.seconds) - 1) // 2]

    def stored(self, name, run):
        files = f"{self.output}/metrics/name={name}/run={run}/*.parquet"
        query = f"SELECT metric, value FROM read_parquet('{files}', hive_partitioning = false) WHERE segment = '{{}}'"
        return dict(duckdb.sql(query).fetchall())


def exact_auc(path, first):
    ranks = "rank() OVER (ORDER BY score) + (count(*) OVER (PARTITION BY score) - 1) / 2"
    rows = f"SELECT label, {ranks} AS place FROM read_parquet('{path}/*/*.parquet') WHERE day >= '{first}'"
    wins = "sum(place * label) - sum(label) * (sum(label) + 1) / 2"
    return duckdb.sql(f"SELECT ({wins}) / sum(label) / sum(1 - label) FROM ({rows})").fetchall()[0][0]


def main(folder, engine):
    month, year, night = by_day(30), by_day(365), by_day(1, last="2027-01-01")
    if engine == "jvm":
        until_archived(command(folder, "spark-eval", "run", config(folder, by_day(2, 10_000), segments=[])))
    one = Job(folder, "one", engine, month)
    daily, windowed = (
        Job(folder, "daily", engine, month, period="day"),
        Job(folder, "windowed", engine, month, **WINDOWS),
    )
    plain_night = Job(folder, "plain", engine, night, daily, period="day")
    windowed_night = Job(folder, "night", engine, night, windowed, **WINDOWS)
    long = Job(folder, "long", engine, year, period="day")
    in_turns(one, daily, windowed, plain_night, windowed_night, long, seconds=100)

    window = windowed.stored("bench%2F28d", NIGHT)
    miss = abs(window["auc"] - exact_auc(month, "2026-12-04"))
    assert miss <= window["auc_bound"] <= 0.0005
    for job, path in ((daily, month), (long, year)):
        assert abs(job.stored("bench", NIGHT)["auc"] - exact_auc(path, NIGHT)) < 1e-9

    heading(f"{ROWS:,} rows on {engine}", "Time", "Beside", "Ratio")
    compare("30 periods, beside one run on the same rows", daily.median, one.median)
    compare("The same with `windows: [7d, 28d]`", windowed.median, one.median)
    compare("One night with those windows, beside that night without", windowed_night.median, plain_night.median)
    compare("365 periods, beside 30", long.median, daily.median)
    line(
        "The driver's peak memory in Python",
        *(f"{job.peak / 1e6:.0f} MB" for job in (long, daily)),
        f"{long.peak / daily.peak:.2f}",
    )
    summary = sum(file.stat().st_size for file in daily.output.glob(f"run_summaries/*/run={NIGHT}/*.parquet"))
    figures = {"summary kB": summary // 1000, "auc off by": miss} | {
        name: window[name] for name in ("auc_bound", "gain_bound")
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        main(Path(temporary), (sys.argv[1:] or ["jvm"])[0])
