import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from helpers import MODEL, people, text
from numpy.testing import assert_allclose

import fairstats as fs


@pytest.fixture
def data():
    return people(1200).assign(score=lambda frame: (1 / (1 + np.exp(-frame.x1 + frame.x3))).round(2))


class TestOfAFit:
    def test_it_is_the_same_audit(self, data):
        fit = fs.fair_ols(data=data, eps=0.02, weights="w", **MODEL)
        audit = fit.audit(favourable="high")
        same = partial(fs.fair_audit, data, sensitive="sex + age", outcome="y", weights="w", favourable="high")
        pd.testing.assert_frame_equal(audit.groups, same(prediction=fit.fittedvalues).groups)
        assert audit.cod == pytest.approx(0.02)
        for name, extra in zip(audit.comparison.index[1:], ("", " + sex + age"), strict=True):
            plain = smf.wls(MODEL["formula"] + extra, data, weights=data.w).fit()
            assert_allclose(audit.compare("smd")[name], same(prediction=plain.fittedvalues).groups["smd"], atol=1e-12)
            assert audit.comparison.loc[name, "rmse"] ** 2 == pytest.approx(plain.ssr / data.w.sum())

    @pytest.mark.parametrize("column", ["smd", "impact_ratio", "auc", "ks_high", "q90_diff"])
    def test_the_plain_fit_is_compared_by_the_options_as_they_were_given(self, data, column):
        fit = fs.fair_ols(data=data, eps=0.02, **MODEL)
        options = {"favourable": "high", "reference": {"sex": "f"}, "bins": {"age": [35, 50]}}
        plain = smf.ols(MODEL["formula"], data).fit().fittedvalues
        expected = fs.fair_audit(data, prediction=plain, sensitive="sex + age", **options).groups[column]
        audit = fit.audit(intersections=iter([("sex", "age")]), **options)
        options["reference"]["sex"] = "m"
        options["bins"]["age"].pop()
        data["x1"] = 0.0
        for kept in (audit, pickle.loads(pickle.dumps(audit))):
            assert_allclose(kept.compare(column)["plain fit"], expected, atol=1e-10)

    def test_bins_may_be_any_collection(self, data):
        audit = partial(fs.fair_audit, data, prediction="y", sensitive="age")
        for edges in ({"a": 35, "b": 50}.values(), iter([35, 50]), np.array([35, 50]), range(35, 51, 15)):
            assert audit(bins={"age": edges}).groups.equals(audit(bins={"age": [35, 50]}).groups)

    def test_rows_that_were_overwritten_are_not_compared(self):
        rows = people(12_000)
        values = rows["x1"].to_numpy().copy()
        shared = pd.DataFrame({**rows.drop(columns="x1"), "x1": values}, copy=False)
        audit = fs.fair_ols(data=rows, eps=0.02, **MODEL).audit(shared)
        values += 1
        if pd.__version__.startswith("2."):  # the columns were copied
            assert audit.comparison.equals(fs.fair_ols(data=rows, eps=0.02, **MODEL).audit(rows).comparison)
        else:
            with pytest.raises(fs.InputError, match="'x1' was overwritten"):
                audit.summary()

    def test_an_audit_of_files_outlives_them(self, data, tmp_path):
        data.to_parquet(tmp_path / "rows.parquet")
        fit = fs.fair_ols(data=data, eps=0.02, blind=False, **MODEL)
        audit = fit.audit(tmp_path / "rows.parquet")
        (tmp_path / "rows.parquet").unlink()
        assert_allclose(audit.compare("auc"), fit.audit().compare("auc"))
        assert_allclose(audit.sensitivity, fit.audit().sensitivity)

    def test_only_the_model_has_adjusted_figures(self, data):
        audit = fs.fair_ols(data=data, eps=0.02, **MODEL).audit(data, favourable="high", by="job")
        with pytest.raises(fs.InputError, match="no other fit has adjusted_odds_ratio"):
            audit.compare("adjusted_odds_ratio")

    def test_training_rows_are_recognised(self, data):
        fit = fs.fair_ols(data=data[:600], blind=False, **MODEL)
        assert [fit.audit(rows).training for rows in (None, data[:600][::-1], data[600:])] == [True, True, False]
        assert "rmse" not in fit.audit(data.drop(columns="y")).groups

    def test_changing_only_an_attribute(self, data):
        fit = fs.fair_ols("y ~ x1 + x1:sex + x3", data, sensitive="sex + age", eps=0)
        move = fit.predict(data.assign(sex="m")) - fit.predict(data.assign(sex="f"))
        audit = fit.audit()
        assert_allclose(audit.sensitivity.loc[("sex", "f to m")], [move.mean(), move.abs().mean(), move.abs().max()])
        plain = smf.ols("y ~ x1 + x1:sex + x3", data).fit()
        assert audit.comparison.loc["plain fit", "rmse"] ** 2 == pytest.approx(plain.ssr / 1200)

    def test_a_blind_fit_with_unknown_attributes(self, data):
        audit = fs.fair_ols(data=data, blind=True, **MODEL).audit(data.assign(sex=data.sex.where(data.index > 9)))
        assert (audit.nobs, audit.attributes.loc["sex", "unknown"]) == (1200, 10)
        assert (audit.sensitivity == 0).all(axis=None)

    def test_a_sensitive_expression_is_audited_as_coded(self, data):
        audit = fs.fair_ols("y ~ x1 + x2", data, sensitive="I(age >= 40) + C(claims > 0)", eps=0.01).audit()
        assert audit.groups.loc[("I(age >= 40)", True), "n"] == (data.age >= 40).sum()
        assert audit.cod == pytest.approx(0.01)

    def test_a_labelled_response(self, mortgages):
        fit = fs.fair_glm("deny ~ pirat + lvrat + chist", mortgages, sensitive="afam", eps=0.05, blind=False)
        assert "rate" not in fit.audit().groups
        groups, approved = fit.audit(favourable="no", threshold=0.2).groups, fit.fittedvalues < 0.2
        assert_allclose(groups["tpr"], approved[mortgages.deny == "no"].groupby(mortgages.afam).mean())
        assert_allclose(groups["bias"], (-fit.resid).groupby(mortgages.afam).mean())
        with pytest.raises(fs.InputError, match="no option 'treshold'"):
            fit.audit(treshold=1)
        assert 'favourable="no" or favourable="yes"' in text(fit.audit())


