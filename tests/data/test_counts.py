"""`counts=` gives what the repeated rows give."""

import numpy as np
import pandas as pd
import pytest
from helpers import MODEL, people
from numpy.testing import assert_allclose

import fairstats as fs
from fairstats.sklearn import FairRegressor

ADMISSIONS = pd.DataFrame({"sex": list("mmff"), "admitted": [1, 0, 1, 0], "n": [1198, 1493, 557, 1278]})


@pytest.fixture
def table():
    return people(200).assign(n=np.random.default_rng(0).integers(0, 5, 200))


@pytest.fixture
def rows(table):
    return table.loc[table.index.repeat(table.n)]


def test_berkeleys_admissions():
    audit = fs.fair_audit(ADMISSIONS, prediction="admitted", favourable=1, sensitive="sex", counts="n")
    found = audit.groups.loc[("sex", "f"), ["n", "impact_ratio", "impact_ratio_low", "impact_ratio_high"]]
    assert found.astype(float).round(2).tolist() == [1835, 0.68, 0.63, 0.74]


def test_weights_that_look_like_counts_say_how_they_were_read():
    with pytest.warns(fs.FairstatsWarning, match="rest on 4 rows, not on 4,526.*counts="):
        audit = fs.fair_audit(ADMISSIONS, prediction="admitted", favourable=1, sensitive="sex", weights="n")
    assert any("read as sampling weights" in line for line in audit.findings)


@pytest.mark.parametrize(
    "options",
    [{}, {"weights": "w"}, {"cluster": "firm"}, {"ridge": 20}, {"cov_type": "HC3"}, {"confidence": 0.8}],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:.*dilutes the CoD")  # at the spline's ends
@pytest.mark.parametrize(("function", "response"), [(fs.fair_ols, "y"), (fs.fair_glm, "hired")])
def test_regressions(table, rows, function, response, options):
    model = {"formula": f"{response} ~ bs(x1, df=4) + standardize(x2) + job", "sensitive": "sex + age", **options}
    model["blind"] = False
    found, expected = function(data=table, counts="n", **model), function(data=rows, **model)
    assert found.nobs == expected.nobs
    assert_allclose(found.conf_int(), expected.conf_int(), rtol=1e-6)
    numbers = expected.audit(favourable="high").groups.select_dtypes("number")
    assert_allclose(found.audit(favourable="high").groups[numbers.columns], numbers, rtol=1e-5, atol=1e-9)


def test_paths_folds_reductions_and_estimators(table, rows):
    for function in (fs.fair_path, fs.fair_cv):
        found, expected = (
            function(data=each, counts=n, blind=False, **MODEL).table for each, n in ((table, "n"), (rows, None))
        )
        pd.testing.assert_frame_equal(found, expected, atol=1e-9)
    model = {"formula": "x1 + x2 + x3", "sensitive": "sex", "d": 2, "beta": 0.01}
    assert_allclose(fs.fair_pca(table, counts="n", **model).loadings, fs.fair_pca(rows, **model).loadings)
    counted = FairRegressor("sex", ridge=5).fit(table[["x1", "sex"]], table.y, counts=table.n).result_
    assert_allclose(counted.bse, fs.fair_ols("y ~ x1", rows, sensitive="sex", ridge=5).bse)


@pytest.mark.parametrize("wrong", [-1, 1.5])
def test_counts_are_whole_numbers(table, wrong):
    with pytest.raises(fs.InputError, match="must be whole numbers.*weights="):
        fs.fair_ols(data=table.assign(n=wrong), counts="n", **MODEL)
