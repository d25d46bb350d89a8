import math
import tracemalloc
from functools import partial

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from fairlearn import metrics as fairlearn
from helpers import columns, people, r_squared, text
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import metrics

import fairstats as fs


@pytest.fixture
def data():
    return people(1200).assign(score=lambda frame: (1 / (1 + np.exp(-frame.x1 + frame.x3))).round(2))


@pytest.mark.parametrize("weighted", [False, True])
def test_point_values_agree_with_fairlearn_and_scikit_learn(data, weighted):
    w = data.w if weighted else pd.Series(1.0, data.index)
    audit = fs.fair_audit(
        data, prediction="score", sensitive="job + sex", outcome="hired", threshold=0.6, reference={"job": "nurse"},
        weights="w" if weighted else None, favourable="high", favourable_outcome=True,
    )  # fmt: skip
    decided = data.score > 0.6
    measures = {
        "rate": fairlearn.selection_rate, "tpr": fairlearn.true_positive_rate, "fpr": fairlearn.false_positive_rate,
        "precision": metrics.precision_score, "accuracy": metrics.accuracy_score,
    }  # fmt: skip
    for attribute, features in (("job", data.job), ("job:sex", data[["job", "sex"]])):
        weights = {name: {"sample_weight": w} for name in measures}
        peer = fairlearn.MetricFrame(
            metrics=measures, y_true=data.hired, y_pred=decided, sensitive_features=features, sample_params=weights
        )
        assert_allclose(audit.groups.loc[attribute, list(measures)], peer.by_group)
        assert_allclose(audit.attributes.loc[attribute, ["delta_sp", "delta_eo"]], peer.difference()[["rate", "tpr"]])
    rates = peer.by_group["rate"]
    assert_allclose(audit.groups.loc["job:sex", "impact_ratio"], rates / rates["nurse"].max())
    smith, pair = audit.groups.loc[("job", "smith")], data.job != "clerk"
    rows, mean = data.job == "smith", partial(np.average, weights=w)
    assert smith["auc"] == pytest.approx(metrics.roc_auc_score(rows[pair], data.score[pair], sample_weight=w[pair]))
    gap = np.average(data.score[rows], weights=w[rows]) - np.average(data.score, weights=w * (data.job == "nurse"))
    assert (smith["mean_diff"], smith["smd"]) == pytest.approx(
        (gap, gap / mean((data.score - mean(data.score)) ** 2) ** 0.5)
    )
    assert smith["rmse"] ** 2 == pytest.approx(
        metrics.brier_score_loss(data.hired[rows], data.score[rows], sample_weight=w[rows])
    )
    assert audit.cod == pytest.approx(r_squared(data.score, columns("job + sex", data), w))
    assert audit.attributes.loc["job", "cod"] == pytest.approx(r_squared(data.score, columns("job", data), w))


def test_scores_against_a_numeric_outcome(data):
    audit = fs.fair_audit(
        data, prediction="x1", sensitive="sex + age", outcome="y", reference={"sex": "m"}, favourable="high"
    )
    women, men = data[data.sex == "f"], data[data.sex == "m"]
    row = audit.groups.loc[("sex", "f")]
    assert audit.threshold == data.x1.median()
    assert_allclose(
        row[["mean_diff_low", "mean_diff_high"]].astype(float),
        stats.ttest_ind(women.x1, men.x1, equal_var=False).confidence_interval(),
    )
    assert_allclose(
        row[["bias_low", "bias_high"]].astype(float), stats.ttest_rel(women.x1, women.y).confidence_interval()
    )
    assert row["rmse"] == pytest.approx(metrics.root_mean_squared_error(women.y, women.x1))
    assert_allclose(audit.attributes["correlation"][:2], [data.x1.corr(data.sex == "m"), data.x1.corr(data.age)])
    assert len(audit.groups.loc["age"]) == 4
    assert row["flag"]
    for share in (0.9, 0.1):
        rates = (data.x1 > np.quantile(data.x1, 1 - share)).groupby(data.sex).mean()
        assert audit.cutoffs.loc[("sex", "f", share), "impact_ratio"] == pytest.approx(rates["f"] / rates["m"])


