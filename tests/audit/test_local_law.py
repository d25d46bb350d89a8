import numpy as np
import pandas as pd
import pytest

import fairstats as fs


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    race = rng.choice(np.array(["White", "Black", "=Asian", "Pacific", None]), 2000, p=[0.5, 0.25, 0.15, 0.01, 0.09])
    sex = np.where(race == "Pacific", "m", rng.choice(np.array(["f", "m", None]), 2000, p=[0.5, 0.45, 0.05]))
    return pd.DataFrame(
        {
            "sex": sex,
            "race": race,
            "age": rng.integers(20, 60, 2000),
            "score": rng.normal(size=2000) + 3 * (race == "Pacific"),
        }
    )


def test_the_tables_are_those_that_the_rules_describe(rows):
    audit = fs.fair_audit(
        rows, prediction="score", sensitive="sex + race", favourable="high", reference={"race": "Black"}
    )
    law = audit.local_law_144()
    above = rows.score > rows.score.median()
    for name, groups in {"sex": rows.sex, "race": rows.race, "sex:race": rows.sex + " & " + rows.race}.items():
        expected, table = above.groupby(groups).agg(["size", "sum", "mean"]), law.table.loc[name]
        kept = expected["mean"].where(expected["size"] >= 40)
        np.testing.assert_allclose(table.loc[expected.index].iloc[:, :4], expected.assign(ratio=kept / kept.max()))
        assert table["applicants"]["(unknown)"] == groups.isna().sum()
        assert table["applicants"].sum() == 2000
    assert law.table.loc[("sex:race", "f & Pacific"), "applicants"] == 0
    assert "under 2% of the applicants: Pacific" in law.findings[-1]


def test_small_categories_can_be_kept_and_a_threshold_makes_a_selection_rate(rows):
    audit = fs.fair_audit(rows, prediction="score", sensitive="age + sex + race", threshold=0.3, favourable="high")
    law = audit.local_law_144("sex", "race", exclude=False)
    assert law.table["impact_ratio"]["race", "Pacific"] == 1
    assert "selection rate" in str(law)
    with pytest.raises(fs.InputError, match="Name those two"):
        audit.local_law_144()


def test_outputs(rows, tmp_path):
    audit = fs.fair_audit(rows, prediction="score", sensitive="sex + race", favourable="high")
    law = audit.local_law_144()
    csv, book = pd.read_csv(law.to_csv(tmp_path / "t.csv")), pd.read_excel(law.to_excel(tmp_path / "t.xlsx"))
    assert "'=Asian" in set(csv["group"])
    assert "=Asian" in set(book["group"])
    for each in (csv, book):
        np.testing.assert_allclose(
            each[["applicants", "selected", "scoring_rate", "impact_ratio"]], law.table.iloc[:, :4]
        )
    for page in (law.report(tmp_path / "a.html"), audit.report(tmp_path / "b.html", local_law_144=True)):
        assert "Local Law 144: by sex:race" in page.read_text("utf-8")
    assert len(pd.read_excel(audit.to_excel(tmp_path / "all.xlsx"))) == len(audit.groups)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"weights": np.linspace(1, 2, 2000)}, "counts people"), ({"intersections": False}, "intersection")],
)
def test_refusals(rows, options, message):
    with pytest.raises(fs.InputError, match=message):
        fs.fair_audit(rows, prediction="score", sensitive="sex + race", favourable="high", **options).local_law_144()
