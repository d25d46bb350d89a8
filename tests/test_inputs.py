"""Ordinary data that breaks formula libraries."""

import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from helpers import MODEL, columns, people, r_squared
from numpy.testing import assert_allclose

import fairstats as fs


def fit_to(data, formula=MODEL["formula"], sensitive="sex + age", eps=0.05, **options):
    return fs.fair_ols(formula, data, sensitive=sensitive, eps=eps, method="exact", **options)


def text(result):
    return " ".join(str(result.summary()).split())


@pytest.fixture
def data():
    return people(200)


def test_one_mask_for_everything(data):
    holed = data.astype({"firm": float})
    for row, name in enumerate(["y", "x1", "job", "sex", "age", "w", "firm", "hours"]):
        holed.loc[row, name] = None
    fit, clean = (fit_to(frame, weights="w", cluster="firm") for frame in (holed, data[7:]))
    assert_allclose(np.c_[fit.params, fit.bse], np.c_[clean.params, clean.bse])
    assert fit.fittedvalues.index.equals(data.index[7:])
    assert "193 used, 7 dropped" in text(fit)
    with pytest.raises(fs.InputError, match="missing in 'sex'|missing in '.*'sex'"):
        fit_to(holed, missing="raise")


@pytest.mark.parametrize(
    "term", ["center(x1)", "standardize(x1)", "bs(x1, df=4)", "cr(x1, df=3, constraints='center')", "I(x1 > 0)"]
)
def test_a_missing_value_is_dropped_before_state_is_learned(data, term):
    holed = data.copy()
    holed.loc[0, "x1"], holed.loc[1, ["x1", "y"]] = np.nan, (1e6, np.nan)
    assert_allclose(fit_to(holed, f"y ~ {term}").params, fit_to(data[2:], f"y ~ {term}").params)


@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
        lambda frame: frame.astype(object),
        lambda frame: frame.astype({"job": "category", "sex": "string"}),
        lambda frame: frame.assign(job=frame.job.astype(pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string())))),
        lambda frame: frame.assign(x1=[None if np.isnan(x) else Decimal(str(x)) for x in frame.x1]),
        lambda frame: frame.assign(x1=[Decimal(str(x)) if x > 0 else x for x in frame.x1]),
        lambda frame: frame.assign(x1=frame.x1.astype("float64[pyarrow]").astype(pd.ArrowDtype(pa.decimal128(9, 3)))),
        lambda frame: frame.assign(job=frame.job.fillna(" ")),
        lambda frame: frame.to_dict("list"),
    ],
)
def test_dtypes_give_the_plain_fit(data, change):
    plain = data.assign(x1=data.x1.round(3), firm=data.firm.astype(float), hired=data.hired.astype(object))
    for row, name in enumerate(["x1", "job", "firm", "hired", "sex"]):
        plain.loc[row, name] = None
    formula = "y ~ x1 + job + firm + hired + I(x1**2)"
    expected, fit = fit_to(data.assign(x1=plain.x1)[5:], formula), fit_to(change(plain), formula)
    assert fit.params.index.equals(expected.params.index)
    assert_allclose(fit.params, expected.params)
    assert_allclose(fit.predict(change(plain))[5:], expected.fittedvalues)


def test_narrow_numbers_are_computed_in_float64(data):
    narrow = data.assign(x1=(data.x1 + 1e5).astype("float32"), firm=(data.firm + 60).astype("int8"))
    formula = "y ~ x1 + firm + I(firm**2) + firm:x1"
    assert_allclose(
        fit_to(narrow, formula).fittedvalues, fit_to(narrow.astype({"x1": float, "firm": float}), formula).fittedvalues
    )


@pytest.mark.parametrize(("labels", "one"), [((False, True), "True"), (("no", "Yes"), "'Yes'")])
def test_a_two_valued_response(data, labels, one):
    fit = fit_to(data.assign(y=[labels[hired] for hired in data.hired]))
    assert_allclose(fit.params, fit_to(data.assign(y=data.hired * 1.0)).params)
    assert f"y is 1 for {one}" in text(fit)


