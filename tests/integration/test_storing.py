"""Drivers that die while storing, and drivers that store at once."""

import signal
import sys
from contextlib import ExitStack
from pathlib import Path

import spark_eval
from tests.helpers import assert_same_tables, rows_of, write_config
from tests.integration.services import environment, run, started

QUICK_JVM = environment(SPARK_SUBMIT_OPTS="-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")


def job(folder, rows=100, **more):
    source = {"sql": f"SELECT id % 2 AS y, abs(sin(id)) AS s FROM range({rows})"}
    settings = {"task": "binary", "label": "y", "score": "s", "metrics": ["auc"]} | more
    return write_config(folder, name="job", run="${run}", input=source, output={"path": folder / "out"}, **settings)


def stored(spark, config, name):
    tables = spark_eval.load(spark, config).tables
    found = {table: rows_of(frame.where(f"run = '{name}'")) for table, frame in tables.items() if table != "runs"}
    return {table: rows for table, rows in found.items() if rows}


def test_the_driver_is_killed_at_each_step(spark, command, tmp_path):
    config = job(tmp_path, gains=False)
    command("run", config, "--var", "run=other")
    other = stored(spark, config, "other")
    # The writes of this rerun: it takes back the commit, replaces metrics, clears gains, and commits.
    for step in (1, 2, 3, 4):
        assert command("run", job(tmp_path, rows=50), "--var", "run=r").code == 0
        config = job(tmp_path, gains=False)
        driver = [sys.executable, Path(__file__).with_name("killed_driver.py"), step, "run", config, "--var", "run=r"]
        run(*driver, code=-signal.SIGKILL, start_new_session=True, env=QUICK_JVM, cwd=tmp_path)
        assert [row.run for row in spark.read.parquet(str(tmp_path / "out" / "runs")).collect()] == ["other"]
        assert (stored(spark, config, "r"), stored(spark, config, "other")) == ({}, other)

        assert command("run", config, "--var", "run=r").code == 0
        repaired = stored(spark, config, "r")
        assert repaired.keys() == {"metrics"}
        assert_same_tables(repaired["metrics"], other["metrics"])


def test_four_drivers_store_at_once(spark, tmp_path):
    config, names = job(tmp_path), ["a", "b", "c", "d"]
    with ExitStack() as running:
        drivers = [
            running.enter_context(
                started("spark-eval", "run", config, f"--var=run={name}", log=tmp_path / name, env=QUICK_JVM)
            )
            for name in names
        ]
        assert [driver.wait(400) for driver in drivers] == [0] * 4, [(tmp_path / name).read_text() for name in names]
    for name in names:
        assert {table: len(rows) for table, rows in stored(spark, config, name).items()} == {"metrics": 6, "gains": 10}
