"""Bounds through each door: bad arguments, streamed sources, saved files and reports."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from helpers import MODEL, people, text

import fairstats as fs

RATIO = {"bounds": fs.ImpactRatio(0.8, on="sex"), "select": 0.4, "favourable": "high"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"eps": {"sexx": 0.1}}, "Did you mean 'sex'"),
        ({"eps": {"sex": 2}}, "eps must"),
        ({"eps": {}}, "eps must map"),
        ({"signs": {"x11": "+"}}, "Did you mean 'x1'"),
        ({"signs": {"x1": "up"}}, "must be"),
        ({"signs": {"x1": "+"}, "kernel": "rff"}, "kernel"),
        ({"legitimate": "jobb"}, "Did you mean 'job'"),
        ({"legitimate": "sex"}, "sex"),
        ({"bounds": 0.8}, "such as fs.ImpactRatio"),
        ({"bounds": fs.ImpactRatio(0.8, on="sex")}, r"select=.*threshold=.*favourable="),
        ({**RATIO, "threshold": 0}, "select= cannot go with threshold="),
        ({**RATIO, "select": 70}, "select must"),
        ({**RATIO, "select": None, "threshold": 99}, "nobody"),
        ({**RATIO, "favourable": None}, "which end is the good one"),
        ({**RATIO, "favourable": "good"}, "favourable must"),
        ({**RATIO, "reference": {"sex": "mm"}}, "Did you mean 'm'"),
        ({**RATIO, "reference": {"sexx": "m"}}, "Did you mean 'sex'"),
        ({**RATIO, "legitimate": "job"}, "eps"),
        ({**RATIO, "criterion": "equalized_odds"}, "eps"),
        ({**RATIO, "method": "sdp"}, "semidefinite"),
        ({**RATIO, "bounds": fs.ImpactRatio(0.8, on="sexx")}, "Did you mean 'sex'"),
        ({**RATIO, "bounds": fs.ImpactRatio(0.8)}, r"I\(age >= 62\)"),
        ({**RATIO, "bounds": fs.ImpactRatio([0.7, 0.8], on="sex")}, "fair_path"),
        ({**RATIO, "bounds": fs.ImpactRatio(0.8, on="sex", intersections=True)}, "two recorded attributes"),
        ({**RATIO, "bounds": fs.RateGap(0.1, "true_positive", on="sex")}, "response of 0 and 1"),
        ({"favourable": "low"}, "makes no decision.*Pass select="),
        ({"reference": {"sex": "mm"}}, "Did you mean 'm'"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(fs.InputError, match=message):
        fs.fair_ols(data=people(), **MODEL, **options)


@pytest.mark.parametrize(
    "make",
    [
        lambda: fs.ImpactRatio(80),
        lambda: fs.MeanGap(-1),
        lambda: fs.RateGap(0.1, "tpr"),
        lambda: fs.ImpactRatio(np.nan),
    ],
)
def test_bad_bounds(make):
    with pytest.raises(fs.InputError, match="must"):
        make()


def streamed(data, kind, folder):
    if kind == "dask":
        return dd.from_pandas(data, npartitions=5)
    for part in range(3):
        data[part::3].to_parquet(folder / f"{part}.parquet")
    return folder


@pytest.mark.parametrize("kind", ["parquet", "dask"])
@pytest.mark.parametrize(
    ("response", "options"),
    [
        ("y", {"eps": {"sex": 0.01, "age": 0.02}, "legitimate": "job", "signs": {"x3": "+"}, "weights": "w"}),
        (
            "y",
            {
                "bounds": fs.MeanGap(0.1, on="sex"),
                "blind": True,
                "missing": "keep",
                "threshold": 0,
                "favourable": "high",
            },
        ),
        ("hired", {"eps": {"sex": 0.01, "age": 0.02}}),
    ],
)
def test_bounds_on_moments_stream(response, options, kind, tmp_path):
    data = people().sort_values("sex")  # so that some parts lack a group
    data = data.assign(sex=data.sex.mask(data.index % 4 == 0)) if "missing" in options else data
    whole, parts = (
        (fs.fair_ols if response == "y" else fs.fair_glm)(
            f"{response} ~ x1 + x2 + x3 + job", each, sensitive="sex + age", **options
        )
        for each in (data, streamed(data, kind, tmp_path))
    )
    pd.testing.assert_frame_equal(parts.bounds, whole.bounds)
    pd.testing.assert_series_equal(parts.bse, whole.bse)
    neutral = not options.get("blind")
    pd.testing.assert_series_equal(parts.predict(data, neutral=neutral), whole.predict(data, neutral=neutral))
    assert parts.audit().groups["mean"].tolist() == pytest.approx(
        whole.audit().groups["mean"].tolist(), rel=0.1, abs=0.1
    )


@pytest.mark.parametrize("kind", ["parquet", "dask"])
@pytest.mark.parametrize("options", [{"criterion": "individual"}, {**RATIO, "confidence": 0.9}])
def test_the_others_say_why_not(options, kind, tmp_path):
    with pytest.raises(fs.InputError, match=r"(no function of the moments|which resamples).*into a pandas frame"):
        fs.fair_ols(data=streamed(people(), kind, tmp_path), **MODEL, **options)


@pytest.mark.parametrize(
    "options",
    [
        {**RATIO, "favourable": True, "blind": True, "reference": {"sex": "m"}, "signs": {"x3": "+"}},
        {
            "bounds": [fs.RateGap(0.05, "true_positive", on="sex"), fs.MeanGap(0.2, on="sex")],
            "select": 0.5,
            "favourable": "high",
            "blind": False,
        },
        {"eps": {"sex": 0, "age": 0.02}, "legitimate": "firm", "threshold": 0.4, "favourable": False, "blind": False},
    ],
)
def test_a_saved_fit_is_whole(options, tmp_path):
    data, new = people(1000), people(300, seed=1)
    fit = fs.fair_glm("hired ~ x1 + x2 + x3", data, sensitive="sex + age", **options)
    loaded = fs.load(fit.save(tmp_path / "fit"))
    pd.testing.assert_frame_equal(loaded.bounds, fit.bounds)
    assert (loaded.cutoff, loaded.eps, text(loaded)) == (fit.cutoff, fit.eps, text(fit))
    assert loaded.decide(new.drop(columns="firm")).equals(fit.decide(new))
    assert loaded.audit(new).findings == fit.audit(new).findings
    page = loaded.report(tmp_path / "report.html", new).read_text("utf-8")
    assert "The decision is favourable where" in page
    assert "Bounds, on the training rows" in page


def test_a_row_without_a_prediction_gets_no_decision():
    data = people()
    decided = fs.fair_ols(data=data, **MODEL, **RATIO).decide(data[:3].assign(x1=[0, np.nan, 1]))
    assert decided.isna().tolist() == [False, True, False]
    with pytest.raises(fs.InputError, match="makes no decision"):
        fs.fair_ols(data=data, **MODEL).decide(data)


def test_a_reference_without_a_bound_is_the_audits():
    data = people()
    fit = fs.fair_ols(data=data, reference={"sex": "F"}, **MODEL)
    assert fit.audit().groups["reference"].tolist()[:2] == [True, False]
    assert fit.bse.to_numpy() == pytest.approx(fs.fair_ols(data=data, **MODEL).bse.to_numpy())
    with pytest.raises(fs.InputError, match="reference= cannot go with a cross-validation"):
        fs.fair_cv(data=data, reference={"sex": "f"}, **MODEL)
