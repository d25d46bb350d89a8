"""Several models' scores, judged on the same rows at the same share selected."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from fairstats.audit import running
from fairstats.audit.options import AuditOptions
from fairstats.audit.reading import grouping
from fairstats.audit.statistics.paired import LinearisedStatistic, Selection, errors, separation
from fairstats.audit.tables import AuditTables
from fairstats.compare.cases import Cases, Outcome
from fairstats.compare.outcomes import RATE, OutcomeRates
from fairstats.compare.scores import ModelScores
from fairstats.compare.tables import ComparisonTables
from fairstats.core.arrays import Array
from fairstats.data.columns import AddedColumn, number_column
from fairstats.data.labels import labelled_index
from fairstats.data.sources import Memory
from fairstats.errors import InputError, listing
from fairstats.groups.favourable import end
from fairstats.groups.refusals import refusals_note
from fairstats.groups.sizes import GroupSizes

SCORE = AddedColumn("score")
OUTCOME = AddedColumn("outcome")
LEAST_ROWS = 20
CALIBRATION_BINS = 10
EVERYONE = ("(all)", "(all)")
NO_CALIBRATION = pd.DataFrame(columns=["n", "predicted", "observed"])
# The columns of the table of performance come in the order of these beginnings.
COLUMN_ORDER = ("selected", "auc", "gini", "ks", "log_loss", "rmse", "bias", "calibration", "outcome", "impact")
# Those of an audit that mean something only if the scores predict the outcome.
ERROR_COLUMNS = ["bias", "bias_low", "bias_high", "rmse"]

# An attribute's name, and the label of one of its groups.
GroupKey = tuple[str, Any]


def compare(
    models: Mapping[str, ModelScores], cases: Cases, options: AuditOptions, cautions: list[str], tries: int = 1
) -> ComparisonTables:
    """The models have their directions, and the first is the baseline. `options.select` is the share.

    If one of so many `tries` will be picked by these figures, the intervals of differences allow for that.
    """
    rows, left_out = _common_rows(models, cases)
    cautions = [*cautions, *left_out]
    if len(rows) < LEAST_ROWS:
        problem = f"A comparison needs {LEAST_ROWS} rows that every model scores, but has {len(rows)}."
        raise InputError(" ".join([problem, *cautions[-1:]]))
    for name, model in models.items():
        if model.in_sample:
            cautions.append(f"These are the rows that {name!r} was fitted to, which flatter it. Compare on other rows.")

    roles = replace(cases.columns.roles, counts=None)  # the rows are repeated instead
    cases = replace(cases.take(rows), columns=replace(cases.columns, roles=roles))
    cautions += _about_outcomes(cases.outcome)
    models = {name: model.take(rows) for name, model in models.items()}
    return PairedComparison(models, cases, options, tries).tables(cautions)


def simultaneous_level(level: float, tries: int) -> float:
    """By Bonferroni's rule, that of intervals of which any is too hopeful with a chance of at most 1 - `level`."""
    return max(level, 1 - 2 * (1 - level) / tries)


def _common_rows(models: Mapping[str, ModelScores], cases: Cases) -> tuple[Array, list[str]]:
    """The positions of the rows that every model scores, each as often as it counts, and what to say of the others."""
    roles = cases.columns.roles
    chunk = cases.chunk
    cautions = []
    rows = np.arange(len(chunk))[roles.usable_rows(chunk, ())]
    if roles.counts is None and len(rows) < len(chunk):
        cautions.append(f"{len(chunk) - len(rows):,} rows have no weight or no cluster, and are left out.")
    rows = rows[roles.repeated(chunk.take(rows), "A comparison")]

    unscored = {name: np.isnan(model.scores[rows]) for name, model in models.items()}
    lacks_a_score = np.any(list(unscored.values()), axis=0)
    if lacks_a_score.any():
        whose = listing(f"{name} ({missing.sum():,})" for name, missing in unscored.items() if missing.any())
        cautions.append(
            f"{lacks_a_score.sum():,} of {len(rows):,} rows lack a score from {whose}, as for a missing value or an "
            "unseen level. They are left out for every model."
        )
    return rows[~lacks_a_score], cautions


