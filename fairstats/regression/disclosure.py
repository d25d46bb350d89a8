"""The coefficients that would give back one person's outcome, if a model were passed on."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fairstats.core.arrays import Array
from fairstats.formula.model_data import Block
from fairstats.inference.sandwich import FULL_LEVERAGE
from fairstats.regression.coordinates import Coordinates


def lone_columns(coordinates: Coordinates, absorbed_too: bool) -> list[str]:
    """The coefficients that one person's outcome settles, as in a cell of an interaction that has nobody else.

    Such a row has a leverage of 1. It is judged with the attributes in the model, since a file holds that fit too.
    Unless `absorbed_too`, a row that absorbed factors alone pick out is passed over.
    """
    data = coordinates.data
    moments = coordinates.moments
    if coordinates.has_kernel or len(coordinates.root) > data.counts.used:
        return []
    # It takes the centred columns to uncorrelated ones of variance 1.
    to_orthonormal = replace(coordinates, blind=False, ridge=0.0).to_coefficients

    def fitted_exactly(blocks: Iterator[Block]) -> list[Array]:
        rows = []
        for block in blocks:
            z = block.values[:, :-1] @ to_orthonormal
            weight_of_one = block.weights_or_ones / (1 if block.counts is None else block.counts)
            leverage = (1 + (z**2).sum(axis=1)) * weight_of_one / moments.weight
            rows += list(z[leverage > FULL_LEVERAGE])
        return rows

    names = np.array(data.design.names)
    settled = []
    for z in data.reduce(fitted_exactly, centre=moments.mean):
        # The combination of columns that picks such a row out, by those that take most part in it.
        parts = np.abs(to_orthonormal @ z) * moments.sd[:-1]
        takes_part = parts >= parts.max() / 2
        if absorbed_too or not data.design.stand_ins[takes_part].all():
            settled.append(" with ".join(names[takes_part]))
    return list(dict.fromkeys(settled))
