"""The criterion that the development page adds in one file works everywhere that the others do."""

import numpy as np
import pytest
from helpers import best_of_many_starts, columns, jackknife, people, r_squared
from numpy.testing import assert_allclose

import fairstats as fs

MODEL = {"formula": "hired ~ x1 + x2 + x3", "sensitive": "sex + age", "criterion": "equal_opportunity"}

pytestmark = pytest.mark.usefixtures("new_parts")


def among_the_hired(scores, data, weights=None):
    rows = data.hired.to_numpy()
    return r_squared(
        np.asarray(scores)[rows], columns("sex + age", data)[rows], None if weights is None else weights[rows]
    )


@pytest.mark.parametrize("blind", [False, True])
def test_it_is_the_best_fit_under_its_bound(blind):
    data = people(150)
    z = np.c_[np.ones(150), columns("x1 + x2 + x3" if blind else "x1 + x2 + x3 + sex + standardize(age)", data)]
    best = best_of_many_starts(
        lambda w: np.mean((data.hired.to_numpy() - z @ w) ** 2),
        lambda w: 0.02 - among_the_hired(z @ w, data),
        z.shape[1],
        4,
    )
    fit = fs.fair_ols(data=data, eps=0.02, blind=blind, **MODEL)
    assert fit.mse == pytest.approx(best, rel=1e-7)
    assert fit.cod == pytest.approx(among_the_hired(fit.fittedvalues, data), abs=1e-10)
    plain = fs.fair_ols(data=data, eps=1, **MODEL).fittedvalues
    assert f"{among_the_hired(plain, data):.4f})" in str(fit)


@pytest.mark.parametrize("function", [fs.fair_ols, fs.fair_glm])
@pytest.mark.parametrize("eps", [0, 0.02])
def test_its_errors_are_the_infinitesimal_jackknife(function, eps):
    data = people(200, seed=3).assign(firm=np.arange(200) % 8)

    def fit(weights):
        return function(data=data, eps=eps, weights=weights, cluster="firm", method="exact", **MODEL)

    expected = jackknife(fit, data)
    assert fit(data.w).binding
    assert_allclose(fit(data.w).cov_params(), expected, rtol=1e-4, atol=1e-6 * expected.max())


def test_paths_confidence_and_files(tmp_path):
    data, test = people(1000), people(500, seed=1)
    path = fs.fair_path(data=data, eps=[0.05], test=test, weights="w", **MODEL)
    expected = among_the_hired(path.at(0.05).predict(test), test, test.w)
    assert path.table["test_cod"].item() == pytest.approx(expected)
    sure = fs.fair_ols(data=data, eps=0.05, confidence=0.9, **MODEL)
    # Only the hired count, so the margin is wider than all of the rows would need.
    assert 0 < sure.bound < fs.fair_ols(data=data, eps=0.05, confidence=0.9, **MODEL | {"criterion": "parity"}).bound
    assert str(fs.load(sure.save(tmp_path / "fit"))) == str(sure)
