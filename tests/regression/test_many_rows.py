"""The short cuts that many rows allow give what the plain ways give."""

from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from helpers import MODEL, people
from numpy.testing import assert_allclose

import fairstats as fs
from fairstats.regression.confidence import bootstrap
from fairstats.regression.covariance import scores
from fairstats.regression.likelihoods import glm

HIRED = "hired ~ x1 + x2 + x3 + job"


def spy(owner, name):
    return patch.object(owner, name, autospec=True, side_effect=getattr(owner, name))


@pytest.mark.parametrize("eps", [0, 0.03, 1])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": "w", "blind": True},
        {"criterion": "equalized_odds"},
        {"legitimate": "job", "signs": {"x2": "-"}},
        {"bounds": fs.MeanGap(0.1, on="sex")},
        {"formula": HIRED, "family": "binomial", "criterion": "equal_opportunity", "weights": "w"},
        {"formula": "claims ~ x1 + x3", "family": "poisson", "exposure": "hours"},
    ],
)
def test_standard_errors_from_unmixed_scores(eps, options, monkeypatch, new_parts):
    fit, data = fs.fair_glm if "family" in options else fs.fair_ols, people(2000)
    model = {**MODEL, "data": data, "eps": eps, "blind": False} | options
    expected = fit(**model).cov_params()
    monkeypatch.setattr(scores, "MANY_ROWS", 0)
    with spy(scores.RowScores, "_sums_before_mixing") as unmixed:
        assert_allclose(fit(**model).cov_params(), expected, 1e-8, 1e-14)
    assert unmixed.called


def test_a_row_of_great_leverage_is_still_noticed(monkeypatch):
    data = people(2000)
    data.loc[0, "x3"] = 500
    expected = fs.fair_ols(data=data, eps=1, blind=False, **MODEL).pvalues
    monkeypatch.setattr(scores, "MANY_ROWS", 0)
    assert_allclose(fs.fair_ols(data=data, eps=1, blind=False, **MODEL).pvalues, expected, 1e-6)


@pytest.fixture
def glm_short_cuts(monkeypatch):
    def switch_on():
        monkeypatch.setattr(glm, "MANY_ROWS", 0)
        monkeypatch.setattr(glm, "HELD_CELLS", 20_000)
        monkeypatch.setattr(glm, "SAMPLED_SPREAD", 2)

    return switch_on


@pytest.mark.parametrize("eps", [0, 0.03])
@pytest.mark.parametrize(
    "options",
    [
        {"weights": "w"},
        {"family": "probit", "blind": True, "ridge": 3},
        {"formula": "claims ~ x1 + x3", "family": "poisson", "exposure": "hours"},
    ],
)
def test_a_start_from_a_sample_ends_at_the_same_fit(eps, options, glm_short_cuts):
    model = {**MODEL, "formula": HIRED, "data": people(9000), "eps": eps, "blind": False} | options
    expected = fs.fair_glm(**model)
    glm_short_cuts()
    with spy(glm.GLM, "_deriver_on_centred_columns") as centred:
        fit = fs.fair_glm(**model)
    assert centred.call_args.args[0]._on_sample()
    assert_allclose(fit.params, expected.params, atol=1e-7)
    assert_allclose(fit.bse, expected.bse, 1e-6, 1e-9)
    assert fit.cod <= eps + 1e-9


@pytest.mark.parametrize("eps", [0.03, 1])
def test_sparing_the_last_pass_costs_no_digits(eps, glm_short_cuts):
    spared = []
    for seed in range(4):
        data = people(9000, seed)
        model = {**MODEL, "formula": HIRED, "data": data, "eps": eps, "blind": False}
        with patch.object(glm, "MANY_ROWS", 10**9):
            expected = fs.fair_glm(**model)
        glm_short_cuts()
        fit = fs.fair_glm(**model)
        spared.append(fit._details.estimate.optimum.curvature is None)
        assert_allclose(fit.params, expected.params, atol=1e-9)
        assert_allclose(fit.bse, expected.bse, 1e-9)
        assert fit.llf == pytest.approx(expected.llf, rel=1e-12)
    assert any(spared)


