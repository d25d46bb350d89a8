import json
import pickle
import sys
import zipfile
from io import BytesIO

import dask.dataframe as dd
import lightgbm
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from helpers import people, text
from sklearn import metrics

import fairstats as fs
from fairstats.boost.forest import Forest, read_trees
from fairstats.saving import archive

HIRED = "hired ~ x1 + x2 + x3 + job"
DECISION = {"sensitive": "sex", "select": 0.4, "favourable": True}


def ratio(chosen, data):
    rates = chosen.groupby(data.sex).mean()
    return rates.min() / rates.max()


@pytest.fixture(scope="module")
def train():
    return people(6000)


@pytest.fixture(scope="module")
def test():
    return people(30_000, seed=1)


@pytest.fixture(scope="module")
def fit(train):
    return fs.fair_boost(HIRED, train, bounds=fs.ImpactRatio(0.8), **DECISION)


def test_the_bound_holds_on_new_rows_at_about_the_least_cost(fit, train, test):
    chosen = fit.decide(test.drop(columns="sex"))
    assert fit.decide(train).mean() == 0.4
    assert fit.bounds["unbounded"].min() < 0.65 < 0.8 <= fit.bounds["achieved"].min()
    assert ratio(chosen, test) == pytest.approx(0.8, abs=0.05)
    # The truth is linear here, so a linear model at the same ratio, fitted to these very rows, is the best there is.
    same_ratio = fs.ImpactRatio(ratio(chosen, test))
    best = fs.fair_glm(HIRED, test, blind=True, bounds=same_ratio, confidence=0, signs="free", **DECISION).decide()
    assert test.hired[chosen].mean() > test.hired[best].mean() - 0.015


def test_predictions_are_calibrated(fit, test):
    predicted = fit.predict(test)
    by_fifth = pd.DataFrame({"p": predicted, "y": test.hired}).groupby(pd.qcut(predicted, 5), observed=True).mean()
    assert by_fifth["p"].tolist() == pytest.approx(by_fifth["y"].tolist(), abs=0.035)


def test_its_figures_out_of_fold_do_not_flatter_it(fit, train, test):
    assert (
        0.7
        < fit.auc
        < metrics.roc_auc_score(test.hired, fit.predict(test))
        < metrics.roc_auc_score(train.hired, fit.fittedvalues)
    )


def test_it_is_deterministic_whatever_the_threads(fit, train):
    again = fs.fair_boost(HIRED, train, bounds=fs.ImpactRatio(0.8), params={"n_jobs": 1}, **DECISION)
    assert again.predict(train).equals(fit.predict(train))
    assert (
        not fs.fair_boost(HIRED, train, seed=1, **DECISION)
        .predict()
        .equals(fs.fair_boost(HIRED, train, **DECISION).predict())
    )


def test_a_forest_predicts_and_explains_as_lightgbm_does():
    rng = np.random.default_rng(0)
    x = np.c_[rng.normal(size=(2000, 2)), rng.integers(70, size=2000)]
    x[:200, 0] = np.nan
    rows = lightgbm.Dataset(x, np.nan_to_num(x[:, 0], nan=2) * x[:, 1] + x[:, 2] % 3, categorical_feature=[2])
    booster = lightgbm.train({"verbosity": -1, "min_data_per_group": 5}, rows, 20)
    forest = Forest.of(list(read_trees(booster.model_to_string())), np.ones(20))
    forest.check(np.array([0, 0, 70]))
    assert forest.predict(x) == pytest.approx(booster.predict(x), abs=1e-12)
    assert forest.shapley(x[:300]) == pytest.approx(booster.predict(x[:300], pred_contrib=True), abs=1e-12)


@pytest.mark.parametrize(
    ("family", "response", "power"),
    [("gaussian", "I(1e6 * y)", 0), ("gaussian", "I(1e-9 * y)", 0), ("poisson", "claims", 1),
     ("gamma", "np.exp(y / 2)", 2), ("tweedie", "I(1000 * claims * w)", 1.5),
     (sm.families.Tweedie(var_power=1.2), "I(claims * w)", 1.2)],
)  # fmt: skip
def test_each_family_predicts_as_well_as_lightgbm(family, response, power, train, test):
    y, new = (
        np.asarray(eval(response, {"np": np, "I": np.asarray}, dict(each.items())), float) for each in (train, test)
    )
    fit, columns = (
        fs.fair_boost(f"{response} ~ x1 + x2 + x3", train, sensitive="sex", family=family),
        ["x1", "x2", "x3"],
    )
    settings = {
        "objective": {0: "l2", 1: "poisson", 2: "gamma"}.get(power, "tweedie"),
        "num_leaves": 8,
        "verbosity": -1,
    }
    peer = lightgbm.train(settings, lightgbm.Dataset(train[columns], y / y.std()), 60).predict(test[columns]) * y.std()
    ours, theirs = (metrics.mean_tweedie_deviance(new, each, power=power) for each in (fit.predict(test), peer))
    assert ours < 1.01 * theirs
    assert fit.deviance / fit.nobs == pytest.approx(ours, rel=0.1)
    assert fit.null_deviance / fit.nobs == pytest.approx(
        metrics.mean_tweedie_deviance(y, 0 * y + y.mean(), power=power)
    )


