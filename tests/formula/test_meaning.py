"""A formula means what was typed, or says that it does not."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from helpers import fit_to, people, text
from numpy.testing import assert_allclose

import fairstats as fs


@pytest.mark.parametrize("operator", ["-", "+", "/", "*"])
def test_the_left_side_is_arithmetic(wages, operator):
    fit = fs.fair_ols(f"wage {operator} education ~ union", wages, sensitive="gender", eps=1, blind=False)
    peer = smf.ols(f"I(wage {operator} education) ~ union + gender", wages).fit()
    assert_allclose(fit.params, peer.params[fit.params.index])
    assert fit.model.endog_names == f"wage {operator} education"


def test_a_difference_on_the_left_as_r_fits_it(wages):
    fit = fs.fair_ols("wage - education ~ union", wages, sensitive="gender", eps=1, blind=False)
    assert fit.params["Intercept"] == pytest.approx(-5.3673, abs=5e-5)


@pytest.mark.parametrize("terms", ["(x1 + x2)**2", "(x1 + x2)**3", "(x1 + x2)*(x1 + x3)", "job/x1", "x1*x2 - x1:x2"])
def test_operators_that_combine_terms_stay(terms):
    data = people()
    peer = smf.ols(f"y ~ {terms} + sex + age", data).fit()
    assert_allclose(fit_to(data, f"y ~ {terms}", eps=1).fittedvalues, peer.fittedvalues)


@pytest.mark.parametrize(("terms", "advice"), [("x1 - x2", r"I\(x - x2\)"), ("x1/w", r"I\(x1 / w\)")])
def test_a_difference_or_ratio_on_the_right_is_pointed_out(terms, advice):
    with pytest.warns(fs.FairstatsWarning, match=advice):
        assert "In a formula" in text(fit_to(people(), f"y ~ {terms}"))


@pytest.mark.parametrize(
    ("term", "value"),
    [
        ("I(a + b)", lambda a, b: a + b),
        ("I(a - b)", lambda a, b: a - b),
        ("I(-a + 3 * b)", lambda a, b: 3 * b - a),
        ("I(a * b + a)", lambda a, b: a * b + a),
        ("I((x1 > 0) + (x2 > 1.6))", lambda a, b: a + b),
        ("I(~a + b)", lambda a, b: 1 - a + b),
        ("I(a.isin([True]) + b)", lambda a, b: a + b),
        ("np.add(a, b)", lambda a, b: a + b),
        ("I(a.add(b))", lambda a, b: a + b),
        ("I(np.exp(a) * b)", lambda a, b: np.exp(a) * b),
        ("I(a | b)", np.maximum),
        ("I(a & b)", np.minimum),
    ],
)
@pytest.mark.filterwarnings("ignore:.*known-safe")
def test_arithmetic_on_flags_counts_them(term, value, tmp_path):
    data = people().assign(a=lambda frame: frame.x1 > 0, b=lambda frame: frame.x2 > 1.6)
    fit, expected = fit_to(data, f"y ~ {term}"), fit_to(data.assign(z=value(data.a * 1.0, data.b * 1.0)), "y ~ z")
    assert_allclose(fit.params, expected.params, rtol=1e-10)
    loaded = fs.load(fit.save(tmp_path / "fit"), trusted="add" in term)
    assert_allclose(loaded.predict(data), expected.fittedvalues)


@pytest.mark.parametrize("name", ["x1-x2", "x1/x2", "x1:x2", "np.log(w)", "x1 + x2", "Race/Ethnicity", "a~b"])
def test_text_that_spells_a_columns_name_must_be_quoted(name):
    data = people().assign(**{name: lambda frame: frame.x3})
    expected = fit_to(data, "y ~ hours + x3")
    for quoted in (f"`{name}`", f"Q({name!r})", f"I(1 * `{name}`)"):
        assert_allclose(fit_to(data, f"y ~ hours + {quoted}").params, expected.params)
    assert_allclose(fit_to(data, f"`{name}` ~ hours").params, fit_to(data, "x3 ~ hours").params)
    assert_allclose(fit_to(data, "y ~ hours", f"sex + `{name}`").params, fit_to(data, "y ~ hours", "sex + x3").params)
    calls = [
        lambda: fit_to(data, f"y ~ hours + {name}"),
        lambda: fit_to(data, f"{name} ~ hours"),
        lambda: fit_to(data, "y ~ hours", f"sex + {name}"),
        lambda: fs.fair_audit(data, prediction="y", sensitive=f"sex + {name}"),
        lambda: fs.fair_pca(data, formula=f"hours + {name}", sensitive="sex", d=1),
    ]
    for call in calls:
        with pytest.raises(fs.InputError, match="~|right side" if "~" in name else "is ambiguous.*write `"):
            call()


def test_a_space_gives_the_formulas_meaning_and_a_label_is_not_a_name():
    data = people().assign(**{"x1*x2": 1.0, "2": 0.0, "a b": 1.0}).replace({"job": {"nurse": "a b"}})
    fit = fit_to(data, "y ~ x1 * x2 + I(x3**2) + I(job.isin(['a b', '`']))")
    assert "x1:x2" in fit.params


def test_a_dot_does_not_take_a_stored_index_in_silence():
    data = people()[["y", "x1", "sex", "age"]]
    assert fit_to(data.assign(__null_dask_index__=data.index), "y ~ .").params.equals(fit_to(data, "y ~ .").params)
    with pytest.warns(fs.FairstatsWarning, match="saved row number"):
        fit_to(data.assign(**{"Unnamed: 0": data.index}), "y ~ .")
