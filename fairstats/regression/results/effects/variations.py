"""What a marginal effect varies, and what that does to the factors of a design.

A variable is a column of the data, and moves every factor that reads it. A factor that no slope passes through, such
as I(age >= 62), is varied by itself.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fairstats.core.arrays import Array
from fairstats.data.columns import Column, Label, constant_column, in_order
from fairstats.data.sources import Chunk, merge_dicts
from fairstats.data.variables import Variable
from fairstats.errors import InputError
from fairstats.formula.design import Factor
from fairstats.formula.expressions.expression import Calculation
from fairstats.formula.model_data import ModelFrame
from fairstats.predictors.linear import LinearPredictor

# The offset's position among the factors.
OFFSET = -1
# Of a central difference, as a share of the size of what is moved.
STEP = 1e-5

# By position, some factors' values or derivatives for each row.
Values = dict[int, Array]


@dataclass(frozen=True, eq=False, kw_only=True)
class Variation(ABC):
    """One thing to vary, with the `names` of its effects and the `factors` that it moves."""

    names: tuple[str, ...]
    factors: Mapping[int, Factor]

    @abstractmethod
    def moves(self, chunk: Chunk) -> Iterator[Values]:
        """Raises an InputError if a factor is undefined where a row is moved to."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Slope(Variation):
    """It has one move for each effect, which holds derivatives. `span` is the length of a large move."""

    span: float = 1.0


@dataclass(frozen=True, eq=False, kw_only=True)
class Change(Variation):
    """Its moves hold the values at each of the `levels`. The first is the reference, and has no effect."""

    levels: Sequence[Label]


@dataclass(frozen=True, eq=False, kw_only=True)
class VariableSlope(Slope):
    column: str

    def moves(self, chunk: Chunk) -> Iterator[Values]:
        yield {position: derivative(factor, chunk, self.column, self.span) for position, factor in self.factors.items()}


@dataclass(frozen=True, eq=False, kw_only=True)
class FactorSlope(Slope):
    def moves(self, chunk: Chunk) -> Iterator[Values]:
        [(position, factor)] = self.factors.items()
        for direction in np.eye(factor.width):
            yield {position: np.tile(direction, (len(chunk), 1))}


@dataclass(frozen=True, eq=False, kw_only=True)
class VariableChange(Change):
    column: str
    variable: Variable

    def moves(self, chunk: Chunk) -> Iterator[Values]:
        for level in self.levels:
            yield {position: self._at(level, factor, chunk) for position, factor in self.factors.items()}

    def _at(self, level: Label, factor: Factor, chunk: Chunk) -> Array:
        if factor.expression is None:
            return _filled(factor, level, len(chunk))
        kind = self.variable.kind if self.variable.kind in ("number", "flag") else "text"
        column = self.variable.conform(self.column, constant_column(kind, level, len(chunk)))
        return factor.evaluate(chunk.replacing({self.column: column}), strict=True)


@dataclass(frozen=True, eq=False, kw_only=True)
class FactorChange(Change):
    def moves(self, chunk: Chunk) -> Iterator[Values]:
        [(position, factor)] = self.factors.items()
        for level in self.levels:
            yield {position: _filled(factor, level, len(chunk))}


def _filled(factor: Factor, level: Label, count: int) -> Array:
    """A factor's values if all rows had this level."""
    return np.full(count, float(level) if factor.levels is None else factor.levels.index(level))


def derivative(factor: Factor, chunk: Chunk, name: str, span: float) -> Array:
    """Of a factor's numbers in a column whose values cover `span`. For a row at a jump, it is the slope beside it."""
    if factor.expression is None:
        return np.ones(len(chunk))
    x = chunk.columns[name].values.astype(float)
    # Small beside the value, which may be near the pole of a logarithm, and beside the span, as for calendar years.
    step = STEP * np.clip(np.where(x == 0, 1.0, np.abs(x)), 1e-6 * span, span)

    def at(steps: float) -> tuple[Array, Array]:
        moved = x + steps * step
        values = factor.evaluate(chunk.replacing({name: Column("number", moved, True)}), strict=True)
        return moved[:, None], values.reshape(len(x), -1).astype(float)

    def secant(start: tuple[Array, Array], end: tuple[Array, Array]) -> Array:
        return np.asarray((end[1] - start[1]) / (end[0] - start[0]))

    far_below, below, above, far_above = map(at, (-1, -0.5, 0.5, 1))
    central = secant(below, above)
    # Across a jump, a secant depends on its length.
    is_at_jump = np.abs(secant(far_below, far_above) - central) > np.abs(central) / 4
    left = secant(far_below, below)
    right = secant(above, far_above)
    return np.where(is_at_jump, np.where(np.abs(left) < np.abs(right), left, right), central)