@pytest.mark.parametrize(("family", "response"), [("gaussian", "y"), ("poisson", "claims")])
@pytest.mark.parametrize("blind", [True, False])
def test_a_mean_gap(family, response, blind, train, test):
    options = {"exposure": "hours"} if family == "poisson" else {}
    fit = fs.fair_boost(
        f"{response} ~ x1 + x2 + x3",
        train,
        sensitive="sex",
        family=family,
        blind=blind,
        bounds=fs.MeanGap(0.1),
        **options,
    )
    assert fit.bounds["achieved"].max() <= 0.1
    predicted = fit.predict(test.assign(hours=1))
    error = 2 * predicted.std() / np.sqrt(len(train))  # of the gap in the training rows
    assert np.ptp(predicted.groupby(test.sex).mean()) == pytest.approx(0.1, abs=2.5 * error)
    assert "not recalibrated" in text(fit)


@pytest.mark.filterwarnings("ignore:The bounds are met in part by favouring")
def test_a_rate_gap_at_a_threshold(train, test):
    bound = fs.RateGap(0.08, "true_positive")
    fit, hired = (
        fs.fair_boost(HIRED, train, sensitive="sex", bounds=bound, threshold=0.5, favourable=True),
        test[test.hired],
    )
    assert fit.decide(test).tolist() == (fit.predict(test) > 0.5).tolist()
    assert np.ptp(fit.decide(hired).groupby(hired.sex).mean()) == pytest.approx(0.08, abs=0.04)


def test_signs_make_the_score_monotone(train):
    fit = fs.fair_boost(HIRED, train, bounds=fs.ImpactRatio(0.8), signs={"x1": "+", "x3": "-"}, **DECISION)
    assert ratio(fit.decide(new := people(30_000, seed=1)), new) == pytest.approx(0.8, abs=0.05)  # x1 is the proxy
    for name, sign in (("x1", 1), ("x3", -1)):
        scores = np.array([fit.predict(train[:100].assign(**{name: value})) for value in np.linspace(-3, 3, 25)])
        assert (sign * np.diff(scores, axis=0) >= 0).all()


def test_it_starts_from_an_offset_and_bounds_the_whole(train, test):
    incumbent = fs.fair_glm(HIRED, train, sensitive="sex", blind=True, eps=1)
    train, test = (each.assign(old=incumbent.predict(each, which="linear")) for each in (train, test))
    fit = fs.fair_boost("hired ~ x1 + x2", train, offset="old", bounds=fs.ImpactRatio(0.8), **DECISION)
    assert ratio(fit.decide(test), test) == pytest.approx(0.8, abs=0.05)
    assert fit.predict(test).corr(test.x3) < -0.4  # which only the offset knows of
    assert fit.contributions(test[:50]).sum(axis=1).tolist() == pytest.approx(
        fit.predict(test[:50], which="linear").tolist()
    )


def test_categories_and_missing_values_are_learned(tmp_path):
    data = people(3000)
    code = np.random.default_rng(1).integers(40, size=3000)
    data = data.assign(
        shop=[f"s{each}" for each in code], y=code % 2 + 2.0 * (data.index % 5 == 0) + 3.0 * (data.index % 7 == 0)
    )
    data = data.assign(
        x1=data.x1.mask(data.index % 5 == 0),
        job=data.job.mask(data.index % 7 == 0),
        sex=data.sex.mask(data.index < 900),
    )
    fit = fs.fair_boost("y ~ center(x1) + shop + job + x2 + x1:job", data, sensitive="sex", family="gaussian")
    loaded = fs.load(fit.save(tmp_path / "fit"))
    assert (fit.nobs, loaded.audit(data[::-1]).training, loaded.audit(data[1:]).training) == (3000, True, False)
    assert (loaded.predict(data).round() == data.y).all()
    with pytest.warns(fs.FairstatsWarning, match="'x2' was never missing in training"):
        assert fit.predict(data[:5].assign(x2=np.nan)).notna().all()
    with pytest.raises(fs.InputError, match="did not see"):
        fit.predict(data.assign(shop="new"))
    assert fit.predict(data[:2].assign(shop=["new", "s1"]), unseen="nan").isna().tolist() == [True, False]
    assert fs.fair_boost("y ~ x1 + shop", data, sensitive="sex", family="gaussian", missing="drop").nobs == 1680


def test_weights_choose_whom_the_model_is_for(train):
    data = train.assign(y=np.where(train.index % 2, train.x1, -train.x1), w=np.where(train.index % 2, 9.0, 1.0) / 7)
    fit = fs.fair_boost("y ~ x1", data, sensitive="sex", family="gaussian", weights="w")
    assert np.polyfit(data.x1, fit.predict(data), 1)[0] == pytest.approx(0.8, abs=0.03)


