"""`eps`: a limit on a criterion such as the CoD, for all of the attributes together or for one.

The columns are the legitimate factors L, the attributes S, the model's own z, and the response y.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Protocol

import numpy as np

from fairstats.bounds.base import Bound, Comparison, Context, Equations, Exact, Inequalities, Influence, Measure
from fairstats.bounds.decisions import Decision
from fairstats.bounds.rows import Rows
from fairstats.core.arrays import Array, ratio
from fairstats.core.moments import Decomposition, Moments, cod
from fairstats.core.parts import Registry
from fairstats.errors import InputError, advice, unknown_name
from fairstats.families.base import Family
from fairstats.formula.design import Design, Terms
from fairstats.formula.model_data import term_columns
from fairstats.solvers.quadratic import ROUNDED_EPS
from fairstats.solvers.restrictions import Quadratic, Restriction, VarianceRatio

# Picks rows by their responses. None stands for all rows.
Covers = Callable[[Array], Array] | None


class Criterion(Measure):
    """A measure, from 0 to 1, of how far scores depend on the sensitive attributes. `eps` limits it.

    Attributes
    ----------
    kind : its name in `criterion=` too
    among : who is compared with whom, if not everyone with everyone
    covers : if the measure is over some rows only, a method that picks them by their responses
    form : if it is no CoD, the class of `Inequalities` that stands for it
    """

    limited_by_eps = True
    among: ClassVar[str | None] = None
    covers: Covers = None
    form: ClassVar[Any] = None

    def decompose(self, root: Array, n_sensitive: int) -> Decomposition:
        """Its form for a solver, from a root of the covariance of [S, ..., y] on the rows that it covers."""
        return Decomposition.of(root, n_sensitive)

    def value(self, root: Array, n_sensitive: int) -> float:
        """For one model's scores together, from such a root of [S, scores, y]. Any predictor may have given them."""
        scores = root[:, n_sensitive:-1]
        explained, total = self.decompose(root, n_sensitive).split(scores)
        return cod((explained**2).sum(), (total**2).sum(), 1e-13 * (scores**2).sum())


CRITERIA: Registry[Criterion] = Registry()


@dataclass(frozen=True)
class CoDBound(Bound):
    """With no `attribute` it is on all of them. If `adjusted`, what the legitimate factors explain does not count."""

    criterion: Criterion
    attribute: str | None = None
    adjusted: bool = True

    @property
    def measure(self) -> Measure:
        return self.criterion

    @property
    def title(self) -> str:
        return self.criterion.label + ("" if self.attribute is None else f" on {self.attribute}")

    def describe(self, scores: str, attributes: str) -> str:
        return self.criterion.describe(scores, attributes)

    @property
    def resampled(self) -> bool:
        form = self.criterion.form
        return form is not None and form.equations is Inequalities.equations

    def streams(self, family: Family) -> bool:
        return self.criterion.form is None

    def inequalities(self, context: Context) -> Inequalities:
        return self.on(context.design, context.mixing)

    def on(self, design: Design, mixing: Array | None) -> OnAttributes:
        """Its inequality, which needs no more of a fit than these."""
        form: type[OnAttributes] = self.criterion.form or Determination
        return form(self, design, mixing)


def is_joint_cod(bound: Bound) -> bool:
    """Whether it is an `eps` on all of the attributes together."""
    return isinstance(bound, CoDBound) and bound.attribute is None


def terms_of(design: Design, attribute: str) -> Terms:
    """The sensitive terms that read no column but the attribute's. It is a column's name or a term's."""
    subterms = design.sensitive.subterms
    columns_of = {name: {name} for name in design.reads(design.sensitive.factors)}
    for subterm in subterms:
        term = ":".join(design.factors[position].name for position in subterm.factors)
        columns_of.setdefault(term, set(design.reads(subterm.factors)))
    columns_of |= {name: set(groups.columns.values()) for name, groups in design.probable.items()}
    if attribute not in columns_of:
        raise unknown_name("a sensitive attribute", attribute, columns_of)
    own = tuple(subterm for subterm in subterms if columns_of[attribute].issuperset(design.reads(subterm.factors)))
    if not own:
        raise unknown_name("a sensitive term by itself", attribute, design.term_names(design.sensitive))
    return Terms(own)


