"""Minimise |w - q|² under several restrictions at once.

A cone program finds the optimum roughly, and Newton's method polishes it. "Several bounds" in the manual's methods page
gives both, and the test by which an optimum is known to be global.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fairstats.core.arrays import Array, whitener
from fairstats.errors import SolverError
from fairstats.solvers import programs
from fairstats.solvers.certificate import Certificate
from fairstats.solvers.restrictions import (
    COD_TOLERANCE,
    GAP_TOLERANCE,
    Linear,
    Optimum,
    Quadratic,
    Restriction,
    for_each_row,
    nearest_point,
    stacked,
)

NEWTON_STEPS = 60
CONE_STEPS = 60
# A solution shorter than this share of the unconstrained one is the constant fit.
CONSTANT = 1e-4
NOT_CERTIFIED = "No optimum under these bounds could be certified. Add a ridge, or loosen a tiny bound."


def search(q: Array, restrictions: Sequence[Restriction], method: str, start: Array | None) -> Optimum | None:
    """None if no w meets the restrictions, of which none has an eps of 0.

    The method "qcqp" runs the cone program first, and "exact" only if Newton's method falls short. "newton" gives None
    there, for a caller that can try an easier problem. Given a `start`, Newton's method goes first, and the optimum
    near that will do even if it is only local.
    """
    unit = float(np.linalg.norm(q)) or 1.0
    scaled = [_in_units(restriction, unit) for restriction in restrictions]
    optimum = _Search(q / unit, scaled, method).best(None if start is None else start / unit)
    if optimum is None:
        return None
    units = for_each_row([unit if isinstance(restriction, Linear) else 1.0 for restriction in scaled], scaled)
    return replace(optimum, w=optimum.w * unit, multipliers=optimum.multipliers * units)


def _in_units(restriction: Restriction, unit: float) -> Restriction:
    if isinstance(restriction, Linear):
        return Linear(restriction.matrix, restriction.floor / unit)
    return replace(restriction, constant=restriction.constant / unit**2)


class _Search:
    """For a q of length 1."""

    def __init__(self, q: Array, restrictions: Sequence[Restriction], method: str) -> None:
        self.q = q
        self.restrictions = restrictions
        self.method = method
        self.quadratics = [restriction for restriction in restrictions if isinstance(restriction, Quadratic)]
        self.cones = [quadratic for quadratic in self.quadratics if not quadratic.is_convex]
        self.linear = stacked([restriction for restriction in restrictions if isinstance(restriction, Linear)], len(q))
        self.is_curved = for_each_row([restriction in self.quadratics for restriction in restrictions], restrictions)

    def loss(self, w: Array) -> float:
        return float(w @ (w - 2 * self.q))

    def meets(self, w: Array) -> bool:
        """To within rounding."""
        room = self.linear.matrix @ w - self.linear.floor
        if not (room >= -1e-10 * np.linalg.norm(self.linear.matrix, axis=1)).all():
            return False
        return all(
            quadratic.excess(w) <= COD_TOLERANCE * np.sqrt(quadratic.eps) * quadratic.denominator(w)
            for quadratic in self.quadratics
        )

    def best(self, start: Array | None) -> Optimum | None:
        if self.meets(self.q):
            return Optimum(self.q, np.zeros(len(self.is_curved)), Certificate(self.method, "slack"))
        if not len(self.q):
            return None
        if self.method == "qcqp" and start is None:
            return self.by_cone_programs(None, None)
        optimum = self.polished(start if start is not None and start.any() else self.q)
        is_enough = optimum is not None and (optimum.certificate.is_global or start is not None)
        if is_enough or self.method == "newton" or not self.quadratics:
            return optimum
        return self.by_cone_programs(start, optimum)

    def by_cone_programs(self, start: Array | None, best: Optimum | None) -> Optimum | None:
        """From each of several directions in turn, until an optimum is known to be global."""
        is_feasible = False
        for direction in self.directions(start):
            rough = programs.cone(self.q, self.quadratics, self.linear, direction)
            if rough is None:
                continue
            is_feasible = True
            optimum = self.settled(rough)
            if optimum is not None and (best is None or self.loss(optimum.w) < self.loss(best.w) - 1e-10):
                best = optimum
            if best is not None and best.certificate.is_global:
                break
        if is_feasible and best is None:
            raise SolverError(NOT_CERTIFIED)
        return best

    def directions(self, start: Array | None) -> Iterator[Array]:
        """Where to make the cones convex: at the unconstrained fit, then where the attributes explain least."""
        if start is not None and start.any():
            yield start
        yield self.q
        if not self.cones:
            return
        total = sum(cone.ratio.total.T @ cone.ratio.total for cone in self.cones)
        explained = sum(cone.ratio.explained.T @ cone.ratio.explained / cone.eps for cone in self.cones)
        axes = whitener(total + 1e-9 * np.eye(len(self.q)))
        fairest = axes @ np.linalg.eigh(axes.T @ explained @ axes)[1][:, :2]
        for direction in fairest.T:
            yield direction
            yield -direction

    def settled(self, rough: Array) -> Optimum | None:
        """Convex-concave steps from a point that meets the restrictions, until Newton's method can finish."""
        for step in range(CONE_STEPS):
            if np.linalg.norm(rough) < CONSTANT and self.meets(0 * rough) and self.quadratics:
                certificate = Certificate(self.method, "active", is_global=False)
                return Optimum(0 * rough, np.where(self.is_curved, np.inf, 0.0), certificate)
            before = rough
            if self.cones:
                further = programs.cone(self.q, self.quadratics, self.linear, rough)
                rough = rough if further is None else further
            if np.linalg.norm(rough - before) > 1e-3 and step % 5 < 4:
                continue
            optimum = self.polished(rough)
            if optimum is not None and self.loss(optimum.w) <= self.loss(rough) + 1e-6:
                certificate = replace(
                    optimum.certificate,
                    program_gap=abs(self.loss(optimum.w) - self.loss(rough)),
                    program_distance=float(np.linalg.norm(optimum.w - rough)),
                )
                return replace(optimum, certificate=certificate)
        return None

    def hessian(self, multipliers: Array) -> Array:
        """The Lagrangian's."""
        hessian = np.eye(len(self.q))
        for multiplier, quadratic in zip(multipliers[self.is_curved], self.quadratics, strict=True):
            if multiplier:
                hessian = hessian + multiplier * quadratic.matrix
        return hessian

    def tangents(self, w: Array) -> Linear:
        return stacked([restriction.tangent(w) for restriction in self.restrictions], len(w))

    def polished(self, w: Array) -> Optimum | None:
        """Newton's method on the optimality conditions, each step a least-distance problem. None if it fails."""
        multipliers = np.zeros(len(self.is_curved))
        previous_length = np.inf
        for _ in range(NEWTON_STEPS):
            tangents = self.tangents(w)
            back = np.eye(len(w))
            if multipliers[self.is_curved].any():
                back = _inverse_root(self.hessian(multipliers), tangents.matrix[multipliers > 0])
            on_step = Linear(tangents.matrix @ back, tangents.floor - tangents.matrix @ w)
            nearest = nearest_point((self.q - w) @ back, on_step)
            if nearest is None:
                return None
            step = back @ nearest[0]
            multipliers = nearest[1]
            w = w + step

            length = float(np.linalg.norm(step))
            size = float(np.linalg.norm(w))
            is_rounding = 1e-9 * size > length > previous_length / 2
            if not self.quadratics or length < 1e-13 * size or is_rounding:
                return self.certified(w, multipliers) if self.meets(w) else None
            previous_length = length
        return None

    def certified(self, w: Array, multipliers: Array) -> Optimum:
        """Where the Lagrangian is convex, its value bounds the loss of every w that meets the restrictions."""
        tangents = self.tangents(w)
        gap = 2 * float(multipliers @ np.abs(tangents.matrix @ w - tangents.floor))
        is_convex = not self.quadratics or np.linalg.eigvalsh(self.hessian(multipliers))[0] > -1e-9
        is_global = bool(is_convex and gap <= GAP_TOLERANCE)
        return Optimum(w, multipliers, Certificate(self.method, "active", gap=gap, is_global=is_global))


def _inverse_root(hessian: Array, normals: Array) -> Array:
    """B with BB' the inverse of the Hessian, once that is made positive definite."""
    values, axes = np.linalg.eigh(hessian)
    if values[0] < 1e-3:
        # A step is fixed across the restrictions that bind, so curvature can be added there without changing it.
        normals = normals / np.linalg.norm(normals, axis=1, keepdims=True)
        values, axes = np.linalg.eigh(hessian + 100 * (1 - values[0]) * normals.T @ normals)
    return np.asarray(axes / np.sqrt(np.maximum(np.abs(values), 1e-6)))
