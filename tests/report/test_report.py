"""The page, in headless Chromium."""

import os
import re
import shutil

import pytest

from spark_eval import evaluate
from tests.helpers import ROOT, binary, write_config

NASTY = "</script><b>x"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium:
        assert "CI" not in os.environ, "CI must install Chromium"
        pytest.skip("Chromium is not on PATH")
    from scripts.screenshot import chromium as launch

    with launch() as launched:
        yield launched


@pytest.fixture
def visit(browser, tmp_path):
    page, problems = browser.new_page(), []
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("request", lambda request: request.url.startswith(("file:", "data:")) or problems.append(request.url))

    def open_page(html):
        path = tmp_path / "page.html"
        path.write_text(html, encoding="utf-8")
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-ready]", timeout=15_000)
        return page

    yield open_page
    page.close()
    assert problems == []


def drawn(page):
    """The charts that have marks."""
    marks = ".mark-line path[d*='L'], .mark-rect path"
    return {chart.get_attribute("data-chart") for chart in page.locator(".chart").all() if chart.locator(marks).count()}


def frame(spark):
    return spark.range(900).selectExpr(
        f"IF(id % 3 = 0, '{NASTY}', IF(id % 3 = 1, 'plain', 'no positives')) AS g",
        "date_add(DATE'2026-12-01', int(id % 4)) AS day",
        "int(id % 3 < 2 AND sin(id) + sin(id * id) > 0.3) AS y",
        "0.5 + sin(id) / 2 AS a",
        "0.5 + sin(id * id) / 2 AS b",
        "int(sin(id) > 0) AS h",
    )


@pytest.mark.parametrize(
    ("settings", "charts", "heading"),
    [
        (
            {
                "task": "binary",
                "models": {NASTY: {"score": "a"}, "other": {"score": "b"}},
                "campaign": {"budget": 100, "cost": 1, "value": 4},
            },
            {"gain", "lift", "profit", "roc", "precision", "errors", "calibration"},
            f"Differences from {NASTY}",
        ),
        (
            {"task": "regression", "models": {NASTY: {"prediction": "a"}}, "gains": True, "worst": {}},
            {"actual"},
            "Worst rows",
        ),
        ({"task": "multiclass", "models": {NASTY: {"prediction": "h"}}}, {"confusion"}, "Classes"),
    ],
    ids=["binary", "regression", "multiclass"],
)
def test_each_task(spark, visit, settings, charts, heading):
    gates = [{"metric": "rows", "min": 400, "segment_by": "g"}]
    result = evaluate(frame(spark), label="y", run=NASTY, segments=["g", "day"], gates=gates, **settings)
    page = visit(result.to_html())
    assert drawn(page) == charts | {"trend"}
    assert page.get_by_role("heading", name=heading).count() == 1
    assert page.locator("b").count() == 0
    assert f"Run {NASTY}" in page.inner_text("header") and "Gates failed" in page.inner_text("header")
    assert page.locator("#segments").get_by_role("button", name=f"g = {NASTY}").count()

    marks = page.locator("#detail .chart svg").first
    before = marks.inner_html()
    page.select_option("#picker", label=f"g = {NASTY}")
    assert page.inner_text("#showing") == f"g = {NASTY}"
    marks.wait_for()
    assert re.sub(r"clip\d+", "", marks.inner_html()) != re.sub(r"clip\d+", "", before)
    page.select_option("#picker", label="g = no positives")
    assert re.search("one class|label is constant", page.inner_text("#all"))


def test_segments_sort_worst_first(spark, visit):
    page = visit(binary(frame(spark), score="a", segments=["day"], metrics=["auc"]).to_html())

    def areas():
        return [float(text.split()[0]) for text in page.locator("#segments td:nth-child(3)").all_inner_texts()]

    assert len(set(areas())) == 4 and areas() == sorted(areas())
    page.locator("#segments").get_by_role("button", name="auc").click()
    assert areas() == sorted(areas(), reverse=True)


@pytest.mark.slow
def test_5000_segments_fit_in_3_mb(spark, visit):
    rows = spark.range(600_000).selectExpr("id % 5000 AS g", "rand(1) AS a", "rand(20) AS b", "rand(300) AS luck")
    rows = rows.selectExpr("*", "int(g != 4999 AND luck < a) AS y").where("g != 4999 OR luck < 0.1")
    gates = [{"metric": "auc", "min": 0, "segment_by": "g"}]
    with binary(rows, score="a", segments=["g"], gates=gates) as result:
        html = result.to_html()
    assert len(html.encode()) < 3_000_000
    page = visit(html)
    shown, left = re.search(
        r"([\d,]+) of 5,000 segments, with ([\d,]+) left out", page.inner_text("#left-out")
    ).groups()
    assert (
        page.locator("#segments tbody tr").count() == int(shown.replace(",", "")) == 5000 - int(left.replace(",", ""))
    )
    page.select_option("#picker", label="g = 4999")  # the smallest, but it failed


def test_a_stored_run_with_its_history(spark, command, visit, tmp_path):
    config = (ROOT / "conf" / "campaign.yaml").read_text().replace("run: example", "run: ${ds}")
    (path := tmp_path / "campaign.yaml").write_text(config.replace(" out/", f" {tmp_path}/out/"))
    for run in ("v9", "v10"):
        assert command("run", path, "--var", f"ds={run}").code == 0
    assert command("report", path, "--run", "v10", "--out", tmp_path / "again.html").code == 0
    page = visit((tmp_path / "again.html").read_text())
    assert page.inner_text(".takeaway") == "Contacting the top 30% reaches 47% of conversions, 1.56 times random."
    assert "history" in drawn(page)
    assert command("report", path, "--run", "v11").code == 2
    assert (
        command("report", write_config(tmp_path, input={"table": "t"}, task="binary", label="y", score="s")).code == 2
    )


def test_a_notebook_shows_the_page_in_a_frame(spark, browser):
    page = browser.new_page()
    page.set_content(binary(frame(spark), score="a")._repr_html_())
    assert page.frame_locator("iframe").locator("[data-chart=gain] svg").count() or page.frames[1].wait_for_selector(
        "[data-chart=gain] svg"
    )
