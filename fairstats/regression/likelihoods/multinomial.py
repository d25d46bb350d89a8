"""A model of several classes. Each of its free scores has its own w, and every bound pools them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import cast

import numpy as np

from fairstats.core.arrays import Array
from fairstats.errors import InputError, SeparationError, advice, listing
from fairstats.families.multinomial import Multinomial
from fairstats.formula.model_data import Block
from fairstats.regression.likelihoods.glm import GLM, CanonicalRows
from fairstats.solvers.irls import Derivatives
from fairstats.solvers.quadratic import Estimate, Problem
from fairstats.solvers.restrictions import Quadratic, Restriction

MOST_COEFFICIENTS = 4_000


def places(free: int, size: int) -> Array:
    """For each entry of a point, its place if each score's (intercept, w) stood together."""
    grid = np.arange(free * size).reshape(free, size)
    return np.r_[grid[:, 0], grid[:, 1:].ravel()]


def _derivatives(family: Multinomial, point: Array, rows: CanonicalRows) -> Derivatives:
    contrasts, size = family.contrasts, rows.z.shape[1]
    free = len(contrasts)
    linear = rows.z @ (np.vstack([point[:free], point[free:].reshape(free, -1).T]) @ contrasts)
    slopes, chances = family.derivatives(rows.y, linear)
    curvature, spread, centred = (
        np.empty((free, size, free, size)),
        chances * rows.weights[:, None],
        chances @ contrasts.T,
    )
    for one in range(free):
        for other in range(one + 1):
            weights = spread @ (contrasts[one] * contrasts[other]) - rows.weights * centred[:, one] * centred[:, other]
            curvature[one, :, other] = curvature[other, :, one] = (rows.z.T * weights) @ rows.z
    descent, order = (contrasts @ (slopes.T * rows.weights)) @ rows.z, places(free, size)
    deviance = float(rows.weights @ family.deviance(rows.y, linear))
    return Derivatives(
        float(rows.weights.sum()),
        deviance,
        descent.ravel()[order],
        curvature.reshape(len(order), -1)[np.ix_(order, order)],
    )


class Classes(GLM):
    @property
    def _family(self) -> Multinomial:
        return cast(Multinomial, self.options.family)

    def _each(self, matrix: Array) -> Array:
        return np.kron(np.eye(self._family.classes - 1), matrix)

    @cached_property
    def single(self) -> Problem:
        """The problem of one score."""
        return self.canonical.problem(self.decomposition, self.covered_root)

    @cached_property
    def problem(self) -> Problem:
        if (size := len(self.single.q) * (self._family.classes - 1)) > MOST_COEFFICIENTS:
            raise InputError(
                f"The model would have {size:,} coefficients, past the limit of {MOST_COEFFICIENTS:,}. Merge classes "
                f"or levels."
            )
        return Problem(np.zeros(size), self._each(self.single.explained), self._each(self.single.total), 1.0, False)

    @cached_property
    def penalty(self) -> Array:
        return self._each(self.canonical.penalty)

    def restricted(self, restrictions: Sequence[Restriction]) -> Sequence[Restriction]:
        cones = cast(Sequence[Quadratic], restrictions)
        return [replace(each, explained=self._each(each.explained), total=self._each(each.total)) for each in cones]

    @cached_property
    def _first_intercept(self) -> Array:
        """This pass also checks that every class has rows enough."""
        size, outcome, needed = self._family.classes, self.data.design.outcome, len(self.single.q) + 2

        def tally(block: Block) -> Array:
            return np.array(
                [np.bincount(block.values[:, -1].astype(int), each, size) for each in (block.weights, block.counts)]
            )

        weights, counts = self.data.reduce(lambda blocks: sum(map(tally, blocks), np.zeros((2, size))))
        if not self.penalty.any() and (
            rare := [
                f"{label} ({count:.0f})"
                for label, count in zip(outcome.levels or (), counts, strict=True)
                if count < needed
            ]
        ):
            raise InputError(
                f"Each class of {outcome.name!r} needs {needed} rows, one more than its coefficients, and these have "
                f"fewer: {listing(rare)}. ",
                advice("Merge them, or pass a ridge, such as {}.", ridge=1),
            )
        return np.asarray(self._family.contrasts @ np.log(weights))

    def likelihood(self) -> Callable[[Array], Derivatives]:
        over, family = self._over(), self._family
        return lambda point: over(partial(_derivatives, family, point))

    @cached_property
    def _separating(self) -> list[str] | None:
        return None

    def _check_overlap(self, flat: Array | None = None) -> None:
        if flat is not None and not self.penalty.any():
            contrasts, outcome = self._family.contrasts, self.data.design.outcome
            by_class = contrasts.T @ flat[len(contrasts) :].reshape(len(contrasts), -1)
            at = int(np.linalg.norm(by_class, axis=1).argmax())
            raise SeparationError(
                f"Separation: {self.heaviest(by_class[at])} settles, on some rows, whether {outcome.name} is "
                f"{(outcome.levels or ())[at]!r}, so coefficients grow without end. ",
                advice("Pass a ridge, such as {}, or merge the rare level or class.", ridge=1),
            )

    def dilution(self, estimates: Sequence[Estimate]) -> list[list[str]]:
        return [[] for _ in estimates]
