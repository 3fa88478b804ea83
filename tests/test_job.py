"""The job from a config: inputs, late labels, storage and the terminal."""

import shutil

import pytest

import spark_eval
from tests.helpers import ROOT, close, rows_of, write_config

ROWS = """SELECT id, IF(id < 6, 'd1', 'd2') AS day, IF(id % 2 = 0, '[red]x', 'b\\u001b[2J') AS g, int(id % 3 = 0) AS y,
IF(id % 3 = 0, 0.75D, 0.25D) AS s FROM range(12)"""
QUICK = {"task": "binary", "label": "y", "score": "s", "metrics": ["brier"], "gains": False}


@pytest.fixture
def job(spark, command, tmp_path):
    """Runs a config; a run that is done also gives its overall metrics."""

    def run(*arguments, **config):
        defaults = {"name": "job", "run": "r", "input": {"sql": ROWS}, "output": {"path": tmp_path / "out"}}
        config = defaults | QUICK | config
        done = command("run", write_config(tmp_path, **config), *arguments)
        done.load = lambda: spark_eval.load(spark, tmp_path / "config.yaml")
        done.values = lambda: dict(done.load().metrics.where("segment = '{}'").select("metric", "value").collect())
        assert "Traceback" not in done.err and "\tat " not in done.err
        return done

    return run


def test_the_demo_prints_both_worked_examples(spark, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    out = command("demo").out
    lines = [line.split() for line in out.splitlines()]
    deciles = [line for line in lines if line[1:2] == ["200"]]
    assert [" ".join(line[i] for line in deciles) for i in (2, 3, 4, 5)] == [
        "33 30 27 25 23 19 15 11 7 2",
        "17.2% 15.6% 14.1% 13.0% 12.0% 9.9% 7.8% 5.7% 3.6% 1.0%",
        "17.2% 32.8% 46.9% 59.9% 71.9% 81.8% 89.6% 95.3% 99.0% 100.0%",
        "1.72 1.64 1.56 1.50 1.44 1.36 1.28 1.19 1.10 1.00",
    ]
    printed = {line[0]: line[1] for line in lines if len(line) > 1}
    assert [printed[f"campaign_{name}"] for name in ("contacts", "conversions", "profit")] == ["600", "90", "7,800"]
    errors = [float(printed[name].replace(",", "")) for name in ("sse", "mse", "standard_error")]
    assert errors == close([641_419_260_170_216, 91_631_322_881_459.5, 9_572_425.13], rel=1e-8)
    assert ["2017", "156,544,387", "140,001,758.86", "16,542,628.14"] in lines
    assert out.splitlines()[-1] == f"Report: {tmp_path / 'out' / 'campaign.html'}"


def test_the_terminal_shows_text_as_text_and_marks_weak_correlation(job):
    done = job(task="regression", label="id", metrics=["pearson"], segments=["g"], output=None)
    assert "g = [red]x" in done.out and "g = b\\x1b[2J" in done.out and "\x1b" not in done.out
    assert "weak correlation" in done.out


@pytest.mark.parametrize("kind", ["parquet", "orc", "json", "csv", "table"])
def test_inputs(spark, job, tmp_path, kind):
    writer = spark.sql(ROWS).write.partitionBy("day").option("header", True)
    source = {"table": "scores"} if kind == "table" else {"path": tmp_path / f"in [1].{kind}"}
    writer.mode("overwrite").saveAsTable("scores") if kind == "table" else writer.save(str(source["path"]), kind)
    if kind in ("parquet", "csv"):  # `where` must keep this partition from being read
        (source["path"] / "day=d9").mkdir()
        (source["path"] / "day=d9" / f"broken.{kind}").write_bytes(b"\xff not data")
    done = job("--var", "ds=d2", input=source | {"where": "day = :ds AND id > 9 - 3", "derive": {"S": "1 - s"}})
    spark.sql("DROP TABLE IF EXISTS scores")
    assert done.code == 0, done.err
    assert (done.values()["rows"], done.values()["brier"]) == (5, 0.5625)


def test_only_the_needed_columns_are_read(spark, tmp_path):
    from spark_eval.config import Evaluation
    from spark_eval.engine.segments import Slicings
    from spark_eval.prepare.columns import Table
    from spark_eval.prepare.table import Prepared

    spark.sql(ROWS).write.parquet(str(tmp_path / "in"))
    rows = Prepared(Table(spark.read.parquet(str(tmp_path / "in"))), Evaluation(**QUICK), Slicings([]), []).rows.frame
    with pytest.MonkeyPatch.context() as patch:
        printed = []
        patch.setattr("builtins.print", printed.append)
        rows.explain("formatted")
    assert "ReadSchema: struct<y:int,s:double>" in printed[0]


@pytest.mark.parametrize("value", ["x' OR '1'='1", "${env:HOME}", "a\\", ":ds"])
def test_a_variable_is_a_value_never_sql(job, value):
    source = {"sql": ROWS, "derive": {"said": ":ds"}, "where": f"day = :ds OR (id < 2 AND length(said) = {len(value)})"}
    assert job("--var", f"ds={value}", input=source).values()["rows"] == 2


@pytest.mark.parametrize(
    ("config", "code", "words"),
    [
        ({"label": "why"}, 2, "no column 'why'"),
        ({"input": {"sql": ROWS, "where": "dai = 'd1'"}}, 2, "input.where"),
        ({"input": {"sql": "SELEC 1"}}, 2, "Syntax error"),
        ({"input": {"table": "absent"}}, 2, "absent"),
        ({"input": {"path": "/absent/day=1"}}, 4, "has arrived"),
        ({"input": {"path": ROOT / "README.md"}}, 4, "give `format`"),
        ({"score": "day"}, 4, "such as 'd1'"),
    ],
)
def test_exit_codes(job, config, code, words):
    done = job(**config)
    assert (done.code, words in done.err) == (code, True), done.err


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
    assert {row.run for row in spark.read.parquet(str(tmp_path / "out ?1?" / "metrics")).collect()} == set(names)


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


def late(job, labels, **options):
    source = {"sql": f"SELECT id, s FROM ({ROWS})"}
    return job(
        input=source, labels={"sql": labels.replace("ROWS", f"({ROWS})"), "join_on": "ID"} | options, segments="g"
    )


def test_late_labels(job):
    some = "SELECT string(id * 1D) AS id, y, g FROM ROWS WHERE id < 9 UNION ALL SELECT 'other', 1, '' FROM range(2)"
    assert "3 of 12" in late(job, some).err
    found = late(job, some, unmatched="skip").values()
    assert (found["rows"], found["rows_missing_label"], found["brier"]) == (9, 3, 0.0625)


def test_a_label_table_of_events_alone(job):
    events = "SELECT id, y, g FROM ROWS WHERE y = 1"
    done = late(job, events)
    assert (done.code, "`unmatched: {label: 0}`" in done.err) == (4, True)
    assert late(job, events, unmatched={"label": 0}).values() == job().values()
    assert late(job, f"{events} AND false", unmatched={"label": 0}).code == 4


def test_a_prediction_that_matches_twice_is_refused(job):
    labels = {"sql": "SELECT 987654 AS id, 1 AS y FROM range(2)", "join_on": "id"}
    done = job(input={"sql": "SELECT 987654 AS id, 0.5 AS s"}, labels=labels)
    assert (done.code, "1 prediction row" in done.err, "HAVING count(*) > 1" in done.err) == (4, True, True)
    assert "987654" not in done.err
