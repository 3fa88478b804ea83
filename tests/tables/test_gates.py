import json

import numpy as np
import pandas as pd
import pytest

from spark_eval import ConfigError
from tests.helpers import ROWS, binary, key, regression, write_config

SCORES = """
SELECT IF(id < 20, 'small', IF(id < 30, 'one class', 'large')) AS g, y,
       0.5 + 0.2 * (y - 0.5) * {signal} + 0.2 * sin(id) AS s,
       0.5 + 0.1 * (y - 0.5) + 0.2 * sin(id * 3) AS worse,
       0.5 + 0.2 * (y - 0.5) + 0.2 * sin(id * 7) AS alike
FROM (SELECT id, IF(id BETWEEN 20 AND 29, 1, id % 2) AS y FROM range(2000))
"""


def statuses(result):
    return {(row.metric, row.rule, row.model, key(row)): row.status for row in result.checks.collect()}


def test_limits(spark):
    gates = [
        {"metric": "auc", "min": 0.6, "segment_by": "G"},
        {"metric": "gini", "min": 0.75, "segment_by": "g", "significant": True, "min_rows": 15},
        {"metric": "brier", "max": 0.01, "severity": "warn"},
        {"metric": "rows", "min": 2000, "max": 2000},
    ]
    result = binary(spark.sql(SCORES.format(signal=1)), segments=["g"], metrics=[], gains=False, gates=gates)
    assert statuses(result) == {
        ("auc", "min", "s", "small"): "pass",
        ("auc", "min", "s", "large"): "pass",
        ("auc", "min", "s", "one class"): "fail",
        ("gini", "min", "s", "small"): "pass",
        ("gini", "min", "s", "large"): "fail",
        ("gini", "min", "s", "one class"): "skip",
        ("brier", "max", "s", None): "warn",
        ("rows", "min", "s", None): "pass",
        ("rows", "max", "s", None): "pass",
    }
    assert not result.passed
    assert result.runs.first().status == "failed"


def test_no_worse_than(spark):
    gates = [
        {"metric": "auc", "no_worse_than": "s"},
        {"metric": "brier", "no_worse_than": "s"},
        {"metric": "log_loss", "no_worse_than": "s", "margin": 0.05, "model": "alike"},
        {"metric": "gini", "no_worse_than": "s", "margin": 0.001, "model": "alike"},
    ]
    models = {name: {"score": name} for name in ("s", "worse", "alike")}
    result = binary(spark.sql(SCORES.format(signal=1)), score=None, models=models, metrics=[], gains=False, gates=gates)
    assert {(metric, model): status for (metric, _, model, _), status in statuses(result).items()} == {
        ("auc", "worse"): "fail",
        ("auc", "alike"): "pass",
        ("brier", "worse"): "fail",
        ("brier", "alike"): "pass",
        ("log_loss", "alike"): "pass",
        ("gini", "alike"): "fail",  # the evidence is too thin for that margin
    }


def test_a_warning_passes_and_max_drop_needs_a_store(spark):
    frame = spark.sql(SCORES.format(signal=1))
    assert binary(frame, metrics=[], gains=False, gates=[{"metric": "f1", "min": 1, "severity": "warn"}]).passed
    with pytest.raises(ConfigError, match="stored results"):
        binary(frame, gates=[{"metric": "auc", "max_drop": 0.1}])


def test_max_drop_follows_the_latest_earlier_run_that_passed(spark, command, tmp_path):
    def run(name, signal, **gate):
        config = write_config(
            tmp_path,
            name="job",
            run=name,
            input={"sql": SCORES.format(signal=signal)},
            task="binary",
            label="y",
            score="s",
            metrics=[],
            gains=False,
            gates=[{"metric": "auc", "max_drop": 0.02} | gate],
            output={"path": tmp_path / "out"},
        )
        done = command("run", config, "--verdict", tmp_path / "verdict.json")
        checks = spark.read.parquet(str(tmp_path / "out" / "checks")).where(f"run = '{name}'").collect()
        return done, checks[0] if checks else None

    done, check = run("v9", 1)
    assert (done.code, check.status) == (0, "skip")
    done, check = run("v10", 0.5)
    assert (done.code, check.status) == (3, "fail")
    assert all(words in done.out for words in ("FAIL auc of s, overall", "95% interval", "run v9", "max_drop is 0.02"))
    assert json.loads((tmp_path / "verdict.json").read_text())["exit_code"] == 3
    done, check = run("v11", 0.5)
    assert done.code == 3 and "run v9" in check.note
    assert run("v12", 0.5, against="v10")[0].code == 0
    assert run("v8", 0.1)[1].status == "warn"
    done, check = run("v13", 1, against="v99")
    assert (done.code, check) == (2, None)


DROP = {"metric": "brier", "max_drop": 0.02}
WORSE = {"sql": ROWS, "derive": {"other": "1 - s"}}


def test_max_drop_compares_two_runs_of_one_model_whatever_it_is_called(job):
    job(run="1")
    done = job(run="2", input=WORSE, score="other", gates=[DROP])
    assert (done.code, "0.5625" in done.out, "against 0.0625 in run 1" in done.out) == (3, True, True)


def test_max_drop_looks_further_back_for_a_value_that_the_last_run_lacks(job):
    job(run="1")
    job(run="2", metrics=[])
    assert job(run="3", input=WORSE, score="other", gates=[DROP]).code == 3


