"""A GLM whose family has parameters of its own. At each point they are minimised out, which leaves a plain GLM."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np

from fairstats.core.arrays import Array
from fairstats.families.base import NuisanceFamily
from fairstats.formula.model_data import Block
from fairstats.regression.coordinates import point_of
from fairstats.regression.likelihoods.glm import GLM, CanonicalRows, Over
from fairstats.solvers.irls import Derivatives
from fairstats.solvers.quadratic import Estimate

STEPS = 60


@dataclass(frozen=True, eq=False)
class Profile:
    """The best `family` at a point. Its shape falls by `slopes` (m, 1 + k) times a small move of the point."""

    family: NuisanceFamily
    point: Array
    slopes: Array


def _in_shape(family: NuisanceFamily, point: Array, rows: CanonicalRows) -> Derivatives:
    linear = rows.z @ point + rows.offset
    with np.errstate(all="ignore"):  # a step that overflows is rejected by its deviance
        first, _, second = family.shape_derivatives(rows.y, linear, rows.weights)
        return Derivatives(
            rows.weights.sum(), float(rows.weights @ family.deviance(rows.y, linear)), rows.weights @ first, second
        )


def _in_both(family: NuisanceFamily, point: Array, rows: CanonicalRows) -> Derivatives:
    """The shape comes after the point."""
    own = rows.derivatives(family, point)
    with np.errstate(all="ignore"):
        first, cross, second = family.shape_derivatives(rows.y, rows.z @ point + rows.offset, rows.weights)
        cross = (cross.T * rows.weights) @ rows.z
    return replace(
        own,
        descent=np.r_[own.descent, rows.weights @ first],
        curvature=np.block([[own.curvature, cross.T], [cross, second]]),
    )


def _profiled(family: NuisanceFamily, point: Array, both: Derivatives, free: bool = True) -> Derivatives:
    """Unless the shape is `free`, it is at the edge of its range, and stays there."""
    size = len(point)
    cross, second = both.curvature[size:, :size], both.curvature[size:, size:]
    free = free and bool(np.isfinite(both.curvature).all()) and np.linalg.eigvalsh(second)[0] > 0
    slopes = np.linalg.solve(second, cross) if free else np.zeros(cross.shape)
    descent, curvature = (
        both.descent[:size] - both.descent[size:] @ slopes,
        both.curvature[:size, :size] - cross.T @ slopes,
    )
    return Derivatives(both.weight, both.deviance, descent, curvature, Profile(family, point, slopes))


def profiled_at(near: Profile, point: Array, rows: CanonicalRows) -> Derivatives:
    """On rows in memory under any weights, with one of Newton's steps for the shape."""
    family = near.family.moved(near.slopes @ (near.point - point))
    return _profiled(family, point, _in_both(family, point, rows), bool(near.slopes.any()))


def _best_shape(family: NuisanceFamily, point: Array, over: Over) -> tuple[NuisanceFamily, bool]:
    """By Newton's method, with whether it is inside its range."""
    here: Derivatives = over(partial(_in_shape, family, point))
    for _ in range(STEPS if np.isfinite(here.deviance) and np.isfinite(here.curvature).all() else 0):
        values, axes = np.linalg.eigh(here.curvature)
        step = axes @ (here.descent @ axes / np.maximum(np.abs(values), 1e-300))
        if np.array_equal((trial := family.moved(step)).shape, family.shape):
            return family, not np.abs(step).max() > 1e-10
        if np.abs(step).max() < 1e-5:  # what is left after this step is its square
            return trial, True
        while not (there := over(partial(_in_shape, trial, point))).deviance <= here.deviance + 1e-12 * here.weight:
            trial = family.moved(step := step / 2)
        family, here = trial, there
    return family, True


class NuisanceGLM(GLM):
    def likelihood(self) -> Callable[[Array], Derivatives]:
        over, last = self._over(), list[Profile]()

        def derive(point: Array) -> Derivatives:
            family = cast(NuisanceFamily, self.options.family)
            if last and point[1:].any():  # the constant fit starts afresh, so that no fit depends on an earlier one
                family = last[0].family.moved(last[0].slopes @ (last[0].point - point))
            family, free = _best_shape(family, point, over)
            found = _profiled(family, point, over(partial(_in_both, family, point)), free)
            last[:] = [found.profile] if np.isfinite(found.deviance) else last
            return found

        return derive

    def reweighted(self, estimate: Estimate, block: Block) -> Callable[[Array], Derivatives]:
        rows = CanonicalRows.of(block, self.moments.mean[:-1], self.to_coefficients)
        return lambda weights: profiled_at(estimate.profile, point_of(estimate), replace(rows, weights=weights))

    def corrections(self, estimate: Estimate) -> Callable[[Block], Array]:
        """A row also moves the shape, which moves the coefficients."""
        profile, slopes, intercept = estimate.profile, self.coefficients([estimate])[:, 0], estimate.intercept

        def through_shape(block: Block) -> Array:
            linear = block.values[:, :-1] @ slopes + intercept + block.offset
            return np.asarray(
                profile.family.shape_derivatives(block.values[:, -1], linear, block.weights_or_ones)[0] @ profile.slopes
            )

        return through_shape

    def cautions(self, estimate: Estimate) -> list[str]:
        return [*super().cautions(estimate), *estimate.profile.family.cautions()]
