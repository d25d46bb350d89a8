"""Each row's score: its term in a fit's estimating equations, from the loss, any ridge and the bounds that bind."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from fairstats.bounds.base import Influence
from fairstats.bounds.rows import Rows
from fairstats.core.arrays import Array, invert_triangle, ratio
from fairstats.data.columns import Column
from fairstats.data.roles import Roles
from fairstats.formula.model_data import AbsorbedLevels, Block, ModelData
from fairstats.inference.sandwich import FULL_LEVERAGE, LEVERAGE_POWERS, Meat, ScoreSums, inflation
from fairstats.regression.coordinates import Basis, CanonicalForm, Coordinates
from fairstats.regression.covariance.binding import BindingBounds
from fairstats.regression.likelihoods.base import Corrections, Likelihood, RowDerivatives
from fairstats.regression.model import BoundedRegression
from fairstats.regression.reading import RowReader
from fairstats.solvers.quadratic import Estimate

# From so many rows on, it pays to sum the scores first and to make them canonical afterwards.
MANY_ROWS = 50_000
ONE_CLUSTER = "There are no standard errors, as all rows are in one cluster."


def cov_type_of(regression: BoundedRegression) -> str:
    """The one that was asked for, or else the family's own."""
    family = regression.options.family
    return regression.options.cov_type or (
        family.clustered_cov_type if regression.data.roles.clusters else family.cov_type
    )


def clusters_of(block: Block, roles: Roles) -> list[Column]:
    """A column for each way of clustering."""
    return [block.chunk.columns[key][block.rows] for key in roles.clusters]


def sum_scores(
    coordinates: Coordinates, of_block: Callable[[Block], ScoreSums], rows: ModelData | None = None
) -> ScoreSums:
    """One pass over the training rows or other `rows`, in blocks less the coordinates' `centre`."""

    def of_blocks(blocks: Iterator[Block]) -> ScoreSums | None:
        return ScoreSums.merge(list(map(of_block, blocks)))

    coordinates.data.source.verify()
    return (rows or coordinates.data).reduce(of_blocks, centre=coordinates.centre)


@dataclass(frozen=True, eq=False)
class Ridge:
    """The penalty depends on the data too: through the standard deviations, and through the first stage."""

    canonical: CanonicalForm
    basis: Basis

    def scores(self, block: Block, w: Array) -> Array:
        """(rows, k): each row's influence on the penalty's gradient at w."""
        canonical = self.canonical
        columns = self.basis.reduce(block.values)[:, :-1]
        if canonical.blind:
            return (columns**2 * (canonical.strength * (canonical.to_params @ w))) @ canonical.to_params

        n = len(canonical.first_stage)
        alpha, beta = np.split(canonical.to_decorrelated @ w, [n])
        strength_s, strength_u = np.split(canonical.strength, [n])
        root = canonical.root[:n, :n]
        s = columns[:, :n]
        u = columns[:, n:] - s @ canonical.first_stage
        # A row moves the first stage by this times its U, and so moves alpha. It is in units of the variances of S.
        pull = np.linalg.solve(root, np.linalg.solve(root.T, s.T)).T * (root**2).sum(axis=0)
        on_s = strength_s * (s**2 * alpha + pull * (u @ beta)[:, None])
        on_u = u * (pull @ (strength_s * alpha))[:, None] + u**2 * (strength_u * beta)
        return np.hstack([on_s, on_s @ canonical.first_stage + on_u]) @ canonical.to_params


@dataclass(frozen=True, eq=False)
class ThroughUnbounded:
    """A row also moves the fit without bounds, and so any equation that depends on that fit.

    `to_equations` (1 + k, equations) takes the row's term in that fit's gradient to its influence on the equations.
    """

    derivatives: RowDerivatives
    w: Array
    to_equations: Array

    @classmethod
    def of(cls, likelihood: Likelihood, binding: BindingBounds) -> ThroughUnbounded | None:
        if binding.by_unbounded is None:
            return None
        unbounded = likelihood.unbounded
        curvature, _ = likelihood.derivatives(unbounded)
        return cls(
            likelihood.row_derivatives(unbounded), unbounded.w, -np.linalg.solve(curvature, binding.by_unbounded.T)
        )

    def on_equations(self, block: Block, rows: Rows, ridge: Ridge | None) -> Array:
        residuals, _ = self.derivatives(block)
        influence = -residuals[:, None] * (rows.z @ self.to_equations)
        if ridge:
            influence += ridge.scores(block, self.w) @ self.to_equations[1:]
        return influence


