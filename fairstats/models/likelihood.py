"""A GLM's passes over the rows."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from fairstats.core import irls
from fairstats.core.arrays import Array, ratio
from fairstats.core.moments import Moments
from fairstats.core.problem import Geometry
from fairstats.design.maps import LinearMap
from fairstats.design.rows import Block, Rows
from fairstats.design.sources import merge_all
from fairstats.errors import InputError, SeparationError, listing

# A design in memory with no more cells than this is built once, not at every step.
HELD_CELLS = 8_000_000
REACH = np.log(1000)

Working = tuple[Array, Array, Array | float, Array]


def working(block: Block, centre: Array, to_coefficients: Array) -> Working:
    """The columns (1, z) in the solver's coordinates, the response, the offset and the weights."""
    z = np.ones((len(block.values), to_coefficients.shape[1] + 1), order="F")
    z[:, 1:] = (block.values[:, :-1] - centre) @ to_coefficients
    weights = np.ones(len(z)) if block.weights is None else block.weights
    return z, block.values[:, -1].copy(), 0.0 if block.offset is None else block.offset, weights


def check_response(family: str | None, name: str, y: Array) -> None:
    if family is None:
        return
    wrong = y[y < 0] if family == "poisson" else y[(y != 0) & (y != 1)]
    if len(wrong):
        needs = "must not be negative" if family == "poisson" else "must be 0 or 1, True or False, or two labels"
        raise InputError(f"The {family} response {name!r} {needs}, but has {listing(np.unique(wrong).tolist(), 3)}.")


def _first_level(rows: Rows, family: str, mean: float) -> float:
    """Check the response, and find the intercept of the constant fit, or one near it."""
    name = rows.design.outcome.name

    def summarise(blocks: Iterator[Block]) -> Array:
        sums = np.zeros(2)
        for block in blocks:
            check_response(family, name, block.values[:, -1])
            weights = np.ones(len(block.values)) if block.weights is None else block.weights
            offset = np.zeros(len(weights)) if block.offset is None else block.offset
            if np.abs(offset).max() > 500:
                raise InputError(
                    "The offset is added on the link scale, where values past 500 overflow. Did you mean exposure=?"
                )
            sums += weights.sum(), weights @ (np.exp(offset) if family == "poisson" else offset)
        return sums

    weight, offset = rows.reduce(summarise)
    return float(np.log(mean * weight / offset) if family == "poisson" else np.log(mean / (1 - mean)) - offset / weight)


def _expansion(family: str, point: Array, parts: Iterable[Working]) -> irls.Expansion | None:
    return merge_all(operator.add, (irls.Expansion.of(family, *part, point) for part in parts))


def fit_all(
    rows: Rows,
    family: str,
    geometry: Geometry,
    moments: Moments,
    to_coefficients: Array,
    bounds: Sequence[float],
    method: str,
    names: Sequence[str] | None,
) -> list[irls.Estimate]:
    """A fit for each bound. Each starts from the constant fit, so that none depends on which others were asked for."""
    level = _first_level(rows, family, float(moments.mean[-1]))
    convert = partial(working, centre=moments.mean[:-1], to_coefficients=to_coefficients)
    held = None
    if rows.source.in_memory and moments.count * to_coefficients.shape[1] <= HELD_CELLS:
        held = rows.reduce(lambda blocks: [convert(block) for block in blocks])

    def expand(point: Array) -> irls.Expansion:
        found = None if held is None else _expansion(family, point, held)
        return found or rows.reduce(lambda blocks: _expansion(family, point, map(convert, blocks)))

    try:
        return [irls.fit(geometry, expand, level, bound, method) for bound in bounds]
    except irls.Divergence as divergence:
        effects = np.abs(to_coefficients @ divergence.direction) * moments.sd[:-1]
        culprits = (
            [] if names is None else [names[at] for at in np.argsort(-effects) if effects[at] > 0.2 * effects.max()]
        )
        raise SeparationError(
            f"Separation: {listing(culprits) or 'a combination of columns'} predicts "
            f"{rows.design.outcome.name} perfectly on some "
            "rows, so coefficients grow without end, and would dilute the CoD to nothing. Pass a ridge, such as "
            "ridge=1, or merge the rare level or drop the column. One extreme value, such as 9999999 for missing, "
            "has the same effect: mend it."
        ) from None


def dilution(rows: Rows, linear: LinearMap, family: str) -> float:
    """The share of the linear predictor's variance that lies where the predicted mean has all but stopped changing."""
    centre, coefficients, first = linear.centre, linear.coefficients[:, 0], -len(linear.centre) - 1
    level = float(linear.level[0])
    # Relative to the level: a thousandth of a typical mean, or for a probability a thousandth from 0 or 1.
    low, high = -REACH, np.inf
    if family == "binomial":
        low, high = min(-REACH, -REACH - level), max(REACH, REACH - level)

    def both(block: Block) -> tuple[Array, Array | None]:
        values = (block.values[:, first:-1] - centre) @ coefficients
        return np.c_[values, np.clip(values, low, high)], block.weights

    whole, clipped = rows.reduce(lambda blocks: Moments.of(map(both, blocks))).sd
    return 1 - float(ratio(clipped, whole, 1.0)) ** 2


def saturated(rows: Rows, family: str) -> float:
    """The mean log-likelihood of a perfect fit."""
    if family == "binomial":
        return 0.0
    from scipy.special import gammaln, xlogy

    def summarise(blocks: Iterator[Block]) -> Array:
        sums = np.zeros(2)
        for block in blocks:
            y, weights = block.values[:, -1], np.ones(len(block.values)) if block.weights is None else block.weights
            sums += weights.sum(), weights @ (xlogy(y, y) - y - gammaln(y + 1))
        return sums

    weight, total = rows.reduce(summarise)
    return float(total / weight)