@dataclass(frozen=True, eq=False)
class Survey:
    """What some rows show of the numbers that a model reads. Surveys of different rows add up.

    Attributes
    ----------
    ranges : the least and greatest value of each column of numbers
    graded : the columns, and the positions of the factors, that have numbers other than 0 and 1
    sloping : the pairs of a column and a factor that has a slope in it on some row
    """

    ranges: dict[str, tuple[float, float]]
    graded: frozenset[str | int]
    sloping: frozenset[tuple[str, int]]

    @classmethod
    def of(cls, predictor: LinearPredictor, frame: ModelFrame) -> Survey:
        design = predictor.design
        columns = {name: frame.chunk.columns[name] for name in design.reads(predictor.factors)}
        numbers = {name: column.values for name, column in columns.items() if column.kind == "number"}
        ranges = {name: (float(x.min()), float(x.max())) for name, x in numbers.items() if x.ndim == 1}
        factors = {position: design.factors[position] for position in predictor.factors}
        amounts = {position: frame.values[position] for position, factor in factors.items() if factor.levels is None}
        graded: set[str | int] = {name for name, x in numbers.items() if _is_graded(x)}
        graded |= {position for position, x in amounts.items() if _is_graded(x)}
        sloping = {
            (name, position)
            for position in amounts
            for name in factors[position].variables
            if name in ranges and _has_slope(factors[position], frame.chunk, name, _span(*ranges[name]))
        }
        return cls(ranges, frozenset(graded), frozenset(sloping))

    def __add__(self, other: Survey) -> Survey:
        ranges = merge_dicts(
            self.ranges, other.ranges, lambda first, second: (min(first + second), max(first + second))
        )
        return Survey(ranges, self.graded | other.graded, self.sloping | other.sloping)

    def is_indicator(self, name: str) -> bool:
        return name not in self.graded and self.ranges.get(name) == (0, 1)


def _is_graded(values: Array) -> bool:
    return values.size > len(values) or bool(((values != 0) & (values != 1)).any())


def _span(low: float, high: float) -> float:
    return high - low or abs(high) or 1.0


def _has_slope(factor: Factor, chunk: Chunk, name: str, span: float) -> bool:
    try:
        return bool(derivative(factor, chunk, name, span).any())
    except InputError:  # it is not flat, and its effect will be reported as undefined
        return True


