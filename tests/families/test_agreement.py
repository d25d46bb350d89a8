"""Each family beside statsmodels, and under a bound beside a general solver and the jackknife."""

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
from families.cases import RESPONSES, RIGHT, fit, log_likelihood, people
from numpy.testing import assert_allclose
from scipy import optimize
from statsmodels.miscmodels.ordinal_model import OrderedModel

import fairstats as fs

pytestmark = pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.SpecificationWarning")
DATA, LINKS = people(1500), sm.families.links
GLMS = {
    "gamma": sm.families.Gamma(LINKS.Log()), "tweedie": sm.families.Tweedie(var_power=1.5),
    "probit": sm.families.Binomial(LINKS.Probit()), "cloglog": sm.families.Binomial(LINKS.CLogLog()),
    "binomial": sm.families.Binomial(),
}  # fmt: skip
X = patsy.dmatrix(f"{RIGHT} + s", DATA, return_type="dataframe")


def newton(model, **options):
    return model.fit(method="newton", tol=1e-12, maxiter=200, disp=0, **options)


def same(ours, theirs, errors=True):
    assert_allclose(ours.params, theirs.params[ours.params.index], atol=1e-7)
    if errors:
        assert_allclose(ours.bse, theirs.bse[ours.params.index], rtol=1e-6)


@pytest.mark.parametrize("family", GLMS)
def test_glms_agree_with_statsmodels(family):
    y = DATA[["won", "lost"]] if family == "binomial" else DATA[RESPONSES[family]]
    ours, theirs = fit(family, DATA, eps=1), newton(sm.GLM(y, X, GLMS[family]), cov_type="HC0")
    same(ours, theirs)
    assert_allclose(
        [ours.deviance, ours.null_deviance, ours.scale], [theirs.deviance, theirs.null_deviance, theirs.scale]
    )
    assert_allclose(ours.resid_pearson, theirs.resid_pearson, atol=1e-7)
    assert_allclose(ours.resid_deviance, theirs.resid_deviance, atol=1e-7)
    if family != "tweedie":
        assert_allclose([ours.llf, ours.aic, ours.bic], [theirs.llf, theirs.aic, theirs.bic_llf])
    same(
        fit(family, DATA, eps=1, cluster="firm"),
        newton(sm.GLM(y, X, GLMS[family]), cov_type="cluster", cov_kwds={"groups": DATA["firm"]}),
    )
    same(fit(family, DATA, eps=1, cov_type="classical"), newton(sm.GLM(y, X, GLMS[family])))
    same(
        fs.fair_glm(f"{RESPONSES[family]} ~ {RIGHT}", DATA, sensitive="s", eps=1, blind=False, family=GLMS[family]),
        theirs,
    )


def test_statsmodels_objects_carry_their_settings():
    for name, family in (
        ("total", sm.families.Tweedie(var_power=1.2)),
        ("visits", sm.families.NegativeBinomial(alpha=0.8)),
    ):
        formula = f"{name} ~ {RIGHT} + offset(log(years))"
        ours = fs.fair_glm(formula, DATA, sensitive="s", eps=1, blind=False, family=family)
        theirs = newton(sm.GLM(DATA[name], X, family, exposure=DATA["years"].to_numpy()), cov_type="HC0")
        same(ours, theirs)
        assert ours.deviance == pytest.approx(theirs.deviance)
    with pytest.raises(fs.InputError, match="takes the log link, and not the inversepower link"):
        fs.fair_glm("amount ~ x1", DATA, sensitive="s", family=sm.families.Gamma())


def test_negative_binomial_estimates_its_dispersion():
    model = sm.NegativeBinomial(DATA["visits"], X)
    ours, theirs = (
        fit("negative_binomial", DATA, eps=1),
        newton(model, cov_type="HC0", start_params=model.fit(disp=0).params),
    )
    same(ours, theirs)
    assert_allclose([ours.llf, ours.aic, ours.bic], [theirs.llf, theirs.aic, theirs.bic])
    assert f"{theirs.params['alpha']:.4g}, estimated" in str(ours)
    same(fit("negative_binomial", DATA, eps=1, cov_type="classical"), newton(model, start_params=theirs.params))


def test_counts_with_no_excess_variance_give_the_poisson_fit():
    with pytest.warns(fs.FairstatsWarning, match="no more than Poisson"):
        ours = fs.fair_glm("event ~ x1", DATA, sensitive="s", family="negative_binomial", eps=0.05)
    poisson = fs.fair_glm("event ~ x1", DATA, sensitive="s", family="poisson", eps=0.05)
    assert_allclose([ours.params, ours.bse], [poisson.params, poisson.bse], atol=1e-6)


