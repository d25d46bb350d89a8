"""Scores that hide an attribute to a limit, and probes that know what chance gives."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score

import fairstats as fs
from fairstats.cli import main
from fairstats.pca.hiding.projection import PenalisedProjection, group_contrasts
from fairstats.sklearn import FairPCA


def spread_apart(n, seed=0):
    """The groups have the same means. x0 and x1 have the most variance, but x0 is far more spread in one group."""
    rng = np.random.default_rng(seed)
    group = rng.choice(["a", "b"], n)
    data = pd.DataFrame(rng.normal(size=(n, 4)) * [1, 2, 1.5, 1], columns=["x0", "x1", "x2", "x3"])
    return data.assign(x0=data.x0 * np.where(group == "b", 4, 0.7), group=group)


def fresh_auc(pca, make):
    """By another learner, on two sets of rows that the reduction never saw."""
    train, test = make(4000, 1), make(4000, 2)
    forest = RandomForestClassifier(40, min_samples_leaf=30, random_state=0).fit(pca.transform(train), train.group)
    return roc_auc_score(test.group == "b", forest.predict_proba(pca.transform(test))[:, 1])


def hidden(data, limit=0.6, **options):
    return fs.fair_pca(
        data, **{"sensitive": "group", "d": 2, "bounds": fs.Recovery(limit), "progress": False} | options
    )


@pytest.fixture(scope="module")
def projected():
    return hidden(spread_apart(3000))


@pytest.fixture(scope="module")
def moved():
    return hidden(spread_apart(3000), blind=False)


def test_a_blind_projection_drops_the_column_that_tells(projected):
    assert fresh_auc(fs.fair_pca(spread_apart(3000), sensitive="group", d=2, eps=1), spread_apart) > 0.8
    assert fresh_auc(projected, spread_apart) < 0.62
    row = projected.bounds.loc["group"]
    assert row["achieved_low"] < row["achieved"] <= 0.6 < row["unbounded"]
    assert_allclose(projected.loadings.T @ projected.loadings, np.eye(2), atol=1e-9)
    assert projected.explained_variance.sum() > 0.95 * (2**2 + 1.5**2)
    assert projected.transform(spread_apart(5).drop(columns="group")).notna().all(axis=None)


def test_a_transport_keeps_more_and_says_how_much(moved, projected):
    assert fresh_auc(moved, spread_apart) < 0.62
    new = spread_apart(20_000, 3)
    columns = new.drop(columns="group")
    rebuilt = 1 - ((moved.inverse_transform(moved.transform(new)) - columns) ** 2).mean().sum() / columns.var().sum()
    assert moved.explained_variance_ratio.sum() == pytest.approx(rebuilt, abs=0.03)
    assert rebuilt > projected.explained_variance_ratio.sum() + 0.1


def lattice(n, seed=0):
    rng = np.random.default_rng(seed)
    group = rng.choice(["a", "b"], n)
    return (
        pd.DataFrame(rng.binomial(2, np.where(group == "b", 0.6, 0.3)[:, None], (n, 2)))
        .add_prefix("x")
        .assign(group=group)
    )


def test_discrete_columns_get_noise_that_is_the_same_in_any_batch(quick_probes, tmp_path):
    data = lattice(1500)
    pca = hidden(data, blind=False, d=1)
    assert "after noise of 0 " not in " ".join(str(pca).split())
    assert_allclose(pca.transform(data[::-7]), pca.scores[::-7], atol=1e-9)
    assert pca.scores["PC1"].nunique() == len(data)
    assert_allclose(fs.load(pca.save(tmp_path / "pca")).transform(data), pca.scores)


@pytest.mark.simulation
def test_on_discrete_columns_a_fresh_probe_is_near_the_limit_on_average():
    aucs = [fresh_auc(hidden(lattice(5000, seed), blind=False, d=1), lattice) for seed in range(10, 18)]
    assert np.mean(aucs) < 0.62


def test_they_survive_saving_and_pickling(projected, moved, tmp_path):
    new = spread_apart(50, 4)
    for pca in (projected, moved):
        for again in (fs.load(pca.save(tmp_path / "pca")), pickle.loads(pickle.dumps(pca))):
            assert_allclose(again.transform(new), pca.transform(new))
            assert again.bounds.equals(pca.bounds)
            assert str(again) == str(pca)


@pytest.mark.end_to_end
def test_the_frontier_has_the_auc_and_the_other_methods(projected, quick_probes, tmp_path):
    axes = projected.plot("frontier")
    assert "AUC" in axes.get_xlabel()
    assert {"plain PCA", "Kose and Shen's"} <= {text.get_text() for text in axes.get_legend().get_texts()}
    assert "easiest group" in projected.report(tmp_path / "pca.html").read_text("utf-8")


def test_a_limit_that_plain_pca_meets_gives_plain_pca(quick_probes):
    data = spread_apart(1000)
    plain = fs.fair_pca(data, sensitive="group", d=2, eps=1)
    assert_allclose(hidden(data, 0.99).scores, plain.scores, atol=1e-9)


def test_a_limit_out_of_reach_says_what_would_help(either_probes):
    with pytest.raises(fs.InfeasibleError, match=r"best that was reached is 0\.[6-9].*fewer components.*blind=False"):
        hidden(spread_apart(600), d=4)


@pytest.mark.end_to_end
def test_many_groups_a_number_and_weights(quick_probes):
    data = spread_apart(1200)
    rng = np.random.default_rng(5)
    data = data.assign(
        group=data.group.mask(rng.random(1200) < 0.3, "c").mask(data.index < 20, "rare"), w=rng.uniform(1, 2, 1200)
    )
    data["age"] = 40 + 5 * data.x3 + rng.normal(size=1200)
    with pytest.warns(fs.FairstatsWarning, match="does not cover 'group: rare'"):
        pca = hidden(data, 0.65, sensitive="group + age", weights="w")
    assert list(pca.bounds.index) == ["group", "age"]
    assert (pca.bounds["achieved"] <= 0.65).all()
    assert (pca.bounds["unbounded"] > [0.7, 0]).all()
    assert pca.loadings.loc["x3"].abs().max() < 0.1


@pytest.mark.end_to_end
def test_the_estimator_the_command_and_files_take_it(quick_probes, tmp_path, capsys):
    data = spread_apart(1500)
    assert_allclose(FairPCA("group", d=2, bounds=fs.Recovery(0.6)).fit_transform(data), hidden(data).scores)
    data.to_parquet(tmp_path / "rows.parquet")
    assert hidden(tmp_path / "rows.parquet").bounds["achieved"].item() <= 0.6
    assert main(["pca", str(tmp_path / "rows.parquet"), "--sensitive", "group", "--d", "2", "--recovery", "0.6"]) == 0
    assert "penalised projection" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"eps": 0.1}, "takes no beta, eps"),
        ({"d": 0.5}, "whole number"),
        ({"legitimate": "x3"}, "cannot go with legitimate"),
        ({"bounds": fs.MeanGap(1)}, "takes one bound"),
        ({}, "two groups of 'group' with 100 rows"),
    ],
)
def test_what_it_refuses(options, message):
    with pytest.raises(fs.InputError, match=message):
        hidden(spread_apart(150), **options)


def test_the_penalised_gradient_is_the_numerical_one():
    data = spread_apart(200)
    columns = data.drop(columns="group").to_numpy()
    contrasts = group_contrasts([(data.group == "b").to_numpy(float)], np.ones(200))
    problem = PenalisedProjection.of(columns, contrasts, np.cov(columns.T), 2, 0)
    start = np.random.default_rng(0).normal(size=(4, 2))
    numerical = approx_fprime(start.ravel(), lambda flat: problem._loss(flat.reshape(4, 2), 10.0)[0], 1e-3)
    assert_allclose(problem._loss(start, 10.0)[1].ravel(), numerical, atol=2e-3)


@pytest.mark.simulation
def test_the_best_of_many_small_groups_is_above_a_half_by_luck():
    rows = []
    for seed in range(2):
        noise = pd.DataFrame(np.random.default_rng(seed).normal(size=(120, 6))).add_prefix("x")
        rows.append(
            fs.fair_pca(noise.assign(site=np.repeat(list("abcdefgh"), 15)), sensitive="site", d=3, eps=1)
            .audit()
            .attributes
        )
    table = pd.concat(rows)
    assert table["chance"].mean() == pytest.approx(table[["linear_probe", "tree_probe"]].mean(axis=None), abs=0.05)
    assert (table["chance"] > 0.6).all()
    assert (table["p_value"] > 0.05).all()
    assert not table["recovered"].any()


def test_on_few_rows_trees_find_what_a_line_does():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(946, 5))).add_prefix("x")
    data["age"] = 40 + 3.3 * data.x0 + 10 * rng.normal(size=946)
    audit = fs.fair_pca(data, sensitive="age", d=5, eps=1).audit()
    row = audit.attributes.loc["age"]
    assert row["tree_probe"] > row["linear_probe"] - 0.03 > 0.03
    assert (row["recovered_by"], row["p_value"] < 0.001) == ("linear", True)
    assert "a linear probe recovers" in audit.findings[0]
