"""Tests, intervals, marginal effects and tables, beside statsmodels'."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from families.cases import RIGHT, fit, people
from numpy.testing import assert_allclose
from scipy import stats

import fairstats as fs

DATA = people(3000)
OLS = smf.ols(f"amount ~ {RIGHT} + s", DATA)


def ols(data=DATA, right=RIGHT, **options):
    return fs.fair_ols(f"amount ~ {right}", data, **{"sensitive": "s", "eps": 1, "blind": False, **options})


@pytest.mark.parametrize("cov_type", ["classical", "HC1"])
def test_least_squares(cov_type):
    ours, theirs = ols(cov_type=cov_type), OLS.fit(cov_type=cov_type.replace("classical", "nonrobust"))
    assert_allclose([ours.llf, ours.aic, ours.bic, ours.scale], [theirs.llf, theirs.aic, theirs.bic, theirs.scale])
    found, expected = (
        ours.get_prediction(DATA[5:9], method="normal").summary_frame(0.1),
        theirs.get_prediction(DATA[5:9]).summary_frame(0.1),
    )
    # With robust errors, statsmodels takes the residual variance as known.
    assert_allclose(found, expected[found.columns], atol=1e-9 if cov_type == "classical" else 1e-3)
    assert_allclose(found.iloc[:, :4], expected.iloc[:, :4])
    assert list(found.index) == [5, 6, 7, 8]
    for hypothesis in ("x1 = 0.6, x2 = -0.45", "k[T.q] = 0.3, k[T.r] = 0.6, k[T.r] - k[T.q] = 0.3"):
        a, b = ours.f_test(hypothesis), theirs.f_test(hypothesis.rpartition(", k[T.r] -")[0] or hypothesis)
        assert_allclose([a.fvalue, a.pvalue, a.df_num, a.df_denom], [b.fvalue, b.pvalue, b.df_num, b.df_denom])
    a, b = ours.wald_test_terms(), theirs.wald_test_terms(scalar=True)
    assert_allclose(a.table, b.table.loc[a.table.index].astype(float))
    assert str(a).split()[0] == str(b).split()[0]


@pytest.mark.parametrize("at", ["overall", "mean"])
@pytest.mark.parametrize("dummy", [False, True])
@pytest.mark.parametrize(
    ("family", "model"), [("binomial", smf.logit), ("probit", smf.probit), ("poisson", smf.poisson)]
)
def test_marginal_effects(family, model, at, dummy):
    ours = fs.fair_glm("event ~ x1 + x2", DATA, sensitive="s", eps=1, blind=False, family=family).get_margeff(
        at, dummy=dummy
    )
    theirs = model("event ~ x1 + x2 + s", DATA).fit(disp=0, cov_type="HC0").get_margeff(at, dummy=dummy)
    assert_allclose(ours.summary_frame(), theirs.summary_frame().loc[ours.margeff.index], atol=1e-7)


def test_a_level_s_effect_is_the_change_from_the_reference(tmp_path):
    model = fit("cloglog", DATA, eps=0.02, weights="w")
    change = np.average(model.predict(DATA.assign(k="r")) - model.predict(DATA.assign(k="p")), weights=DATA["w"])
    assert model.get_margeff(dummy=True).margeff["k[T.r]"] == pytest.approx(change)
    loaded = fs.load(model.save(tmp_path / "model"))
    assert_allclose(loaded.get_margeff(data=DATA).summary_frame(), model.get_margeff().summary_frame())
    with pytest.raises(fs.InputError, match="needs data"):
        loaded.get_margeff()


def test_intervals_and_ratios_go_through_the_link():
    ours = fs.fair_glm(f"visits ~ {RIGHT}", DATA, sensitive="s", eps=1, blind=False, family="poisson", exposure="years")
    theirs = smf.glm(f"visits ~ {RIGHT} + s", DATA, family=sm.families.Poisson(), exposure=DATA["years"]).fit(
        cov_type="HC0", tol=1e-13
    )
    assert_allclose(
        ours.get_prediction().summary_frame(), theirs.get_prediction(DATA, exposure=DATA["years"]).summary_frame()
    )
    assert_allclose(ours.get_prediction(DATA, exposure=1).se_mean * DATA["years"], ours.get_prediction().se_mean)
    ratios = ours.rate_ratios()
    assert_allclose(ratios[["conf_low", "conf_high"]], np.exp(theirs.conf_int().loc[ratios.index]))
    assert "Intercept" not in ratios.index
    with pytest.raises(fs.InputError, match="Use rate_ratios"):
        ours.odds_ratios()
    with pytest.raises(fs.InputError, match="Only least squares"):
        ours.get_prediction().conf_int(obs=True)


def test_a_relative_hazard_s_interval_is_against_the_average_row():
    model = fit("cox", DATA[:500], "x1 + x2", eps=0.02, blind=True)
    x = DATA[["x1", "x2"]][:3] - DATA[["x1", "x2"]][:500].mean()
    found = model.get_prediction(DATA[:3], which="linear")
    assert_allclose(
        [found.predicted_mean, found.se_mean], [x @ model.params, np.sqrt(np.diag(x @ model.cov_params() @ x.T))]
    )


def test_missing_and_aliased_columns():
    with pytest.warns(fs.FairstatsWarning, match="Aliased"):
        aliased = ols(DATA.assign(x3=DATA["x1"] * 2), f"{RIGHT} + x3")
    new = DATA[:3].assign(x1=[0, np.nan, 1], x3=[0, np.nan, 2])
    found = aliased.get_prediction(new).summary_frame()
    assert_allclose(found, ols().get_prediction(new).summary_frame())
    assert found.isna().all(axis=1).tolist() == [False, True, False]
    assert "x3" not in aliased.wald_test_terms().table.index
    with pytest.warns(fs.FairstatsWarning, match="'x1', 'x3' are NaN"):
        assert np.isnan(aliased.get_margeff().margeff["x3"])
    with pytest.raises(fs.InputError, match="aliased"):
        aliased.f_test("x3 = 0")
    with pytest.raises(fs.InputError, match="contradict"):
        aliased.f_test("x1 = 0, x1 = 1")
    with pytest.raises(fs.InputError, match="Absorbed"):
        ols(right="x1 | k").get_prediction()
    assert np.isnan(ols(ridge=1).aic)


def test_joint_tests_allow_for_few_clusters():
    model = ols(DATA.assign(firm=DATA["firm"] % 12), cluster="firm")
    test, df = model.wald_test("x1 = 0.6, x2 = -0.45"), stats.hmean(model.df_params[["x1", "x2"]])
    assert test.pvalue == pytest.approx(stats.f.sf(test.fvalue * (df - 1) / df, 2, df - 1))
    assert model.wald_test("x1 = 0.6").pvalue == pytest.approx(model.t_test("x1 = 0.6").pvalue)
    with pytest.warns(fs.FairstatsWarning, match="no test"):
        assert np.isnan(ols(DATA.assign(firm=DATA["firm"] % 3), cluster="firm").f_test(np.eye(6)[1:]).pvalue)


@pytest.mark.parametrize("kind", ["residuals", "qq", "spread"])
@pytest.mark.parametrize("family", ["binomial", "cox", "gamma"])
def test_residual_plots_show_the_residuals(family, kind):
    model = fit(family, DATA[:300])
    drawn, expected = model.plot(kind, resid="deviance").collections[0].get_offsets()[:, 1], model.resid_deviance
    expected = {
        "residuals": expected,
        "qq": (expected - expected.mean()) / expected.std(),
        "spread": expected.abs() ** 0.5,
    }
    assert_allclose(np.sort(drawn), np.sort(expected[kind]))


def test_a_table_of_models():
    theirs, fair = OLS.fit(), ols(eps=0.01)
    gap = ols(DATA.rename(columns={"x1": "<b>_%"}), "`<b>_%`", bounds=fs.MeanGap(0.2))
    table = fs.model_table({"plain": theirs, "fair": fair, "gap": gap, "cox": fit("cox", DATA[:400])})
    cells = table.tables[0]
    at = cells.index.get_loc("x1")
    assert cells.iloc[at, :3].tolist() == [f"{theirs.params['x1']:.3f}***", f"{fair.params['x1']:.3f}***", ""]
    assert cells.iloc[at + 1, :2].tolist() == [f"({theirs.bse['x1']:.3f})", f"({fair.bse['x1']:.3f})"]
    assert cells.loc[["Bound: CoD on s", "Achieved: CoD on s"], "fair"].tolist() == ["<= 0.01", "0.0100"]
    assert "<= 0.2" in cells["gap"].tolist()
    assert cells.loc["AIC", "plain"] == f"{theirs.aic:,.1f}"
    assert "<b>" not in table.as_html()
    assert r"\_\%" in table.as_latex()
    assert "differ in their response" in str(table)
    bare = sm.GLM(DATA["event"].to_numpy(), sm.add_constant(DATA[["x1"]].to_numpy()), sm.families.Binomial()).fit()
    starless = fs.model_table([bare, sm.PHReg(DATA["time"][:99], DATA[["x1"]][:99]).fit()], stars=False).tables[0]
    assert starless.loc["x1"].all()
    assert "*" not in starless.to_csv()
    with pytest.raises(fs.InputError, match="is a DataFrame"):
        fs.model_table([fair, pd.DataFrame()])
