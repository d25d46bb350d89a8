from pathlib import Path

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from helpers import best_of_many_starts, columns, people, r_squared
from numpy.testing import assert_allclose
from scipy.special import expit

import fairstats as fs
from fairstats.solvers import irls

CASES = [("binomial", "hired", sm.families.Binomial()), ("poisson", "claims", sm.families.Poisson())]


@pytest.mark.filterwarnings("ignore:cov_type not fully supported")
@pytest.mark.parametrize(("name", "response", "family"), CASES)
@pytest.mark.parametrize("cluster", [None, "firm"])
@pytest.mark.parametrize("weights", [None, "w"])
def test_without_a_bound_it_is_statsmodels(name, response, family, cluster, weights):
    data = people(600).astype({"hired": int})
    exposure = "hours" if name == "poisson" else None
    options = {"offset": "x3", "exposure": exposure, "cluster": cluster, "weights": weights, "blind": False}
    fit = fs.fair_glm(f"{response} ~ x1 + job", data, sensitive="sex + age", family=family, eps=1, **options)
    given = {"offset": data.x3, "exposure": data.hours if exposure else None}
    errors = {"cov_type": "cluster", "cov_kwds": {"groups": data.firm}} if cluster else {"cov_type": "HC1"}
    scaled = data.w / data.w.mean() if weights else None
    peer = smf.glm(f"{response} ~ x1 + job + sex + age", data, family=family, var_weights=scaled, **given).fit(
        tol=1e-12, **errors
    )
    assert_allclose(fit.params[peer.params.index], peer.params, rtol=1e-8)
    assert_allclose(fit.bse[peer.params.index], peer.bse, rtol=1e-7)
    assert_allclose(
        [fit.deviance, fit.null_deviance, fit.llf], [peer.deviance, peer.null_deviance, peer.llf], rtol=1e-7
    )
    assert_allclose(fit.predict(data), peer.fittedvalues)
    assert_allclose(fit.resid, peer.resid_response, atol=1e-9)
    assert_allclose(fit.predict(data, which="linear"), family.link(peer.fittedvalues), atol=1e-9)


@pytest.mark.parametrize("method", ["qcqp", "sdp", "exact"])
def test_best_known_deviance(dataset, method):
    data = dataset("compas")
    for row in pd.read_csv(Path(__file__).parents[1] / "reference" / "logistic.csv").itertuples():
        fit = fs.fair_glm("two_year_recid ~ .", data, sensitive="sex + race", eps=row.cod, method=method, blind=False)
        assert round(fit.deviance, 4) <= row.best_known_deviance < row.fgrrm_deviance
        assert r_squared(fit.predict(which="linear"), columns("sex + race", data)) <= row.cod + 1e-10


@pytest.mark.parametrize(("name", "response", "family"), CASES)
@pytest.mark.parametrize(
    "options", [{"blind": False}, {"blind": True}, {"blind": False, "criterion": "equalized_odds"}]
)
@pytest.mark.parametrize("seed", range(2))
def test_optimum_against_many_starts(name, response, family, options, seed):
    data, eps = people(120, seed), 0.01
    s, y = columns("sex", data), data[response].to_numpy(dtype=float)
    z = np.c_[np.ones(120), columns("x1 + x2 + x3" + " + sex" * (not options["blind"]), data)]
    given = y if "criterion" in options else None

    def cods(score):
        """A blind model of a yes or no is bounded in its probabilities too."""
        bounded = [score, expit(score)] if name == "binomial" and options["blind"] else [score]
        return np.array([r_squared(each, s, given=given) for each in bounded])

    def slack(w):
        """Such a model also keeps its mean probability, to 1e-7."""
        drift = [np.mean(expit(z @ w) - y)] if name == "binomial" and options["blind"] else []
        return np.r_[eps - cods(z @ w), 1e-7 - np.array(drift), 1e-7 + np.array(drift)]

    best = best_of_many_starts(
        lambda w: family.deviance(y, family.link.inverse(np.clip(z @ w, -30, 30))) / 120,
        slack,
        z.shape[1],
        starts=6,
    )
    fit = fs.fair_glm(f"{response} ~ x1 + x2 + x3", data, sensitive="sex", family=name, eps=eps, **options)
    assert fit.deviance / 120 == pytest.approx(best, rel=1e-7)
    assert cods(fit.predict(which="linear")).max() <= eps + 1e-10


@pytest.mark.parametrize("eps", [0, 0.001, 0.02, 0.1])
@pytest.mark.parametrize("blind", [False, True])
def test_mortgages(mortgages, eps, blind):
    fit = fs.fair_glm(
        "deny ~ . - chist - mhist + C(chist) + C(mhist)", mortgages, sensitive="afam", eps=eps, blind=blind
    )
    assert r_squared(fit.predict(which="linear"), columns("afam", mortgages)) <= eps + 1e-10
    assert fit.fittedvalues.mean() == pytest.approx((mortgages.deny == "yes").mean())
    assert "deny is 1 for 'yes'" in str(fit.summary())


