"""What a model would give away about one person, if it were passed on.

A level that only one person has may be their name, and its coefficient gives back their outcome.
"""

from collections import Counter

import numpy as np

from fairstats.data.columns import Label
from fairstats.data.sources import Chunk
from fairstats.formula.model_data import TrainingData, factor_values


def lone_labels(data: TrainingData) -> list[str]:
    """The levels, and any other labels that the design stores, that exactly one person has."""
    design, roles = data.whole_design, data.roles
    response = design.response.factors
    factors = [at for at, factor in enumerate(design.factors) if factor.levels and at not in response]
    inside_expressions = design.reads(at for at, factor in enumerate(design.factors) if factor.expression)
    columns = [
        name for name in inside_expressions if design.variables[name].spellings or design.variables[name].categories
    ]

    def tally(chunk: Chunk) -> Counter[tuple[str, Label]]:
        people, repeats = Counter[tuple[str, Label]](), roles.repeats(chunk)
        for position in factors:
            factor, codes = design.factors[position], factor_values(chunk, design, position, False)
            known = ~np.isnan(codes)
            counts = np.bincount(codes[known].astype(int), None if repeats is None else repeats[known])
            people.update({(factor.name, level): int(n) for level, n in zip(factor.levels or (), counts, strict=False)})
        for name in set(columns).difference(design.factors[position].name for position in factors):
            for label, count in chunk.columns[name].counts(repeats).items():
                people[name, design.variables[name].spell(label)] += count
        return people

    people = data.usable.reduce(tally) or Counter()
    return [f"{name} = {label!r}" for (name, label), count in people.items() if count == 1]
