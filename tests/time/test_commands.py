"""`runs`, `compare`, `report --from --to` and `delete`."""

import json

import pytest

import spark_eval
from tests.helpers import close, key, write_config
from tests.time.days import day, literal, overall, statuses

ERRORS = {"task": "regression", "score": None, "prediction": "p", "metrics": ["mae", "rmse"], "segments": ["g"]}
# The error is 1 in A and 3 in B on both days, and A's share goes from 3/4 to 1/4. On the third day B's is 7.
MIX = [(1, "A", 1, 3), (1, "B", 3, 1), (2, "A", 1, 1), (2, "B", 3, 3), (3, "A", 1, 1), (3, "B", 7, 3)]


def source(rows, repeated):
    each = [(number, g, 0, p, w) for number, g, p, w in rows for _ in range(w if repeated else 1)]
    return literal(*each, columns="day, g, y, p, w")


def test_runs_and_compare(spark, job, command, tmp_path):
    gates, config = [{"metric": "mae", "max": 3}], tmp_path / "config.yaml"
    settings = {"period": "day", "maturity": {"after": "1d", "as_of": "${ds}"}, "gates": gates} | ERRORS
    arguments = "--var", f"ds={day(4)}", "--var", "unused=hunter22", "--verdict", tmp_path / "v.json"
    done = job(*arguments, input=source([*MIX, (4, "A", 1, 1)], repeated=True), **settings)
    assert (done.code, f"Where mae of p moved most from run {day(2)} to {day(3)}, by g" in done.out) == (3, True), (
        done.err
    )
    (check,) = json.loads((tmp_path / "v.json").read_text())["checks"]
    assert (check["run"], check["metric"], check["status"], check["value"]) == (day(3), "mae", "fail", 5.5)
    assert json.loads(done.rows("runs")[0].config)["variables"] == {"ds": day(4), "unused": "***"}

    listed = json.loads(command("runs", config, "--json").out)
    assert [(run["run"], run["status"], run["rows"], run["value"]) for run in listed] == [
        (day(4), "pending", 1, None),
        (day(3), "failed", 4, 5.5),
        (day(2), "passed", 4, 2.5),
        (day(1), "passed", 4, 1.5),
    ]
    assert "failed" in command("runs", config).out

    moves = spark_eval.compare(spark, config)
    assert " ".join(moves.columns[5:]) == "against metric difference lower upper p_value effect"
    found = {(row.metric, key(row)): row for row in moves.collect()}
    assert {(row.run, row.against) for row in found.values()} == {(day(3), day(2))}
    assert [found["mae", g].effect for g in "AB"] == [0, 3] and found["rmse", "B"].effect is None
    assert found["mae", None].lower < 0 < found["mae", None].difference == 3 and found["mae", None].p_value > 0.05
    told = command("compare", config, "--run", day(2), "--against", day(1)).out
    assert "Of the overall 1, 0 is within the segments of g, and 1 is a change of mix." in told
    assert command("compare", config, "--run", day(1)).code == 2
    assert command("report", config, "--run", day(4), "-o", tmp_path / "r.html").code == 0


def test_effects_follow_the_weights_of_runs_without_periods(spark, job, tmp_path):
    for number in (1, 3):
        job(run=f"v{number}", input=source([row for row in MIX if row[0] == number], False), weight="w", **ERRORS)
    moves = spark_eval.compare(spark, tmp_path / "config.yaml").where("metric = 'mae'").collect()
    assert {key(row): (row.difference, row.effect) for row in moves} == {
        None: (4, None),
        "A": (0, 0),
        "B": (4, close(2)),
    }


@pytest.mark.slow
def test_the_report_of_a_span_and_deleting(job, command, tmp_path):
    config, settings = tmp_path / "config.yaml", {"input": source(MIX, True), "period": "day", "windows": "2d"} | ERRORS
    other = job(name="job2", **settings).load()
    done = job(**settings)
    assert command("report", config, "--from", day(2), "--to", day(9), "-o", tmp_path / "r.html").code == 0
    assert "Predictions miss by 4 on average" in (page := (tmp_path / "r.html").read_text()) and "8 rows used" in page
    assert command("report", config, "--from", day(8), "--to", day(9)).code == 2

    more = settings | {"prediction": None, "models": {"new": {"prediction": "w"}, "p": {"prediction": "p"}}}
    (later := tmp_path / "later").mkdir()
    with_new_model = write_config(later, name="job", label="y", output={"path": tmp_path / "out"}, **more)
    assert command("report", with_new_model, "--from", day(2), "-o", tmp_path / "r.html").code == 0

    listed = command("delete", config, "--before", day(2))
    assert (f"Would delete 1 run of job/2d\n  {day(1)}" in listed.out, len(statuses(done.load()))) == (True, 3)
    assert command("delete", config, "--before", day(2), "--yes").code == 0
    stored = done.load()
    assert (sorted(statuses(stored)), statuses(stored.windows["2d"])) == ([day(2), day(3)], {day(3): "passed"})
    assert len(statuses(other)) == len(statuses(other.windows["2d"])) == 3
    assert command("delete", config, "--run", day(1), "--yes").code == 2  # nothing is left of it

    rebuilt = job(**settings | {"input": source(MIX[4:], True)}).load().windows["2d"]
    assert overall(rebuilt, day(2))["periods"].value == 1


@pytest.mark.parametrize(
    "arguments", [["delete"], ["delete", "--before", "soon"], ["report", "--from", day(1), "--run", "r"]]
)
def test_wrong_options(command, tmp_path, arguments):
    (config := tmp_path / "c.yaml").write_text("{input: {table: t}, task: binary, label: y, score: s}")
    done = command(arguments[0], config, *arguments[1:])
    assert (done.code, "--" in done.err) == (2, True)
