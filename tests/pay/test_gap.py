import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from helpers import text

import fairstats as fs

CONTROLS = "education + experience + occupation + sector + union"
WAGES, FEMALE = f"np.log(wage) ~ {CONTROLS}", ("gender", "female")
MEN = {"sensitive": "gender", "reference": {"gender": "male"}}


def warned(*arguments, **options):
    with pytest.warns(fs.FairstatsWarning) as caught:
        gap = fs.fair_gap(*arguments, **options)
    assert all(" ".join(str(each.message).split()) in text(gap) for each in caught)
    return gap, " ".join(str(each.message) for each in caught)


def test_reference_values_on_wages(wages):
    gap = fs.fair_gap(WAGES, wages, sensitive="gender")
    row = gap.gaps.loc[FEMALE]
    found = row[["mean_gap", "median_gap", "raw_coef", "coef", "se"]].astype(float)
    np.testing.assert_allclose(found, [0.211713, 0.238522, -0.231248, -0.209169, 0.044021], atol=1e-6)
    assert row["adjusted_gap"] == pytest.approx(1 - np.exp(-0.209169 - 0.044021**2 / 2), abs=1e-6)
    assert row["adjusted_amount"] == pytest.approx(row["mean"] * row["adjusted_gap"] / (1 - row["adjusted_gap"]))
    parts = gap.decomposition["contribution"].droplevel([0, 1])
    assert list(parts.index) == CONTROLS.split(" + ")
    np.testing.assert_allclose(parts, [0.000762, 0.019303, -0.003108, -0.012512, -0.026524], atol=1e-6)


def test_reference_values_on_census_pay(dataset):
    formula = "np.log(salary) ~ age + education_level + hours_worked + weeks_worked"
    gap = fs.fair_gap(f"{formula} | occupation + industry + economic_region", dataset("census_pay"), sensitive="sex")
    found = gap.gaps.iloc[0][["mean_gap", "median_gap", "raw_coef", "coef", "se"]].astype(float)
    np.testing.assert_allclose(found, [0.221078, 0.196364, -0.284724, -0.109091, 0.003354], atol=1e-6)
    assert gap.decomposition["contribution"].sum() == pytest.approx(found["raw_coef"] - found["coef"], abs=1e-10)


@pytest.mark.parametrize("bar", ["+", "|"])
@pytest.mark.parametrize("errors", ["HC0", "HC1", "HC2", "HC3", "cluster"])
def test_agrees_with_statsmodels_for_two_attributes_with_weights(wages, bar, errors):
    wages = wages.assign(w=np.random.default_rng(0).uniform(0.5, 2, len(wages)), site=np.arange(len(wages)) % 40)
    gap = fs.fair_gap(
        f"np.log(wage) ~ education {bar} occupation + sector", wages, sensitive="gender + ethnicity", weights="w",
        **({"cluster": "site"} if errors == "cluster" else {"cov_type": errors}),
    )  # fmt: skip
    wages["cell"] = wages.gender.astype(str) + " & " + wages.ethnicity.astype(str)
    for terms, key, name in [
        ("C(gender, Treatment('male')) + ethnicity", FEMALE, "[T.female]"),
        ("C(gender, Treatment('male')) + ethnicity", ("ethnicity", "hispanic"), "[T.hispanic]"),
        ("C(cell, Treatment('male & cauc'))", ("gender:ethnicity", "female & other"), "[T.female & other]"),
    ]:
        model = smf.wls(f"np.log(wage) ~ education + occupation + sector + {terms}", wages, weights=wages.w)
        fit = model.fit(cov_type=errors, cov_kwds={"groups": wages.site} if errors == "cluster" else None)
        at = fit.params.index.str.endswith(name)
        assert gap.gaps["coef"][key] == pytest.approx(fit.params[at].item(), abs=1e-10)
        assert gap.gaps["se"][key] == pytest.approx(fit.bse[at].item(), rel=1e-8)


