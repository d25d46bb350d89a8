"""`eps`, held for a blind model's probabilities as well as for its linear predictor.

A blind model of a yes or no can meet a bound on its linear predictor by sending some rows far into the flat part of
the link. That adds variance which changes no probability, and so leaves the probabilities as unfair as they were.

Let p be the probabilities, and r their correlations with the attributes' orthonormal columns. The CoD is |r|², so the
bound is |r| <= √eps. Near eps = 0 that is the tip of a cone, which has no tangent for the solver to follow. So each
entry of r is also kept within a box around the cone. The box binds only at eps = 0, where it takes the cone's place.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Self

import numpy as np

from fairstats.bounds.base import BOUNDS, Bound, Context, Equations, Inequalities, Influence, Slack, Smooth, TableRow
from fairstats.bounds.cod import CoDBound, Determination, SubsetMoments
from fairstats.bounds.criteria.parity import Parity
from fairstats.bounds.decisions import Decision
from fairstats.bounds.rows import AllRows, Rows
from fairstats.core.arrays import Array, second_derivatives
from fairstats.families.base import Family
from fairstats.families.links import Link
from fairstats.formula.design import Design

# The box reaches this many times as far as the cone.
BOX = 1.5
# An iteration cannot reach a correlation of exactly 0. A smaller limit on it counts as this one.
LEAST_CORRELATION = 1e-7
# Near 0 the two bounds are all but the same one. To meet both exactly, a model would give up most of its accuracy for
# a difference that no sample could show. So a smaller limit on the probabilities' CoD counts as this one.
LEAST_LIMIT = 1e-4
# The step in the point by which second derivatives are taken.
STEP = 1e-6
# In the linearised model, z is a one, p's gradient, and p. These are the gradient's columns.
GRADIENT_COLUMNS = slice(1, -1)


@BOUNDS.register
@dataclass(frozen=True)
class ProbabilityCoDBound(Bound):
    """The `cod_bound` at some position among a fit's bounds, on the probabilities. Any offset is held at its mean."""

    cod_bound: CoDBound = field(default_factory=lambda: CoDBound(1.0, Parity()))
    position: int = 0
    mean_offset: float = 0.0

    kind = "probability_cod"
    label = "CoD of the probabilities"
    span = (LEAST_LIMIT, 1.0)

    @classmethod
    def of(cls, cod_bound: CoDBound, position: int, mean_offset: float) -> Self:
        return cls(max(cod_bound.limit, LEAST_LIMIT), cod_bound, position, mean_offset)

    @property
    def follows(self) -> int:
        return self.position

    def describe(self, scores: str, attributes: str) -> str:
        return "the same figure, for the predicted probabilities"

    def streams(self, family: Family) -> bool:
        return True

    def inequalities(self, context: Context) -> Inequalities:
        return self.on(context.design, context.mixing, context.family)

    def on(self, design: Design, mixing: Array | None, family: Family) -> SmoothCoD:
        """Its inequalities, which need no more of a fit than these."""
        return SmoothCoD(self, Determination(self.cod_bound, design, mixing), family.link, self.mean_offset)


@dataclass(frozen=True, eq=False)
class ProbabilityMoments:
    """What the correlations and their Jacobian need of the rows that a bound covers. It adds up over blocks.

    Attributes
    ----------
    subset : the moments of [L, S, p, y], as `cod` names the columns
    gradient_products : the weighted sums of each of [1, L, S, p, y] times p's gradient in the point
    """

    subset: SubsetMoments
    gradient_products: Array

    def __add__(self, other: ProbabilityMoments) -> ProbabilityMoments:
        return ProbabilityMoments(self.subset + other.subset, self.gradient_products + other.gradient_products)


