import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from helpers import people, text

import fairstats as fs
from fairstats.core import effects

BAR, DUMMIES = "y ~ x1 + x2 | firm + year", "y ~ x1 + x2 + C(firm) + C(year)"


@pytest.fixture
def data():
    rows, rng = people(600), np.random.default_rng(3)
    firm = (rng.integers(20, size=600) + 10 * (rows.sex == rows.sex[0])).to_numpy()
    year, region = rng.integers(2010, 2018, size=600), rng.integers(35, size=600)
    y = rows.y + rng.normal(size=30)[firm] + 0.1 * (year - 2010)
    return rows.assign(firm=firm, year=year, region=region, y=y, w=rng.uniform(0.5, 2, 600), k=rng.integers(1, 4, 600))


@pytest.mark.parametrize(
    "options",
    [
        {"eps": 1},
        {"eps": 1, "blind": None},
        {"eps": 0},
        {"eps": 0.02},
        {"eps": 0.02, "blind": True},
        {"eps": 0, "blind": True},
        {"eps": 0.02, "criterion": "equalized_odds"},
        {"eps": {"sex": 0.001, "age": 0.02}, "blind": True},
        {"eps": 0.01, "legitimate": "job"},
        {"eps": 0.02, "signs": {"x1": "-"}},
        {"eps": 0.02, "weights": "w", "counts": "k"},
        {"eps": 0.02, "cluster": "region"},
        {"eps": 0.02, "cov_type": "classical"},
    ],
    ids=str,
)
def test_is_the_fit_with_a_column_for_each_level(data, options):
    options = {"blind": False} | options
    mine, full = (fs.fair_ols(formula, data, sensitive="sex + age", **options) for formula in (BAR, DUMMIES))
    assert list(mine.params.index) == [name for name in full.params.index if not name.startswith(("C(", "Inter"))]
    np.testing.assert_allclose(mine.predict(data), full.predict(data), atol=1e-6)
    np.testing.assert_allclose(mine.params, full.params[mine.params.index], atol=1e-6)
    np.testing.assert_allclose(mine.bse, full.bse[mine.params.index], rtol=1e-5)
    assert (mine.df_resid, mine.cod) == (full.df_resid, pytest.approx(full.cod, abs=1e-7))


def test_conjugate_gradients_give_the_same_and_find_an_absorbed_predictor(data, monkeypatch):
    data["size"] = np.sqrt(data.firm) + data.year
    direct = fs.fair_ols(BAR, data, sensitive="sex", eps=0.02)
    monkeypatch.setattr(effects, "DIRECT_LEVELS", 0)
    with pytest.warns(fs.FairstatsWarning, match="Aliased.*'size'"):
        fit = fs.fair_ols("y ~ size + x1 + x2 | firm + year", data, sensitive="sex", eps=0.02)
    np.testing.assert_allclose(fit.bse.drop("size"), direct.bse, rtol=1e-9)
    assert fit.aliased == ["size"]


def test_effects_make_up_the_prediction_and_survive_saving(data, tmp_path):
    fit = fs.fair_ols(BAR, data, sensitive="age", eps=0.02, cluster="firm + year", blind=False)
    fit = fs.load(fit.save(tmp_path / "m"))
    by_hand = data[["x1", "x2", "age"]] @ fit.params + sum(
        data[name].map(fit.effects[name]) for name in ("firm", "year")
    )
    np.testing.assert_allclose(fit.predict(data), by_hand, atol=1e-10)
    assert "firm (30 levels), year (8 levels)" in text(fit)
    assert "by firm and by year" in text(fit)
    assert {"firm", "year"} <= set(fit.contributions(data))
    assert np.isnan(fit.predict(data[:1].assign(firm=99), unseen="nan").item())


def test_streams_and_serves_paths_and_folds(data, tmp_path):
    data = data.sort_values("firm").assign(x1=lambda rows: rows.x1 + 1e8, firm=lambda rows: "f" + rows.firm.astype(str))
    for part in range(3):
        data[200 * part : 200 * part + 200].to_parquet(tmp_path / f"{part}.parquet", index=False)
    fits = [fs.fair_ols(BAR, each, sensitive="sex", eps=0.02, cluster=["firm", "region"]) for each in (data, tmp_path)]
    np.testing.assert_allclose(fits[0].bse, fits[1].bse, rtol=1e-6)
    for run in (fs.fair_path, fs.fair_cv):
        for blind in (None, False):
            mine, full = (run(each, data, sensitive="sex", eps=[0.01, 0.1], blind=blind) for each in (BAR, DUMMIES))
            np.testing.assert_allclose(mine.table["rmse"], full.table["rmse"], rtol=1e-6)


