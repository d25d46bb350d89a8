"""With default arguments and a known truth, the verdict is right, or the call is refused."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import people
from numpy.testing import assert_allclose
from scipy.stats import fisher_exact

import fairstats as fs
from fairstats.cli import main

HIRED = {"prediction": "hired", "favourable": 1, "sensitive": "race"}


def table(**groups):
    """From each group's (hired, applicants)."""
    rows = [(name, int(at < hired)) for name, (hired, n) in groups.items() for at in range(n)]
    return pd.DataFrame(rows, columns=["race", "hired"])


def findings(result):
    return " ".join(result.findings)


def test_a_risk_score_is_not_taken_for_a_merit(dataset):
    compas = dataset("compas")
    call = {"prediction": "decile_score", "sensitive": "race"}
    silent = fs.fair_audit(compas, **call)
    assert not [name for name in silent.groups if name.startswith(("rate", "impact", "flag", "odds", "p_", "selected"))]
    assert "delta_sp" not in silent.attributes and silent.threshold is None and silent.cutoffs.empty
    assert "favourable=" in findings(silent)
    flags = fs.fair_audit(compas, favourable="low", **call).groups.loc["race"].query("impact_ratio < 0.8")["flag"]
    assert flags["African-American"]


@pytest.mark.parametrize(
    "call",
    [
        lambda rows: fs.fair_audit(rows, prediction="y", sensitive="sex", threshold=0),
        lambda rows: fs.fair_audit(rows, prediction="y", sensitive="sex", select=0.5),
        lambda rows: fs.fair_audit(rows, prediction="hired", sensitive="sex"),
        lambda rows: fs.fair_audit(rows, prediction="y", sensitive="sex").flagged,
        lambda rows: fs.fair_audit(rows, prediction="y", sensitive="sex").plot("impact_ratio"),
        lambda rows: fs.fair_audit(rows, prediction="y", sensitive="sex + job").local_law_144(),
        lambda rows: fs.fair_audit(rows, prediction="y", sensitive="sex", outcome="hired", favourable_outcome=True),
        lambda rows: fs.fair_glm("hired ~ x1", rows, sensitive="sex", select=0.8),
        lambda rows: fs.fair_ols("y ~ x1", rows, sensitive="sex", threshold=0),
        lambda rows: fs.fair_boost("hired ~ x1", rows, sensitive="sex", select=0.8),
        lambda rows: fs.fair_ols("y ~ x1", rows, sensitive="sex", eps=1).reasons(),
        lambda rows: fs.fair_path("y ~ x1 + x2", rows, sensitive="sex").select(impact_ratio=0.8),
        lambda rows: fs.fair_compare(["x1", "x2"], rows, outcome="hired", sensitive="sex", select=0.5),
        lambda rows: fs.fair_search("hired ~ x1 + x3", rows, sensitive="sex", incumbent="x2", select=0.5),
    ],
)
def test_a_direction_is_asked_for(call):
    with pytest.raises(fs.InputError, match="Pass favourable="):
        call(people())


@pytest.mark.parametrize("outcome", [lambda yes: yes, lambda yes: yes * 1, lambda yes: np.where(yes, "yes", "no")])
def test_an_outcome_of_two_values_needs_its_own_direction(outcome):
    rows = people().assign(approved=lambda rows: outcome(rows.x1 > 0), defaulted=lambda rows: outcome(~rows.hired))
    good, bad = outcome(np.array([True, False])).tolist()
    call = {"prediction": "approved", "favourable": good, "outcome": "defaulted", "sensitive": "sex"}
    with pytest.raises(fs.InputError, match="favourable_outcome="):
        fs.fair_audit(rows, **call)
    tpr = fs.fair_audit(rows, **call, favourable_outcome=bad).groups["tpr"]
    assert_allclose(tpr, (rows.x1 > 0)[rows.hired].groupby(rows.sex).mean())


def test_an_audit_with_no_decision_has_the_same_means_in_every_form(tmp_path):
    rows = people().assign(p=lambda rows: 0.1 + 0.8 * (rows.sex == "m"))
    call = {"prediction": "x1", "outcome": "y", "reference": {"sex": "m"}}
    for options in (
        {"sensitive": "sex", "by": "job"},
        {"sensitive": "sex", "controls": "x2", "cluster": "firm", "weights": "w"},
        {"sensitive": fs.Probabilities("sex", {"m": "p"})},
    ):
        undecided, decided = (fs.fair_audit(rows, **call, **options, favourable=end) for end in (None, "high"))
        pd.testing.assert_frame_equal(undecided.groups, decided.groups[undecided.groups.columns])
        assert "FLAG" not in str(undecided)
        assert "Findings" in undecided.report(tmp_path / "audit.html").read_text("utf-8")