def test_a_gate_that_judges_nothing_says_so(job, tmp_path):
    def run(name, **gate):
        places = {"report": tmp_path / "r.html", "segments": ["day"]}
        done = job("--verdict", tmp_path / "v.json", run=name, gates=[gate], **places)
        told = done.out, (tmp_path / "r.html").read_text(), json.loads((tmp_path / "v.json").read_text())["message"]
        assert done.code == 0 and all("not judged" in each.lower() and "Gates passed" not in each for each in told)
        return {check.status for check in done.rows("checks")}, told

    statuses, told = run("1", **DROP)
    assert statuses == {"skip"} and all("No earlier run is stored" in each for each in told)
    statuses, told = run("2", metric="brier", max=0, segment_by="day", min_rows=7)
    assert statuses == {"warn"} and all("Only 6 rows; min_rows is 7" in each for each in told)
    assert run("3", metric="log_loss", max_drop=0)[0] == {"warn"}


def test_a_segment_that_is_gone_fails_once(job):
    def run(name, where):
        sql = "SELECT IF(id < 500, 'a', IF(id < 1000, 'b', 'small')) AS g, id, id % 2 AS y, 0.5 AS s FROM range(1005)"
        gate = {"metric": "rows", "max_drop": 50, "segment_by": "g", "min_rows": 10}
        return job(run=name, input={"sql": sql, "where": where}, segments=["g"], gates=[gate])

    assert run("1", "true").code == 0
    done = run("2", "g = 'a'")
    assert {key(check): check.status for check in done.rows("checks")} == {"a": "pass", "b": "fail"}
    assert (done.code, "g = b: The segment is gone. It had 500 rows in run 1" in done.out) == (3, True)
    assert run("3", "g = 'a'").code == 0
    assert "5 against 500 in run 3" in run("4", "id < 5").out  # though it is now under min_rows


@pytest.mark.parametrize(("first", "second"), [("31-12-2026", "01-01-2027"), ("fe12345", "ab67890")])
def test_ids_without_an_order_follow_when_they_were_first_stored(job, command, tmp_path, first, second):
    job(run=first)
    assert job(run=second, input=WORSE, score="other", gates=[DROP]).code == 3
    job(run=first)
    assert command("report", tmp_path / "config.yaml", "--out", tmp_path / "r.html").code == 0
    assert f"Run {second}" in (tmp_path / "r.html").read_text()


def test_four_rows_prove_nothing(spark):
    frame = pd.DataFrame({"y": [1, 1, 0, 0], "wrong": [0.1, 0.2, 0.8, 0.9], "right": [0.9, 0.8, 0.2, 0.1]})
    models, gate = {name: {"score": name} for name in ("wrong", "right")}, {"no_worse_than": "wrong", "margin": 0.01}
    result = binary(frame, score=None, models=models, gates=[gate | {"metric": "auc"}])
    intervals = [row for row in result.metrics.collect() + result.comparisons.collect() if row.lower is not None]
    assert len(intervals) > 20 and all(row.upper - row.lower > 0.01 for row in intervals)
    assert result.comparisons.where("metric = 'auc'").first().p_value > 0.05
    assert not result.passed


@pytest.mark.parametrize(("error", "status"), [(5, "fail"), (0, "pass")])
def test_a_constant_error_has_an_interval(spark, error, status):
    frame = spark.range(1_000).selectExpr("id AS y", f"id + {error} AS p", f"id + {error} AS same")
    gates = [{"metric": "mae", "max": 4, "significant": True, "model": "p"}]
    gates += [{"metric": "mae", "no_worse_than": "p", "margin": 0.1}]
    models = {name: {"prediction": name} for name in ("p", "same")}
    result = regression(frame, prediction=None, models=models, gates=gates)
    assert [row.status for row in result.checks.orderBy("model").collect()] == [status, "pass"]
    rows = result.metrics.collect() + result.comparisons.collect()
    assert all(row.lower < row.upper for row in rows if row.lower is not None)


def test_a_gate_over_many_segments_seldom_fails_by_chance_and_still_finds_a_bad_one(spark):
    rng, n = np.random.default_rng(4), 200 * 150
    frame = pd.DataFrame({"g": np.arange(n) % 200, "y": rng.integers(0, 2, n)})
    for name in "ab":  # an AUC of 0.76 and an accuracy of 0.6915, at the gates' very limits
        frame[name] = frame.y - 0.5 + rng.normal(size=n)
    frame.loc[frame.g == 7, "b"] *= -1
    gates = [{"metric": "auc", "min": 0.76, "significant": True}, {"metric": "auc", "no_worse_than": "a"}]
    gates += [{"metric": "accuracy", "min": 0.69, "significant": True}]
    settings = {"models": {name: {"score": name} for name in "ab"}, "threshold": 0, "metrics": [], "gains": False}
    result = binary(frame, score=None, segments=["g"], gates=[gate | {"segment_by": "g"} for gate in gates], **settings)
    checks = result.checks.collect()
    assert [(row.model, key(row)) for row in checks if row.status == "fail"] == [("b", "7")] * 3
    assert sum("may be chance" in row.note for row in checks) > 10
    assert result.metrics.where("metric = 'auc' AND model = 'a' AND upper < 0.76").count() > 0  # still 95% intervals


def test_a_variable_that_nothing_uses_is_named(job):
    done = job("--var", "dz=1", "--var", "ds=d1", "--var", "r=1", run="${r}", input={"sql": ROWS, "where": "day = :ds"})
    assert [line for line in done.err.splitlines() if "Warning" in line] == [
        "Warning: Nothing in the config uses --var dz."
    ]


def test_a_campaign_whose_sum_overflows_fails_its_gate(spark):
    frame = pd.DataFrame({"y": [1e308, 1e308, 1, 1, 1, 1], "p": [9, 8, 5, 5, 5, 5]})
    campaign, gates = {"budget": 4, "cost": 1, "value": 1}, [{"metric": "campaign_conversions", "min": 0}]
    result = regression(frame, metrics=[], gains=False, campaign=campaign, gates=gates)
    assert not result.passed and "overflow" in result.checks.first().note