class VariationPlan:
    """The `variations` of a model, with the predictors' first. Unless `dummy`, a column of 0 and 1 has a slope.

    `stepped` are the numbers that some factor reads in steps, which their slopes leave out.
    """

    def __init__(self, predictor: LinearPredictor, survey: Survey, dummy: bool) -> None:
        self.design = predictor.design
        self.survey = survey
        self.dummy = dummy
        self.subterms = [subterm for terms in reversed(predictor.terms) for subterm in terms.subterms]
        positions = [position for subterm in self.subterms for position in subterm.factors]
        self.factors = {position: self.design.factors[position] for position in positions}
        self.offset = _offset_factor(predictor)
        self.stepped: list[str] = []
        self.variations: list[Variation] = []

        by_variable = {name: self._of_variable(name) for name in self.design.reads(self.factors)}
        waiting = dict(by_variable)
        for position, factor in self.factors.items():
            if position in self.design.absorbed:
                continue
            self.variations += filter(None, (waiting.pop(name, None) for name in factor.variables))
            if self._stands_alone(position, [by_variable[name] for name in factor.variables]):
                self.variations.append(self._of_factor(position))

    def _stands_alone(self, position: int, of_variables: Sequence[Variation | None]) -> bool:
        """Whether a factor reads something whose effect does not pass through it, and has no slope in another."""
        names = self.factors[position].variables
        unreached = [
            name
            for name, variation in zip(names, of_variables, strict=True)
            if not (variation and position in variation.factors) and not self._is_absorbed(name)
        ]
        self.stepped += [name for name in unreached if name in self.survey.ranges and name not in self.stepped]
        has_slope = any((name, position) in self.survey.sloping and name in self.survey.graded for name in names)
        return bool(unreached) and not has_slope

    def _is_absorbed(self, name: str) -> bool:
        """Whether it cannot move without the level of an absorbed factor, which has no standard error."""
        absorbed = [self.factors[position] for position in self.design.absorbed]
        if name in self.survey.graded:
            return any(factor.column == name for factor in absorbed)
        return any(name in factor.variables for factor in absorbed)

    def _of_variable(self, name: str) -> Variation | None:
        """None if it has neither a slope nor levels of its own."""
        if self._is_absorbed(name):
            return None
        variable = self.design.variables[name]
        readers = {position: factor for position, factor in self.factors.items() if name in factor.variables}
        offset = {OFFSET: self.offset} if self.offset and name in self.offset.variables else {}
        bare = {position: factor for position, factor in readers.items() if factor.column == name}
        coded = [position for position, factor in bare.items() if factor.levels is not None]
        title = next((factor.name for factor in bare.values() if factor.levels is None), name)

        if coded:
            names, levels = self._against_reference(coded[0], name)
        elif self.dummy and self.survey.is_indicator(name):
            names, levels = (title,), [0, 1]
        elif variable.kind == "number":
            sloping = {position: readers[position] for position in readers if (name, position) in self.survey.sloping}
            if not sloping:
                return None
            span = _span(*self.survey.ranges[name])
            return VariableSlope(names=(title,), factors=sloping | offset, column=name, span=span)
        else:
            levels = _labels(variable)
            if not levels or [factor.variables for factor in readers.values()] == [(name,)]:
                return None
            names = _level_names(name, levels)
        return VariableChange(names=names, factors=readers | offset, levels=levels, column=name, variable=variable)

    def _of_factor(self, position: int) -> Variation:
        factor = self.factors[position]
        factors = {position: factor}
        if factor.levels is not None:
            names, levels = self._against_reference(position, factor.name)
            return FactorChange(names=names, factors=factors, levels=levels)
        if self.dummy and position not in self.survey.graded:
            return FactorChange(names=(factor.name,), factors=factors, levels=[0, 1])
        suffixes = [f"[{column}]" for column in range(factor.width)] if factor.width > 1 else [""]
        return FactorSlope(names=tuple(factor.name + suffix for suffix in suffixes), factors=factors)

    def _against_reference(self, position: int, name: str) -> tuple[tuple[str, ...], list[Label]]:
        """The effects' names, and a factor's levels with the reference first.

        If its coding has a reference, they are named as its coefficients are. Otherwise the first level serves.
        """
        factor = self.factors[position]
        levels = list(factor.levels or ())
        for subterm in self.subterms:
            contrast = dict(zip(subterm.factors, subterm.contrasts, strict=True)).get(position)
            if contrast is None:
                continue
            has_column = contrast.any(axis=1)
            if not has_column.all() and np.array_equal(contrast[has_column], np.eye(len(levels) - 1)):
                levels.insert(0, levels.pop(int(has_column.argmin())))
                return _level_names(factor.name, levels), levels
        return _level_names(name, levels), levels


def _level_names(name: str, levels: Sequence[Label]) -> tuple[str, ...]:
    return tuple(f"{name}[T.{level}]" for level in levels[1:])


def _labels(variable: Variable) -> list[Label]:
    """Those that training kept of a column that only expressions read."""
    if variable.kind == "flag":
        return [False, True]
    return list(variable.categories or in_order((variable.spellings or {}).values()))


def _offset_factor(predictor: LinearPredictor) -> Factor | None:
    """The offset, if it is read from the data's own columns."""
    offset = predictor.offsets.offset
    if isinstance(offset, Calculation):
        return Factor(str(offset), None, offset.expression)
    return Factor(offset, offset, None) if isinstance(offset, str) else None
