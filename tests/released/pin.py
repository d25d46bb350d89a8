"""Record what a release does, for later releases to be held to: python tests/released/pin.py COMMIT.

Run it with that commit's fairstats installed. It writes a new folder, and refuses to touch one that exists.
The calls here carry the changelog's upgrade steps, so that they still ask for the models that were pinned.
"""

import contextlib
import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import fairstats as fs

sys.path.insert(0, str(Path(__file__).parents[1]))
from helpers import ROOT, blocks, people

HERE = Path(__file__).parent
BOTH = {"sensitive": "sex + age", "eps": 0.02, "blind": False}
DECIDES = {"sensitive": "sex", "eps": None, "select": 0.4, "favourable": "high", "signs": "free"}
CUTOFF, BANDS, SCORES = 1, (0, 1, 9), {"clerk": 1.0, "nurse": 2.5, "smith": 2}


def squash(x):
    return x / (1 + abs(x))


def ols(predictors="x1 + x2 + x3 + job", **options):
    return lambda rows: fs.fair_ols(f"y ~ {predictors}", rows, **BOTH | options)


def glm(formula, **options):
    return lambda rows: fs.fair_glm(formula, rows, **BOTH | options)


def pca(**options):
    usual = {"sensitive": "sex", "formula": "x1 + x2 + x3 + job", "d": 2, "blind": False}
    return lambda rows: fs.fair_pca(rows, **usual | options)


def cox(**options):
    return lambda rows: fs.fair_cox("Surv(time, hours > 0.8) ~ x1 + x3 + job", rows, **BOTH | options)


def boost(formula, **options):
    usual = {"sensitive": "sex", "params": {"num_leaves": 4, "learning_rate": 0.3}, "progress": False}
    return lambda rows: fs.fair_boost(formula, rows, **usual | options)


def mean_of_smiths(predictions, rows, weights):
    return np.average(predictions, weights=weights * (rows["job"] == "smith"))


