"""A model after it is deployed: reasons for a notice, monitoring, and prices."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from helpers import LENDING, loan_book
from numpy.testing import assert_allclose

import fairstats as fs

BOOK = loan_book(4000)


@pytest.fixture(scope="module")
def fit():
    bounds = [fs.ImpactRatio(0.8), fs.RateGap(0.3, rate="true_positive"), fs.MeanGap(0.1)]
    return fs.fair_glm("default ~ x1 + I(x1**2) + x2 * x3", BOOK, bounds=bounds, eps=0.1, **LENDING)


@pytest.fixture(scope="module")
def drifting():
    rows = loan_book(6000, 1).assign(month=np.repeat(["Jan", "Feb", "Mar", "Apr", "May", "Jun"], 1000))
    return rows.assign(x1=rows.x1 + 2 * (rows.group == "b") * rows.index / 6000)


def test_reasons_are_by_variable_and_labels_join_them(fit):
    parts = fit.contributions()
    harm = (parts - parts[fit.decide()].mean())[~fit.decide()]
    by_variable = pd.DataFrame(
        {
            "x1": harm["x1"] + harm.filter(like="I(").sum(axis=1),
            **{x: harm[x] + harm["x2:x3"] / 2 for x in ("x2", "x3")},
        }
    )
    assert fit.reasons()["reason_1"].dropna().tolist() == by_variable.idxmax(axis=1).tolist()
    joined = fit.reasons(labels={"x2": "Debts", "x3": "Debts"})["reason_1"].dropna()
    assert joined.tolist() == np.where(by_variable.x2 + by_variable.x3 > by_variable.x1, "Debts", "x1").tolist()
    assert "Both" in set(fit.reasons(labels={"x2:x3": "Both"}).stack())
    with pytest.raises(fs.InputError, match="Did you mean 'x1'"):
        fit.reasons(labels={"x11": "Debts"})


def test_an_offset_is_no_reason_and_its_share_is_given():
    fit = fs.fair_glm("default ~ x3", BOOK.assign(old=0.7 * (BOOK.x1 + BOOK.x2)), offset="old", eps=1, **LENDING)
    with pytest.warns(fs.FairstatsWarning, match="reasons of the model that made the offset"):
        reasons = fit.reasons(top=2)
    assert set(reasons["reason_1"].dropna()) == {"x3"}
    assert reasons["offset_share"].notna().equals(~fit.decide())
    assert (reasons["offset_share"][reasons["reason_1"].isna()].dropna() == 1).all()


def test_select_moves_the_cutoff_for_decisions_and_their_reasons(fit, drifting):
    decisions = fit.decide(drifting, select=0.6)
    assert decisions.tolist() == (fit.predict(drifting).rank(pct=True) <= 0.6).tolist()
    assert fit.reasons(drifting, select=0.6)["reason_1"].notna().tolist() == (~decisions).tolist()


def test_an_audit_of_new_rows_says_whether_each_bound_is_met(fit, drifting, tmp_path):
    audit = fs.load(fit.save(tmp_path / "fit")).audit(drifting)
    rows = drifting.assign(yes=fit.decide(drifting), mean=fit.predict(drifting))
    rows["score"] = fit.predict(drifting, which="linear")
    by_group = rows.groupby("group")[["yes", "mean"]].mean()
    expected = [
        by_group.yes["b"] / by_group.yes["a"],
        np.ptp(rows[rows.default == 0].groupby("group").yes.mean()),
        np.ptp(by_group["mean"]),
        smf.ols("score ~ group", rows).fit().rsquared,
    ]
    assert_allclose(audit.bounds["achieved"][:4], expected)
    assert audit.bounds["met"][:4].tolist() == [expected[0] >= 0.8, expected[1] <= 0.3, *np.less(expected[2:], 0.1)]
    assert audit.findings[0].startswith("The fit's limit of 0.8 on the impact ratio is not met on these rows")
    assert fit.audit(drifting.drop(columns="default")).bounds["met"].isna().tolist()[:3] == [False, True, False]


@pytest.mark.parametrize("kind", ["names", "periods", "dates", "numbers"])
def test_by_a_month_the_report_leads_with_the_ratios_over_time(fit, drifting, kind, tmp_path):
    periods = pd.period_range("2025-01", periods=6, freq="M").repeat(1000)
    months = {"names": drifting.month, "periods": periods, "dates": periods.to_timestamp(), "numbers": periods.month}
    rows = drifting.assign(month=months[kind])
    audit = fit.audit(rows, by="month")
    rates = fit.decide(rows).groupby([rows.index // 1000, rows.group]).mean().unstack()
    ratios = rates.b / rates.a
    assert audit.findings[0].startswith(f"Over time, the impact ratio of 'group: b' goes from {ratios[0]:.2f} in")
    assert_allclose(audit.plot("time").lines[0].get_ydata(), ratios)
    if kind == "names":
        page = fit.report(tmp_path / "month.html", rows, by="month").read_text("utf-8")
        assert page.index("Over time") < page.index("period by period") < page.index("The trade-off</h2>")


def test_other_strata_are_no_periods(fit, drifting):
    with pytest.raises(fs.InputError, match="months or other periods"):
        fit.audit(drifting.assign(branch=drifting.index % 3), by="branch").plot("time")


def test_audits_and_comparisons_take_expressions():
    rows = BOOK.assign(age=(45 + 15 * BOOK.x1).mask(BOOK.index < 5))
    made = rows.assign(older=(rows.age >= 62).where(rows.age.notna()).astype("boolean"))
    call = {"prediction": "risk", "select": 0.7, "favourable": "low"}
    audit = fs.fair_audit(rows, sensitive="group + I(age >= 62)", **call)
    assert_allclose(audit.groups["rate"], fs.fair_audit(made, sensitive="group + older", **call).groups["rate"])
    both = fs.fair_compare(["risk", "x2"], rows, outcome="default", **LENDING | {"sensitive": "I(age >= 62)"})
    assert both.performance.loc["risk", "impact_ratio"] == audit.groups.loc["I(age >= 62)", "impact_ratio"].min()


def test_a_reports_opening_names_every_flagged_group(tmp_path):
    rows = BOOK.assign(region=np.array(list("abcde"))[BOOK.index % 5])
    rows["score"] = rows.x3 + 2 * (rows.region == "a")
    audit = fs.fair_audit(rows, prediction="score", sensitive="region", select=0.5, favourable="high")
    opening = audit.report(tmp_path / "audit.html").read_text("utf-8").partition("<img")[0]
    assert "4 groups are flagged" in opening
    assert all(f"region: {name}" in opening for name in "bcde")


@pytest.mark.parametrize("formula", ["claims ~ x1 + x2", "claims ~ x1 + x2 + x2:group"])
def test_neutral_prices_are_audited_explained_and_compared_for_one_unit_of_exposure(formula):
    rng = np.random.default_rng(0)
    rows = BOOK.assign(years=rng.uniform(0.1, 1, len(BOOK)))
    rows["claims"] = rng.poisson(rows.years * rows.risk * np.where(rows.group == "b", 6, 3))
    fit = fs.fair_glm(formula, rows[::2], sensitive="group", family="poisson", exposure="years", eps=1, blind=False)
    new = rows[1::2]
    prices = fit.predict(new.assign(years=1.0), neutral=True)

    audit = fit.audit(new, neutral=True)
    assert_allclose(audit.groups["mean"], prices.groupby(new.group).mean())
    assert not audit.sensitivity["largest"].any()

    parts = fit.contributions(new.drop(columns="group"), neutral=True)
    assert "group" not in parts
    assert_allclose(np.exp(parts.sum(axis=1)), prices * new.years)

    both = fs.fair_compare({"fit": fit, "x2": "x2"}, new, neutral=True, select=0.5, favourable="low")
    cheapest = new[prices.rank(pct=True) <= 0.5]
    assert both.performance.loc["fit", "outcome_rate_selected"] == pytest.approx(
        cheapest.claims.sum() / cheapest.years.sum()
    )
    assert "for one unit of exposure" in " ".join(both.findings)
