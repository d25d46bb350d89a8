import itertools

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from helpers import text
from scipy import stats
from statsmodels.stats.contingency_tables import StratifiedTable, Table2x2
from statsmodels.stats.multitest import multipletests

import fairstats as fs
from fairstats.audit.statistics.significance import fisher_p_value

# Bickel, Hammel and O'Connell (1975): admitted and rejected men, then women, in the six largest departments.
BERKELEY = np.array(
    [
        [512, 313, 89, 19],
        [353, 207, 17, 8],
        [120, 205, 202, 391],
        [138, 279, 131, 244],
        [53, 138, 94, 299],
        [22, 351, 24, 317],
    ]
)
MEN = ("sex", "men")


@pytest.fixture
def berkeley():
    cells = pd.MultiIndex.from_product(
        [list("ABCDEF"), ["men", "women"], [True, False]], names=["dept", "sex", "admit"]
    )
    return pd.Series(BERKELEY.ravel(), cells, name="k").reset_index()


def admissions(rows, **options):
    return fs.fair_audit(
        rows, prediction="admit", favourable=True, sensitive="sex", reference={"sex": "women"}, counts="k", **options
    )


def applicants(n=1500, seed=0):
    rng = np.random.default_rng(seed)
    race, job, person = rng.choice(list("abc"), n), rng.integers(5, size=n), rng.integers(n // 4, size=n)
    skill = rng.normal(size=n) + 0.4 * (race == "a")
    score = skill + 0.3 * job - 0.4 * (race == "b") + rng.normal(size=n // 4)[person] + rng.logistic(size=n)
    columns = {"race": race, "job": job, "person": person, "skill": skill, "score": score, "w": rng.uniform(0.3, 2, n)}
    return pd.DataFrame(columns).assign(
        good=lambda rows: rows.skill + rng.normal(size=n) > 0, sex=rng.choice(["f", "m"], n)
    )


def scores(rows, **options):
    usual = {"prediction": "score", "sensitive": "race", "reference": {"race": "a"}, "threshold": 0.5}
    if options.get("outcome") == "good":
        usual["favourable_outcome"] = True
    return fs.fair_audit(rows, favourable="high", **usual | options)


def test_berkeley_reverses_within_departments(berkeley):
    audit, expected = admissions(berkeley, by="dept"), StratifiedTable(list(BERKELEY.reshape(-1, 2, 2)))
    row = audit.groups.loc[MEN]
    assert (round(row["odds_ratio"], 2), round(row["adjusted_odds_ratio"], 2)) == (1.84, 0.90)
    assert row["adjusted_odds_ratio"] == pytest.approx(expected.oddsratio_pooled)
    assert row["adjusted_impact_ratio"] == pytest.approx(expected.riskratio_pooled)
    assert [row["adjusted_odds_ratio_low"], row["adjusted_odds_ratio_high"]] == pytest.approx(
        expected.oddsratio_pooled_confint()
    )
    assert row["pooled_p_value"] == pytest.approx(expected.test_null_odds().pvalue)
    assert row["homogeneity_p_value"] == pytest.approx(expected.test_equal_odds().pvalue)
    assert "the gap reverses" in text(audit)
    assert "differs between the strata" in text(audit)


def test_each_stratum_has_its_own_audit():
    rows = applicants()
    strata = scores(rows, by="job", outcome="good", weights="w").strata
    alone = scores(rows[rows.job == 3], outcome="good", weights="w").groups.drop(columns=["p_adjusted", "flag"])
    pd.testing.assert_frame_equal(strata.loc[3, alone.columns], alone, check_index_type=False)
    tested = strata["p_value"].notna()
    np.testing.assert_allclose(strata["p_adjusted"][tested], multipletests(strata["p_value"][tested], method="holm")[1])
    # A flag allows for all the strata, so one stratum alone may have a flag that it lacks here.
    past = ~strata["impact_ratio"].between(0.8, 1.25)
    assert strata["flag"].tolist() == (past & (strata["p_adjusted"] < 0.05)).tolist()


@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"cluster": "person"}], ids=str)
def test_the_pooled_difference_is_a_regression_with_strata(options):
    rows = applicants().query("race != 'c'")
    errors = (
        {"cov_type": "cluster", "cov_kwds": {"groups": rows.person}} if "cluster" in options else {"cov_type": "HC1"}
    )
    fit = smf.wls("score ~ race + C(job)", rows, weights=rows.w if "weights" in options else 1.0).fit(
        **errors, use_t=True
    )
    found = scores(rows, by="job", **options).groups.filter(like="adjusted_mean_diff").iloc[1]
    np.testing.assert_allclose(found, [fit.params["race[T.b]"], *fit.conf_int().loc["race[T.b]"]])


