"""What the caller can choose about an audit."""

from __future__ import annotations

import sys
from collections.abc import Iterator, KeysView, Mapping, Sequence, ValuesView
from copy import copy
from dataclasses import dataclass, fields
from typing import Any

from fairstats.errors import InputError, advice, check_flag, check_number, listing


@dataclass(frozen=True, eq=False, kw_only=True)
class AuditOptions:
    """See `fair_audit` for their meanings."""

    threshold: float | None = None
    inclusive: bool = False
    select: float | None = None
    reference: Mapping[str, Any] | None = None
    favourable: Any = None
    favourable_outcome: Any = None
    bins: Mapping[str, Any] | None = None
    intersections: bool | Sequence[Sequence[str]] = True
    min_share: float = 0.02
    ratio_limit: float = 0.8
    level: float = 0.95

    def __post_init__(self) -> None:
        if self.threshold is not None:
            check_number("threshold", self.threshold, -sys.float_info.max)
        if check_flag("inclusive", self.inclusive) and self.threshold is None:
            raise InputError(
                advice("{} is about scores that equal the {}, so it needs one.", inclusive=True, threshold="")
            )
        if self.select is not None:
            check_number("select", self.select, 0, 1, strict=True)
        if self.select is not None and self.threshold is not None:
            raise InputError(advice("Pass {} or {}, but not both.", select="", threshold=""))
        check_number("min_share", self.min_share, 0, 1)
        check_number("ratio_limit", self.ratio_limit, 0, 1, strict=True)
        check_number("level", self.level, 0, 1, strict=True)
        for name, example in (("reference", '{"gender": "male"}'), ("bins", '{"age": [40]}')):
            if not isinstance(getattr(self, name), Mapping | None):
                raise InputError(f"{name} must map attributes to values, as in {name}={example}.")

        # Some tables are made when they are asked for, by when the caller may have changed these or used them up.
        object.__setattr__(self, "reference", _snapshot(self.reference))
        object.__setattr__(self, "bins", _snapshot(self.bins))
        object.__setattr__(self, "intersections", _snapshot(self.intersections))

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> AuditOptions:
        """From keyword arguments, any of which may be misspelt."""
        known = [option.name for option in fields(cls)]
        unknown = [name for name in given if name not in known]
        if unknown:
            raise InputError(f"An audit has no option {listing(unknown)}. It takes {listing(known, 20)}.")
        return cls(**given)


def _snapshot(option: Any) -> Any:
    if isinstance(option, Mapping):
        return {name: _snapshot(value) for name, value in option.items()}
    if isinstance(option, list | Iterator | KeysView | ValuesView):
        return [_snapshot(item) for item in option]
    return copy(option)
