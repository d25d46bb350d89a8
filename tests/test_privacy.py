"""What is made to be passed on gives away nobody's row."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import people
from numpy.testing import assert_allclose

import fairstats as fs
from fairstats.cli import main
from fairstats.sklearn import FairBoostClassifier, FairPCA, FairRegressor

pytestmark = pytest.mark.usefixtures("quick_probes")

ROWS = people(600).assign(pay=lambda rows: np.exp(rows.y), name=[f"person {at}" for at in range(600)])
FEATURES = ROWS[["x1", "x2", "x3", "sex"]]
CALL = {"formula": "y ~ x1 + x2 + x3", "data": ROWS, "sensitive": "sex"}
DECISION = {"select": 0.5, "favourable": "high"}


def gap():
    return fs.fair_gap("np.log(pay) ~ x1", ROWS, sensitive="sex", by="job")


def search():
    return fs.fair_search("hired ~ x1 + x3", ROWS, sensitive="sex", incumbent="x2", kinds="linear", **DECISION)


RESULTS = {
    "plain": lambda: fs.fair_ols(**CALL, eps=1),
    "bounded": lambda: fs.fair_ols(**CALL, eps=0.01, cluster="firm"),
    "deciding": lambda: fs.fair_ols(**CALL, bounds=fs.ImpactRatio(0.8), **DECISION),
    "individual": lambda: fs.fair_ols(**CALL, eps=0.9, criterion="individual"),
    "custom": lambda: fs.fair_ols(**CALL, bounds=fs.CustomBound(9, lambda p, rows, w: p.mean() + 0 * len(ROWS))),
    "glm": lambda: fs.fair_glm("hired ~ x1 + x2", ROWS, sensitive="sex", eps=0.01),
    "trees": lambda: fs.fair_boost("hired ~ x1 + x2", ROWS, sensitive="sex"),
    "pca": lambda: fs.fair_pca(FEATURES, sensitive="sex", d=2),
    "path": lambda: fs.fair_path(**CALL, test=ROWS),
    "cv": lambda: fs.fair_cv(**CALL, eps=[0, 1]),
    "audit": lambda: fs.fair_audit(ROWS, prediction="y", sensitive="sex", by="job", **DECISION),
    "comparison": lambda: fs.fair_compare(["x1", "x2"], ROWS, outcome="hired", sensitive="sex", **DECISION),
    "search": search,
    "gap": gap,
    "plan": lambda: gap().raises(0.3, cap=None),
    "regressor": lambda: FairRegressor("sex").fit(FEATURES, ROWS.y),
    "classifier": lambda: FairBoostClassifier("sex").fit(FEATURES, ROWS.hired),
    "transformer": lambda: FairPCA("sex").fit(FEATURES),
}


def values_in(content):
    """How many of the rows' own numbers and names are among these bytes."""
    numbers = sum(
        value.tobytes() in content for value in ROWS[["y", "x1", "x2", "x3", "age", "pay"]].to_numpy().ravel()
    )
    return numbers + (b"person 1" in content)


@pytest.mark.parametrize("name", RESULTS)
def test_a_pickle_holds_no_rows_and_prints_the_same(name):
    result = RESULTS[name]()
    content = pickle.dumps(result)
    assert values_in(pickle.dumps(ROWS)) > 3000
    assert values_in(content) <= (10 if name in ("audit", "gap", "plan") else 0)  # a median is someone's value
    assert len(content) < 150_000
    again = pickle.loads(pickle.dumps(pickle.loads(content)))
    assert repr(again) == repr(result)
    if hasattr(result, "predict"):
        assert_allclose(again.predict(FEATURES), result.predict(FEATURES))


def test_what_needs_rows_says_so_and_a_copy_keeps_them():
    fit, analysis = RESULTS["bounded"](), gap()
    thin_fit, thin_gap, thin_path = pickle.loads(pickle.dumps([fit, analysis, RESULTS["path"]()]))
    for needs_rows in (thin_fit.audit, thin_gap.raises, lambda: thin_gap.employees, lambda: thin_path.at(0.1)):
        with pytest.raises(fs.InputError, match="rows"):
            needs_rows()
    pd.testing.assert_frame_equal(thin_fit.audit(ROWS).groups, fit.audit().groups)
    pd.testing.assert_frame_equal(thin_gap.categories, analysis.categories)
    assert len(copy.deepcopy(fit).resid) == len(copy.copy(analysis).employees) == 600


def test_pickling_is_never_refused(tmp_path):
    ROWS.to_parquet(file := tmp_path / "rows.parquet")
    fits = [
        fs.fair_glm("hired ~ x1 + x2", file, sensitive="sex"),
        fs.fair_pca(file, formula="x1 + x2", sensitive="sex", d=1),
    ]
    file.unlink()
    glm, pca = pickle.loads(pickle.dumps(fits))
    assert_allclose(glm.predict(ROWS), fits[0].predict(ROWS))
    assert_allclose(pca.transform(ROWS), fits[1].transform(ROWS))
    assert "could no longer be read" in str(glm) and "Variance kept" in str(pca)
    with pytest.raises(fs.InputError, match="not known"):
        glm.save(tmp_path / "fit")


