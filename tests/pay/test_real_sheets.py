import numpy as np
import pandas as pd
import pytest

import fairstats as fs

FORMULA = "np.log(pay) ~ age"


@pytest.fixture
def staff():
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "site": np.repeat(list("abcde"), [20, 1, 2, 30, 27]),
            "sex": random.choice(["f", "m"], 80),
            "age": random.integers(20, 65, 80),
            "hours": random.choice([20, 40], 80),
            "pay": random.integers(30, 90, 80) * 1000.0,
        }
    )


def total(rows, **cells):
    return pd.DataFrame([{**rows[["age", "hours", "pay"]].sum(), **cells}])


def with_subtotals(staff, by="site"):
    return [part for key, rows in staff.groupby(by) for part in (rows, total(rows, **{by: key}))]


SHEETS = {
    "last": (lambda staff: [staff, total(staff)], 1),
    "first": (lambda staff: [total(staff), staff], 1),
    "sorted in": (lambda staff: [staff[:50], total(staff, sex="f"), staff[50:]], 1),
    "labelled": (lambda staff: [staff, total(staff, sex="Total")], 1),
    "rounded": (lambda staff: [staff, total(staff, pay=staff.pay.sum() + 3)], 1),
    "subtotals": (with_subtotals, 5),
    "subtotals above": (lambda staff: with_subtotals(staff)[::-1], 5),
    "both": (lambda staff: [*with_subtotals(staff), total(staff)], 6),
    "by the attribute": (lambda staff: with_subtotals(staff, "sex"), 2),
    "one subtotal": (lambda staff: [staff[:20], total(staff[:20]), staff[20:]], 1),
}


@pytest.mark.parametrize("sheet", SHEETS)
def test_totals_are_refused_and_counted(staff, sheet):
    parts, count = SHEETS[sheet]
    with pytest.raises(fs.InputError, match=rf"In {count} rows?, pay is the sum of other rows"):
        fs.fair_gap(FORMULA, pd.concat(parts(staff), ignore_index=True), sensitive="sex")


def test_a_total_is_found_behind_a_rate_and_beside_a_repayment(staff):
    staff.loc[3, "pay"] = -5000
    sheet = pd.concat([staff, total(staff)], ignore_index=True)
    with pytest.raises(fs.InputError, match=f"{staff.pay.sum():.0f}, at index 80"):
        fs.fair_gap("np.log(pay / hours) ~ age", sheet, sensitive="sex")


@pytest.mark.filterwarnings("ignore::fairstats.FairstatsWarning")
def test_people_whose_pay_happens_to_be_a_sum_are_kept(staff):
    staff.loc[[10, 40], "sex"] = None
    staff.loc[10, "pay"] = staff.pay[8:10].sum()
    staff.loc[40, "pay"] = staff.pay[39]
    staff.loc[60, "pay"] = staff.pay[52:60].sum()
    assert fs.fair_gap(FORMULA, staff, sensitive="sex").nobs == 80


@pytest.mark.filterwarnings("ignore::fairstats.FairstatsWarning")
@pytest.mark.parametrize("formula", [FORMULA, "np.log(pay / hours) ~ age"])
def test_pay_as_a_category_of_numbers_is_those_numbers(staff, formula):
    staff.loc[5, "pay"] = np.nan
    labelled = staff.assign(pay=staff.pay.astype("category").cat.add_categories("refused"))
    expected = fs.fair_gap(formula, staff, sensitive="sex", variable="hours").gaps
    for pay in (labelled.pay.cat.remove_unused_categories(), labelled.pay):
        sheet = staff.assign(pay=pay).astype({"hours": "category"})
        pd.testing.assert_frame_equal(fs.fair_gap(formula, sheet, sensitive="sex", variable="hours").gaps, expected)

    labelled.loc[5, "pay"] = "refused"
    with pytest.raises(fs.InputError, match=r"category.*'refused'.*to_numeric"):
        fs.fair_gap(formula, labelled, sensitive="sex")