class SmoothCoD(Smooth):
    """A CoD of the scores after they have been through the inverse of a link.

    The first inequality is the cone. The others are the box's upper sides, and then its lower ones.

    Attributes
    ----------
    linear : the same CoD, of a score that is linear in the point
    directions : the number of entries in r
    """

    power = 0.5

    def __init__(self, bound: Bound, linear: Determination, link: Link, mean_offset: float = 0.0) -> None:
        self.linear = linear
        self.link = link
        self.mean_offset = mean_offset
        self.directions = linear.sensitive.width if linear.mixing is None else linear.mixing.shape[1]
        super().__init__(bound, linear.comparisons * (1 + 2 * self.directions))

    @classmethod
    def of_linear(cls, linear: Determination) -> SmoothCoD:
        """The bound on the linear predictor, in this form.

        As a restriction it is not convex, so a step under it and under the probabilities' tangent can leap away.
        """
        return cls(linear.bound, linear, Link())

    @property
    def tabulated(self) -> bool:
        return False

    def _probabilities(self, rows: Rows, point: Array) -> tuple[Array, Array]:
        """Each row's probability, and its slope in the linear predictor."""
        linear = rows.z @ point + self.mean_offset
        return self.link.inverse(linear), self.link.slope(linear)

    def _moments(self, point: Array, rows: Rows) -> ProbabilityMoments:
        probabilities, slopes = self._probabilities(rows, point)
        scored = rows.with_z(np.c_[np.ones(len(rows)), probabilities])
        covered, values = self.linear.covered_values(scored)
        # A row's p has the gradient slope * z. Rows that are not covered keep their zeros.
        weighted = np.zeros((len(rows), 1 + values.shape[1]))
        weighted[covered] = np.c_[np.ones(len(values)), values] * (rows.mass * slopes)[covered, None]
        return ProbabilityMoments(self.linear.summarise(scored), weighted.T @ rows.z)

    def correlations(self, rows: AllRows, point: Array) -> tuple[Array, Array]:
        """r, and its Jacobian in the point. A direction in which the attributes do not vary has a correlation of 0.

        With q the attributes' orthonormal columns and v the variance of p, r = cov(q, p) / √v. By the quotient rule,
        its Jacobian is cov(q, ∇p) / √v - r (∇v / 2)' / v.
        """
        summary: ProbabilityMoments = rows.over(partial(self._moments, point))
        subset = summary.subset
        correlations = np.zeros(self.directions)
        jacobian = np.zeros((self.directions, len(point)))
        if subset.moments is None:
            return correlations, jacobian
        decomposition = subset.decomposition
        p = subset.z[:, 0]
        explained, total = decomposition.split(p)
        sd = np.linalg.norm(total)
        if not sd:
            return correlations, jacobian

        # The covariances of ∇p with [L, S, p, y], and then with the orthonormal columns: the given ones, L's and S's.
        products = summary.gradient_products
        covariances = (products[1:] - np.outer(subset.moments.mean, products[0])) / subset.moments.weight
        with_orthonormal = decomposition.coordinates(covariances.T)
        n_given = decomposition.given.shape[1]
        n_legitimate = subset.allowed
        n_varying = len(explained) - n_legitimate

        # v is the variance of p less its fit to any given columns, so ∇v / 2 is cov(p, ∇p) less that fit's part.
        half_variance_gradient = covariances[-2] - (decomposition.given.T @ p) @ with_orthonormal[:n_given]
        correlations[:n_varying] = explained[n_legitimate:] / sd
        jacobian[:n_varying] = with_orthonormal[n_given + n_legitimate :] / sd
        return correlations, jacobian - np.outer(correlations, half_variance_gradient) / sd**2

    def values(self, summary: AllRows, point: Array, decision: Decision | None) -> Array:
        """The CoD, and then for each side of the box the limit at which r would touch it."""
        correlations, _ = self.correlations(summary, point)
        sides = np.maximum(np.r_[correlations, -correlations] / BOX, 0)
        return np.r_[correlations @ correlations, sides**2]

    def _slack_and_jacobian(self, rows: AllRows, limits: Array, point: Array) -> tuple[Array, Array]:
        """The cone's slack is √eps - |r|, and a side's is its distance from r."""
        correlations, jacobian = self.correlations(rows, point)
        radius = np.sqrt(limits[0])
        length = np.linalg.norm(correlations)
        box_slacks = BOX * max(radius, LEAST_CORRELATION) - np.r_[correlations, -correlations]
        if radius < LEAST_CORRELATION or not length:  # the cone's tip has no tangent, so the cone is left slack
            cone_slack = 1.0
            cone_gradient = np.zeros(len(point))
        else:
            cone_slack = radius - length
            cone_gradient = -correlations @ jacobian / length
        return np.r_[cone_slack, box_slacks], np.vstack([cone_gradient, -jacobian, jacobian])

    def slack(self, rows: AllRows, point: Array, limits: Array, decision: Decision | None) -> Array:
        return self._slack_and_jacobian(rows, limits, point)[0]

    def smoothed(self, rows: AllRows, anchor: Array, limits: Array) -> Slack:
        return partial(self._slack_and_jacobian, rows, limits)

    def grain(self, rows: AllRows) -> Array:
        return np.full(len(self), LEAST_CORRELATION / 10)

    def loosening(self, rows: AllRows, point: Array, decision: Decision | None) -> float:
        """The derivative of √eps in eps, at the CoD that the point has."""
        correlations, _ = self.correlations(rows, point)
        return 0.5 / max(float(np.linalg.norm(correlations)), LEAST_CORRELATION)

    def table_rows(self, values: Array) -> list[TableRow]:
        """One row, with the CoD, stands for the cone and the box."""
        return [TableRow(self.comparisons[0], float(values[0]), np.arange(len(self)))]

    def _linearised_rows(self, point: Array, rows: Rows) -> Rows:
        """With z as a one, p's gradient, and p. To first order the probabilities are a linear model in those."""
        probabilities, slopes = self._probabilities(rows, point)
        return rows.with_z(np.c_[np.ones(len(rows)), slopes[:, None] * rows.z, probabilities])

    def equations(self, summary: AllRows, point: Array, limits: Array, binding: Array) -> Equations:
        """Those of a CoD in the linearised model, where its score is p itself. Only the Hessian is not the same."""
        limit = limits[:1] if np.sqrt(limits[0]) >= LEAST_CORRELATION else np.zeros(1)
        p_itself = np.eye(len(point) + 2)[-1]

        def linearised(centre: Array) -> Equations:
            subset = summary.over(lambda rows: self.linear.summarise(self._linearised_rows(centre, rows)))
            return self.linear.equations(subset, p_itself, limit, binding[:1])

        def gradients_at(centre: Array) -> Array:
            return linearised(centre).gradients[:, GRADIENT_COLUMNS]

        def hessian(multipliers: Array) -> Array:
            return second_derivatives(lambda nearby: multipliers @ gradients_at(nearby), point, STEP)

        at_point = linearised(point)
        gradients = at_point.gradients[:, GRADIENT_COLUMNS]
        with_higher_intercept = gradients_at(point + STEP * np.eye(len(point))[0])
        equations_by_intercept = gradients[:, 0]
        gradients_by_intercept = (with_higher_intercept - gradients) / STEP
        influence = partial(self._influence, at_point.influence, point, equations_by_intercept, gradients_by_intercept)
        return Equations(gradients, hessian, influence)

    def _influence(
        self,
        linearised_influence: Callable[[Rows, Array], Influence],
        point: Array,
        equations_by_intercept: Array,
        gradients_by_intercept: Array,
        rows: Rows,
        multipliers: Array,
    ) -> Influence:
        """A row's influence in the linearised model, and its influence through the mean offset.

        That acts as the intercept does, so it takes the derivatives of the equations and their gradients in that.
        """
        linearised_rows = self._linearised_rows(point, rows)
        at_fixed_offset = linearised_influence(linearised_rows, multipliers)
        on_gradient = at_fixed_offset.on_gradient(linearised_rows.z)[:, GRADIENT_COLUMNS]
        on_mean_offset = np.broadcast_to(rows.offset - self.mean_offset, len(rows))
        return Influence.dense(
            on_gradient + np.outer(on_mean_offset, multipliers @ gradients_by_intercept),
            at_fixed_offset.on_equations + np.outer(on_mean_offset, equations_by_intercept),
        )
