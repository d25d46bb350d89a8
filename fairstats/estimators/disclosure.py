"""What a model would give away about one person, if it were passed on.

A level that only one person has may be their name, and its coefficient gives back their outcome.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from fairstats.core.arrays import Array
from fairstats.data.columns import Label
from fairstats.data.sources import Chunk
from fairstats.estimators.linear import LinearEstimator
from fairstats.formula.model_data import Block, TrainingData, factor_values

# A row with this much leverage is fitted exactly, whatever its outcome.
FULL_LEVERAGE = 1 - 1e-8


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


def lone_columns(estimator: LinearEstimator) -> list[str]:
    """The coefficients that one person's outcome settles, as in a cell of an interaction that has nobody else.

    Such a row has a leverage of 1. It is judged with the attributes in the model, since a file holds that fit too.
    """
    data, moments = estimator.data, estimator.moments
    if estimator.options.kernel or len(estimator.root) > data.counts.used:
        return []
    # It takes the centred columns to uncorrelated ones of variance 1.
    to_orthonormal = estimator.variant(blind=False, ridge=0.0).to_coefficients

    def fitted_exactly(blocks: Iterator[Block]) -> list[Array]:
        rows = []
        for block in blocks:
            z = block.values[:, :-1] @ to_orthonormal
            weight_of_one = block.weights_or_ones / (1 if block.counts is None else block.counts)
            leverage = (1 + (z**2).sum(axis=1)) * weight_of_one / moments.weight
            rows += list(z[leverage > FULL_LEVERAGE])
        return rows

    rows = data.reduce(fitted_exactly, centre=moments.mean)
    names, settled = np.array(data.design.names), []
    for z in rows:
        # The combination of columns that picks such a row out, by those that take most part in it.
        parts = np.abs(to_orthonormal @ z) * moments.sd[:-1]
        settled.append(" with ".join(names[parts >= parts.max() / 2]))
    return list(dict.fromkeys(settled))
