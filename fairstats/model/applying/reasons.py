"""The reasons for an adverse decision, by variable and in the lender's own words."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fairstats.core.arrays import Array, ratio
from fairstats.data.frames import open_source
from fairstats.data.sources import Chunk
from fairstats.errors import InputError, advice, check_integer, unknown_name, warn
from fairstats.formula.design import Terms
from fairstats.groups.favourable import direction_needed, high_is_good
from fairstats.model.applying.explanations import for_each_row
from fairstats.model.auditing.rows import response_labels
from fairstats.model.contributions import contributions, term_names
from fairstats.model.fit import PredictionFit
from fairstats.model.results import PredictionDetails
from fairstats.predictors.base import Predictor

# A harm below this share of a row's largest is only rounding.
NEGLIGIBLE = 1e-12
OFFSET_SHARE = "offset_share"
ABOUT_THE_OFFSET = (
    f"The offset is no reason, so these reasons cover only the rest of the score. The column {OFFSET_SHARE} has its "
    "share of what counts against each row. Where that is large, add the reasons of the model that made the offset."
)


def reason_table(
    fit: PredictionFit, details: PredictionDetails, data: Any, top: int, favourable: Any, labels: Any, strict: bool
) -> Any:
    """For each row with an adverse decision, the names of the `top` variables that do it most harm.

    A term's harm is how far its contribution falls short of the typical one, on the side that is favourable.
    """
    top = check_integer("top", top, 1)
    predictor = fit.predictor.per_unit
    decision = fit.decision
    typical = _typical_contributions(predictor, details)
    sign = _favourable_sign(fit, favourable)
    if np.isnan(typical).any():
        raise InputError("No training row was selected, so there is nobody to compare with.")
    shares = _shares_of_terms(predictor, labels, [] if data is None else list(map(str, open_source(data).names)))
    has_offset = predictor.offsets.offset is not None

    def compute(chunk: Chunk) -> Array:
        """The positions of each row's reasons, or -1, and then the offset's share."""
        linear = predictor.predict(chunk, strict)[:, 0]
        adverse = ~np.isnan(linear)
        if decision is not None:
            adverse &= ~decision.favours(linear)
        by_term = sign * (typical - contributions(predictor, strict, chunk.take(adverse))[:, 1:])
        harm = by_term @ shares.to_numpy()
        worst = np.argsort(-harm, axis=1, kind="stable")[:, :top]
        rounding = NEGLIGIBLE * np.abs(by_term).max(axis=1, keepdims=True, initial=0)
        positions = np.full((len(chunk), top), -1.0)
        positions[adverse, : worst.shape[1]] = np.where(np.take_along_axis(harm, worst, axis=1) > rounding, worst, -1)
        if not has_offset:
            return positions
        of_offset = np.maximum(by_term[:, -1], 0)
        offset_share = np.full(len(chunk), np.nan)
        offset_share[adverse] = ratio(of_offset, of_offset + np.maximum(harm, 0).sum(axis=1), 0.0)
        return np.c_[positions, offset_share]

    types = {f"reason_{place}": "string" for place in range(1, top + 1)}
    if has_offset:
        types[OFFSET_SHARE] = "float64"
        warn(ABOUT_THE_OFFSET)
    positions = for_each_row(predictor, details, data, compute, list(types))
    named = partial(_named, list(shares.columns))
    if isinstance(positions, pd.DataFrame):
        return named(positions)
    # A lazy frame declares its types, which must hold for a partition with no reasons too.
    return positions.map_partitions(lambda part: named(part).astype(types), meta=types)


def _shares_of_terms(predictor: Predictor, labels: Any, columns: list[str]) -> pd.DataFrame:
    """(terms, reasons): a term's harm is shared equally among its variables, unless it has a label of its own.

    An offset has a row of zeros. One set of labels may serve many models, so it may name any of the data's `columns`.
    """
    design = predictor.design
    variables_of = {
        name: design.reads(subterm.factors)
        for terms in predictor.terms
        for subterm in terms.subterms
        for name in design.term_names(Terms((subterm,)))
    }
    labels = _checked_labels(labels, [*design.reads(predictor.factors), *variables_of, *columns])
    names = term_names(predictor)
    by_reason: dict[str, Array] = {}
    for position, term in enumerate(names):
        sources = [term] if term in labels else variables_of.get(term, [])
        for source in sources:
            by_reason.setdefault(labels.get(source, source), np.zeros(len(names)))[position] += 1 / len(sources)
    return pd.DataFrame(by_reason, names, dtype=float)


def _checked_labels(labels: Any, known: list[str]) -> Mapping[str, str]:
    if labels is None:
        return {}
    if not isinstance(labels, Mapping) or not all(isinstance(text, str) and text for text in labels.values()):
        raise InputError('labels must map variables to their wording, as in labels={"income": "Income too low"}.')
    for name in labels:
        if name not in known:
            raise unknown_name("a variable or a term of the model", name, dict.fromkeys(known))
    return labels


def _named(names: list[str], table: pd.DataFrame) -> pd.DataFrame:
    """The name at each position, or a missing value for -1."""
    choices = np.array([*names, None], dtype=object)
    positions = table.filter(like="reason_")
    named = pd.DataFrame(choices[positions.to_numpy(dtype=int)], table.index, positions.columns)
    if OFFSET_SHARE in table:
        named[OFFSET_SHARE] = table[OFFSET_SHARE].to_numpy()
    return named


def _typical_contributions(predictor: Predictor, details: PredictionDetails) -> Array:
    """Each term's mean contribution among the training rows that were selected."""
    names = term_names(predictor)
    if details.typical is None and predictor.offsets.offset is not None:
        raise InputError("A model that was saved in format 1 does not hold its typical offset. Fit it again.")
    if not details.typical:  # format 1 has no decision, and centred terms
        return np.zeros(len(names))
    return np.array([details.typical[name] for name in names])


def _favourable_sign(fit: PredictionFit, favourable: Any) -> float:
    """1 if high scores are the good ones, and else -1."""
    if fit.decision is not None:
        if favourable is not None:
            raise InputError(advice("This fit's decision says which side is good, so it takes no {}.", favourable=""))
        return fit.decision.sign
    design = fit.predictor.design
    labels = response_labels(design, fit.family)
    if favourable is None:
        raise direction_needed(f"A reason against someone's {design.outcome.name}", labels)
    return 1.0 if high_is_good(favourable, design.outcome.name, labels) else -1.0
