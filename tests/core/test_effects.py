import numpy as np
import pytest

from fairstats.core import effects
from fairstats.core.effects import Effects, indicators


def factors(kind, n=300):
    rng = np.random.default_rng(1)
    a, b, c = rng.integers(40, size=n), rng.integers(12, size=n), rng.integers(5, size=n)
    return {
        "one": [a],
        "crossed": [c, a, b],
        "nested": [a // 8, a],
        "two islands": [a, b // 2 + 6 * (a >= 20)],
        "nested among the smaller": [a, b, b // 3],
        "age, period and cohort": [b, c, b + c],
    }[kind]


KINDS = ["one", "crossed", "nested", "two islands", "nested among the smaller", "age, period and cohort"]


@pytest.mark.parametrize("direct", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_agrees_with_dense_least_squares(kind, direct, monkeypatch):
    monkeypatch.setattr(effects, "DIRECT_LEVELS", 100 * direct)
    monkeypatch.setattr(effects, "CELLS", 100)
    codes, rng = factors(kind), np.random.default_rng(0)
    sizes, weights, x = [each.max() + 1 for each in codes], rng.uniform(0.5, 2, 300), rng.normal(size=(300, 2))
    d, weighted = indicators(codes, sizes), indicators(codes, sizes, weights)
    solver, root = Effects(weighted.T @ d, sizes), np.sqrt(weights)[:, None]
    hat = d.toarray() @ np.linalg.pinv(d.toarray() * root, 1e-10)
    np.testing.assert_allclose(d @ solver.solve(weighted.T @ x), hat @ (x * root), atol=1e-11)
    rank = np.linalg.matrix_rank(d.toarray())
    assert solver.rank == rank + (not direct and kind.startswith("age"))
    if direct:
        np.testing.assert_allclose(solver.leverage(codes), (hat**2).sum(axis=1), atol=1e-11)