def test_low_scores_can_be_the_favourable_ones(data):
    low = fs.fair_audit(
        data, prediction="score", sensitive="sex", outcome="hired", favourable="low", favourable_outcome=False
    )
    high = fs.fair_audit(
        data,
        prediction=1 - data.score,
        sensitive="sex",
        outcome=~data.hired,
        favourable="high",
        favourable_outcome=True,
    )
    shared = ["rate", "impact_ratio", "impact_ratio_low", "tpr", "fpr", "rmse"]
    assert_allclose(low.groups[shared], high.groups[shared])
    assert_allclose(low.groups["bias"], -high.groups["bias"])
    assert_allclose(low.cutoffs["rate"], high.cutoffs["rate"])


def test_labels_need_a_stated_favourable_one(data):
    decided = data.score > 0.5
    text = data.assign(
        call=np.where(decided, "hire", "reject"),
        truth=np.where(data.hired, "hire", "reject"),
        other=np.where(data.hired, "good", "bad"),
    )
    expected = fs.fair_audit(
        data, prediction=decided, sensitive="sex", outcome="hired", favourable=True, favourable_outcome=True
    ).groups
    audit = partial(fs.fair_audit, text, prediction="call", sensitive="sex")
    pd.testing.assert_frame_equal(audit(outcome="truth", favourable="Hire").groups, expected, rtol=1e-12)
    assert audit(outcome="other", favourable="hire", favourable_outcome="good").groups.equals(
        audit(outcome="truth", favourable="hire").groups
    )
    for options, message in [
        ({}, "Say which is favourable"),
        ({"favourable": 1}, "None is 1"),
        ({"favourable": "hire", "outcome": "other"}, "favourable_outcome="),
        ({"favourable": "hire", "outcome": "hired"}, "favourable_outcome="),
        ({"favourable": "hire", "threshold": 0.5}, "threshold has no meaning"),
    ]:
        with pytest.raises(fs.InputError, match=message):
            audit(**options)


def test_arrays_and_series_in_another_order(data):
    audit = partial(fs.fair_audit, favourable="high")
    expected = audit(data, prediction="score", sensitive="sex").groups
    assert audit(data, prediction=data.score[::-1], sensitive="sex").groups.equals(expected)
    assert audit(prediction=data.score.to_numpy(), sensitive=data.sex).groups.equals(expected)
    assert audit(prediction=data.score[::-1], sensitive=data[["sex"]]).groups.equals(expected)
    assert_allclose(audit(prediction=list(data.score), sensitive=list(data.sex)).groups["rate"], expected["rate"])
    with pytest.raises(fs.InputError, match="index of prediction"):
        audit(data, prediction=data.score.set_axis(data.index + 1), sensitive="sex")


def test_unknowns_small_groups_and_no_positives(data):
    data.loc[:9, ["job", "score", "hired"]] = "pilot", 1.0, False
    data.loc[10:16, "job"], data.loc[17:19, "score"] = None, np.nan
    options = {"prediction": "score", "sensitive": "job", "favourable": "high"}
    audit = fs.fair_audit(data, outcome="hired", favourable_outcome=True, **options)
    pilots = audit.groups.loc[("job", "pilot")]
    assert (pilots["n"], pilots["rate"], pilots["small"], pilots["reference"], pilots["positives"]) == (
        10,
        1,
        True,
        False,
        0,
    )
    assert np.isnan([pilots["tpr"], pilots["impact_ratio"]]).all()
    assert (audit.attributes.loc["job", "unknown"], audit.nobs) == (7, 1197)
    assert audit.attributes.loc["job", "delta_sp"] == pytest.approx(np.ptp(audit.groups["rate"].drop(("job", "pilot"))))
    groups = fs.fair_audit(data, min_share=0, **options).groups.loc["job"]
    # Now they are tested. They have the highest rate, but are still too few to be the reference.
    assert groups.loc["pilot", ["small", "reference"]].tolist() == [False, False]
    assert groups.loc["pilot", "impact_ratio"] == pytest.approx(1 / groups["rate"].drop("pilot").max())


