"""Standard errors that rest on few rows or clusters, the other covariance types, and units."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from helpers import fit_to, people, text
from numpy.testing import assert_allclose
from statsmodels.iolib.summary2 import summary_col

import fairstats as fs

PLAIN = "x1 + x2 + x3 + job + sex + age"


def no_effect(rng, size, n=200):
    return pd.DataFrame(
        {"y": rng.normal(size=n), "x": rng.normal(size=n), "s": rng.normal(size=n), "rare": np.arange(n) < size}
    )


@pytest.mark.parametrize("size", [2, 3, 5])
@pytest.mark.simulation
def test_a_small_group_is_not_found_significant_by_chance(size):
    rng = np.random.default_rng(size)
    fits = (fit_to(no_effect(rng, size), "y ~ x + rare", "s", eps=1) for _ in range(300))
    assert np.mean([fit.pvalues["rare[T.True]"] < 0.05 for fit in fits]) <= 0.08


@pytest.mark.simulation
def test_few_treated_clusters_are_not_found_significant_by_chance():
    rng, firm, rejected = np.random.default_rng(0), np.arange(200) // 5, []
    for _ in range(300):
        data = no_effect(rng, 15).assign(firm=firm)
        data["y"] += rng.normal(size=40)[firm]
        rejected.append(fit_to(data, "y ~ x + rare", "s", eps=1, cluster="firm").pvalues["rare[T.True]"] < 0.05)
    assert np.mean(rejected) <= 0.08


def test_a_level_of_one_row_has_no_error_and_is_named():
    data = people().assign(job=lambda data: data.job.mask(data.index == 0, "pilot"))
    fit = fit_to(data)
    assert list(fit.bse.index[fit.bse.isna()]) == ["job[T.pilot]"]
    assert "Only one row has job = 'pilot'" in text(fit)


@pytest.mark.parametrize("cov_type", ["HC0", "HC1", "HC2", "HC3", "classical"])
def test_each_covariance_is_statsmodels(cov_type):
    data = people()
    peer = smf.ols(f"y ~ {PLAIN}", data).fit(cov_type=cov_type.replace("classical", "nonrobust"))
    fit = fit_to(data, eps=1, cov_type=cov_type)
    assert_allclose(fit.bse, peer.bse[fit.bse.index], rtol=1e-9)
    assert_allclose(fit.pvalues, peer.pvalues[fit.bse.index], rtol=1e-7)


def test_a_glms_classical_errors_are_statsmodels():
    data = people()
    peer = smf.glm(f"claims ~ {PLAIN}", data, family=sm.families.Poisson()).fit()
    fit = fs.fair_glm(
        "claims ~ x1 + x2 + x3 + job",
        data,
        sensitive="sex + age",
        family="poisson",
        eps=1,
        blind=False,
        cov_type="classical",
    )
    assert_allclose(fit.bse, peer.bse[fit.bse.index], rtol=1e-6)


def test_a_covariance_for_independent_rows_is_refused_with_clusters():
    with pytest.raises(fs.InputError, match="treats rows as independent"):
        fit_to(people(), cov_type="HC3", cluster="firm")


@pytest.mark.parametrize("unit", [1e-100, 1e100])
@pytest.mark.parametrize("column", ["y", "x1", "age", "w"])
def test_no_statistic_of_a_fit_depends_on_units(column, unit):
    data = people()
    plain, scaled = (fit_to(each, weights="w") for each in (data, data.assign(**{column: data[column] * unit})))
    assert_allclose(scaled.tvalues, plain.tvalues, rtol=1e-7)
    assert_allclose([scaled.cod, scaled.rsquared], [plain.cod, plain.rsquared], rtol=1e-9)


@pytest.mark.parametrize(("column", "unit"), [("w", 1e300), ("w", 1e-300), ("y", 1e200), ("y", 1e-200), ("age", 1e200)])
def test_no_statistic_of_an_audit_depends_on_units(column, unit):
    data, columns = people(), ["rate", "impact_ratio_low", "smd", "smd_high", "auc_low"]
    plain, scaled = (
        fs.fair_audit(each, prediction="y", sensitive="sex + age", weights="w", intersections=False, favourable="high")
        for each in (data, data.assign(**{column: data[column] * unit}))
    )
    assert_allclose(scaled.groups[columns], plain.groups[columns], rtol=1e-9)
    assert scaled.cod == pytest.approx(plain.cod)


def test_a_table_of_models_says_when_r_squared_is_of_the_deviance():
    table = summary_col([fs.fair_glm("hired ~ x1", people(), sensitive="sex")]).tables[0]
    assert table.loc["R2 is a share of"].item() == "deviance"
