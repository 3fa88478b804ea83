"""Stored results in a folder: reruns, damage, and places that are not ours or cannot be written."""

import json
import shutil

import pytest
from pyspark.sql import functions as F

import spark_eval
from spark_eval.spark.reading import read_files
from spark_eval.tables.gains import thresholds
from tests.helpers import QUICK, ROOT, ROWS, SAIL, refused_on_sail, rows_of, write_config

DROP = [{"metric": "brier", "max_drop": 0.01}]


def test_a_rerun_replaces_only_itself(spark, job, tmp_path):
    job(run="A", segments=["g"], gains=True)
    other = job(run="B", segments=["g"], gains=True).load()
    expected = rows_of(other.gains.where("run = 'B'"))
    job(name="other", run="A")
    done = job(run="A", input={"sql": ROWS, "where": "false"})
    assert done.code == 4, done.err
    assert spark.read.parquet(str(tmp_path / "out" / "gains")).where("run = 'A'").count() == len(expected)
    stored = job(run="A").load()
    assert rows_of(stored.gains) == expected
    assert {row.segment_by for row in stored.metrics.where("run = 'A'").collect()} == {"overall"}
    assert spark.read.parquet(str(tmp_path / "out" / "runs")).count() == 3


def test_run_names_stay_as_typed_and_inside_the_folder(spark, job, tmp_path):
    names = ["../x", "a/b", "007", "7", "2026-12-31T00:00:00+00:00", "é *%41"]
    for name in names:
        done = job(name="../..", run=name, output={"path": tmp_path / "out [1]"})
    assert sorted(row.run for row in done.load().runs.collect()) == sorted(names)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["config.yaml", "out [1]"]
    plain = read_files(
        spark, "parquet", [str(tmp_path / "out ?1?" / "metrics")]
    ).frame  # on the JVM, Spark's own reader
    assert {row.run for row in plain.collect()} == set(names)


@pytest.mark.parametrize("foreign", ["notes.txt", "metrics/part-0.parquet", "metrics/name=job/run=r"])
def test_a_folder_that_is_not_ours_is_refused(spark, job, tmp_path, foreign):
    target = tmp_path / "out" / foreign
    target.parent.mkdir(parents=True)
    spark.range(1).write.parquet(str(target)) if "run=" in foreign else target.write_text("precious")
    before = sorted((tmp_path / "out").rglob("*"))
    done = job()
    assert (done.code, "Nothing was changed" in done.err) == (2, True)
    assert sorted((tmp_path / "out").rglob("*")) == before


def test_load_leaves_out_a_run_without_its_commit(job, tmp_path):
    job(run="whole")
    done = job(run="half")
    shutil.rmtree(tmp_path / "out" / "runs" / "name=job" / "run=half")
    assert {row.run for row in done.load().metrics.collect()} == {"whole"}


def test_format_version_1_still_opens(spark, command, tmp_path):
    folder = ROOT / "tests" / "stored_v1"
    expected = {"binary": {"gains": 60, "thresholds": 538, "calibration": 60, "comparisons": 15, "checks": 2}}
    expected |= {"regression": {"worst": 3}, "multiclass": {"confusion": 4, "classes": 2}}
    for task, sizes in expected.items():
        config = write_config(tmp_path, **QUICK, name=task, input={"table": "unused"}, output={"path": folder})
        stored = spark_eval.load(spark, config)
        assert [(row.run, row.format_version) for row in stored.runs.collect()] == [("007", 1)]
        assert {name: stored[name].count() for name in sizes} == sizes
        assert stored.metrics.where("metric = 'rows' AND segment = '{}'").first().value == 200
        assert command("report", config, "--run", "007", "--out", tmp_path / "r.html").code == 0


def test_version_1_results_take_new_runs_and_serve_as_a_reference(job, tmp_path):
    shutil.copytree(ROOT / "tests" / "stored_v1", tmp_path / "out")
    gates = [{"metric": "mae", "max_drop": 1e9}]
    settings = {"name": "regression", "task": "regression", "metrics": ["mae"]}
    (check,) = job(**settings, run="008", gates=gates).rows("checks")
    assert (check.status, "in run 007" in check.note) == ("pass", True)
    first = job(**settings, run="008").load().runs.where("run = '007'").first().finished_at
    (again,) = job(**settings, run="007").rows("runs")
    assert (again.format_version, again.first_stored_at) == (2, first)


def test_a_table_that_fails_to_compute_while_storing_loses_nothing(spark, job, resize, monkeypatch):
    expected = rows_of(job(curves=True, input={"sql": ROWS, "derive": {"s": "abs(sin(id))"}}).load().thresholds)
    resize(driver_segments=0)  # so that the table is lazy
    monkeypatch.setattr(
        "spark_eval.tables.curve_tables.thresholds",
        lambda *arguments: thresholds(*arguments).withColumn(
            "f1", F.raise_error("the executor is lost").cast("double")
        ),
    )
    for _ in range(2):  # the second attempt must not take the half-stored run for the old one
        done = job(curves=True, input={"sql": ROWS, "where": "id > 5"})
        assert (done.code, "Storing" in done.err, done.values()["rows"]) == (1, True, 12)
        assert sorted(map(str, rows_of(done.load().thresholds))) == sorted(map(str, expected)) != []


