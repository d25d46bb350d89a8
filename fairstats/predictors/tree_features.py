"""Boosted trees on a design's terms, which take categories and missing values as they are."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairstats.core.arrays import Array
from fairstats.core.sampling import row_hashes
from fairstats.data.roles import Roles
from fairstats.data.sources import EVERY_ROW, Chunk, Source
from fairstats.formula.design import Design, Subterm, Terms
from fairstats.formula.model_data import ModelFrame


@dataclass(frozen=True, eq=False)
class TreeFeatures:
    """What the trees split on. A category by itself is one feature, of its codes. Any other term gives its columns."""

    design: Design
    terms: Sequence[Terms]

    @cached_property
    def _subterms(self) -> list[tuple[Subterm, int]]:
        """Each with its number of levels, if it is a category by itself."""
        factors = self.design.factors
        return [
            (each, len(factors[each.factors[0]].levels or ()) if len(each.factors) == 1 else 0)
            for terms in self.terms
            for each in terms.subterms
            if each.names
        ]

    @cached_property
    def owners(self) -> list[str]:
        """Each feature's term."""
        named = ((self.design.owners(Terms((each,))), levels) for each, levels in self._subterms)
        return [name for names, levels in named for name in (names[:1] if levels else names)]

    @cached_property
    def codes(self) -> Array:
        """How many each feature has, with the last for a missing value. Two levels count as the numbers 0 and 1."""
        each = ([(levels + 1) * (levels > 2)] if levels else [0] * len(its.names) for its, levels in self._subterms)
        return np.array([count for counts in each for count in counts], dtype=int)

    def of(self, frame: ModelFrame) -> Array:
        """(rows, features), with NaN for a missing value."""
        out, start = np.full((len(frame), len(self.owners)), np.nan, order="F"), 0
        for subterm, levels in self._subterms if len(frame) else ():
            values, width = {at: frame.values[at] for at in subterm.factors}, 1 if levels else len(subterm.names)
            if levels or subterm.plain:
                out[:, start : start + width] = values[subterm.factors[0]].reshape(len(frame), -1)
            elif (known := ~np.isnan(np.column_stack(list(values.values()))).any(axis=1)).any():
                kinds = (float if each is None else int for each in subterm.contrasts)
                values = {at: its[known].astype(kind) for (at, its), kind in zip(values.items(), kinds, strict=True)}
                out[known, start : start + width] = subterm.columns(values, slice(None)).T
            start += width
        return out

    def coded(self, features: Array) -> Array:
        """In place, with a missing category as a code of its own."""
        for at in np.flatnonzero(self.codes):
            features[np.isnan(features[:, at]), at] = self.codes[at] - 1
        return features


def frame_with_gaps(chunk: Chunk, design: Design, factors: Sequence[int], roles: Roles, strict: bool) -> ModelFrame:
    """Each factor is NaN where it is missing. Only a row that lacks a role, or has an unseen level, is left out."""
    usable, values = np.zeros(len(chunk), dtype=bool), {}
    usable[roles.usable_rows(chunk, ())] = True
    for at in dict.fromkeys(factors):
        factor, own = design.factors[at], Chunk(chunk.index, {name: chunk.columns[name] for name in design.reads([at])})
        frame = ModelFrame.of(own, design, [at], Roles(), strict)
        found = frame.values.get(at, np.empty((0, factor.width) if factor.width > 1 else 0))
        values[at] = frame.padded(found.astype(float, copy=False))
        if not strict and factor.levels is not None:
            complete = own.complete(own.columns)
            usable[complete] &= ~np.isnan(values[at][complete])
    if usable.all():
        return ModelFrame(chunk, values, roles, EVERY_ROW, len(chunk))
    return ModelFrame(chunk.take(usable), {at: its[usable] for at, its in values.items()}, roles, usable, len(chunk))


def digest_with_gaps(source: Source, design: Design, roles: Roles) -> str:
    """Of the rows' attributes and predictors, whatever their order."""
    factors = [*design.sensitive.factors, *design.predictors.factors]

    def summarise(chunk: Chunk) -> Array:
        frame = frame_with_gaps(chunk, design, factors, roles, False)
        hashes = row_hashes(np.nan_to_num(np.column_stack([frame.values[at] for at in factors]), nan=-np.pi))
        counts = roles.counts_of(frame.chunk)
        return (hashes if counts is None else hashes * counts.astype(np.uint64)).sum(keepdims=True)

    found = source.reduce(summarise)
    return f"{0 if found is None else int(found[0]):016x}"
