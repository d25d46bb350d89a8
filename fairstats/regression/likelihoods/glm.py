"""Generalised linear models, which read the rows again at each step."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial, reduce
from typing import Any

import numpy as np
import scipy

from fairstats.core.arrays import Array, ratio
from fairstats.core.moments import Moments
from fairstats.data.sources import merge_all
from fairstats.errors import ConvergenceError, InputError, SeparationError, advice, listing
from fairstats.families.base import Family
from fairstats.formula.model_data import Block
from fairstats.regression.coordinates import LinearEstimator, Reweighting, RowDerivatives, point_of
from fairstats.regression.likelihoods.separation import separating_effects
from fairstats.solvers import irls
from fairstats.solvers.canonical import CanonicalForm
from fairstats.solvers.quadratic import Estimate, Problem
from fairstats.solvers.restrictions import Restriction

# A design in memory with no more cells than this is built once, not at every step.
HELD_CELLS = 8_000_000
# With this many rows, and some for each column in the sample, a fit starts from the fit to a sample of them.
MANY_ROWS, SAMPLE_EVERY, SAMPLED_PER_COLUMN = 80_000, 17, 50
# Each column's variance must also be spread over so many of the sampled rows, or the sample could miss where it lies.
SAMPLED_SPREAD = 20
MAX_DILUTION = 0.25
# Shares of a column's variance in one row: past the first a fit can have several optima, and the second is suspect.
SPIKE, WILD = 0.1, 0.9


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

    def derivatives(
        self, family: Family, point: Array, overwrite: bool = False, curved: bool = True
    ) -> irls.Derivatives:
        """They may `overwrite` z. Unless `curved`, they leave out the curvature."""
        linear, weights = self.z @ point + self.offset, self.weights
        with np.errstate(over="ignore", invalid="ignore"):  # a step that overflows is rejected by its deviance
            slope, information = family.derivatives(self.y, linear)
            deviance, descent = float(weights @ family.deviance(self.y, linear)), (weights * slope) @ self.z
            if not curved:
                return irls.Derivatives(float(weights.sum()), deviance, descent, np.empty(0))
            scaled = np.multiply(self.z, np.sqrt(weights * information)[:, None], out=self.z if overwrite else None)
            return irls.Derivatives(float(weights.sum()), deviance, descent, scaled.T @ scaled)


# Adds up a function of the rows, in a pass or from memory.
Over = Callable[[Callable[[CanonicalRows], Any]], Any]


class GLM(LinearEstimator):
    @cached_property
    def _first_intercept(self) -> Any:
        """That of the constant fit, or one near it. This pass also checks the response."""
        family, name = self.options.family, self.data.design.outcome.name

        def offsets(block: Block) -> Array:
            family.check(name, block.values[:, -1], block.chunk.index[block.rows])
            if np.abs(block.offset).max() > 500:
                raise InputError(
                    "The offset is added on the link scale, where values past 500 overflow. ",
                    advice("Did you mean {}?", exposure=""),
                )
            return family.link.pooled(np.zeros(len(block.values)) + block.offset)

        offset = self.data.average(offsets, [self.data.design.response])
        return family.link.intercept(float(self.moments.mean[-1]), offset)

    def estimates(self, limits: Sequence[float], method: str = "exact") -> list[Estimate]:
        fit = self.fitter()
        return [fit(irls.UnderBound(self.problem, limit, method)) for limit in limits]

    def _over(self) -> Over:
        data, convert = (
            self.data,
            partial(CanonicalRows.of, centre=self.moments.mean[:-1], to_coefficients=self.to_coefficients),
        )
        if data.source.in_memory and self.moments.count * self.to_coefficients.shape[1] <= HELD_CELLS:
            held = data.reduce(lambda blocks: [convert(block) for block in blocks])
            return lambda each: merge_all(operator.add, map(each, held))
        return lambda each: data.reduce(
            lambda blocks: merge_all(operator.add, (each(convert(block)) for block in blocks))
        )

    def likelihood(self) -> Callable[[Array], irls.Derivatives]:
        """From a point to the deviance there, with its derivatives."""
        if self.moments.count * len(self.problem.q) > HELD_CELLS and not self.moments.factored:
            return self._likelihood_from_centred()
        over, family = self._over(), self.options.family
        return lambda point: over(lambda rows: rows.derivatives(family, point))

    def _likelihood_from_centred(self) -> Callable[[Array], irls.Derivatives]:
        """For columns that are far from collinear, it is enough to make the sums canonical, and not each row."""
        to_columns, family = np.roll(scipy.linalg.block_diag(1.0, self.to_coefficients), -1, 0), self.options.family
        curved_at, curvature = np.full(to_columns.shape[1], np.inf), np.empty(0)

        def one(coefficients: Array, curved: bool, block: Block) -> irls.Derivatives:
            y = block.values[:, -1].copy()
            block.values[:, -1] = 1.0
            rows = CanonicalRows(block.values, y, block.offset, block.weights_or_ones)
            return rows.derivatives(family, coefficients, overwrite=True, curved=curved)

        def derive(point: Array) -> irls.Derivatives:
            nonlocal curved_at, curvature
            # The step that ends an iteration is too short to change the curvature, which is most of the work.
            curved = bool(np.linalg.norm(point - curved_at) > irls.STEP_TOLERANCE)
            each = partial(one, to_columns @ point, curved)
            found: irls.Derivatives = self.data.reduce(
                lambda blocks: merge_all(operator.add, map(each, blocks)), centre=self._centre
            )
            if curved:
                curved_at, curvature = point.copy(), to_columns.T @ found.curvature @ to_columns
            return replace(found, descent=found.descent @ to_columns, curvature=curvature)

        return derive

    @property
    def _centre(self) -> Array:
        """It leaves the response as it is."""
        return np.r_[self.moments.mean[:-1], 0.0]

    def _on_sample(self) -> irls.Iteration | None:
        """The iteration on some of the rows, if that is worth while and a few rows cannot make a second optimum."""
        count, k, family = self.moments.count, len(self.problem.q) + 1, self.options.family
        step = max(SAMPLE_EVERY, count * k // HELD_CELLS + 1)
        if count < max(MANY_ROWS, step * k * SAMPLED_PER_COLUMN) or not family.simple:
            return None
        if self._spikes.max() * step * SAMPLED_SPREAD > 1:
            return None
        sample = replace(self.data, source=self.data.usable.derive(lambda chunk: chunk.take(slice(0, None, step))))
        centre, to_coefficients = self.moments.mean[:-1], self.to_coefficients
        held = sample.reduce(lambda blocks: [CanonicalRows.of(block, centre, to_coefficients) for block in blocks])

        def give_up(direction: Array) -> None:
            raise ConvergenceError("The sample says too little about some column.")

        return irls.Iteration(
            self.penalty,
            lambda point: reduce(operator.add, (rows.derivatives(family, point) for rows in held)),
            give_up,
        )

    def restricted(self, restrictions: Sequence[Restriction]) -> Sequence[Restriction]:
        """Restrictions on one score's w, as restrictions on the whole of it."""
        return restrictions

    def fitter(self) -> Callable[[irls.FeasibleSet], Estimate]:
        """Each fit starts from the constant one, or from its own on a sample, so that none depends on the others."""
        start, derive = np.r_[self._first_intercept, 0 * self.problem.q], self.likelihood()
        iteration = irls.Iteration(self.penalty, derive, self._check_overlap)
        plain = cache(partial(iteration.fit, start, irls.UnderBound(self.problem, 1.0, "exact")))

        on_sample = self._on_sample()

        def fit(feasible: irls.FeasibleSet) -> Estimate:
            if on_sample:
                # A sample's fit can even overflow on other rows. The start from the constant fit will tell.
                with suppress(ConvergenceError, SeparationError, np.linalg.LinAlgError), np.errstate(invalid="ignore"):
                    return iteration.fit(point_of(on_sample.fit(start, feasible)), feasible)
            try:
                found = iteration.fit(start, feasible)
            except ConvergenceError:
                self._check_overlap()
                raise
            if found.solution.certificate.case in ("active", "degenerate") and self._spikes.max() > SPIKE:
                # A few rows can make a second, better optimum, which lies nearer to the fit without a bound.
                with suppress(ConvergenceError, SeparationError):
                    point = np.r_[plain().intercept, plain().solution.w]
                    other = iteration.fit(point, feasible, derive(start))
                    return other if iteration.loss(other) < iteration.loss(found) * (1 - 1e-6) else found
            return found

        return fit

    @cached_property
    def _spikes(self) -> Array:
        """The largest share of each column's variance that one row has."""
        total = self.moments.sd[:-1] ** 2 * self.moments.weight

        def largest(block: Block) -> Array:
            squares = np.square(block.values[:, :-1], out=block.values[:, :-1])
            if block.weights is not None:
                squares *= (block.weights / (1 if block.counts is None else block.counts))[:, None]
            return np.asarray(squares.max(axis=0))

        found: Array = self.data.reduce(lambda blocks: merge_all(np.fmax, map(largest, blocks)), np.fmax, self._centre)
        return ratio(found, total, 0.0) * self.to_coefficients.any(axis=1)

    @cached_property
    def _separating(self) -> list[str] | None:
        """The columns that separate the rows, if any do. Under a ridge that does no harm."""
        if self.canonical.penalty.any():
            return None
        columns = np.flatnonzero(self.to_coefficients.any(axis=1))
        if (effects := separating_effects(self.data, self.options.family, columns, self.moments.sd)) is None:
            return None
        largest = [columns[at] for at in np.argsort(-effects, kind="stable") if effects[at] > 0.2 * effects.max()]
        return [] if self.options.kernel else [self.data.design.names[at] for at in largest]

    def cautions(self, estimate: Estimate) -> list[str]:
        notes = super().cautions(estimate)
        if estimate.solution.certificate.case != "active" or self.options.kernel or self._spikes.max() <= SPIKE:
            return notes
        if self._separating:
            notes.append(
                f"The rows are separated by {listing(self._separating)}, and only the bound keeps the coefficients "
                "finite. A better fit may lie at infinity. Add a ridge, or merge the rare level."
            )
        elif self._spikes.max() > WILD:
            notes.append(
                f"One row holds {self._spikes.max():.0%} of the variance of "
                f"{self.data.design.names[self._spikes.argmax()]!r}, so it sways the CoD, and the fit may be poor. "
                "Check that row for a wild value, such as 9999999 for missing."
            )
        return notes

    def _check_overlap(self, flat: Array | None = None) -> None:
        if (culprits := self._separating) is None:
            return
        design = self.data.design
        raise SeparationError(
            f"Separation: {listing(culprits) or 'a combination of columns'} predicts {design.outcome.name} perfectly "
            "on some rows, so coefficients grow without end, and would dilute the CoD to nothing. ",
            advice("Pass a ridge, such as {}, or merge the rare level or drop the column.", ridge=1),
        )

    def heaviest(self, direction: Array) -> str:
        """The columns that take most part in a direction of w."""
        sizes = np.abs(self.to_coefficients @ direction) * self.moments.sd[:-1]
        names = (
            []
            if self.options.kernel
            else [self.data.design.names[at] for at in np.flatnonzero(sizes > 0.5 * sizes.max())]
        )
        return listing(names) or "a combination of columns"

    def row_derivatives(self, estimate: Estimate) -> RowDerivatives:
        family, mean, intercept = self.family_at(estimate), self.moments.mean[-1], estimate.intercept
        params = self.canonical.to_params @ estimate.solution.w
        return lambda rows, block: family.derivatives(
            rows[:, -1] + mean, rows[:, :-1] @ params + intercept + block.offset
        )

    def reweighted(self, estimate: Estimate, block: Block) -> Callable[[Array], irls.Derivatives]:
        """From other weights for all of the rows to the derivatives at this estimate."""
        rows = CanonicalRows.of(block, self.moments.mean[:-1], self.to_coefficients)
        return lambda weights: replace(rows, weights=weights).derivatives(self.options.family, point_of(estimate))

    def reweighting(self, block: Block, limit: float) -> Reweighting:
        """One step from the sample's own fit stands for a resample's whole iteration."""
        (estimate,) = self.estimates([limit])
        point = np.r_[estimate.intercept, estimate.solution.w]
        derive = self.reweighted(estimate, block)
        read = slice(self.basis.n_sensitive if self.options.blind else 0, None)

        def one_step(weights: Array, canonical: CanonicalForm, problem: Problem) -> tuple[Problem, Array]:
            model = derive(weights).penalised(self.penalty, point)
            curvature, linear = model.reduced(point)
            curvature += 1e-10 * model.curvature[0, 0] * np.eye(len(linear))
            change = np.linalg.solve(self.canonical.to_params[read], canonical.to_params[read])
            problem, back = problem.with_objective(change.T @ curvature @ change, linear @ change)
            return problem, canonical.to_params @ back

        return one_step

    def dilution(self, estimates: Sequence[Estimate]) -> list[list[str]]:
        """Warns if much of the linear predictor's variance lies where the mean has all but stopped changing.

        That gains a model nothing if its probabilities are bounded too.
        """
        if not estimates or self.probability_bounds:
            return [[] for _ in estimates]
        coefficients = self.coefficients(estimates)
        low, high = np.array([self.options.family.link.responsive(each.intercept) for each in estimates]).T

        def both(block: Block) -> tuple[Array, Array | None]:
            values = block.values[:, :-1] @ coefficients
            return np.c_[values, np.clip(values, low, high)], block.weights

        moments = self.data.reduce(lambda blocks: Moments.of(map(both, blocks)), centre=self._centre)
        whole, clipped = moments.sd.reshape(2, -1)
        return [_diluted(*pair) for pair in zip(estimates, ratio(clipped, whole, 1.0) ** 2, strict=True)]


def _diluted(estimate: Estimate, live: float) -> list[str]:
    """`live` is the share of the linear predictor's variance that still moves the predictions."""
    solution = estimate.solution
    harmless = solution.certificate.case == "slack" and min(solution.cod / max(live, 1e-300), 1) <= solution.eps
    if harmless or 1 - live <= MAX_DILUTION:
        return []
    return [
        f"{1 - live:.0%} of the linear predictor's variance comes from rows whose predictions are already extreme. "
        "That dilutes the CoD without making predictions fairer. Raise the ridge, merge rare levels or mend wild "
        "values, and check the audit."
    ]
