"""The figures that need no model: gaps in means and medians, and the make-up of the pay quartiles."""

from __future__ import annotations

import numpy as np

from fairstats.audit.statistics.distribution import Distribution
from fairstats.core.arrays import Array, ratio

QUARTILES = ("lower", "lower middle", "upper middle", "upper")


def averages(amounts: Array, weights: Array, members: list[Array]) -> tuple[Array, Array, Array]:
    """Each group's count, mean and median. `members` has its rows."""
    found = np.full((2, len(members)), np.nan)
    for at, rows in enumerate(members):
        if len(rows):
            median = Distribution.of(amounts[rows], weights[rows]).quantile([0.5])[0]
            found[:, at] = np.average(amounts[rows], weights=weights[rows]), median
    return np.array(list(map(len, members))), found[0], found[1]


def gap(averages: Array, reference: int) -> Array:
    """As a share of the reference's, and positive when the group has less."""
    return ratio(averages[reference] - averages, averages[reference])


def quartile_parts(pay: Array, weights: Array) -> Array:
    """(rows, 4): how much of each person is in each quarter of the staff, ranked by pay.

    People on one pay are alike to the ranking. If a boundary falls among them, each is shared between the quarters in
    the same proportion, so that no group gains by the order of the rows.
    """
    places = np.unique(pay, return_inverse=True)[1]
    ends = np.cumsum(mass := np.bincount(places, weights))[:, None]
    bounds = np.linspace(0, ends[-1, 0], 5)
    inside = np.minimum(ends, bounds[1:]) - np.maximum(ends - mass[:, None], bounds[:-1])
    return np.asarray((np.maximum(inside, 0) / mass[:, None])[places])
