"""A plot that thins its rows keeps the extreme ones, and says so."""

import dask.dataframe as dd
import numpy as np
import pytest
import scipy.stats
from helpers import people

import fairstats as fs

ROWS = 40_000


@pytest.fixture(scope="module")
def data():
    rows = people(ROWS)
    rows.loc[[7, 8, 39_000], "y"] = 50, 40, -30
    rows.loc[9, "x1"] = 25
    return rows


@pytest.fixture(scope="module")
def fit(data):
    return fs.fair_ols("y ~ x1 + x2", data, sensitive="sex", eps=1)


def drawn(axes):
    return np.vstack([np.asarray(points.get_offsets()) for points in axes.collections])


@pytest.mark.parametrize("lazy", [False, True])
def test_the_extremes_are_kept(fit, data, lazy):
    axes = fit.plot("residuals", data=dd.from_pandas(data, npartitions=11) if lazy else None)
    points = drawn(axes)
    assert len(np.unique(points, axis=0)) == len(points) <= 5000
    for shown, every in zip(np.sort(points.T), np.sort([fit.fittedvalues, fit.resid]), strict=True):
        assert np.r_[shown[:50], shown[-50:]] == pytest.approx(np.r_[every[:50], every[-50:]])
    assert "Thinned from 40,000 rows" in axes.texts[0].get_text()


def test_the_tails_of_a_qq_plot_are_at_their_own_ranks(fit):
    quantiles, values = drawn(fit.plot("qq")).T
    assert quantiles[-50:] == pytest.approx(scipy.stats.norm.ppf((np.arange(ROWS - 50, ROWS) + 0.5) / ROWS))
    standardised = scipy.stats.zscore(fit.resid.to_numpy())
    assert values[-1] == pytest.approx(standardised.max(), rel=0.03)
    probabilities = [0.05, 0.5, 0.95]
    at_probabilities = np.interp(scipy.stats.norm.ppf(probabilities), quantiles, values)
    assert at_probabilities == pytest.approx(np.quantile(standardised, probabilities), abs=0.07)


def test_tied_outliers_are_kept(data):
    tied = data.assign(y=np.where(data.index < 80, 99.0, data.hired))
    points = drawn(fs.fair_ols("y ~ job", tied, sensitive="sex", eps=1).plot("spread", resid="response"))
    assert (points[:, 1] > 9).sum() >= 50


def test_few_rows_are_all_drawn(fit, data):
    axes = fit.plot("residuals", data=data[:5000])
    assert (len(drawn(axes)), len(axes.texts)) == (5000, 0)


def test_a_reductions_scores_keep_their_extremes(data):
    fit = fs.fair_pca(data[["x1", "x2", "x3", "y", "sex"]], sensitive="sex", d=2)
    axes = fit.plot("scores")[1]
    assert drawn(axes).max(axis=0) == pytest.approx(fit.scores.max().to_numpy())
    assert "Thinned from 40,000 rows" in axes.texts[0].get_text()
