"""Checking the arguments that all regressions share."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from fairstats.core.irls import FAMILIES
from fairstats.core.kernels import as_kernel
from fairstats.core.solve import METHODS
from fairstats.design.opening import is_vector
from fairstats.design.plan import Plan, make_plan
from fairstats.design.sources import Source
from fairstats.errors import InputError, check_choice, check_flag, check_integer, check_number
from fairstats.results.records import Settings

# Kernel features have a total variance below 1 a row, so this is the weight of about one row of prior doubt.
KERNEL_RIDGE = 1.0
MAX_CONFIDENCE = 0.999


def family_name(family: Any) -> str:
    """A family's name, or a statsmodels family with its default link."""
    if hasattr(family, "link"):
        name = type(family).__name__.lower()
        if (name, type(family.link).__name__.lower()) not in (("binomial", "logit"), ("poisson", "log")):
            raise InputError("family must be binomial with the logit link, or Poisson with the log link.")
        return name
    check_choice("family", family, FAMILIES)
    return str(family)


def ridge_for(ridge: Any, kernel: Any) -> float:
    if ridge is None:
        return 0.0 if kernel is None else KERNEL_RIDGE
    if check_number("ridge", ridge, 0) == 0 and kernel is not None:
        raise InputError(f"A kernel needs a ridge above 0. Leave ridge out for the default, {KERNEL_RIDGE:g}.")
    return float(ridge)


def settings_of(
    family: Any, ridge: Any, method: Any, criterion: Any, blind: Any, confidence: Any, kernel: Any, seed: Any
) -> Settings:
    check_choice("method", method, METHODS)
    check_choice("criterion", criterion, ("parity", "equalized_odds"))
    return Settings(
        None if family is None else family_name(family),
        ridge_for(ridge, kernel),
        method,
        criterion,
        check_flag("blind", blind),
        None if confidence is None else check_number("confidence", confidence, 0.5, MAX_CONFIDENCE),
        as_kernel(kernel),
        check_integer("seed", seed, 0),
    )


def plan_of(
    formula: str, data: Any, sensitive: Any, namespace: Mapping[str, Any], settings: Settings, **roles: Any
) -> tuple[Plan, Source]:
    if roles.get("exposure") is not None and settings.family != "poisson":
        raise InputError('exposure applies only to family="poisson".')
    if roles.get("offset") is not None and settings.family is None:
        raise InputError("offset applies only to a GLM. For least squares, subtract it from the response.")
    plan, source = make_plan(formula, data, sensitive, namespace, response=True, blind=settings.blind, **roles)
    if settings.confidence is not None:
        source.whole("confidence=, which resamples,")
    return plan, source


def as_list(name: str, values: Any) -> list[Any]:
    """One value, or several."""
    found = list(values) if is_vector(values) else [values]
    if not found:
        raise InputError(f"{name} is empty. Give it at least one value.")
    return found


def eps_grid(eps: Any) -> list[float]:
    return np.unique([check_number("eps", value, 0, 1) for value in as_list("eps", eps)]).tolist()
