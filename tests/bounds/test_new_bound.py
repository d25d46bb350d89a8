"""The bound that the development page adds as one file."""

import numpy as np
import pytest
from helpers import ROOT, blocks, people
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit

import fairstats as fs

MODEL = {"formula": "hired ~ x1 + x3", "sensitive": "sex", "family": "binomial"}


@pytest.fixture
def budget(registries):
    namespace = {"__name__": __name__}
    exec(blocks(ROOT / "docs" / "pages" / "development.md", "python")[2], namespace)
    return namespace["Budget"]


def test_it_gives_the_optimum_that_a_general_solver_does(budget):
    data = people()
    x, y = np.c_[np.ones(len(data)), data.x1, data.x3], data.hired.to_numpy()
    expected = minimize(
        lambda b: np.mean(np.logaddexp(0, x @ b) - y * (x @ b)),
        np.zeros(3),
        method="SLSQP",
        constraints={"type": "ineq", "fun": lambda b: 0.35 - expit(x @ b).mean()},
        options={"ftol": 1e-14},
    )
    fit = fs.fair_glm(data=data, bounds=budget(0.35), **MODEL)
    assert fit.binding
    assert_allclose(fit.params, expected.x, atol=1e-4)


def test_it_works_in_standard_errors_paths_folds_and_files(budget, tmp_path):
    model = {"data": people(), **MODEL}
    fit = fs.fair_glm(bounds=budget(0.35), **model)
    assert (fit.bse > 0).all()
    assert fs.load(fit.save(tmp_path / "fit")).bounds.equals(fit.bounds)
    assert_allclose(fs.fair_path(bounds=budget([0.3, 0.4]), **model).table["achieved"], [0.3, 0.4], 1e-6)
    assert_allclose(fs.fair_cv(bounds=budget([0.3, 0.4]), **model).table["achieved"], [0.3, 0.4], atol=0.01)
