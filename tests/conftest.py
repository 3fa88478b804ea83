import os
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

import spark_eval
from spark_eval import cli
from spark_eval.spark.sail.server import sail_session
from spark_eval.summary import summarize
from spark_eval.summary.sort import rank
from tests.helpers import QUICK, QUICK_SPARK, ROWS, SAIL, key, write_config

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")

os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")

# With these, a few thousand rows take the paths of a huge table: many ranges, tasks and packs, and nothing local.
TINY = {"driver_rows": 0, "driver_segments": 0, "sample_rows": (1_000, 2_000), "part_segments": 200}
TINY |= {"crossing_groups": 30, "samples_per_range": 8, "range_rows": 64, "range_segments": 16}
TINY |= {"task_rows": 16_384, "pack_rows": 500, "held_bytes": 20_000}


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """A local Spark, the Connect server in SPARK_REMOTE, or Sail if SPARK_EVAL_ENGINE says so."""
    if SAIL:
        with sail_session({"spark.sql.session.timeZone": "UTC"}) as session:
            yield session
        return
    builder = SparkSession.builder.config("spark.sql.shuffle.partitions", 2).config("spark.sql.session.timeZone", "UTC")
    if "SPARK_REMOTE" not in os.environ:
        builder = builder.master("local[2]").config(
            map=QUICK_SPARK
            | {
                "spark.log.level": "OFF",
                "spark.ui.showConsoleProgress": "false",
                "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
            }
        )
    session = builder.getOrCreate()
    yield session
    session.stop()


@pytest.fixture
def resize(monkeypatch):
    """Sets sizes by name, the sort's among them."""
    usual = summarize.SIZES

    def change(**sizes):
        of_sort = {name: sizes.pop(name) for name in list(sizes) if hasattr(usual.sort, name)}
        monkeypatch.setattr(summarize, "SIZES", replace(usual, sort=replace(usual.sort, **of_sort), **sizes))

    return change


@pytest.fixture
def at_scale(resize):
    resize(**TINY)


@pytest.fixture
def shuffles(monkeypatch):
    """The layout of the first shuffle of each rank pass that has run."""
    seen, run = [], rank._run
    monkeypatch.setattr(rank, "_run", lambda work, rows: seen.append(work.shuffles[0]) or run(work, rows))
    return seen


@pytest.fixture
def riding(resize, shuffles):
    """At scale, but with segments few enough to ride on the overall lane."""
    resize(**TINY | {"driver_segments": 1_000, "range_rows": 256, "samples_per_range": 32})
    yield
    assert any(lane.riders for lane in shuffles[0].lanes)


@pytest.fixture
def engine(request):
    request.getfixturevalue(request.param)


@pytest.fixture(params=["on the driver", "at scale"])
def either_path(request):
    if request.param == "at scale":
        request.getfixturevalue("at_scale")


@pytest.fixture
def classic(spark):
    if SAIL or "SPARK_REMOTE" in os.environ:
        pytest.skip("needs the SparkContext, which Spark Connect lacks")
    return spark


@pytest.fixture
def reads(tmp_path):
    """A filter that counts the rows that it is asked about, and what gives that count."""
    (file := tmp_path / "reads").touch()

    def count(batch):
        with open(file, "ab") as opened:
            opened.write(bytes(len(batch)))
        return batch.notna()

    return F.pandas_udf(count, "boolean").asNondeterministic()("id"), lambda: file.stat().st_size


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the published reference tables are not in ../shared/data")
    return folder


@pytest.fixture
def command(capsys):
    """Runs a command in this process, and so on the tests' Spark if there is one."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            cli.main([str(each) for each in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=stop.value.code, out=out, err=err)

    return run


@pytest.fixture
def job(spark, command, tmp_path):
    """Runs a config; a run that is done also gives its overall metrics."""

    def run(*arguments, **config):
        defaults = {"name": "job", "run": "r", "input": {"sql": ROWS}, "output": {"path": tmp_path / "out"}}
        config = defaults | QUICK | ({"run": None} if "period" in config else {}) | config
        done = command("run", write_config(tmp_path, **config), *arguments)
        done.load = lambda: spark_eval.load(spark, tmp_path / "config.yaml")
        done.values = lambda: dict(done.load().metrics.where("segment = '{}'").select("metric", "value").collect())
        done.rows = lambda table: [row for row in done.load()[table].collect() if config["run"] in (None, row.run)]
        done.segments = lambda: {key(r): r.value for r in done.rows("metrics") if r.metric == "rows" and key(r)}
        assert "Traceback" not in done.err and "\tat " not in done.err
        return done

    return run
