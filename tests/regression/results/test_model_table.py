"""statsmodels' fits in a table of models."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from families.cases import people

import fairstats as fs

DATA = people(600).assign(w=lambda rows: rows["w"] ** 3)
FIGURES = ["Response", "Rows", "Log-likelihood", "AIC", "BIC"]
FAMILIES = {
    "event": ("binomial", sm.families.Binomial()),
    "visits": ("poisson", sm.families.Poisson()),
    "amount": ("gamma", sm.families.Gamma(sm.families.links.Log())),
}


def check_same_figures(ours, theirs):
    table = fs.model_table({"ours": ours, "theirs": theirs})
    cells = table.tables[0].loc[FIGURES]
    assert cells["theirs"].tolist() == cells["ours"].tolist()
    assert "do not compare" not in str(table)
    return " ".join(str(table).split())


def test_one_weighted_least_squares_fit_has_one_aic():
    ours = fs.fair_ols("amount ~ x1 + k", DATA, sensitive="s", eps=1, weights="w")
    assert "statsmodels prints" in check_same_figures(ours, smf.wls("amount ~ x1 + k", DATA, weights=DATA["w"]).fit())
    check_same_figures(ours, smf.glm("amount ~ x1 + k", DATA, var_weights=DATA["w"]).fit())
    assert "Only some of the models have weights" in str(fs.model_table([ours, smf.ols("amount ~ x1 + k", DATA).fit()]))


@pytest.mark.parametrize("response", FAMILIES)
@pytest.mark.parametrize(
    ("our_role", "their_role", "column"),
    [("weights", "var_weights", "w"), ("weights", "freq_weights", "w"), ("counts", "freq_weights", "repeats")],
)
def test_one_weighted_glm_has_one_aic(response, our_role, their_role, column):
    name, family = FAMILIES[response]
    ours = fs.fair_glm(f"{response} ~ x1 + k", DATA, sensitive="s", eps=1, family=name, **{our_role: column})
    check_same_figures(ours, smf.glm(f"{response} ~ x1 + k", DATA, family=family, **{their_role: DATA[column]}).fit())


@pytest.mark.parametrize("weighted", [False, True])
def test_successes_and_failures(weighted):
    ours = fs.fair_glm("cbind(won, lost) ~ x1", DATA, sensitive="s", eps=1, weights="w" if weighted else None)
    weights = DATA["w"] if weighted else None
    check_same_figures(ours, smf.glm("won + lost ~ x1", DATA, family=sm.families.Binomial(), var_weights=weights).fit())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "fit",
    [
        lambda: smf.rlm("amount ~ x1", DATA).fit(),
        lambda: smf.quantreg("amount ~ x1", DATA).fit(),
        lambda: smf.gee("event ~ x1", "firm", DATA, family=sm.families.Binomial()).fit(),
        lambda: smf.mixedlm("amount ~ x1", DATA, groups="k").fit(),
        lambda: smf.gls("amount ~ x1", DATA, sigma=DATA["w"]).fit(),
    ],
)
def test_results_that_lack_some_figures(fit):
    theirs = fit()
    cell = fs.model_table([theirs], stars=False).tables[0].loc["x1"].item()
    assert np.isclose(float(cell), theirs.params["x1"], atol=5e-4)