def test_multinomial_agrees_with_statsmodels():
    ours, theirs = fit("multinomial", DATA, eps=1), newton(sm.MNLogit(DATA["choice"], X), cov_type="HC0")
    assert list(ours.params.columns) == ["car", "foot"]
    assert_allclose(ours.params, theirs.params.loc[ours.params.index], atol=1e-7)
    assert_allclose(ours.bse, theirs.bse.loc[ours.params.index], rtol=1e-6)
    assert_allclose(ours.predict(DATA), theirs.predict(X), atol=1e-8)
    assert_allclose([ours.llf, ours.aic, ours.rsquared], [theirs.llf, theirs.aic, theirs.prsquared], rtol=1e-6)
    effects, margins = ours.get_margeff(dummy=False).summary_frame(), theirs.get_margeff()
    for at, label in enumerate(ours.classes):
        found = effects.loc[label].loc[X.columns[1:]]
        assert_allclose(found[["dy/dx", "Std. Err."]].T, [margins.margeff[:, at], margins.margeff_se[:, at]], atol=1e-7)
    assert "car:x1" in fs.model_table([ours, theirs]).tables[0].index


def test_the_multinomial_bound_does_not_depend_on_the_first_class():
    renamed = DATA.assign(choice=DATA["choice"].replace("bus", "tram"))
    one, other = (fit("multinomial", each, eps=0.02).predict() for each in (DATA, renamed))
    assert_allclose(one, other[["tram", "car", "foot"]], atol=1e-8)


def test_ordinal_agrees_with_statsmodels():
    model, ours = OrderedModel(DATA["grade"], X.iloc[:, 1:], distr="logit"), fit("ordinal", DATA, eps=1)
    theirs = model.fit(method="newton", disp=0, cov_type="HC0")  # its derivatives are numerical
    assert_allclose(ours.params, theirs.params[ours.params.index], atol=1e-6)
    assert_allclose(ours.bse, theirs.bse[ours.params.index], atol=1e-6)
    assert_allclose(ours.thresholds, model.transform_threshold_params(theirs.params)[1:-1], atol=1e-6)
    assert_allclose(ours.predict(DATA), theirs.predict(X.iloc[:, 1:]), atol=1e-6)
    assert_allclose(ours.predict(which="linear"), X[ours.params.index] @ ours.params)
    assert_allclose(ours.contributions().sum(axis=1), ours.predict(which="linear"))
    assert_allclose([ours.llf, ours.aic], [theirs.llf, theirs.aic])


def test_cox_agrees_with_statsmodels():
    def reference(data, **options):
        return sm.PHReg(data["time"], X.iloc[:, 1:], data["died"], ties="efron").fit(tol=1e-12, **options)

    ours, theirs, order = fit("cox", DATA, eps=1, cov_type="classical"), reference(DATA), X.columns[1:]
    assert_allclose([ours.params[order], ours.bse[order]], [theirs.params, theirs.bse], atol=1e-8)
    assert ours.llf == pytest.approx(theirs.llf)
    # statsmodels' robust errors and baseline are Breslow's, which is Efron's only without ties.
    untied = DATA.assign(time=DATA["time"] + DATA["w"] / 10)
    ours, theirs = fit("cox", untied, eps=1), reference(untied, groups=np.arange(len(DATA)))
    assert_allclose([ours.params[order], ours.bse[order]], [theirs.params, theirs.bse], atol=1e-8)
    times, hazard, _ = theirs.baseline_cumulative_hazard[0]  # each is that just before its time
    expected = np.exp(-np.outer(np.exp(X.iloc[:5, 1:] @ theirs.params), hazard[1:]))
    assert_allclose(ours.survival(untied[:5], times[:-1]), expected, atol=1e-8)
    assert abs(ours.resid.sum()) < 1e-8
    assert ours.survival(untied[:1], [0, 1e6]).fillna(-1).iloc[0].tolist() == [1, -1]


def test_cox_with_ties_agrees_with_r():
    """The values are from coxph, of the package survival."""
    data = people(300)
    plain, weighted = (fit("cox", data, "x1 + x2", eps=1, weights=weights) for weights in (None, "w"))
    clustered = fit("cox", data, "x1 + x2", eps=1, cluster="firm", cov_type="HC0")
    assert_allclose(plain.bse, [0.0729614342, 0.0742238978, 0.1477595781])
    assert_allclose(
        [*weighted.params, *weighted.bse],
        [0.3886008147, -0.1916256777, 0.7393787042, 0.0767230054, 0.0775837016, 0.1518899238],
    )
    assert_allclose(clustered.bse, [0.0756030157, 0.0642140945, 0.1305675715])
    assert_allclose(plain.survival(data[:1], [5, 20]), [[0.6824890061, 0.2218841052]])
    assert_allclose(
        [*plain.resid[:4], plain.bic], [-0.1610858178, -0.2137895607, 0.6711312227, -0.4238484863, 1909.64605379]
    )


