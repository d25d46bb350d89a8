"""Can a sensitive attribute be recovered from a reduction's scores? Cross-validated attempts to do it.

If the scores say nothing of a group, the AUC of any fixed rule has the variance of Mann and Whitney's statistic. In
cross-validation each pair of rows meets twice, since each helps to fit the rule that scores the other. That can double
the variance, so the tests here take it as doubled.
"""

from __future__ import annotations

import warnings
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy

from fairstats.audit.statistics.ranking import Ranking
from fairstats.core.arrays import Array, ratio
from fairstats.errors import require

FOLDS = 5
MAX_ROWS = 20_000
# A probe succeeds when it passes this, and chance would give as much less often than ALPHA.
SUCCESS = {"AUC": 0.6, "R2": 0.05}
ALPHA = 0.05
# Rarer groups cannot be spread over the folds. Each group costs its own trees, so only the commonest are tried.
MIN_GROUP = 2 * FOLDS
MOST_GROUPS = 20
# Large trees find the fine pattern that discrete columns leave. On few rows they also fit noise, and miss what is
# faint. So under so many rows, small trees that learn slowly are tried as well.
FEW_ROWS = 5_000
LARGE_TREES = {"max_iter": 100, "learning_rate": 0.1, "max_leaf_nodes": 31}
SMALL_TREES = {"max_iter": 50, "learning_rate": 0.08, "max_leaf_nodes": 4}


@dataclass(frozen=True, eq=False)
class Probe:
    """What one learner made of a target, on rows that it had not seen.

    Attributes
    ----------
    groups : the codes of those that were tried. Of two, only the second is, and a number has one entry of 0
    scores : for each of those, the AUC against the rest; or the R²
    errors : the standard error that each would have by chance alone. For a number, that of a correlation
    z : each one's distance from chance, in those errors
    left_out : how many groups were too rare to try
    learners : how many it is the best of
    """

    metric: str
    groups: Array = field(default_factory=lambda: np.zeros(1, dtype=int))
    scores: Array = field(default_factory=lambda: np.full(1, np.nan))
    errors: Array = field(default_factory=lambda: np.full(1, np.nan))
    z: Array = field(default_factory=lambda: np.full(1, np.nan))
    left_out: int = 0
    learners: int = 1

    @property
    def score(self) -> float:
        """The best among the groups."""
        return float(self.scores.max())

    @property
    def chance(self) -> float:
        """The median of `score` if the scores say nothing. The best of several groups is above 0.5 by luck."""
        if self.metric == "R2" or np.isnan(self.score):
            return 0.0 if self.metric == "R2" else 0.5
        levels = np.linspace(0.5, 1, 501)
        all_below = scipy.special.ndtr((levels[:, None] - 0.5) / self.errors).prod(axis=1)
        return float(np.interp(0.5, all_below, levels))

    def p_values(self, attempts: int) -> Array:
        """Of each group, allowing by Bonferroni's rule for the others, and for so many `attempts` in all."""
        return np.minimum(scipy.special.ndtr(-self.z) * len(self.z) * self.learners * attempts, 1.0)

    def succeeds(self, attempts: int) -> bool:
        return bool(((self.scores >= SUCCESS[self.metric]) & (self.p_values(attempts) < ALPHA)).any())


