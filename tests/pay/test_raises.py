import re

import cvxpy as cp
import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.formula.api as smf

import fairstats as fs

FORMULA, RULES = (
    "np.log(wage) ~ education + experience + occupation + sector + union",
    ["underpaid", "least_cost", "uniform"],
)


@pytest.fixture
def gap(wages):
    return fs.fair_gap(FORMULA, wages, sensitive="gender")


def staff(seed, n=300):
    rng = np.random.default_rng(seed)
    sex, race = rng.choice(["f", "m"], n), rng.choice(["a", "b", "c"], n, p=[0.5, 0.3, 0.2])
    grade = rng.integers(5, size=n) + (sex == "m")
    pay = np.exp(10 + 0.15 * grade - 0.06 * (sex == "f") - 0.05 * (race != "a") + 0.08 * rng.normal(size=n))
    rows = pd.DataFrame({"sex": sex, "race": race, "grade": grade, "pay": pay, "stays": rng.random(n) < 0.8})
    return rows, fs.fair_gap("np.log(pay) ~ grade", rows, sensitive="sex + race", reference={"sex": "m", "race": "a"})


@pytest.mark.parametrize(("rule", "share"), [("least_cost", 0.0604558), ("uniform", 0.0882826)])
def test_reference_costs(gap, wages, rule, share):
    plan = gap.raises(0.01, cap=0.3, rule=rule, measure="coef")
    assert plan.cost / wages.wage.sum() == pytest.approx(share, abs=1e-7)
    refit = smf.ols(FORMULA + " + gender", wages.assign(wage=wages.wage + plan.raises)).fit()
    assert refit.params["gender[T.male]"] == pytest.approx(0.01, abs=1e-9)


def test_the_underpaid_are_lifted_to_one_floor(gap, wages):
    plan, people, women = gap.raises(0.15, cap=None), gap.employees, wages.gender == "female"
    standing, raised = (wages.wage + plan.raises) / people["expected"], plan.raises > 0
    assert np.ptp(standing[raised]) < 1e-12
    assert standing[women & ~raised].min() >= standing[raised].max()
    assert not raised[~women].any()


@pytest.mark.parametrize("seed", range(6))
def test_every_rule_meets_all_targets_within_its_limits_and_none_beats_the_least_cost(seed):
    (rows, gap), costs = staff(seed), {}
    for rule in RULES:
        options = {
            "cap": 0.2,
            "eligible": "stays",
            "rule": rule,
            "groups": [("sex", "f"), ("race", "b"), ("race", "c")],
        }
        plan = gap.raises(0.01, **options)
        refit = smf.ols(
            "np.log(pay) ~ grade + C(sex, Treatment('m')) + race", rows.assign(pay=rows.pay + plan.raises)
        ).fit(cov_type="HC3")
        left = 1 - np.exp(refit.params - refit.bse**2 / 2).iloc[1:4]
        assert left.max() == pytest.approx(0.01, abs=1e-8)
        assert (plan.raises / rows.pay).between(0, 0.2 + 1e-15).all()
        assert not plan.raises[~rows.stays | ((rows.sex == "m") & (rows.race == "a"))].any()
        spent = gap.raises(budget=plan.cost, **options)
        assert spent.cost <= plan.cost
        np.testing.assert_allclose(spent.raises, plan.raises, atol=0.05)
        costs[rule] = plan.cost
    assert min(costs, key=costs.get) == "least_cost"


