"""Influence, effect plots, and the verbs of R and broom."""

import pickle

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from helpers import people
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal

import fairstats as fs

RIGHT = "x1 + x2 + I(x2**2) + job"


def test_without_a_bound_influence_is_statsmodels():
    data = people(200).set_index(np.arange(200) * 2)
    ours = fs.fair_ols(f"y ~ {RIGHT}", data, sensitive="sex", eps=1).get_influence().summary_frame()
    theirs = smf.ols(f"y ~ {RIGHT}", data).fit().get_influence().summary_frame()
    assert_frame_equal(ours, theirs, check_like=True, rtol=1e-8)


@pytest.mark.parametrize(("response", "family"), [("hired", sm.families.Binomial()), ("claims", sm.families.Poisson())])
def test_a_glms_influence_is_statsmodels(response, family):
    data = people(200).astype({"hired": int})
    formula = f"{response} ~ {RIGHT}"
    ours = fs.fair_glm(formula, data, sensitive="sex", eps=1, family=family).get_influence().summary_frame()
    theirs = smf.glm(formula, data, family=family).fit(tol=1e-12).get_influence().summary_frame()
    assert_frame_equal(ours, theirs, check_like=True, atol=1e-5)


@pytest.mark.parametrize(
    "options", [{"eps": 0.02}, {"eps": 0}, {"eps": 0.02, "blind": True}, {"eps": 0.02, "weights": "w"}]
)
def test_under_a_bound_influence_is_that_of_leaving_the_row_out(options):
    data = people(600)
    fit = fs.fair_ols(f"y ~ {RIGHT}", data, sensitive="sex", **options)
    influence = fit.get_influence()
    changes = np.array([fit.params - fit.update(data=data.drop(row)).params for row in range(25)])
    scales = (changes * influence.dfbetas[:25]).sum() / (influence.dfbetas[:25] ** 2).sum()
    assert (np.abs(influence.dfbetas[:25] * scales - changes).max() < 0.06 * np.abs(changes).max(axis=0)).all()

    nudged = fit.update(data=data.assign(y=data.y + 1e-4 * (data.index == 3)))
    assert influence.hat_matrix_diag[3] == pytest.approx((nudged.fittedvalues - fit.fittedvalues)[3] / 1e-4, rel=1e-3)


def test_influence_is_refused_with_the_reason():
    data = people()
    for fit, message in (
        (fs.fair_ols("y ~ x1 | firm", data, sensitive="sex"), "absorbed"),
        (fs.fair_ols("y ~ x1 + x2", data, sensitive="sex", kernel="rff"), "kernel"),
        (fs.fair_glm("job ~ x1", data, sensitive="sex", family="multinomial"), "no influence"),
        (pickle.loads(pickle.dumps(fs.fair_ols("y ~ x1", data, sensitive="sex"))), "training rows"),
    ):
        with pytest.raises(fs.InputError, match=message):
            fit.get_influence()


@pytest.mark.parametrize("fitter", [fs.fair_ols, fs.fair_glm])
def test_an_effect_plot_is_the_mean_prediction_through_every_term(fitter):
    data = people()
    fit = fitter("hired ~ x1 * x2 + I(x2**2)", data, sensitive="sex + age", eps=0.01, weights="w")
    ours, plain = (line.get_xydata() for line in fit.plot("effect", variable="x2").lines)
    for model, curve in ((fit, ours), (fit.update(eps=1), plain)):
        expected = [np.average(model.predict(data.assign(x2=value)), weights=data.w) for value in curve[::10, 0]]
        assert_allclose(curve[::10, 1], expected)


def test_an_effects_band_is_the_interval_of_the_prediction():
    data = people()
    fit = fs.fair_glm("hired ~ job", data, sensitive="sex", eps=1)
    axes = fit.plot("effect", variable="job", alpha=0.1)
    jobs = [label.get_text() for label in axes.get_xticklabels()]
    bars = np.array(axes.collections[0].get_segments())[..., 1]
    assert_allclose(bars, fit.get_prediction({"job": jobs}).conf_int(alpha=0.1))


