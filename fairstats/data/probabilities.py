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
        """(rows, columns), checked."""
        for name in (name for name in self.columns.values() if chunk.columns[name].kind not in ("number", "flag")):
            raise InputError(f"{name!r} must hold probabilities, but has {listing(chunk.columns[name].counts(), 3)}.")
        columns = [chunk.columns[name] for name in self.columns.values()]
        values = np.column_stack([np.where(each.missing(), np.nan, each.values.astype(float)) for each in columns])
        for name, column in zip(self.columns.values(), values.T, strict=True):
            if (wrong := (column < 0) | (column > 1)).any():
                hint = " If they are percentages, divide by 100." if 2 < np.nanmax(column) <= 100 else ""
                raise InputError(f"{name!r} is outside 0 to 1 in the rows {listing(chunk.index[wrong])}.{hint}")
        if (wrong := np.nansum(values, axis=1) > 1 + ROUNDING).any():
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
        """That takes a pass."""
        found = cls(given.name, given.columns)
        room = source.reduce(lambda chunk: int((found._given(chunk).sum(axis=1) < 1 - ROUNDING).sum()))
        if not room and len(found.columns) == 1:
            raise InputError(f"Every row is in the one group of {found.name!r}, so there is none to compare it with.")
        return replace(found, others=bool(room))

    @property
    def labels(self) -> tuple[Label, ...]:
        return (*self.columns, *[OTHERS] * self.others)

    def find(self, group: Any) -> int:
        if (found := position_of(group, self.labels)) is None:
            raise unknown_name(f"a group of {self.name!r}", group, self.labels)
        return found

    def chances(self, chunk: Chunk) -> Array:
        """(rows, groups). Each row adds up to 1, or is all 0 if its group is unknown."""
        values = self._given(chunk)
        total = values.sum(axis=1, keepdims=True)
        if self.others:
            values, total = np.hstack([values, np.maximum(1 - total, 0)]), np.maximum(total, 1)
        elif (wrong := total[:, 0] < 1 - ROUNDING).any():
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
    if not (found := [each for each in given if isinstance(each, Probabilities)]):
        return sensitive, []
    rest = [each for each in given if not isinstance(each, Probabilities)]
    names = [
        *(each.name for each in found),
        *(name for each in found for name in each.columns.values() if name != each.name),
        *rest,
    ]
    if not all(isinstance(name, str) for name in rest) or len(set(names)) < len(names):
        raise InputError("Beside Probabilities, sensitive takes the names of other columns, and no name twice.")
    return rest or None, found
