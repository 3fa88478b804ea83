"""The example DAG, under Airflow's own scheduler and API server, through spark-submit."""

import json
import sqlite3
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from tests.helpers import ROOT, write_config
from tests.integration.services import HOST, TOOLS, environment, free_port, run, started, wait_for, wait_for_port

GOOD, BAD, ABSENT = ["2026-12-01", "2026-12-03"], "2026-12-02", "2026-12-04"
DAG = "churn_evaluation"


@pytest.fixture(scope="module")
def airflow(spark, tmp_path_factory):
    home, port = tmp_path_factory.mktemp("airflow"), free_port()
    yesterday = [(datetime.now(UTC) + timedelta(days)).strftime("%Y-%m-%d") for days in (-1, 0)]  # at midnight too
    for day in [*GOOD, BAD, *yesterday]:
        score = "rand(1)" if day == BAD else "id % 2 * 0.5 + rand(1) / 2"
        rows = spark.range(0, 500, 1, 1).selectExpr("id % 2 AS churned", f"{score} AS p_churn", "id % 3 AS region")
        rows.write.parquet(str(home / "data" / "scores" / f"day={day}"))
    settings = {
        "CORE__DAGS_FOLDER": ROOT / "jobs" / "dags",
        "CORE__LOAD_EXAMPLES": False,
        "CORE__PARALLELISM": 2,
        "CORE__DAGS_ARE_PAUSED_AT_CREATION": False,
        "SCHEDULER__USE_JOB_SCHEDULE": False,
        "API__HOST": HOST,
        "API__PORT": port,
        "API__BASE_URL": f"http://{HOST}:{port}",
        "API_AUTH__JWT_SECRET": "only-for-this-test-" * 4,
    }
    env = environment(
        TOOLS / "airflow",
        AIRFLOW_HOME=home,
        AIRFLOW_CONN_SPARK_DEFAULT='{"conn_type": "spark", "host": "local[1]"}',
        AIRFLOW_VAR_CHURN_ROOT=home / "data",
        SPARK_SUBMIT_OPTS="-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        **{f"AIRFLOW__{key}": value for key, value in settings.items()},
    )

    def query(sql):
        with closing(sqlite3.connect(home / "airflow.db", timeout=60)) as database:
            return database.execute(sql).fetchall()

    def settled(kind, count):
        """Each run's tasks as (state, tries), by date, once `count` runs have nothing more to do for now."""
        rows = query(
            "SELECT substr(logical_date, 1, 10), task_id, t.state, try_number FROM task_instance t "
            f"JOIN dag_run USING (dag_id, run_id) WHERE run_type = '{kind}' ORDER BY try_number"
        )
        runs = {}
        for day, task, state, tries in rows:
            runs.setdefault(day, {})[task] = (state, tries)
        states = [{state for state, _ in tasks.values()} for tasks in runs.values()]
        done = [each for each in states if "up_for_retry" in each or each <= {"success", "failed", "upstream_failed"}]
        return runs if len(done) == count else None

    def logs():
        return "\n".join(path.read_text()[-1500:] for path in home.rglob("*.log"))

    run("airflow", "db", "migrate", env=env, cwd=home)
    run("airflow", "dags", "reserialize", env=env, cwd=home)
    with ExitStack() as running:
        running.enter_context(started("airflow", "api-server", log=home / "api.log", env=env))
        wait_for_port(port)
        running.enter_context(started("airflow", "scheduler", "--skip-serve-logs", log=home / "scheduler.log", env=env))
        yield SimpleNamespace(
            command=lambda *words: run("airflow", *words, env=env, cwd=home),
            wait=lambda kind, count: wait_for(lambda: settled(kind, count), logs, 900),
            query=query,
            data=home / "data",
            yesterday=yesterday,
        )


def test_a_backfill_with_a_failed_gate_and_a_late_day(airflow):
    airflow.command("backfill", "create", "--dag-id", DAG, "--from-date", GOOD[0], "--to-date", ABSENT)
    runs = airflow.wait("backfill", 4)
    for day in GOOD:
        assert runs[day] == {"evaluate": ("success", 1), "publish": ("success", 1)}
    assert runs[BAD] == {"evaluate": ("failed", 1), "publish": ("upstream_failed", 0)}
    assert runs[ABSENT]["evaluate"][0] == "up_for_retry"
    stored = sorted(path.name for path in (airflow.data / "evaluation" / "runs" / "name=churn").iterdir())
    assert stored == [f"run={day}" for day in sorted([*GOOD, BAD])]
    verdicts = [json.loads(value) for (value,) in airflow.query("SELECT value FROM xcom_v2 WHERE key = 'verdict'")]
    failed = next(verdict for verdict in verdicts if verdict["run"] == BAD)
    assert (failed["passed"], failed["exit_code"], "below min 0.7" in failed["message"]) == (False, 3, True)


