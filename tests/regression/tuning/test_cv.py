from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from helpers import MODEL, columns, people, r_squared
from numpy.testing import assert_allclose
from sklearn.model_selection import PredefinedSplit, RepeatedKFold, ShuffleSplit, StratifiedKFold, TimeSeriesSplit

import fairstats as fs
from fairstats.regression.tuning.fold_moments import FoldMoments


@pytest.fixture
def data():
    return people(300).assign(part=np.arange(300) % 4)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"blind": True, "ridge": 5, "method": "qcqp"},
        {"criterion": "equalized_odds", "weights": "w"},  # the plain fit meets this bound in some folds only
        {"criterion": "equalized_odds", "weights": "w", "blind": False},
        {"kernel": fs.Kernel("nystroem", on="predictors")},
        {"confidence": 0.6},
        {"family": "binomial"},
    ],
)
def test_against_a_loop_of_single_fits(data, options):
    family = "family" in options
    model = {
        "formula": f"{'hired' if family else 'y'} ~ bs(x1, df=4) + center(x3) + job",
        "sensitive": "sex + age",
        **options,
    }
    cv = fs.fair_cv(data=data, eps=[0.05, 1], folds="part", **model)
    errors, cods = [], []
    for part in range(4):
        train, test = data[data.part != part], data[data.part == part]
        predicted = (fs.fair_glm if family else fs.fair_ols)(data=train, eps=0.05, **model).predict(test)
        assert_allclose(cv.predictions.loc[test.index, 0.05], predicted, atol=1e-7)
        weights, given = test.w if "weights" in options else None, test.y if "criterion" in options else None
        if family:
            errors.append(-2 * np.log(predicted.where(test.hired, 1 - predicted)).mean())
            predicted = np.log(predicted / (1 - predicted))
        else:
            errors.append(np.average((predicted - test.y) ** 2, weights=weights))
        cods.append(r_squared(predicted, columns("sex + age", test), weights, given))
    expected = [statistic for values in (errors, cods) for statistic in (np.mean(values), np.std(values, ddof=1) / 2)]
    if not family:
        expected[:2] = expected[0] ** 0.5, expected[1] / (2 * expected[0] ** 0.5)
    assert_allclose(cv.table.iloc[0, 1:5].astype(float), expected, rtol=1e-6)


@pytest.mark.parametrize("refit", [False, True])
def test_tuning_uses_the_next_fold(data, refit):
    ridges, gammas = [0.1, 3, 100], [0.02, 1]
    cv = fs.fair_cv(data=data, eps=0.05, folds="part", kernel="rff", ridge=ridges, gamma=gammas, refit=refit, **MODEL)

    def fit(rows, ridge, gamma):
        return fs.fair_ols(data=rows, eps=0.05, ridge=ridge, kernel=fs.Kernel(gamma=gamma), **MODEL)

    test, validation, inner = data[data.part == 0], data[data.part == 1], data[data.part > 1]
    errors = {
        (ridge, gamma): ((fit(inner, ridge, gamma).predict(validation) - validation.y) ** 2).mean()
        for ridge in ridges
        for gamma in gammas
    }
    best = min(errors, key=errors.get)
    assert tuple(cv.folds.loc[0, ["ridge", "gamma"]]) == best
    assert_allclose(
        cv.predictions.loc[test.index, 0.05],
        fit(data[data.part > 0] if refit else inner, *best).predict(test),
        atol=1e-8,
    )


@pytest.mark.parametrize("from_moments", [True, False])
def test_the_test_fold_is_never_touched(data, from_moments, monkeypatch):
    monkeypatch.setattr("fairstats.regression.tuning.cross_validation.moments_suffice", lambda *_: from_moments)
    spoilt = data.assign(y=data.y.where(data.part > 0, 1e3 * data.x2**2))
    first, second = (
        fs.fair_cv(data=frame, folds="part", ridge=[0, 30, 300], **MODEL).predictions[data.part == 0]
        for frame in (data, spoilt)
    )
    assert first.equals(second)


def test_a_rare_level_does_not_end_the_run(data):
    data.loc[0, "job"], data["veteran"] = "pilot", data.index == 1
    with pytest.warns(fs.FairstatsWarning, match="2 test rows had a level|give no CoD") as caught:
        cv = fs.fair_cv("y ~ x1 + C(job, Treatment('pilot'))", data, sensitive="sex + veteran", ridge=[0, 1])
    assert len(caught) == 2
    assert cv.table[["rmse", "cod"]].notna().all(axis=None)
    assert cv.predictions.index[cv.predictions.isna().any(axis=1)].tolist() == [0, 1]


def test_a_fold_without_a_fit_is_reported(data):
    data.loc[:5, ["job", "hired"]] = "pilot", False
    data.loc[0, "hired"] = True
    with pytest.warns(fs.FairstatsWarning, match="Some folds gave no fit.*Separation"):
        cv = fs.fair_cv("hired ~ x1 + job", data, sensitive="sex", family="binomial", folds="part", eps=1)
    assert cv.table["folds"].item() == 3
    with pytest.raises(fs.SeparationError):
        fs.fair_cv("hired ~ x1 + job", data[1:], sensitive="sex", family="binomial", folds="part", eps=1)


