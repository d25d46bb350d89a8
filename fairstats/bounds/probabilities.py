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
from typing import Any, Self

import numpy as np

from fairstats.bounds.base import (
    BOUNDS,
    Bound,
    Context,
    Equations,
    Inequalities,
    Influence,
    Slack,
    Smooth,
    TableRow,
)
from fairstats.bounds.cod import CoDBound, Determination, SubsetMoments
from fairstats.bounds.contrasts.inequalities import second_derivatives
from fairstats.bounds.criteria.parity import Parity
from fairstats.bounds.decisions import Decision
from fairstats.bounds.rows import AllRows, Rows
from fairstats.core.arrays import Array
from fairstats.core.parts import Data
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


@BOUNDS.register
@dataclass(frozen=True)
class ProbabilityCoDBound(Bound):
    """The `share` at some position among a fit's bounds, on the probabilities. Any offset is held at its mean."""

    share: CoDBound = field(default_factory=lambda: CoDBound(1.0, Parity()))
    position: int = 0
    mean_offset: float = 0.0

    kind, label, span = "probability_cod", "CoD of the probabilities", (LEAST_LIMIT, 1.0)

    @classmethod
    def of(cls, share: CoDBound, position: int, mean_offset: float) -> Self:
        return cls(max(share.limit, LEAST_LIMIT), share, position, mean_offset)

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
        return SmoothCoD(self, Determination(self.share, design, mixing), family.link, self.mean_offset)

    @classmethod
    def from_data(cls, data: Data, **shared: Any) -> Self:
        return cls(data["limit"])


@dataclass(frozen=True, eq=False)
class _Sums:
    """The moments of [L, S, p, y] on the rows that are `covered`, and sums of [1, L, S, p, y] times p's gradient."""

    covered: SubsetMoments
    products: Array

    def __add__(self, other: _Sums) -> _Sums:
        return _Sums(self.covered + other.covered, self.products + other.products)


