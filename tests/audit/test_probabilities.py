import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from helpers import text

import fairstats as fs

RACE = fs.Probabilities("race", {"Black": "p_black", "Asian": "p_asian", "White": "p_white"})
WHITE, BLACK = {"race": "White"}, ("race", "Black")


def borrowers(n=6000, seed=0):
    """The group is drawn from the probabilities, and nothing else depends on those."""
    rng = np.random.default_rng(seed)
    b = rng.dirichlet([0.25, 0.15, 0.7], n)
    race = np.array(list(RACE.columns))[(rng.random((n, 1)) > b.cumsum(axis=1)).sum(axis=1)]
    x1, x2 = rng.normal(size=n) - 0.9 * (race == "Black"), rng.normal(size=n)
    rows = pd.DataFrame(b, columns=list(RACE.columns.values())).assign(race=race, x1=x1, x2=x2, score=x1 + x2)
    return rows.assign(
        good=rows.score + rng.logistic(size=n) > 0,
        sex=rng.choice(["f", "m"], n),
        w=rng.uniform(0.5, 2, n),
        branch=np.arange(n) % 90,
    )


def audit(rows, sensitive=RACE, **options):
    usual = {"prediction": "score", "sensitive": sensitive, "reference": WHITE, "threshold": 0.0}
    if "outcome" in options:
        usual["favourable_outcome"] = True
    return fs.fair_audit(rows, favourable="high", **usual | options)


def test_the_slope_finds_the_truth_where_weighting_and_quartiles_hide_it():
    rows = borrowers(200_000)
    found, truth = (audit(rows, each, outcome="good").groups.loc[BLACK] for each in (RACE, "race"))
    for name in ("impact_ratio", "mean_diff", "tpr_diff", "fpr_diff", "odds_ratio"):
        assert found[f"{name}_low"] < truth[name] < found[f"{name}_high"]
    assert truth["impact_ratio"] + 0.1 < found["impact_ratio_weighted"] < 1
    assert found["flag"]
    with pytest.raises(fs.InputError, match="fs.Probabilities"):
        audit(rows, "p_black", reference=None)


@pytest.mark.parametrize("errors", [{"cov_type": "HC1"}, {"cov_type": "cluster"}], ids=str)
def test_the_slope_is_a_regression(errors):
    rows, clustered = borrowers(), errors["cov_type"] == "cluster"
    errors = errors | ({"cov_kwds": {"groups": rows.branch}} if clustered else {})
    fit = sm.WLS((rows.score > 0) * 1.0, sm.add_constant(rows[["p_black", "p_asian"]]), rows.w).fit(
        **errors, use_t=True
    )
    row = audit(rows, weights="w", cluster="branch" if clustered else None).groups.loc[BLACK]
    expected = [fit.params["p_black"], *fit.conf_int().loc["p_black"]]
    np.testing.assert_allclose(row[["rate_diff", "rate_diff_low", "rate_diff_high"]].astype(float), expected, rtol=1e-4)
    assert row["rate_weighted"] == pytest.approx(np.average(rows.score > 0, weights=rows.w * rows.p_black))


def test_two_groups_obey_the_identity_between_the_estimators():
    rows = borrowers()
    groups = audit(rows, fs.Probabilities("race", {"Black": "p_black"}), reference={"race": "(others)"}).groups
    b, weighted = rows.p_black, groups["rate_weighted"].iloc[0] - groups["rate_weighted"].iloc[1]
    assert weighted == pytest.approx(groups["rate_diff"].iloc[0] * b.var(ddof=0) / (b.mean() * (1 - b.mean())))


def test_certain_probabilities_give_the_recorded_groups_figures():
    rows = borrowers()
    rows = rows.assign(**{column: (rows.race == label) * 1.0 for label, column in RACE.columns.items()})
    names = [
        "n",
        "mean",
        "rate",
        "impact_ratio",
        "selected",
        "shortfall",
        "odds_ratio",
        "tpr",
        "fpr",
        "precision",
        "adjusted_odds_ratio",
        "marginal_effect",
    ]
    found, expected = (
        audit(rows, each, outcome="good", controls="x2").groups.loc["race"].sort_index()[names]
        for each in (RACE, "race")
    )
    pd.testing.assert_frame_equal(found, expected, rtol=1e-6)


