"""A GLM whose family has parameters of its own, its shape. They are minimised out at each point, which leaves a GLM."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np

from fairstats.core.arrays import Array
from fairstats.families.base import NuisanceFamily
from fairstats.formula.model_data import Block
from fairstats.model.cautions import AboutFamily, Caution
from fairstats.regression.likelihoods.base import Corrections
from fairstats.regression.likelihoods.glm import GLM, CanonicalRows, Derive, Over
from fairstats.solvers.irls import Derivatives
from fairstats.solvers.quadratic import Estimate

STEPS = 60


@dataclass(frozen=True, eq=False)
class Profile:
    """The best `family` at a point. Its shape falls by `slopes` (m, 1 + k) times a small move of the point."""

    family: NuisanceFamily
    point: Array
    slopes: Array

    def family_near(self, point: Array) -> NuisanceFamily:
        """The best at another point, to first order."""
        return self.family.moved(self.slopes @ (self.point - point))


class NuisanceGLM(GLM):
    def deriver(self) -> Derive:
        over = self._over()
        last: Profile | None = None

        def derive(point: Array) -> Derivatives:
            nonlocal last
            family = cast(NuisanceFamily, self.family)
            if last and point[1:].any():  # the constant fit starts afresh, so that no fit depends on an earlier one
                family = last.family_near(point)
            family, is_inside = _best_shape(family, point, over)
            derivatives = _profiled(family, point, over(partial(_in_both, family, point)), is_inside)
            if np.isfinite(derivatives.deviance):
                last = derivatives.profile
            return derivatives

        return derive

    def _reweighted(self, estimate: Estimate, block: Block) -> Derive:
        rows = self._to_canonical(block)
        return lambda weights: profiled_at(estimate.profile, estimate.point, replace(rows, weights=weights))

    def corrections(self, estimate: Estimate) -> Corrections:
        """A row also moves the shape, which moves the coefficients."""
        profile = estimate.profile
        slopes = self.coordinates.to_coefficients @ estimate.w
        intercept = estimate.intercept

        def through_shape(block: Block) -> Array:
            linear = block.values[:, :-1] @ slopes + intercept + block.offset
            on_shape = profile.family.shape_derivatives(block.values[:, -1], linear, block.weights_or_ones)[0]
            return np.asarray(on_shape @ profile.slopes)

        return through_shape

    def cautions(self, estimate: Estimate, on_a_cod: bool) -> list[Caution]:
        return [*super().cautions(estimate, on_a_cod), *map(AboutFamily, estimate.profile.family.cautions())]


def profiled_at(near: Profile, point: Array, rows: CanonicalRows) -> Derivatives:
    """On rows in memory under any weights, with one of Newton's steps for the shape."""
    family = near.family_near(point)
    return _profiled(family, point, _in_both(family, point, rows), bool(near.slopes.any()))


def _in_shape(family: NuisanceFamily, point: Array, rows: CanonicalRows) -> Derivatives:
    linear = rows.z @ point + rows.offset
    with np.errstate(all="ignore"):  # a step that overflows is rejected by its deviance
        first, _, second = family.shape_derivatives(rows.y, linear, rows.weights)
        deviance = float(rows.weights @ family.deviance(rows.y, linear))
        return Derivatives(rows.weights.sum(), deviance, rows.weights @ first, second)


def _in_both(family: NuisanceFamily, point: Array, rows: CanonicalRows) -> Derivatives:
    """The shape comes after the point."""
    in_point = rows.derivatives(family, point)
    with np.errstate(all="ignore"):
        first, cross, second = family.shape_derivatives(rows.y, rows.z @ point + rows.offset, rows.weights)
        cross = (cross.T * rows.weights) @ rows.z
    return replace(
        in_point,
        descent=np.r_[in_point.descent, rows.weights @ first],
        curvature=np.block([[in_point.curvature, cross.T], [cross, second]]),
    )


def _profiled(family: NuisanceFamily, point: Array, both: Derivatives, is_inside: bool) -> Derivatives:
    """With the shape minimised out. Unless it `is_inside` its range, it stays at the edge."""
    size = len(point)
    cross = both.curvature[size:, :size]
    second = both.curvature[size:, size:]
    is_free = is_inside and bool(np.isfinite(both.curvature).all()) and np.linalg.eigvalsh(second)[0] > 0
    slopes = np.linalg.solve(second, cross) if is_free else np.zeros(cross.shape)
    descent = both.descent[:size] - both.descent[size:] @ slopes
    curvature = both.curvature[:size, :size] - cross.T @ slopes
    return Derivatives(both.weight, both.deviance, descent, curvature, Profile(family, point, slopes))


def _best_shape(family: NuisanceFamily, point: Array, over: Over) -> tuple[NuisanceFamily, bool]:
    """By Newton's method, with whether it is inside its range."""
    here: Derivatives = over(partial(_in_shape, family, point))
    if not (np.isfinite(here.deviance) and np.isfinite(here.curvature).all()):
        return family, True
    for _ in range(STEPS):
        values, axes = np.linalg.eigh(here.curvature)
        step = axes @ (here.descent @ axes / np.maximum(np.abs(values), 1e-300))
        trial = family.moved(step)
        if np.array_equal(trial.shape, family.shape):
            return family, not np.abs(step).max() > 1e-10
        if np.abs(step).max() < 1e-5:  # what is left after this step is its square
            return trial, True
        there = over(partial(_in_shape, trial, point))
        while not there.deviance <= here.deviance + 1e-12 * here.weight:
            step = step / 2
            trial = family.moved(step)
            there = over(partial(_in_shape, trial, point))
        family = trial
        here = there
    return family, True