def test_two_way_clusters_agree_with_fair_ols(wages):
    wages = wages.assign(a=np.arange(len(wages)) % 37, b=np.arange(len(wages)) // 13)
    shared = {"formula": "np.log(wage) ~ education | a", "data": wages, "sensitive": "gender", "cluster": "a + b"}
    fit = fs.fair_ols(**shared, eps=1, blind=False)
    assert fs.fair_gap(**shared).gaps["se"][FEMALE] == pytest.approx(fit.bse["gender[T.male]"])


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("bar", ["+", "|"])
def test_few_unequal_clusters_give_the_degrees_of_freedom_of_fair_ols(wages, bar, weights):
    from scipy.stats import t

    rng = np.random.default_rng(0)
    sizes = [4, 6, 9, 12, 18, 25, 30, 40, 55, 75, 100, 160]
    wages["site"] = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    wages["w"] = rng.uniform(0.2, 3, len(wages))
    formula = "np.log(wage) ~ education + experience {} occupation"
    shared = {"sensitive": "gender", "cluster": "site", "weights": weights}

    # fair_ols is given indicators, since after a bar its leverages count only a few columns for the whole factor.
    df = fs.fair_ols(formula.format("+"), wages, eps=1, blind=False, **shared).df_params["gender[T.male]"]
    row = fs.fair_gap(formula.format(bar), wages, **shared).gaps.loc[FEMALE]
    assert df < len(sizes) - 2  # so that it is the clusters' sizes that decide, and not their number
    assert row["df"] == pytest.approx(df, rel=1e-8)
    half_width = t.ppf(0.975, df) * row["se"]
    interval = 1 - np.exp([row["coef"] + half_width, row["coef"] - half_width])
    assert [row["adjusted_gap_low"], row["adjusted_gap_high"]] == pytest.approx(interval)


def test_a_model_in_money(wages):
    row = fs.fair_gap("wage ~ education", wages, **MEN).gaps.loc[FEMALE]
    coef = smf.ols("wage ~ education + gender", wages).fit().params["gender[T.male]"]
    assert (row["coef"], row["adjusted_amount"]) == pytest.approx((-coef, coef))
    assert row["adjusted_gap"] == pytest.approx(coef / wages.wage[wages.gender == "male"].mean())


def test_the_decomposition_ignores_order_and_absorption(wages):
    def parts(controls):
        table = fs.fair_gap(f"np.log(wage) ~ {controls}", wages, cov_type="HC3", **MEN).decomposition
        return table.droplevel([0, 1]).sort_index()

    for other in (
        "union + sector + occupation + experience + education",
        "experience + education | union + sector + occupation",
    ):
        pd.testing.assert_frame_equal(parts(other), parts(CONTROLS), atol=1e-10)


@pytest.mark.parametrize("coefficients", ["pooled", "reference"])
@pytest.mark.simulation
def test_the_decomposition_has_the_errors_of_the_bootstrap(wages, coefficients):
    def parts(rows):
        gap = fs.fair_gap("np.log(wage) ~ education + experience + union | occupation", rows, **MEN)
        return gap.decompose(coefficients)

    draws = [parts(wages.sample(frac=1, replace=True, random_state=seed))["contribution"] for seed in range(300)]
    np.testing.assert_allclose(parts(wages)["se"], np.std(draws, axis=0), rtol=0.15)


def test_oaxaca_blinder_prices_by_the_reference_and_leaves_out_whom_it_cannot(wages):
    wages["occupation"] = wages.occupation.astype(str).mask((wages.gender == "female") & (wages.index % 50 == 0), "new")
    with pytest.warns(fs.FairstatsWarning, match=f"{(wages.occupation == 'new').sum()} with gender female"):
        found = fs.fair_gap("np.log(wage) ~ education + occupation", wages, **MEN).decompose("reference")[
            "contribution"
        ]
    men, women = (wages[(wages.gender == each) & (wages.occupation != "new")] for each in ("male", "female"))
    fit = smf.ols("np.log(wage) ~ education + occupation", men).fit()
    assert found.iloc[0] == pytest.approx(fit.params["education"] * (women.education.mean() - men.education.mean()))
    assert found.iloc[-1] == pytest.approx((np.log(women.wage) - fit.predict(women)).mean())


def test_expected_pay_is_the_reference_s_with_a_prediction_interval(wages):
    wages = wages.set_axis(wages.index[::-1] * 3)
    found = fs.fair_gap("np.log(wage) ~ education + union | occupation + sector", wages, **MEN).employees
    fit = smf.ols("np.log(wage) ~ education + union + occupation + sector + gender", wages).fit()
    expected = np.exp(fit.get_prediction(wages.assign(gender="male")).summary_frame())
    np.testing.assert_allclose(found[["expected", "expected_low", "expected_high"]], expected.iloc[:, [0, 4, 5]])
    assert found["flag"].equals(wages.wage < expected["obs_ci_lower"].to_numpy())
    assert found["flag"].any()


def test_quartiles_share_ties_in_proportion():
    staff = pd.DataFrame({"pay": [1, 2, 2, 2, 2, 3, 4, 5.0], "sex": list("ffffmmmm")})
    table = fs.fair_gap("np.log(pay) ~ 1", staff[::-1], sensitive="sex", min_size=1).quartiles
    np.testing.assert_allclose(table["n"], [1.75, 1.5, 0.75, 0, 0.25, 0.5, 1.25, 2])
    np.testing.assert_allclose(table["share"], table["n"] / 2)


def test_categories_are_analysed_alone_flagged_and_held_back(wages):
    gap = fs.fair_gap("np.log(wage) ~ education + sector", wages, by="sector", **MEN)
    table = gap.categories.droplevel("attribute")
    alone = fs.fair_gap("np.log(wage) ~ education", wages[wages.sector == "other"], **MEN).gaps.loc[FEMALE]
    names = ["n", "mean_gap", "median_gap", "adjusted_gap", "se"]
    np.testing.assert_allclose(table.loc[("other", "female"), names].astype(float), alone[names].astype(float))
    small = table.loc[("construction", "female")]
    assert (small["small"], small["flag"]) == (True, False)
    assert small[["mean", "median", *names]].isna().all()
    # The total less the other sectors would give those two women's pay, so one more is pooled with theirs.
    assert table.loc[("manufacturing", "female"), ["held_back", "flag"]].all()
    assert table.loc[("(other categories)", "female"), "n"] == 41
    assert "held back" in text(gap)
    assert table["flag"].sum() == 2


@pytest.mark.parametrize(("pay", "flag"), [(95.0, True), (95.01, False), (105.0, True)])
def test_the_limit_includes_itself_and_goes_both_ways(pay, flag):
    staff = pd.DataFrame({"pay": [100.0, pay] * 5, "gender": ["male", "female"] * 5, "job": "a"})
    assert fs.fair_gap("np.log(pay) ~ 1", staff, by="job", **MEN).categories["flag"].iloc[0] == flag


def test_variable_pay_is_compared_among_those_who_get_any(wages):
    wages["bonus"] = (wages.wage * wages.education).where(wages.index % 3 > 0, 0).mask(wages.index == 0)
    gap, said = warned(WAGES, wages, variable="bonus", **MEN)
    got = wages[wages.bonus > 0].groupby("gender", observed=True).bonus.agg(["mean", "median", "size"])
    row = gap.gaps.loc[FEMALE]
    assert [row["variable_mean_gap"], row["variable_median_gap"]] == pytest.approx(
        list(1 - got.loc["female"] / got.loc["male"])[:2]
    )
    assert row["variable_share"] == pytest.approx(got["size"]["female"] / 245)
    assert "blank for 1 " in said


@pytest.mark.parametrize(("tolerance", "verdict"), [(0.05, "exceeds"), (0.2, "unclear"), (0.3, "within")])
def test_the_tolerance(wages, tolerance, verdict):
    from scipy.stats import t

    gap = fs.fair_gap(WAGES, wages, **MEN)
    found, row = gap.test(tolerance).iloc[0], gap.gaps.iloc[0]
    assert found["verdict"] == verdict
    assert found["p_exceeds"] == pytest.approx(t.cdf((row["coef"] - np.log(1 - tolerance)) / row["se"], row["df"]))


def test_unusable_rows_are_counted_by_group_and_named(wages):
    women, men = (wages.index[wages.gender == each] for each in ("female", "male"))
    wages = wages.astype({"education": float})
    wages.loc[women[:2], "wage"], wages.loc[men[0], "wage"], wages.loc[men[1], "wage"] = 0, -3, np.nan
    wages.loc[women[5:8], "education"] = np.nan
    gap, said = warned(WAGES, wages, **MEN)
    assert "zero pay: 2 people (2 with gender female)" in said
    assert "negative pay: 1 person (1 with gender male)" in said
    assert gap.excluded.to_numpy().tolist() == [[245, 0, 2, 0, 0, 3], [289, 1, 0, 1, 0, 0]]
    assert gap.employees["excluded"][men[1]] == "missing pay"
    paid = wages[wages.wage > 0]
    assert gap.gaps["mean"][FEMALE] == pytest.approx(paid.wage[paid.gender == "female"].mean())
    assert gap.gaps["coef"][FEMALE] == pytest.approx(fs.fair_gap(WAGES, paid.dropna(), **MEN).gaps["coef"][FEMALE])


def test_an_unknown_attribute_costs_the_others_no_row(wages):
    wages["ethnicity"] = wages.ethnicity.mask(wages.index % 4 == 0)
    gap = fs.fair_gap(WAGES, wages, sensitive="gender + ethnicity", intersections=False)
    assert gap.gaps["n_adjusted"][FEMALE] == 245
    assert "ethnicity is unknown for 134" in text(gap)


@pytest.mark.parametrize("controls", ["education + job", "education | job"])
@pytest.mark.parametrize("apart", ["hispanic", "cauc"])
def test_a_group_that_a_control_determines_has_no_adjusted_gap(wages, controls, apart):
    wages["job"] = wages.occupation.astype(str).mask(wages.ethnicity == apart, "own")
    gap, said = warned(f"np.log(wage) ~ {controls}", wages, sensitive="ethnicity", reference={"ethnicity": "cauc"})
    assert "hispanic has no adjusted gap" in said
    assert "determined by 'job'" in said
    assert list(gap.gaps["coef"].isna()) == [False, True, apart == "cauc"]
    assert gap.gaps["mean_gap"].notna().all()


def test_little_overlap_is_warned_of_and_controls_may_carry_bias(wages):
    wages["grade"] = (wages.gender == "male") ^ (wages.index % 20 == 0)
    gap, said = warned("np.log(wage) ~ education + grade", wages, **MEN)
    assert "barely overlap in 'grade'" in said
    assert "may itself carry bias" in text(gap)


def test_pay_that_a_scale_fixes_has_no_gap_and_flags_nobody(wages):
    gap = fs.fair_gap(
        "np.log(pay) ~ occupation",
        wages.assign(pay=30_000 + 777 * wages.occupation.astype("category").cat.codes.astype(int)),
        **MEN,
    )
    assert (gap.gaps["verdict"][FEMALE], gap.gaps["p_value"][FEMALE] > 0.99) == ("within", True)
    assert not gap.employees["flag"].any()
    assert gap.raises().cost == 0


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("np.log10(wage) ~ education", {}, "pay or its logarithm"),
        ("np.log(money) ~ education", {}, "text that mostly holds numbers"),
        ("np.log(wage) ~ education:gender", {}, "no one gap"),
        ("np.log(wage)", {}, "needs pay and controls"),
        (WAGES, {"reference": {"gender": "men"}}, "not a group"),
        (WAGES, {"reference": {"sex": "male"}}, "reference names"),
        (WAGES, {"cluster": "region", "cov_type": "HC3"}, "independent"),
        (WAGES, {"variable": -np.ones(534)}, "negative in the rows"),
        (WAGES, {"by": "ocupation"}, "Did you mean"),
        (WAGES, {"limit": 5}, "limit must be"),
    ],
)
def test_bad_input(wages, formula, options, message):
    with pytest.raises(fs.InputError, match=message):
        fs.fair_gap(formula, wages.assign(money=wages.wage.map("${:,.2f}".format)), sensitive="gender", **options)


