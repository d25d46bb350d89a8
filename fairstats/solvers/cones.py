"""Minimise |w - q|² under several restrictions at once.

A cone program finds the optimum roughly, and Newton's method polishes it. "Several bounds" in the manual's methods page
gives both, and the test by which an optimum is known to be global.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairstats.core.arrays import Array, invert_triangle, whitener
from fairstats.errors import SolverError
from fairstats.solvers import programs, quadratic
from fairstats.solvers.certificate import Certificate
from fairstats.solvers.quadratic import COD_TOLERANCE, ROUNDED_EPS, Problem
from fairstats.solvers.restrictions import Linear, Quadratic, Restriction, nearest_point, stacked

NEWTON_STEPS, CONE_STEPS = 60, 60
# A solution shorter than this share of the unconstrained one is the constant fit.
CONSTANT = 1e-6


@dataclass(frozen=True, eq=False)
class Optimum:
    """`multipliers` has one for each row of the restrictions, in half the loss's gradient. Infinite at an eps of 0."""

    w: Array
    multipliers: Array
    certificate: Certificate

    def prices(self, restrictions: Sequence[Restriction]) -> Array:
        """How fast the loss rises as each floor rises, or each eps falls."""
        rates = [[each.whole(self.w)] if isinstance(each, Quadratic) else [2.0] * len(each) for each in restrictions]
        with np.errstate(invalid="ignore"):
            return self.multipliers * np.concatenate([np.empty(0), *rates])


def minimise(
    curvature: Array, linear: Array, restrictions: Sequence[Restriction], method: str, start: Array | None
) -> Optimum | None:
    """`solve`, for the loss w'Pw - 2q'w."""
    upper = np.linalg.cholesky(curvature).T
    back = invert_triangle(upper)
    found = solve(
        linear @ back, [each.of(back) for each in restrictions], method, None if start is None else upper @ start
    )
    return found and replace(found, w=back @ found.w)


def solve(q: Array, restrictions: Sequence[Restriction], method: str, start: Array | None = None) -> Optimum | None:
    """None if no w meets them all. With method "exact", the cone program runs only if Newton's method falls short.

    Given a `start`, the optimum near it will do even if it is only local. Method "newton" gives None where Newton's
    method fails, for a caller that can try an easier problem.
    """
    zero = [isinstance(each, Quadratic) and each.eps < ROUNDED_EPS for each in restrictions]
    if not any(zero):
        return _solve(q, restrictions, method, start)
    forbidden = [
        each for each, is_zero in zip(restrictions, zero, strict=True) if is_zero and isinstance(each, Quadratic)
    ]
    _, singular, axes = np.linalg.svd(np.vstack([each.explained / _size(each) for each in forbidden]))
    allowed = axes[np.count_nonzero(singular > 1e-11) :].T
    others = [_within(each, allowed) for each, is_zero in zip(restrictions, zero, strict=True) if not is_zero]
    if (found := _solve(q @ allowed, others, method, None if start is None else start @ allowed)) is None:
        return None
    multipliers = np.full(sum(map(len, restrictions)), np.inf)
    multipliers[~np.repeat(zero, list(map(len, restrictions)))] = found.multipliers
    return Optimum(allowed @ found.w, multipliers, replace(found.certificate, case="active"))


def _within(restriction: Restriction, allowed: Array) -> Restriction:
    """A row that is orthogonal to the `allowed` directions must come out as zero, and not as rounding."""
    inside = restriction.of(allowed)
    if isinstance(restriction, Linear) and isinstance(inside, Linear):
        kept = np.linalg.norm(inside.matrix, axis=1) > 1e-10 * np.linalg.norm(restriction.matrix, axis=1)
        return Linear(inside.matrix * kept[:, None], inside.floor)
    return inside


def _size(restriction: Quadratic) -> float:
    return float(np.abs(np.vstack([restriction.explained, restriction.total])).max(initial=1e-300))


def _solve(q: Array, restrictions: Sequence[Restriction], method: str, start: Array | None) -> Optimum | None:
    unit = float(np.linalg.norm(q)) or 1.0
    scaled = [_in_units(each, unit) for each in restrictions]
    found = _Search(q / unit, scaled, method).best(None if start is None else start / unit)
    if found is None:
        return None
    rows = np.repeat([unit if isinstance(each, Linear) else 1.0 for each in scaled], list(map(len, scaled)))
    return replace(found, w=found.w * unit, multipliers=found.multipliers * rows)


def _in_units(restriction: Restriction, unit: float) -> Restriction:
    if isinstance(restriction, Linear):
        return Linear(restriction.matrix, restriction.floor / unit)
    return replace(restriction, constant=restriction.constant / unit**2)


