"""Generalised linear models, which read the rows again at each step."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from fairstats.core.arrays import Array, ratio
from fairstats.core.moments import Moments
from fairstats.data.sources import merge_all
from fairstats.errors import InputError, SeparationError, advice, listing
from fairstats.estimators.least_squares import LeastSquares
from fairstats.estimators.linear import LinearEstimator, RegressionOptions, Reweighting
from fairstats.families.base import Family
from fairstats.formula.model_data import Block, TrainingData
from fairstats.solvers import irls
from fairstats.solvers.canonical import CanonicalForm
from fairstats.solvers.quadratic import Estimate, Problem

# A design in memory with no more cells than this is built once, not at every step.
HELD_CELLS = 8_000_000
MAX_DILUTION = 0.25


@dataclass(frozen=True, eq=False)
class CanonicalRows:
    """A block's rows as the solver sees them: `z` (rows, k + 1) is a column of ones, then the canonical columns."""

    z: Array
    y: Array
    offset: Array | float
    weights: Array

    @classmethod
    def of(cls, block: Block, centre: Array, to_coefficients: Array) -> CanonicalRows:
        z = np.ones((len(block.values), to_coefficients.shape[1] + 1), order="F")
        z[:, 1:] = (block.values[:, :-1] - centre) @ to_coefficients
        return cls(z, block.values[:, -1].copy(), block.offset, block.weights_or_ones)

    def derivatives(self, family: Family, point: Array) -> irls.Derivatives:
        linear, weights = self.z @ point + self.offset, self.weights
        with np.errstate(over="ignore", invalid="ignore"):  # a step that overflows is rejected by its deviance
            slope, information = family.derivatives(self.y, linear)
            scaled = self.z * np.sqrt(weights * information)[:, None]
            deviance = float(weights @ family.deviance(self.y, linear))
            return irls.Derivatives(float(weights.sum()), deviance, (weights * slope) @ self.z, scaled.T @ scaled)


def _summed(family: Family, point: Array, parts: Iterable[CanonicalRows]) -> irls.Derivatives | None:
    return merge_all(operator.add, (part.derivatives(family, point) for part in parts))


class GLM(LinearEstimator):
    @cached_property
    def _first_intercept(self) -> float:
        """That of the constant fit, or one near it. This pass also checks the response."""
        family, name = self.options.family, self.data.design.outcome.name

        def offsets(block: Block) -> Array:
            family.check(name, block.values[:, -1])
            if np.abs(block.offset).max() > 500:
                raise InputError(
                    "The offset is added on the link scale, where values past 500 overflow. ",
                    advice("Did you mean {}?", exposure=""),
                )
            return family.link.pooled(np.zeros(len(block.values)) + block.offset)

        offset = self.data.average(offsets)
        return family.link.intercept(float(self.moments.mean[-1]), offset)

    def estimates(self, limits: Sequence[float], method: str = "exact") -> list[Estimate]:
        """Each starts from the constant fit, so that none depends on which others were asked for."""
        data, family, start = self.data, self.options.family, self._first_intercept
        convert = partial(CanonicalRows.of, centre=self.moments.mean[:-1], to_coefficients=self.to_coefficients)
        held = []
        if data.source.in_memory and self.moments.count * self.to_coefficients.shape[1] <= HELD_CELLS:
            held = data.reduce(lambda blocks: [convert(block) for block in blocks])

        def derive(point: Array) -> irls.Derivatives:
            found = _summed(family, point, held)
            return found or data.reduce(lambda blocks: _summed(family, point, map(convert, blocks)))

        try:
            return [irls.fit(self.problem, self.canonical.penalty, derive, start, limit, method) for limit in limits]
        except irls.Divergence as divergence:
            raise self._separation(divergence.direction) from None

    def _separation(self, direction: Array) -> SeparationError:
        design, effects = self.data.design, np.abs(self.to_coefficients @ direction) * self.moments.sd[:-1]
        largest = [at for at in np.argsort(-effects) if effects[at] > 0.2 * effects.max()]
        culprits = [] if self.options.kernel else [design.names[at] for at in largest]
        return SeparationError(
            f"Separation: {listing(culprits) or 'a combination of columns'} predicts {design.outcome.name} perfectly "
            "on some rows, so coefficients grow without end, and would dilute the CoD to nothing. ",
            advice("Pass a ridge, such as {}, or merge the rare level or drop the column. ", ridge=1),
            "One extreme value, such as 9999999 for missing, has the same effect: mend it.",
        )

    def residuals(self, estimate: Estimate) -> Callable[[Array, Block], Array]:
        family, mean, intercept = self.options.family, self.moments.mean[-1], estimate.intercept
        params = self.canonical.to_params @ estimate.solution.w

        def slopes(rows: Array, block: Block) -> Array:
            return family.derivatives(rows[:, -1] + mean, rows[:, :-1] @ params + intercept + block.offset)[0]

        return slopes

    def reweighting(self, block: Block, limit: float) -> Reweighting:
        """One step from the sample's own fit stands for a resample's whole iteration."""
        (estimate,) = self.estimates([limit])
        point = np.r_[estimate.intercept, estimate.solution.w]
        rows = CanonicalRows.of(block, self.moments.mean[:-1], self.to_coefficients)
        read = slice(self.basis.n_sensitive if self.options.blind else 0, None)

        def one_step(weights: Array, canonical: CanonicalForm, problem: Problem) -> tuple[Problem, Array]:
            sums = replace(rows, weights=weights).derivatives(self.options.family, point)
            model = sums.penalised(self.canonical.penalty, point)
            curvature, linear = model.profile(point)
            curvature += 1e-10 * model.curvature[0, 0] * np.eye(len(linear))
            change = np.linalg.solve(self.canonical.to_params[read], canonical.to_params[read])
            problem, back = problem.with_objective(change.T @ curvature @ change, linear @ change)
            return problem, canonical.to_params @ back

        return one_step

    def dilution(self, estimate: Estimate) -> list[str]:
        """A warning if much of the linear predictor's variance lies where the mean has all but stopped changing."""
        if estimate.solution.certificate.case != "active":
            return []
        centre, coefficients = self.moments.mean[:-1], self.coefficients([estimate])[:, 0]
        low, high = self.options.family.link.responsive(estimate.intercept)

        def both(block: Block) -> tuple[Array, Array | None]:
            values = (block.values[:, :-1] - centre) @ coefficients
            return np.c_[values, np.clip(values, low, high)], block.weights

        whole, clipped = self.data.reduce(lambda blocks: Moments.of(map(both, blocks))).sd
        if (share := 1 - float(ratio(clipped, whole, 1.0)) ** 2) <= MAX_DILUTION:
            return []
        return [
            f"{share:.0%} of the linear predictor's variance comes from rows whose predictions are already extreme. "
            "That dilutes the CoD without making predictions fairer. Raise the ridge or merge rare levels, and check "
            "the audit."
        ]


def estimator_for(data: TrainingData, options: RegressionOptions, checked: bool = True) -> LinearEstimator:
    """Least squares if the family allows it, and else a GLM."""
    return (LeastSquares if options.family.least_squares else GLM).of(data, options, checked)
