"""Format 1 to format 2, as plain data. Nothing here imports the rest of the package, and nothing here changes.

Format 1 was a list of objects, each a class's tag and its fields, which referred to one another by position.
"""

from collections.abc import Callable
from typing import Any

Object = dict[str, Any]

# Fields that the earliest files of format 1 lack.
_DEFAULTS: dict[str, Object] = {"variable": {"categories": None, "ordered": False}}


class _Pairs(list[Any]):
    """A dict of format 1, as its (key, value) pairs. That keeps it apart from the objects, which are dicts."""


def migrate(document: Object, read_array: Callable[[str], Any]) -> Object:
    """The model of format 2 for a document of format 1. `read_array` reads a member of the archive."""
    fit, details = _decode_root(document, read_array)
    migrations = {"regression": _regression, "reduction": _pca}
    return migrations[fit["class"]](fit, details)


def _decode_root(document: Object, read_array: Callable[[str], Any]) -> Any:
    """The document's root, with every reference followed. An object refers only to those before it."""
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
                return _Pairs(map(decode, pairs))
            case {"array": position}:
                return read_array(f"arrays/{position}.npy")
            case {"object": position}:
                return objects[position]
        return value

    for entry in document["objects"]:
        fields = {name: decode(field) for name, field in entry["fields"].items()}
        objects.append({"class": entry["class"], **_DEFAULTS.get(entry["class"], {}), **fields})
    return decode(document["root"])


def _regression(fit: Object, details: Object) -> Object:
    settings = fit["settings"]
    inference = details["inference"]
    is_glm = bool(settings["family"])  # least squares had no family
    shared = _shared(fit, fit["map"], settings["kernel"])
    names = _column_names(fit["map"]["design"])
    shared["predictor"]["aliased"] = [names[position] for position in fit["aliased"]]
    return {
        "kind": "regression",
        **shared,
        "family": {"kind": settings["family"] if is_glm else "gaussian"},
        "constraints": [_cod_bound(fit)],
        **_copied(settings, "ridge", "confidence", "seed"),
        **_copied(fit, "rank", "steps", "cod", "marginal_cod", "correlations", "decorrelated", "deviance"),
        "certificate": _certificate(fit, is_glm),
        **_copied(details, "null_deviance", "frontier"),
        "dispersion": 1.0 if is_glm else float("nan"),
        "mean_extent": 1.0,
        "log_likelihood": details["llf"],
        **_copied(inference, "covariance", "clusters"),
        "errors_note": inference["reason"],
        "cov_type": "HC0" if is_glm and not inference["clusters"] else "HC1",
        "df": None,
        "cod_with_offset": None,
        "baselines": [_baseline(baseline) for baseline in details["baselines"]],
        "rows_digest": None,
        "decision": None,
        "references": [],
        "unknown": None,
        "mix": None,
        "auc": None,
        "typical": None,
    }


def _column_names(design: Object) -> list[str]:
    """The sensitive columns, then the predictors."""
    pieces = [*design["sensitive"]["pieces"], *design["predictors"]["pieces"]]
    return [name for piece in pieces for name in piece["names"]]


def _cod_bound(fit: Object) -> Object:
    """The one bound that a regression had."""
    binding = fit["certificate"]["case"] != "slack"
    return {
        "kind": fit["settings"]["criterion"],
        "limit": fit["eps"],
        "training_limit": fit["bound"],
        "value": fit["cod"],
        "position": 0,
        "unbounded": None,
        "attribute": None,
        "group": None,
        "reference": None,
        "binding": binding,
        "multiplier": float("nan") if binding else 0.0,
    }


def _certificate(fit: Object, is_glm: bool) -> Object:
    """A GLM's optimum is known to be global only if its bound is slack or zero."""
    certificate = fit["certificate"]
    return {
        "kind": certificate["method"],
        **_copied(certificate, "case", "multiplier", "gap", "program_gap", "rank_ratio"),
        "program_distance": None,
        "is_global": not is_glm or certificate["case"] == "slack" or not fit["bound"],
    }


def _baseline(baseline: Object) -> Object:
    return {
        "predictor": _predictor(baseline["map"]),
        "deviance": baseline["deviance"],
        "value": baseline["cod"],
        "cutoff": None,
        "auc": None,
    }


