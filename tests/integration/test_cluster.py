"""spark-submit: locally, and on a standalone master with two workers whose Python lacks this package."""

import sys
import tarfile
from contextlib import ExitStack
from types import SimpleNamespace

import psutil
import pyarrow.parquet as pq
import pytest

from tests.helpers import ROOT, assert_same_tables, write_config
from tests.integration.services import (
    HOST,
    SPARK_HOME,
    TOOLS,
    environment,
    free_port,
    run,
    started,
    wait_for,
    wait_for_port,
)

JOB = ROOT / "jobs" / "evaluate.py"
BARE_PYTHON = TOOLS / "workers" / "bin" / "python"


@pytest.mark.parametrize(("name", "figures"), [("campaign", ["7,800", "46.9%"]), ("forecast", ["9,572,425.13"])])
def test_the_examples_under_spark_submit(tmp_path, name, figures):
    printed = run("spark-submit", JOB, ROOT / "conf" / f"{name}.yaml", cwd=tmp_path)
    assert all(figure in printed for figure in figures)
    assert " INFO " not in printed


def test_spark_submits_flags_beat_the_config_and_its_exit_code_is_ours(tmp_path):
    config = write_config(
        tmp_path,
        input={"sql": "SELECT current_timezone() AS zone, 1 AS y, 3 AS p"},
        task="regression",
        label="y",
        prediction="p",
        segments=["zone"],
        gates=[{"metric": "mae", "max": 1}],
        spark={"spark.sql.session.timeZone": "UTC", "spark.master": "not-a-master"},
    )
    flags = ["--master", "local[1]", "--conf", "spark.sql.session.timeZone=Asia/Tokyo"]
    assert "zone = Asia/Tokyo" in run("spark-submit", *flags, JOB, config, cwd=tmp_path, code=3)


def test_weights_of_a_tenth_on_a_large_table_are_no_change(tmp_path):
    """In one task, their sum drifts by more than a billionth."""
    rows = {"sql": "SELECT id % 2 AS y, id % 1000 / 1000 AS s, 0.1D AS w FROM range(0, 80000000, 1, 1)"}
    config = write_config(tmp_path, input=rows, task="binary", label="y", score="s", weight="w", metrics=[])
    assert "80,000,000 rows used" in run("spark-submit", JOB, config, cwd=tmp_path)


@pytest.fixture(scope="module")
def cluster(spark, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("cluster"), free_port()
    url = f"spark://{HOST}:{port}"
    env = environment("/nowhere", SPARK_HOME=SPARK_HOME, SPARK_MASTER_OPTS="-Dspark.master.rest.enabled=false")
    run(BARE_PYTHON, "-c", "import spark_eval", cwd=folder, code=1)
    spark.range(0, 1_500_000, 1, 6).selectExpr(
        "id % 7 AS g", "round(rand(1), 4) AS a", "rand(20) AS b", "rand(300) AS luck"
    ).selectExpr("*", "int(luck < a) AS y").write.parquet(str(folder / "in"))
    config = write_config(
        folder,
        name="job",
        run="${run}",
        input={"path": folder / "in"},
        task="binary",
        label="y",
        models={name: {"score": name} for name in "ab"},
        segments=["g"],
        output={"path": folder / "out"},
    )

    def daemon(kind, name, *arguments):
        command = [SPARK_HOME / "bin/spark-class", f"org.apache.spark.deploy.{kind.lower()}.{kind}", "--host", HOST]
        return started(*command, "--webui-port", free_port(), *arguments, log=folder / f"{name}.log", env=env)

    with ExitStack() as running:
        running.enter_context(daemon("Master", "master", "--port", port))
        wait_for_port(port)
        workers = [
            running.enter_context(daemon("Worker", name, "--cores", 1, "--work-dir", folder / name, url))
            for name in ("one", "two")
        ]
        submit = [SPARK_HOME / "bin/spark-submit", "--master", url]
        yield SimpleNamespace(folder=folder, config=config, submit=submit, workers=workers)


@pytest.fixture
def equals_local(cluster, command):
    def stored(table, name):
        return pq.read_table(cluster.folder / "out" / table / "name=job" / f"run={name}", partitioning=None).to_pylist()

    def check(name):
        if not (cluster.folder / "out/runs/name=job/run=local").exists():
            assert command("run", cluster.config, "--var", "run=local").code == 0
        for table in ("metrics", "gains", "thresholds", "calibration", "comparisons"):
            assert_same_tables(stored(table, name), stored(table, "local"))

    return check


def test_an_executor_is_killed_mid_run(cluster, equals_local):
    def busy_executor():
        """One that has started a Python worker, so that it dies in the rank pass."""
        executors = [each for worker in cluster.workers for each in psutil.Process(worker.pid).children()]
        return next((each for each in executors if len(each.children(recursive=True)) > 1), None)

    log, env = (
        cluster.folder / "killed.log",
        environment(PYSPARK_PYTHON=BARE_PYTHON, PYSPARK_DRIVER_PYTHON=sys.executable),
    )
    with started(*cluster.submit, JOB, cluster.config, "--var=run=killed", "--verbose", log=log, env=env) as driver:
        wait_for(lambda: "] Ranking" in log.read_text(), log.read_text)
        wait_for(busy_executor, "a Python worker").kill()
        assert driver.wait(300) == 0, log.read_text()[-5000:]
    assert "Lost executor" in log.read_text()
    equals_local("killed")


def test_the_bundle(cluster, equals_local, tmp_path):
    archive = ROOT / "dist" / "spark-eval-env.tar.gz"
    with tarfile.open(archive) as tar:
        assert not any(name.startswith("lib/pyspark") for name in tar.getnames())
        tar.extractall(tmp_path / "environment", filter="tar")
    env = environment("/nowhere", SPARK_HOME=SPARK_HOME, PYSPARK_PYTHON="./environment/bin/python")
    run(
        *cluster.submit,
        "--archives",
        f"{archive}#environment",
        JOB,
        cluster.config,
        "--var=run=bundle",
        env=env,
        cwd=tmp_path,
    )
    equals_local("bundle")
