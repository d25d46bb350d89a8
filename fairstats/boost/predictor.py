"""Boosted trees on a design's terms, which take categories and missing values as they are."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fairstats.boost.forest import Forest
from fairstats.boost.monotone import Monotone
from fairstats.core.arrays import Array, ratio
from fairstats.core.parts import Data
from fairstats.data.roles import Roles
from fairstats.data.sources import Chunk
from fairstats.errors import listing, warn
from fairstats.formula.model_data import ModelFrame
from fairstats.predictors.base import OFFSET, PREDICTORS, Predictor
from fairstats.predictors.tree_features import TreeFeatures, frame_with_gaps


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
    def features(self) -> TreeFeatures:
        return TreeFeatures(self.design, self.terms)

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
