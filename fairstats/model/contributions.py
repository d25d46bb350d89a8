"""A score as a sum over its model's terms."""

import numpy as np

from fairstats.bounds.decisions import Decision
from fairstats.core.arrays import Array
from fairstats.data.sources import Chunk
from fairstats.formula.applicants import applicants_of
from fairstats.formula.model_data import TrainingData
from fairstats.predictors.base import OFFSET, Predictor

# So many of a chunk's selected rows stand for all of them, where contributions are slow to work out.
TYPICAL_ROWS = 2_000


def term_names(predictor: Predictor) -> list[str]:
    """The predictors' terms, then the attributes', then any offset."""
    owners = [name for terms in reversed(predictor.terms) for name in predictor.design.owners(terms)]
    names = list(dict.fromkeys(owners))
    if predictor.offsets.names:
        names.append(OFFSET)
    return names


def contributions(predictor: Predictor, strict: bool, chunk: Chunk) -> Array:
    """(rows, 1 + terms): a constant, then each of `term_names`. They add up to the linear predictor."""
    frame = predictor.frame(chunk, strict)
    parts = predictor.contributions(frame)
    offset = predictor.offsets.offset_of(frame.chunk)
    constant = predictor.scores(frame, quiet=True) - sum(parts.values())
    if offset is not None:
        parts[OFFSET] = parts.get(OFFSET, 0.0) + offset[:, None]
    constant[1:] = constant[:1]  # they differ by rounding alone
    return frame.padded(np.hstack([constant, *(parts[name] for name in term_names(predictor))]))


def typical(predictor: Predictor, decision: Decision | None, data: TrainingData) -> dict[str, float]:
    """Each term's mean contribution among the training rows that are selected, or among all if there is no decision."""
    predictor = predictor.per_unit
    roles = data.roles

    def weighted_sums(chunk: Chunk) -> Array:
        """Of 1, and then of each term's contribution."""
        if decision is not None:
            chunk = chunk.take(decision.favours(predictor.predict(chunk, quiet=True)[:, 0]))
        weights = roles.weights_of(chunk)
        if weights is None:
            weights = np.ones(len(chunk))
        rows: Array | slice = slice(None)
        if not predictor.has_params and len(chunk) > TYPICAL_ROWS:
            generator = np.random.default_rng(0)
            if np.ptp(weights):  # an even draw could miss a row that stands for most of the people
                rows = generator.choice(len(chunk), TYPICAL_ROWS, p=weights / weights.sum())
            else:
                rows = generator.choice(len(chunk), TYPICAL_ROWS, replace=False)
            weights = np.full(len(chunk), weights.sum() / TYPICAL_ROWS)
        parts = contributions(predictor, True, chunk.take(rows))[:, 1:]
        return np.r_[weights[rows].sum(), weights[rows] @ parts]

    sums = applicants_of(data).usable.reduce(weighted_sums)
    assert sums is not None
    total_weight = sums[0] or np.nan  # nobody may have been selected
    return dict(zip(term_names(predictor), (sums[1:] / total_weight).tolist(), strict=True))
