"""The first pass over the rows: what is missing, what kind each column is, and which labels occur."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from fairstats.core.arrays import MAX_SIDE, check_side
from fairstats.design.columns import Column, Label, check_exact, fold
from fairstats.design.labels import MAX_LEVELS, check_level_count, check_not_numbers
from fairstats.design.rows import Roles
from fairstats.design.sources import Chunk
from fairstats.design.variables import check_finite
from fairstats.errors import InputError

# How a column is used: as a term by itself, inside C(), inside another expression, or to name clusters.
BARE, CODED, INSIDE, CLUSTER = "bare", "coded", "inside", "cluster"


@dataclass(eq=False, slots=True)
class Profile:
    """A column over some rows. `orders` holds the category lists met; `counts` is None if not kept."""

    name: str
    use: str
    kind: str
    width: int = 1
    counts: Counter[Label] | None = None
    orders: frozenset[tuple[Label, ...]] = frozenset()
    ordered: bool = False

    @classmethod
    def of(cls, name: str, use: str, column: Column) -> Profile:
        if use in (CODED, CLUSTER):
            check_exact(name, column)
        if column.kind == "number" and use != CODED:
            return cls(name, use, "number", 1 if column.values.ndim == 1 else column.values.shape[1])
        if column.values.ndim > 1:
            raise InputError(f"{name} needs one value for each row, not several columns.")
        orders = frozenset([tuple(column.labels)] if column.kind == "category" and use != CLUSTER else [])
        return cls(name, use, column.kind, 1, Counter(column.counts()), orders, column.ordered)._checked()

    def _checked(self) -> Profile:
        """Stop as soon as a limit is passed, not after the last row."""
        name, use, kind, counts = self.name, self.use, self.kind, self.counts
        if counts is not None and len(counts) > MAX_LEVELS:
            if use == INSIDE:
                return replace(self, counts=None)
            levels = len(set(map(fold, counts))) if kind == "text" else len(counts)
            if use == BARE and kind == "text" and levels > MAX_LEVELS:
                check_not_numbers(name, counts)
                check_level_count(name, levels)
            if use != CLUSTER and kind != "date" and levels > MAX_SIDE:
                check_side(levels, f"The levels of {name!r}")
        return self

    def __add__(self, other: Profile) -> Profile:
        kinds = {self.kind, other.kind}
        if len(kinds) > 1 and kinds != {"text", "category"}:
            raise InputError(f"{self.name!r} is {self.kind} in some rows and {other.kind} in others. Give it one type.")
        counts = None if self.counts is None or other.counts is None else self.counts + other.counts
        orders, ordered = self.orders | other.orders, self.ordered or other.ordered
        return Profile(self.name, self.use, max(kinds), self.width, counts, orders, ordered)._checked()


def merge_profiles(first: Mapping[str, Profile], second: Mapping[str, Profile]) -> dict[str, Profile]:
    return {**first, **{name: first[name] + found if name in first else found for name, found in second.items()}}


@dataclass(frozen=True, eq=False)
class Survey:
    total: int
    used: int
    zero_weight: int
    missing: Counter[str]
    profiles: Mapping[str, Profile]

    @classmethod
    def of(cls, chunk: Chunk, names: Sequence[str], uses: Mapping[str, str], roles: Roles) -> Survey:
        """`names` decide which rows are complete; the columns in `uses` are profiled on those rows."""
        gaps = {name: chunk.columns[name].missing() for name in names if not chunk.columns[name].clean}
        missing = +Counter({name: int(mask.sum()) for name, mask in gaps.items()})
        usable = roles.usable(chunk, list(gaps))
        zero_weight = len(Roles().usable(chunk, list(gaps))) - len(usable) if roles.weights else 0
        roles.offset_of(usable)
        profiles = {}
        for name, use in uses.items() if len(usable) else ():
            check_finite(name, usable.columns[name])
            profiles[name] = Profile.of(name, use, usable.columns[name])
        return cls(len(chunk), len(usable), zero_weight, missing, profiles)

    def __add__(self, other: Survey) -> Survey:
        return Survey(
            self.total + other.total,
            self.used + other.used,
            self.zero_weight + other.zero_weight,
            self.missing + other.missing,
            merge_profiles(self.profiles, other.profiles),
        )


def strictest(uses: Collection[str]) -> str:
    """A column under C() needs its labels counted even if it is a number."""
    return next(use for use in (CODED, BARE, INSIDE, CLUSTER) if use in uses)
