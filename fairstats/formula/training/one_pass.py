"""Learning a design and summing its moments in one reading of the files.

The first chunk almost always has every level. So the design that it gives is taken as a guess, and the guess's moments
are summed while the real design is learned. They are kept only if the two designs turn out the same.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from dataclasses import astuple, replace
from typing import Any

from fairstats.core.arrays import MAX_SIDE
from fairstats.core.moments import Moments
from fairstats.data.columns import Key
from fairstats.data.sources import Chunk, Memory, Sequential, Source, T, merge_all
from fairstats.errors import InputError
from fairstats.formula.design import Design
from fairstats.formula.model_data import Summed, TrainingData, moments_of
from fairstats.formula.syntax.specification import Specification
from fairstats.formula.training.learning import learn


def learn_and_sum(spec: Specification, source: Source, missing: str) -> TrainingData:
    """As `learn`, for a caller who will ask for the moments."""
    transformed = any(factor.calls for factor in spec.factors)
    if source.in_memory or not isinstance(source, Sequential) or transformed or spec.absorbed:
        return learn(spec, source, missing)
    try:
        guess = learn(spec, Memory(next(source.chunks())), missing, quiet=True)
    except InputError:  # if the rows are at fault, the real design will say so
        return learn(spec, source, missing)
    if len(guess.design.names) > MAX_SIDE:  # it will be refused
        return learn(spec, source, missing)
    summing = _Summing(source, guess)
    data = replace(learn(spec, summing, missing), source=source)
    if (moments := summing.moments) is None or _learned(guess.design) != _learned(data.design):
        return data
    scale = guess.roles.unit / data.roles.unit  # a power of two
    moments = replace(moments, weight=moments.weight * scale, products=moments.products * scale)
    return replace(data, summed=Summed((source, data.design, data.roles), moments))


def _learned(design: Design) -> list[Any]:
    """All that the rows decide in a design with no transforms."""
    factors = [(factor.levels, factor.width) for factor in design.factors]
    variables = {name: astuple(each) for name, each in design.variables.items()}
    return [factors, variables]


class _Summing(Source):
    """A source whose first pass also sums the `moments` of a guess, unless some chunk does not suit it."""

    def __init__(self, source: Source, guess: TrainingData) -> None:
        self.source, self.names, self.guess, self.wanted = source, source.names, guess, True
        self.moments: Moments | None = None

    def select(self, names: Iterable[Key]) -> Source:
        return self.source.select(names)

    def notes(self) -> list[str]:
        return self.source.notes()

    def reduce(self, summarise: Callable[[Chunk], T | None], merge: Callable[[T, T], T] = operator.add) -> T | None:
        def merge_both(first: Any, second: Any) -> tuple[T | None, Moments | None]:
            return merge_all(merge, (first[0], second[0])), merge_all(operator.add, (first[1], second[1]))

        both = self.source.reduce(lambda chunk: (summarise(chunk), self._sum(chunk)), merge_both)
        summary, moments = both or (None, None)
        if self.wanted:
            self.wanted, self.moments = False, moments
        return summary

    def _sum(self, chunk: Chunk) -> Moments | None:
        try:
            return moments_of(self.guess.read, self.guess.design.terms, False, chunk) if self.wanted else None
        except InputError:  # such as a level that the first chunk lacked
            self.wanted = False
            return None
