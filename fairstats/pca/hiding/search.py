"""The search for the scores that keep the most variance within a limit on recovery.

A probe's AUC need not fall steadily with the penalty or the noise. So every candidate is probed, and the result is the
best of those that passed.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import scipy

from fairstats.core.arrays import Array, ratio
from fairstats.core.moments import Moments, cod, cod_on_first
from fairstats.errors import InfeasibleError, advice, listing
from fairstats.groups.sizes import BOUNDED_ROWS
from fairstats.pca.auditing.probes import MOST_GROUPS, probe
from fairstats.pca.fit import Projection
from fairstats.pca.hiding.bound import RecoveryRecord
from fairstats.pca.hiding.projection import PenalisedProjection, group_contrasts
from fairstats.pca.hiding.sample import RecoverySample, SampledRows
from fairstats.pca.hiding.transport import (
    TransportPredictor,
    TransportStep,
    fit_transport,
    levels_of_attributes,
    transported,
    without_small_groups,
)
from fairstats.pca.model import PCAEstimator

WEIGHTS = (1.0, 10.0, 100.0, 1e3, 1e4)
# The noise's standard deviations, as multiples of a typical score's.
NOISES = (0.0, 0.1, 0.2, 0.4, 0.8, 1.6)
STEPS = 100
# So many steps would learn a small group's rows by heart, and distort the space between them. So each row is drawn
# again, with fresh noise, until there are this many. Without noise that cannot help, and the steps are fewer.
DRAWS = 50_000
STEPS_WITHOUT_NOISE = 30
BISECTIONS = 3
# The search ends once a candidate is within the limit by less than this.
NEAR_ENOUGH = 0.005


@dataclass(frozen=True)
class Recovered:
    """An attribute's easiest group to tell from the rest, with the better probe's AUC and its standard error."""

    group: object
    auc: float
    error: float


@dataclass(frozen=True, eq=False)
class HidingCandidate:
    """The `setting` that made some scores, the `share` of the variance that they keep, and what the probes found."""

    setting: float
    share: float
    attributes: Sequence[Recovered]
    loadings: Array | None = None

    @property
    def auc(self) -> float:
        return max(attribute.auc for attribute in self.attributes)


@dataclass(frozen=True, eq=False)
class RecoverySearch:
    """`on_candidate` is called after each is probed."""

    estimator: PCAEstimator
    d: int
    limit: float
    blind: bool
    seed: int
    on_candidate: Callable[[], object]
    tried: list[HidingCandidate] = field(default_factory=list)

    @cached_property
    def paper(self) -> Projection:
        """Kose and Shen's, at their default penalty."""
        return self.estimator.projection(self.estimator.covariances.decorrelated(self.d, beta=1.0, raw=False))

    @cached_property
    def sample(self) -> RecoverySample:
        return RecoverySample.of(self.estimator, self.paper.predictor, self.seed)

    @cached_property
    def covariance(self) -> Array:
        """Of all rows, on the sample's basis."""
        return np.asarray(self.sample.basis.T @ self.estimator.covariances.columns @ self.sample.basis)

    @property
    def total_variance(self) -> float:
        return float(np.trace(self.estimator.covariances.columns))

    def run(self) -> tuple[Projection, RecoveryRecord]:
        plain = self._projected(0.0, np.eye(len(self.covariance))[:, : self.d])
        paper = self._moved(0.0, self.sample.judging.paper)
        if plain.auc <= self.limit:
            best = plain
            projection = self._projection(plain)
            method = "plain PCA, which meets the limit"
        elif self.blind:
            self.tried.append(plain)
            best = self._least(self._at_weight, WEIGHTS, lambda low, high: np.sqrt(low * high))
            projection = self._projection(best)
            method = f"penalised projection, with a weight of {best.setting:.3g}"
        elif paper.auc <= self.limit:
            best = paper
            projection = self.paper
            method = "Kose and Shen's, which meets the limit"
        else:
            self.tried.append(paper)
            best, projection, method = self._by_transport()
        return projection, self._record(best, plain, paper, method)

    def _least(
        self,
        candidate_at: Callable[[float], HidingCandidate],
        ladder: Sequence[float],
        between: Callable[[float, float], float],
    ) -> HidingCandidate:
        """Climb the `ladder` of settings until one meets the limit, and then close in on the limit from both sides."""
        failing = None
        for setting in ladder:
            passing = candidate_at(setting)
            if passing.auc <= self.limit:
                return passing if failing is None else self._bisected(candidate_at, failing, passing, between)
            failing = setting
        raise self._out_of_reach()

    def _bisected(
        self,
        candidate_at: Callable[[float], HidingCandidate],
        failing: float,
        passing: HidingCandidate,
        between: Callable[[float, float], float],
    ) -> HidingCandidate:
        best = passing
        for _ in range(BISECTIONS):
            setting = between(failing, passing.setting)
            if best.auc > self.limit - NEAR_ENOUGH or setting in (failing, passing.setting):
                break
            candidate = candidate_at(setting)
            if candidate.auc > self.limit:
                failing = setting
            else:
                passing = candidate
                best = max(best, candidate, key=lambda one: one.share)
        return best

    # Probing

    def _probed(self, scores: Array) -> list[Recovered]:
        """For the judging rows' scores."""
        rows = self.sample.judging
        by_attribute = []
        for codes, attribute in zip(rows.groups.T, self.sample.attributes, strict=True):
            attempts = [
                probe(scores, codes, rows.weights, categorical=True, trees=trees, seed=self.seed)
                for trees in (True, False)
            ]
            best = max(attempts, key=lambda attempt: attempt.score)
            easiest = best.scores.argmax()
            group = attribute.labels[best.groups[easiest]]
            by_attribute.append(Recovered(group, best.score, float(best.errors[easiest])))
        self.on_candidate()
        return by_attribute

    # Blind: the penalised projection

    @cached_property
    def _penalised(self) -> PenalisedProjection:
        rows = self.sample.fitting
        contrasts = group_contrasts(list(rows.groups.T), rows.weights)
        return PenalisedProjection.of(rows.columns, contrasts, self.covariance, self.d, self.seed)

    def _at_weight(self, weight: float) -> HidingCandidate:
        """It starts from the candidate with the nearest lower weight, if there is one besides plain PCA."""
        lighter = [candidate for candidate in self.tried if 0 < candidate.setting < weight]
        start = max(lighter, key=lambda one: one.setting).loadings if lighter else self._penalised.uncorrelated_start()
        assert start is not None
        self.tried.append(self._projected(weight, self._penalised.solve(weight, start)))
        return self.tried[-1]

    def _projected(self, weight: float, loadings: Array) -> HidingCandidate:
        share = np.trace(loadings.T @ self.covariance @ loadings) / self.total_variance
        return HidingCandidate(weight, float(share), self._probed(self.sample.judging.columns @ loadings), loadings)

    def _projection(self, candidate: HidingCandidate) -> Projection:
        loadings = self.sample.basis @ np.asarray(candidate.loadings)
        return self.estimator.projection(self.estimator.covariances.describe(loadings))

    # Reading the attributes: transport

    def _by_transport(self) -> tuple[HidingCandidate, Projection, str]:
        """With the least noise that will do. If none is needed, with the fewest steps."""
        best = self._least(self._at_noise, NOISES, lambda low, high: (low + high) / 2)
        noise = best.setting
        n_steps = STEPS
        if noise == 0:
            best = self._bisected(
                lambda count: self._transported(count, 0.0, int(count)),
                0,
                replace(best, setting=STEPS_WITHOUT_NOISE),
                lambda low, high: round(np.sqrt(max(low, 0.5) * high)),
            )
            n_steps = int(best.setting)
        method = f"transport in {n_steps} steps, after noise of {noise:.2g} standard deviations"
        return best, self._transport_projection(noise, n_steps), method

    def _at_noise(self, noise: float) -> HidingCandidate:
        return self._transported(noise, noise, STEPS if noise else STEPS_WITHOUT_NOISE)

    def _noise(self, size: float) -> Array:
        return np.full(self.d, size * np.sqrt(self.paper.variance.mean()))

    def _with_noise(self, rows: SampledRows, size: float, draw: int) -> Array:
        return np.asarray(
            rows.paper + self._noise(size) * np.random.default_rng([self.seed, draw]).normal(size=rows.paper.shape)
        )

    def _steps(self, rows: SampledRows, noise: float, n_steps: int) -> tuple[TransportStep, ...]:
        n_levels = levels_of_attributes(self.estimator.data.design)
        values = without_small_groups(rows.values, n_levels)
        draws = np.tile(np.arange(len(rows)), -(-DRAWS // len(rows)) if noise else 1)
        drawn = replace(rows, columns=np.empty((len(rows), 0)), values=values)[draws]
        weights = drawn.weights if np.ptp(drawn.weights) else None
        return fit_transport(self._with_noise(drawn, noise, 0), drawn.values, n_levels, weights, n_steps, self.seed)

    def _transported(self, setting: float, noise: float, n_steps: int) -> HidingCandidate:
        judging = self.sample.judging
        steps = self._steps(self.sample.fitting, noise, n_steps)
        self.tried.append(self._moved(setting, transported(steps, self._with_noise(judging, noise, 1), judging.values)))
        return self.tried[-1]

    def _moved(self, setting: float, scores: Array) -> HidingCandidate:
        """For scores that are no projection of the columns. They keep the variance that they can predict."""
        _, explained = self._regression(self.sample.judging, scores)
        return HidingCandidate(setting, float(explained.sum() / self.total_variance), self._probed(scores))

    def _regression(self, rows: SampledRows, scores: Array) -> tuple[Array, Array]:
        """Of the columns on the scores: the slopes (columns, scores), and the variance that each score adds in turn.

        That is scaled from the variance of these rows to that of all rows.
        """
        covariance = np.atleast_2d(
            np.cov(np.hstack([scores, rows.columns]), rowvar=False, aweights=rows.weights, ddof=0)
        )
        root = np.linalg.cholesky(covariance[: self.d, : self.d])
        whitened = scipy.linalg.solve_triangular(root, covariance[: self.d, self.d :], lower=True)
        slopes = scipy.linalg.solve_triangular(root.T, whitened).T
        to_all_rows = np.trace(self.covariance) / np.trace(covariance[self.d :, self.d :])
        return slopes, (whitened**2).sum(axis=1) * to_all_rows

    def _transport_projection(self, noise: float, n_steps: int) -> Projection:
        """The maps are learnt again from all of the sample, which can only steady them."""
        rows = self.sample.rows
        steps = self._steps(rows, noise, n_steps)
        predictor = TransportPredictor(
            **vars(self.paper.predictor), noise=self._noise(noise), seed=self.seed, steps=steps
        )

        scores = transported(steps, self._with_noise(rows, noise, 1), rows.values)
        slopes, explained = self._regression(rows, scores)
        loadings = self.sample.basis @ slopes
        n_sensitive = rows.sensitive.shape[1]
        moments = Moments.of([(np.hstack([rows.sensitive, scores]), rows.weights)])
        assert moments is not None
        covariance = moments.covariance[:n_sensitive, n_sensitive:]
        sensitive_sd, score_sd = np.split(moments.sd, [n_sensitive])
        return Projection(
            predictor=predictor,
            loadings=loadings if self.estimator.span is None else self.estimator.span @ loadings,
            variance=explained,
            correlations=ratio(covariance, np.outer(sensitive_sd, score_sd), 0.0),
            cod=cod(score_sd**2 @ cod_on_first(moments.rough_root(), n_sensitive), score_sd @ score_sd),
            penalty=float(((self.estimator.covariances.count * covariance) ** 2).sum()),
        )

    # What is said of it

    @property
    def notes(self) -> list[str]:
        """What to warn of."""
        if not self.sample.too_small:
            return []
        return [
            f"The limit on recovery does not cover {listing(self.sample.too_small, 12)}. It covers an attribute's "
            f"{MOST_GROUPS} commonest groups, if they have {BOUNDED_ROWS} rows."
        ]

    def _record(
        self, best: HidingCandidate, plain: HidingCandidate, paper: HidingCandidate, method: str
    ) -> RecoveryRecord:
        rows = []
        for attribute, achieved, unbounded in zip(
            self.sample.attributes, best.attributes, plain.attributes, strict=True
        ):
            margin = -scipy.special.ndtri(0.025) * achieved.error
            interval = (achieved.auc - margin, min(achieved.auc + margin, 1.0))
            rows.append(
                (attribute.name, achieved.group, self.limit, achieved.auc, *map(float, interval), unbounded.auc)
            )
        return RecoveryRecord(
            rows=tuple(rows),
            method=method,
            tried=np.array(sorted((candidate.auc, candidate.share) for candidate in self.tried or [best])),
            plain=np.array([plain.auc, plain.share]),
            paper=np.array([paper.auc, paper.share]),
        )

    def _out_of_reach(self) -> InfeasibleError:
        nearest = min(self.tried, key=lambda candidate: candidate.auc)
        pairs = zip(self.sample.attributes, nearest.attributes, strict=True)
        names = listing(attribute.name for attribute, recovered in pairs if recovered.auc > self.limit)
        remedies = ["Raise the limit, or ask for fewer components" if self.d > 1 else "Raise the limit"]
        if self.blind:
            remedies.append(advice(". Scores that read the attributes can hide more: pass {}", blind=False))
        return InfeasibleError(
            f"No scores were found from which {names} can be recovered at an AUC of at most {self.limit:g}. The best "
            f"that was reached is {nearest.auc:.3f}, with {nearest.share:.1%} of the variance. ",
            *remedies,
            ".",
        )
