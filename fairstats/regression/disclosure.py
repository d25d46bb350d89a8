"""The coefficients that would give back one person's outcome, if a model were passed on."""

from collections.abc import Iterator

import numpy as np

from fairstats.core.arrays import Array
from fairstats.formula.model_data import Block
from fairstats.regression.coordinates import LinearEstimator

# A row with this much leverage is fitted exactly, whatever its outcome.
FULL_LEVERAGE = 1 - 1e-8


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