@pytest.mark.parametrize("family", RESPONSES)
@pytest.mark.parametrize("blind", [False, True])
def test_no_start_of_a_general_solver_does_better_under_a_bound(family, blind):
    data, eps = people(250, 1), 0.02
    ours, s = fit(family, data, "x1 + x2", eps=eps, blind=blind), 1.0 * (data["s"] == "b").to_numpy()
    x, weights = np.c_[np.ones(len(s)), data[["x1", "x2"]], s][:, : 4 - blind], np.ones(len(s))
    weights = (data["won"] + data["lost"]).to_numpy() if family == "binomial" else weights
    outputs, own = 1 + (family == "multinomial"), {"ordinal": [-1, 0, 1], "negative_binomial": [0]}.get(family, [])
    size = x.shape[1] * outputs

    def cod(scores):
        if outputs > 1:
            scores = (scores := np.c_[0 * s, scores]) - scores.mean(axis=1, keepdims=True)
        covariance = np.cov(s, scores.T, aweights=weights)
        return np.sum(covariance[0, 1:] ** 2) / covariance[0, 0] / np.trace(covariance[1:, 1:])

    def scores(point):
        return x @ point[:size].reshape(-1, outputs)

    def loss(point):
        return -log_likelihood(family, data, scores(point), point[size:]) / len(s)

    rng, found = np.random.default_rng(0), []
    with np.errstate(all="ignore"):
        for _ in range(2 if family == "cox" else 5):
            bound = {"type": "ineq", "fun": lambda point: eps - cod(scores(point))}
            found.append(optimize.minimize(loss, np.r_[rng.normal(0, 0.3, size), own], constraints=bound, tol=1e-12))
    best = min(each.fun for each in found if cod(scores(each.x)) <= eps + 1e-9)
    params = np.r_[[0.0] * (family in ("ordinal", "cox")), np.ravel(ours.params)]
    point = np.r_[params, ours.thresholds if family == "ordinal" else ours._fit.family.shape]
    assert cod(scores(point)) == pytest.approx(eps) == ours.cod
    assert best - 1e-6 <= loss(point) <= best + 1e-9


@pytest.mark.parametrize("family", RESPONSES)
@pytest.mark.parametrize(
    "options",
    [{"eps": 0.03}, {"eps": 0, "blind": True}, {"eps": {"s": 0.03, "k": 0.01}, "sensitive": "s + k"}],
    ids=["one", "zero", "each"],
)
def test_standard_errors_under_a_bound_are_the_infinitesimal_jackknife_s(family, options):
    data = people(600, 2).assign(firm=np.arange(600) % 6)

    def params(firm, step):
        weights = data["w"] * np.where(data["firm"] == firm, 1 + step, 1)
        return np.ravel(fit(family, data, "x1 + x2", weights=weights, method="exact", **options).params)

    ours = fit(family, data, "x1 + x2", weights="w", cluster="firm", cov_type="HC0", **options)
    base = np.ravel(ours.params)
    influence = np.array([(params(firm, 1e-3) - base) / 1e-3 for firm in range(6)])
    assert_allclose(np.ravel(ours.bse), np.sqrt((influence**2).sum(axis=0)), rtol=0.01)


@pytest.mark.parametrize("eps", [1, 0.02])
def test_a_count_weighed_by_exposure_gives_the_prices_of_its_rate(eps):
    data = DATA.assign(years=DATA["years"] * np.exp(DATA["x1"]))
    options = {"sensitive": "s", "family": "poisson", "eps": eps, "blind": False}
    rate = fs.fair_glm("I(visits / years) ~ x1 + x2", data, weights="years", **options)
    count = fs.fair_glm("visits ~ x1 + x2", data, exposure="years", weigh="exposure", **options)
    assert_allclose([count.params, count.bse], [rate.params, rate.bse], rtol=1e-7)
    assert_allclose(count.predict(data), rate.predict(data) * data["years"])
    assert "each row by its exposure" in str(count)
    rows = fs.fair_glm("visits ~ x1 + x2", data, exposure="years", **options)
    assert "each row alike" in str(rows)
    if eps == 1:
        assert_allclose([count.deviance, count.llf, *count.params], [rows.deviance, rows.llf, *rows.params])


def test_trials_give_the_fit_of_one_row_for_each():
    long = pd.concat([DATA.assign(y=1, n=DATA["won"]), DATA.assign(y=0, n=DATA["lost"])])
    each = fs.fair_glm(f"y ~ {RIGHT}", long, sensitive="s", counts="n", eps=0.03)
    assert_allclose(fit("binomial", DATA, eps=0.03).params, each.params, atol=1e-8)


def test_motor_deviances(dataset):
    motor, right = dataset("motor"), "coverage + ageph + bm + power + agec + fuel"
    options = {"sensitive": "sex", "eps": 1, "blind": False}
    assert fs.fair_glm(
        f"nclaims ~ {right}", motor, family="poisson", exposure="expo", **options
    ).deviance == pytest.approx(87312.835, abs=1e-3)
    assert fs.fair_glm(
        f"average ~ {right}", motor, family="gamma", counts="nclaims", **options
    ).deviance == pytest.approx(41210.035, abs=1e-3)
    assert fs.fair_glm(
        f"amount ~ {right} + offset(log(expo))", motor, family="tweedie", **options
    ).deviance == pytest.approx(12361815.6, abs=0.1)
