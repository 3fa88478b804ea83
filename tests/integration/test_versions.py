"""The same tests on the oldest versions and through Spark Connect, and the package as a newcomer installs it."""

import sys
import zipfile

import pytest

from tests.helpers import QUICK, QUICK_SPARK, ROOT, write_config
from tests.integration.services import (
    HOST,
    OLDEST,
    SPARK_HOME,
    TOOLS,
    environment,
    free_port,
    on_the_oldest,
    run,
    started,
    wait_for,
    wait_for_port,
)

NEWEST = TOOLS / "newest"
ENGINE = ["tests/metrics/test_cases.py", "tests/metrics/test_properties.py", "tests/summary", "tests/tables"]
JOB = ["tests/test_job.py", "tests/store/test_storing.py", "tests/sources/test_inputs.py", "tests/rows"]


def test_the_oldest_spark_and_libraries():
    """The passes and the job. warehouse.py stores results with them."""
    assert "4.1." in run(OLDEST / "bin" / "python", "-c", "import pyspark; print(pyspark.__version__)")
    paths = [*ENGINE[:2], "tests/summary/test_sort.py", "tests/test_job.py", "tests/sources/test_csv.py"]
    run("pytest", "-q", "-x", "-m", "", *paths, env=on_the_oldest())


def test_spark_connect(tmp_path):
    port = free_port()
    settings = QUICK_SPARK | {
        "spark.connect.grpc.binding.address": HOST,
        "spark.connect.grpc.binding.port": port,
        "spark.ui.enabled": "false",
    }
    server = [
        "spark-submit",
        "--master=local[2]",
        *(f"--conf={k}={v}" for k, v in settings.items()),
    ]
    server += ["--class=org.apache.spark.sql.connect.service.SparkConnectServer", "spark-internal"]
    with started(
        *server,
        log=tmp_path / "server.log",
        env=environment(SPARK_HOME=SPARK_HOME, PYSPARK_PYTHON=TOOLS / "newest_workers/bin/python"),
    ):
        wait_for_port(port)
        client = environment(NEWEST, SPARK_REMOTE=f"sc://{HOST}:{port}")
        run("pytest", "-q", "--tb=short", "-m", "", *ENGINE, *JOB, "tests/time/test_commands.py", env=client)
        assert "Gates passed" in run("spark-eval", "run", ROOT / "conf/challenger.yaml", env=client, cwd=tmp_path)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_outside_the_checkout(tmp_path, source):
    uv, prefix = [sys.executable, "-m", "uv"], tmp_path / "env"
    if source == "wheel":
        run(*uv, "build", "--python", sys.executable, "--out-dir", tmp_path)  # by way of the source archive
        packages = list(tmp_path.glob("*.whl"))
        assert "spark_eval/py.typed" in zipfile.ZipFile(packages[0]).namelist()
    else:
        packages = [f"git+{ROOT.as_uri()}"]
    run(*uv, "venv", "--python", NEWEST / "bin/python", prefix)
    run(*uv, "pip", "install", "--python", prefix / "bin/python", *packages)
    printed = run(prefix / "bin/spark-eval", "demo", cwd=tmp_path, env=environment("/nowhere"))
    assert all(figure in printed for figure in ("9,572,425.13", "7,800"))
    assert not any(noise in printed for noise in ("WARN", " INFO ", "log level", "e-16"))
    assert (tmp_path / "out" / "campaign.html").stat().st_size > 500_000


def test_spark_4_1_on_java_25_is_refused_before_the_passes(tmp_path):
    printed = run("spark-eval", "run", ROOT / "conf/forecast.yaml", cwd=tmp_path, env=environment(OLDEST), code=1)
    assert printed.splitlines()[1:] == [
        "Error: Spark 4.1 cannot read files on Java 24 or later. Use Spark 4.2 or later, or Java 21."
    ]


def test_missing_java_gets_one_line(tmp_path):
    printed = run("spark-eval", "demo", cwd=tmp_path, env=environment(JAVA_HOME=tmp_path), code=1)
    assert printed.count("\n") == 1 and "openjdk-25" in printed


def test_a_machines_second_job_archives_sparks_classes_and_a_damaged_archive_does_no_harm(tmp_path):
    flags = "java_method('java.lang.System', 'getProperty', 'java.vm.info')"
    source = {"sql": f"SELECT {flags} AS vm, id % 2 AS y, 0.5 AS s FROM range(4)"}
    config = write_config(tmp_path, input=source, segments=["vm"], **QUICK)

    def job():
        printed = run("spark-eval", "run", config, cwd=tmp_path, env=environment(XDG_CACHE_HOME=tmp_path / "cache"))
        assert "4 rows used" in printed and "warning" not in printed.lower()
        return "sharing" in printed, sorted(file.suffix for file in tmp_path.glob("cache/spark-eval/*"))

    assert job()[1] == [".classes"]
    job()
    wait_for(lambda: list(tmp_path.glob("cache/*/*.jsa")), "the archive", 600)
    assert job() == (True, [".classes", ".jsa", ".tried"])
    (archive,) = tmp_path.glob("cache/*/*.jsa")
    assert archive.stat().st_size > 50e6
    archive.unlink()
    archive.write_bytes(b"cut short")
    assert job() == (False, [".classes", ".jsa", ".tried"])
