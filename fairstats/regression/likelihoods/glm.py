"""Generalised linear models, which read the rows again at each step."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
import scipy

from fairstats.core.arrays import Array, ratio
from fairstats.core.moments import Moments
from fairstats.core.sampling import leverage_chances
from fairstats.data.sources import merge_all
from fairstats.errors import ConvergenceError, SeparationError, advice, listing
from fairstats.families.base import Family
from fairstats.formula.model_data import Block, TrainingData
from fairstats.model.cautions import Caution, Separated, WildValue
from fairstats.regression.coordinates import CanonicalForm
from fairstats.regression.likelihoods.base import Likelihood, Reweighting, RowDerivatives
from fairstats.regression.likelihoods.separation import separating_effects
from fairstats.regression.likelihoods.survey import RowSurvey
from fairstats.solvers import irls
from fairstats.solvers.irls import Derivatives, FeasibleSet, Iteration
from fairstats.solvers.quadratic import Estimate, Problem
from fairstats.solvers.restrictions import Restriction, VarianceRatio

# A design in memory with no more cells than this is built once, not at every step.
HELD_CELLS = 8_000_000
# With this many rows, and some for each column in the sample, a fit starts from the fit to a sample of them.
MANY_ROWS = 80_000
SAMPLE_EVERY = 17
SAMPLED_PER_COLUMN = 50
# Unless each column's variance is spread over so many of the sampled rows, the sample is drawn by leverage.
SAMPLED_SPREAD = 20
# Shares of a column's variance in one row: past the first a fit can have several optima, and the second is suspect.
SPIKE = 0.1
WILD = 0.9


@dataclass(frozen=True, eq=False)
class CanonicalRows:
    """A block's rows as the solver sees them: `z` (rows, 1 + k) is a column of ones, then the canonical columns."""

    z: Array
    y: Array
    offset: Array | float
    weights: Array

    @classmethod
    def of(cls, block: Block, centre: Array, to_coefficients: Array) -> CanonicalRows:
        z = np.ones((len(block.values), to_coefficients.shape[1] + 1), order="F")
        z[:, 1:] = (block.values[:, :-1] - centre) @ to_coefficients
        return cls(z, block.values[:, -1].copy(), block.offset, block.weights_or_ones)

    def derivatives(self, family: Family, point: Array) -> Derivatives:
        return family.derivative_sums(self.y, self.z @ point + self.offset, self.z, self.weights)

    def thinned(self, step: int) -> CanonicalRows:
        """One in every `step` of the ordinary rows, and more of those with more leverage, weighted to stand for all."""
        chances = np.minimum(leverage_chances(self.z, 1 / step), 1)
        kept = np.diff(np.floor(np.cumsum(chances)), prepend=-1) > 0
        offset = self.offset[kept] if isinstance(self.offset, np.ndarray) else self.offset
        return CanonicalRows(self.z[kept], self.y[kept], offset, self.weights[kept] / chances[kept])


# Adds up a function of the rows, in a pass or from memory.
Over = Callable[[Callable[[CanonicalRows], Any]], Any]
# From a point to the deviance there, with its derivatives.
Derive = Callable[[Array], Derivatives]


