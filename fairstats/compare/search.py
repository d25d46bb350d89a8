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
from fairstats.compare.candidates import RIDGE, Fitting
from fairstats.compare.comparing import compare
from fairstats.compare.scored import PURPOSE, Cases, Outcome, Scored, attributes_of
from fairstats.compare.search_results import SearchResults
from fairstats.compare.text import Compared
from fairstats.core.sampling import deal
from fairstats.data.sources import Memory, Source
from fairstats.errors import InputError, advice, listing, warn
from fairstats.formula.model_data import TrainingData
from fairstats.formula.syntax.parsing import Specification
from fairstats.model.bounding import decision_for, references
from fairstats.model.options import ModelOptions

INCUMBENT = "incumbent"
# The limits that are tried close these shares of the way from the incumbent's ratio to 1.
STEPS = (0.1, 0.25, 0.45, 0.7)
# Linear models cannot score a row with a missing predictor, and every model is judged on the same rows.
MOST_INCOMPLETE = 0.02


def default_limits(ratio: float, usual: float) -> list[float]:
    """Above the incumbent's `ratio`. The `usual` limit takes the place of any that is near it."""
    steps = {round(ratio + step * (1 - ratio), 2) for step in STEPS}
    if ratio < usual:
        steps = {limit for limit in steps if abs(limit - usual) > 0.025} | {usual}
    return sorted(limit for limit in steps if ratio < limit < 1)