MODELS = {
    "linear": ols(),
    "blind": ols(blind=True, ridge=3, method="sdp"),
    "odds": ols(criterion="equalized_odds", weights="w", cluster="firm", eps=0.005),
    "zero": ols(eps=0, method="exact"),
    "confidence": ols(eps=0.1, confidence=0.8),
    "aliased": ols("x1 + I(2 * x1) + x3 + job:hired + x3:sex"),
    "arrays": lambda rows: ols(weights=rows.w.mask(rows.index < 2), cluster=rows.firm.to_numpy())(rows),
    "splines": ols(
        "bs(x1, df=4) + cr(x2, df=3, constraints='center') + cc(hours, df=3, constraints='center') + standardize(w)"
        " + te(cr(x3, df=3), bs(firm, degree=1, knots=[20]), constraints='center') + center(claims)",
        sensitive="sex + bs(age, df=3)",
    ),
    "contrasts": ols(
        "C(job, Sum) * x1 + C(firm % 4, Poly) + C(hired, Treatment(True)) + C(np.minimum(claims, 2), Helmert)",
        sensitive="C(sex, levels=['m', 'f']) + I(age >= 40)",
    ),
    "constants": ols("I(claims > CUTOFF) + pd.cut(w, BANDS) + I(job.map(SCORES) * x3) + np.log(hours)"),
    "trusted": ols("squash(x1) + x3"),
    "binomial": glm("hired ~ x1 + x3 + job"),
    "binomial-blind": glm("I(y > 0) ~ x1 + x2 + x3", blind=True, offset="hours", cluster="firm", ridge=2),
    "poisson": glm("claims ~ x1 + x3 + job", family="poisson", exposure="hours"),
    "rff": ols(kernel=fs.Kernel("rff", n_components=12)),
    "rff-predictors": glm("hired ~ x1 + x3", kernel=fs.Kernel("rff", "predictors", 0.3, 10, seed=4), blind=True),
    "nystroem": ols(kernel=fs.Kernel("nystroem", n_components=12)),
    "nystroem-predictors": ols(kernel=fs.Kernel("nystroem", "predictors", n_components=12)),
    "pca": pca(beta=np.inf, scale=True, sensitive="sex + age"),
    "pca-raw": pca(coding="raw", weights="w"),
    "pca-eps": pca(eps=0.01),
    "pca-blind": pca(blind=True),
    "pca-minimax": pca(method="minimax"),
    "pca-kernel": pca(kernel=fs.Kernel(n_components=12)),
    # From format 2 on.
    "decision": ols(**DECIDES | {"sensitive": "sex + age", "eps": 0.02}),
    "impact-ratio": glm(
        "hired ~ x1 + x2 + x3 + job",
        **DECIDES | {"bounds": fs.ImpactRatio(0.9), "signs": {"x1": "+", "x3": "+"}, "blind": True, "confidence": 0},
    ),
    "rate-gap": glm(
        "hired ~ x1 + x3",
        **DECIDES | {"bounds": fs.RateGap(0.1), "select": None, "threshold": 0.5, "favourable": "low", "confidence": 0},
    ),
    "mean-gap": ols(sensitive="sex", eps=None, bounds=fs.MeanGap(0.2), reference={"sex": "m"}, signs={"x2": "-"}),
    "custom": ols(eps=None, bounds=fs.CustomBound(0.2, mean_of_smiths, columns=["job"]), signs="free"),
    "each-attribute": ols("x1 + x2 + x3", eps={"sex": 0.01, "age": 0.002}, legitimate="job"),
    "individual": ols(criterion="individual", sensitive="sex"),
    "unknown": lambda rows: ols(blind=True, missing="keep")(rows.assign(sex=rows.sex.mask(rows.index % 6 == 0))),
    "probabilities": ols(
        sensitive=fs.Probabilities("group", {"f": "chance"}), eps=None, bounds=fs.MeanGap(0.2), blind=True, signs="free"
    ),
    "absorbed": ols("x1 + x3 | job + C(firm % 5)", cluster="claims + visits"),
    "r-terms": ols("poly(x1, 2) + ns(x2, df=2) + scale(x3) + factor(job)", counts="copies"),
    "neutral-cells": glm("hired ~ x1 + x3 + x3:sex", sensitive="sex + job"),
    "probit": glm("hired ~ x1 + x3", family="probit"),
    "cloglog": glm("hired ~ x1 + x3", family="cloglog"),
    "trials": glm("cbind(claims, copies) ~ x1 + x3"),
    "gamma": glm("time ~ x1 + x3", family="gamma"),
    "tweedie": glm("I(claims * w) ~ x1 + x3", family="tweedie"),
    "negative-binomial": glm("visits ~ x1 + x3 + job", family="negative_binomial", exposure="hours"),
    "ordinal": glm("grade ~ x1 + x3 + job", family="ordinal"),
    "multinomial": glm("C(grade) ~ x1 + x3", family="multinomial"),
    "cox": cox(),
    "boosted": boost(
        "hired ~ x1 + x2 + x3 + job", bounds=fs.ImpactRatio(0.8), select=0.4, favourable="high", signs={"x1": "+"}
    ),
    "boosted-aware": boost("claims ~ x1 + x3", family="poisson", exposure="hours", blind=False),
}

# What a saved result still has. What its methods give for new rows is recorded too.
ATTRIBUTES = [
    "nobs", "dropped", "cod", "correlations", "eps", "bound", "binding", "marginal_cod", "rsquared", "rsquared_adj",
    "df_resid", "mse", "params", "params_decorrelated", "bse", "deviance", "null_deviance", "llf", "beta", "loadings",
    "explained_variance", "explained_variance_ratio", "reconstruction_error", "cutoff", "auc", "thresholds",
    "effects", "baseline", "rounds",
]  # fmt: skip


def read_rows(folder):
    """The training rows, and new ones."""
    rows = pd.read_csv(folder / "rows.csv")
    return rows[:240], rows[240:]


