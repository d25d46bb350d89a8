"""New rows whose absorbed levels no training row connects."""

import warnings

import numpy as np
import pandas as pd
import patsy
import pytest

import fairstats as fs
from fairstats.core import effects


def two_islands():
    rng = np.random.default_rng(3)
    data = pd.DataFrame({"x": rng.normal(size=400), "s": rng.choice(["f", "m"], 400), "a": rng.integers(20, size=400)})
    data["b"] = rng.integers(3, size=400) + 3 * (data.a >= 10)
    return data.assign(y=data.x + data.a / 4 + data.b + rng.normal(size=400))


@pytest.mark.parametrize("direct_levels", [0, effects.DIRECT_LEVELS])
def test_a_row_that_joins_two_sets_is_warned_of(direct_levels, monkeypatch, tmp_path):
    monkeypatch.setattr(effects, "DIRECT_LEVELS", direct_levels)
    data = two_islands()
    fit = fs.load(fs.fair_ols("y ~ x | a + b", data, sensitive="s", eps=1).save(tmp_path / "model"))
    with warnings.catch_warnings(action="error"):
        fit.predict(data)
    with pytest.warns(fs.FairstatsWarning, match="In 2 of these rows.*no training row connects"):
        fit.predict(data[:4].assign(a=[0, 0, 19, 19], b=[0, 5, 0, 5]))


def test_with_three_factors_the_rows_are_those_outside_the_span_of_the_indicators():
    """Each pair of age, period and cohort is connected, but the three share a trend."""
    rng = np.random.default_rng(0)
    data = two_islands().assign(a=rng.integers(4, size=400), b=rng.integers(4, size=400)).eval("c = a + b")
    new = data[:60].assign(c=rng.integers(7, size=60))
    columns = np.asarray(patsy.dmatrix("C(a) + C(b) + C(c)", pd.concat([data, new])))
    left = columns[400:] - columns[400:] @ np.linalg.pinv(columns[:400], 1e-10) @ columns[:400]
    outside = np.count_nonzero(np.abs(left).max(axis=1) > 1e-8)
    fit = fs.fair_ols("y ~ x | a + b + c", data, sensitive="s", eps=1)
    with pytest.warns(fs.FairstatsWarning, match=f"In {outside} of these rows, the levels"):
        fit.predict(new)