def probe(scores: Array, target: Array, weights: Array, *, categorical: bool, trees: bool, seed: int) -> Probe:
    """The `target` is NaN where it is not known."""
    selection = require("sklearn.model_selection", "sklearn", "Probing a reduction")
    metric = "AUC" if categorical else "R2"
    is_tried = ~np.isnan(target)
    leaf_size = min(int(is_tried.sum()) // 20, 20)
    left_out = 0
    if categorical:
        groups, counts = np.unique(target[is_tried], return_counts=True)
        common = np.argsort(-counts, kind="stable")[: min(MOST_GROUPS, (counts >= MIN_GROUP).sum())]
        is_tried = np.isin(target, groups[common])
        left_out = len(groups) - len(common)
        leaf_size = min([leaf_size, *counts[common] // 2])  # so that the smallest group can have a leaf to itself

    scores = scores[is_tried]
    target = target[is_tried]
    if len(target) < 2 * MIN_GROUP or np.ptp(target) == 0:
        return Probe(metric, left_out=left_out)
    weights = weights[is_tried] / weights[is_tried].mean()

    splitter = selection.StratifiedKFold if categorical else selection.KFold
    folds = list(splitter(FOLDS, shuffle=True, random_state=seed).split(scores, target))
    tests = [test for _, test in folds]

    def attempt(model: Any, inputs: Array) -> Probe:
        held_out = [_held_out(model, inputs, target, weights, categorical, train, test) for train, test in folds]
        if categorical:
            return _by_auc(held_out, target, weights, tests, left_out)
        return _by_r_squared(held_out, target, weights, tests)

    if not trees:
        return attempt(_linear_model(categorical), ratio(scores - scores.mean(axis=0), scores.std(axis=0), 0.0))
    sizes = [LARGE_TREES, SMALL_TREES] if len(target) < FEW_ROWS else [LARGE_TREES]
    attempts = [attempt(_boosted_trees(categorical, size, leaf_size, seed), scores) for size in sizes]
    return replace(max(attempts, key=lambda one: one.score), learners=len(sizes))


def _boosted_trees(categorical: bool, size: dict[str, float], leaf_size: int, seed: int) -> Any:
    from sklearn import ensemble

    booster = ensemble.HistGradientBoostingClassifier if categorical else ensemble.HistGradientBoostingRegressor
    return booster(
        min_samples_leaf=max(leaf_size, 2), l2_regularization=1.0, early_stopping=False, random_state=seed, **size
    )


def _linear_model(categorical: bool) -> Any:
    from sklearn import linear_model

    return linear_model.LogisticRegression(max_iter=500) if categorical else linear_model.Ridge()


def _held_out(
    model: Any, scores: Array, target: Array, weights: Array, categorical: bool, train: Array, test: Array
) -> Array:
    """Fit to the `train` rows. For the `test` rows, give each group's probability, or the prediction."""
    from sklearn import exceptions

    labels = target[train].astype(int) if categorical else target[train]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", exceptions.ConvergenceWarning)  # a probe is judged on held-out rows alone
        model.fit(scores[train], labels, sample_weight=weights[train] if np.ptp(weights) else None)
    return np.asarray(model.predict_proba(scores[test]) if categorical else model.predict(scores[test]))


def _effective_size(weights: Array) -> float:
    return float(weights.sum() ** 2 / (weights @ weights))


def _by_auc(held_out: list[Array], target: Array, weights: Array, tests: list[Array], left_out: int) -> Probe:
    groups = np.unique(target)
    tried = [1] if len(groups) == 2 else range(len(groups))
    aucs = []
    errors = []
    for position in tried:
        is_member = target == groups[position]
        by_fold = [
            Ranking.of(chances[:, position], is_member[test], weights[test]).auc
            for chances, test in zip(held_out, tests, strict=True)
        ]
        aucs.append(np.mean(by_fold))
        variance = (1 / _effective_size(weights[is_member]) + 1 / _effective_size(weights[~is_member])) / 12
        errors.append(np.sqrt(2 * variance))
    z = (np.array(aucs) - 0.5) / errors
    return Probe("AUC", groups[list(tried)].astype(int), np.array(aucs), np.array(errors), z, left_out)


def _by_r_squared(held_out: list[Array], target: Array, weights: Array, tests: list[Array]) -> Probe:
    """The test is of the correlation, since fitting noise puts the R² itself below 0."""
    r_squared = []
    correlations = []
    for predicted, test in zip(held_out, tests, strict=True):
        covariance = np.cov(predicted, target[test], aweights=weights[test], ddof=0)
        squared_error = np.average((predicted - target[test]) ** 2, weights=weights[test])
        r_squared.append(1 - ratio(squared_error, covariance[1, 1], 1.0))
        correlations.append(ratio(covariance[0, 1], np.sqrt(covariance.diagonal().prod()), 0.0))
    errors = np.sqrt([2 / _effective_size(weights)])
    return Probe("R2", scores=np.array([np.mean(r_squared)]), errors=errors, z=np.mean(correlations) / errors)
