"""A group against its reference among people with like controls: a regression of the decision, and of the score.

Controls often settle some decisions outright, as a lowest credit score does. Their own coefficients are then infinite,
but the groups' are not. So the iteration stops when the deviance does, and ignores directions that have gone flat.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from fairstats.audit.adjusting.strata import with_ends
from fairstats.audit.reading.grouping import Grouping
from fairstats.audit.reading.scales import OutcomeCoding
from fairstats.core.arrays import Array, ratio, whitener
from fairstats.core.moments import Moments
from fairstats.data.columns import Column
from fairstats.data.sources import Chunk, merge_all
from fairstats.errors import ConvergenceError
from fairstats.families.binomial import Binomial
from fairstats.formula.model_data import TrainingData
from fairstats.inference.sandwich import ScoreSums
from fairstats.solvers.irls import UNRESTRICTED, Derivatives, Iteration

HELD_CELLS = 30_000_000
# A tie that is split makes a decision a proportion.
LOGISTIC = Binomial(trials=True)


@dataclass(frozen=True, eq=False)
class _Rows:
    """`z` is the groups' indicators, without the reference's, and then the controls. `y` is (decision, score)."""

    z: Array
    y: Array
    weights: Array
    counts: Array
    clusters: Column | None


@dataclass(frozen=True, eq=False, kw_only=True)
class Adjustment:
    """`members` gives (rows, 1 + groups): who is in the reference and in each group. Other rows take no part."""

    data: TrainingData
    scale: OutcomeCoding
    strata: Grouping | None
    members: Callable[[Chunk], Array]
    size: int

    @property
    def _read(self) -> Callable[[Chunk], Iterator[_Rows]]:
        """A task for a worker."""
        read, terms, scale, strata, members = (
            self.data.read,
            self.data.design.predictors,
            self.scale,
            self.strata,
            self.members,
        )

        def blocks(chunk: Chunk) -> Iterator[_Rows]:
            for block in read(chunk).blocks([terms]):
                rows = block.chunk.take(block.rows)
                groups, score = members(rows), scale.numbers(rows)
                inside = (
                    np.ones((len(rows), 1)) if strata is None else strata.read(rows)[:, None] == np.arange(strata.size)
                )
                if (kept := groups.any(axis=1) & inside.any(axis=1) & ~np.isnan(score)).any():
                    z = np.hstack([groups[kept, 1:], block.values[kept], inside[kept, 1:]], dtype=float)
                    # Without a decision everyone has even odds, and only the score's own regression says anything.
                    favoured = scale.favours(score) if scale.decides else np.full(len(score), 0.5)
                    y = np.c_[favoured, (score - scale.centre) / scale.unit][kept]
                    counts = np.ones(kept.sum()) if block.counts is None else block.counts[kept]
                    yield _Rows(z, y, block.weights_or_ones[kept], counts, block.clusters and block.clusters[kept])

        return blocks

    @cached_property
    def _moments(self) -> Moments | None:
        read = self._read
        return self.data.source.reduce(lambda chunk: Moments.of((rows.z, rows.weights) for rows in read(chunk)))

    @cached_property
    def _basis(self) -> tuple[Array, Array]:
        """A map to uncorrelated columns of variance 1, and which groups the controls do not determine."""
        assert self._moments is not None
        covariance = self._moments.covariance * np.outer(self._moments.sd > 0, self._moments.sd > 0)
        white = whitener(covariance)
        return white, np.abs(np.diag(white @ (white.T @ covariance))[: self.size] - 1) < 1e-6

    @cached_property
    def _over(self) -> Callable[..., Any]:
        """Reduces the rows, whose z gains a first column of ones and is whitened. `groups` keeps the indicators."""
        assert self._moments is not None
        read, source, mean, white, size = self._read, self.data.source, self._moments.mean, self._basis[0], self.size

        def blocks(chunk: Chunk) -> Iterator[tuple[_Rows, Array]]:
            for rows in read(chunk):
                yield replace(rows, z=np.c_[np.ones(len(rows.z)), (rows.z - mean) @ white]), rows.z[:, :size].copy()

        if source.in_memory and self._moments.count * white.shape[1] <= HELD_CELLS:
            held = source.reduce(lambda chunk: list(blocks(chunk))) or []
            return lambda each, merge=operator.add: merge_all(merge, (each(*block) for block in held))
        return lambda each, merge=operator.add: source.reduce(
            lambda chunk: merge_all(merge, (each(*block) for block in blocks(chunk))), merge
        )

    def _logistic(self) -> tuple[Array, Array]:
        """The coefficients, and the information there."""

        def derive(point: Array) -> Derivatives:
            def sums(rows: _Rows, groups: Array) -> Derivatives:
                return LOGISTIC.derivative_sums(rows.y[:, 0], rows.z @ point, rows.z, rows.weights)

            return self._over(sums)

        slopes = self._basis[0].shape[1]
        iteration = Iteration(penalty=np.zeros((0, slopes)), derive=derive, when_flat=None)
        try:
            estimate = iteration.fit(np.zeros(1 + slopes), UNRESTRICTED)
        except ConvergenceError:
            problem = "The regression of the decisions on the controls did not settle. Use fewer controls."
            raise ConvergenceError(problem) from None
        assert estimate.curvature is not None
        return estimate.point, estimate.curvature

    def columns(self, alpha: float) -> dict[str, Array]:
        """For each group. NaN where the controls determine who is in it, or settle all of its decisions."""
        if self._moments is None:
            return {}
        (white, determined), (point, information), total = self._basis, self._logistic(), self._moments.weight
        to_groups = np.c_[np.zeros(self.size), white[: self.size]]
        logits, inverse = to_groups @ point, _inverse(information)

        def sums(rows: _Rows, groups: Array) -> Array:
            """Least squares of the score, then each group's mean rate and its gradient if everyone were in it."""
            z, found = rows.z - groups @ to_groups, [np.r_[0.0, rows.weights * rows.y[:, 1] @ rows.z]]
            for shift in (0 * point, *to_groups):
                p = scipy.special.expit((z + shift) @ point)
                found.append(np.r_[rows.weights @ p, (rows.weights * p * (1 - p)) @ (z + shift)])
            return np.array(found)

        linear, reference, *others = self._over(sums) / total
        others, slopes = np.array(others), linear[1:]
        estimates = {
            "adjusted_odds_ratio": (logits, to_groups @ inverse, 0),
            "adjusted_impact_ratio": (
                np.log(others[:, 0] / reference[0]),
                (others[:, 1:] / others[:, :1] - reference[1:] / reference[0]) @ inverse,
                0,
            ),
            "marginal_effect": (others[:, 0] - reference[0], (others - reference)[:, 1:] @ inverse, 0),
            "adjusted_mean_diff": (to_groups @ slopes * self.scale.unit, to_groups * self.scale.unit, 1),
        }

        def influence(rows: _Rows) -> Array:
            residuals = (rows.y - np.c_[scipy.special.expit(rows.z @ point), rows.z @ slopes]) * (rows.weights / total)[
                :, None
            ]
            return np.hstack([rows.z @ bread.T * residuals[:, [at]] for _, bread, at in estimates.values()])

        errors, df = self._errors(influence, len(point))
        # A group's coefficient is as good as infinite once its information is under a millionth of what it was at the
        # start.
        flat = np.linalg.eigh(information)
        finite = ((to_groups @ flat[1]) ** 2 / np.maximum(flat[0], 1e-16)).sum(axis=1) < 1e7 * (to_groups**2).sum(
            axis=1
        )
        table = dict[str, Array]()
        for (name, (value, _, at)), se in zip(estimates.items(), errors.reshape(-1, self.size), strict=True):
            half, value = (
                scipy.special.stdtrit(df, 1 - alpha / 2) * se,
                np.where(determined & (finite | bool(at)), value, np.nan),
            )
            ends = np.array([value, value - half, value + half])
            table |= dict(zip(with_ends(name), np.exp(ends) if name.endswith("ratio") else ends, strict=True))
        z = ratio(np.abs(np.log(table["adjusted_odds_ratio"])), errors[: self.size])
        return table | {"pooled_p_value": 2 * scipy.special.stdtr(df, -z)}

    def _errors(self, influence: Callable[[_Rows], Array], rank: int) -> tuple[Array, int]:
        def score_sums(rows: _Rows, groups: Array) -> ScoreSums:
            return ScoreSums.of(influence(rows), rows.counts, [] if rows.clusters is None else [rows.clusters])

        meat = self._over(score_sums).meat()
        # The diagonal alone, so that one estimate that is NaN does not spread to the others.
        return np.sqrt(meat.products.diagonal() * meat.factor(rank)), meat.df(rank)


def _inverse(information: Array) -> Array:
    return np.asarray(np.linalg.pinv(information, 1e-14, hermitian=True))
