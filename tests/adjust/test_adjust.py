import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import ks_2samp
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression

import fairstats as fs
from fairstats.cli import main
from fairstats.sklearn import FairAdjustedRegressor


def scored(n=6000, seed=0):
    """Women's scores are N(0, 1) and men's N(2, 3²), and `aged` has a U shape in age as well."""
    rng = np.random.default_rng(seed)
    male = rng.random(n) < 0.25
    age = rng.uniform(20, 70, n)
    score = np.where(male, 2 + 3 * rng.normal(size=n), rng.normal(size=n))
    data = pd.DataFrame(
        {"score": score, "sex": np.where(male, "m", "f"), "age": age, "site": rng.choice(["a", "b"], n)}
    )
    return data.assign(aged=score + ((age - 45) / 12) ** 2, y=score + rng.normal(size=n), x=rng.normal(size=n))


def widest_ks(scores, groups):
    samples = [part for _, part in scores.groupby(groups, observed=True)]
    return max(ks_2samp(a, b, method="asymp").statistic for i, a in enumerate(samples) for b in samples[:i])


def adjust(data, **options):
    return fs.fair_adjust(data, **{"prediction": "score", "sensitive": "sex"} | options)


def test_the_barycentre_of_two_normals_is_the_closed_form():
    """Its mean and its standard deviation are the groups' averages: 0.5 and 1.5."""
    z = np.array([-1.5, 0, 1.5])
    new = pd.DataFrame({"score": np.r_[z, 2 + 3 * z], "sex": list("fffmmm")})
    assert_allclose(adjust(scored(100_000)).predict(new), np.tile(0.5 + 1.5 * z, 2), atol=0.04)


@pytest.mark.parametrize("seed", range(3))
def test_new_rows_get_one_distribution_and_keep_their_order(seed):
    new = scored(20_000, 10 + seed)
    adjusted = adjust(scored(20_000, seed)).predict(new)
    assert widest_ks(adjusted, new.sex) < 0.04 < 0.4 < widest_ks(new.score, new.sex)
    for _, rows in new.assign(adjusted=adjusted).sort_values("score").groupby("sex"):
        assert rows["adjusted"].is_monotonic_increasing


def test_a_strength_is_a_share_of_the_way_and_the_summary_has_its_cost():
    data = scored()
    whole, part = adjust(data), adjust(data, strength=0.3, outcome="y")
    assert_allclose(part.predict(data), 0.7 * data.score + 0.3 * whole.predict(data))
    row = part.tradeoff.loc[0.3]
    assert row["rmse"] == pytest.approx(np.sqrt(np.mean((part.predict() - data.y) ** 2)))
    assert row["ks_sex"] == pytest.approx(widest_ks(part.predict(), data.sex))
    assert "reads sex" in " ".join(part.findings)


def test_a_number_and_a_label_together():
    new = scored(30_000, 1)
    adjusted = adjust(scored(30_000), prediction="aged", sensitive="sex + age").predict(new)
    assert widest_ks(adjusted, new.sex) < 0.03
    assert widest_ks(adjusted, pd.qcut(new.age, 5)) < 0.04 < 0.5 < widest_ks(new.aged, pd.qcut(new.age, 5))


def test_a_legitimate_factor_keeps_its_gap():
    data = scored().assign(score=lambda rows: rows.score + 10 * (rows.site == "b"))
    adjusted = adjust(data, legitimate="site").predict()
    assert adjusted.groupby(data.site).mean().diff().iloc[1] == pytest.approx(10, abs=0.2)
    for _, rows in data.groupby("site"):
        assert widest_ks(adjusted[rows.index], rows.sex) < 0.02


def test_counts_are_repeated_rows_and_weights_set_the_shares():
    data = scored(2000).assign(n=lambda rows: 1 + rows.index % 3)
    assert_allclose(adjust(data, counts="n").predict(data), adjust(data.loc[data.index.repeat(data.n)]).predict(data))
    weights = np.where(data.sex == "m", 3.0, 1.0)
    mean = np.average(data.score, weights=weights)
    assert_allclose(adjust(data, weights=weights).predict().groupby(data.sex).mean(), mean, atol=0.05)