class OnAttributes(Exact):
    """One inequality, which reads the columns [L, S]."""

    power = 0.5

    def __init__(self, bound: CoDBound, design: Design, mixing: Array | None) -> None:
        if bound.attribute is not None and mixing is not None:
            raise InputError(
                advice("A bound for each attribute cannot cover the features that {} gives them all. ", kernel=""),
                'Use one eps, or Kernel(on="predictors").',
            )
        super().__init__(bound, [Comparison(bound.attribute)])
        self.criterion = bound.criterion
        self.design = design
        self.mixing = mixing
        self.legitimate = design.legitimate if bound.adjusted else Terms(())
        self.sensitive = design.sensitive if bound.attribute is None else terms_of(design, bound.attribute)

    def mixed(self, columns: Array) -> Array:
        """[L, S], from the design's own columns for them."""
        if self.mixing is None:
            return columns
        return np.c_[columns[:, : self.legitimate.width], columns[:, self.legitimate.width :] @ self.mixing]

    def columns(self, rows: Rows) -> tuple[Array, Array]:
        """Which of the rows the bound covers, and [L, S] on those."""

        def read() -> tuple[Array, Array]:
            reads_s_alone = self.sensitive is self.design.sensitive and not self.legitimate.width
            if reads_s_alone and rows.attributes is not None:
                columns = self.mixed(rows.attributes)
            else:
                columns = self.mixed(term_columns(rows.chunk, self.design, [self.legitimate, self.sensitive]))
            covered = ~np.isnan(columns[:, 0])
            if self.criterion.covers:
                covered &= self.criterion.covers(rows.y)
            return covered, columns if covered.all() else columns[covered]

        return rows.once(self, read)

    def covers_no_row(self) -> InputError:
        return InputError(f"The bound on the {self.bound.title} covers no row: none has all of its attributes.")

    def least(self, summary: Any) -> float:
        """The least value of any model that is not constant."""
        return 0.0


class DesignMoments(Protocol):
    """What a fit knows of its rows without reading them again."""

    def for_cod(self, part: Determination) -> SubsetMoments | None:
        """None unless the design has all of the part's columns."""


@dataclass(frozen=True, eq=False)
class SubsetMoments:
    """The `moments` of [L, S, z, y] on the rows that a bound covers. They are None if it covers none.

    Attributes
    ----------
    weight : that of all rows, covered or not
    n_legitimate, width : the numbers of columns in L, and in [L, S]
    commutes : whether z is uncorrelated within and across what S explains of it and the rest, as in canonical form
    """

    criterion: Criterion
    moments: Moments | None
    weight: float
    n_legitimate: int
    width: int
    commutes: bool = False

    def __add__(self, other: SubsetMoments) -> SubsetMoments:
        both = self.moments + other.moments if self.moments and other.moments else self.moments or other.moments
        return replace(self, moments=both, weight=self.weight + other.weight)

    @cached_property
    def root(self) -> Array:
        """Its columns are vectors that stand for those of [L, S, z, y]."""
        assert self.moments is not None
        return np.asarray(self.moments.root()) if self.moments.factored else self.moments.rough_root()

    @property
    def z(self) -> Array:
        """As such vectors."""
        return self.root[:, self.width : -1]

    @cached_property
    def attributes_vary(self) -> bool:
        return self.moments is not None and bool(self.moments.sd[self.n_legitimate : self.width].any())

    @cached_property
    def decomposition(self) -> Decomposition:
        """Of a score, by its regression on [L, S]."""
        return self.criterion.decompose(self.root, self.width)

    @cached_property
    def allowed(self) -> int:
        """How many of the decomposition's tested directions are L's. They come first."""
        return int((self.decomposition.columns < self.n_legitimate).sum())

    @cached_property
    def ratio(self) -> VarianceRatio:
        """The CoD, as a function of w."""
        explained, total = self.decomposition.split(self.z)
        return VarianceRatio(explained[self.allowed :], total, self.commutes and not self.decomposition.given.size)

    def correlations(self, columns: int, points: Array) -> Array:
        """(columns, points): of the first of [L, S] with the score at each of the points (1 + k, points)."""
        if self.moments is None:
            return np.full((columns, points.shape[1]), np.nan)
        sd = self.moments.sd[:columns]
        correlations = correlations_with(self.root[:, :columns], sd, self.z @ points[1:])
        return np.where(sd[:, None], correlations, np.nan)

    def slopes(self, w: Array) -> Array:
        """Of the score's regression on [L, S]."""
        if self.moments is None:
            return np.full((self.width, *w.shape[1:]), np.nan)
        return np.linalg.lstsq(self.root[:, : self.width], self.z @ w, rcond=None)[0]


def correlations_with(columns: Array, sd: Array, scores: Array) -> Array:
    """(columns, scores), for both as vectors of one root. It is 0 where either is constant."""
    return ratio(columns.T @ scores, np.outer(sd, np.linalg.norm(scores, axis=0)), 0.0)


