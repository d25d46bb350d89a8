"""The columns that an audit reads, and the sums that it keeps of them, which merge across chunks.

A first pass over the rows gives the `Marginals`, which settle the groups and the cutoffs. A second gives `AuditSums`.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

import numpy as np

from fairstats.audit.statistics.distribution import Distribution
from fairstats.audit.statistics.means import ClusterCells, Means
from fairstats.core.arrays import Array
from fairstats.core.moments import Moments
from fairstats.data.columns import Key, check_finite
from fairstats.data.probabilities import ProbableGroups
from fairstats.data.roles import Roles
from fairstats.data.sources import Chunk, Source, T, merge_dicts
from fairstats.data.variables import BARE, CODED, ColumnSummary
from fairstats.errors import InputError

# On a streamed source, a numeric column's distribution is thinned to about this many values.
SKETCH_SIZE = 4096

# The quantities whose mean is taken in each group.
Statistic = Literal[
    "mean",  # the score
    "rate",  # the favourable decision
    "error",  # the prediction less the outcome
    "tpr",
    "fpr",
    "precision",
    "accuracy",
    "seen_if_favoured",  # whether the outcome is known, among the favoured
    "seen_if_not",  # the same among the rest
    "selected",  # the favourable decision, without weights
    "past_median",  # whether the score is strictly past a median at which a tie was split
    "observed",  # the outcome
    "below_10th",  # whether the score is at or below that percentile of all rows
    "below_50th",
    "below_90th",
]
BELOW_PERCENTILES: tuple[Statistic, ...] = ("below_10th", "below_50th", "below_90th")


def sum_over(source: Source, summarise: Callable[[Chunk], T]) -> T:
    """One pass over the rows. In memory they are one chunk, so that all are ranked at once."""
    total = summarise(source.whole("An audit")) if source.in_memory else source.reduce(summarise)
    assert total is not None  # every source has a chunk, if only an empty one
    return total


@dataclass(frozen=True, eq=False)
class Marginals:
    """Each column by itself, and the counts of rows that were given, that were used, and that have no outcome."""

    columns: Mapping[Key, Distribution | ColumnSummary]
    given: int
    used: int
    unobserved: int

    def __add__(self, other: Marginals) -> Marginals:
        for name, marginal in other.columns.items():
            if name in self.columns and type(self.columns[name]) is not type(marginal):
                raise InputError(f"{name!r} holds numbers in some rows and labels in others. Give it one type.")
        return Marginals(
            columns=merge_dicts(self.columns, other.columns),
            given=self.given + other.given,
            used=self.used + other.used,
            unobserved=self.unobserved + other.unobserved,
        )

    def require(self, names: Sequence[Key]) -> None:
        """Refuse a column that has no values."""
        for name in names:
            if name not in self.columns:
                which = " that has a prediction" if self.used < self.given else ""
                raise InputError(f"{name!r} is missing in every row{which}.")


@dataclass(frozen=True, eq=False)
class AuditColumns:
    """The columns of an audit. Those in `coded` are labels even if they are numbers.

    With an `exposure` the predictions are rates, which it multiplies before they are set against the outcome.
    If the attributes are those `of_model`, its formula has said already which of them are numbers. Where that has
    curves or interactions, `terms` has their columns, by the names of the attributes whose CoD is taken on them.
    The last `kernel_features` of those for all of the attributes are a kernel's.
    """

    predictions: Sequence[Key]
    attributes: Sequence[str]
    outcome: Key | None = None
    roles: Roles = Roles()  # noqa: RUF009
    coded: Collection[Key] = ()
    exposure: Key | None = None
    by: Sequence[Key] = ()
    probabilities: Sequence[ProbableGroups] = ()
    of_model: bool = False
    terms: Mapping[tuple[str, ...], Sequence[Key]] = field(default_factory=dict)
    kernel_features: int = 0

    @property
    def together(self) -> tuple[str, ...]:
        """All of the attributes' names."""
        return (*self.attributes, *(probable.name for probable in self.probabilities))

    @property
    def _required(self) -> list[Key]:
        """The columns without which a row has no prediction."""
        return [*self.predictions, self.exposure] if self.exposure else list(self.predictions)

    def usable(self, chunk: Chunk) -> tuple[Chunk, Array | None, Array | None]:
        """The rows that have predictions, with their weights and counts."""
        chunk = self.roles.usable(chunk, self._required)
        return chunk, self.roles.weights_of(chunk), self.roles.counts_of(chunk)

    def unscored(self, chunk: Chunk) -> Chunk:
        """The rows that lack a prediction."""
        scored = chunk.complete(self._required)
        return chunk.take(np.delete(np.arange(len(chunk)), scored))

    def marginals(self, source: Source) -> Marginals:
        """The first pass."""
        limit = None if source.in_memory else SKETCH_SIZE
        return sum_over(source, partial(self._chunk_marginals, limit=limit))

    def _chunk_marginals(self, given: Chunk, limit: int | None) -> Marginals:
        chunk, weights, counts = self.usable(given)
        names = [*self.predictions, *self.attributes, *self.by]
        if self.outcome:
            names.append(self.outcome)

        marginals: dict[Key, Distribution | ColumnSummary] = {}
        for name in names:
            known = ~chunk.columns[name].missing()
            column = chunk.columns[name][known]
            check_finite(name, column)
            if not len(column):
                continue
            numeric = column.kind == "number" or (column.kind == "flag" and name not in self.attributes)
            coded = name in self.coded or name in self.by
            known_counts = None if counts is None else counts[known]
            if numeric and not coded:
                known_weights = None if weights is None else weights[known]
                marginals[name] = Distribution.of(column.values.astype(float), known_weights, limit, known_counts)
            else:
                marginals[name] = ColumnSummary.of(name, CODED if coded else BARE, column, known_counts)

        unobserved = 0 if self.outcome is None else self.roles.size(chunk, chunk.columns[self.outcome].missing())
        return Marginals(marginals, self.roles.size(given), self.roles.size(chunk), unobserved)


