"""What a consultant needs to sign: the reference, the Directive's flag, hours, sound plans, and the filings."""

import re

import numpy as np
import pandas as pd
import pytest
from helpers import text
from numpy.testing import assert_allclose

import fairstats as fs

FORMULA = "np.log(pay) ~ C(grade)"


def payroll(n=1200, gap=0.06, seed=0):
    rng = np.random.default_rng(seed)
    staff = pd.DataFrame({"sex": rng.choice(["female", "male"], n), "grade": rng.integers(1, 7, n)})
    staff["firm"] = rng.choice(["North", "South"], n)
    staff["fte"] = rng.choice([0.5, 0.8, 1.0], n)
    staff["pay"] = 30_000 * np.exp(0.15 * staff.grade - gap * (staff.sex == "female") + 0.07 * rng.normal(size=n))
    staff["bonus"] = (rng.random(n) < 0.6) * rng.uniform(500, 3000, n)
    return staff.assign(overtime=rng.uniform(0, 500, n), paid=staff.pay * staff.fte)


@pytest.mark.parametrize(
    ("name", "women", "men"),
    [
        ("sex", "Female", "Male"),
        ("s", "F", "M"),
        ("s", "w", "m"),
        ("s", "M", "H"),
        ("s", "Frau", "Mann"),
        ("female", 1, 0),
    ],
)
def test_the_reference_is_men_even_if_they_are_fewer_and_paid_less(name, women, men):
    staff = pd.DataFrame({name: [women] * 9 + [men] * 6, "pay": [52_600.0] * 9 + [50_000] * 6})
    gaps = fs.fair_gap("np.log(pay) ~ 1", staff, sensitive=name).gaps.loc[name]
    assert gaps.loc[women, "mean_gap"] == pytest.approx(-0.052)


def test_any_other_reference_is_the_largest_group():
    staff = pd.DataFrame({"status": list("MSWD") * 6 + ["S"], "pay": [9.0, 5, 6, 7] * 6 + [5]})
    assert fs.fair_gap("np.log(pay) ~ 1", staff, sensitive="status").gaps["reference"].idxmax() == ("status", "S")


def test_the_flag_is_on_total_pay_and_each_direction_is_counted():
    staff = pd.DataFrame({"sex": ["f", "m"] * 15, "job": np.repeat(["a", "b", "c"], 10), "pay": 1000.0})
    staff["bonus"] = np.where(staff.sex == "m", np.repeat([40, 2, 0], 10), np.repeat([0, 1, 80], 10))
    staff["overtime"] = 40 * ((staff.sex == "m") & (staff.job == "a"))
    gap = fs.fair_gap("np.log(pay) ~ 1", staff, sensitive="sex", by="job", variable=["bonus", "overtime"])
    women = gap.categories.xs("f", level="group")
    assert_allclose(women["total_gap"], [80 / 1080, 1 / 1002, -0.08])
    assert women["direction"].tolist() == ["less", "", "more"]
    assert "In 1, the f group is paid less than the m group: a. In 1, the f group is paid more" in gap.findings[-1]


@pytest.mark.parametrize(("left", "hours"), [("paid", "fte"), ("paid / fte", None), ("12 * paid / (fte * 12)", None)])
def test_with_hours_gaps_are_in_rates_and_budgets_in_money(left, hours):
    staff = payroll()
    gap = fs.fair_gap(f"np.log({left}) ~ C(grade)", staff, sensitive="sex", hours=hours)
    assert_allclose(gap.gaps["adjusted_gap"], fs.fair_gap(FORMULA, staff, sensitive="sex").gaps["adjusted_gap"])
    plan = gap.raises(budget=300_000)
    assert plan.raises.sum() == pytest.approx(300_000)
    after = fs.fair_gap(FORMULA, staff.assign(pay=(staff.paid + plan.raises) / staff.fte), sensitive="sex")
    assert_allclose(plan.after.gaps["adjusted_gap"], after.gaps["adjusted_gap"])