@dataclass(frozen=True, eq=False)
class GLM(Likelihood):
    """The variants of one model share their `_surveys`, as they have the same rows."""

    _surveys: dict[TrainingData, RowSurvey] = field(default_factory=dict)

    @property
    def _survey(self) -> RowSurvey:
        data = self.coordinates.data
        if data not in self._surveys:
            of_block = partial(RowSurvey.of, self.family, data.design.outcome.name, self._constant)
            self._surveys[data] = data.reduce(
                lambda blocks: merge_all(operator.add, map(of_block, blocks)), centre=self.coordinates.centre
            )
        return self._surveys[data]

    @property
    def _constant(self) -> float | None:
        """The best constant linear predictor, if that is simply the link of the mean response."""
        roles = self.coordinates.data.roles
        if not self.family.simple or roles.offset is not None or (roles.exposure is not None and not roles.by_rate):
            return None
        return self.family.link.of(float(self.coordinates.moments.mean[-1]))

    @property
    def constant_deviance(self) -> float | None:
        return None if self._constant is None else self._survey.constant_deviance / self.coordinates.moments.weight

    def maximise(self, restrictions: Sequence[Sequence[Restriction]], method: str) -> list[Estimate]:
        """Each fit starts from the constant one, or from its own on a sample, so that none depends on the others."""
        constant = np.r_[self._first_intercept, np.zeros(self.penalty.shape[1])]
        iteration = Iteration(self.penalty, self.deriver(), self._check_overlap)
        on_sample = self._on_sample()
        on_many_rows = replace(iteration, spares_last_pass=True)

        def fit(feasible: FeasibleSet) -> Estimate:
            if on_sample:
                # A sample's fit can even overflow on other rows. The start from the constant fit will tell.
                with suppress(ConvergenceError, SeparationError, np.linalg.LinAlgError), np.errstate(invalid="ignore"):
                    return on_many_rows.fit(on_sample.fit(constant, feasible).point, feasible)
            try:
                estimate = iteration.fit(constant, feasible)
            except ConvergenceError:
                self._check_overlap()
                raise
            if estimate.certificate.case in ("active", "degenerate") and self._spikes.max() > SPIKE:
                return self._better_of_two(estimate, iteration, feasible, constant)
            return estimate

        return [fit(FeasibleSet(self._on_whole_w(one_set), method)) for one_set in restrictions]

    def _better_of_two(
        self, estimate: Estimate, iteration: Iteration, feasible: FeasibleSet, constant: Array
    ) -> Estimate:
        """A few rows can make a second, better optimum, which lies nearer to the fit without a bound."""
        with suppress(ConvergenceError, SeparationError):
            start = np.r_[self.unbounded.intercept, self.unbounded.w]
            other = iteration.fit(start, feasible, iteration.derive(constant))
            loss = partial(irls.penalised_deviance, penalty=self.penalty)
            if loss(other) < loss(estimate) * (1 - 1e-6):
                return other
        return estimate

    @cached_property
    def unbounded(self) -> Estimate:
        return self.maximise([[]], "exact")[0]

    @property
    def penalty(self) -> Array:
        return self.coordinates.canonical.penalty

    def _on_whole_w(self, restrictions: Sequence[Restriction]) -> Sequence[Restriction]:
        """From restrictions on one score's w."""
        return restrictions

    @cached_property
    def _first_intercept(self) -> Any:
        """That of the constant fit, or one near it."""
        moments = self.coordinates.moments
        return self.family.link.intercept(float(moments.mean[-1]), self._survey.pooled_offsets / moments.weight)

    @property
    def _to_canonical(self) -> Callable[[Block], CanonicalRows]:
        """A task for a worker."""
        centre = self.coordinates.moments.mean[:-1]
        return partial(CanonicalRows.of, centre=centre, to_coefficients=self.coordinates.to_coefficients)

    @property
    def _cells(self) -> int:
        return self.coordinates.moments.count * self.coordinates.to_coefficients.shape[1]

    def _over(self) -> Over:
        data = self.coordinates.data
        to_canonical = self._to_canonical
        if data.source.in_memory and self._cells <= HELD_CELLS:
            held = data.reduce(lambda blocks: list(map(to_canonical, blocks)))
            return lambda compute: merge_all(operator.add, map(compute, held))
        return lambda compute: data.reduce(
            lambda blocks: merge_all(operator.add, map(compute, map(to_canonical, blocks)))
        )

    def deriver(self) -> Derive:
        if self._cells > HELD_CELLS and not self.coordinates.moments.factored:
            return self._deriver_on_centred_columns()
        over = self._over()
        family = self.family
        return lambda point: over(lambda rows: rows.derivatives(family, point))

    def _deriver_on_centred_columns(self) -> Derive:
        """For columns that are far from collinear, it is enough to make the sums canonical, and not each row."""
        family = self.family
        data = self.coordinates.data
        centre = self.coordinates.centre
        # A block's column of ones takes the place of its response, which is last.
        to_columns = np.roll(scipy.linalg.block_diag(1.0, self.coordinates.to_coefficients), -1, 0)

        def of_block(coefficients: Array, block: Block) -> Derivatives:
            y = block.values[:, -1].copy()
            block.values[:, -1] = 1.0
            linear = block.values @ coefficients + block.offset
            return family.derivative_sums(y, linear, block.values, block.weights_or_ones, overwrite=True)

        def derive(point: Array) -> Derivatives:
            task = partial(of_block, to_columns @ point)
            sums: Derivatives = data.reduce(lambda blocks: merge_all(operator.add, map(task, blocks)), centre=centre)
            curvature = to_columns.T @ sums.curvature @ to_columns
            return replace(sums, descent=sums.descent @ to_columns, curvature=curvature)

        return derive

    def _on_sample(self) -> Iteration | None:
        """The iteration on some of the rows, if that is worth while and a few rows cannot make a second optimum."""
        count = self.coordinates.moments.count
        size = 1 + self.penalty.shape[1]
        step = max(SAMPLE_EVERY, count * size // HELD_CELLS + 1)
        if count < max(MANY_ROWS, step * size * SAMPLED_PER_COLUMN) or not self.family.simple:
            return None
        if size == 1 or self._spikes.max() > SPIKE:
            return None
        data = self.coordinates.data
        to_canonical = self._to_canonical
        if self._spikes.max() * step * SAMPLED_SPREAD > 1:
            held = data.reduce(lambda blocks: [to_canonical(block).thinned(step) for block in blocks])
        else:
            sample = replace(data, source=data.usable.derive(lambda chunk: chunk.take(slice(0, None, step))))
            held = sample.reduce(lambda blocks: list(map(to_canonical, blocks)))

        def derive(point: Array) -> Derivatives:
            return reduce(operator.add, (rows.derivatives(self.family, point) for rows in held))

        def give_up(direction: Array) -> None:
            raise ConvergenceError("The sample says too little about some column.")

        return Iteration(self.penalty, derive, give_up)

    @cached_property
    def _spikes(self) -> Array:
        """The largest share of each column's variance that one row has."""
        coordinates = self.coordinates
        sums_of_squares = coordinates.moments.sd[:-1] ** 2 * coordinates.moments.weight
        return ratio(self._survey.largest_squares, sums_of_squares, 0.0) * coordinates.to_coefficients.any(axis=1)

    @cached_property
    def _separating(self) -> list[str] | None:
        """The columns that separate the rows, if any do. Under a ridge that does no harm."""
        if self.penalty.any():
            return None
        coordinates = self.coordinates
        columns = np.flatnonzero(coordinates.to_coefficients.any(axis=1))
        effects = separating_effects(coordinates.data, self.family, columns, coordinates.moments.sd)
        if effects is None:
            return None
        if coordinates.has_kernel:
            return []
        order = np.argsort(-effects, kind="stable")
        largest = columns[order[effects[order] > 0.2 * effects.max()]]
        return [coordinates.data.design.names[column] for column in largest]

    def _check_overlap(self, flat: Array | None = None) -> None:
        """Raise an error if the optimum is at infinity. `flat` is a direction in which the curvature has vanished."""
        if self._separating is None:
            return
        culprits = listing(self._separating) or "a combination of columns"
        raise SeparationError(
            f"Separation: {culprits} predicts {self.coordinates.data.design.outcome.name} perfectly on some rows, so "
            "coefficients grow without end, and would dilute the CoD to nothing. ",
            advice("Pass a ridge, such as {}, or merge the rare level or drop the column.", ridge=1),
        )

    def _heaviest(self, direction: Array) -> str:
        """The columns that take most part in a direction of w."""
        coordinates = self.coordinates
        sizes = np.abs(coordinates.to_coefficients @ direction) * coordinates.moments.sd[:-1]
        columns = () if coordinates.has_kernel else np.flatnonzero(sizes > 0.5 * sizes.max())
        return listing(coordinates.data.design.names[column] for column in columns) or "a combination of columns"

    def outputs(self, estimate: Estimate) -> Array:
        return estimate.point[:, None]

    def fitted_family(self, estimate: Estimate) -> Family:
        return self.family if estimate.profile is None else estimate.profile.family

    def rank(self, estimate: Estimate) -> int:
        return estimate.point.size + len(self.family.shape)

    def cautions(self, estimate: Estimate, on_a_cod: bool) -> list[Caution]:
        if not on_a_cod or self.coordinates.has_kernel or self._spikes.max() <= SPIKE:
            return []
        if self._separating:
            return [Separated(self._separating)]
        if self._spikes.max() > WILD:
            return [WildValue(self.coordinates.data.design.names[self._spikes.argmax()], self._spikes.max())]
        return []

    def live_shares(self, estimates: Sequence[Estimate]) -> Array:
        coefficients = self.coordinates.to_coefficients @ np.column_stack([estimate.w for estimate in estimates])
        low, high = np.array([self.family.link.responsive(estimate.intercept) for estimate in estimates]).T

        def whole_and_clipped(block: Block) -> tuple[Array, Array | None]:
            scores = block.values[:, :-1] @ coefficients
            return np.c_[scores, np.clip(scores, low, high)], block.weights

        moments = self.coordinates.data.reduce(
            lambda blocks: Moments.of(map(whole_and_clipped, blocks)), centre=self.coordinates.centre
        )
        whole, clipped = moments.sd.reshape(2, -1)
        return ratio(clipped, whole, 1.0) ** 2

    def verify(self) -> None:
        self.coordinates.data.source.verify()

    def log_likelihood(self, estimate: Estimate) -> float:
        """A row's is that of a perfect fit, less half its deviance times its precision."""
        data = self.coordinates.data
        roles = data.roles
        family = self.fitted_family(estimate)
        precision = 1 / self.dispersion(estimate)

        def perfect(block: Block) -> Array:
            y = block.values[:, -1]
            extent = roles.extent_of(block.chunk, block.rows)
            return family.saturated(y, precision) if extent is None else family.saturated(y, extent) / extent

        return data.counts.used * self.coordinates.extent * (data.average(perfect) - estimate.deviance * precision / 2)

    def dispersion(self, estimate: Estimate) -> float:
        if not self.family.dispersed:
            return 1.0
        data = self.coordinates.data
        df = data.counts.used - self.rank(estimate)
        if df <= 0:
            return np.nan
        family = self.family
        means = self.coordinates.moments.mean[:-1]
        slopes = self.coordinates.to_coefficients @ estimate.w
        intercept = estimate.intercept

        def pearson_squares(block: Block) -> Array:
            linear = (block.values[:, :-1] - means) @ slopes + intercept + block.offset
            return np.asarray((block.values[:, -1] - family.mean(linear)) ** 2 / family.variance(linear))

        return data.average(pearson_squares) * data.counts.used * self.coordinates.extent / df

    def derivatives(self, estimate: Estimate) -> tuple[Array, Array]:
        """If the fit spared its last pass, that is made now."""
        if estimate.curvature is not None and estimate.descent is not None:
            return estimate.curvature, estimate.descent
        point = estimate.point
        if point.tobytes() not in self._late_derivatives:
            self.verify()
            self._late_derivatives[point.tobytes()] = self.deriver()(point).penalised(self.penalty, point)
        derivatives = self._late_derivatives[point.tobytes()]
        return derivatives.curvature, derivatives.descent

    @cached_property
    def _late_derivatives(self) -> dict[bytes, Derivatives]:
        """By point."""
        return {}

    @property
    def residual_unit(self) -> float:
        return 1.0

    def row_derivatives(self, estimate: Estimate) -> RowDerivatives:
        family = self.fitted_family(estimate)
        slopes = self.coordinates.to_coefficients @ estimate.w
        intercept = estimate.intercept
        return lambda block: family.derivatives(
            block.values[:, -1], block.values[:, :-1] @ slopes + intercept + block.offset
        )

    def _reweighted(self, estimate: Estimate, block: Block) -> Derive:
        """From other weights for all of the rows to the derivatives at this estimate."""
        rows = self._to_canonical(block)
        return lambda weights: replace(rows, weights=weights).derivatives(self.family, estimate.point)

    def reweighting(self, estimate: Estimate, block: Block) -> Reweighting:
        """One step from the sample's own fit stands for a resample's whole iteration."""
        point = estimate.point
        derive = self._reweighted(estimate, block)
        read = slice(self.coordinates.basis.n_sensitive if self.coordinates.blind else 0, None)

        def one_step(
            weights: Array, canonical: CanonicalForm, cod: VarianceRatio
        ) -> tuple[Problem, VarianceRatio, Array]:
            model = derive(weights).penalised(self.penalty, point)
            curvature, linear = model.reduced(point)
            curvature += 1e-10 * model.curvature[0, 0] * np.eye(len(linear))
            to_own = np.linalg.solve(self.coordinates.canonical.to_params[read], canonical.to_params[read])
            problem, _, back = Problem.of(to_own.T @ curvature @ to_own, linear @ to_own, [], scale=1.0)
            return problem, cod.of(back), canonical.to_params @ back

        return one_step
