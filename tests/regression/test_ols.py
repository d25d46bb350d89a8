import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from helpers import MODEL, WAGE, best_of_many_starts, closed_form, columns, people, r_squared, residual
from numpy.testing import assert_allclose

import fairstats as fs

REFERENCE = pd.read_csv(Path(__file__).parents[1] / "reference" / "regression.csv")
METHODS = ["qcqp", "sdp", "exact"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", REFERENCE["dataset"].unique())
def test_reference_optima(dataset, name, method):
    data, entry = dataset(name), fs.datasets.describe(name)
    for row in REFERENCE[REFERENCE["dataset"] == name].itertuples():
        options = {"sensitive": entry.sensitive, "eps": row.eps, "method": method}
        parity = fs.fair_ols(entry.formula, data, blind=False, **options)
        blind = fs.fair_ols(entry.formula, data, blind=True, **options)
        odds = fs.fair_ols(entry.formula, data, blind=False, criterion="equalized_odds", **options)
        s = columns(entry.sensitive, data.loc[parity.resid.index])
        assert parity.nobs == row.nobs
        assert parity.cod == pytest.approx(row.cod, abs=1e-10)
        for fit, expected in ((parity, row.mse), (blind, row.blind_mse), (odds, row.odds_mse)):
            assert (fit.resid**2).mean() == pytest.approx(expected, rel=1e-9)
            assert fit.mse == pytest.approx(expected, rel=1e-9)
            if fit.fittedvalues.std() > 1e-12:
                cod = r_squared(fit.fittedvalues, s, given=fit.fittedvalues + fit.resid if fit is odds else None)
                assert cod <= row.eps + 1e-10
                assert fit.cod == pytest.approx(cod, abs=1e-10)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("eps", [0, 1e-14, 1e-8, 1e-3, 0.1, 0.3, 1])
def test_closed_form(method, eps):
    data = people()
    expected = closed_form(data.y, columns("sex + age", data), columns("x1 + x2 + x3 + job", data), eps)
    fit = fs.fair_ols(data=data, eps=eps, method=method, blind=False, **MODEL)
    assert_allclose(fit.fittedvalues, expected, atol=1e-10)


@pytest.mark.parametrize(
    "predictors",
    [
        "education + occupation + union",
        "education * union + np.log(experience + 1)",
        "occupation * union + occupation:education",
        "C(occupation, Sum) + C(sector, Treatment('other')) + C(region, levels=['south', 'other'])",
        "bs(experience, df=5) + center(education) + I(standardize(education) ** 2)",
        "cr(experience, df=4, constraints='center') + C(sector, Poly)",
        "te(cr(experience, df=3), cc(education, df=3), constraints='center')",
        "bs(experience, knots=[10, 20], degree=2):union + union",
        "(education + experience + married) ** 2 - education:married",
        "education + education:gender + sector + sector:gender",
        "union / education + I(experience > 10)",
    ],
)
def test_without_a_bound_it_is_statsmodels(wages, predictors):
    # By default, a coefficient that rests on one row has no error. Some of these do.
    fit = fs.fair_ols(
        f"np.log(wage) ~ {predictors}", wages, sensitive="gender + age", eps=1, blind=False, cov_type="HC1"
    )
    peer = smf.ols(f"np.log(wage) ~ {predictors} + gender + age", wages).fit(cov_type="HC1")
    assert sorted(fit.params.index) == sorted(peer.params.index)
    assert_allclose(fit.params[peer.params.index], peer.params, rtol=1e-7, atol=1e-10)
    assert_allclose(fit.bse[peer.params.index], peer.bse, rtol=1e-6)
    assert_allclose(fit.predict(wages[:7]), peer.fittedvalues[:7], rtol=1e-10)
    assert (fit.rsquared, fit.rsquared_adj) == pytest.approx((peer.rsquared, peer.rsquared_adj))
    assert not fit.binding


@pytest.mark.parametrize("seed", range(12))
def test_bound_holds_and_error_falls(seed):
    rng = np.random.default_rng(seed)
    data = people(int(rng.integers(25, 300)), seed)
    options = {
        "blind": seed % 2 == 1,
        "criterion": "equalized_odds" if seed % 3 == 0 else "parity",
        "weights": "w" if seed % 4 < 2 else None,
        "method": METHODS[seed // 4],
    }
    errors = []
    for eps in np.r_[0, np.sort(rng.random(5) ** 3), 1]:
        fit = fs.fair_ols(data=data, eps=eps, **MODEL, **options)
        given, weights = data.y if seed % 3 == 0 else None, data.w if seed % 4 < 2 else None
        assert r_squared(fit.fittedvalues, columns("sex + age", data), weights, given) <= eps + 1e-10
        errors.append(np.average(fit.resid**2, weights=weights))
    assert (np.diff(errors) <= 1e-12).all()
    assert errors[0] > errors[-1]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "options", [{}, {"blind": True}, {"criterion": "equalized_odds", "blind": False}, {"ridge": 30}]
)
def test_invariance(seed, options):
    data, rng = people(150, seed), np.random.default_rng(seed)
    expected = fs.fair_ols(data=data, eps=0.01, **MODEL, **options).fittedvalues
    unit = 10.0 ** rng.integers(-9, 9, size=3)
    changed = data.assign(
        y=data.y * unit[0], x1=(data.x1 + 50) * unit[1], age=-data.age * unit[2], sex=data.sex.map({"m": "a", "f": "z"})
    ).sample(frac=1, random_state=seed)
    if "ridge" not in options:  # a ridge shrinks towards the reference level
        changed["job"] = pd.Categorical(changed.job, ["smith", "clerk", "nurse"])
    fitted = fs.fair_ols(data=changed, eps=0.01, **MODEL, **options).fittedvalues
    assert_allclose(fitted.sort_index() / unit[0], expected, atol=1e-9)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("blind", [False, True])
@pytest.mark.parametrize("criterion", ["parity", "equalized_odds"])
def test_ridge_against_scipy(method, blind, criterion):
    data, ridge, eps = people(80), 25.0, 0.01
    s, x, y = columns("sex + age", data), columns("x1 + x2 + x3", data), (data.y - data.y.mean()).to_numpy()
    z = x if blind else np.c_[s, residual(x, s)]
    z = (z - z.mean(axis=0)) / z.std(axis=0)
    given = y if criterion == "equalized_odds" else None

    def objective(w):
        return np.mean((y - z @ w) ** 2) + ridge / len(y) * w @ w

    best = best_of_many_starts(objective, lambda w: eps - r_squared(z @ w, s, given=given), z.shape[1], starts=4)
    options = {"ridge": ridge, "method": method, "blind": blind, "criterion": criterion}
    fit = fs.fair_ols("y ~ x1 + x2 + x3", data, sensitive="sex + age", eps=eps, **options)
    assert objective(np.linalg.lstsq(z, fit.fittedvalues - data.y.mean(), rcond=None)[0]) == pytest.approx(
        best, rel=1e-7
    )
    assert r_squared(fit.fittedvalues, s, given=given) == pytest.approx(eps, abs=1e-10)


def test_whole_weights_are_repeated_rows():
    data = people(120).assign(w=lambda frame: frame.firm % 4)
    weighted = fs.fair_ols(data=data, eps=0.05, weights=data.w * 1e-3, **MODEL)
    assert_allclose(weighted.params, fs.fair_ols(data=data.loc[data.index.repeat(data.w)], eps=0.05, **MODEL).params)
    assert weighted.dropped == (data.w == 0).sum()


def test_both_sets_of_coefficients_give_the_predictions(wages):
    fit = fs.fair_ols(WAGE, wages, sensitive="gender + age", eps=0.05, blind=False)
    s, x = columns("gender + age", wages), wages[["education"]].to_numpy()
    x = np.c_[x, columns("occupation + sector + union", wages)]
    assert_allclose(np.c_[np.ones(534), x, s] @ fit.params, fit.fittedvalues)
    assert_allclose(
        np.c_[s - s.mean(axis=0), residual(x, s)] @ fit.params_decorrelated + wages.wage.mean(), fit.fittedvalues
    )
    assert_allclose(fit.correlations, np.corrcoef(fit.fittedvalues, s.T)[0, 1:])
    fair = fs.fair_ols(WAGE, wages, sensitive="gender + age", eps=0)
    assert abs(fair.params_decorrelated["gender[T.male]"]) < 1e-12 < abs(fair.params["gender[T.male]"])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("noise", [0, 1e-14, 1e-9, 1e-5])
def test_predictors_that_say_nothing(method, noise, recwarn):
    data = people(60)
    s, x = columns("sex + age", data), columns("x1 + x2", data)
    data["y"] = s @ [1, 0.1] + residual(data.y, np.c_[s, x]) + noise * data.x1
    fit = fs.fair_ols("y ~ x1 + x2", data, sensitive="sex + age", eps=0.2, method=method, blind=False)
    a = (s @ [1, 0.1]).std()
    assert fit.mse == pytest.approx(data.y.var(ddof=0) - 0.2 * a**2, abs=1e-12 + 3 * noise)
    assert r_squared(fit.fittedvalues, s) == pytest.approx(0.2, abs=1e-10)
    assert any("adds noise" in str(each.message) for each in recwarn) == (noise < 1e-12)
    if noise < 1e-12:
        assert "no standard errors" in " ".join(str(fit.summary()).split())
        with pytest.warns(fs.FairstatsWarning, match="no standard errors"):
            assert fit.bse.isna().all()


def test_a_constant_prediction_has_no_cod():
    data = people()
    with pytest.warns(fs.FairstatsWarning, match="constant"):
        fit = fs.fair_ols("y ~ 1", data, sensitive="sex", eps=0.1, blind=False)
    assert fit.cod == 0
    assert (fit.correlations == 0).all()
    assert_allclose(fit.predict(data), data.y.mean())
    assert fit.audit().cod == 0


@pytest.mark.parametrize("eps", [0.01, 0])
def test_a_blind_fit_that_only_a_constant_meets_is_refused_with_the_least_eps(eps):
    data, model = people(), {"formula": "y ~ x1", "sensitive": "sex", "blind": True}
    with pytest.raises(fs.InfeasibleError, match="same prediction") as refusal:
        fs.fair_ols(data=data, eps=eps, **model)
    least = float(re.search(r"least eps within reach is (0\.\d+)", str(refusal.value))[1])
    cod = r_squared(data.x1, data.sex == "m")
    assert cod <= least < cod + 0.001
    assert fs.fair_ols(data=data, eps=least, **model).cod == pytest.approx(cod)


def test_a_perfect_fit():
    data = people().assign(y=lambda frame: frame.x1 + frame.age)
    assert fs.fair_ols(data=data, eps=1, blind=False, **MODEL).mse < 1e-24
    odds = fs.fair_ols(data=data, eps=0.01, criterion="equalized_odds", blind=False, **MODEL)
    assert odds.mse < 1e-24
    assert odds.cod == 0


def test_blind_prediction_needs_no_sensitive_column(wages):
    fit = fs.fair_ols(WAGE, wages, sensitive="gender + age", eps=0.01, blind=True)
    assert_allclose(fit.predict(wages.drop(columns=["gender", "age", "wage"])), fit.fittedvalues)
    assert "age" not in fit.params
    assert "does not read the sensitive" in str(fit.summary())
    with pytest.raises(fs.InputError, match="must not read 'gender'"):
        fs.fair_ols("wage ~ education:gender", wages, sensitive="gender", blind=True)


def test_blind_keeps_predictors_that_together_equal_an_attribute():
    data = people().assign(x2=lambda frame: frame.age - frame.x1)
    fit = fs.fair_ols(data=data, eps=1, blind=True, **MODEL)
    assert_allclose(fit.fittedvalues, smf.ols(MODEL["formula"], data).fit().fittedvalues)
    assert fs.fair_ols(data=data, eps=0.02, blind=True, **MODEL).cod == pytest.approx(0.02)


def test_variables_from_the_caller():
    data = people()
    y, x1, x2, race, age = data.y.to_numpy(), list(data.x1), data.x2, data.job, data.age[::-1]  # noqa: F841
    fit = fs.fair_ols("y ~ x1 + x2", sensitive="race + age", eps=0.1, blind=False)
    assert_allclose(fit.params, fs.fair_ols("y ~ x1 + x2", data, sensitive=["job", "age"], eps=0.1, blind=False).params)
    x1 = x1[:-1]
    with pytest.raises(fs.InputError, match="'x1' must be a vector of 400"):
        fs.fair_ols("y ~ x1", sensitive="race")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"eps": -0.1}, "eps must be a number between 0 and 1"),
        ({"eps": np.nan}, "eps must"),
        ({"eps": "0.1"}, "eps must"),
        ({"ridge": -1}, "ridge must"),
        ({"ridge": np.inf}, "ridge must"),
        ({"method": "newton"}, "'qcqp', 'sdp', 'exact'"),
        ({"criterion": "odds"}, "equalized_odds"),
        ({"blind": "no"}, "blind must be True or False"),
        ({"confidence": 95}, "confidence must"),
        ({"kernel": "linear"}, "'rff', 'nystroem'"),
        ({"kernel": "rff", "ridge": 0}, "needs a ridge"),
        ({"missing": "ignore"}, "missing must"),
        ({"weights": "x1"}, "must not be negative"),
        ({"weights": "job"}, "must be numbers"),
        ({"weights": [1, 2]}, "weights= has 2 values"),
        ({"weights": pd.Series(1.0, range(1, 401))}, "index of weights="),
        ({"cluster": "frim"}, "Did you mean 'firm'"),
        ({"sensitive": []}, "sensitive must name"),
        ({"data": np.zeros((3, 3))}, "not ndarray"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(fs.InputError, match=message):
        fs.fair_ols(**{"data": people(), **MODEL, **options})
