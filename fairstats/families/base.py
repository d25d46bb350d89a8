"""What a family knows. No code outside this package asks which family it has."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import scipy

from fairstats.core.arrays import Array
from fairstats.core.parts import Part, Registry
from fairstats.data.columns import Label
from fairstats.errors import InputError, advice, check_choice, listing
from fairstats.families.links import Link, Log
from fairstats.solvers.irls import Derivatives

RESIDUALS = ("response", "pearson", "deviance")


class Family(Part):
    """A response's distribution and link. The defaults are a generalised linear model's.

    Attributes
    ----------
    kind : its name in `family=` and in saved files
    title : the model's name, as it follows "Fair"
    support : completes "The response ...", to say which values are `valid`
    least_squares : whether the loss is the squared error, so that the moments are all that a fit needs
    predicts : what its predictions are called
    score_name : what the quantity that is bounded is called
    error_name, error_label, error_power : the usual measure of error: its column, its name in words, and the
        power of the mean deviance that it is
    ratio : what the exponential of a coefficient is a ratio of, if anything
    dispersed : whether the variance has a factor that is estimated from the residuals
    by_rate : whether a count with its exposure has the likelihood of the rate, weighted by the exposure
    always_by_rate : whether an exposure is the weight of the rate, and no offset, though the two fits differ
    statsmodels : the name of statsmodels' class for it, if that is not its own
    cov_type, clustered_cov_type : the small-sample forms of the sandwich, as in statsmodels
    response : how it is read: as a "number", an "event", a "proportion" of trials, "ordered" labels, "classes" or a
        "time"
    simple : whether a row's loss depends on its one score alone. Trees, and bounds on groups, need that
    outputs : how many scores a row has
    likelihood : which of the regression's likelihoods fits it
    """

    title: ClassVar[str]
    link: ClassVar[Link]
    support: ClassVar[str] = "must be finite"
    least_squares: ClassVar[bool] = False
    predicts: ClassVar[str] = "means"
    score_name: ClassVar[str] = "linear predictor"
    error_name: ClassVar[str] = "mean_deviance"
    error_label: ClassVar[str] = "Mean deviance"
    error_power: ClassVar[float] = 1.0
    cov_type: ClassVar[str] = "HC0"
    clustered_cov_type: ClassVar[str] = "HC1"
    ratio: ClassVar[str | None] = None
    dispersed: ClassVar[bool] = False
    by_rate: ClassVar[bool] = False
    always_by_rate: ClassVar[bool] = False
    statsmodels: ClassVar[str | None] = None
    response: str = "number"
    simple: bool = True
    outputs: int = 1
    likelihood: str = "glm"

    @property
    def outcomes(self) -> tuple[int, int] | None:
        """The two values of a response that says whether an event happened."""
        return (0, 1) if self.response == "event" else None

    @property
    def is_of_amounts(self) -> bool:
        """Whether it multiplies amounts or counts, so that its predictions need not add up to the responses."""
        return isinstance(self.link, Log) and self.response == "number"

    @property
    def shape(self) -> Array:
        """The parameters of its own that a fit estimates."""
        return np.empty(0)

    def with_labels(self, labels: Sequence[Label]) -> Self:
        """The family for a response that has these labels."""
        return self

    def with_trials(self) -> Self:
        """For a response of successes and failures, which only a binomial family takes."""
        raise InputError(
            advice(
                "cbind() counts successes and failures, so it needs {}, or another link for that.", family="binomial"
            )
        )

    def facts(self) -> list[tuple[str, str]]:
        """What a summary says of its settings and its own parameters."""
        return []

    @property
    def name(self) -> str:
        """Its kind, with any settings."""
        return self.kind

    @classmethod
    def like(cls, family: Any) -> Self:
        """The family with the settings of statsmodels' object for it."""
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

    def derivative_sums(
        self, y: Array, linear: Array, z: Array, weights: Array, *, overwrite: bool = False
    ) -> Derivatives:
        """The rows' deviance, and its derivatives in the coefficients of the columns `z`, which it may `overwrite`."""
        weight = float(weights.sum())
        with np.errstate(over="ignore", invalid="ignore"):  # a step that overflows is rejected by its deviance
            slope, information = self.derivatives(y, linear)
            deviance = float(weights @ self.deviance(y, linear))
            descent = (weights * slope) @ z
            scaled = np.multiply(z, np.sqrt(weights * information)[:, None], out=z if overwrite else None)
            return Derivatives(weight, deviance, descent, scaled.T @ scaled)

    def total_deviance(self, y: Array, linear: Array, weights: Array, counts: Array | None) -> float:
        """The weighted sum over some rows. The `weights` include any `counts`."""
        return float(weights @ self.deviance(y, linear))

    def variance(self, linear: Array) -> Array:
        """Of the response, at a dispersion of 1. It is the mean's slope squared over the expected information."""
        _, expected_information = self.derivatives(self.mean(linear), linear)
        return np.asarray(self.link.slope(linear) ** 2 / expected_information)

    def slopes(self, linear: Array) -> Array:
        """(rows, outputs, outputs): each mean's derivative in each of the scores (rows, outputs)."""
        return self.link.slope(linear)[:, :, None]

    def residuals(self, kind: str, y: Array, linear: Array) -> Array:
        """Each row's residual of a kind among `RESIDUALS`, for one trial."""
        raw = y - self.mean(linear)
        if kind == "response":
            return raw
        if kind == "deviance":
            return np.asarray(np.sign(raw) * np.sqrt(np.maximum(self.deviance(y, linear), 0)))
        return raw / np.sqrt(self.variance(linear))

    def recession_signs(self, y: Array) -> Array:
        """The way in which each row's likelihood rises without end as its linear predictor moves: 1, -1 or 0."""
        return np.zeros(len(y))

    def saturated(self, y: Array, precision: Array | float = 1.0) -> Array:
        """Each row's log-likelihood under a perfect fit, if that is known.

        `precision` is its number of trials, its exposure if y is a rate, or one over the dispersion.
        """
        return np.full(len(y), np.nan)

    def mean(self, linear: Array) -> Array:
        """The expected response."""
        return self.link.inverse(linear)

    def error(self, deviance: Any) -> Any:
        """The usual measure of error, from the mean deviance."""
        return deviance**self.error_power

    def constant(self, y: Array, offset: Array | float, weights: Array | None) -> tuple[float, float]:
        """The intercept of the fit that has nothing else but the offset, and its mean deviance."""

        def mean_deviance(intercept: float) -> float:
            linear = np.broadcast_to(intercept + offset, y.shape)
            return float(np.average(self.deviance(y, linear), weights=weights))

        mean_response = float(np.average(y, weights=weights))
        mean_offset = float(np.average(self.link.pooled(np.broadcast_to(offset, y.shape)), weights=weights))
        intercept = self.link.intercept(mean_response, mean_offset)
        if np.ndim(offset) and not self.least_squares:  # where offsets differ, the link's intercept is only a start
            intercept = float(scipy.optimize.minimize_scalar(mean_deviance, (intercept - 0.1, intercept)).x)
        return intercept, mean_deviance(intercept)

    def check(self, name: str, y: Array, rows: Any = None) -> None:
        """Refuse a response with values that cannot occur. `rows` has the rows' labels."""
        invalid = ~self.valid(y)
        if not invalid.any():
            return
        values = listing(np.unique(y[invalid]).tolist(), 3)
        where = "" if rows is None else f", in the rows {listing(rows[invalid], 3)}"
        others = _families_that_fit(y)
        remedy = f"These would fit: {', '.join(others)}, or fair_ols." if others else "Use fair_ols."
        raise InputError(f"The {self.kind} response {name!r} {self.support}, but has {values}{where}. {remedy}")


