"""Which class of results a regression gets."""

from fairstats.estimators.fits import RegressionFit
from fairstats.results.base import AnyRegressionDetails
from fairstats.results.classes import ClassResults
from fairstats.results.cox import CoxResults
from fairstats.results.regression import GLMResults, RegressionResults

BY_RESPONSE: dict[str, type[GLMResults]] = {"ordered": ClassResults, "classes": ClassResults, "time": CoxResults}


def results_for(fit: RegressionFit, details: AnyRegressionDetails) -> RegressionResults:
    kind = RegressionResults if fit.family.least_squares else BY_RESPONSE.get(fit.family.response, GLMResults)
    return kind(fit, details)
