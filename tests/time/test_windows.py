"""Windows, merged from summaries."""

import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from spark_eval import evaluate
from spark_eval.result import Tables
from spark_eval.store.folder import FolderStore
from spark_eval.store.windows import Windows
from tests.helpers import ROOT, assert_same_tables, binary, close, gains, key, metrics, rows_of
from tests.time.days import TASKS, by_run, day, drawn, literal, overall, statuses

EXPECTED = {"binary": "log_loss", "regression": "pearson", "multiclass": "kappa"}
RANKED = {"auc", "gini", "ks", "top_lift", "auc_bound", "gain_bound", "periods"}
TWO_DAYS = [(1, 1, 0.4), (1, 0, 0.2), (2, 1, 0.8), (2, 0, 0.6)]
WINDOWED = {"period": "day", "windows": "2d", "metrics": ["auc", "brier"]}


def latest(result, length):
    window = result.windows[length]
    last = max(statuses(window))
    return Tables({name: rows.where(f"run = '{last}'") for name, rows in window.tables.items()})


def check_sums(task, seed, weighted, before_the_whole=lambda: None):
    frame = drawn(seed, days=(0, 1, 2, 4))
    options = TASKS[task] | {"task": task, "segments": ["g"], "weight": "w" if weighted else None}
    with evaluate(frame, period="day", windows="4d", **options) as result:
        tables = {
            name: rows_of(rows) for name, rows in latest(result, "4d").tables.items() if name not in ("runs", "gains")
        }
    kept = {row["metric"] for row in tables["metrics"]} - RANKED
    assert {"rows", EXPECTED[task]} <= kept and "comparisons" in tables
    assert sum(row["lower"] is not None for row in tables["metrics"]) >= 10
    before_the_whole()
    with evaluate(frame[frame.day >= day(1)], **options) as whole:
        for name, rows in tables.items():
            assert_same_tables(
                *([row for row in each if row.get("metric", "rows") in kept] for each in (rows, rows_of(whole[name])))
            )


@pytest.mark.parametrize("task", TASKS)
@settings(max_examples=2, phases=[Phase.generate])
@given(st.integers(0, 1_000))
def test_sum_metrics_equal_a_run_on_all_the_rows(spark, task, seed):
    check_sums(task, seed, weighted=seed % 2)


def test_windows_on_the_executors(spark, resize):
    resize(driver_segments=0, task_spans=2)
    check_sums("binary", 1, True, resize)


def shaped(seed, rows):
    """A segment for each shape of scores, on three days."""
    rng, frames = np.random.default_rng(seed), []
    for number in (1, 2, 3):
        y, z = (rng.random((6, rows)) < 0.15).astype(int), rng.normal(size=(6, rows))
        z += y
        shapes = {
            "smooth": z[0],
            "tied": z[1].round(1).clip(-4, 4),
            "bunched": np.where(rng.random(rows) < 0.6, 0.5 + 1e-9 * z[2] * (number > 1), z[2]),
            "shifting": z[3] * number + number,
            "apart": z[4] + 100 * number,
            "rare": np.where(y[5] & (rng.random(rows) < 0.1), 3, 0) + rng.normal(size=rows),
        }
        for labels, (name, scores) in zip(y, shapes.items(), strict=True):
            weights = rng.lognormal(0, 1.5, rows)
            frames.append(pd.DataFrame({"day": day(number), "g": name, "y": labels, "s": scores, "w": weights}))
    return pd.concat(frames, ignore_index=True)


