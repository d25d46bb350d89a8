"""Learning a design and summing its moments in one reading of the files.

The first chunk almost always has every level. So the design that it gives is taken as a guess, and the guess's moments
are summed while the real design is learned. They are kept only if the two designs turn out the same.
"""

import operator
from collections.abc import Callable, Iterable
from dataclasses import astuple, replace
from functools import partial
from typing import Any

from fairstats.core.moments import Moments
from fairstats.data.columns import Key
from fairstats.data.sources import Chunk, Source, T, merge_all
from fairstats.errors import InputError
from fairstats.formula.design import Design
from fairstats.formula.model_data import CachedMoments, TrainingData, moments_of


class SummingSource(Source):
    """A source whose first pass also sums the `moments` of a guess, unless some chunk does not suit it."""

    def __init__(self, source: Source, guess: TrainingData) -> None:
        self.source = source
        self.names = source.names
        self.guess = guess
        self.summing = True
        self.moments: Moments | None = None

    def select(self, names: Iterable[Key]) -> Source:
        return self.source.select(names)

    def notes(self) -> list[str]:
        return self.source.notes()

    def reduce(self, summarise: Callable[[Chunk], T | None], merge: Callable[[T, T], T] = operator.add) -> T | None:
        if not self.summing:
            return self.source.reduce(summarise, merge)
        self.summing = False
        moments_of_guess = partial(moments_of, self.guess.read, self.guess.design.terms, False)

        def with_moments(chunk: Chunk) -> tuple[T | None, Moments | None, bool]:
            """The last is whether the chunk suits the guess."""
            summary = summarise(chunk)
            try:
                return summary, moments_of_guess(chunk), True
            except InputError:  # such as a level that the first chunk lacked
                return summary, None, False

        def merge_both(first: Any, second: Any) -> tuple[T | None, Moments | None, bool]:
            summaries, moments, suits = zip(first, second, strict=True)
            return merge_all(merge, summaries), merge_all(operator.add, moments), all(suits)

        summary, moments, suits = self.source.reduce(with_moments, merge_both) or (None, None, False)
        self.moments = moments if suits else None
        return summary

    def with_moments(self, data: TrainingData) -> TrainingData:
        """Data that was learned from this source, on the plain source again, with the moments if the guess held."""
        data = replace(data, source=self.source)
        if self.moments is None or _decided_by_rows(self.guess.design) != _decided_by_rows(data.design):
            return data
        scale = self.guess.roles.unit / data.roles.unit  # a power of two
        moments = replace(self.moments, weight=self.moments.weight * scale, products=self.moments.products * scale)
        return replace(data, summed=CachedMoments((self.source, data.design, data.roles), moments))


def _decided_by_rows(design: Design) -> list[Any]:
    """All that the rows decide in a design with no transforms."""
    factors = [(factor.levels, factor.width) for factor in design.factors]
    variables = {name: astuple(variable) for name, variable in design.variables.items()}
    return [factors, variables]
