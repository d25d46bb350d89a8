"""Which terms of a model make its gaps between groups, and which could stand in for a group."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fairstats.audit import running
from fairstats.audit.options import AuditOptions
from fairstats.audit.reading.grouping import Grouping, groupings
from fairstats.audit.statistics.ranking import Ranking
from fairstats.core.arrays import Array, ratio
from fairstats.core.dealing import DealtPeople
from fairstats.data.labels import labelled_index
from fairstats.data.sources import Chunk
from fairstats.errors import InputError
from fairstats.groups.reference import check_attributes, default_reference
from fairstats.groups.sizes import GroupSizes
from fairstats.model.auditing.rows import AuditData
from fairstats.model.contributions import contributions, term_names
from fairstats.model.fit import PredictionFit
from fairstats.predictors.base import Predictor
from fairstats.predictors.tree_features import TreeFeatures, frame_with_gaps

MOST_BINS = 32
ROWS_PER_BIN = 100
# A bin's share of the group is shrunk towards the overall share, as if by so many more rows.
PRIOR_ROWS = 10


@dataclass(frozen=True, eq=False)
class ComparedGroups:
    """A group and its reference, by their codes in a grouping. `codes` has each row's."""

    grouping: Grouping
    codes: Array
    group: int
    reference: int


def driver_table(
    fit: PredictionFit,
    audited: AuditData,
    strict: bool,
    reference: Mapping[str, Any] | None,
    bins: Mapping[str, Any] | None,
    min_share: float,
) -> pd.DataFrame:
    """Each term's part in each group's gap in the mean score, and how well it alone tells who is in the group."""
    options = AuditOptions(reference=reference, bins=bins, min_share=min_share)
    if audited.design.probabilities:
        raise InputError(
            "drivers tells who is in a group from each term, so it needs recorded groups, and not Probabilities."
        )
    rows = audited.source.whole("drivers")

    # Each term's contribution is audited as if it were a prediction.
    predictor = fit.predictor.per_unit
    terms = term_names(predictor)
    source, columns = audited.with_predictions(terms, lambda chunk: contributions(predictor, strict, chunk)[:, 1:])
    _, attributes = running.scan(source, columns, options)
    scored = source.whole("drivers")
    usable, weights, counts = columns.usable(scored)
    if weights is None:
        weights = np.ones(len(usable))
    check_attributes(reference or {}, columns.attributes)
    parts = pd.DataFrame(
        {term: usable.columns[key].values for term, key in zip(terms, columns.predictions, strict=True)}
    )

    references = {**fit.references, **(reference or {})}
    goodness = None if fit.decision is None else fit.decision.sign * parts.sum(axis=1).to_numpy()
    comparisons = []
    for grouping in groupings(attributes, False):
        codes = grouping.codes({grouping.name: grouping.parts[0].codes(usable)})
        named = references.get(grouping.name)
        comparisons += _comparisons(grouping, codes, weights, counts, goodness, named, min_share)

    # The rows as they were given, since an attribute that is an expression has been recoded in the others.
    original = rows.take(columns.roles.usable_rows(scored, columns.predictions))
    if counts is not None:  # a proxy is learned from half of the people, and tried on the others
        people = DealtPeople.of(counts, 2, 0)
        comparisons = [replace(compared, codes=compared.codes[people.rows]) for compared in comparisons]
        original = original.take(people.rows)
        parts = parts.iloc[people.rows]
        weights = (weights / counts)[people.rows] * people.sizes
    return _decomposition(comparisons, parts, _term_bins(predictor, original, parts), weights)