class NuisanceFamily(Family):
    """A family with parameters of its own, which are estimated along with the coefficients."""

    @property
    def simple(self) -> bool:  # type: ignore[override]
        return not len(self.shape)

    @property
    def likelihood(self) -> str:  # type: ignore[override]
        return "glm" if self.simple else "nuisance"

    @abstractmethod
    def moved(self, step: Array) -> Self:
        """With its `shape` changed by this step, or by as much of it as is allowed."""

    @abstractmethod
    def shape_derivatives(self, y: Array, linear: Array, weights: Array) -> tuple[Array, Array, Array]:
        """The log-likelihood's derivatives in the m parameters of the shape.

        Returns
        -------
        first : (rows, m), each row's first derivatives
        cross : (rows, m), minus each row's second derivatives in the shape and the linear predictor
        second : (m, m), minus the weighted sum of the second derivatives in the shape
        """

    def cautions(self) -> list[str]:
        """What to warn of, once the shape is fitted."""
        return []


FAMILIES: Registry[Family] = Registry()


def glm_families() -> dict[str, type[Family]]:
    """All but least squares, by name."""
    return {name: family for name, family in FAMILIES.items() if not family.least_squares}


def tree_families() -> dict[str, type[Family]]:
    """Those that boosted trees can fit, by name."""
    return {name: family for name, family in FAMILIES.items() if family().simple}


def _families_that_fit(y: Array) -> list[str]:
    """The names of the GLM families for a numeric response that could have all of these values."""
    names = []
    for name, family_class in glm_families().items():
        family = family_class()
        if family.response == "number" and family.valid(y).all():
            names.append(name)
    return names


def as_family(family: Any, families: Mapping[str, type[Family]] | None = None) -> Family:
    """From its name, or from statsmodels' object for it. It must be among `families`, or else be a GLM's."""
    if isinstance(family, Family):
        return family
    if families is None:
        families = glm_families()
    if hasattr(family, "link") and not isinstance(family, type):
        return _from_statsmodels(family, families)
    check_choice("family", family, families)
    return families[family]()


def _from_statsmodels(theirs: Any, families: Mapping[str, type[Family]]) -> Family:
    """The family that has the distribution and the link of statsmodels' object, going by their classes' names."""
    name = type(theirs).__name__.lower()
    link = type(theirs.link).__name__.lower()
    candidates = [candidate for kind, candidate in FAMILIES.items() if (candidate.statsmodels or kind) == name]
    for candidate in candidates:
        if candidate.link.name != link:
            continue
        family = candidate.like(theirs)
        # Its settings can make it simple, as a fixed alpha does the negative binomial.
        if family.kind in families or (family.simple and not family.least_squares):
            return family

    links = [f"the {candidate.link.name} link" for candidate in candidates if not candidate.least_squares]
    if links:
        raise InputError(f"The {name} family takes {' or '.join(links)}, and not the {link} link. Pass it with link=.")
    raise InputError(
        f"family must be one of {listing(families, 20)}, or statsmodels' object for one. For a Gaussian, use fair_ols."
    )