@pytest.mark.parametrize("eps", [0.05, 1])
@pytest.mark.parametrize(("family", "response"), [("binomial", "hired"), ("poisson", "claims")])
def test_separation_is_named(family, response, eps):
    data = people().astype({"hired": int})
    data.loc[:9, ["job", response]] = "pilot", 0
    options = {"sensitive": "sex", "family": family, "eps": eps, "blind": False}
    with pytest.raises(fs.SeparationError, match=r"job\[T.pilot\].*ridge"):
        fs.fair_glm(f"{response} ~ x1 + job", data, **options)
    assert fs.fair_glm(f"{response} ~ x1 + job", data, ridge=20, **options).params.abs().max() < 10


def test_a_bound_met_by_inflating_extreme_rows_is_not_silent():
    data = people()
    data.loc[:9, ["job", "hired"]] = "pilot", False
    with pytest.warns(fs.FairstatsWarning, match="dilutes the CoD"):
        fit = fs.fair_glm("hired ~ x1 + job", data, sensitive="sex", eps=0.05, ridge=1)
    assert fit.audit().cod > 3 * fit.cod


@pytest.mark.filterwarnings("ignore:.*dilutes the CoD")
@pytest.mark.parametrize("seed", range(4))
def test_a_local_optimum_with_a_far_rival_converges(mortgages, seed):
    """On half of these rows the quadratic model's best point often lies on another sheet of the bound."""
    half = mortgages.sample(frac=0.5, random_state=seed)
    path = fs.fair_path("deny ~ .", half, sensitive="afam", family="binomial", blind=True, ridge=1)
    table, s = path.table, columns("afam", half)
    x = patsy.dmatrix(" + ".join(half.columns.drop(["deny", "afam"])), half, return_type="dataframe")
    of_probabilities = [r_squared(expit(x @ params), s) for _, params in path.params.iterrows()]
    # Either of the two CoDs can be the one that binds. The limit on the probabilities is at least 0.0001.
    excess = np.maximum(table["cod"] - table["eps"], of_probabilities - np.maximum(table["eps"], 1e-4))
    assert_allclose(excess, 0, atol=1e-8)
    assert table["mean_deviance"].iloc[0] > table["mean_deviance"].iloc[-1]


def test_complete_separation():
    with pytest.raises(fs.SeparationError):
        fs.fair_glm("hired ~ x1 + x3", people().assign(hired=lambda frame: frame.x3 > 0), sensitive="sex")


def test_non_convergence_is_named(monkeypatch):
    monkeypatch.setattr(irls, "MAX_STEPS", 2)
    with pytest.raises(fs.ConvergenceError, match="did not converge"):
        fs.fair_glm("hired ~ x1", people(), sensitive="sex")


def test_large_counts_converge():
    data = people(300)
    data["claims"] = np.random.default_rng(0).poisson(np.exp(8 + 2.5 * data.x1))
    fit = fs.fair_glm("claims ~ x1 + x3", data, sensitive="sex", family="poisson", eps=1, blind=False)
    peer = smf.glm("claims ~ x1 + x3 + sex", data, family=sm.families.Poisson()).fit()
    assert_allclose(fit.fittedvalues, peer.fittedvalues, rtol=1e-7)
    assert fs.fair_glm("claims ~ x1 + x3", data, sensitive="sex", family="poisson", eps=0.01).cod == pytest.approx(0.01)


def test_exposure_on_new_rows():
    data = people()
    named, loose = (
        fs.fair_glm("claims ~ x1 + x3", data, sensitive="sex", family="poisson", blind=False, exposure=exposure)
        for exposure in ("hours", data.hours)
    )
    assert_allclose(named.predict(data, exposure=2 * data.hours), 2 * named.fittedvalues)
    assert_allclose(loose.predict(data, exposure="hours"), named.fittedvalues)
    with pytest.raises(fs.InputError, match="pass exposure="):
        loose.predict(data)
    with pytest.raises(fs.InputError, match="no offset"):
        named.predict(data, offset=data.x1)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("claims ~ x1", {}, "must be 0 or 1"),
        ("y ~ x1", {"family": "poisson"}, "must not be negative"),
        ("job ~ x1", {}, "two labels"),
        ("hired ~ x1", {"family": "beta"}, "'binomial'.*'poisson'"),
        ("hired ~ x1", {"family": sm.families.Binomial(sm.families.links.Cauchy())}, "logit link"),
        ("hired ~ x1", {"exposure": "hours"}, "other than the log. Use family"),
        ("claims ~ x1", {"family": "poisson", "exposure": "x2"}, "above zero"),
        ("hired ~ x1", {"blind": True, "offset": "age"}, "must not read"),
    ],
)
def test_bad_input(formula, options, message):
    with pytest.raises(fs.InputError, match=message):
        fs.fair_glm(formula, people(), sensitive="sex + age", **options)
