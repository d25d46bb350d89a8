"""A fit at one limit: the plain one if that will do, and tightened if it is to hold beyond the training rows."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from fairstats.bounds.cod import CoDBound, OnAttributes
from fairstats.bounds.contrasts.inequalities import Contrasts
from fairstats.bounds.probabilities import SmoothCoD
from fairstats.core.arrays import ratio
from fairstats.errors import ConvergenceError, InfeasibleError, SeparationError, TooFewRows, advice, just_above, warn
from fairstats.formula.design import Terms
from fairstats.formula.model_data import term_columns
from fairstats.model.bounding import unreliable
from fairstats.regression.choosing import probabilities_exceed, with_probabilities
from fairstats.regression.confidence.batches import batched_values, worth_batching
from fairstats.regression.confidence.bootstrap import Resampling, resampled_values
from fairstats.regression.confidence.optimism import aimed_at_new_rows
from fairstats.regression.confidence.tightening import tightened
from fairstats.regression.coordinates import LinearEstimator
from fairstats.regression.details import RegressionDetails
from fairstats.regression.fit import BoundedEstimate
from fairstats.regression.model import Bounded
from fairstats.regression.results.kinds import results_for
from fairstats.regression.results.regression import RegressionResults
from fairstats.regression.scoring import cods_with_offset
from fairstats.solvers.quadratic import Estimate

GRID = 9
# The summary always shows the CoD with the offset. Past the bound by this much, it is also warned of.
OFFSET_MARGIN = 0.05


@dataclass(frozen=True, eq=False)
class Solver:
    """Fits a model at any limit of its leading bound. Unless `calibrated`, the limits are for the training rows."""

    estimator: LinearEstimator
    method: str
    calibrated: bool = True
    _stricter: dict[LinearEstimator, LinearEstimator] = field(default_factory=dict)

    def at(self, limit: float) -> tuple[LinearEstimator, Estimate]:
        """The estimate, with the estimator that made it. That may be a blind one, or one with further bounds."""
        estimator, estimate = self.estimator, None
        if estimator.options.prefers_plain and (estimate := self._plain(limit)):
            estimator = estimator.without_attributes
        estimate = estimate or self._within(estimator, limit)
        if probabilities_exceed(estimator, estimate):
            if estimator not in self._stricter:
                self._stricter[estimator] = with_probabilities(estimator)
            estimator = self._stricter[estimator]
            estimate = self._within(estimator, limit)
        return estimator, estimate

    def _plain(self, limit: float) -> Estimate | None:
        """The fit of the formula as it was typed, if it meets `eps`."""
        plain = self.estimator.without_attributes
        with suppress(SeparationError, ConvergenceError, InfeasibleError, TooFewRows):
            estimate = plain.unaided(limit, self.method)
            if estimate is None or plain.options.confidence is None or not self.calibrated:
                return estimate
            estimate = self._within(plain, limit)
            return None if _eps_binds(plain, estimate) else estimate
        return None

    def _within(self, estimator: LinearEstimator, limit: float) -> Estimate:
        options = estimator.options
        method = options.method if self.method == "sdp" else self.method
        if not isinstance(estimator, Bounded):
            held = training_limit(estimator, limit) if self.calibrated else limit
            (estimate,) = estimator.estimates([held], method)
            _check_not_constant(estimator, estimate)
            return estimate
        if self.calibrated and options.confidence is not None:
            return tightened(estimator, limit, method)
        if self.calibrated and options.aims_at_new_rows and options.decides:
            return aimed_at_new_rows(estimator, limit, method)
        return estimator.estimates([limit], method)[0]


def _eps_binds(estimator: LinearEstimator, estimate: Estimate) -> bool:
    if not isinstance(estimate, BoundedEstimate):
        return estimate.solution.certificate.case != "slack"
    priced = zip(estimator.parts, estimate.prices, strict=True)
    return any(prices.any() for part, prices in priced if isinstance(part.bound, CoDBound))


def _check_not_constant(estimator: LinearEstimator, estimate: Estimate) -> None:
    """With few predictors, every combination of them may go with the attributes."""
    solution = estimate.solution
    if not estimator.options.blind or solution.certificate.case == "slack" or solution.w.any():
        return
    least = just_above(max(estimator.least_eps(), solution.eps))
    raise InfeasibleError(
        f"A blind model can keep its CoD within {solution.eps:.3g} only by giving everyone the same prediction. The "
        f"least eps within reach is {least:g}. ",
        advice("Raise eps, add predictors, or let the model read the attributes with {}.", blind=False),
    )


def fit_within(estimator: LinearEstimator, eps: float) -> RegressionResults:
    estimator, estimate = Solver(estimator, estimator.options.method).at(eps)
    (cautions,), whole = cautions_for(estimator, [estimate])
    notes = [*estimator.notes(), *cautions, *small_groups(estimator, eps)]
    for note in notes:
        warn(note)
    return results_for(
        estimator.fit(estimate, eps, notes, whole[0] if whole else None), RegressionDetails(estimator, estimate)
    )


def cautions_for(estimator: LinearEstimator, estimates: Sequence[Estimate]) -> tuple[list[list[str]], list[float]]:
    """What to warn of at each estimate, and the CoDs with any offset."""
    notes = [
        estimator.cautions(each) + more for each, more in zip(estimates, estimator.dilution(estimates), strict=True)
    ]
    whole = cods_with_offset(estimator, estimates)
    for found, estimate, value in zip(notes, estimates, whole, strict=False):
        if value > estimate.solution.eps + OFFSET_MARGIN:
            found.append(f"The offset carries a disparity that the bound leaves out. With it, the CoD is {value:.3f}.")
    return notes, whole


def training_limit(estimator: LinearEstimator, eps: float) -> float:
    """The loosest limit whose fits to resamples, scored on the sample itself, stay within eps often enough."""
    confidence = estimator.options.confidence
    if confidence is None or eps == 1:
        return eps
    resampling = Resampling.of(estimator)
    count, noun, many = resampling.count, resampling.noun, resampling.enough(confidence)
    radii = np.linspace(0, np.sqrt(eps), GRID)  # the CoD's square root is nearly linear in the limit's
    if worth_batching(estimator):
        values = batched_values(estimator, resampling, many, (radii**2).tolist())
    else:
        draws = resampling.draws(many, estimator.options.seed)
        values = resampled_values(estimator, resampling.whole, draws, (radii**2).tolist())
    reached = np.sqrt(np.quantile(values, confidence, axis=0, method="weibull"))
    if not (over := reached > radii[-1]).any():
        return eps
    if not (first := int(over.argmax())):
        raise TooFewRows(
            advice("The sample is too small to promise {} ", eps=float(f"{eps:g}") or 0),
            f"with {100 * confidence:g}% confidence: with {count:,} {noun}, even a training bound of 0 leaves a CoD "
            f"of up to {reached[0] ** 2:.2g} in the population. Raise eps above that, lower the confidence, or get "
            "more rows.",
        )
    return float(np.interp(radii[-1], reached[first - 1 : first + 1], radii[first - 1 : first + 1]) ** 2)


def small_groups(estimator: LinearEstimator, eps: float) -> list[str]:
    """A warning when a few rows carry a sensitive column, as resampling then cannot show how far it may be off."""
    if estimator.options.confidence is None or (eps == 1 and not estimator.options.bounds):
        return []
    resampling, parts = Resampling.of(estimator), estimator.parts
    block, units, noun = resampling.block, resampling.units, resampling.noun
    # A bound on groups leaves out the smallest, and knows how small the others are.
    sizes = [part.groups.sizes.min() for part in parts if isinstance(part, Contrasts)]
    parts = [part.linear if isinstance(part, SmoothCoD) else part for part in parts]
    if not (terms := [Terms(part.sensitive.subterms) for part in parts if isinstance(part, OnAttributes)]):
        return unreliable(min(sizes, default=np.inf), "rows")
    values = term_columns(block.chunk, estimator.data.whole_design, terms)
    values = np.where(np.isnan(values), np.nanmean(values, axis=0), values)
    weights = block.weights_or_ones / block.weights_or_ones.sum()
    centred = np.sqrt(weights)[:, None] * (values - weights @ values)
    left, singular, _ = np.linalg.svd(ratio(centred, np.linalg.norm(centred, axis=0), 0.0), False)
    # A group of m rows gives each a leverage near 1/m. The effective count is Kish's, along the worst row's direction.
    whitened = left[:, singular > 1e-7]
    leverages = (whitened**2).sum(axis=1) / (1 if block.counts is None else block.counts)
    shares = np.bincount(units, (whitened @ whitened[leverages.argmax()]) ** 2)
    return unreliable(min([shares.sum() ** 2 / (shares**2 / resampling.copies).sum(), *sizes]), noun)
