"""Columns that were stored in single precision are judged as they would be in double."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fairstats as fs

ROUNDED = ["start", "tenure", "age", "born", "year"]


def careers(n=1000):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"start": rng.uniform(20, 40, n).round(1), "tenure": rng.uniform(0, 25, n).round(1)})
    data = data.assign(age=data.start + data.tenure, sex=rng.choice(["f", "m"], n), x=rng.normal(size=n))
    data = data.assign(born=2020.3 - data.age, year=rng.uniform(2000, 2020, n), firm=rng.integers(40, size=n))
    return data.assign(y=0.01 * data.age + 0.1 * data.x + 0.1 * (data.sex == "m") + rng.normal(size=n) * 0.1)


def stored(data, *dtypes):
    for dtype in dtypes:
        data = data.astype(dict.fromkeys(ROUNDED, dtype))
    return data


@pytest.mark.parametrize("dtypes", [("float32",), ("float32", "float64"), ("Float32",)])
@pytest.mark.parametrize(
    ("right", "options", "aliased"),
    [
        ("start + tenure + age", {}, "age"),
        ("age + born", {"eps": 0.01}, "born"),
        ("center(age) + center(born)", {}, "center(born)"),
        ("start + tenure + age + I(start**2) + I(tenure**2) + I(age**2)", {}, "age"),
        ("x:start + x:tenure + x:age", {}, "x:age"),
        ("start + tenure + age | firm", {}, "age"),
        ("x + born", {"sensitive": "age", "blind": True}, "born"),
        ("x + start + tenure", {"sensitive": "age", "blind": False}, "tenure"),
        ("x + year", {"sensitive": "age + born", "blind": False, "eps": 0.01}, "born"),
    ],
)
def test_a_dependency_is_found_through_the_rounding(dtypes, right, options, aliased):
    options = {"sensitive": "sex", "eps": 1, **options}
    rounded = stored(careers(), *dtypes)
    with pytest.warns(fs.FairstatsWarning, match="Aliased"):
        fit = fs.fair_ols(f"y ~ {right}", rounded, **options)
    without = fs.fair_ols(f"y ~ {right}".replace(f" + {aliased}", ""), careers(), **without_column(options, aliased))
    assert fit.aliased == [aliased]
    assert_allclose(fit.predict(rounded), without.predict(careers()), atol=1e-5)


def without_column(options, name):
    return options | {"sensitive": options["sensitive"].replace(f" + {name}", "")}


def test_other_families_and_files_find_it_too(tmp_path):
    pytest.importorskip("pyarrow")
    stored(careers(), "float32").to_parquet(tmp_path / "careers.parquet")
    with pytest.warns(fs.FairstatsWarning, match="Aliased"):
        fit = fs.fair_glm("I(y > 0.5) ~ start + tenure + age", tmp_path / "careers.parquet", sensitive="sex", eps=1)
    assert fit.aliased == ["age"]
    with pytest.warns(fs.FairstatsWarning, match="cannot tell what to predict"):
        fit.predict(careers().assign(age=30.0))


@pytest.mark.parametrize(
    "right",
    [
        "year + I(year**2) + I(year**3)",
        "age + born + np.floor(10 * start)",
        "age + born + np.sqrt(age - start)",
        "bs(age, df=5) + born + I(born**4)",
    ],
)
def test_what_is_more_than_rounding_is_kept(right):
    data = careers()
    data["born"] += np.random.default_rng(0).normal(size=len(data)) * (0.01 if "**" not in right else 5)
    rounded = stored(data, "float32")
    fit = fs.fair_ols(f"y ~ {right}", rounded, sensitive="sex", eps=1)
    assert fit.aliased == []


def test_whole_numbers_are_exact():
    data = careers()
    data["code"] = (16_000_000 + data.firm % 3).astype("float32")
    fit = fs.fair_ols("y ~ code", data, sensitive="sex", eps=1)
    assert fit.params["code"] == pytest.approx(np.polyfit(data.firm % 3, data.y, 1)[0])


@pytest.mark.parametrize("right", ["start + tenure + age", "age + born + x", "start + tenure + age | firm"])
def test_pay_gaps_are_those_of_double_precision(right):
    data = careers().eval("pay = exp(10 + y)")
    with pytest.warns(fs.FairstatsWarning, match="Other controls determine"):
        single = fs.fair_gap(f"np.log(pay) ~ {right}", stored(data, "float32"), sensitive="sex")
    with pytest.warns(fs.FairstatsWarning, match="Other controls determine"):
        double = fs.fair_gap(f"np.log(pay) ~ {right}", data, sensitive="sex")
    assert_allclose(single.gaps[["coef", "se"]], double.gaps[["coef", "se"]], atol=1e-6)
    assert_allclose(single.decomposition["contribution"], double.decomposition["contribution"], atol=1e-5)


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        (["age", "born", "x"], {"sensitive": "sex", "eps": 1}),
        (["age", "born", "x"], {"sensitive": "sex", "eps": 1, "scale": True}),
        (["age", "year", "x"], {"sensitive": "born", "beta": np.inf}),
    ],
)
def test_rounding_is_no_component(columns, options):
    data = stored(careers(), "float32")[[*columns, options["sensitive"]]]
    with pytest.raises(fs.InputError, match="has rank 2"):
        fs.fair_pca(data, d=3, **options)
    assert fs.fair_pca(data, d=2, **options).loadings.shape == (3, 2)


def test_rounding_is_no_attribute_to_remove():
    options = {"formula": "year + x + y", "sensitive": "age + born", "d": 2}
    single, double = (fs.fair_pca(rows, **options) for rows in (stored(careers(), "float32"), careers()))
    assert_allclose(single.loadings, double.loadings, atol=1e-4)