def test_strata_with_one_group_are_counted_and_named(berkeley):
    with pytest.warns(
        fs.FairstatsWarning, match="2 of the strata, with 1,385 rows, have only one group of sex.*'A', 'B'"
    ):
        audit = admissions(berkeley.query("sex == 'men' or dept > 'B'"), by="dept")
    assert audit.groups["strata"][MEN] == 4
    assert np.isnan(audit.strata["impact_ratio"]["A", "sex", "men"])


@pytest.mark.parametrize("options", [{}, {"cluster": "person"}, {"by": "job"}], ids=str)
def test_controls_agree_with_statsmodels(options):
    rows = applicants().assign(hired=lambda rows: (rows.score > 0.5) * 1)
    right = "race + skill + I(skill**2)" + " + C(job)" * ("by" in options)
    errors = (
        {"cov_type": "cluster", "cov_kwds": {"groups": rows.person}} if "cluster" in options else {"cov_type": "HC1"}
    )
    logit, linear = (
        smf.logit(f"hired ~ {right}", rows).fit(disp=0, **errors),
        smf.ols(f"score ~ {right}", rows).fit(**errors, use_t=True),
    )
    row = scores(rows, controls="skill + I(skill**2)", **options).groups.loc[("race", "b")]
    assert np.log(row["adjusted_odds_ratio"]) == pytest.approx(logit.params["race[T.b]"], abs=1e-6)
    assert np.log(row["adjusted_odds_ratio_high"] / row["adjusted_odds_ratio"]) == pytest.approx(
        1.96 * logit.bse["race[T.b]"], rel=0.005
    )
    assert row["marginal_effect"] == pytest.approx(
        (logit.predict(rows.assign(race="b")) - logit.predict(rows.assign(race="a"))).mean(), abs=1e-6
    )
    np.testing.assert_allclose(
        row.filter(like="adjusted_mean_diff").astype(float),
        [linear.params["race[T.b]"], *linear.conf_int().loc["race[T.b]"]],
    )


def test_the_marginal_effect_has_the_delta_method_s_error():
    rows = applicants().query("race != 'c'").assign(hired=lambda rows: (rows.score > 0.5) * 1)
    expected = smf.logit("hired ~ race + skill", rows).fit(disp=0, cov_type="HC0").get_margeff(dummy=True).conf_int()[0]
    low, high = scores(rows, controls="skill").groups.filter(like="marginal_effect_").iloc[1]
    freedom = len(rows) - 3
    assert (high - low) / stats.t.ppf(0.975, freedom) == pytest.approx(
        np.ptp(expected) / 1.959964 * np.sqrt(len(rows) / freedom), rel=1e-5
    )


def test_a_control_that_settles_some_decisions_leaves_the_rest_to_compare():
    rows = applicants().assign(barred=lambda rows: rows.job == 0)
    rows.loc[rows.barred, "score"] = -9.0
    found, expected = (
        scores(rows, controls="skill + barred").groups,
        scores(rows[~rows.barred], controls="skill").groups,
    )
    np.testing.assert_allclose(found["adjusted_odds_ratio"], expected["adjusted_odds_ratio"], rtol=1e-5)


@pytest.mark.parametrize("control", ["copy", "is_b"])
def test_a_control_that_settles_everything_gives_no_figure(control):
    rows = applicants().assign(copy=lambda rows: rows.score, is_b=lambda rows: rows.race == "b")
    with pytest.warns(fs.FairstatsWarning, match="no adjusted odds ratio for 'race: b'"):
        assert np.isnan(scores(rows, controls=control).groups["adjusted_odds_ratio"]["race", "b"])


def test_copies_of_a_person_add_nothing():
    rows = applicants().assign(person=np.arange(1500))
    once = scores(rows, outcome="good", by="job").groups
    thrice = scores(pd.concat([rows] * 3), outcome="good", by="job", cluster="person").groups
    ends = [name for name in once if name.endswith(("_low", "_high"))]
    np.testing.assert_allclose(thrice[ends], once[ends], atol=0.005)
    np.testing.assert_allclose(np.log(thrice["p_value"]), np.log(once["p_value"]), rtol=0.1)


def test_clusters_that_span_groups_narrow_the_gap_s_interval_as_in_a_regression():
    rows = applicants().query("race != 'c'")
    fit = smf.ols("score ~ race", rows).fit(cov_type="cluster", cov_kwds={"groups": rows.person})
    row = scores(rows, cluster="person").groups.iloc[1]
    assert row["mean_diff_high"] - row["mean_diff"] == pytest.approx(1.96 * fit.bse.iloc[1], rel=0.01)


