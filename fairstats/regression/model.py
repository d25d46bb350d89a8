"""Least squares or a GLM under any mix of bounds. The first bound leads: a path or a search varies its limit."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from fairstats.bounds.base import Bound, Context, Inequalities, Smooth, Summaries, System
from fairstats.bounds.cod import CoDBound, Determination, SubsetMoments
from fairstats.bounds.criteria.individual import Individual
from fairstats.bounds.decisions import Decision
from fairstats.bounds.probabilities import ProbabilityCoDBound, SmoothCoD
from fairstats.bounds.rows import Rows, RowStream
from fairstats.bounds.signs import Sign, Signs
from fairstats.core.arrays import Array, split
from fairstats.data.roles import Roles
from fairstats.data.sources import merge_all
from fairstats.errors import InfeasibleError, SolverError
from fairstats.families.base import Family
from fairstats.formula.model_data import Block, TrainingData
from fairstats.model.bounding import (
    USEFUL,
    check_threshold,
    decision_for,
    on_share,
    records,
    references,
    shortfalls,
    unbounded_attributes,
    unmet,
)
from fairstats.model.fit import Baseline
from fairstats.model.options import ModelOptions
from fairstats.predictors.base import Predictor
from fairstats.regression.coordinates import LinearEstimator, Reweighting, RowDerivatives, point_of
from fairstats.regression.descent import SmoothProblem, SQPResult
from fairstats.regression.fit import BoundedEstimate, RegressionFit
from fairstats.regression.likelihoods.cox import ProportionalHazards
from fairstats.regression.likelihoods.glm import GLM, CanonicalRows
from fairstats.regression.likelihoods.least_squares import LeastSquares
from fairstats.regression.likelihoods.multinomial import Classes
from fairstats.regression.likelihoods.nuisance import NuisanceGLM, profiled_at
from fairstats.solvers import cones, irls
from fairstats.solvers.certificate import Certificate
from fairstats.solvers.quadratic import Estimate, Problem, Solution


def plain_kind(options: ModelOptions) -> type[LinearEstimator]:
    family = options.family
    if family.simple:
        return LeastSquares if family.least_squares else GLM
    return Classes if family.outputs > 1 else NuisanceGLM if len(family.shape) else ProportionalHazards


def rows_of(block: Block, canonical: Callable[[Block], CanonicalRows], offset: Any, plain: Array) -> Rows:
    chunk, found = block.chunk.take(block.rows), canonical(block)
    shift = Roles(offset=offset).offset_of(chunk)
    return Rows(
        chunk=chunk, z=found.z, y=found.y, offset=0.0 if shift is None else shift, weights=block.weights,
        counts=block.counts, plain=plain,
    )  # fmt: skip


def over_blocks(data: TrainingData, read: Callable[[Block], Rows], summarise: Callable[[Rows], Any]) -> Any:
    """One pass over the rows, which adds up a summary of each block."""
    return data.reduce(lambda blocks: merge_all(operator.add, (summarise(read(block)) for block in blocks)))


def _loss_sums(family: Family, exposure: Roles, point: Array, rows: Rows) -> Array:
    """The rows' weight, their deviance, and the gradient of their log-likelihood."""
    linear = rows.linear(point)
    if exposure.names:
        linear = linear + rows.once("log exposure", partial(exposure.offset_of, rows.chunk))
    with np.errstate(over="ignore", invalid="ignore"):  # a step that overflows is rejected by its loss
        deviances, slopes = family.deviance(rows.y, linear), family.derivatives(rows.y, linear)[0]
        if rows.weights is None:
            return np.r_[len(rows), deviances.sum(), slopes @ rows.z]
        return np.r_[rows.weights.sum(), deviances @ rows.weights, (slopes * rows.weights) @ rows.z]


