"""Which groups are large enough to test, to bound, and to compare others with."""

from dataclasses import dataclass

import numpy as np

from fairstats.core.arrays import Array

# A group of so many rows is tested, or bounded, however small its share.
TESTED_ROWS = 30
BOUNDED_ROWS = 100
# No bound is set on fewer rows than this, however large their share.
FEWEST_BOUNDED = 10


@dataclass(frozen=True, eq=False)
class GroupSizes:
    """Each group's number of `rows` and its total of `weights`. The figures below have an entry for each group."""

    rows: Array
    weights: Array
    min_share: float

    @property
    def has_share(self) -> Array:
        """Whether it has at least `min_share` of the weight."""
        least = self.min_share * self.weights.sum() * (1 - 1e-12)
        return (self.weights > 0) & (self.weights >= least)

    @property
    def tested(self) -> Array:
        """Whether an audit tests it."""
        return self.has_share | (self.rows >= TESTED_ROWS)

    @property
    def bounded_by_share(self) -> Array:
        """Whether a bound covers it for its share of the weight."""
        return self.has_share & (self.rows >= FEWEST_BOUNDED)

    @property
    def bounded(self) -> Array:
        """Whether a bound covers it, for its share or for its number of rows."""
        return self.bounded_by_share | (self.rows >= BOUNDED_ROWS)

    @property
    def can_be_reference(self) -> Array:
        """A small group's rate is too unsteady to measure others by. If all are small, the larger ones must serve."""
        large = self.has_share & (self.rows >= TESTED_ROWS)
        if large.any():
            return large
        most_rows = np.max(self.rows, where=self.tested, initial=0)
        return self.tested & (self.rows >= most_rows / 2)