def test_a_cluster_stays_in_one_fold():
    data = people(300).assign(person=np.arange(300))
    repeated, formula = data.loc[data.index.repeat(20)], "hired ~ x1 + x2 + x3"
    leaky, sound = (
        fs.fair_boost(formula, repeated, sensitive="sex", cluster=each, params={"n_estimators": 60}).auc
        for each in (None, "person")
    )
    assert sound < 0.8 < 0.95 < leaky


def test_confidence_tightens_the_limit(train, test):
    fit = fs.fair_boost(HIRED, train, bounds=fs.ImpactRatio(0.75), confidence=0.95, **DECISION)
    assert 0.78 < fit.bounds["training_limit"].min() < 0.84
    assert ratio(fit.decide(test), test) > 0.75


def test_a_model_that_reads_the_attribute_says_so_and_can_be_neutral(train):
    fit = fs.fair_boost(HIRED, train, blind=False, **DECISION)
    share, new = (train.sex == "m").mean(), train[:20]
    expected = share * fit.predict(new.assign(sex="m")) + (1 - share) * fit.predict(new.assign(sex="f"))
    assert fit.predict(new.drop(columns="sex"), neutral=True).tolist() == pytest.approx(expected.tolist())
    assert any("differ only in sex" in line for line in fit.audit().findings)
    assert fit.bounds.empty


def test_a_saved_model_is_whole(fit, test, tmp_path):
    new = test[:1000]
    for loaded in (fs.load(fit.save(tmp_path / "fit")), pickle.loads(pickle.dumps(fit))):
        assert loaded.predict(new).equals(fit.predict(new))
        assert loaded.reasons(new[:50]).equals(fit.reasons(new[:50]))
        assert text(loaded) == text(fit)
        assert "Beside plain boosting" in loaded.report(tmp_path / "report.html", new).read_text("utf-8")
    assert fit.predict(dd.from_pandas(new, 3)).compute().equals(fit.predict(new))


@pytest.mark.parametrize(
    ("key", "value"), [("left", 0), ("right", 99), ("feature", 7), ("leaves", 3), ("categories", 9), ("value", np.nan)]
)
def test_trees_that_are_not_sound_never_reach_lightgbm(fit, key, value, tmp_path):
    with zipfile.ZipFile(fit.save(tmp_path / "fit")) as saved:
        members = {name: saved.read(name) for name in saved.namelist()}
    name, buffer = json.loads(members["model.json"])["model"]["predictor"][key]["file"], BytesIO()
    (array := np.load(BytesIO(members[name])))[0] = value
    np.save(buffer, array)
    (tmp_path / "fit").write_bytes(archive.pack({**members, name: buffer.getvalue()}))
    with pytest.raises(fs.FileFormatError, match="damaged"):
        fs.load(tmp_path / "fit")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"params": {"num_leafs": 4}}, "Did you mean 'num_leaves'"),
        ({"params": {"objective": "binary"}}, "family="),
        ({"params": {"learning_rate": -1}}, "learning_rate must"),
        ({"params": {"eta": 0.1, "learning_rate": 0.1}}, "twice"),
        ({"signs": {"job": "+"}}, "one number or for two levels"),
        ({"signs": {"x11": "+"}}, "Did you mean 'x1'"),
        ({"confidence": 0.95}, "trees that have no bound"),
        ({"family": "gamma"}, "above zero"),
        ({"bounds": fs.CustomBound(0, max)}, "A custom bound cannot go with trees"),
        ({"bounds": fs.ImpactRatio(0.8), "select": None, "favourable": None}, "makes no decision. Pass select="),
        ({"data": people(50)}, "at least 100 rows"),
        ({"formula": "hired ~ nothing"}, "no better than a constant"),
        ({"formula": "hired ~ male", "bounds": fs.ImpactRatio(0.8)}, "No model was found"),
        ({"data": dd.from_pandas(people(), 2)}, r"400 rows would take about 0.2 MB"),
    ],
)
def test_bad_input(options, message):
    data = people(1000).assign(nothing=1.0, male=lambda frame: (frame.sex == "m") * 1.0)
    with pytest.raises(fs.InputError, match=message):
        fs.fair_boost(**{"formula": HIRED, "data": data, **DECISION, **options})


def test_without_the_extra(monkeypatch, fit, tmp_path):
    path = fit.save(tmp_path / "fit")
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    for call in (lambda: fs.fair_boost(HIRED, people(), **DECISION), lambda: fs.load(path).predict(people())):
        with pytest.raises(fs.MissingExtraError, match=r"fairstats\[boost\]"):
            call()


@pytest.mark.parametrize("bounds", [None, fs.MeanGap(0.3)])
def test_prices_add_up_to_the_claims(bounds, train):
    data = train.assign(cost=train.claims * train.w / train.hours)  # short policies cost more, as real ones do
    fit = fs.fair_boost("cost ~ x1 + x2 + x3", data, sensitive="sex", family="tweedie", exposure="hours", bounds=bounds)
    assert fit.fittedvalues.sum() == pytest.approx(data.cost.sum(), rel=0.01)
