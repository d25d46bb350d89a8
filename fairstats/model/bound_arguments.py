"""Checking the arguments that say what a regression is bounded by."""

import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from fairstats.bounds.base import Bound
from fairstats.bounds.cod import CoDBound
from fairstats.bounds.criteria.parity import Parity
from fairstats.bounds.signs import Sign
from fairstats.data.frames import is_vector
from fairstats.errors import InputError, advice, check_number
from fairstats.model.arguments import as_list, eps_grid
from fairstats.model.options import ModelOptions


class _Default(float):
    """A number that the caller did not pass. scikit-learn allows a default of a class like this if it is callable."""

    def __call__(self) -> float:
        return float(self)


# `eps`, unless there are `bounds`.
DEFAULT_EPS = _Default(0.1)


def with_bounds(
    options: ModelOptions,
    eps: Any,
    *,
    several: bool,
    bounds: Any,
    legitimate: Any,
    signs: Any,
    select: Any,
    threshold: Any,
    favourable: Any,
    reference: Any,
    missing: str,
) -> tuple[ModelOptions, list[float] | None]:
    """The options with their bounds, and the leading bound's limits. Those may be `several`, and None for a default."""
    given = _given(bounds, several)
    asked = eps is not None and not isinstance(eps, _Default)
    if given and not asked:
        for name, used in (
            ("criterion", not isinstance(options.constraint, Parity)),
            ("legitimate", legitimate is not None),
        ):
            if used:
                raise InputError(
                    advice("{} applies to the bound that {} sets. Pass that too.", **{name: "", "eps": ""})
                )
    shares = (
        _shares(options, eps, several) if asked else [] if given else [CoDBound(float(DEFAULT_EPS), options.constraint)]
    )
    varied = [each for each in given + shares if isinstance(each.limit, tuple)]
    if len(varied) > 1:
        raise InputError(
            f"Only one bound may have several limits, but {' and '.join(each.title for each in varied)} do."
        )
    first, *others = [*varied, *(each for each in given + shares if each not in varied), *_signs(signs, options)]
    limits: list[float] | None = sorted(set(first.limit)) if varied else [first.limit]
    if several and not varied and (given or not asked or isinstance(eps, Mapping)):
        limits = None
    # A model that decides about people, or that learns from rows without their attributes, is blind by default.
    decides = bool(given) or select is not None or threshold is not None
    all_free = isinstance(signs, str)
    options = replace(
        options,
        blind=options.blind or (options.prefers_plain and (decides or missing == "keep")),
        keeps_signs=decides and not all_free and options.kernel is None,
        free_terms=tuple(name for name, sign in signs.items() if _is_free(sign)) if isinstance(signs, Mapping) else (),
        bounds=(first.at(first.limit[0]) if varied else first, *others),
        select=None if select is None else check_number("select", select, 0, 1, strict=True),
        threshold=None if threshold is None else check_number("threshold", threshold, -sys.float_info.max),
        favourable=favourable,
        reference={} if reference is None else reference,
    )
    _check_decision(options)
    alone = not others and isinstance(first, CoDBound) and first.attribute is None and options.constraint.form is None
    if (
        alone
        and not options.reference
        and legitimate is None
        and select is None
        and threshold is None
        and missing != "keep"
    ):
        return replace(options, bounds=()), limits
    _check_solver(options)
    return options, limits


def _given(bounds: Any, several: bool) -> list[Bound]:
    """Among `several`, bounds that differ only in their limits are one bound with a grid."""
    found: dict[Any, Bound] = {}
    for position, each in enumerate([] if bounds is None else as_list("bounds", bounds)):
        if not isinstance(each, Bound):
            raise InputError(f"bounds takes a bound such as fs.ImpactRatio(0.8), or a list of them, not {each!r}.")
        if isinstance(each.limit, tuple) and not several:
            raise InputError(f"A fit takes one limit for the {each.title.lower()}. For several, use fair_path.")
        kind = each.at(each.span[0]) if several else position
        found[kind] = (
            replace(each, limit=as_list("", found[kind].limit) + as_list("", each.limit)) if kind in found else each
        )
    return list(found.values())


def _shares(options: ModelOptions, eps: Any, several: bool) -> list[Bound]:
    def limit(value: Any) -> Any:
        return eps_grid(value) if several and is_vector(value) else check_number("eps", value, 0, 1)

    if not isinstance(eps, Mapping):
        return [CoDBound(limit(eps), options.constraint)]
    if not eps or not all(isinstance(name, str) for name in eps):
        raise InputError(f'eps must map attributes to limits, as in eps={{"gender": 0.01, "age": 0.05}}, not {eps!r}.')
    return [CoDBound(limit(value), options.constraint, name) for name, value in eps.items()]


def _signs(signs: Any, options: ModelOptions) -> list[Bound]:
    if signs is None or _is_free(signs):
        return []
    if not isinstance(signs, Mapping):
        raise InputError(
            f'signs must be "free", or map terms to signs, as in signs={{"income": "-", "debt": "+"}}, not {signs!r}.'
        )
    if signs and options.kernel is not None:
        raise InputError(advice("A kernel fit has no meaningful coefficients, so it takes no {}.", signs=""))
    return [Sign.of(name, sign) for name, sign in signs.items() if not _is_free(sign)]


def _is_free(sign: Any) -> bool:
    return isinstance(sign, str) and sign == "free"


def _check_decision(options: ModelOptions) -> None:
    decided = options.select is not None or options.threshold is not None
    how = "{} to favour that share of the rows, or {} to favour the predictions past that value"
    if options.select is not None and options.threshold is not None:
        raise InputError(advice(f"Pass {how}, but not both.", select="", threshold=""))
    for each in (each for each in options.bounds if each.decides and not decided):
        raise InputError(
            f"The {each.title.lower()} is of a decision, and this fit makes none. ",
            advice(
                f"Pass {how}, and say which end is good, as with {{}}.",
                select=0.7,
                threshold=0.5,
                favourable="low",
            ),
        )
    if options.favourable is not None and not decided:
        raise InputError(
            advice(
                "{} says which side of a decision is good, so it needs {} or {}.",
                favourable="",
                select="",
                threshold="",
            )
        )
    if not isinstance(options.reference, Mapping) or not all(isinstance(name, str) for name in options.reference):
        raise InputError('reference must map attributes to groups, as in reference={"gender": "male"}.')


def _check_solver(options: ModelOptions) -> None:
    if options.method == "sdp":
        raise InputError(
            advice("The semidefinite program is for one plain bound on a CoD. Use {} or the default.", method="exact")
        )
    for each in (each for each in options.bounds if each.resampled and options.cov_type is not None):
        raise InputError(
            f"Under the {each.title.lower()}, standard errors come from resampling, ",
            advice("so there is no {} to choose.", cov_type=""),
        )
