"""The job from a config: inputs, late labels and the terminal."""

import io
import re
import runpy

import pytest

from tests.helpers import QUICK, ROOT, ROWS, SAIL, close, refused_on_sail, write_config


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
    assert printed["percent_bias"] == "0"
    assert out.splitlines()[-1] == f"Report: {tmp_path / 'out' / 'campaign.html'}"


def test_the_terminal_shows_text_as_text_and_marks_weak_correlation(job):
    done = job(task="regression", label="id", metrics=["pearson"], segments=["g"], output=None)
    assert "g = [red]x" in done.out and "g = b\\x1b[2J" in done.out and "\x1b" not in done.out
    assert "weak correlation" in done.out


@pytest.mark.parametrize(
    "kind", ["parquet", "json", "csv", *(pytest.param(each, marks=refused_on_sail(each)) for each in ("orc", "table"))]
)
def test_inputs(spark, job, tmp_path, kind):
    writer = spark.sql(ROWS).write.partitionBy("day").option("header", True)
    source = {"table": "scores"} if kind == "table" else {"path": tmp_path / f"in [1].{kind}"}
    writer.mode("overwrite").saveAsTable("scores") if kind == "table" else writer.save(str(tmp_path / "in"), kind)
    kind == "table" or (tmp_path / "in").rename(source["path"])  # Sail writes to no such name
    if kind in ("parquet", "csv"):  # `where` must keep this partition from being read
        (source["path"] / "day=d9").mkdir()
        (source["path"] / "day=d9" / f"broken.{kind}").write_bytes(b"\xff not data")
    done = job("--var", "ds=d2", input=source | {"where": "day = :ds AND id > 9 - 3", "derive": {"S": "1 - s"}})
    spark.sql("DROP TABLE IF EXISTS scores")
    assert done.code == 0, done.err
    assert (done.values()["rows"], done.values()["brier"]) == (5, 0.5625)


def test_only_the_needed_columns_are_read(spark, tmp_path):
    from spark_eval.config import Evaluation
    from spark_eval.rows.prepare import Prepared
    from spark_eval.rows.roles import Roles
    from spark_eval.sources.columns import Table

    spark.sql(ROWS).write.parquet(str(tmp_path / "in"))
    rows = Prepared(Table(spark.read.parquet(str(tmp_path / "in"))), Roles.of(Evaluation(**QUICK))).rows.frame
    with pytest.MonkeyPatch.context() as patch:
        printed = []
        patch.setattr("builtins.print", printed.append)
        rows.explain("formatted")
    assert re.search(
        r"projection=\[y@3 as #\d+, s@4 as #\d+, C" if SAIL else "ReadSchema: struct<y:int,s:double>", printed[0]
    )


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


def test_the_script_returns_on_success_and_leaves_the_session_running(spark, tmp_path, monkeypatch):
    """On Databricks, any SystemExit fails a script task."""

    def script(**config):
        monkeypatch.setattr(
            "sys.argv", ["evaluate.py", str(write_config(tmp_path, input={"sql": ROWS}, **QUICK, **config))]
        )
        runpy.run_path(str(ROOT / "jobs" / "evaluate.py"), run_name="__main__")

    script()
    with pytest.raises(SystemExit, match="3"):
        script(gates=[{"metric": "brier", "max": 0}])
    assert spark.range(1).count() == 1


def test_a_terminal_that_lacks_a_letter(job, monkeypatch):
    monkeypatch.setattr("sys.stdout", terminal := io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
    assert job(name="Zürich").code == 0 and b"Z\\xfcrich" in terminal.buffer.getvalue()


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


@pytest.mark.parametrize("extra", ["", "UNION ALL SELECT 3, 1"])
def test_a_large_label_table_is_joined_and_checked_like_a_small_one(job, monkeypatch, extra):
    monkeypatch.setattr("spark_eval.sources.labels._TASK_KEYS", 2)
    done = job(
        input={"sql": f"SELECT id, s FROM ({ROWS})"},
        labels={"sql": f"SELECT id, y FROM ({ROWS}) {extra}", "join_on": "id"},
    )
    assert "More than one label row matches 1 prediction" in done.err if extra else done.values()["brier"] == 0.0625
