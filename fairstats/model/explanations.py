"""Why a model scores a row as it does, and why it scores groups differently."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from fairstats.audit import running
from fairstats.audit.options import AuditOptions
from fairstats.audit.reading import grouping
from fairstats.core.arrays import Array
from fairstats.data.columns import AddedColumn
from fairstats.data.sources import Chunk
from fairstats.errors import InputError, advice, check_integer
from fairstats.groups.favourable import direction_needed, high_is_good
from fairstats.groups.reference import check_attributes
from fairstats.model.auditing import drivers
from fairstats.model.auditing.rows import response_labels
from fairstats.model.contributions import contributions, term_names
from fairstats.model.fit import PredictionFit
from fairstats.model.results import PredictionDetails, Results, is_strict, on_rows
from fairstats.predictors.base import Predictor
from fairstats.predictors.tree_features import TreeFeatures, frame_with_gaps

F = TypeVar("F", bound=PredictionFit)
D = TypeVar("D", bound=PredictionDetails)


class Explanations(Results[F, D]):
    def _by_row(self, data: Any, predictor: Predictor, compute: Any, columns: list[str]) -> Any:
        if data is None:
            return self._on_training("an explanation", compute, columns)
        for name in (name for name in predictor.offsets.names if isinstance(name, AddedColumn)):
            raise InputError(f"The fit's {name} was given as values. To explain new rows, fit with its column's name.")
        return on_rows(data, predictor.reads, compute, columns)

    def _by_term(self, purpose: str) -> Predictor:
        if self._fit.family.outputs > 1:
            raise InputError(
                f"A model of several classes has a score for each, and so has no {purpose}. Fit one class against the "
                f"rest."
            )
        if self._fit.kernel is not None:
            raise InputError(f"A kernel mixes all terms together, so it has no {purpose}. Boosted trees do.")
        return self._fit.predictor.per_unit

    def contributions(self, data: Any = None, *, unseen: str = "raise") -> pd.DataFrame:
        """Each term's part of each row's score, which is the linear predictor.

        A part is measured from the average training row, whose score is in the column "Intercept". For trees the parts
        are Shapley values. Any offset and exposure are in the column "(offset)". A row's parts add up to its score.

        Parameters
        ----------
        data, unseen
            As in `predict`.

        Examples
        --------
        >>> import fairstats as fs
        >>> wages = fs.datasets.load("wages")
        >>> fit = fs.fair_ols("wage ~ education + union", wages, sensitive="gender", eps=0.05)
        >>> fit.contributions(wages).iloc[0].round(2).to_dict()
        {'Intercept': 9.02, 'education': -3.81, 'union': -0.41}
        """
        predictor = self._fit.predictor
        compute = partial(contributions, predictor, is_strict(unseen))
        return self._by_row(data, predictor, compute, ["Intercept", *term_names(predictor)])

    def reasons(self, data: Any = None, *, top: int = 4, favourable: Any = None, unseen: str = "raise") -> pd.DataFrame:
        """For each row with an adverse decision, the terms that count against it most.

        A term counts against a row if its contribution is worse than the mean among the training rows that were
        selected. A fit that makes no decision gives reasons for every row, against the average training row.

        Parameters
        ----------
        data, unseen
            As in `predict`.
        top : int
            The most reasons to give.
        favourable : "high", "low" or a label of the response, optional
            A fit that makes no decision needs it.

        Returns
        -------
        pandas.DataFrame
            The terms' names, the worst first, in `reason_1` and so on. A cell with no reason is missing.

        Examples
        --------
        >>> import fairstats as fs
        >>> loans = fs.datasets.load("mortgages")
        >>> fit = fs.fair_glm("deny ~ pirat + lvrat + chist", loans, sensitive="afam", blind=True, eps=1, select=0.8,
        ...                   favourable="no")
        >>> fit.reasons(loans, top=2).dropna().iloc[0].tolist()
        ['chist', 'lvrat']
        """
        fit, predictor, strict = self._fit, self._by_term("reasons"), is_strict(unseen)
        top, names, decision = check_integer("top", top, 1), term_names(predictor), fit.decision
        if self._details.typical is None and predictor.offsets.offset is not None:
            raise InputError("A model that was saved in format 1 does not hold its typical offset. Fit it again.")
        typical = self._details.typical or dict.fromkeys(names, 0.0)  # format 1 has no decision, and centred terms
        usual, sign = np.array([typical[name] for name in names]), self._direction(favourable)
        if np.isnan(usual).any():
            raise InputError("No training row was selected, so there is nobody to compare with.")

        def compute(chunk: Chunk) -> Array:
            linear, found = predictor.predict(chunk, strict)[:, 0], np.full((len(chunk), top), None)
            adverse = ~np.isnan(linear) & (True if decision is None else ~decision.favours(linear))
            harm = sign * (usual - contributions(predictor, strict, chunk.take(adverse))[:, 1:])
            order = np.argsort(-harm, axis=1, kind="stable")[:, :top]
            harmful = np.take_along_axis(harm, order, axis=1) > 1e-12 * np.abs(harm).max(axis=1, keepdims=True)
            found[adverse, : order.shape[1]] = np.where(harmful, np.array(names, dtype=object)[order], None)  # type: ignore[call-overload]
            return found

        return self._by_row(data, predictor, compute, [f"reason_{place}" for place in range(1, top + 1)])

    def _direction(self, favourable: Any) -> float:
        """1 if high scores are the good ones, and else -1."""
        fit, design = self._fit, self._fit.predictor.design
        if fit.decision is not None:
            if favourable is not None:
                raise InputError(
                    advice("This fit's decision says which side is good, so it takes no {}.", favourable="")
                )
            return fit.decision.sign
        labels = response_labels(design, fit.family)
        if favourable is None:
            raise direction_needed(f"A reason against someone's {design.outcome.name}", labels)
        return 1.0 if high_is_good(favourable, design.outcome.name, labels) else -1.0

    def drivers(
        self,
        data: Any = None,
        *,
        reference: Mapping[str, Any] | None = None,
        bins: Mapping[str, Any] | None = None,
        min_share: float = 0.02,
        unseen: str = "raise",
    ) -> pd.DataFrame:
        """Each term's part in each group's gap in the mean score, and how well it alone tells who is in the group.

        Parameters
        ----------
        data, unseen
            As in `audit`. The rows must be in memory.
        reference : dict, optional
            From attribute to the group to compare with. The default is the fit's own; or else the group with the best
            mean score, or the largest group if the fit makes no decision.
        bins, min_share
            As in `fair_audit`.

        Returns
        -------
        pandas.DataFrame
            By (attribute, group, term), the largest part first. `contribution` is the term's mean contribution in the
            group less that in the `reference`. These add up to the gap, and `share` is each as a share of it.
            `proxy_auc` is 0.5 for a term that says nothing about who is in which of the two groups, and 1 for one
            that tells them apart.

        Examples
        --------
        >>> import fairstats as fs
        >>> loans = fs.datasets.load("mortgages")
        >>> fit = fs.fair_glm("deny ~ pirat + lvrat + chist", loans, sensitive="afam", blind=True, eps=1)
        >>> fit.drivers().loc[("afam", "yes"), "share"].round(2).to_dict()
        {'chist': 0.52, 'lvrat': 0.32, 'pirat': 0.17}
        """
        predictor, strict, audited = self._by_term("drivers"), is_strict(unseen), self._audited(data)
        options, names = AuditOptions(reference=reference, bins=bins, min_share=min_share), term_names(predictor)
        if audited.design.probabilities:
            raise InputError(
                "drivers tells who is in a group from each term, so it needs recorded groups, and not Probabilities."
            )
        audited.source.whole("drivers")
        source, columns = audited.with_predictions(names, lambda chunk: contributions(predictor, strict, chunk)[:, 1:])
        attributes = running.scan(source, columns, options)[1]
        chunk, weights, counts = columns.usable(source.whole("drivers"))
        named, mass = {**self._fit.references, **(reference or {})}, np.ones(len(chunk)) if weights is None else weights
        check_attributes(reference or {}, columns.attributes)
        parts = pd.DataFrame(
            {name: chunk.columns[key].values for name, key in zip(names, columns.predictions, strict=True)}
        )
        sign = self._fit.decision.sign if self._fit.decision else None
        goodness, compared = None if sign is None else sign * parts.sum(axis=1).to_numpy(), []
        for each in grouping.groupings(attributes, False):
            codes = each.codes({each.name: each.parts[0].codes(chunk)})
            compared += [
                (each, codes, *pair)
                for pair in drivers.pairs(each, codes, mass, counts, goodness, named.get(each.name), min_share)
            ]
        original = audited.source.whole("drivers")
        rows = columns.roles.usable_rows(source.whole("drivers"), columns.predictions)
        return drivers.table(compared, parts, _bins(predictor, original.take(rows), parts), mass)


def _bins(predictor: Predictor, chunk: Chunk, parts: pd.DataFrame) -> dict[str, Array]:
    """Of each term's own values, or of its contribution if it has several columns."""
    features = TreeFeatures(predictor.design, predictor.terms)
    values = features.of(frame_with_gaps(chunk, predictor.design, predictor.factors, predictor.offsets, False))
    found = {}
    for name, part in parts.items():
        at = features.owners.index(name) if features.owners.count(name) == 1 else None
        found[name] = (
            drivers.binned(part.to_numpy(), False)
            if at is None
            else drivers.binned(values[:, at], features.codes[at] > 0)
        )
    return found
