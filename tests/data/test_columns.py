"""Columns as people really hold them."""

import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import statsmodels.formula.api as smf
from helpers import fit_to, people, text
from numpy.testing import assert_allclose

import fairstats as fs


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


def test_identifiers_too_long_for_floats(data):
    data["id"] = (data.firm + 10**17).where(data.index > 0)
    for options in ({"cluster": "id"}, {"formula": "y ~ x1 + C(id)"}):
        with pytest.raises(fs.InputError, match="too long to tell apart"):
            fit_to(data, **options)


@pytest.mark.parametrize("kind", [pd.SparseDtype(float, 0), "float16"])
def test_sparse_and_half_precision_columns(data, kind):
    assert_allclose(fit_to(data.astype({"claims": kind}), "y ~ claims").params, fit_to(data, "y ~ claims").params)


def test_two_numbers_stored_as_text_are_not_taken_for_labels(data):
    with pytest.raises(fs.InputError, match="'y'"):
        fit_to(data.assign(y=np.where(data.hired, "100", "20")))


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


def test_a_column_named_like_an_argument_is_the_datas_own(data):
    odd = data.rename(columns={"x1": "weights=", "x2": "weights"})
    fit = fit_to(odd, 'y ~ Q("weights=") + weights', weights=data.w)
    assert_allclose(fit.params, fit_to(data, "y ~ x1 + x2", weights="w").params)
    assert "Weights: given as values" in text(fit)
