"""What a model would give away about one person, if it were passed on.

A level that only one person has may be their name, and its coefficient gives back their outcome.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from fairstats.data.columns import Label
from fairstats.data.sources import Chunk
from fairstats.formula.design import Design
from fairstats.formula.model_data import TrainingData, factor_values


def lone_labels(data: TrainingData) -> list[str]:
    """The levels, and any other labels that the design stores, that exactly one person has."""
    design = data.whole_design
    roles = data.roles
    factors = [
        position
        for position, factor in enumerate(design.factors)
        if factor.levels and position not in design.response.factors
    ]
    columns = set(_labelled_inside_expressions(design)) - {design.factors[position].name for position in factors}

    def tally(chunk: Chunk) -> Counter[tuple[str, Label]]:
        people: Counter[tuple[str, Label]] = Counter()
        repeats = roles.repeats(chunk)
        for position in factors:
            factor = design.factors[position]
            codes = factor_values(chunk, design, position, False)
            known = ~np.isnan(codes)
            counts = np.bincount(codes[known].astype(int), None if repeats is None else repeats[known])
            for level, count in zip(factor.levels or (), counts, strict=False):
                people[factor.name, level] += int(count)
        for name in columns:
            for label, count in chunk.columns[name].counts(repeats).items():
                people[name, design.variables[name].spell(label)] += count
        return people

    people = data.usable.reduce(tally) or Counter()
    return [f"{name} = {label!r}" for (name, label), count in people.items() if count == 1]


def not_absorbed(disclosures: Sequence[str], design: Design) -> list[str]:
    """Without the levels of absorbed factors, which have no coefficients."""
    absorbed = tuple(f"{design.factors[position].name} = " for position in design.absorbed)
    return [disclosure for disclosure in disclosures if not disclosure.startswith(absorbed)]


def _labelled_inside_expressions(design: Design) -> list[str]:
    """The columns that an expression reads, and whose labels the design stores."""
    names = design.reads(position for position, factor in enumerate(design.factors) if factor.expression)
    return [name for name in names if design.variables[name].spellings or design.variables[name].categories]