class Bounded(LinearEstimator):
    @cached_property
    def plain(self) -> LinearEstimator:
        """The same model, for what does not depend on the bounds."""
        return plain_kind(self.options)(
            self.data, self.options, self.moments, self.root, known_unbounded=self.known_unbounded
        )

    @cached_property
    def unbounded(self) -> Estimate:
        return self.plain.unbounded

    def with_bounds(self, bounds: Sequence[Bound]) -> Bounded:
        return replace(self, options=replace(self.options, bounds=tuple(bounds)), known_unbounded=self.unbounded)

    @cached_property
    def without_attributes(self) -> Bounded:
        if not isinstance(self.options.constraint, Individual):
            return self.variant(blind=True, prefers_plain=False)
        # That criterion is a share of the unbounded fit's figure. It must stay a share of this one's.
        criterion = Individual(
            partial(replace(self.unbounded_predictor, offsets=Roles()).predict, strict=False, quiet=True)
        )
        bounds = [
            replace(bound, constraint=criterion) if isinstance(bound, CoDBound) else bound
            for bound in self.options.bounds
        ]
        return self.variant(blind=True, prefers_plain=False, constraint=criterion, bounds=tuple(bounds))

    def unaided(self, limit: float, method: str) -> Estimate | None:
        asked = self.asked(limit)
        shares = [position for position, part in enumerate(self.parts) if isinstance(part.bound, CoDBound)]
        lifted = [np.ones(1) if position in shares else limits for position, limits in enumerate(asked)]
        estimate = self.useful(asked, lifted, method)
        if estimate is None or any(estimate.values[position][0] > asked[position][0] for position in shares):
            return None
        eps = min(sum(asked[position][0] for position in shares), 1.0)
        return replace(estimate, held=asked, solution=replace(estimate.solution, eps=eps))

    @property
    def unbounded_predictor(self) -> Predictor:
        return self.plain.predictor([self.unbounded])

    @cached_property
    def decision(self) -> Decision | None:
        return decision_for(self.data.whole_design, self.options)

    def reader(self, centre: Array | None = None) -> Callable[[Block], Rows]:
        """A task for a worker, for blocks that have had this `centre` taken off."""
        left = self.moments.mean[:-1] - (0.0 if centre is None else centre[:-1])
        canonical = partial(CanonicalRows.of, centre=left, to_coefficients=self.to_coefficients)
        return partial(rows_of, canonical=canonical, offset=self.data.roles.offset, plain=point_of(self.unbounded))

    @cached_property
    def rows(self) -> Rows | None:
        """All of them, if anything needs that."""
        options = self.options
        read_often = self.decision or any(isinstance(bound, ProbabilityCoDBound) for bound in options.bounds)
        held = options.needs_rows or options.confidence or (read_often and self.data.source.in_memory)
        return self.reader()(self.data.gather(options.needs_rows or "confidence=")) if held else None

    def _over(self, summarise: Callable[[Rows], Any]) -> Any:
        return over_blocks(self.data, self.reader(), summarise) if self.rows is None else summarise(self.rows)

    @cached_property
    def parts(self) -> list[Inequalities]:
        design, options, read = self.data.whole_design, self.options, self.read
        named = [] if options.kernel else self.data.design.names[read]
        pairs, unreported = zip(named, self.to_coefficients[read], strict=False), design.unreported
        context = Context(
            design=design, family=options.family, decision=self.decision, over=self._over, mixing=self.mixing,
            reference=references(design, options),
            coefficients={name: row for name, row in pairs if name not in unreported},
        )  # fmt: skip
        joint = CoDBound(1.0, options.constraint)
        parts = [
            self.joint if isinstance(each, CoDBound) and each.at(1.0) == joint else each.inequalities(context)
            for each in options.bounds
        ]
        if not any(isinstance(part, SmoothCoD) for part in parts):
            return parts
        return [SmoothCoD.of_linear(part) if isinstance(part, Determination) else part for part in parts]

    @cached_property
    def _summaries(self) -> list[Any]:
        """The marginal CoD's, the joint measure's, then each part's."""
        parts = [self.marginal, self.joint, *self.parts]
        summed = [part for part in parts if not isinstance(part, Smooth)]
        summaries = dict(zip(summed, self._over(partial(Summaries.of, summed)).each, strict=True))
        rows = RowStream(self._over) if self.rows is None else self.rows
        return [summaries.get(part, rows) for part in parts]

    @cached_property
    def system(self) -> System:
        return System(self.parts, self._summaries[2:], self.rows)

    def asked(self, limit: float) -> list[Array]:
        """Every inequality's limit, when the leading bound has this one."""
        limits = [limit]
        for bound in self.options.bounds[1:]:
            limits.append(bound.limit if bound.follows is None else max(limits[bound.follows], bound.span[0]))
        return [np.full(len(part), float(each)) for part, each in zip(self.parts, limits, strict=True)]

    @cached_property
    def unbounded_values(self) -> list[Array]:
        point = point_of(self.unbounded)
        decision = self.system.decided(point, self.decision)
        check_threshold(decision, self.options)
        return self.system.values(point, decision)

    def estimates(self, limits: Sequence[float], method: str = "exact") -> list[Estimate]:
        return [self.solve(self.asked(limit), self.asked(limit), method) for limit in limits]

    def solve(self, asked: list[Array], held: list[Array], method: str) -> BoundedEstimate:
        """The fit whose training rows are within the `held` limits. If there is none, the error has the nearest."""
        unbounded = self.unbounded_values
        if found := self.useful(asked, held, method):
            return found
        loosest = [
            (np.fmin if part.bound.lower else np.fmax)(limits, part.worst(values)) if part.held_out else limits
            for part, limits, values in zip(self.parts, held, unbounded, strict=True)
        ]
        low, high, best = 0.0, 1.0, self.useful(asked, loosest, "exact")
        for _ in range(6 if best else 0):
            share = (low + high) / 2
            between = [
                ((1 - share) * tight**part.power + share * loose**part.power) ** (1 / part.power)
                for part, tight, loose in zip(self.parts, held, loosest, strict=True)
            ]
            if found := self.useful(asked, between, "exact"):
                best, high = found, share
            else:
                low = share
        raise InfeasibleError(unmet(self.parts, held, best.values if best else None, unbounded))

    def _loss(self, estimate: Estimate) -> float:
        return estimate.deviance + float(np.sum((self.plain.penalty @ estimate.solution.w) ** 2))

    @cached_property
    def _constant(self) -> float:
        """The deviance to beat. A bound that covers an offset may rightly leave a model worse than the offset alone."""
        if self.data.roles.offset is None or self.rows is None or not self.system.smooth:
            return self.null_deviance
        without = self.options.family.constant(self.rows.y, self._full_offset - self.rows.offset, self.rows.weights)[1]
        return max(without, self.null_deviance)

    def useful(self, asked: list[Array], held: list[Array], method: str) -> BoundedEstimate | None:
        """As `solve`, but None if only a constant was found to meet the limits."""
        (start, prices), gain = self._under_exact(held, method), self._constant - self._loss(self.unbounded)
        if self._constant - self._loss(start) <= USEFUL * gain:
            return None
        multipliers, problem = (
            np.zeros(sum(map(len, self.system.smooth.values()))),
            self.smooth_problem(self.system, held),
        )
        if len(multipliers) and (problem.slack(point_of(start)) < 0).any():
            if (reached := self._descend(problem, start)) is None:
                return None
            start, prices, multipliers = (
                self._at(reached.point, reached.steps, method),
                reached.prices,
                reached.multipliers,
            )
        point = point_of(start)
        decision = self.system.decided(point, self.decision)
        undecided = self.options.decides and decision is not None and decision.selected in (0, 1)
        if undecided or self._constant - self._loss(start) <= USEFUL * gain:
            return None
        shares = [limits[0] for part, limits in zip(self.parts, held, strict=True) if isinstance(part.bound, CoDBound)]
        certificate = replace(start.solution.certificate, multiplier=float(np.concatenate(prices).max()))
        cod = float(self.joint.values(self._summaries[1], point, None)[0])
        return BoundedEstimate(
            Solution(start.solution.w, min(sum(shares), 1.0) if shares else 1.0, cod, certificate), start.intercept,
            start.deviance, start.steps, start.derivatives, start.profile, asked=asked, held=held,
            values=self.system.values(point, decision), prices=prices, multipliers=multipliers, decision=decision,
        )  # fmt: skip

    def refitted(self, estimate: BoundedEstimate, weights: Array) -> tuple[System, Array] | None:
        """The smooth bounds under other weights, and the point that the whole search then ends at, if it finds one."""
        assert self.rows is not None
        rows, start = self.rows.reweighted(weights, self.rows.plain), self._under_exact(estimate.held, "exact")[0]
        own = [rows if at in self.system.smooth else each for at, each in enumerate(self.system.summaries)]
        reached = self._descend(self.smooth_problem(system := System(self.parts, own, rows), estimate.held), start)
        return None if reached is None else (system, reached.point)

    def _descend(self, problem: SmoothProblem, start: Estimate) -> SQPResult | None:
        curvature = (start.derivatives or (np.eye(len(start.solution.w) + 1),))[0]
        return problem.solve(point_of(start), curvature, (self._constant - self._loss(self.unbounded)) / 2)

    def _under_exact(self, held: list[Array], method: str) -> tuple[Estimate, list[Array]]:
        """The optimum under the bounds that are linear or quadratic, and the price of each inequality."""
        restrictions, plain = self.system.restrictions(held), self.plain
        if all(part.within(self.unbounded_values[at], held[at]) for at, part in self.system.exact.items()):
            solution = replace(self.unbounded.solution, certificate=Certificate(method, "slack"))
            estimate = replace(self.unbounded, solution=solution)
            prices = np.zeros(sum(map(len, self.system.exact.values())))
        elif isinstance(plain, GLM):
            estimate = plain.fitter()(irls.UnderRestrictions(plain.restricted(restrictions), method))
            assert isinstance(estimate.solution, irls.Restricted)
            prices = estimate.solution.prices
        else:
            assert isinstance(plain, LeastSquares)
            if (found := cones.solve(plain.problem.q, restrictions, method)) is None:
                raise SolverError(
                    "No optimum under these bounds could be certified. Add a ridge, or loosen a tiny bound."
                )
            (estimate,), prices = (
                plain.estimates_of([Solution(found.w, 1.0, np.nan, found.certificate)]),
                found.prices(restrictions),
            )
        exact = self.system.exact
        by_part = dict(zip(exact, split(prices, list(map(len, exact.values()))), strict=True))
        return estimate, [by_part.get(at, np.zeros(len(part))) for at, part in enumerate(self.parts)]

    @cached_property
    def _full_offset(self) -> Array | float:
        assert self.rows is not None
        offset = self.data.roles.offset_of(self.rows.chunk)
        return 0.0 if offset is None else offset

    def derivatives(self, rows: Rows, point: Array) -> irls.Derivatives:
        """Of the penalised mean deviance, on the training rows under any weights."""
        canonical, family = CanonicalRows(rows.z, rows.y, self._full_offset, rows.mass), self.options.family
        sums = (
            canonical.derivatives(family, point)
            if family.simple
            else profiled_at(self.unbounded.profile, point, canonical)
        )
        return sums.penalised(self.canonical.penalty, point)

    def smooth_problem(self, system: System, limits: list[Array]) -> SmoothProblem:
        family, penalty = self.options.family, self.canonical.penalty
        over = self._over if system.rows is None else system.rows.over
        exposure = Roles(exposure=self.data.roles.exposure)

        def loss(point: Array) -> tuple[float, Array]:
            weight, deviance, *descent = over(partial(_loss_sums, family, exposure, point))
            shrunk = penalty @ point[1:]
            gradient = np.r_[0.0, shrunk @ penalty] - np.array(descent) / weight
            return (deviance / weight + float(shrunk @ shrunk)) / 2, gradient

        return SmoothProblem(
            system=system, limits=limits, decision=self.decision, loss=loss,
            origin=np.r_[self.unbounded.intercept, 0 * self.unbounded.solution.w],
            has_offset=self.data.roles.offset is not None,
        )  # fmt: skip

    def _at(self, point: Array, steps: int, method: str) -> Estimate:
        shrunk = self.canonical.penalty @ point[1:]
        if self.rows is None:
            assert isinstance(self.plain, GLM)
            found = self.plain.likelihood()(point).penalised(self.canonical.penalty, point)
        else:
            found = self.derivatives(self.rows, point)
        solution = Solution(point[1:], 1.0, np.nan, Certificate(method, "active", gap=np.nan, is_global=False))
        return Estimate(
            solution, float(point[0]), found.deviance - float(shrunk @ shrunk), steps, (found.curvature, found.descent)
        )

    def coefficients(self, estimates: Sequence[Estimate]) -> Array:
        """One that its sign holds at zero is exactly that."""
        found = super().coefficients(estimates)
        for column, estimate in enumerate(estimates):
            found[[self.data.design.names.index(name) for name in self.held_at_zero(estimate)], column] = 0.0
        return found

    def held_at_zero(self, estimate: Estimate) -> list[str]:
        values = zip(self.parts, estimate.values, strict=True) if isinstance(estimate, BoundedEstimate) else ()
        return [
            str(each.attribute)
            for part, its in values
            for each, value in zip(part.comparisons, its, strict=True)
            if isinstance(part, Signs) and not value and each.attribute not in self._aliased
        ]

    def correlations(self, estimates: Sequence[Estimate]) -> Array:
        covered: SubsetMoments = self._summaries[0]
        return self.strongest(covered.correlations(len(self.data.whole_design.sensitive.names), self.points(estimates)))

    def figures(self, values: Sequence[Array], decision: Decision | None) -> dict[str, float]:
        found = {}
        for position, (part, its) in enumerate(zip(self.parts, values, strict=True)):
            if part.tabulated and part is not self.joint:
                name = f"achieved[{part.bound.title}]" if position else "achieved"
                found[name if name not in found else f"{name[:-1]}, bound {position + 1}]"] = part.worst(its)
        return found | ({} if decision is None or decision.selected is None else {"selected": decision.selected})

    def default_limits(self, points: int) -> list[float]:
        """From the leading bound's own limit to the value that the fit without bounds has."""
        part, limit = self.parts[0], self.options.bounds[0].limit
        value = float(np.clip(part.worst(self.unbounded_values[0]), *part.bound.span))
        is_joint = isinstance(part.bound, CoDBound) and part.bound.attribute is None
        if is_joint and not any(other.tabulated for other in self.parts[1:]):
            return self._grid(value, points)
        if not (value < limit if part.bound.lower else value > limit):
            return [limit]
        grid = np.linspace(limit**part.power, value**part.power, points // 2 + 1) ** (1 / part.power)
        return np.unique(np.r_[limit, grid[1:-1], value]).tolist()

    def row_derivatives(self, estimate: Estimate) -> RowDerivatives:
        return self.plain.row_derivatives(estimate)

    def corrections(self, estimate: Estimate) -> Callable[[Block], Array] | None:
        return self.plain.corrections(estimate)

    @cached_property
    def problem(self) -> Problem:
        return self.plain.problem

    def reweighting(self, block: Block, limit: float) -> Reweighting:
        return self.plain.reweighting(block, limit)

    @cached_property
    def baselines(self) -> tuple[Baseline, ...]:
        return self.plain.baselines

    @cached_property
    def null_deviance(self) -> float:
        return self.plain.null_deviance

    def notes(self) -> list[str]:
        design = self.data.whole_design
        found = [*super().notes(), *(note for part in self.parts for note in part.notes)]
        return list(dict.fromkeys([*found, *unbounded_attributes(design, self.options)]))

    def _as_one_cod(self, estimate: Estimate) -> Estimate | None:
        """As if its only bound were the CoD that is nearest to its limit. None if no CoD is bounded."""
        assert isinstance(estimate, BoundedEstimate)
        cods = [
            (values[0] / (limits[0] or 1e-300), values[0], limits[0], prices[0] > 0)
            for part, values, limits, prices in zip(
                self.parts, estimate.values, estimate.held, estimate.prices, strict=True
            )
            if isinstance(part, Determination) and limits[0] < 1
        ]
        if not cods:
            return None
        (_, value, limit, _), certificate = max(cods), estimate.solution.certificate
        certificate = certificate if any(each[3] for each in cods) else replace(certificate, case="slack")
        return replace(estimate, solution=Solution(estimate.solution.w, limit, value, certificate))

    def cautions(self, estimate: Estimate) -> list[str]:
        assert isinstance(estimate, BoundedEstimate)
        single = self._as_one_cod(estimate)
        unbounded = self.system.decided(point_of(self.unbounded), self.decision)
        about_decision = on_share(estimate.decision, unbounded, self.data.counts.used, self.options.decides)
        missed = shortfalls(self.parts, estimate.asked, estimate.expected)
        return [*(self.plain.cautions(single) if single else []), *about_decision, *missed]

    def dilution(self, estimates: Sequence[Estimate]) -> list[list[str]]:
        singles = [each for each in map(self._as_one_cod, estimates) if each]
        found = iter(self.plain.dilution(singles))
        return [next(found) if self._as_one_cod(each) else [] for each in estimates]

    def fit(self, estimate: Estimate, limit: float, notes: Sequence[str], with_offset: float | None) -> RegressionFit:
        assert isinstance(estimate, BoundedEstimate)
        fit, design, covered = (
            super().fit(estimate, limit, notes, with_offset),
            self.data.whole_design,
            self._summaries[0],
        )
        if self.data.keeps_unknown:
            fit = replace(
                fit,
                decorrelated=np.r_[covered.slopes(self.points([estimate])[1:]).ravel(), fit.decorrelated],
                unknown=self.data.unknown(),
            )
        kept_signs = [bound for bound in self.options.bounds if isinstance(bound, Sign) and bound.by_default]
        statuses = records(
            self.parts,
            estimate.asked,
            estimate.held,
            estimate.values,
            estimate.prices,
            self.unbounded_values,
            estimate.expected,
        )
        return replace(
            fit, bounds=statuses, signs={sign.name: sign.positive for sign in kept_signs}, decision=estimate.decision,
            references=references(design, self.options),
            marginal_cod=float(self.marginal.values(covered, point_of(estimate), None)[0]),
        )  # fmt: skip
