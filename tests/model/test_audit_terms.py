"""An audit of a fit takes its CoD on the fit's own sensitive terms."""

import pickle

import dask.dataframe as dd
import numpy as np
import pytest
import statsmodels.formula.api as smf
from helpers import people

import fairstats as fs


def curved(n, seed):
    data = people(n, seed).assign(age=lambda rows: rows.age.clip(20, 60))
    bend = ((data.age - 40) / 10) ** 2 * np.where(data.sex == "m", 1.5, 0.5)
    return data.assign(x1=data.x1 + bend, y=data.y + bend)


@pytest.mark.parametrize(
    "sensitive", ["bs(age, df=4)", "np.log(age)", "sex + age + I(age**2)", "sex * age", "sex * job", "I(age / hours)"]
)
def test_the_joint_cod_is_the_fits(sensitive):
    data = curved(1500, 0)
    fit = fs.fair_ols("y ~ x1 + x2", data, sensitive=sensitive, eps=0.1, weights="w")
    expected = smf.wls(f"score ~ {sensitive}", data.assign(score=fit.predict(data)), weights=data.w).fit().rsquared
    audit = fit.audit()
    assert audit.cod == pytest.approx(expected, abs=1e-9)
    assert audit.cod == pytest.approx(fit.cod, abs=1e-9)
    assert pickle.loads(pickle.dumps(audit)).cod == audit.cod


def test_each_attribute_has_its_own_terms_on_new_rows_with_gaps():
    fit = fs.fair_ols("y ~ x1 + x2", curved(1500, 0), sensitive="sex + age + I(age**2)", eps=0.3, blind=True)
    new = curved(900, 1)
    new = new.assign(score=fit.predict(new), age=new.age.mask(new.index % 9 == 0), sex=new.sex.mask(new.index % 7 == 0))
    for rows in (new, dd.from_pandas(new, npartitions=3)):
        audit = fit.audit(rows)
        age = audit.attributes.loc["age"]
        assert audit.cod == pytest.approx(smf.ols("score ~ sex + age + I(age**2)", new).fit().rsquared, abs=1e-9)
        assert age["cod"] == pytest.approx(smf.ols("score ~ age + I(age**2)", new).fit().rsquared, abs=1e-9)
        assert age["correlation"] == pytest.approx(new.score.corr(new.age), abs=1e-9)
        assert any(finding.startswith("Through the fit's terms") for finding in audit.findings)


def test_a_reduction_is_audited_on_its_terms():
    data = curved(400, 0)[["x1", "x2", "x3", "age"]]
    fit = fs.fair_pca(data, sensitive="bs(age, df=4)", d=2, eps=0.1)
    scores = fit.transform(data)
    explained = [smf.ols("score ~ bs(age, df=4)", data.assign(score=scores[name])).fit().rsquared for name in scores]
    expected = np.average(explained, weights=scores.var())
    assert fit.audit().attributes.loc["age", "cod"] == pytest.approx(expected, abs=1e-9)
