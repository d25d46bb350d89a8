"""Checking the arguments that all regressions share."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fairstats.constraints.base import CONSTRAINTS
from fairstats.constraints.shares import Share
from fairstats.constraints.signs import Sign
from fairstats.core.kernels import as_kernel
from fairstats.data.frames import is_vector
from fairstats.data.sources import Source
from fairstats.errors import InputError, advice, check_choice, check_flag, check_integer, check_number
from fairstats.estimators.linear import RegressionOptions
from fairstats.families.base import Family
from fairstats.families.links import Log
from fairstats.formula.specification import Specification, specify
from fairstats.inference.covariance import COV_TYPES, LEVERAGE_POWERS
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
) -> RegressionOptions:
    check_choice("method", method, METHODS)
    check_choice("criterion", criterion, CONSTRAINTS)
    if cov_type is not None:
        check_choice("cov_type", cov_type, COV_TYPES)
        if kernel is not None:
            raise InputError(advice("A kernel fit has no standard errors, so it takes no {}.", cov_type=""))
    return RegressionOptions(
        family=family, constraint=CONSTRAINTS[criterion](), ridge=ridge_for(ridge, kernel), method=method,
        blind=check_flag("blind", blind),
        confidence=None if confidence is None else check_number("confidence", confidence, 0.5, MAX_CONFIDENCE),
        kernel=None if kernel is None else as_kernel(kernel), seed=check_integer("seed", seed, 0), cov_type=cov_type,
    )  # fmt: skip


def specify_regression(
    formula: str,
    data: Any,
    sensitive: Any,
    namespace: Mapping[str, Any],
    options: RegressionOptions,
    trees: bool = False,
    **roles: Any,
) -> tuple[Specification, Source]:
    """`specify`, for roles and a source that suit the options. The caller sees to a source that `trees` cannot use."""
    if roles.get("exposure") is not None and not isinstance(options.family.link, Log):
        raise InputError(advice("exposure applies only to {}, or another with the log link.", family="poisson"))
    if roles.get("offset") is not None and options.family.least_squares and not trees:
        raise InputError("offset applies only to a GLM. For least squares, subtract it from the response.")
    if roles.get("cluster") is not None and options.cov_type not in (None, "HC0", "HC1"):
        raise InputError(
            advice("{} treats rows as independent, so it cannot go with {}.", cov_type=options.cov_type, cluster="")
        )
    binary = options.family.outcomes is not None
    spec, source = specify(
        formula,
        data,
        sensitive,
        namespace,
        response=True,
        blind=options.blind,
        binary=binary,
        absorbs=options.family.least_squares and not trees,
        also=options.reads,
        **roles,
    )
    if spec.absorbed:
        _check_absorbing(options)
    if spec.roles.second_cluster is not None:
        _check_two_way(options, trees)
    if options.confidence is not None and not trees:
        source.whole("confidence=, which resamples,")
    if options.needs_rows and not trees:
        source.whole(options.needs_rows)
    return spec, source


def _check_absorbing(options: RegressionOptions) -> None:
    """The columns that stand for absorbed factors are exact only under bounds on CoDs of all rows, and signs."""
    reasons = {
        "ridge": options.ridge and not options.kernel and "would shrink a coefficient for each level",
        "kernel": options.kernel and "mixes a column for each level into its features",
        "confidence": options.confidence and "fits every level again to each resample",
        "criterion": (options.constraint.form or options.constraint.covers) and "is not over all rows alike here",
        "bounds": any(not isinstance(each, Share | Sign) for each in options.bounds) and "need a column for each level",
        "cov_type": options.cov_type in LEVERAGE_POWERS and "needs each row's leverage for HC2 and HC3",
    }
    for name, reason in ((name, reason) for name, reason in reasons.items() if reason):
        raise InputError(
            advice("{} ", **{name: ""}), f"{reason}, so it cannot go with absorbed factors. Add them as terms with C()."
        )


def _check_two_way(options: RegressionOptions, trees: bool) -> None:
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
