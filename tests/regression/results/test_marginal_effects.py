"""Each variable's marginal effect, beside differences of predictions and beside statsmodels'."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from families.cases import fit, people
from numpy.testing import assert_allclose

import fairstats as fs

RNG = np.random.default_rng(3)
DATA = people(1500).assign(
    age=RNG.integers(20, 65, 1500),
    member=RNG.integers(2, size=1500),
    kids=RNG.integers(4, size=1500),
    income=RNG.lognormal(8, 2.5, 1500),
    urban=RNG.random(1500) < 0.5,
    day=pd.Timestamp("2020-01-01") + pd.to_timedelta(RNG.integers(1000, size=1500), "D"),
)


def logit(right, data=DATA, **options):
    return fs.fair_glm(f"event ~ {right}", data, **{"sensitive": "s", "eps": 1, **options})


def slope(predict, name, data=DATA, weights=None):
    step = 1e-6 * data[name].abs().clip(lower=1)
    above, below = (np.asarray(predict(data.assign(**{name: data[name] + move}))) for move in (step, -step))
    return np.average((above - below).T / (2 * step.to_numpy()), axis=-1, weights=weights)


def change(predict, name, start, end, data=DATA, weights=None):
    difference = predict(data.assign(**{name: end})) - predict(data.assign(**{name: start}))
    return np.average(difference, axis=0, weights=weights)


@pytest.mark.parametrize(
    "right",
    [
        "age + I(age**2) + x1 + k + member",
        "bs(age, df=5) * member + x1 * k",
        "poly(age, 3) + age:x1:k + k + scale(member)",
        "cr(age, df=4, constraints='center') + I(x1 * member * (k == 'q')) + np.exp(x1):np.log(age)",
        "np.maximum(age - 40, 0) + x1 + C(k, Sum) * member + offset(x1 * age / 50)",
    ],
)
@pytest.mark.parametrize("family", ["binomial", "gamma", "multinomial"])
@pytest.mark.filterwarnings("ignore:The offset carries")
def test_an_effect_passes_through_all_terms(family, right):
    if family == "multinomial":
        right = right.partition(" + offset")[0]
    model = fit(family, DATA, right, eps=0.02, weights="w")
    weights = DATA["w"] * (DATA["won"] + DATA["lost"] if family == "binomial" else 1)
    expected = {name: slope(model.predict, name, weights=weights) for name in ("age", "x1")}
    expected["member"] = change(model.predict, "member", 0, 1, weights=weights)
    for name, start, end in [("k", "p", "q"), ("k", "p", "r"), ("s", "a", "b")]:
        expected[f"{name}[T.{end}]"] = change(model.predict, name, start, end, weights=weights)
    found = model.get_margeff().margeff
    found = found.unstack("class") if family == "multinomial" else found
    assert sorted(found.index) == sorted(expected)
    assert_allclose(found.loc[list(expected)], list(expected.values()), rtol=1e-5, atol=1e-9)


def test_standard_errors_are_the_delta_method_s():
    right = "age + I(age**2) + x1 * k + member * x1"
    theirs = smf.logit(f"event ~ {right}", DATA).fit(disp=0, cov_type="HC0")

    def effects(params):
        def predict(rows):
            return theirs.model.predict(params, theirs._transform_predict_exog(rows)[0])

        slopes = [slope(predict, name) for name in ("age", "x1")]
        return np.array([*slopes, change(predict, "k", "p", "r"), change(predict, "member", 0, 1)])

    params = theirs.params.to_numpy()
    steps = 1e-3 * theirs.bse.to_numpy()
    jacobian = np.array([effects(params + step) - effects(params - step) for step in np.diag(steps)]).T / (2 * steps)
    found = logit(right).get_margeff().summary_frame().loc[["age", "x1", "k[T.r]", "member"]]
    assert_allclose(found["dy/dx"], effects(params), rtol=1e-6)
    assert_allclose(found["Std. Err."], np.sqrt(np.diag(jacobian @ theirs.cov_params() @ jacobian.T)), rtol=1e-4)


@pytest.mark.parametrize("at", ["overall", "mean"])
@pytest.mark.parametrize("dummy", [False, True])
def test_columns_of_0_and_1_agree_with_statsmodels(at, dummy):
    theirs = smf.logit("event ~ x1 + member + urban", DATA).fit(disp=0, cov_type="HC0").get_margeff(at, dummy=dummy)
    ours = logit("x1 + member + urban").get_margeff(at, dummy=dummy)
    assert_allclose(ours.summary_frame(), theirs.summary_frame().loc[ours.margeff.index], atol=1e-7)
    assert ("'member' it is the change from 0 to 1" in str(ours)) == dummy


def test_at_the_mean_a_square_is_that_of_the_mean():
    model = logit("x1 * age + I(age**2)")
    average = DATA[["x1", "age"]].mean().to_frame().T
    assert_allclose(model.get_margeff("mean").margeff, [slope(model.predict, name, average) for name in average], 1e-6)


def test_least_squares_has_a_closed_form():
    model = fs.fair_ols(
        "amount ~ age + I(age**2) + k | firm", DATA.assign(firm=DATA["firm"] % 20), sensitive="s", eps=1
    )
    test = model.t_test(
        np.array([[{"age": 1, "I(age ** 2)": 2 * DATA["age"].mean()}.get(n, 0) for n in model.params.index]])
    )
    found = model.get_margeff().summary_frame()
    assert sorted(found.index) == ["age", "k[T.q]", "k[T.r]"]
    assert_allclose(found.loc["age"].iloc[:2], [test.effect.item(), test.sd.item()], rtol=1e-7)
    assert_allclose(found.loc["k[T.q]"].iloc[:2], [model.params["k[T.q]"], model.bse["k[T.q]"]])


def test_slopes_keep_their_digits_at_any_scale():
    data = DATA.assign(stamp=1.7e9 + DATA["age"], gains=DATA["income"] * DATA["member"])
    model = fs.fair_ols(
        "amount ~ np.log(income) + np.log1p(gains) + I(center(stamp)**2):x1", data, sensitive="s", eps=1
    )
    _, income, gains, stamp = model.params
    centred = DATA["age"] - DATA["age"].mean()
    expected = [income / data["income"], gains / (1 + data["gains"]), 2 * stamp * centred * DATA["x1"]]
    assert_allclose(model.get_margeff().margeff[["income", "gains", "stamp"]], np.mean(expected, axis=1), rtol=1e-5)


def test_levels_keep_their_reference_and_their_names():
    model = logit("C(k, Treatment('q')) * x1 + C(kids) + kids:x2")
    found = model.get_margeff().margeff
    assert found["C(k, Treatment('q'))[T.p]"] == pytest.approx(change(model.predict, "k", "q", "p"))
    assert found["C(kids)[T.3]"] == pytest.approx(change(model.predict, "kids", 0, 3))


@pytest.mark.parametrize("step", ["I(age >= 40)", "I(1.0 * (age >= 40))", "np.floor(age / 10)", "day.dt.year"])
def test_a_term_that_only_steps_has_its_own_effect(step):
    model = fs.fair_ols(f"amount ~ age + {step}", DATA, sensitive="s", eps=1)
    found = model.get_margeff()
    assert_allclose(found.margeff, model.params[found.margeff.index])
    assert len(found.margeff) == 2
    assert ("steps" in str(found)) == ("age" in step)


def test_a_row_at_a_jump_has_the_slope_beside_it():
    model = fs.fair_ols("amount ~ I(age * (age > 40))", DATA.query("age != 40"), sensitive="s", eps=1)
    expected = model.params.iloc[1] * (DATA["age"] > 40).mean()
    assert model.get_margeff(data=DATA).margeff["age"] == pytest.approx(expected)


def test_training_decides_which_columns_are_0_and_1():
    model = logit("kids + member")
    rows = DATA.query("kids < 2 and member == 1")
    expected = [slope(model.predict, "kids", rows), change(model.predict, "member", 0, 1, rows)]
    assert_allclose(model.get_margeff(data=rows).margeff, expected, rtol=1e-6)


def test_an_effect_that_the_data_cannot_tell_is_nan():
    with pytest.warns(fs.FairstatsWarning, match="Aliased"):
        model = logit("k * urban + x1", DATA.query("k != 'r' or urban"))
    with pytest.warns(fs.FairstatsWarning, match="aliased"):
        found = model.get_margeff().margeff
    assert sorted(found.dropna().index) == ["k[T.q]", "x1"]
    with pytest.warns(fs.FairstatsWarning, match="'kids' are NaN, since a term is undefined"):
        assert logit("np.sqrt(kids) + x1").get_margeff().margeff.isna().tolist() == [True, False]


@pytest.mark.parametrize("at", ["overall", "mean"])
def test_counts_and_files_give_the_effects_of_the_rows(at, tmp_path):
    pytest.importorskip("pyarrow")
    right = "age + I(age**2) + k * member"
    repeated = DATA.loc[DATA.index.repeat(DATA["repeats"])]
    repeated.to_parquet(tmp_path / "rows.parquet", row_group_size=500)
    expected = logit(right, repeated).get_margeff(at).summary_frame()
    assert_allclose(logit(right, counts="repeats").get_margeff(at).summary_frame(), expected, rtol=1e-6)
    assert_allclose(logit(right, tmp_path / "rows.parquet").get_margeff(at).summary_frame(), expected, rtol=1e-6)
