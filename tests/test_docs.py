"""The manual's examples run, they print what it shows, and its table of options and its links are true."""

import re
from functools import partial

import matplotlib.pyplot as plt
import pytest
from families import cases
from helpers import ROOT, blocks

import fairstats as fs

pytestmark = pytest.mark.usefixtures("quick_probes")

PAGES = [
    path
    for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/pages/*.md")))
    if "```python" in path.read_text("utf-8")
]


@pytest.mark.end_to_end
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


def table(page, heading):
    """The rows of the first table after a heading, each as a list of cells."""
    text = (ROOT / "docs/pages" / page).read_text("utf-8").partition(heading)[2]
    lines = re.search(r"(^\|.*\n)+", text, re.MULTILINE)[0].splitlines()
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines if "---" not in line]


MODELS = {
    "`fair_ols`": partial(fs.fair_ols, formula="amount"),
    "GLM": partial(fs.fair_glm, formula="event"),
    "Negative binomial": partial(fs.fair_glm, formula="visits", family="negative_binomial"),
    "Ordinal": partial(fs.fair_glm, formula="grade", family="ordinal"),
    "Multinomial": partial(fs.fair_glm, formula="choice", family="multinomial"),
    "`fair_cox`": partial(fs.fair_cox, formula="Surv(time, died)"),
    "`fair_boost`": partial(fs.fair_boost, formula="event", params={"num_iterations": 40}),
    "`fair_pca`": partial(fs.fair_pca, formula="", d=1),
}
OPTIONS = {
    "`eps`": {"eps": 0.05},
    "An `eps` for each attribute": {"eps": {"s": 0.05}},
    "`legitimate`": {"legitimate": "k"},
    "`ImpactRatio`, `RateGap`, `MeanGap`": {"bounds": fs.MeanGap(5)},
    "`CustomBound`": {"bounds": fs.CustomBound(10, lambda predictions, rows, weights: predictions.mean())},
    "`select`, `threshold`": {"select": 0.6, "favourable": "high"},
    "`signs`": {"signs": {"x1": "+"}},
    "`blind`": {"blind": True},
    '`missing="keep"`': {"blind": True, "missing": "keep"},
    "`Probabilities` of groups": {"sensitive": fs.Probabilities("s", {"b": "p"}), "blind": True},
    '`criterion="equalized_odds"`': {"criterion": "equalized_odds"},
    '`criterion="individual"`': {"criterion": "individual"},
    "`confidence`": {"confidence": 0.6},
    "`ridge`": {"ridge": 1},
    "`kernel`": {"kernel": "rff"},
    "`weights`, `counts`": {"weights": "w", "counts": "repeats"},
    "`cluster`": {"cluster": "firm"},
    '`cov_type="HC2"`, `"HC3"`': {"cov_type": "HC3"},
    "`offset`": {"offset": "years"},
    "Factors after a bar": {"bar": " | firm"},
    "Parquet or Dask data": {"data": "rows.parquet"},
}


@pytest.mark.filterwarnings("ignore::fairstats.FairstatsWarning")
@pytest.mark.parametrize("row", table("choosing.md", "## Options")[1:], ids=lambda row: row[0])
def test_the_table_of_options_is_true(row, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = cases.people(400).assign(p=lambda frame: 0.1 + 0.7 * (frame["s"] == "b"))
    data.to_parquet("rows.parquet")

    def works(name):
        fit, options = MODELS[name], {"data": data, "sensitive": "s", **OPTIONS[row[0]]}
        if name == "`fair_boost`" and "confidence" in options:
            options["bounds"] = fs.MeanGap(5)
        try:
            fit(formula=f"{fit.keywords['formula']} ~ x1 + x2 + k{options.pop('bar', '')}".lstrip(" ~"), **options)
        except (fs.InputError, TypeError):
            return "No"
        return "Yes"

    assert list(map(works, table("choosing.md", "## Options")[0][1:])) == row[1:]


def test_links_lead_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/pages/*.md")):
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            target = ROOT / file.replace(".html", ".py") if file.endswith(".html") else target
            assert target.exists(), (page.name, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], (
                    page.name
                )
