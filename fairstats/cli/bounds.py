"""The flags that bound a model, and the arguments that they stand for."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from fairstats.bounds.base import Bound
from fairstats.bounds.means import MeanGap
from fairstats.bounds.rates import ImpactRatio, RateGap
from fairstats.cli import repeats, values
from fairstats.cli.arguments import flag_for, given, mapping
from fairstats.cli.shared_flags import FlagSection
from fairstats.errors import InputError


class BoundFlag(NamedTuple):
    """How a flag's limit becomes a bound on groups, and what --help says of it."""

    make: Callable[..., Bound]
    help: str


GROUP_BOUNDS = {
    "impact_ratio": BoundFlag(ImpactRatio, "the least ratio of groups' rates of favourable decisions"),
    "rate_gap": BoundFlag(RateGap, "the largest gap between those rates"),
    "true_positive_gap": BoundFlag(
        partial(RateGap, rate="true_positive"), "the same among those with a favourable outcome"
    ),
    "false_positive_gap": BoundFlag(partial(RateGap, rate="false_positive"), "the same among the others"),
    "mean_gap": BoundFlag(MeanGap, "the largest gap between groups' mean predictions"),
}


def add_flags(command: ArgumentParser, *, cod: bool = False, search: bool = False) -> None:
    """With `cod`, also those of a bound on the CoD. A `search` has flags of its own for its ratio and its share."""
    section = command.add_argument_group(
        "the bounds", "Each LIMIT may be given for one attribute, as in race=0.8, and repeated."
    )
    if cod:
        _add_limit(section, "eps", "the bound on the CoD (default: 0.1, or none beside another bound)")
        section.add_argument(
            "--legitimate", action=repeats.JoinTerms, metavar="TERMS", help="factors that may explain a gap; repeatable"
        )
    for name, bound in GROUP_BOUNDS.items():
        if not (search and name == "impact_ratio"):
            _add_limit(section, name, bound.help)
    if not search:
        section.add_argument("--select", type=float, metavar="SHARE", help="decide by favouring this share of the rows")
    section.add_argument("--intersections", action="store_true", help="bound the groups of every two attributes too")
    section.add_argument(
        "--min-share", type=float, help="bound and test a group of this share, however few its rows (default: 0.02)"
    )
    section.add_argument(
        "--signs",
        "--sign",
        type=values.sign,
        action="append",
        metavar="TERM=SIGN",
        help="as in income=-; repeatable. free keeps no sign by default",
    )


def _add_limit(section: FlagSection, name: str, purpose: str) -> None:
    section.add_argument(flag_for(name), type=values.limit, action="append", metavar="LIMIT", help=purpose)


def bound_arguments(flags: Namespace, audited: bool) -> dict[str, Any]:
    """A fit's keyword arguments for these flags. If the fit is `audited`, that has a use for --min-share too."""
    bounds = group_bounds(flags)
    share_for_bounds = flags.min_share is not None and not audited
    if not bounds and (flags.intersections or share_for_bounds):
        raise InputError("--intersections and --min-share are for a bound on groups, such as --impact-ratio.")
    arguments = {"bounds": bounds or None, "select": flags.select, "signs": signs_of(flags)}
    if "eps" in flags:
        arguments["eps"] = _eps_of(flags)
        arguments["legitimate"] = flags.legitimate
    return arguments


def group_bounds(flags: Namespace) -> list[Bound]:
    bounds = []
    for name, bound in GROUP_BOUNDS.items():
        for attribute, limit in (mapping(flags, name) or {}).items():
            bounds.append(bound.make(limit, on=attribute, **group_settings(flags)))
    return bounds


def group_settings(flags: Namespace) -> dict[str, Any]:
    """Which groups a bound covers."""
    return {"intersections": flags.intersections, **given(flags, "min_share")}


def signs_of(flags: Namespace) -> dict[str, str] | str | None:
    signs = mapping(flags, "signs")
    if signs is None or None not in signs:
        return signs
    if len(signs) > 1:
        raise InputError("--signs free lifts every sign, so it stands alone. For one term, pass TERM=free.")
    return "free"


def _eps_of(flags: Namespace) -> float | dict[str, float] | None:
    limits = mapping(flags, "eps")
    if limits is None or None not in limits:
        return limits
    if len(limits) > 1:
        raise InputError("Give --eps once for all attributes together, or once for each, as in --eps race=0.01.")
    return float(limits[None])
