"""A design's terms as features for trees, which take categories and missing values as they are."""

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
        subterms = [subterm for terms in self.terms for subterm in terms.subterms if subterm.names]
        return [(subterm, self._n_levels(subterm)) for subterm in subterms]

    def _n_levels(self, subterm: Subterm) -> int:
        if len(subterm.factors) != 1:
            return 0
        return len(self.design.factors[subterm.factors[0]].levels or ())

    @cached_property
    def owners(self) -> list[str]:
        """Each feature's term."""
        owners: list[str] = []
        for subterm, n_levels in self._subterms:
            by_column = self.design.owners(Terms((subterm,)))
            owners += by_column[:1] if n_levels else by_column
        return owners

    @cached_property
    def codes(self) -> Array:
        """How many codes each feature has, with the last for a missing value.

        A number has none. Two levels count as the numbers 0 and 1.
        """
        counts = []
        for subterm, n_levels in self._subterms:
            if n_levels > 2:
                counts.append(n_levels + 1)
            elif n_levels:
                counts.append(0)
            else:
                counts += [0] * len(subterm.names)
        return np.array(counts, dtype=int)

    def of(self, frame: ModelFrame) -> Array:
        """(rows, features), with NaN for a missing value."""
        features = np.full((len(frame), len(self.owners)), np.nan, order="F")
        if not len(frame):
            return features
        start = 0
        for subterm, n_levels in self._subterms:
            stop = start + (1 if n_levels else len(subterm.names))
            if n_levels or subterm.plain:
                features[:, start:stop] = frame.values[subterm.factors[0]].reshape(len(frame), -1)
            else:
                _fill_complete_rows(features[:, start:stop], subterm, frame)
            start = stop
        return features

    def coded(self, features: Array) -> Array:
        """In place, with a missing category as a code of its own."""
        for column in np.flatnonzero(self.codes):
            features[np.isnan(features[:, column]), column] = self.codes[column] - 1
        return features


def _fill_complete_rows(out: Array, subterm: Subterm, frame: ModelFrame) -> None:
    """Write a subterm's columns, in the rows that have all of its factors."""
    values = {position: frame.values[position] for position in subterm.factors}
    is_complete = ~np.isnan(np.column_stack(list(values.values()))).any(axis=1)
    if not is_complete.any():
        return
    complete_values = {}
    for position, contrast in zip(values, subterm.contrasts, strict=True):
        # A category's codes were made floats, so that they could be NaN.
        dtype = float if contrast is None else int
        complete_values[position] = values[position][is_complete].astype(dtype)
    out[is_complete] = subterm.columns(complete_values, slice(None)).T


def frame_with_gaps(chunk: Chunk, design: Design, factors: Sequence[int], roles: Roles, strict: bool) -> ModelFrame:
    """Each factor is NaN where it is missing. Only a row that lacks a role, or has an unseen level, is left out."""
    usable = np.zeros(len(chunk), dtype=bool)
    usable[roles.usable_rows(chunk, ())] = True
    values = {}
    for position in dict.fromkeys(factors):
        inputs = Chunk(chunk.index, {name: chunk.columns[name] for name in design.reads([position])})
        values[position] = _factor_with_gaps(inputs, design, position, strict)
        if not strict and design.factors[position].levels is not None:
            # A category that is NaN although its inputs are all there has an unseen level.
            complete = inputs.complete(inputs.columns)
            usable[complete] &= ~np.isnan(values[position][complete])

    if usable.all():
        return ModelFrame(chunk, values, roles, EVERY_ROW, len(chunk))
    usable_values = {position: column[usable] for position, column in values.items()}
    return ModelFrame(chunk.take(usable), usable_values, roles, usable, len(chunk))


def _factor_with_gaps(inputs: Chunk, design: Design, position: int, strict: bool) -> Array:
    """One factor's values in every row, as floats."""
    frame = ModelFrame.of(inputs, design, [position], Roles(), strict)
    width = design.factors[position].width
    no_rows = np.empty((0, width) if width > 1 else 0)
    return frame.padded(frame.values.get(position, no_rows).astype(float, copy=False))


def hashes_with_gaps(chunk: Chunk, design: Design, factors: Sequence[int], roles: Roles) -> tuple[ModelFrame, Array]:
    """The usable rows, and a hash of each one's values of these factors."""
    frame = frame_with_gaps(chunk, design, factors, roles, False)
    values = np.column_stack([frame.values[position] for position in factors])
    return frame, row_hashes(np.nan_to_num(values, nan=-np.pi))


def digest_with_gaps(source: Source, design: Design, roles: Roles) -> str:
    """A hash of the rows' attributes and predictors, whatever their order."""
    factors = [*design.sensitive.factors, *design.predictors.factors]

    def sum_of_hashes(chunk: Chunk) -> Array:
        frame, hashes = hashes_with_gaps(chunk, design, factors, roles)
        counts = roles.counts_of(frame.chunk)
        if counts is not None:
            hashes = hashes * counts.astype(np.uint64)
        return hashes.sum(keepdims=True)

    total = source.reduce(sum_of_hashes)
    digest = 0 if total is None else int(total[0])
    return f"{digest:016x}"