def test_bins_and_coded_numbers(data):
    audit = partial(fs.fair_audit, data, prediction="score")
    cut = audit(sensitive="age", bins={"age": [30, 40]}).groups.loc["age", "n"]
    assert cut.to_dict() == {
        "under 30": (data.age < 30).sum(),
        "30 to under 40": data.age.between(30, 40).sum(),
        "40 and over": (data.age >= 40).sum(),
    }
    assert (
        audit(sensitive="age", bins={"age": {"young": 40, "older": math.inf}}).groups.loc[("age", "older"), "n"]
        == cut.iloc[2]
    )
    assert len(audit(sensitive="C(firm)").groups) == 40
    assert list(audit(sensitive="sex + job + hired", intersections=[("sex", "job", "hired")]).attributes.index)[3:] == [
        "sex:job:hired"
    ]
    assert audit(sensitive="sex + job", reference={"sex:job": ("f", "clerk")}).groups.loc[
        ("sex:job", "f & clerk"), "reference"
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reference": {"sex": "x"}}, "not a group of 'sex'"),
        ({"reference": {"sx": "m"}}, "reference names 'sx'"),
        ({"reference": "m"}, "must map"),
        ({"bins": {"sex": [1]}}, "numeric sensitive attributes"),
        ({"bins": {"age": [40, 30]}}, "rising"),
        ({"bins": {"age": {"young": 40}}}, "math.inf"),
        ({"favourable": "good"}, "one of 'high', 'low', not 'good'"),
        ({"prediction": "hired", "threshold": 1, "favourable": True}, "not between"),
        ({"prediction": "hired", "outcome": "y", "favourable": True}, "two values"),
        ({"prediction": "age"}, "more than one"),
        ({"prediction": np.full(1200, np.inf)}, "infinite"),
        ({"prediction": np.full(1200, np.nan)}, "No row has"),
        ({"prediction": np.zeros((1200, 2))}, r"shape \(1200, 2\)"),
        ({"intersections": ["sex"]}, "list of tuples"),
        ({"level": 95}, "level must"),
    ],
)
def test_bad_arguments(data, options, message):
    with pytest.raises(fs.InputError, match=message):
        fs.fair_audit(data, **{"prediction": "score", "sensitive": "sex + age", **options})


@pytest.mark.parametrize(("n", "favoured", "flagged"), [(20, 7, False), (2000, 700, True), (20_000, 9000, False)])
def test_a_flag_needs_size_and_significance(n, favoured, flagged):
    decided = np.r_[np.arange(n) < n / 2, np.arange(n) < favoured]
    for reference in ("a", "b"):
        audit = fs.fair_audit(
            prediction=decided, sensitive=np.repeat(["a", "b"], n), reference={"group": reference}, favourable=True
        )
        assert audit.groups["flag"].any() == flagged


def test_degenerate_rates_are_explained():
    groups = np.repeat(["a", "b"], 50)
    audit = partial(fs.fair_audit, favourable="high")
    assert "Nobody is on the favourable side" in audit(prediction=np.zeros(100), sensitive=groups).findings[1]
    shut_out = audit(prediction=groups == "a", sensitive=groups)
    assert shut_out.groups.loc[("group", "b"), ["impact_ratio", "impact_ratio_low", "flag"]].tolist() == [0, 0, True]
    assert audit(prediction=groups == "a", sensitive=groups, reference={"group": "b"}).groups["flag"].any()
    alone = audit(prediction=np.arange(50), sensitive=groups[:50])
    assert np.isnan(alone.attributes["delta_sp"].item())
    assert "No two groups" in alone.findings[1]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.simulation