def test_any_models_predictions_can_be_adjusted():
    data = scored()
    ours = fs.fair_ols("y ~ score", data, sensitive="sex", eps=1)
    theirs = LinearRegression().fit(data[["score"]], data.y)
    assert_allclose(
        adjust(data, prediction=ours).predict(data), adjust(data, prediction=theirs).predict(data), atol=1e-9
    )
    chances = adjust(data, prediction=LogisticRegression().fit(data[["score"]], data.y > 0)).predict(data)
    assert chances.between(0, 1).all()
    assert widest_ks(chances, data.sex) < 0.02


def test_a_saved_or_pickled_adjustment_is_whole_and_holds_no_score(tmp_path):
    data = scored()
    model = fs.fair_ols("y ~ aged", data, sensitive="sex", eps=1)
    for prediction in ("score", model):
        adjusted = adjust(data, prediction=prediction, sensitive="sex + age", legitimate="site", outcome="y")
        pickled = pickle.dumps(adjusted)
        assert not any(value.tobytes() in pickled for value in data.score.to_numpy()[:300])
        for again in (fs.load(adjusted.save(tmp_path / "a")), pickle.loads(pickled)):
            assert_allclose(again.predict(data), adjusted.predict(data))
            assert str(again) == str(adjusted)


def test_small_groups_are_pooled_and_named():
    data = scored().assign(sex=lambda rows: rows.sex.mask(rows.index < 8, "x"))
    with pytest.warns(fs.FairstatsWarning, match="too few for quantiles of their own: 'x'"):
        assert adjust(data).predict(data).notna().all()


def test_an_unseen_group_follows_unseen():
    adjusted = adjust(scored())
    new = {"score": [0.0, 0.0, np.nan], "sex": ["f", "x", "f"]}
    with pytest.raises(fs.InputError, match="never saw: 'x'"):
        adjusted.predict(new)
    assert adjusted.predict(new, unseen="nan").isna().tolist() == [False, True, True]


def test_ties_say_how_much_of_the_gap_remains():
    data = scored().assign(score=lambda rows: np.sign(rows.score.round()))
    with pytest.warns(fs.FairstatsWarning, match="ties stay tied") as said:
        adjusted = adjust(data)
    assert f"{widest_ks(adjusted.predict(), data.sex):.3f} by sex remains" in str(said[0].message)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strength": 2}, "strength"),
        ({"prediction": "site"}, "must be numbers"),
        ({"prediction": 3}, "prediction must be"),
        ({"legitimate": "age"}, "Cut it into bands"),
        ({"sensitive": "score"}, "more than one of"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(fs.InputError, match=message):
        adjust(scored(500), **options)


def test_the_wrapper_learns_from_held_out_predictions():
    data, new = scored(), scored(seed=1)
    columns = ["score", "x", "sex"]
    trees = HistGradientBoostingRegressor(max_iter=30)
    model = FairAdjustedRegressor(trees, "sex", drop_sensitive=True).fit(data[columns], data.y)
    assert widest_ks(pd.Series(model.predict(new[columns])), new.sex) < 0.08


def test_the_command_the_report_and_predict(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = scored(1000)
    data.to_csv("in.csv", index=False)
    flags = "--prediction score --sensitive sex --outcome y --save a.fairstats --report a.html --output a.csv"
    assert main(["adjust", "in.csv", *flags.split()]) == 0
    assert main(["predict", "a.fairstats", "in.csv", "--output", "b.csv"]) == 0
    for name in ("a.csv", "b.csv"):
        assert_allclose(pd.read_csv(name)["adjusted"], adjust(data).predict(), atol=1e-9)
    assert "KS distance" in (tmp_path / "a.html").read_text("utf-8")