def test_unused_levels_are_pruned(data):
    changed = data.assign(job=pd.Categorical(data.job, ["actor", "clerk", "nurse", "pilot", "smith"]))
    changed.loc[0, ["job", "y"]] = "pilot", np.nan
    assert fit_to(changed).params.equals(fit_to(data[1:]).params)


def test_spellings_are_merged_unless_a_category(data):
    messy = data.assign(sex=data.sex.where(data.index % 7 > 0, data.sex.str.upper() + " "))
    with pytest.warns(fs.FairstatsWarning, match="'f' = 'F '"):
        fit = fit_to(messy)
    assert_allclose(fit.params, fit_to(data).params)
    assert_allclose(fit_to(data).predict(messy), fit.fittedvalues)
    assert len(fit_to(messy.astype({"sex": "category"})).correlations) == 4


def test_nan_and_none_are_ordinary_labels(data):
    fit = fit_to(data.assign(job=data.job.replace({"nurse": "Nan", "smith": "None"})))
    assert fit.dropped == 0
    assert {"job[T.Nan]", "job[T.None]"} <= set(fit.params.index)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (lambda x: [f"{value:.1f}".replace(".", ",") for value in x], r"not plain numbers: '-?\d,\d'"),
        (lambda x: [f"${value * 1000:,.0f}" for value in x.abs()], r"not plain numbers: '\$"),
        (lambda x: ["refused", *x[1:]], "not plain numbers: 'refused'"),
        (lambda x: x.astype(str), "pd.to_numeric"),
        (lambda x: pd.date_range("2020-01-01", periods=len(x)), "elapsed time"),
        (lambda x: pd.date_range("2020-01-01", periods=len(x)).date, "elapsed time"),
        (lambda x: pd.date_range("2020-01-01", periods=len(x)).strftime("%d/%m/%Y"), "elapsed time"),
        (lambda x: [np.inf, *x[1:]], "infinite"),
        (lambda x: [[value] for value in x], "one value for each row"),
        (lambda x: x * 1j, "complex"),
        (lambda x: x * np.nan, "No rows are left"),
    ],
)
def test_bad_columns_are_named(data, values, message):
    with pytest.raises(fs.InputError, match=message) as caught:
        fit_to(data.assign(x1=values(data.x1)))
    assert "x1" in str(caught.value)


def test_dates_and_numbers_under_c(data):
    dated = data.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(data.firm % 2, "D"), code=data.firm % 3 * 1.0)
    fit = fit_to(dated, "y ~ C(day) + C(code)")
    assert list(fit.params.index[1:4]) == ["C(day)[T.2020-01-02]", "C(code)[T.1]", "C(code)[T.2]"]
    assert_allclose(fit_to(dated, "y ~ I(day.dt.day) + C(code)").fittedvalues, fit.predict(dated.astype({"code": int})))


@pytest.mark.parametrize(
    ("extra", "aliased"),
    [
        ("copy", "copy"),
        ("constant", "constant"),
        ("I(x1 - 2 * x2)", "I(x1 - 2 * x2)"),
        ("proxy", "proxy"),
        ("shifted", "shifted"),
    ],
)
@pytest.mark.parametrize("options", [{}, {"ridge": 3}, {"blind": True}])
def test_aliased_columns(data, extra, aliased, options):
    data = data.assign(copy=data.x1, constant=0.1, proxy=2 * data.age + (data.sex == "m"), shifted=data.x1 + 1e9)
    with pytest.warns(fs.FairstatsWarning, match="Aliased"):
        fit = fit_to(data, f"{MODEL['formula']} + {extra}", **options)
    plain = fit_to(data, **options)
    assert fit.aliased == [aliased] == list(fit.params.index[fit.params.isna()])
    assert_allclose(fit.predict(data), plain.fittedvalues, atol=1e-10)
    assert_allclose(fit.bse.dropna(), plain.bse)
    assert repr(aliased) in text(fit)


