import numpy as np
import pytest
from helpers import people, text

import fairstats as fs

SEARCH = {"sensitive": "sex", "incumbent": "old", "select": 0.4, "favourable": True}


def applicants(n=8000, seed=0):
    """The incumbent leans on x1, which goes with sex, and misses x2."""
    data = people(n, seed)
    return data[["hired", "x1", "x2", "x3", "job", "sex"]].assign(old=data.x1 - 0.5 * data.x3)


@pytest.fixture(scope="module")
def search():
    return fs.fair_search("hired ~ .", applicants(), **SEARCH)


def test_it_recommends_a_model_that_is_fairer_and_no_worse_on_new_rows(search):
    table = search.candidates
    assert set(table["dropped"].dropna()) == {"x1"}
    assert set(table["kind"]) == {"linear", "boosted"}
    passed = table.index[table["fairer_in_choice"] & table["no_loss_in_choice"]]
    assert search.best_name == search.choice.performance.loc[passed, "impact_ratio"].idxmax()
    row = fs.fair_compare({"old": "old", "new": search.best}, applicants(50_000, seed=1)).performance.loc["new"]
    assert row["impact_ratio_diff"] > 0.1
    assert row["outcome_rate_selected_diff"] > -0.02
    assert "old" not in search.best.contributions()


def test_it_fits_chooses_and_reports_on_different_rows(search):
    data, part = applicants(), search.rows
    assert part.value_counts().to_dict() == {"fit": 4000, "choose": 2000, "report": 2000}
    assert list(search.best.fittedvalues.index) == list(data.index[part == "fit"])
    again = fs.fair_compare({"incumbent": "old", **search.models}, data[part == "report"])
    assert again.performance["impact_ratio_diff_low"][1:].equals(search.performance["impact_ratio_diff_low"][1:])
    direct = fs.fair_boost(
        "hired ~ . - old", data[part == "fit"], sensitive="sex", select=0.4, favourable=True, bounds=fs.ImpactRatio(0.8)
    )
    assert search.models["boosted, limit 0.8"].predict(data).equals(direct.predict(data))


def test_the_report_records_what_was_tried(search, tmp_path):
    page = search.report(tmp_path / "search.html").read_text("utf-8")
    assert all(name in page.partition("What was tried")[2] for name in search.candidates.index)
    assert fs.load(search.models["linear without x1"].save(tmp_path / "fit")).params.filter(like="x1").empty


def test_it_says_when_nothing_is_better_and_what_failed():
    data = applicants(20_000).assign(old=lambda frame: frame.x1)
    options = {"kinds": "linear", "bounds": fs.ImpactRatio([0.6, 0.9]), **SEARCH}
    none = fs.fair_search("hired ~ x1", data, **options)
    assert none.best is None
    assert none.findings[0].startswith("No alternative is recommended")
    assert f"none of {len(none.candidates)} was" in none.findings[0]  # those that gave no model were tried too
    assert "linear, limit 0.9: No model was found" in text(none)
    strict, lenient = (
        fs.fair_search(
            "hired ~ x1 + x3",
            data,
            tolerance=each,
            **options | {"incumbent": data.x1 - 0.7 * data.x3, "bounds": fs.ImpactRatio(0.9)},
        )
        for each in (0, 0.2)
    )
    assert strict.best is None
    assert "cost least" in text(strict)
    assert lenient.candidates.loc[lenient.best_name, "no_loss"]


def test_later_rows_clusters_signs_and_missing_predictors():
    data, later = applicants(3000), applicants(1000, seed=1)
    data = data.assign(x2=data.x2.mask(data.index % 4 == 0), family=data.index // 3, old=-data.old)
    options = {"test": later.assign(family=later.index, old=-later.old), "cluster": "family", "signs": {"x1": "+"}}
    with pytest.warns(fs.FairstatsWarning) as caught:
        search = fs.fair_search("hired ~ .", data, bounds=fs.ImpactRatio(0.7), **options, **SEARCH)
    said = " ".join(str(each.message) for each in caught)
    assert "Linear models were not tried" in said
    assert "runs the other way" in said
    assert (search.nobs, search.rows.groupby(data.family).nunique().max()) == (1000, 1)
    assert list(search.models) == ["boosted", "boosted, limit 0.7", "boosted without x1"]
    assert np.all(search.performance["auc"] > 0.6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"incumbent": "olde"}, "Did you mean 'old'"),
        ({"select": None}, "select must"),
        ({"bounds": fs.RateGap(0.1)}, "start with an ImpactRatio"),
        ({"kinds": "forest"}, "kinds must"),
        ({"tolerance": {"gini": 0.1}}, "tolerance"),
        ({"signs": {"x11": "+"}}, "Did you mean 'x1'"),
        ({"reference": {"sex": "x"}}, "not a group"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(fs.InputError, match=message):
        fs.fair_search("hired ~ .", applicants(1000), **SEARCH | options)
