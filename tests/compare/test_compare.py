import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pytest
from helpers import people, text
from scipy import stats
from sklearn import metrics

import fairstats as fs

JUDGED = {"outcome": "hired", "sensitive": "sex", "select": 0.4, "favourable": True}


def scored(n=2000, seed=1):
    data = people(n, seed)
    chances = {"old": 0.7 * data.x1 - 0.5 * data.x3, "new": 0.3 * data.x1 + 0.5 * data.x2 - 0.6 * data.x3 - 0.9}
    return data.assign(**{name: 1 / (1 + np.exp(-each)) for name, each in chances.items()})


def test_each_figure_is_scikit_learns():
    data = scored()
    both = fs.fair_compare(["old", "new"], data, **JUDGED)
    for name, row in both.performance.iterrows():
        score, y = data[name], data.hired
        chosen, auc = score.rank(ascending=False) <= 800, metrics.roc_auc_score(y, score)
        rates = chosen.groupby(data.sex).mean()
        expected = {
            "selected": 0.4, "auc": auc, "gini": 2 * auc - 1, "ks": stats.ks_2samp(score[y], score[~y]).statistic,
            "log_loss": metrics.log_loss(y, score), "bias": (score - y).mean(),
            "outcome_rate_selected": y[chosen].mean(),
            "calibration_slope": np.polyfit(score, y, 1)[0], "impact_ratio": rates["f"] / rates["m"],
        }  # fmt: skip
        assert row[list(expected)].to_dict() == pytest.approx(expected)
        assert both.groups.loc[name, "rate"].tolist() == pytest.approx(rates.tolist())
        assert both.calibration.loc[name, "observed"].iloc[-1] == pytest.approx(y[score.nlargest(200).index].mean())
    audit = fs.fair_audit(
        data, prediction="new", favourable_outcome=True, reference={"sex": "m"}, **JUDGED | {"favourable": "high"}
    )
    assert both.groups.loc["new"][list(audit.groups)].to_numpy(float) == pytest.approx(
        audit.groups.to_numpy(float), nan_ok=True
    )


def test_swaps():
    data = scored()
    old, new = (data[name].rank(ascending=False) <= 800 for name in ("old", "new"))
    swaps, women = fs.fair_compare(["old", "new"], data, **JUDGED).swaps.loc["new"], data.sex == "f"
    row = swaps.loc["sex"].loc["f"]
    assert (row["gained"], row["lost"]) == ((new & ~old & women).sum(), (old & ~new & women).sum())
    assert row["outcome_rate_gained"] == pytest.approx(data.hired[new & ~old & women].mean())
    assert swaps["net"].iloc[0] == 0


def test_the_interval_of_auc_is_delongs():
    data = scored(400)
    wins = [
        np.greater.outer(data[name][data.hired].to_numpy(), data[name][~data.hired].to_numpy()) * 1.0
        for name in ("old", "new")
    ]
    change = wins[1] - wins[0]
    error = np.sqrt(sum(change.mean(axis=axis).var(ddof=1) / change.shape[1 - axis] for axis in (0, 1)))
    row = fs.fair_compare(["old", "new"], data, **JUDGED).performance.loc["new"]
    assert row["auc_diff_high"] - change.mean() == pytest.approx(1.96 * error, rel=0.01)


@pytest.mark.simulation
def test_intervals_are_as_wide_as_the_differences_vary():
    tables = [
        fs.fair_compare(["old", "new"], scored(1000, seed), weights="w", **JUDGED).performance.loc["new"]
        for seed in range(120)
    ]
    for name in ("auc", "ks", "log_loss", "bias", "calibration_slope", "outcome_rate_selected", "impact_ratio"):
        change, high = (np.array([each[f"{name}_diff{end}"] for each in tables]) for end in ("", "_high"))
        assert np.mean(high - change) / 1.96 == pytest.approx(change.std(), rel=0.3), name


def test_counts_are_repeats_and_clusters_undo_them():
    data = scored(500).assign(times=4, person=np.arange(500))
    repeated = data.loc[data.index.repeat(4)]

    def width(rows, **options):
        row = fs.fair_compare(["old", "new"], rows, **JUDGED, **options).performance.loc["new"]
        return row["auc_diff_high"] - row["auc_diff_low"]

    assert width(data, counts="times") == pytest.approx(width(repeated))
    assert width(repeated, cluster="person") == pytest.approx(width(data))


def test_fitted_models_bring_their_own_settings(tmp_path):
    train, test = people(2000), scored().assign(hired=lambda frame: frame.hired)
    decision = {"sensitive": "sex + I(age > 45)", "select": 0.3, "favourable": False, "blind": True}
    linear = fs.fair_glm("hired ~ x1 + x3", train, bounds=fs.ImpactRatio(0.8), reference={"sex": "f"}, **decision)
    trees = fs.load(fs.fair_boost("hired ~ x1 + x2 + x3", train, **decision).save(tmp_path / "fit"))
    both = fs.fair_compare({"old": test.old, "linear": linear, "trees": trees}, test)
    lowest = trees.predict(test).nsmallest(600).index
    assert both.performance.loc["trees", "outcome_rate_selected"] == pytest.approx(test.hired[lowest].mean(), abs=0.002)
    assert both.performance.loc["linear", "log_loss"] == pytest.approx(
        metrics.log_loss(test.hired, linear.predict(test))
    )
    assert list(both.groups.loc["old"].query("reference").index) == [("sex", "f"), ("I(age > 45)", False)]
    with pytest.warns(fs.FairstatsWarning, match="rows that 'trees' was fitted to"):
        fs.fair_compare({"trees": trees}, train)
    with pytest.raises(fs.InputError, match="fitted to favour low"):
        fs.fair_compare({"trees": trees}, test, favourable=True)
    assert "Who gains" in both.report(tmp_path / "report.html").read_text("utf-8")
    assert len(both.plot("calibration").lines) == 4
    plt.close("all")


