from functools import partial

import numpy as np
import pytest
from helpers import MODEL, columns, people, r_squared
from numpy.testing import assert_allclose

import fairstats as fs
from fairstats.data.sources import Memory


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"blind": False},
        {"blind": True, "ridge": 4},
        {"criterion": "equalized_odds", "weights": "w"},
        {"kernel": "rff"},
        {"confidence": 0.8},
    ],
)
@pytest.mark.parametrize("family", [None, "poisson"])
def test_each_point_is_a_single_fit(options, family):
    train, test = people(700), people(500, seed=1)
    model = {"formula": "claims ~ x1 + x2 + x3", "sensitive": "sex + age", **options}
    model |= {"family": family, "exposure": "hours"} if family else {}
    path = fs.fair_path(data=train, eps=[1, 0.03, 0.06], test=test, **model)
    assert path.table["eps"].tolist() == [0.03, 0.06, 1]
    weights = test.w if "weights" in options else None
    for (_, row), (_, judged) in zip(path.table.iterrows(), path.audit(favourable="high").iterrows(), strict=True):
        fit = (fs.fair_glm if family else fs.fair_ols)(data=train, eps=row["eps"], **model)
        assert_allclose(path.at(row["eps"]).fittedvalues, fit.fittedvalues, atol=1e-8)
        assert_allclose(
            row[["cod", "corr[sex[T.m]]", "corr[age]"]].astype(float), [fit.cod, *fit.correlations], atol=1e-9
        )
        predicted = fit.predict(test)
        if family:
            assert row["mean_deviance"] == pytest.approx(fit.deviance / 700)
        else:
            assert (
                row["test_rmse"]
                == judged["rmse"]
                == pytest.approx(np.average((predicted - test.claims) ** 2, weights=weights) ** 0.5)
            )
        if "kernel" not in options:
            # The plain fit has no coefficients for the attributes, which a path shows as 0.
            params = path.params.loc[row["eps"]]
            assert set(fit.params.index) <= set(params.index)
            assert_allclose(params, fit.params.reindex(params.index, fill_value=0), atol=1e-8)
            linear = np.log(predicted / test.hours) if family else predicted
            given = test.claims if "criterion" in options else None
            assert row["test_cod"] == pytest.approx(r_squared(linear, columns("sex + age", test), weights, given))
        groups = fit.audit(test, intersections=False, favourable="high").groups
        assert (judged["smd"], judged["impact_ratio"]) == pytest.approx(
            (groups["smd"].groupby("attribute").agg(np.ptp).max(), groups["impact_ratio"].min())
        )


@pytest.mark.parametrize("blind", [None, False])
def test_the_default_grid_spans_the_trade_off(blind):
    table = fs.fair_path(data=people(), blind=blind, **MODEL).table
    assert table["binding"].tolist() == [True] * 20 + [False]
    assert table["rmse"].is_monotonic_decreasing
    assert table["cod"].iloc[[0, -1]].tolist() == pytest.approx(
        [0, fs.fair_ols(data=people(), eps=1, blind=blind, **MODEL).cod]
    )


def test_the_table_reads_the_rows_no_more_than_one_fit_does(monkeypatch):
    passes, chunks = [], Memory.chunks
    monkeypatch.setattr(Memory, "chunks", lambda self: passes.append(1) or chunks(self))
    fs.fair_ols(data=people(), **MODEL)
    single = len(passes)
    assert len(fs.fair_path(data=people(), eps=np.linspace(0, 1, 100), **MODEL).table) == 100
    assert len(passes) == 2 * single > 0


def test_selecting_by_a_target():
    path = fs.fair_path(data=people(3000), **MODEL)
    table, select = path.audit(favourable="high"), partial(path.select, favourable="high")
    for target, met in (
        ({"impact_ratio": 0.8}, table.impact_ratio >= 0.8),
        ({"smd": 0.5, "cod": 0.2}, (table.smd <= 0.5) & (table.cod <= 0.2)),
    ):
        assert 0 < select(**target).eps == table.eps[met].max() < table.eps.max()
    with pytest.raises(fs.InputError, match="The best on it: impact_ratio 0.9"):
        select(impact_ratio=1)
    with pytest.raises(fs.InputError, match="a target"):
        path.select()


