"""Fitting the candidates for a less discriminatory model."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairstats.boost.boosters import FOLDS
from fairstats.boost.fair_boost import fit_trees
from fairstats.boost.model import BoostedModel
from fairstats.boost.settings import TreeSettings
from fairstats.bounds.base import Bound
from fairstats.bounds.cod import CoDBound
from fairstats.bounds.signs import Sign
from fairstats.compare.scores import ModelScores
from fairstats.core.arrays import Array
from fairstats.core.sampling import deal
from fairstats.data.sources import Chunk, Memory, Source
from fairstats.errors import FairstatsWarning, InputError, SolverError, listing
from fairstats.formula.applicants import counting_applicants
from fairstats.formula.design import Design
from fairstats.formula.model_data import TrainingData
from fairstats.formula.syntax.parsing import Specification, variables_of
from fairstats.formula.training.learning import learn
from fairstats.model.options import ModelOptions
from fairstats.regression.fitting import fit_within, regression_for

KINDS = ("linear", "boosted")
# A term is a strong proxy if it alone tells a worse-off group from its reference with this AUC.
STRONG_PROXY = 0.6
MOST_PROXIES = 5
# Proxies are looked for in a sample of this many rows.
PROXY_ROWS = 6_000
# About one row's worth, so that a rare level that predicts perfectly does not stop the search.
RIDGE = 1.0


@dataclass(frozen=True)
class Candidate:
    """A `kind` of model: plain, under a `limit` on the impact ratio, or with one term `dropped`."""

    kind: str
    limit: float | None = None
    dropped: str | None = None

    @property
    def name(self) -> str:
        if self.dropped is not None:
            return f"{self.kind} without {self.dropped}"
        return self.kind if self.limit is None else f"{self.kind}, limit {self.limit:g}"


@dataclass(frozen=True, eq=False)
class Trial:
    """A candidate's `model`, fitted to all rows, and its `scores` on rows that their own fit did not see.

    If it could not be fitted, it has only the `failure`.
    """

    model: Any = None
    scores: ModelScores | None = None
    failure: Exception | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class CandidateFitter:
    """`chunk` has the rows to fit, and `design` is theirs. The first of the bounds is the one that varies.

    Candidates are scored on the `test` rows if there are any, and otherwise out of fold.
    """

    spec: Specification
    design: Design
    chunk: Chunk
    test: Source | None
    options: ModelOptions
    settings: TreeSettings

    def run(
        self, kinds: Sequence[str], limits: Sequence[float], sign: float, min_share: float, bar: Any
    ) -> tuple[dict[Candidate, Trial], list[str]]:
        """Every candidate's trial, and the strong proxies. `sign` is 1 if high predictions are favourable, else -1."""
        trials: dict[Candidate, Trial] = {}

        def try_each(candidates: list[Candidate]) -> None:
            bar.total += len(candidates)
            for candidate in candidates:
                bar.set_postfix_str(candidate.name)
                trials[candidate] = self._try(candidate)
                bar.update()

        with warnings.catch_warnings(action="ignore", category=FairstatsWarning):  # each model keeps its own
            try_each([Candidate(kind, limit) for kind in kinds for limit in (None, *limits)])
            plain = [model for kind in kinds if (model := trials[Candidate(kind)].model) is not None]
            proxies = self._strong_proxies(plain[-1], sign, min_share) if plain else []
            try_each([Candidate(kind, dropped=term) for kind in kinds for term in proxies])
        return trials, proxies

    def _try(self, candidate: Candidate) -> Trial:
        try:
            model = self.fit(candidate, self.chunk)
            if self.test is not None:
                return Trial(model, ModelScores.of_fit(candidate.name, model, self.test))
            return Trial(model, ModelScores.of_means(self._out_of_fold(candidate, model), model))
        except (InputError, SolverError) as error:
            return Trial(failure=error)

    def _out_of_fold(self, candidate: Candidate, model: Any) -> Array:
        """Each row's mean by a fit to the other folds. Boosted trees are grown that way, and so have it already."""
        if candidate.kind == "boosted":
            return self.options.family.mean(model._out_of_fold.linear[:, 0])
        cluster = self.spec.roles.cluster
        units = np.arange(len(self.chunk)) if cluster is None else self.chunk.columns[cluster].clusters()[0]
        folds = deal(units, FOLDS, self.options.seed)
        means = np.empty(len(self.chunk))
        for fold in range(FOLDS):
            is_held_out = folds == fold
            fit = self.fit(candidate, self.chunk.take(~is_held_out))
            means[is_held_out] = ModelScores.of_fit(candidate.name, fit, Memory(self.chunk.take(is_held_out))).scores
        return means

    def fit(self, candidate: Candidate, chunk: Chunk) -> Any:
        is_boosted = candidate.kind == "boosted"
        spec = self.spec if candidate.dropped is None else self._without(candidate.dropped)
        names = variables_of([*spec.sensitive, *spec.predictors, *spec.response])
        design = replace(self.design, variables={name: self.design.variables[name] for name in names})
        data = counting_applicants(learn(spec, Memory(chunk), "keep", fold_of=design, gaps=is_boosted))
        options = self._options_for(candidate, data)
        if is_boosted:
            return fit_trees(BoostedModel(data, options, self.settings), False)
        # The search itself shows the ratio on new rows, so the fit need not allow for those.
        regression = regression_for(data, replace(options, ridge=RIDGE, aims_at_new_rows=False))
        return fit_within(regression, options.bounds[0].limit)

    def _options_for(self, candidate: Candidate, data: TrainingData) -> ModelOptions:
        """With its limit. A candidate without one keeps only the signs, of the terms that it still has."""
        absent = _terms_and_columns(self.design) - _terms_and_columns(data.whole_design)
        free_terms = tuple(name for name in self.options.free_terms if name not in absent)
        leading, *others = self.options.bounds
        if candidate.limit is not None:
            return replace(self.options, bounds=(leading.at(candidate.limit), *others), free_terms=free_terms)
        bounds: list[Bound] = [bound for bound in others if isinstance(bound, Sign) and bound.name not in absent]
        if candidate.kind != "boosted":  # a regression needs a leading bound, so it gets one that cannot bind
            bounds.insert(0, CoDBound(1.0, self.options.criterion))
        return replace(self.options, bounds=tuple(bounds), confidence=None, free_terms=free_terms)

    def _without(self, name: str) -> Specification:
        """Without any term that reads one of the columns of the term of this name."""
        terms = {":".join(factor.name for factor in term): term for term in self.spec.predictors}
        # An interaction's factors may be named in another order.
        factors = set(name.split(":"))
        matches = [term for term in terms.values() if {factor.name for factor in term} == factors]
        columns = set(variables_of(matches or [terms[name]]))
        kept = {label: term for label, term in terms.items() if columns.isdisjoint(variables_of([term]))}
        if not kept:
            raise InputError("No predictor would be left.")
        removed = [label for label in terms if label not in kept]
        formula = " - ".join([self.spec.formula, *removed])
        return replace(self.spec, predictors=list(kept.values()), formula=formula)

    def _strong_proxies(self, model: Any, sign: float, min_share: float) -> list[str]:
        """The strongest among the terms that add to a worse-off group's gap."""
        if model._fit.predictor.design.probabilities:  # no row's group is known, so no term can be shown to tell it
            return []
        shuffled = np.random.default_rng(self.options.seed).permutation(len(self.chunk))
        sample = self.chunk.take(np.sort(shuffled[:PROXY_ROWS]))
        drivers = model.drivers(Memory(sample), min_share=min_share, unseen="nan")
        gaps = drivers.groupby(["attribute", "group"], sort=False)["contribution"].transform("sum")
        is_worse_off = sign * gaps < 0
        adds_to_gap = drivers["share"] > 0
        strength = drivers.loc[is_worse_off & adds_to_gap, "proxy_auc"].groupby("term", sort=False).max()
        return list(strength[strength >= STRONG_PROXY].nlargest(MOST_PROXIES).index)


def _terms_and_columns(design: Design) -> set[str]:
    """The names of its predictors, by either of which a sign may be given."""
    return {*design.predictors.names, *design.owners(design.predictors)}


def proxies_note(proxies: Sequence[str]) -> str:
    definition = (
        "A term is a strong proxy if it alone tells a worse-off group from its reference with an AUC of "
        f"{STRONG_PROXY} or more"
    )
    if not proxies:
        return f"{definition}, and adds to the gap. No term is one."
    return (
        f"{definition}, and adds to the gap. The strongest, up to {MOST_PROXIES}, were dropped in turn: "
        f"{listing(proxies)}."
    )
