import base64
import csv
import re
import shutil
import subprocess
from functools import partial
from html.parser import HTMLParser

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from helpers import MODEL, WAGE, people
from numpy.testing import assert_allclose

import fairstats as fs

pytestmark = pytest.mark.usefixtures("quick_probes")

LABELS = {"clerk": "<script>alert(1)</script>", "nurse": r"=SUM(A1) $\oops{ 5% & _#^~", "smith": "[_a]\n\x1b[31m"}


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture
def odd():
    data = people().assign(job=lambda frame: frame.job.map(LABELS)).rename(columns={"x1": "<b>x_1</b> $"})
    return data[["y", "<b>x_1</b> $", "x2", "x3", "job"]]


def results_on(data):
    fit = fs.fair_ols("y ~ .", data, sensitive="job", eps=0.01, blind=False)
    pca = fs.fair_pca(data, sensitive="job", d=2, blind=False)
    return [fit, fit.audit(favourable="high"), pca, pca.audit()]


def test_the_summary_has_what_a_reader_needs(wages):
    wages.loc[:2, "union"] = None
    model = partial(fs.fair_ols, WAGE, wages, sensitive="gender + age", method="sdp")
    fit, plain = model(eps=0.05, blind=False), model(eps=1)
    summary = fit.summary()
    expected = [
        "531 used, 3 dropped",
        "union is missing in 3",
        "0.0500 (the bound binds",
        "reads the sensitive attributes",
        f"{fit.rsquared:.4f} ({plain.rsquared:.4f} for the plain fit)",
        "sdp; certified global optimum: duality gap",
        "eigenvalue ratio",
        f"{fit.correlations['age']:.4f}",
        f"{fit.params['education']:.4f}",
        f"{fit.bse['education']:.4f}",
    ]
    for form in (summary.as_text(), Page(summary.as_html()).text, summary.as_latex()):
        assert [phrase for phrase in expected if phrase not in " ".join(form.split())] == []
    assert "does not bind" in str(model(eps=1, blind=False))
    assert "not needed" in str(plain)
    assert max(map(len, str(fit).splitlines())) <= 80
    assert fit._repr_html_() == summary.as_html()


def test_small_coefficients_keep_their_digits(wages):
    fit = fs.fair_ols("wage ~ I(education * 1e7)", wages, sensitive="gender")
    assert f"{fit.params.iloc[1]:.2e}" in str(fit)


def test_users_text_stays_text(odd, tmp_path):
    for result in results_on(odd):
        assert "\x1b" not in str(result)
        for source in (
            result.summary().as_html(),
            result.report(tmp_path / "report.html", title="<i>Pay</i>").read_text("utf-8"),
        ):
            page = Page(source)
            assert not page.tags & {"script", "b", "i"}
            assert LABELS["nurse"] in page.text
        assert LABELS["clerk"] in page.text
        assert not re.search(r"\\oops|(?<!\\)[%#_]", result.summary().as_latex())


@pytest.fixture
def long_fit():
    data = people().assign(branch=lambda frame: [f"branch office number {row % 80:02}" for row in range(len(frame))])
    return fs.fair_ols("y ~ x1 + branch", data, sensitive="job", eps=0.01, blind=False)


def test_a_long_latex_table_is_split_with_every_row_kept(long_fit):
    source = long_fit.summary().as_latex()
    parts = [part for part in re.findall(r"\\begin{tabular}.*?\\end{tabular}", source, re.DOTALL) if "std err" in part]
    rows = [part.split("\\midrule\n")[1].split("\\bottomrule")[0].splitlines() for part in parts]
    assert len(rows) == 3
    assert source.count("Coefficients (continued)") == 2
    shown = [float(row.split(" & ")[1].replace("$-$", "-")) for part in rows for row in part]
    assert_allclose(shown, long_fit.params, atol=5e-5)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
@pytest.mark.parametrize(("packages", "overflow"), [("booktabs", r"Overfull \vbox"), ("booktabs,graphicx", "Overfull")])
def test_latex_compiles_and_stays_on_the_page(odd, long_fit, tmp_path, packages, overflow):
    body = "\n".join(result.summary().as_latex() for result in [*results_on(odd), long_fit])
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass[12pt]{{article}}\usepackage{{{packages}}}\begin{{document}}{body}\end{{document}}"
    )
    run = subprocess.run(
        ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"], cwd=tmp_path, capture_output=True
    )
    assert run.returncode == 0, run.stdout.decode()[-800:]
    assert overflow not in run.stdout.decode()


def test_exported_csv_runs_no_formula(odd, tmp_path):
    audit = fs.fair_audit(odd, prediction="y", sensitive="job")
    with audit.to_csv(tmp_path / "groups.csv").open(newline="") as handle:
        rows = list(csv.DictReader(handle))
    assert [row["group"] for row in rows] == [LABELS["clerk"], "'" + LABELS["nurse"], LABELS["smith"]]
    assert [float(row["mean_diff"]) for row in rows] == audit.groups["mean_diff"].tolist()