def test_intervals_cover_on_identical_groups(weighted):
    rng, covered = np.random.default_rng(1), []
    for _ in range(300):
        weights = rng.lognormal(0, 0.5, 1000) if weighted else None
        audit = fs.fair_audit(
            prediction=rng.normal(size=1000),
            sensitive=rng.choice(list("abcde"), 1000),
            weights=weights,
            favourable="high",
        )
        groups = audit.groups[~audit.groups["reference"]]
        truths = {"impact_ratio": 1, "rate_diff": 0, "mean_diff": 0, "smd": 0, "auc": 0.5}
        covered.append(
            [
                ((groups[f"{name}_low"] <= true) & (true <= groups[f"{name}_high"])).all()
                for name, true in truths.items()
            ]
        )
        covered[-1].append(audit.attributes["delta_sp_low"].item() == 0)
    # Bonferroni's intervals over ten pairs err on the wide side, but ones that could never miss would be useless.
    assert ((np.mean(covered, axis=0) >= 0.93) & (np.mean(covered, axis=0) <= 0.99)).all()


@pytest.mark.simulation
def test_intervals_cover_a_real_gap():
    rng, covered, groups = np.random.default_rng(2), [], np.repeat(["a", "b"], [300, 150])
    rates = stats.norm.sf([0, 0.5])
    truths = {
        "impact_ratio": rates[1] / rates[0],
        "rate_diff": rates[1] - rates[0],
        "mean_diff": -0.5,
        "auc": stats.norm.cdf(-0.5 / 2**0.5),
    }
    for _ in range(500):
        scores = rng.normal(size=450) - 0.5 * (groups == "b")
        audit = fs.fair_audit(
            prediction=scores, sensitive=groups, threshold=0, favourable="high", reference={"group": "a"}
        )
        row = audit.groups.iloc[1]
        covered.append([row[f"{name}_low"] <= true <= row[f"{name}_high"] for name, true in truths.items()])
    assert_allclose(np.mean(covered, axis=0), 0.95, atol=0.03)


def test_cutoffs_split_ties_to_favour_the_share(data):
    data["grade"] = np.minimum(data.claims, 2)
    audit = fs.fair_audit(
        data.assign(sex=data.sex.where(data.index > 50)), prediction="grade", sensitive="sex", favourable="high"
    )
    for (_, sex, share), row in audit.cutoffs.iterrows():
        above, tied = data.grade > row["threshold"], data.grade == row["threshold"]
        chances = above + tied * (share - above.mean()) / tied.mean()
        assert chances.between(0, 1).all()
        assert row["overall_rate"] == pytest.approx(share)
        assert row["rate"] == pytest.approx(chances[(data.sex == sex) & (data.index > 50)].mean())
    assert "90% 75% 50% 25% 10%" in text(audit.summary(full=True))


def test_an_outcome_coded_otherwise_must_be_explained(data):
    data["decision"] = np.where(data.hired, 1, 2)
    audit = partial(fs.fair_audit, data, prediction="decision", outcome="hired", sensitive="sex", favourable=1)
    with pytest.raises(fs.InputError, match="Pass favourable_outcome=0 or favourable_outcome=1"):
        audit()
    assert audit(favourable_outcome=1).groups["accuracy"].tolist() == [1, 1]
    assert "Check which values" in text(audit(favourable_outcome=0))
    assert "Check which values" not in text(audit(favourable_outcome=1))


def test_the_summary_says_what_it_left_out_and_assumed(data):
    data.loc[:9, "job"] = "pilot"
    data["hired"] = data.hired.astype(float).where(data.index >= 7)
    good = {"favourable": "high", "favourable_outcome": 1}
    said = text(fs.fair_audit(data, prediction="score", outcome="hired", sensitive="job", weights="w", **good))
    for phrase in ("(missing in 7 rows)", "2% of the weight: 'job: pilot'", "threshold=0.5", "the outcome is 1"):
        assert phrase in said


