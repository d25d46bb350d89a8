import dask.dataframe as dd
import numpy as np
import pytest
from helpers import people, text
from sklearn.metrics import roc_auc_score

import fairstats as fs

HIRED = "hired ~ x1 + x2 + x3 + job"
DECISION = {"sensitive": "sex", "select": 0.4, "favourable": True}


@pytest.fixture(scope="module")
def data():
    return people(3000)


@pytest.fixture(scope="module", params=["linear", "boosted"])
def fit(request, data):
    if request.param == "linear":
        return fs.fair_glm(HIRED, data, blind=True, eps=1, **DECISION)
    return fs.fair_boost(HIRED, data, **DECISION)


def test_contributions_add_up_to_the_score(fit, data):
    new = people(200, seed=1).set_axis(range(500, 700))
    parts = fit.contributions(new)
    assert list(parts) == ["Intercept", "x1", "x2", "x3", "job"]
    assert parts.sum(axis=1).to_dict() == pytest.approx(fit.predict(new, which="linear").to_dict())
    assert parts["x1"].corr(new.x1) > 0.9 > -0.9 > parts["x3"].corr(new.x3)
    assert fit.contributions(dd.from_pandas(new, 2)).compute().to_numpy() == pytest.approx(parts.to_numpy())


def test_a_linear_contribution_is_the_coefficient_times_the_distance_from_the_mean(data):
    fit = fs.fair_glm(
        "claims ~ x1 + bs(x2, df=4)", data, sensitive="sex", family="poisson", exposure="hours", blind=False
    )
    parts = fit.contributions()
    assert parts["x1"].to_numpy() == pytest.approx(fit.params["x1"] * (data.x1 - data.x1.mean()))
    assert parts["(offset)"].to_numpy() == pytest.approx(np.log(data.hours))
    assert parts.sum(axis=1).to_numpy() == pytest.approx(np.log(fit.fittedvalues))
    assert fit.contributions(data[:2].assign(x1=[np.nan, 0])).isna().all(axis=1).tolist() == [True, False]


def test_reasons_are_the_worst_terms_against_the_typical_selected_row(fit, data):
    parts, chosen = fit.contributions(data).drop(columns="Intercept"), fit.decide(data)
    harm, reasons = parts[chosen].mean() - parts, fit.reasons(data, top=5)
    assert reasons[chosen].isna().all(axis=None)
    for row in data.index[~chosen][:50]:
        worst = harm.loc[row].sort_values(ascending=False)
        assert reasons.loc[row].dropna().tolist() == list(worst.index[worst > 0])


def test_reasons_without_a_decision_need_a_direction(data):
    fit = fs.fair_glm("hired ~ x1 + x3", data, sensitive="sex", blind=True, eps=1)
    new = {"x1": [-3.0], "x3": [-3.0]}
    assert fit.reasons(new, top=1, favourable=False).iloc[0, 0] == "x3"
    assert fit.reasons(new, top=1, favourable=True).iloc[0, 0] == "x1"
    with pytest.raises(fs.InputError, match="Pass favourable=False or favourable=True"):
        fit.reasons(new, top=1)
    with pytest.raises(fs.InputError, match="kernel"):
        fs.fair_ols("y ~ x1 + x2", data, sensitive="sex", kernel="rff").reasons(favourable="high")


def test_drivers_add_up_to_the_gap_and_find_the_proxy(fit, data):
    table = fit.drivers(data).loc["sex"].loc["f"]
    means = fit.predict(data, which="linear").groupby(data.sex).mean()
    assert (table["contribution"].sum(), table["share"].sum()) == pytest.approx((means["f"] - means["m"], 1))
    assert (table.index[0], table["reference"].iloc[0]) == ("x1", "m")
    assert table.loc["x1", "proxy_auc"] == pytest.approx(roc_auc_score(data.sex == "m", data.x1), abs=0.02)
    assert table["proxy_auc"].iloc[1:].tolist() == pytest.approx([0.5] * 3, abs=0.04)
    assert fit.drivers(reference={"sex": "f"})["contribution"].sum() == pytest.approx(means["m"] - means["f"])


def test_a_proxy_need_not_be_monotone_or_have_any_effect(data):
    data = data.assign(spread=np.random.default_rng(5).normal(size=3000) * np.where(data.sex == "m", 5, 1))
    table = fs.fair_ols("y ~ x3 + spread", data, sensitive="sex + age", blind=True, eps=1, weights="w").drivers(
        bins={"age": [40]}
    )
    assert table.xs("spread", level="term").loc["sex", "proxy_auc"].item() > 0.8
    assert len(table) == 4


def test_fits_paths_and_folds_show_the_auc(data):
    model, test = {"sensitive": "sex", "weights": "w"}, people(500, seed=1)
    fit = fs.fair_glm(HIRED, data, eps=0.01, **model)
    assert fit.auc == pytest.approx(roc_auc_score(data.hired, fit.fittedvalues, sample_weight=data.w))
    assert f"AUC: {fit.auc:.4f}" in text(fit)
    assert fs.fair_glm(HIRED, dd.from_pandas(data, 3), eps=0.01, **model).auc == pytest.approx(fit.auc)
    row = fs.fair_path(HIRED, data, family="binomial", eps=[0.01], test=test, **model).table.iloc[0]
    expected = fit.auc, roc_auc_score(test.hired, fit.predict(test), sample_weight=test.w)
    assert (row["auc"], row["test_auc"]) == pytest.approx(expected)
    cv = fs.fair_cv(HIRED, data, family="binomial", eps=[0.01], folds=data.index % 3, sensitive="sex")
    by_fold = [roc_auc_score(data.hired[at::3], cv.predictions[0.01][at::3]) for at in range(3)]
    assert cv.table["auc"].item() == pytest.approx(np.mean(by_fold))
    assert "chance of scoring higher" in text(fit.audit().summary(full=True))
    assert np.isnan(fs.fair_ols("y ~ x1", data, sensitive="sex").auc)
