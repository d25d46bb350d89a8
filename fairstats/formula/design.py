"""The storable design: all that is needed to turn rows into the columns [S, X, y]."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby, repeat
from typing import Any

import numpy as np
import pandas as pd

from fairstats.core.arrays import Array, runs
from fairstats.core.kernels import Features
from fairstats.data.columns import Column, Label, check_exact
from fairstats.data.probabilities import ProbableGroups
from fairstats.data.sources import Chunk
from fairstats.data.variables import Variable
from fairstats.errors import InputError, advice, listing
from fairstats.formula.expressions.expression import Expression


@dataclass(frozen=True, eq=False)
class Factor:
    """A column or an expression. It is categorical if it has `levels`, else `width` columns of numbers."""

    name: str
    column: str | None
    expression: Expression | None
    levels: tuple[Label, ...] | None = None
    width: int = 1

    @property
    def variables(self) -> tuple[str, ...]:
        return self.expression.variables if self.expression else (str(self.column),)

    @property
    def n_levels(self) -> int:
        """0 for numbers."""
        return len(self.levels or ())

    @cached_property
    def _positions(self) -> dict[Label, int]:
        return {level: position for position, level in enumerate(self.levels or ())}

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.levels)

    def evaluate(self, chunk: Chunk, strict: bool) -> Array:
        """Numbers, or positions among the levels. An unseen level is an error if `strict`, else -1."""
        column = self.expression.evaluate(chunk) if self.expression else chunk.columns[str(self.column)]
        if self.levels is None:
            return self._numbers(column)
        return self._level_positions(column, strict)

    def _numbers(self, column: Column) -> Array:
        if column.kind not in ("number", "flag"):
            raise InputError(f"The term {self.name} gave numbers in training, but gives {column.kind} here.")
        width = column.values[:1].size
        if width not in (0, self.width):
            raise InputError(f"The term {self.name} had {self.width} columns in training, but has {width} here.")
        return column.values

    def _level_positions(self, column: Column, strict: bool) -> Array:
        check_exact(self.name, column)
        if column.kind == "number" and column.values.dtype == self._index.dtype:
            positions = self._index.get_indexer(column.values)
        else:
            codes, labels = column.coded()
            label_positions = np.fromiter(map(self._positions.get, labels, repeat(-1)), np.intp, len(labels))
            positions = label_positions.take(codes)
        if strict and positions.min(initial=0) < 0:
            codes, labels = column.coded()
            unseen = listing(labels[code] for code in np.unique(codes[positions < 0]))
            seen = listing(self.levels or (), 8)
            raise InputError(
                f"{self.name!r} has levels that training did not see: {unseen}. It saw {seen}. ",
                advice("Recode those rows, or pass {} to get NaN for them.", unseen="nan"),
            )
        return positions


@dataclass(frozen=True, eq=False)
class Subterm:
    """A term, or a part of one, as adjacent columns: the products of its factors' columns.

    `factors` are positions in the design, and the first one's columns vary fastest. A categorical factor has a
    (levels, columns) matrix in `contrasts`.
    """

    factors: tuple[int, ...]
    contrasts: tuple[Array | None, ...]
    names: tuple[str, ...]

    @property
    def plain(self) -> bool:
        """Whether the columns are one factor's own numbers."""
        return len(self.factors) == 1 and self.contrasts[0] is None

    def columns(self, values: Mapping[int, Array], rows: slice) -> Array:
        """As (columns, rows), from each factor's `values`: the row-wise Kronecker product of the coded factors."""
        if self.plain:
            return np.atleast_2d(values[self.factors[0]][rows].T)
        product = None
        for factor, contrast in zip(self.factors, self.contrasts, strict=True):
            value = values[factor][rows]
            coded = np.atleast_2d(value.T).astype(float) if contrast is None else contrast.T.take(value, axis=1)
            product = coded if product is None else (coded[:, None] * product).reshape(-1, len(value))
        assert product is not None
        return product


