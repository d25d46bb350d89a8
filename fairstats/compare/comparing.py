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
from fairstats.compare.scored import Cases, Scored
from fairstats.compare.text import Compared
from fairstats.core.arrays import Array
from fairstats.data.columns import AddedColumn, number_column
from fairstats.data.labels import labelled_index
from fairstats.data.sources import Memory
from fairstats.errors import InputError, listing
from fairstats.groups.favourable import end
from fairstats.groups.refusals import refusals_note
from fairstats.groups.sizes import GroupSizes

SCORE, OUTCOME = AddedColumn("score"), AddedColumn("outcome")
LEAST_ROWS, BINS = 20, 10
EVERYONE = ("(all)", "(all)")
NO_CALIBRATION = pd.DataFrame(columns=["n", "predicted", "observed"])


def compare(models: Mapping[str, Scored], cases: Cases, options: AuditOptions, cautions: list[str]) -> Compared:
    """The models have their directions, and the first is the baseline. `options.select` is the share."""
    roles, cautions = cases.columns.roles, list(cautions)
    rows = np.arange(len(cases.chunk))[roles.usable_rows(cases.chunk, ())]
    if left := len(cases.chunk) - len(rows) if roles.counts is None else 0:
        cautions.append(f"{left:,} rows have no weight or no cluster, and are left out.")
    rows = rows[roles.repeated(cases.chunk.take(rows), "A comparison")]
    unscored = {name: np.isnan(each.scores[rows]) for name, each in models.items()}
    if (gaps := np.any(list(unscored.values()), axis=0)).any():
        whose = listing(f"{name} ({its.sum():,})" for name, its in unscored.items() if its.any())
        cautions.append(
            f"{gaps.sum():,} of {len(rows):,} rows lack a score from {whose}, as for a missing value or an unseen "
            "level. They are left out for every model."
        )
    if len(rows := rows[~gaps]) < LEAST_ROWS:
        raise InputError(
            " ".join(
                [f"A comparison needs {LEAST_ROWS} rows that every model scores, but has {len(rows)}.", *cautions[-1:]]
            )
        )
    for name in (name for name, each in models.items() if each.seen):
        cautions.append(f"These are the rows that {name!r} was fitted to, which flatter it. Compare on other rows.")
    cases = replace(cases.take(rows), columns=replace(cases.columns, roles=replace(roles, counts=None)))
    return _Comparing({name: each.take(rows) for name, each in models.items()}, cases, options).run(cautions)