def predictions(result, new):
    """What a model of a response says of new rows, and of its bounds."""
    decides = result.cutoff is not None
    unordered = isinstance(result, fs.ClassResults) and not hasattr(result, "thresholds")
    favourable = None if decides else result.classes[-1] if unordered else "high"
    audit = result.audit(new, intersections=False, favourable=favourable)
    found = {"predict": result.predict(new), "audit": audit.groups, "comparison": audit.comparison}
    found["bounds"] = result.bounds.select_dtypes(["number", "bool"])
    if decides:
        found["decide"] = result.decide(new).astype(float)
    if isinstance(result, fs.CoxResults):
        found["survival"] = result.survival(new, times=[0.5, 2])
    with contextlib.suppress(fs.InputError):  # a blind model has none, nor has a file of format 1
        if not (neutral := result.predict(new, neutral=True)).equals(found["predict"]):
            found["neutral"] = neutral
    return found


def figures(result, new):
    """Each of a result's figures as a table, under the name of the attribute or method that gives it."""
    found = {}
    for name in ATTRIBUTES:
        try:
            if (value := getattr(result, name)) is not None:
                found[name] = value
        except (AttributeError, fs.InputError):  # another kind of result has it, or a kernel rules it out
            continue
    if isinstance(result, fs.PCAResults):
        found["transform"] = result.transform(new)
    else:
        found |= predictions(result, new)
    tables = {
        name: pd.DataFrame(value if isinstance(value, pd.Series | pd.DataFrame | np.ndarray) else [value])
        for name, value in found.items()
    }
    return {
        name: {
            "index": list(map(str, table.index)),
            "columns": list(map(str, table.columns)),
            "values": table.to_numpy(dtype=float).tolist(),
        }
        for name, table in tables.items()
    }


def manual_examples(root):
    """The Python on each page of the manual."""
    pages = [root / "README.md", *sorted(root.glob("docs/pages/*.md"))]
    examples = {page.name: "\n".join(blocks(page, "python")) for page in pages if page.name != "development.md"}
    return {page: code for page, code in examples.items() if code}


def table_columns(rows, new):
    """The columns of the tables that no saved file holds."""
    model = {"formula": "y ~ x1 + x3", "data": rows, "sensitive": "sex", "eps": [0.1, 1], "blind": False}
    logistic = model | {"formula": "hired ~ x1 + x3", "family": "binomial"}
    path, cv = fs.fair_path(test=new, **model), fs.fair_cv(**model)
    audit, reduction = MODELS["binomial"](rows).audit(favourable="high"), MODELS["pca"](rows).audit()
    tables = {
        "path.table": path.table,
        "path.audit": path.audit(favourable="high"),
        "logistic path.table": fs.fair_path(**logistic).table,
        "cv.table": cv.table,
        "cv.folds": cv.folds,
        "logistic cv.table": fs.fair_cv(**logistic).table,
        "reduction audit.attributes": reduction.attributes,
        "reduction audit.groups": reduction.groups,
    }
    for name in ("groups", "attributes", "cutoffs", "comparison", "sensitivity"):
        tables[f"audit.{name}"] = getattr(audit, name)
    return {name: list(table.columns) for name, table in tables.items()}


def pin(folder):
    folder.mkdir()
    rows, rng = people(270, seed=7), np.random.default_rng(7)
    rows = rows.assign(
        grade=np.digitize(rows.y, [-0.5, 1]),
        time=np.ceil(10 * rng.exponential(np.exp(-0.4 * rows.y))) / 10,
        visits=rng.poisson(rows.hours * rng.gamma(2, np.exp(0.4 * rows.y))),
        copies=rng.integers(1, 4, 270),
        chance=0.6 * (rows.sex == "f") + rng.uniform(0, 0.4, 270),
    ).round(6)
    rows.loc[[5, 250], "x1"] = np.nan
    rows.to_csv(folder / "rows.csv", index=False)
    rows, new = read_rows(folder)
    warnings.simplefilter("ignore", fs.FairstatsWarning)
    for name, fit in MODELS.items():
        result = fit(rows)
        result.save(folder / f"{name}.fairstats")
        (folder / f"{name}.json").write_text(json.dumps(figures(result, new)) + "\n")
    (folder / "columns.json").write_text(json.dumps(table_columns(rows, new)) + "\n")
    (folder / "manual.json").write_text(json.dumps(manual_examples(ROOT), indent=0) + "\n")


if __name__ == "__main__":
    pin(HERE / sys.argv[1])
