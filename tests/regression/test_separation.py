"""GLMs whose rows are separated, or nearly."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from helpers import people, r_squared, text
from numpy.testing import assert_allclose

import fairstats as fs


@pytest.mark.parametrize("eps", [0.01, 1])
@pytest.mark.parametrize("wild", [0, 1e6])
def test_separated_rows_are_a_separation_error(eps, wild):
    data = people(200).assign(hired=lambda data: data.x3 > 0.2)
    data.loc[data.x3.idxmax(), "x3"] += wild
    with pytest.raises(fs.SeparationError, match="'x3'"):
        fs.fair_glm("hired ~ x1 + x3", data, sensitive="sex", eps=eps)


def test_one_overlapping_pair_is_no_separation():
    x = np.r_[np.linspace(-50, -1, 60), 0.001, -0.001, np.linspace(1, 50, 60)]
    data = pd.DataFrame({"x": np.r_[x, x], "y": np.tile(np.arange(122) > 60, 2) * 1, "s": np.repeat([0, 1], 122)})
    fit = fs.fair_glm("y ~ x", data, sensitive="s", eps=1, blind=False)
    assert fit.params["x"] == pytest.approx(smf.logit("y ~ x + s", data).fit(disp=0, maxiter=200).params["x"], rel=1e-5)


@pytest.mark.parametrize("eps", [1e-300, 1e-20, 1e-15, 1e-13, 1e-12])
@pytest.mark.parametrize("options", [{}, {"criterion": "equalized_odds"}, {"blind": True, "ridge": 5}], ids=str)
@pytest.mark.parametrize(("function", "response"), [(fs.fair_ols, "y"), (fs.fair_glm, "hired")])
def test_a_tiny_bound_is_all_but_a_bound_of_zero(function, response, options, eps):
    model = {"formula": f"{response} ~ x1 + x2 + x3 + job", "data": people(), "sensitive": "sex + age", **options}
    assert_allclose(function(eps=eps, **model).params, function(eps=0, **model).params, atol=1e-4)


def test_extreme_scores_that_absorb_a_bound_are_warned_of_everywhere(dataset):
    model = {"formula": "income ~ .", "data": dataset("adult"), "sensitive": "sex + race", "blind": False, "ridge": 1}
    with pytest.warns(fs.FairstatsWarning, match="dilutes the CoD"):
        fit = fs.fair_glm(eps=0.01, method="exact", **model)
    with pytest.warns(fs.FairstatsWarning, match="at eps of 0.01: .*dilutes the CoD"):
        path = fs.fair_path(eps=[0.01], family="binomial", **model)
    for shown in (text(fit), text(path), " ".join(fit.audit().findings)):
        assert "dilutes the CoD" in shown


def with_a_few_sure_hires():
    data = people(600).assign(gain=lambda data: np.where(data.index < 12, 50.0, 0) + data.x3 / 100)
    data.loc[data.index < 12, "hired"] = True
    return data


def test_extreme_scores_cannot_absorb_a_blind_models_bound():
    data = with_a_few_sure_hires()
    fit = fs.fair_glm("hired ~ x1 + gain", data, sensitive="sex", blind=True, ridge=0.01, eps=0.005)
    assert fit.cod < r_squared(fit.fittedvalues, data.sex == "m") <= 0.005
    assert "dilutes the CoD" not in text(fit)


def test_the_dilution_warning_is_among_a_reports_findings(tmp_path):
    data = with_a_few_sure_hires()
    with pytest.warns(fs.FairstatsWarning, match="dilutes the CoD"):
        fit = fs.fair_glm("hired ~ x1 + gain", data, sensitive="sex", blind=False, ridge=0.01, eps=0.005)
    page = fit.report(tmp_path / "report.html").read_text("utf-8")
    assert page.index("dilutes the CoD") < page.index("Data and formula")