def test_a_full_spline_basis_is_aliased_once(data):
    with pytest.warns(fs.FairstatsWarning, match=r"cr\(x1, df=4\)\[3\]"):
        fit = fit_to(data, "y ~ cr(x1, df=4)")
    assert_allclose(fit.fittedvalues, fit_to(data, "y ~ cr(x1, df=3, constraints='center')").fittedvalues)


def test_an_empty_cell_is_aliased_and_not_predicted_in_silence(data):
    empty = (data.job == "smith") & data.hired
    with pytest.warns(fs.FairstatsWarning, match="Aliased"):
        fit = fit_to(data[~empty], "y ~ job * hired")
    assert fit.aliased == ["job[T.smith]:hired[T.True]"]
    assert_allclose(fit.predict(data[~empty]), fit.fittedvalues)
    with pytest.warns(fs.FairstatsWarning, match=f"in {empty.sum()} of these rows"):
        fit.predict(data)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x1 + y", "both sides"),
        ("np.exp(y) ~ x1:y", "both sides"),
        ("age ~ x1", "response and sensitive"),
        ("y ~ x1 + sex", "only sensitive"),
        ("y ~ x1 * sex", "write x:s"),
        ("y ~ I(age**2)", "only sensitive"),
        ("y ~ x1 - 1", "intercept"),
        ("y ~ 0 + x1", "intercept"),
        ("y ~ x1 + -1", "intercept"),
        ("y ~ (x1 - 1)", "intercept"),
        ("y ~ . - idd", "no column 'idd'"),
        ("y ~ hors", "Did you mean 'hours'"),
        ("y ~ np.log(hors)", "Did you mean 'hours'"),
        ("y ~ data", "no column 'data'"),
        ("y ~ I(x1^2)", r"\*\*"),
        ("y ~ (x1 + x2)^2", r"\*\*"),
        ("y ~ np.log(x1)", r"np.log\(x1\) is infinite or undefined.*x1 = -"),
        ("y ~ np.log(claims)", r"np.log\(claims\) is infinite"),
        ("y ~ center(np.log(x1))", r"np.log\(x1\).*undefined"),
        ("y ~ np.log(job)", r"np.log\(job\) cannot be computed"),
        ("y ~ I(x1 - x1.mean())", r"center\(x\)"),
        ("y ~ I(x1 / x1.max())", r"center\(x\)"),
        ("y ~ I(x1 > np.median(x1))", r"center\(x\)"),
        ("y ~ I(x1 - min(x1))", r"center\(x\)"),
        ("y ~ pd.cut(x1, 3)", "other rows"),
        ("y ~ I(x1.fillna(0))", "Fill or flag"),
        ("y ~ nothing(x1)", "not defined"),
        ("y ~ C(job, Treatment('pilot'))", "contrast in C"),
        ("y ~ C(job, levels=['clerk'])", "leave out 'nurse'"),
        ("y ~ bs(x1)", "cannot be computed"),
        ("y ~ x1 +", "term is missing"),
        ("y ~ (x1", "Cannot read"),
        ("y ~ my column", r'Q\("my column"\)'),
        ("y ~ x1 ~ x2", "more than one"),
        ("x1 + x2", "needs a response"),
        ("y + x1 ~ x2", "one column"),
    ],
)
def test_bad_formulas(data, formula, message):
    hors = data.hours  # noqa: F841
    with pytest.raises(fs.InputError, match=message):
        fit_to(data, formula)


def test_a_bare_name_is_never_the_callers(data):
    hors = data.hours  # noqa: F841
    with pytest.raises(fs.InputError, match="Did you mean 'hours'"):
        fs.fair_ols("y ~ hors", data, sensitive="sex")
    fit = fs.fair_ols("y ~ np.log(hors)", data, sensitive="sex")
    assert_allclose(fit.params, fs.fair_ols("y ~ np.log(hours)", data, sensitive="sex").params)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame.assign(sex="f"), "'sex' has only one value"),
        (lambda frame: frame.assign(age=0.1), "'age' has only one value"),
        (lambda frame: frame.assign(y=0.1), "response 'y' has only one value"),
        (lambda frame: frame[:0], "no rows"),
        (lambda frame: frame[:6], "more columns"),
        (lambda frame: pd.concat([frame, frame.x1], axis=1), "2 columns named 'x1'"),
        (lambda frame: frame.assign(x1=frame.x1 * 1e200), "larger units"),
    ],
)
def test_data_that_cannot_be_fitted(data, change, message):
    with pytest.raises(fs.InputError, match=message):
        fit_to(change(data))