@dataclass(frozen=True, eq=False)
class _Comparing:
    models: Mapping[str, Scored]
    cases: Cases
    options: AuditOptions

    @cached_property
    def weights(self) -> Array:
        """They add up to 1."""
        given = self.cases.columns.roles.weights_of(self.cases.chunk)
        return np.full(len(self.cases.chunk), 1 / len(self.cases.chunk)) if given is None else given / given.sum()

    @cached_property
    def clusters(self) -> Array | None:
        if (key := self.cases.columns.roles.cluster) is None:
            return None
        if (codes := self.cases.chunk.columns[key].clusters()[0]).max() < 1:
            raise InputError("All rows are in one cluster, so there can be no intervals.")
        return codes

    @cached_property
    def selections(self) -> dict[str, Selection]:
        assert self.options.select is not None
        return {
            name: Selection.of(each.goodness, self.weights, self.options.select) for name, each in self.models.items()
        }

    @cached_property
    def attributes(self) -> list[grouping.Attribute]:
        return running.scan(Memory(self.cases.chunk), self.cases.columns, self.options)[1]

    @cached_property
    def members(self) -> dict[tuple[str, Any], Callable[[], Array]]:
        """For each (attribute, group), who is in it. By probabilities, that is each row's weight in its slope."""
        chunk, columns = self.cases.chunk, self.cases.columns
        attributes = self.attributes
        codes, found = {each.name: each.codes(chunk) for each in attributes}, dict[Any, Any]()
        for each in grouping.groupings(attributes, self.options.intersections):
            cells = each.codes(codes)
            found |= {(each.name, label): partial(np.equal, cells, at) for at, label in enumerate(each.labels)}
        for probable in columns.probabilities:
            chances = probable.chances(chunk)
            loadings = chances @ probable.slopes((chances.T * self.weights) @ chances)
            found |= {(probable.name, label): loadings[:, at].copy for at, label in enumerate(probable.labels)}
        return found | {EVERYONE: partial(np.ones, len(chunk))}

    def _audit(self, name: str, reference: Mapping[str, Any] | None) -> AuditTables:
        model, outcome = self.models[name], self.cases.outcome
        turned = model.high != outcome.high
        added = {SCORE: number_column(model.scores)}
        if outcome.labels is not None or not turned:
            added[OUTCOME] = number_column(1 - outcome.values if turned else outcome.values)
        columns = replace(self.cases.columns, predictions=[SCORE], outcome=OUTCOME if OUTCOME in added else None)
        options = replace(self.options, reference=reference, favourable=end(bool(model.high)))
        source = Memory(self.cases.chunk.replacing(added))  # type: ignore[arg-type]
        tables = running.run(source, columns, options, modelled="scores")[0][1]
        if model.predicted is None or not np.array_equal(model.predicted, 1 - model.scores if turned else model.scores):
            errors = ["bias", "bias_low", "bias_high", "rmse"]
            return replace(tables, groups=tables.groups.drop(columns=errors, errors="ignore"))
        return tables

    def _differences(
        self, figures: Mapping[str, LinearisedStatistic], baseline: Mapping[str, LinearisedStatistic]
    ) -> dict[str, float]:
        found: dict[str, float] = {}
        for name, figure in figures.items():
            difference, ends = np.nan, (np.nan, np.nan)
            if name in baseline:
                difference = figure.value - baseline[name].value
                ends = (
                    ends
                    if figures is baseline
                    else (figure - baseline[name]).interval(self.clusters, self.options.level)
                )
            found |= {
                name: figure.value,
                f"{name}_diff": difference,
                f"{name}_diff_low": ends[0],
                f"{name}_diff_high": ends[1],
            }
        return found

    def _figures(
        self, name: str, groups: pd.DataFrame, named: frozenset[str]
    ) -> tuple[dict[str, LinearisedStatistic], dict[Any, LinearisedStatistic], Any]:
        """The model's own, each group's impact ratio, and whose is the lowest."""
        model, selection, outcome = self.models[name], self.selections[name], self.cases.outcome
        known = self.weights * ~np.isnan(outcome.values)
        figures = {} if outcome.labels is None else separation(model.goodness, outcome.values == outcome.high, known)
        if model.predicted is not None:
            figures |= errors(model.predicted, outcome.values, known, outcome.labels is not None)
        figures["outcome_rate_selected"] = selection.outcome(outcome.values)
        ratios, lowest = dict[Any, LinearisedStatistic](), dict[Any, LinearisedStatistic]()
        for attribute, its in groups[~groups["small"] | groups["reference"]].groupby(level=0, sort=False):
            rates = {key: selection.rate(self.members[key]()) for key in its.index}
            reference = rates[its.index[its["reference"].argmax()]]
            ratios |= {key: rate / reference for key, rate in rates.items()}
            sizes = GroupSizes(
                groups.loc[attribute, "n"].to_numpy(), groups.loc[attribute, "share"].to_numpy(), self.options.min_share
            )
            eligible = [rates[attribute, group] for group in groups.loc[attribute].index[sizes.can_be_reference]]
            best = reference if attribute in named else max(eligible, key=lambda rate: rate.value)
            lowest |= {key: rate / best for key, rate in rates.items() if rate is not best and best.value}
        worst = min(lowest, key=lambda key: lowest[key].value, default=None)
        return figures | ({} if worst is None else {"impact_ratio": lowest[worst]}), ratios, worst

    def _swaps(self, name: str, keys: list[tuple[str, Any]]) -> pd.DataFrame:
        new, old, rows = self.selections[name].chosen, next(iter(self.selections.values())).chosen, []
        y = self.cases.outcome.values
        for key in keys:
            members = self.members[key]()
            gained, lost = members * np.maximum(new - old, 0), members * np.maximum(old - new, 0)
            means = [LinearisedStatistic.mean(y, self.weights * each * ~np.isnan(y)).value for each in (gained, lost)]
            change = (self.weights @ gained - self.weights @ lost) / (self.weights @ members)
            n, more, fewer = (max(round(float(each.sum())), 0) for each in (members, gained, lost))
            rows.append((n, more, fewer, more - fewer, change, *means))
        columns = ["n", "gained", "lost", "net", "rate_change", "outcome_rate_gained", "outcome_rate_lost"]
        return pd.DataFrame(rows, columns=columns)

    def _calibration(self, predicted: Array) -> pd.DataFrame:
        known = ~np.isnan(y := self.cases.outcome.values)
        predicted, y, weights = predicted[known], y[known], self.weights[known]
        edges = np.quantile(predicted, np.arange(1, BINS) / BINS, weights=weights, method="inverted_cdf")
        bins = np.unique(np.searchsorted(edges, predicted), return_inverse=True)[1]
        means = {
            name: np.bincount(bins, weights * each) / np.bincount(bins, weights)
            for name, each in (("predicted", predicted), ("observed", y))
        }
        return pd.DataFrame({"n": np.bincount(bins), **means}, pd.RangeIndex(1, bins.max() + 2, name="bin"))

    def _about_outcomes(self) -> list[str]:
        outcome = self.cases.outcome
        unknown = np.isnan(outcome.values)
        if len(np.unique(outcome.values[~unknown])) < 2:
            raise InputError(f"The outcome {outcome.name!r} does not vary in the rows that are compared.")
        note = (
            f"The outcome is unknown in {unknown.sum():,} of {len(unknown):,} rows. They count in the selection and "
            "the impact ratios only. If outcomes are known only for those who were selected before, the accuracy of a "
            "model that selects others cannot be told."
        )
        return [note] if unknown.any() else []

    def run(self, cautions: list[str]) -> Compared:
        first, notes, cautions = next(iter(self.models)), list[str](), [*cautions, *self._about_outcomes()]
        # Every model is set against the same groups: the baseline's best off, where the caller named none.
        start = self._audit(first, self.options.reference)
        reference = dict(start.groups.index[start.groups["reference"]].tolist())
        performance, groups, keys, baseline = {}, [], [], None
        for name, selection in self.selections.items():
            table = self._audit(name, reference).groups
            figures, ratios, worst = self._figures(name, table, start.named)
            baseline = baseline or (figures, ratios)
            whose = {"impact_ratio_group": None if worst is None else "{}: {}".format(*worst)}
            performance[name] = {
                "selected": self.weights @ selection.chosen,
                **self._differences(figures, baseline[0]),
                **whose,
            }
            changes = [
                self._differences(mine, mine if name == first else {"impact_ratio": baseline[1][key]})
                if (mine := {"impact_ratio": ratios[key]} if key in ratios else {})
                else {}
                for key in table.index
            ]
            changed = pd.DataFrame(
                changes, table.index, [f"impact_ratio_diff{end}" for end in ("", "_low", "_high")], float
            )
            groups.append(pd.concat([table.reset_index(drop=True), changed.reset_index(drop=True)], axis=1))
            keys += [(name, *key) for key in table.index]
        tied = {name: selection.tied.sum() for name, selection in self.selections.items()}
        if names := [f"{name} ({rows:,} rows)" for name, rows in tied.items() if rows]:
            notes.append(f"Scores tie at the cutoff of {listing(names)}. Those who tie are favoured in proportion.")
        refusals = [refusals_note(each.name, each.refusals) for each in self.attributes if each.refusals]
        everyone, levels = [EVERYONE, *start.groups.index], ["model", "attribute", "group"]
        others = list(self.models)[1:] or [first]
        swaps = pd.concat([self._swaps(name, everyone) for name in others])
        swapped = [(name, *key) for name in others for key in everyone]
        predictions = {name: each.predicted for name, each in self.models.items() if each.predicted is not None}
        calibration = {name: self._calibration(each) for name, each in predictions.items()}
        if columns := [name for name in predictions if not self.models[name].fitted]:
            taken = "a prediction of the outcome" if self.cases.outcome.labels is None else "a probability"
            notes.append(f"For its error and calibration, {listing(columns)} is taken as {taken}.")
        table = pd.DataFrame.from_dict(performance, orient="index").rename_axis("model")
        outcome, roles = self.cases.outcome, self.cases.columns.roles
        return Compared(
            performance=table[sorted(table, key=_place)], options=self.options, rows=len(self.weights),
            groups=pd.concat(groups).set_axis(labelled_index(keys, "").rename(levels)),
            swaps=swaps.set_axis(labelled_index(swapped, "").rename(levels)),
            calibration=pd.concat(calibration, names=["model"]) if calibration else NO_CALIBRATION,
            event=outcome.event, binary=outcome.labels is not None, high=outcome.high, roles=roles,
            cautions=tuple(cautions), notes=tuple(notes), refusals=tuple(refusals), named=start.named,
        )  # fmt: skip


def _place(column: str) -> int:
    order = ("selected", "auc", "gini", "ks", "log_loss", "rmse", "bias", "calibration", "outcome", "impact")
    return next(at for at, start in enumerate(order) if column.startswith(start))
