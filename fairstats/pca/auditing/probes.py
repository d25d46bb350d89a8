"""Can a sensitive attribute be recovered from a reduction's scores? Cross-validated attempts to do it."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairstats.core.arrays import Array
from fairstats.errors import require

FOLDS = 5
MAX_ROWS = 20_000
# A probe succeeds when it passes this and beats chance by two standard errors.
SUCCESS = {"AUC": 0.6, "R2": 0.05}
CHANCE = {"AUC": 0.5, "R2": 0.0}
# Rarer groups cannot be spread over the folds. Each group costs its own trees, so only the commonest are tried.
MIN_GROUP = 2 * FOLDS
MOST_GROUPS = 20
TREES = {"max_iter": 60, "max_leaf_nodes": 15, "learning_rate": 0.15, "l2_regularization": 1.0}


@dataclass(frozen=True)
class Probe:
    """The mean `score` over the folds, its standard `error`, and how many groups were `left_out` as too rare."""

    metric: str
    score: float = np.nan
    error: float = np.nan
    left_out: int = 0

    @property
    def succeeds(self) -> bool:
        return self.score >= SUCCESS[self.metric] and self.score - 2 * self.error > CHANCE[self.metric]


def probe(scores: Array, target: Array, categorical: bool, trees: bool, seed: int) -> Probe:
    """For groups, the AUC of the one that is easiest to tell from the rest. For a number, the R²."""
    selection = require("sklearn.model_selection", "sklearn", "Auditing a reduction")

    is_known = ~np.isnan(target)
    scores = scores[is_known]
    target = target[is_known]
    leaf_size = min(len(target) // 20, 20)
    left_out = 0
    if categorical:
        groups, counts = np.unique(target, return_counts=True)
        n_common = min(MOST_GROUPS, (counts >= MIN_GROUP).sum())
        common = np.argsort(-counts, kind="stable")[:n_common]
        is_in_common_group = np.isin(target, groups[common])
        scores = scores[is_in_common_group]
        target = target[is_in_common_group].astype(int)
        left_out = len(groups) - len(common)
        leaf_size = min([leaf_size, *counts[common] // 2])  # so that the smallest group can have a leaf to itself

    metric = "AUC" if categorical else "R2"
    if len(target) < 2 * MIN_GROUP or np.ptp(target) == 0:
        return Probe(metric, left_out=left_out)

    model = _boosted_trees(categorical, leaf_size, seed) if trees else _linear_model(categorical)
    splitter = selection.StratifiedKFold if categorical else selection.KFold
    folds = splitter(FOLDS, shuffle=True, random_state=seed).split(scores, target)
    by_fold = np.array([_held_out_metrics(model, scores, target, categorical, train, test) for train, test in folds])
    easiest = by_fold[:, by_fold.mean(axis=0).argmax()]
    return Probe(metric, float(easiest.mean()), float(easiest.std(ddof=1) / np.sqrt(FOLDS)), left_out)


def _boosted_trees(categorical: bool, leaf_size: int, seed: int) -> Any:
    from sklearn import ensemble

    booster = ensemble.HistGradientBoostingClassifier if categorical else ensemble.HistGradientBoostingRegressor
    return booster(min_samples_leaf=max(leaf_size, 2), early_stopping=False, random_state=seed, **TREES)


def _linear_model(categorical: bool) -> Any:
    from sklearn import linear_model, pipeline, preprocessing

    regression = linear_model.LogisticRegression(max_iter=500) if categorical else linear_model.Ridge()
    return pipeline.make_pipeline(preprocessing.StandardScaler(), regression)


def _held_out_metrics(
    model: Any, scores: Array, target: Array, categorical: bool, train: Array, test: Array
) -> list[float]:
    """Fit to the `train` rows. On the `test` rows, give each group's AUC against the rest, or the one R²."""
    from sklearn import exceptions, metrics

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", exceptions.ConvergenceWarning)  # a probe is judged on held-out rows alone
        model.fit(scores[train], target[train])
    if not categorical:
        return [metrics.r2_score(target[test], model.predict(scores[test]))]
    probabilities = model.predict_proba(scores[test])
    return [
        metrics.roc_auc_score(target[test] == group, probability)
        for group, probability in zip(model.classes_, probabilities.T, strict=True)
    ]
