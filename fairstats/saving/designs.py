"""A design to and from plain data."""

from collections.abc import Iterable, Mapping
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
        "fills": list(design.fills.items()),
        "probabilities": [
            {"name": groups.name, "columns": list(groups.columns.items()), "others": groups.others}
            for groups in design.probabilities
        ],
    }


def design_from_data(data: Data, namespace: Namespace) -> Design:
    variables = {variable["name"]: _variable_from_data(variable) for variable in data["variables"]}
    return Design(
        formula=data["formula"],
        sensitive_formula=data["sensitive_formula"],
        variables=variables,
        factors=tuple(_factor_from_data(factor, variables, namespace) for factor in data["factors"]),
        sensitive=_terms_from_data(data["sensitive"]),
        predictors=_terms_from_data(data["predictors"]),
        response=_terms_from_data(data["response"]),
        legitimate=_terms_from_data(data["legitimate"]),
        absorbed=tuple(data["absorbed"]),
        has_intercept=data["has_intercept"],
        fills=dict(data.get("fills", ())),
        probabilities=tuple(
            ProbableGroups(groups["name"], dict(groups["columns"]), groups["others"])
            for groups in data["probabilities"]
        ),
    )


def calculation_to_data(calculation: Calculation) -> Data:
    """It is stored as a factor whose variables are all numbers."""
    factor = Factor(str(calculation), None, calculation.expression)
    return _factor_to_data(factor, _numeric_variables(calculation.variables))


def calculation_from_data(data: Data, namespace: Namespace) -> Calculation:
    factor = _factor_from_data(data, _numeric_variables(data["variables"]), namespace)
    assert factor.expression is not None
    return Calculation(factor.expression)


def _numeric_variables(names: Iterable[str]) -> dict[str, Variable]:
    return dict.fromkeys(names, Variable("number"))


def _variable_to_data(name: str, variable: Variable) -> Data:
    return {
        "kind": variable.kind,
        "name": name,
        "spellings": list(variable.spellings.items()) if variable.spellings else variable.spellings,
        "categories": variable.categories,
        "ordered": variable.ordered,
    }


def _variable_from_data(data: Data) -> Variable:
    spellings = dict(data["spellings"]) if data["spellings"] else data["spellings"]
    categories = tuple(data["categories"]) if data["categories"] else data["categories"]
    return Variable(data["kind"], spellings, categories, data["ordered"])


def _factor_to_data(factor: Factor, variables: Mapping[str, Variable]) -> Data:
    shared = {"name": factor.name, "levels": factor.levels, "width": factor.width}
    expression = factor.expression
    if expression is None:
        return {"kind": "column", "column": factor.column, **shared}
    if not is_safe(expression, variables):
        warn(f"The term {factor.name} is not among the known-safe expressions, so loading will need trusted=True.")
    return {
        "kind": "expression",
        "code": expression.code,
        "variables": expression.variables,
        "names": [(name, _value_to_data(value)) for name, value in expression.names.items()],
        "transforms": [{"kind": transform.name, **transform.state} for transform in expression.transforms],
        **shared,
    }


def _factor_from_data(data: Data, variables: Mapping[str, Variable], namespace: Namespace) -> Factor:
    name = data["name"]
    levels = tuple(data["levels"]) if data["levels"] else data["levels"]
    if data["kind"] == "column":
        return Factor(name, data["column"], None, levels, data["width"])
    names = {key: _value_from_data(value) for key, value in data["names"]}
    transforms = tuple(_transform_from_data(transform) for transform in data["transforms"])
    expression = Expression(name, data["code"], tuple(data["variables"]), names, transforms)
    return Factor(name, None, _admitted(expression, variables, namespace), levels, data["width"])


def _transform_from_data(data: Data) -> Transform:
    state = {key: value for key, value in data.items() if key != "kind"}
    return Transform(data["kind"], state)


def _admitted(expression: Expression, variables: Mapping[str, Variable], namespace: Namespace) -> Expression:
    """The expression, if it may run. One that is not known to be safe needs trust, and gets the caller's objects."""
    if is_safe(expression, variables):
        return expression
    if namespace is None:
        raise FileFormatError(
            f"It would run {expression.code!r} for the term {expression.text!r}, which is not known to be safe. ",
            advice("If you trust whoever made the file, load it with {}.", trusted=True),
        )
    names = dict(expression.names)
    for name, value in expression.names.items():
        if not isinstance(value, CallersObject):
            continue
        if name not in namespace:
            raise FileFormatError(
                f"The term {expression.text} needs {name}, which is not saved. Define it before loading."
            )
        names[name] = CallersObject(namespace[name])
    return replace(expression, names=names)


def _value_to_data(value: Any) -> Any:
    """What a name in an expression stands for. A caller's object is not saved."""
    match value:
        case Imported(module, attribute):
            return {"kind": "import", "module": module, "attribute": attribute}
        case CallersObject():
            return {"kind": "caller"}
        case dict():
            items = [[_value_to_data(key), _value_to_data(item)] for key, item in value.items()]
            return {"kind": "dict", "items": items}
        case tuple():
            return {"kind": "tuple", "items": [_value_to_data(item) for item in value]}
        case list():
            return [_value_to_data(item) for item in value]
    return value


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
        case list():
            return [_value_from_data(item) for item in data]
    return data


def _terms_to_data(terms: Terms) -> Data:
    subterms = [
        {"factors": subterm.factors, "contrasts": subterm.contrasts, "names": subterm.names}
        for subterm in terms.subterms
    ]
    features = terms.features
    if features is None:
        return {"kind": "columns", "subterms": subterms}
    return {
        "kind": "kernel_features",
        "subterms": subterms,
        "mean": features.mean,
        "scale": features.scale,
        "gamma": features.gamma,
        "anchors": features.anchors,
        "mixing": features.mixing,
        "keep_columns": terms.keep,
    }


def _terms_from_data(data: Data) -> Terms:
    subterms = tuple(
        Subterm(tuple(subterm["factors"]), tuple(subterm["contrasts"]), tuple(subterm["names"]))
        for subterm in data["subterms"]
    )
    if data["kind"] == "columns":
        return Terms(subterms)
    features = Features(data["mean"], data["scale"], data["gamma"], data["anchors"], data["mixing"])
    return Terms(subterms, features, data["keep_columns"])
