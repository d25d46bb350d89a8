import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from helpers import LENDING, loan_book, people, text
from sklearn.metrics import roc_auc_score

import fairstats as fs
from fairstats.core.sampling import deal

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
    assert search.verdict == "adopt"
    passed = table.index[table["verdict"] == "adopt"]
    assert search.best_name == search.performance.loc[passed, "impact_ratio"].idxmax()
    assert search.performance.loc[search.best_name, "auc_diff_low"] > -0.01
    row = fs.fair_compare({"old": "old", "new": search.best}, applicants(50_000, seed=1)).performance.loc["new"]
    assert row["impact_ratio_diff"] > 0.1
    assert row["outcome_rate_selected_diff"] > -0.02
    assert "old" not in search.best.contributions()


def test_every_row_is_judged_by_a_fit_that_did_not_see_it_and_the_model_has_them_all(search):
    data = applicants()
    assert search.nobs == search.best.nobs == len(data)
    folds = deal(np.arange(len(data)), 4, 0)
    held_out = np.empty(len(data))
    for fold in range(4):
        fit = smf.logit("hired ~ x1 + x2 + x3 + job", data[folds != fold].astype({"hired": int})).fit(disp=0)
        held_out[folds == fold] = fit.predict(data[folds == fold])
    assert search.performance.loc["linear", "auc"] == pytest.approx(roc_auc_score(data.hired, held_out), abs=1e-4)
    assert search.performance.loc["boosted", "auc"] == pytest.approx(search.models["boosted"].auc, abs=1e-4)
    direct = fs.fair_boost(
        "hired ~ . - old", data, sensitive="sex", select=0.4, favourable=True, bounds=fs.ImpactRatio(0.8)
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
    assert none.findings[0].startswith(f"None of the {len(none.candidates)} models tried")  # with those that failed
    assert none.verdict == "none"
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
    assert "more than the tolerance of 0 of AUC" in strict.findings[0]
    assert "auc" in strict.candidates.loc["linear, limit 0.9", "failed"]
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
    assert (search.nobs, search.models["boosted"].nobs) == (1000, 3000)
    assert list(search.models) == ["boosted", "boosted, limit 0.7", "boosted without x1"]
    assert np.all(search.performance["auc"] > 0.6)


def test_few_rows_against_the_truth_give_an_unclear_verdict_and_the_rows_that_would_settle_it():
    call = {"incumbent": "risk", "kinds": "linear", "bounds": fs.ImpactRatio(0.75), **LENDING}
    few = fs.fair_search("default ~ x1 + x2 + x3", loan_book(3000), **call)
    assert (few.verdict, few.best, few.best_name) == ("unclear", None, None)
    needed = few.candidates.loc[few.nearest_name, "rows_needed"]
    assert f"The nearest is {few.nearest_name!r}" in few.findings[0]
    assert f"About {needed:,.0f} rows would settle it" in few.findings[0]
    assert needed > 3000
    assert fs.fair_search("default ~ x1 + x2 + x3", loan_book(40_000), **call).verdict == "adopt"


def test_a_model_of_pure_noise_is_not_adopted_and_trees_that_fail_do_not_end_the_search():
    data = loan_book(3000)
    data["default"] = data["default"].sample(frac=1, random_state=0).to_numpy()
    with warnings.catch_warnings(action="ignore"):
        search = fs.fair_search("default ~ x2 + x3", data, incumbent="risk", tolerance=0.5, **LENDING)
    assert search.verdict == "none"
    assert "better than chance" in search.findings[0]
    assert search.candidates["fairer"].any()
    assert "no better than a constant" in search.candidates.loc["boosted", "failure"]


def test_a_model_that_harms_another_group_is_named_and_not_adopted():
    rng = np.random.default_rng(0)
    group = rng.choice(["a", "b", "c"], 12_000)
    skill, u, v = rng.normal(size=(3, 12_000))
    data = pd.DataFrame(
        {"group": group, "old": skill + u / 2 - (group == "b"), "x": skill + v / 2 - (group == "c") / 2}
    )
    data["hired"] = skill + rng.normal(size=12_000) > 0
    options = SEARCH | {"sensitive": "group", "kinds": "linear", "bounds": fs.ImpactRatio(0.5)}
    search = fs.fair_search("hired ~ x", data, **options)
    assert search.candidates.loc["linear", ["fairer", "no_loss"]].all()
    assert search.verdict == "none"
    assert "leaves 'group: c' worse off" in search.findings[0]
    assert "for 'group: b' to" in search.findings[1]
    assert "falls significantly for 'group: c'" in search.findings[2]
    assert search.groups.loc["linear", "worse_off"].tolist()[1:] == [False, True]


@pytest.mark.filterwarnings("ignore:The outcome is unknown")
def test_without_the_outcomes_of_the_refused_it_adopts_only_on_a_stated_assumption():
    call = {"incumbent": "risk", "kinds": "linear", "bounds": fs.ImpactRatio(0.75), **LENDING}
    data = loan_book(20_000)
    blind = fs.fair_search("seen ~ x1 + x2 + x3", data, **call)
    assert blind.verdict == "unclear"
    assert "assumed_rate" in blind.findings[0]
    assert fs.fair_search("seen ~ x1 + x2 + x3", data, assumed_rate=0.25, **call).verdict == "adopt"
    assert fs.fair_search("seen ~ x1 + x2 + x3", data, assumed_rate=0.7, **call).verdict == "none"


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
