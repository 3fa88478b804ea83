"""Each day of the input is a run of its own."""

import json
from datetime import date

import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from spark_eval import ConfigError, DataError, evaluate
from spark_eval.dates import Span, last_mature, spell_days
from tests.helpers import assert_same_tables, binary, key, rows_of
from tests.time.days import TASKS, assert_same_runs, by_run, day, drawn, literal, overall, statuses

EXTRAS = {
    "binary": {"campaign": {"budget": 20, "cost": 1, "value": 3}},
    "regression": {"gains": True, "worst": {"rows": 3, "id": "id"}, "metrics": ["mae", "r2", "spearman", "p90_ae"]},
    "multiclass": {},
}
MAIN = {"binary": "brier", "regression": "mae", "multiclass": "accuracy"}


@pytest.mark.slow
@pytest.mark.parametrize("task", TASKS)
@settings(max_examples=1, phases=[Phase.generate])
@given(st.data())
def test_a_backfill_equals_daily_jobs(job, tmp_path_factory, task, data):
    seed, folder = data.draw(st.integers(1, 1_000)), tmp_path_factory.mktemp("days")
    frame = drawn(seed)
    frame[(frame.day != day(4)) | (frame.g != 4)].to_parquet(folder / "in.parquet")  # a segment goes
    drawn(seed + 1).to_parquet(folder / "old.parquet")
    gates = [
        {"metric": MAIN[task], "max_drop": 0.02, "model": "a"},
        {"metric": "rows", "max_drop": 900, "segment_by": "g"},
    ]
    gates += [
        {"metric": MAIN[task], "max_drop": 0, "against": {"window": "2d"}, "significant": True, "segment_by": "g"}
    ]
    gates += [{"metric": MAIN[task], "window": "3d", "no_worse_than": "a"}]
    options = {"task": task, "score": None, "metrics": None, "gains": None, "period": "day", "segments": ["g"]}
    options |= (
        TASKS[task] | EXTRAS[task] | {"windows": "3d", "gates": gates, "weight": "w" if task != "binary" else None}
    )
    options |= {} if task == "multiclass" else {"baseline": {"path": folder / "old.parquet"}}

    def run(output, where):
        done = job(input={"path": folder / "in.parquet", "where": where}, output={"path": folder / output}, **options)
        assert done.code in (0, 3), done.err
        return done

    whole = run("whole", "true").load()
    daily = [run("daily", f"day = '{day(number)}'") for number in (1, 2, 4)][-1].load()
    assert statuses(whole)[day(4)] == "failed"
    assert_same_runs(whole, daily)
    assert_same_runs(whole.windows["3d"], daily.windows["3d"])


@pytest.mark.slow
@pytest.mark.parametrize(("engine", "task"), [("at_scale", "regression"), ("riding", "binary")], indirect=["engine"])
def test_a_period_of_a_large_table_equals_a_run_on_its_rows(spark, resize, engine, task):
    frame = drawn(1, days=(1, 2), rows=3_000)
    frame.loc[frame.day == day(2), "t"] *= 2  # on this day alone, no probabilities
    options = TASKS[task] | EXTRAS[task] | {"task": task, "segments": ["g"], "baseline": drawn(2)}
    with evaluate(frame, period="day", **options) as whole:
        found = {name: by_run(rows) for name, rows in whole.tables.items() if name != "runs"}
    resize()
    for run, rows in frame.groupby("day"):
        with evaluate(rows, **options) as alone:
            assert alone.tables.keys() - {"runs"} == found.keys()
            for name, by_day in found.items():
                assert_same_tables(by_day[run], rows_of(alone[name]))


