"""The training rows' scores from the parts of a model that never saw them, for an audit of those rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairstats.core.arrays import Array
from fairstats.data.roles import Roles
from fairstats.data.sources import Chunk
from fairstats.formula.design import Design
from fairstats.predictors.tree_features import hashes_with_gaps


@dataclass(frozen=True, eq=False)
class OutOfFoldScores:
    """`linear` (rows, models) has the linear predictors of the fit and then of its baselines, on the `chunk`."""

    design: Design
    chunk: Chunk
    weights: Array
    linear: Array

    def lookup(self, observed: bool) -> Callable[[Chunk], Array]:
        """A function that knows the rows by their values, so that they may come in any order. Others get NaN.

        Rows that are alike in every value share the mean of their scores. The response counts if it is `observed`.
        """
        design = self.design
        factors = [*design.sensitive.factors, *design.predictors.factors]
        if observed:
            factors += design.response.factors
        positions, keys = pd.factorize(self._hashes(self.chunk, factors)[1])
        totals = np.column_stack([np.bincount(positions, self.weights * scores) for scores in self.linear.T])
        means = totals / np.bincount(positions, self.weights)[:, None]
        by_key = pd.DataFrame(means, keys)

        def scores_of(chunk: Chunk) -> Array:
            scores = np.full((len(chunk), self.linear.shape[1]), np.nan)
            kept, hashes = self._hashes(chunk, factors)
            scores[kept] = by_key.reindex(hashes).to_numpy()
            return scores

        return scores_of

    def _hashes(self, chunk: Chunk, factors: Sequence[int]) -> tuple[slice | Array, Array]:
        frame, hashes = hashes_with_gaps(chunk, self.design, factors, Roles())
        return frame.kept, hashes