def test_attributes_from_other_libraries(data):
    frame = data[["sex", "job"]]
    expected = fs.fair_audit(
        data, prediction="score", sensitive="sex + job", intersections=None, favourable="high"
    ).groups
    for sensitive in (pl.from_pandas(frame), pa.Table.from_pandas(frame), [data.sex, data.job]):
        found = fs.fair_audit(
            prediction=pa.array(data.score), sensitive=sensitive, intersections=np.False_, favourable="high"
        )
        assert found.groups.equals(expected)
    lazy = dd.from_pandas(data, npartitions=2)
    for given in ({"prediction": lazy.score, "sensitive": data.sex}, {"prediction": "score", "sensitive": lazy.sex}):
        with pytest.raises(fs.InputError, match="Dask collection"):
            fs.fair_audit(**given)


@pytest.mark.parametrize("options", [{"bins": {"age": "45"}}, {"intersections": 3}, {"intersections": [3]}])
def test_options_of_the_wrong_shape(data, options):
    with pytest.raises(fs.InputError, match="must be"):
        fs.fair_audit(data, prediction="score", sensitive="sex + age", **options)


def test_the_gap_plot_keeps_long_labels_apart(data):
    data["unit"] = "a" * 40 + data.job + "z" * 40
    audit = fs.fair_audit(data, prediction="score", sensitive="unit", favourable="high")
    assert len({label.get_text() for label in audit.plot(ax=Figure().add_subplot()).get_yticklabels()}) == 3
    with pytest.raises(fs.InputError, match="ax must be"):
        audit.plot(ax="x")


@pytest.mark.parametrize("dtype", ["float64", "float32", "Float32"])
def test_a_value_at_a_cut_is_a_tie_in_any_precision(dtype):
    data = pd.DataFrame({"score": np.tile([0.1, 0.3, 0.7, 0.9], 50), "share": np.repeat([0.1, 0.7], 100)}, dtype=dtype)
    for threshold, favourable, rate in ((0.3, "high", 0.5), (0.7, "low", 0.5), (0.3 - 1e-9, "high", 0.75)):
        options = {"threshold": threshold, "favourable": favourable, "bins": {"share": [0.7]}}
        audit = fs.fair_audit(data, prediction="score", sensitive="share", **options)
        assert audit.threshold == threshold
        assert audit.groups[["n", "rate"]].to_numpy().tolist() == [[100, rate]] * 2


def test_a_category_that_spells_the_favourable_label_twice_is_pointed_out():
    frame = pd.DataFrame({"d": pd.Categorical(["yes", "Yes", "no", "no"] * 50), "g": np.repeat(["a", "b"], 100)})
    with pytest.warns(fs.FairstatsWarning, match="only 'yes' counts as favourable, and not 'Yes'"):
        apart = fs.fair_audit(frame, prediction="d", sensitive="g", favourable="yes")
    with pytest.warns(fs.FairstatsWarning, match="were merged"):
        merged = fs.fair_audit(frame.astype(str), prediction="d", sensitive="g", favourable="yes")
    assert_allclose(np.c_[apart.groups["mean"], merged.groups["mean"]], [[0.25, 0.5]] * 2)


def test_a_clustered_audit_needs_no_memory_for_each_pair_of_groups():
    rng, n = np.random.default_rng(0), 30_000
    data = pd.DataFrame({"score": rng.random(n), "group": rng.integers(300, size=n), "site": rng.integers(500, size=n)})
    tracemalloc.start()
    audit = fs.fair_audit(data, prediction="score", sensitive="C(group)", cluster="site", favourable="high")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert audit.attributes["delta_sp"].item() == pytest.approx(np.ptp(audit.groups["rate"]))
    assert peak < 60e6  # the pairs' clusters alone would take over 300 MB