@pytest.mark.parametrize("anyone", [False, True])
def test_the_least_cost_is_that_of_the_whole_program(anyone):
    rows, gap = staff(1)
    effects = np.linalg.pinv(patsy.dmatrix("C(sex, Treatment('m')) + race + grade", rows))[1:4]
    x, most = (
        cp.Variable(len(rows), nonneg=True),
        np.log(1.13) * (anyone | (rows.sex == "f") | (rows.race != "a")).to_numpy(),
    )
    enough = effects @ (np.log(rows.pay.to_numpy()) + x) >= -0.005
    least = cp.Problem(cp.Minimize(rows.pay.to_numpy() / 1e4 @ (cp.exp(x) - 1)), [enough, x <= most]).solve() * 1e4
    assert gap.raises(0.005, cap=0.13, rule="least_cost", measure="coef", anyone=anyone).cost == pytest.approx(
        least, rel=1e-5
    )


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("several", [False, True])
def test_a_target_out_of_reach_says_what_is_in_reach(gap, rule, several):
    gap = staff(2)[1] if several else gap
    with pytest.raises(fs.InfeasibleError, match="out of reach") as caught:
        gap.raises(0.0, cap=0.02, rule=rule)
    reach = max(map(float, re.findall(r"([\d.]+)% for", str(caught.value)))) / 100
    assert gap.raises(reach, cap=0.02, rule=rule).cost > 0
    with pytest.warns(fs.FairstatsWarning, match="out of reach"):
        assert gap.raises(budget=1e9, cap=0.02, rule=rule).cost < 1e9


def test_a_budget_stops_at_the_target_or_says_that_it_runs_out(gap):
    assert gap.raises(0.1, budget=1e6).cost == pytest.approx(gap.raises(0.1).cost)
    with pytest.warns(fs.FairstatsWarning, match="runs out"):
        assert gap.raises(0.1, budget=10).cost == pytest.approx(10)


def test_named_groups_may_be_intersections_and_caps_personal():
    rows, gap = staff(3)
    caps = pd.Series(np.linspace(0.1, 0.3, len(rows)))[::-1]
    plan = gap.raises(0.02, groups=[("sex:race", ("f", "b"))], cap=caps)
    assert plan.after.gaps["adjusted_gap"]["sex:race", "f & b"] == pytest.approx(0.02)
    assert set(rows.sex[plan.raises > 0] + rows.race[plan.raises > 0]) == {"fb"}
    assert (plan.raises / rows.pay <= caps.sort_index() + 1e-15).all()


def test_a_reference_that_is_behind_is_served_too(wages):
    plan = fs.fair_gap(FORMULA, wages, sensitive="gender", reference={"gender": "female"}).raises(0.05)
    assert plan.after.gaps.loc[("gender", "male"), "adjusted_gap"] == pytest.approx(-0.05)
    assert set(wages.gender[plan.raises > 0]) == {"female"}


def test_costs_rise_as_the_gap_falls(gap):
    for _, curve in gap.raises().costs.groupby("rule"):
        assert curve["cost"].iloc[0] == 0
        assert (curve["cost"].diff()[1:] > 0).all()
        assert (curve["gap"].diff()[1:] < 0).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cap": 10}, "share of pay"),
        ({"target": 5}, "target must be"),
        ({"rule": "fair"}, "rule must be"),
        ({"anyone": True}, "least_cost"),
        ({"eligible": "union"}, "True or False"),
        ({"eligible": np.zeros(534, dtype=bool)}, "out of reach"),
        ({"groups": [("gender", "men")]}, "not a group"),
        ({"within": "category"}, "needs categories"),
        ({"round_to": 0}, "round_to must be"),
    ],
)
def test_bad_input(gap, options, message):
    with pytest.raises(fs.InputError, match=message):
        gap.raises(**options)


def test_a_plan_says_which_combinations_it_leaves_and_can_close_them_too():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"sex": rng.choice(["f", "m"], 2000), "race": rng.choice(["b", "w"], 2000), "x": rng.random(2000)}
    )
    data["pay"] = np.exp(
        data["x"] - 0.1 * (data["sex"] == "f") - 0.1 * (data["race"] == "b") + rng.normal(0, 0.1, 2000)
    )
    gap = fs.fair_gap("np.log(pay) ~ x", data, sensitive="sex + race", reference={"race": "w"})
    plan, both = gap.raises(0.05), ("sex:race", "f & b")
    left = plan.after.gaps.loc[both, "adjusted_gap"]
    assert left > 0.08
    assert f"wider gaps: 'f & b ({left:.1%})'" in " ".join(str(plan).split())
    closed = gap.raises(0.05, groups=[("sex", "f"), ("race", "b"), both])
    assert closed.after.gaps.loc[both, "adjusted_gap"] <= 0.05 + 1e-9
    assert "Target: the smallest gap that the budget allows" in " ".join(str(gap.raises(budget=20)).split())
