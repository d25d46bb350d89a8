"""The record of a fitted regression."""

from dataclasses import dataclass

from fairstats.bounds.decisions import Decision
from fairstats.bounds.status import BoundStatus
from fairstats.core.arrays import Array
from fairstats.inference.sandwich import Inference
from fairstats.model.fit import PredictionFit, SavedDetails
from fairstats.solvers.certificate import Certificate
from fairstats.solvers.quadratic import Estimate


@dataclass(frozen=True, eq=False, kw_only=True)
class BoundedEstimate(Estimate):
    """An estimate under several bounds. Each list has an array for each bound, with an entry for each inequality.

    Attributes
    ----------
    asked, held : the limits that were asked for, and those that the training rows were held to
    prices : how fast the mean deviance would fall as each limit was loosened
    expected : for bounds on decisions, (3, inequalities): the values to expect on new rows, and their intervals' ends
    multipliers : those of the smooth inequalities alone, in half the loss
    """

    asked: list[Array]
    held: list[Array]
    values: list[Array]
    prices: list[Array]
    multipliers: Array
    decision: Decision | None
    expected: list[Array | None] | None = None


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
        first = [each for each in self.bounds if each.position == 0]
        return (min if first[0].measure.lower else max)(first, key=lambda each: each.value)


@dataclass(frozen=True, eq=False, kw_only=True)
class SavedRegressionDetails(SavedDetails):
    inference: Inference
    llf: float
    dispersion: float
    frontier: Array
