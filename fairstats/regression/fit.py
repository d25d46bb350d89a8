"""The record of a fitted regression."""

from dataclasses import dataclass

from fairstats.bounds.base import BoundStatus
from fairstats.core.arrays import Array
from fairstats.inference.sandwich import Inference
from fairstats.model.fit import PredictionFit, SavedDetails
from fairstats.regression.intervals.quantiles import ResidualQuantiles
from fairstats.solvers.certificate import Certificate


@dataclass(frozen=True, eq=False, kw_only=True)
class RegressionFit(PredictionFit):
    """A fitted regression.

    Attributes
    ----------
    cod : the criterion's value on all attributes together, whether or not that is bounded
    decorrelated : coefficients on S and U, for every column of [S, X]
    rank : the number of coefficients, the intercept among them
    steps : how many an iterative fit took; 0 for a direct one
    """

    ridge: float
    certificate: Certificate
    cod: float
    marginal_cod: float
    cod_with_offset: float | None
    correlations: Array
    decorrelated: Array
    rank: int
    steps: int

    @property
    def leading(self) -> BoundStatus:
        """The first bound's worst record."""
        first = [status for status in self.bounds if status.position == 0]
        return (min if first[0].measure.lower else max)(first, key=lambda status: status.value)


@dataclass(frozen=True, eq=False, kw_only=True)
class SavedRegressionDetails(SavedDetails):
    """With those that only a regression has.

    Attributes
    ----------
    llf, dispersion : the log-likelihood, and Pearson's estimate of the dispersion
    balance : for amounts and counts, the total predicted over the actual total on the training rows
    frontier : (points, 2), the leading bound's value and the mean deviance along the trade-off
    residual_quantiles : for least squares, what its intervals for a new response are made from
    """

    inference: Inference
    llf: float
    dispersion: float
    frontier: Array
    balance: float | None
    residual_quantiles: ResidualQuantiles | None
