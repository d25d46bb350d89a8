"""A model that decides keeps the signs that the data leave in no doubt.

To meet a bound it could otherwise reward a worse credit history, which nobody could explain to an applicant.
"""

from collections import Counter

import numpy as np
import scipy

from fairstats.bounds.signs import Sign
from fairstats.formula.design import Design
from fairstats.regression.coordinates import LinearEstimator
from fairstats.regression.covariance.standard_errors import standard_errors

SIGNIFICANCE = 0.05


def lone_numbers(design: Design) -> list[str]:
    """The coefficients that are a variable's whole effect: of one number, whose columns no other term reads."""
    subterms = design.predictors.subterms
    uses = Counter(name for subterm in subterms for name in design.reads(subterm.factors))
    return [
        subterm.names[0]
        for subterm in subterms
        if subterm.plain and len(subterm.names) == 1 and all(uses[name] == 1 for name in design.reads(subterm.factors))
    ]


def clear_signs(plain: LinearEstimator) -> list[Sign]:
    """Those of the lone numbers that are significant in the `plain` fit, unless the caller has spoken for them."""
    design, options = plain.data.design, plain.options
    spoken_for = {*options.free_terms, *(bound.name for bound in options.bounds if isinstance(bound, Sign))}
    names = [name for name in lone_numbers(design) if name not in spoken_for]
    if not names or (inference := standard_errors(plain, plain.unbounded)).covariance is None:
        return []
    read = design.names[plain.read]
    coefficients = plain.coefficients([plain.unbounded])[plain.read, 0]
    errors = np.sqrt(np.maximum(inference.covariance.diagonal()[1:], 0))
    df = np.full(len(read), np.inf) if inference.df is None else inference.df[1:]
    significant = np.abs(coefficients) > scipy.special.stdtrit(df, 1 - SIGNIFICANCE / 2) * errors
    return [
        Sign(0.0, name, bool(coefficients[position] > 0), by_default=True)
        for position, name in enumerate(read)
        if name in names and significant[position]
    ]
