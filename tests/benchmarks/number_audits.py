"""Do the intervals of KS distances, percentiles' gaps and curves cover? `simulations.py` runs it."""

import numpy as np
import pandas as pd
from scipy import stats

import fairstats as fs

RUNS = 500
GRID = np.linspace(-6, 6, 24_001)
# Each case's options to `sample`, and then to the audit.
CASES = {
    "Identical groups": ({"shift": 0}, {}),
    "A shift of half an SD": ({}, {}),
    "The same, 300 rows": ({"rows": 300}, {}),
    "Skewed, with unequal spreads": ({"spread": 1.3, "skewed": True}, {}),
    "Weights that depend on the score": ({"selected": True}, {"weights": "weight"}),
    "Four rows for each person": ({"clusters": 500, "shared": 0.7, "nested": True}, {"cluster": "cluster"}),
    "40 branches with both groups": ({"clusters": 40, "shared": 0.2}, {"cluster": "cluster"}),
    "The same, identical groups": ({"clusters": 40, "shared": 0.2, "shift": 0}, {"cluster": "cluster"}),
}


def true_curve(age):
    return ((age - 45) / 20) ** 2 + 0.3 * np.sin(age / 6)


def sample(seed, rows=2000, shift=0.5, spread=1.0, skewed=False, selected=False, clusters=1, shared=0.0, nested=False):
    """`score` differs by group alone and `cost` by age alone. A share of their noise is `shared` within clusters."""
    rng = np.random.default_rng(seed)
    rows = 2 * rows if selected else rows
    cluster = np.arange(rows) % clusters
    owner = cluster if nested else np.arange(rows)  # nested attributes are the cluster's own
    in_group = (rng.random(rows) < 0.3)[owner]
    age = rng.uniform(20, 70, rows)[owner]
    noise = np.sqrt(shared) * rng.normal(size=clusters)[cluster] + np.sqrt(1 - shared) * rng.normal(size=rows)
    score = np.where(in_group, shift + spread * noise, noise)
    cost = true_curve(age) + (np.exp(noise / 2) - np.exp(1 / 8) if skewed else noise) * age / 45
    data = pd.DataFrame({"group": in_group, "age": age, "cluster": cluster, "cost": cost})
    data["score"] = np.exp(score) if skewed else score
    data["outcome"] = cost / 2 + rng.normal(size=rows) / 2
    chance = np.where(noise > 0, 0.75, 0.25) if selected else 1.0
    return data.assign(weight=1 / chance)[rng.random(rows) < chance]


def true_gaps(shift=0.5, spread=1.0, skewed=False, **_):
    scale = np.exp if skewed else float
    truth = {"ks": np.abs(stats.norm.cdf(GRID, shift, spread) - stats.norm.cdf(GRID)).max()}
    for percent in (10, 50, 90):
        z = stats.norm.ppf(percent / 100)
        truth[f"q{percent}_diff"] = scale(shift + spread * z) - scale(z)
    return truth


def number_audits():
    """95% intervals. A curve's coverage is the mean over its points."""
    for case, (design, options) in CASES.items():
        truth = true_gaps(**design)
        covered = []
        for seed in range(RUNS):
            data = sample(seed, **design)
            by_group = fs.fair_audit(data, prediction="score", sensitive="group", reference={"group": False}, **options)
            row = by_group.groups.loc["group", True]
            covers = {name: row[f"{name}_low"] <= value <= row[f"{name}_high"] for name, value in truth.items()}
            curve = fs.fair_audit(data, prediction="cost", outcome="outcome", sensitive="age", **options).curve()
            mean = true_curve(curve.index.to_series())
            for name, values in {"prediction": mean, "error": mean / 2}.items():
                covers[name] = values.between(curve[f"{name}_low"], curve[f"{name}_high"]).mean()
            covered.append(covers)
        shown = ", ".join(f"{name} {share:.1%}" for name, share in pd.DataFrame(covered).mean().items())
        print(f"{case}: {shown}", flush=True)
