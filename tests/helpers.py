"""Simulated data, and slow, plain calculations to check the package against."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import patsy
from PIL import Image
from scipy.optimize import minimize

import fairstats as fs

ROOT = Path(__file__).parents[1]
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
        if np.min(constraint(result.x)) > -1e-9:
            found.append(result.fun)
    return min(found)


def make_celeba(folder, layout, n=3):
    """Red backgrounds around a grey square, darker on its left half, where a face would be."""
    pictures = folder / {"official": "Img/img_align_celeba", "kaggle": "img_align_celeba/img_align_celeba"}[layout]
    pictures.mkdir(parents=True)
    names = ["Attractive", "Male", *(f"Trait_{position}" for position in range(38))]
    values = np.random.default_rng(0).choice([-1, 1], (n, 40))
    files = [f"{row + 1:06}.jpg" for row in range(n)]
    for row, file in enumerate(files):
        image = np.full((218, 178, 3), (255, 0, 0), dtype=np.uint8)
        image[50:200, 16:89], image[50:200, 89:162] = 10 * (row % 10), 200
        Image.fromarray(image).save(pictures / file, quality=95)
    if layout == "kaggle":
        pd.DataFrame(values, pd.Index(files, name="image_id"), names).to_csv(folder / "list_attr_celeba.csv")
    else:
        lines = [f"{file} " + " ".join(f"{value:2}" for value in row) for file, row in zip(files, values, strict=True)]
        (folder / "Anno").mkdir()
        (folder / "Anno/list_attr_celeba.txt").write_bytes(
            "\r\n".join([str(n), " ".join(names) + " ", *lines]).encode()
        )
    return pictures, values


def fit_to(data, formula=MODEL["formula"], sensitive="sex + age", eps=0.05, **options):
    """The paper's model, unless `blind` says otherwise."""
    return fs.fair_ols(formula, data, sensitive=sensitive, eps=eps, method="exact", **{"blind": False, **options})


def text(result):
    summary = result.summary() if hasattr(result, "summary") else result
    return " ".join(str(summary).split())


def blocks(path, language):
    """A page's code blocks."""
    return re.findall(rf"^```{language}\n(.*?)^```", path.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def jackknife(fit, data, step=1e-4):
    """The covariance that nudging each firm's weight and refitting gives, with no algebra at all."""
    nudges = [data.w * step * (data.firm == firm) for firm in data.firm.unique()]
    influence = np.array([(fit(data.w + nudge).params - fit(data.w - nudge).params) / (2 * step) for nudge in nudges])
    return influence.T @ influence * len(nudges) / (len(nudges) - 1) * (len(data) - 1) / fit(data.w).df_resid


LENDING = {"sensitive": "group", "select": 0.7, "favourable": "low"}


def loan_book(n, seed=0):
    """`risk` is the true chance of `default`. `seen` is that outcome for the 70% of least risk, who were approved."""
    rng = np.random.default_rng(seed)
    is_b = rng.random(n) < 0.25
    data = pd.DataFrame(rng.normal(size=(n, 3)) + np.outer(is_b, [0.8, 0.1, 0]), columns=["x1", "x2", "x3"])
    data["group"] = np.where(is_b, "b", "a")
    data["risk"] = 1 / (1 + np.exp(2 - 0.7 * data.x1 - 0.7 * data.x2 - 0.5 * data.x3))
    data["default"] = (rng.random(n) < data.risk).astype(float)
    return data.assign(seen=data.default.where(data.risk.rank(pct=True) <= 0.7))