@pytest.mark.slow
def test_labels_that_are_not_final_are_pending(job, tmp_path):
    def run(as_of, **more):
        sql = "SELECT date_add(DATE'2026-12-01', int(id / 4)) AS day, id, id % 4 / 4 AS s FROM range(80)"
        labels = {"sql": "SELECT id, 1 AS y FROM range(3, 28, 4)", "join_on": "id", "unmatched": {"label": 0}}
        options = {
            "input": {"sql": sql},
            "labels": labels,
            "baseline": {"sql": sql},
            "metrics": ["auc"],
            "period": "day",
        }
        options |= {"maturity": {"after": "14d", "as_of": as_of}, "gates": [{"metric": "auc", "min": 0.9}]}
        return job("--verdict", tmp_path / "v.json", **options | more)

    early = run("2026-12-14")
    assert (early.code, "final on 2026-12-15" in early.err) == (4, True), early.err
    done = run("2026-12-20", report=tmp_path / "r.html")
    expected = {day(n): "passed" if n <= 6 else "pending" for n in range(1, 21)}
    stored = done.load()
    assert (done.code, statuses(stored)) == (0, expected), done.err
    pending = {name: row.value for name, row in overall(stored, day(7)).items()}
    assert pending == {"rows": 4, "rows_missing_prediction": 0, "rows_invalid": 0, "psi": 0}
    assert overall(stored, day(6))["auc"].value == 1 and by_run(stored.checks).keys() == {day(n) for n in range(1, 7)}
    assert json.loads((tmp_path / "v.json").read_text())["run"] == day(6)
    assert "Run 2026-12-06" in (tmp_path / "r.html").read_text() and "2026-12-07 to 2026-12-20" in done.out

    late = run("2026-12-23")  # no label has come for the 8th and 9th
    assert (late.code, "On 2026-12-08: None of the 4" in late.err, "of 2026-12-09 are" in late.err) == (4, True, True)
    expected[day(7)] = "passed"
    assert statuses(run("2026-12-21").load()) == expected
    assert statuses(run("2026-12-16").load()) == expected


def test_the_label_of_a_pending_row_may_hold_anything(spark):
    frame = pd.DataFrame({"day": [day(1), day(1), day(2)], "y": ["1", "0", "unknown"], "s": [0.9, 0.1, 0.5]})
    settings = {"period": "day", "metrics": ["auc"], "gains": False}
    result = binary(frame, maturity={"after": "1d", "as_of": date(2026, 12, 2)}, **settings)
    assert statuses(result) == {day(1): "passed", day(2): "pending"}
    with pytest.raises(DataError, match="no usable row in the input on 2026-12-02"):
        binary(frame.replace("unknown", None), **settings)


@pytest.mark.parametrize(
    "spelled",
    [
        "TIMESTAMP'2026-12-01 23:30:00Z'",
        "TIMESTAMP_NTZ'2026-12-02 23:30:00'",
        "' 2026-12-02'",
        "'2026-12-02 23:30:00'",
        "'2026-12-01T23:30:00Z'",
    ],
)
def test_a_time_has_its_day_in_the_sessions_zone(spark, spelled):
    spark.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
    try:
        frame = spark.sql(f"SELECT {spelled} AS day, 1 AS y, 0.5 AS s")
        assert statuses(binary(frame, period="day", metrics=[], gains=False)) == {day(2): "passed"}
    finally:
        spark.conf.set("spark.sql.session.timeZone", "UTC")


def test_bad_periods(spark, caplog):
    frame = pd.DataFrame({"day": [day(1), None, "2026-02-30", "12/01/2026"], "y": 1, "s": 0.5})
    settings = {"period": "day", "metrics": [], "gains": False}
    with pytest.raises(DataError, match=r"(?s)no date in 1 row.*no date from 1900 to 8999 in 2 rows"):
        binary(frame, **settings)
    result = binary(frame, invalid="skip", **settings)
    assert (by_run(result.metrics).keys(), "3 rows without a date" in caplog.text) == ({day(1)}, True)
    with pytest.raises(ConfigError, match="holds bigint, not dates"):
        binary(frame.assign(day=20261201), **settings)
    with pytest.raises(DataError, match="more than 1,000 days"):
        binary(pd.DataFrame({"day": list(map(day, range(1_001))), "y": 1, "s": 0.5}), **settings)


def test_rows_that_were_loaded_twice(job):
    rows = literal(
        (1, 1, 0.9, "secret"), (1, 0, 0.1, "secret"), (1, 0, 0.1, "b"), (2, 0, 0.1, "b"), columns="day, y, s, id"
    )
    done = job(input=rows, unique=["id", "day"])
    assert (done.code, "2 input rows share 1 key" in done.err, "secret" in done.err) == (4, True, False), done.err
    assert "GROUP BY `id`, `day` HAVING count(*) > 1" in done.err
    assert job(input=rows, unique=["id", "day", "y"]).code == 0


def errors(*by_day):
    """A table whose `mae` is this on each day."""
    return pd.DataFrame([{"day": day(i + 1), "y": 0.0, "p": error} for i, error in enumerate(by_day)])


def judged(frame, *gates, **more):
    result = evaluate(
        frame, task="regression", label="y", prediction="p", period="day", metrics=[], gates=list(gates), **more
    )
    return result, sorted(result.checks.collect(), key=lambda row: (row.run, row.rule))


