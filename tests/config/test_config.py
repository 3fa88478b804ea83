import json
import subprocess
import sys

import pytest

from spark_eval import ConfigError
from spark_eval.config import load_config
from tests.helpers import ROOT

BASE = "input: {table: t}\ntask: binary\nlabel: y\nscore: s\n"
MODELS = "input: {table: t}\ntask: binary\nlabel: y\nmodels: {a: {score: s}, b: {score: t}, c: {prediction: h}}\n"


@pytest.fixture
def load(tmp_path):
    def read(text, **variables):
        path = tmp_path / "job.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_config(path, variables)

    return read


def test_yaml_keeps_spellings(load):
    config = load(
        BASE + "name: NO\nrun: 1.10\npositive: on\nthreshold: 1e-3\nsegments: [007, [2026-01-01, yes]]"
    ).config
    assert (config.name, config.run, config.positive, config.threshold) == ("NO", "1.10", "on", 0.001)
    assert config.segments == [["007"], ["2026-01-01", "yes"]]


@pytest.mark.parametrize(
    "typed",
    [
        b"\xef\xbb\xbf" + (BASE + "segments: g\nmetrics: auc\n").replace("\n", "\r\n").encode(),
        (BASE + "segments: [g]\nmetrics: [auc]").encode("utf-16"),
        BASE.replace("binary", "Binary") + "segments: [g]\nmetrics: [AUC]\ninvalid: SKIP",
        "---\n# A comment\n"
        + BASE
        + "gates:\n  # - {metric: auc}\nsegments:\n- g\n- [g]\nmetrics:\n    - auc\ngains: True",
    ],
)
def test_configs_as_people_type_them(load, typed):
    config = load(typed).config
    assert (config.segments, config.metrics, config.gates) == ([["g"]], ["auc"], [])


def test_all_mistakes_come_together_with_lines_and_nearest_names(load):
    with pytest.raises(ConfigError) as error:
        load(
            BASE + "segmnts: [g]\nmetrics: [acu, mse]\ngains: {group: 5}\ninvalid: skp\nlabel: z\nrun: ${ds}\n"
            "gates:\n- {metric: ks, min: 0.2, significant: true}\n- {metric: auc, min: high}\n"
        )
    lines = str(error.value).splitlines()
    expected = {
        "line 5: segmnts": "'segments'",
        "line 6: metrics[0]": "'auc'",
        "line 6: metrics[1]": "not a binary metric",
        "line 7: gains.group": "'groups'",
        "line 8: invalid": "'skip'",
        "line 9: label": "repeated; it is also on line 3",
        "line 10: run": "--var ds=",
        "line 12: gates[0].significant": "no interval",
        "line 13: gates[1].min": "expected a number",
    }
    assert len(lines) == len(expected), lines
    for where, words in expected.items():
        assert any(where in line and words in line for line in lines), (where, lines)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("input: {table: t}\nlabel: y\nscore: s", "task: is required"),
        ("input: data.csv\ntask: binary\nlabel: y\nscore: s", "expected a mapping, with keys from: table, path"),
        ("input: {table: t}\ntask: binary\nscore: s", "label: is required"),
        ("input: {table: t, path: p}\ntask: binary\nlabel: y\nscore: s", "exactly one of `table`"),
        (BASE.replace("{table: t}", "\n  table: t\n  where: d = '${ds}'"), "write :ds"),
        (BASE.replace("table: t", "table: t, where: 'd = :ds'"), ":ds has no value"),
        (BASE + "prediction: p", "exactly one of `score` and `prediction`"),
        (BASE + "output: {path: p}", "needs a `name`"),
        (BASE + "worst: {rows: 3}", "not for `task: binary`"),
        (BASE + "gains: {groups: 1001}", "1000"),
        (BASE + "gains: {at: [0.5, 0.1]}", "must rise"),
        (BASE + "gains: {groups: 3, edges: [1]}", "only one of"),
        (BASE + "gains: on", "true or false"),
        (BASE + "threshold: 0,5", "a number such as 0.5"),
        (BASE + "threshold: nan", "finite"),
        (BASE + "metrics: [psi]", "needs a `baseline`"),
        (BASE + "segments: [overall]", "two slicings"),
        (BASE + "gates: [{metric: auc}]", "needs a rule"),
        (BASE + "gates: [{metric: auc, min: 0, model: t}]", "unknown model"),
        (BASE + "gates: [{metric: auc, min: 0, segment_by: g}]", "not in `segments`"),
        (BASE + "gates: [{metric: auc, max_drop: 0}]", "needs stored results"),
        (BASE + "name: n\noutput: {path: p}\ngates: [{metric: positive_rate, max_drop: 0}]", "no bad direction"),
        (MODELS + "metrics: [auc]", "needs a `score`, not a predicted class (model 'c')"),
        (MODELS + "gates: [{metric: f1, no_worse_than: a}]", "no paired test"),
        (MODELS + "gates: [{metric: accuracy, no_worse_than: b}]", "must name the reference"),
        (MODELS.replace("{score: t}", "{scor: t}"), "models.b.scor: unknown key. Did you mean 'score'"),
        (BASE + "labels: {table: l, join_on: k, unmatched: {lable: 0}}", "Did you mean 'label'"),
        (BASE + "gains:\n\tgroups: 3", "line 6: not valid YAML"),
        (BASE + "output: {path: out/${ds}}", 'quote a variable: "${x}"'),
        (BASE + "gates: [{metric: auc, min:0.75, max: 1}]", "space after the colon of `min:`"),
        ("name:\xa0n\n" + BASE, "no-break spaces"),
        ("```yaml\n" + BASE + "```", "Markdown fence"),
        (BASE + "where: a > 1", "unknown key. It belongs under `input` or under `labels` or under `baseline`."),
        (BASE + "max_drop: 1", "unknown key. It belongs under `gates`."),
        (BASE.replace("table: t", "table: t, weight: w"), "input.weight: unknown key. It belongs at the top level."),
        (BASE + "label_column: y", "unknown key. Did you mean 'label'"),
        (BASE + "zzz: y", "unknown key. docs/config.md lists the keys."),
        (BASE + "wieght:", "Did you mean 'weight'"),
        (BASE + "spark:\n  key: *hunter22", "found undefined alias. Quote"),
        (BASE.replace("table: t", "path: p, options: {quote: ab}"), "one character"),
        ("", "a config is a mapping"),
        (BASE + "#" * 1_000_000, "1 MB"),
        ("a: &a [*a]", "aliases"),
    ],
    ids=lambda value: value[-40:],
)
def test_mistakes(load, text, words):
    with pytest.raises(ConfigError) as error:
        load(text)
    assert words in str(error.value)


