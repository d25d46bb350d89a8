import numpy as np
import pytest
from numpy.testing import assert_allclose

from fairstats.core.moments import Moments


@pytest.mark.parametrize("factored", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_moments_merge_in_any_split(seed, factored):
    rng = np.random.default_rng(seed)
    small, weights = np.sort(rng.integers(-1000, 1000, (500, 4)), axis=0) / 64, rng.uniform(0.1, 5, 500)
    parts = np.split(np.arange(500), np.sort(rng.choice(np.arange(1, 500), 6, replace=False)))
    first, *others = (Moments.of([(small[rows] + 1e9, weights[rows])], factored) for rows in parts)
    merged = sum(others, first)
    assert_allclose(merged.covariance, np.cov(small.T, aweights=weights, ddof=0), rtol=1e-12)
    assert_allclose(merged.mean - 1e9 - merged.rounding, np.average(small, axis=0, weights=weights), atol=1e-12)
