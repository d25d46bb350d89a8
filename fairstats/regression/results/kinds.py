"""Which class of results a regression gets."""

from fairstats.regression.details import AnyRegressionDetails
from fairstats.regression.fit import RegressionFit
from fairstats.regression.results.classes import ClassResults
from fairstats.regression.results.cox import CoxResults
from fairstats.regression.results.regression import GLMResults, RegressionResults

BY_RESPONSE: dict[str, type[GLMResults]] = {"ordered": ClassResults, "classes": ClassResults, "time": CoxResults}


def results_for(fit: RegressionFit, details: AnyRegressionDetails) -> RegressionResults:
    kind = RegressionResults if fit.family.least_squares else BY_RESPONSE.get(fit.family.response, GLMResults)
    return kind(fit, details)
