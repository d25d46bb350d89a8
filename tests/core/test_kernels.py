import numpy as np
import pandas as pd
import pytest
from helpers import MODEL, columns, people, r_squared, residual
from numpy.testing import assert_allclose
from scipy.optimize import brentq
from sklearn.metrics.pairwise import rbf_kernel

import fairstats as fs


def standard(values):
    return (values - values.mean(axis=0)) / values.std(axis=0)


@pytest.mark.parametrize("method", ["qcqp", "sdp", "exact"])
@pytest.mark.parametrize(("on", "sensitive"), [("predictors", "sex + age"), ("both", "job")])
def test_every_row_a_landmark_is_the_gram_solution(method, on, sensitive):
    data, ridge, eps, n = people(50), 0.3, 0.002, 50
    s, y = standard(columns(sensitive, data)), (data.y - data.y.mean()).to_numpy()
    gram = rbf_kernel(standard(columns("x1 + x2 + x3", data)), gamma=0.5)
    grams = s @ s.T, residual(residual(gram, s).T, s)

    def parts(multiplier):
        """Setting the Lagrangian's gradient in the dual coefficients to zero gives one ridge regression a part."""
        factors = 1 + multiplier * (1 - eps), 1 - multiplier * eps
        return [
            k @ np.linalg.solve(factor * k + ridge * np.eye(n), y) for k, factor in zip(grams, factors, strict=True)
        ]

    def excess(multiplier):
        unfair, fair = parts(multiplier)
        return (1 - eps) * unfair @ unfair - eps * fair @ fair

    kernel = fs.Kernel("nystroem", on, gamma=0.5, n_components=n)
    fit = fs.fair_ols("y ~ x1 + x2 + x3", data, sensitive=sensitive, eps=eps, ridge=ridge, kernel=kernel, method=method)
    assert_allclose(fit.fittedvalues, data.y.mean() + sum(parts(brentq(excess, 0, 1 / eps, xtol=1e-14))), atol=1e-9)


@pytest.mark.parametrize("kind", ["rff", "nystroem"])
def test_the_full_kernel_bounds_a_u_shape(kind):
    rng = np.random.default_rng(0)
    age, skill = rng.uniform(-1, 1, 4000), rng.normal(size=4000)
    proxy = 2.3 * age**2 + 0.25 * rng.normal(size=4000)
    data = pd.DataFrame({"y": skill + 2.3 * age**2 + 0.3 * age + rng.normal(size=4000), "age": 40 + 20 * age})
    data = data.assign(skill=skill, proxy=proxy)
    linear, half, full = (
        r_squared(
            fs.fair_ols("y ~ skill + proxy", data, sensitive="age", eps=0.02, kernel=kernel, blind=False).fittedvalues,
            np.c_[age, age**2, age**3],
        )
        for kernel in (None, fs.Kernel(kind, on="predictors"), kind)
    )
    assert linear == pytest.approx(0.3, abs=0.05)
    assert half > 0.2
    assert full == pytest.approx(0.02, abs=0.003)


@pytest.mark.parametrize("kind", ["rff", "nystroem"])
def test_a_kernel_learns_what_a_line_cannot(kind):
    train, test = (
        people(1500, seed).assign(y=lambda frame: np.sin(2 * frame.x3) + frame.x1**2 / 2 + frame.y / 5)
        for seed in (0, 1)
    )
    fits = (
        fs.fair_ols("y ~ x1 + x3", train, sensitive="sex + age", kernel=kernel, blind=False)
        for kernel in (None, fs.Kernel(kind, n_components=80))
    )
    linear, curved = (np.mean((test.y - fit.predict(test)) ** 2) for fit in fits)
    assert curved < 0.25 * linear


@pytest.mark.parametrize("kind", ["rff", "nystroem"])
def test_seeds_units_and_row_order(kind):
    data = people(300)
    fit = fs.fair_ols(data=data, eps=0.02, kernel=kind, **MODEL)
    assert r_squared(fit.fittedvalues, columns("sex + age", data)) <= 0.02 + 1e-10
    assert_allclose(
        fs.fair_ols(data=data[::-1], eps=0.02, kernel=kind, **MODEL).predict(data), fit.fittedvalues, atol=1e-7
    )
    assert not np.allclose(
        fs.fair_ols(data=data, eps=0.02, kernel=fs.Kernel(kind, seed=1), **MODEL).fittedvalues, fit.fittedvalues
    )
    if kind == "rff":
        rescaled = fs.fair_ols(data=data.assign(x1=1000 * data.x1, age=data.age / 12), eps=0.02, kernel=kind, **MODEL)
        assert_allclose(rescaled.fittedvalues, fit.fittedvalues, atol=1e-8)


def test_no_coefficients_are_shown():
    fit = fs.fair_ols(data=people(), kernel="rff", **MODEL)
    assert "Coefficients" not in str(fit.summary())
    assert "50 random Fourier features" in str(fit.summary())
    with pytest.raises(fs.InputError, match="no meaningful coefficients"):
        _ = fit.params


def test_the_largest_seed():
    assert fs.fair_ols(data=people(), kernel=fs.Kernel("rff", seed=2**32 - 1), **MODEL).cod <= 0.1 + 1e-10
