"""The family that the development page adds in one file works everywhere that the others do."""

import dask.dataframe as dd
import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from helpers import columns, jackknife, people, r_squared
from numpy.testing import assert_allclose

import fairstats as fs
from fairstats.cli import main
from fairstats.families.base import FAMILIES

MODEL = {"formula": "claims ~ x1 + x3", "sensitive": "sex", "family": "geometric", "exposure": "hours"}

pytestmark = pytest.mark.usefixtures("new_parts")


@pytest.mark.parametrize("name", ["gaussian", "binomial", "poisson", "geometric"])
def test_derivatives_are_those_of_the_deviance(name):
    family, y, linear, step = FAMILIES[name](), np.array([0.0, 1, 1, 0]), np.array([-2, 0.3, 4, 1]), 1e-4
    below, at, above = (family.deviance(y, linear + shift) / 2 for shift in (-step, 0, step))
    slope, information = family.derivatives(y, linear)
    assert_allclose(slope, (below - above) / (2 * step), atol=1e-7)
    assert_allclose(information, (below - 2 * at + above) / step**2, atol=1e-6)


def test_without_a_bound_it_is_statsmodels():
    data = people()
    fit = fs.fair_glm(data=data, eps=1, blind=False, **MODEL)
    peer = smf.glm("claims ~ x1 + x3 + sex", data, family=sm.families.NegativeBinomial(alpha=1), exposure=data.hours)
    peer = peer.fit(method="newton", cov_type="HC0", tol=1e-12)
    assert_allclose(fit.params[peer.params.index], peer.params, rtol=1e-7)
    assert_allclose(fit.bse[peer.params.index], peer.bse, rtol=1e-6)
    assert fit.deviance == pytest.approx(peer.deviance)


def test_under_a_bound():
    data = people(200).assign(firm=np.arange(200) % 8)

    def fit(weights):
        return fs.fair_glm(data=data, eps=0.02, weights=weights, cluster="firm", method="exact", **MODEL)

    linear = fit(data.w).predict(data, which="linear", exposure=1)
    assert r_squared(linear, columns("sex", data), data.w) == pytest.approx(0.02, abs=1e-10)
    expected = jackknife(fit, data)
    assert_allclose(fit(data.w).cov_params(), expected, rtol=1e-4, atol=1e-6 * expected.max())


def test_it_reaches_every_door(tmp_path):
    data = people()
    fit = fs.fair_glm(data=data, eps=0.02, **MODEL)
    assert_allclose(fs.fair_path(data=data, eps=[0.02, 1], blind=False, **MODEL).params.iloc[0], fit.params, atol=1e-8)
    assert_allclose(fs.fair_glm(data=dd.from_pandas(data, npartitions=3), eps=0.02, **MODEL).params, fit.params)
    assert fit.mse < fs.fair_cv(data=data, eps=0.02, **MODEL).table["mean_deviance"].item() < 1.1 * fit.mse
    data.to_csv(tmp_path / "rows.csv", index=False)
    flags = f"--sensitive sex --family geometric --exposure hours --eps 0.02 --save {tmp_path / 'fit'}".split()
    assert main(["glm", MODEL["formula"], str(tmp_path / "rows.csv"), *flags]) == 0
    loaded = fs.load(tmp_path / "fit")
    assert_allclose(loaded.predict(data), fit.fittedvalues)
    assert "Fair geometric regression" in loaded.report(tmp_path / "report.html", data).read_text("utf-8")
    with pytest.raises(fs.InputError, match="geometric response 'y' must not be negative"):
        fs.fair_glm(data=data, **MODEL | {"formula": "y ~ x1"})
