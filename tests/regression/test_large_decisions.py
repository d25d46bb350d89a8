"""Decisions on Parquet and Dask. Every claim is checked by counting the decisions of all rows with pandas."""

import os
from pathlib import Path
from unittest import mock

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import fairstats as fs
from fairstats.data.parquet import Parquet
from fairstats.regression.large import sample

CALL = {"sensitive": "race", "reference": {"race": "a"}, "favourable": "high"}
RIGHT = " ~ x1 + x2 + x3 + job"


def applicants(n, seed=0):
    """Sorted by group, so that the smallest is in the last file alone."""
    rng = np.random.default_rng(seed)
    group = np.sort(rng.choice(3, n, p=[0.8, 0.19, 0.01]))
    x = rng.normal(size=(3, n)) - np.outer([0.8, 0.2, 0.0], group > 0)
    job = rng.choice(["clerk", "cook", "pilot"], n, p=[0.6, 0.398, 0.002])
    linear = x.sum(axis=0) + (job == "pilot")
    columns = {"x1": x[0], "x2": x[1], "x3": x[2], "job": job, "race": np.array(list("abc"))[group]}
    outcomes = {"y": linear + rng.normal(size=n), "repaid": 1.0 * (linear + rng.logistic(size=n) > 0)}
    return pd.DataFrame(columns | outcomes | {"w": rng.uniform(0.5, 2, n)})


def in_parts(data, count=6):
    return [data.iloc[rows] for rows in np.array_split(np.arange(len(data)), count)]


def stored(data, folder):
    for number, part in enumerate(in_parts(data)):
        part.to_parquet(folder / f"{number}.parquet")
    return folder


def rates(fit, data, weights=1.0):
    favoured = pd.DataFrame({"favoured": fit.decide(data) * weights, "all": weights})
    by_group = favoured.groupby(data["race"]).sum()
    return favoured["favoured"].sum() / favoured["all"].sum(), by_group["favoured"] / by_group["all"]


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    monkeypatch.setattr(sample, "LEAST_ROWS", 20_000)
    monkeypatch.setattr(sample, "MOST_ROWS", 20_000)


@pytest.fixture(scope="module")
def data():
    return applicants(120_000)


@pytest.fixture(scope="module")
def folder(data, tmp_path_factory):
    return stored(data, tmp_path_factory.mktemp("applicants"))


@pytest.mark.parametrize(("fitter", "response"), [(fs.fair_ols, "y"), (fs.fair_glm, "repaid")])
def test_a_ratio_holds_on_all_rows_in_few_passes_at_the_cost_of_a_fit_in_memory(data, folder, fitter, response):
    options = {**CALL, "select": 0.6, "bounds": fs.ImpactRatio(0.8), "confidence": 0}
    with mock.patch.object(Parquet, "reduce", autospec=True, side_effect=Parquet.reduce) as passes:
        fit = fitter(response + RIGHT, folder, **options)
    assert passes.call_count <= 15

    share, by_group = rates(fit, data)
    ratios = by_group[["b", "c"]] / by_group["a"]
    assert share == pytest.approx(0.6, abs=1e-4)
    assert 0.8 <= ratios.min() < 0.81
    whole = fitter(response + RIGHT, data, **options)
    assert_allclose(fit.bounds["achieved"].dropna()[:2], ratios, rtol=1e-12)
    assert_allclose(fit.bounds["unbounded"][:2], whole.bounds["unbounded"][:2], atol=2e-3)
    assert_allclose(fit.params, whole.params, atol=0.05)
    assert_allclose(fit.bse, whole.bse, rtol=0.25)
    assert "Impact ratio" in str(fit)


def test_the_deviance_is_that_of_all_rows(data, folder):
    fit = fs.fair_glm("repaid" + RIGHT, folder, select=0.6, bounds=fs.ImpactRatio(0.8), **CALL)
    p = fit.predict(data)
    assert fit.llf == pytest.approx(np.log(np.where(data["repaid"] == 1, p, 1 - p)).sum(), rel=1e-10)
    assert (fit.bounds["expected"].dropna() > 0.795).all()


def test_a_weighted_gap_holds_at_a_threshold_where_low_is_good(data, folder):
    call = {**CALL, "favourable": "low", "weights": "w"}
    with pytest.warns(fs.FairstatsWarning, match="met in part by favouring"):
        fit = fs.fair_ols("y" + RIGHT, folder, threshold=0.0, bounds=fs.RateGap(0.15), **call)
    _, by_group = rates(fit, data, data["w"])
    assert 0.13 < (by_group - by_group["a"]).abs().max() <= 0.15


