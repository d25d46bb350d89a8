"""A record of the sums that have been published, which refuses one that would isolate too few people.

Each published sum is a vector with a 1 for each person in it. A reader can work out any linear combination of those.
The ledger makes sure that every such combination, other than zero, involves at least `min_size` people.

It does so by keeping `min_size` panels of people, no two of which share a person. The published vectors are linearly
independent on each panel by itself. So a combination that is zero on a whole panel is zero everywhere, and any other
involves someone from every panel. A new sum is admitted if each panel can take one more person and stay that way.
"""

from __future__ import annotations

import numpy as np

from fairstats.core.arrays import Array

# The entries of a vector that are not zero, by the kind of person. People of one kind are in all the same sums.
Vector = dict[int, float]
ROUNDING = 1e-9


def _less(vector: Vector, factor: float, other: Vector) -> None:
    """Take a multiple of the `other` off the vector, in place."""
    for kind, value in other.items():
        left = vector.get(kind, 0.0) - factor * value
        if abs(left) > ROUNDING:
            vector[kind] = left
        else:
            vector.pop(kind, None)


class Panel:
    """Gauss-Jordan elimination, whose pivots are the panel's people. `rows` has each pivot's reduced vector."""

    def __init__(self) -> None:
        self.rows: dict[int, Vector] = {}

    def residual(self, vector: Vector) -> Vector:
        """The vector less the combination of earlier ones that agrees with it on the panel."""
        residual = dict(vector)
        for pivot in vector.keys() & self.rows.keys():
            _less(residual, vector[pivot], self.rows[pivot])
        return residual

    def add(self, residual: Vector, pivot: int) -> None:
        row = {kind: value / residual[pivot] for kind, value in residual.items()}
        for earlier in self.rows.values():
            if pivot in earlier:
                _less(earlier, earlier[pivot], row)
        self.rows[pivot] = row


class Ledger:
    """`kinds` has each row's kind. Only the rows that are `counted` have an amount, as when only some get a bonus."""

    def __init__(self, kinds: Array, counted: Array, min_size: int) -> None:
        self.kinds = kinds
        self.counted = counted
        self.min_size = min_size
        self.on_no_panel = np.bincount(kinds[counted], minlength=kinds.max() + 1)
        self.panels = [Panel() for _ in range(min(min_size, counted.sum()))]

    def admit(self, rows: Array) -> bool:
        """Record the sum over these rows as published, if that is safe. A sum over nobody always is."""
        rows = rows[self.counted[rows]]
        if len(rows) < self.min_size:
            return len(rows) == 0
        vector = dict.fromkeys(np.unique(self.kinds[rows]).tolist(), 1.0)
        residuals = [panel.residual(vector) for panel in self.panels]
        if not residuals[0]:  # it can be worked out already
            return True

        # The commonest kinds join the panels first, which leaves the rare ones for the small sums that need them.
        available = self.on_no_panel.copy()
        pivots = []
        for residual in residuals:
            pivot = max(residual, key=available.__getitem__)
            if not available[pivot]:
                return False
            available[pivot] -= 1
            pivots.append(pivot)

        self.on_no_panel = available
        for panel, residual, pivot in zip(self.panels, residuals, pivots, strict=True):
            panel.add(residual, pivot)
        return True