def check_bounds(frame, before_the_whole=lambda: None, **options):
    options |= {"segments": ["g"], "metrics": ["auc", "ks"], "curves": False}
    with binary(frame, period="day", windows="1w", **options) as result:
        window = latest(result, "1w")
        found, groups = metrics(window), gains(window)
    before_the_whole()
    with binary(frame, **options) as whole:
        exact, exact_groups = metrics(whole), gains(whole)
    assert len(found) == 7 and len(groups) >= 6
    for segment, own in found.items():
        rows = frame[frame.g == segment] if segment else frame
        truth = roc_auc_score(rows.y, rows.s, sample_weight=rows.w if "weight" in options else None)
        bound, auc = own["auc_bound"].value, own["auc"]
        assert abs(auc.value - truth) <= bound + 1e-12 and bound <= (0.005 if segment else 0.0005), segment
        assert (bound == 0) == (segment == "tied")
        assert (auc.lower + bound, auc.upper - bound) == close(exact[segment]["auc"][7:9], abs=bound + 1e-4)
        assert own["ks"].value == close(exact[segment]["ks"].value, abs=0.01 if segment else 0.001)
        if (bound := own["gain_bound"].value) is None:
            assert segment not in groups and "to bound the gains" in own["gain_bound"].note
            continue
        true_gain = {row.bucket: row.cum_gain for row in exact_groups[segment]}
        misses = [abs(row.cum_gain - true_gain[row.bucket]) for row in groups[segment] if row.bucket in true_gain]
        assert misses and max(misses) <= bound + 1e-12 and bound <= 0.02, segment


@pytest.mark.parametrize(
    "options",
    [{}, {"weight": "w", "gains": {"groups": 20}}, {"gains": {"ties": "keep"}}, {"gains": {"edges": [0, 0.5, 2]}}],
    ids=["deciles", "weighted", "ties kept", "bands"],
)
@settings(max_examples=1, phases=[Phase.generate])
@given(st.data())
def test_the_true_auc_and_gains_lie_within_the_bounds(spark, options, data):
    check_bounds(shaped(data.draw(st.integers(1, 1_000)), 3_000), **options)


@pytest.mark.parametrize(("engine", "without"), [("riding", "bunched"), ("at_scale", "rare")], indirect=["engine"])
def test_sketches_of_a_large_table_are_those_of_a_small_one(spark, resize, engine, without):
    frame = shaped(1, 700).query(f"g != '{without}'")
    options = {"period": "day", "windows": "3d", "segments": ["g"], "weight": "w"}
    large = binary(frame, metrics=["auc", "ks"], **options).windows["3d"]
    resize()
    small = binary(frame, metrics=["auc", "ks"], **options).windows["3d"]
    assert_same_tables(*(by_run(each.metrics)[day(3)] for each in (large, small)))


def test_gains_that_cannot_be_bounded_are_left_out(spark):
    spread = pd.DataFrame({"day": day(1), "y": 0, "s": np.arange(50_000) / 50_000})
    at_the_cut = pd.DataFrame({"day": day(2), "y": 1, "s": 0.90001 + np.arange(20) * 1e-7})
    result = binary(pd.concat([spread, at_the_cut]), period="day", windows="2d", metrics=["top_lift"])
    found = overall(result.windows["2d"], day(2))
    assert (found["top_lift"].value, found["gain_bound"].value) == (None, None) and "too close" in found[
        "top_lift"
    ].note
    assert day(2) not in by_run(result.windows["2d"].gains)


def test_a_window_reads_no_old_input_and_follows_a_rerun(job):
    def window(*rows):
        done = job(input=literal(*rows), **WINDOWED)
        assert done.code == 0, done.err
        found = overall(done.load().windows["2d"], day(2))
        return [found[name].value for name in ("auc", "auc_bound", "periods", "rows")]

    job(input=literal(*TWO_DAYS[:2]), period="day", metrics=["brier"])  # its summary is stored all the same
    assert window(*TWO_DAYS[2:]) == [0.75, 0, 2, 4]
    assert window((1, 1, 0.9), (1, 0, 0.2)) == [1, 0, 2, 4]
    assert window(*TWO_DAYS) == [0.75, 0, 2, 4]


