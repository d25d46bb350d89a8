"""The search for a less discriminatory model: score every row by candidates that did not see it, and judge them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy

from fairstats.audit.options import AuditOptions
from fairstats.audit.statistics.paired import Selection
from fairstats.boost.boosters import FOLDS
from fairstats.boost.settings import TreeSettings
from fairstats.bounds.contrasts.inequalities import GroupBound
from fairstats.bounds.decisions import Decision
from fairstats.compare.candidates import RIDGE, Candidate, CandidateFitter, Trial, proxies_note
from fairstats.compare.cases import PURPOSE, Cases, Outcome, attributes_of
from fairstats.compare.comparing import compare, simultaneous_level
from fairstats.compare.scores import ModelScores, agreement_with
from fairstats.compare.search_results import SearchResults
from fairstats.compare.tables import ComparisonTables
from fairstats.compare.verdicts import Judgement, default_tolerance, judge
from fairstats.data.sources import Memory, Source
from fairstats.errors import InputError, advice, listing, warn
from fairstats.formula.applicants import applicants_of
from fairstats.formula.model_data import TrainingData
from fairstats.formula.syntax.parsing import Specification
from fairstats.groups.favourable import end
from fairstats.model.bounding import decision_for, references
from fairstats.model.options import ModelOptions

INCUMBENT = "incumbent"
# The limits that are tried close these shares of the way from the incumbent's ratio to 1.
STEPS = (0.1, 0.25, 0.45, 0.7)
# A limit this near to the usual one gives way to it.
NEAR_USUAL = 0.025
# Linear models cannot score a row with a missing predictor, and every model is judged on the same rows.
MOST_INCOMPLETE = 0.02


def default_limits(ratio: float, usual: float) -> list[float]:
    """Above the incumbent's `ratio`. The `usual` limit takes the place of any that is near it."""
    steps = {round(ratio + step * (1 - ratio), 2) for step in STEPS}
    if ratio < usual:
        steps = {limit for limit in steps if abs(limit - usual) > NEAR_USUAL} | {usual}
    return sorted(limit for limit in steps if ratio < limit < 1)


