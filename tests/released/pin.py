"""Record what a release does, for later releases to be held to: python tests/released/pin.py COMMIT.

Run it with that commit's fairstats installed. It writes a new folder, and refuses to touch one that exists.
"""

import argparse
import dataclasses
import inspect
import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import fairstats as fs
import fairstats.sklearn
from fairstats.cli.parser import make_parser
from fairstats.core.solve import Certificate

HERE = Path(__file__).parent
BOTH = {"sensitive": "sex + age", "eps": 0.02}
CUTOFF, BANDS, SCORES = 1, (0, 1, 9), {"clerk": 1.0, "nurse": 2.5, "smith": 2}


def squash(x):
    return x / (1 + abs(x))


def ols(predictors="x1 + x2 + x3 + job", **options):
    return lambda rows: fs.fair_ols(f"y ~ {predictors}", rows, **BOTH | options)


def glm(formula, **options):
    return lambda rows: fs.fair_glm(formula, rows, **BOTH | options)


def pca(**options):
    return lambda rows: fs.fair_pca(rows, **{"sensitive": "sex", "formula": "x1 + x2 + x3 + job", "d": 2} | options)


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
}

# What a saved result still has. `predict`, `transform` and `audit` are recorded too.
ATTRIBUTES = [
    "nobs", "dropped", "cod", "correlations", "eps", "bound", "binding", "marginal_cod", "rsquared", "rsquared_adj",
    "df_resid", "mse", "params", "params_decorrelated", "bse", "deviance", "null_deviance", "llf", "beta", "loadings",
    "explained_variance", "explained_variance_ratio", "reconstruction_error",
]  # fmt: skip


def read_rows(folder):
    """The training rows, and new ones."""
    rows = pd.read_csv(folder / "rows.csv")
    return rows[:240], rows[240:]


def figures(result, new):
    """Each of a result's figures as a table, under the name of the attribute or method that gives it."""
    found = {}
    for name in ATTRIBUTES:
        try:
            found[name] = getattr(result, name)
        except (AttributeError, fs.InputError):  # another kind of result has it, or a kernel rules it out
            continue
    if isinstance(result, fs.PCAResults):
        found["transform"] = result.transform(new)
    else:
        audit = result.audit(new, intersections=False)
        found |= {"predict": result.predict(new), "audit": audit.groups, "comparison": audit.comparison}
    tables = {name: pd.DataFrame([value] if np.isscalar(value) else value) for name, value in found.items()}
    return {
        name: {
            "index": list(map(str, table.index)),
            "columns": list(map(str, table.columns)),
            "values": table.to_numpy(dtype=float).tolist(),
        }
        for name, table in tables.items()
    }


def parameters(function):
    return [
        [each.name, each.kind.name, None if each.default is each.empty else repr(each.default)]
        for each in inspect.signature(function).parameters.values()
    ]


def signatures():
    """Each public function's parameters, each class's bases and members, and each command's flags."""
    public = {name: getattr(fs, name) for name in fs.__all__ if name not in ("datasets", "__version__")}
    public |= {f"datasets.{name}": getattr(fs.datasets, name) for name in fs.datasets.__all__}
    public |= {f"sklearn.{name}": getattr(fairstats.sklearn, name) for name in fairstats.sklearn.__all__}
    public["core.solve.Certificate"] = Certificate
    functions, members = {}, {}
    for name, value in public.items():
        if not inspect.isclass(value):
            functions[name] = parameters(value)
            continue
        fields = [field.name for field in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
        ours = [kind for kind in value.__mro__ if kind.__module__.startswith("fairstats")]
        names = {*fields, *(member for kind in ours for member in vars(kind))}
        members[name] = sorted(member for member in names if not member.startswith("_"))
        if name.startswith("sklearn.") or (fields and not any(field.startswith("_") for field in fields)):
            functions[name] = parameters(value)
        for member in members[name]:
            if inspect.isfunction(method := getattr(value, member, None)):
                functions[f"{name}.{member}"] = parameters(method)
    bases = {
        name: [kind.__name__ for kind in value.__mro__ if kind.__name__ in public or kind.__module__ == "builtins"]
        for name, value in public.items()
        if inspect.isclass(value)
    }
    commands = next(action for action in make_parser()._actions if isinstance(action, argparse._SubParsersAction))
    flags = {
        f"{name} {flag}": sorted(action.choices or ())
        for name, command in commands.choices.items()
        for action in command._actions
        for flag in action.option_strings or [action.dest]
    }
    return {"functions": functions, "members": members, "bases": bases, "flags": flags}


def table_columns(rows, new):
    """The columns of the tables that no saved file holds."""
    model = {"formula": "y ~ x1 + x3", "data": rows, "sensitive": "sex", "eps": [0.1, 1]}
    logistic = model | {"formula": "hired ~ x1 + x3", "family": "binomial"}
    path, cv = fs.fair_path(test=new, **model), fs.fair_cv(**model)
    audit, reduction = MODELS["binomial"](rows).audit(), MODELS["pca"](rows).audit()
    tables = {
        "path.table": path.table,
        "path.audit": path.audit(),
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
    sys.path.insert(0, str(HERE.parent))
    from helpers import people

    folder.mkdir()
    rows = people(270, seed=7).round(6)
    rows.loc[[5, 250], "x1"] = np.nan
    rows.to_csv(folder / "rows.csv", index=False)
    rows, new = read_rows(folder)
    warnings.simplefilter("ignore", fs.FairstatsWarning)
    for name, fit in MODELS.items():
        result = fit(rows)
        result.save(folder / f"{name}.fairstats")
        (folder / f"{name}.json").write_text(json.dumps(figures(result, new)) + "\n")
    interface = signatures() | {"columns": table_columns(rows, new)}
    (folder / "interface.json").write_text(json.dumps(interface) + "\n")


if __name__ == "__main__":
    pin(HERE / sys.argv[1])