def test_a_run_without_a_date(airflow):
    airflow.command("dags", "trigger", DAG)
    assert airflow.wait("manual", 1) == {None: {"evaluate": ("success", 1), "publish": ("success", 1)}}
    assert any((airflow.data / "reports" / f"churn-{day}.html").exists() for day in airflow.yesterday)


OPERATOR = """
import datetime, json, sys, types
from airflow.sdk import DAG
from spark_eval.airflow import SparkEvalOperator
for arguments in json.loads(sys.argv[2]):
    pushed = {}
    context = {"logical_date": datetime.date(2026, 12, 1), "ti": types.SimpleNamespace(xcom_push=pushed.update)}
    with DAG("d", default_args=arguments.pop("default_args", {})):
        operator = SparkEvalOperator(**{"task_id": "t", "config": sys.argv[1], "variables": {"root": "r"}} | arguments)
    try:
        operator.execute(context)
    except Exception as error:
        pushed["raised"] = [type(error).__name__, str(error)]
    print("outcome", json.dumps(pushed))
"""


@pytest.fixture(params=["airflow", "oldest_airflow"])
def operate(request, tmp_path):
    """There is no YARN here, so a script stands in for spark-submit and says what YARN's client says."""

    def outcomes(ending, *tasks, extra=None):
        (script := tmp_path / "bin" / "spark-submit").parent.mkdir(exist_ok=True)
        script.write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/calls\n{ending}\n')
        script.chmod(0o755)
        connection = json.dumps({"conn_type": "spark", "host": "yarn", "extra": extra or {}})
        env = environment(tmp_path, AIRFLOW_HOME=tmp_path, AIRFLOW_CONN_SPARK_DEFAULT=connection)
        python, config = TOOLS / request.param / "bin/python", ROOT / "jobs/dags/churn.yaml"
        printed = run(python, "-c", OPERATOR, config, json.dumps(tasks), env=env).splitlines()
        found = [json.loads(line.removeprefix("outcome")) for line in printed if line.startswith("outcome")]
        return found, (tmp_path / "calls").read_text().splitlines()

    outcomes.python = TOOLS / request.param / "bin/python"
    return outcomes


def test_a_cluster_mode_that_hides_the_exit_code_and_a_bad_config(operate):
    conf = {"spark.submit.deployMode": "cluster", "spark.hadoop.fs.s3a.access.key": "hunter22"}
    tasks = {"default_args": {"conf": conf, "name": "nightly"}}, {"variables": {}}
    (gate, bad), (call,) = operate('echo "User application exited with 3: $@"\nexit 1', *tasks)
    assert (gate["raised"][0], gate["value"]["exit_code"], "hunter22" in str(gate)) == (
        "AirflowFailException",
        3,
        False,
    )
    assert (bad["raised"][0], bad["value"]["exit_code"]) == ("AirflowFailException", 2)
    parts = ["maxAppAttempts=1", "hunter22", "--name nightly", "--deploy-mode cluster", "--files /"]
    assert all(part in call for part in [*parts, " spark_eval_config.yaml --var=ds=2026-12-01"]), call


def test_a_missing_verdict_is_a_failure_to_retry(operate, tmp_path):
    undated = write_config(tmp_path, input={"table": "t"}, task="binary", label="y", score="s")
    task = {"verdict_dir": str(tmp_path), "config": str(undated), "variables": {}}
    (lost,), (call,) = operate("exit 0", task, extra={"deploy-mode": "cluster"})
    assert (lost["raised"][0], lost["value"]["passed"]) == ("AirflowException", False)
    assert "--files /" in call and "--var=ds" not in call  # of which the driver would warn


SCHEDULED = """
import runpy, sys, pendulum
from airflow.serialization.encoders import coerce_to_core_timetable
from airflow.timetables.base import TimeRestriction
dag = runpy.run_path(sys.argv[1])["evaluate"].dag
since = TimeRestriction(pendulum.datetime(2026, 12, 1), None, True)
info = coerce_to_core_timetable(dag.timetable).next_dagrun_info(last_automated_data_interval=None, restriction=since)
run = type("Run", (), {"data_interval_start": info.data_interval.start})
print(info.run_after.date(), dag.get_template_env().from_string(dag.tasks[0].variables["ds"]).render(dag_run=run))
"""


def test_the_example_evaluates_a_finished_day(operate, tmp_path):
    printed = run(
        operate.python, "-c", SCHEDULED, ROOT / "jobs/dags" / f"{DAG}.py", env=environment(AIRFLOW_HOME=tmp_path)
    )
    assert printed.splitlines()[-1] == "2026-12-02 2026-12-01"