@pytest.mark.parametrize(
    "make",
    [
        lambda data: fs.fair_ols(data=data, **MODEL),
        lambda data: fs.fair_ols(data=data, eps=1, **MODEL),
        lambda data: fs.fair_ols(
            data=data, kernel="rff", criterion="equalized_odds", confidence=0.8, blind=False, **MODEL
        ),
        lambda data: fs.fair_glm("hired ~ x1 + x3", data, sensitive="sex", blind=True, weights="w"),
        lambda data: fs.fair_pca(data, sensitive="age", d=1, blind=True),
    ],
)
def test_a_report_is_one_whole_page(make, tmp_path):
    source = make(people()).report(tmp_path / "report.html").read_text("utf-8")
    sections = [
        "Findings",
        "Data and formula",
        "The model",
        "The trade-off",
        "The audit",
        "Limits of the claim",
        "Versions",
    ]
    assert re.findall("<h2>(.*)</h2>", source) == sections
    page = Page(source)
    assert len(page.links) == 4 + ("as a smooth curve" in page.text)
    assert all(
        link.startswith("data:image/svg+xml") and b"<svg" in base64.b64decode(link.split(",")[1]) for link in page.links
    )
    assert not re.search(r"compliant|\bnan\b", page.text)
    assert not plt.get_fignums()


def test_plots_draw_the_figures_on_the_given_axes():
    data = people()
    fit, path, pca = (
        fs.fair_ols(data=data, **MODEL),
        fs.fair_path(data=data, **MODEL),
        fs.fair_pca(data, sensitive="sex", d=3),
    )
    audit, cv = fit.audit(), fs.fair_cv(data=data, **MODEL)

    def drawn(plot, *kind):
        ax = plt.subplots()[1]
        assert plot(*kind, ax=ax) is ax
        assert ax.get_xlabel()
        plt.close()
        return ax

    marked = np.vstack([line.get_xydata() for line in drawn(audit.plot, "smd").lines if line.get_marker() != "None"])
    assert_allclose(marked[np.argsort(marked[:, 1]), 0], audit.groups["smd"])
    assert_allclose(drawn(fit.plot).lines[0].get_xdata()[:2], fit.fittedvalues.groupby(data.sex).median())
    assert_allclose(np.sort(drawn(fit.plot, "residuals").collections[0].get_offsets()[:, 1]), np.sort(fit.resid))
    assert_allclose(drawn(path.plot).lines[0].get_xydata().astype(float), path.table[["cod", "rmse"]], atol=1e-12)
    ratios = drawn(partial(path.plot, favourable="high"), "impact_ratio").lines[0].get_xdata()
    assert_allclose(ratios.astype(float), path.audit(favourable="high")["impact_ratio"])
    assert_allclose(drawn(cv.plot).lines[0].get_xydata().astype(float), cv.table[["cod", "cost"]])
    assert_allclose(drawn(pca.plot).lines[0].get_ydata().astype(float), pca.explained_variance_ratio)
    assert len(drawn(path.plot, "coefficients").get_legend().get_texts()) == 7
    for plot, kind in ((fit.plot, "qq"), (fit.plot, "gaps"), (fit.plot, "frontier"), (pca.plot, "frontier")):
        assert drawn(plot, kind).has_data()
    assert [ax.get_title() for ax in pca.plot("scores")] == ["Plain PCA, by sex", "Fair reduction, by sex"]
    with pytest.raises(fs.InputError, match="kind must be one of"):
        fit.plot("pie")


def test_a_plot_refuses_options_that_it_would_ignore():
    data = people()
    fit, pca = fs.fair_ols(data=data, **MODEL), fs.fair_pca(data[["x1", "x2", "sex"]], sensitive="sex", d=1)
    for result, kind in ((fit, "frontier"), (pca, "scree"), (fs.fair_path(data=data, **MODEL), "coefficients")):
        with pytest.raises(fs.InputError, match="does not take 'data'"):
            result.plot(kind, data=data)
    with pytest.raises(fs.InputError, match="does not take 'threshold'"):
        fit.plot("qq", threshold=1)


def test_a_report_is_the_same_under_any_matplotlib_settings(tmp_path, wages):
    audit = fs.fair_audit(wages, prediction="wage", sensitive="gender", favourable="high")
    pictures = partial(re.findall, r'src="data:[^"]+"')
    plain = pictures(audit.report(tmp_path / "plain.html").read_text("utf-8"))
    with matplotlib.rc_context({"text.usetex": True, "font.size": 40, "axes.facecolor": "black", "savefig.dpi": 9}):
        assert pictures(audit.report(tmp_path / "other.html").read_text("utf-8")) == plain
    assert len(plain) == 2
