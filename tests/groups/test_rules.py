"""The shared rules, on arrays."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fairstats as fs
from fairstats.groups.cutoffs import RankedScores
from fairstats.groups.favourable import high_is_good
from fairstats.groups.reference import default_reference
from fairstats.groups.refusals import is_refusal
from fairstats.groups.sizes import GroupSizes


@pytest.mark.parametrize("seed", range(20))
def test_splitting_ties_is_drawing_lots_on_average(seed):
    rng = np.random.default_rng(seed)
    scores, weights = np.repeat(rng.normal(size=6), rng.integers(2, 9, 6)), None
    if seed % 2:
        weights = rng.uniform(0.2, 3, len(scores))
    share, high = rng.uniform(0.05, 0.95), bool(seed % 3)
    favoured = RankedScores.of(scores, weights).splitting_ties(share, high).favours(scores)
    mass, goodness = np.ones(len(scores)) if weights is None else weights, scores if high else -scores
    better = np.array([mass[goodness > value].sum() for value in goodness])
    tied = np.array([mass[goodness == value].sum() for value in goodness])
    assert_allclose(favoured, np.clip((share * mass.sum() - better) / tied, 0, 1), atol=1e-12)


@pytest.mark.parametrize("high", [True, False])
def test_one_person_is_never_split_and_a_tie_can_be_kept_whole(high):
    scores = np.arange(7.0)
    assert RankedScores(scores).splitting_ties(0.6, high).favours(scores).tolist().count(True) == 4
    tied = np.array([0, 1, 1, 1, 1, 2.0])
    assert RankedScores(tied).keeping_ties(0.7, high).favours(tied).sum() == 5


def test_scores_that_differ_by_rounding_are_tied():
    scores = np.array([0.0, 0.1 + 0.2, 0.3, 1.0])
    assert RankedScores.of(scores, None).splitting_ties(0.5, True).favours(scores).tolist() == [0, 0.5, 0.5, 1]


def test_sizes():
    rows = np.array([10_000, 100, 99, 30, 29, 0])
    sizes = GroupSizes(rows, rows, 0.02)
    assert sizes.tested.tolist() == [True, True, True, True, False, False]
    assert sizes.bounded.tolist() == [True, True, False, False, False, False]
    few = GroupSizes(rows := np.array([25, 20, 9, 2]), rows, 0.02)
    assert few.tested.all()
    assert few.bounded.tolist() == [True, True, False, False]
    assert default_reference(sizes, np.arange(6.0)) == 0
    assert default_reference(few, np.arange(4.0)) == 1
    assert default_reference(few, None) == 0


@pytest.mark.parametrize(
    "label",
    [
        "Decline to self-identify", "DECLINED", "Declined to state", "Prefer not to say", "I prefer not to answer",
        "I do not wish to self-identify", "I don’t wish to answer", "Choose not to disclose", "Not Specified",
        "not_disclosed", "Undisclosed", "Unknown", "Unknown/Declined", "Refused", "No response", "N/A",
        "Race Not Available", "Information not provided by applicant in mail, Internet, or telephone application",
        "I'd rather not say",
    ],
)  # fmt: skip
def test_the_usual_refusals(label):
    assert is_refusal(label)


@pytest.mark.parametrize(
    "label",
    ["Not Hispanic or Latino", "Non-binary", "Other", "Two or More Races", "None", "no", "Not a veteran",
     "No disability", "Self-identify", "Prefer to self-describe", "Other/Unknown", "Native American", "", 9],
)  # fmt: skip
def test_answers_are_no_refusals(label):
    assert not is_refusal(label)


def test_a_label_comes_before_an_end_of_that_name():
    assert high_is_good("low", "risk", ("high", "low"))
    assert not high_is_good("NO", "deny", ("no", "yes"))
    assert high_is_good([True], "hired", (0, 1))
    with pytest.raises(fs.InputError, match="must be one of 'high', 'low', 'no', 'yes'"):
        high_is_good("maybe", "deny", ("no", "yes"))
