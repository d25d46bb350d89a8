"""Designs that are singular, or nearly so."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from helpers import MODEL, columns, fit_to, people, r_squared, text
from numpy.testing import assert_allclose

import fairstats as fs


@pytest.fixture
def data():
    return people(200)


@pytest.mark.parametrize(
    ("extra", "aliased"),
    [
        ("copy", "copy"),
        ("constant", "constant"),
        ("I(x1 - 2 * x2)", "I(x1 - 2 * x2)"),
        ("proxy", "proxy"),
        ("shifted", "shifted"),
    ],
)
@pytest.mark.parametrize("options", [{}, {"ridge": 3}, {"blind": True}])
def test_aliased_columns(data, extra, aliased, options):
    data = data.assign(copy=data.x1, constant=0.1, proxy=2 * data.age + (data.sex == "m"), shifted=data.x1 + 1e9)
    with pytest.warns(fs.FairstatsWarning, match="Aliased"):
        fit = fit_to(data, f"{MODEL['formula']} + {extra}", **options)
    plain = fit_to(data, **options)
    assert fit.aliased == [aliased] == list(fit.params.index[fit.params.isna()])
    assert_allclose(fit.predict(data), plain.fittedvalues, atol=1e-10)
    assert_allclose(fit.bse.dropna(), plain.bse)
    assert repr(aliased) in text(fit)


def test_a_full_spline_basis_is_aliased_once(data):
    with pytest.warns(fs.FairstatsWarning, match=r"cr\(x1, df=4\)\[3\]"):
        fit = fit_to(data, "y ~ cr(x1, df=4)")
    assert_allclose(fit.fittedvalues, fit_to(data, "y ~ cr(x1, df=3, constraints='center')").fittedvalues)


def test_an_empty_cell_is_aliased_and_not_predicted_in_silence(data):
    empty = (data.job == "smith") & data.hired
    with pytest.warns(fs.FairstatsWarning, match="Aliased"):
        fit = fit_to(data[~empty], "y ~ job * hired")
    assert fit.aliased == ["job[T.smith]:hired[T.True]"]
    assert_allclose(fit.predict(data[~empty]), fit.fittedvalues)
    with pytest.warns(fs.FairstatsWarning, match=f"in {empty.sum()} of these rows"):
        fit.predict(data)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame.assign(sex="f"), "'sex' has only one value"),
        (lambda frame: frame.assign(age=0.1), "'age' has only one value"),
        (lambda frame: frame.assign(y=0.1), "response 'y' has only one value"),
        (lambda frame: frame[:0], "no rows"),
        (lambda frame: frame[:6], "more columns"),
        (lambda frame: pd.concat([frame, frame.x1], axis=1), "2 columns named 'x1'"),
        (lambda frame: frame.assign(x1=frame.x1 * 1e200), "larger units"),
    ],
)
def test_data_that_cannot_be_fitted(data, change, message):
    with pytest.raises(fs.InputError, match=message):
        fit_to(change(data))


def test_more_columns_than_rows_with_a_ridge():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(30, 60))).add_prefix("x").assign(y=lambda frame: frame.x0 + frame.x1)
    fit, shuffled = (fit_to(frame, "y ~ .", "x0", ridge=5) for frame in (data, data.iloc[:, ::-1]))
    assert r_squared(fit.fittedvalues, data.x0) == pytest.approx(0.05, abs=1e-10)
    assert_allclose(shuffled.params[fit.params.index], fit.params)


@pytest.mark.parametrize("span", [8, 30])
def test_a_cubic_in_calendar_year(data, span):
    data["year"] = 2024.0 - data.firm % span
    fit, exact = (
        fit_to(frame, "y ~ year + I(year**2) + I(year**3)", eps=1)
        for frame in (data, data.assign(year=data.year - 2010))
    )
    peer = sm.OLS(data.y, np.c_[np.ones(200), columns("year + I(year**2) + I(year**3) + sex + age", data)]).fit(
        method="qr"
    )
    assert np.abs(fit.fittedvalues - exact.fittedvalues).max() <= np.abs(peer.fittedvalues - exact.fittedvalues).max()
    bounded = fit_to(data, "y ~ year + I(year**2) + I(year**3)")
    assert r_squared(bounded.fittedvalues, columns("sex + age", data)) <= 0.05 + 1e-10


def test_a_mean_of_a_billion():
    data = people(20_000).assign(x1=lambda frame: (frame.x1 * 1024).round() / 1024)
    assert_allclose(fit_to(data.assign(x1=data.x1 + 1e9)).fittedvalues, fit_to(data).fittedvalues, atol=1e-11)


def test_longley():
    data = sm.datasets.longley.load_pandas().data
    fit = fit_to(data, "TOTEMP ~ .", "ARMED", eps=1)
    certified = {"Intercept": -3482258.63459582, "GNPDEFL": 15.0618722713733, "YEAR": 1829.15146461355}  # NIST's values
    assert_allclose(fit.params[list(certified)], list(certified.values()), rtol=1e-11)
