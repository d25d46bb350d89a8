"""A table with counts gives what its repeated rows give."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import fairstats as fs
from fairstats.core.dealing import DealtPeople

pytestmark = pytest.mark.filterwarnings("ignore::fairstats.FairstatsWarning")


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    people = pd.DataFrame({"years": random.integers(10, size=5000), "shop": random.choice(list("abcd"), 5000)})
    people["sex"] = np.where(random.random(5000) < 0.3 + 0.04 * people.years, "m", "f")
    people["hired"] = random.binomial(1, expit(people.years / 3 + (people.shop == "b") - 2))
    table = people.value_counts().rename("n").sort_index().reset_index()
    return table.assign(w=1 + table.index % 3 / 2, office=table.index // 4)


def repeated(table):
    return table.loc[table.index.repeat(table.n)]


def boost(data, **options):
    return fs.fair_boost("hired ~ years + shop", data, sensitive="sex", **options)


@pytest.mark.parametrize(
    "options",
    [{}, {"weights": "w"}, {"cluster": "office"}, {"bounds": fs.MeanGap(0.03), "confidence": 0.8}],
    ids=["plain", "weights", "cluster", "bounded"],
)
def test_trees_are_those_of_the_repeated_rows(table, options):
    short = boost(table, counts="n", **options)
    long = boost(repeated(table), **options)
    assert (short.nobs, short.rounds) == (5000, long.rounds)
    assert (short.auc, short.deviance) == pytest.approx((long.auc, long.deviance))
    assert_allclose(short.predict(table), long.predict(table))


def test_the_least_number_is_of_people():
    cells = pd.DataFrame({"years": [0, 0, 1, 1], "hired": [0, 1, 0, 1], "sex": list("fmmf"), "n": [400, 100, 100, 400]})
    fit = fs.fair_boost("hired ~ years", cells, sensitive="sex", counts="n")
    assert fit.predict(cells).tolist() == pytest.approx([0.2, 0.2, 0.8, 0.8], abs=0.01)
    with pytest.raises(fs.InputError, match="at least 100"):
        fs.fair_boost("hired ~ years", cells.assign(n=24), sensitive="sex", counts="n")


def test_a_census_gives_each_cell_its_own_rate(table, monkeypatch):
    monkeypatch.setattr("fairstats.core.dealing.MOST_REPEATS", 10_000)
    census = table.assign(n=table.n * 100_000)
    fit = boost(census, counts="n", params={"learning_rate": 0.5})
    people = repeated(table)
    rates = people.groupby(["years", "shop"]).hired.transform("mean")
    assert fit.nobs == 500_000_000
    assert_allclose(fit.predict(people), rates, atol=0.01)
    assert fit.auc == pytest.approx(roc_auc_score(people.hired, rates), abs=0.001)


@pytest.mark.parametrize("clusters", [None, np.array([0, 1, 1, 2, 3])])
def test_everybody_is_dealt_once(clusters):
    counts = np.array([1, 3, 10**12, 70_001, 10**9])
    people = DealtPeople.of(counts, 4, 0, clusters)
    assert np.bincount(people.rows, people.sizes).tolist() == counts.tolist()
    if clusters is None:
        assert_allclose(np.bincount(people.parts, people.sizes), counts.sum() / 4, rtol=1e-4)
    else:
        assert pd.Series(people.parts).groupby(clusters[people.rows]).nunique().max() == 1


def test_proxies_are_those_of_the_repeated_rows(table):
    fit = fs.fair_glm("hired ~ years + shop", table, sensitive="sex", counts="n", eps=1)
    pd.testing.assert_frame_equal(fit.drivers(), fit.drivers(repeated(table).drop(columns="n")))


def test_the_typical_row_is_that_of_the_people(table, monkeypatch):
    monkeypatch.setattr("fairstats.model.contributions.TYPICAL_ROWS", 40)
    skewed = table.assign(n=table.n.mask(table.index == 0, 50_000))
    fit = boost(skewed, counts="n", params={"num_iterations": 10})
    exact = np.average(fit.contributions(skewed)["years"], weights=skewed.n)
    assert fit._details.typical["years"] == pytest.approx(exact, abs=0.15)