@dataclass(frozen=True, eq=False)
class Terms:
    """The sensitive columns or the predictors, with kernel features in place of them or, if `keep`, after them."""

    subterms: tuple[Subterm, ...]
    features: Features | None = None
    keep: bool = True

    @cached_property
    def names(self) -> list[str]:
        """Of the columns before any kernel."""
        return [name for subterm in self.subterms for name in subterm.names]

    @cached_property
    def factors(self) -> list[int]:
        return list(dict.fromkeys(factor for subterm in self.subterms for factor in subterm.factors))

    @property
    def width(self) -> int:
        n_linear = len(self.names) if self.keep else 0
        n_features = self.features.width if self.features else 0
        return n_linear + n_features

    def parts(self, values: Mapping[int, Array]) -> list[Array | Subterm]:
        """The subterms, with those that are a vector of numbers joined into (columns, rows) views."""

        def is_vector(subterm: Subterm) -> bool:
            return subterm.plain and values[subterm.factors[0]].ndim == 1

        parts: list[Array | Subterm] = []
        for are_vectors, subterms in groupby(self.subterms, is_vector):
            if are_vectors:
                parts += runs([values[subterm.factors[0]] for subterm in subterms])
            else:
                parts += subterms
        return parts

    def fill(
        self, values: Mapping[int, Array], parts: Sequence[Array | Subterm], rows: slice, centre: Array, out: Array
    ) -> None:
        """Write the columns less `centre` (columns, 1) into `out` (columns, rows), in one trip through memory."""
        if self.features is None:
            _write_parts(values, parts, rows, centre, out)
            return
        linear = np.empty((len(self.names), out.shape[1]))
        _write_parts(values, parts, rows, np.zeros((len(self.names), 1)), linear)
        kept = linear if self.keep else linear[:0]
        np.subtract(np.vstack([kept, self.features(linear.T).T]), centre, out=out)


def _write_parts(
    values: Mapping[int, Array], parts: Sequence[Array | Subterm], rows: slice, centre: Array, out: Array
) -> None:
    start = 0
    for part in parts:
        columns = part.columns(values, rows) if isinstance(part, Subterm) else part[:, rows]
        stop = start + len(columns)
        np.subtract(columns, centre[start:stop], out=out[start:stop])
        start = stop


