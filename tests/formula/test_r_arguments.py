"""Each argument of R's functions means what it does in R, or is refused by name.

The figures are from R 4.5.3 with splines and survival, for the same text on the same rows:

    i <- 1:60
    d <- data.frame(x = 20 + (i*37) %% 61 * 0.7, k = (i*i) %% 7 %% 4 + (i %% 5 == 0), g = c('a', 'b', 'c')[i %% 3 + 1],
                    flag = i %% 11 < 5, event = 1 * (i %% 13 < 8))
    d$y <- sin(i) + d$x / 10 + d$k
    d$left <- ifelse(d$event == 1, 'yes', 'no')
"""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fairstats as fs
from fairstats.formula.expressions.transforms import learn_basis


def rows():
    i = np.arange(1, 61)
    data = pd.DataFrame({"x": 20 + (i * 37) % 61 * 0.7, "k": (i * i) % 7 % 4 + (i % 5 == 0), "flag": i % 11 < 5})
    data = data.assign(g=np.array(list("abc"))[i % 3], event=1 * (i % 13 < 8), s=np.array(list("fm"))[i % 2])
    return data.assign(y=np.sin(i) + data.x / 10 + data.k, left=np.where(data.event, "yes", "no"))


DATA = rows()
PLAIN = {"sensitive": "s", "eps": 1}

# coef(lm(y ~ TERM, d))[-1]
TERMS = {
    "relevel(factor(g), ref=2)": [0.0052359249, -0.029325049],
    "relevel(factor(g), 'c')": [0.034560974, 0.029325049],
    "relevel(factor(k), ref=2)": [-0.39961323, 1.1675456, 0.97741456],
    "relevel(factor(k), ref='2')": [-1.5671589, -1.1675456, -0.19013107],
    "relevel(factor(flag), ref='TRUE')": [-0.050264461],
    "relevel(relevel(factor(g), 'c'), 3)": [-0.029325049, 0.0052359249],
    "relevel(factor(g, c('c', 'b', 'a')), 2)": [-0.029325049, 0.0052359249],
    "factor(relevel(factor(g), 'b'), c('c', 'a', 'b'))": [0.034560974, 0.029325049],
    "factor(k, levels=c('3', '1', '0', '2'))": [-0.97741456, -1.3770278, 0.19013107],
    "scale(x)": [0.99207852],
    "scale(poly(x, 2, raw=TRUE))": [1.0657734646, -0.0743251284],
    "scale(x, 40, 10)": [0.81151787],
    "scale(x, 1, 1)": [0.081151787],
    "scale(x, scale=FALSE)": [0.081151787],
    "scale(x, center=FALSE)": [3.526372],
    "scale(x, center=40)": [0.99821115],
    "scale(x, T, 10)": [0.81151787],
    "scale(x, TRUE, TRUE)": [0.99207852],
    "scale(10, center=F, x=x)": [0.81151787],
    "I(k > 1 & flag)": [1.2756726],
    "I(flag | k > 2 & x < 40)": [0.091644927],
    "I(x > 50 | k == 0 | g == 'a')": [0.44779571],
    "I(flag == (k > 1 & x < 50))": [-0.22126165],
    "I(flag == (flag & k))": [1.1056798],
    "I(k & flag)": [0.84808088],
    "I(k - 1 > 0 & x / 2 < 25)": [0.53404226],
    "log(x, 2)": [2.1580676],
    "log(base=10, x=x)": [7.1689453],
    "log(x, k + 2)": [-0.23841634],
    "poly(x, degree=2, simple=TRUE)": [7.6202997, -0.074185741],
    "poly(x, 2, raw=T)": [0.087180016, -7.2892731e-05],
    "ns(x, 3)": [1.9171339, 3.9047558, 2.7259672],
    "ns(x, NULL, 40, FALSE, c(25, 55))": [2.8038746, 1.8982516],
    "ns(x, df=3, Boundary.knots=c(25, 55))": [1.316226, 2.8845888, 1.937767],
    "bs(x)": [0.88398607, 2.4189488, 3.2200466],
    "bs(x, knots=40, degree=2, warn.outside=FALSE)": [0.81597537, 2.4912457, 3.3544318],
    "bs(x, 4, NULL, 2, FALSE, c(10, 70))": [3.5896873, 4.0295493, 6.6184439, 5.0122317],
    "bs(x, df=4, intercept=FALSE, Boundary.knots=c(10, 70))": [8.4029484, 4.6273969, 11.383046, 5.9719376],
}
# coef(glm(FORMULA, FAMILY, d, epsilon = 1e-12)), or coef(coxph(FORMULA, d))
MODELS = [
    ("relevel(factor(left), ref='yes') ~ x", "binomial", [-0.41025807, -0.0050627823]),
    ("relevel(factor(left), 2) ~ x", "binomial", [-0.41025807, -0.0050627823]),
    ("relevel(factor(event), ref='1') ~ x", "binomial", [-0.41025807, -0.0050627823]),
    ("cbind(won=k, lost=4 - k) ~ x", "binomial", [-0.034453499, -0.023568589]),
    ("k ~ flag + offset(log(x, base=2))", "poisson", [-5.2625757, -0.11472871]),
    ("k ~ flag + offset(log(x)) + offset(log(x))", "poisson", [-3.5905576, -0.10835469]),
    ("k ~ x + offset(1 * (flag == (flag & event)))", "poisson", [-0.080379464, -0.01753556]),
    ("Surv(x, k > 1 & flag) ~ y", "cox", [0.12514686]),
    ("Surv(x, time2=event, type='right', origin=5) ~ y", "cox", [-0.49166336]),
    ("Surv(event, time=x) ~ y", "cox", [-0.49166336]),
]


