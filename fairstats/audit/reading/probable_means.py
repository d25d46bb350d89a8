"""The means of groups that are known only by probabilities.

The slope estimate of a group's mean is its coefficient in the regression on the probabilities. The weighted estimate
is the mean with the group's probability as the weight, which draws all groups towards each other.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from fairstats.audit.reading.aggregation import Aggregation
from fairstats.audit.reading.coding import OutcomeCoding
from fairstats.audit.statistics.paired import LinearisedStatistic
from fairstats.core.arrays import Array, ratio
from fairstats.core.moments import cod
from fairstats.data.probabilities import ProbableGroups
from fairstats.data.sources import Chunk, Source, merge_all
from fairstats.errors import InputError
from fairstats.inference.sandwich import Meat, ScoreSums

BLOCK_ROWS = 16_384
# These have a weighted estimate too. They are the first of the responses.
WEIGHTED = ("mean", "rate")


@dataclass(frozen=True, eq=False)
class ProbableMeans:
    """For each statistic, the groups' means by slope and by weight, with their joint errors.

    The `influence` of a mean here is not by row, but has the same products with the others' as if it were.

    Attributes
    ----------
    by_slope, by_weight : for each statistic, a mean for each group. "square" is that of the squared error
    denominators : for a statistic of some rows only, their share of each group, by slope
    counts, totals : each group's expected number of rows, and weight
    unknown : the number of rows without probabilities
    units : how many rows or clusters the errors rest on
    explained : the CoD of the scores on the probabilities
    sd : of the scores
    """

    by_slope: Mapping[str, list[LinearisedStatistic]]
    by_weight: Mapping[str, list[LinearisedStatistic]]
    denominators: Mapping[str, list[LinearisedStatistic]]
    counts: Array
    totals: Array
    unknown: int
    units: int
    explained: float
    sd: float


class _Response(NamedTuple):
    """A variable to regress on the probabilities. A statistic of some rows only is a ratio of two such slopes."""

    statistic: str
    is_denominator: bool = False


@dataclass(frozen=True, eq=False)
class _ProbabilityBlock:
    """Some rows, with their `chances` (rows, groups) of being in each group."""

    rows: Chunk
    chances: Array
    weights: Array
    counts: Array
    responses: Mapping[_Response, Array]


@dataclass(frozen=True, eq=False)
class _ProbabilityProducts:
    """The weighted sums of the probabilities times other things.

    `products` has a row for each group. Its columns are for the probabilities, the `responses`, the squared score, and
    each row's count over its weight.
    """

    responses: Sequence[_Response]
    products: Array
    unknown: float

    @classmethod
    def of(cls, block: _ProbabilityBlock) -> _ProbabilityProducts:
        squared_score = block.responses[_Response("mean")] ** 2
        columns = [*block.chances.T, *block.responses.values(), squared_score, block.counts / block.weights]
        products = (block.chances.T * block.weights) @ np.column_stack(columns)
        unknown = float(block.counts @ ~block.chances.any(axis=1))
        return cls(list(block.responses), products, unknown)

    def __add__(self, other: _ProbabilityProducts) -> _ProbabilityProducts:
        return _ProbabilityProducts(self.responses, self.products + other.products, self.unknown + other.unknown)

    @property
    def with_chances(self) -> Array:
        return self.products[:, : len(self.products)]

    @property
    def with_responses(self) -> Array:
        return self.products[:, len(self.products) : -2]

    @property
    def with_squared_score(self) -> Array:
        return self.products[:, -2]

    @property
    def expected_counts(self) -> Array:
        return self.products[:, -1]


@dataclass(frozen=True, eq=False)
class _ProbabilityRegression:
    """Both estimates of the groups' means.

    Attributes
    ----------
    bread : (groups, groups), the inverse of the probabilities' cross-products
    reciprocal_totals : 1 over each group's expected weight
    slopes : (groups, responses)
    weighted : (groups, those responses that are `WEIGHTED`)
    """

    bread: Array
    reciprocal_totals: Array
    slopes: Array
    weighted: Array

    def influence(self, block: _ProbabilityBlock) -> Array:
        """(rows, responses times groups): on the slopes, and then on the weighted means."""
        responses = np.column_stack(list(block.responses.values()))
        residuals = responses - block.chances @ self.slopes
        loadings = (block.chances @ self.bread) * block.weights[:, None]
        on_slopes = [loadings * residual[:, None] for residual in residuals.T]

        shares = block.chances * self.reciprocal_totals * block.weights[:, None]
        on_weighted = [shares * (responses[:, [column]] - means) for column, means in enumerate(self.weighted.T)]
        return np.hstack([*on_slopes, *on_weighted])


@dataclass(frozen=True, eq=False)
class _ProbabilityReader:
    """What each pass does with one chunk."""

    groups: ProbableGroups
    aggregation: Aggregation
    prediction: OutcomeCoding

    def products(self, chunk: Chunk) -> _ProbabilityProducts | None:
        return merge_all(operator.add, map(_ProbabilityProducts.of, self._blocks(chunk)))

    def score_sums(self, regression: _ProbabilityRegression, chunk: Chunk) -> ScoreSums | None:
        parts = []
        for block in self._blocks(chunk):
            clusters = [block.rows.columns[key] for key in self.aggregation.columns.roles.clusters]
            parts.append(ScoreSums.of(regression.influence(block), block.counts, clusters))
        return ScoreSums.merge(parts)

    def _blocks(self, chunk: Chunk) -> Iterator[_ProbabilityBlock]:
        columns = self.aggregation.columns
        usable, _, _ = columns.usable(chunk)
        for start in range(0, len(usable), BLOCK_ROWS):
            rows, weights, counts = columns.usable(usable.take(slice(start, start + BLOCK_ROWS)))
            responses = self._responses(rows)
            ones = np.ones(len(rows))
            yield _ProbabilityBlock(
                rows=rows,
                chances=self.groups.chances(rows),
                weights=ones if weights is None else weights,
                counts=ones if counts is None else counts,
                responses=responses,
            )

    def _responses(self, rows: Chunk) -> dict[_Response, Array]:
        responses = {}
        for statistic, values, among in self.aggregation.variates(self.prediction, rows):
            if among is None:
                responses[_Response(statistic)] = values
            else:
                responses[_Response(statistic)] = np.where(among > 0, values * among, 0.0)
                responses[_Response(statistic, is_denominator=True)] = among
        if _Response("error") in responses:
            responses[_Response("square")] = responses[_Response("error")] ** 2
        return responses


def probable_means(
    source: Source, groups: ProbableGroups, aggregation: Aggregation, prediction: OutcomeCoding
) -> ProbableMeans:
    """In two passes: one for the means, and one for each row's influence on them."""
    reader = _ProbabilityReader(groups, aggregation, prediction)
    sums = source.reduce(reader.products)
    assert sums is not None
    totals = sums.with_chances.sum(axis=1)
    if not totals.any():
        raise InputError(f"The probabilities of {groups.name!r} are missing in every row that has a prediction.")

    weighted_statistics = [response.statistic for response in sums.responses if response.statistic in WEIGHTED]
    bread = ratio(groups.slopes(sums.with_chances), totals, 0.0)
    reciprocal_totals = ratio(1.0, totals, 0.0)
    regression = _ProbabilityRegression(
        bread=bread,
        reciprocal_totals=reciprocal_totals,
        slopes=bread.T @ sums.with_responses,
        weighted=sums.with_responses[:, : len(weighted_statistics)] * reciprocal_totals[:, None],
    )

    score_sums = source.reduce(partial(reader.score_sums, regression))
    assert score_sums is not None
    meat = score_sums.meat()
    estimates = _with_joint_errors(np.c_[regression.slopes, regression.weighted].T, meat)
    slopes = len(sums.responses)
    by_slope, denominators = _conditional_means(dict(zip(sums.responses, estimates[:slopes], strict=True)))
    explained, sd = _variance_explained(sums, regression.slopes[:, 0], totals.sum())
    return ProbableMeans(
        by_slope=by_slope,
        by_weight=dict(zip(weighted_statistics, estimates[slopes:], strict=True)),
        denominators=denominators,
        counts=sums.expected_counts,
        totals=totals,
        unknown=int(sums.unknown),
        units=meat.clusters or meat.count,
        explained=explained,
        sd=sd,
    )


