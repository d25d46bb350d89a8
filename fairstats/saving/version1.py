"""Format 1 to format 2, as plain data. Nothing here imports the rest of the package, and nothing here changes.

Format 1 was a list of objects, each a class's tag and its fields, which referred to one another by position.
"""

from collections.abc import Callable
from typing import Any

Object = dict[str, Any]

# Fields that the earliest files of format 1 lack.
_DEFAULTS: dict[str, Object] = {"variable": {"categories": None, "ordered": False}}


class _Dict(list[Any]):
    """A dict of format 1, as its (key, value) pairs. That keeps it apart from the objects, which are dicts."""


def migrate(document: Object, array: Callable[[str], Any]) -> Object:
    """`array` reads a member of the archive."""
    objects: list[Object] = []

    def decode(value: Any) -> Any:
        match value:
            case list():
                return tuple(map(decode, value))
            case {"float": text}:
                return float(text)
            case {"list": items}:
                return list(map(decode, items))
            case {"dict": pairs}:
                return _Dict(map(decode, pairs))
            case {"array": position}:
                return array(f"arrays/{position}.npy")
            case {"object": position}:
                return objects[position]
        return value

    for entry in document["objects"]:
        fields = {name: decode(field) for name, field in entry["fields"].items()}
        objects.append({"class": entry["class"], **_DEFAULTS.get(entry["class"], {}), **fields})
    fit, details = decode(document["root"])
    return {"regression": _regression, "reduction": _pca}[fit["class"]](fit, details)


def _regression(fit: Object, details: Object) -> Object:
    settings, certificate, inference = fit["settings"], fit["certificate"], details["inference"]
    design = fit["map"]["design"]
    names = [
        name for side in ("sensitive", "predictors") for piece in design[side]["pieces"] for name in piece["names"]
    ]
    shared = _shared(fit, fit["map"], settings["kernel"])
    shared["predictor"]["aliased"] = [names[position] for position in fit["aliased"]]
    return {
        "kind": "regression",
        **shared,
        "family": {"kind": settings["family"] or "gaussian"},
        "constraints": [
            {
                "kind": settings["criterion"],
                "limit": fit["eps"],
                "training_limit": fit["bound"],
                "value": fit["cod"],
                "position": 0,
                "unbounded": None,
                "attribute": None,
                "group": None,
                "reference": None,
                "binding": certificate["case"] != "slack",
                "multiplier": 0.0 if certificate["case"] == "slack" else float("nan"),
            }
        ],
        **_same(settings, "ridge", "confidence", "seed"),
        **_same(fit, "rank", "steps", "cod", "marginal_cod", "correlations", "decorrelated", "deviance"),
        "certificate": {
            "kind": certificate["method"],
            **_same(certificate, "case", "multiplier", "gap", "program_gap", "rank_ratio"),
            "program_distance": None,
            "is_global": not settings["family"] or certificate["case"] == "slack" or not fit["bound"],
        },
        **_same(details, "null_deviance", "frontier"),
        "dispersion": 1.0 if settings["family"] else float("nan"),
        "mean_extent": 1.0,
        "log_likelihood": details["llf"],
        **_same(inference, "covariance", "clusters"),
        "errors_note": inference["reason"],
        "cov_type": "HC0" if settings["family"] and not inference["clusters"] else "HC1",
        "df": None,
        "cod_with_offset": None,
        "baselines": [
            {"predictor": _predictor(each["map"]), "deviance": each["deviance"], "value": each["cod"]}
            | {"cutoff": None, "auc": None}
            for each in details["baselines"]
        ],
        "rows_digest": None,
        "decision": None,
        "references": [],
        "unknown": None,
        "mix": None,
        "auc": None,
        "typical": None,
    }


