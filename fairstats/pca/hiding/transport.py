"""Scores that are moved until all groups have one joint distribution.

Each step turns the scores at random, moves each axis to its barycentre, and turns them back. Noise comes first, since
discrete columns put each group's scores on a lattice of its own, which no map of one axis at a time would hide.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy

from fairstats.core.arrays import Array, check_shapes
from fairstats.core.parts import Data
from fairstats.core.sampling import row_hashes
from fairstats.formula.design import Design
from fairstats.formula.model_data import ModelFrame
from fairstats.groups.attribute_values import attribute_sources, attribute_values
from fairstats.groups.barycentre import (
    FEWEST_PEOPLE,
    Barycentre,
    GroupBarycentre,
    NumericBarycentre,
    barycentre_from_data,
)
from fairstats.predictors.base import PREDICTORS
from fairstats.predictors.linear import LinearPredictor

# Many small steps do better than a few exact ones, and make a smaller file.
QUANTILES = 50


@dataclass(frozen=True, eq=False)
class TransportStep:
    """An orthogonal `rotation`, and `maps` for each axis and attribute, the attribute varying fastest."""

    rotation: Array
    maps: tuple[Barycentre, ...]

    @classmethod
    def fit(
        cls, scores: Array, attributes: Array, n_levels: Sequence[int], weights: Array | None, rotation: Array
    ) -> tuple[TransportStep, Array]:
        """With the moved scores. `n_levels` is 0 for an attribute that is a number."""
        turned = rotation.T @ scores.T
        maps: list[Barycentre] = []
        for axis in turned:
            for values, count in zip(attributes.T, n_levels, strict=True):
                if count:
                    maps.append(GroupBarycentre.fit(axis, values.astype(int), count, weights, most_quantiles=QUANTILES))
                else:
                    maps.append(NumericBarycentre.fit(axis, values, weights, most_quantiles=QUANTILES))
                axis[:] = _moved(maps[-1], axis, values)
        return cls(rotation, tuple(maps)), (rotation @ turned).T

    def apply(self, scores: Array, attributes: Array) -> Array:
        turned = self.rotation.T @ scores.T
        maps = iter(self.maps)
        for axis in turned:
            for values in attributes.T:
                axis[:] = _moved(next(maps), axis, values)
        return np.asarray(self.rotation @ turned).T


def _moved(barycentre: Barycentre, axis: Array, values: Array) -> Array:
    return barycentre.apply(axis, values.astype(int) if isinstance(barycentre, GroupBarycentre) else values)


def levels_of_attributes(design: Design) -> list[int]:
    """How many each has, or 0 for a number."""
    return [design.factors[source].n_levels if isinstance(source, int) else 0 for source in attribute_sources(design)]


def without_small_groups(attributes: Array, n_levels: Sequence[int]) -> Array:
    """With -1 for a group that has too few people for maps of its own, however often they are drawn."""
    attributes = attributes.copy()
    for values, count in zip(attributes.T, n_levels, strict=True):
        if count:
            codes = values.astype(int)
            values[np.bincount(codes)[codes] < FEWEST_PEOPLE] = -1
    return attributes


def fit_transport(
    scores: Array, attributes: Array, n_levels: Sequence[int], weights: Array | None, n_steps: int, seed: int
) -> tuple[TransportStep, ...]:
    generator = np.random.default_rng(seed)
    steps = []
    for _ in range(n_steps):
        rotation, _ = np.linalg.qr(generator.normal(size=(scores.shape[1],) * 2))
        step, scores = TransportStep.fit(scores, attributes, n_levels, weights, rotation)
        steps.append(step)
    return tuple(steps)


def transported(steps: Sequence[TransportStep], scores: Array, attributes: Array) -> Array:
    for step in steps:
        scores = step.apply(scores, attributes)
    return scores


@PREDICTORS.register
@dataclass(frozen=True, eq=False, kw_only=True)
class TransportPredictor(LinearPredictor):
    """Linear scores, with `noise` of these standard deviations added, and then taken through the `steps`."""

    kind = "transport"

    noise: Array
    seed: int
    steps: tuple[TransportStep, ...]

    def scores(self, frame: ModelFrame, quiet: bool = False) -> Array:
        linear = super().scores(frame, quiet)
        if not len(frame):
            return linear
        attributes = attribute_values(self.design, attribute_sources(self.design), frame.chunk)
        return transported(self.steps, linear + self.noise * self._normals(frame), attributes)

    def _normals(self, frame: ModelFrame) -> Array:
        """Drawn from the seed, each row's index label and its values, so that a row gets the same in any batch."""
        values = np.column_stack([frame.values[position] for position in self.factors])
        labels = pd.util.hash_pandas_object(frame.chunk.index).to_numpy()
        keys = row_hashes(values.astype(float), self.seed) ^ labels
        by_score = np.add.outer(keys, np.arange(len(self.noise), dtype=np.uint64))
        bits = pd.util.hash_array(by_score.ravel()).reshape(by_score.shape) >> np.uint64(12)
        return np.asarray(scipy.special.ndtri((bits + 0.5) / 2**52))

    def check(self, outputs: int) -> None:
        super().check(outputs)
        check_shapes((self.noise, (outputs,)))
        expected = levels_of_attributes(self.design) * outputs
        for step in self.steps:
            check_shapes((step.rotation, (outputs, outputs)))
            n_levels = [len(one.map_of) if isinstance(one, GroupBarycentre) else 0 for one in step.maps]
            if self.blind or not 0 <= self.seed < 2**63 or n_levels != expected:
                raise ValueError("the transport does not fit its design")

    def to_data(self) -> Data:
        steps = [{"rotation": step.rotation, "maps": [one.to_data() for one in step.maps]} for step in self.steps]
        return {**super().to_data(), "noise": self.noise, "seed": self.seed, "steps": steps}

    @classmethod
    def from_data(cls, data: Data, **shared: Any) -> Self:
        steps = [
            TransportStep(step["rotation"], tuple(map(barycentre_from_data, step["maps"]))) for step in data["steps"]
        ]
        return super().from_data(data, noise=data["noise"], seed=data["seed"], steps=tuple(steps), **shared)
