"""Cox's model, whose likelihood needs all rows at once. Its intercept means nothing, and stays at 0."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import scipy

from fairstats.core.arrays import Array
from fairstats.errors import InputError, SeparationError, advice
from fairstats.families.cox import Cox, PartialLikelihood, RiskSets
from fairstats.formula.model_data import Block
from fairstats.regression.likelihoods.base import Corrections, RowDerivatives
from fairstats.regression.likelihoods.glm import GLM, CanonicalRows, Derive
from fairstats.solvers.irls import Derivatives
from fairstats.solvers.quadratic import Estimate


@dataclass(frozen=True, eq=False)
class BaselineHazard:
    """What the partial likelihood leaves out at a point: the `family`, with its baseline there."""

    family: Cox


class Martingale(NamedTuple):
    """For each row: whether it had an event, how many were expected, and the term that centres its z on risk sets."""

    event: Array
    expected: Array
    centring: Array


class ProportionalHazards(GLM):
    _first_intercept = 0.0

    def _whole(self) -> tuple[RiskSets, CanonicalRows]:
        data = self.coordinates.data
        block = data.gather("Cox's model")
        rows = self._to_canonical(block)
        if not (rows.y > 0).any():
            raise InputError(f"No row of {data.design.outcome.name} has an event.")
        return RiskSets(rows.y, rows.weights, block.counts), rows

    def deriver(self) -> Derive:
        return partial(_derivatives, *self._whole())

    def _reweighted(self, estimate: Estimate, block: Block) -> Derive:
        rows = self._to_canonical(block)
        offset = np.broadcast_to(rows.offset, len(rows.y))

        def derive(weights: Array) -> Derivatives:
            drawn = weights > 0
            resample = CanonicalRows(rows.z[drawn], rows.y[drawn], offset[drawn], weights[drawn])
            risk_sets = RiskSets(resample.y, resample.weights, None if block.counts is None else block.counts[drawn])
            return _derivatives(risk_sets, resample, estimate.point)

        return derive

    @cached_property
    def _separating(self) -> list[str] | None:
        return None

    def _check_overlap(self, flat: Array | None = None) -> None:
        if flat is not None and not self.penalty.any():
            raise SeparationError(
                f"The hazard ratio of {self._heaviest(flat[1:])} is 0 or infinite, as when a level has no events. ",
                advice("Pass a ridge, such as {}, or merge the level.", ridge=1),
            )

    def rank(self, estimate: Estimate) -> int:
        """The baseline hazard has no parameters, and takes the intercept's place."""
        return len(estimate.w)

    def _martingale(self, estimate: Estimate) -> Callable[[Block], Martingale]:
        """A block's follows from each row's time and score."""
        risk_sets, rows = self._whole()
        slopes = self.coordinates.to_coefficients @ estimate.w
        linear = rows.z[:, 1:] @ estimate.w + rows.offset
        highest = linear.max()
        times, first = np.unique(rows.y, return_index=True)
        hazard, own, exposed = (
            values[first] for values in PartialLikelihood(risk_sets, linear).score_terms(rows.z[:, 1:])
        )

        def of_block(block: Block) -> Martingale:
            y = block.values[:, -1]
            when = np.searchsorted(times, y)
            risk = np.exp(block.values[:, :-1] @ slopes + block.offset - highest)
            return Martingale(y > 0, risk * hazard[when], own[when] - risk[:, None] * exposed[when])

        return of_block

    def row_derivatives(self, estimate: Estimate) -> RowDerivatives:
        martingale = self._martingale(estimate)

        def derivatives(block: Block) -> tuple[Array, Array]:
            event, expected, _ = martingale(block)
            return event - expected, expected

        return derivatives

    def corrections(self, estimate: Estimate) -> Corrections:
        martingale = self._martingale(estimate)
        return lambda block: np.pad(martingale(block).centring, ((0, 0), (1, 0)))


def _derivatives(risk_sets: RiskSets, rows: CanonicalRows, point: Array) -> Derivatives:
    with np.errstate(all="ignore"):  # a step that overflows is rejected by its deviance
        likelihood = PartialLikelihood(risk_sets, rows.z[:, 1:] @ point[1:] + rows.offset)
        descent, curvature = likelihood.derivatives(rows.z[:, 1:])
        deviance = likelihood.deviance if np.isfinite(curvature).all() else np.inf
        family = likelihood.baseline(float(np.abs(rows.y).max()))
    # The intercept gets a curvature of the usual size, and no gradient.
    unit = risk_sets.mass.sum() / risk_sets.people
    curvature = scipy.linalg.block_diag(unit, curvature)
    return Derivatives(1.0, deviance, np.r_[0.0, descent], curvature, BaselineHazard(family))
