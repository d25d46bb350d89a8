"""The rows that a fitted model is audited on, with its sensitive attributes as the audit wants them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairstats.audit.tallies import Layout
from fairstats.core.arrays import Array
from fairstats.design.columns import Column, fold, number_column
from fairstats.design.opening import attach, column_or_extra, open_source
from fairstats.design.rows import Roles, Rows
from fairstats.design.sources import Chunk, Source
from fairstats.design.spec import Design, Factor, complete_rows
from fairstats.design.variables import conform
from fairstats.errors import InputError
from fairstats.results.base import training_rows


@dataclass(frozen=True, eq=False)
class Subjects:
    """`source` has the columns that the model reads, and the response's if `observed`."""

    design: Design
    source: Source
    weights: str | None
    observed: bool
    training: bool

    @classmethod
    def of(cls, design: Design, roles: Roles, rows: Rows | None, data: Any, weights: Any = None) -> Subjects:
        """The training rows, or `data`. The fit's weights apply to new rows that have their column."""
        if data is None:
            if weights is not None:
                raise InputError("The training rows keep the fit's weights. Pass the data too, to use others.")
            rows = training_rows(rows, "this")
            return cls(
                design, rows.source.derive(rows.reader.usable), roles.weights, bool(design.response.pieces), True
            )
        if loose := [name for name in roles.offsets if name.endswith("=")]:
            raise InputError(
                f"The fit's {loose[0][:-1]} was given as values. To use new rows here, fit with its column's name."
            )
        source, extras = open_source(data), dict[str, Any]()
        name = column_or_extra("weights", weights, extras) or (roles.weights if roles.weights in source.names else None)
        response = design.reads(design.response)
        observed = bool(response) and set(response) <= set(source.names)
        names = [
            *design.reads(design.sensitive, design.predictors),
            *roles.offsets,
            *response * observed,
            *filter(None, [name]),
        ]
        return cls(design, attach(source, names, extras), name, observed, False)

    @property
    def _attributes(self) -> dict[str, Factor | None]:
        """A categorical term is audited as it is coded; a numeric one, by the columns behind it."""
        found: dict[str, Factor | None] = {}
        for factor in (self.design.factors[position] for position in self.design.sensitive.factors):
            if factor.levels is not None:
                found[factor.column or factor.name] = factor
            else:
                found |= {name: found.get(name) for name in factor.variables}
        return found

    def with_predictions(self, names: Sequence[str], predict: Callable[[Chunk], Array]) -> tuple[Source, Layout]:
        """Add the columns that `predict` gives, the outcome, and any attribute that is an expression."""
        design, attributes = self.design, self._attributes
        outcome = f"{design.outcome.name}=" if self.observed else None

        def change(chunk: Chunk) -> Chunk:
            added = {
                name: number_column(np.ascontiguousarray(values))
                for name, values in zip(names, predict(chunk).T, strict=True)
            }
            for name, factor in attributes.items():
                if factor is not None and factor.expression is not None:
                    codes = np.nan_to_num(factor_values(design, factor, chunk, False), nan=-1).astype(int)
                    added[name] = Column("category", codes, False, factor.levels or ())
            if outcome is not None:
                added[outcome] = number_column(factor_values(design, design.outcome, chunk, True))
            return chunk.replacing(added)

        coded = [name for name, factor in attributes.items() if factor is not None]
        return self.source.derive(change), Layout(names, list(attributes), outcome, self.weights, coded)


def factor_values(design: Design, factor: Factor, chunk: Chunk, strict: bool) -> Array:
    """One factor's numbers or level positions, with NaN where it is missing."""
    keep = complete_rows(chunk, factor.variables)
    known = conform(chunk if keep is None else chunk.take(keep), design.variables, factor.variables)
    values = np.full(len(chunk), np.nan)
    if len(known):
        values[slice(None) if keep is None else keep] = factor.evaluate(known, strict).ravel()
    return values


def favourable_options(design: Design, family: str | None, options: Mapping[str, Any]) -> dict[str, Any]:
    """Turn a response's label, given as `favourable`, into "high" or "low". A label of that name comes first."""
    levels, given = design.outcome.levels, options.get("favourable")
    if "favourable_outcome" in options:
        raise InputError("A fit's outcome is favourable in the way that its prediction is. Pass favourable= alone.")
    levels = levels or ((0, 1) if family == "binomial" else None)
    if levels is not None and given is not None:
        named = (
            [level == given for level in levels]
            if given in levels
            else [fold(str(each)) == fold(str(given)) for each in levels]
        )
        if sum(named) == 1:
            return {**options, "favourable": "high" if named[1] else "low"}
    return dict(options)


def response_label(design: Design) -> str:
    outcome = design.outcome
    return outcome.name if outcome.levels is None else f"{outcome.name} = {outcome.levels[1]!r}"


def assumed_direction(design: Design, family: str | None, options: Mapping[str, Any]) -> str | None:
    """What is taken for granted where the response is an event, which is as often a denial as an approval."""
    if options.get("favourable") is not None or (design.outcome.levels is None and family is None):
        return None
    other = "low" if design.outcome.levels is None else design.outcome.levels[0]
    taken = f"A high prediction of {response_label(design)} is taken as favourable."
    return f"{taken} If it is not, pass favourable={other!r}."