def test_more_columns_than_rows_with_a_ridge():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(30, 60))).add_prefix("x").assign(y=lambda frame: frame.x0 + frame.x1)
    fit, shuffled = (fit_to(frame, "y ~ .", "x0", ridge=5) for frame in (data, data.iloc[:, ::-1]))
    assert r_squared(fit.fittedvalues, data.x0) == pytest.approx(0.05, abs=1e-10)
    assert_allclose(shuffled.params[fit.params.index], fit.params)


def test_the_dot_and_odd_names(data):
    names = {
        "x1": "yrs.since.phd",
        "x2": "my col",
        "x3": "a-b",
        "job": "C",
        "hours": "I",
        "w": "Q",
        "claims": "Intercept",
    }
    names |= {"age": "age (years)", "firm": "id", "hired": "class"}
    odd = data.rename(columns=names)
    expected = fit_to(data, "y ~ x1 + x2 + x3 + job + hired + claims + hours + w", "age + sex")
    fit = fit_to(odd, "y ~ . - id", ["age (years)", "sex"])
    assert_allclose(fit.params, expected.params)
    assert list(fit.params.index[:4]) == ["Intercept", "yrs.since.phd", "Q('my col')", "Q('a-b')"]
    assert fit.params.index.is_unique
    spelt = 'y ~ I(yrs.since.phd) + Q("my col") + Q("a-b") + C(C) + Q("class") + Intercept + I(I) + Q("Q")'
    assert_allclose(fit_to(odd, spelt, "Q('age (years)') + sex").params, expected.params)
    assert fit_to(odd, "y ~ I", "age (years)", eps=0).cod < 1e-20
    assert len(fit_to(data[["y", "x1", "x2", "x3", "sex"]], "y ~ (.)**2", "sex").params) == 8


def test_two_thousand_terms():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(2300, 2002))).add_prefix("x")
    formula = "I(x0 + x1) ~ " + " + ".join(data.columns[2:])
    fit = fit_to(data.assign(s=data.x0 + data.x2), formula, "s", eps=0.1)
    assert len(fit.params) == 2002
    assert r_squared(fit.fittedvalues, data.x0 + data.x2) == pytest.approx(0.1, abs=1e-10)


@pytest.mark.parametrize("span", [8, 30])
def test_a_cubic_in_calendar_year(data, span):
    data["year"] = 2024.0 - data.firm % span
    fit, exact = (
        fit_to(frame, "y ~ year + I(year**2) + I(year**3)", eps=1)
        for frame in (data, data.assign(year=data.year - 2010))
    )
    peer = sm.OLS(data.y, np.c_[np.ones(200), columns("year + I(year**2) + I(year**3) + sex + age", data)]).fit(
        method="qr"
    )
    assert np.abs(fit.fittedvalues - exact.fittedvalues).max() <= np.abs(peer.fittedvalues - exact.fittedvalues).max()
    bounded = fit_to(data, "y ~ year + I(year**2) + I(year**3)")
    assert r_squared(bounded.fittedvalues, columns("sex + age", data)) <= 0.05 + 1e-10


def test_a_mean_of_a_billion():
    data = people(20_000).assign(x1=lambda frame: (frame.x1 * 1024).round() / 1024)
    assert_allclose(fit_to(data.assign(x1=data.x1 + 1e9)).fittedvalues, fit_to(data).fittedvalues, atol=1e-11)


