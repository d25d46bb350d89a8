"""A CoD for each attribute, legitimate factors and signs."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from helpers import MODEL, WAGE, best_of_many_starts, columns, jackknife, people, r_squared, residual, text
from scipy.optimize import lsq_linear
from scipy.special import expit

import fairstats as fs

THREE = "gender + age + ethnicity"


@pytest.mark.parametrize("method", ["qcqp", "exact"])
@pytest.mark.parametrize(
    ("options", "mse"),
    [
        ({"sensitive": THREE, "eps": {"gender": 0.01, "age": 0.05, "ethnicity": 0.001}}, 18.8414047385),
        ({"sensitive": THREE, "eps": dict.fromkeys(THREE.split(" + "), 0.001), "blind": True}, 20.7756427122),
        ({"sensitive": "gender + age", "eps": 0.01, "legitimate": "occupation", "blind": False}, 19.0255406629),
    ],
)
def test_reference_values(wages, options, mse, method):
    fit = fs.fair_ols(WAGE, wages, method=method, **options)
    assert np.mean((wages.wage - fit.predict(wages)) ** 2) == pytest.approx(mse, abs=1e-8)
    assert fit.certificate.is_global
    assert "certified global optimum" in text(fit)


@pytest.mark.parametrize("seed", range(6))
def test_any_mix_is_met_and_no_search_does_better(seed):
    rng, data = np.random.default_rng(seed), people(150, seed)
    eps, blind, logistic = dict(zip(["sex", "age"], rng.uniform(0.002, 0.05, 2), strict=True)), seed % 2, seed > 3
    y = (data.hired if logistic else data.y).to_numpy(float)
    fit = (fs.fair_glm if logistic else fs.fair_ols)(
        "outcome ~ x1 + x2 + x3 + job", data.assign(outcome=y), sensitive="sex + age", eps=eps, blind=bool(blind),
        legitimate="job", signs={"x3": "+" if seed % 3 else "-"}, weights="w",
    )  # fmt: skip
    z, job = columns("x3 + x1 + x2 + job" + " + sex + age" * (not blind), data), columns("job", data)
    z = np.c_[np.ones(len(z)), (z - z.mean(axis=0)) / z.std(axis=0)]
    x3 = int(np.abs(np.corrcoef(data.x3, z[:, 1:], rowvar=False)[0, 1:]).argmax()) + 1
    beyond = {name: residual(columns(name, data), job, data.w) for name in eps}

    def loss(score):
        return np.average(2 * (np.logaddexp(0, score) - y * score) if logistic else (y - score) ** 2, weights=data.w)

    def slack(b):
        bounded = [z @ b, expit(z @ b)] if logistic and blind else [z @ b]
        cods = [eps[name] - r_squared(each, beyond[name], data.w) for each in bounded for name in eps]
        drift = np.average(expit(z @ b) - y, weights=data.w) if logistic and blind else 0.0
        return [*cods, b[x3] * (1 if seed % 3 else -1), 1e-7 - drift, 1e-7 + drift]

    score = fit.predict(data, **({"which": "linear"} if logistic else {})).to_numpy()
    assert min(slack(np.linalg.lstsq(z, score, rcond=None)[0])) > -1e-9
    assert fit.bounds["achieved"].iloc[:2].tolist() == pytest.approx(
        [r_squared(score, beyond[name], data.w) for name in eps]
    )
    assert loss(score) <= best_of_many_starts(lambda b: loss(z @ b), slack, z.shape[1], 4) + 1e-8


def test_signs_alone_are_bounded_least_squares():
    data = people()
    fit = fs.fair_ols(data=data, eps=1, blind=True, signs={"x3": "+", "x1": "+", "job": "-"}, **MODEL)
    z = np.c_[np.ones(len(data)), columns("job + x1 + x2 + x3", data)]
    limits = [-np.inf, -np.inf, -np.inf, 0, -np.inf, 0], [np.inf, 0, 0, np.inf, np.inf, np.inf]
    order = ["Intercept", "job[T.nurse]", "job[T.smith]", "x1", "x2", "x3"]
    assert fit.params[order].to_numpy() == pytest.approx(lsq_linear(z, data.y, limits, method="bvls").x, abs=1e-10)
    assert fit.params["x3"] == 0
    assert np.isnan(fit.bse["x3"])
    assert "A sign holds" in text(fit)


def test_a_multiplier_is_the_price_of_its_limit(wages):
    def fit(gender):
        return fs.fair_ols(WAGE, wages, sensitive="gender + age", eps={"gender": gender, "age": 0.05})

    price = (fit(0.01 - 1e-6).mse - fit(0.01 + 1e-6).mse) / 2e-6
    assert fit(0.01).bounds.loc[("CoD", "gender"), "multiplier"].item() == pytest.approx(price, rel=1e-5)
    assert fit(0.01).eps == {"gender": 0.01, "age": 0.05}


def test_an_eps_of_zero_for_one_attribute_leaves_no_correlation_with_it():
    data = people()
    fit = fs.fair_ols(data=data, eps={"sex": 0, "age": 0.02}, **MODEL)
    assert r_squared(fit.fittedvalues, data.sex == "m") < 1e-20
    assert r_squared(fit.fittedvalues, data.age) == pytest.approx(0.02)


def test_an_attribute_that_eps_leaves_out_is_named():
    with pytest.warns(fs.FairstatsWarning, match="eps does not name 'age'"):
        fs.fair_ols(data=people(), eps={"sex": 0.01}, **MODEL)


@pytest.mark.parametrize(
    ("response", "options"),
    [
        ("y", {"eps": {"sex": 0.02, "age": 0.01}}),
        ("y", {"eps": {"sex": 0, "age": 0.01}, "blind": True}),
        ("y", {"eps": 0.02, "legitimate": "x2"}),
        ("y", {"eps": {"sex": 0.01, "age": 0.01}, "criterion": "equalized_odds", "blind": False}),
        ("y", {"bounds": fs.MeanGap(0.3, on="sex"), "eps": {"age": 0.01}, "blind": False, "signs": "free"}),
        ("hired", {"eps": {"sex": 0.02, "age": 0.01}}),
    ],
)
def test_standard_errors_are_the_jackknifes(response, options):
    data, function = (
        people(600).assign(firm=lambda frame: frame.firm % 35),
        fs.fair_ols if response == "y" else fs.fair_glm,
    )

    def fit(weights):
        return function(
            f"{response} ~ x1 + x2 + x3", data, sensitive="sex + age", weights=weights, cluster="firm", method="exact",
            **options,
        )  # fmt: skip

    assert fit(data.w).bse.to_numpy() == pytest.approx(np.sqrt(np.diag(jackknife(fit, data, 1e-3))), rel=1e-4)


def test_bounds_that_do_not_bind_give_least_squares():
    data = people()
    fit, plain = (
        fs.fair_ols(data=data, eps={"sex": 0.9, "age": 0.9}, blind=False, **MODEL),
        smf.ols(f"{MODEL['formula']} + sex + age", data).fit(cov_type="HC1"),
    )
    assert fit.bse[plain.bse.index].to_numpy() == pytest.approx(plain.bse.to_numpy())
    assert not fit.binding
