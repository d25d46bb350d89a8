"""Bounds on groups' decisions and mean predictions. Each figure is counted again from the predictions."""

import numpy as np
import pandas as pd
import pytest
from helpers import MODEL, best_of_many_starts, columns, people, text

import fairstats as fs

HIRED = "hired ~ x1 + x2 + x3 + job"
# Limits on the training rows, and no bound but those that are given.
AS_ASKED = {"confidence": 0, "signs": "free"}


def staff(n=2000, seed=0):
    data = people(n, seed)
    race = np.random.default_rng(seed + 1).choice(["a", "b", "c"], n, p=[0.5, 0.3, 0.2])
    return data.assign(race=race, x2=data.x2 - 0.6 * (race == "c"), x4=data.w + 0.5 * (race == "b"))


def means(values, groups, weights=None):
    weights = pd.Series(1.0, values.index) if weights is None else weights
    return (values * weights).groupby(groups).sum() / weights.groupby(groups).sum()


def hire(data, bounds, formula=HIRED, sensitive="sex", **options):
    options = {"select": None if "threshold" in options else 0.4, "favourable": True, "blind": True, **options}
    return fs.fair_glm(formula, data, sensitive=sensitive, bounds=bounds, **AS_ASKED | options)


@pytest.mark.parametrize("seed", range(8))
def test_the_counted_ratio_meets_the_limit_at_the_share_asked_for(seed):
    rng, data = np.random.default_rng(seed), staff(1500, seed)
    limit, select, weights = rng.uniform(0.7, 0.9), rng.uniform(0.25, 0.6), data.w if seed % 2 else None
    function, response = (fs.fair_ols, "y") if seed % 4 > 1 else (fs.fair_glm, "hired")
    fit = function(
        f"{response} ~ x1 + x2 + x3 + x4 + job", data, sensitive="sex + race", bounds=fs.ImpactRatio(limit),
        select=select, favourable="low" if seed > 3 else "high", blind=seed % 3 > 0, weights=weights, **AS_ASKED,
    )  # fmt: skip
    chosen = fit.decide(data)
    assert chosen.equals(
        (fit.predict(data) < fit.cutoff if seed > 3 else fit.predict(data) > fit.cutoff).rename("decision")
    )
    assert np.average(chosen, weights=weights) == pytest.approx(select, abs=0.002)
    for name in ("sex", "race"):
        rates = means(chosen, data[name], weights)
        assert fit.bounds.loc[("Impact ratio", name), "achieved"].to_dict() == pytest.approx(
            (rates / rates.max()).to_dict()
        )
    assert limit <= fit.bounds["achieved"].min() < limit + 0.02
    assert not fit.certificate.is_global


def test_it_is_as_good_as_the_best_direction_on_a_grid():
    data = people(3000)
    options = {"bounds": fs.ImpactRatio(0.8), "select": 0.4, "favourable": "high", **AS_ASKED}
    fit = fs.fair_ols("y ~ x1 + x3", data, sensitive="sex", blind=True, **options)
    errors = []
    for angle in np.linspace(0, 2 * np.pi, 1500):
        score = np.cos(angle) * data.x1 + np.sin(angle) * data.x3
        chosen = (score > score.quantile(0.6)).to_numpy()
        rates = chosen[data.sex == "f"].mean(), chosen[data.sex == "m"].mean()
        if min(rates) >= 0.8 * max(rates) and score.corr(data.y) > 0:
            errors.append(data.y.var(ddof=0) * (1 - score.corr(data.y) ** 2))
    assert fit.mse < 1.005 * min(errors)


@pytest.mark.parametrize("favourable", [True, False])
@pytest.mark.parametrize("rate", ["selection", "true_positive", "false_positive"])
def test_rate_gaps(rate, favourable):
    data = people(2000)
    fit = hire(data, fs.RateGap(0.03, rate), favourable=favourable)
    among = data if rate == "selection" else data[(data.hired == favourable) == (rate == "true_positive")]
    gap = np.ptp(means(fit.decide(among), among.sex))
    assert 0.02 < gap <= 0.03
    assert fit.bounds["achieved"].max() == pytest.approx(gap)