def _pca(fit: Object, details: Object) -> Object:
    figures = ("loadings", "variance", "correlations", "cod", "penalty")
    plain = details["plain"]
    return {
        "kind": "pca",
        **_shared(fit, fit["projection"]["map"], fit["kernel"]),
        **_copied(fit["projection"], *figures),
        **_copied(fit, "method", "coding", "blind", "scale", "d", "beta", "eps", "scales", "total_variance", "minimax"),
        "plain": {"predictor": _predictor(plain["map"]), **_copied(plain, *figures)},
        "groups": details["errors"]["keys"],
        "errors": details["errors"]["values"],
        "frontier": details["frontier"],
        "scree": None,
    }


def _copied(fields: Object, *names: str) -> Object:
    """The fields that have the same name and meaning in both formats."""
    return {name: fields[name] for name in names}


def _shared(fit: Object, linear_map: Object, kernel: Object | None) -> Object:
    """What a regression and a PCA both store."""
    columns = _copied(fit["roles"], "weights", "cluster", "offset", "exposure")
    census = fit["census"]
    # Values that were passed as an argument had its name and an equals sign for their column's.
    passed = {column: {"kind": "argument", "name": role} for role, column in columns.items() if column == f"{role}="}
    return {
        "design": _design(linear_map["design"]),
        "predictor": _predictor(linear_map),
        **{role: passed.get(column, column) for role, column in columns.items()},
        "counts": None,
        "second_cluster": None,
        "extent": None,
        "rows_given": census["total"],
        "rows_used": census["used"],
        "rows_of_no_weight": census["zero_weight"],
        "missing": [[passed.get(column, column), count] for column, count in census["missing"]],
        "kernel": _copied(kernel, "kind", "on", "gamma", "n_components", "seed") if kernel else kernel,
        "notes": fit["notes"],
    }


def _predictor(linear_map: Object) -> Object:
    # There is a column of relations for each aliased column of the design.
    relations = [] if linear_map["relations"] is None else linear_map["relations"].T
    return {
        "kind": "linear",
        **_copied(linear_map, "blind", "centre", "coefficients", "aliased"),
        "intercept": linear_map["level"],
        "dependencies": list(zip(linear_map["aliased"], relations, strict=True)),
    }


def _design(design: Object) -> Object:
    return {
        "kind": "formula",
        **_copied(design, "formula", "sensitive_formula"),
        "variables": [
            {"name": name, **_copied(variable, "kind", "spellings", "categories", "ordered")}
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
    shared = _copied(factor, "name", "levels", "width")
    expression = factor["expression"]
    if expression is None:
        return {"kind": "column", "column": factor["column"], **shared}
    return {
        "kind": "expression",
        **_copied(expression, "code", "variables"),
        "names": [[name, _value(value)] for name, value in expression["names"]],
        "transforms": list(map(_transform, expression["transforms"])),
        **shared,
    }


def _transform(transform: Object) -> Object:
    name = transform["name"]
    state = dict(transform["state"])
    if name in ("center", "standardize", "scale"):
        return {"kind": name, **_copied(state, "mean", "sd", "count")}
    if name == "bs":
        return {"kind": name, "knots": state["all_knots"], **_copied(state, "degree", "include_intercept")}
    return {"kind": name, "knots": state.get("all_knots"), "constraints": state["constraints"]}


def _value(value: Any) -> Any:
    """What a name in an expression stands for."""
    match value:
        case {"class": "imported"}:
            return {"kind": "import", **_copied(value, "module", "attribute")}
        case {"class": "borrowed"}:
            return {"kind": "caller"}
        case _Pairs():
            return {"kind": "dict", "items": [list(map(_value, pair)) for pair in value]}
        case tuple():
            return {"kind": "tuple", "items": list(map(_value, value))}
        case list():
            return list(map(_value, value))
    return value


def _terms(side: Object) -> Object:
    subterms = [_copied(piece, "factors", "contrasts", "names") for piece in side["pieces"]]
    if side["features"] is None:
        return {"kind": "columns", "subterms": subterms}
    features = _copied(side["features"], "mean", "scale", "gamma", "anchors", "mixing")
    return {"kind": "kernel_features", "subterms": subterms, "keep_columns": side["keep"], **features}