def test_fisher_s_test_agrees_with_scipy_where_a_cell_is_small_or_far_from_expected():
    for a, b, c in itertools.product((0, 1, 9, 60, 400), (3, 500, 50_000), (0, 2, 80, 3000)):
        expected = stats.fisher_exact([[a, b], [c, 50_000]]).pvalue
        assert fisher_p_value(a, b, c, 50_000) == pytest.approx(expected, rel=1e-8, abs=1e-250)


@pytest.mark.parametrize("seed", range(5))
def test_fisher_s_test_agrees_with_scipy(seed):
    rng = np.random.default_rng(seed)
    for size in (3, 20, 300, 20_000):
        for table in rng.poisson(size * rng.uniform(0.8, 1.2, 4) * [1, 5, 2, 10], (8, 4)):
            assert fisher_p_value(*table.astype(float)) == pytest.approx(
                stats.fisher_exact(table.reshape(2, 2)).pvalue, rel=1e-6, abs=1e-100
            )


def test_the_usual_columns():
    rows = applicants(200)
    groups, counts = scores(rows).groups, pd.crosstab(rows.race, rows.score <= 0.5)
    table = Table2x2(counts.loc[["b", "a"]].to_numpy())
    row = groups.loc[("race", "b")]
    assert list(groups["selected"]) == list(counts[False])
    assert list(scores(rows, weights="w").groups["selected"]) == list(counts[False])
    assert row["shortfall"] == pytest.approx(row["n"] * groups["rate"].iloc[0] - row["selected"])
    assert list(row.filter(like="odds_ratio")) == pytest.approx([table.oddsratio, *table.oddsratio_confint()])
    assert row["p_value"] == pytest.approx(stats.fisher_exact(table.table).pvalue)
    np.testing.assert_allclose(groups["p_adjusted"][1:], multipletests(groups["p_value"][1:], method="holm")[1])
    picked = scores(rows, reference=None).groups  # any of three pairs could have come up
    assert picked["p_adjusted"].min() == pytest.approx(3 * picked["p_value"].min())


@pytest.mark.parametrize("outcome", ["good", "skill"])
def test_calibration_by_group(outcome):
    rows = applicants()
    audit = scores(rows, outcome=outcome)
    expected = rows.groupby(["race", pd.qcut(rows.score, 10)], observed=True).agg(
        n=("w", "size"), predicted=("score", "mean"), observed=(outcome, "mean")
    )
    np.testing.assert_allclose(audit.calibration[list(expected)], expected.astype(float))
    first = rows[(rows.race == "a") & (rows.score <= rows.score.quantile(0.1))][outcome]
    interval = (
        stats.binomtest(int(first.sum()), len(first)).proportion_ci(method="wilson")
        if outcome == "good"
        else stats.ttest_1samp(first, 0).confidence_interval()
    )
    np.testing.assert_allclose(audit.calibration.iloc[0, -2:], interval)
    assert len(audit.plot("calibration").get_legend().get_texts()) >= 3


def test_every_new_tally_streams_and_counts_stand_for_rows(tmp_path):
    rows = applicants().assign(k=np.arange(1500) % 3 + 1).sort_values("job")
    for part in range(3):
        rows[500 * part : 500 * part + 500].to_parquet(tmp_path / f"{part}.parquet", index=False)
    for options in (
        {"by": "job", "cluster": "person"},
        {"controls": "skill", "cluster": "person"},
        {"by": ["job", "sex"], "controls": "skill"},
    ):
        audits = [scores(each, outcome="good", weights="w", counts="k", **options) for each in (rows, tmp_path)]
        audits.append(scores(rows.loc[rows.index.repeat(rows.k)], outcome="good", weights="w", **options))
        for name in ("groups", "calibration", *["strata"] * ("by" in options)):
            for other in audits[1:]:
                pd.testing.assert_frame_equal(getattr(other, name), getattr(audits[0], name), rtol=1e-6)


def test_a_fit_s_audit_takes_the_same_options():
    rows = applicants()
    fit, options = (
        fs.fair_ols("score ~ skill + C(job)", rows, sensitive="race", blind=False),
        {"by": "job", "reference": {"race": "a"}, "threshold": 0.5, "favourable": "high"},
    )
    expected = fs.fair_audit(
        rows.assign(p=fit.fittedvalues), prediction="p", sensitive="race", cluster="person", **options
    ).groups
    pd.testing.assert_frame_equal(fit.audit(rows, cluster="person", **options).groups[expected.columns], expected)
    np.testing.assert_allclose(fit.audit(**options).groups["adjusted_odds_ratio"], expected["adjusted_odds_ratio"])
    with pytest.raises(fs.InputError, match="pass the data too"):
        fit.audit(by="sex")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "race"}, "another role"),
        ({"controls": "score"}, "another role"),
        ({"cluster": "job + person"}, "one column"),
        ({"by": "jbo"}, "Did you mean"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(fs.InputError, match=message):
        scores(applicants(), **options)
