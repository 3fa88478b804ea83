"""The test suite on Sail, the same configs on both engines, and Sail on a machine without Java."""

import json
import re
import sys

import pyarrow.dataset as ds
import pytest

from tests.helpers import QUICK, ROOT, assert_same_tables, write_config
from tests.integration import awkward
from tests.integration.services import MAIN, TOOLS, environment, run, started, wait_for

SAIL = TOOLS / "sail"
PREFIXES = {"jvm": MAIN, "sail": SAIL}
RUN = "é *%41/007"


def test_the_suite_on_sail():
    printed = run(SAIL / "bin/pytest", "-q", "--tb=short", "-m", "", env=environment(SAIL, SPARK_EVAL_ENGINE="sail"))
    assert [line for line in re.findall("SKIPPED.*", printed) if "Sail refuses" not in line] == []


def test_the_same_configs_give_the_same_tables_and_each_engine_opens_the_others(tmp_path):
    configs = awkward.configs(tmp_path)

    def jobs(engine, output, names, verb="run", **more):
        commands = []
        for name in names:
            config = configs[name] | {"name": name, "output": {"path": tmp_path / output}}
            config |= ({} if "period" in config else {"run": RUN}) | more
            (file := tmp_path / f"{engine}-{output}-{verb}-{list(configs).index(name)}.yaml").write_text(
                json.dumps(config, default=str)
            )
            commands.append([verb, str(file)])
        return commands

    def codes(engine, commands):
        (file := tmp_path / "commands.json").write_text(json.dumps(commands))
        prefix, script = PREFIXES[engine], ROOT / "tests/integration/engine_jobs.py"
        printed = run(prefix / "bin/python", script, engine, file, env=environment(prefix), cwd=tmp_path)
        (tmp_path / f"{engine}.log").write_text(printed)
        return json.loads(re.findall(r"(?m)^\[[\d, ]+\]$", printed)[-1])

    def rows(output, table):
        stored = ds.dataset(
            tmp_path / output / table, partitioning=ds.HivePartitioning.discover(segment_encoding="none")
        )
        by_name = {}
        for row in stored.to_table().to_pylist():
            by_name.setdefault(row["name"], []).append(row)
        return by_name

    expected = [{"infinite": 4, "changed": 4, "large": 3}.get(name, 0) for name in configs]
    assert [codes(engine, jobs(engine, engine, configs)) for engine in PREFIXES] == [expected] * 2
    tables = sorted(path.name for path in (tmp_path / "jvm").iterdir())
    assert tables == sorted(path.name for path in (tmp_path / "sail").iterdir()) and len(tables) == 11
    for table in set(tables) - {"runs", "run_summaries"}:
        one, other = rows("jvm", table), rows("sail", table)
        assert one.keys() == other.keys(), table
        for name in one:
            assert_same_tables(one[name], other[name])

    # A segment that is spelled otherwise would be gone, and an unread run would leave the gate nothing to judge.
    gates = [
        {"metric": "rows", "max_drop": 0, "segment_by": key, "against": RUN} for key in configs["keys"]["segments"]
    ]
    for engine, other in (("jvm", "sail"), ("sail", "jvm")):
        report = {"report": tmp_path / f"{engine}.html"}
        commands = jobs(engine, other, ["é [weighted] 007"], "report", **report)
        commands += jobs(engine, other, ["keys"], run="next", gates=gates)
        commands += [
            [*each, "--from", "2026-01-01"]
            for each in jobs(engine, other, ["days"], "report", report=tmp_path / "span.html")
        ]
        assert codes(engine, commands) == [0, 0, 0] and "campaign_profit" in report["report"].read_text()
        assert "auc_bound" in (tmp_path / "span.html").read_text()
        assert {row["status"] for row in rows(other, "checks")["keys"]} == {"pass"}
        assert {row["run"] == "next": row["engine"] for row in rows(other, "runs")["keys"]} == {
            True: engine,
            False: other,
        }


@pytest.fixture(scope="module")
def without_java(tmp_path_factory):
    """The environment of a fresh install of the wheel."""
    folder, uv = tmp_path_factory.mktemp("wheel"), [sys.executable, "-m", "uv"]
    run(*uv, "build", "--wheel", "--python", sys.executable, "--out-dir", folder)
    run(*uv, "venv", "--python", sys.executable, folder / "env")
    run(*uv, "pip", "install", "--python", folder / "env/bin/python", f"{next(folder.glob('*.whl'))}[sail]")
    return {key: value for key, value in environment(PATH=folder / "env/bin").items() if key != "JAVA_HOME"}


def test_the_readmes_config_runs_without_java_and_prints_no_log(without_java, tmp_path):
    (tmp_path / "scores.csv").write_text("region,churned,p_churn\nEU,1,0.9\nEU,0,0.2\nUS,1,0.7\nUS,0,0.4\n")
    (tmp_path / "churn.yaml").write_text(re.search("(?s)```yaml\n(.*?)```", (ROOT / "README.md").read_text())[1])
    refusal = run("spark-eval", "run", "churn.yaml", env=without_java, cwd=tmp_path, code=1)
    assert "openjdk-25" in refusal and "`--engine sail`" in refusal
    printed = run("spark-eval", "run", "churn.yaml", "--engine", "sail", env=without_java, cwd=tmp_path)
    assert "Gates passed" in printed and not re.search("(?i)INFO|WARN|sail_|grpc", printed)
    assert (tmp_path / "out/churn.html").stat().st_size > 500_000


def test_evaluate_on_pandas_without_java(without_java, tmp_path):
    block = re.search("(?s)```python\n(.*?)```", (ROOT / "README.md").read_text())[1]
    again = "print(evaluate(df, task='binary', label='churned', score='p_churn').runs.first().engine)"
    printed = run("python", "-c", block + again, env=without_java | {"SPARK_EVAL_ENGINE": "sail"}, cwd=tmp_path)
    assert "cum gain" in printed.replace("_", " ") and printed.endswith("sail\n")


def test_tz_is_the_sessions_zone_and_a_stopped_job_leaves_no_rows_behind(without_java, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    env = without_java | {"SPARK_EVAL_ENGINE": "sail", "TZ": "Asia/Tokyo", "TMPDIR": str(scratch)}
    source = {"sql": "SELECT timestamp_seconds(0) AS t, 1 AS y, 0.5D AS s"}
    printed = run("spark-eval", "run", write_config(tmp_path, input=source, segments="t", **QUICK), env=env)
    assert "1970-01-01 09:00:00" in printed
    (tmp_path / "a.csv").write_text("y,s\n" + "1,0.5\n" * 3_000_000)
    config = write_config(tmp_path, input={"path": tmp_path / "a.csv"}, **QUICK)
    with started("spark-eval", "run", config, log=tmp_path / "log", env=env) as process:
        wait_for(lambda: list(scratch.glob("spark-eval-*/*")), "the rows to be saved")
        process.terminate()
        assert (process.wait(), list(scratch.glob("spark-eval-*"))) == (1, [])


def test_make_demo_without_java(tmp_path):
    run("git", "clone", "--quiet", ROOT, tmp_path)
    printed = run("make", "demo", f"PYTHON={sys.executable}", env=environment(JAVA_HOME=tmp_path), cwd=tmp_path)
    assert "No Java" in printed and "7,800" in printed