def test_a_reference_is_the_only_group_compared_with():
    data = staff()
    fit = hire(data, fs.ImpactRatio(0.9), HIRED + " + x4", "race", reference={"race": "a"})
    rates = means(fit.decide(data), data.race)
    assert fit.bounds["achieved"].tolist() == pytest.approx((rates[["b", "c"]] / rates["a"]).tolist())
    assert set(fit.bounds["reference"]) == {"a"}
    assert fit.audit().groups["impact_ratio"].tolist() == pytest.approx((rates / rates["a"]).tolist())


def test_intersections():
    data = staff(4000)
    fit = hire(data, fs.ImpactRatio(0.75, intersections=True), sensitive="sex + race")
    rates = means(fit.decide(data), [data.sex, data.race])
    assert 0.75 <= rates.min() / rates.max() < 0.77
    assert fit.bounds.loc[("Impact ratio", "sex:race"), "achieved"].tolist() == pytest.approx(list(rates / rates.max()))


def test_small_groups_are_named():
    data = staff()
    data.loc[:14, "race"] = "rare"
    with pytest.warns(fs.FairstatsWarning, match=r"Too small to bound.*race: rare \(15\)"):
        fit = hire(data, fs.ImpactRatio(0.8), sensitive="race")
    assert "rare" not in fit.bounds.index.get_level_values("group")
    assert "rare (15)" in text(fit)


def test_extreme_rows_cannot_absorb_a_bound():
    data = people(3000)
    data["wild"] = 0.0
    data.loc[data.index[(data.sex == "f") & data.hired][:3], "wild"] = 1e4
    options = {"bounds": fs.ImpactRatio(0.9), "select": 0.4, "favourable": "high", **AS_ASKED}
    fit = fs.fair_ols("y ~ x1 + x2 + x3 + wild", data, sensitive="sex", blind=True, **options)
    rates = means(fit.decide(data), data.sex)
    assert rates["f"] / rates["m"] >= 0.9


def test_a_threshold_warns_when_the_bound_is_met_by_favouring_more():
    data = people(2000)
    with pytest.warns(fs.FairstatsWarning, match="To hold the share fixed, use select="):
        fit = hire(data, fs.ImpactRatio(0.9), threshold=0.35)
    rates = means(fit.predict(data) > 0.35, data.sex)
    assert (fit.cutoff, rates["f"] / rates["m"] >= 0.9) == (0.35, True)


def test_a_bound_on_decisions_includes_the_offset_and_not_the_exposure():
    data = people(2000).assign(old=lambda frame: 0.1 * (frame.sex == "m"))
    fit = hire(
        data,
        fs.ImpactRatio(0.8),
        "claims ~ x1 + x2 + x3",
        family="poisson",
        favourable="low",
        offset="old",
        exposure="hours",
    )
    chosen = fit.predict(data) / data.hours < fit.cutoff
    rates = means(chosen, data.sex)
    assert chosen.tolist() == fit.decide(data).tolist()
    assert fit.bounds["achieved"].min() == pytest.approx(rates.min() / rates.max())


def test_counts_are_repeated_rows():
    data = people(500).assign(times=np.random.default_rng(0).integers(1, 4, 500))
    repeated = data.loc[data.index.repeat(data.times)]
    table, rows = hire(data, fs.ImpactRatio(0.8), counts="times"), hire(repeated, fs.ImpactRatio(0.8))
    assert table.params.to_numpy() == pytest.approx(rows.params.to_numpy(), rel=1e-6)
    assert table.bse.to_numpy() == pytest.approx(rows.bse.to_numpy(), rel=1e-4)


