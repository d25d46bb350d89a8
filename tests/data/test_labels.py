"""Labels, codes and measurements that are not what they seem."""

import unicodedata

import numpy as np
import pandas as pd
import pytest
from helpers import people
from numpy.testing import assert_allclose

import fairstats as fs


def hiring():
    code = np.repeat(np.arange(1, 9), 100)
    return pd.DataFrame(
        {"code": code, "hired": np.arange(800) % 100 < np.where(code == 3, 40, 70), "x": np.arange(800) % 7}
    )


def test_group_codes_are_audited_by_value():
    groups = fs.fair_audit(hiring(), prediction="hired", sensitive="code", favourable=True).groups.loc["code"]
    assert list(groups.index) == list(range(1, 9))
    assert groups.loc[3, "impact_ratio"] == pytest.approx(4 / 7)


def test_a_fit_asks_whether_codes_are_groups_or_a_line():
    with pytest.raises(fs.InputError, match=r"8 whole numbers.*C\(code\).*I\(code\)"):
        fs.fair_ols("hired ~ x", hiring(), sensitive="code")
    assert len(fs.fair_ols("hired ~ x", hiring(), sensitive="I(code)", blind=False).params) == 3
    assert len(fs.fair_ols("hired ~ x", hiring(), sensitive="C(code)", blind=False).params) == 9


def test_measurements_held_as_a_category_are_named():
    data = people().round(1).astype({"x1": "category", "y": "category"})
    with pytest.warns(fs.FairstatsWarning, match="'x1' is a category whose .* labels are mostly numbers"):
        fs.fair_pca(data[["x1", "x2", "sex"]], sensitive="sex", d=1)
    with pytest.raises(fs.InputError, match="response 'y' is a category.*pd.to_numeric"):
        fs.fair_ols("y ~ x2", data, sensitive="sex")


def test_a_near_spelling_of_the_favourable_label_is_refused():
    data = pd.DataFrame(
        {"sex": list("ffffmmmm") * 20, "result": ["pass", "pass.", "fail", "fail", "pass", "pass", "fail", "fail"] * 20}
    )
    with pytest.warns(fs.FairstatsWarning, match="look alike"):
        with pytest.raises(fs.InputError, match="also holds 'pass.'"):
            fs.fair_audit(data, prediction="result", sensitive="sex", favourable="pass")
        audit = fs.fair_audit(data, prediction="result", sensitive="sex", favourable=["pass", "pass."])
    assert audit.groups["impact_ratio"].tolist() == [1, 1]
    assert "unfavourable when it is 'fail'" in audit.findings[0]


@pytest.mark.parametrize("other", [unicodedata.normalize("NFD", "café"), "ｃａｆé"])
def test_what_unicode_calls_the_same_is_one_level(other):
    data = people().replace("clerk", "café")
    mixed = data.assign(job=data.job.mask((data.job == "café") & (data.index % 4 == 0), other))
    plain = fs.fair_ols("y ~ x1", data, sensitive="job", blind=False)
    with pytest.warns(fs.FairstatsWarning, match="were merged"):
        assert_allclose(fs.fair_ols("y ~ x1", mixed, sensitive="job", blind=False).params, plain.params)
    with pytest.warns(fs.FairstatsWarning, match="were merged"):
        assert len(fs.fair_audit(mixed, prediction="y", sensitive="job").groups) == 3
    assert_allclose(plain.predict(mixed), plain.fittedvalues)


@pytest.mark.parametrize("other", ["nurse.", "nurse\u200b", "núrse"])
def test_a_stray_mark_is_pointed_out(other):
    data = people().assign(job=lambda data: data.job.mask(data.index < 20, other))
    with pytest.warns(fs.FairstatsWarning, match="look alike, but count as different"):
        fs.fair_ols("y ~ job", data, sensitive="sex")
    with pytest.warns(fs.FairstatsWarning, match="look alike, but count as different"):
        fs.fair_audit(data, prediction="y", sensitive="job")


def test_a_matrix_of_attributes_and_one_row_as_a_series():
    data = people()
    named = fs.fair_ols("y ~ x1 + job", data, sensitive="x2 + age", blind=False)
    unnamed = fs.fair_ols("y ~ x1 + job", data, sensitive=data[["x2", "age"]].to_numpy(), blind=False)
    assert_allclose(unnamed.params, named.params)
    assert named.predict(data.iloc[7]).to_dict() == pytest.approx({7: named.fittedvalues[7]})


@pytest.mark.parametrize("pair", [(1, 2), (-1, 1), (0.5, 7.0)])
def test_a_binomial_response_of_any_two_numbers(pair):
    data = people()
    fit = fs.fair_glm("hired ~ x1", data.assign(hired=np.where(data.hired, pair[1], pair[0])), sensitive="sex")
    assert_allclose(fit.params, fs.fair_glm("hired ~ x1", data, sensitive="sex").params)