def test_kinds_of_folds(data):
    def folds_of(**options):
        """With a constant model each fold predicts its own training mean, which tells the folds apart."""
        return fs.fair_cv("y ~ 1", data, sensitive="sex", eps=0, **options).predictions[0].round(12)

    assert (folds_of(groups="firm").groupby(data.firm).nunique() == 1).all()
    assert folds_of(cluster="firm").equals(folds_of(groups=data.firm))
    assert (pd.crosstab(folds_of(stratify="job"), data.job).apply(np.ptp) <= 1).all()
    assert folds_of(folds=TimeSeriesSplit(2)).isna().tolist() == [True] * 100 + [False] * 200
    data.loc[0, "y"] = np.nan
    given = folds_of(folds=[(np.arange(200), np.arange(200, 300))]).dropna()
    assert given.index.tolist() == list(range(200, 300))
    assert_allclose(given, data.y[:200].mean())


def test_repeats_seeds_and_jobs(data):
    cv = fs.fair_cv(data=data, eps=0.1, repeats=3, **MODEL)
    assert cv.folds.groupby("repeat")["rmse"].mean().nunique() == 3
    assert cv.table["rmse_se"].item() > 0.7 * cv.folds["rmse"].std() / 5**0.5
    pd.testing.assert_frame_equal(fs.fair_cv(data=data, eps=0.1, repeats=3, n_jobs=2, **MODEL).table, cv.table)
    assert not fs.fair_cv(data=data, eps=0.1, repeats=3, seed=1, **MODEL).table.equals(cv.table)


def test_fold_columns_are_not_predictors(data):
    narrow = data[["y", "x1", "sex", "part"]]
    dotted, named = (
        fs.fair_cv(formula, narrow, sensitive="sex", folds="part").table for formula in ("y ~ .", "y ~ x1")
    )
    assert dotted.equals(named)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "at least 2"),
        ({"folds": 301}, "folds cannot be made"),
        ({"folds": 2.5}, "folds must be a number"),
        ({"folds": [0] * 300}, "at least two"),
        ({"folds": [(np.arange(200), np.arange(150, 300))]}, "both training and test"),
        ({"folds": "part", "repeats": 2}, "only when folds is a number"),
        ({"folds": "part", "groups": "firm"}, "splits a group"),
        ({"gamma": 1}, "only with a kernel"),
        ({"eps": []}, "eps is empty"),
    ],
)
def test_bad_arguments(data, options, message):
    with pytest.raises(fs.InputError, match=message):
        fs.fair_cv(data=data, **MODEL, **options)


def test_tiny_folds_do_not_shrink_the_error_or_look_fair(data):
    data = data[:40]
    with pytest.warns(fs.FairstatsWarning, match="give no CoD"):
        table = fs.fair_cv("y ~ x1", data, sensitive="sex", eps=[1], folds=np.arange(40) // 2).folds
    assert table["cod"].isna().tolist() == (data.sex.groupby(np.arange(40) // 2).nunique() == 1).tolist()
    cv = fs.fair_cv("y ~ x1", data, sensitive="age", eps=[1], folds=np.arange(40) // 2)
    assert cv.table["rmse"].iloc[0] == pytest.approx(((cv.predictions[1] - data.y) ** 2).mean() ** 0.5)


def test_a_splitter_that_repeats_itself_does_not_shrink_the_standard_error(data):
    once = list(RepeatedKFold(n_splits=4, n_repeats=1, random_state=0).split(data))
    single, thrice = (fs.fair_cv(data=data, eps=[0.1], folds=folds, **MODEL) for folds in (once, once * 3))
    assert_allclose(thrice.table[["rmse", "rmse_se", "cod_se"]], single.table[["rmse", "rmse_se", "cod_se"]])


def test_a_predefined_split_counts_the_dropped_rows(data):
    data.loc[3, "x1"] = np.nan
    found, expected = (
        fs.fair_cv(data=data, eps=[0.1], folds=folds, **MODEL) for folds in (PredefinedSplit(data.part), "part")
    )
    assert_allclose(found.table["rmse"], expected.table["rmse"])


def test_what_a_splitter_lacks_is_said(data):
    with pytest.raises(fs.InputError, match="StratifiedKFold needs labels to balance"):
        fs.fair_cv(data=data, folds=StratifiedKFold(3), **MODEL)
    with pytest.raises(fs.InputError, match="ShuffleSplit would ignore stratify"):
        fs.fair_cv(data=data, folds=ShuffleSplit(3), stratify="job", **MODEL)
    with pytest.warns(fs.FairstatsWarning, match="no standard errors"):
        cv = fs.fair_cv(data=data, eps=0.1, folds=ShuffleSplit(3, test_size=0.3, random_state=0), **MODEL)
    assert cv.table["rmse_se"].isna().all()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"blind": False},
        {"weights": "w", "blind": True, "repeats": 2},
        {"criterion": "equalized_odds", "cluster": "firm"},
        {"ridge": [0, 30, 300]},
        {"formula": "hired ~ x1 * job + np.exp(x3)"},
    ],
)
def test_the_folds_moments_give_what_their_rows_give(options):
    model = {**MODEL, "data": people(900).assign(age=lambda frame: frame.age + 1e6), "eps": [0, 0.05, 1]} | options
    with patch.object(FoldMoments, "regression", autospec=True, side_effect=FoldMoments.regression) as summed:
        found = fs.fair_cv(**model)
    assert summed.called
    with patch("fairstats.regression.tuning.cross_validation.moments_suffice", return_value=False):
        expected = fs.fair_cv(**model)
    pd.testing.assert_frame_equal(found.folds, expected.folds, rtol=1e-7, atol=1e-9)
    pd.testing.assert_frame_equal(found.predictions, expected.predictions, rtol=1e-7, atol=1e-8)
