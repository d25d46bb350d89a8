"""From a study and a bound to the result that users hold."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairstats.core.arrays import Array, ratio
from fairstats.core.irls import Estimate
from fairstats.design.rows import Rows
from fairstats.errors import ConvergenceError, SeparationError, warn
from fairstats.models import likelihood, uncertainty
from fairstats.models.confidence import doubt, training_bound
from fairstats.models.study import Study
from fairstats.results.records import Baseline, Inference, Regression
from fairstats.results.regression import RegressionResults, results_for

MAX_DILUTION = 0.25


def default_bounds(study: Study, points: int) -> list[float]:
    """From 0 to the unconstrained fit's CoD, evenly spaced in the square root as correlations and gaps are."""
    try:
        top = study.estimates([1.0])[0].solution.cod
    except (SeparationError, ConvergenceError):
        top = study.geometry.problem.plain_cod
    return np.unique(np.linspace(0, 1, points) ** 2 * min(top * (1 + 1e-9), 1.0)).tolist()


@dataclass(frozen=True, eq=False)
class Details:
    study: Study
    estimate: Estimate

    @property
    def rows(self) -> Rows:
        return self.study.rows

    @cached_property
    def inference(self) -> Inference:
        return uncertainty.inference(self.study, self.estimate)

    @property
    def baselines(self) -> tuple[Baseline, ...]:
        return self._verified.baselines

    @property
    def null_deviance(self) -> float:
        return self._verified.null_deviance

    @property
    def _verified(self) -> Study:
        """A GLM's details read the rows again, unless all are known already."""
        if self.study.settings.family and not {"baselines", "null_deviance"} <= vars(self.study).keys():
            self.rows.source.verify()
        return self.study

    @cached_property
    def llf(self) -> float:
        family = self.study.settings.family
        if family is None:
            return np.nan
        return self.study.moments.count * (likelihood.saturated(self.rows, family) - self.estimate.deviance / 2)

    @cached_property
    def frontier(self) -> Array:
        study, points = self._verified, [self.estimate]
        for bound in default_bounds(study, 7 if study.settings.family else 21):
            try:
                points += study.estimates([bound])
            except (SeparationError, ConvergenceError):
                break
        return np.array(sorted((each.solution.cod, each.deviance) for each in points))


def caveat(estimate: Estimate) -> str | None:
    solution = estimate.solution
    if solution.certificate.case == "degenerate":
        return (
            "The predictors say nothing about the response beyond the sensitive attributes, so the optimum adds noise "
            "from them to dilute the unfair part. Consider eps=0, or other predictors."
        )
    if solution.certificate.case != "slack" and not solution.w.any():
        return (
            "No useful combination of the predictors meets the bound, "
            "so the prediction is constant. Raise eps or add predictors."
        )
    return None


def fit(study: Study, eps: float) -> RegressionResults:
    bound, rows = training_bound(study, eps), study.rows
    estimate = study.estimates([bound], study.settings.method)[0]
    geometry, solution = study.geometry, estimate.solution
    notes = [*study.notes(), *filter(None, [caveat(estimate), doubt(study, eps)])]
    linear, family = study.linear_map([estimate]), study.settings.family
    if (
        family
        and solution.certificate.case == "active"
        and (share := likelihood.dilution(rows, linear, family)) > MAX_DILUTION
    ):
        notes.append(
            f"{share:.0%} of the linear predictor's variance comes from rows whose predictions "
            "are already extreme. That "
            "dilutes the CoD without making predictions fairer. "
            "Raise the ridge or merge rare levels, and check the audit."
        )
    for note in notes:
        warn(note)
    prediction = geometry.fitted @ solution.w
    explained = prediction[: geometry.n_sensitive]
    record = Regression(
        study.settings, rows.census, rows.reader.roles, linear, eps, bound, solution.certificate,
        cod=solution.cod,
        marginal_cod=float(ratio(explained @ explained, prediction @ prediction, 0.0)),
        correlations=study.correlations(study.coefficients([estimate]))[:, 0],
        decorrelated=study.basis.expand(geometry.to_decorrelated @ solution.w),
        aliased=study.basis.aliased,
        deviance=estimate.deviance,
        spread=float(np.linalg.norm(prediction)),
        rank=len(solution.w) + 1,
        steps=estimate.steps,
        notes=(*rows.notes, *notes),
    )  # fmt: skip
    return results_for(record, Details(study, estimate))
