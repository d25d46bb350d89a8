"""A group against its reference among people with like controls: a regression of the decision, and of the score.

Controls often settle some decisions outright, as a lowest credit score does. Their own coefficients are then infinite,
but the groups' are not. So the iteration stops when the deviance does, and ignores directions that have gone flat.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from fairstats.audit.reading.coding import OutcomeCoding
from fairstats.audit.reading.grouping import Grouping
from fairstats.audit.statistics.intervals import as_columns
from fairstats.core.arrays import Array, ratio, whitener
from fairstats.core.moments import Moments
from fairstats.data.columns import Column
from fairstats.data.sources import Chunk, merge_all
from fairstats.errors import ConvergenceError
from fairstats.families.binomial import Binomial
from fairstats.formula.model_data import TrainingData
from fairstats.inference.sandwich import ScoreSums
from fairstats.solvers.irls import UNRESTRICTED, Derivatives, Iteration

# A design in memory with no more cells than this is built once, and kept between passes.
HELD_CELLS = 30_000_000
# A tie that is split makes a decision a proportion.
LOGISTIC = Binomial(trials=True)


@dataclass(frozen=True, eq=False)
class _ControlledBlock:
    """Some rows of the two regressions.

    Attributes
    ----------
    design : the groups' indicators, then the controls, then the strata's indicators
    indicators : those of the groups again, without the reference's. They stay as they are if the design is whitened
    favoured, score : the two responses
    """

    design: Array
    indicators: Array
    favoured: Array
    score: Array
    weights: Array
    counts: Array
    clusters: Column | None

    def whitened(self, mean: Array, whitening: Array) -> _ControlledBlock:
        """With a design of ones and then uncorrelated columns."""
        design = np.c_[np.ones(len(self.design)), (self.design - mean) @ whitening]
        return replace(self, design=design, indicators=self.indicators.copy())  # a view would keep the old design alive


@dataclass(frozen=True, eq=False)
class _Estimand:
    """One adjusted figure for each group, as a function of one regression's coefficients.

    Attributes
    ----------
    bread : (groups, coefficients), its gradient times the inverse of that regression's information
    of_decision : whether the regression is the logistic one of the decision, or else the linear one of the score
    in_logs : whether the `value` is the figure's logarithm
    """

    value: Array
    bread: Array
    of_decision: bool = True
    in_logs: bool = False


@dataclass(frozen=True, eq=False, kw_only=True)
class ControlledRegression:
    """The regressions of the decision and of the score on one attribute's groups, the controls and any strata.

    `members` gives (rows, 1 + groups): who is in the reference and in each of so many `groups`. Other rows take no
    part. The functions that go to workers are closures over local names, because `self` holds the source of the rows.
    """

    data: TrainingData
    prediction: OutcomeCoding
    strata: Grouping | None
    members: Callable[[Chunk], Array]
    groups: int

    @property
    def _read(self) -> Callable[[Chunk], Iterator[_ControlledBlock]]:
        """A task for a worker."""
        read = self.data.read
        controls = self.data.design.predictors
        prediction = self.prediction
        strata = self.strata
        members = self.members

        def blocks(chunk: Chunk) -> Iterator[_ControlledBlock]:
            for block in read(chunk).blocks([controls]):
                rows = block.chunk.take(block.rows)
                in_group = members(rows)
                in_stratum = _stratum_indicators(strata, rows)
                score = prediction.numbers(rows)
                kept = in_group.any(axis=1) & in_stratum.any(axis=1) & ~np.isnan(score)
                if not kept.any():
                    continue
                design = np.hstack([in_group[kept, 1:], block.values[kept], in_stratum[kept, 1:]], dtype=float)
                # Without a decision everyone has even odds, and only the score's own regression says anything.
                favoured = prediction.favours(score) if prediction.decides else np.full(len(score), 0.5)
                yield _ControlledBlock(
                    design=design,
                    indicators=design[:, : in_group.shape[1] - 1],
                    favoured=favoured[kept].astype(float),
                    score=(score[kept] - prediction.centre) / prediction.unit,
                    weights=block.weights_or_ones[kept],
                    counts=np.ones(kept.sum()) if block.counts is None else block.counts[kept],
                    clusters=None if block.clusters is None else block.clusters[kept],
                )

        return blocks

    @cached_property
    def _moments(self) -> Moments | None:
        """Of the design. None if no row takes part."""
        read = self._read
        return self.data.source.reduce(lambda chunk: Moments.of((block.design, block.weights) for block in read(chunk)))

    @cached_property
    def _covariance(self) -> Array:
        """Of the design, with exact zeros for a constant column."""
        assert self._moments is not None
        varies = self._moments.sd > 0
        return self._moments.covariance * np.outer(varies, varies)

    @cached_property
    def _whitening(self) -> Array:
        """A map from the design to uncorrelated columns of variance 1."""
        return whitener(self._covariance)

    @cached_property
    def _group_contrasts(self) -> Array:
        """(groups, coefficients): from the coefficients of the whitened design to that of each group's indicator."""
        return np.c_[np.zeros(self.groups), self._whitening[: self.groups]]

    @property
    def _identified(self) -> Array:
        """Which groups the controls do not determine: those whose indicator is in no linear dependency."""
        projection = self._whitening @ (self._whitening.T @ self._covariance)
        return np.abs(np.diag(projection)[: self.groups] - 1) < 1e-6

    @cached_property
    def _sum_over_blocks(self) -> Callable[[Callable[[_ControlledBlock], Any]], Any]:
        """One pass, which adds up a function of each whitened block."""
        assert self._moments is not None
        read = self._read
        source = self.data.source
        mean = self._moments.mean
        whitening = self._whitening

        def blocks(chunk: Chunk) -> Iterator[_ControlledBlock]:
            return (block.whitened(mean, whitening) for block in read(chunk))

        def streamed(summarise: Callable[[_ControlledBlock], Any]) -> Any:
            return source.reduce(lambda chunk: merge_all(operator.add, map(summarise, blocks(chunk))))

        if not source.in_memory or self._moments.count * whitening.shape[1] > HELD_CELLS:
            return streamed
        kept = source.reduce(lambda chunk: list(blocks(chunk))) or []
        return lambda summarise: merge_all(operator.add, map(summarise, kept))

    def columns(self, alpha: float) -> dict[str, Array]:
        """For each group. NaN where the controls determine who is in it, or settle all of its decisions."""
        if self._moments is None:
            return {}
        weight = self._moments.weight
        coefficients, information = self._fit_logistic()
        slopes, margins = self._slopes_and_margins(coefficients, weight)
        estimands = self._estimands(coefficients, information, slopes, margins)
        standard_errors, df = self._standard_errors(estimands, coefficients, slopes, weight)

        identified = self._identified
        finite = self._has_finite_coefficient(information)
        critical_value = scipy.special.stdtrit(df, 1 - alpha / 2)
        table: dict[str, Array] = {}
        for name, estimand in estimands.items():
            exists = identified & finite if estimand.of_decision else identified
            value = np.where(exists, estimand.value, np.nan)
            margin = critical_value * standard_errors[name]
            interval = np.array([value, value - margin, value + margin])
            table |= as_columns(name, np.exp(interval) if estimand.in_logs else interval)
        t = ratio(np.abs(np.log(table["adjusted_odds_ratio"])), standard_errors["adjusted_odds_ratio"])
        return table | {"pooled_p_value": 2 * scipy.special.stdtr(df, -t)}

    def _fit_logistic(self) -> tuple[Array, Array]:
        """The coefficients, and the information there."""

        def derive(coefficients: Array) -> Derivatives:
            def sums(block: _ControlledBlock) -> Derivatives:
                return LOGISTIC.derivative_sums(
                    block.favoured, block.design @ coefficients, block.design, block.weights
                )

            return self._sum_over_blocks(sums)

        slopes = self._whitening.shape[1]
        iteration = Iteration(penalty=np.zeros((0, slopes)), derive=derive, when_flat=None)
        try:
            estimate = iteration.fit(np.zeros(1 + slopes), UNRESTRICTED)
        except ConvergenceError:
            problem = "The regression of the decisions on the controls did not settle. Use fewer controls."
            raise ConvergenceError(problem) from None
        assert estimate.curvature is not None
        return estimate.point, estimate.curvature

    def _slopes_and_margins(self, coefficients: Array, weight: float) -> tuple[Array, Array]:
        """From one pass, the least-squares coefficients of the score, and the predictive margins of the decision.

        The margins have a row for the reference and for each group: the mean rate if everyone were in it, and then the
        gradient of that. The design is orthonormal, so least squares needs only its products with the score.
        """
        contrasts = self._group_contrasts

        def sums(block: _ControlledBlock) -> Array:
            score_products = block.weights * block.score @ block.design
            rows = [np.r_[0.0, score_products]]  # padded, so that all the sums are one array
            as_reference = block.design - block.indicators @ contrasts
            for shift in (np.zeros(len(coefficients)), *contrasts):
                design = as_reference + shift
                p = scipy.special.expit(design @ coefficients)
                rows.append(np.r_[block.weights @ p, (block.weights * p * (1 - p)) @ design])
            return np.array(rows)

        means = self._sum_over_blocks(sums) / weight
        return means[0, 1:], means[1:]

    def _estimands(
        self, coefficients: Array, information: Array, slopes: Array, margins: Array
    ) -> dict[str, _Estimand]:
        """The four adjusted figures, linearised by the delta method."""
        contrasts = self._group_contrasts
        unit = self.prediction.unit
        inverse = np.asarray(np.linalg.pinv(information, 1e-14, hermitian=True))
        reference_rate = margins[0, 0]
        reference_gradient = margins[0, 1:]
        rates = margins[1:, 0]
        gradients = margins[1:, 1:]
        log_ratio_gradients = gradients / rates[:, None] - reference_gradient / reference_rate
        return {
            "adjusted_odds_ratio": _Estimand(contrasts @ coefficients, contrasts @ inverse, in_logs=True),
            "adjusted_impact_ratio": _Estimand(
                np.log(rates / reference_rate), log_ratio_gradients @ inverse, in_logs=True
            ),
            "marginal_effect": _Estimand(rates - reference_rate, (gradients - reference_gradient) @ inverse),
            "adjusted_mean_diff": _Estimand(contrasts @ slopes * unit, contrasts * unit, of_decision=False),
        }

    def _standard_errors(
        self, estimands: Mapping[str, _Estimand], coefficients: Array, slopes: Array, weight: float
    ) -> tuple[dict[str, Array], int]:
        """The sandwich's, for each estimand, and their degrees of freedom."""

        def score_sums(block: _ControlledBlock) -> ScoreSums:
            shares = block.weights / weight
            decision_residuals = (block.favoured - scipy.special.expit(block.design @ coefficients)) * shares
            score_residuals = (block.score - block.design @ slopes) * shares
            influences = []
            for estimand in estimands.values():
                residuals = decision_residuals if estimand.of_decision else score_residuals
                influences.append(block.design @ estimand.bread.T * residuals[:, None])
            return ScoreSums.of(np.hstack(influences), block.counts, [] if block.clusters is None else [block.clusters])

        meat = self._sum_over_blocks(score_sums).meat()
        rank = len(coefficients)
        # The diagonal alone, so that one estimate that is NaN does not spread to the others.
        errors = np.sqrt(meat.products.diagonal() * meat.factor(rank))
        return dict(zip(estimands, errors.reshape(-1, self.groups), strict=True)), meat.df(rank)

    def _has_finite_coefficient(self, information: Array) -> Array:
        """A group's is as good as infinite once its information is under a millionth of what it was at the start."""
        contrasts = self._group_contrasts
        eigenvalues, eigenvectors = np.linalg.eigh(information)
        variances = ((contrasts @ eigenvectors) ** 2 / np.maximum(eigenvalues, 1e-16)).sum(axis=1)
        return variances < 1e7 * (contrasts**2).sum(axis=1)


def _stratum_indicators(strata: Grouping | None, rows: Chunk) -> Array:
    """(rows, strata). Without strata, all rows are in one."""
    if strata is None:
        return np.ones((len(rows), 1))
    return strata.read(rows)[:, None] == np.arange(strata.size)
