"""What trees say of themselves is true, or the fit is refused."""

import re

import lightgbm
import numpy as np
import pandas as pd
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


def pool(n, seed):
    """Three of eight predictors are lower in the smaller group."""
    rng = np.random.default_rng(seed)
    behind = rng.random(n) < 0.3
    data = pd.DataFrame({f"x{i}": rng.normal(size=n) - 0.6 * behind * (i < 3) for i in range(8)})
    repaid = rng.random(n) < 1 / (1 + np.exp(-data.x0 - 0.7 * data.x1 - 0.5 * data.x3))
    return data.assign(group=np.where(behind, "b", "a"), repaid=repaid)


LENDING = {"sensitive": "group", "select": 0.5, "favourable": "high", "bounds": fs.ImpactRatio(0.9)}


@pytest.mark.parametrize("seed", range(3))
def test_decisions_on_the_training_rows_stay_within_the_limit_both_ways(seed):
    data = pool(2000, seed)
    rates = fs.fair_boost("repaid ~ .", data, **LENDING).decide(data).groupby(data.group).mean()
    assert rates.min() / rates.max() >= 0.9


def test_an_audit_of_the_training_rows_is_out_of_fold():
    data = pool(2000, 0)
    fit = fs.fair_boost("repaid ~ .", data, **LENDING)
    for audit in (fit.audit(), fit.audit(data[::-1])):
        assert audit.groups["impact_ratio"].min() == pytest.approx(fit.bounds["achieved"].min())
        assert audit.comparison.loc["plain fit", "impact_ratio"] == pytest.approx(fit.bounds["unbounded"].min())
        assert "never saw it" in " ".join(str(audit).split())
        assert not audit.flagged
    assert "never saw it" not in " ".join(str(fit.audit(pool(2000, 1))).split())


@pytest.mark.parametrize("seed", range(4))
def test_the_best_that_was_reached_is_outside_the_limit(seed):
    """With one coarse predictor, the four boosters can split a tie that their average cannot."""
    data = pool(2000, seed).assign(grade=lambda rows: np.sign(rows.x0).astype(int))
    with pytest.raises(fs.InfeasibleError) as refusal:
        fs.fair_boost("repaid ~ grade", data, **LENDING)
    assert float(re.search(r"reached: \D+([\d.]+)", str(refusal.value))[1]) < 0.9
