"""From a call to its result: the plain fit if that will do, and else the optimum, with whatever is to be said of it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fairstats.bounds.cod import CoDBound, Determination
from fairstats.bounds.signs import Sign
from fairstats.errors import (
    ConvergenceError,
    InfeasibleError,
    SeparationError,
    TooFewRows,
    advice,
    just_above,
    listing,
    unknown_name,
    warn,
)
from fairstats.formula.applicants import counting_applicants
from fairstats.formula.model_data import TrainingData
from fairstats.formula.syntax.parsing import quote
from fairstats.formula.training.learning import learn_and_sum
from fairstats.model.bounding import check_free_terms, on_share, shortfalls, unbounded_attributes
from fairstats.model.cautions import Caution, ConstantPrediction, Diluted, NoiseAdded, SolversDisagree, UnfairOffset
from fairstats.model.options import ModelCall, ModelOptions, read_call
from fairstats.regression.confidence.optimism import aimed_at_new_rows
from fairstats.regression.confidence.tightening import small_groups, with_confidence
from fairstats.regression.coordinates import Coordinates
from fairstats.regression.defaults import ProbabilityCheck, with_clear_signs
from fairstats.regression.details import AnyRegressionDetails, Refit, RegressionDetails
from fairstats.regression.fit import RegressionFit
from fairstats.regression.large.correction import on_all_rows
from fairstats.regression.model import BoundedEstimate, BoundedRegression
from fairstats.regression.results.classes import ClassResults
from fairstats.regression.results.cox import CoxResults
from fairstats.regression.results.regression import GLMResults, RegressionResults
from fairstats.regression.scoring import cods_with_offset

RESULTS_BY_RESPONSE: dict[str, type[GLMResults]] = {
    "ordered": ClassResults,
    "classes": ClassResults,
    "time": CoxResults,
}
# An interior-point method stops at an error of about 1e-8 in the loss, and so of 1e-4 in the solution.
MOST_DISTANCE = 0.01
# The summary always shows the CoD with the offset. Past the bound by this much, it is also warned of.
OFFSET_MARGIN = 0.05
# So much of the linear predictor's variance may lie where it moves no prediction.
MOST_DILUTION = 0.25
CONFOUNDED = (
    "The absorbed factors determine a sensitive column, so the attributes' coefficients cannot be told apart from "
    "their effects, and mean nothing. The predictions and the CoD are sound."
)


def fit_call(call: ModelCall) -> RegressionResults:
    return fit_within(regression_of(call), call.options.leading.limit, partial(_refit, call.arguments))


def _refit(arguments: Mapping[str, Any], namespace: Mapping[str, Any], changes: Mapping[str, Any]) -> RegressionResults:
    for name in changes:
        if name not in arguments or name == "reserved":
            raise unknown_name("an argument of a regression", name, arguments)
    return fit_call(read_call(namespace, **{**arguments, **changes}))


def regression_of(call: ModelCall) -> BoundedRegression:
    """This reads the rows: for the design's levels and knots, and for its moments."""
    data = learn_and_sum(call.spec, call.source, call.options.missing)
    return regression_for(data, call.options)


def regression_for(data: TrainingData, options: ModelOptions, is_fold: bool = False) -> BoundedRegression:
    """In a fold of a cross-validation, a sensitive column may be constant."""
    if options.free_terms and not is_fold:
        check_free_terms(data.whole_design, options)
    if options.has_decision:
        data = counting_applicants(data, quiet=is_fold)
    coordinates = Coordinates.of(data, options)
    if not is_fold:
        coordinates.data.design.check_attributes_vary(coordinates.moments.sd)
    regression = BoundedRegression.of(coordinates, options)
    return with_clear_signs(regression) if options.keeps_signs else regression


def fit_within(regression: BoundedRegression, limit: float, refit: Refit | None = None) -> RegressionResults:
    """The result at one limit of the leading bound."""
    regression, estimate = Solver(regression, regression.options.method).at(limit)
    with_offset = cods_with_offset(regression, [estimate]) if regression.data.roles.offset is not None else []
    (cautions,) = cautions_for(regression, [estimate], with_offset)
    notes = [*general_notes(regression), *(caution.text for caution in cautions)]
    if regression.options.confidence is not None:
        notes += small_groups(regression, limit)
    for note in notes:
        warn(note)
    fit = _record(regression, estimate, notes, with_offset[0] if with_offset else None)
    return results_for(fit, RegressionDetails(regression, estimate, refit))


def results_for(fit: RegressionFit, details: AnyRegressionDetails) -> RegressionResults:
    """Of the class that suits the family."""
    if fit.family.least_squares:
        return RegressionResults(fit, details)
    return RESULTS_BY_RESPONSE.get(fit.family.response, GLMResults)(fit, details)


class Solved(NamedTuple):
    """An estimate, with the regression that made it. That may be a blind one, or one with further bounds."""

    regression: BoundedRegression
    estimate: BoundedEstimate


