"""Boosted trees on a design's terms, which take categories and missing values as they are."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fairstats.core.arrays import Array, ratio
from fairstats.core.parts import Data
from fairstats.core.sampling import row_hashes
from fairstats.data.roles import Roles
from fairstats.data.sources import EVERY_ROW, Chunk, Source
from fairstats.errors import listing, warn
from fairstats.formula.design import Design, Subterm, Terms
from fairstats.formula.model_data import ModelFrame
from fairstats.predictors.base import OFFSET, PREDICTORS, Predictor
from fairstats.predictors.forest import Forest
from fairstats.predictors.monotone import Monotone


@dataclass(frozen=True, eq=False)
class Features:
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


@PREDICTORS.register
@dataclass(frozen=True, eq=False, kw_only=True)
class TreePredictor(Predictor):
    """calibration(intercept + trees + offset). `gaps` marks the features that were ever missing in training.

    Attributes
    ----------
    mean_offset : over the training rows
    """

    kind = "trees"

    forest: Forest
    intercept: float
    calibration: Monotone
    gaps: Array
    mean_offset: float

    @cached_property
    def features(self) -> Features:
        return Features(self.design, self.terms)

    def frame(self, chunk: Chunk, strict: bool) -> ModelFrame:
        return frame_with_gaps(chunk, self.design, self.factors, self.offsets, strict)

    def _read(self, frame: ModelFrame, quiet: bool) -> tuple[Array, Array | float]:
        """The features, and the offset without any exposure."""
        features, offset = self.features.of(frame), Roles(offset=self.offsets.offset).offset_of(frame.chunk)
        if not quiet and (new := np.isnan(features) & ~(self.gaps > 0)).any():
            names = dict.fromkeys(np.array(self.features.owners)[new.any(axis=0)].tolist())
            warn(
                f"{listing(names)} was never missing in training, but is in {new.any(axis=1).sum():,} of these rows. "
                "The data cannot tell what to predict there, and they are scored like a common case."
            )
        return self.features.coded(features), 0.0 if offset is None else offset

    def scores(self, frame: ModelFrame, quiet: bool = False) -> Array:
        features, offset = self._read(frame, quiet)
        return (self.calibration(self.intercept + self.forest.predict(features) + offset) - offset)[:, None]

    def contributions(self, frame: ModelFrame) -> dict[str, Array]:
        """Shapley values. Calibration stretches a row's distance from the mean score, and each of them alike."""
        features, offset = self._read(frame, False)
        values, owners = self.forest.shapley(features), np.array(self.features.owners)
        parts = {name: values[:, :-1][:, owners == name].sum(axis=1) for name in dict.fromkeys(self.features.owners)}
        mean, beyond = self.intercept + values[:, -1] + self.mean_offset, offset - self.mean_offset
        distance = values[:, :-1].sum(axis=1) + beyond
        stretch = ratio(np.abs(self.calibration(mean + distance) - self.calibration(mean)), np.abs(distance), 1.0)
        found = {name: part * stretch for name, part in parts.items()}
        found |= {} if self.offsets.offset is None else {OFFSET: beyond * stretch - offset}
        return {name: part[:, None] for name, part in found.items()}

    def check(self, outputs: int) -> None:
        self.forest.check(self.features.codes)
        knots, slopes = self.calibration.knots, self.calibration.slopes
        rises = slopes.shape == (len(knots) + 1,) and (slopes > 0).all() and (np.diff(knots) > 0).all()
        if outputs != 1 or not rises or self.gaps.shape != self.features.codes.shape:
            raise ValueError("the trees do not fit their design")

    def to_data(self) -> Data:
        line = self.calibration
        return {
            "kind": self.kind, **self.forest.to_data(), "intercept": self.intercept, "gaps": self.gaps,
            "mean_offset": self.mean_offset,
            "calibration": {"knots": line.knots, "slopes": line.slopes, "anchor": line.anchor, "height": line.height},
        }  # fmt: skip

    @classmethod
    def from_data(cls, data: Data, **shared: Any) -> TreePredictor:
        line = data["calibration"]
        return cls(
            forest=Forest.from_data(data), intercept=data["intercept"], gaps=data["gaps"],
            mean_offset=data["mean_offset"],
            calibration=Monotone(line["knots"], line["slopes"], line["anchor"], line["height"]), **shared,
        )  # fmt: skip