class Determination(OnAttributes):
    """A CoD. With legitimate factors it is semi-partial: what S explains beyond L, over the whole variance."""

    def covered_values(self, rows: Rows) -> tuple[Array, Array]:
        """Which rows are covered, and [L, S, z, y] on those."""
        covered, columns = self.columns(rows)
        picked = slice(None) if covered.all() else covered
        return covered, np.hstack([columns, rows.z[picked, 1:], rows.y[picked, None]])

    def summarise(self, rows: Rows) -> SubsetMoments:
        covered, values = self.covered_values(rows)
        width = values.shape[1] - rows.z.shape[1]
        moments = Moments.of([(values, None if rows.weights is None else rows.weights[covered])])
        return SubsetMoments(self.criterion, moments, float(rows.mass.sum()), self.legitimate.width, width)

    def summarise_moments(self, moments: DesignMoments) -> SubsetMoments | None:
        return moments.for_cod(self)

    def values(self, summary: SubsetMoments, point: Array, decision: Decision | None) -> Array:
        # Rows of one group show nothing about fairness. A CoD of 0 would say that they show it to be perfect.
        if not summary.attributes_vary:
            return np.array([np.nan])
        scores = summary.z @ point[1:]
        explained, total = summary.decomposition.split(scores)
        return np.array([cod((explained[summary.allowed :] ** 2).sum(), (total**2).sum(), 1e-13 * (scores**2).sum())])

    def least(self, summary: SubsetMoments) -> float:
        return 0.0 if summary.moments is None else summary.ratio.least()

    def restrictions(self, summary: SubsetMoments, limits: Array) -> list[Restriction]:
        if summary.moments is None:
            raise self.covers_no_row()
        if limits[0] == 1:  # no rounding may let it bind
            return [Quadratic(VarianceRatio(0 * summary.ratio.explained, summary.ratio.total), 1.0)]
        return [Quadratic(summary.ratio, float(limits[0]))]

    def equations(self, summary: SubsetMoments, point: Array, limits: Array, binding: Array) -> Equations:
        """The one equation w'Qw / 2 = 0. At a limit of 0 that has no gradient, and Nw = 0 takes its place."""
        eps = float(limits[0])
        if eps < ROUNDED_EPS:
            gradients = np.pad(summary.ratio.explained, ((0, 0), (1, 0)))
            flat = np.zeros((len(point), len(point)))
            return Equations(gradients, lambda multipliers: flat, partial(self._influence, summary, point[1:], 0.0))
        matrix = np.pad(summary.ratio.matrix(eps), (1, 0))
        influence = partial(self._influence, summary, point[1:], eps)
        return Equations((matrix @ point)[None], lambda multipliers: multipliers[0] * matrix, influence)

    def _influence(self, summary: SubsetMoments, w: Array, eps: float, rows: Rows, multipliers: Array) -> Influence:
        """The CoD's influence function. "Standard errors" in the manual's methods page derives it.

        Let p be the score, cleared of a constant and any given columns, and e its fit to some other columns. The
        variance that those explain has the influence 2pe - e². What S explains beyond L is the difference of two such.
        """
        assert summary.moments is not None
        covered, columns = self.columns(rows)
        picked = slice(None) if covered.all() else covered
        mean = summary.moments.mean
        decomposition = summary.decomposition

        # The rows' orthonormal coordinates, a row of this array for each: the given columns, L, and S.
        centred = np.vstack([columns.T - mean[: summary.width, None], rows.y[picked] - mean[-1]])
        coordinates = decomposition.coordinates_of(centred[np.minimum(decomposition.columns, summary.width)])
        n_given = decomposition.given.shape[1]
        start_of_s = n_given + summary.allowed
        sensitive = coordinates[start_of_s:]
        # The regression of z on a constant and on each coordinate, and so the score's.
        slopes = np.vstack(
            [mean[summary.width : -1], decomposition.given.T @ summary.z, decomposition.tested.T @ summary.z]
        )
        constant, *on_coordinates = slopes @ w

        score = rows.times(np.concatenate([[0.0], w]))[picked]
        p = score - constant - np.dot(on_coordinates[:n_given], coordinates[:n_given])
        beyond = p - np.dot(on_coordinates[n_given:start_of_s], coordinates[n_given:start_of_s])
        if eps:
            e = np.dot(on_coordinates[start_of_s:], sensitive)
            along = multipliers[0] * (e - eps * p)
            of_legitimate = -multipliers[0] * e
            of_sensitive = multipliers[0] * (beyond - e)
            on_equations = (beyond * e - (e**2 + eps * p**2) / 2)[None]
        else:
            along = np.dot(multipliers, sensitive)
            of_legitimate = -along
            of_sensitive = np.zeros(len(p))
            on_equations = sensitive * beyond
        factors = [
            -along,
            coordinates[:n_given] * -along,
            coordinates[n_given:start_of_s] * of_legitimate,
            sensitive * of_sensitive,
        ]
        loadings = np.zeros((len(slopes), 1 + len(w)))
        loadings[:, 1:] = slopes
        loadings[0, 0] = 1.0  # this cancels `along` in the intercept, on which a CoD does not depend

        # The means are over the rows that are covered, so each of those counts for more, and the others for nothing.
        terms = np.vstack([along, on_equations, *factors])
        terms *= summary.weight / summary.moments.weight
        if not covered.all():
            on_covered = terms
            terms = np.zeros((len(terms), len(rows)))
            terms[:, covered] = on_covered
        stop = 1 + len(on_equations)
        return Influence(terms[1:stop].T, terms[0], terms[stop:].T, loadings)
