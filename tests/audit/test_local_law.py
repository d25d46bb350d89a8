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
    law = audit.local_law_144(exclude=True)
    above = rows.score > rows.score.median()
    for name, groups in {"sex": rows.sex, "race": rows.race, "sex:race": rows.sex + " & " + rows.race}.items():
        expected, table = above.groupby(groups).agg(["size", "sum", "mean"]), law.table.loc[name]
        kept = expected["mean"].where(expected["size"] >= 0.02 * expected["size"].sum())
        np.testing.assert_allclose(table.loc[expected.index].iloc[:, :4], expected.assign(ratio=kept / kept.max()))
        assert table["applicants"]["(unknown)"] == groups.isna().sum()
        assert table["applicants"].sum() == 2000
    assert law.table.loc[("sex:race", "f & Pacific"), "applicants"] == 0
    assert "under 2% of the known applicants: Pacific" in law.findings[-1]


def test_small_categories_can_be_kept_and_a_threshold_makes_a_selection_rate(rows):
    audit = fs.fair_audit(rows, prediction="score", sensitive="age + sex + race", threshold=0.3, favourable="high")
    law = audit.local_law_144("sex", "race")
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


def test_the_unknown_do_not_count_towards_the_two_percent():
    table = pd.DataFrame(
        {"sex": ["f", "m"] * 4, "race": ["a"] * 4 + ["b"] * 2 + [None] * 2, "passed": [1, 1, 0, 0] * 2}
    )
    table = pd.concat([table.assign(n=[150, 150, 150, 150, 5, 5, 2500, 2500]), table[4:6].assign(passed=0, n=40)])
    audit = fs.fair_audit(table, prediction="passed", favourable=1, sensitive="sex + race", counts="n")
    for exclude in (False, True):
        assert audit.local_law_144(exclude=exclude).table["impact_ratio"]["race", "b"] == pytest.approx(2 / 9)


@pytest.mark.parametrize("options", [{}, {"threshold": 1, "inclusive": True}])
def test_each_job_has_its_tables_and_a_pass_mark_can_include_itself(rows, options, tmp_path):
    rows = rows.assign(job=np.where(rows.index % 3, "clerk", "driver"), score=rows.score.round())
    audit = fs.fair_audit(rows, prediction="score", sensitive="sex + race", favourable="high", by="job", **options)
    law = audit.local_law_144()
    counted = rows.score >= 1 if options else rows.score > rows.score.median()
    for job, own in rows.groupby("job"):
        rates = counted[own.index].groupby(own.race).mean()
        table = law.jobs.loc[job].loc["race"]
        np.testing.assert_allclose(table.loc[rates.index, ["rate", "impact_ratio"]], np.c_[rates, rates / rates.max()])
        assert table["applicants"].sum() == len(own)
    assert ("is at or above 1" in str(law)) == bool(options)
    assert set(pd.read_csv(law.to_csv(tmp_path / "t.csv"))["job"]) == {"(all)", "clerk", "driver"}


def test_the_report_has_the_auditors_statement_or_says_what_it_lacks(rows, tmp_path):
    audit = fs.fair_audit(rows, prediction="score", sensitive="sex + race", favourable="high")
    statement = {"auditor": "<An audit firm>", "audit_date": pd.Timestamp("2026-03-01"), "data_source": "2025's"}
    statement |= {"distribution_date": "1 May 2024", "exclude": True}
    assert "needs: reason for the exclusion." in str(audit.local_law_144(**statement))
    page = audit.local_law_144(reason="Too few", **statement).report(tmp_path / "law.html").read_text("utf-8")
    assert all(text in page for text in ("&lt;An audit firm&gt;", "2026-03-01<", "1 May 2024", "Too few"))
    assert "Before it is published" not in page
    with pytest.raises(fs.InputError, match="needs exclude=True"):
        audit.local_law_144(reason="Too few")