@dataclass(frozen=True, eq=False)
class Solver:
    """Fits a model at any limit of its leading bound. Unless it `looks_ahead`, limits are for the training rows."""

    regression: BoundedRegression
    method: str
    looks_ahead: bool = True
    _checks: dict[BoundedRegression, ProbabilityCheck] = field(default_factory=dict)

    def at(self, limit: float) -> Solved:
        regression = self.regression
        estimate = self._plain(limit) if regression.options.prefers_plain else None
        if estimate is not None:
            regression = regression.without_attributes
        else:
            estimate = self._within(regression, limit)

        if bounds_probabilities(regression.options):
            if regression not in self._checks:
                self._checks[regression] = ProbabilityCheck(regression)
            if self._checks[regression].fails(estimate):
                regression = self._checks[regression].stricter
                estimate = self._within(regression, limit)
        return Solved(regression, on_all_rows(regression, estimate, regression.options.method))

    def along(self, limits: Sequence[float], tolerated: tuple[type[Exception], ...]) -> Iterator[Solved | Exception]:
        """What `at` gives for each limit in turn. An error of a `tolerated` kind takes the place of its fit."""
        batch = self._in_one_search(limits)
        for limit in limits:
            try:
                yield batch[limit] if limit in batch else self.at(limit)
            except tolerated as error:
                yield error

    def _in_one_search(self, limits: Sequence[float]) -> dict[float, Solved]:
        """The fits that can share a search for their multipliers: those of least squares under a lone eps.

        A limit that only a constant meets is left out, for `at` to refuse.
        """
        regression = self.regression
        options = regression.options
        is_tightened = self.looks_ahead and options.confidence is not None
        if self.method != "exact" or is_tightened or not (options.family.least_squares and options.has_lone_eps):
            return {}

        batch = {}
        remaining = sorted(limits)
        # Once the plain fit fails a limit, it fails every tighter one.
        while options.prefers_plain and remaining and (plain := self._plain(remaining[-1])) is not None:
            batch[remaining.pop()] = Solved(regression.without_attributes, plain)
        if remaining:
            for limit, estimate in zip(remaining, regression.estimates(remaining), strict=True):
                if not _is_blind_and_constant(regression, estimate):
                    batch[limit] = Solved(regression, estimate)
        return batch

    def _plain(self, limit: float) -> BoundedEstimate | None:
        """The fit of the formula as it was typed, if it meets `eps`."""
        plain = self.regression.without_attributes
        with suppress(SeparationError, ConvergenceError, InfeasibleError, TooFewRows):
            estimate = plain.without_eps(limit, self.method)
            if estimate is None or plain.options.confidence is None or not self.looks_ahead:
                return estimate
            estimate = self._within(plain, limit)
            priced = zip(plain.options.bounds, estimate.standing.prices, strict=True)
            eps_binds = any(prices.any() for bound, prices in priced if isinstance(bound, CoDBound))
            return None if eps_binds else estimate
        return None

    def _within(self, regression: BoundedRegression, limit: float) -> BoundedEstimate:
        options = regression.options
        method = options.method if self.method == "sdp" else self.method
        if self.looks_ahead and options.confidence is not None:
            estimate = with_confidence(regression, limit, method)
        elif self.looks_ahead and options.aims_at_new_rows and options.bounds_decision:
            estimate = aimed_at_new_rows(regression, limit, method)
        else:
            (estimate,) = regression.estimates([limit], method)
        if _is_blind_and_constant(regression, estimate):
            raise _only_a_constant(regression, estimate)
        return estimate


def bounds_probabilities(options: ModelOptions) -> bool:
    """Whether `eps` is to hold for the probabilities too, as it is in a blind model of a yes or no."""
    return options.blind and options.family.response in ("event", "proportion") and options.criterion.form is None


def _is_blind_and_constant(regression: BoundedRegression, estimate: BoundedEstimate) -> bool:
    """Whether the bounds have left a blind model nothing but its intercept."""
    return regression.options.blind and not estimate.is_slack and not estimate.optimum.w.any()


def _only_a_constant(regression: BoundedRegression, estimate: BoundedEstimate) -> InfeasibleError:
    """With few predictors, every combination of them may go with the attributes."""
    eps = regression.total_eps(estimate)
    least = just_above(max(regression.joint.least(regression.summaries[regression.joint]), eps))
    return InfeasibleError(
        f"A blind model can keep its CoD within {eps:.3g} only by giving everyone the same prediction. The "
        f"least eps within reach is {least:g}. ",
        advice("Raise eps, add predictors, or let the model read the attributes with {}.", blind=False),
    )


