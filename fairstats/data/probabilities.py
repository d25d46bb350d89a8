"""`Probabilities`: an attribute that is known only as each row's chance of being in each group."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairstats.core.arrays import Array
from fairstats.data.columns import Label, label_of
from fairstats.data.labels import position_of
from fairstats.data.sources import Chunk, Source
from fairstats.errors import InputError, listing, unknown_name

OTHERS = "(others)"
# Probabilities that were stored to three or four decimals may miss 1 by this much.
ROUNDING = 0.003


@dataclass(frozen=True, eq=False)
class Probabilities:
    """An attribute that was not recorded, as probabilities such as those from surname and address.

    Pass it as `sensitive`, alone or in a list with columns' names, to an audit, a comparison or a fit with `bounds`.
    A group's rate is then estimated by the regression of the decisions on the probabilities.

    Parameters
    ----------
    name : str
        What tables, `reference` and `on` call the attribute.
    columns : dict
        From each group to the column with its probability. If those add up to less than 1, the rest is a group called
        "(others)". A row that lacks any of them has an unknown group.

    Examples
    --------
    >>> import fairstats as fs
    >>> loans = fs.datasets.load("mortgages")
    >>> loans["p_black"] = (loans["afam"] == "yes").astype(float)
    >>> race = fs.Probabilities("race", {"Black": "p_black"})
    >>> audit = fs.fair_audit(loans, prediction="deny", favourable="no", sensitive=race)
    >>> round(float(audit.groups.loc[("race", "Black"), "impact_ratio"]), 3)
    0.79
    """

    name: str
    columns: Mapping[Any, str]

    def __post_init__(self) -> None:
        names = list(self.columns.values()) if isinstance(self.columns, Mapping) else []
        if not (isinstance(self.name, str) and names and all(isinstance(name, str) for name in names)):
            raise InputError(
                'Probabilities takes a name and columns, as in Probabilities("race", {"Black": "p_black"}).'
            )
        if len(set(names)) < len(names) or OTHERS in self.columns:
            raise InputError(
                f"Each group of {self.name!r} needs a column of its own, and none may be called {OTHERS!r}."
            )
        object.__setattr__(self, "columns", {label_of(label): name for label, name in self.columns.items()})

    def _given(self, chunk: Chunk) -> Array:
        """The stated probabilities as (rows, columns), checked, with NaN where one is missing."""
        columns = {name: chunk.columns[name] for name in self.columns.values()}
        for name, column in columns.items():
            if column.kind not in ("number", "flag"):
                raise InputError(f"{name!r} must hold probabilities, but has {listing(column.counts(), 3)}.")
        values = np.column_stack(
            [np.where(column.missing(), np.nan, column.values.astype(float)) for column in columns.values()]
        )
        for name, probability in zip(columns, values.T, strict=True):
            wrong = (probability < 0) | (probability > 1)
            if wrong.any():
                hint = " If they are percentages, divide by 100." if 2 < np.nanmax(probability) <= 100 else ""
                raise InputError(f"{name!r} is outside 0 to 1 in the rows {listing(chunk.index[wrong])}.{hint}")
        wrong = np.nansum(values, axis=1) > 1 + ROUNDING
        if wrong.any():
            raise InputError(
                f"The probabilities of {self.name!r} add up to more than 1 in the rows {listing(chunk.index[wrong])}. "
                "If that is only rounding, divide each row by its sum."
            )
        return values


@dataclass(frozen=True, eq=False)
class ProbableGroups(Probabilities):
    """Probabilities that have been checked on some rows. If `others`, they left room for one more group."""

    others: bool = False

    @classmethod
    def of(cls, given: Probabilities, source: Source) -> ProbableGroups:
        """Check the probabilities on every row, and see whether any fall short of 1. That takes a pass."""
        groups = cls(given.name, given.columns)
        n_short = source.reduce(lambda chunk: int((groups._given(chunk).sum(axis=1) < 1 - ROUNDING).sum()))
        if not n_short and len(groups.columns) == 1:
            raise InputError(f"Every row is in the one group of {groups.name!r}, so there is none to compare it with.")
        return replace(groups, others=bool(n_short))

    @property
    def labels(self) -> tuple[Label, ...]:
        return (*self.columns, OTHERS) if self.others else tuple(self.columns)

    def find(self, group: Any) -> int:
        """A group's position among the labels."""
        position = position_of(group, self.labels)
        if position is None:
            raise unknown_name(f"a group of {self.name!r}", group, self.labels)
        return position

    def chances(self, chunk: Chunk) -> Array:
        """(rows, groups). Each row adds up to 1, or is all 0 if its group is unknown."""
        values = self._given(chunk)
        total = values.sum(axis=1, keepdims=True)
        if self.others:
            remainder = np.maximum(1 - total, 0)
            return np.nan_to_num(np.hstack([values, remainder]) / np.maximum(total, 1))
        wrong = total[:, 0] < 1 - ROUNDING
        if wrong.any():
            raise InputError(
                f"The probabilities of {self.name!r} added up to 1 in training, but fall short in the rows "
                f"{listing(chunk.index[wrong])}."
            )
        return np.nan_to_num(values / total)

    def slopes(self, products: Array) -> Array:
        """From B'WB, the matrix that takes a row's chances to its weights in the groups' estimated totals.

        Divided by a group's own total weight, those give its coefficient in a regression on the chances.
        """
        totals = products.sum(axis=1)
        present = np.flatnonzero(totals > 0)
        scaled = products[np.ix_(present, present)] / np.sqrt(np.outer(totals[present], totals[present]))
        if len(present) and np.linalg.eigvalsh(scaled)[0] < 1e-9:
            raise InputError(
                f"The probabilities of {self.name!r} do not vary enough between rows to tell all of its groups apart."
            )
        return np.asarray(np.linalg.pinv(products, hermitian=True) * totals)


def split_probabilities(sensitive: Any) -> tuple[Any, list[Probabilities]]:
    """The rest of `sensitive`, or None if there is none; and its probabilities."""
    given = list(sensitive) if isinstance(sensitive, list | tuple) else [sensitive]
    probabilities = [attribute for attribute in given if isinstance(attribute, Probabilities)]
    if not probabilities:
        return sensitive, []
    rest = [attribute for attribute in given if not isinstance(attribute, Probabilities)]
    names = list(rest)
    for attribute in probabilities:
        names.append(attribute.name)
        names += [column for column in attribute.columns.values() if column != attribute.name]
    if not all(isinstance(name, str) for name in rest) or len(set(names)) < len(names):
        raise InputError("Beside Probabilities, sensitive takes the names of other columns, and no name twice.")
    return rest or None, probabilities
