"""A design to and from plain data."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from fairstats.core.kernels import Features
from fairstats.core.parts import Data
from fairstats.data.probabilities import ProbableGroups
from fairstats.data.variables import Variable
from fairstats.errors import FileFormatError, advice, warn
from fairstats.formula.design import Design, Factor, Subterm, Terms
from fairstats.formula.expressions.expression import Calculation, CallersObject, Expression, Imported
from fairstats.formula.expressions.safety import is_safe
from fairstats.formula.expressions.transforms import Transform

# The caller's variables, if they trust the file.
Namespace = Mapping[str, Any] | None


def design_to_data(design: Design) -> Data:
    return {
        "kind": "formula",
        "formula": design.formula,
        "sensitive_formula": design.sensitive_formula,
        "variables": [_variable_to_data(name, variable) for name, variable in design.variables.items()],
        "factors": [_factor_to_data(factor, design.variables) for factor in design.factors],
        "sensitive": _terms_to_data(design.sensitive),
        "predictors": _terms_to_data(design.predictors),
        "response": _terms_to_data(design.response),
        "legitimate": _terms_to_data(design.legitimate),
        "absorbed": design.absorbed,
        "has_intercept": design.has_intercept,
        "probabilities": [
            {"name": each.name, "columns": list(each.columns.items()), "others": each.others}
            for each in design.probabilities
        ],
    }


def design_from_data(data: Data, namespace: Namespace) -> Design:
    variables = {each["name"]: _variable_from_data(each) for each in data["variables"]}
    return Design(
        formula=data["formula"],
        sensitive_formula=data["sensitive_formula"],
        variables=variables,
        factors=tuple(_factor_from_data(each, variables, namespace) for each in data["factors"]),
        sensitive=_terms_from_data(data["sensitive"]),
        predictors=_terms_from_data(data["predictors"]),
        response=_terms_from_data(data["response"]),
        legitimate=_terms_from_data(data["legitimate"]),
        absorbed=tuple(data["absorbed"]),
        has_intercept=data["has_intercept"],
        probabilities=tuple(
            ProbableGroups(each["name"], dict(each["columns"]), each["others"]) for each in data["probabilities"]
        ),
    )


def calculation_to_data(given: Calculation) -> Data:
    return _factor_to_data(
        Factor(str(given), None, given.expression), dict.fromkeys(given.variables, Variable("number"))
    )


def calculation_from_data(data: Data, namespace: Namespace) -> Calculation:
    expression = _factor_from_data(data, dict.fromkeys(data["variables"], Variable("number")), namespace).expression
    assert expression is not None
    return Calculation(expression)


def _variable_to_data(name: str, variable: Variable) -> Data:
    spellings = variable.spellings and list(variable.spellings.items())
    labels = {"spellings": spellings, "categories": variable.categories, "ordered": variable.ordered}
    return {"kind": variable.kind, "name": name, **labels}


def _variable_from_data(data: Data) -> Variable:
    spellings, categories = data["spellings"], data["categories"]
    return Variable(data["kind"], spellings and dict(spellings), categories and tuple(categories), data["ordered"])


def _factor_to_data(factor: Factor, variables: Mapping[str, Variable]) -> Data:
    shared, expression = {"name": factor.name, "levels": factor.levels, "width": factor.width}, factor.expression
    if expression is None:
        return {"kind": "column", "column": factor.column, **shared}
    if not is_safe(expression, variables):
        warn(f"The term {factor.name} is not among the known-safe expressions, so loading will need trusted=True.")
    return {
        "kind": "expression",
        "code": expression.code,
        "variables": expression.variables,
        "names": [(name, _value_to_data(value)) for name, value in expression.names.items()],
        "transforms": [{"kind": each.name, **each.state} for each in expression.transforms],
        **shared,
    }


def _factor_from_data(data: Data, variables: Mapping[str, Variable], namespace: Namespace) -> Factor:
    name, levels = data["name"], data["levels"] and tuple(data["levels"])
    if data["kind"] == "column":
        return Factor(name, data["column"], None, levels, data["width"])
    names = {key: _value_from_data(value) for key, value in data["names"]}
    transforms = (
        Transform(each["kind"], {k: v for k, v in each.items() if k != "kind"}) for each in data["transforms"]
    )
    expression = Expression(name, data["code"], tuple(data["variables"]), names, tuple(transforms))
    return Factor(name, None, _admitted(expression, variables, namespace), levels, data["width"])


def _admitted(expression: Expression, variables: Mapping[str, Variable], namespace: Namespace) -> Expression:
    if is_safe(expression, variables):
        return expression
    if namespace is None:
        raise FileFormatError(
            f"It would run {expression.code!r} for the term {expression.text!r}, which is not known to be safe. ",
            advice("If you trust whoever made the file, load it with {}.", trusted=True),
        )
    wanted = [name for name, value in expression.names.items() if isinstance(value, CallersObject)]
    for name in (name for name in wanted if name not in namespace):
        raise FileFormatError(f"The term {expression.text} needs {name}, which is not saved. Define it before loading.")
    return replace(expression, names={**expression.names, **{name: CallersObject(namespace[name]) for name in wanted}})


def _value_to_data(value: Any) -> Any:
    match value:
        case Imported(module, attribute):
            return {"kind": "import", "module": module, "attribute": attribute}
        case CallersObject():
            return {"kind": "caller"}
        case dict():
            return {"kind": "dict", "items": [list(map(_value_to_data, pair)) for pair in value.items()]}
        case tuple():
            return {"kind": "tuple", "items": list(map(_value_to_data, value))}
    return list(map(_value_to_data, value)) if isinstance(value, list) else value


def _value_from_data(data: Any) -> Any:
    match data:
        case {"kind": "import"}:
            return Imported(data["module"], data["attribute"])
        case {"kind": "caller"}:
            return CallersObject(None)
        case {"kind": "dict"}:
            return dict(_value_from_data(data["items"]))
        case {"kind": "tuple"}:
            return tuple(_value_from_data(data["items"]))
    return list(map(_value_from_data, data)) if isinstance(data, list) else data


def _terms_to_data(terms: Terms) -> Data:
    subterms = [{"factors": each.factors, "contrasts": each.contrasts, "names": each.names} for each in terms.subterms]
    if (features := terms.features) is None:
        return {"kind": "columns", "subterms": subterms}
    scaling = {"mean": features.mean, "scale": features.scale, "gamma": features.gamma}
    mapping = {"anchors": features.anchors, "mixing": features.mixing, "keep_columns": terms.keep}
    return {"kind": "kernel_features", "subterms": subterms, **scaling, **mapping}


def _terms_from_data(data: Data) -> Terms:
    subterms = tuple(
        Subterm(tuple(each["factors"]), tuple(each["contrasts"]), tuple(each["names"])) for each in data["subterms"]
    )
    if data["kind"] == "columns":
        return Terms(subterms)
    features = Features(data["mean"], data["scale"], data["gamma"], data["anchors"], data["mixing"])
    return Terms(subterms, features, data["keep_columns"])
