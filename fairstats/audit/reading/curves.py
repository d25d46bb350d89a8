"""The mean prediction and the mean error along a numeric attribute, by least squares on a spline.

A curve takes two more passes over the rows, one for its coefficients and one for their sandwich, so it waits until it
is asked for.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import scipy

from fairstats.audit.reading.aggregation import Aggregation
from fairstats.audit.statistics.distribution import Distribution
from fairstats.audit.statistics.intervals import as_columns
from fairstats.audit.statistics.splines import NaturalSpline, knots_for_curve
from fairstats.core.arrays import Array
from fairstats.core.threads import in_threads
from fairstats.data.columns import Column
from fairstats.data.sources import EVERY_ROW, Chunk, Source, T, merge_all, merge_dicts
from fairstats.errors import FairstatsError, InputError, listing
from fairstats.inference.degrees_of_freedom import VarianceSums
from fairstats.inference.sandwich import ScoreSums, inflation

BLOCK_ROWS = 16_384
POINTS = 101


@dataclass(frozen=True, eq=False)
class _Block:
    """Some rows that have both the attribute and one `response`, which is "mean" or "error"."""

    response: str
    attribute: Array
    basis: Array
    values: Array
    weights: Array
    counts: Array | None
    clusters: list[Column]


@dataclass(frozen=True, eq=False)
class _NormalEquations:
    """B'WB and B'Wy for the basis B, and the range of the attribute on these rows."""

    gram: Array
    moments: Array
    lowest: float
    highest: float

    @classmethod
    def of(cls, block: _Block) -> _NormalEquations:
        weighted = block.basis.T * block.weights
        return cls(weighted @ block.basis, weighted @ block.values, block.attribute.min(), block.attribute.max())

    def __add__(self, other: _NormalEquations) -> _NormalEquations:
        return _NormalEquations(
            gram=self.gram + other.gram,
            moments=self.moments + other.moments,
            lowest=min(self.lowest, other.lowest),
            highest=max(self.highest, other.highest),
        )

    @cached_property
    def bread(self) -> Array:
        return np.linalg.pinv(self.gram, rcond=1e-12, hermitian=True)

    @property
    def coefficients(self) -> Array:
        return self.bread @ self.moments

    def scores(self, block: _Block) -> ScoreSums:
        """Independent rows get HC3's. Clusters also get their sums of the basis, for the degrees of freedom."""
        weighted_residuals = block.weights * (block.values - block.basis @ self.coefficients)
        if block.clusters:
            terms = np.hstack([block.basis * weighted_residuals[:, None], block.basis * block.weights[:, None]])
            return ScoreSums.of(terms, block.counts, block.clusters)
        leverage = block.weights * np.einsum("ij,ij->i", block.basis @ self.bread, block.basis)
        if block.counts is not None:
            leverage /= block.counts
        weighted_residuals *= np.sqrt(inflation(leverage, "HC3"))
        return ScoreSums.of(block.basis * weighted_residuals[:, None], block.counts, ())

    def band(self, sums: ScoreSums, points: Array, basis: Array, alpha: float) -> Array:
        """(3, points): the curve and its interval at each point. It is NaN where these rows say nothing of it."""
        knots = len(self.gram)
        loadings = basis @ self.bread
        meat = sums.meat()
        variances = ((loadings @ meat.products[:knots, :knots]) * loadings).sum(axis=1)
        df: Array | float = meat.df(knots) if meat.df(knots) > 0 else np.nan
        if sums.ways and meat.df(knots) > 0:
            variances *= meat.factor(knots)
            df = _cluster_df(sums.ways[0].sums[:, knots:-1], loadings, meat.factor(knots))

        curve = basis @ self.coefficients
        margin = scipy.special.stdtrit(df, 1 - alpha / 2) * np.sqrt(np.maximum(variances, 0))
        is_determined = np.abs(loadings @ self.gram - basis).max(axis=1) < 1e-3
        is_within = (points >= self.lowest) & (points <= self.highest)
        return np.where(is_determined & is_within, [curve, curve - margin, curve + margin], np.nan)


def _cluster_df(basis_sums: Array, loadings: Array, factor: float) -> Array:
    """At each point, as if a cluster's rows shared one error. Few of many clusters may bear on a point."""
    df = []
    for loading in loadings:
        parts = (basis_sums @ loading)[:, None] ** 2
        leverage = parts / max(parts.sum(), np.finfo(float).tiny)
        df.append(VarianceSums.of(parts, leverage, "HC1").df(factor)[0])
    return np.minimum(df, len(basis_sums) - 1)