ALONE = ROWS.assign(
    title=np.where(ROWS.index == 7, "director", ROWS.job),
    director=(ROWS.index == 7) * 1.0,
    site=np.where((ROWS.index == 7) | (ROWS.job != ROWS.job[7]) & (ROWS.index < 99), "north", "south"),
)


@pytest.mark.parametrize(
    "formula, named",
    [
        ("y ~ x1 + title", "title = 'director'"),
        ("y ~ x1 | title", "title = 'director'"),
        ("y ~ x1 + I(title == 'clerk')", "title = 'director'"),
        ("y ~ x1 + C(name)", "person 0"),
        ("y ~ x1 + director", "'director'"),
        ("y ~ x1 + job * site", r"site\[T.south\]"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*absorb it after a bar", "ignore:Aliased", "ignore:The term")
def test_save_refuses_where_one_person_can_be_read(formula, named, tmp_path):
    fit = fs.fair_ols(formula, ALONE, sensitive="sex", eps=1, ridge=1 if "name" in formula else None)
    for model in (fit, pickle.loads(pickle.dumps(fit)), fs.load(fit.save(tmp_path / "revealed", reveal=True))):
        with pytest.raises(fs.InputError, match=f"{named}.*reveal=True"):
            model.save(tmp_path / "fit")
    assert not (tmp_path / "fit").exists()


@pytest.mark.parametrize(
    "formula, shown",
    [
        ("y ~ x1 + title", False),
        ("y ~ x1 + director | name_of_one", False),
        ("y ~ x1 | title", True),
        ("y ~ x1 + job", True),
    ],
)
def test_a_report_has_no_coefficients_that_give_one_person_away(formula, shown, tmp_path):
    rows = ALONE.assign(name_of_one=np.where(ALONE.index == 9, "only one", ALONE.job))
    fit = fs.fair_ols(formula, rows, sensitive="sex", eps=1)
    for model in (fit, fs.load(fit.save(tmp_path / "fit", reveal=True))):
        page = model.report(tmp_path / "report.html", rows).read_text("utf-8")
        assert (f"{fit.params['x1']:.4f}" in page) == shown
        assert ("coefficients are left out" in page) != shown
    assert f"{fit.params['x1']:.4f}" in str(fit)


def test_a_report_has_no_coefficients_if_the_training_rows_could_not_be_checked(tmp_path):
    path = tmp_path / "rows.parquet"
    ALONE.to_parquet(path)
    fit = fs.fair_ols("y ~ x1 + title", path, sensitive="sex", eps=1)
    path.unlink()
    unchecked = pickle.loads(pickle.dumps(fit))
    page = unchecked.report(tmp_path / "report.html", ALONE).read_text("utf-8")
    assert f"{fit.params['x1']:.4f}" not in page
    assert "not known whether they give away" in page


def test_that_refusal_has_cause_and_counts_people(tmp_path):
    fit = fs.fair_ols("y ~ x1 + title", ALONE, sensitive="sex", eps=1)
    assert fit.predict(ALONE)[7] == pytest.approx(ALONE.y[7])
    assert fs.fair_ols("y ~ x1 + title", ALONE.assign(n=3), sensitive="sex", counts="n").save(tmp_path / "fit").exists()


def test_trees_components_kernels_and_the_command_line_refuse_too(tmp_path, capsys):
    for model in (
        fs.fair_boost("hired ~ x1 + title", ALONE, sensitive="sex"),
        fs.fair_pca(ALONE, formula="x1 + x2 + title", sensitive="sex", d=1),
        fs.fair_ols(**CALL, kernel="nystroem"),
    ):
        with pytest.raises(fs.InputError, match="reveal=True"):
            model.save(tmp_path / "fit")
    ALONE.to_csv(file := tmp_path / "rows.csv", index=False)
    command = ["ols", "y ~ x1 + title", str(file), "--sensitive", "sex", "--save", str(tmp_path / "fit")]
    assert main(command) == 1 and "--reveal" in capsys.readouterr().err
    assert main([*command, "--reveal"]) == 0


@pytest.mark.parametrize("formula", ["claims ~ x1 + x1:age", "claims ~ x1"])
def test_neutral_predictions_keep_no_cell_of_one_person(formula):
    rows = people(150)
    fit = fs.fair_glm(formula, rows, sensitive="sex + age", family="poisson", eps=1, blind=False)
    assert fit._details.mix.shares.min() * 150 > 1.5
    new = rows[:5]
    by_person = [fit.predict(new.assign(sex=sex, age=age)) for sex, age in zip(rows.sex, rows.age, strict=True)]
    assert_allclose(fit.predict(new, neutral=True), np.mean(by_person, axis=0), 1e-3)
