"""Simulated people with a response for each family, and each family's loss, written out from its textbook form."""

import numpy as np
import pandas as pd
from scipy import special, stats

import fairstats as fs

RIGHT = "x1 + x2 + k"
RESPONSES = {
    "gamma": "amount", "tweedie": "total", "negative_binomial": "visits", "probit": "event", "cloglog": "event",
    "binomial": "cbind(won, lost)", "ordinal": "grade", "multinomial": "choice", "cox": "Surv(time, died)",
}  # fmt: skip


def people(n, seed=0):
    rng = np.random.default_rng(seed)
    s, k = rng.random(n) < 0.4, rng.integers(3, size=n)
    x1, x2 = rng.normal(size=n) + 0.7 * s, rng.normal(size=n)
    score = 0.4 * x1 - 0.3 * x2 + 0.2 * k + 0.5 * s - 0.3
    mean, trials = np.exp(score), rng.integers(1, 9, n)
    won, life, end = rng.binomial(trials, special.expit(score)), rng.exponential(1 / mean), rng.exponential(2, n)
    utility = np.c_[0 * score, score, 0.5 * x2 - 0.4 * s] + rng.gumbel(size=(n, 3))
    grade = pd.Categorical.from_codes(np.digitize(score + rng.logistic(size=n), [-1, 0.2, 1.5]), list("DCBA"), True)
    return pd.DataFrame({
        "s": np.where(s, "b", "a"), "x1": x1, "x2": x2, "k": np.array(list("pqr"))[k], "amount": rng.gamma(3, mean / 3),
        "total": rng.gamma(rng.poisson(np.sqrt(mean)), np.sqrt(mean)), "visits": rng.poisson(rng.gamma(2, mean)),
        "event": 1 * (score + rng.normal(size=n) > 0), "won": won, "lost": trials - won, "grade": grade,
        "choice": np.array(["bus", "car", "foot"])[utility.argmax(axis=1)], "died": 1 * (life < end),
        "time": np.ceil(20 * np.minimum(life, end)), "firm": rng.integers(max(n // 5, 1), size=n),
        "w": rng.uniform(0.5, 2, n), "repeats": rng.integers(1, 4, n), "years": rng.uniform(0.2, 2, n),
    })  # fmt: skip


def fit(family, data, right=RIGHT, **options):
    """The model that reads the attribute, unless `blind` says otherwise."""
    formula, options = f"{RESPONSES[family]} ~ {right}", {"sensitive": "s", "blind": False, **options}
    return (
        fs.fair_cox(formula, data, **options)
        if family == "cox"
        else fs.fair_glm(formula, data, family=family, **options)
    )


def efron(data, score):
    total = 0.0
    for time in np.unique(data["time"][data["died"] == 1]):
        dead = ((data["time"] == time) & (data["died"] == 1)).to_numpy()
        risk, tied = np.exp(score[data["time"].to_numpy() >= time]).sum(), np.exp(score[dead]).sum()
        total += score[dead].sum() - np.log(risk - np.arange(dead.sum()) / dead.sum() * tied).sum()
    return total


def log_likelihood(family, data, score, own=()):
    """Up to a constant. `score` is (rows, outputs), and `own` are log alpha, or the thresholds."""
    eta = score[:, 0]
    if family == "cox":
        return efron(data, eta)
    if family == "multinomial":
        return special.log_softmax(np.c_[0 * eta, score], axis=1)[
            np.arange(len(data)), pd.factorize(data["choice"], sort=True)[0]
        ].sum()
    if family == "ordinal":
        cuts, level = np.r_[-np.inf, np.sort(own), np.inf], data["grade"].cat.codes.to_numpy()
        return np.log(special.expit(cuts[level + 1] - eta) - special.expit(cuts[level] - eta)).sum()
    if family == "negative_binomial":
        size = np.exp(-own[0])
        return stats.nbinom.logpmf(data["visits"], size, size / (size + np.exp(eta))).sum()
    if family == "binomial":
        return stats.binom.logpmf(data["won"], data["won"] + data["lost"], special.expit(eta)).sum()
    if family == "gamma":
        return -(data["amount"] * np.exp(-eta) + eta).sum()
    if family == "tweedie":
        return -2 * (data["total"] * np.exp(-eta / 2) + np.exp(eta / 2)).sum()
    chance = special.ndtr(eta) if family == "probit" else -np.expm1(-np.exp(eta))
    return stats.bernoulli.logpmf(data["event"], np.clip(chance, 1e-300, 1 - 1e-16)).sum()