def test_a_small_group_is_tested_and_is_not_the_reference():
    audit = fs.fair_audit(table(a=(5000, 10_000), b=(8, 60), c=(40, 40), d=(0, 29)), **HIRED)
    groups = audit.groups.loc["race"]
    assert groups.index[groups["reference"]].tolist() == ["a"]
    assert groups.loc["b", "flag"] and groups.loc["b", "impact_ratio"] == pytest.approx(8 / 60 / 0.5)
    assert groups["small"].tolist() == [False, False, False, True]


def test_a_group_of_100_is_bounded():
    rng = np.random.default_rng(0)
    race = np.repeat(["a", "b", "c"], [6000, 4000, 150])
    x = rng.normal(size=(len(race), 3)) - np.outer(race == "c", [1.2, 0, 0])
    rows = pd.DataFrame(x, columns=["x1", "x2", "x3"]).assign(race=race, y=x.sum(axis=1) + rng.normal(size=len(race)))
    decision = {"sensitive": "race", "select": 0.5, "favourable": "high"}
    fit = fs.fair_ols("y ~ x1 + x2 + x3", rows, bounds=fs.ImpactRatio(0.8), **decision)
    rates = fit.decide().groupby(race).mean()
    assert fit.bounds["unbounded"].min() < 0.6
    assert rates["c"] / rates.max() >= 0.8
    assert "c" not in fit.bounds["reference"].tolist()


def test_the_flag_follows_the_adjusted_test():
    """The pass rates of the promotion examination in Ricci v. DeStefano."""
    audit = fs.fair_audit(table(White=(41, 68), Black=(9, 27), Hispanic=(6, 23)), **HIRED)
    groups = audit.groups.loc["race"].loc[["Black", "Hispanic"]]
    exact = [fisher_exact([[hired, n - hired], [41, 27]]).pvalue for hired, n in ((9, 27), (6, 23))]
    assert_allclose(groups["p_adjusted"], [2 * exact[0], 3 * exact[1]])
    assert groups["flag"].all() and audit.flagged
    assert "chance" not in findings(audit) and "adjusted p-value 0.046" in findings(audit)


@pytest.mark.parametrize("seed", range(25))
def test_the_flag_its_test_and_its_sentence_agree(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(15, 90, 4)
    audit = fs.fair_audit(
        table(**{f"g{at}": (rng.binomial(n, rng.uniform(0.3, 0.7)), n) for at, n in enumerate(sizes)}), **HIRED
    )
    groups = audit.groups
    past = ~groups["impact_ratio"].between(0.8, 1.25)
    assert groups["flag"].tolist() == (past & (groups["p_adjusted"] < 0.05)).tolist()
    assert audit.flagged == groups["flag"].any() == ("No group is flagged" not in findings(audit))


def months(seed, december):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"month": np.repeat(np.arange(1, 13), 600), "race": np.tile(["a", "b"], 3600)})
    chance = np.where((rows.month == 12) & (rows.race == "b"), 0.6 * december, 0.6)
    return rows.assign(hired=(rng.random(len(rows)) < chance) * 1)


def test_a_flagged_stratum_reaches_the_findings_the_flags_and_the_exit_status(tmp_path, capsys):
    rows = months(0, december=0.5)
    audit = fs.fair_audit(rows, by="month", **HIRED)
    assert audit.flagged and not audit.groups["flag"].any()
    assert "Where month is 12, 'b' is flagged" in findings(audit) and "No group is flagged" not in findings(audit)
    rows.to_csv(file := tmp_path / "rows.csv", index=False)
    command = f"audit {file} --prediction hired --favourable 1 --sensitive race --by month --json --fail-on-flag"
    assert main(command.split()) == 3
    assert json.loads(capsys.readouterr().out)["flags"] == ["12: race: b"]


def test_fair_strata_are_seldom_flagged():
    assert sum(fs.fair_audit(months(seed, december=1), by="month", **HIRED).flagged for seed in range(20)) <= 2