def test_what_a_path_leaves_out_is_said():
    with pytest.warns(fs.FairstatsWarning, match="too small to promise eps of 0.0001"):
        assert fs.fair_path(data=people(), eps=[1e-4, 0.2], confidence=0.9, **MODEL).table["eps"].tolist() == [0.2]
    test = people(50, seed=1)
    test.loc[:2, "job"] = "pilot"
    with pytest.warns(fs.FairstatsWarning, match="3 held-out rows"):
        path = fs.fair_path(data=people(), test=test, **MODEL)
    assert_allclose(path.table["test_rmse"], fs.fair_path(data=people(), test=test[3:], **MODEL).table["test_rmse"])


def test_held_out_rows_of_one_group_give_no_cod():
    data = people()
    with pytest.warns(fs.FairstatsWarning, match="'sex' has only one value in the held-out rows"):
        path = fs.fair_path("y ~ x1", data, sensitive="sex", test=data[data.sex == "f"])
        assert path.table["test_cod"].isna().all()
    with pytest.warns(fs.FairstatsWarning), pytest.raises(fs.InputError, match="give no cod"):
        path.select(cod=0.05)


def test_the_worst_gap_is_between_any_two_groups_unless_one_is_named(wages):
    path = fs.fair_path("wage ~ education + occupation + union", wages, sensitive="ethnicity", blind=False)
    fitted = [path.at(eps).fittedvalues for eps in path.table["eps"]]
    means = [values.groupby(wages.ethnicity, observed=True).mean() / values.std(ddof=0) for values in fitted]
    assert_allclose(path.audit()["smd"], [np.ptp(each) for each in means], atol=1e-9)
    named = path.audit(reference={"ethnicity": "other"})
    assert_allclose(named["smd"], [(each - each["other"]).abs().max() for each in means], atol=1e-9)
    chosen = path.select(smd=0.3)
    assert np.ptp(chosen.audit().groups["smd"]) <= 0.3


def test_a_path_says_what_its_gaps_need_and_leave_out():
    data = people().assign(denied=lambda frame: np.where(frame.y > 0, "yes", "no"))
    path = fs.fair_path("denied ~ x1", data, sensitive="sex", family="binomial", eps=[0, 1])
    assert "impact_ratio" not in path.audit()
    with pytest.raises(fs.InputError, match='Pass favourable="no" or favourable="yes"'):
        path.select(impact_ratio=0.1)
    assert path.select(smd=9).eps == 1
    data.loc[:3, "sex"] = "x"
    with pytest.warns(fs.FairstatsWarning, match="Too small to compare.*sex: x.*min_share=0"):
        fs.fair_path("y ~ x1", data, sensitive="sex + job", eps=[0, 1]).select(smd=9)
    with pytest.warns(fs.FairstatsWarning, match="unweighted"):
        fs.fair_path("y ~ x1", data, sensitive="job", weights="w", eps=[0, 1]).audit(data.drop(columns="w"))


def test_select_can_hold_the_share_fixed():
    data = people(4000)
    path = fs.fair_path("hired ~ x1 + x3", data, sensitive="sex", family="binomial", blind=True)
    with pytest.warns(fs.FairstatsWarning, match="in part by favouring"):
        path.select(impact_ratio=0.93, threshold=0.35, favourable=True)
    assert path.audit(select=0.6, favourable=True)["selected"].to_numpy() == pytest.approx(0.6)
    chosen = path.select(impact_ratio=0.9, select=0.6, favourable=True).fittedvalues.rank(pct=True) > 0.4
    assert 0.9 <= chosen[data.sex == "f"].mean() / chosen[data.sex == "m"].mean() < 0.94
