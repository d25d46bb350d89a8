"""Ordinary data that breaks formula libraries."""

import numpy as np
import pandas as pd
import pytest
from helpers import fit_to, people, r_squared, text
from numpy.testing import assert_allclose

import fairstats as fs


@pytest.fixture
def data():
    return people(200)


@pytest.mark.parametrize(
    "term", ["center(x1)", "standardize(x1)", "bs(x1, df=4)", "cr(x1, df=3, constraints='center')", "I(x1 > 0)"]
)
def test_a_missing_value_is_dropped_before_state_is_learned(data, term):
    holed = data.copy()
    holed.loc[0, "x1"], holed.loc[1, ["x1", "y"]] = np.nan, (1e6, np.nan)
    assert_allclose(fit_to(holed, f"y ~ {term}").params, fit_to(data[2:], f"y ~ {term}").params)


@pytest.mark.parametrize(("labels", "one"), [((False, True), "True"), (("no", "Yes"), "'Yes'")])
def test_a_two_valued_response(data, labels, one):
    fit = fit_to(data.assign(y=[labels[hired] for hired in data.hired]))
    assert_allclose(fit.params, fit_to(data.assign(y=data.hired * 1.0)).params)
    assert f"y is 1 for {one}" in text(fit)


def test_unused_levels_are_pruned(data):
    changed = data.assign(job=pd.Categorical(data.job, ["actor", "clerk", "nurse", "pilot", "smith"]))
    changed.loc[0, ["job", "y"]] = "pilot", np.nan
    assert fit_to(changed).params.equals(fit_to(data[1:]).params)


def test_dates_and_numbers_under_c(data):
    dated = data.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(data.firm % 2, "D"), code=data.firm % 3 * 1.0)
    fit = fit_to(dated, "y ~ C(day) + C(code)")
    assert list(fit.params.index[1:4]) == ["C(day)[T.2020-01-02]", "C(code)[T.1]", "C(code)[T.2]"]
    assert_allclose(fit_to(dated, "y ~ I(day.dt.day) + C(code)").fittedvalues, fit.predict(dated.astype({"code": int})))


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
        ("y ~ bs(x1, df=2)", "cannot be computed"),
        ("y ~ x1 +", "term is missing"),
        ("y ~ (x1", "Cannot read"),
        ("y ~ my column", r'Q\("my column"\)'),
        ("y ~ x1 ~ x2", "more than one"),
        ("x1 + x2", "needs a response"),
        ("bs(y, df=4) ~ x2", "one column"),
        ("y:x1 ~ x2", "Cannot read"),
        ("(y ~ x2", "needs a response|Cannot read"),
        ("y ~ `x1", "not closed"),
        ("y ~ x1 + x1**2", r"adds nothing to x1. For arithmetic write I\(x1\*\*2\)"),
        ("y ~ x1*x1", r"write I\(x1\*\*2\)"),
        ("y ~ x1:x1", r"write I\(x1\*\*2\)"),
        ("y ~ x1:Q('x1')", r"write I\(x1\*\*2\)"),
        ("y ~ x2:np.log(w)**3", r"write I\(np.log\(w\)\*\*3\)"),
        ("y ~ x1*x2*x1", r"write I\(x1\*x2\*x1\)"),
        ("y ~ x1/100", r"write I\(x1/100\)"),
        ("y ~ 2*x1", r"write I\(2\*x1\)"),
        ("y ~ bs(x1, df=20000)", "limit of 10,000"),
        ("y ~ cr(x1, 20000)", "limit of 10,000"),
        ("y ~ bs(x1, degree=20000, df=None)", "limit of 10,000"),
        ("y ~ te(bs(x1, df=120), bs(x2, df=120))", "limit of 10,000"),
        ("y ~ (" + " + ".join(f"I(x1 > {at})" for at in range(20)) + ")**20", "too many terms"),
        ("y ~ " + "*".join(f"I(x1 > {at})" for at in range(20)), "too many terms"),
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


def test_new_rows_may_hold_flags_as_numbers_and_dates_as_text(data):
    data["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(data.firm, unit="D")
    fit = fit_to(data, "y ~ I(~hired * x1) + I(day > pd.Timestamp('2020-01-20'))")
    assert_allclose(fit.predict(data.astype({"hired": int, "day": str})), fit.fittedvalues)
    with pytest.raises(fs.InputError, match="'hired' held True or False"):
        fit.predict(data.assign(hired=2))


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
