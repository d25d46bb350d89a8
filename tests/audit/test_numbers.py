"""The audit of a number: distributions, curves, and a summary that can be read."""

import pickle

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
from helpers import people, r_squared
from matplotlib.figure import Figure
from scipy import stats

import fairstats as fs
from fairstats.audit.statistics.splines import NaturalSpline
from fairstats.audit.text.leading import pictured_groups

SHAPES = "^(ks|q10|q50|q90)"
MEN = {"sex": "m"}
WOMEN = ("sex", "f")


def audit_of(data, **options):
    return fs.fair_audit(data, **{"prediction": "x1", "sensitive": "sex + age", "outcome": "y"} | options)


def said(audit):
    return " ".join(audit.findings)


def printed(audit):
    return " ".join(str(audit).split())


@pytest.mark.parametrize("seed", range(6))
def test_distances_and_percentiles_are_scipys_and_numpys(seed):
    data = people(300, seed)
    data["x1"] = (data["x1"] * (-1) ** seed).round([0, 1, 9][seed % 3])
    row = audit_of(data, reference=MEN).groups.loc[WOMEN]
    women, men = (scores for _, scores in data.groupby("sex")["x1"])
    assert row["ks"] == pytest.approx(stats.ks_2samp(women, men).statistic)
    assert row["ks_chance"] == pytest.approx(stats.kstwobign.isf(0.05) * np.sqrt(1 / len(women) + 1 / len(men)))
    for percent in (10, 50, 90):
        ours, theirs = (np.percentile(scores, percent, method="averaged_inverted_cdf") for scores in (women, men))
        assert row[f"q{percent}_diff"] == pytest.approx(ours - theirs)
        assert row[f"q{percent}_diff_low"] <= row[f"q{percent}_diff"] <= row[f"q{percent}_diff_high"]


def test_a_percentiles_interval_is_as_wide_as_theory_says():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x1": rng.normal(size=100_000), "sex": ["f", "m"] * 50_000})
    row = audit_of(data, sensitive="sex", outcome=None, reference=MEN).groups.loc[WOMEN]
    for share in (0.1, 0.5, 0.9):
        error = np.sqrt(2 * share * (1 - share) / 50_000) / stats.norm.pdf(stats.norm.ppf(share))
        name = f"q{100 * share:g}_diff"
        assert row[f"{name}_high"] - row[f"{name}_low"] == pytest.approx(2 * 1.96 * error, rel=0.1)


def test_counts_are_repeated_rows_and_weights_give_their_estimates():
    data = people(500).assign(times=lambda rows: rows["firm"] % 3 + 1)
    repeated = audit_of(data.loc[data.index.repeat(data["times"])])
    counted = audit_of(data, counts="times")
    pd.testing.assert_frame_equal(counted.groups.filter(regex=SHAPES), repeated.groups.filter(regex=SHAPES))
    pd.testing.assert_frame_equal(counted.attributes, repeated.attributes)
    pd.testing.assert_frame_equal(counted.curve(), repeated.curve())

    weighted = audit_of(data, weights="times").groups.loc["sex"]
    estimates = ["ks", "q10_diff", "q50_diff", "q90_diff"]
    pd.testing.assert_frame_equal(weighted[estimates], repeated.groups.loc["sex"][estimates])
    assert weighted["ks_chance"].max() > 1.4 * repeated.groups.loc["sex"]["ks_chance"].max()


def test_copies_in_one_cluster_add_no_information():
    data = people(1500).rename_axis("person").reset_index()
    once = audit_of(data, reference=MEN)
    copied = audit_of(pd.concat([data] * 4, ignore_index=True), reference=MEN, cluster="person")
    for figure in ("ks", "q10_diff", "q50_diff", "q90_diff"):
        rows = [audit.groups.loc[WOMEN] for audit in (once, copied)]
        widths = [row[f"{figure}_high"] - row[f"{figure}_low"] for row in rows]
        assert widths[1] == pytest.approx(widths[0], rel=0.05)
    widths = [(audit.curve()["error_high"] - audit.curve()["error_low"]).median() for audit in (once, copied)]
    assert 1 < widths[1] / widths[0] < 1.3  # more rows get more knots


def test_equal_means_do_not_hide_unequal_spreads():
    data = people(4000)
    data["x1"] = data["x3"] * np.where(data["sex"] == "f", 2, 1)
    audit = audit_of(data, sensitive="sex", reference=MEN)
    row = audit.groups.loc[WOMEN]
    assert row["mean_diff_low"] < 0 < row["mean_diff_high"]
    assert row["q10_diff_high"] < -1 < 1 < row["q90_diff_low"]
    assert "Distributions differ most by sex, between 'f' and 'm'" in said(audit)

    alike = said(audit_of(data.assign(y=data["x3"] + data["w"] - 1.65), prediction="x3"))
    assert "no distribution differs" in alike
    assert "No group's predictions are too high or too low" in alike
    assert "Along a curve" not in alike