def test_a_fit_knows_its_training_frame_with_the_rows_it_dropped(data):
    data.loc[:4, "y"] = np.nan
    fit = fs.fair_ols(data=data, **MODEL)
    assert fit.audit(data).training
    assert "Rows that the fit dropped are audited too" in text(fit.audit(data))
    assert not fit.audit(data[10:]).training


def test_new_rows_whose_outcomes_are_not_yet_known(data, tmp_path):
    fit, new = fs.fair_ols(data=data, **MODEL), people(300, seed=1)
    audit = partial(fit.audit, favourable="high")
    assert audit(new.assign(y=np.nan)).groups.equals(audit(new.drop(columns="y")).groups)
    page = fit.report(tmp_path / "new.html", new.assign(y=np.nan)).read_text("utf-8")
    assert "300 new rows" in page
    assert "Residuals against" not in page


def test_zero_can_be_a_fits_favourable_response(data):
    fit = fs.fair_glm("hired ~ x1 + x3", data.astype({"hired": int}), sensitive="sex")
    assert fit.audit(favourable=0).groups.equals(fit.audit(favourable="low").groups)


@pytest.mark.parametrize("labels", [("high", "low"), ("High", "Low"), ("high", "usual")])
def test_a_label_called_high_is_a_label(wages, labels):
    wages["pay"], wages["well_paid"] = np.where(wages.wage > 8, *labels), wages.wage > 8
    fit, plain = (
        fs.fair_glm(f"{name} ~ education", wages, sensitive="gender", blind=False) for name in ("pay", "well_paid")
    )
    for word in (labels[0], "high"):
        assert_allclose(fit.audit(favourable=word).groups["rate"], plain.audit(favourable=True).groups["rate"])
    assert f'favourable="{labels[0]}" or favourable="{labels[1]}"' in text(fit.audit())


@pytest.mark.parametrize("term", ["I(age >= 60)", "pd.cut(age, [0, 20, 24, 100])"])
def test_sensitivity_crosses_every_band(wages, term):
    fit = fs.fair_ols("wage ~ education", wages, sensitive=term, eps=1, blind=False)
    by_age = fit.predict(pd.DataFrame({"education": 12, "age": range(18, 65)}, index=range(18, 65)))
    assert set(fit.audit().sensitivity["mean"].round(9)) == set((by_age - by_age[28]).round(9))


def test_a_fits_audit_names_the_outcome_and_the_rows_truly(wages):
    wages["grade"], weights = pd.Categorical(np.where(wages.wage > 8, 1, 2)), np.linspace(1, 2, len(wages))
    fit = fs.fair_glm("grade ~ education", wages, sensitive="gender")
    for favourable in (1, 2, "1"):
        assert f"grade, positive when it is {favourable}" in str(fit.audit(favourable=favourable))
    assert fit.audit(wages, weights=weights).training
    weighted = fs.fair_ols("wage ~ education", wages, sensitive="gender", weights=weights)
    assert "could not be checked" in weighted.audit(wages).findings[-1]


def test_other_rows_with_the_same_predictions_are_not_the_training_rows(data, tmp_path):
    fit = fs.fair_ols(data=data, blind=True, **MODEL)
    others = data.assign(sex=data.sex.to_numpy()[::-1])
    for model in (fit, fs.load(fit.save(tmp_path / "fit"))):
        assert model.predict(others).equals(model.predict(data))
        assert [model.audit(rows).training for rows in (data.sample(frac=1, random_state=0), others)] == [True, False]