def test_hours_are_not_divided_by_twice():
    with pytest.raises(fs.InputError, match="divided by a column already"):
        fs.fair_gap("np.log(paid / fte) ~ 1", payroll(), sensitive="sex", hours="fte")


def test_plans_do_not_act_on_chance():
    plans = [fs.fair_gap(FORMULA, payroll(60, 0, seed), sensitive="sex").raises(0) for seed in range(40)]
    assert sum(plan.cost > 0 for plan in plans) <= 4
    assert "could be chance" in text(next(plan for plan in plans if not plan.cost))


def test_unrecorded_part_timers_are_listed_for_review_and_get_no_raise(tmp_path):
    staff = payroll()
    is_part_time = (staff.sex == "female") & (staff.index % 40 == 0)
    gap = fs.fair_gap(FORMULA, staff.assign(pay=staff.pay / (1 + is_part_time)), sensitive="sex")
    plan = gap.raises(0.04)
    assert gap.employees["review"][is_part_time].all()
    assert gap.employees["review"].sum() <= is_part_time.sum() + 2
    assert not plan.raises[is_part_time].any()
    assert gap.raises(0.04, include_review=True).raises[is_part_time].all()
    listed = pd.read_excel(gap.list_people(tmp_path / "people.xlsx", plan=plan), "For review")
    assert set(staff.index[is_part_time] + 1) <= set(listed["row"])


def test_nobody_ends_above_their_expected_pay_unless_the_plan_says_that_it_must():
    staff = payroll()
    gap = fs.fair_gap(FORMULA, staff, sensitive="sex")
    expected = gap.employees["expected"]
    plan = gap.raises(minimum=500, round_to=250)
    assert (staff.pay + plan.raises <= expected)[plan.raises > 0].all()
    assert "above their expected pay" not in text(plan)
    forced = gap.raises(eligible=staff.index % 2 == 0)
    above = ((staff.pay + forced.raises > expected) & (forced.raises > 0)).sum()
    assert f"cannot be met otherwise, so the plan leaves {above} people" in text(forced)

    partial = gap.raises(0.04)
    standing = staff.pay / expected
    outside = ((staff.sex == "male") & (standing < standing[partial.raises > 0].max())).sum()
    assert f"gives nothing to {outside} people" in text(partial)


@pytest.mark.parametrize("rule", ["underpaid", "least_cost", "uniform"])
def test_round_raises_with_a_minimum_meet_the_target_and_keep_to_caps_and_budgets(rule):
    staff = payroll()
    gap = fs.fair_gap("np.log(paid) ~ C(grade)", staff, sensitive="sex", hours="fte")
    options = {"minimum": 220, "round_to": 50, "rule": rule, "cap": 0.15}
    plan = gap.raises(0.02, **options)
    assert set(plan.raises[plan.raises > 0] % 50) == {0}
    assert plan.raises[plan.raises > 0].min() >= 250
    assert (plan.raises <= 0.15 * staff.paid).all()
    assert 0.0199 < plan.after.gaps["adjusted_gap"].iloc[0] <= 0.02
    assert 99_700 < gap.raises(budget=100_000, **options).cost <= 100_000


@pytest.mark.parametrize("options", [{}, {"minimum": 200, "round_to": 50}, {"rule": "uniform"}, {"rule": "least_cost"}])
def test_a_plan_within_categories_closes_each_flagged_gap_in_either_direction(options):
    staff = payroll(gap=0)
    staff["paid"] *= np.where(staff.sex == "female", staff.grade.map({1: 0.9, 2: 0.92, 3: 1.1}).fillna(1), 1)
    gap = fs.fair_gap("np.log(paid) ~ C(grade)", staff, sensitive="sex", by="grade", hours="fte", variable="bonus")
    plan = gap.raises(within="category", **options)
    total = ((staff.paid + staff.bonus + plan.raises) / staff.fte).groupby([staff.grade, staff.sex]).mean().unstack()
    left = (1 - total["female"] / total["male"])[[1, 2, 3]]
    assert_allclose(left, [0.01, 0.01, -0.01], atol=2e-4)
    assert (left.abs() <= 0.01).all()
    assert not plan.raises[staff.grade > 3].any()
    with pytest.warns(fs.FairstatsWarning, match="After the raises, these categories are flagged"):
        short = gap.raises(within="category", budget=5e4, **options)
    assert short.cost == pytest.approx(5e4, abs=200)