def test_a_variable_never_changes_the_shape(load):
    config = load(BASE + "run: r${x}\nthreshold: ${t}", x="\nlabel: z # ${t}", t="0.25").config
    assert (config.run, config.label, config.threshold) == ("r\nlabel: z # ${t}", "y", 0.25)


def test_secrets_stay_out_of_the_stored_config_and_messages(load, monkeypatch):
    monkeypatch.setenv("PLACE", "s3cret-place")
    source = "input: {format: jdbc, options: {url: 'jdbc:x://h?password=hunter22'}}\nspark: {k: sparkly}\n"
    loaded = load(BASE.replace("input: {table: t}\n", source) + "report: ${env:PLACE}/${ds}", ds="7")
    assert loaded.config.report == "s3cret-place/7"
    assert json.loads(loaded.public)["report"] == "${env:PLACE}/7"
    assert "hunter22" not in loaded.public and "sparkly" not in loaded.public
    assert loaded.secrets.hide("hunter22 sparkly s3cret-place") == "*** *** ***"
    assert loaded.secrets.hide("sparklyest") == "sparklyest"
    assert json.loads(load(BASE + "report: s3a://key:hunter22@b/r").public)["report"] == "s3a://key:***@b/r"
    with pytest.raises(ConfigError, match=r"not '\*\*\*'"):
        load(BASE + "threshold: ${env:PLACE}")


def test_check_imports_no_spark():
    script = (
        "import atexit, sys; from spark_eval.cli import main\n"
        "atexit.register(lambda: print(sorted({'pyspark', 'pandas', 'pyarrow'} & sys.modules.keys())))\n"
        "main(['check', 'conf/campaign.yaml'])"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, check=True)
    assert done.stdout == "conf/campaign.yaml is valid.\n[]\n"


def test_small_commands(command):
    assert command("--version").out.startswith("spark-eval 0.")
    assert "average_precision" in command("metrics").out
    schema = json.loads(command("schema").out)
    assert "auc" in schema["$defs"]["Gate"]["properties"]["metric"]["enum"]
    assert schema["required"] == ["task", "input"]
    assert [command(*words).code for words in (["check", "absent.yaml"], ["run", "x", "--var", "ds"], ["rn"])] == [
        2
    ] * 3