def test_longley():
    data = sm.datasets.longley.load_pandas().data
    fit = fit_to(data, "TOTEMP ~ .", "ARMED", eps=1)
    certified = {"Intercept": -3482258.63459582, "GNPDEFL": 15.0618722713733, "YEAR": 1829.15146461355}  # NIST's values
    assert_allclose(fit.params[list(certified)], list(certified.values()), rtol=1e-11)


@pytest.mark.parametrize("n", [200, 20_000])
def test_later_changes_to_the_frame_do_not_show(n):
    data = people(n).astype({"job": "category"})
    fit, expected = fit_to(data, weights="w"), fit_to(data.copy(), weights="w")
    data.loc[:50, ["x1", "y", "w"]] = 9.0
    data.loc[:50, "job"] = "smith"
    data.iloc[:50, data.columns.get_loc("sex")] = "f"
    data.index = data.index + 1
    for copy in (fit.params, fit.correlations):
        copy.iloc[0] = 0
    for name in ("params", "bse", "resid", "correlations"):
        assert getattr(fit, name).equals(getattr(expected, name))
    with pytest.raises(AttributeError):
        fit.cod = 0


def test_an_array_overwritten_behind_pandas_is_noticed():
    values = np.random.default_rng(0).normal(size=(3, 20_000))
    data = pd.DataFrame(values.T, columns=["y", "x", "s"], copy=False)
    fit, expected = fit_to(data, "y ~ x", "s"), fit_to(data.copy(), "y ~ x", "s")
    values[1, :10] = 5
    if pd.__version__.startswith("2."):  # which has no copy-on-write, so the fit has its own copy
        assert fit.bse.equals(expected.bse)
    else:
        with pytest.raises(fs.InputError, match="'x' was overwritten"):
            _ = fit.bse


@pytest.mark.parametrize("dtype", [float, np.float32])
def test_a_pickled_copy_is_not_taken_for_an_overwritten_array(dtype):
    values = np.random.default_rng(0).normal(size=(20_000, 4)) * 1e6
    data = pd.DataFrame((values - values.mean(axis=0)).astype(dtype), columns=list("yabs"), copy=False)
    fit = fit_to(data, "y ~ a + b", "s")
    assert_allclose(pickle.loads(pickle.dumps(fit)).bse, fit.bse, rtol=1e-10)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("seed", range(4))
def test_the_layout_in_memory_does_not_matter(order, seed):
    rng = np.random.default_rng(seed)
    values = np.array(rng.normal(size=(24_000, 40)) + np.arange(40), order=order)
    values[rng.integers(24_000, size=9 * (seed % 2)), 7] = np.nan
    data = pd.DataFrame(values[:: (1, 2, -1, -2)[seed]], copy=False).add_prefix("x")
    chosen = [*range(2, 22), *range(39, 30, -2), *rng.permutation(range(22, 30))]
    formula = "x0 ~ " + " + ".join(f"x{j}" for j in chosen)
    fit, expected = fit_to(data, formula, "x1", eps=1), smf.ols(formula + " + x1", data).fit(cov_type="HC1")
    assert_allclose(fit.params, expected.params[fit.params.index], atol=1e-10)
    assert_allclose(fit.bse, expected.bse[fit.bse.index], rtol=1e-9)
    assert_allclose(fit.predict(data), expected.predict(data), atol=1e-10)


def test_limits():
    data = people(12_000).assign(id=[f"p{row}" for row in range(12_000)])
    with pytest.raises(fs.InputError, match="'id'.*identifier"):
        fit_to(data, "y ~ id")
    for formula in ("y ~ C(id)", "y ~ C(firm):C(np.round(age)):C(np.round(x1))"):
        with pytest.raises(fs.InputError, match="limit of 10,000"):
            fit_to(data, formula)
    with pytest.raises(fs.InputError, match="limit of 10,000"):
        fit_to(data, kernel=fs.Kernel(n_components=10**7))
    assert fit_to(data, cluster="id").bse.notna().all()


