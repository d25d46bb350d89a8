"""What legitimate factors L explain of the sensitive columns S, and of their covariance with the columns X."""

from functools import partial

import numpy as np

from fairstats.core.arrays import Array, whitener
from fairstats.data.roles import Roles
from fairstats.data.sources import Chunk
from fairstats.formula.design import Design
from fairstats.formula.model_data import ModelFrame, TrainingData, moments_of


def explained_by_legitimate(data: TrainingData, mean: Array) -> Array:
    """(directions, S and X columns): the covariances of the whitened L with them, which have this `mean`.

    So its cross-products are the part of their covariance that L explains.
    """
    design = data.design
    own = data.source.reduce(partial(moments_of, data.read, [design.legitimate], False))
    assert own is not None
    products = data.source.reduce(partial(_products, design, data.roles, np.r_[own.mean, mean]))
    assert products is not None
    return np.asarray(whitener(own.covariance).T @ products / own.weight)


def _products(design: Design, roles: Roles, centre: Array, chunk: Chunk) -> Array:
    groups = [design.legitimate, design.sensitive, design.predictors]
    frame = ModelFrame.of(chunk, design, [position for terms in groups for position in terms.factors], roles, True)
    width = design.legitimate.width
    products = np.zeros((width, len(centre) - width))
    for block in frame.blocks(groups, centre):
        products += (block.values[:, :width].T * block.weights_or_ones) @ block.values[:, width:]
    return products