def _with_joint_errors(means: Array, meat: Meat) -> list[list[LinearisedStatistic]]:
    """Give each of the `means` (responses, groups) its row in a square root of their covariance."""
    groups = means.shape[1]
    covariance = meat.products * np.nan_to_num(meat.factor(rank=groups), nan=1.0)
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    root = eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))
    by_response = root.reshape(-1, groups, len(eigenvalues))
    return [
        list(map(LinearisedStatistic, values, errors))
        for values, errors in zip(means.tolist(), by_response, strict=True)
    ]


def _conditional_means(
    slopes: Mapping[_Response, list[LinearisedStatistic]],
) -> tuple[dict[str, list[LinearisedStatistic]], dict[str, list[LinearisedStatistic]]]:
    """Each statistic's means among the rows that it is about, and the denominators that this divides by."""
    means = {response.statistic: by_group for response, by_group in slopes.items() if not response.is_denominator}
    denominators = {response.statistic: by_group for response, by_group in slopes.items() if response.is_denominator}
    if "square" in means:
        denominators["square"] = denominators["error"]
    for statistic, shares in denominators.items():
        means[statistic] = [total / share for total, share in zip(means[statistic], shares, strict=True)]
    return means, denominators


def _variance_explained(sums: _ProbabilityProducts, slopes: Array, weight: float) -> tuple[float, float]:
    """The CoD of the scores on the probabilities, from their `slopes`, and the scores' standard deviation."""
    score_totals = sums.with_responses[:, 0]
    mean = score_totals.sum() / weight
    variance = max(sums.with_squared_score.sum() / weight - mean**2, 0.0)
    fitted_variance = max(slopes @ score_totals / weight - mean**2, 0.0)
    return cod(fitted_variance, variance, 1e-14), float(np.sqrt(variance))