@pytest.mark.slow
def test_runs_under_another_definition_are_never_mixed_in(job):
    def run(number, **changes):
        source = literal((number, 1, 0.8, "a"), (number, 0, 0.3, "a"), columns="day, y, s, g")
        source |= {"derive": {"t": "s / 2", "z": "1 - y"}}
        done = job(input=source, **WINDOWED | {"windows": "9d"} | changes)
        return metrics(latest(done.load(), "9d"))

    run(1, threshold=0.7)
    run(2, metrics=["auc"])
    found = run(3, segments=["g"])
    assert [found[segment]["periods"].value for segment in (None, "a")] == [2, 1]
    assert (
        "definition: 2026-12-01. Backfill" in found[None]["periods"].note
        and "01 to 2026-12-02" in found["a"]["periods"].note
    )
    assert (found[None]["auc"].value, found[None]["brier"].value, found["a"]["brier"].value) == (1, None, close(0.065))
    assert "not computed on 2026-12-02" in found[None]["brier"].note
    found = run(4, score="t", metrics=["auc", "positive_rate"])[None]
    assert (found["rows"].value, found["auc"].value) == (6, None) and "score was another" in found["auc"].note
    assert run(5, label="z")[None]["periods"].value == 1


@pytest.mark.slow
def test_a_new_score_is_judged_against_the_span_of_the_old_and_an_old_day_rebuilds_no_later_window(job):
    job(input=literal(*TWO_DAYS), **WINDOWED)
    gates = [{"metric": "auc", "max_drop": 0.1, "against": {"window": "2d"}}]
    done = job(input=literal((3, 1, 0.1), (3, 0, 0.2), columns="day, y, t"), score="t", gates=gates, **WINDOWED)
    assert (done.code, "against 0.75 in 2 runs" in done.out) == (3, True), done.err
    done = job(input=literal(*TWO_DAYS[:2]), threshold=0.3, **WINDOWED)
    assert sorted(statuses(done.load().windows["2d"])) == [day(1), day(3)]


def test_a_slicing_of_many_segments_keeps_sums_only(spark):
    columns = "date_add(DATE'2026-12-01', int(id % 2)) AS day", "id DIV 4 AS g", "id DIV 2 % 2 AS y", "0.5 AS s"
    settings = WINDOWED | {"segments": ["g"], "gains": False}
    found = metrics(latest(binary(spark.range(4_004).selectExpr(*columns), **settings), "2d"))
    assert (found[None]["auc"].value, found["7"]["auc"].value, found["7"]["brier"].value) == (0.5, None, 0.25)
    assert "keeps sums only" in found["7"]["auc"].note


def test_gates_on_windows(spark):
    frame = shaped(2, 8_000).query("g == 'smooth'")
    settings = {"period": "day", "windows": ["2d", "5d"], "metrics": ["auc"], "gains": False}
    auc = overall(binary(frame, **settings).windows["2d"], day(3))["auc"].value
    gates = [{"metric": "auc", "window": "5d", "min": 0.5}, {"metric": "auc", "window": "2d", "max": auc + 1e-9}]
    gates += [{"metric": "periods", "window": "2d", "min": 2, "periods": "latest"}]
    gates += [{"metric": "rows", "window": "2d", "max_drop": 0}]
    checks = {(row.run, row.metric, row.window): row for row in binary(frame, gates=gates, **settings).checks.collect()}
    assert [checks[day(n), "auc", "5d"].status for n in (1, 2, 3)] == ["warn", "warn", "pass"]
    assert "has only 2 of its 5 days" in checks[day(2), "auc", "5d"].note
    assert [checks[day(n), "periods", "2d"].status for n in (1, 2)] == ["fail", "pass"]
    assert (checks[day(3), "auc", "2d"].status, "less than its bound" in checks[day(3), "auc", "2d"].note) == (
        "warn",
        True,
    )
    assert "16000 against 16000 in 1 run from 2026-11-30 to 2026-12-01" in checks[day(3), "rows", "2d"].note


class Killed(BaseException):
    pass


