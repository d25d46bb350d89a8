"""Paths, cross-validation and confidence under bounds on groups and on each attribute."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from helpers import MODEL, people, r_squared, text

import fairstats as fs

BLIND = {
    "formula": "y ~ x1 + x2 + x3 + job",
    "sensitive": "sex",
    "blind": True,
    "select": 0.4,
    "favourable": "high",
    "signs": "free",
    "confidence": 0,
}


def ratio(chosen, data):
    rates = chosen.groupby(data.sex).mean()
    return rates.min() / rates.max()


def test_a_path_over_limits_is_the_fits_at_each():
    data, test, limits = people(1500), people(1000, seed=1), [0.3, 0.7, 0.9]
    path = fs.fair_path(data=data, test=test, bounds=fs.ImpactRatio(limits), **BLIND)
    fits = [fs.fair_ols(data=data, bounds=fs.ImpactRatio(limit), **BLIND) for limit in limits]
    assert path.table["limit"].tolist() == limits
    assert path.table["binding"].tolist() == [False, True, True]
    assert (path.table["rmse"] ** 2).tolist() == pytest.approx([fit.mse for fit in fits])
    held_out = [ratio(fit.decide(test), test) for fit in fits]
    assert path.table["test_achieved"].tolist() == pytest.approx(held_out)
    assert path.audit()["impact_ratio"].tolist() == pytest.approx(held_out)
    assert path.select(impact_ratio=0.8, data=data).bounds["limit"].iloc[0] == 0.9
    assert "Varied Impact ratio" in text(path).replace(":", "")
    for kind in ("achieved", "impact_ratio", "coefficients"):
        assert path.plot(kind).lines
    plt.close("all")


def test_one_limit_gives_a_grid_from_no_bound_to_it():
    table = fs.fair_path(data=people(1500), bounds=fs.ImpactRatio(0.9), **BLIND).table
    assert (table["limit"].iloc[-1], table["binding"].iloc[0]) == (0.9, False)
    assert (table["achieved"] >= table["limit"]).all()


def test_a_path_over_one_attributes_eps_holds_the_other():
    data = people()
    path = fs.fair_path(data=data, eps={"sex": 0.01, "age": [0.001, 0.01]}, **MODEL)
    assert path.table["achieved"].tolist() == pytest.approx([0.001, 0.01])
    assert r_squared(path.at(0.005).fittedvalues, data.sex == "m") == pytest.approx(0.01)
    with pytest.raises(fs.InputError, match="Only one bound"):
        fs.fair_path(data=data, eps={"sex": [0.01, 0.1], "age": [0.001, 0.01]}, **MODEL)


def test_a_path_leaves_out_limits_that_cannot_be_met():
    with pytest.warns(fs.FairstatsWarning, match="No useful model was found at limit of 0.95"):
        path = fs.fair_path(data=people(1500), bounds=fs.ImpactRatio([0.2, 0.95]), **BLIND | {"formula": "y ~ x1"})
    assert path.table["limit"].tolist() == [0.2]


def test_cross_validation_decides_by_each_training_folds_cutoff():
    data = people(1500)
    folds = [(np.flatnonzero(data.index % 3 != fold), np.flatnonzero(data.index % 3 == fold)) for fold in range(3)]
    cv = fs.fair_cv(data=data, bounds=fs.ImpactRatio([0.7, 0.85]), folds=folds, **BLIND)
    expected = [
        ratio(fs.fair_ols(data=data.iloc[train], bounds=fs.ImpactRatio(0.85), **BLIND).decide(data.iloc[test]), data)
        for train, test in folds
    ]
    assert cv.folds.query("limit == 0.85")["achieved"].tolist() == pytest.approx(expected)
    assert cv.plot().get_xlabel() == "Impact ratio (held out)"
    plt.close("all")


def test_confidence_tightens_a_ratio_by_its_sampling_error():
    data = people(4000)
    fit = fs.fair_ols(data=data, bounds=fs.ImpactRatio(0.8), **BLIND | {"confidence": 0.95})
    rates = fit.decide(data).groupby(data.sex).agg(["mean", "size"])
    achieved, held = rates["mean"].min() / rates["mean"].max(), fit.bounds["training_limit"].iloc[0]
    error = achieved * np.sqrt(((1 - rates["mean"]) / (rates["mean"] * rates["size"])).sum())
    assert achieved >= held
    assert (held - 0.8) / error == pytest.approx(1.645, abs=0.4)
    assert "95% that all bounds hold in the population" in text(fit)


@pytest.mark.simulation
def test_confidence_covers_each_attributes_eps_and_a_mean_gap():
    population, failures = people(100_000, seed=99), []
    for seed in range(12):
        fit = fs.fair_ols(
            data=people(1500, seed),
            eps={"age": 0.02},
            bounds=fs.MeanGap(0.3, on="sex"),
            confidence=0.9,
            blind=False,
            **MODEL,
        )
        predicted = fit.predict(population)
        failures.append(
            predicted.corr(population.age) ** 2 > 0.02 or np.ptp(predicted.groupby(population.sex).mean()) > 0.3
        )
    assert sum(failures) <= 3  # without confidence, about nine fail


def test_a_sample_too_small_for_the_promise_says_so():
    with pytest.raises(fs.InputError, match="too small to promise"):
        fs.fair_ols(data=people(150), bounds=fs.ImpactRatio(0.9), **BLIND | {"confidence": 0.95})