@pytest.mark.parametrize("true_gap", [-0.06, -0.03, 0.0, 0.025, 0.06, 0.1])
def test_a_sentence_its_interval_and_its_verdict_agree(true_gap):
    for seed in range(4):
        gap = fs.fair_gap(FORMULA, payroll(100, true_gap, seed), sensitive="sex")
        low, high = gap.gaps.iloc[0][["adjusted_gap_low", "adjusted_gap_high"]]
        sentence = gap.findings[1]
        assert ("clearly within" in sentence) == (low > -0.05 and high < 0.05)
        assert ("clearly past" in sentence) == (low > 0.05 or high < -0.05)
        first, first_side, second, side = re.search(r"between ([\d.]+)% (\w+ )?and ([\d.]+)% (\w+)", sentence).groups()
        signs = {"less": 1, "more": -1}
        ends = [float(first) * signs[(first_side or side).strip()], float(second) * signs[side]]
        assert_allclose(sorted(ends), [100 * low, 100 * high], atol=0.051)


def test_each_entity_has_the_figures_to_file(tmp_path):
    staff = payroll()
    options = {"sensitive": "sex", "hours": "fte", "variable": "bonus"}
    gap = fs.fair_gap(
        "np.log(paid) ~ C(grade)", staff, entity="firm", by="grade", reference={"sex": "female"}, **options
    )
    own = staff[staff.firm == "South"].assign(total=lambda rows: (rows.paid + rows.bonus) / rows.fte)

    def gaps(rows, column):
        by_sex = rows.groupby("sex")[column].agg(["mean", "median"])
        return list(1 - by_sex.loc["female"] / by_sex.loc["male"])

    bonus = gaps(own[own.bonus > 0], "bonus")
    shares = list((own.bonus > 0).groupby(own.sex).mean()[["male", "female"]])
    assert_allclose(gap.filing("uk")["South"][:6], [*gaps(own, "pay"), *bonus, *shares])
    assert_allclose(gap.filing("eu")["South"].iloc[[0, 2, 1, 3]], [*gaps(own, "total"), *bonus])
    top = own.nlargest(len(own) // 4, "pay")
    assert gap.filing("uk")["South"]["6", "Women in the upper quarter"] == pytest.approx(
        (top.sex == "female").mean(), abs=0.01
    )
    alone = fs.fair_gap("np.log(paid) ~ C(grade)", own, **options)
    assert_allclose(gap.entity_quartiles.loc["South"], alone.quartiles)
    assert "South & 1" in gap.categories.index
    sheets = pd.read_excel(gap.to_excel(tmp_path / "pay.xlsx"), None)
    assert_allclose(sheets["UK figures"]["South"], gap.filing("uk")["South"])


def test_the_report_has_every_flag_plain_names_and_the_currency(tmp_path):
    staff = payroll(2400, 0.1).assign(job=lambda rows: "job " + (rows.index % 45).astype(str), grade=3)
    staff["pay"] = np.where(staff.sex == "male", 44_000.0, 40_000) + staff.bonus
    staff["position"] = staff.index % 4
    gap = fs.fair_gap("np.log(pay) ~ C(position)", staff, sensitive="sex", by="job")
    page = gap.report(tmp_path / "pay.html", currency="£", period="year").read_text("utf-8")
    assert page.count("FLAG: paid less") == 45
    assert "C(position)" not in page
    means = staff.groupby("sex")["pay"].mean()
    assert f"(£{means['female']:,.0f} against £{means['male']:,.0f} per year)" in page
