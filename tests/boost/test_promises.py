"""What trees say of themselves is true, or the fit is refused."""

import lightgbm
import numpy as np
import pytest
from helpers import people

import fairstats as fs

AMOUNT = {"sensitive": "sex", "family": "gaussian"}


@pytest.fixture(scope="module")
def data():
    rows = people(1500)
    return rows.assign(y=rows.y + 2 * np.sin(3 * rows.x1) * rows.x3)


@pytest.mark.parametrize(
    ("terms", "signed", "through"),
    [
        ("x1 + I(x1**2)", "x1", r"x1 ?\*\* ?2"),
        ("x1 * x3", "x1", "x1:x3"),
        ("x1 + I(x1 > 0)", "x1", "x1 > 0"),
        ("x1 + hours + I(x1 / hours)", "I(x1 / hours)", "'hours'"),
        ("x1 + offset(2 * x1)", "x1", "the offset"),
    ],
)
def test_a_sign_that_another_term_could_undo_is_refused(data, terms, signed, through):
    with pytest.raises(fs.InputError, match=f"cannot keep the sign.*{through}"):
        fs.fair_boost(f"y ~ {terms}", data, signs={signed: "+"}, **AMOUNT)


def test_a_sign_that_an_attributes_other_term_could_undo_is_refused(data):
    options = {"sensitive": "age + I(age**2)", "blind": False, "family": "gaussian"}
    with pytest.raises(fs.InputError, match="cannot keep the sign"):
        fs.fair_boost("y ~ x1", data, signs={"age": "+"}, **options)


@pytest.mark.parametrize(
    ("terms", "signed"), [("x1 + x3 + job", "x1"), ("I(x1 / hours) + hours + x3", "I(x1 / hours)")]
)
def test_a_sign_holds_among_missing_values(data, terms, signed):
    gappy = data.assign(x1=data.x1.mask(data.index % 7 == 0), x3=data.x3.mask(data.index % 4 == 0))
    fit = fs.fair_boost(f"y ~ {terms}", gappy, signs={signed: "+"}, params={"num_iterations": 30}, **AMOUNT)
    grid = gappy.loc[gappy.index[:200].repeat(30)].assign(x1=np.tile(np.linspace(-3, 3, 30), 200))
    steps = np.diff(fit.predict(grid).to_numpy().reshape(200, 30))
    assert steps.min() >= 0
    assert steps.max() > 0


@pytest.mark.parametrize(
    "params",
    [
        {"monotone_constraints_method": "advanced"},
        {"monotone_constraints_method": "intermediate"},
        {"path_smooth": 200},
    ],
)
def test_settings_that_break_signs_are_refused_only_with_signs(data, params):
    with pytest.raises(fs.InputError, match=f"{next(iter(params))}.*can break a sign"):
        fs.fair_boost("y ~ x1 + x3", data, signs={"x1": "+"}, params=params, **AMOUNT)
    assert fs.fair_boost("y ~ x1 + x3", data, params=params | {"num_iterations": 5}, **AMOUNT).nobs == 1500


def test_bagging_must_leave_some_rows(data):
    with pytest.raises(fs.InputError, match="bagging_fraction would give each tree about 0.015 of the 1,500 rows"):
        fs.fair_boost("y ~ x1", data, params={"subsample": 1e-5}, **AMOUNT)


def test_an_error_in_lightgbm_is_one_of_ours(data, monkeypatch):
    def fail(*_, **__):
        raise lightgbm.basic.LightGBMError("Check failed: (left_count) > (0) at /src/learner.cpp, line 852 .\n")

    monkeypatch.setattr(lightgbm.Booster, "update", fail)
    with pytest.raises(fs.SolverError, match=r"could not grow the trees \(Check failed: \(left_count\) > \(0\)\)\."):
        fs.fair_boost("y ~ x1", data, **AMOUNT)


def test_a_summary_advises_only_what_the_fit_takes_and_sets_no_group_against_itself(data):
    options = {"sensitive": "sex", "family": "poisson", "exposure": "hours", "bounds": fs.MeanGap(0.2)}
    trees = fs.fair_boost("claims ~ x1 + x2", data, **options).summary().as_text()
    regression = fs.fair_glm("claims ~ x1 + x2", data, **options).summary().as_text()
    assert "weigh=" not in trees
    assert "weigh=" in regression
    for summary in (trees, regression):
        assert ["m", "(highest)"] in [line.split()[:2] for line in summary.splitlines()]