def test_a_day_that_fails_is_no_reference_for_the_next(spark):
    gates = {"metric": "mae", "max_drop": 1}, {"metric": "mae", "min": 1, "periods": "latest"}
    result, checks = judged(errors(5, 7, 7, 0.5, 6, 6.5), *gates)
    drops = [(row.status, row.note.partition(" in run ")[2][:10]) for row in checks if row.rule == "max_drop"]
    assert drops == [
        ("warn", ""),
        ("fail", day(1)),
        ("fail", day(1)),
        ("pass", day(1)),
        ("pass", day(1)),
        ("pass", day(5)),
    ]
    assert not result.passed
    result, checks = judged(errors(0.5, 2), gates[1])
    assert (result.passed, statuses(result)) == (True, {day(1): "failed", day(2): "passed"})


def test_slow_decay_fails_against_a_fixed_span(spark):
    frame, first_week = errors(*(1 + 0.003 * i for i in range(25))), {"from": day(1), "to": day(7)}
    assert judged(frame, {"metric": "mae", "max_drop": 0.02})[0].passed
    _, checks = judged(frame, {"metric": "mae", "max_drop": 0.02, "against": first_week})
    assert [row.status for row in checks] == ["warn", *["pass"] * 9, *["fail"] * 15]
    assert "against 1.009 in 7 runs from 2026-12-01 to 2026-12-07" in checks[-1].note


def test_a_count_is_compared_with_a_spans_mean_and_no_day_with_itself_or_a_later_one(spark):
    frame = errors(1, 1, 1, 1).loc[[0, 0, 1, 1, 2, 2, 3]]
    gates = (
        {"metric": "rows", "max_drop": 0.5, "against": {"window": "3d"}},
        {"metric": "mae", "max_drop": 0, "against": day(3)},
    )
    _, checks = judged(frame, *gates)
    assert [row.status for row in checks if row.metric == "rows"] == ["warn", "pass", "pass", "fail"]
    assert [row.status for row in checks if row.metric == "mae"] == ["warn", "warn", "warn", "pass"]


def test_a_significant_drop_seldom_comes_by_chance_and_a_real_one_is_found(spark):
    columns = "date_add(DATE'2026-12-01', int(id % 2)) AS day", "id DIV 2 % 100 AS g", "0 AS y"
    noise = "abs(hash(id)) / 2147483648 + IF(id % 200 = 15, 0.3, 0) AS p"
    gate = {"metric": "mae", "max_drop": 0, "significant": True, "segment_by": "g"}
    _, checks = judged(spark.range(20_000).selectExpr(*columns, noise), gate, segments=["g"])
    assert [(row.run, key(row)) for row in checks if row.status == "fail"] == [(day(2), "7")]
    assert sum("not significantly" in row.note for row in checks) > 30
    assert any("may be chance among 100 tests" in row.note for row in checks)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"run": "r"}, "run: does not go with `period`"),
        ({"period": None, "windows": "7d"}, "windows: needs a `period`"),
        ({"windows": ["7 days"]}, "such as 14d"),
        ({"windows": ["0d"]}, "at least one day"),
        ({"maturity": {"after": "1d", "as_of": "31.12.2026"}}, "a date such as 2026-12-31"),
        ({"metrics": ["auc_bound"]}, "needs a gate's `window`"),
        ({"gates": [{"metric": "auc", "min": 0, "window": "7d"}]}, "'7d' is not in `windows`"),
        ({"windows": "7d", "gates": [{"metric": "average_precision", "min": 0, "window": "7d"}]}, "needs every row"),
        ({"gates": [{"metric": "auc", "max_drop": 0, "against": {"from": day(1)}}]}, "or else `from` and `to`"),
        ({"gates": [{"metric": "auc", "max_drop": 0, "against": {"from": day(2), "to": day(1)}}]}, "is after `to`"),
    ],
)
def test_keys_that_do_not_go_together(settings, words):
    with pytest.raises(ConfigError, match=words):
        binary(pd.DataFrame(), **{"period": "day"} | settings)


def test_lengths_of_time():
    assert [Span.ending("2026-04-30", length).first for length in ("1d", "2w", "1m")] == [
        "2026-04-30",
        "2026-04-17",
        "2026-04-01",
    ]
    assert str(last_mature("1m", date(2026, 2, 28))) == "2026-01-31"
    assert spell_days(map(day, (5, 1, 2, 3))) == "2026-12-01 to 2026-12-03, 2026-12-05"
