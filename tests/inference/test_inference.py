import numpy as np
import pytest
import statsmodels.formula.api as smf
from helpers import MODEL, WAGE, jackknife, people
from numpy.testing import assert_allclose
from statsmodels.iolib.summary2 import summary_col

import fairstats as fs


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("cluster", [None, "firm", "name"])
def test_without_a_bound_errors_are_statsmodels(weights, cluster):
    data = people(9000).assign(name=lambda frame: "firm " + frame.firm.astype(str))
    fit = fs.fair_ols(data=data, eps=1, blind=False, weights=weights, cluster=cluster, **MODEL)
    options = {"cov_type": "cluster", "cov_kwds": {"groups": data.firm}} if cluster else {"cov_type": "HC1"}
    peer = smf.wls(MODEL["formula"] + " + sex + age", data, weights=data.w if weights else 1.0).fit(**options)
    names = peer.params.index
    assert_allclose(fit.cov_params().loc[names, names], peer.cov_params(), rtol=1e-8, atol=1e-16)
    assert_allclose(fit.pvalues[names], peer.pvalues, rtol=1e-6)
    assert_allclose(fit.conf_int(0.1).loc[names], peer.conf_int(0.1))
    mine, theirs = (each.t_test("x1 = x2, job[T.smith] = 0.4") for each in (fit, peer))
    assert_allclose(mine.summary_frame(), theirs.summary_frame(), rtol=1e-6)


@pytest.mark.parametrize("family", [None, "binomial", "poisson"])
@pytest.mark.parametrize(
    "options",
    [
        {"eps": 0.02},
        {"eps": 0},
        {"eps": 0.02, "ridge": 15},
        {"eps": 0, "ridge": 15, "criterion": "equalized_odds"},
        {"eps": 0.03, "blind": True, "ridge": 15},
        {"eps": 0, "blind": True},
        {"eps": 0.01, "criterion": "equalized_odds", "blind": False},
        {"eps": 0.0005, "criterion": "equalized_odds", "blind": True},
    ],
)
def test_errors_are_the_infinitesimal_jackknife(family, options):
    data = people(150, seed=3).assign(firm=np.arange(150) % 8)
    response = {None: "y", "binomial": "hired", "poisson": "claims"}[family]
    function, extra = (fs.fair_glm, {"family": family, "offset": "hours"}) if family else (fs.fair_ols, {})

    def fit(weights):
        formula = f"{response} ~ x1 + x2 + x3"
        return function(
            formula, data, sensitive="sex + age", weights=weights, cluster="firm", method="exact", **options, **extra
        )

    result = fit(data.w)
    assert result.binding
    expected = jackknife(fit, data)
    assert_allclose(result.cov_params(), expected, rtol=1e-4, atol=1e-6 * expected.max())


@pytest.mark.simulation
def test_intervals_cover_under_an_active_bound():
    truth = fs.fair_ols(data=people(600_000, seed=10**6), eps=0.05, **MODEL).params
    covered = []
    for seed in range(600):
        interval = fs.fair_ols(data=people(2000, seed), eps=0.05, method="exact", **MODEL).conf_int()
        covered.append((interval[0] < truth) & (truth < interval[1]))
    assert ((np.mean(covered, axis=0) >= 0.92) & (np.mean(covered, axis=0) <= 0.98)).all()


def test_summary_col_labels_each_coefficient(wages):
    fits = [
        fs.fair_ols(WAGE, wages, sensitive="gender + age", eps=0.05, blind=False),
        smf.ols("wage ~ age", wages).fit(),
    ]
    fits.append(fs.fair_ols(WAGE, wages, sensitive="gender", eps=0.05, blind=True))
    table = summary_col(fits, model_names=["fair", "plain", "blind"]).tables[0]
    for name, fit in zip(table.columns, fits, strict=True):
        for term, value in fit.params.items():
            assert table.loc[term, name] == f"{value:.4f}"


def test_hypotheses_that_cannot_be_tested():
    with pytest.warns(fs.FairstatsWarning, match="Aliased"):
        fit = fs.fair_ols("y ~ x1 + x2 + I(2 * x1)", people(), sensitive="sex")
    assert np.isfinite(fit.t_test("x1 = x2").pvalue)
    with pytest.raises(fs.InputError, match="aliased"):
        fit.t_test("I(2 * x1) = 0")
    with pytest.raises(fs.InputError, match="The coefficients are"):
        fit.t_test("x9 = 0")


def test_one_cluster_gives_no_errors():
    fit = fs.fair_ols(data=people().assign(firm=1), cluster="firm", **MODEL)
    with pytest.warns(fs.FairstatsWarning, match="one cluster"):
        assert fit.bse.isna().all()
