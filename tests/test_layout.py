"""The package is laid out as docs/architecture.md says."""

import re

from tests.helpers import ROOT

PACKAGE = ROOT / "spark_eval"


def test_imports_point_down():
    layout = (ROOT / "docs" / "architecture.md").read_text().partition("## Layout")[2].partition("\n## ")[0]
    rows = [re.findall(r"`(\w+)(?:/|\.py)`", line.split("|")[1]) for line in layout.splitlines() if line[:3] == "| `"]
    level = {name: i for i, names in enumerate(rows) for name in names}
    imports = [
        (file.relative_to(PACKAGE).parts[0].removesuffix(".py"), name)
        for file in PACKAGE.rglob("*.py")
        for name in re.findall(r"from spark_eval\.(\w+)", file.read_text())
        if file.parent != PACKAGE or file.name[0] != "_"
    ]
    assert len(imports) > 100 and [pair for pair in imports if level[pair[0]] > level[pair[1]]] == []


def test_the_sorts_words_stay_in_its_folder():
    words = re.compile(r"\b(lanes?|riders?|lumps?|streams)\b|summary\.sort\.(?!sizes)", re.IGNORECASE)
    users = {file.parent.name for file in PACKAGE.rglob("*.py") if words.search(file.read_text())}
    assert users == {"sort"}
