"""No combination of what is published isolates a few people."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
import scipy

import fairstats as fs
from fairstats.cli import main
from fairstats.pay.disclosure.ledger import Ledger

pytestmark = pytest.mark.filterwarnings("ignore::fairstats.FairstatsWarning")
MIN_SIZE = 4


def payroll(seed, n=120):
    rng = np.random.default_rng(seed)
    staff = pd.DataFrame(
        {
            "sex": rng.choice(np.array(["f", "m", None]), n, p=[0.45, 0.54, 0.01]),
            "race": rng.choice(list("abcd"), n, p=[0.6, 0.28, 0.1, 0.02]),
            "job": rng.choice(list("uvwxy"), n, p=[0.45, 0.3, 0.15, 0.08, 0.02]),
            "firm": rng.choice(["North", "South"], n, p=[0.85, 0.15]),
            "bonus": (rng.random(n) < 0.3) * rng.uniform(100, 900, n),
        }
    )
    return staff.assign(pay=rng.lognormal(10 - 0.1 * (staff.sex == "f"), 0.1))


def fewest_isolated(cells, most):
    """The fewest people that a combination of these sums involves, by trying every set of under `most` of them."""
    if not len(cells):
        return most
    kinds, sizes = np.unique(np.array(cells, dtype=float), axis=1, return_counts=True)
    is_published = kinds.any(axis=0)
    # Some people can be isolated exactly if their rows of the null space are linearly dependent.
    null = scipy.linalg.null_space(kinds[:, is_published])
    sizes = sizes[is_published]
    gram = null @ null.T
    fewest = most
    for count in range(1, most):
        sets = np.array(list(itertools.combinations(np.flatnonzero(sizes < most), count)), dtype=int).reshape(-1, count)
        sets = sets[sizes[sets].sum(axis=1) < most]
        is_dependent = np.linalg.eigvalsh(gram[sets[:, :, None], sets[:, None, :]])[:, 0] < 1e-9
        fewest = min([fewest, *sizes[sets[is_dependent]].sum(axis=1)])
    return fewest


def published(gap, staff, column, by_firm):
    """Who is in each row that has a figure in this column, going by the rows' labels alone."""
    staff = staff.assign(**{"sex:race": staff.sex + " & " + staff.race})
    category = staff.firm + " & " + staff.job if by_firm else staff.job
    tables = [(gap.gaps, np.ones(len(staff), dtype=bool))]
    if by_firm:
        tables += [(own.droplevel(0), staff.firm == firm) for firm, own in gap.entities.groupby(level=0)]
    for (label, attribute), own in gap.categories.groupby(level=[0, 1]):
        members = category == label
        if label == "(other categories)":
            of_attribute = gap.categories.xs(attribute, level=1)
            members = ~category.isin(of_attribute.dropna(subset="mean").index.get_level_values(0))
        tables.append((own.droplevel(0), members))

    for table, members in tables:
        for (attribute, group), row in table.dropna(subset=column).iterrows():
            is_member = staff[attribute] == group
            if group == "(others)":
                is_member = ~staff[attribute].isin(table.loc[attribute].dropna(subset="mean").index)
            assert row["mean"] == pytest.approx(staff.pay[members & is_member].mean())
            yield (members & is_member).to_numpy()


@pytest.mark.parametrize("seed", range(12))
def test_no_combination_of_the_published_cells_isolates_a_few_people(seed):
    staff = payroll(seed)
    by_firm = seed % 3 == 0
    options = {"sensitive": "sex + race", "by": "job", "variable": "bonus", "entity": "firm" if by_firm else None}
    gap = fs.fair_gap("np.log(pay) ~ 1", staff, min_size=MIN_SIZE, **options)
    cells = list(published(gap, staff, "mean", by_firm))
    assert len(cells) > 10
    assert fewest_isolated(cells, MIN_SIZE) == MIN_SIZE
    bonuses = [cell[staff.bonus > 0] for cell in published(gap, staff, "variable_n", by_firm)]
    assert fewest_isolated(bonuses, MIN_SIZE) == MIN_SIZE
    for table in (gap.gaps, gap.categories, gap.excluded):
        assert not table.filter(["n", "variable_n", "n_adjusted"]).isin(range(1, MIN_SIZE)).any(axis=None)
    assert gap.gaps.loc["sex"].loc[["f", "m"], "mean_gap"].notna().all()


def test_the_check_itself_finds_a_leak():
    people = np.arange(12)
    assert fewest_isolated([people < 12, people < 5, people >= 7], 5) == 2


def test_the_ledger_admits_margins_whose_inner_cells_are_small():
    sex = np.repeat([0, 1, 0, 1], [30, 30, 18, 2])
    race = np.repeat([0, 1], [60, 20])
    ledger = Ledger(2 * race + sex, np.ones(80, dtype=bool), 5)
    assert all(ledger.admit(np.flatnonzero(cell)) for cell in (sex == 0, sex == 1, race == 0, race == 1))
    assert not ledger.admit(np.flatnonzero((sex == 0) & (race == 1)))


@pytest.fixture
def with_a_director():
    staff = payroll(1, 200).dropna().query("job < 'x'")
    return pd.concat([staff, staff[:1].assign(sex="m", job="director", race="z", pay=987_654.0)], ignore_index=True)


def test_a_lone_person_is_pooled_and_shows_in_no_quartile(with_a_director):
    gap = fs.fair_gap("np.log(pay) ~ 1", with_a_director, sensitive="sex + race", by="job")
    assert gap.gaps.loc[("race", "(others)"), "n"] >= 5
    np.testing.assert_allclose(gap.quartiles["share"].groupby(["attribute", "quartile"]).sum(), 1)
    staff = with_a_director.assign(sex=with_a_director.sex.mask(with_a_director.job == "director", "x"))
    alone = fs.fair_gap("np.log(pay) ~ 1", staff, sensitive="sex").quartiles
    np.testing.assert_allclose(alone["n"].groupby("quartile").sum(), (len(staff) - 1) / 4)


def test_a_total_gap_is_cut_where_it_would_give_one_persons_bonus():
    staff = pd.DataFrame({"sex": ["f", "m"] * 10, "pay": 1000.0, "job": "a", "bonus": [0, 567] + [0] * 18})
    row = fs.fair_gap("np.log(pay) ~ 1", staff, sensitive="sex", by="job", variable="bonus").categories.iloc[0]
    assert (row["total_gap"], row["flag"]) == (0.05, True)


def test_a_plan_for_a_few_people_gives_no_cost_in_what_is_published(tmp_path, capsys):
    staff = pd.DataFrame({"sex": ["f", "m"] * 10, "pay": [700.0, 1000] * 2 + [1000] * 16, "job": "a"})
    staff.to_csv(tmp_path / "pay.csv", index=False)
    flags = ["--sensitive", "sex", "--by", "job", "--within", "category", "--include-review", "--target", "0.04"]
    assert main(["gap", str(tmp_path / "pay.csv"), "log(pay) ~ 1", *flags, "--json"]) == 0
    output = json.loads(capsys.readouterr().out)
    assert output["cost"] is None
    assert output["gaps_after"][0]["mean"] is None
