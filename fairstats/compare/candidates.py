"""Fitting the candidates for a less discriminatory model."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fairstats.boost.fair_boost import fit_trees
from fairstats.boost.model import BoostedModel
from fairstats.boost.settings import TreeSettings
from fairstats.bounds.cod import CoDBound
from fairstats.bounds.signs import Sign
from fairstats.data.sources import Chunk, Memory
from fairstats.errors import FairstatsWarning, InputError, SolverError, listing
from fairstats.formula.design import Design
from fairstats.formula.syntax.parsing import Specification, variables_of
from fairstats.formula.training.learning import learn
from fairstats.model.options import ModelOptions
from fairstats.regression.fitting import fit_within, regression_for

KINDS = ("linear", "boosted")
# A term is a strong proxy if it alone tells a worse-off group from its reference with this AUC.
STRONG_PROXY, MOST_PROXIES, PROXY_ROWS = 0.6, 5, 6_000
# About one row's worth, so that a rare level that predicts perfectly does not stop the search.
RIDGE = 1.0


@dataclass(frozen=True)
class Candidate:
    kind: str
    limit: float | None = None
    dropped: str | None = None

    @property
    def name(self) -> str:
        if self.dropped is not None:
            return f"{self.kind} without {self.dropped}"
        return self.kind if self.limit is None else f"{self.kind}, limit {self.limit:g}"


@dataclass(frozen=True, eq=False, kw_only=True)
class Fitting:
    """`chunk` has the rows to fit, and `design` is that of all rows. The first of the bounds is the one that varies."""

    spec: Specification
    design: Design
    chunk: Chunk
    options: ModelOptions
    settings: TreeSettings

    def _without(self, term: str) -> Specification:
        """Without any term that reads one of that term's columns."""
        names = {":".join(factor.name for factor in each): each for each in self.spec.predictors}
        gone = set(
            variables_of(
                [each for each in names.values() if {factor.name for factor in each} == set(term.split(":"))]
                or [names[term]]
            )
        )
        kept = {name: each for name, each in names.items() if gone.isdisjoint(variables_of([each]))}
        if not kept:
            raise InputError("No predictor would be left.")
        formula = " - ".join([self.spec.formula, *(name for name in names if name not in kept)])
        return replace(self.spec, predictors=list(kept.values()), formula=formula)

    def fit(self, candidate: Candidate) -> Any:
        spec = self.spec if candidate.dropped is None else self._without(candidate.dropped)
        trees, (leading, *others) = candidate.kind == "boosted", self.options.bounds
        names = variables_of([*spec.sensitive, *spec.predictors, *spec.response])
        known = replace(self.design, variables={name: self.design.variables[name] for name in names})
        data = learn(spec, Memory(self.chunk), "keep", fold_of=known, gaps=trees)
        everything, left = self.design.predictors, data.whole_design.predictors
        gone = {*everything.names, *self.design.owners(everything)} - {*left.names, *data.whole_design.owners(left)}
        signs = [each for each in others if isinstance(each, Sign) and each.name not in gone]
        if candidate.limit is None:
            options = replace(
                self.options, bounds=(*([] if trees else [CoDBound(1.0, self.options.criterion)]), *signs)
            )
            options = replace(options, confidence=None)
        else:
            options = replace(self.options, bounds=(leading.at(candidate.limit), *others))
        options = replace(options, free_terms=tuple(name for name in options.free_terms if name not in gone))
        if trees:
            return fit_trees(BoostedModel(data, options, self.settings), False)
        return fit_within(regression_for(data, replace(options, ridge=RIDGE)), options.bounds[0].limit)

    def proxies(self, model: Any, sign: float, min_share: float) -> list[str]:
        """The strongest among the terms that add to a worse-off group's gap."""
        if model._fit.predictor.design.probabilities:  # no row's group is known, so no term can be shown to tell it
            return []
        rows = np.sort(np.random.default_rng(self.options.seed).permutation(len(self.chunk))[:PROXY_ROWS])
        table = model.drivers(Memory(self.chunk.take(rows)), min_share=min_share, unseen="nan")
        gaps = table.groupby(["attribute", "group"], sort=False)["contribution"].transform("sum")
        strength = table.loc[(sign * gaps < 0) & (table["share"] > 0), "proxy_auc"].groupby("term", sort=False).max()
        return list(strength[strength >= STRONG_PROXY].nlargest(MOST_PROXIES).index)

    def run(
        self, kinds: Sequence[str], limits: Sequence[float], sign: float, min_share: float, bar: Any
    ) -> tuple[dict[str, Any], pd.DataFrame, list[str]]:
        """The models by name, a row for each candidate, and what there is to say of the proxies."""
        models, tried = dict[str, Any](), {}

        def attempt(candidates: list[Candidate]) -> None:
            for each in candidates:
                bar.set_postfix_str(each.name)
                tried[each.name] = {**vars(each), "failure": None}
                try:
                    models[each.name] = self.fit(each)
                except (InputError, SolverError) as error:
                    if each == Candidate(kinds[-1]):  # the fault is in the call, and not in a candidate
                        raise
                    tried[each.name]["failure"] = str(error)
                bar.update()

        with warnings.catch_warnings(action="ignore", category=FairstatsWarning):  # each model keeps its own
            attempt([Candidate(kinds[-1])])
            proxies = self.proxies(models[kinds[-1]], sign, min_share)
            rest = [Candidate(kind, limit) for kind in kinds for limit in (None, *limits)]
            rest += [Candidate(kind, dropped=term) for kind in kinds for term in proxies]
            bar.total += len(rest) * 3
            attempt([each for each in rest if each.name not in tried])
        table = pd.DataFrame.from_dict(tried, orient="index").loc[[each.name for each in rest]].rename_axis("model")
        note = "A term is a strong proxy if it alone tells a worse-off group from its reference"
        note += f" with an AUC of {STRONG_PROXY} or more"
        note += (
            f", and adds to the gap. The strongest, up to {MOST_PROXIES}, were dropped in turn: {listing(proxies)}."
            if proxies
            else ". None does."
        )
        return {name: models[name] for name in table.index if name in models}, table.astype({"limit": float}), [note]
