"""What a regression asks of its likelihood. A likelihood knows nothing of bounds, but only restrictions on w."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fairstats.core.arrays import Array
from fairstats.families.base import Family
from fairstats.formula.model_data import Block
from fairstats.model.cautions import Caution
from fairstats.regression.coordinates import CanonicalForm, Coordinates
from fairstats.solvers.quadratic import Estimate, Problem
from fairstats.solvers.restrictions import Restriction, VarianceRatio

# These are tasks for workers. They take blocks less the coordinates' `centre`.
# Gives each row's two derivatives, as `Family.derivatives` does.
RowDerivatives = Callable[[Block], tuple[Array, Array | float]]
# Gives the rest of each row's term in the equations for the point, where that is more than its residual times z.
Corrections = Callable[[Block], Array]

# Takes a resample's row weights, canonical form and CoD. Gives its loss as a problem with no restrictions, the CoD in
# that problem's coordinates, and the matrix from those to coefficients on the basis's columns.
Reweighting = Callable[[Array, CanonicalForm, VarianceRatio], tuple[Problem, VarianceRatio, Array]]


@dataclass(frozen=True, eq=False)
class Likelihood(ABC):
    """A family's likelihood on the training rows, with any ridge, as a function of the point (intercept, w)."""

    coordinates: Coordinates
    family: Family

    @abstractmethod
    def maximise(self, restrictions: Sequence[Sequence[Restriction]], method: str) -> list[Estimate]:
        """The optimum under each set of restrictions. Each set allows w = 0."""

    @property
    @abstractmethod
    def unbounded(self) -> Estimate:
        """The optimum under none."""

    @property
    def constant_deviance(self) -> float | None:
        """The mean deviance of the best constant, if that is known without a fit."""
        return None

    @property
    @abstractmethod
    def penalty(self) -> Array:
        """The ridge term is |penalty w|²."""

    @abstractmethod
    def outputs(self, estimate: Estimate) -> Array:
        """(1 + k, outputs): the point of each score that a predictor gives."""

    @abstractmethod
    def fitted_family(self, estimate: Estimate) -> Family:
        """With any parameters of its own as they were fitted."""

    @abstractmethod
    def rank(self, estimate: Estimate) -> int:
        """The number of parameters."""

    @abstractmethod
    def cautions(self, estimate: Estimate, on_a_cod: bool) -> list[Caution]:
        """What to warn of. `on_a_cod` is whether the estimate lies on the edge of a bound on a CoD."""

    @abstractmethod
    def live_shares(self, estimates: Sequence[Estimate]) -> Array:
        """For each, the share of the linear predictor's variance that lies where the mean still changes."""

    @abstractmethod
    def verify(self) -> None:
        """Refuse to make more estimates, if they would read rows that have changed."""

    @abstractmethod
    def log_likelihood(self, estimate: Estimate) -> float:
        """With any weights scaled to a mean of 1."""

    @abstractmethod
    def dispersion(self, estimate: Estimate) -> float:
        """Pearson's statistic over its degrees of freedom, or 1 if the family has no dispersion."""

    @abstractmethod
    def derivatives(self, estimate: Estimate) -> tuple[Array, Array]:
        """Half the penalised mean deviance's Hessian there, and minus half its gradient."""

    @property
    @abstractmethod
    def residual_unit(self) -> float:
        """The size of a typical residual, which keeps sums of their squares in range."""

    @abstractmethod
    def row_derivatives(self, estimate: Estimate) -> RowDerivatives: ...

    def corrections(self, estimate: Estimate) -> Corrections | None:
        """None if there is no such rest."""
        return None

    @abstractmethod
    def reweighting(self, estimate: Estimate, block: Block) -> Reweighting:
        """How a resample of all the rows, which `block` has, is fitted near this estimate."""