def test_scores_that_run_in_opposite_directions():
    data = scored().assign(risk=lambda frame: 1 - frame.new, points=lambda frame: 900 - 500 * frame.new)
    expected = fs.fair_compare(["old", "new"], data, **JUDGED).performance.loc["new"].drop("impact_ratio_group")
    with pytest.warns(fs.FairstatsWarning, match="'risk' runs the other way.*low scores were taken"):
        turned = fs.fair_compare(["old", "risk"], data, **JUDGED).performance.loc["risk"]
    assert turned[expected.index].tolist() == pytest.approx(expected.tolist())
    told = fs.fair_compare(
        ["old", "points"], data, **JUDGED | {"favourable": {"points": "low"}, "favourable_outcome": True}
    )
    assert told.performance.loc["points", "auc"] == pytest.approx(expected["auc"])
    assert np.isnan(told.performance.loc["points", "log_loss"])
    with pytest.raises(fs.InputError, match=r"'risk' runs the other way.*favourable=\{'risk': 'low'\}"):
        fs.fair_compare(["old", "risk"], data, **JUDGED | {"favourable": "high"})


def test_ties_at_the_cutoff_keep_the_share():
    data = scored().assign(band=lambda frame: frame.old.round(1))
    both = fs.fair_compare(["band", "new"], data, **JUDGED)
    groups, cutoff = both.groups.loc["band"], data.band.nlargest(800).min()
    above, tied = data.band > cutoff, data.band == cutoff
    chances = above + tied * (800 - above.sum()) / tied.sum()
    assert groups["rate"].tolist() == pytest.approx(chances.groupby(data.sex).mean().tolist())
    assert groups["rate"] @ groups["n"] == pytest.approx(800)
    assert both.performance.loc["band", "auc"] == pytest.approx(metrics.roc_auc_score(data.hired, data.band))


def test_rows_that_a_model_cannot_score_are_left_out_for_all():
    data = scored()
    with pytest.warns(fs.FairstatsWarning, match=r"500 of 2,000 rows lack a score from 'new \(500\)'"):
        both = fs.fair_compare(["old", "new"], data.assign(new=data.new[500:]), **JUDGED)
    assert both.performance.equals(fs.fair_compare(["old", "new"], data[500:], **JUDGED).performance)
    with pytest.warns(fs.FairstatsWarning, match="outcome is unknown in 500"):
        both = fs.fair_compare(["old", "new"], data.assign(hired=data.hired[500:] * 1.0), **JUDGED)
    assert both.performance.loc["old", "auc"] == pytest.approx(metrics.roc_auc_score(data.hired[500:], data.old[500:]))


def test_a_numeric_outcome():
    data = scored()
    fit = fs.fair_ols("y ~ x1 + x3", people(), sensitive="sex")
    both = fs.fair_compare({"x1": "x1", "fit": fit}, data, select=0.25, favourable="high")
    assert both.performance.loc["fit", "rmse"] == pytest.approx(
        metrics.root_mean_squared_error(data.y, fit.predict(data))
    )
    assert "the mean y among the selected goes" in text(both)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"select": None}, "select=0.7"),
        ({"outcome": None}, "pass outcome="),
        ({"outcome": "job"}, "two labels"),
        ({"models": ["old", "job"]}, "must be numbers"),
        ({"models": {"a": object()}}, "pass its predictions"),
        ({"models": {"a": "old", "b": np.ones(5)}}, "5 values"),
        ({"models": {"a": "old", "b": scored().new[5:]}}, "index"),
        ({"models": []}, "its own name"),
        ({"favourable": {"olde": "high"}}, "Did you mean 'old'"),
        ({"reference": {"sex": "x"}}, "not a group"),
        ({"data": dd.from_pandas(scored(), 2)}, "all rows at once"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(fs.InputError, match=message):
        fs.fair_compare(**{"models": ["old", "new"], "data": scored(), **JUDGED, **options})


def test_a_model_of_another_scale_has_no_error():
    train = people().assign(pay=lambda frame: np.exp(frame.y))
    models = {name: fs.fair_ols(f"{name} ~ x1", train, sensitive="sex") for name in ("pay", "np.log(pay)")}
    with pytest.warns(fs.FairstatsWarning, match="Only its ranking"):
        both = fs.fair_compare(
            models, scored().assign(pay=lambda frame: np.exp(frame.y)), select=0.5, favourable="high"
        )
    assert both.performance["rmse"].isna().tolist() == [False, True]
