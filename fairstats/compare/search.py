"""The search for a less discriminatory model: fit candidates on some rows, choose on others, and report on the rest."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fairstats.audit.options import AuditOptions
from fairstats.boost.settings import TreeSettings
from fairstats.bounds.contrasts.inequalities import GroupBound
from fairstats.bounds.decisions import Decision
from fairstats.compare.candidates import RIDGE, CandidateFitter, proxies_note
from fairstats.compare.cases import PURPOSE, Cases, Outcome, attributes_of
from fairstats.compare.comparing import compare
from fairstats.compare.scores import ModelScores
from fairstats.compare.search_results import SearchResults
from fairstats.compare.tables import ComparisonTables
from fairstats.core.sampling import deal
from fairstats.data.sources import Memory, Source
from fairstats.errors import InputError, advice, listing, warn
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


@dataclass(frozen=True, eq=False)
class RowPartition:
    """Some rows: as the models read them, as a comparison does, and with the incumbent's scores."""

    source: Source
    cases: Cases
    incumbent: ModelScores


@dataclass(frozen=True, eq=False, kw_only=True)
class Search:
    """`whole` has all rows. Without `limits`, they follow from the incumbent's ratio."""

    spec: Specification
    whole: TrainingData
    options: ModelOptions
    settings: TreeSettings
    tolerance: Mapping[str, float]
    level: float
    kinds: list[str]
    limits: list[float] | None

    def run(self, incumbent: Any, data: Source, test: Source | None, progress: bool) -> SearchResults:
        from tqdm import tqdm

        kinds, about_kinds = _usable_kinds(self.kinds, self.whole)
        parts, purposes, about_incumbent = self._partition(incumbent, data, test)
        cautions = [*about_kinds, *about_incumbent]
        limits = self._limits_to_try(parts["fit"])
        fitter = CandidateFitter(
            spec=self.spec,
            design=self.whole.whole_design,
            chunk=parts["fit"].source.whole(PURPOSE),
            options=self.options,
            settings=self.settings,
        )
        bar_options = {} if progress else {"disable": True}
        with tqdm(desc="Search", total=0, leave=False, delay=1, **bar_options) as bar:
            models, tried, proxies = fitter.run(kinds, limits, self.decision.sign, self.audit_options.min_share, bar)
            bar.set_postfix_str("scoring")
            choice = self._compare_on(parts["choose"], models, cautions, bar)
            report = self._compare_on(parts["report"], models, cautions, bar)
        for caution in report.cautions:
            warn(caution)

        about_fits = [note for model in models.values() for note in model._fit.notes]
        notes = [proxies_note(proxies), *dict.fromkeys([*self.whole.notes, *about_fits])]
        return SearchResults(
            _tables=report,
            _choice=choice,
            _models=models,
            _tried=tried,
            _rows=purposes,
            _tolerance=self.tolerance,
            _facts=self._facts(parts, kinds),
            _notes=tuple(note for note in notes if note not in report.cautions),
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
        chunk = source.select([*design.reads(design.response.factors), *roles.names]).whole(PURPOSE)
        outcome = replace(Outcome.of_model(design, self.options.family, chunk), high=self.decision.high)
        return Cases(chunk.replacing(attributes.columns), replace(columns, roles=roles), outcome)

    def _partition(
        self, incumbent: Any, data: Source, test: Source | None
    ) -> tuple[dict[str, RowPartition], pd.Series, list[str]]:
        """Each part by its purpose, the purpose of each of the data's rows, and what to warn of."""
        chunk = self.whole.source.whole(PURPOSE)
        cases = self._cases(self.whole.source)
        scores = ModelScores.of(INCUMBENT, incumbent, data)
        scores, cautions = scores.oriented(INCUMBENT, cases.outcome, good_end=None, may_turn=True)

        # The rows, or their clusters, are dealt into equal shares, of which two are for fitting.
        shares = ["fit", "fit", "choose", "report"] if test is None else ["fit", "fit", "choose"]
        cluster = self.whole.roles.cluster
        units = np.arange(len(chunk)) if cluster is None else chunk.columns[cluster].clusters()[0]
        purposes = np.array(shares)[deal(units, len(shares), self.options.seed)]
        parts = {}
        for purpose in dict.fromkeys(shares):
            rows = purposes == purpose
            parts[purpose] = RowPartition(Memory(chunk.take(rows)), cases.take(rows), scores.take(rows))

        if test is not None:
            if not isinstance(incumbent, str) and not scores.fitted:
                raise InputError(advice("With {}, the incumbent must be a column's name or a fitted model.", test=""))
            parts["report"], about_test = self._test_part(incumbent, test, good_end=end(bool(scores.high)))
            cautions += about_test
        return parts, pd.Series(purposes, chunk.index, name="part"), cautions

    def _test_part(self, incumbent: Any, test: Source, good_end: str) -> tuple[RowPartition, list[str]]:
        """The incumbent's scores keep the `good_end` that they have on the other rows."""
        cases = self._cases(test)
        scores = ModelScores.of(INCUMBENT, incumbent, test)
        scores, cautions = scores.oriented(INCUMBENT, cases.outcome, good_end, may_turn=True)
        return RowPartition(test, cases, scores), cautions

    def _limits_to_try(self, part: RowPartition) -> list[float]:
        """The caller's, or some above the incumbent's ratio on these rows. Either way, it must have one."""
        performance = compare({INCUMBENT: part.incumbent}, part.cases, self.audit_options, []).performance
        if "impact_ratio" not in performance:
            attributes = self.whole.whole_design.sensitive_formula
            raise InputError(f"No two groups of {attributes} are large enough to be compared.")
        return self.limits or default_limits(performance["impact_ratio"].iloc[0], self.audit_options.ratio_limit)

    def _compare_on(
        self, part: RowPartition, models: Mapping[str, Any], cautions: list[str], bar: Any
    ) -> ComparisonTables:
        """The models against the incumbent."""
        scores = {INCUMBENT: part.incumbent}
        for name, model in models.items():
            scores[name] = replace(ModelScores.of_fit(name, model, part.source), high=self.decision.high)
            bar.update()
        return compare(scores, part.cases, self.audit_options, cautions)

    def _facts(self, parts: Mapping[str, RowPartition], kinds: Sequence[str]) -> tuple[tuple[str, str], ...]:
        """What a reader would need to repeat the search. A fact with nothing to say is left out."""
        design = self.whole.whole_design
        options = self.options
        facts = [
            ("Formula", design.formula),
            ("Sensitive", design.sensitive_formula),
            ("Rows", ", ".join(f"{len(part.cases.chunk):,} to {purpose}" for purpose, part in parts.items())),
            ("Seed", str(options.seed)),
            ("Also held", "; ".join(bound.statement for bound in options.bounds[1:])),
        ]
        if options.confidence:
            facts.append(("Confidence", f"{100 * options.confidence:g}% for each limit"))
        facts.append(("Tolerance", ", ".join(f"{name} {value:g}" for name, value in self.tolerance.items() if value)))
        if "linear" in kinds:
            facts.append(("Linear models", f"with a ridge of {RIDGE:g}"))
        if "boosted" in kinds:
            facts.append(("Trees", ", ".join(f"{name} {value}" for name, value in self.settings.values.items())))
        return tuple((name, value) for name, value in facts if value)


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