def _about_outcomes(outcome: Outcome) -> list[str]:
    """A caution if some are unknown. It is an error if the others do not vary."""
    unknown = np.isnan(outcome.values)
    if len(np.unique(outcome.values[~unknown])) < 2:
        raise InputError(f"The outcome {outcome.name!r} does not vary in the rows that are compared.")
    if not unknown.any():
        return []
    return [
        f"The outcome is unknown in {unknown.sum():,} of {len(unknown):,} rows. They count in the selection and the "
        "impact ratios. The AUC and the errors are of the other rows alone, and may not hold for these."
    ]


@dataclass(frozen=True, eq=False)
class ModelStatistics:
    """One model's statistics, with each row's influence on them.

    Attributes
    ----------
    overall : by their columns in the table of performance
    ratios : the impact ratio of each group that is large enough, against its reference
    standings : the same against the group that the model treats best, or the reference that was named
    worst_group : whose ratio is the lowest, if any group has one
    """

    overall: dict[str, LinearisedStatistic]
    ratios: dict[GroupKey, LinearisedStatistic]
    standings: dict[GroupKey, LinearisedStatistic]
    worst_group: GroupKey | None


@dataclass(frozen=True, eq=False)
class PairedComparison:
    """Models that all score every one of the `cases`.

    A difference from the baseline gets its interval from the differences in the rows' influences.
    """

    models: Mapping[str, ModelScores]
    cases: Cases
    options: AuditOptions
    tries: int

    def tables(self, cautions: list[str]) -> ComparisonTables:
        # Every model is set against the same groups: the baseline's best off, where the caller named none.
        baseline_audit = self._audit(self.baseline, self.options.reference)
        groups = baseline_audit.groups
        reference = dict(groups.index[groups["reference"]].tolist())
        performance, by_group, standings = self._performance_and_groups(reference, baseline_audit.named)
        refusals = [
            refusals_note(attribute.name, attribute.refusals) for attribute in self.attributes if attribute.refusals
        ]
        outcome = self.cases.outcome
        return ComparisonTables(
            performance=performance,
            groups=by_group,
            swaps=self._swaps([EVERYONE, *groups.index]),
            standings=standings,
            calibration=self._calibration(),
            tries=self.tries,
            per_unit=outcome.exposure is not None,
            assumed_rate=outcome.assumed_rate,
            options=self.options,
            roles=self.cases.columns.roles,
            rows=len(self.weights),
            event=outcome.event,
            binary=outcome.labels is not None,
            high=outcome.high,
            cautions=tuple(cautions),
            notes=tuple(self._notes()),
            refusals=tuple(refusals),
            named=baseline_audit.named,
        )

    @property
    def baseline(self) -> str:
        return next(iter(self.models))

    @cached_property
    def weights(self) -> Array:
        """They add up to 1."""
        chunk = self.cases.chunk
        weights = self.cases.columns.roles.weights_of(chunk)
        return np.full(len(chunk), 1 / len(chunk)) if weights is None else weights / weights.sum()

    @cached_property
    def clusters(self) -> Array | None:
        key = self.cases.columns.roles.cluster
        if key is None:
            return None
        codes = self.cases.chunk.columns[key].clusters()[0]
        if codes.max() < 1:
            raise InputError("All rows are in one cluster, so there can be no intervals.")
        return codes

    @property
    def level(self) -> float:
        """Of the intervals of differences."""
        return simultaneous_level(self.options.level, self.tries)

    @cached_property
    def outcomes(self) -> OutcomeRates:
        return OutcomeRates(self.cases.outcome, self.weights, self.clusters, self.level)

    @cached_property
    def selections(self) -> dict[str, Selection]:
        """Whom each model favours."""
        share = self.options.select
        assert share is not None
        return {name: Selection.of(model.goodness, self.weights, share) for name, model in self.models.items()}

    @cached_property
    def attributes(self) -> list[grouping.Attribute]:
        return running.scan(Memory(self.cases.chunk), self.cases.columns, self.options)[1]

    @cached_property
    def members(self) -> dict[GroupKey, Callable[[], Array]]:
        """For each (attribute, group), who is in it. By probabilities, that is each row's weight in its slope.

        The arrays are made on demand, as there may be many groups of many rows.
        """
        chunk = self.cases.chunk
        members: dict[GroupKey, Callable[[], Array]] = {}
        codes = {attribute.name: attribute.codes(chunk) for attribute in self.attributes}
        for groups in grouping.groupings(self.attributes, self.options.intersections):
            cells = groups.codes(codes)
            for code, label in enumerate(groups.labels):
                members[groups.name, label] = partial(np.equal, cells, code)
        for probable in self.cases.columns.probabilities:
            chances = probable.chances(chunk)
            loadings = chances @ probable.slopes((chances.T * self.weights) @ chances)
            for column, label in enumerate(probable.labels):
                members[probable.name, label] = loadings[:, column].copy
        members[EVERYONE] = partial(np.ones, len(chunk))
        return members

    def _audit(self, name: str, reference: Mapping[str, Any] | None) -> AuditTables:
        """Of one model. If its scores run against the outcome, two labels change places and numbers are left out."""
        model = self.models[name]
        outcome = self.cases.outcome
        is_turned = model.high != outcome.high
        added = {SCORE: number_column(model.scores)}
        if not is_turned:
            added[OUTCOME] = number_column(outcome.values)
        elif outcome.labels is not None:
            added[OUTCOME] = number_column(1 - outcome.values)
        columns = replace(self.cases.columns, predictions=[SCORE], outcome=OUTCOME if OUTCOME in added else None)
        options = replace(self.options, reference=reference, favourable=end(bool(model.high)))
        source = Memory(self.cases.chunk.replacing(added))  # type: ignore[arg-type]
        _, tables = running.run(source, columns, options, modelled="scores")[0]

        along_outcome = 1 - model.scores if is_turned else model.scores
        if model.predicted is not None and np.array_equal(model.predicted, along_outcome):
            return tables
        return replace(tables, groups=tables.groups.drop(columns=ERROR_COLUMNS, errors="ignore"))

    def _performance_and_groups(
        self, reference: Mapping[str, Any], named: frozenset[str]
    ) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
        """The tables by model, by group, and of standings. The caller chose the reference of the `named` attributes."""
        baseline = None
        performance = {}
        by_group = []
        keys = []
        standings: dict[tuple[Any, ...], dict[str, Any]] = {}
        for name, selection in self.selections.items():
            groups = self._audit(name, reference).groups
            statistics = self._statistics(name, groups, named)
            if baseline is None:
                baseline = statistics
            performance[name] = {"selected": self.weights @ selection.chosen} | self._overall(statistics, baseline)
            if self.outcomes.unknown.any():
                performance[name] |= self.outcomes.with_unknown(selection, self.selections[self.baseline])
            own_standings = self._standings(statistics, baseline)
            standings |= {(name, *key): row for key, row in own_standings.items()}
            changes = self._ratio_changes(statistics, baseline, groups.index)
            changes["worse_off"] = [key in own_standings and own_standings[key]["worse_off"] for key in groups.index]
            by_group.append(pd.concat([groups.reset_index(drop=True), changes], axis=1))
            keys += [(name, *key) for key in groups.index]
        table = pd.DataFrame.from_dict(performance, orient="index").rename_axis("model")
        by_standing = pd.DataFrame(list(standings.values()), columns=["before", "after", "worse_off"])
        by_standing.index = pd.Index(list(standings), tupleize_cols=False)
        return (
            table[sorted(table, key=_place_of_column)],
            _by_model_and_group(by_group, keys),
            by_standing.astype({"worse_off": bool}),
        )

    def _standings(self, statistics: ModelStatistics, baseline: ModelStatistics) -> dict[GroupKey, dict[str, Any]]:
        """A group is worse off if its ratio to the best-off group falls significantly, to below 1.

        The test is at the ordinary level, since a wider interval would hide a harm.
        """
        rows = {}
        for key, after in statistics.standings.items():
            if key in baseline.standings:
                before = baseline.standings[key]
                has_fallen = after.value < min(before.value, 1)
                is_worse_off = has_fallen and (after - before).interval(self.clusters, self.options.level)[1] < 0
                rows[key] = {"before": before.value, "after": after.value, "worse_off": bool(is_worse_off)}
        return rows

    def _statistics(self, name: str, groups: pd.DataFrame, named: frozenset[str]) -> ModelStatistics:
        """`groups` is the table of the model's audit."""
        overall = self._accuracy(name)
        ratios, standings, best_groups = self._impact_ratios(self.selections[name], groups, named)
        against_best = {key: standing for key, standing in standings.items() if key not in best_groups}
        worst_group = min(against_best, key=lambda key: against_best[key].value, default=None)
        if worst_group is not None:
            overall["impact_ratio"] = against_best[worst_group]
        return ModelStatistics(overall, ratios, standings, worst_group)

    def _accuracy(self, name: str) -> dict[str, LinearisedStatistic]:
        """On the rows whose outcome is known."""
        model = self.models[name]
        outcome = self.cases.outcome
        is_binary = outcome.labels is not None
        weights = self.weights * ~np.isnan(outcome.values)
        statistics: dict[str, LinearisedStatistic] = {}
        if is_binary:
            statistics |= separation(model.goodness, outcome.values == outcome.high, weights)
        if model.predicted is not None:
            statistics |= errors(model.predicted, outcome.values, weights, is_binary)
        statistics[RATE] = self.outcomes.among_selected(self.selections[name])
        return statistics

    def _impact_ratios(
        self, selection: Selection, groups: pd.DataFrame, named: frozenset[str]
    ) -> tuple[dict[GroupKey, LinearisedStatistic], dict[GroupKey, LinearisedStatistic], set[GroupKey]]:
        """Each large group's rate over its reference's, and over that of the group that this model treats best.

        The last is the set of those best groups. A reference that the caller named stands in for the best group too.
        """
        against_reference: dict[GroupKey, LinearisedStatistic] = {}
        against_best: dict[GroupKey, LinearisedStatistic] = {}
        best_groups: set[GroupKey] = set()
        large = groups[~groups["small"] | groups["reference"]]
        for attribute, table in large.groupby(level=0, sort=False):
            rates = {key: selection.rate(self.members[key]()) for key in table.index}
            reference = rates[table.index[table["reference"].argmax()]]
            against_reference |= {key: rate / reference for key, rate in rates.items()}

            every_group = groups.loc[attribute]
            sizes = GroupSizes(every_group["n"].to_numpy(), every_group["share"].to_numpy(), self.options.min_share)
            eligible = [rates[attribute, group] for group in every_group.index[sizes.can_be_reference]]
            best = reference if attribute in named else max(eligible, key=lambda rate: rate.value)
            if best.value:
                against_best |= {key: rate / best for key, rate in rates.items()}
                best_groups |= {key for key, rate in rates.items() if rate is best}
        return against_reference, against_best, best_groups

    def _difference(
        self, statistic: LinearisedStatistic, baseline: LinearisedStatistic | None
    ) -> tuple[float, float, float]:
        """From the baseline's, with the ends of its interval. The baseline has no interval against itself."""
        if baseline is None:
            return np.nan, np.nan, np.nan
        difference = statistic.value - baseline.value
        if statistic is baseline:
            return difference, np.nan, np.nan
        low, high = (statistic - baseline).interval(self.clusters, self.level)
        return difference, low, high

    def _overall(self, statistics: ModelStatistics, baseline: ModelStatistics) -> dict[str, Any]:
        """One model's cells in the table of performance."""
        cells: dict[str, Any] = {}
        for name, statistic in statistics.overall.items():
            cells[name] = statistic.value
            difference = self._difference(statistic, baseline.overall.get(name))
            cells.update(zip(_difference_columns(name), difference, strict=True))
        worst = statistics.worst_group
        cells["impact_ratio_group"] = None if worst is None else "{}: {}".format(*worst)
        return cells

    def _ratio_changes(self, statistics: ModelStatistics, baseline: ModelStatistics, keys: pd.Index) -> pd.DataFrame:
        """A row for each group: how its impact ratio differs from the baseline's. A small group has NaN."""
        changes = np.full((len(keys), 3), np.nan)
        for row, key in enumerate(keys):
            if key in statistics.ratios:
                changes[row] = self._difference(statistics.ratios[key], baseline.ratios[key])
        return pd.DataFrame(changes, columns=_difference_columns("impact_ratio"))

    def _swaps(self, keys: list[GroupKey]) -> pd.DataFrame:
        """Who gains and who loses against the baseline. Alone, it is set against itself."""
        names = list(self.models)[1:] or [self.baseline]
        tables = [pd.DataFrame([self._swaps_in_group(name, key) for key in keys]) for name in names]
        return _by_model_and_group(tables, [(name, *key) for name in names for key in keys])

    def _swaps_in_group(self, name: str, key: GroupKey) -> dict[str, float]:
        new = self.selections[name].chosen
        old = self.selections[self.baseline].chosen
        members = self.members[key]()
        gained = members * np.maximum(new - old, 0)
        lost = members * np.maximum(old - new, 0)
        n_gained = _head_count(gained)
        n_lost = _head_count(lost)
        row = {
            "n": _head_count(members),
            "gained": n_gained,
            "lost": n_lost,
            "net": n_gained - n_lost,
            "rate_change": (self.weights @ gained - self.weights @ lost) / (self.weights @ members),
            "outcome_rate_gained": self.outcomes.among(gained),
            "outcome_rate_lost": self.outcomes.among(lost),
        }
        unknown = self.outcomes.unknown
        if unknown.any():
            row |= {"gained_unknown": _head_count(gained * unknown), "lost_unknown": _head_count(lost * unknown)}
        return row

    def _calibration(self) -> pd.DataFrame:
        """Of each model that predicts the outcome."""
        tables = {
            name: _calibration_table(model.predicted, self.cases.outcome.values, self.weights)
            for name, model in self.models.items()
            if model.predicted is not None
        }
        return pd.concat(tables, names=["model"]) if tables else NO_CALIBRATION

    def _notes(self) -> list[str]:
        notes = []
        ties = {name: selection.tied.sum() for name, selection in self.selections.items()}
        with_ties = [f"{name} ({count:,} rows)" for name, count in ties.items() if count]
        if with_ties:
            notes.append(f"Scores tie at the cutoff of {listing(with_ties)}. Those who tie are favoured in proportion.")
        columns = [name for name, model in self.models.items() if model.predicted is not None and not model.fitted]
        if columns:
            meaning = "a prediction of the outcome" if self.cases.outcome.labels is None else "a probability"
            if self.cases.outcome.exposure is not None:
                meaning = "a rate for one unit of exposure"
            notes.append(f"For its error and calibration, {listing(columns)} is taken as {meaning}.")
        return notes