@dataclass(frozen=True, eq=False, kw_only=True)
class Search:
    """`whole` has all rows. Without `limits`, they follow from the incumbent's ratio.

    `tolerance` has only what the caller gave.
    """

    spec: Specification
    whole: TrainingData
    options: ModelOptions
    settings: TreeSettings
    tolerance: Mapping[str, float]
    assumed_rate: float | None
    level: float
    kinds: list[str]
    limits: list[float] | None

    def run(self, incumbent: Any, data: Source, test: Source | None, progress: bool) -> SearchResults:
        from tqdm import tqdm

        kinds, about_kinds = _usable_kinds(self.kinds, self.whole)
        applicants = applicants_of(self.whole)
        chunk = applicants.usable.whole(PURPOSE)
        cases = self._cases(Memory(chunk))
        scores = ModelScores.of(INCUMBENT, incumbent, data).take(applicants.kept(self.whole.source.whole(PURPOSE)))
        scores, cautions = scores.oriented(INCUMBENT, cases.outcome, good_end=None, may_turn=True)
        limits = self._limits_to_try(scores, cases)
        if test is not None:
            if not isinstance(incumbent, str) and not scores.fitted:
                raise InputError(advice("With {}, the incumbent must be a column's name or a fitted model.", test=""))
            cases = self._cases(test)
            on_test = ModelScores.of(INCUMBENT, incumbent, test)
            scores, about_test = on_test.oriented(INCUMBENT, cases.outcome, end(bool(scores.high)), may_turn=True)
            cautions += about_test
        cases = replace(cases, outcome=cases.outcome.assuming(self.assumed_rate))
        tolerance = self._tolerance(scores, cases)

        design = self.whole.whole_design
        fitter = CandidateFitter(
            spec=self.spec, design=design, chunk=chunk, test=test, options=self.options, settings=self.settings
        )
        bar_options = {} if progress else {"disable": True}
        with tqdm(desc="Search", total=0, leave=False, delay=1, **bar_options) as bar:
            trials, proxies = fitter.run(kinds, limits, self.decision.sign, self.audit_options.min_share, bar)
        comparison, judgements = self._judge(trials, scores, cases, tolerance, [*about_kinds, *cautions])
        for caution in comparison.cautions:
            warn(caution)

        models = {candidate.name: trial.model for candidate, trial in trials.items() if trial.failure is None}
        about_fits = [note for model in models.values() for note in model._fit.notes]
        notes = [proxies_note(proxies), *dict.fromkeys([*self.whole.notes, *about_fits])]
        return SearchResults(
            _tables=comparison,
            _judgements=judgements,
            _models=models,
            _tried=_table_of(trials),
            _tolerance=tolerance,
            _facts=self._facts(len(chunk), None if test is None else comparison.rows, kinds, tolerance),
            _notes=tuple(note for note in notes if note not in comparison.cautions),
        )

    @cached_property
    def decision(self) -> Decision:
        decision = decision_for(self.whole.whole_design, self.options)
        assert decision is not None
        return decision

    @cached_property
    def audit_options(self) -> AuditOptions:
        """The models are judged on the groups that their bound is on."""
        leading = self.options.leading
        assert isinstance(leading, GroupBound)
        return AuditOptions(
            select=self.options.select,
            reference=references(self.whole.whole_design, self.options),
            intersections=leading.intersections,
            min_share=leading.min_share,
            level=self.level,
        )

    def _cases(self, source: Source) -> Cases:
        design = self.whole.whole_design
        roles = replace(self.whole.roles, exposure=None)
        attributes, columns = attributes_of(design, source)
        chunk = source.select([*design.reads(design.response.factors), *self.whole.roles.names]).whole(PURPOSE)
        outcome = replace(Outcome.of_model(design, self.options.family, chunk), high=self.decision.high)
        outcome = outcome.with_exposure(self.whole.roles.exposure, chunk)
        return Cases(chunk.replacing(attributes.columns), replace(columns, roles=roles), outcome)

    def _limits_to_try(self, incumbent: ModelScores, cases: Cases) -> list[float]:
        """The caller's, or some above the incumbent's ratio on these rows. Either way, it must have one."""
        performance = compare({INCUMBENT: incumbent}, cases, self.audit_options, []).performance
        if "impact_ratio" not in performance:
            attributes = self.whole.whole_design.sensitive_formula
            raise InputError(f"No two groups of {attributes} are large enough to be compared.")
        return self.limits or default_limits(performance["impact_ratio"].iloc[0], self.audit_options.ratio_limit)

    def _tolerance(self, incumbent: ModelScores, cases: Cases) -> dict[str, float]:
        """The caller's, and for any other figure a default that follows from the incumbent's outcomes."""
        roles = cases.columns.roles
        is_scored = np.zeros(len(cases.chunk), dtype=bool)
        is_scored[roles.usable_rows(cases.chunk, ())] = True
        is_scored &= ~np.isnan(incumbent.scores)
        weights = roles.weights_of(cases.chunk, is_scored)
        if weights is None:
            weights = np.ones(is_scored.sum())
        assert self.options.select is not None
        selection = Selection.of(incumbent.goodness[is_scored], weights / weights.sum(), self.options.select)
        defaults = default_tolerance(cases.outcome.take(is_scored), weights * selection.chosen)
        return {figure: self.tolerance.get(figure, default) for figure, default in defaults.items()}

    def _judge(
        self,
        trials: Mapping[Candidate, Trial],
        incumbent: ModelScores,
        cases: Cases,
        tolerance: Mapping[str, float],
        cautions: list[str],
    ) -> tuple[ComparisonTables, dict[str, Judgement]]:
        """If no candidate at all could be fitted, the fault is in the call, and the first one's error is raised."""
        scores = {
            candidate.name: trial.scores.oriented(candidate.name, cases.outcome, end(self.decision.high), False)[0]
            for candidate, trial in trials.items()
            if trial.scores is not None
        }
        failures = [trial.failure for trial in trials.values() if trial.failure is not None]
        if not scores:
            raise failures[0]
        comparison = compare({INCUMBENT: incumbent, **scores}, cases, self.audit_options, cautions, len(scores))
        critical_value = scipy.special.ndtri((1 + simultaneous_level(self.level, len(scores))) / 2)
        predicts = {name: agreement_with(own.goodness, cases.outcome) > critical_value for name, own in scores.items()}
        return comparison, judge(comparison, tolerance, predicts)

    def _facts(
        self, n_rows: int, n_test: int | None, kinds: Sequence[str], tolerance: Mapping[str, float]
    ) -> tuple[tuple[str, str], ...]:
        """What a reader would need to repeat the search. A fact with nothing to say is left out."""
        design = self.whole.whole_design
        options = self.options
        judged = f"the same to judge, in {FOLDS} folds" if n_test is None else f"{n_test:,} others to judge"
        facts = [
            ("Formula", design.formula),
            ("Sensitive", design.sensitive_formula),
            ("Rows", f"{n_rows:,} to fit, and {judged}"),
            ("Seed", str(options.seed)),
            ("Also held", "; ".join(bound.statement for bound in options.bounds[1:])),
        ]
        if options.confidence:
            facts.append(("Confidence", f"{100 * options.confidence:g}% for each limit"))
        facts.append(("Tolerance", ", ".join(f"{name} {value:.3g}" for name, value in tolerance.items())))
        if "linear" in kinds:
            facts.append(("Linear models", f"with a ridge of {RIDGE:g}"))
        if "boosted" in kinds:
            facts.append(("Trees", ", ".join(f"{name} {value}" for name, value in self.settings.values.items())))
        return tuple((name, value) for name, value in facts if value)


def _table_of(trials: Mapping[Candidate, Trial]) -> pd.DataFrame:
    rows = {
        candidate.name: {**vars(candidate), "failure": None if trial.failure is None else str(trial.failure)}
        for candidate, trial in trials.items()
    }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("model").astype({"limit": float})


def _usable_kinds(kinds: list[str], data: TrainingData) -> tuple[list[str], list[str]]:
    """Those that can be tried, and a warning if linear models cannot."""
    design = data.whole_design
    chunk = data.source.whole(PURPOSE)
    missing = {name: chunk.columns[name].missing() for name in design.reads(design.predictors.factors)}
    incomplete = np.any(list(missing.values()), axis=0).mean() if missing else 0.0
    if "linear" not in kinds or not incomplete > MOST_INCOMPLETE:
        return kinds, []

    names = listing(name for name, is_missing in missing.items() if is_missing.any())
    problem = f"they cannot score the {incomplete:.0%} of the rows that lack {names}. Fill those values to try them"
    others = [kind for kind in kinds if kind != "linear"]
    if not others:
        raise InputError(f"Linear models cannot be tried: {problem}.")
    return others, [f"Linear models were not tried: {problem}."]
