"""Judging a path's fits on any rows, by their error and their worst group's gaps, and choosing among them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pandas as pd

from fairstats.audit import running
from fairstats.audit.options import AuditOptions
from fairstats.audit.tables import AuditSetup, AuditTables
from fairstats.audit.text import wording
from fairstats.bounds.decisions import Decision
from fairstats.core.arrays import Array
from fairstats.data.sources import Chunk
from fairstats.errors import (
    InputError,
    check_number,
    warn,
)
from fairstats.families.base import Family
from fairstats.groups.favourable import direction_needed
from fairstats.model.auditing.fit_audit import sets_cutoff, with_defaults
from fairstats.model.auditing.rows import AuditData, favourable_options, response_labels
from fairstats.model.bounding import DRIFT, references
from fairstats.model.fit import Baseline
from fairstats.predictors.base import Predictor
from fairstats.predictors.classes import ClassLogOdds
from fairstats.regression.model import BoundedRegression
from fairstats.regression.scoring import (
    score,
)
from fairstats.regression.tuning.stretches import Stretch, in_order_of_limits
from fairstats.regression.tuning.text import warn_of_held_out_rows

# Predictions audited in one pass over the rows.
BATCH = 12
# A figure that misses its target by no more than this meets it.
ROUNDING = 1e-10


def audit_path(
    regression: BoundedRegression, stretches: Sequence[Stretch], data: Any, given: dict[str, Any], uses: Collection[str]
) -> pd.DataFrame:
    """A row for each limit, on `data` or else on the training rows. `given` has the caller's options for the audit.

    `uses` names the figures that the caller will show, whose limits a bare table or curve cannot state.
    """
    if "impact_ratio" in uses:
        require_direction(regression, given)
    first, *others = stretches
    tables = [_audit_stretch(first, data, given, uses)]
    # The other stretches are judged on the same rows, and would only repeat the warnings.
    tables += [_audit_stretch(stretch, data, given, uses=()) for stretch in others]
    return in_order_of_limits(stretches, tables)


def require_direction(regression: BoundedRegression, given: dict[str, Any]) -> None:
    """An impact ratio needs to know which end is favourable."""
    if given.get("favourable") is None and regression.decision is None:
        labels = response_labels(regression.data.whole_design, regression.options.family)
        raise direction_needed("An impact ratio", labels)


def audit_baseline(stretch: Stretch, baseline: Baseline, data: Any, given: dict[str, Any]) -> pd.DataFrame:
    """One row, for a fit without bounds that is judged as the stretch's own fits are."""
    decision = stretch.regression.decision
    if decision is not None:
        decision = replace(decision, cutoff=baseline.cutoff)
    return _audit_models(stretch, lambda _: baseline.predictor, [decision], data, given, uses=())


def _audit_stretch(stretch: Stretch, data: Any, given: dict[str, Any], uses: Collection[str]) -> pd.DataFrame:
    estimates = stretch.estimates

    def predictor_of(batch: slice) -> Predictor:
        return stretch.regression.predictor(estimates[batch])

    decisions = [estimate.decision for estimate in estimates]
    return _audit_models(stretch, predictor_of, decisions, data, given, uses)


def _audit_models(
    stretch: Stretch,
    predictor_of: Callable[[slice], Predictor],
    decisions: Sequence[Decision | None],
    data: Any,
    given: dict[str, Any],
    uses: Collection[str],
) -> pd.DataFrame:
    """A row for each of the models that make the `decisions`. `predictor_of` gives any slice of those models.

    It warns only if the caller `uses` some figures.
    """
    regression = stretch.regression
    rows = _rows_to_judge(regression, data)
    auditor = GapAuditor.of(regression, predictor_of(slice(1)), rows, given)

    gaps = []
    for start in range(0, len(decisions), BATCH):
        batch = slice(start, start + BATCH)
        audits = auditor.run(predictor_of(batch), decisions[batch])
        gaps += [worst_gaps(tables) for _, tables in audits]
    shows_gaps = "impact_ratio" in uses or "smd" in uses
    if shows_gaps and (small := wording.untested(*audits[0])):
        warn(f"{small} Pass min_share=0 to count them among the worst gaps.")
    if uses and regression.data.roles.weights and not rows.roles.weights:
        warn("These rows are unweighted, although the fit was weighted. Give both a weights column.")

    share = auditor.options.select
    if regression.decision is not None and share is not None:
        if data is not None:
            rows.source.whole("select=, which ranks new rows' scores,")
        decisions = [Decision(regression.decision.high, share, None)] * len(decisions)
    scored = score(regression, predictor_of(slice(None)), rows.source, rows.roles, decisions)
    if uses:
        warn_of_held_out_rows(scored)
    return pd.concat([scored.table.drop(columns="selected", errors="ignore"), pd.DataFrame(gaps)], axis=1)


def _rows_to_judge(regression: BoundedRegression, data: Any) -> AuditData:
    training = regression.data
    design = training.whole_design
    other_columns = [*design.reads(design.legitimate.factors), *regression.options.reads]
    rows = AuditData.of(design, training.roles, training, data, other_columns)
    if not rows.observed:
        raise InputError(f"Judging a path on other rows needs their response, {design.outcome.name}.")
    return rows