class _Search:
    """For a q of length 1, and no eps of 0."""

    def __init__(self, q: Array, restrictions: Sequence[Restriction], method: str) -> None:
        self.q, self.restrictions, self.method = q, restrictions, method
        self.quadratics = [each for each in restrictions if isinstance(each, Quadratic)]
        self.linear = stacked([each for each in restrictions if isinstance(each, Linear)], len(q))
        self.curved = (
            np.repeat([isinstance(each, Quadratic) for each in restrictions], list(map(len, restrictions))) > 0
        )

    def loss(self, w: Array) -> float:
        return float(w @ (w - 2 * self.q))

    def meets(self, w: Array) -> bool:
        """To within rounding."""
        room = self.linear.matrix @ w - self.linear.floor >= -1e-10 * np.linalg.norm(self.linear.matrix, axis=1)
        return room.all() and all(
            each.excess(w) <= COD_TOLERANCE * np.sqrt(each.eps) * each.whole(w) for each in self.quadratics
        )

    def best(self, start: Array | None) -> Optimum | None:
        if self.meets(self.q):
            return Optimum(self.q, np.zeros(len(self.curved)), Certificate(self.method, "slack"))
        if not len(self.q):
            return None
        if self.curved.tolist() == [True] and not (only := self.quadratics[0]).constant:
            problem = Problem(self.q, only.explained, only.total, 1.0, False)
            (solution,) = quadratic.solve([(problem, only.eps)], self.method)
            return Optimum(solution.w, np.array([solution.certificate.multiplier]), solution.certificate)
        found = None
        if self.method in ("exact", "newton"):
            found = self.polished(start if start is not None and start.any() else self.q)
            if (
                self.method == "newton"
                or not self.quadratics
                or (found and (found.certificate.is_global or start is not None))
            ):
                return found
        feasible = False
        for direction in self.directions(start):
            if (rough := programs.cone(self.q, self.quadratics, self.linear, direction)) is None:
                continue
            feasible, other = True, self.settled(rough)
            if other and (found is None or self.loss(other.w) < self.loss(found.w) - 1e-10):
                found = other
            if found and found.certificate.is_global:
                break
        if feasible and found is None:
            raise SolverError("No optimum under these bounds could be certified. Add a ridge, or loosen a tiny bound.")
        return found

    def directions(self, start: Array | None) -> Iterator[Array]:
        """Where to make the cones convex: at the unconstrained fit, then where the attributes explain least."""
        yield from [start] if start is not None and start.any() else []
        yield self.q
        if cones := [each for each in self.quadratics if len(each.total)]:
            axes = whitener(sum(each.total.T @ each.total for each in cones) + 1e-9 * np.eye(len(self.q)))
            unfair = sum(each.explained.T @ each.explained / each.eps for each in cones)
            for least in (axes @ np.linalg.eigh(axes.T @ unfair @ axes)[1][:, :2]).T:
                yield from (least, -least)

    def settled(self, rough: Array) -> Optimum | None:
        """Convex-concave steps from a point that meets the restrictions, until Newton's method can finish."""
        for step in range(CONE_STEPS):
            if np.linalg.norm(rough) < 100 * CONSTANT and self.meets(0 * rough) and self.quadratics:
                certificate = Certificate(self.method, "active", is_global=False)
                return Optimum(0 * rough, np.where(self.curved, np.inf, 0.0), certificate)
            before = rough
            if any(len(each.total) for each in self.quadratics):
                further = programs.cone(self.q, self.quadratics, self.linear, rough)
                rough = rough if further is None else further
            if np.linalg.norm(rough - before) > 1e-3 and step % 5 < 4:
                continue
            found = self.polished(rough)
            if found and self.loss(found.w) <= self.loss(rough) + 1e-6:
                distance, gap = float(np.linalg.norm(found.w - rough)), abs(self.loss(found.w) - self.loss(rough))
                return replace(
                    found, certificate=replace(found.certificate, program_gap=gap, program_distance=distance)
                )
        return None

    def hessian(self, multipliers: Array) -> Array:
        """The Lagrangian's."""
        pairs = zip(multipliers[self.curved], self.quadratics, strict=True)
        return sum((multiplier * each.matrix for multiplier, each in pairs if multiplier), np.eye(len(self.q)))

    def polished(self, w: Array) -> Optimum | None:
        """Newton's method on the optimality conditions, each step a least-distance problem. None if it fails."""
        multipliers, before = np.zeros(len(self.curved)), np.inf
        for _ in range(NEWTON_STEPS):
            tangents = stacked([each.tangent(w) for each in self.restrictions], len(w))
            back = _inverse_root(
                self.hessian(multipliers), tangents.matrix[multipliers > 0], bool(multipliers[self.curved].any())
            )
            found = nearest_point(
                (self.q - w) @ back, Linear(tangents.matrix @ back, tangents.floor - tangents.matrix @ w)
            )
            if found is None:
                return None
            step, multipliers = back @ found[0], found[1]
            w, length, size = w + step, float(np.linalg.norm(step)), float(np.linalg.norm(w + step))
            if not self.quadratics or length < 1e-13 * size or 1e-9 * size > length > before / 2:
                return self.certified(w, multipliers) if self.meets(w) else None
            before = length
        return None

    def certified(self, w: Array, multipliers: Array) -> Optimum:
        """Where the Lagrangian is convex, its value bounds the loss of every w that meets the restrictions."""
        tangents = stacked([each.tangent(w) for each in self.restrictions], len(w))
        gap = 2 * float(multipliers @ np.abs(tangents.matrix @ w - tangents.floor))
        convex = not self.quadratics or np.linalg.eigvalsh(self.hessian(multipliers))[0] > -1e-9
        is_global = bool(convex and gap <= quadratic.GAP_TOLERANCE)
        return Optimum(w, multipliers, Certificate(self.method, "active", gap=gap, is_global=is_global))


def _inverse_root(hessian: Array, normals: Array, curved: bool) -> Array:
    """B with BB' the inverse of the Hessian, once that is made positive definite."""
    if not curved:
        return hessian
    values, axes = np.linalg.eigh(hessian)
    if values[0] < 1e-3:
        # A step is fixed across the restrictions that bind, so curvature can be added there without changing it.
        normals = normals / np.linalg.norm(normals, axis=1, keepdims=True)
        values, axes = np.linalg.eigh(hessian + 100 * (1 - values[0]) * normals.T @ normals)
    return np.asarray(axes / np.sqrt(np.maximum(np.abs(values), 1e-6)))