@dataclass(frozen=True, eq=False)
class _CurveReader:
    """What each pass does with one chunk."""

    attribute: str
    spline: NaturalSpline
    aggregation: Aggregation

    def equations(self, chunk: Chunk) -> dict[str, _NormalEquations] | None:
        return merge_all(merge_dicts, self._of_each_block(_NormalEquations.of, chunk))

    def scores(self, equations: Mapping[str, _NormalEquations], chunk: Chunk) -> dict[str, ScoreSums]:
        parts: dict[str, list[ScoreSums]] = {}
        for by_response in self._of_each_block(lambda block: equations[block.response].scores(block), chunk):
            for response, scores in by_response.items():
                parts.setdefault(response, []).append(scores)
        return {response: sums for response in parts if (sums := ScoreSums.merge(parts[response]))}

    def _of_each_block(self, summarise: Callable[[_Block], T], chunk: Chunk) -> list[dict[str, T]]:
        """For each run of the rows that have the attribute, a summary by response."""
        usable, _, _ = self.aggregation.columns.usable(chunk)
        usable = usable.take(usable.complete([self.attribute]))
        runs = [usable.take(slice(start, start + BLOCK_ROWS)) for start in range(0, len(usable), BLOCK_ROWS)]
        return in_threads(lambda run: {block.response: summarise(block) for block in self._blocks(run)}, runs)

    def _blocks(self, chunk: Chunk) -> Iterator[_Block]:
        columns = self.aggregation.columns
        rows, weights, counts = columns.usable(chunk)
        attribute = rows.columns[self.attribute].values.astype(float)
        basis = self.spline.basis(attribute)
        for variate in self.aggregation.variates(self.aggregation.predictions[0], rows):
            if variate.statistic not in ("mean", "error"):
                continue
            known: Array | slice = EVERY_ROW if variate.among is None or variate.among.all() else variate.among
            values = variate.values[known]
            if not len(values):
                continue
            yield _Block(
                response=variate.statistic,
                attribute=attribute[known],
                basis=basis[known],
                values=values,
                weights=np.ones(len(values)) if weights is None else weights[known],
                counts=None if counts is None else counts[known],
                clusters=[rows.columns[key][known] for key in columns.roles.clusters],
            )


@dataclass(frozen=True, eq=False)
class CurveFitter:
    """The audited rows, with each numeric attribute's distribution on them."""

    source: Source
    aggregation: Aggregation
    marginals: Mapping[str, Distribution]
    error_unit: float
    level: float

    def curve(self, attribute: str) -> pd.DataFrame:
        marginal = self.marginals[attribute]
        spline = NaturalSpline.of(marginal, knots_for_curve(marginal.effective_size))
        reader = _CurveReader(attribute, spline, self.aggregation)
        self.source.verify()
        equations = self.source.reduce(reader.equations, merge_dicts) or {}
        # The basis adds up to 1, so its products add up to the rows' weight.
        if "mean" not in equations or not np.isclose(equations["mean"].gram.sum(), marginal.total, rtol=1e-7, atol=0):
            raise InputError("The rows have changed since they were audited. Audit them again.")
        scores = self.source.reduce(partial(reader.scores, equations), merge_dicts)
        assert scores is not None

        points = _points(marginal, spline)
        basis = spline.basis(points)
        bands = {name: equations[name].band(scores[name], points, basis, 1 - self.level) for name in equations}
        prediction = self.aggregation.predictions[0]
        columns = as_columns("prediction", bands["mean"] * prediction.unit + prediction.centre)
        if "error" in bands:
            columns |= as_columns("error", bands["error"] * self.error_unit)
        return pd.DataFrame(columns, pd.Index(points, name=attribute))


def _points(marginal: Distribution, spline: NaturalSpline) -> Array:
    """Between the outer knots: each value of an attribute that takes few, such as whole years, or else even steps."""
    first = spline.knots[0]
    last = spline.knots[-1]
    values = marginal.values[(marginal.values >= first) & (marginal.values <= last)]
    is_discrete = 1 < len(values) <= min(POINTS, marginal.effective_size / 3)
    return values if is_discrete else np.linspace(first, last, POINTS)


class Curves:
    """An audit's curves, each of which is fitted once, when it is first wanted."""

    def __init__(self, fitter: CurveFitter) -> None:
        self.attributes = list(fitter.marginals)
        self._fitter: CurveFitter | None = fitter
        self._fitted: dict[str, pd.DataFrame] = {}

    def of(self, attribute: str) -> pd.DataFrame:
        if attribute not in self._fitted:
            if self._fitter is None:
                raise InputError(
                    f"The curve of {listing([attribute])} needs the rows, which could no longer be read when this "
                    "audit was pickled. Audit them again."
                )
            self._fitted[attribute] = self._fitter.curve(attribute)
        return self._fitted[attribute]

    def can_fit(self, attribute: str) -> bool:
        """False if the rows are gone or have changed, which must not cost the caller the rest of the audit."""
        with suppress(FairstatsError, OSError):
            self.of(attribute)
        return attribute in self._fitted

    def __getstate__(self) -> dict[str, Any]:
        """The fitter holds the rows, so a pickle has only its results."""
        fitted = {attribute: self.of(attribute) for attribute in self.attributes if self.can_fit(attribute)}
        return {"attributes": self.attributes, "_fitter": None, "_fitted": fitted}
