"""The examples in the README and docs run as they are written."""

import re
import shutil

import pytest

from spark_eval.config import Config, load_config
from spark_eval.report.reference import metrics_page
from spark_eval.tables.schemas import OWN_COLUMNS
from tests.helpers import ROOT, SAIL

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    found = ((page, block) for page in PAGES for block in re.findall(f"(?s)```{language}\n(.*?)```", page.read_text()))
    return [pytest.param(block, id=page.stem) for page, block in found]


def run_here(command, text, folder):
    """The tests' JVM keeps the working directory that it started in, so paths are made absolute."""
    path = folder / "job.yaml"
    path.write_text(re.sub(r"(path|report): (?=[\w.]+[/.])", rf"\1: {folder}/", text))
    done = command("run", path)
    assert done.code == 0, done.err
    return path, done.out


@pytest.mark.parametrize("block", blocks("yaml"))
def test_configs_are_valid(block, tmp_path, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "unused")
    (tmp_path / "job.yaml").write_text(block)
    assert load_config(tmp_path / "job.yaml", {"ds": "2026-12-31", "days": "14"}).config.label


@pytest.mark.parametrize("block", blocks("python"))
def test_python_runs(spark, command, block, tmp_path, monkeypatch, capsys):
    if SAIL and "pyspark.ml" in block:
        pytest.skip("Sail refuses ML vectors")
    monkeypatch.chdir(tmp_path)
    if "conf/campaign.yaml" in block:
        (tmp_path / "conf").mkdir()
        shutil.copy(run_here(command, (ROOT / "conf/campaign.yaml").read_text(), tmp_path)[0], "conf/campaign.yaml")
    exec(block, {"spark": spark})
    assert re.search("cum.gain", capsys.readouterr().out)


def test_the_readmes_config_runs(spark, command, tmp_path):
    (tmp_path / "scores.csv").write_text("region,churned,p_churn\nEU,1,0.9\nEU,0,0.2\nUS,1,0.7\nUS,0,0.4\n")
    assert "Gates passed" in run_here(command, blocks("yaml")[0].values[0], tmp_path)[1]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("challenger", "WARN auc of challenger, region = south"),
        ("tickets", "billing"),
        ("nightly", "WARN auc over 7d of p_churn, region = south"),
    ],
)
def test_the_other_example_configs_run(spark, command, tmp_path, name, words):
    assert words in run_here(command, (ROOT / "conf" / f"{name}.yaml").read_text(), tmp_path)[1]


def test_the_reference_pages_are_complete():
    assert (ROOT / "docs/metrics.md").read_text() == metrics_page(), "run `make docs`"
    config, tables = ((ROOT / "docs" / f"{name}.md").read_text() for name in ("config", "tables"))
    assert [key for key in Config.model_fields if f"`{key}" not in config] == []
    for table, columns in OWN_COLUMNS.items():
        assert f"| `{table}` | {', '.join(f'`{name}`' for name in columns)} |" in tables


def test_links_lead_somewhere():
    links = [page.parent / link for page in PAGES for link in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text())]
    assert links and [link for link in links if not link.exists()] == []


def test_no_recipe_displaces_the_clusters_defaults_or_the_configs_zone():
    assert not [block.id for block in blocks("sh") if "--properties-file" in block.values[0]]
    assert "timeZone" not in (ROOT / "conf" / "cluster.conf").read_text()