@pytest.mark.filterwarnings("ignore::fairstats.FairstatsWarning")
@pytest.mark.parametrize("code", [9999, 99999])
@pytest.mark.parametrize("coded", [slice(1, 16), slice(1, None, glm.SAMPLE_EVERY)])
def test_a_code_for_missing_that_the_sample_lacks(coded, code):
    rng, n = np.random.default_rng(0), 90_000
    data = pd.DataFrame({"s": rng.integers(2, size=n), "x": rng.normal(size=n)})
    data["y"] = rng.poisson(np.exp(0.3 * data["x"] + 0.3 * data["s"]))
    data.iloc[coded, 1] = code
    expected = smf.glm("y ~ x + s", data, family=sm.families.Poisson()).fit(tol=1e-12).params
    fit = fs.fair_glm("y ~ x", data, sensitive="s", family="poisson", eps=1, blind=False)
    assert_allclose(fit.params[expected.index], expected, 1e-6)


@pytest.mark.filterwarnings("ignore::fairstats.FairstatsWarning")
def test_a_rare_level_does_not_make_the_optimum_depend_on_the_order_of_rows():
    rng, n = np.random.default_rng(12), 90_000
    data = pd.DataFrame({"s": rng.integers(2, size=n), "x": rng.lognormal(0, 1.5, n), "g": rng.random(n) < 0.0006})
    data["z"] = rng.normal(size=n) + 2 * data["s"]
    data["y"] = rng.random(n) < 1 / (1 + np.exp(1 - 0.3 * np.log(data["x"]) - data["s"]))
    forwards, backwards = (
        fs.fair_glm("y ~ x + z + g", rows, sensitive="s", eps=0.02, blind=True, ridge=1) for rows in (data, data[::-1])
    )
    assert_allclose(forwards.params, backwards.params, 1e-6)
    assert forwards.deviance == pytest.approx(118212.49, abs=0.01)  # SLSQP's, with eps on the probabilities too


def test_a_sample_that_misleads_does_no_harm(glm_short_cuts):
    """In the sampled rows x3 tells the outcome perfectly, and one job is absent."""
    data = people(9000)
    sampled = data.index % glm.SAMPLE_EVERY == 0
    data.loc[sampled, "hired"] = data["x3"] < 0
    data.loc[sampled & (data["job"] == "smith"), "job"] = "nurse"
    data["hired"] *= 1
    glm_short_cuts()
    fit = fs.fair_glm(HIRED, data, sensitive="sex + age", eps=1, blind=False)
    expected = smf.glm(HIRED + " + sex + age", data, family=sm.families.Binomial()).fit(tol=1e-12).params
    assert_allclose(fit.params[expected.index], expected, atol=1e-7)
    with pytest.raises(fs.SeparationError):
        fs.fair_glm(HIRED, data.assign(hired=data["x3"] < 0), sensitive="sex + age", eps=1, blind=False)


@pytest.mark.parametrize(
    "options",
    [{}, {"weights": "w", "blind": True}, {"cluster": "pair"}, {"formula": HIRED, "criterion": "equal_opportunity"}],
)
@pytest.mark.simulation
def test_resampling_batches_gives_the_margin_of_resampling_rows(options, monkeypatch, new_parts):
    data = people(4000).assign(pair=np.arange(4000))
    data = data.loc[data.index.repeat(2)] if "cluster" in options else data

    def margin():
        fits = (fs.fair_ols(data=data, eps=0.03, confidence=0.9, seed=seed, **MODEL | options) for seed in range(3))
        return np.mean([0.03 - fit.bound for fit in fits])

    expected = margin()
    monkeypatch.setattr(bootstrap, "LEAST_ROWS", 0)
    with spy(bootstrap, "_resamples_of_batches") as batched:
        assert margin() == pytest.approx(expected, rel=0.2)
    assert batched.called