def test_the_largest_bias_is_named_with_its_direction():
    data = people(2000)
    data["y"] = data["x1"] + data["x3"] + 2 * (data["sex"] == "f")
    assert "Predictions are too low for sex: f, whose bias is the largest: -2.0" in said(audit_of(data))


def test_a_curve_sees_a_u_whose_cod_is_zero():
    data = people(3000).assign(age=np.tile(np.arange(20.0, 70), 60))
    data["x1"] = ((data["age"] - 44.5) / 15) ** 2 + 0.5 * data["x3"]
    audit = audit_of(data)
    age = audit.attributes.loc["age"]
    assert age["cod"] < 0.001
    assert age["cod_curved"] == pytest.approx(r_squared(data["x1"], (data["age"] - 44.5) ** 2), abs=0.005)
    assert audit.attributes.loc["sex", "cod_curved"] == audit.attributes.loc["sex", "cod"]
    assert "Along a curve, age explains 7" in said(audit)
    curve = audit.curve("age")
    assert curve["prediction"].to_numpy() == pytest.approx(((curve.index - 44.5) / 15) ** 2, abs=0.12)


def test_the_spline_spans_patsys_natural_one():
    knots = np.array([1.0, 2, 4, 5, 9])
    x = np.linspace(-3, 14, 60)
    basis = NaturalSpline(knots, 8.0).basis(x)
    inside = (x >= 1) & (x <= 9)
    theirs = patsy.cr(x[inside], knots=knots[1:-1], lower_bound=1, upper_bound=9)
    assert basis[inside] == pytest.approx(np.asarray(theirs), abs=1e-10)
    assert np.diff(basis[x > 9], 2, axis=0) == pytest.approx(0, abs=1e-10)
    assert np.diff(basis[x < 1], 2, axis=0) == pytest.approx(0, abs=1e-10)


@pytest.mark.parametrize("cluster", [None, "firm"])
def test_a_curve_and_its_band_are_statsmodels(cluster):
    """With a knot at each of five values, the curve is a regression on their indicators."""
    data = people(1500).assign(age=lambda rows: (rows["age"] / 10).round().clip(2, 6))
    data.loc[::7, "y"] = np.nan
    data.loc[::11, "age"] = np.nan
    curve = audit_of(data, weights="w", cluster=cluster).curve()
    for name, values in {"prediction": data["x1"], "error": data["x1"] - data["y"]}.items():
        rows = data[values.notna() & data["age"].notna()]
        roots = np.sqrt(rows["w"])
        model = sm.OLS(values[rows.index] * roots, pd.get_dummies(rows["age"]).mul(roots, axis=0))
        robust = {"cov_type": "cluster", "cov_kwds": {"groups": rows["firm"]}} if cluster else {"cov_type": "HC3"}
        theirs = model.fit(use_t=True, **robust)
        assert curve[name].to_numpy() == pytest.approx(theirs.params.to_numpy())
        stretch = (curve[f"{name}_high"] - curve[name]) / (theirs.conf_int()[1] - theirs.params)
        assert stretch.between(1 - 1e-6, 1.1 if cluster else 1 + 1e-6).all()  # we allow for unequal clusters


def test_an_error_curve_stops_where_the_outcomes_do():
    data = people(2000)
    curve = audit_of(data.assign(y=data["y"].where(data["age"] < 45))).curve()
    assert curve.loc[45:, "error"].isna().all()
    assert curve.loc[:44, "error_low"].notna().all()
    assert curve["prediction"].notna().all()
    assert list(audit_of(data, outcome=None).curve()) == ["prediction", "prediction_low", "prediction_high"]


@pytest.mark.parametrize("kind", ["parquet", "dask"])
def test_streamed_rows_give_the_same(kind, tmp_path):
    data = people(1200).sort_values("age")
    source = tmp_path / "rows.parquet"
    data.to_parquet(source, row_group_size=300)
    if kind == "dask":
        source = pytest.importorskip("dask.dataframe").from_pandas(data, npartitions=3)
    whole, streamed = (audit_of(rows, weights="w", cluster="firm") for rows in (data, source))
    pd.testing.assert_frame_equal(streamed.groups, whole.groups)
    pd.testing.assert_frame_equal(streamed.attributes, whole.attributes)
    pd.testing.assert_frame_equal(streamed.curve(), whole.curve())