class SmoothCoD(Smooth):
    """A CoD of the scores after they have been through the inverse of a link.

    The first inequality is the cone. The others are the box's upper sides, and then its lower ones.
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
        """And their slopes in the linear predictor."""
        linear = rows.z @ point + self.mean_offset
        return self.link.inverse(linear), self.link.slope(linear)

    def _sums(self, point: Array, rows: Rows) -> _Sums:
        probabilities, slopes = self._probabilities(rows, point)
        scored = rows.with_z(np.c_[np.ones(len(rows)), probabilities])
        covered, values = self.linear.covered_values(scored)
        weighted = np.zeros((len(rows), 1 + values.shape[1]))
        weighted[covered] = np.c_[np.ones(len(values)), values] * (rows.mass * slopes)[covered, None]
        return _Sums(self.linear.summarise(scored), weighted.T @ rows.z)

    def correlations(self, rows: AllRows, point: Array) -> tuple[Array, Array]:
        """r, and its Jacobian in the point. A direction in which the attributes do not vary has a correlation of 0."""
        sums: _Sums = rows.over(partial(self._sums, point))
        correlations, jacobian = np.zeros(self.directions), np.zeros((self.directions, len(point)))
        if (moments := sums.covered.moments) is None:
            return correlations, jacobian
        decomposition = sums.covered.decomposition
        legitimate = sums.covered.allowed
        scores = sums.covered.z
        explained, total = decomposition.split(scores[:, 0])
        if not (sd := np.linalg.norm(total)):
            return correlations, jacobian

        # The covariances of p's gradient with [L, S, p, y], and then with the orthonormal columns.
        covariances = (sums.products[1:] - np.outer(moments.mean, sums.products[0])) / moments.weight
        orthonormal, given = decomposition.coordinates(covariances.T), decomposition.given.shape[1]
        # The variance is that of p less its fit to any given columns, so half its gradient is this.
        half_variance_gradient = covariances[-2] - (decomposition.given.T @ scores[:, 0]) @ orthonormal[:given]
        varying = len(explained) - legitimate
        correlations[:varying] = explained[legitimate:] / sd
        jacobian[:varying] = orthonormal[given + legitimate :] / sd
        return correlations, jacobian - np.outer(correlations, half_variance_gradient) / sd**2

    def values(self, summary: AllRows, point: Array, decision: Decision | None) -> Array:
        correlations = self.correlations(summary, point)[0]
        sides = np.maximum(np.r_[correlations, -correlations] / BOX, 0)
        return np.r_[correlations @ correlations, sides**2]

    def _slack(self, rows: AllRows, limits: Array, point: Array) -> tuple[Array, Array]:
        correlations, jacobian = self.correlations(rows, point)
        radius = np.sqrt(limits[0])
        length = np.linalg.norm(correlations)
        box = BOX * max(radius, LEAST_CORRELATION) - np.r_[correlations, -correlations]
        if radius < LEAST_CORRELATION or not length:
            return np.r_[1.0, box], np.vstack([0 * point, -jacobian, jacobian])
        return np.r_[radius - length, box], np.vstack([-correlations @ jacobian / length, -jacobian, jacobian])

    def slack(self, rows: AllRows, point: Array, limits: Array, decision: Decision | None) -> Array:
        return self._slack(rows, limits, point)[0]

    def smoothed(self, rows: AllRows, anchor: Array, limits: Array) -> Slack:
        return partial(self._slack, rows, limits)

    def grain(self, rows: AllRows) -> Array:
        return np.full(len(self), LEAST_CORRELATION / 10)

    def loosening(self, rows: AllRows, point: Array, decision: Decision | None) -> float:
        """The slack is in √eps."""
        return 0.5 / max(float(np.linalg.norm(self.correlations(rows, point)[0])), LEAST_CORRELATION)

    def table_rows(self, values: Array) -> list[TableRow]:
        return [TableRow(self.comparisons[0], float(values[0]), np.arange(len(self)))]

    def _with_gradients(self, point: Array, rows: Rows) -> Rows:
        """With z as a one, p's gradient, and p. To first order the probabilities are a linear model in those."""
        probabilities, slopes = self._probabilities(rows, point)
        return rows.with_z(np.c_[np.ones(len(rows)), slopes[:, None] * rows.z, probabilities])

    def equations(self, summary: AllRows, point: Array, limits: Array, binding: Array) -> Equations:
        """Those of a CoD in that linear model, at the point where the score is p. Only the Hessian is not the same."""
        limit = limits[:1] * (np.sqrt(limits[0]) >= LEAST_CORRELATION)
        at_p, own = np.eye(len(point) + 2)[-1], slice(1, -1)

        def linearised(at: Array) -> Equations:
            covered = summary.over(lambda rows: self.linear.summarise(self._with_gradients(at, rows)))
            return self.linear.equations(covered, at_p, limit, binding[:1])

        def hessian(multipliers: Array) -> Array:
            return second_derivatives(lambda at: multipliers @ linearised(at).gradients[:, own], point, 1e-6)

        here, step = linearised(point), 1e-6
        gradients = here.gradients[:, own]
        shifted = linearised(point + step * np.eye(len(point))[0]).gradients[:, own]
        in_intercept = (gradients[:, 0], (shifted - gradients) / step)
        return Equations(gradients, hessian, partial(self._influence, here.influence, point, in_intercept))

    def _influence(
        self,
        linearised: Callable[[Rows, Array], Influence],
        point: Array,
        in_intercept: tuple[Array, Array],
        rows: Rows,
        multipliers: Array,
    ) -> Influence:
        """A row also moves the mean offset, which acts as the intercept does.

        `in_intercept` has the derivatives in the intercept of the equations, and of their gradients.
        """
        with_gradients = self._with_gradients(point, rows)
        at_fixed_offset = linearised(with_gradients, multipliers)
        of_equations, of_gradients = in_intercept
        shifts = np.broadcast_to(rows.offset - self.mean_offset, len(rows))
        return Influence.dense(
            at_fixed_offset.on_gradient(with_gradients.z)[:, 1:-1] + np.outer(shifts, multipliers @ of_gradients),
            at_fixed_offset.on_equations + np.outer(shifts, of_equations),
        )