@pytest.mark.slow
def test_a_backfill_that_dies_leaves_whole_days_and_no_outdated_window(job, monkeypatch):
    """Each attempt dies one write further on, and starts from what the attempt before it left."""
    old, new = literal(*TWO_DAYS), literal(*TWO_DAYS, *TWO_DAYS, (3, 1, 0.5))
    settings, replace = WINDOWED | {"metrics": []}, FolderStore.replace
    done, seen = job(input=old, **settings), set()
    for write in ("job/2d runs", "job run_backups", "job metrics", "job run_summaries", "job/2d metrics"):

        def dying(store, table, runs, rows, write=write):
            replace(store, table, runs, rows)
            if f"{store.name} {table}" == write:
                raise Killed

        with monkeypatch.context() as patch, pytest.raises(Killed):
            patch.setattr(FolderStore, "replace", dying)
            job(input=new, **settings)
        stored = done.load()
        rows = {row.run: row.value for row in stored.metrics.where("metric = 'rows'").collect()}
        seen.add(tuple(sorted(rows.values())))
        assert not statuses(stored.windows["2d"]), write
    assert seen == {(2, 2), (1, 4, 4)}
    window = job(input=new, **settings).load().windows["2d"]
    assert {row.run: row.value for row in window.metrics.where("metric = 'rows'").collect()} == {
        day(1): 4,
        day(2): 8,
        day(3): 5,
    }


@pytest.mark.slow
def test_a_window_is_not_read_once_any_job_has_changed_its_day(spark, job, tmp_path, monkeypatch):
    job(input=literal(*TWO_DAYS), **WINDOWED)
    done = job(run=day(2))  # with no period
    assert statuses(done.load().windows["2d"]) == {day(1): "passed"}
    plain = spark.read.parquet(str(tmp_path / "out" / "runs" / "name=job%2F2d" / f"run={day(2)}"))
    assert [(row.status, row.window) for row in plain.collect()] == [("stale", "2d")]
    monkeypatch.setattr(Windows, "mark_stale", lambda *_: None)  # as a job that began before the windows were stored
    assert not statuses(job(run=day(1)).load().windows["2d"])


def test_a_window_and_a_job_cannot_share_a_name(job):
    job(name="a/2d")
    done = job(name="a", input=literal(*TWO_DAYS), **WINDOWED)
    assert (done.code, "another job's results" in done.err, "Aggregating" in done.err) == (2, True, False)
    job(name="b", input=literal(*TWO_DAYS), **WINDOWED)
    assert job(name="b/2d").code == 2


@pytest.mark.slow
def test_a_damaged_summary_is_left_out_and_named(job, tmp_path):
    job(input=literal(*TWO_DAYS[:2]), **WINDOWED)
    (file,) = (tmp_path / "out" / "run_summaries").rglob("*.parquet")
    for content in (b"not Parquet", b""):
        file.write_bytes(content)
        done = job(input=literal(*TWO_DAYS[2:]), **WINDOWED)
        periods = overall(done.load().windows["2d"], day(2))["periods"]
        assert ("'2026-12-01' is damaged" in done.err, periods.value, day(1) in periods.note) == (True, 1, True), (
            done.err
        )


def test_a_version_1_day_is_a_reference_and_in_no_window(job, tmp_path):
    shutil.copytree(ROOT / "tests" / "stored_v1", tmp_path / "out")
    for folder in (tmp_path / "out").glob("*/name=regression/run=*"):
        folder.rename(folder.with_name(f"run={day(1)}"))
    settings = WINDOWED | {"name": "regression", "task": "regression", "metrics": ["mae"]}
    done = job(input=literal((2, 1, 0.5), (3, 1, 0.5)), gates=[{"metric": "mae", "max_drop": 1e9}], **settings)
    assert sorted(check.note.partition(" in run ")[2][:10] for check in done.rows("checks")) == [day(1), day(2)]
    assert day(1) in overall(done.load().windows["2d"], day(2))["periods"].note
    assert {key(row) for row in done.rows("worst")} == {None}