class TestNewData:
    @pytest.fixture
    def fit(self, data):
        return fit_to(data, "y ~ center(x1) + bs(x2, df=4) + job + I(x3 > 0)")

    def test_few_rows_and_other_categories(self, fit, data):
        assert_allclose(fit.predict(data[3:4]), fit.fittedvalues[3:4])
        assert_allclose(fit.predict(data.iloc[3].to_dict()), fit.fittedvalues[3:4])
        assert fit.predict(data[:0]).shape == (0,)
        some = data[data.job != "clerk"].assign(
            job=lambda frame: pd.Categorical(frame.job, ["smith", "pilot", "nurse"])
        )
        assert_allclose(fit.predict(some), fit.fittedvalues[some.index])

    def test_missing_values_keep_their_place(self, fit, data):
        new = data[:4].assign(x1=[np.nan, *data.x1[1:4]], job=[*data.job[:3], None]).set_axis(["a", "a", "b", "a"])
        predicted = fit.predict(new)
        assert list(predicted.index) == ["a", "a", "b", "a"]
        assert_allclose(predicted, [np.nan, *fit.fittedvalues[1:3], np.nan])
        assert fit.predict(new.assign(job=None)).isna().all()

    def test_unseen_levels(self, fit, data):
        new = data[:2].assign(job=["pilot", data.job[1]])
        with pytest.raises(fs.InputError, match="'job'.*'pilot'"):
            fit.predict(new)
        assert_allclose(fit.predict(new, unseen="nan"), [np.nan, fit.fittedvalues[1]])

    def test_a_predictor_with_one_level_still_refuses_another(self, data):
        with pytest.warns(fs.FairstatsWarning, match="Only one level occurs in 'job'"):
            fit = fit_to(data.assign(job="clerk"))
        with pytest.raises(fs.InputError, match="did not see: 'nurse'|did not see: 'smith'"):
            fit.predict(data)

    def test_columns_that_are_absent_or_changed(self, fit, data):
        with pytest.raises(fs.InputError, match="no column 'sex'"):
            fit.predict(data.drop(columns="sex"))
        with pytest.raises(fs.InputError, match="'age' held numbers"):
            fit.predict(data.assign(age="old"))
        with pytest.raises(fs.InputError, match="'age' has infinite"):
            fit.predict(data.assign(age=np.inf))

    @pytest.mark.parametrize("term", ["bs(x1, df=5)", "cr(x1, df=4, constraints='center')"])
    def test_a_spline_continues_in_a_straight_line(self, data, term):
        fit = fit_to(data, f"y ~ {term}")
        for edge, outwards in ((data.x1.max(), 1), (data.x1.min(), -1)):
            new = data.iloc[[0] * 4].assign(x1=edge + outwards * np.array([-1e-6, 0, 1, 5]))
            predicted = fit.predict(new).to_numpy()
            assert_allclose(np.diff(predicted) / [1e-6, 1, 4], predicted[2] - predicted[1], rtol=1e-4)
            assert fit.predict(new[3:]).item() == pytest.approx(predicted[3])


def test_an_ordered_category_compares_by_its_order(data):
    grades = ["low", "mid", "high"]
    data["grade"] = pd.Categorical.from_codes(data.firm % 3, grades, ordered=True)
    fit = fit_to(data, 'y ~ x1 + I(grade >= "mid")')
    assert_allclose(fit.params, fit_to(data.assign(up=data.firm % 3 > 0), "y ~ x1 + up").params.to_numpy())
    assert_allclose(fit.predict(data.astype({"grade": str})), fit.fittedvalues)
    with pytest.raises(fs.InputError, match="'grade' has values with no place"):
        fit.predict(data.assign(grade="top"))


@pytest.mark.parametrize(
    "term", ['I(job == "Nurse")', 'I(job.isin(["Nurse"]))', "I(job == wanted)", 'C(job, Treatment("Nurse"))']
)
def test_a_label_in_a_formula_finds_every_spelling(data, term):
    wanted = "Nurse"  # noqa: F841
    messy = data.assign(job=data.job.mask((data.job == "nurse") & (data.index % 4 == 0), "Nurse"))
    with pytest.warns(fs.FairstatsWarning, match="Nurse"):
        fit = fs.fair_ols(f"y ~ x1 + {term}", messy, sensitive="sex")
    clean = fs.fair_ols(f"y ~ x1 + {term}", data.replace("nurse", "Nurse"), sensitive="sex")
    assert_allclose(fit.params, clean.params)


