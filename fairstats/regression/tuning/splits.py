"""Splitting rows into training, validation and test parts."""

import numbers
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from fairstats.core.arrays import Array
from fairstats.errors import InputError, check_integer, require

# The positions of a fold's training rows and of its test rows.
Pair = tuple[Array, Array]
# The next fold serves for validation only if it is no more than this share of the training rows.
MOST_VALIDATION = 0.6
# A subclass of one of scikit-learn's splitters chooses its own rows by defining one of these.
_SPLITTING_METHODS = {"split", "_split", "_iter_indices", "_iter_test_indices", "_iter_test_masks"}


@dataclass(frozen=True, eq=False)
class Split:
    """Positions among the usable rows. Tuning holds out `validation`, a part of `train`, drawn when asked for."""

    repeat: int
    fold: int
    train: Array
    test: Array
    draw: Callable[[], Array]

    @cached_property
    def validation(self) -> Array:
        return self.draw()

    def train_less_validation(self) -> Array:
        return np.setdiff1d(self.train, self.validation)


def make_splits(
    folds: Any,
    *,
    repeats: int,
    seed: int,
    usable: Array,
    n_rows: int,
    strata: Array | None,
    groups: Array | None,
    labels: Array | None,
) -> Iterator[Split]:
    """The splits that `fair_cv`'s argument `folds` asks for.

    `usable` holds the positions of the rows to fit, among all `n_rows`. `strata`, `groups` and `labels` have a code for
    each of those, where `labels` are the rows' own folds.
    """
    count = len(usable)
    is_number = isinstance(folds, numbers.Integral)
    is_splitter = hasattr(folds, "split")
    ignores_strata = strata is not None and not is_splitter
    if not is_number and (repeats > 1 or ignores_strata):
        raise InputError("repeats and stratify apply only when folds is a number.")

    if labels is not None:
        rounds = [_labelled_pairs(labels)]
    elif hasattr(folds, "test_fold"):  # a PredefinedSplit counts all rows, the dropped ones too
        if len(folds.test_fold) != n_rows:
            raise InputError(f"folds has {len(folds.test_fold):,} labels, but the data has {n_rows:,} rows.")
        rounds = [_among_usable(folds.split(), usable, n_rows)]
    elif is_number:
        splitters = (_k_fold(folds, strata, groups, [seed, repeat]) for repeat in range(repeats))
        rounds = [_drawn_pairs(splitter, count, strata, groups) for splitter in splitters]
    elif is_splitter:
        _check_stratifies(folds, strata)
        rounds = _in_rounds(_drawn_pairs(folds, count, strata, groups), count)
    else:
        rounds = _in_rounds(_among_usable(folds, usable, n_rows), count)

    # The caller's own splits may follow time, so their rows keep their order.
    shuffles = is_number or labels is not None
    for repeat, pairs in enumerate(rounds):
        if not pairs or not all(len(train) and len(test) for train, test in pairs):
            raise InputError("Every fold needs both training rows and test rows. With fold labels, give at least two.")
        for fold, (train, test) in enumerate(pairs):
            _check_disjoint(fold, train, test, groups)
            _, next_test = pairs[(fold + 1) % len(pairs)]
            shuffle_seed = [seed, repeat, fold] if shuffles else None
            yield Split(repeat, fold, train, test, partial(_validation, train, next_test, groups, shuffle_seed))


def _check_disjoint(fold: int, train: Array, test: Array, groups: Array | None) -> None:
    if np.isin(test, train, kind="table").any():
        raise InputError(f"Fold {fold} has rows that are both training and test rows.")
    if groups is not None and np.isin(groups[test], groups[train]).any():
        raise InputError(f"Fold {fold} splits a group or cluster between training and test rows. Keep each whole.")


def _validation(train: Array, next_test: Array, groups: Array | None, seed: list[int] | None) -> Array:
    """The paper validates on the next fold. Where that is no proper part, take the last quarter of the groups."""
    validation = np.unique(next_test[np.isin(next_test, train)])
    if 0 < len(validation) <= MOST_VALIDATION * len(train):
        return validation
    units = train if groups is None else groups[train]
    distinct = np.unique(units)
    if seed is not None:
        distinct = np.random.default_rng(seed).permutation(distinct)
    quarter = max(len(distinct) // 4, 1)
    return train[np.isin(units, distinct[-quarter:])]


def _in_rounds(pairs: list[Pair], count: int) -> list[list[Pair]]:
    """A fold that tests a row again starts a new repeat, so that standard errors do not count the row twice."""
    rounds: list[list[Pair]] = [[]]
    tested = np.zeros(count, dtype=bool)
    for train, test in pairs:
        if tested[test].any():
            rounds.append([])
            tested[:] = False
        rounds[-1].append((train, test))
        tested[test] = True
    return rounds


def _labelled_pairs(labels: Array) -> list[Pair]:
    return [(np.flatnonzero(labels != label), np.flatnonzero(labels == label)) for label in np.unique(labels)]


def _k_fold(n_folds: Any, strata: Array | None, groups: Array | None, seed: list[int]) -> Any:
    """scikit-learn's shuffling splitter that balances any strata and keeps any groups whole."""
    selection = require("sklearn.model_selection", "sklearn", "Cross-validation")
    if strata is None:
        splitter_class = selection.KFold if groups is None else selection.GroupKFold
    else:
        splitter_class = selection.StratifiedKFold if groups is None else selection.StratifiedGroupKFold
    random_state = int(np.random.default_rng(seed).integers(2**31))
    return splitter_class(check_integer("folds", n_folds, 2), shuffle=True, random_state=random_state)


def _check_stratifies(splitter: Any, strata: Array | None) -> None:
    """A stratified splitter needs strata, and scikit-learn's other splitters would ignore them."""
    require("sklearn.model_selection", "sklearn", "Cross-validation")
    name = type(splitter).__name__
    ancestors = type(splitter).__mro__
    from_sklearn = [ancestor for ancestor in ancestors if ancestor.__module__.startswith("sklearn.")]
    if any(_SPLITTING_METHODS & vars(ancestor).keys() for ancestor in ancestors if ancestor not in from_sklearn):
        return
    stratifies = any("Stratified" in ancestor.__name__ for ancestor in from_sklearn)
    if strata is None and stratifies:
        raise InputError(f"{name} needs labels to balance. Pass stratify= too.")
    if strata is not None and from_sklearn and not stratifies:
        raise InputError(f"{name} would ignore stratify. Use a stratified splitter, or a number.")


def _drawn_pairs(splitter: Any, count: int, strata: Array | None, groups: Array | None) -> list[Pair]:
    try:
        with warnings.catch_warnings():
            # Whether the folds keep the groups whole is checked on the folds themselves.
            warnings.filterwarnings("ignore", "The groups parameter is ignored")
            return list(splitter.split(np.zeros((count, 1)), strata, groups))
    except (ValueError, TypeError) as error:
        raise InputError(f"The folds cannot be made (see folds, stratify and groups): {error}") from None


def _among_usable(pairs: Any, usable: Array, n_rows: int) -> list[Pair]:
    """(train, test) positions among all rows, as positions among the usable ones."""

    def positions(rows: Any) -> Array:
        return np.flatnonzero(np.isin(usable, np.arange(n_rows)[np.asarray(rows)]))

    try:
        return [(positions(train), positions(test)) for train, test in pairs]
    except (TypeError, ValueError, IndexError):
        raise InputError(
            "folds must be a number, a column's name, a label for each row, a scikit-learn splitter, or a list of "
            "(train, test) row positions."
        ) from None
