"""Can a sensitive attribute be recovered from a reduction's scores? Cross-validated attempts to do it."""

import warnings
from dataclasses import dataclass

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
    from sklearn import ensemble, exceptions, linear_model, metrics, pipeline, preprocessing

    scores, target = scores[~np.isnan(target)], target[~np.isnan(target)]
    left_out, leaf = 0, min(len(target) // 20, 20)
    if categorical:
        groups, counts = np.unique(target, return_counts=True)
        common = groups[np.argsort(-counts, kind="stable")[: min(MOST_GROUPS, (counts >= MIN_GROUP).sum())]]
        scores, target = scores[np.isin(target, common)], target[np.isin(target, common)].astype(int)
        left_out, leaf = len(groups) - len(common), min([leaf, *counts[np.isin(groups, common)] // 2])
    metric = "AUC" if categorical else "R2"
    if len(target) < 2 * MIN_GROUP or np.ptp(target) == 0:
        return Probe(metric, left_out=left_out)
    if trees:
        booster = ensemble.HistGradientBoostingClassifier if categorical else ensemble.HistGradientBoostingRegressor
        model = booster(min_samples_leaf=max(leaf, 2), early_stopping=False, random_state=seed, **TREES)
    else:
        linear = linear_model.LogisticRegression(max_iter=500) if categorical else linear_model.Ridge()
        model = pipeline.make_pipeline(preprocessing.StandardScaler(), linear)
    splitter = (selection.StratifiedKFold if categorical else selection.KFold)(FOLDS, shuffle=True, random_state=seed)
    results = []
    for train, test in splitter.split(scores, target):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", exceptions.ConvergenceWarning)  # a probe is judged on held-out rows alone
            model.fit(scores[train], target[train])
        if categorical:
            chances = zip(model.classes_, model.predict_proba(scores[test]).T, strict=True)
            results.append([metrics.roc_auc_score(target[test] == group, chance) for group, chance in chances])
        else:
            results.append([metrics.r2_score(target[test], model.predict(scores[test]))])
    easiest = np.array(results)[:, np.mean(results, axis=0).argmax()]
    return Probe(metric, float(easiest.mean()), float(easiest.std(ddof=1) / np.sqrt(FOLDS)), left_out)
