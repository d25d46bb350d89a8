"""The flags that bound a regression, and the arguments that they stand for."""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

from fairstats.bounds.base import Bound
from fairstats.bounds.means import MeanGap
from fairstats.bounds.rates import ImpactRatio, RateGap
from fairstats.errors import InputError, listing

BOUNDS: dict[str, tuple[Callable[..., Bound], str]] = {
    "impact_ratio": (ImpactRatio, "the least ratio of groups' rates of favourable decisions"),
    "rate_gap": (RateGap, "the largest gap between those rates"),
    "true_positive_gap": (partial(RateGap, rate="true_positive"), "the same among those with a favourable outcome"),
    "false_positive_gap": (partial(RateGap, rate="false_positive"), "the same among the others"),
    "mean_gap": (MeanGap, "the largest gap between groups' mean predictions"),
}


def limit(text: str) -> tuple[str | None, float]:
    name, _, value = text.rpartition("=")
    try:
        return name or None, float(value)
    except ValueError:
        raise argparse.ArgumentTypeError(f"invalid float value: {text!r}. Give a number, or ATTRIBUTE=NUMBER") from None


def _sign(text: str) -> tuple[str | None, str]:
    if text == "free":
        return None, text
    name, _, sign = text.rpartition("=")
    if not name:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form TERM=+ or TERM=-, and is not the word free")
    return name, sign


def add_flags(command: argparse.ArgumentParser, shares: bool = True, search: bool = False) -> None:
    """With `shares`, also those of a bound on the CoD. A `search` has flags of its own for its ratio and its share."""
    group = command.add_argument_group(
        "the bounds", "Each LIMIT may be given for one attribute, as in race=0.8, and repeated."
    )
    each: dict[str, Any] = {"type": limit, "action": "append", "metavar": "LIMIT"}
    if shares:
        group.add_argument("--eps", **each, help="the bound on the CoD (default: 0.1, or none beside another bound)")
        group.add_argument("--legitimate", metavar="TERMS", help="factors that may explain a gap")
    for name, (_, purpose) in list(BOUNDS.items())[search:]:
        group.add_argument(f"--{name.replace('_', '-')}", **each, help=purpose)
    if not search:
        group.add_argument("--select", type=float, metavar="SHARE", help="decide by favouring this share of the rows")
    group.add_argument("--intersections", action="store_true", help="bound the groups of every two attributes too")
    group.add_argument(
        "--min-share", type=float, help="bound and test a group of this share, however few its rows (default: 0.02)"
    )
    group.add_argument(
        "--signs",
        "--sign",
        type=_sign,
        action="append",
        metavar="TERM=SIGN",
        help="as in income=-; repeatable. free keeps no sign by default",
    )


def _by_name(flag: str, pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    names = [name for name, _ in pairs if name is not None]
    if repeated := {name for name in names if names.count(name) > 1}:
        raise InputError(f"--{flag} is given more than once for {listing(sorted(repeated))}.")
    return dict(pairs)


def mapping(flags: argparse.Namespace, flag: str) -> dict[Any, Any] | None:
    """Of a flag that is given as NAME=VALUE, any number of times."""
    return _by_name(flag, pairs) if (pairs := getattr(flags, flag, None)) else None


def signs(flags: argparse.Namespace) -> dict[str, str] | str | None:
    given = mapping(flags, "signs")
    if given is None or None not in given:
        return given
    if len(given) > 1:
        raise InputError("--signs free lifts every sign, so it stands alone. For one term, pass TERM=free.")
    return "free"


def group_bounds(flags: argparse.Namespace) -> list[Bound]:
    return [
        make(value, on=attribute, **settings(flags))
        for name, (make, _) in BOUNDS.items()
        for attribute, value in _by_name(name.replace("_", "-"), getattr(flags, name, None) or []).items()
    ]


def settings(flags: argparse.Namespace) -> dict[str, Any]:
    return {"intersections": flags.intersections} | ({} if flags.min_share is None else {"min_share": flags.min_share})


def arguments(flags: argparse.Namespace, audited: bool) -> dict[str, Any]:
    """If the fit is `audited`, that has a use for --min-share too."""
    if not (bounds := group_bounds(flags)) and (flags.intersections or (flags.min_share is not None and not audited)):
        raise InputError("--intersections and --min-share are for a bound on groups, such as --impact-ratio.")
    found = {"bounds": bounds or None, "select": flags.select, "signs": signs(flags)}
    if "eps" not in flags:
        return found
    eps = _by_name("eps", flags.eps or [(None, None)])
    if None in eps and len(eps) > 1:
        raise InputError("Give --eps once for all attributes together, or once for each, as in --eps race=0.01.")
    return found | {"eps": eps.get(None, eps), "legitimate": flags.legitimate}