@dataclass(frozen=True, eq=False, kw_only=True)
class RowScores:
    """What a worker needs to turn a block, less the coordinates' `centre`, into its scores over `unit`.

    Attributes
    ----------
    whitener : makes the loss's curvature the identity
    stretch : the most by which that lengthens a squared length
    scales : if the scores are summed before they are made canonical, times a row's squares these are at least its |z|²
    """

    reader: RowReader
    roles: Roles
    absorbed: AbsorbedLevels | None
    binding: BindingBounds
    derivatives: RowDerivatives
    corrections: Corrections | None
    ridge: Ridge | None
    through_unbounded: ThroughUnbounded | None
    w: Array
    count: int
    mean_weight: float
    unit: float
    cov_type: str
    whitener: Array
    stretch: float
    scales: Array | None

    @classmethod
    def of(cls, regression: BoundedRegression, optimum: Estimate, binding: BindingBounds, cov_type: str) -> RowScores:
        likelihood = regression.likelihood
        coordinates = regression.coordinates
        count = regression.data.counts.used
        curvature, _ = likelihood.derivatives(optimum)
        is_identity = likelihood.family.least_squares and optimum.curvature is None
        corrections = likelihood.corrections(optimum)

        # Columns whose cross-products were accurate enough for the fit need not be made orthogonal row by row.
        needs_z = corrections or coordinates.ridge or regression.data.roles.clusters or cov_type in LEVERAGE_POWERS
        scales = None
        if count >= MANY_ROWS and not needs_z and not coordinates.moments.factored:
            sd = coordinates.moments.sd[:-1]
            scales = (np.linalg.norm(sd[:, None] * coordinates.to_coefficients, 2) / sd) ** 2
        return cls(
            reader=regression.reader,
            roles=regression.data.roles,
            absorbed=regression.data.absorbed,
            binding=binding,
            derivatives=likelihood.row_derivatives(optimum),
            corrections=corrections,
            ridge=Ridge(coordinates.canonical, coordinates.basis) if coordinates.ridge else None,
            through_unbounded=ThroughUnbounded.of(likelihood, binding),
            w=optimum.w,
            count=count,
            mean_weight=coordinates.moments.weight / count,
            unit=likelihood.residual_unit,
            cov_type=cov_type,
            whitener=curvature if is_identity else invert_triangle(np.linalg.cholesky(curvature).T),
            stretch=1.0 if is_identity else 1 / np.linalg.eigvalsh(curvature)[0],
            scales=scales,
        )

    def sums(self, block: Block) -> ScoreSums:
        rows = self.reader.of_centred(block)
        residuals, information = self.derivatives(block)
        influence = self._influence(block, rows, residuals)
        mass = block.weights_or_ones / self.mean_weight
        weights = self._weights(block)
        # No row's leverage is more than this times its |z|².
        reach = information * weights * np.maximum(weights, 1) * (self.stretch / self.count)

        if self.scales is None:
            sums = self._canonical_sums(block, rows, influence, mass / self.unit, reach)
        else:
            sums = self._sums_before_mixing(block, influence, mass / self.unit, reach)
        return replace(sums, exact=self._fitted_exactly(block)) if sums.leverage > FULL_LEVERAGE else sums

    def sums_without_outcome(self, block: Block) -> ScoreSums:
        """For rows that have no outcome, and so enter only through the bounds on groups."""
        rows = self.reader.of_centred(block)
        influence = self.binding.influence(rows, 1 + len(self.w), observed=False)
        scores = np.nan_to_num(np.hstack([influence.on_gradient(rows.z), influence.on_equations]))
        factors = block.weights_or_ones / (self.mean_weight * self.unit)
        sums = ScoreSums.of(scores * factors[:, None], block.counts, clusters_of(block, self.roles))
        return replace(sums, count=0)

    def _influence(self, block: Block, rows: Rows, residuals: Array) -> Influence:
        """That of the bounds and of the loss together."""
        bounds = self.binding.influence(rows, 1 + len(self.w))
        on_equations = bounds.on_equations
        if self.through_unbounded:
            on_equations = on_equations + self.through_unbounded.on_equations(block, rows, self.ridge)
        return replace(bounds, along=bounds.along - residuals, on_equations=on_equations)

    def _scores(self, block: Block, rows: Rows, influence: Influence) -> Array:
        """For a weight of 1: each row's term in the gradient, and then in the equations."""
        on_gradient = influence.on_gradient(rows.z)
        if self.corrections:
            on_gradient += self.corrections(block)
        if self.ridge:
            on_gradient[:, 1:] += self.ridge.scores(block, self.w)
        return np.hstack([on_gradient, influence.on_equations])

    def deletions(self, block: Block) -> tuple[Array, Array, Array]:
        """For one copy of each row: its leverage, its Pearson residual, and what it adds to the point.

        The last is one Newton step from the fit without the row, which is exact for least squares without bounds.
        """
        rows = self.reader.of_centred(block)
        residuals, information = self.derivatives(block)
        weights = self._weights(block)
        bread = self.binding.bread
        leverage = weights * information * ((rows.z @ bread[:, : len(bread)]) * rows.z).sum(axis=1) / self.count
        steps = self._scores(block, rows, self._influence(block, rows, residuals)) @ bread.T
        factors = np.where(leverage < FULL_LEVERAGE, ratio(weights / self.count, 1 - leverage), np.nan)
        return leverage, residuals * np.sqrt(ratio(weights, information)), -steps * factors[:, None]

    def _canonical_sums(
        self, block: Block, rows: Rows, influence: Influence, factors: Array, reach: Array
    ) -> ScoreSums:
        if self.cov_type in LEVERAGE_POWERS:
            leverage = (self.orthonormal(block)[0] ** 2).sum(axis=1)
            factors *= np.sqrt(inflation(leverage, self.cov_type))
        scores = self._scores(block, rows, influence) * factors[:, None]
        squares = np.einsum("ij,ij->i", rows.z, rows.z)
        return ScoreSums.of(scores, block.counts, clusters_of(block, self.roles), squares * reach)

    def _fitted_exactly(self, block: Block) -> int:
        """How many rows are, besides the singletons of absorbed factors."""
        is_exact = (self.orthonormal(block)[0] ** 2).sum(axis=1) > FULL_LEVERAGE
        if self.absorbed and is_exact.any():
            is_exact &= self.absorbed.indicators(block) @ self.absorbed.spent == 0
        return int(is_exact.sum())

    def _sums_before_mixing(self, block: Block, influence: Influence, factors: Array, reach: Array) -> ScoreSums:
        """The scores are one linear map of a row's centred columns and a few more, which can wait for the sums."""
        columns = block.values[:, :-1]
        width = columns.shape[1]
        few = np.vstack([influence.along, influence.factors.T, influence.on_equations.T]) * factors
        # Transposed, so that each step runs along whole rows of memory.
        unmixed = np.empty((width + len(few), len(columns)))
        squares = 1 + self.scales @ np.square(columns.T, out=unmixed[:width])
        np.multiply(columns.T, few[0], out=unmixed[:width])
        unmixed[width:] = few
        sums = ScoreSums.of(unmixed.T, block.counts, [], squares * reach)

        # The rows of `mixing` are for the centred columns, `along`, the factors and the equations.
        size = 1 + len(self.w)
        n_factors = len(influence.loadings)
        mixing = np.zeros((len(unmixed), size + len(self.binding.lengths)))
        mixing[:width, 1:size] = self.reader.to_z
        mixing[width, 0] = 1.0
        mixing[width + 1 :][:n_factors, :size] = influence.loadings
        np.fill_diagonal(mixing[width + 1 + n_factors :, size:], 1.0)
        return replace(sums, products=mixing.T @ sums.products @ mixing)

    def _weights(self, block: Block) -> Array:
        """The sampling weight of one copy of each row. Their mean is 1."""
        return block.weights_or_ones / (self.mean_weight * (1 if block.counts is None else block.counts))

    def _z(self, block: Block) -> Array:
        return np.c_[np.ones(len(block.values)), block.values[:, :-1] @ self.reader.to_z]

    def orthonormal(self, block: Block) -> tuple[Array, Array]:
        """The block's rows of an orthonormal basis of the weighted design, and their sampling weights."""
        weights = self._weights(block)
        _, information = self.derivatives(block)
        return self._z(block) @ self.whitener * np.sqrt(weights * information / self.count)[:, None], weights

    def meat_and_information(self, block: Block) -> Array:
        """The loss's own part of the meat, and the information, which is what the family says that part should be."""
        z = self._z(block)
        residuals, information = self.derivatives(block)
        mass = block.weights_or_ones / self.mean_weight
        scores = ((self.corrections(block) if self.corrections else 0.0) - z * residuals[:, None]) / self.unit
        meat = Meat.of(scores * mass[:, None], block.counts)
        return np.array([meat.products, (z.T * (mass * information)) @ z])