# As in fixest, the 29 effects of firms that lie within the clusters do not count in the rank.
@pytest.mark.parametrize(("formula", "full", "rank"), [("y ~ x1", "y ~ x1", 3), (BAR, DUMMIES, 40 - 29)])
def test_two_way_clusters_follow_cameron_gelbach_and_miller(data, formula, full, rank):
    plain = smf.ols(full + " + age", data).fit()

    def clustered(groups):
        return plain.get_robustcov_results("cluster", groups=groups, use_correction=False).cov_params()

    meat = clustered(data.firm) + clustered(data.region) - clustered(data.firm * 100 + data.region)
    expected = pd.Series(np.diag(meat) * 30 / 29 * 599 / (600 - rank), plain.params.index)
    fit = fs.fair_ols(formula, data, sensitive="age", eps=1, cluster="firm + region", blind=False)
    np.testing.assert_allclose(fit.bse, np.sqrt(expected[fit.bse.index]), rtol=1e-8)


def test_a_negative_two_way_variance_is_replaced_and_said():
    a, b = np.repeat(np.arange(40), 40), np.tile(np.arange(40), 40)
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"a": a, "b": b, "s": rng.normal(size=1600) * 1e-3 + (a // 2 % 2), "y": (-1.0) ** (a + b)})
    fit = fs.fair_ols("y ~ 1", rows, sensitive="s", eps=1, cluster="a + b", blind=False)
    assert "negative variance" in text(fit)
    assert np.isfinite(fit.bse).all()


@pytest.mark.parametrize("either", ["a | b", "np.isin(k, [1]) | b", "a & b | c", "a | b | c"])
def test_a_bar_between_flags_still_means_or(data, either):
    data = data.assign(a=data.x3 > 0.5, b=data.age > 45, c=pd.array(data.k > 2, "boolean"))
    expected = fs.fair_ols(f"y ~ x1 + I({either}) + year", data, sensitive="sex").fittedvalues
    np.testing.assert_allclose(fs.fair_ols(f"y ~ x1 + {either} + year", data, sensitive="sex").fittedvalues, expected)
    assert len(fs.fair_ols(f"y ~ x1 + {either} | firm", data, sensitive="sex").effects) == 30


@pytest.mark.parametrize(("formula", "levels"), [("y ~ a | firm", 30), ("y ~ x1 | a", 2), ("y ~ 1 | C(firm // 2)", 15)])
def test_any_other_bar_absorbs(data, formula, levels):
    assert len(fs.fair_ols(formula, data.assign(a=data.x3 > 0), sensitive="sex").effects) == levels


def test_a_dot_leaves_out_what_is_absorbed(data):
    fit = fs.fair_ols("y ~ . | firm", data[["y", "x1", "firm", "age"]], sensitive="age", blind=False)
    assert list(fit.params.index) == ["x1", "age"]


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        (BAR, {"ridge": 1}, "ridge="),
        (BAR, {"kernel": "rff"}, "kernel="),
        (BAR, {"confidence": 0.9}, "confidence="),
        (BAR, {"criterion": "individual"}, "criterion="),
        (BAR, {"bounds": fs.MeanGap(0.1)}, "bounds="),
        (BAR, {"cov_type": "HC3"}, "leverage"),
        (BAR, {"missing": "keep", "blind": True}, "no factor can be absorbed"),
        (BAR, {"signs": {"firm": "+"}}, "not a term"),
        ("y ~ x1 | firm:year", {}, "joins their labels"),
        ("y ~ x1 | firm | year", {}, "one bar"),
        ("y ~ x1 | sex", {}, "only sensitive"),
        ("y ~ x1 | frim", {}, "Did you mean 'firm'"),
        ("y ~ x1", {"cluster": "firm + year + region"}, "two different"),
        ("y ~ x1", {"cluster": "firm + year", "confidence": 0.9}, "two ways at once"),
    ],
)
def test_refusals_give_the_reason(data, formula, options, message):
    with pytest.raises(fs.InputError, match=message):
        fs.fair_ols(formula, data, sensitive="sex", **options)


def test_other_models_refuse_the_bar(data):
    for fit in (fs.fair_glm, fs.fair_boost):
        with pytest.raises(fs.InputError, match="Only least squares"):
            fit("I(y > 0) ~ x1 | firm", data, sensitive="sex")


def test_an_attribute_that_the_factors_determine_is_warned_of(data):
    with pytest.warns(fs.FairstatsWarning, match="cannot be told apart"):
        fit = fs.fair_ols(BAR, data.assign(sex=data.firm % 2), sensitive="sex", eps=0.01)
    assert fit.df_resid == 600 - 39


def test_many_levels_suggest_the_bar_and_need_no_square_matrix():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(40_000, 3)), columns=["y", "x", "s"]).assign(g=np.arange(40_000) // 2)
    with pytest.warns(fs.FairstatsWarning, match=r'"y ~ x \| g"'):
        fs.fair_ols("y ~ x + C(g)", rows[:4000].assign(g=np.arange(4000) % 310), sensitive="s")
    with pytest.raises(fs.InputError, match="after a bar"):
        fs.fair_ols("y ~ x + C(g)", rows, sensitive="s")
    within = rows - rows.groupby("g").transform("mean")
    fit = fs.fair_ols("y ~ x | g", rows, sensitive="s", eps=1, blind=False)
    np.testing.assert_allclose(fit.params, np.linalg.lstsq(within[["x", "s"]], within["y"])[0], rtol=1e-9)