def _record(
    regression: BoundedRegression, estimate: BoundedEstimate, notes: Sequence[str], cod_with_offset: float | None
) -> RegressionFit:
    options = regression.options
    coordinates = regression.coordinates
    data = regression.data
    optimum = estimate.optimum
    marginal = regression.summaries[regression.marginal]
    w = regression.outputs([estimate])[1:]
    decorrelated = coordinates.basis.expand(coordinates.canonical.to_decorrelated @ w).ravel()
    if data.keeps_unknown:  # the design has no S, so its slopes come from the rows whose attributes are known
        decorrelated = np.r_[marginal.slopes(w).ravel(), decorrelated]
    unbounded_values = None if options.has_lone_eps else estimate.unbounded_values or regression.unbounded_values
    kept_signs = [bound for bound in options.bounds if isinstance(bound, Sign) and bound.by_default]
    return RegressionFit(
        predictor=regression.predictor([estimate]),
        family=regression.likelihood.fitted_family(optimum),
        roles=data.roles,
        counts=data.counts,
        unknown=data.unknown() if data.keeps_unknown else None,
        extent=coordinates.extent,
        kernel=options.kernel,
        ridge=options.ridge,
        confidence=options.confidence,
        seed=options.seed,
        notes=(*data.notes, *notes),
        bounds=estimate.standing.statuses(regression.parts, unbounded_values),
        signs={sign.name: sign.positive for sign in kept_signs},
        decision=estimate.decision,
        references=regression.references,
        certificate=optimum.certificate,
        steps=optimum.steps,
        deviance=optimum.deviance,
        rank=regression.likelihood.rank(optimum),
        cod=estimate.cod,
        marginal_cod=float(regression.marginal.values(marginal, optimum.point, None)[0]),
        cod_with_offset=cod_with_offset,
        correlations=regression.correlations([estimate])[:, 0],
        decorrelated=decorrelated,
    )


def general_notes(regression: BoundedRegression) -> list[str]:
    """What to warn of at any limit."""
    coordinates = regression.coordinates
    design = regression.data.whole_design
    notes = []
    if len(coordinates.aliased) < len(coordinates.basis.aliased) and not coordinates.blind:
        notes.append(CONFOUNDED)
    # Probabilities that add up to 1 determine the last of them.
    expected = [quote(list(groups.columns.values())[-1]) for groups in design.probabilities if not groups.others]
    if aliased := [name for name in coordinates.aliased if name not in expected]:
        notes.append(f"Aliased, being constant or determined by other columns, and left out: {listing(aliased, 12)}.")
    notes += [note for part in regression.parts for note in part.notes]
    if not regression.options.has_lone_eps:
        notes += unbounded_attributes(design, regression.options)
    return list(dict.fromkeys(notes))


def cautions_for(
    regression: BoundedRegression, estimates: Sequence[BoundedEstimate], cods_with_offset: Sequence[float]
) -> list[list[Caution]]:
    """What to warn of at each estimate. There are `cods_with_offset` only if there is an offset."""
    cautions = [_cautions(regression, estimate) for estimate in estimates]
    for position, diluted in dilution(regression, estimates).items():
        cautions[position].append(diluted)
    for position, cod in enumerate(cods_with_offset):
        if cod > regression.total_eps(estimates[position]) + OFFSET_MARGIN:
            cautions[position].append(UnfairOffset(cod))
    return cautions


class CoDStanding(NamedTuple):
    value: float
    limit: float
    binds: bool


def _cods(regression: BoundedRegression, estimate: BoundedEstimate) -> list[CoDStanding]:
    """How the estimate stands to each CoD that is bounded."""
    standing = estimate.standing
    by_part = zip(regression.parts, standing.values, standing.training_limits, standing.prices, strict=True)
    return [
        CoDStanding(values[0], limits[0], prices[0] > 0)
        for part, values, limits, prices in by_part
        if isinstance(part, Determination) and limits[0] < 1
    ]


def _cautions(regression: BoundedRegression, estimate: BoundedEstimate) -> list[Caution]:
    optimum = estimate.optimum
    certificate = optimum.certificate
    case = certificate.case if any(cod.binds for cod in _cods(regression, estimate)) else "slack"
    cautions: list[Caution] = []
    if certificate.program_distance is not None and certificate.program_distance > MOST_DISTANCE:
        cautions.append(SolversDisagree(certificate.program_distance))
    elif case == "degenerate":
        cautions.append(NoiseAdded())
    elif case != "slack" and not optimum.w.any():
        cautions.append(ConstantPrediction())
    cautions += regression.likelihood.cautions(optimum, on_a_cod=case == "active")

    if estimate.decision is not None:
        unbounded = regression.system.decided(regression.likelihood.unbounded.point, regression.decision)
        cautions += on_share(
            estimate.decision, unbounded, regression.data.counts.used, regression.options.bounds_decision
        )
        cautions += shortfalls(regression.parts, estimate.standing.limits, estimate.standing.expected)
    return cautions


def dilution(regression: BoundedRegression, estimates: Sequence[BoundedEstimate]) -> dict[int, Caution]:
    """By position, the estimates that meet a bound on a CoD by sending some rows to extreme scores.

    That gains a model nothing if its probabilities are bounded too.
    """
    bounded = {position: cods for position, estimate in enumerate(estimates) if (cods := _cods(regression, estimate))}
    if not bounded or bounds_probabilities(regression.options):
        return {}
    live_shares = regression.likelihood.live_shares([estimates[position].optimum for position in bounded])
    cautions: dict[int, Caution] = {}
    for (position, cods), live in zip(bounded.items(), live_shares, strict=True):
        is_harmless = not any(cod.binds or cod.value > cod.limit * live for cod in cods)
        if 1 - live > MOST_DILUTION and not is_harmless:
            cautions[position] = Diluted(1 - live)
    return cautions
