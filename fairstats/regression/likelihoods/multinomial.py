"""A model of several classes. Each of its free scores has its own w, and every bound pools them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import cast

import numpy as np

from fairstats.core.arrays import Array
from fairstats.errors import InputError, SeparationError, advice, listing
from fairstats.families.multinomial import Multinomial
from fairstats.formula.model_data import Block
from fairstats.regression.likelihoods.glm import GLM, CanonicalRows, Derive
from fairstats.solvers.irls import Derivatives
from fairstats.solvers.quadratic import Estimate
from fairstats.solvers.restrictions import Quadratic, Restriction, VarianceRatio

MOST_COEFFICIENTS = 4_000


def places(scores: int, size: int) -> Array:
    """The solver has all intercepts first. This is each entry's place if each score's (intercept, w) stood together."""
    grid = np.arange(scores * size).reshape(scores, size)
    return np.r_[grid[:, 0], grid[:, 1:].ravel()]


class MultinomialGLM(GLM):
    @property
    def contrasts(self) -> Array:
        """They take the free scores to the classes'."""
        return cast(Multinomial, self.family).contrasts

    def _for_each_score(self, matrix: Array) -> Array:
        return np.kron(np.eye(len(self.contrasts)), matrix)

    @cached_property
    def penalty(self) -> Array:
        size = len(self.coordinates.canonical.q) * len(self.contrasts)
        if size > MOST_COEFFICIENTS:
            raise InputError(
                f"The model would have {size:,} coefficients, past the limit of {MOST_COEFFICIENTS:,}. Merge classes "
                f"or levels."
            )
        return self._for_each_score(self.coordinates.canonical.penalty)

    def _on_whole_w(self, restrictions: Sequence[Restriction]) -> Sequence[Restriction]:
        """Its only bounds are on CoDs."""
        pooled = []
        for cone in cast(Sequence[Quadratic], restrictions):
            ratio = VarianceRatio(self._for_each_score(cone.ratio.explained), self._for_each_score(cone.ratio.total))
            pooled.append(replace(cone, ratio=ratio))
        return pooled

    @cached_property
    def _first_intercept(self) -> Array:
        """This pass also checks that every class has rows enough."""
        classes = self.contrasts.shape[1]
        outcome = self.coordinates.data.design.outcome
        needed = len(self.coordinates.canonical.q) + 2

        def tally(block: Block) -> Array:
            y = block.values[:, -1].astype(int)
            return np.array([np.bincount(y, block.weights, classes), np.bincount(y, block.counts, classes)])

        weights, counts = self.coordinates.data.reduce(lambda blocks: sum(map(tally, blocks), np.zeros((2, classes))))
        sizes = zip(outcome.levels or (), counts, strict=True)
        rare = [f"{label} ({count:.0f})" for label, count in sizes if count < needed]
        if not self.penalty.any() and rare:
            raise InputError(
                f"Each class of {outcome.name!r} needs {needed} rows, one more than its coefficients, and these have "
                f"fewer: {listing(rare)}. ",
                advice("Merge them, or pass a ridge, such as {}.", ridge=1),
            )
        return np.asarray(self.contrasts @ np.log(weights))

    def deriver(self) -> Derive:
        over = self._over()
        family = cast(Multinomial, self.family)
        return lambda point: over(partial(_derivatives, family, point))

    @cached_property
    def _separating(self) -> list[str] | None:
        return None

    def _check_overlap(self, flat: Array | None = None) -> None:
        if flat is None or self.penalty.any():
            return
        scores = len(self.contrasts)
        outcome = self.coordinates.data.design.outcome
        by_class = self.contrasts.T @ flat[scores:].reshape(scores, -1)
        settled = int(np.linalg.norm(by_class, axis=1).argmax())
        raise SeparationError(
            f"Separation: {self._heaviest(by_class[settled])} settles, on some rows, whether {outcome.name} is "
            f"{(outcome.levels or ())[settled]!r}, so coefficients grow without end. ",
            advice("Pass a ridge, such as {}, or merge the rare level or class.", ridge=1),
        )

    def outputs(self, estimate: Estimate) -> Array:
        return estimate.point @ self.contrasts

    def live_shares(self, estimates: Sequence[Estimate]) -> Array:
        """They are not worked out for several scores."""
        return np.ones(len(estimates))


def _derivatives(family: Multinomial, point: Array, rows: CanonicalRows) -> Derivatives:
    """Minus a row's second derivatives in the classes' scores are diag(p) - pp', for its chances p."""
    contrasts = family.contrasts
    scores = len(contrasts)
    size = rows.z.shape[1]
    by_score = np.vstack([point[:scores], point[scores:].reshape(scores, -1).T])
    linear = rows.z @ (by_score @ contrasts)
    slopes, chances = family.derivatives(rows.y, linear)

    weighted_chances = chances * rows.weights[:, None]
    mean_contrasts = chances @ contrasts.T
    curvature = np.empty((scores, size, scores, size))
    for i in range(scores):
        for j in range(i + 1):
            information = weighted_chances @ (contrasts[i] * contrasts[j])
            information -= rows.weights * mean_contrasts[:, i] * mean_contrasts[:, j]
            curvature[i, :, j] = curvature[j, :, i] = (rows.z.T * information) @ rows.z
    descent = (contrasts @ (slopes.T * rows.weights)) @ rows.z

    order = places(scores, size)
    return Derivatives(
        weight=float(rows.weights.sum()),
        deviance=float(rows.weights @ family.deviance(rows.y, linear)),
        descent=descent.ravel()[order],
        curvature=curvature.reshape(len(order), -1)[np.ix_(order, order)],
    )