def _comparisons(
    grouping: Grouping,
    codes: Array,
    weights: Array,
    counts: Array | None,
    goodness: Array | None,
    named: Any,
    min_share: float,
) -> list[ComparedGroups]:
    """Each group that is large enough to test, with its reference, which may have been `named`.

    `goodness` is each row's score, with the sign that makes more of it better.
    """

    def total(values: Array | None) -> Array:
        return np.bincount(codes, values, grouping.size + 1)[:-1]

    sizes = GroupSizes(total(counts), total(weights), min_share)
    merit = None if goodness is None else ratio(total(weights * goodness), sizes.weights)
    reference = default_reference(sizes, merit) if named is None else grouping.find(named)
    if reference is None:
        return []
    if not sizes.weights[reference]:
        raise InputError(f"The reference {named!r} of {grouping.name!r} has no rows.")
    tested = np.flatnonzero(sizes.tested).tolist()
    return [ComparedGroups(grouping, codes, group, reference) for group in tested if group != reference]


def _decomposition(
    comparisons: Sequence[ComparedGroups], parts: pd.DataFrame, bins: Mapping[str, Array], weights: Array
) -> pd.DataFrame:
    """Split each gap in the mean score among the terms, the largest first. `parts` has each row's contributions."""
    keys = []
    rows = []
    for compared in comparisons:
        grouping = compared.grouping
        member = compared.codes == compared.group
        other = compared.codes == compared.reference
        either = member | other
        gaps = (weights * member / (weights @ member) - weights * other / (weights @ other)) @ parts.to_numpy()
        total = gaps.sum()
        for position in np.argsort(-gaps * (np.sign(total) or 1), kind="stable"):
            term = parts.columns[position]
            share = gaps[position] / total if total else np.nan
            auc = proxy_auc(bins[term][either], member[either], weights[either])
            keys.append((grouping.name, grouping.labels[compared.group], term))
            rows.append((grouping.labels[compared.reference], gaps[position], share, auc))
    if not rows:
        raise InputError("No two groups are large enough to be compared. Lower min_share.")
    return pd.DataFrame(rows, labelled_index(keys, "term"), ["reference", "contribution", "share", "proxy_auc"])


def _term_bins(predictor: Predictor, chunk: Chunk, parts: pd.DataFrame) -> dict[str, Array]:
    """Bins of each term's own values, or of its contribution if it has several columns."""
    features = TreeFeatures(predictor.design, predictor.terms)
    values = features.of(frame_with_gaps(chunk, predictor.design, predictor.factors, predictor.offsets, False))
    bins = {}
    for term, part in parts.items():
        if features.owners.count(term) == 1:
            column = features.owners.index(term)
            bins[term] = binned(values[:, column], is_category=features.codes[column] > 0)
        else:
            bins[term] = binned(part.to_numpy(), is_category=False)
    return bins


def binned(values: Array, is_category: bool) -> Array:
    """Codes from 1, and 0 for a missing value. A number with many values is cut at its quantiles."""
    known = ~np.isnan(values)
    edges = np.unique(values[known])
    most = int(np.clip(len(values) // ROWS_PER_BIN, 4, MOST_BINS))
    if len(edges) > most and not is_category:
        edges = np.unique(np.quantile(values[known], np.arange(most) / most))
    return np.where(known, np.searchsorted(edges, values, side="right"), 0)


def proxy_auc(bins: Array, member: Array, weights: Array) -> float:
    """How well the bins alone tell members from the rest. Each half of the rows is ranked by the other's shares."""
    # Halves of equal make-up, as any difference would be turned against the half that is ranked.
    shuffled_by_group = np.lexsort((np.random.default_rng(0).random(len(bins)), member))
    half = np.zeros(len(bins), dtype=bool)
    half[shuffled_by_group[::2]] = True

    weights = weights / weights.mean()
    aucs = []
    for learning in (half, ~half):
        members = np.bincount(bins, weights * learning * member)
        everyone = np.bincount(bins, weights * learning)
        shares = (members + PRIOR_ROWS * members.sum() / everyone.sum()) / (everyone + PRIOR_ROWS)
        ranked = ~learning
        aucs.append(Ranking.of(shares[bins[ranked]], member[ranked], weights[ranked]).auc)
    return float(np.mean(aucs))
