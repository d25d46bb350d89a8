"""Levels of one row or few must not spoil what is said of the other rows."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from helpers import people
from numpy.testing import assert_allclose

import fairstats as fs


def with_singletons():
    """300 people in ten jobs, and then 300 who each have a job of their own."""
    rng = np.random.default_rng(2)
    job = np.r_[np.arange(300) // 30, 100 + np.arange(300)]
    data = pd.DataFrame({"job": job, "s": rng.choice(["f", "m"], 600), "x": rng.normal(size=600)})
    y = 10 + 0.05 * data.x + job % 7 * 0.1 - 0.09 * (data.s == "f") + 0.15 * rng.normal(size=600)
    return data.assign(y=y, pay=np.exp(y), site=rng.integers(40, size=600))


@pytest.mark.filterwarnings("ignore:By s, f and m barely overlap")
@pytest.mark.parametrize("cluster", [None, "site"])
def test_singletons_leave_the_errors_of_the_other_rows(cluster):
    data = with_singletons()
    errors = {"cov_type": "cluster", "cov_kwds": {"groups": data.site[:300]}} if cluster else {"cov_type": "HC1"}
    expected = smf.ols("y ~ x + s + C(job)", data[:300]).fit(**errors).bse[["x", "s[T.m]"]]
    for formula in ("y ~ x | job", "y ~ x + C(job)"):
        fit = fs.fair_ols(formula, data[:550], sensitive="s", eps=1, blind=False, cluster=cluster)
        assert_allclose(fit.bse[expected.index], expected, rtol=1e-9)
    gap = fs.fair_gap("np.log(pay) ~ x | job", data, sensitive="s", reference={"s": "m"}, cluster=cluster)
    assert gap.gaps.loc[("s", "f"), "se"] == pytest.approx(expected["s[T.m]"], rel=1e-9)


@pytest.mark.filterwarnings("ignore:By s, f and m barely overlap")
def test_singletons_that_lie_within_clusters_are_not_taken_off_twice():
    data = with_singletons().assign(site=lambda rows: rows.job % 10)
    every, shared = (
        fs.fair_ols("y ~ x | job", rows, sensitive="s", eps=1, blind=False, cluster="site")
        for rows in (data, data[:300])
    )
    assert_allclose(every.bse, shared.bse, rtol=1e-9)
    gap = fs.fair_gap("np.log(pay) ~ x | job", data, sensitive="s", reference={"s": "m"}, cluster="site")
    assert gap.gaps.loc[("s", "f"), "se"] == pytest.approx(shared.bse["s[T.m]"], rel=1e-9)


def test_a_chain_of_singletons_is_followed_across_files(tmp_path):
    data = with_singletons()[:400]
    chain = np.arange(100)
    data = data.assign(job=np.r_[data.job[:300], 100 + chain // 2], site=np.r_[data.site[:300], 100 + (chain + 1) // 2])
    for part in range(3):
        data[part::3].to_parquet(tmp_path / f"{part}.parquet", index=False)
    expected = smf.ols("y ~ x + C(job) + C(site)", data[:300]).fit(cov_type="HC1").bse["x"]
    assert fs.fair_ols("y ~ x | job + site", tmp_path, sensitive="s", eps=1).bse["x"] == pytest.approx(expected)


def test_a_row_that_counts_twice_is_no_singleton():
    data = with_singletons().assign(k=lambda rows: 1 + (rows.index % 3 == 0))
    counted = fs.fair_ols("y ~ x | job", data, sensitive="s", eps=1, counts="k")
    repeated = fs.fair_ols("y ~ x | job", data.loc[data.index.repeat(data.k)], sensitive="s", eps=1)
    assert_allclose(counted.bse, repeated.bse, rtol=1e-9)


@pytest.mark.parametrize("options", [{"cluster": "site"}, {"cluster": "site", "weights": "w", "counts": "k"}, {}])
def test_absorbing_changes_no_degrees_of_freedom(options):
    data = people(200).assign(site=np.arange(200) % 7, k=1 + np.arange(200) % 2, rare=np.arange(200) < 5)
    bar, columns = (
        fs.fair_ols(f"y ~ x1 + rare {factors}", data, sensitive="sex", eps=1, blind=False, **options).df_params
        for factors in ("| firm + job", "+ C(firm) + job")
    )
    assert np.isfinite(bar["rare[T.True]"])
    assert_allclose(bar, columns[bar.index], rtol=1e-7)


def with_rare_job(label, size):
    return people().assign(job=lambda data: data.job.mask(data.index < size, label))


@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize("options", [{"eps": 1}, {"eps": 0.02}, {"eps": 1, "cov_type": "HC3"}])
def test_intervals_do_not_depend_on_whether_a_rare_level_sorts_first(size, options, tmp_path):
    first, last = (
        fs.fair_ols("y ~ x1 + job", with_rare_job(label, size), sensitive="sex", **options) for label in ("a", "z")
    )
    first = fs.load(first.save(tmp_path / "model", reveal=True))
    others = people()[size:]
    expected = last.get_prediction(others).summary_frame()
    assert expected.notna().all(axis=None)
    assert_allclose(first.get_prediction(others).summary_frame(), expected, rtol=1e-6)

    hypothesis = "job[T.nurse] = job[T.smith]"
    assert_allclose(first.t_test(hypothesis).pvalue, last.t_test(hypothesis).pvalue, rtol=1e-6)
    jointly = first.wald_test(f"{hypothesis}, job[T.nurse] = job[T.clerk]")
    assert_allclose(jointly.pvalue, last.wald_test("job[T.nurse] = 0, job[T.smith] = 0").pvalue, rtol=1e-6)


def test_beside_a_reference_of_one_row_predictions_are_those_of_the_other_rows():
    data = with_rare_job("a", 1)
    fit = fs.fair_ols("y ~ x1 + job", data, sensitive="sex", eps=1)
    expected = smf.ols("y ~ x1 + job", data[1:]).fit(cov_type="HC1").get_prediction(data[1:])
    assert_allclose(fit.get_prediction(data[1:]).conf_int(), expected.conf_int(), rtol=1e-8)
    with pytest.warns(fs.FairstatsWarning, match="1 of the standard errors.*Only one row has job = 'a'"):
        assert np.isnan(fit.get_prediction(data[:1]).se_mean.item())
    assert np.isnan(fit.t_test("job[T.nurse] + job[T.smith] = 0").pvalue)


def test_a_prediction_for_a_level_of_two_rows_keeps_its_few_degrees_of_freedom():
    data = with_rare_job("a", 2)
    row = fs.fair_ols("y ~ x1 + job", data, sensitive="sex", eps=1).get_prediction(data[:1]).summary_frame().iloc[0]
    assert row["mean_ci_upper"] - row["mean"] > 10 * row["mean_se"]


@pytest.mark.filterwarnings("ignore:.*standard errors are NaN")
@pytest.mark.parametrize("label", ["a", "z"])
def test_a_marginal_effect_has_an_error_although_one_row_has_a_level(label):
    data = with_rare_job(label, 1).assign(claims=lambda rows: rows.claims.mask(rows.index < 1, 2))
    fit = fs.fair_glm("claims ~ x1 + job", data, sensitive="sex", family="poisson", eps=1)
    peer = smf.glm("claims ~ x1 + job", data, family=sm.families.Poisson()).fit(cov_type="HC0")
    expected = peer.get_margeff().summary_frame().loc["x1", ["Conf. Int. Low", "Cont. Int. Hi."]]
    assert_allclose(fit.get_margeff().summary_frame().loc["x1"].iloc[-2:], expected, rtol=0.01)


def test_a_reference_level_in_one_cluster_leaves_the_others_their_intervals():
    data = people().assign(job=lambda rows: rows.job.mask(rows.firm == 0, "a"))
    others = data[data.firm > 0]
    fit = fs.fair_ols("y ~ x1 + job", data, sensitive="sex", eps=1, cluster="firm")
    peer = smf.ols("y ~ x1 + job", data).fit(cov_type="cluster", cov_kwds={"groups": data.firm})
    assert_allclose(fit.get_prediction(others).se_mean, peer.get_prediction(others).se_mean, rtol=1e-8)


def test_clustered_cox_errors_are_rs():
    """coxph(Surv(time, event) ~ x1 + x2, cluster = firm), of the package survival."""
    data = people(300).assign(time=lambda rows: np.exp(-rows.y).round(1) + 0.1, event=lambda rows: rows.hours < 1.6)
    fit = fs.fair_cox("Surv(time, event) ~ x1 + x2", data, sensitive="sex", eps=1, cluster="firm")
    assert_allclose(fit.bse, [0.07676481619, 0.05896324271], rtol=1e-6)
