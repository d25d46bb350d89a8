"""An audit's second pass over the rows, which sums each statistic by group."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fairstats.audit.reading.coding import OutcomeCoding
from fairstats.audit.reading.grouping import Attribute, Grouping
from fairstats.audit.reading.sums import BELOW_PERCENTILES, AuditColumns, AuditSums, GroupSums, sum_over
from fairstats.audit.reading.tally import OrderStatistics, SamplingDesign, Tally, Variate
from fairstats.audit.statistics.splines import NaturalSpline
from fairstats.core.arrays import Array
from fairstats.core.moments import Moments
from fairstats.core.threads import in_threads
from fairstats.data.clusters import cluster_hashes
from fairstats.data.columns import Key
from fairstats.data.sources import Chunk, Source

# The groupings of a chunk with more rows than this are summed in threads.
THREADED_ROWS = 50_000
MOMENT_BLOCK_ROWS = 8192


@dataclass(frozen=True, eq=False)
class _CodedChunk:
    """The usable rows of a chunk, with each one's group in each attribute."""

    chunk: Chunk
    design: SamplingDesign
    by_attribute: Mapping[str, Array]

    def codes(self, grouping: Grouping) -> Array:
        return np.broadcast_to(grouping.codes(self.by_attribute), len(self.chunk))

    def sums_by(self, tally: Tally, grouping: Grouping) -> GroupSums:
        return tally.by(self.codes(grouping), grouping.size + 1)

    def sums_within(self, tally: Tally, grouping: Grouping, layer: Array, layers: int) -> GroupSums:
        """By group within each row's `layer`, such as its stratum: one layer's groups after another's."""
        size = grouping.size + 1
        return tally.by(layer * size + self.codes(grouping), layers * size)

    def regression_blocks(
        self,
        attributes: Sequence[Attribute],
        chances: Sequence[Array],
        scores: Sequence[Array],
        terms: Sequence[Key] = (),
    ) -> Iterator[tuple[Array, Array | None]]:
        """The attributes' columns and then the scores, on the rows where every one of the attributes is known.

        The columns of any `terms` take the place of the attributes' own.
        """
        is_known = [self.by_attribute[attribute.name] >= 0 for attribute in attributes]
        is_known += [np.asarray(probabilities.any(axis=1)) for probabilities in chances]
        is_known += [~self.chunk.columns[term].missing() for term in terms]
        for rows, weights in self._blocks(np.logical_and.reduce(is_known)):
            if terms:
                columns = [self.chunk.columns[term].values[rows] for term in terms]
            else:
                columns = [
                    attribute.regressors(self.chunk, self.by_attribute[attribute.name], rows)
                    for attribute in attributes
                ]
                columns += [probabilities[rows, 1:].T for probabilities in chances]
            columns += [score[rows] for score in scores]
            yield np.vstack(columns, dtype=float).T, weights

    def spline_blocks(
        self, name: str, spline: NaturalSpline, scores: Sequence[Array]
    ) -> Iterator[tuple[Array, Array | None]]:
        """The same for a spline in one attribute. Its basis adds up to 1, so the first column is left out."""
        values = self.chunk.columns[name].values
        for rows, weights in self._blocks(self.by_attribute[name] >= 0):
            basis = spline.basis(values[rows].astype(float))
            yield np.column_stack([basis[:, 1:], *(score[rows] for score in scores)]), weights

    def _blocks(self, is_known: Array) -> Iterator[tuple[Array, Array | None]]:
        """The positions of these rows, a block at a time, with their weights."""
        known = np.flatnonzero(is_known)
        weights = self.design.weights
        for rows in np.array_split(known, len(known) // MOMENT_BLOCK_ROWS + 1):
            yield rows, None if weights is None else weights[rows]


@dataclass(frozen=True, eq=False, kw_only=True)
class Aggregation:
    """What is to be summed, and by which groups."""

    columns: AuditColumns
    predictions: Sequence[OutcomeCoding]
    outcome: OutcomeCoding | None
    groupings: Sequence[Grouping]
    strata: Grouping | None
    same_scale: bool  # whether the outcome is on the predictions' scale, so that their difference is an error
    ranks: bool  # whether to keep each group's distribution
    missing_outcomes: bool
    splines: Mapping[str, NaturalSpline]  # for the numeric attributes' curved CoDs

    def over(self, source: Source) -> AuditSums:
        return sum_over(source, self._summarise).clustered()

    @property
    def _single_groupings(self) -> list[Grouping]:
        return [grouping for grouping in self.groupings if len(grouping.parts) == 1]

    @property
    def _attributes(self) -> list[Attribute]:
        return [grouping.parts[0] for grouping in self._single_groupings]

    def _summarise(self, chunk: Chunk) -> AuditSums:
        chunk, weights, counts = self.columns.usable(chunk)
        if not len(chunk):
            return AuditSums({}, {}, {}, {}, {}, {})
        by_attribute = {attribute.name: attribute.codes(chunk) for attribute in self._attributes}
        cluster_columns = self.columns.roles.clusters
        clusters = cluster_hashes(chunk.columns[cluster_columns[0]]) if cluster_columns else None
        rows = _CodedChunk(chunk, SamplingDesign(weights, counts, clusters), by_attribute)
        scores = [prediction.numbers(chunk) for prediction in self.predictions]

        groups: dict[tuple[Key, str], GroupSums] = {}
        strata: dict[str, GroupSums] = {}
        bands: dict[str, GroupSums] = {}
        for prediction, score in zip(self.predictions, scores, strict=True):
            tally = self._tally(rows, prediction, score)
            for grouping, sums in zip(self.groupings, self._by_group(rows, tally), strict=True):
                groups[prediction.name, grouping.name] = sums
            if self.ranks and prediction is self.predictions[0]:
                strata = self._by_stratum(rows, tally)
                bands = self._by_tenth(rows, prediction, score)
        scaled = [score / prediction.unit for prediction, score in zip(self.predictions, scores, strict=True)]
        return AuditSums(
            groups=groups,
            moments=self._moments(rows, scaled),
            term_moments=self._term_moments(rows, scaled),
            spline_moments=self._spline_moments(rows, scaled),
            strata=strata,
            bands=bands,
        )

    def _tally(self, rows: _CodedChunk, prediction: OutcomeCoding, score: Array) -> Tally:
        """A prediction's `variates`, and the counts of people that its rates would not give."""
        variates = list(self.variates(prediction, rows.chunk))
        roles = self.columns.roles
        weighted = roles.weights is not None or roles.extent is not None
        if prediction.decides and weighted:
            variates.append(Variate("selected", prediction.favours(score)))
        if prediction.cutoff is not None and prediction.at_median and prediction.cutoff.tie_share:
            variates.append(Variate("past_median", prediction.cutoff.passes(score)))
        if self.ranks and rows.design.clusters is not None:  # for what clusters do to a percentile's error
            pairs = zip(BELOW_PERCENTILES, prediction.percentiles, strict=False)
            variates += [Variate(statistic, score <= percentile) for statistic, percentile in pairs]
        ranked = OrderStatistics(prediction, score, rows.design) if self.ranks else None
        return Tally(variates, rows.design, ranked)

    def _by_group(self, rows: _CodedChunk, tally: Tally) -> list[GroupSums]:
        apply = in_threads if len(rows.chunk) > THREADED_ROWS else map
        return list(apply(lambda grouping: rows.sums_by(tally, grouping), self.groupings))

    def _by_stratum(self, rows: _CodedChunk, tally: Tally) -> dict[str, GroupSums]:
        if self.strata is None:
            return {}
        stratum = self.strata.read(rows.chunk)
        strata = self.strata.size + 1  # with the unknown one
        return {grouping.name: rows.sums_within(tally, grouping, stratum, strata) for grouping in self.groupings}

    def _by_tenth(self, rows: _CodedChunk, prediction: OutcomeCoding, score: Array) -> dict[str, GroupSums]:
        """For calibration: the predicted and the observed outcome in each tenth of the predictions."""
        if not prediction.tenths or self.outcome is None:
            return {}
        observed = self._observed(self.outcome, prediction, rows.chunk)
        known = ~np.isnan(observed)
        variates = [
            Variate("mean", score * self._exposure(rows.chunk) / prediction.unit, known),
            Variate("observed", observed / prediction.unit, known),
        ]
        tally = Tally(variates, rows.design)
        band = np.searchsorted(prediction.tenths, score)
        bands = len(prediction.tenths) + 1
        return {grouping.name: rows.sums_within(tally, grouping, band, bands) for grouping in self._single_groupings}

    def _moments(self, rows: _CodedChunk, scaled: Sequence[Array]) -> dict[tuple[str, ...], Moments]:
        """For the CoDs that groups' means do not give: on each numeric attribute, and on all attributes together."""
        moments: dict[tuple[str, ...], Moments | None] = {}
        for attribute in self._attributes:
            if attribute.as_line:
                moments[(attribute.name,)] = Moments.of(rows.regression_blocks([attribute], [], scaled))
        chances = [probable.chances(rows.chunk) for probable in self.columns.probabilities]
        if len(self.columns.together) > 1:
            moments[self.columns.together] = Moments.of(rows.regression_blocks(self._attributes, chances, scaled))
        return {names: sums for names, sums in moments.items() if sums is not None}

    def _term_moments(self, rows: _CodedChunk, scaled: Sequence[Array]) -> dict[tuple[str, ...], Moments]:
        """For the CoDs on a model's own terms."""
        moments: dict[tuple[str, ...], Moments | None] = {}
        for names, terms in self.columns.terms.items():
            attributes = [attribute for attribute in self._attributes if attribute.name in names]
            chances = [groups.chances(rows.chunk) for groups in self.columns.probabilities if groups.name in names]
            moments[names] = Moments.of(rows.regression_blocks(attributes, chances, scaled, terms))
        return {names: sums for names, sums in moments.items() if sums is not None}

    def _spline_moments(self, rows: _CodedChunk, scaled: Sequence[Array]) -> dict[str, Moments]:
        moments = {name: Moments.of(rows.spline_blocks(name, spline, scaled)) for name, spline in self.splines.items()}
        return {name: sums for name, sums in moments.items() if sums is not None}

    def _exposure(self, chunk: Chunk) -> Array | float:
        return 1.0 if self.columns.exposure is None else chunk.columns[self.columns.exposure].values

    def _observed(self, outcome: OutcomeCoding, prediction: OutcomeCoding, chunk: Chunk) -> Array:
        """The outcome. Of two, the one that a high prediction points to is 1, unless both are numbers already."""
        values = outcome.numbers(chunk)
        coded_alike = outcome.labels is None and outcome.high == prediction.high and self.same_scale
        if outcome.kind != "decisions" or coded_alike:
            return values
        return np.where(np.isnan(values), np.nan, outcome.favours(values) == prediction.high)

    def variates(self, prediction: OutcomeCoding, chunk: Chunk) -> Iterator[Variate]:
        """The score and the decision, and then whatever sets them against the outcome."""
        score = prediction.numbers(chunk)
        yield Variate("mean", (score - prediction.centre) / prediction.unit)
        if prediction.decides:
            yield Variate("rate", prediction.favours(score))
        if self.outcome is None:
            return

        observed = self._observed(self.outcome, prediction, chunk)
        known = ~np.isnan(observed)
        if prediction.decides and self.outcome.kind == "decisions":
            favoured = prediction.favours(score)
            refused = ~favoured if favoured.dtype == bool else 1 - favoured
            positive = self.outcome.favours(self.outcome.numbers(chunk))
            yield Variate("tpr", favoured, among=known & positive)
            yield Variate("fpr", favoured, among=known & ~positive)
            yield Variate("precision", positive, among=known * favoured)
            yield Variate("accuracy", np.where(positive, favoured, refused), among=known)
            if self.missing_outcomes:
                yield Variate("seen_if_favoured", known, among=favoured)
                yield Variate("seen_if_not", known, among=refused)
        if self.same_scale:
            error = score * self._exposure(chunk) - observed
            yield Variate("error", error / max(prediction.unit, self.outcome.unit), among=known)