@pytest.mark.parametrize("term", TERMS)
def test_a_term_has_r_s_coefficients_and_saves(term, tmp_path):
    fit = fs.fair_ols(f"y ~ {term}", DATA, **PLAIN)
    assert_allclose(fit.params.iloc[1:], TERMS[term], rtol=1e-7)
    assert_allclose(fs.load(fit.save(tmp_path / "model", reveal=True)).predict(DATA[:3]), fit.predict()[:3])


@pytest.mark.parametrize(("formula", "family", "expected"), MODELS)
def test_responses_and_offsets_give_r_s_coefficients(formula, family, expected):
    fit = fs.fair_cox(formula, DATA, **PLAIN) if family == "cox" else fs.fair_glm(formula, DATA, family=family, **PLAIN)
    assert_allclose(fit.params, expected, rtol=1e-6)


def test_splines_with_an_intercept():
    """ns(d$x, df = 3, intercept = TRUE)[1, ] and bs(d$x, df = 5, intercept = TRUE)[1, ]"""
    natural = learn_basis("ns", DATA.x, df=3, intercept=True)(DATA.x)
    assert_allclose(natural[0], [0.45781146, 0.35813983, 0.060568023], rtol=1e-7)
    cubic = learn_basis("bs", DATA.x, df=5, intercept=True)(DATA.x)
    assert_allclose(cubic[0], [0, 0.11848339, 0.4378734, 0.43294592, 0.010697296], rtol=1e-7)


@pytest.mark.parametrize("term", ["scale(x, 40, 10)", "scale(x, center=40)", "scale(x, scale=FALSE)"])
def test_scale_centres_where_it_is_told(term):
    fit = fs.fair_ols(f"y ~ {term}", DATA, **PLAIN)
    centre = 40 if "40" in term else DATA.x.mean()
    assert fit.params["Intercept"] == pytest.approx(np.polyval(np.polyfit(DATA.x, DATA.y, 1), centre))


@pytest.mark.parametrize("response", ["relevel(g, 'c')", "relevel(g, 3)", "C(g, Treatment('c'))"])
def test_a_multinomial_is_measured_from_its_reference(response):
    fit = fs.fair_glm(f"{response} ~ x", DATA, family="multinomial", **PLAIN)
    same = fs.fair_glm("C(g, levels=['c', 'a', 'b']) ~ x", DATA, family="multinomial", **PLAIN)
    pd.testing.assert_frame_equal(fit.params, same.params)


def test_the_favourable_label_follows_a_relevelled_response():
    fits = [fs.fair_glm(f"{left} ~ x", DATA, **PLAIN) for left in ("event", "relevel(event, ref='1')")]
    first, second = (fit.audit(favourable=1, select=0.4).groups["rate"] for fit in fits)
    assert_allclose(first, second)


@pytest.mark.parametrize("term", ["scale(x, ddof=0)", "standardize(x)"])
def test_patsy_s_scaling_divides_by_n(term):
    slope = fs.fair_ols(f"y ~ {term}", DATA, **PLAIN).params.iloc[1]
    assert slope == pytest.approx(np.polyfit(DATA.x, DATA.y, 1)[0] * DATA.x.std(ddof=0))


@pytest.mark.filterwarnings("ignore:Aliased")  # without a constraint, it spans the intercept
@pytest.mark.parametrize("term", ["cr(x, df=3)", "cr(x, df=2, constraints='center')"])
def test_the_smallest_cr_is_a_natural_spline_with_one_knot(term):
    natural = fs.fair_ols(f"y ~ ns(x, knots={np.median(DATA.x.unique())})", DATA, **PLAIN)
    assert_allclose(fs.fair_ols(f"y ~ {term}", DATA, **PLAIN).predict(), natural.predict())


