"""Splitting rows into training, validation and test parts."""

import numbers
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from fairstats.core.arrays import Array
from fairstats.errors import InputError, check_integer, require

Pair = tuple[Array, Array]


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


def splits(
    folds: Any,
    repeats: int,
    seed: int,
    usable: Array,
    given: int,
    strata: Array | None,
    groups: Array | None,
    labels: Array | None,
) -> Iterator[Split]:
    """`usable` holds the positions of the rows to fit, among the number `given`. `labels` are those rows' own folds."""
    count = len(usable)
    unbalanced = strata is not None and not hasattr(folds, "split")
    if not isinstance(folds, numbers.Integral) and (repeats > 1 or unbalanced):
        raise InputError("repeats and stratify apply only when folds is a number.")
    if labels is not None:
        rounds = [[(np.flatnonzero(labels != label), np.flatnonzero(labels == label)) for label in np.unique(labels)]]
    elif hasattr(folds, "test_fold"):  # a PredefinedSplit counts all rows, the dropped ones too
        if len(folds.test_fold) != given:
            raise InputError(f"folds has {len(folds.test_fold):,} labels, but the data has {given:,} rows.")
        rounds = [_given(folds.split(), usable, given)]
    elif isinstance(folds, numbers.Integral):
        rounds = [_drawn(folds, count, strata, groups, np.random.default_rng([seed, at])) for at in range(repeats)]
    elif hasattr(folds, "split"):
        rounds = _in_rounds(_drawn(folds, count, strata, groups, np.random.default_rng(seed)), count)
    else:
        rounds = _in_rounds(_given(folds, usable, given), count)
    for repeat, pairs in enumerate(rounds):
        if not pairs or not all(len(train) and len(test) for train, test in pairs):
            raise InputError("Every fold needs both training rows and test rows. With fold labels, give at least two.")
        for fold, (train, test) in enumerate(pairs):
            if np.isin(test, train, kind="table").any():
                raise InputError(f"Fold {fold} has rows that are both training and test rows.")
            if groups is not None and np.isin(groups[test], groups[train]).any():
                raise InputError(
                    f"Fold {fold} splits a group or cluster between training and test rows. Keep each whole."
                )
            shuffle = [seed, repeat, fold] if isinstance(folds, numbers.Integral) or labels is not None else None
            following = pairs[(fold + 1) % len(pairs)][1]
            yield Split(repeat, fold, train, test, partial(_validation, train, following, groups, shuffle))


def _validation(train: Array, following: Array, groups: Array | None, seed: list[int] | None) -> Array:
    """The paper validates on the next fold. Where that is no proper part, take the last quarter of the groups."""
    validation = np.unique(following[np.isin(following, train)])
    if 0 < len(validation) <= 0.6 * len(train):
        return validation
    units = train if groups is None else groups[train]
    distinct = np.unique(units) if seed is None else np.random.default_rng(seed).permutation(np.unique(units))
    return train[np.isin(units, distinct[-max(len(distinct) // 4, 1) :])]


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


def _drawn(
    folds: Any, count: int, strata: Array | None, groups: Array | None, generator: np.random.Generator
) -> list[Pair]:
    selection = require("sklearn.model_selection", "sklearn", "Cross-validation")
    splitter = folds
    if isinstance(folds, numbers.Integral):
        name = f"{'' if strata is None else 'Stratified'}{'' if groups is None else 'Group'}KFold"
        seed = int(generator.integers(2**31))
        splitter = getattr(selection, name)(check_integer("folds", folds, 2), shuffle=True, random_state=seed)
    elif strata is None and type(splitter).__name__.removeprefix("Repeated").startswith("Stratified"):
        raise InputError(f"{type(splitter).__name__} needs labels to balance. Pass stratify= too.")
    elif strata is not None and "Stratified" not in type(splitter).__name__ and _is_sklearns(splitter):
        raise InputError(f"{type(splitter).__name__} would ignore stratify. Use a stratified splitter, or a number.")
    groups = groups if "Group" in type(splitter).__name__ else None
    try:
        return list(splitter.split(np.zeros((count, 1)), strata, groups))
    except (ValueError, TypeError) as error:
        raise InputError(f"The folds cannot be made (see folds, stratify and groups): {error}") from None


def _is_sklearns(splitter: Any) -> bool:
    return type(splitter).__module__.startswith("sklearn.")


def _given(folds: Any, usable: Array, given: int) -> list[Pair]:
    """(train, test) positions among all rows, as positions among the usable ones."""

    def places(rows: Any) -> Array:
        return np.flatnonzero(np.isin(usable, np.arange(given)[np.asarray(rows)]))

    try:
        return [(places(train), places(test)) for train, test in folds]
    except (TypeError, ValueError, IndexError):
        raise InputError(
            "folds must be a number, a column's name, a label for each row, a scikit-learn splitter, or a list of "
            "(train, test) row positions."
        ) from None