def test_loaded_tables_never_mix_two_runs(job):
    stored = job().load()
    job(input={"sql": ROWS, "where": "id > 5"})
    with pytest.raises(Exception, match=r"(?i)not.?exist|FileNotFound"):
        stored.metrics.collect()


@pytest.mark.parametrize("log", ["_delta_log/00000000000000000000.json", "metadata/v1.metadata.json"])
def test_parquet_is_never_written_over_another_format(job, tmp_path, log):
    job()
    for table in ("metrics", "runs"):
        (file := tmp_path / "out" / table / log).parent.mkdir()
        file.write_text("{}")
    before = sorted((tmp_path / "out").rglob("*"))
    done = job()
    assert (done.code, "`format: delta`" in done.err) == (2, "delta" in log) and "tables" in done.err
    assert sorted((tmp_path / "out").rglob("*")) == before


@pytest.mark.parametrize(
    ("table", "content"), [("runs", b"not Parquet"), ("runs", b""), ("metrics", b"PAR1 cut"), ("metrics", b"")]
)
def test_a_corrupt_file_stops_only_the_gate_that_needs_it_and_a_rerun_mends_it(job, tmp_path, table, content):
    job(run="1")
    (file,) = (tmp_path / "out" / table / "name=job" / "run=1").glob("*.parquet")
    file.write_bytes(content)
    named = file.name if content or table == "runs" else "rows in `metrics` are gone"
    done = job(run="2", gates=DROP)
    assert (done.code, named in done.err, "Run it again" in done.err) == (4, True, True), done.err
    done = job(run="2", report=tmp_path / "report.html")
    assert (done.code, named in done.err) == (0, True), done.err
    assert job(run="3", gates=DROP).code == 0
    done = job(run="1", gates=DROP)
    assert (done.code, done.load().metrics.where("metric = 'brier'").count()) == (0, 3), done.err


def test_a_damaged_run_keeps_its_place_and_is_needed_for_a_segment_that_only_it_has(job, tmp_path):
    def run(name, where="true", **settings):
        return job(name="Timeout", run=name, input={"sql": ROWS, "where": where}, segments=["day"], **settings)

    run("first")
    run("second", "day = 'd1'")
    next((tmp_path / "out" / "runs" / "name=Timeout" / "run=first").glob("*.parquet")).write_bytes(b"not Parquet")
    done = run("third", gates=[DROP[0] | {"segment_by": "day"}])
    assert (done.code, "run 'first' is damaged" in done.err) == (4, True), done.err
    run("first")
    assert "in run second" in run("third", gates=DROP).rows("checks")[0].note


def test_a_mistyped_option_leaves_no_stale_verdict(job, tmp_path):
    (verdict := tmp_path / "v.json").write_text('{"exit_code": 0}')
    done = job("--verdict", verdict, "--vars", "x=1")
    assert (done.code, json.loads(verdict.read_text())["exit_code"], "Did you mean '--var'" in done.err) == (2, 2, True)


def test_verdicts_may_stand_in_the_output_before_any_result(job, tmp_path):
    assert job("--verdict", tmp_path / "out" / "first.json", input={"sql": ROWS, "where": "false"}).code == 4
    assert job("--verdict", tmp_path / "out" / "second.json").code == 0
    assert json.loads((tmp_path / "out" / "second.json").read_text())["exit_code"] == 0


@pytest.mark.parametrize("key", ["output", "report", "verdict"])
@pytest.mark.parametrize("place", ["file/under", "dbfs:/eval", "hdfs:/eval"])
def test_a_place_that_cannot_be_written_is_refused_before_the_passes(request, job, tmp_path, monkeypatch, key, place):
    SAIL or request.getfixturevalue("classic")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").write_text("")
    arguments = ["--verdict", place] if key == "verdict" else []
    done = job(*arguments, **{"output": {"output": {"path": place}}, "report": {"report": place}}.get(key, {}))
    assert (done.code, key in done.err, "Aggregating" in done.err) == (2, True, False), done.err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["config.yaml", "file"]


@pytest.mark.parametrize("root", ["viewfs://lake/data", "/data"])
@refused_on_sail("other file systems")
def test_a_path_means_one_place_for_input_output_report_and_verdict(classic, job, tmp_path, root):
    """viewfs stands for any file system that only Spark knows, and in the second case is its default."""
    settings = {"fs.viewfs.mounttable.lake.link./data": tmp_path.as_uri(), "fs.viewfs.impl.disable.cache": "true"}
    settings |= {"fs.defaultFS": "viewfs://lake/"} if root == "/data" else {}
    classic.sql(ROWS).write.parquet(str(tmp_path / "in"))
    for key, value in settings.items():
        classic.conf.set(key, value)
    try:
        places = {"input": {"path": f"{root}/in"}, "output": {"path": f"{root}/out"}, "report": f"{root}/r.html"}
        done = job("--verdict", "viewfs://lake/data/v.json", **places)
    finally:
        for key in settings:
            classic.conf.unset(key)
    assert done.code == 0, done.err
    assert json.loads((tmp_path / "v.json").read_text())["exit_code"] == 0
    assert "brier" in (tmp_path / "r.html").read_text()
    assert (tmp_path / "out" / "runs" / "name=job" / "run=r").is_dir()
