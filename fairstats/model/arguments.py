"""Checking the arguments that all regressions share."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fairstats.bounds.cod import CRITERIA, CoDBound
from fairstats.bounds.criteria.parity import Parity
from fairstats.bounds.signs import Sign
from fairstats.core.kernels import as_kernel
from fairstats.data.frames import is_vector
from fairstats.data.sources import Source
from fairstats.errors import InputError, advice, check_choice, check_flag, check_integer, check_number
from fairstats.families.base import Family, as_family
from fairstats.families.gaussian import Gaussian
from fairstats.families.links import Log
from fairstats.formula.syntax import parsing, r_habits
from fairstats.formula.syntax.specification import Specification, specify
from fairstats.inference.sandwich import COV_TYPES, LEVERAGE_POWERS
from fairstats.model.options import ModelOptions
from fairstats.solvers.quadratic import METHODS

# Kernel features have a total variance below 1 a row, so this prior weighs about as much as one row.
KERNEL_RIDGE = 1.0
MAX_CONFIDENCE = 0.999


def ridge_for(ridge: Any, kernel: Any) -> float:
    if ridge is None:
        return 0.0 if kernel is None else KERNEL_RIDGE
    if check_number("ridge", ridge, 0) == 0 and kernel is not None:
        raise InputError(f"A kernel needs a ridge above 0. Leave ridge out for the default, {KERNEL_RIDGE:g}.")
    return float(ridge)


def regression_options(
    family: Family,
    criterion: Any,
    *,
    ridge: Any,
    method: Any,
    blind: Any,
    confidence: Any,
    kernel: Any,
    seed: Any,
    cov_type: Any = None,
) -> ModelOptions:
    check_choice("method", method, METHODS)
    check_choice("criterion", criterion, CRITERIA)
    if cov_type is not None:
        check_choice("cov_type", cov_type, COV_TYPES)
        if kernel is not None:
            raise InputError(advice("A kernel fit has no standard errors, so it takes no {}.", cov_type=""))
    return ModelOptions(
        family=family, constraint=CRITERIA[criterion](), ridge=ridge_for(ridge, kernel), method=method,
        blind=blind is not None and check_flag("blind", blind), prefers_plain=blind is None,
        confidence=_confidence(confidence), aims_at_new_rows=confidence is None,
        kernel=None if kernel is None else as_kernel(kernel), seed=check_integer("seed", seed, 0), cov_type=cov_type,
    )  # fmt: skip


def _confidence(confidence: Any) -> float | None:
    """None unless it is a probability with which the bounds are to hold."""
    if confidence is None or check_number("confidence", confidence, 0, MAX_CONFIDENCE) == 0:
        return None
    if confidence < 0.5:
        raise InputError(
            f"confidence must be between 0.5 and {MAX_CONFIDENCE:g}, or 0 for limits on the training rows alone, "
            f"not {confidence!r}."
        )
    return float(confidence)


def specify_regression(
    formula: str,
    data: Any,
    sensitive: Any,
    namespace: Mapping[str, Any],
    options: ModelOptions,
    trees: bool = False,
    weigh: str = "rows",
    **roles: Any,
) -> tuple[Specification, Source, ModelOptions]:
    """`specify`, for roles and a source that suit the options. The caller sees to a source that `trees` cannot use.

    The options come back with what the formula says about whether the model can be blind.
    """
    if roles.get("exposure") is not None and not isinstance(options.family.link, Log):
        raise InputError(advice("exposure applies only to {}, or another with the log link.", family="poisson"))
    if roles.get("cluster") is not None and options.cov_type not in (None, "HC0", "HC1"):
        raise InputError(
            advice("{} treats rows as independent, so it cannot go with {}.", cov_type=options.cov_type, cluster="")
        )
    spec, source = specify(
        formula,
        data,
        sensitive,
        namespace,
        response=True,
        blind=None if options.prefers_plain else options.blind,
        rather_blind=options.blind,
        response_kind=options.family.response,
        exposes=isinstance(options.family.link, Log),
        absorbs=options.family.least_squares and not trees,
        also=options.reads,
        **roles,
    )
    if spec.roles.offset is not None and options.family.least_squares and not trees:
        raise InputError("offset applies only to a GLM. For least squares, subtract it from the response.")
    if not options.family.simple:
        _check_family(options, spec)
    check_choice("weigh", weigh, ("rows", "exposure"))
    if weigh == "exposure":
        if spec.roles.exposure is None or not options.family.by_rate:
            raise InputError(
                advice("{} is for Poisson counts with an {}. ", weigh=weigh, exposure=""),
                advice("With another family, fit the rate itself, and pass the exposure as {}.", weights=""),
            )
        spec = replace(spec, roles=replace(spec.roles, extent=spec.roles.exposure))
    if spec.absorbed:
        _check_absorbing(options)
    if spec.roles.second_cluster is not None:
        _check_two_way(options, trees)
    if options.confidence is not None and not trees:
        source.whole("confidence=, which resamples,")
    if options.needs_rows and not trees:
        source.whole(options.needs_rows)
    return spec, source, replace(options, blind=bool(spec.blind), prefers_plain=spec.blind is None)


def _check_absorbing(options: ModelOptions) -> None:
    """The columns that stand for absorbed factors are exact only under bounds on CoDs of all rows, and signs."""
    reasons = {
        "ridge": options.ridge and not options.kernel and "would shrink a coefficient for each level",
        "kernel": options.kernel and "mixes a column for each level into its features",
        "confidence": options.confidence and "fits every level again to each resample",
        "criterion": (options.constraint.form or options.constraint.covers) and "is not over all rows alike here",
        "bounds": any(not isinstance(each, CoDBound | Sign) for each in options.bounds)
        and "need a column for each level",
        "cov_type": options.cov_type in LEVERAGE_POWERS and "needs each row's leverage for HC2 and HC3",
    }
    for name, reason in ((name, reason) for name, reason in reasons.items() if reason):
        raise InputError(
            advice("{} ", **{name: ""}), f"{reason}, so it cannot go with absorbed factors. Add them as terms with C()."
        )


def _check_family(options: ModelOptions, spec: Specification) -> None:
    """What a family cannot take if its loss is not that of one score for each row."""
    family = options.family
    several, cut = family.outputs > 1, family.response in ("ordered", "classes")
    reasons = {
        "bounds": any(not isinstance(each, CoDBound | Sign) for each in options.bounds) and "Bound its CoD instead.",
        "criterion": (
            options.constraint.form
            or (not isinstance(options.constraint, Parity) and family.response in ("classes", "time"))
        )
        and "It needs the response to be a number.",
        "select": cut and options.select is not None and "Audit its predictions at that share instead.",
        "threshold": cut and options.threshold is not None and "Audit its predictions at that value instead.",
        "signs": several
        and any(isinstance(each, Sign) for each in options.bounds)
        and "Each term has a coefficient for each class.",
        "offset": several and spec.roles.offset is not None and "It would add the same to every class.",
        "confidence": (several or (options.bounds and family.response == "time"))
        and options.confidence
        and "Use fair_cv to see the bound on new rows.",
        "cov_type": (options.cov_type in LEVERAGE_POWERS or (several and options.cov_type == "classical"))
        and "Use HC0 or HC1.",
    }
    for name, reason in ((name, reason) for name, reason in reasons.items() if reason):
        raise InputError(f"A {family.title} takes no such ", advice("{}. ", **{name: ""}), str(reason))


def family_for(family: Any, formula: Any, namespace: Mapping[str, Any]) -> Family:
    """None is least squares. A response of cbind() makes a binomial family one of trials."""
    found = Gaussian() if family is None else as_family(family)
    return found.with_trials() if r_habits.parsed_call(parsing.sides(formula)[0], namespace, "cbind") else found


def _check_two_way(options: ModelOptions, trees: bool) -> None:
    if trees or options.confidence is not None or any(each.resampled for each in options.bounds):
        raise InputError(
            "Trees, confidence and bounds on decisions resample or split whole clusters, which cannot be done in two ",
            advice("ways at once. Give {} one column.", cluster=""),
        )


def as_list(name: str, values: Any) -> list[Any]:
    """One value, or several."""
    found = list(values) if is_vector(values) else [values]
    if not found:
        raise InputError(f"{name} is empty. Give it at least one value.")
    return found


def eps_grid(eps: Any) -> list[float]:
    return np.unique([check_number("eps", value, 0, 1) for value in as_list("eps", eps)]).tolist()