def _calibration_table(predicted: Array, y: Array, weights: Array) -> pd.DataFrame:
    """The mean prediction and outcome in each tenth of the predictions. Ties can leave fewer bins."""
    known = ~np.isnan(y)
    predicted = predicted[known]
    y = y[known]
    weights = weights[known]
    shares = np.arange(1, CALIBRATION_BINS) / CALIBRATION_BINS
    edges = np.quantile(predicted, shares, weights=weights, method="inverted_cdf")
    _, bins = np.unique(np.searchsorted(edges, predicted), return_inverse=True)
    totals = np.bincount(bins, weights)
    columns = {
        "n": np.bincount(bins),
        "predicted": np.bincount(bins, weights * predicted) / totals,
        "observed": np.bincount(bins, weights * y) / totals,
    }
    return pd.DataFrame(columns, pd.RangeIndex(1, len(totals) + 1, name="bin"))


def _head_count(members: Array) -> int:
    """Ties and probabilities give parts of rows, and the latter can add up to less than none."""
    return max(round(float(members.sum())), 0)


def _difference_columns(name: str) -> list[str]:
    return [f"{name}_diff", f"{name}_diff_low", f"{name}_diff_high"]


def _by_model_and_group(tables: list[pd.DataFrame], keys: list[tuple[Any, ...]]) -> pd.DataFrame:
    return pd.concat(tables).set_axis(labelled_index(keys, "").rename(["model", "attribute", "group"]))


def _place_of_column(column: str) -> int:
    return next(place for place, start in enumerate(COLUMN_ORDER) if column.startswith(start))
