import numpy as np
import pytest
from helpers import MODEL, best_of_many_starts, columns, jackknife, people, residual
from numpy.testing import assert_allclose

import fairstats as fs


def over_pairs(scores, data, weights):
    explained = scores - residual(scores, columns("sex + age", data), weights)
    distances = np.abs(np.subtract.outer(data.y.to_numpy(), data.y.to_numpy())) * np.outer(weights, weights)
    return np.sum(distances * np.subtract.outer(explained, explained) ** 2)


@pytest.mark.parametrize("blind", [False, True])
def test_it_is_the_optimum_under_the_literal_sum_over_pairs(blind):
    data = people(80).assign(y=lambda frame: frame.y.round(1))  # with ties
    options, w = {**MODEL, "blind": blind, "weights": "w"}, data.w.to_numpy()
    fit, plain = (
        fs.fair_ols(data=data, eps=0.2, criterion="individual", **options),
        fs.fair_ols(data=data, eps=1, **options),
    )
    whole = over_pairs(plain.fittedvalues.to_numpy(), data, w)
    z = columns("x1 + x2 + x3 + job" + " + sex + age" * (not blind), data)
    z = np.c_[np.ones(80), (z - z.mean(axis=0)) / z.std(axis=0)]
    best = best_of_many_starts(
        lambda b: np.average((data.y - z @ b) ** 2, weights=w),
        lambda b: 0.2 - over_pairs(z @ b, data, w) / whole,
        z.shape[1],
        3,
    )
    assert over_pairs(fit.fittedvalues.to_numpy(), data, w) / whole == pytest.approx(0.2)
    assert (fit.cod, fit.mse) == pytest.approx((0.2, best))
    assert fit.certificate.is_global


def test_it_needs_no_matrix_of_pairs():
    options = {"eps": 0.3, "criterion": "individual", "blind": False}
    fit = fs.fair_glm("hired ~ x1 + x2", people(200_000), sensitive="sex + age", **options)
    assert fit.cod == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("fitter", "options"),
    [
        (fs.fair_ols, {"blind": False}),
        (fs.fair_ols, {"blind": False, "ridge": 20.0, "legitimate": "x3"}),
        (fs.fair_ols, {"blind": True, "eps": 0.6}),
        (fs.fair_glm, {"blind": False, "formula": "hired ~ x1 + x2 + x3"}),
    ],
)
def test_its_errors_are_those_that_nudging_each_clusters_weight_gives(fitter, options):
    data = people()
    model = {**MODEL, "eps": 0.3, "criterion": "individual", "method": "exact", **options}
    fit = fitter(data=data, weights="w", cluster="firm", **model)
    assert fit.cod == pytest.approx(model["eps"])
    expected = jackknife(lambda weights: fitter(data=data, weights=weights, **model), data)
    assert_allclose(fit.cov_params(), expected, rtol=1e-4, atol=1e-9)
