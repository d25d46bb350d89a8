"""Paired intervals that rest on very few rows or clusters."""

import numpy as np
import pandas as pd
import pytest
from helpers import text

import fairstats as fs
from fairstats.audit.statistics.paired import separation

OPTIONS = {"outcome": "o", "sensitive": "s", "select": 0.5, "favourable": "high", "favourable_outcome": 1}


def noise(cases):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"A": rng.normal(size=400), "B": rng.normal(size=400), "s": rng.choice(["f", "m"], 400)})
    data.loc[: cases - 1, ["A", "B"]] = data.loc[: cases - 1, ["A", "B"]].abs()
    return data.assign(o=(data.index < cases).astype(int), firm=data.index // 10)


@pytest.mark.parametrize(("cases", "cluster"), [(1, None), (10, "firm")])
def test_cases_in_one_row_or_one_cluster_give_no_interval(cases, cluster):
    comparison = fs.fair_compare(["A", "B"], noise(cases), cluster=cluster, **OPTIONS)
    row = comparison.performance.loc["B"]
    assert row[[f"{figure}_diff_{end}" for figure in ("auc", "gini", "ks") for end in ("low", "high")]].isna().all()
    assert np.isfinite(row["auc_diff"])
    assert "too few cases for an interval" in text(comparison)


def test_a_mean_outcome_of_one_row_gives_no_interval():
    data = noise(1)[:100].assign(o=lambda rows: 1000 * (rows.A + rows.B + np.sin(rows.index)))
    comparison = fs.fair_compare(["A", "B"], data, **OPTIONS | {"select": 0.01, "favourable_outcome": "high"})
    assert np.isnan(comparison.performance.loc["B", "outcome_rate_selected_diff_low"])
    assert "too few cases for an interval" in text(comparison)


@pytest.mark.parametrize("cases", [2, 3, 5])
def test_scores_of_pure_noise_seldom_differ(cases):
    rng = np.random.default_rng(cases)
    significant = []
    for _ in range(300):
        one, other = (separation(rng.normal(size=200), np.arange(200) < cases, np.ones(200)) for _ in range(2))
        low, high = (one["auc"] - other["auc"]).interval(None, 0.95)
        significant.append(low > 0 or high < 0)
    assert np.mean(significant) <= 0.08