def test_with_signs_a_cod_and_a_kernel():
    data = people(1500)
    signs = {"job": "-", "x1": "free", "x2": "free", "x3": "free"}
    fit = hire(data, fs.ImpactRatio(0.8, on="sex"), sensitive="sex + age", eps={"age": 0.01}, signs=signs)
    assert fit.predict(data, which="linear").corr(data.age) ** 2 <= 0.01 + 1e-9
    assert (fit.params.filter(like="job") <= 0).all()
    for each in (fit, hire(data, fs.ImpactRatio(0.8), kernel=fs.Kernel("rff", n_components=30))):
        rates = means(each.decide(data), data.sex)
        assert rates["f"] / rates["m"] >= 0.8


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_a_mean_gap_is_met_and_no_search_does_better(family):
    data, response = staff(300), {"gaussian": "y", "binomial": "hired", "poisson": "claims"}[family]
    options = {"sensitive": "sex + race", "blind": True, "bounds": fs.MeanGap(0.04), "weights": "w", "signs": "free"}
    formula = f"{response} ~ x1 + x2 + x3 + x4"
    fit = (
        fs.fair_ols(formula, data, **options)
        if response == "y"
        else fs.fair_glm(formula, data, family=family, **options)
    )
    z, y, w = np.c_[np.ones(300), columns("x1 + x2 + x3 + x4", data)], data[response].to_numpy(float), data.w.to_numpy()
    mean, cumulant = {
        "gaussian": (lambda s: s, lambda s: s**2 / 2),
        "binomial": (lambda s: 1 / (1 + np.exp(-s)), lambda s: np.logaddexp(0, s)),
        "poisson": (np.exp, np.exp),
    }[family]
    members = [pd.get_dummies(data[name]).to_numpy() * w[:, None] for name in ("sex", "race")]

    def slack(b):
        averages = [mean(z @ b) @ each / each.sum(axis=0) for each in members]
        return np.concatenate([0.04 - np.subtract.outer(each, each).ravel() for each in averages])

    def loss(b):
        return np.average(cumulant(z @ b) - y * (z @ b), weights=w)

    assert slack(fit.params.to_numpy()).min() == pytest.approx(0, abs=1e-8)
    assert loss(fit.params.to_numpy()) <= best_of_many_starts(loss, slack, 5, 4) + 1e-8
    assert fit.certificate.is_global == (family == "gaussian")


@pytest.mark.parametrize("blind", [None, False])
def test_a_bound_that_is_met_already_changes_nothing(blind):
    model = {"data": people(), "blind": blind, **MODEL}
    fit = fs.fair_ols(bounds=fs.ImpactRatio(0.05, on="sex"), select=0.5, favourable="high", **model)
    assert fit.params.to_numpy() == pytest.approx(fs.fair_ols(eps=1, **model).params.to_numpy())
    assert (fit.binding, fit.eps, fit.certificate.is_global) == (False, None, True)


def test_bounds_that_cannot_be_met_are_named_with_the_best_values():
    data = people(2000)
    with pytest.raises(
        fs.InfeasibleError, match=r"Impact ratio of at least 0.9.*best.*Impact ratio 0.\d+ \(sex: f against m"
    ):
        hire(data, fs.ImpactRatio(0.9), "hired ~ x1")
    with pytest.raises(fs.InfeasibleError, match=r"Mean gap of at most 0\b"):
        fs.fair_ols("y ~ x1", data, sensitive="sex", blind=True, bounds=fs.MeanGap(0), signs="free")
    with pytest.raises(fs.InfeasibleError, match=r"x1 not positive.*constant"):
        fs.fair_ols("y ~ x1", data, sensitive="sex", blind=True, signs={"x1": "-"})


def test_the_lenders_figure_on_hmda(dataset):
    loans = dataset("hmda").sample(30_000, random_state=0)
    with pytest.warns(fs.FairstatsWarning, match="Too small to bound"):
        fit = fs.fair_glm(
            "high_priced ~ . - sex - age", loans, sensitive="race + ethnicity", blind=True, missing="keep", ridge=1,
            bounds=fs.ImpactRatio(0.8), select=0.7, favourable="low", **AS_ASKED,
            reference={"race": "White", "ethnicity": "Not Hispanic"},
        )  # fmt: skip
    chosen = fit.decide(loans)
    rates = chosen.groupby(loans.race, observed=True).mean()
    assert 0.8 <= rates["Black"] / rates["White"] < 0.81
    assert 1 - loans.high_priced[chosen].mean() > 0.944 - 0.005


def test_a_mean_gap_of_zero_in_a_glm():
    data = people()
    fit = fs.fair_glm(HIRED, data, sensitive="sex", bounds=fs.MeanGap(0), blind=False, signs="free")
    assert np.ptp(means(fit.fittedvalues, data.sex)) < 1e-9


def test_a_correction_to_an_incumbent_may_be_less_accurate_than_it():
    data = people(2000)
    data["incumbent"] = fs.fair_glm(HIRED, data, sensitive="sex", blind=True, eps=1).predict(which="linear")
    fit = hire(data, fs.ImpactRatio(0.8), offset="incumbent")
    assert fit.deviance == pytest.approx(hire(data, fs.ImpactRatio(0.8)).deviance, rel=2e-3)
