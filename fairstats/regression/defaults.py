"""The bounds that a fit adds for itself, so that its default answer is a sound one.

A model that decides keeps the signs that the data leave in no doubt. To meet a bound it could otherwise reward a worse
credit history, which nobody could explain to an applicant. A blind model of a yes or no holds `eps` for its
probabilities too.
"""

from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np
import scipy

from fairstats.bounds.cod import CoDBound
from fairstats.bounds.mean_probability import MeanProbability
from fairstats.bounds.probabilities import LEAST_LIMIT, ProbabilityCoDBound
from fairstats.bounds.rows import RowStream
from fairstats.bounds.signs import Sign
from fairstats.data.roles import Roles
from fairstats.formula.design import Design
from fairstats.regression.covariance.standard_errors import unbounded_errors
from fairstats.regression.model import BoundedEstimate, BoundedRegression
from fairstats.regression.reading import RowReader

SIGNIFICANCE = 0.05


def with_clear_signs(regression: BoundedRegression) -> BoundedRegression:
    """It keeps the sign of each lone number that is significant in the plain fit, unless the caller spoke for it."""
    options = regression.options
    plain = regression if options.blind else regression.variant(blind=True)
    design = regression.data.design
    spoken_for = {*options.free_terms, *(bound.name for bound in options.bounds if isinstance(bound, Sign))}
    candidates = set(_lone_numbers(design)) - spoken_for
    if not candidates or (inference := unbounded_errors(plain)).covariance is None:
        return regression

    names = design.names[plain.coordinates.read]
    coefficients = plain.unbounded_predictor.coefficients[:, 0]
    errors = np.sqrt(np.maximum(inference.covariance.diagonal()[1:], 0))
    df = np.inf if inference.df is None else inference.df[1:]
    significant = np.abs(coefficients) > scipy.special.stdtrit(df, 1 - SIGNIFICANCE / 2) * errors
    signs = [
        Sign(0.0, name, bool(coefficient > 0), by_default=True)
        for name, coefficient, is_clear in zip(names, coefficients, significant, strict=True)
        if name in candidates and is_clear
    ]
    return replace(regression, options=replace(options, bounds=(*options.bounds, *signs)))


def _lone_numbers(design: Design) -> list[str]:
    """The coefficients that are a variable's whole effect: of one number, whose columns no other term reads."""
    subterms = design.predictors.subterms
    uses = Counter(name for subterm in subterms for name in design.reads(subterm.factors))
    return [
        subterm.names[0]
        for subterm in subterms
        if subterm.plain and len(subterm.names) == 1 and all(uses[name] == 1 for name in design.reads(subterm.factors))
    ]


class ProbabilityCheck:
    """Whether a fit's probabilities keep the limits that its linear predictor does, and the model for when they do not.

    `stricter` holds each `eps` for the probabilities too, and keeps their mean right.
    """

    def __init__(self, regression: BoundedRegression) -> None:
        options = regression.options
        data = regression.data
        cods = {position: bound for position, bound in enumerate(options.bounds) if isinstance(bound, CoDBound)}
        mean_offset = 0.0
        if cods and data.roles.offset is not None:
            mean_offset = data.average(lambda block: np.asarray(block.offset), [data.design.response])

        self.regression = regression
        self.bounds = [ProbabilityCoDBound.of(bound, position, mean_offset) for position, bound in cods.items()]
        stricter = replace(
            options,
            bounds=(*options.bounds, *self.bounds, MeanProbability()),
            method="exact" if options.method == "sdp" else options.method,
        )
        self.stricter = replace(regression, options=stricter)

    def fails(self, estimate: BoundedEstimate) -> bool:
        regression = self.regression
        coordinates = regression.coordinates
        # The rows' one column is the estimate's score.
        point = np.array([estimate.optimum.intercept, 1.0])
        reader = RowReader(coordinates.moments.mean[:-1], regression.coefficients([estimate]), Roles(), point)
        rows = RowStream(partial(reader.over, regression.data))
        for bound in self.bounds:
            limit = estimate.standing.training_limits[bound.position][0]
            if limit == 1:
                continue
            part = bound.on(regression.data.whole_design, coordinates.mixing, regression.options.family)
            if part.slack(rows, point, np.array([max(limit, LEAST_LIMIT)]), None).min() < 0:
                return True
        return False
