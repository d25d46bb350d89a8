"""Outcomes that are known only for those who were approved."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from helpers import LENDING, loan_book, text
from numpy.testing import assert_allclose

import fairstats as fs

FORMULA = "seen ~ x1 + x2 + x3"
BOOK = loan_book(6000)
UNKNOWN = pytest.mark.filterwarnings("ignore:The outcome is unknown")


def ratio(decisions, rows):
    rates = decisions.groupby(rows.group).mean()
    return rates["b"] / rates["a"]


@pytest.mark.parametrize("fitter", [fs.fair_ols, fs.fair_glm, fs.fair_boost])
def test_the_share_and_the_bound_hold_on_all_applicants(fitter, tmp_path):
    fit = fitter(FORMULA, BOOK, bounds=fs.ImpactRatio(0.85), **LENDING)
    assert (fit.nobs, fit.dropped) == (4200, 0)
    assert fit.decide().equals(fit.decide(BOOK))
    assert fit.decide().mean() == pytest.approx(0.7, abs=0.002)
    assert 0.85 <= ratio(fit.decide(), BOOK) < 0.89
    assert fit.audit().nobs == 6000
    assert "1,800 rows lack only the outcome" in text(fs.load(fit.save(tmp_path / "fit")))


def test_the_coefficients_come_from_the_rows_with_an_outcome():
    fit = fs.fair_glm(FORMULA, BOOK, eps=1, **LENDING)
    assert_allclose(fit.params, smf.logit(FORMULA, BOOK).fit(disp=0).params, rtol=1e-6)
    assert fit.cutoff == pytest.approx(fit.predict(BOOK).quantile(0.7), rel=1e-3)


def test_paths_and_folds_count_them():
    call = {"family": "binomial", "bounds": fs.ImpactRatio([0.85]), "confidence": 0, **LENDING}
    path = fs.fair_path(FORMULA, BOOK, test=BOOK, **call).table.iloc[0]
    assert_allclose(path[["test_achieved", "test_selected"]].astype(float), [path["achieved"], 0.7], atol=1e-3)
    cv = fs.fair_cv(FORMULA, BOOK, folds=3, **call)
    assert len(cv.predictions.dropna()) == 6000
    assert cv.table["achieved"].item() == pytest.approx(0.85, abs=0.03)


def test_standard_errors_are_the_derivative_in_each_rows_weight():
    rows = loan_book(80).assign(seen=lambda frame: (frame.x1 + frame.x2 + frame.default).where(frame.seen.notna()))
    call = {"bounds": fs.MeanGap(0.05), "signs": "free", "cov_type": "HC0", **LENDING}
    fit = fs.fair_ols(FORMULA, rows, **call)
    assert fit.bounds["binding"].any()
    nudged = [fs.fair_ols(FORMULA, rows, weights=1 + 1e-5 * unit, **call).params for unit in np.eye(80)]
    influence = (np.array(nudged) - fit.params.to_numpy()) / 1e-5
    assert_allclose(fit.bse, np.sqrt((influence**2).sum(axis=0)), rtol=1e-3)


def test_a_loan_that_was_never_made_needs_no_exposure():
    rows = BOOK.assign(years=np.where(BOOK.seen.notna(), 2.0, np.where(BOOK.index % 2, 0.0, np.nan)))
    fit = fs.fair_glm(FORMULA, rows, family="poisson", exposure="years", bounds=fs.ImpactRatio(0.8), **LENDING)
    assert ratio(fit.decide(rows), rows) == pytest.approx(fit.bounds["achieved"].min())


def test_a_level_that_only_the_refused_have_is_named():
    rows = BOOK.assign(history=np.where(BOOK.risk > 0.6, "bankrupt", np.where(BOOK.index % 2, "thin", "long")))
    with pytest.warns(fs.FairstatsWarning, match="a level of 'history' that no row with an outcome has"):
        fit = fs.fair_glm(f"{FORMULA} + history", rows, **LENDING)
    assert fit.dropped == (rows.history == "bankrupt").sum()


@UNKNOWN
def test_a_comparison_gives_the_break_even_rate_and_no_rate_that_it_cannot_know():
    both = fs.fair_compare(["risk", "x2"], BOOK, outcome="seen", **LENDING)
    old, new = (BOOK[name].rank(pct=True) <= 0.7 for name in ("risk", "x2"))
    row = both.performance.loc["x2"]
    assert row[["outcome_rate_selected", "outcome_rate_selected_diff"]].isna().all()
    assert both.performance.loc["risk", "outcome_rate_selected"] == pytest.approx(BOOK.seen.mean())
    assert row["outcome_break_even"] == pytest.approx(BOOK.seen[old & ~new].mean())
    assert row["outcome_diff_least"] < BOOK.default[new].mean() - BOOK.default[old].mean() < row["outcome_diff_most"]
    assert f"{(new & ~old).sum():,} have no outcome. The two models break even" in " ".join(both.findings)
    assert both.swaps["outcome_rate_gained"].isna().all()

    true_rate = BOOK.default[new & ~old].mean()
    assumed = fs.fair_compare(["risk", "x2"], BOOK, outcome="seen", assumed_rate=true_rate, **LENDING)
    assert assumed.performance.loc["x2", "outcome_rate_selected"] == pytest.approx(BOOK.default[new].mean())


@UNKNOWN
def test_a_few_missing_outcomes_that_cannot_matter_leave_the_rates():
    rows = BOOK.assign(default=BOOK.default.mask(BOOK.index < 2))
    whole, gappy = (fs.fair_compare(["risk", "x2"], data, outcome="default", **LENDING) for data in (BOOK, rows))
    columns = ["outcome_rate_selected", "outcome_rate_selected_diff"]
    assert_allclose(gappy.performance[columns], whole.performance[columns], atol=5e-4)
