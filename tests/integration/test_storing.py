"""Drivers that die or are stopped, and drivers that store at once."""

import json
import re
import signal
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

import spark_eval
from tests.helpers import rows_of, write_config
from tests.integration.reruns import NEW, OLD, STEPS, Rerun
from tests.integration.services import environment, run, started, wait_for

QUICK_JVM = environment(SPARK_SUBMIT_OPTS="-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")


def job(folder, rows=100, **more):
    source = {"sql": f"SELECT id % 2 AS y, abs(sin(id)) AS s FROM range({rows})"}
    settings = {"task": "binary", "label": "y", "score": "s", "metrics": ["auc"]} | more
    return write_config(folder, name="job", run="${run}", input=source, output={"path": folder / "out"}, **settings)


def stored(spark, config, name):
    tables = spark_eval.load(spark, config).tables
    found = {table: rows_of(frame.where(f"run = '{name}'")) for table, frame in tables.items() if table != "runs"}
    return {table: rows for table, rows in found.items() if rows}


def test_the_driver_is_killed_in_each_write_of_a_rerun(spark, command, tmp_path):
    rerun, verdict = Rerun(spark, command, tmp_path, {"path": tmp_path / "out"}), tmp_path / "verdict.json"
    for step, write in enumerate(STEPS):
        assert command("run", rerun.old(), "--verdict", verdict).code == 0
        driver = [sys.executable, Path(__file__).with_name("killed_driver.py"), step, "run", rerun.new()]
        run(*driver, "--verdict", verdict, code=-signal.SIGKILL, start_new_session=True, env=QUICK_JVM, cwd=tmp_path)
        assert json.loads(verdict.read_text())["exit_code"] == 1
        assert rerun.seen() == (NEW if write == STEPS[-1] else OLD), write

        rerun.store(rerun.new())
        plain = {
            name: spark.read.parquet(str(tmp_path / "out" / name)).where("run = 1")
            for name in ("metrics", "gains", "runs")
        }
        assert [rows.count() for rows in plain.values()] == [6, 0, 1]
        assert plain["metrics"].where("metric = 'rows'").first().value == NEW[0]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_the_job_quietly_and_no_setting_is_on_a_command_line(tmp_path, number):
    settings = {"spark.hadoop.my.key": "hunter22 \\ #é", "spark.driver.extraJavaOptions": '-Dmine="xyzzy77 x"'}
    seen = "java_method('java.lang.System', 'getProperty', '{}')"
    checked = f"{seen.format('mine')} = concat('xyz', 'zy77 x') AND length({seen.format('spark.hadoop.my.key')}) = 13"
    (tmp_path / "spark-defaults.conf").write_text("spark.installed kept")
    checked += f" AND {seen.format('spark.installed')} = 'kept'"
    env = QUICK_JVM | {"SPARK_CONF_DIR": str(tmp_path)}
    slow = f"SELECT 1 AS y, 1 AS p FROM range(10000000000000) WHERE assert_true({checked}) IS NULL"
    config = write_config(tmp_path, input={"sql": slow}, task="regression", label="y", prediction="p", spark=settings)
    (verdict := tmp_path / "verdict.json").write_text('{"exit_code": 0}')
    with started("spark-eval", "run", config, "--verdict", verdict, log=tmp_path / "log", env=env) as driver:
        wait_for(lambda: "Aggregating" in (tmp_path / "log").read_text(), (tmp_path / "log").read_text, 90)
        time.sleep(4)
        (jvm,) = psutil.Process(driver.pid).children()
        assert "java" in jvm.name() and not re.search("hunter22|xyzzy77", " ".join(jvm.cmdline()))
        driver.send_signal(number)
        assert driver.wait(30) == 1
        wait_for(lambda: not jvm.is_running() or jvm.status() == psutil.STATUS_ZOMBIE, "the JVM to end", 30)
    assert (tmp_path / "log").read_text().splitlines()[-1] == f"Stopped by {number.name}."
    assert not re.search("Traceback|WARNING", (tmp_path / "log").read_text())
    assert json.loads(verdict.read_text())["message"] == f"Stopped by {number.name}."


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