@pytest.mark.parametrize("weigh", [{}, {"weigh": "exposure"}])
def test_counts_over_unequal_times_give_nearly_the_fit_in_memory(data, tmp_path, weigh):
    visits = np.random.default_rng(1).poisson(data["w"] * np.exp(0.3 * (data["x1"] + data["x2"] + data["x3"])))
    rows = data.assign(visits=visits)
    options = {**CALL, **weigh, "select": 0.6, "bounds": fs.ImpactRatio(0.8), "confidence": 0}
    streamed, whole = (
        fs.fair_glm("visits" + RIGHT, source, family="poisson", exposure="w", **options)
        for source in (stored(rows, tmp_path), rows)
    )
    assert streamed.bounds["achieved"][:2].min() >= 0.8
    assert_allclose(
        streamed.params[["Intercept", "x1", "x2", "x3"]], whole.params[["Intercept", "x1", "x2", "x3"]], atol=0.02
    )


def test_a_true_positive_gap_holds(data, folder):
    fit = fs.fair_glm("repaid" + RIGHT, folder, select=0.5, bounds=fs.RateGap(0.08, "true_positive"), **CALL)
    _, by_group = rates(fit, data[data["repaid"] == 1])
    assert 0.06 < (by_group - by_group["a"]).abs().max() <= 0.08


def test_rows_without_an_outcome_count(data, tmp_path):
    book = data.assign(repaid=data["repaid"].where(data["x1"] + data["x2"] > -1))
    with mock.patch.object(Parquet, "reduce", autospec=True, side_effect=Parquet.reduce) as passes:
        fit = fs.fair_glm("repaid" + RIGHT, stored(book, tmp_path), select=0.6, bounds=fs.ImpactRatio(0.8), **CALL)
    assert passes.call_count <= 15
    share, by_group = rates(fit, data)
    assert share == pytest.approx(0.6, abs=1e-4)
    assert by_group.min() / by_group["a"] >= 0.8


@pytest.mark.parametrize("bounds", [{"eps": 1}, {"bounds": fs.ImpactRatio(0.3)}])
def test_a_share_without_a_binding_bound_keeps_the_plain_fit(data, folder, bounds):
    fit = fs.fair_ols("y" + RIGHT, folder, select=0.25, **bounds, **CALL)
    assert_allclose(fit.params, fs.fair_ols("y" + RIGHT, data, sensitive="race", eps=1).params, rtol=1e-9)
    assert fit.decide(data).mean() == pytest.approx(0.25, abs=1e-4)


def test_few_rows_give_the_fit_in_memory(tmp_path):
    few = applicants(12_000)
    options = {**CALL, "select": 0.6, "bounds": fs.ImpactRatio(0.8)}
    streamed, whole = (fs.fair_ols("y" + RIGHT, rows, **options) for rows in (stored(few, tmp_path), few))
    assert_allclose(np.c_[streamed.params, streamed.bse], np.c_[whole.params, whole.bse], rtol=1e-5)


@pytest.mark.end_to_end
def test_a_path_and_a_report_count_all_rows(data, folder, tmp_path):
    path = fs.fair_path("y" + RIGHT, folder, select=0.6, bounds=fs.ImpactRatio([0.75, 0.85]), test=folder, **CALL)
    assert (path.table["achieved"] >= [0.75, 0.85]).all()
    assert_allclose(path.table["test_achieved"], path.table["achieved"], rtol=1e-12)
    fit = fs.fair_ols("y" + RIGHT, folder, select=0.6, bounds=fs.ImpactRatio(0.8), **CALL)
    assert_allclose(fit.audit().groups["rate"], rates(fit, data)[1], rtol=1e-12)
    assert "Impact ratio" in fit.report(tmp_path / "report.html").read_text("utf-8")


@pytest.mark.end_to_end
def test_a_lost_worker_changes_nothing(data, tmp_path):
    def read_or_die(part, tally):
        """The last partition kills its worker when it is read for the fifth time."""
        if part["race"].iloc[-1] == "c":
            with Path(tally).open("a") as file:
                file.write("x")
            if Path(tally).stat().st_size == 5:
                os._exit(1)
        return part

    def source(read, *arguments):
        return dd.from_delayed([dask.delayed(read)(part, *arguments) for part in in_parts(data)], meta=data[:0])

    options = {**CALL, "select": 0.6, "bounds": fs.ImpactRatio(0.8), "confidence": 0}
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, local_directory=str(tmp_path), **loopback)
    with cluster, Client(cluster) as client:
        before = set(client.run(os.getpid).values())
        fit = fs.fair_glm("repaid" + RIGHT, source(read_or_die, str(tmp_path / "tally")), **options)
        passes = (tmp_path / "tally").stat().st_size - 1
        errors = fit.bse
        assert len(before - set(client.run(os.getpid).values())) == 1
    assert passes <= 15
    undisturbed = fs.fair_glm("repaid" + RIGHT, source(lambda part: part), **options)
    assert_allclose(np.c_[fit.params, errors], np.c_[undisturbed.params, undisturbed.bse], rtol=1e-6)
    share, by_group = rates(fit, data)
    assert share == pytest.approx(0.6, abs=1e-4)
    assert by_group.min() / by_group["a"] >= 0.8