@dataclass(frozen=True, eq=False, kw_only=True)
class Design:
    """A model's factors, and how they make the sensitive columns S, the predictors X and the response y.

    `response` has one subterm of one column, or none for a reduction. Only a bound reads `legitimate`.
    The first subterms of `predictors` stand in for the factors that are `absorbed`, one each.
    If missing values are imputed, `fills` has what takes their place in each column.
    """

    formula: str
    sensitive_formula: str
    variables: Mapping[str, Variable]
    factors: tuple[Factor, ...]
    sensitive: Terms
    predictors: Terms
    response: Terms
    legitimate: Terms = field(default_factory=lambda: Terms(()))
    absorbed: tuple[int, ...] = ()
    probabilities: tuple[ProbableGroups, ...] = ()
    has_intercept: bool = True
    fills: Mapping[str, Label] = field(default_factory=dict)

    @property
    def labels(self) -> tuple[Label, ...] | None:
        """The response's, if it has two."""
        return self.outcome.levels if self.outcome.n_levels == 2 else None

    @property
    def censored(self) -> bool:
        """Whether the response is a time to an event."""
        return self.outcome.expression is not None and self.outcome.expression.code.startswith("_survival(")

    @property
    def constants(self) -> dict[str, Any]:
        """The caller's values and functions that its expressions use."""
        expressions = [factor.expression for factor in self.factors if factor.expression is not None]
        return {name: value for expression in expressions for name, value in expression.names.items()}

    @property
    def probable(self) -> dict[str, ProbableGroups]:
        """The attributes that are known by probabilities, by name."""
        return {attribute.name: attribute for attribute in self.probabilities}

    @property
    def probability_columns(self) -> list[str]:
        return [name for attribute in self.probabilities for name in attribute.columns.values()]

    @property
    def stand_ins(self) -> Array:
        """Which of the `names` stand for absorbed factors. Their coefficients mean nothing by themselves."""
        start = len(self.sensitive.names)
        count = sum(len(subterm.names) for subterm in self.predictors.subterms[: len(self.absorbed)])
        is_stand_in = np.zeros(len(self.names), dtype=bool)
        is_stand_in[start : start + count] = True
        return is_stand_in

    @property
    def unreported(self) -> list[str]:
        """The coefficients that only make up the absorbed factors' effects, or a family's own parameters."""
        if self.has_intercept and not self.absorbed:
            return []
        return ["Intercept", *np.array(self.names)[self.stand_ins].tolist()]

    def describe_absorbed(self) -> str:
        factors = [self.factors[position] for position in self.absorbed]
        return ", ".join(f"{factor.name} ({factor.n_levels:,} levels)" for factor in factors)

    @property
    def outcome(self) -> Factor:
        return self.factors[self.response.factors[0]]

    @property
    def terms(self) -> tuple[Terms, Terms, Terms]:
        return self.sensitive, self.predictors, self.response

    @property
    def names(self) -> list[str]:
        """Of the columns [S, X], before any kernel."""
        return self.sensitive.names + self.predictors.names

    def reads(self, factors: Iterable[int]) -> list[str]:
        """The data's columns behind these factors."""
        return list(dict.fromkeys(name for position in factors for name in self.factors[position].variables))

    @property
    def stands_without_attributes(self) -> bool:
        """Whether the predictors' columns alone are the formula as it was typed.

        They are not if labels interact with an attribute's labels. That is coded beside the attribute's own columns.
        """
        attributes = set(self.sensitive.factors)
        return not any(
            attributes.intersection(subterm.factors) and all(contrast is not None for contrast in subterm.contrasts)
            for subterm in self.predictors.subterms
        )

    @property
    def without_attributes(self) -> "Design":
        """The same with no sensitive columns, which can read a row whose attributes are unknown."""
        names = self.reads([*self.predictors.factors, *self.response.factors, *self.legitimate.factors])
        return replace(self, sensitive=Terms(()), variables={name: self.variables[name] for name in names})

    @property
    def response_only(self) -> "Design":
        """The same with no predictors either."""
        return replace(self, predictors=Terms(())).without_attributes

    @property
    def attributes(self) -> dict[str, int]:
        """Each sensitive factor's position, under the name that an audit gives it. Probabilities are left out."""
        attributes = {}
        for position in self.sensitive.factors:
            name = self.factors[position].column or self.factors[position].name
            if name not in self.probability_columns:
                attributes[name] = position
        return attributes

    def term_names(self, terms: Terms) -> list[str]:
        """Each term once, whatever kernel there is."""
        return list(dict.fromkeys(self.owners(Terms(terms.subterms))))

    def owners(self, terms: Terms) -> list[str]:
        """For each of these terms' columns, the name of its term. Kernel features belong to all terms at once."""
        names = []
        for subterm in terms.subterms:
            term_name = ":".join(self.factors[position].name for position in subterm.factors)
            names += [term_name] * len(subterm.names)
        if terms.features is None:
            return names
        return [" + ".join(dict.fromkeys(names))] * terms.width

    def constant_attributes(self, sd: Array) -> list[str]:
        """The sensitive attributes with one value, given the standard deviations of [S, ...]."""
        constant = []
        start = 0
        for subterm in self.sensitive.subterms:
            stop = start + len(subterm.names)
            if len(subterm.factors) == 1 and not sd[start:stop].any():
                constant.append(self.factors[subterm.factors[0]].name)
            start = stop
        return constant

    def check_attributes_vary(self, sd: Array) -> None:
        if constant := self.constant_attributes(sd):
            raise InputError(f"The sensitive attribute {constant[0]!r} has only one value in the rows used.")