def test_beside_a_recorded_attribute_streamed_and_reported(tmp_path):
    rows = borrowers()
    rows.loc[:9, "p_asian"] = np.nan
    for part in range(2):
        rows[part::2].to_parquet(tmp_path / f"{part}.parquet", index=False)
    found, streamed = (audit(each, ["sex", RACE], outcome="good", cluster="branch") for each in (rows, tmp_path))
    pd.testing.assert_frame_equal(found.groups, streamed.groups)
    assert found.attributes["unknown"].to_dict() == {"sex": 0, "race": 10}
    assert "by weighting" in text(found)
    assert "an estimated" in found.report(tmp_path / "r.html").read_text("utf-8")


@pytest.mark.parametrize("model", [fs.fair_glm, pytest.param(fs.fair_boost, marks=pytest.mark.end_to_end)])
def test_a_bound_on_probabilities_bounds_the_true_ratio(model, tmp_path):
    rows, new = borrowers(12_000), borrowers(50_000, seed=1)
    shared = {"sensitive": RACE, "blind": True, "select": 0.5, "favourable": "high", "reference": WHITE}
    fit = fs.load(model("good ~ x1 + x2", rows, bounds=fs.ImpactRatio(0.8, on="race"), **shared).save(tmp_path / "m"))
    rates = fit.decide(new[["x1", "x2"]]).groupby(new.race).mean()
    assert rates["Black"] / rates["White"] == pytest.approx(0.8, abs=0.05)
    if model is fs.fair_glm:
        assert fit.audit(rows).groups["impact_ratio"][BLACK] == pytest.approx(fit.bounds["achieved"].min())
        assert np.isfinite(fit.bse).all()
    both = fs.fair_compare({"old": "score", "new": fit}, new)
    truth = fs.fair_compare({"old": "score", "new": fit}, new, sensitive="race").groups.loc[("new", *BLACK)]
    found = both.groups.loc[("new", *BLACK)]
    assert found["impact_ratio_diff_low"] < truth["impact_ratio_diff"] < found["impact_ratio_diff_high"]
    assert both.swaps["net"][("new", *BLACK)] == pytest.approx(
        found["n"] * (found["rate"] - both.groups["rate"][("old", *BLACK)]), abs=2
    )


def test_a_mean_gap_an_eps_a_path_and_a_search_take_them():
    rows = borrowers()
    fit = fs.fair_ols(
        "score ~ x1 + x2",
        rows,
        sensitive=[RACE, "sex"],
        blind=True,
        bounds=fs.MeanGap(0.2, on="race"),
        eps={"race": 0.5, "sex": 1},
        reference=WHITE,
    )
    assert fit.audit().groups["mean_diff"][BLACK] == pytest.approx(-0.2)
    path = fs.fair_path("score ~ x1 + x2", rows, sensitive=RACE, eps=[0.002, 1], blind=True)
    assert path.audit(favourable="high")["impact_ratio"].diff().iloc[1] < -0.2
    search = fs.fair_search(
        "good ~ x1 + x2",
        rows,
        sensitive=RACE,
        incumbent="score",
        select=0.5,
        favourable=True,
        kinds="linear",
        reference=WHITE,
    )
    assert search.performance["impact_ratio_diff"].max() > 0.1


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"p_black": lambda rows: rows.p_black.mask(rows.index == 7, -0.1)}, {}, "outside 0 to 1 in the rows 7"),
        ({"p_black": lambda rows: 100 * rows.p_black}, {}, "divide by 100"),
        ({"p_black": lambda rows: rows.p_black.mask(rows.index == 7, 1.0)}, {}, "more than 1 in the rows 7"),
        ({"p_black": 0.2, "p_asian": 0.1, "p_white": 0.7}, {}, "do not vary enough"),
        ({"p_black": "high"}, {}, "must hold probabilities"),
        ({}, {"by": "sex"}, "controls="),
        ({}, {"reference": {"race": "Blue"}}, "not a group"),
    ],
)
def test_bad_input(change, options, message):
    with pytest.raises(fs.InputError, match=message):
        audit(borrowers(300).assign(**change), **options)
