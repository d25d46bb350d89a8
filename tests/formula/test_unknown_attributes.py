"""missing="keep", and a blind model that reads a column of which only a band is sensitive."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from helpers import MODEL, best_of_many_starts, columns, people, r_squared, text

import fairstats as fs

KEEP = {"blind": True, "missing": "keep"}
HALF = {"select": 0.5, "favourable": "high", "signs": "free", "confidence": 0}


@pytest.fixture
def data():
    rows = people(600)
    return rows.assign(sex=rows.sex.mask(rows.index % 5 < 2), age=rows.age.mask(rows.index % 7 == 0))


def test_every_row_is_fitted_and_the_known_ones_are_bounded(data):
    fit, known = fs.fair_ols(data=data, eps=0.02, **MODEL, **KEEP), data.dropna()
    z, s = np.c_[np.ones(600), columns("job + x1 + x2 + x3", data)], columns("sex + age", known)
    best = best_of_many_starts(
        lambda b: np.mean((data.y - z @ b) ** 2), lambda b: 0.02 - r_squared(z[known.index] @ b, s), 6, 4
    )
    assert (fit.nobs, fit.mse, r_squared(fit.predict(known), s)) == pytest.approx((600, best, 0.02))
    assert "sex in 240; age in 86" in text(fit)


def test_each_bound_covers_the_rows_that_have_its_own_attribute(data):
    fit = fs.fair_ols(data=data, eps={"age": 0.005}, bounds=fs.ImpactRatio(0.8, on="sex"), **HALF, **MODEL, **KEEP)
    rates = fit.decide(data).groupby(data.sex).mean()
    assert fit.decide(data).mean() == 0.5
    assert fit.bounds["achieved"].tolist() == pytest.approx(
        [*(rates / rates.max()), fit.fittedvalues.corr(data.age) ** 2]
    )


def test_without_a_bound_it_is_least_squares_on_all_rows(data, tmp_path):
    fit, plain = fs.fair_ols(data=data, eps=1, **MODEL, **KEEP), smf.ols(MODEL["formula"], data).fit(cov_type="HC1")
    loaded = fs.load(fit.save(tmp_path / "fit"))
    assert loaded.bse[plain.bse.index].to_numpy() == pytest.approx(plain.bse.to_numpy())
    assert text(loaded) == text(fit)
    assert loaded.audit(data, favourable="high").findings == fit.audit(favourable="high").findings
    assert fit.audit().attributes["unknown"].tolist()[:2] == [240, 86]
    assert fit.params_decorrelated.notna().all()


def test_a_missing_predictor_still_drops_its_row(data):
    assert fs.fair_ols(data=data.assign(x1=data.x1.mask(data.index < 100)), **MODEL, **KEEP).nobs == 500


def test_it_needs_a_blind_model(data):
    with pytest.raises(fs.InputError, match="blind=True"):
        fs.fair_ols(data=data, missing="keep", blind=False, **MODEL)
    implied, blind = fs.fair_ols(data=data, missing="keep", **MODEL), fs.fair_ols(data=data, **MODEL, **KEEP)
    assert implied.params.equals(blind.params)
    with pytest.raises(fs.InputError, match="sex"):
        fs.fair_ols(data=data.assign(sex=None), **MODEL, **KEEP)


def test_age_may_predict_while_a_band_of_it_is_sensitive():
    data = people(2000)
    fit = fs.fair_ols(
        "y ~ x1 + x2 + age", data, sensitive="I(age >= 50)", blind=True, bounds=fs.ImpactRatio(0.9), **HALF
    )
    rates = fit.decide(data).groupby(data.age >= 50).mean()
    assert rates.min() / rates.max() >= 0.9
    assert "reads age, but not the sensitive attributes themselves" in text(fit)
    with pytest.raises(fs.InputError, match="age"):
        fs.fair_ols("y ~ x1 + age", data, sensitive="age", blind=True)