def test_trees_and_loaded_fits_have_effect_plots(tmp_path):
    data = people()
    trees = fs.fair_boost("y ~ x1 + x3", data, sensitive="sex", family="gaussian")
    curve = fs.load(trees.save(tmp_path / "trees")).plot("effect", data=data, variable="x1").lines[0].get_xydata()
    assert curve[-1, 1] == pytest.approx(trees.predict(data.assign(x1=curve[-1, 0])).mean())
    with pytest.raises(fs.InputError, match="Name the variable"):
        trees.plot("effect")
    with pytest.raises(fs.InputError, match="a column that the model reads"):
        trees.plot("effect", variable="age")


@pytest.mark.parametrize(
    ("old", "change", "new"),
    [
        ("y ~ x1", ". ~ . + x2", "y ~ x1 + x2"),
        ("y ~ x1 + I(x2 * 0.5)", "~ . - x1", "y ~ I(x2 * 0.5)"),
        ("hours ~ x1 + x2", "log(.) ~ .^2".replace("^", "**"), "log(hours) ~ x1 * x2"),
        ("y ~ x1 | firm", ". ~ . + x2", "y ~ x1 + x2 | firm"),
        ("y ~ x1 | firm", ". ~ . | . + job", "y ~ x1 | firm + job"),
        ("y ~ I((x1 > 0) | (x2 > 2))", ". ~ x3 + .", "y ~ x3 + I((x1 > 0) | (x2 > 2))"),
    ],
)
def test_update_reads_dots_as_r_does(old, change, new):
    options = {"data": people(), "sensitive": "sex", "eps": 0.01, "cluster": "firm"}
    assert_series_equal(fs.fair_ols(old, **options).update(change).bse, fs.fair_ols(new, **options).bse)


def test_update_keeps_the_family_and_the_callers_constants():
    def fit_above(cutoff):
        return fs.fair_glm(
            "claims ~ I(x1 > cutoff) + x2", people(), sensitive="sex", family="poisson", exposure="hours"
        )

    cutoff = 5  # noqa: F841
    assert_series_equal(fit_above(0.5).update(eps=0).update(eps=0.1).params, fit_above(0.5).params)
    with pytest.raises(fs.InputError, match="Did you mean 'eps'"):
        fit_above(0.5).update(esp=0)
    with pytest.raises(fs.InputError, match="has a call to update"):
        pickle.loads(pickle.dumps(fit_above(0.5))).update(eps=0)


def test_glance_and_augment_are_statsmodels_figures():
    data = people().assign(x1=lambda rows: rows.x1.mask(rows.index < 5))
    fit = fs.fair_ols("y ~ x1 + job", data, sensitive="sex", eps=1)
    peer = smf.ols("y ~ x1 + job", data).fit()
    expected = [peer.rsquared, peer.rsquared_adj, np.sqrt(peer.scale), peer.llf, peer.ssr, 395]
    assert_allclose(
        fit.glance().loc[0, ["r_squared", "adj_r_squared", "sigma", "log_lik", "deviance", "nobs"]].astype(float),
        expected,
    )
    assert_series_equal(fit.augment()[".resid"], peer.resid, check_names=False)
    assert_series_equal(fit.augment()["x1"], data.x1.dropna())
    assert_allclose(fit.augment(data)[".resid"], peer.resid.reindex(data.index))
    assert list(fit.augment(data[["x1", "job"]])) == ["x1", "job", ".fitted"]


def test_predict_with_an_interval_points_to_get_prediction():
    for fitter in (fs.fair_ols, fs.fair_glm):
        with pytest.raises(fs.InputError, match="get_prediction"):
            fitter("hired ~ x1", people(), sensitive="sex").predict(people(), interval="prediction")
