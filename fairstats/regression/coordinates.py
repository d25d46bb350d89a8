"""What least squares and a GLM share: a design reduced to its moments, from which every bound is solved."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from fairstats.audit.tables import PLAIN, WITH_ATTRIBUTES
from fairstats.bounds.base import Inequalities
from fairstats.bounds.cod import CoDBound, OnAttributes
from fairstats.bounds.criteria.parity import Parity
from fairstats.bounds.decisions import Decision
from fairstats.bounds.probabilities import ProbabilityCoDBound
from fairstats.bounds.status import BoundStatus
from fairstats.core import aliasing
from fairstats.core.arrays import Array, ratio
from fairstats.core.determination import Decomposition, cod
from fairstats.core.moments import Moments
from fairstats.errors import ConvergenceError, InputError, SeparationError, advice, listing, warn
from fairstats.families.base import Family
from fairstats.families.multinomial import Multinomial
from fairstats.formula.model_data import Block, TrainingData
from fairstats.formula.syntax.parsing import quote
from fairstats.formula.training.absorbing import with_effects
from fairstats.formula.training.kernel_features import with_kernel
from fairstats.model.fit import Baseline
from fairstats.model.options import ModelOptions
from fairstats.predictors.base import Predictor
from fairstats.predictors.linear import LinearPredictor
from fairstats.regression.fit import RegressionFit
from fairstats.solvers import programs
from fairstats.solvers.canonical import CanonicalForm
from fairstats.solvers.quadratic import Estimate, Problem

# An interior-point method stops at an error of about 1e-8 in the loss, and so of 1e-4 in the solution.
MOST_DISTANCE = 0.01
NOISE = (
    "The predictors say nothing about the response beyond the sensitive attributes, so the optimum adds noise from "
    "them to dilute the unfair part. Consider {}, or other predictors."
)
CONSTANT = (
    "No useful combination of the predictors meets the bound, so the prediction is constant. "
    "Raise eps or add predictors."
)

CONFOUNDED = (
    "The absorbed factors determine a sensitive column, so the attributes' coefficients cannot be told apart from "
    "their effects, and mean nothing. The predictions and the CoD are sound."
)

# Takes a block's rows, centred and in the basis. Gives what `Family.derivatives` does, at one estimate.
RowDerivatives = Callable[[Array, Block], tuple[Array, Array | float]]
# Takes a resample's row weights, canonical form and problem. Gives the problem to solve, and the matrix from its
# solutions to coefficients on [S, X].
Reweighting = Callable[[Array, CanonicalForm, Problem], tuple[Problem, Array]]


def point_of(estimate: Estimate) -> Array:
    """(1 + k), or (1 + k, scores) for a model that gives each row several."""
    if np.ndim(estimate.intercept):
        return np.vstack([estimate.intercept, estimate.solution.w.reshape(len(estimate.intercept), -1).T])
    return np.r_[estimate.intercept, estimate.solution.w]


@dataclass(frozen=True, eq=False)
class LinearEstimator(ABC):
    """`root` is a triangular root of the covariance of [S, X, y].

    For a plain fit without S, `only` holds the positions of the predictors that it may use. `known_unbounded` is its
    fit without bounds, if another estimator in the same coordinates has found that already.
    """

    data: TrainingData
    options: ModelOptions
    moments: Moments
    root: Array
    only: Array | None = None
    known_unbounded: Estimate | None = None

    @classmethod
    def of(cls, data: TrainingData, options: ModelOptions, checked: bool = True) -> Self:
        """Unless `checked`, as for a fold, a sensitive column may be constant."""
        data = data if options.kernel is None else with_kernel(data, options.kernel)
        data = with_effects(data) if data.design.absorbed else data
        design, count = data.design, data.counts.used
        width = design.sensitive.width + design.predictors.width
        programs.check_size(options.method, width)
        if width + 1 > count and not options.ridge and not design.absorbed:
            raise InputError(
                f"The model has more columns ({width + 1:,}) than rows ({count:,}). Use fewer terms, or a ridge."
            )
        # Kernel features are always too collinear for cross-products.
        moments = data.moments(factored=options.kernel is not None)
        if (root := moments.root()) is None:
            moments = data.moments(factored=True)
            root = moments.root()
        assert root is not None
        if (((sizes := np.abs(root).max(axis=0)) > 0) & (sizes < 1e-140)).any():
            raise InputError("Some values are so small that their squares vanish. Express them in smaller units.")
        if design.outcome.levels is not None:
            options = replace(options, family=options.family.with_labels(design.outcome.levels))
        if not moments.sd[-1]:
            raise InputError(f"The response {design.outcome.name!r} has only one value in the rows used.")
        if checked:
            design.check_attributes_vary(moments.sd)
        return cls(data, options, moments, root)

    @abstractmethod
    def estimates(self, limits: Sequence[float], method: str = "exact") -> list[Estimate]:
        """The optimum under each limit on the constraint."""

    @abstractmethod
    def row_derivatives(self, estimate: Estimate) -> RowDerivatives:
        """A task for a worker."""

    @abstractmethod
    def reweighting(self, block: Block, limit: float) -> Reweighting:
        """How a resample of the rows in `block` is fitted, at limits up to this one."""

    def corrections(self, estimate: Estimate) -> Callable[[Block], Array] | None:
        """A task for a worker, if a row's term in the equations for (intercept, w) is more than its residual times z.

        It gives the rest, from blocks whose columns are centred but for the response.
        """
        return None

    def family_at(self, estimate: Estimate) -> Family:
        """With any parameters of its own as they were fitted."""
        return self.options.family if estimate.profile is None else estimate.profile.family

    def points(self, estimates: Sequence[Estimate]) -> Array:
        """(1 + k, outputs), for a predictor."""
        family, points = self.options.family, map(point_of, estimates)
        return np.column_stack(
            [each @ family.contrasts if isinstance(family, Multinomial) else each for each in points]
        )

    @cached_property
    def penalty(self) -> Array:
        """The ridge term is |penalty w|²."""
        return self.canonical.penalty

    @cached_property
    def extent(self) -> float:
        """The rows' mean."""
        roles = self.data.roles
        if roles.extent is None:
            return 1.0
        return 1 / self.data.average(lambda block: 1 / np.asarray(roles.extent_of(block.chunk, block.rows)))

    def verify(self) -> None:
        """Refuse to make more estimates, if they would read rows that have changed."""
        if not self.options.family.least_squares:
            self.data.source.verify()

    def variant(self, only: Array | None = None, **changes: Any) -> Self:
        """Other options on the same moments."""
        return replace(self, options=replace(self.options, **changes), only=only, known_unbounded=None)

    @cached_property
    def unbounded(self) -> Estimate:
        return self.known_unbounded or self.estimates([1.0])[0]

    @cached_property
    def without_attributes(self) -> Self:
        """The same model, blind. Where its bounds do not bind, it is the formula as it was typed."""
        return self.variant(blind=True, prefers_plain=False)

    def unaided(self, limit: float, method: str) -> Estimate | None:
        """The fit without any `eps`, if it is within that all the same."""
        solution = self.unbounded.solution
        if solution.cod > limit:
            return None
        certificate = replace(solution.certificate, method=method)
        return replace(self.unbounded, solution=replace(solution, eps=limit, certificate=certificate))

    @cached_property
    def probability_bounds(self) -> list[ProbabilityCoDBound]:
        """One for each `eps`, if the model is blind and gives the chance of a yes."""
        options, data = self.options, self.data
        if not options.blind or options.family.response not in ("event", "proportion") or options.constraint.form:
            return []
        bounds = options.bounds or (options.leading,)
        shares = {position: bound for position, bound in enumerate(bounds) if isinstance(bound, CoDBound)}
        mean_offset = 0.0
        if shares and data.roles.offset is not None:
            mean_offset = data.average(lambda block: np.asarray(block.offset), [data.design.response])
        return [ProbabilityCoDBound.of(share, position, mean_offset) for position, share in shares.items()]

    def least_eps(self) -> float:
        """The least CoD of any model that is not constant: the smallest eigenvalue of N'N against D'D."""
        _, lengths, axes = np.linalg.svd(self.problem.total, full_matrices=False)
        varying = lengths > 1e-9 * lengths.max(initial=0.0)
        explained = self.problem.explained @ (axes[varying].T / lengths[varying])
        return float(np.linalg.eigvalsh(explained.T @ explained).clip(0, 1).min(initial=1.0))

    @cached_property
    def basis(self) -> aliasing.Basis:
        design, mean, kernel = self.data.design, self.moments.mean, self.options.kernel is not None
        s, width = design.sensitive.width, len(mean) - 1
        columns = ((len(design.sensitive.names), s), np.arange(s, width)) if self.only is None else ((0, 0), self.only)
        keep_all, blind = (
            kernel or (width + 1 > self.data.counts.used and not design.absorbed),
            self.options.blind and self.only is None,
        )
        return aliasing.choose_basis(self.root, mean, *columns, kernel=kernel, keep_all=keep_all, blind=blind)

    def canonical_from(self, root: Array) -> CanonicalForm:
        ridge, basis = self.options.ridge / (self.data.counts.used * self.extent), self.basis
        return CanonicalForm.of(root, basis.n_sensitive, self.options.blind, ridge, basis.standardised)

    @cached_property
    def canonical(self) -> CanonicalForm:
        return self.canonical_from(self.basis.root)

    @cached_property
    def covered(self) -> Moments:
        """The moments of the rows that the constraint covers."""
        if (covers := self.options.constraint.covers) is None:
            return self.moments

        def chosen(blocks: Iterator[Block]) -> Iterator[tuple[Array, Array]]:
            for block in blocks:
                rows = covers(block.values[:, -1])
                yield block.values[rows], block.weights_or_ones[rows]

        return self.data.reduce(lambda blocks: Moments.of(chosen(blocks), factored=True))

    @cached_property
    def covered_root(self) -> Array:
        """Their root, for the fitted columns."""
        return self.basis.root if self.covered is self.moments else self.basis.reduce(np.asarray(self.covered.root()))

    @cached_property
    def decomposition(self) -> Decomposition:
        return self.options.constraint.decompose(self.covered_root, self.basis.n_sensitive)

    @cached_property
    def problem(self) -> Problem:
        return self.canonical.problem(self.decomposition, self.covered_root)

    @cached_property
    def to_coefficients(self) -> Array:
        """(S and X columns, k): a solution's w as coefficients on the design."""
        return self.basis.expand(self.canonical.to_params)

    @property
    def to_params(self) -> Array:
        """The intercept and the coefficients that a prediction reads, as linear functions of one score's point."""
        slopes = self.to_coefficients[self.read]
        return np.block([[1.0, -self.moments.mean[:-1][self.read] @ slopes], [np.zeros((len(slopes), 1)), slopes]])

    def coefficients(self, estimates: Sequence[Estimate]) -> Array:
        """(S and X columns, outputs)."""
        return self.to_coefficients @ self.points(estimates)[1:]

    @property
    def read(self) -> slice:
        """The columns of [S, X] that a prediction reads."""
        return slice(self.data.design.sensitive.width if self.options.blind else 0, None)

    @property
    def mixing(self) -> Array | None:
        """If S has kernel features, the matrix from it to its linear columns and the directions that are bounded."""
        if self.data.design.sensitive.features is None:
            return None
        mixing, linear = self.basis.sensitive, len(self.data.design.sensitive.names)
        return np.c_[np.eye(len(mixing), linear), mixing[:, ~self.basis.standardised[: mixing.shape[1]]]]

    @cached_property
    def joint(self) -> OnAttributes:
        """The criterion, on all of the attributes together."""
        return CoDBound(1.0, self.options.constraint).on(self.data.whole_design, self.mixing)

    @cached_property
    def marginal(self) -> OnAttributes:
        """The plain CoD on them."""
        design = self.data.whole_design
        if isinstance(self.options.constraint, Parity) and not design.legitimate.names:
            return self.joint
        return CoDBound(1.0, Parity(), adjusted=False).on(design, self.mixing)

    @property
    def parts(self) -> list[Inequalities]:
        """Each bound's inequalities."""
        return [self.joint]

    @property
    def decision(self) -> Decision | None:
        """Before any model has fixed its cutoff."""
        return None

    @property
    def unbounded_predictor(self) -> Predictor | None:
        """If a bound may be relative to it."""
        return None

    def figures(self, values: Sequence[Array], decision: Decision | None) -> dict[str, float]:
        """Further columns for a table, from each part's values at one fit."""
        return {}

    def predictor(self, estimates: Sequence[Estimate]) -> LinearPredictor:
        """With an output for each estimate, or for each of its classes."""
        shaped = len(self.options.family.shape) > 0
        return LinearPredictor(
            design=self.data.whole_design, blind=self.options.blind, offsets=self.data.roles.offsets,
            centre=self.moments.mean[:-1][self.read], coefficients=self.coefficients(estimates)[self.read],
            intercept=self.points(estimates)[0], aliased=self._aliased,
            dependencies=self._dependencies, families=tuple(map(self.family_at, estimates)) if shaped else (),
        )  # fmt: skip

    @property
    def _aliased(self) -> tuple[str, ...]:
        names, stand_ins = self.data.design.names, self.data.design.stand_ins
        return tuple(names[position] for position in self.basis.aliased if not stand_ins[position])

    @cached_property
    def _dependencies(self) -> dict[str, Array]:
        """Those among the columns that a prediction reads."""
        basis, s, names = self.basis, self.data.design.sensitive.width, self.data.design.names
        if self.options.kernel or not len(basis.aliased):
            return {}
        kept, aliased = np.setdiff1d(np.r_[np.arange(s), basis.predictors], basis.aliased), basis.aliased
        kept, aliased = kept[kept >= self.read.start], aliased[aliased >= self.read.start]
        found = aliasing.dependencies(self.root, self.moments.mean, kept, aliased)
        hold = np.linalg.norm(self.root[:, :-1] @ found, axis=0) < 0.01
        return {names[at]: each for at, each in zip(aliased[hold], found[self.read, hold].T, strict=True)}

    def correlations(self, estimates: Sequence[Estimate]) -> Array:
        """(linear S columns, estimates)."""
        s, scores = len(self.data.design.sensitive.names), self.root[:, :-1] @ self.coefficients(estimates)
        found = ratio(self.root[:, :s].T @ scores, np.outer(self.moments.sd[:s], np.linalg.norm(scores, axis=0)), 0.0)
        return self.strongest(found)

    def strongest(self, correlations: Array) -> Array:
        """From a column for each output to one for each model. Of several classes' correlations, it is the largest."""
        each = correlations.reshape(len(correlations), -1, self.options.family.outputs)
        return np.take_along_axis(each, np.abs(each).argmax(axis=2)[..., None], 2)[..., 0]

    def table(self, cods: Any, deviances: Any, correlations: Array) -> pd.DataFrame:
        """The usual columns for some fits, on any rows."""
        family, sensitive = self.options.family, self.data.whole_design.sensitive.names
        names = ["cod", family.error_name, *(f"corr[{name}]" for name in sensitive)]
        return pd.DataFrame(np.c_[cods, family.error(np.asarray(deviances)), correlations.T], columns=names)

    def default_limits(self, points: int) -> list[float]:
        """From the least CoD within reach to the unbounded fit's, evenly spaced in the square root as gaps are."""
        try:
            top = self.unbounded.solution.cod
        except (SeparationError, ConvergenceError):
            top = self.problem.plain_cod
        return self._grid(top, points)

    def _grid(self, top: float, points: int) -> list[float]:
        top = min(top * (1 + 1e-9), 1.0)
        least = self.least_eps() if self.options.blind else 0.0
        least = 0.0 if least < 1e-12 else min(least * (1 + 1e-6), top)
        return np.unique(np.r_[np.linspace(np.sqrt(least), np.sqrt(top), points)[:-1] ** 2, top]).tolist()

    @cached_property
    def baselines(self) -> tuple[Baseline, ...]:
        """The plain fit, and the one with the attributes added. They keep a ridge only if they may not do without."""
        self.verify()
        design, options, s = self.data.design, self.options, self.data.design.sensitive.width
        choices: list[Array | None] = [] if self.data.keeps_unknown else [None]
        if design.stands_without_attributes:
            choices.insert(0, s + np.arange(design.predictors.width))
        needs_ridge = options.kernel or not options.family.least_squares or len(self.root) > self.data.counts.used
        found, root = [], np.asarray(self.covered.root())
        attributes = root[:, :s] @ self.basis.sensitive
        for only in choices:
            plain = self.variant(only, blind=only is not None, ridge=options.ridge if needs_ridge else 0.0)
            try:
                estimates = plain.estimates([1.0])
            except (SeparationError, ConvergenceError) as error:
                warn(f"Comparisons leave out the {WITH_ATTRIBUTES if only is None else PLAIN}. {error}")
                continue
            scores = root[:, :-1] @ plain.coefficients(estimates)
            value = options.constraint.value(np.c_[attributes, scores, root[:, -1]], attributes.shape[1])
            correlations = None if self.data.keeps_unknown else plain.correlations(estimates)[:, 0]
            predictor, deviance = plain.predictor(estimates), estimates[0].deviance
            found.append(Baseline(predictor, deviance, float(value), correlations=correlations))
        return tuple(found)

    @cached_property
    def null_deviance(self) -> float:
        self.verify()
        return self.variant(np.arange(0), blind=True).estimates([1.0])[0].deviance

    def notes(self) -> list[str]:
        """What to warn of at any limit."""
        notes = [CONFOUNDED] if len(self._aliased) < len(self.basis.aliased) and not self.options.blind else []
        # Probabilities that add up to 1 determine the last of them.
        expected = [list(each.columns.values())[-1] for each in self.data.whole_design.probabilities if not each.others]
        if aliased := [name for name in self._aliased if name not in map(quote, expected)]:
            notes.append(
                f"Aliased, being constant or determined by other columns, and left out: {listing(aliased, 12)}."
            )
        return notes

    def cautions(self, estimate: Estimate) -> list[str]:
        """What to warn of at one."""
        case, distance = estimate.solution.certificate.case, estimate.solution.certificate.program_distance
        if distance is not None and distance > MOST_DISTANCE:
            return [
                f"cvxpy's answer lies {distance:.2g} from the polished solution. The fit is certified all the same, "
                "by its duality gap, but that rests on one method where it should on two."
            ]
        if case == "degenerate":
            return [advice(NOISE, eps=0)]
        return [CONSTANT] if case != "slack" and not estimate.solution.w.any() else []

    def dilution(self, estimates: Sequence[Estimate]) -> list[list[str]]:
        """For each, a warning if it meets its bound by sending some rows to extreme scores."""
        return [[] for _ in estimates]

    def rank(self, estimate: Estimate) -> int:
        """The number of parameters. A baseline hazard has none, and takes the intercept's place."""
        own = len(self.options.family.shape) - (self.options.family.response == "time")
        return point_of(estimate).size + self.data.unseen_rank + own

    def fit(self, estimate: Estimate, limit: float, notes: Sequence[str], with_offset: float | None) -> RegressionFit:
        """The record of an estimate that was made for `limit`."""
        options, solution = self.options, estimate.solution
        slopes = self.points([estimate])[1:]
        scores, decorrelated = (
            self.canonical.fitted @ slopes,
            self.basis.expand(self.canonical.to_decorrelated @ slopes),
        )
        explained = scores[: self.basis.n_sensitive]  # the root is triangular, and S comes first
        case, spread = solution.certificate.case, float(np.sum((self.problem.total @ solution.w) ** 2))
        record = BoundStatus(
            measure=options.constraint, limit=limit, training_limit=solution.eps, value=solution.cod,
            binding=case != "slack",
            multiplier=np.inf if case == "null space" else solution.certificate.multiplier * spread,
        )  # fmt: skip
        return RegressionFit(
            predictor=self.predictor([estimate]), roles=self.data.roles, counts=self.data.counts, kernel=options.kernel,
            notes=(*self.data.notes, *notes), family=self.family_at(estimate), extent=self.extent,
            bounds=(record,), cod=solution.cod, ridge=options.ridge,
            confidence=options.confidence, seed=options.seed, certificate=solution.certificate,
            marginal_cod=cod(np.sum(explained**2), np.sum(scores**2)),
            correlations=self.correlations([estimate])[:, 0],
            decorrelated=decorrelated.ravel(), deviance=estimate.deviance,
            rank=self.rank(estimate), steps=estimate.steps, cod_with_offset=with_offset,
        )  # fmt: skip
