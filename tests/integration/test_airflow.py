"""The example DAG, under Airflow's own scheduler and API server, through spark-submit."""

import json
import sqlite3
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.helpers import ROOT, write_config
from tests.integration.services import HOST, TOOLS, environment, free_port, run, started, wait_for, wait_for_port

DAG, TODAY = "churn_evaluation", datetime.now(UTC).date()
GOOD, BAD, ABSENT = 20, 19, 18  # days before today


def ago(days):
    return str(TODAY - timedelta(days))


@pytest.fixture(scope="module")
def airflow(spark, tmp_path_factory):
    home, port = tmp_path_factory.mktemp("airflow"), free_port()
    score = f"IF(id % 30 = {BAD}, rand(1), id DIV 30 % 2 * 0.5 + rand(1) / 2) AS p_churn"
    columns = f"date_sub(DATE'{TODAY}', int(id % 30)) AS day", "id DIV 30 AS customer_id", "id % 7 AS region", score
    scores = spark.range(0, 15_000, 1, 1).where(f"id % 30 != {ABSENT}").selectExpr(*columns)
    scores.write.partitionBy("day").parquet(str(home / "data" / "scores"))
    cancelled = scores.where(f"customer_id % 2 = 1 AND day < '{ago(10)}'").selectExpr(
        "customer_id", "day", "1 AS churned"
    )
    cancelled.write.parquet(str(home / "data" / "cancellations"))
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
        )


def verdicts(airflow):
    return [json.loads(value) for (value,) in airflow.query("SELECT value FROM xcom_v2 WHERE key = 'verdict'")]


def test_one_command_backfills(spark, airflow):
    airflow.command("dags", "trigger", DAG, "--conf", '{"days": 40}')
    assert airflow.wait("manual", 1) == {None: {"evaluate": ("success", 1), "publish": ("success", 1)}}
    (verdict,) = verdicts(airflow)
    assert verdict["run"] in (ago(15), ago(14))  # the second, if midnight has passed
    assert {check["run"] for check in verdict["checks"] if check["status"] == "fail"} == {ago(BAD)}
    runs = spark.read.parquet(str(airflow.data / "evaluation" / "runs")).selectExpr("name", "string(run)", "status")
    status = {(name, run): status for name, run, status in runs.collect()}
    assert [status.get(("churn", ago(days))) for days in (29, BAD, ABSENT, 15, 1)] == [
        "passed",
        "failed",
        None,
        "passed",
        "pending",
    ]
    assert ("churn/7d", ago(15)) in status and Path(verdict["report"]).exists()


def test_nights_with_a_failed_gate_and_a_late_day(airflow):
    good, bad, absent = (ago(days - 14) for days in (GOOD, BAD, ABSENT))
    dates = "--from-date", good, "--to-date", absent, "--max-active-runs", "1"
    airflow.command("backfill", "create", "--dag-id", DAG, *dates)
    runs = airflow.wait("backfill", 3)
    assert runs[good] == {"evaluate": ("success", 1), "publish": ("success", 1)}
    assert runs[bad] == {"evaluate": ("failed", 1), "publish": ("upstream_failed", 0)}
    assert runs[absent]["evaluate"][0] == "up_for_retry"
    failed = next(verdict for verdict in verdicts(airflow) if verdict["run"] == ago(BAD))
    assert (failed["passed"], failed["exit_code"], "below min 0.7" in failed["message"]) == (False, 3, True)


OPERATOR = """
import datetime, json, sys, types
from airflow.sdk import DAG
from spark_eval.airflow import SparkEvalOperator
for arguments in json.loads(sys.argv[2]):
    pushed = {}
    context = {"logical_date": datetime.date(2026, 12, 1), "ti": types.SimpleNamespace(xcom_push=pushed.update)}
    usual = {"task_id": "t", "config": sys.argv[1], "variables": {"root": "r", "days": 14}}
    with DAG("d", default_args=arguments.pop("default_args", {})):
        operator = SparkEvalOperator(**usual | arguments)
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