def test_rows_that_are_gone_cost_only_the_curve(tmp_path):
    path = tmp_path / "rows.parquet"
    people().to_parquet(path)
    audit = audit_of(path)
    people(300).to_parquet(path)
    assert "Mean prediction" in str(audit)
    with pytest.raises(fs.InputError, match="changed"):
        audit.curve()
    path.unlink()
    assert "rows can no longer be read" in audit.report(tmp_path / "audit.html").read_text()
    with pytest.raises(fs.InputError, match="needs the rows"):
        pickle.loads(pickle.dumps(audit)).curve()


def test_a_pickle_has_the_curve_and_not_the_rows():
    data = people(20_000)
    audit = fs.fair_ols("y ~ x1 + x2", data, sensitive="sex + age").audit()
    pickled = pickle.dumps(audit)
    assert len(pickled) < 4 * len(data)
    pd.testing.assert_frame_equal(pickle.loads(pickled).curve(), audit.curve())


def test_strata_have_their_own_distances():
    data = people(900)
    audit = audit_of(data, by="job", reference=MEN)
    nurses = audit_of(data[data["job"] == "nurse"], reference=MEN).groups.loc[WOMEN].filter(regex=SHAPES)
    assert audit.strata.loc[("nurse", *WOMEN), nurses.index].tolist() == pytest.approx(nurses.tolist())
    assert "KS, the percentiles and any curves do not allow for job" in printed(audit)


def test_absent_figures_are_explained():
    data = people(2000).assign(p=lambda rows: np.where(rows["sex"] == "f", 0.8, 0.1))
    data.loc[:31, "job"] = "pilot"
    data.loc[32:34, "job"] = "judge"
    audit = audit_of(data, sensitive=["job", fs.Probabilities("race", {"Black": "p"})])
    assert audit.groups.loc[[("job", "judge"), ("race", "Black")]].filter(regex=SHAPES).isna().all(axis=None)
    pilots = audit.groups.loc["job", "pilot"]
    assert np.isnan(pilots["q10_diff_low"])
    assert pilots["q50_diff_low"] < pilots["q50_diff"]
    assert "too few rows or clusters lie beyond it" in printed(audit)
    assert "known by probabilities have no KS" in printed(audit)
    with pytest.raises(fs.InputError, match="this audit has none"):
        audit.curve("race")
    assert "ks" not in audit_of(data, prediction="hired", favourable=True, outcome=None).groups


def test_a_curve_needs_a_numeric_attribute():
    audit = audit_of(people(), sensitive="sex + age + hours")
    with pytest.raises(fs.InputError, match=r"no curve for 'sex'.*'age', 'hours'"):
        audit.curve("sex")
    with pytest.raises(fs.InputError, match="Name the attribute"):
        audit.plot("curve")
    with pytest.raises(fs.InputError, match='attribute is for the plot "curve"'):
        audit.plot("ks", attribute="age")


def test_the_plot_has_a_panel_for_each_curve():
    audit = audit_of(people())
    for ax in (Figure().add_subplot(), Figure().add_axes((0.1, 0.1, 0.8, 0.8))):
        assert audit.plot("curve", ax, attribute="age") is ax
        for panel, name in zip(ax.figure.axes, ("prediction", "error"), strict=True):
            assert panel.lines[0].get_ydata() == pytest.approx(audit.curve()[name].to_numpy())


@pytest.mark.parametrize("favourable", [None, "high"])
def test_three_attributes_fit_on_a_page(favourable):
    audit = audit_of(people(3000), sensitive="sex + age + job", favourable=favourable)
    assert len(str(audit).splitlines()) <= 65
    assert len(audit.summary().tables[0]) >= 9
    assert len(audit.summary(full=True).tables[0]) == len(audit.groups) == 35
    pictured = audit.groups[pictured_groups(audit._setup, audit._tables)]
    assert len(pictured) <= 12
    assert pictured.groupby(level=0)["reference"].any().all()
    if favourable is None:
        assert {"gap", "bias", "RMSE"} <= set(audit.summary().tables[0])
    else:
        assert audit.groups["impact_ratio"].idxmin() in pictured.index


def test_a_gap_that_only_an_intersection_has_is_not_left_out():
    data = people(3000).assign(old=lambda rows: rows["age"] > 40)
    data["x1"] = data["x3"] + ((data["sex"] == "f") == data["old"])
    audit = audit_of(data, sensitive="sex + old + job")
    assert "By sex:old, the mean prediction is" in said(audit)
    assert "sex:old" in audit.summary().tables[0].index
