"""An audit's attributes as they were written: columns, or expressions such as I(age >= 62)."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fairstats.data.columns import Column, number_column
from fairstats.data.sources import Chunk, Source
from fairstats.errors import InputError
from fairstats.formula.design import Design
from fairstats.formula.model_data import factor_values
from fairstats.formula.syntax import parsing
from fairstats.formula.syntax.controls import specify_controls
from fairstats.formula.syntax.parsing import ParsedFactor, Scope, Specification
from fairstats.formula.training.learning import learn


@dataclass(frozen=True, eq=False)
class WrittenAttributes:
    """`factors` are by the names that an audit gives them, and each of the `expressions` is a design of one term."""

    factors: Mapping[str, ParsedFactor]
    expressions: Mapping[str, Specification]

    @classmethod
    def of(cls, sensitive: Any, columns: Sequence[str], namespace: Mapping[str, Any]) -> WrittenAttributes:
        scope = Scope(dict.fromkeys(columns), namespace, None, False)
        terms = parsing.right_side(parsing.as_right_side(sensitive, columns)).terms
        if not terms or not all(adding for adding, _ in terms):
            raise InputError('sensitive must add up columns or expressions, as in "race + I(age >= 62)".')
        by_code = {code: scope.parse(code) for _, term in terms for code in term}
        parsing.check_not_relevelled(by_code.values())

        factors: dict[str, ParsedFactor] = {}
        expressions = {}
        for code, factor in by_code.items():
            name = factor.name if factor.column is None else factor.column
            if name not in factors or factor.coding:
                factors[name] = factor
            if factor.column is None:
                expressions[name] = specify_controls(code, columns, namespace)
        return cls(factors, expressions)

    @classmethod
    def none(cls) -> WrittenAttributes:
        """For an audit whose attributes were all given as values, or as probabilities."""
        return cls({}, {})

    @property
    def names(self) -> list[str]:
        return list(self.factors)

    @property
    def coded(self) -> list[str]:
        """Those that are inside C()."""
        return [name for name, factor in self.factors.items() if factor.coding]

    @property
    def reads(self) -> list[str]:
        """The data's columns that they need."""
        return list(dict.fromkeys(name for factor in self.factors.values() for name in factor.variables))

    def added_to(self, source: Source) -> Source:
        """The source with a column for each expression."""
        designs = {name: learn(spec, source).design for name, spec in self.expressions.items()}
        for name, design in designs.items():
            if design.factors[0].levels is None and design.factors[0].width > 1:
                raise InputError(f"{name} gives several columns. Audit the number itself, which gets a curve.")
        return source.derive(partial(_with_columns, designs)) if designs else source


def _with_columns(designs: Mapping[str, Design], chunk: Chunk) -> Chunk:
    return chunk.replacing({name: factor_column(chunk, design, 0) for name, design in designs.items()})


def factor_column(chunk: Chunk, design: Design, position: int) -> Column:
    """A factor's numbers or labels, which are missing where it has no value."""
    values = factor_values(chunk, design, position, False)
    levels = design.factors[position].levels
    if levels is None:
        return number_column(values)
    return Column("category", np.nan_to_num(values, nan=-1).astype(int), False, levels)
