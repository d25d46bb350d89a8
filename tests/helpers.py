"""Simulated data, and slow, plain calculations to check the package against."""

import numpy as np
import pandas as pd
import patsy
from scipy.optimize import minimize

WAGE = "wage ~ education + occupation + sector + union"
MODEL = {"formula": "y ~ x1 + x2 + x3 + job", "sensitive": "sex + age"}


def people(n=400, seed=0):
    """Predictors and outcomes that both depend on sex and age, with noise that is not constant."""
    rng = np.random.default_rng(seed)
    male, age = rng.random(n) < 0.45, rng.normal(40, 10, n)
    x1, x2, x3 = 0.8 * male + rng.normal(size=n), 0.04 * age + rng.normal(size=n), rng.normal(size=n)
    job = rng.choice(["clerk", "nurse", "smith"], n)
    signal = 0.7 * x1 + 0.5 * (x2 - 1.6) - 0.6 * x3 + 0.5 * (job == "smith") + 0.8 * male + 0.02 * (age - 40) - 0.8
    hours = rng.uniform(0.5, 2, n)
    return pd.DataFrame(
        {
            "y": signal + rng.normal(size=n) * (0.7 + 0.5 * np.abs(x3)),
            "x1": x1,
            "x2": x2,
            "x3": x3,
            "job": job,
            "sex": np.where(male, "m", "f"),
            "age": age,
            "hired": rng.random(n) < 1 / (1 + np.exp(-signal)),
            "claims": rng.poisson(hours * np.exp(0.4 * signal)),
            "hours": hours,
            "w": rng.uniform(0.3, 3, n),
            "firm": rng.integers(40, size=n),
        }
    )


def columns(text, data):
    return np.asarray(patsy.dmatrix(text, data))[:, 1:]


def residual(values, on, weights=None):
    on = np.column_stack([np.ones(len(values)), on])
    roots = np.ones(len(on)) if weights is None else np.sqrt(np.asarray(weights))
    values = np.asarray(values, dtype=float)
    return values - on @ np.linalg.lstsq(on * roots[:, None], (values.T * roots).T, rcond=None)[0]


def r_squared(values, on, weights=None, given=None):
    """The R² of `values` on the columns `on`, or the partial R² given another column."""
    base = np.empty((len(values), 0)) if given is None else np.asarray(given, dtype=float)
    values = np.asarray(values) - np.mean(values)
    full, reduced = residual(values, np.column_stack([base, on]), weights), residual(values, base, weights)
    return np.average((reduced - full) ** 2, weights=weights) / np.average(reduced**2, weights=weights)


def closed_form(y, s, x, eps):
    """The fitted values of the optimum without a ridge: the OLS fits on S and on U, each rescaled."""
    y = np.asarray(y, dtype=float)
    unfair, fair = y - y.mean() - residual(y, s), y - y.mean() - residual(y, residual(x, s))
    a, b = unfair.std(), fair.std()
    if a**2 <= eps * (a**2 + b**2):
        return y.mean() + unfair + fair
    t = np.sqrt(eps) * a + np.sqrt(1 - eps) * b
    return y.mean() + unfair * t * np.sqrt(eps) / a + fair * t * np.sqrt(1 - eps) / b


def best_of_many_starts(objective, constraint, size, starts=12):
    """The least objective that SLSQP finds with constraint >= 0."""
    rng, found = np.random.default_rng(0), []
    for _ in range(starts):
        result = minimize(
            objective,
            0.3 * rng.normal(size=size),
            method="SLSQP",
            constraints={"type": "ineq", "fun": constraint},
            options={"ftol": 1e-14, "maxiter": 400},
        )
        if constraint(result.x) > -1e-9:
            found.append(result.fun)
    return min(found)