def test_a_check_that_can_test_nothing_does_not_pass(tmp_path, capsys):
    people().to_csv(file := tmp_path / "rows.csv", index=False)
    command = f"audit {file} --prediction y --sensitive sex".split()
    assert main([*command, "--fail-on-flag"]) == 1
    assert "--favourable high" in capsys.readouterr().err
    assert main([*command, "--favourable", "high", "--threshold", "700", "--fail-on-flag"]) == 1
    assert "Nobody" in capsys.readouterr().err
    assert main([*command, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["flagged"] is None


def test_a_fits_audit_uses_its_clusters():
    rows = people(100).assign(person=range(100)).iloc[np.repeat(range(100), 8)].reset_index(drop=True)
    fit = fs.fair_ols("y ~ x1 + x2", rows, sensitive="sex", eps=1, cluster="person")
    call = {"prediction": fit.fittedvalues, "sensitive": "sex", "favourable": "high"}
    clustered, independent = (fs.fair_audit(rows, **call, cluster=each).groups for each in ("person", None))
    for audit in (fit.audit(favourable="high"), fit.audit(rows, favourable="high")):
        assert_allclose(audit.groups["mean_diff_low"], clustered["mean_diff_low"])
    assert clustered["mean_diff_low"].min() < independent["mean_diff_low"].min() - 0.1


@pytest.mark.parametrize("favourable", ["high", "low"])
def test_select_means_one_thing(favourable, tmp_path):
    rows = people(1000).assign(grade=lambda rows: rows.y.round().clip(-1, 1))
    goodness = rows.grade if favourable == "high" else -rows.grade
    better, through = goodness.rank(method="min", ascending=False) - 1, goodness.rank(method="max", ascending=False)
    favoured = ((600 - better) / (through - better)).clip(0, 1)
    call = {"sensitive": "sex", "select": 0.6, "favourable": favourable}
    good = rows.hired if favourable == "high" else ~rows.hired
    rows.to_parquet(tmp_path / "rows.parquet", row_group_size=300)
    for source in (rows, tmp_path / "rows.parquet"):
        groups = fs.fair_audit(
            source, prediction="grade", outcome="hired", favourable_outcome=favourable, **call
        ).groups
        assert_allclose(groups["rate"], favoured.groupby(rows.sex).mean())
        assert_allclose(
            groups["precision"], (favoured * good).groupby(rows.sex).sum() / favoured.groupby(rows.sex).sum()
        )
    counted = rows.groupby(["sex", "grade"]).size().rename("n").reset_index()
    assert_allclose(fs.fair_audit(counted, prediction="grade", counts="n", **call).groups["rate"], groups["rate"])
    compared = fs.fair_compare(["grade"], rows, outcome="hired", **call)
    assert_allclose(compared.groups["impact_ratio"], groups["impact_ratio"])
    assert compared.performance["impact_ratio"].item() == pytest.approx(groups["impact_ratio"].min())


def test_a_tied_median_is_split_but_not_under_local_law_144():
    rows = table(a=(160, 200), b=(80, 200)).assign(sex=np.tile(["f", "m"], 200))
    rows["score"] = np.where(rows.hired, 5, np.tile([1, 2], 200))
    audit = fs.fair_audit(rows, prediction="score", favourable="high", sensitive="sex + race")
    assert_allclose(audit.groups.loc["race", "rate"], np.array([0.8, 0.4]) * 200 / 240)
    assert audit.flagged
    assert not audit.local_law_144().table["selected"].any()


def test_a_refusal_to_answer_is_no_group():
    rows = table(**{"Female": (50, 200), "Male": (50, 200), "Decline to self-identify": (40, 40)})
    audit = fs.fair_audit(rows, **HIRED)
    assert audit.groups["impact_ratio"].droplevel(0).to_dict() == {"Female": 1, "Male": 1}
    assert audit.attributes.loc["race", "unknown"] == 40
    assert "'Decline to self-identify' count as unknown" in findings(audit)
    with pytest.raises(fs.InputError, match="counts as unknown"):
        fs.fair_audit(rows, reference={"race": "Decline to self-identify"}, **HIRED)


def test_nor_is_it_in_a_bound_a_comparison_or_a_pay_gap():
    rows = people(900)
    rows.loc[:199, "sex"] = "Prefer not to say"
    decision = {"sensitive": "sex", "select": 0.5, "favourable": "high"}
    with pytest.warns(fs.FairstatsWarning, match="count as unknown"):
        fit = fs.fair_ols("y ~ x1 + x2 + x3", rows, bounds=fs.ImpactRatio(0.9), **decision)
    assert fit.nobs == 900 and set(fit.bounds.index.get_level_values("group")) == {"f", "m"}
    compared = fs.fair_compare(["x1", "x2"], rows, outcome="y", **decision)
    assert set(compared.groups.index.get_level_values("group")) == {"f", "m"}
    assert "count as unknown" in findings(compared)
    with pytest.warns(fs.FairstatsWarning, match="count as unknown"):
        gap = fs.fair_gap("np.log(pay) ~ x1", rows.assign(pay=np.exp(rows.y)), sensitive="sex")
    assert set(gap.gaps.index.get_level_values("group")) == {"f", "m"}
