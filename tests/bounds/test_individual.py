import numpy as np
import pytest
from helpers import MODEL, best_of_many_starts, columns, people, residual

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


def test_its_errors_come_from_resampling():
    model = {"eps": 0.3, "criterion": "individual", "blind": False, **MODEL}
    fit = fs.fair_ols(data=people(), **model)
    spread = np.std(
        [fs.fair_ols(data=people(seed=seed), method="exact", **model).params for seed in range(100)],
        axis=0,
    )
    assert fit.bse.to_numpy() == pytest.approx(spread, rel=0.3)
    assert "bootstrap" in str(fit.summary())
