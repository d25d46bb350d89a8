"""How far each group's rows are from what their scores rebuild."""

from functools import partial

import numpy as np
import pandas as pd

from fairstats.audit import running
from fairstats.audit.options import AuditOptions
from fairstats.core.arrays import Array
from fairstats.data.sources import Chunk
from fairstats.model.auditing.rows import AuditData
from fairstats.pca.fit import PCAFit, Projection


def reconstruction_errors(
    fit: PCAFit, plain: Projection, audited: AuditData, options: AuditOptions, strict: bool = True
) -> pd.DataFrame:
    """For each (attribute, group): its count, and its mean squared error here and under plain PCA."""
    measure = partial(_errors_side_by_side, (fit.projection, plain), fit.scales, strict)
    source, columns = audited.with_predictions(["error", "plain error"], measure)
    audits = running.run(source, columns, options, modelled="errors", ranks=False)
    fair_groups, plain_groups = (tables.groups for _, tables in audits)
    return pd.DataFrame({"n": fair_groups["n"], "error": fair_groups["mean"], "plain_error": plain_groups["mean"]})


def _errors_side_by_side(projections: tuple[Projection, ...], scales: Array, strict: bool, chunk: Chunk) -> Array:
    return np.hstack([_squared_errors(projection, scales, strict, chunk) for projection in projections])


def _squared_errors(projection: Projection, scales: Array, strict: bool, chunk: Chunk) -> Array:
    """(rows, 1): the squared distance between a row's scaled columns and their reconstruction."""
    predictor = projection.predictor
    frame = predictor.frame(chunk, strict)
    scores = predictor.scores(frame)
    errors = np.empty((len(frame), 1))
    for block in frame.blocks(predictor.terms, predictor.centre):
        rebuilt = scores[block.rows] @ projection.loadings.T
        columns = block.values[:, -len(scales) :]  # any sensitive columns come before them
        errors[block.rows, 0] = ((columns * scales - rebuilt) ** 2).sum(axis=1)
    return frame.padded(errors)
