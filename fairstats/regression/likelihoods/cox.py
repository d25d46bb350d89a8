"""Cox's model, whose likelihood needs all rows at once. Its intercept means nothing, and stays at 0."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import scipy

from fairstats.core.arrays import Array
from fairstats.errors import InputError, SeparationError, advice
from fairstats.families.cox import Cox, PartialLikelihood, RiskSets
from fairstats.formula.model_data import Block, factor_values
from fairstats.regression.coordinates import RowDerivatives, point_of
from fairstats.regression.likelihoods.glm import GLM, CanonicalRows
from fairstats.solvers.irls import Derivatives
from fairstats.solvers.quadratic import Estimate


@dataclass(frozen=True, eq=False)
class Baseline:
    family: Cox


def _derivatives(sets: RiskSets, rows: CanonicalRows, point: Array) -> Derivatives:
    with np.errstate(all="ignore"):  # a step that overflows is rejected by its deviance
        likelihood = PartialLikelihood(sets, rows.z[:, 1:] @ point[1:] + rows.offset)
        descent, curvature = likelihood.derivatives(rows.z[:, 1:])
        deviance = likelihood.deviance if np.isfinite(curvature).all() else np.inf
        family = likelihood.baseline(float(np.abs(rows.y).max()))
    unit = sets.mass.sum() / sets.people
    return Derivatives(1.0, deviance, np.r_[0.0, descent], scipy.linalg.block_diag(unit, curvature), Baseline(family))


class ProportionalHazards(GLM):
    _first_intercept = 0.0

    def _whole(self) -> tuple[RiskSets, CanonicalRows]:
        block = self.data.gather(str(self.options.needs_rows))
        rows = CanonicalRows.of(block, self.moments.mean[:-1], self.to_coefficients)
        if not (rows.y > 0).any():
            raise InputError(f"No row of {self.data.design.outcome.name} has an event.")
        return RiskSets(rows.y, rows.weights, block.counts), rows

    def likelihood(self) -> Callable[[Array], Derivatives]:
        return partial(_derivatives, *self._whole())

    def reweighted(self, estimate: Estimate, block: Block) -> Callable[[Array], Derivatives]:
        rows = CanonicalRows.of(block, self.moments.mean[:-1], self.to_coefficients)

        def derive(weights: Array) -> Derivatives:
            drawn, offset = weights > 0, np.broadcast_to(rows.offset, len(weights))
            some = CanonicalRows(rows.z[drawn], rows.y[drawn], offset[drawn], weights[drawn])
            return _derivatives(
                RiskSets(some.y, some.weights, None if block.counts is None else block.counts[drawn]),
                some,
                point_of(estimate),
            )

        return derive

    @cached_property
    def _separating(self) -> list[str] | None:
        return None

    def _check_overlap(self, flat: Array | None = None) -> None:
        if flat is not None and not self.penalty.any():
            raise SeparationError(
                f"The hazard ratio of {self.heaviest(flat[1:])} is 0 or infinite, as when a level has no events. ",
                advice("Pass a ridge, such as {}, or merge the level.", ridge=1),
            )

    def _by_time(self, estimate: Estimate) -> Callable[[Block], tuple[Array, Array, Array]]:
        """Gives a block's events, expected events and centring, which follow from each row's time and score."""
        (sets, rows), design, slopes = self._whole(), self.data.design, self.coefficients([estimate])[:, 0]
        linear = rows.z[:, 1:] @ estimate.solution.w + rows.offset
        times, first = np.unique(rows.y, return_index=True)
        hazard, own, exposed = (each[first] for each in PartialLikelihood(sets, linear).by_time(rows.z[:, 1:]))

        def read(block: Block) -> tuple[Array, Array, Array]:
            y = factor_values(block.chunk.take(block.rows), design, design.response.factors[0], True)
            at, risk = np.searchsorted(times, y), np.exp(block.values[:, :-1] @ slopes + block.offset - linear.max())
            return y > 0, risk * hazard[at], own[at] - risk[:, None] * exposed[at]

        return read

    def row_derivatives(self, estimate: Estimate) -> RowDerivatives:
        read = self._by_time(estimate)

        def derivatives(rows: Array, block: Block) -> tuple[Array, Array]:
            event, expected, _ = read(block)
            return event - expected, expected

        return derivatives

    def corrections(self, estimate: Estimate) -> Callable[[Block], Array]:
        read = self._by_time(estimate)
        return lambda block: np.pad(read(block)[2], ((0, 0), (1, 0)))