def _pca(fit: Object, details: Object) -> Object:
    figures, plain = ("loadings", "variance", "correlations", "cod", "penalty"), details["plain"]
    return {
        "kind": "pca",
        **_shared(fit, fit["projection"]["map"], fit["kernel"]),
        **_same(fit["projection"], *figures),
        **_same(fit, "method", "coding", "blind", "scale", "d", "beta", "eps", "scales", "total_variance", "minimax"),
        "plain": {"predictor": _predictor(plain["map"]), **_same(plain, *figures)},
        "groups": details["errors"]["keys"],
        "errors": details["errors"]["values"],
        "frontier": details["frontier"],
        "scree": None,
    }


def _same(fields: Object, *names: str) -> Object:
    return {name: fields[name] for name in names}


def _shared(fit: Object, linear: Object, kernel: Object | None) -> Object:
    roles, census = _same(fit["roles"], "weights", "cluster", "offset", "exposure"), fit["census"]
    # Values that were passed as an argument had its name and an equals sign for their column's.
    passed = {name: {"kind": "argument", "name": role} for role, name in roles.items() if name == f"{role}="}
    return {
        "design": _design(linear["design"]),
        "predictor": _predictor(linear),
        **{role: passed.get(name, name) for role, name in roles.items()},
        "counts": None,
        "second_cluster": None,
        "extent": None,
        "rows_given": census["total"],
        "rows_used": census["used"],
        "rows_of_no_weight": census["zero_weight"],
        "missing": [[passed.get(name, name), count] for name, count in census["missing"]],
        "kernel": kernel and _same(kernel, "kind", "on", "gamma", "n_components", "seed"),
        "notes": fit["notes"],
    }


def _predictor(linear: Object) -> Object:
    relations = [] if linear["relations"] is None else linear["relations"].T
    return {
        "kind": "linear",
        **_same(linear, "blind", "centre", "coefficients", "aliased"),
        "intercept": linear["level"],
        "dependencies": list(zip(linear["aliased"], relations, strict=True)),
    }


def _design(design: Object) -> Object:
    return {
        "kind": "formula",
        **_same(design, "formula", "sensitive_formula"),
        "variables": [
            {"name": name, **_same(variable, "kind", "spellings", "categories", "ordered")}
            for name, variable in design["variables"]
        ],
        "factors": list(map(_factor, design["factors"])),
        **{name: _terms(design[name]) for name in ("sensitive", "predictors", "response")},
        "legitimate": {"kind": "columns", "subterms": []},
        "absorbed": [],
        "has_intercept": True,
        "probabilities": [],
    }


def _factor(factor: Object) -> Object:
    shared, expression = _same(factor, "name", "levels", "width"), factor["expression"]
    if expression is None:
        return {"kind": "column", "column": factor["column"], **shared}
    return {
        "kind": "expression",
        **_same(expression, "code", "variables"),
        "names": [[name, _value(value)] for name, value in expression["names"]],
        "transforms": list(map(_transform, expression["transforms"])),
        **shared,
    }


def _transform(transform: Object) -> Object:
    name, state = transform["name"], dict(transform["state"])
    if name in ("center", "standardize", "scale"):
        return {"kind": name, **_same(state, "mean", "sd", "count")}
    if name == "bs":
        return {"kind": name, "knots": state["all_knots"], **_same(state, "degree", "include_intercept")}
    return {"kind": name, "knots": state.get("all_knots"), "constraints": state["constraints"]}


def _value(value: Any) -> Any:
    match value:
        case {"class": "imported"}:
            return {"kind": "import", **_same(value, "module", "attribute")}
        case {"class": "borrowed"}:
            return {"kind": "caller"}
        case _Dict():
            return {"kind": "dict", "items": [list(map(_value, pair)) for pair in value]}
        case tuple():
            return {"kind": "tuple", "items": list(map(_value, value))}
    return list(map(_value, value)) if isinstance(value, list) else value


def _terms(side: Object) -> Object:
    subterms = [_same(piece, "factors", "contrasts", "names") for piece in side["pieces"]]
    if side["features"] is None:
        return {"kind": "columns", "subterms": subterms}
    features = _same(side["features"], "mean", "scale", "gamma", "anchors", "mixing")
    return {"kind": "kernel_features", "subterms": subterms, "keep_columns": side["keep"], **features}
