"""An interval for a new response holds in each group."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fairstats as fs


def costs(n, seed=0):
    """Cost is higher in one group, rises with age, and varies more among the old."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"group": rng.choice(list("abc"), n, p=[0.7, 0.2, 0.1]), "age": rng.uniform(20, 80, n)})
    data["sex"] = rng.choice(["f", "m"], n)
    data[["x1", "x2", "x3", "x4", "x5"]] = rng.normal(size=(n, 5)) + 0.3 * (data[["group"]] == "c").to_numpy()
    noise = rng.normal(size=n) * data.age / 50
    return data.assign(cost=data.x1 + data.x2 + 2 * (data.group == "c") + (data.sex == "m") + data.age / 30 + noise)


def fitted(data, **options):
    return fs.fair_ols("cost ~ x1 + x2 + x3 + x4 + x5", data, **{"sensitive": "group + sex + age", "eps": 0} | options)


def ends(fit, data, alpha=0.1, **options):
    return fit.get_prediction(data, **options).conf_int(obs=True, alpha=alpha)


def coverage(fit, alpha=0.1, **options):
    new = costs(40_000, 99)
    interval = ends(fit, new, alpha, **options)
    covered = new.cost.between(interval[0], interval[1])
    by_group = [covered.groupby(groups, observed=True).mean() for groups in (new.group, new.sex, pd.qcut(new.age, 4))]
    return pd.concat(by_group), (interval[1] - interval[0]).mean()


@pytest.mark.parametrize("alpha", [0.05, 0.1, 0.15, 0.5])
def test_every_group_is_covered_and_the_interval_is_no_wider(alpha):
    fit = fitted(costs(20_000))
    by_group, width = coverage(fit, alpha)
    normal, normal_width = coverage(fit, alpha, method="normal")
    assert_allclose(by_group, 1 - alpha, atol=0.07 * np.sqrt(alpha * (1 - alpha)))
    assert normal.min() < 1 - alpha - 0.1
    assert width < normal_width


def test_a_blind_fit_has_one_interval_that_covers_each_group():
    fit = fitted(costs(20_000), eps=0.001, blind=True)
    assert coverage(fit)[0].min() == pytest.approx(0.9, abs=0.015)
    person = costs(1).drop(columns=["group", "sex", "age"])
    assert ends(fit, person).notna().all(axis=None)


def test_small_groups_are_covered_on_average():
    """About 40 people are in the smallest group."""
    new = costs(5000, 99).query("group == 'c'")
    intervals = [
        ends(fitted(costs(400, seed + 100), sensitive="group"), new)
        for seed in (0, *range(2, 40))
        if (costs(400, seed + 100).group == "c").sum() >= 30
    ]
    assert np.mean([new.cost.between(one[0], one[1]).mean() for one in intervals]) == pytest.approx(0.9, abs=0.02)


def test_intervals_nest_at_any_level():
    fit = fitted(costs(3000))
    intervals = np.array([ends(fit, costs(20, 1), alpha) for alpha in (0.95, 0.6, 0.3, 0.1, 0.03, 0.005, 1e-4)])
    assert (np.diff(intervals[..., 1] - intervals[..., 0], axis=0) > 0).all()


def test_a_row_far_from_the_others_has_a_wider_interval():
    widths = ends(fitted(costs(500), sensitive="sex"), costs(1).loc[[0, 0]].assign(x3=[0, 100])).diff(axis=1)[1]
    assert widths.iloc[1] > 2 * widths.iloc[0]


def test_counts_are_repeated_rows_and_files_are_frames(tmp_path):
    data = costs(1500).assign(n=lambda rows: 1 + rows.index % 3)
    repeated = data.loc[data.index.repeat(data.n)].reset_index(drop=True)
    repeated.to_parquet(tmp_path / "rows.parquet")
    expected = ends(fitted(repeated), data)
    assert_allclose(ends(fitted(data, counts="n"), data), expected, atol=1e-6)
    assert_allclose(ends(fitted(tmp_path / "rows.parquet"), data), expected, atol=1e-6)


def test_they_survive_saving(tmp_path):
    data = costs(1000)
    fit = fitted(data)
    for again in (fs.load(fit.save(tmp_path / "fit")), pickle.loads(pickle.dumps(fit))):
        assert_allclose(ends(again, data), ends(fit, data))


def test_too_few_rows_get_the_normal_interval_and_a_small_group_is_named():
    few = fitted(costs(80))
    assert_allclose(ends(few, costs(5)), ends(few, costs(5), method="normal"))
    data = costs(1000).assign(group=lambda rows: rows.group.mask(rows.index < 12, "d"))
    fit = fitted(data, cov_type="HC1")
    with pytest.warns(fs.FairstatsWarning, match="Too small for intervals of their own.*group: d"):
        ends(fit, data[:1])
    assert ends(fit, data[20:]).notna().all(axis=None)
