"""The rows that a fitted model is audited on, with its attributes and its response as the audit wants them."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairstats.audit.adjusting.adjustment import CovariateAdjustment
from fairstats.audit.reading.expressions import factor_column
from fairstats.audit.reading.sums import AuditColumns
from fairstats.core.arrays import Array
from fairstats.data.columns import AddedColumn, Column, Key, Label, number_column
from fairstats.data.frames import attach, column_or_extra, open_source
from fairstats.data.roles import Roles
from fairstats.data.sources import Chunk, Source
from fairstats.errors import InputError
from fairstats.families.base import Family
from fairstats.formula.applicants import applicants_of
from fairstats.formula.design import Design, Terms
from fairstats.formula.model_data import TrainingData, factor_values, require_training, term_columns
from fairstats.formula.syntax.rewriting import LOGARITHMS, dotted
from fairstats.groups.favourable import end, high_is_good


@dataclass(frozen=True, eq=False)
class AuditData:
    """The rows that a fitted model is audited on.

    Attributes
    ----------
    source : has the columns that the model reads, and the response's if it is `observed`
    roles : these rows' weights, counts and clusters
    training : whether they are the fit's own rows, as no others were given
    dropped : of the training rows, any that the fit left out
    like : the strata and controls by which like is compared with like
    """

    design: Design
    source: Source
    roles: Roles
    observed: bool
    training: bool
    dropped: Source | None = None
    like: CovariateAdjustment = CovariateAdjustment()  # noqa: RUF009

    @classmethod
    def of(
        cls,
        design: Design,
        roles: Roles,
        training: TrainingData | None,
        data: Any,
        also: Sequence[str] = (),
        by: Any = None,
        controls: Any = None,
        cluster: Any = None,
        **given: Any,
    ) -> AuditData:
        """The training rows, or `data`. The fit's weights, counts and clusters apply wherever their columns are.

        New rows must have the columns in `also` too.
        """
        if data is not None:
            return cls._of_new_rows(design, roles, data, also, by, controls, cluster, given)
        for role, value in given.items():
            if value is not None:
                raise InputError(f"The training rows keep the fit's {role}. Pass the data too, to use others.")
        return cls._of_training_rows(design, roles, require_training(training, "this"), by, controls, cluster)

    @classmethod
    def _of_training_rows(
        cls, design: Design, roles: Roles, training: TrainingData, by: Any, controls: Any, cluster: Any
    ) -> AuditData:
        applicants = applicants_of(training)
        dropped = applicants.dropped if training.counts.dropped else None
        available = list(map(str, training.source.names))
        extras: dict[Key, Any] = {}
        try:
            adjustment = CovariateAdjustment.of(by, controls, cluster, available, extras, {})
            cluster_column = column_or_extra("cluster", cluster, extras)
            needed = list(adjustment.reads)
            if cluster_column:
                needed.append(cluster_column)
            training.source.check(needed)
        except InputError as error:
            raise InputError(
                f"{error} A fit keeps only the columns that it used. For others, pass the data too."
            ) from None
        return cls(
            design=design,
            source=applicants.usable,
            roles=replace(roles.weighing, cluster=cluster_column or roles.cluster),
            observed=bool(design.reads(design.response.factors)),
            training=True,
            dropped=dropped,
            like=adjustment,
        )

    @classmethod
    def _of_new_rows(
        cls,
        design: Design,
        roles: Roles,
        data: Any,
        also: Sequence[str],
        by: Any,
        controls: Any,
        cluster: Any,
        given: Mapping[str, Any],
    ) -> AuditData:
        for name in roles.offsets.names:
            if isinstance(name, AddedColumn):
                raise InputError(
                    f"The fit's {name} was given as values. To use new rows here, fit with its column's name."
                )
        source = open_source(data)
        response = design.reads(design.response.factors)
        observed = bool(response) and set(response) <= set(source.names)
        extras: dict[Key, Any] = {}

        def column_for(role: str, value: Any) -> Any:
            """The caller's, or else the fit's if these rows have it."""
            fitted = roles.by_role.get(role)
            return column_or_extra(role, value, extras) or (fitted if fitted in source.names else None)

        weights = column_for("weights", given.get("weights"))
        counts = column_for("counts", given.get("counts"))
        adjustment = CovariateAdjustment.of(by, controls, cluster, list(map(str, source.names)), extras, {})
        weighing = Roles(
            weights=weights,
            counts=counts,
            cluster=column_for("cluster", cluster),
            extent=roles.extent if observed or roles.by_rate else None,  # trials come with the response
        )

        names = [*design.reads([*design.sensitive.factors, *design.predictors.factors]), *roles.offsets.names]
        if observed:
            names += response
        names += [*weighing.names, *also, *adjustment.reads]
        names += [name for name in design.reads(design.legitimate.factors) if name in source.names]
        source = attach(source, names, extras)
        weighing = weighing.measured(source, quiet=True)[0]
        return cls(design, source, weighing, observed, training=False, like=adjustment)

    @property
    def attributes(self) -> dict[str, int | None]:
        """A categorical term is audited as it is coded, and has its factor's position; a number, by its columns."""
        positions: dict[str, int | None] = {}
        for position in self.design.sensitive.factors:
            factor = self.design.factors[position]
            if factor.levels is not None:
                positions[factor.column or factor.name] = position
            else:
                for name in factor.variables:
                    positions.setdefault(name, None)
        return {name: position for name, position in positions.items() if name not in self.design.probability_columns}

    @property
    def names(self) -> list[str]:
        """Of the attributes, whether recorded or known by probabilities."""
        return [*self.attributes, *self.design.probable]

    @property
    def terms(self) -> dict[tuple[str, ...], Terms]:
        """The fit's sensitive terms, wherever they are more than labels and straight lines side by side.

        They are by the names of the attributes: each number by itself, and all of them together.
        """
        design = self.design
        terms: dict[tuple[str, ...], Terms] = {}
        for name, position in self.attributes.items():
            own = tuple(subterm for subterm in design.sensitive.subterms if design.reads(subterm.factors) == [name])
            if position is None and own:
                terms[(name,)] = Terms(own)
        terms[tuple(self.names)] = design.sensitive
        return {names: own_terms for names, own_terms in terms.items() if not _are_plain(design, own_terms)}

    def with_predictions(self, labels: Sequence[str], predict: Callable[[Chunk], Array]) -> tuple[Source, AuditColumns]:
        """Add the columns that `predict` gives, the outcome, any attribute that is an expression, and the `terms`."""
        design = self.design
        attributes = self.attributes
        predictions = [AddedColumn(label) for label in labels]
        outcome = AddedColumn(design.outcome.name) if self.observed and not design.censored else None
        coded = {name: position for name, position in attributes.items() if position is not None}
        terms = self.terms if labels else {}
        term_keys = {
            names: [AddedColumn(f"term {number} of {names}") for number in range(own_terms.width)]
            for names, own_terms in terms.items()
        }

        def add_columns(chunk: Chunk) -> Chunk:
            added: dict[Key, Column] = {
                key: number_column(np.ascontiguousarray(values))
                for key, values in zip(predictions, predict(chunk).T, strict=True)
            }
            for name, position in coded.items():
                if design.factors[position].expression is not None:
                    added[name] = factor_column(chunk, design, position)
            for names, own_terms in terms.items():
                for key, values in zip(term_keys[names], term_columns(chunk, design, [own_terms]).T, strict=True):
                    added[key] = number_column(np.ascontiguousarray(values))
            if outcome is not None:
                added[outcome] = number_column(factor_values(chunk, design, design.response.factors[0], True))
            return chunk.replacing(added)

        columns = AuditColumns(
            predictions, list(attributes), outcome, self.roles, coded, probabilities=design.probabilities, of_model=True
        )
        n_features = design.sensitive.width - len(design.sensitive.names) if terms else 0
        return self.source.derive(add_columns), replace(columns, terms=term_keys, kernel_features=n_features)


