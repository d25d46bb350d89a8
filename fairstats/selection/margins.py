"""Limits for the training rows that keep several bounds at once in the population, with some confidence.

A fit looks better on its own rows than it is. Each resample's fit shows by how much: it is judged on the resample, and
on the sample, which stands for the population. The limits are tightened by a quantile of that optimism.
"""

import numpy as np

from fairstats.core.arrays import Array
from fairstats.errors import InfeasibleError, TooFewRows
from fairstats.estimators.bootstrap import Resampling
from fairstats.estimators.bounded import Bounded
from fairstats.estimators.descent import split
from fairstats.estimators.fits import BoundedEstimate
from fairstats.estimators.one_step import resampled_fits

# The optimism depends on the fit, and so on the limits that it sets. A second round allows for that.
ROUNDS = 2
# An inequality with this many standard deviations to spare is in no danger.
SAFE = 3.5


def tightened(estimator: Bounded, limit: float, method: str) -> BoundedEstimate:
    asked, resampling, confidence = estimator.asked(limit), Resampling.of(estimator), estimator.options.confidence
    assert confidence is not None
    too_few = (
        f"The sample is too small to promise these bounds with {100 * confidence:g}% confidence: "
        f"with {resampling.count:,} {resampling.noun}, "
    )
    estimate = estimator.solve(asked, asked, method)
    for _ in range(ROUNDS):
        optimism = _optimism(estimator, estimate, resampling, confidence)
        if optimism is None:
            raise TooFewRows(
                too_few, "too many resamples have no fit. Loosen a limit, merge small groups, or get more rows."
            )
        margins = _margins(optimism, _badness(estimator, asked) - _badness(estimator, estimate.values), confidence)
        held = []
        for part, limits, margin in zip(estimator.parts, asked, split(margins, list(map(len, asked))), strict=True):
            if not part.held_out or (part.power < 1 and limits[0] == 1):
                held.append(limits)
                continue
            found = limits + margin if part.bound.lower else limits**part.power - margin
            if (found < part.bound.span[0]).any() or (found > part.bound.span[1]).any():
                needed = margin.max() ** (1 / part.power)
                raise TooFewRows(
                    too_few,
                    f"chance alone can move the {part.bound.title} by {needed:.2g}, and the limit of "
                    f"{limits[0]:g} has no room for that. Loosen it, lower the confidence, merge small groups, or get "
                    "more rows.",
                )
            held.append(found ** (1 / part.power))
        was_slack = estimate.solution.certificate.case == "slack"
        try:
            estimate = estimator.solve(asked, held, method)
        except InfeasibleError as error:
            raise TooFewRows(too_few, f"the training rows need tighter limits. {error}") from None
        if was_slack and estimate.solution.certificate.case == "slack":
            break
    return estimate


def _badness(estimator: Bounded, values: list[Array]) -> Array:
    """Of every inequality, on a scale where more is worse, and the sampling error is steady."""
    pairs = zip(estimator.parts, values, strict=True)
    return np.concatenate([-its if part.bound.lower else its**part.power for part, its in pairs])


def _optimism(estimator: Bounded, estimate: BoundedEstimate, resampling: Resampling, confidence: float) -> Array | None:
    """(resamples, inequalities), or None if over a tenth of the resamples give nothing."""
    found, many = [], resampling.enough(confidence)
    for system, point in resampled_fits(estimator, estimate, resampling.draws(many, estimator.options.seed)):
        decision = system.decided(point, estimator.decision)
        own, population = (_badness(estimator, each.values(point, decision)) for each in (system, estimator.system))
        with np.errstate(invalid="ignore"):
            found.append(population - own)
    found = [each for each in found if np.isfinite(each).all()]
    return np.array(found) if len(found) >= 0.9 * many else None


def _margins(optimism: Array, spare: Array, confidence: float) -> Array:
    """Each is the mean plus one multiple of the standard deviation, chosen so that all hold together often enough."""
    mean, sd = optimism.mean(axis=0), optimism.std(axis=0, ddof=1)
    near = (spare < mean + SAFE * sd) & (sd > 0)
    near = near if near.any() else sd > 0
    if not near.any():
        return np.zeros(len(mean))
    worst = ((optimism[:, near] - mean[near]) / sd[near]).max(axis=1)
    return np.maximum(mean + np.quantile(worst, confidence, method="weibull") * sd, 0.0)