@dataclass(frozen=True, eq=False)
class RowPartition:
    """Some rows: as the models read them, as a comparison does, and with the incumbent's scores."""

    source: Source
    cases: Cases
    incumbent: Scored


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

    @cached_property
    def decision(self) -> Decision:
        found = decision_for(self.whole.whole_design, self.options)
        assert found is not None
        return found

    @cached_property
    def judging(self) -> AuditOptions:
        leading, reference = self.options.leading, references(self.whole.whole_design, self.options)
        assert isinstance(leading, GroupBound)
        return AuditOptions(
            select=self.options.select, reference=reference, intersections=leading.intersections,
            min_share=leading.min_share, level=self.level,
        )  # fmt: skip

    def _cases(self, source: Source) -> Cases:
        design, roles = self.whole.whole_design, replace(self.whole.roles, exposure=None)
        attributes, columns = attributes_of(design, source)
        own = source.select([*design.reads(design.response.factors), *roles.names]).whole(PURPOSE)
        outcome = replace(Outcome.of_model(design, self.options.family, own), high=self.decision.high)
        return Cases(own.replacing(attributes.columns), replace(columns, roles=roles), outcome)

    def _parts(
        self, incumbent: Any, data: Source, test: Source | None
    ) -> tuple[dict[str, RowPartition], pd.Series, list[str]]:
        """Each part by its purpose, the part that each of the data's rows is in, and what to warn of."""
        chunk, cases, cluster = (
            self.whole.source.whole(PURPOSE),
            self._cases(self.whole.source),
            self.whole.roles.cluster,
        )
        old, cautions = Scored.of(INCUMBENT, incumbent, data).oriented(INCUMBENT, cases.outcome, None, True)
        units = np.arange(len(chunk)) if cluster is None else chunk.columns[cluster].clusters()[0]
        names = ["fit", "fit", "choose", *(["report"] if test is None else [])]
        drawn, found = np.array(names)[deal(units, len(names), self.options.seed)], {}
        for name in names:
            rows = drawn == name
            found[name] = RowPartition(Memory(chunk.take(rows)), cases.take(rows), old.take(rows))
        if test is not None:
            if not isinstance(incumbent, str) and not old.fitted:
                raise InputError(advice("With {}, the incumbent must be a column's name or a fitted model.", test=""))
            later, side = self._cases(test), "high" if old.high else "low"
            theirs, more = Scored.of(INCUMBENT, incumbent, test).oriented(INCUMBENT, later.outcome, side, True)
            found["report"], cautions = RowPartition(test, later, theirs), cautions + more
        return found, pd.Series(drawn, chunk.index, name="part"), cautions

    def _compared(
        self, part: RowPartition, models: Mapping[str, Any], cautions: list[str], bar: Any = None
    ) -> Compared:
        scored = {INCUMBENT: part.incumbent}
        for name, model in models.items():
            scored[name] = replace(Scored.of_fit(name, model, part.source, False), high=self.decision.high)
            bar.update()
        return compare(scored, part.cases, self.judging, cautions)

    def _facts(self, found: Mapping[str, RowPartition], kinds: Sequence[str]) -> tuple[tuple[str, str], ...]:
        design, options = self.whole.whole_design, self.options
        facts = {
            "Formula": design.formula,
            "Sensitive": design.sensitive_formula,
            "Rows": ", ".join(f"{len(part.cases.chunk):,} to {name}" for name, part in found.items()),
            "Seed": str(options.seed),
            "Also held": "; ".join(each.statement for each in options.bounds[1:]),
            "Confidence": options.confidence and f"{100 * options.confidence:g}% for each limit",
            "Tolerance": ", ".join(f"{name} {value:g}" for name, value in self.tolerance.items() if value),
            "Linear models": "linear" in kinds and f"with a ridge of {RIDGE:g}",
            "Trees": "boosted" in kinds
            and ", ".join(f"{name} {value}" for name, value in self.settings.values.items()),
        }
        return tuple((name, str(value)) for name, value in facts.items() if value)

    def run(self, incumbent: Any, data: Source, test: Source | None, progress: bool) -> SearchResults:
        from tqdm import tqdm

        design, (kinds, untried) = self.whole.whole_design, _usable_kinds(self.kinds, self.options, self.whole)
        found, rows, turned = self._parts(incumbent, data, test)
        cautions = [*untried, *turned]
        if "impact_ratio" not in (start := self._compared(found["fit"], {}, []).performance):
            raise InputError(f"No two groups of {design.sensitive_formula} are large enough to be compared.")
        limits = self.limits or default_limits(start["impact_ratio"].iloc[0], self.judging.ratio_limit)
        chunk = found["fit"].source.whole(PURPOSE)
        fitting = Fitting(spec=self.spec, design=design, chunk=chunk, options=self.options, settings=self.settings)
        with tqdm(desc="Search", total=0, leave=False, delay=1, **({} if progress else {"disable": True})) as bar:
            models, tried, notes = fitting.run(kinds, limits, self.decision.sign, self.judging.min_share, bar)
            bar.set_postfix_str("scoring")
            choice, reported = (self._compared(found[name], models, cautions, bar) for name in ("choose", "report"))
        for caution in reported.cautions:
            warn(caution)
        notes += dict.fromkeys([*self.whole.notes, *(note for model in models.values() for note in model._fit.notes)])
        unsaid = tuple(note for note in notes if note not in reported.cautions)
        return SearchResults(reported, choice, models, tried, rows, self.tolerance, self._facts(found, kinds), unsaid)


def _usable_kinds(kinds: list[str], options: ModelOptions, data: TrainingData) -> tuple[list[str], list[str]]:
    """Those that can be tried, and a warning if linear models cannot."""
    design, chunk, problem = data.whole_design, data.source.whole(PURPOSE), None
    gaps = {name: chunk.columns[name].missing() for name in design.reads(design.predictors.factors)}
    if gaps and (share := np.any(list(gaps.values()), axis=0).mean()) > MOST_INCOMPLETE:
        names = listing(name for name, its in gaps.items() if its.any())
        problem = f"they cannot score the {share:.0%} of the rows that lack {names}. Fill those values to try them"
    if problem is None or "linear" not in kinds:
        return kinds, []
    if len(kinds) == 1:
        raise InputError(f"Linear models cannot be tried: {problem}.")
    return kinds[1:], [f"Linear models were not tried: {problem}."]
