"""Every vignette runs, the long ones in their quick form, and shows what its text says."""

import re
import runpy
import sys
from pathlib import Path

import jupytext
import matplotlib.pyplot as plt
import pytest
from helpers import make_celeba

import fairstats as fs

pytestmark = [pytest.mark.end_to_end, pytest.mark.usefixtures("quick_probes")]

VIGNETTES = Path(__file__).parents[1] / "vignettes"


@pytest.fixture
def run(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FAIRSTATS_QUICK", "1")
    monkeypatch.delenv("FAIRSTATS_CELEBA", raising=False)

    def run(name):
        assert jupytext.read(VIGNETTES / f"{name}.py").cells[0].source.startswith("# ")
        return runpy.run_path(str(VIGNETTES / f"{name}.py"))

    yield run
    plt.close("all")


def test_pay(run, dataset):
    dataset("census_pay")
    found = run("pay")
    parts, costs = (
        found["gap"].decomposition["explained_gap"].droplevel([0, 1]),
        found["plan"].costs.groupby("rule").last(),
    )
    assert list(parts.nlargest(2).index) == ["hours_worked", "occupation"]
    assert (parts[["age", "education_level"]] < 0).all()
    assert list(costs["cost"].sort_values().index) == ["least_cost", "underpaid", "uniform"]
    assert Path("build/pay.xlsx").exists()


def test_audit(run):
    assert run("audit")["audit"].groups.loc[("afam", "yes"), "flag"]


def test_lending(run, dataset):
    dataset("hmda")
    with pytest.warns(fs.FairstatsWarning, match="The outcome is unknown in"):
        found = run("lending")
    row = found["search"].performance.loc[found["search"].nearest_name]
    assert found["first"].verdict != "adopt"
    assert found["first"].performance["outcome_rate_selected"][1:].isna().all()
    assert found["audit"].groups.loc["race"].loc["Black", "impact_ratio"] < 0.8
    assert row["impact_ratio_diff"] > 0
    assert Path("build/lending-search.html").exists()


def test_insurance(run, dataset):
    dataset("motor")
    found = run("insurance")
    gaps = found["by_sex"].diff().iloc[1].abs()
    assert gaps["bounded"] < gaps[["without sex", "neutral"]].min() / 2
    assert (
        found["change"].loc[("female", "18 to 30"), "bounded"] < 0 < found["change"].loc[("male", "over 60"), "bounded"]
    )


@pytest.mark.filterwarnings("ignore:Many people share a score")  # as they do in the quick run's sample
def test_study(run, dataset):
    dataset("census_pay")
    study = run("study")
    assert study["plain_audit"].attributes.eval("cod_curved > 2 * cod")["age"]
    assert study["coverage"]["by group"].between(0.87, 0.93).all()
    assert study["coverage"]["normal"].min() < 0.87
    assert study["distances"].loc["sex", "adjusted"] < study["distances"].loc["sex", "bounded"]


def test_regression_paper(run):
    rmse = run("regression_paper")["results"].pivot(index="model", columns="eps", values="rmse")
    assert len(rmse) == 3
    assert (rmse[0] > rmse[1]).all()


def test_pca_paper(run):
    gaps = run("pca_paper")["by_run"].mean()["ΔSP"]
    assert len(gaps) == 6
    assert gaps[5, "FairDR, whitened", "1"] < gaps[5, "PCA", ""]


@pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
def test_pca_paper_on_a_celeba_folder(run, tmp_path, monkeypatch):
    make_celeba(tmp_path, "kaggle", n=120)
    monkeypatch.setenv("FAIRSTATS_CELEBA", str(tmp_path))
    assert run("pca_paper")["reduction"].loadings.shape == (822, 25)


def test_demo(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["demo.py", str(tmp_path / "out" / "report.html")])
    runpy.run_path(str(VIGNETTES / "demo.py"))
    gaps = dict(re.findall(r"^  (\S.*?) +\$(\S+)$", capsys.readouterr().out, re.MULTILINE))
    assert gaps == {
        "plain fit": "0.74",
        "ours, eps = 0.01": "0.52",
        "ours, eps = 0.1": "0.74",
        "paper's, eps = 0.1": "1.72",
    }
    assert "Findings" in (tmp_path / "out" / "report.html").read_text("utf-8")
