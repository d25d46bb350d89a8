"""What a family knows. No code outside this package asks which family it has."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
import scipy

from fairstats.core.arrays import Array
from fairstats.core.parts import Part, Registry
from fairstats.errors import InputError, check_choice, listing
from fairstats.families.links import Link


class Family(Part):
    """A response's distribution and link. The defaults are a generalised linear model's.

    Attributes
    ----------
    kind : its name in `family=` and in saved files
    title : the model's name, as it follows "Fair"
    support : completes "The response ...", to say which values are `valid`
    outcomes : the two values of a response that says whether an event happened
    least_squares : whether the loss is the squared error, so that the moments are all that a fit needs
    predicts : what its predictions are called
    score_name : what the quantity that is bounded is called
    error_name, error_label, error_power : the usual measure of error: its column, its name in words, and the
        power of the mean deviance that it is
    in_glm : whether `fair_glm` offers it. `fair_boost` offers all
    cov_type : the small-sample form of the sandwich, as in statsmodels
    """

    title: ClassVar[str]
    link: ClassVar[Link]
    support: ClassVar[str] = "must be finite"
    outcomes: ClassVar[tuple[int, int] | None] = None
    least_squares: ClassVar[bool] = False
    predicts: ClassVar[str] = "means"
    score_name: ClassVar[str] = "linear predictor"
    error_name: ClassVar[str] = "mean_deviance"
    error_label: ClassVar[str] = "Mean deviance"
    error_power: ClassVar[float] = 1.0
    cov_type: ClassVar[str] = "HC0"
    in_glm: ClassVar[bool] = True

    @property
    def name(self) -> str:
        """With any settings."""
        return self.kind

    @classmethod
    def like(cls, family: Any) -> Self:
        """With the settings of statsmodels' object for it."""
        return cls()

    def valid(self, y: Array) -> Array:
        """Which responses can occur."""
        return np.isfinite(y)

    @abstractmethod
    def deviance(self, y: Array, linear: Array) -> Array:
        """Each row's deviance. It takes the linear predictor, as a mean that was clipped would hide a wild one."""

    @abstractmethod
    def derivatives(self, y: Array, linear: Array) -> tuple[Array, Array]:
        """The log-likelihood's first derivative in the linear predictor, and minus its second, at a dispersion of 1."""

    def rising(self, y: Array) -> Array:
        """The way in which each row's likelihood rises without end as its linear predictor moves: 1, -1 or 0."""
        return np.zeros(len(y))

    def saturated(self, y: Array) -> Array:
        """Each row's log-likelihood under a perfect fit. NaN where that depends on a dispersion."""
        return np.full(len(y), np.nan)

    def mean(self, linear: Array) -> Array:
        return self.link.inverse(linear)

    def error(self, deviance: Any) -> Any:
        """The usual measure of error, from the mean deviance."""
        return deviance**self.error_power

    def constant(self, y: Array, offset: Array | float, weights: Array | None) -> tuple[float, float]:
        """The intercept of the fit that has nothing else but the offset, and its mean deviance."""

        def mean_deviance(intercept: float) -> float:
            return float(np.average(self.deviance(y, np.broadcast_to(intercept + offset, y.shape)), weights=weights))

        pooled = np.average(self.link.pooled(np.broadcast_to(offset, y.shape)), weights=weights)
        intercept = self.link.intercept(float(np.average(y, weights=weights)), float(pooled))
        if np.ndim(offset) and not self.least_squares:
            intercept = float(scipy.optimize.minimize_scalar(mean_deviance, (intercept - 0.1, intercept)).x)
        return intercept, mean_deviance(intercept)

    def check(self, name: str, y: Array) -> None:
        if len(wrong := y[~self.valid(y)]):
            shown = listing(np.unique(wrong).tolist(), 3)
            raise InputError(f"The {self.kind} response {name!r} {self.support}, but has {shown}.")


FAMILIES: Registry[Family] = Registry()


def glm_families() -> dict[str, type[Family]]:
    return {name: family for name, family in FAMILIES.items() if family.in_glm}


def as_family(family: Any, families: Mapping[str, type[Family]] | None = None) -> Family:
    """From its name, or from statsmodels' object for it. It must be among `families`, or else be a GLM's."""
    families = glm_families() if families is None else families
    if not hasattr(family, "link"):
        check_choice("family", family, families)
        return families[family]()
    found = families.get(type(family).__name__.lower())
    if found is None or found.link.name != type(family.link).__name__.lower():
        offered = ", or ".join(f"{name} with the {each.link.name} link" for name, each in families.items())
        raise InputError(f"family must be {offered}.")
    return found.like(family)
