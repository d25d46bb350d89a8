"""The manual's examples run, and the README's summary is what its example prints."""

import re

import matplotlib.pyplot as plt
import pytest
from helpers import ROOT, blocks

import fairstats as fs

PAGES = [
    path
    for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/pages/*.md")))
    if "```python" in path.read_text("utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_examples_run(page, tmp_path, monkeypatch, capsys, registries):
    def steady(text):
        return re.sub(r"duality gap \S+", "", text)

    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks(page, "python")), {})
    plt.close("all")
    printed = capsys.readouterr().out
    assert printed
    for shown in blocks(page, "text"):
        assert steady(shown) in steady(printed)


def test_the_reference_lists_everything_public():
    listed = re.findall(r"^::: fairstats\.(\w+)$", (ROOT / "docs/pages/reference.md").read_text("utf-8"), re.MULTILINE)
    assert set(listed) == set(fs.__all__) - {"__version__", "datasets"}