@dataclass(frozen=True, eq=False)
class GroupSums:
    """One prediction by one grouping's groups, of which the last is the unknown one."""

    means: Mapping[Statistic, Means]
    distributions: Mapping[int, Distribution]
    cells: Mapping[Statistic, ClusterCells]

    def __add__(self, other: GroupSums) -> GroupSums:
        return GroupSums(
            means=merge_dicts(self.means, other.means),
            distributions=merge_dicts(self.distributions, other.distributions),
            cells=merge_dicts(self.cells, other.cells),
        )

    def clustered(self) -> GroupSums:
        """Once all rows are in, each mean can allow for its clusters."""
        clustered = {name: self.means[name].clustered(cells) for name, cells in self.cells.items()}
        return GroupSums({**self.means, **clustered}, self.distributions, {})


@dataclass(frozen=True, eq=False)
class AuditSums:
    """All that an audit's tables are made from.

    Attributes
    ----------
    groups : by (prediction, grouping)
    moments : by the names of some attributes, those of their columns and then the predictions
    term_moments : the same, for a model's terms in those attributes
    spline_moments : the same, for a spline in each numeric attribute
    strata : for the first prediction, each grouping's groups within each stratum, one stratum after another
    bands : each attribute's groups within each tenth of that prediction, in the same way
    """

    groups: Mapping[tuple[Key, str], GroupSums]
    moments: Mapping[tuple[str, ...], Moments]
    term_moments: Mapping[tuple[str, ...], Moments]
    spline_moments: Mapping[str, Moments]
    strata: Mapping[str, GroupSums]
    bands: Mapping[str, GroupSums]

    def __add__(self, other: AuditSums) -> AuditSums:
        return AuditSums(
            groups=merge_dicts(self.groups, other.groups),
            moments=merge_dicts(self.moments, other.moments),
            term_moments=merge_dicts(self.term_moments, other.term_moments),
            spline_moments=merge_dicts(self.spline_moments, other.spline_moments),
            strata=merge_dicts(self.strata, other.strata),
            bands=merge_dicts(self.bands, other.bands),
        )

    def clustered(self) -> AuditSums:
        """Once all rows are in, each mean can allow for its clusters."""
        return replace(
            self,
            groups={key: sums.clustered() for key, sums in self.groups.items()},
            strata={name: sums.clustered() for name, sums in self.strata.items()},
            bands={name: sums.clustered() for name, sums in self.bands.items()},
        )
