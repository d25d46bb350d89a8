"""The ends of an interval for a new residual, as a fit keeps and saves them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy

from fairstats.core.arrays import Array, check_shapes
from fairstats.core.parts import Data
from fairstats.data.sources import Chunk
from fairstats.formula.design import Design
from fairstats.groups.attribute_values import attribute_sources, attribute_values

# The chances of a miss for which ends are kept. Others are interpolated.
ALPHAS = np.array([0.8, 0.5, 0.32, 0.2, 0.1, 0.05, 0.02, 0.01])


@dataclass(frozen=True, eq=False)
class AttributeShifts:
    """What one attribute adds to each end.

    Attributes
    ----------
    source : a factor's position in the design, or the name of a column of numbers
    knots : the positions of the factor's levels, or the number's value in the middle of each band
    shifts : (alphas, 2, knots), for the lower end and the upper. Between two knots they are linear
    pooled : the positions of the levels that had too few rows for quantiles of their own
    """

    source: int | str
    knots: Array
    shifts: Array
    pooled: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class ResidualQuantiles:
    """For each of `ALPHAS`, the `common` ends (alphas, 2) of the residual, and what any `attributes` add to them."""

    common: Array
    attributes: tuple[AttributeShifts, ...]

    def values(self, design: Design, chunk: Chunk) -> Array:
        """(rows, attributes): what `ends` needs to know of these rows."""
        return attribute_values(design, [attribute.source for attribute in self.attributes], chunk)

    def ends(self, values: Array, alpha: float, sd: float) -> Array:
        """(2, rows). Past the least of `ALPHAS`, the tails go on like those of a normal with this `sd`."""
        z = -scipy.special.ndtri(alpha / 2)
        known_z = -scipy.special.ndtri(ALPHAS / 2)
        blend = np.array([np.interp(z, known_z, unit) for unit in np.eye(len(ALPHAS))])
        ends = np.repeat((blend @ self.common)[:, None], len(values), axis=1)
        for attribute, column in zip(self.attributes, values.T, strict=True):
            shifts = np.tensordot(blend, attribute.shifts, 1)
            ends += [np.interp(column, attribute.knots, end) for end in shifts]

        middle = ends.mean(axis=0)
        half_width = np.abs(ends[1] - middle) * min(z / known_z[0], 1.0) + sd * max(z - known_z[-1], 0.0)
        return np.array([middle - half_width, middle + half_width])

    def pooled_groups(self, design: Design, values: Array) -> list[str]:
        """The groups of these rows that have no quantiles of their own."""
        names = []
        for attribute, column in zip(self.attributes, values.T, strict=True):
            if isinstance(attribute.source, int):
                factor = design.factors[attribute.source]
                present = np.intersect1d(attribute.pooled, column).astype(int)
                names += [f"{factor.name}: {(factor.levels or ())[level]}" for level in present]
        return names

    def to_data(self) -> Data:
        attributes = [
            {"source": part.source, "knots": part.knots, "shifts": part.shifts, "pooled": part.pooled}
            for part in self.attributes
        ]
        return {"common": self.common, "attributes": attributes}

    @classmethod
    def from_data(cls, data: Data, design: Design) -> ResidualQuantiles:
        attributes = [
            AttributeShifts(part["source"], part["knots"], part["shifts"], tuple(part["pooled"]))
            for part in data["attributes"]
        ]
        check_shapes((data["common"], (len(ALPHAS), 2)))
        for part in attributes:
            check_shapes((part.shifts, (len(ALPHAS), 2, len(part.knots))))
            if part.source not in attribute_sources(design) or not set(part.pooled) <= set(range(len(part.knots))):
                raise ValueError("the quantiles do not fit their design")
        return cls(data["common"], tuple(attributes))
