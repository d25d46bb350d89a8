"""A regression is a likelihood and a list of bounds. The first bound leads: a path or a search varies its limit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from fairstats.bounds.base import Context, Inequalities, Smooth, Standing, Summaries, System
from fairstats.bounds.cod import CoDBound, Determination, OnAttributes, SubsetMoments, is_joint_cod
from fairstats.bounds.criteria.individual import Individual
from fairstats.bounds.criteria.parity import Parity
from fairstats.bounds.decisions import Decision
from fairstats.bounds.probabilities import ProbabilityCoDBound, SmoothCoD
from fairstats.bounds.rates import RateContrasts
from fairstats.bounds.rows import AllRows, Rows, RowStream
from fairstats.bounds.signs import Signs
from fairstats.core.arrays import Array
from fairstats.data.columns import Label
from fairstats.data.roles import Roles
from fairstats.errors import InfeasibleError, InputError
from fairstats.formula.applicants import applicants_of
from fairstats.formula.model_data import Block, ModelData, TrainingData
from fairstats.model.bounding import USEFUL, check_threshold, decision_for, references, unmet
from fairstats.model.options import ModelOptions
from fairstats.predictors.linear import LinearPredictor
from fairstats.regression.coordinates import Coordinates
from fairstats.regression.descent import LossExpansion, SmoothProblem
from fairstats.regression.large.sample import can_be_held, held, sample_of
from fairstats.regression.likelihoods.base import Likelihood
from fairstats.regression.likelihoods.cox import ProportionalHazards
from fairstats.regression.likelihoods.glm import GLM
from fairstats.regression.likelihoods.least_squares import LeastSquares
from fairstats.regression.likelihoods.multinomial import MultinomialGLM
from fairstats.regression.likelihoods.nuisance import NuisanceGLM
from fairstats.regression.reading import RowReader
from fairstats.solvers.irls import penalised_deviance
from fairstats.solvers.quadratic import Estimate

LIKELIHOODS: dict[str, type[Likelihood]] = {
    "least_squares": LeastSquares,
    "glm": GLM,
    "nuisance": NuisanceGLM,
    "multinomial": MultinomialGLM,
    "cox": ProportionalHazards,
}
# How many times the search for the nearest limits that can be met halves its range.
BISECTIONS = 6

# An array for each bound, with an entry for each of its inequalities.
Limits = Sequence[Array]


@dataclass(frozen=True, eq=False, kw_only=True)
class BoundedEstimate:
    """The `optimum` under some limits, and its `standing` to them.

    Attributes
    ----------
    cod : the criterion's value on all attributes together, whether or not that is bounded
    decision : with the cutoff that the training rows give it
    multipliers : of the smooth inequalities alone, in half the loss
    unbounded_values : if the regression's own are of a sample, those of all rows
    """

    optimum: Estimate
    standing: Standing
    cod: float
    decision: Decision | None
    multipliers: Array
    unbounded_values: list[Array] | None = None

    @property
    def is_slack(self) -> bool:
        """Whether no bound changed it."""
        return self.optimum.certificate.case == "slack"


@dataclass(frozen=True, eq=False)
class BoundedRegression:
    likelihood: Likelihood
    options: ModelOptions

    @classmethod
    def of(cls, coordinates: Coordinates, options: ModelOptions) -> BoundedRegression:
        if (labels := coordinates.data.design.outcome.levels) is not None:
            options = replace(options, family=options.family.with_labels(labels))
        return cls(LIKELIHOODS[options.family.likelihood](coordinates, options.family), options)

    @property
    def coordinates(self) -> Coordinates:
        return self.likelihood.coordinates

    @property
    def data(self) -> TrainingData:
        return self.coordinates.data

    @cached_property
    def applicants(self) -> ModelData:
        """The training rows, with any that count in its decision but have no outcome."""
        applicants = applicants_of(self.data)
        if self.options.has_decision and not applicants.source.in_memory and can_be_held(self.data):
            return held(applicants)
        return applicants

    def variant(self, only: Array | None = None, **changes: Any) -> BoundedRegression:
        """Other options on the same moments. `only` is as in `Coordinates`."""
        options = replace(self.options, **changes)
        coordinates = replace(self.coordinates, ridge=options.ridge, blind=options.blind, only=only)
        return BoundedRegression(replace(self.likelihood, coordinates=coordinates), options)

    def plain(self, ridge: float) -> BoundedRegression:
        """The regression on the predictors alone, which knows nothing of S. Only its fit without bounds is of use."""
        design = self.data.design
        predictors = design.sensitive.width + np.arange(design.predictors.width)
        return self.variant(only=predictors, blind=True, ridge=ridge)

    @cached_property
    def without_attributes(self) -> BoundedRegression:
        """The same model, blind. Where its bounds do not bind, it is the formula as it was typed."""
        if not isinstance(self.options.criterion, Individual):
            return self.variant(blind=True, prefers_plain=False)
        # That criterion is a share of the unbounded fit's figure. It must stay a share of this one's.
        yardstick = replace(self.unbounded_predictor, offsets=Roles())
        criterion = Individual(partial(yardstick.predict, strict=False, quiet=True))
        bounds = [
            replace(bound, criterion=criterion) if isinstance(bound, CoDBound) else bound
            for bound in self.options.bounds
        ]
        return self.variant(blind=True, prefers_plain=False, criterion=criterion, bounds=tuple(bounds))

    # The bounds, as inequalities on the training rows.

    @cached_property
    def decision(self) -> Decision | None:
        """Before any model has fixed its cutoff."""
        return decision_for(self.data.whole_design, self.options) if self.options.has_decision else None

    @cached_property
    def references(self) -> dict[str, Label]:
        return references(self.data.whole_design, self.options) if self.options.reference else {}

    @cached_property
    def joint(self) -> OnAttributes:
        """The criterion on all of the attributes together. Every fit reports it."""
        return CoDBound(1.0, self.options.criterion).on(self.data.whole_design, self.coordinates.mixing)

    @cached_property
    def marginal(self) -> OnAttributes:
        """The plain CoD on them, whatever the criterion and the legitimate factors."""
        if isinstance(self.options.criterion, Parity) and not self.options.has_legitimate:
            return self.joint
        return CoDBound(1.0, Parity(), adjusted=False).on(self.data.whole_design, self.coordinates.mixing)

    @cached_property
    def parts(self) -> list[Inequalities]:
        """Each bound's inequalities."""
        bounds = self.options.bounds
        parts = [self.joint if is_joint_cod(bound) else bound.inequalities(self._context) for bound in bounds]
        if any(isinstance(bound, ProbabilityCoDBound) for bound in bounds):
            return [SmoothCoD.of_linear(part) if isinstance(part, Determination) else part for part in parts]
        return parts

    @cached_property
    def _context(self) -> Context:
        design = self.data.whole_design
        coordinates = self.coordinates
        names = [] if coordinates.has_kernel else self.data.design.names[coordinates.read]
        by_name = zip(names, coordinates.to_coefficients[coordinates.read], strict=False)
        unreported = design.unreported
        return Context(
            design=design,
            family=self.options.family,
            decision=self.decision,
            reference=self.references,
            over=self.over_applicants,
            coefficients={name: row for name, row in by_name if name not in unreported},
            mixing=coordinates.mixing,
        )

    @cached_property
    def reader(self) -> RowReader:
        unbounded = np.empty(0) if self.options.has_lone_eps else self.likelihood.unbounded.point
        return RowReader.of(self.coordinates, unbounded)

    @cached_property
    def rows(self) -> Rows | None:
        """All of the applicants, if a bound or a decision will look at them many times."""
        options = self.options
        if options.has_lone_eps:
            return None
        reads_often = options.has_decision or any(isinstance(bound, ProbabilityCoDBound) for bound in options.bounds)
        if options.needs_rows or options.confidence or (reads_often and self.applicants.source.in_memory):
            return self.reader(self.applicants.gather(options.needs_rows or "confidence="))
        return None

    @cached_property
    def sample(self) -> Block | None:
        """Some of the applicants, if the model decides and they are too many to hold."""
        if not self.options.has_decision or self.rows is not None:
            return None
        groups = [part.groups for part in self.parts if isinstance(part, RateContrasts)]
        if groups and any(isinstance(part, Smooth) and not part.counted for part in self.parts):
            raise InputError(
                "This model must hold eps for its probabilities too. Beside a bound on decisions, that needs all rows "
                "at once. Leave out eps, or load the rows, or a sample of them, into a pandas frame."
            )
        return sample_of(self.applicants, self.coordinates, self.reader, groups)

    @cached_property
    def deciding_rows(self) -> Rows | None:
        """Those on which a search counts the decisions."""
        return self.rows if self.sample is None else self.reader(self.sample)

    def over(self, summarise: Any) -> Any:
        """A summary of the rows, from memory if they are held, and else added up over one pass."""
        return self.reader.over(self.data, summarise) if self.rows is None else summarise(self.rows.with_outcome)

    def over_applicants(self, summarise: Any) -> Any:
        """The same, with the rows that have no outcome."""
        return self.reader.over(self.applicants, summarise) if self.rows is None else summarise(self.rows)

    @cached_property
    def summaries(self) -> dict[Inequalities, Any]:
        """What each of the parts, `joint` and `marginal` needs of the rows, which are read if the moments lack it."""
        summaries: dict[Inequalities, Any] = {}
        for part in dict.fromkeys([self.marginal, self.joint, *self.parts]):
            if isinstance(part, Smooth):
                rows = self.deciding_rows if part.counted else self.rows
                summaries[part] = RowStream(self.over) if rows is None else part.covered(rows)
            else:
                summaries[part] = part.summarise_moments(self.coordinates)
        if lacking := [part for part, summary in summaries.items() if summary is None]:
            summaries |= zip(lacking, self.over_applicants(partial(Summaries.of, lacking)).items, strict=True)
        return summaries

    @cached_property
    def system(self) -> System:
        return System(self.parts, [self.summaries[part] for part in self.parts], self.deciding_rows)

    def limits(self, leading: float) -> list[Array]:
        """Every inequality's limit, when the leading bound has this one."""
        limits = [leading]
        for bound in self.options.bounds[1:]:
            limits.append(bound.limit if bound.follows is None else max(limits[bound.follows], bound.span[0]))
        return [np.full(len(part), float(limit)) for part, limit in zip(self.parts, limits, strict=True)]

    @cached_property
    def unbounded_values(self) -> list[Array]:
        """Those of the fit without bounds."""
        point = self.likelihood.unbounded.point
        decision = self.system.decided(point, self.decision)
        if decision is not None:
            check_threshold(decision, self.options)
        return self.system.values(point, decision)

    # Solving.

    def estimates(self, leading_limits: Sequence[float], method: str = "exact") -> list[BoundedEstimate]:
        """The optimum at each of some limits of the leading bound, which are for the training rows."""
        every = [self.limits(limit) for limit in leading_limits]
        return self.solve_each(every, every, method)

    def solve(self, limits: Limits, training_limits: Limits, method: str) -> BoundedEstimate:
        """The fit whose training rows are within the `training_limits`. It records the `limits` as those asked for."""
        return self.solve_each([limits], [training_limits], method)[0]

    def solve_each(
        self, limits: Sequence[Limits], training_limits: Sequence[Limits], method: str
    ) -> list[BoundedEstimate]:
        """Komiyama et al.'s problem always has an answer, even if that is a constant. Any other must be useful."""
        pairs = list(zip(limits, training_limits, strict=True))
        if self.options.has_lone_eps:
            optima = self.likelihood.maximise(list(map(self.system.restrictions, training_limits)), method)
            return [self._standing(optimum, *pair) for optimum, pair in zip(optima, pairs, strict=True)]
        estimates = []
        for pair in pairs:
            if (estimate := self.useful(*pair, method)) is None:
                raise self._infeasible(*pair)
            estimates.append(estimate)
        return estimates

    def useful(self, limits: Limits, training_limits: Limits, method: str) -> BoundedEstimate | None:
        """As `solve`, but None if only a constant was found to meet the limits."""
        optimum = self._under_exact_bounds(training_limits, method)
        if self._is_nearly_constant(optimum):
            return None
        problem = self.smooth_problem(self.system, training_limits)
        if (problem.slack(optimum.point) < 0).any():
            return self.searched(problem, optimum, limits, method)
        return self._if_useful(self._standing(optimum, limits, training_limits))

    def searched(self, problem: SmoothProblem, start: Estimate, limits: Limits, method: str) -> BoundedEstimate | None:
        """Where a search from the `start` ends, if that is a useful model within the problem's limits."""
        reached = problem.solve(start, self._gain)
        if reached is None:
            return None
        optimum = problem.estimate(reached, method)
        return self._if_useful(self._standing(optimum, limits, problem.limits, reached.prices, reached.multipliers))

    def _if_useful(self, estimate: BoundedEstimate) -> BoundedEstimate | None:
        optimum = estimate.optimum
        decides_nothing = self.options.bounds_decision and estimate.decision and estimate.decision.selected in (0, 1)
        if decides_nothing or self._is_nearly_constant(optimum):
            return None
        # With several bounds, the certificate has the largest of their prices.
        largest = float(np.concatenate(estimate.standing.prices).max())
        return replace(estimate, optimum=replace(optimum, certificate=replace(optimum.certificate, multiplier=largest)))

    def without_eps(self, limit: float, method: str) -> BoundedEstimate | None:
        """The fit under the other bounds alone, if it is within every `eps` all the same."""
        limits = self.limits(limit)
        cods = [position for position, bound in enumerate(self.options.bounds) if isinstance(bound, CoDBound)]
        lifted = [np.ones(1) if position in cods else own for position, own in enumerate(limits)]
        if self.options.has_lone_eps:
            estimate: BoundedEstimate | None = self._standing(self._unbounded(method), limits, lifted)
        else:
            estimate = self.useful(limits, lifted, method)
        if estimate is None or any(estimate.standing.values[position][0] > limits[position][0] for position in cods):
            return None
        return replace(estimate, standing=replace(estimate.standing, training_limits=limits))

    def refitted(self, estimate: BoundedEstimate, weights: Array) -> tuple[System, Array] | None:
        """The smooth bounds under other weights, and the point that the whole search then ends at, if it finds one."""
        assert self.deciding_rows is not None
        limits = estimate.standing.training_limits
        rows = self.deciding_rows.reweighted(weights, self.deciding_rows.unbounded)
        summaries = [part.covered(rows) if isinstance(part, Smooth) else self.summaries[part] for part in self.parts]
        system = System(self.parts, summaries, rows)
        reached = self.smooth_problem(system, limits).solve(self._under_exact_bounds(limits, "exact"), self._gain)
        return None if reached is None else (system, reached.point)

    def smooth_problem(self, system: System, limits: Limits) -> SmoothProblem:
        likelihood = self.likelihood
        rows: AllRows = RowStream(self.over)
        expansion = None
        if self.rows is not None and system.rows is not None:
            rows = system.rows.with_outcome
        elif self.options.bounds_decision:
            expansion = LossExpansion.about(likelihood, likelihood.unbounded)
        return SmoothProblem(
            likelihood=likelihood, system=system, limits=limits, decision=self.decision, rows=rows, expansion=expansion
        )

    def _unbounded(self, method: str) -> Estimate:
        """As the optimum under exact bounds that it meets."""
        unbounded = self.likelihood.unbounded
        prices = np.zeros(sum(map(len, self.system.exact.values())))
        return replace(unbounded, certificate=replace(unbounded.certificate, method=method), prices=prices)

    def _under_exact_bounds(self, limits: Limits, method: str) -> Estimate:
        """The optimum under the bounds that are linear or quadratic."""
        values = self.unbounded_values
        restrictions = self.system.restrictions(limits)
        if all(part.within(values[position], limits[position]) for position, part in self.system.exact.items()):
            return self._unbounded(method)
        return self.likelihood.maximise([restrictions], method)[0]

    def _standing(
        self,
        optimum: Estimate,
        limits: Limits,
        training_limits: Limits,
        prices: Limits | None = None,
        multipliers: Array | None = None,
    ) -> BoundedEstimate:
        """Without `prices` and `multipliers`, no smooth bound has had a say in the optimum."""
        system = self.system
        point = optimum.point
        decision = system.decided(point, self.decision)
        values = system.values(point, decision)
        if self.parts[0] is self.joint:
            cod = values[0][0]
        else:
            cod = self.joint.values(self.summaries[self.joint], point, None)[0]
        standing = Standing(
            limits=limits,
            training_limits=training_limits,
            values=values,
            prices=prices or system.by_part(optimum.prices, list(system.exact)),
            expected=[None] * len(values),
        )
        if multipliers is None:
            multipliers = np.zeros(sum(map(len, system.smooth.values())))
        return BoundedEstimate(
            optimum=optimum, standing=standing, cod=float(cod), decision=decision, multipliers=multipliers
        )

    def _infeasible(self, limits: Limits, training_limits: Limits) -> InfeasibleError:
        """It gives the nearest values that a useful model has, by bisection from those of the fit without bounds."""
        loosest = [
            (np.fmin if part.bound.lower else np.fmax)(own, part.worst(values)) if part.held_out else own
            for part, own, values in zip(self.parts, training_limits, self.unbounded_values, strict=True)
        ]
        best = self.useful(limits, loosest, "exact")
        low = 0.0
        high = 1.0
        for _ in range(BISECTIONS if best else 0):
            share = (low + high) / 2
            between = [
                ((1 - share) * tight**part.power + share * loose**part.power) ** (1 / part.power)
                for part, tight, loose in zip(self.parts, training_limits, loosest, strict=True)
            ]
            if (estimate := self.useful(limits, between, "exact")) is None:
                low = share
            else:
                best = estimate
                high = share
        reached = best.standing.values if best else None
        return InfeasibleError(unmet(self.parts, training_limits, reached, self.unbounded_values))

    @cached_property
    def null_deviance(self) -> float:
        """That of the intercept and any offset."""
        self.likelihood.verify()
        if (known := self.likelihood.constant_deviance) is not None:
            return known
        return self.variant(only=np.arange(0), blind=True).likelihood.unbounded.deviance

    @cached_property
    def _deviance_to_beat(self) -> float:
        """A bound that covers an offset may rightly leave a model worse than the offset alone."""
        roles = self.data.roles
        if roles.offset is None or self.rows is None or not self.system.smooth:
            return self.null_deviance
        rows = self.rows.with_outcome
        log_exposure = np.asarray(roles.offset_of(rows.chunk)) - rows.offset
        _, without_offset = self.options.family.constant(rows.y, log_exposure, rows.weights)
        return max(without_offset, self.null_deviance)

    @property
    def _gain(self) -> float:
        """By how much the fit without bounds beats that."""
        return self._deviance_to_beat - penalised_deviance(self.likelihood.unbounded, self.likelihood.penalty)

    def _is_nearly_constant(self, optimum: Estimate) -> bool:
        return self._deviance_to_beat - penalised_deviance(optimum, self.likelihood.penalty) <= USEFUL * self._gain

    # What follows from an estimate.

    def total_eps(self, estimate: BoundedEstimate) -> float:
        """The sum of the limits on CoDs that the training rows were held to, or 1 if there are none."""
        limits = zip(self.options.bounds, estimate.standing.training_limits, strict=True)
        on_cods = [float(own[0]) for bound, own in limits if isinstance(bound, CoDBound)]
        return min(sum(on_cods), 1.0) if on_cods else 1.0

    def held_at_zero(self, estimate: BoundedEstimate) -> list[str]:
        """The coefficients that their signs hold there."""
        names = []
        for part, values in zip(self.parts, estimate.standing.values, strict=True):
            if isinstance(part, Signs):
                names += [str(part.comparisons[position].attribute) for position in np.flatnonzero(values == 0)]
        return [name for name in names if name not in self.coordinates.aliased]

    def outputs(self, estimates: Sequence[BoundedEstimate]) -> Array:
        """(1 + k, outputs): the point of each estimate, or of each of its classes."""
        return np.hstack([self.likelihood.outputs(estimate.optimum) for estimate in estimates])

    def coefficients(self, estimates: Sequence[BoundedEstimate]) -> Array:
        """(S and X columns, outputs). One that its sign holds at zero is exactly that."""
        coefficients = self.coordinates.to_coefficients @ self.outputs(estimates)[1:]
        for column, estimate in enumerate(estimates):
            for name in self.held_at_zero(estimate):
                coefficients[self.data.design.names.index(name), column] = 0.0
        return coefficients

    def predictor(self, estimates: Sequence[BoundedEstimate]) -> LinearPredictor:
        """With an output for each estimate, or for each of its classes."""
        optima = [estimate.optimum for estimate in estimates]
        return self._predictor(optima, self.outputs(estimates)[0], self.coefficients(estimates))

    @property
    def unbounded_predictor(self) -> LinearPredictor:
        points = self.likelihood.outputs(self.likelihood.unbounded)
        return self._predictor([self.likelihood.unbounded], points[0], self.coordinates.to_coefficients @ points[1:])

    def _predictor(self, optima: Sequence[Estimate], intercepts: Array, coefficients: Array) -> LinearPredictor:
        has_shapes = isinstance(self.likelihood, NuisanceGLM)
        families = tuple(map(self.likelihood.fitted_family, optima)) if has_shapes else ()
        return self.coordinates.predictor(intercepts, coefficients, families)

    def correlations(self, estimates: Sequence[BoundedEstimate]) -> Array:
        """(linear S columns, estimates)."""
        if not self.data.keeps_unknown:
            return self.strongest(self.coordinates.correlations(self.coefficients(estimates)))
        known: SubsetMoments = self.summaries[self.marginal]
        return self.strongest(known.correlations(len(self.data.whole_design.sensitive.names), self.outputs(estimates)))

    def strongest(self, correlations: Array) -> Array:
        """From a column for each output to one for each model. Of several classes' correlations, it is the largest."""
        by_model = correlations.reshape(len(correlations), -1, self.options.family.outputs)
        return np.take_along_axis(by_model, np.abs(by_model).argmax(axis=2)[..., None], 2)[..., 0]