@dataclass(frozen=True, eq=False, kw_only=True)
class GapAuditor:
    """Audits the gaps between groups in a batch of predictions.

    Attributes
    ----------
    chance : for a model of several classes, that of the favourable ones. It is audited in the model's place, and
        `rows` and `family` are then those of that event
    has_common_cutoff : whether the caller set one rule for all fits, in place of each fit's own cutoff
    """

    rows: AuditData
    family: Family
    options: AuditOptions
    chance: ClassLogOdds | None
    has_common_cutoff: bool

    @classmethod
    def of(
        cls, regression: BoundedRegression, predictor: Predictor, rows: AuditData, given: dict[str, Any]
    ) -> GapAuditor:
        """Options that the caller has not `given` are the regression's own. `predictor` is any of its fits."""
        family = regression.options.family
        chance = None
        if family.outputs > 1:
            chance = ClassLogOdds.of(predictor, given.get("favourable"))
            given = {**given, "favourable": "high"}
            family = chance.family
            rows = replace(rows, design=chance.design)

        reference = references(rows.design, regression.options)
        completed = with_defaults(given, regression.decision, reference, family, rows)
        options = AuditOptions.of({"intersections": False, **favourable_options(rows.design, family, completed)})
        return cls(rows=rows, family=family, options=options, chance=chance, has_common_cutoff=sets_cutoff(given))

    def run(self, predictor: Predictor, decisions: Sequence[Decision | None]) -> list[tuple[AuditSetup, AuditTables]]:
        """An audit for each of the predictor's models, in one pass over the rows."""
        thresholds = []
        if not self.has_common_cutoff:
            thresholds = [decision.on_mean(self.family) for decision in decisions if decision is not None]
        return self.audit(partial(_predict, predictor, self.family, self.chance), len(decisions), thresholds)

    def predict(self, predictor: Predictor, chunk: Chunk) -> Array:
        """(rows, models): what is audited."""
        return _predict(predictor, self.family, self.chance, chunk)

    def audit(
        self, predict: Callable[[Chunk], Array], count: int, thresholds: list[float]
    ) -> list[tuple[AuditSetup, AuditTables]]:
        """An audit for each of the `count` columns that `predict` gives, at its own threshold if there are any."""
        names = [f"prediction {position}" for position in range(count)]
        source, columns = self.rows.with_predictions(names, predict)
        return running.run(
            source,
            replace(columns, outcome=None),
            self.options,
            modelled=self.family.predicts,
            ranks=False,
            thresholds=thresholds,
        )


def _predict(predictor: Predictor, family: Family, chance: ClassLogOdds | None, chunk: Chunk) -> Array:
    if chance is not None:
        predictor = chance.like(predictor)
    return predictor.means(family, predictor.per_unit.predict(chunk, strict=False, quiet=True))


def worst_gaps(tables: AuditTables) -> dict[str, Any]:
    if tables.decides:
        return tables.worst() | {"selected": tables.selected}
    return tables.worst()


def read_targets(impact_ratio: float | None, smd: float | None, cod: float | None) -> dict[str, float]:
    """Those that were given to `select`, by name."""
    given = {"impact_ratio": impact_ratio, "smd": smd, "cod": cod}
    targets = {name: check_number(name, value, 0) for name, value in given.items() if value is not None}
    if not targets:
        raise InputError("Give select() a target: impact_ratio=, smd= or cod=.")
    return targets


def most_accurate_within(table: pd.DataFrame, targets: Mapping[str, float], error_name: str) -> int:
    """Which row of a table of fits has the least error, of those that meet every target."""
    errors = table[error_name]
    chosen = errors[_meets(table, targets)].idxmin()
    if "impact_ratio" in targets:
        chosen_share = table.loc[chosen, "selected"]
        most_accurate_share = table.loc[errors.idxmin(), "selected"]
        if chosen_share > most_accurate_share + DRIFT:
            warn(
                f"The chosen fit meets the ratio in part by favouring {chosen_share:.1%} of the rows, where the "
                f"most accurate favours {most_accurate_share:.1%}. To hold the share fixed, pass select= in place of "
                "threshold=."
            )
    return int(chosen)


def _meets(table: pd.DataFrame, targets: Mapping[str, float]) -> pd.Series:
    """Whether each fit meets every target. It is an error if none does."""
    meets = pd.Series(True, table.index)
    best = {}
    for name, target in targets.items():
        values = table[name]
        if values.isna().all():
            raise InputError(f"These rows give no {name}: it needs rows from several groups of each attribute.")
        if name == "impact_ratio":
            meets &= values >= target - ROUNDING
            best[name] = values.max()
        else:
            meets &= values <= target + ROUNDING
            best[name] = values.min()
    if not meets.any():
        reached = ", ".join(f"{name} {value:.3g}" for name, value in best.items())
        raise InputError(f"No fit on this grid meets the target. The best on it: {reached}.")
    return meets
