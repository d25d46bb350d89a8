import pandas as pd
import pytest
from sklearn.model_selection import KFold, LeaveOneGroupOut, StratifiedKFold

import fairstats as fs


class BySite(LeaveOneGroupOut):
    pass


class Balanced(StratifiedKFold):
    pass


class Plain(KFold):
    pass


class Own:
    def split(self, rows, labels, groups):
        return LeaveOneGroupOut().split(rows, labels, groups)


def table(wages, **options):
    return fs.fair_cv("wage ~ education", wages, sensitive="gender", eps=[0.0, 1.0], progress=False, **options).table


@pytest.mark.parametrize("splitter", [BySite(), Own()])
def test_a_splitter_of_any_name_gets_the_groups(wages, splitter):
    expected = table(wages, folds=LeaveOneGroupOut(), groups="occupation")
    pd.testing.assert_frame_equal(table(wages, folds=splitter, groups="occupation"), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": Balanced()}, "needs labels to balance"),
        ({"folds": Plain(), "stratify": "gender"}, "would ignore stratify"),
        ({"folds": Plain(), "groups": "occupation"}, "splits a group"),
    ],
)
def test_a_subclass_is_checked_as_its_parent_is(wages, options, message):
    with pytest.raises(fs.InputError, match=message):
        table(wages, **options)