def test_identifiers_too_long_for_floats(data):
    data["id"] = (data.firm + 10**17).where(data.index > 0)
    for options in ({"cluster": "id"}, {"formula": "y ~ x1 + C(id)"}):
        with pytest.raises(fs.InputError, match="too long to tell apart"):
            fit_to(data, **options)


@pytest.mark.parametrize("kind", [pd.SparseDtype(float, 0), "float16"])
def test_sparse_and_half_precision_columns(data, kind):
    assert_allclose(fit_to(data.astype({"claims": kind}), "y ~ claims").params, fit_to(data, "y ~ claims").params)


def test_new_rows_may_hold_flags_as_numbers_and_dates_as_text(data):
    data["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(data.firm, unit="D")
    fit = fit_to(data, "y ~ I(~hired * x1) + I(day > pd.Timestamp('2020-01-20'))")
    assert_allclose(fit.predict(data.astype({"hired": int, "day": str})), fit.fittedvalues)
    with pytest.raises(fs.InputError, match="'hired' held True or False"):
        fit.predict(data.assign(hired=2))


def test_two_numbers_stored_as_text_are_not_taken_for_labels(data):
    with pytest.raises(fs.InputError, match="'y'"):
        fit_to(data.assign(y=np.where(data.hired, "100", "20")))


def test_changing_a_borrowed_object_does_not_change_the_fit(data):
    rates = pd.Series({"clerk": 1.0, "nurse": 3.0, "smith": 2.0})
    fit = fs.fair_ols("y ~ x1 + I(job.map(rates))", data, sensitive="sex")
    before = fit.predict(data)
    rates["clerk"] = 9.0
    assert_allclose(fit.predict(data), before)


def test_one_exposure_for_all_new_rows(data):
    fit = fs.fair_glm("claims ~ x1 + x3", data, sensitive="sex", family="poisson", exposure="hours")
    assert_allclose(fit.predict(data, exposure=1), fit.predict(data) / data.hours)


def test_a_path_that_is_no_path(data):
    for call in (fit_to(data).save, fs.load):
        with pytest.raises(fs.InputError, match="must be a file's name"):
            call(None)


def _parquet(table, folder):
    pq.write_table(table, folder / "coded.parquet")
    return folder / "coded.parquet"


@pytest.mark.parametrize("codes", [pa.int8(), pa.uint8(), pa.uint32()], ids=str)
@pytest.mark.parametrize(
    "route",
    [
        lambda table, folder: table,
        lambda table, folder: table.to_pandas(types_mapper=pd.ArrowDtype),
        lambda table, folder: {name: table[name] for name in table.schema.names},
        lambda table, folder: {name: table[name].combine_chunks() for name in table.schema.names},
        _parquet,
    ],
    ids=["table", "pandas", "chunked arrays", "arrays", "parquet"],
)
def test_arrow_dictionaries_fit_as_their_text_whichever_label_comes_first(data, tmp_path, route, codes):
    plain = data.assign(y=np.where(data.hired, "yes", "no")).sort_values(["y", "job"], ascending=False)
    coded = {name: pa.array(plain[name].tolist()).dictionary_encode() for name in ("y", "job", "sex")}
    coded = {name: values.cast(pa.dictionary(codes, pa.string())) for name, values in coded.items()}
    source = route(pa.table({**coded, "x1": plain.x1.to_numpy(), "age": plain.age.to_numpy()}), tmp_path)
    expected, fit = fit_to(plain, "y ~ x1 + job"), fit_to(source, "y ~ x1 + job")
    assert fit.params.index.equals(expected.params.index)
    assert_allclose(fit.params, expected.params)
    assert_allclose(expected.predict(source), expected.fittedvalues)
