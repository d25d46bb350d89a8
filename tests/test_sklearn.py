import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import MODEL, people
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimators_dtypes, parametrize_with_checks

import fairstats as fs
from fairstats.sklearn import FairBoostClassifier, FairBoostRegressor, FairClassifier, FairPCA, FairRegressor

COLUMNS = ["x1", "x2", "x3", "job", "sex", "age"]


def expected_failures(estimator):
    reason = (
        "These are sampling weights: only their ratios matter, so they do not add to n, "
        "which ridge and beta scale with."
    )
    failures = {"check_estimators_dtypes": "Its sensitive column holds three whole numbers, which need C() or I()."}
    if not isinstance(estimator, FairPCA) or estimator.blind is False:  # a blind reduction has no beta
        failures["check_sample_weight_equivalence_on_dense_data"] = reason
    return failures


@pytest.mark.filterwarnings("ignore::fairstats.FairstatsWarning")
@parametrize_with_checks(
    [
        # Some checks demand an accuracy that a tight bound forbids.
        *(
            kind(sensitive=0, eps=0.9, blind=blind)
            for kind in (FairRegressor, FairClassifier)
            for blind in (None, False)
        ),
        # Some have one column to reduce, and no blind component of that is quite uncorrelated with the attribute.
        FairPCA(sensitive=0, eps=0.9),
        FairPCA(sensitive=0, blind=False),
    ],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore::fairstats.FairstatsWarning")
@pytest.mark.parametrize("blind", [None, False])
@pytest.mark.parametrize("kind", [FairRegressor, FairClassifier, FairPCA])
def test_the_check_of_dtypes_passes_once_whole_numbers_are_called_a_line(kind, blind):
    with pytest.raises(fs.InputError, match=r"3 whole numbers.*I\(x0\)"):
        check_estimators_dtypes(kind.__name__, kind(sensitive=0, eps=0.9, blind=blind))
    check_estimators_dtypes(kind.__name__, kind(sensitive="I(x0)", eps=0.9, blind=blind))


def test_they_are_the_same_fits():
    data = people()
    regressor = FairRegressor("sex + age", eps=0.05).fit(data[COLUMNS], data.y, sample_weight=data.w)
    assert_allclose(
        regressor.predict(data[COLUMNS]), fs.fair_ols(data=data, eps=0.05, weights="w", **MODEL).fittedvalues
    )
    classifier = FairClassifier([4, "age"], eps=0.05, ridge=0, blind=True).fit(
        data[COLUMNS], data.hired.map({True: "in", False: "out"})
    )
    glm = fs.fair_glm("hired ~ x1 + x2 + x3 + job", data, sensitive="sex + age", eps=0.05, blind=True)
    assert_allclose(classifier.predict_proba(data[COLUMNS[:4]])[:, 0], glm.fittedvalues)
    numbers = data[["x1", "x2", "y", "age"]]
    for options in ({}, {"blind": False}):
        expected = fs.fair_pca(numbers, sensitive="age", d=2, **options).scores
        assert_allclose(FairPCA(-1, d=2, **options).fit_transform(numbers.to_numpy()), expected)


@pytest.mark.end_to_end
def test_pipelines_searches_and_frames():
    data = people().set_axis(np.arange(400) * 2)
    pipeline = make_pipeline(FairPCA("sex"), StandardScaler(), LogisticRegression()).set_output(transform="pandas")
    search = GridSearchCV(pipeline, {"fairpca__d": [1, 4]}, n_jobs=2, error_score="raise").fit(
        data[COLUMNS], data.hired
    )
    scores = search.best_estimator_[0].transform(data[COLUMNS])
    assert list(scores.columns) == [f"fairpca{position}" for position in range(4)]
    assert scores.index.equals(data.index)
    search = GridSearchCV(FairRegressor("sex"), {"eps": [0, 1]}, n_jobs=2, error_score="raise").fit(
        data[COLUMNS], data.y
    )
    assert search.best_params_ == {"eps": 1}


@pytest.mark.parametrize(
    ("sensitive", "message"), [(None, "Pass sensitive="), (9, "no name or position"), ("sx", "Did you mean")]
)
def test_bad_sensitive(sensitive, message):
    with pytest.raises(fs.InputError, match=message):
        FairRegressor(sensitive).fit(people()[COLUMNS], people().y)


def test_a_missing_value_is_never_classified():
    data = people()
    classifier = FairClassifier("sex").fit(data[COLUMNS], data.hired)
    with pytest.raises(fs.InputError, match="missing values"):
        classifier.predict(data[COLUMNS].assign(x1=np.nan))


def test_numbered_columns_are_not_confused():
    data = people()
    frame = data[["x1", "x2", "age"]].set_axis([0, 1, 2], axis=1)
    with pytest.raises(fs.InputError, match="another order"):
        FairRegressor(sensitive=2).fit(frame, data.y).predict(frame[[1, 0, 2]])
    with pytest.raises(fs.InputError, match="name of one column of X and the position of another"):
        FairRegressor(sensitive=2).fit(frame[[2, 0, 1]], data.y)


@pytest.mark.parametrize("labels", [(1, 2), (2, 1), (-1, 1), (0.0, 1.0), (True, False), ("approved", "denied")])
def test_a_classifiers_audit_knows_the_classes(labels):
    loans = fs.datasets.load("mortgages")
    X, y = loans[["pirat", "lvrat", "afam"]], np.where(loans.deny == "no", *labels)
    model = FairClassifier("afam").fit(X, y)
    approval = model.predict_proba(X)[:, model.classes_.tolist().index(labels[0])]
    expected = [np.mean(approval[loans.afam == group] > np.median(approval)) for group in ("no", "yes")]
    for rows in (None, X.assign(y=y)):
        assert_allclose(model.result_.audit(rows, favourable=labels[0]).groups["rate"], expected)


def test_a_polars_frames_row_order_does_not_choose_the_reference_level():
    wages = fs.datasets.load("wages").astype({"occupation": str, "gender": str})
    wages = wages.sort_values(["occupation", "gender"], ascending=False)
    X, y = wages[["education", "occupation", "gender"]], wages.wage > 8
    polars = pl.DataFrame(X.to_dict("list")).cast({"occupation": pl.Categorical, "gender": pl.Categorical})
    expected, model = (FairClassifier("gender", blind=True).fit(frame, y) for frame in (X, polars))
    pd.testing.assert_series_equal(model.result_.params, expected.result_.params, atol=1e-9)
    for rows in (polars, polars.drop("gender")):
        assert_allclose(model.predict_proba(rows), expected.predict_proba(X))


def test_a_lazy_frame_fits_as_a_frame_does(wages):
    X = wages[["education", "union", "gender"]]
    lazy = pl.from_pandas(X).lazy()
    expected = FairRegressor("gender", blind=False).fit(X, wages.wage).predict(X)
    assert_allclose(FairRegressor("gender", blind=False).fit(lazy, wages.wage).predict(lazy), expected)


def test_a_kernels_own_parameters_can_be_set(wages):
    X = wages[["education", "experience", "gender"]]
    expected = FairRegressor("gender", kernel=fs.Kernel("rff", gamma=0.03)).fit(X, wages.wage).predict(X)
    model = FairRegressor("gender", kernel="rff").set_params(kernel__gamma=0.03)
    assert_allclose(model.fit(X, wages.wage).predict(X), expected)


def test_an_estimator_whose_fit_failed_is_not_fitted(wages):
    X = wages[["education", "gender"]]
    model = FairRegressor("gender").fit(X, wages.wage)
    with pytest.raises(fs.InputError):
        model.fit(X.assign(gender="male"), wages.wage)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_a_classifier_with_a_bound_predicts_its_decision():
    data = people(1500)
    X, y = data[["x1", "x2", "x3", "sex"]], np.where(data.hired, "hired", "refused")
    model = FairClassifier("sex", bounds=fs.ImpactRatio(0.85), select=0.3, favourable="hired", blind=True, confidence=0)
    hired = pd.Series(clone(model).fit(X, y).predict(X) == "hired")
    rates = hired.groupby(data.sex).mean()
    assert hired.mean() == 0.3
    assert 0.85 <= rates["f"] / rates["m"] < 0.87


def test_a_regressor_takes_an_eps_for_each_attribute():
    data = people()
    X = data[["x1", "x2", "w", "age"]].to_numpy()
    model = clone(FairRegressor([1, 3], eps={"x1": 0.02, "x3": 0.001}, blind=False)).fit(X, data.y)
    assert np.corrcoef(model.predict(X), data.x2)[0, 1] ** 2 == pytest.approx(0.02)


def test_boosted_estimators():
    data = people(1500)
    X = data[["x1", "x2", "x3", "job", "sex"]].assign(x2=data.x2.mask(data.index % 5 == 0))
    model = FairBoostClassifier("sex", bounds=fs.ImpactRatio(0.8), select=0.4, favourable=True)
    search = GridSearchCV(model, {"params": [{"num_leaves": 4}]}, scoring="roc_auc", cv=2).fit(X, data.hired)
    assert search.best_score_ > 0.6
    assert search.predict(X.drop(columns="sex")).mean() == 0.4
    numbers = data[["x1", "x2", "age"]].to_numpy()
    fit = fs.fair_boost("claims ~ x1 + x2", data, sensitive="age", family="poisson")
    assert_allclose(
        clone(FairBoostRegressor(2, family="poisson")).fit(numbers, data.claims).predict(numbers), fit.fittedvalues
    )
