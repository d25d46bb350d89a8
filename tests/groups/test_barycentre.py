import numpy as np
import pytest
from scipy.stats import ks_2samp

from fairstats.groups.barycentre import GroupBarycentre, NumericBarycentre, barycentre_from_data


def two_normals(n, seed=0):
    """A quarter are N(2, 3²) and the rest N(0, 1), so the barycentre is N(0.5, 1.5²)."""
    rng = np.random.default_rng(seed)
    codes = (rng.random(n) < 0.25).astype(int)
    return np.where(codes, 2, 0) + np.where(codes, 3, 1) * rng.normal(size=n), codes


def test_normal_groups_go_to_their_closed_form():
    barycentre = GroupBarycentre.fit(*two_normals(100_000), 2)
    z = np.linspace(-2, 2, 9)
    np.testing.assert_allclose(barycentre.apply(z, np.zeros(9, int)), 0.5 + 1.5 * z, atol=0.05)
    np.testing.assert_allclose(barycentre.apply(2 + 3 * z, np.ones(9, int)), 0.5 + 1.5 * z, atol=0.05)


def test_a_numeric_attribute_goes_to_its_closed_form():
    rng = np.random.default_rng(0)
    attribute = rng.random(60_000)
    z = rng.normal(size=60_000)
    scores = 4 * (attribute - 0.5) ** 2 + (1 + attribute) * z
    moved = NumericBarycentre.fit(scores, attribute).apply(scores, attribute)
    assert np.abs(moved - (1 / 3 + 1.5 * z)).mean() < 0.05


def test_a_numeric_attribute_of_two_values_is_two_groups():
    scores, codes = two_normals(2000)
    as_numbers = NumericBarycentre.fit(scores, codes * 1.0).apply(scores, codes * 1.0)
    np.testing.assert_allclose(as_numbers, GroupBarycentre.fit(scores, codes, 2).apply(scores, codes), atol=1e-9)


def fitted(kind, scores, attribute, **options):
    if kind == "groups":
        return GroupBarycentre.fit(scores, attribute, 4, **options)
    return NumericBarycentre.fit(scores, attribute, **options)


def drawn(kind, seed, n=900):
    rng = np.random.default_rng(seed)
    attribute = rng.choice(4, n, p=[0.6, 0.3, 0.09, 0.01]) if kind == "groups" else rng.normal(size=n).round(seed % 3)
    return rng, np.exp(rng.normal(size=n) + attribute / 2).round(seed % 4 * 2), attribute


@pytest.mark.parametrize("kind", ["groups", "numbers"])
@pytest.mark.parametrize("seed", range(6))
def test_properties(kind, seed):
    rng, scores, attribute = drawn(kind, seed)
    weights = rng.exponential(size=len(scores))
    counts = rng.integers(0, 4, len(scores))
    barycentre = fitted(kind, scores, attribute, weights=weights, counts=counts, limits=(0, np.inf))
    moved = barycentre.apply(scores, attribute)
    assert moved.min() >= 0

    grid = np.linspace(0, 50, 500)
    assert (np.diff(barycentre.apply(grid, np.full(500, attribute[0]))) >= -1e-12).all()

    rows = rng.permutation(np.repeat(np.arange(len(scores)), counts))
    repeated = fitted(kind, scores[rows], attribute[rows], weights=7 * weights[rows], limits=(0, np.inf))
    np.testing.assert_allclose(repeated.apply(scores, attribute), moved, atol=1e-8)

    np.testing.assert_array_equal(barycentre_from_data(barycentre.to_data()).apply(scores, attribute), moved)
    np.testing.assert_array_equal(barycentre.apply(scores[:1], attribute[:1]), moved[:1])


def test_weights_undo_a_biased_sample():
    scores, codes = two_normals(100_000)
    chance = np.where((codes == 0) & (scores > 0), 0.2, 1.0)
    kept = np.random.default_rng(1).random(len(scores)) < chance
    moved = GroupBarycentre.fit(scores[kept], codes[kept], 2, 1 / chance[kept]).apply(scores, codes)
    assert ks_2samp(moved[codes == 0], moved[codes == 1], method="asymp").statistic < 0.015


@pytest.mark.parametrize("kind", ["groups", "numbers"])
def test_no_stored_number_is_a_persons_or_depends_on_an_extreme(kind):
    rng = np.random.default_rng(0)
    attribute = rng.integers(0, 4, 300) if kind == "groups" else rng.normal(size=300)
    scores = rng.normal(size=300)
    weights = np.r_[1e6, np.ones(299)]
    points = fitted(kind, scores, attribute, weights=weights).to_data()["points"]
    assert not np.isin(points[0], scores).any()
    scores[scores.argmax()] = 1e15
    scores[scores.argmin()] = -1e15
    np.testing.assert_array_equal(fitted(kind, scores, attribute, weights=weights).to_data()["points"], points)


def test_small_groups_share_a_map_or_follow_the_pooled_one():
    scores = np.random.default_rng(0).normal(size=240)
    together = GroupBarycentre.fit(scores, np.repeat([0, 1, 2, 3], [100, 20, 100, 20]), 5)
    assert together.map_of.tolist() == [0, 2, 1, 2, 3]
    assert together.small.tolist() == [False, True, False, True, True]

    codes = np.repeat([0, 1, 2], [120, 117, 3])
    alone = GroupBarycentre.fit(scores, codes, 3)
    np.testing.assert_array_equal(alone.apply(scores, np.full(240, 2)), alone.apply(scores, np.full(240, -1)))
    without = GroupBarycentre.fit(scores[:237], codes[:237], 3)
    np.testing.assert_array_equal(alone.to_data()["points"], without.to_data()["points"])


def test_with_nothing_to_compare_nothing_moves():
    scores = np.arange(50.0)
    codes = np.repeat([0, 1], [45, 5])
    np.testing.assert_array_equal(GroupBarycentre.fit(scores, codes, 2).apply(scores, codes), scores)
    for attribute in (scores, np.ones(50), np.full(50, np.nan)):
        np.testing.assert_array_equal(NumericBarycentre.fit(scores, attribute).apply(scores, attribute), scores)


def test_damaged_data_is_refused():
    data = GroupBarycentre.fit(*two_normals(500), 2).to_data()
    for damage in ({"map_of": np.array([0, 9])}, {"lengths": [1, 2]}, {"points": data["points"][:, ::-1]}):
        with pytest.raises(ValueError, match=r"fit together|wrong shape"):
            barycentre_from_data(data | damage)