@pytest.mark.parametrize(("formula", "message"), [
    ("y ~ relevel(g, ref=0)", "position from 1 to 3"),
    ("y ~ relevel(factor(k + 2020), ref=2021)", "ref='2021'"),
    ("y ~ relevel(flag, ref=TRUE)", "ref='TRUE'"),
    ("y ~ relevel(g, ref='z')", "ref='z' is not a level"),
    ("y ~ relevel(g, c('a', 'b'))", "ref= must be"),
    ("y ~ relevel(g)", "ref= is missing"),
    ("y ~ relevel(factor(g, c('z', 'a', 'b', 'c')), 2)", "ref=2 is ambiguous"),
    ("y ~ factor(k, c(0, 1, 2, 3), c('a', 'b', 'c', 'd'))", "labels= is not offered"),
    ("y ~ factor(g, exclude='a')", "exclude= is not offered"),
    ("y ~ factor(g, ordered=TRUE)", "ordered= is not offered"),
    ("y ~ factor(g, lev=c('a'))", "no argument lev="),
    ("y ~ C(g, base=2)", "no base="),
    ("y ~ C(g, Sum, 1)", "levels= must be"),
    ("C(left, Sum) ~ x", "takes no contrast"),
    ("y ~ scale(x, k)", "center= must be"),
    ("y ~ scale(x, scale='10')", "scale= must be"),
    ("y ~ standardize(x, 40, 10)", "center= must be True or False"),
    ("y ~ center(x, 40)", "center= must be True or False"),
    ("y ~ poly(x, k, degree=2)", "several columns"),
    ("y ~ poly(x, 2, TRUE)", "several columns"),
    ("y ~ poly(x, 2, coefs=1)", "coefs= is not offered"),
    ("y ~ poly(x, 2, raw='FALSE')", "raw= must be"),
    ("y ~ bs(x, df=4, Boundary.knots=c(30, 50))", "Boundary.knots= must enclose"),
    ("y ~ ns(x, df=3, Boundary.knots=30)", "Boundary.knots= must be two"),
    ("y ~ ns(x, knots=c(3, 4) * 10)", r"arithmetic on c\(\)"),
    ("y ~ cr(x, df=2)", "df= must be at least 3"),
    ("y ~ cr(x, 1, constraints='center')", "df= must be at least 2"),
    ("y ~ cr(x, knots=[])", "knots= must have at least one"),
    ("y ~ cr(x, df=3.5)", "df= must be a whole number"),
    ("y ~ C(g, contr.sum)", "R's contr.sum is not"),
    ("y ~ C(g, contr.treatment(3, base=2))", "R's contr.treatment is not"),
    ("y ~ factor(k, levels=0:3)", "R's 0:3 is not"),
    ("y ~ poly(x, 2L)", "R's 2L is not"),
    ("y ~ np.log(x, 2)", r"log\(x, base\)"),
    ("y ~ sqrt(x, k)", "k is one too many"),
    ("y ~ I(k == 1 | 2)", "2 is not one"),
    ("y ~ I(g & flag)", "not text"),
    ("y ~ I(!flag)", "R's ! is not"),
    ("y ~ I(k > 1 && flag)", "R's && is not"),
    ("y ~ I(k %in% c(1, 2))", "R's %in% is not"),
    ("y ~ as.numeric(flag)", "R's as.numeric is not"),
    ("y ~ splines::ns(x, 2)", "R's splines:: is not"),
    ("y ~ x | g^k", r"cannot be absorbed: fixest's \^"),
    ("y ~ x | g[k]", "varying slopes"),
    ("y ~ x | k + g[[x]]", "varying slopes"),
    ("y ~ g[k]", "cannot index"),
    ("y ~ Surv(x, event)", "on the left side"),
])  # fmt: skip
def test_the_rest_is_refused_by_name(formula, message):
    with pytest.raises(fs.InputError, match=message):
        fs.fair_ols(formula, DATA, **PLAIN)


@pytest.mark.parametrize(("function", "formula", "options", "message"), [
    (fs.fair_cox, "Surv(k, x, event) ~ y", {}, "a start and a stop"),
    (fs.fair_cox, "Surv(x, event, type='left') ~ y", {}, "type='left'"),
    (fs.fair_glm, "cbind(failures=k, successes=4 - k) ~ x", {}, "in that order"),
    (fs.fair_glm, "relevel(factor(k), '2') ~ x", {"family": "ordinal"}, "no reference level"),
    (fs.fair_gap, "log(x, base=10) ~ k", {}, "pay or its logarithm"),
    (fs.fair_gap, "x ~ k", {"sensitive": "relevel(s, 'm')"}, "reference"),
])  # fmt: skip
def test_other_models_refuse_by_name(function, formula, options, message):
    with pytest.raises(fs.InputError, match=message):
        function(formula, DATA, **{"sensitive": "s"} | options)


def test_an_audit_does_not_pass_over_a_reference():
    with pytest.raises(fs.InputError, match="reference"):
        fs.fair_audit(DATA, prediction="y", sensitive="relevel(s, 'm')")


def test_the_advice_for_varying_slopes_fits_them():
    absorbed = fs.fair_ols("y ~ k + C(g):x | g", DATA, **PLAIN)
    assert_allclose(absorbed.predict(), fs.fair_ols("y ~ k + g * x", DATA, **PLAIN).predict())
