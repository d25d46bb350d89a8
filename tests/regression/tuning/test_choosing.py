"""Choosing a bound by cross-validation: its paired cost, and `select`."""

import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from helpers import MODEL, people
from numpy.testing import assert_allclose

import fairstats as fs
from fairstats.model.cautions import Diluted
from fairstats.regression.tuning.cross_validation import _about_fits

DATA = people(600).assign(part=np.arange(600) % 4)
FOLDS = [(DATA[DATA.part != part], DATA[DATA.part == part]) for part in range(4)]
BY_SEX = {"formula": MODEL["formula"], "sensitive": "sex"}


@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"blind": False}, {"n_jobs": 1, "cluster": "part"}])
def test_the_cost_is_a_paired_difference_from_statsmodels(options):
    cv = fs.fair_cv(data=DATA, **MODEL, eps=[0], folds="part", **options)
    fair = []
    plain = []
    for train, test in FOLDS:
        is_weighted = "weights" in options
        peer = smf.wls(MODEL["formula"], train, weights=train.w if is_weighted else 1.0).fit()
        weights = test.w if is_weighted else None
        plain.append(np.average((test.y - peer.predict(test)) ** 2, weights=weights))
        fair.append(np.average((test.y - cv.predictions.loc[test.index, 0]) ** 2, weights=weights))
    fair_rmse = np.sqrt(np.mean(fair))
    plain_rmse = np.sqrt(np.mean(plain))
    paired = np.array(fair) / (2 * fair_rmse) - np.array(plain) / (2 * plain_rmse)
    assert_allclose(cv.folds["plain_rmse"], np.sqrt(plain))
    assert_allclose(cv.table.loc[0, ["cost", "cost_se"]], [fair_rmse - plain_rmse, paired.std(ddof=1) / 2])


def test_a_logits_cost_is_in_deviance():
    cv = fs.fair_cv("hired ~ x1 + x2", DATA, sensitive="sex", family="binomial", eps=[0, 1], folds="part")
    plain = []
    for train, test in FOLDS:
        chance = smf.logit("I(1 * hired) ~ x1 + x2", train).fit(disp=False).predict(test)
        plain.append(-2 * np.log(chance.where(test.hired, 1 - chance)).mean())
    differences = cv.folds.query("eps == 0")["mean_deviance"].to_numpy() - plain
    assert_allclose(cv.table.loc[0, ["cost", "cost_se"]], [differences.mean(), differences.std(ddof=1) / 2], 1e-5)


@pytest.mark.parametrize("options", [{}, {"ridge": 50}, {"ridge": [0, 100]}, {"formula": "y ~ x1 | firm"}])
def test_a_bound_that_the_plain_fit_meets_costs_nothing(options):
    table = fs.fair_cv(data=DATA, **MODEL | options, eps=[0, 1]).table
    assert table.loc[1, ["cost", "cost_se"]].tolist() == [0, 0]
    assert table.loc[0, "cost"] > 0


def test_pairing_shows_a_cost_that_the_luck_of_the_folds_hides():
    data = people(4000)
    data.loc[::400, "y"] += 30 * (-1.0) ** np.arange(10)
    cv = fs.fair_cv(data=data, **MODEL, eps=[0, 1])
    tightest = cv.table.iloc[0]
    assert 4 * tightest["cost_se"] < tightest["cost"] < 2 * tightest["rmse_se"]
    assert f"{tightest['cost']:.4f} (standard error {tightest['cost_se']:.4f})" in str(cv.summary())
    assert_allclose(cv.plot().lines[0].get_ydata(), cv.table["cost"])


@pytest.mark.parametrize(("target", "limit"), [("smd", 0.3), ("impact_ratio", 0.8), ("cod", 0.04)])
def test_select_refits_the_most_accurate_bound_that_meets_the_target(target, limit):
    cv = fs.fair_cv(data=DATA, **BY_SEX, eps=[0, 0.005, 0.02, 0.05, 1], weights="w", folds="part")
    meets = cv.table["cod"] <= limit
    if target != "cod":
        options = {"prediction": "held_out", "sensitive": "sex", "weights": "w", "favourable": "high"}
        audits = [fs.fair_audit(DATA.assign(held_out=cv.predictions[eps]), **options) for eps in cv.table["eps"]]
        by_smd = [audit.groups["smd"].abs().max() <= limit for audit in audits]
        by_ratio = [audit.groups["impact_ratio"].min() >= limit for audit in audits]
        meets = pd.Series(by_smd if target == "smd" else by_ratio)
    expected = cv.table.loc[cv.table.loc[meets, "rmse"].idxmin(), "eps"]
    chosen = cv.select(**{target: limit}, **({"favourable": "high"} if target == "impact_ratio" else {}))
    assert 0 < chosen.eps == expected < 1
    assert_allclose(chosen.params, fs.fair_ols(data=DATA, **BY_SEX, eps=expected, weights="w").params)


def test_a_fit_that_decides_is_judged_at_each_folds_cutoff():
    call = {**BY_SEX, "select": 0.3, "favourable": "high", "bounds": fs.ImpactRatio(0.7), "confidence": 0}
    cv = fs.fair_cv(data=DATA, **call, folds="part")
    favoured = pd.concat([fs.fair_ols(data=train, **call).decide(test) for train, test in FOLDS])
    rates = favoured.astype(float).groupby(DATA.sex).mean()
    ratio = rates.min() / rates.max()
    assert cv.select(impact_ratio=ratio - 1e-6).nobs == len(DATA)
    with pytest.raises(fs.InputError, match="meets the target"):
        cv.select(impact_ratio=ratio + 1e-6)


def test_select_keeps_the_tuning_and_the_counts():
    data = DATA.assign(people=1 + DATA.part % 2)
    cv = fs.fair_cv(data=data, **BY_SEX, eps=[0, 1], ridge=[1, 1e5], counts="people")
    expected = fs.fair_ols(data=data, **BY_SEX, eps=0, ridge=1, counts="people")
    assert_allclose(cv.select(smd=0.1).params, expected.params)


def test_select_for_several_classes():
    data = DATA.assign(grade=pd.qcut(DATA.y, 3, labels=["c", "b", "a"]).astype(str))
    cv = fs.fair_cv("grade ~ x1 + x2", data, sensitive="sex", family="multinomial", eps=[0, 1], folds=2)
    assert cv.select(smd=0.25, favourable="a").eps == 0


def test_what_select_refuses():
    cv = fs.fair_cv(data=DATA, **BY_SEX, eps=[0.5, 1])
    refused = {
        "a target": {},
        "favourable": {"impact_ratio": 0.8},
        "The best on it: smd": {"smd": 0.01},
        "does not take": {"cod": 1, "select": 0.5},
    }
    for message, options in refused.items():
        with pytest.raises(fs.InputError, match=message):
            cv.select(**options)
    unpickled = pickle.loads(pickle.dumps(cv))
    pd.testing.assert_frame_equal(unpickled.table, cv.table)
    with pytest.raises(fs.InputError, match="needs the rows"):
        unpickled.select(cod=1)


def test_every_folds_cautions_and_notes_are_kept_once():
    folds = [
        SimpleNamespace(cautions={0.1: Diluted(0.4)}, notes=["Small: a (12)."]),
        SimpleNamespace(cautions={0.0: Diluted(0.5), 0.1: Diluted(0.6)}, notes=["Small: a (13).", "Small: b (9)."]),
    ]
    caution, *notes = _about_fits(folds, "eps")
    assert caution.startswith("In some folds, at eps of 0.0, 0.1:")
    assert notes == ["In some folds: Small: a (12).", "In some folds: Small: b (9)."]
