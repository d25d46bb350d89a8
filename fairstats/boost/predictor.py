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
from fairstats.predictors.base import OFFSET, Predictor
from fairstats.predictors.tree_features import TreeFeatures, frame_with_gaps


@dataclass(frozen=True, eq=False, kw_only=True)
class TreePredictor(Predictor):
    """Scores a row by calibration(intercept + trees + offset).

    Attributes
    ----------
    gaps : marks the features that were ever missing in training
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

    def _features_and_offset(self, frame: ModelFrame, quiet: bool) -> tuple[Array, Array | float]:
        """The features as the forest reads them, and the offset without any exposure."""
        features = self.features.of(frame)
        offset = Roles(offset=self.offsets.offset).offset_of(frame.chunk)
        if not quiet:
            self._warn_of_new_gaps(features)
        return self.features.coded(features), 0.0 if offset is None else offset

    def _warn_of_new_gaps(self, features: Array) -> None:
        never_missing = ~(self.gaps > 0)
        is_new_gap = np.isnan(features) & never_missing
        if not is_new_gap.any():
            return
        names = dict.fromkeys(np.array(self.features.owners)[is_new_gap.any(axis=0)].tolist())
        n_rows = is_new_gap.any(axis=1).sum()
        warn(
            f"{listing(names)} was never missing in training, but is in {n_rows:,} of these rows. "
            "The data cannot tell what to predict there, so those scores are guesses."
        )

    def scores(self, frame: ModelFrame, quiet: bool = False) -> Array:
        features, offset = self._features_and_offset(frame, quiet)
        calibrated = self.calibration(self.intercept + self.forest.predict(features) + offset)
        return (calibrated - offset)[:, None]

    def contributions(self, frame: ModelFrame) -> dict[str, Array]:
        """Shapley values. Calibration stretches a row's distance from the mean score, and each of them alike."""
        features, offset = self._features_and_offset(frame, quiet=False)
        shapley = self.forest.shapley(features)
        by_feature = shapley[:, :-1]
        mean_score = self.intercept + shapley[:, -1] + self.mean_offset
        centred_offset = offset - self.mean_offset

        distance = by_feature.sum(axis=1) + centred_offset
        calibrated_distance = self.calibration(mean_score + distance) - self.calibration(mean_score)
        stretch = ratio(np.abs(calibrated_distance), np.abs(distance), 1.0)

        owners = np.array(self.features.owners)
        parts = {
            term: by_feature[:, owners == term].sum(axis=1) * stretch for term in dict.fromkeys(self.features.owners)
        }
        if self.offsets.offset is not None:
            parts[OFFSET] = centred_offset * stretch - offset
        return {term: part[:, None] for term, part in parts.items()}

    def check(self, outputs: int) -> None:
        self.forest.check(self.features.codes)
        if outputs != 1 or not self.calibration.rises or self.gaps.shape != self.features.codes.shape:
            raise ValueError("the trees do not fit their design")

    def to_data(self) -> Data:
        return {
            "kind": self.kind,
            **self.forest.to_data(),
            "intercept": self.intercept,
            "gaps": self.gaps,
            "mean_offset": self.mean_offset,
            "calibration": self.calibration.to_data(),
        }

    @classmethod
    def from_data(cls, data: Data, **shared: Any) -> TreePredictor:
        return cls(
            forest=Forest.from_data(data),
            intercept=data["intercept"],
            gaps=data["gaps"],
            mean_offset=data["mean_offset"],
            calibration=Monotone.from_data(data["calibration"]),
            **shared,
        )