def test_outputs_keep_text_as_text_and_name_nobody_unasked(wages, tmp_path):
    import openpyxl

    wages = wages.set_axis([f"Person {at}" for at in wages.index]).assign(
        job=wages.occupation.map("=<b>{}$".format).to_numpy(), name=[f"=Name {at}" for at in range(534)]
    )
    gap = fs.fair_gap(WAGES, wages, by="job", **MEN)
    wages["name"] = "overwritten"
    plan = gap.raises(0.1)
    page = gap.report(tmp_path / "r.html", plan=plan).read_text("utf-8")
    assert "&lt;b&gt;sales" in page
    assert "Person" not in page

    def cells(write=gap.list_people, **options):
        book = openpyxl.load_workbook(write(tmp_path / "w.xlsx", plan=plan, **options))
        return [cell for sheet in book for row in sheet.rows for cell in row]

    assert not any(cell.value in ("row", "raise") for cell in cells(gap.to_excel))
    assert "confidential" in cells()[3].value
    assert not any("Name" in str(cell.value) or "Person" in str(cell.value) for cell in cells())
    assert {cell.data_type for cell in cells(identify="name") if str(cell.value).startswith("=")} == {"s"}
    raises = pd.read_excel(tmp_path / "w.xlsx", "Raises")
    assert list(raises["person"]) == [f"=Name {row - 1}" for row in raises["row"]]
    np.testing.assert_allclose(raises["raise"], plan.raises[plan.raises > 0])


def test_plots(wages):
    gap = fs.fair_gap(WAGES, wages, sensitive="gender + ethnicity")
    bars = gap.plot(attribute="ethnicity", group="other").patches
    row = gap.gaps.loc[("ethnicity", "other")]
    assert [bars[0].get_width(), bars[-1].get_width()] == pytest.approx(
        [100 * row["mean_gap"], 100 * row["adjusted_gap"]]
    )
    assert sum(bar.get_width() for bar in gap.plot("quartiles").patches) == pytest.approx(400)
    assert len(gap.plot("gaps").get_yticklabels()) == 8
    assert len(gap.plot("costs").lines) == 3
