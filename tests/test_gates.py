import json

import pytest

from spark_eval import ConfigError
from tests.helpers import binary, key, write_config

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
    assert run("v8", 0.1)[1].status == "skip"
    done, check = run("v13", 1, against="v99")
    assert (done.code, check) == (2, None)
