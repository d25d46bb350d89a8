"""Tweedie's family fits the rate with the exposure as its weight, and a summary sets the totals side by side."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from families.cases import people
from helpers import text
from numpy.testing import assert_allclose

import fairstats as fs

DATA = people(1500).eval("rate = total / years").eval("frequency = visits / years")
TWEEDIE = sm.families.Tweedie(var_power=1.5)


def tweedie(formula="total ~ x1 + x2", **options):
    return fs.fair_glm(formula, DATA, sensitive="s", family="tweedie", **{"eps": 1, **options})


def of_rates(cov_type="HC0"):
    model = smf.glm("rate ~ x1 + x2", DATA, family=TWEEDIE, var_weights=DATA.years)
    return model.fit(method="newton", tol=1e-12, cov_type=cov_type)


@pytest.mark.parametrize(("ours", "theirs"), [("HC0", "HC0"), ("classical", "nonrobust")])
def test_tweedie_agrees_with_the_weighted_rate_in_statsmodels(ours, theirs):
    fit, peer = tweedie(exposure="years", cov_type=ours), of_rates(theirs)
    assert_allclose([fit.params, fit.bse], [peer.params, peer.bse], rtol=1e-6)
    assert_allclose([fit.deviance, fit.null_deviance, fit.scale], [peer.deviance, peer.null_deviance, peer.scale])
    assert_allclose(fit.predict(DATA), peer.fittedvalues * DATA.years, rtol=1e-6)


def test_an_offset_in_the_formula_stays_an_offset():
    peer = smf.glm("total ~ x1 + x2", DATA, family=TWEEDIE, offset=np.log(DATA.years)).fit(tol=1e-12)
    assert_allclose(tweedie("total ~ x1 + x2 + offset(log(years))").params, peer.params, rtol=1e-6)


@pytest.mark.parametrize("limit", [{"eps": 0.02}, {"bounds": fs.MeanGap(0.1)}])
@pytest.mark.parametrize(
    ("family", "total", "rate"), [("tweedie", "total", "rate"), ("poisson", "visits", "frequency")]
)
def test_a_bound_gives_the_prices_of_the_weighted_rate(limit, family, total, rate):
    options = {"sensitive": "s", "family": family, **limit}
    fit = fs.fair_glm(f"{total} ~ x1 + x2", DATA, exposure="years", weigh="exposure", **options)
    weighted = fs.fair_glm(f"{rate} ~ x1 + x2", DATA, weights="years", **options)
    assert_allclose([fit.params, fit.bse], [weighted.params, weighted.bse], rtol=1e-5)
    figures = ["mean", "bias", "rmse"]
    assert_allclose(fit.audit(DATA[:700]).groups[figures], weighted.audit(DATA[:700]).groups[figures], atol=1e-4)


@pytest.mark.parametrize(("family", "response"), [("tweedie", "total"), ("gamma", "amount"), ("poisson", "visits")])
def test_the_summary_has_predicted_over_actual(family, response, tmp_path):
    fit = fs.fair_glm(f"{response} ~ x1 + x2", DATA, sensitive="s", family=family, exposure="years", weights="w")
    balance = (DATA.w @ fit.predict(DATA)) / (DATA.w @ DATA[response])
    assert f"{balance:.4f}, the predicted total over the actual total" in text(fit)
    assert f"{balance:.4f}, the predicted" in text(fs.load(fit.save(tmp_path / "model")))


def test_trees_fit_the_weighted_rate_too(tmp_path):
    pytest.importorskip("lightgbm")
    options = {"sensitive": "s", "family": "tweedie", "params": {"num_iterations": 10}}
    fit = fs.fair_boost("total ~ x1 + x2", DATA, exposure="years", **options)
    weighted = fs.fair_boost("rate ~ x1 + x2", DATA, weights="years", **options)
    assert_allclose(fit.audit().groups[["mean", "bias"]], weighted.audit().groups[["mean", "bias"]], atol=1e-6)
    loaded = fs.load(fit.save(tmp_path / "model"))
    assert_allclose(loaded.predict(DATA), weighted.predict(DATA) * DATA.years, rtol=1e-6)
    assert f"{fit.predict(DATA).sum() / DATA.total.sum():.4f}, the predicted" in text(loaded)
