"""R's functions in formulas. The numbers for poly() and ns() are R's own."""

import numpy as np
import pandas as pd
import pytest
from families.cases import people
from numpy.testing import assert_allclose

import fairstats as fs

DATA = people(400)


def ols(formula, data=DATA):
    return fs.fair_ols(formula, data, sensitive="s", eps=0.05, blind=False)


@pytest.mark.parametrize(("r", "patsy"), [
    ("factor(won)", "C(won)"), ("as.factor(won)", "C(won)"), ("relevel(k, ref='q')", "C(k, Treatment('q'))"),
    ("relevel(factor(won), 2)", "C(won, Treatment(1))"),
    ("factor(k, levels=['r', 'q', 'p'])", "C(k, levels=['r', 'q', 'p'])"),
    ("poly(x1, 2, raw=TRUE)", "x1 + I(x1**2)"), ("log(w)", "np.log(w)"), ("scale(x1)", "standardize(x1, ddof=1)"),
])  # fmt: skip
def test_they_mean_what_patsy_s_do_and_save(r, patsy, tmp_path):
    fit = ols(f"amount ~ {r} + x2")
    assert_allclose(fit.params, ols(f"amount ~ {patsy} + x2").params)
    assert_allclose(fs.load(fit.save(tmp_path / "model")).predict(DATA[:3]), fit.predict()[:3])


@pytest.mark.parametrize(("term", "expected"), [
    ("poly(height, 2)", [136.7333333333, 57.7295418309, 5.3350972089]),
    ("ns(height, df=2)", [114.9111712224, 50.5114499029, 40.1233887076]),
    ("ns(height, knots=[62, 66], Boundary.knots=[60, 70])", [120.26920558, 14.94313408, 34.9892749, 30.17320305]),
])  # fmt: skip
def test_bases_give_r_s_coefficients(term, expected, tmp_path):
    weight = [115, 117, 120, 123, 126, 129, 132, 135, 139, 142, 146, 150, 154, 159, 164]  # R's data set `women`
    women = pd.DataFrame({"height": range(58, 73), "weight": weight, "s": list("ab" * 8)[:15]})
    fit = fs.fair_ols(f"weight ~ {term}", women, sensitive="s", eps=1, blind=True)
    assert_allclose(fit.params, expected)
    beyond = fs.load(fit.save(tmp_path / "model")).predict({"height": [58, 80, 90, 100]})
    assert beyond[0] == pytest.approx(fit.predict()[0])
    assert (abs(np.diff(beyond[1:], 2)[0]) < 1e-9) == term.startswith("ns")


def test_an_offset_in_the_formula(tmp_path):
    options = {"sensitive": "s", "family": "poisson", "eps": 0.05}
    fit = fs.fair_glm("visits ~ x1 + offset(log(years)) + offset(x2 / 10)", DATA, **options)
    same = fs.fair_glm("visits ~ x1", DATA.assign(o=np.log(DATA["years"]) + DATA["x2"] / 10), offset="o", **options)
    assert_allclose([fit.params, fit.bse], [same.params, same.bse])
    assert_allclose(fs.load(fit.save(tmp_path / "model")).predict(DATA), same.predict())
    with pytest.raises(fs.InputError, match="Subtract it"):
        ols("amount ~ x1 + offset(x2)")


def test_a_caller_s_own_function_comes_first():
    def poly(x):
        return x**3

    def factor(x):
        return 2 * x

    fit = fs.fair_ols("amount ~ poly(x1) + factor(x2)", DATA, sensitive="s", eps=0.05, blind=False)
    assert_allclose(fit.params, ols("amount ~ I(x1**3) + I(2 * x2)").params)


@pytest.mark.parametrize("term", ["(1 | firm)", "(1 + x1 | firm)", "(1|k)"])
def test_random_effects_are_refused_with_what_to_use(term):
    with pytest.raises(fs.InputError, match=r"(?s)[Rr]andom effects.*\| (firm|k).*cluster="):
        ols(f"amount ~ x2 + {term}")