def _are_plain(design: Design, terms: Terms) -> bool:
    """Whether each term is one column of numbers as it stands, or one set of labels."""
    if terms.features is not None or any(len(subterm.factors) > 1 for subterm in terms.subterms):
        return False
    factors = [design.factors[position] for position in terms.factors]
    return all(factor.expression is None or factor.levels is not None for factor in factors)


def response_labels(design: Design, family: Family) -> tuple[Label, ...] | None:
    """If the response has two values, those: the one that counts as 0, and the one that counts as 1."""
    return design.labels or family.outcomes


def favourable_options(design: Design, family: Family, options: Mapping[str, Any]) -> dict[str, Any]:
    """An audit's options, with `favourable` as "high" or "low" where it was a label of the response."""
    if "favourable_outcome" in options:
        raise InputError("A fit's outcome is favourable in the way that its prediction is. Pass favourable= alone.")
    if options.get("favourable") is None:
        return dict(options)
    high = high_is_good(options["favourable"], design.outcome.name, response_labels(design, family))
    return {**options, "favourable": end(high)}


def response_label(design: Design) -> str:
    """The response's name, with the label that counts as 1 if it has two."""
    return design.outcome.name if design.labels is None else f"{design.outcome.name} = {design.labels[1]!r}"


def logged(design: Design) -> bool:
    """Whether the response is the natural logarithm of an amount."""
    expression = design.outcome.expression
    if expression is None:
        return False
    tree = ast.parse(expression.code, mode="eval").body
    return isinstance(tree, ast.Call) and dotted(tree.func) in LOGARITHMS
