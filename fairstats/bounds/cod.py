"""`eps`: a criterion's limit, on all of the attributes together or on one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from fairstats.bounds.base import Bound, Comparison, Context, Equations, Exact, Inequalities, Measure
from fairstats.bounds.decisions import Decision
from fairstats.bounds.rows import Rows
from fairstats.core.arrays import Array, ratio
from fairstats.core.determination import Decomposition, cod
from fairstats.core.moments import Moments
from fairstats.core.parts import Registry
from fairstats.errors import InputError, advice, unknown_name
from fairstats.families.base import Family
from fairstats.formula.design import Design, Terms
from fairstats.formula.model_data import term_columns
from fairstats.solvers.quadratic import ROUNDED_EPS
from fairstats.solvers.restrictions import Quadratic, Restriction


@dataclass(frozen=True)
class CoDBound(Bound):
    """If `adjusted`, what the legitimate factors explain does not count."""

    constraint: Criterion
    attribute: str | None = None
    adjusted: bool = True

    @property
    def measure(self) -> Measure:
        return self.constraint

    @property
    def title(self) -> str:
        return self.constraint.label + ("" if self.attribute is None else f" on {self.attribute}")

    def describe(self, scores: str, attributes: str) -> str:
        return self.constraint.describe(scores, attributes)

    @property
    def resampled(self) -> bool:
        return self.constraint.form is not None

    def streams(self, family: Family) -> bool:
        return self.constraint.form is None

    def inequalities(self, context: Context) -> Inequalities:
        return self.on(context.design, context.mixing)

    def on(self, design: Design, mixing: Array | None) -> OnAttributes:
        form: type[OnAttributes] = self.constraint.form or Determination
        return form(self, design, mixing)


def terms_of(design: Design, attribute: str) -> Terms:
    """The sensitive terms that read no column but the attribute's. It is a column's name or a term's."""
    subterms, reads = design.sensitive.subterms, {name: {name} for name in design.reads(design.sensitive.factors)}
    for each in subterms:
        reads.setdefault(":".join(design.factors[at].name for at in each.factors), set(design.reads(each.factors)))
    reads |= {name: set(each.columns.values()) for name, each in design.probable.items()}
    if attribute not in reads:
        raise unknown_name("a sensitive attribute", attribute, reads)
    found = tuple(each for each in subterms if reads[attribute].issuperset(design.reads(each.factors)))
    if not found:
        raise unknown_name("a sensitive term by itself", attribute, design.term_names(design.sensitive))
    return Terms(found)


class OnAttributes(Exact):
    """Reads the columns [L, S]: those of the legitimate factors, then those of the attributes."""

    power = 0.5

    def __init__(self, bound: CoDBound, design: Design, mixing: Array | None) -> None:
        super().__init__(bound, [Comparison(bound.attribute)])
        self.constraint, self.mixing = bound.constraint, mixing
        if bound.attribute is not None and self.mixing is not None:
            raise InputError(
                advice("A bound for each attribute cannot cover the features that {} gives them all. ", kernel=""),
                'Use one eps, or Kernel(on="predictors").',
            )
        self.design, self.legitimate = design, design.legitimate if bound.adjusted else Terms(())
        self.sensitive = design.sensitive if bound.attribute is None else terms_of(design, bound.attribute)

    def columns(self, rows: Rows) -> tuple[Array, Array]:
        """Which of the rows the bound covers, and [L, S] on those."""

        def read() -> tuple[Array, Array]:
            values, allowed = (
                term_columns(rows.chunk, self.design, [self.legitimate, self.sensitive]),
                self.legitimate.width,
            )
            values = values if self.mixing is None else np.c_[values[:, :allowed], values[:, allowed:] @ self.mixing]
            covered = ~np.isnan(values[:, 0])
            if self.constraint.covers:
                covered &= self.constraint.covers(rows.y)
            return covered, values[covered]

        return rows.once(self, read)


class Determination(OnAttributes):
    """A CoD. With legitimate factors it is semi-partial: what S explains beyond L, over the whole variance."""

    def covered_values(self, rows: Rows) -> tuple[Array, Array]:
        """Which rows are covered, and [L, S, z, y] on those."""
        covered, columns = self.columns(rows)
        picked = slice(None) if covered.all() else covered
        return covered, np.hstack([columns, rows.z[picked, 1:], rows.y[picked, None]])

    def summarise(self, rows: Rows) -> SubsetMoments:
        covered, values = self.covered_values(rows)
        moments = Moments.of([(values, None if rows.weights is None else rows.weights[covered])])
        return SubsetMoments(moments, float(rows.mass.sum()), values.shape[1] - rows.z.shape[1])

    def split(self, summary: SubsetMoments) -> tuple[Decomposition, int, Array]:
        """The decomposition on [L, S], how many of its tested directions are L's, and z as vectors of the root."""
        root = summary.root()
        decomposition = self.constraint.decompose(root, summary.width)
        allowed = int((decomposition.columns < self.legitimate.width).sum())
        return decomposition, allowed, root[:, summary.width : -1]

    def values(self, summary: SubsetMoments, point: Array, decision: Decision | None) -> Array:
        # Rows of one group show nothing about fairness. A CoD of 0 would say that they show it to be perfect.
        if summary.moments is None or not summary.moments.sd[self.legitimate.width : summary.width].any():
            return np.array([np.nan])
        decomposition, allowed, z = self.split(summary)
        explained, total = decomposition.split(scores := z @ point[1:])
        return np.array([cod(np.sum(explained[allowed:] ** 2), np.sum(total**2), 1e-13 * np.sum(scores**2))])

    def restrictions(self, summary: SubsetMoments, limits: Array) -> list[Restriction]:
        if summary.moments is None:
            raise InputError(f"The bound on the {self.bound.title} covers no row: none has all of its attributes.")
        decomposition, allowed, z = self.split(summary)
        explained, total = decomposition.split(z)
        return [Quadratic(explained[allowed:] * (limits[0] < 1), total, float(limits[0]))]

    def equations(self, summary: SubsetMoments, point: Array, limits: Array, binding: Array) -> Equations:
        (restriction,), w, eps = self.restrictions(summary, limits), point[1:], float(limits[0])
        assert isinstance(restriction, Quadratic) and summary.moments is not None
        zero, padded = eps < ROUNDED_EPS, np.pad(restriction.matrix, (1, 0))
        gradients = np.pad(restriction.explained, ((0, 0), (1, 0))) if zero else (padded @ point)[None]
        terms = partial(self._terms, summary, *self.split(summary), w, 0.0 if zero else eps)
        return Equations(gradients, lambda multipliers: padded * (0.0 if zero else multipliers[0]), terms)

    def _terms(
        self,
        summary: SubsetMoments,
        decomposition: Decomposition,
        allowed: int,
        vectors: Array,
        w: Array,
        eps: float,
        rows: Rows,
        multipliers: Array,
    ) -> tuple[Array, Array]:
        """The variance that some columns explain of a score p has the influence 2pe - e², with e the fit of p to them.

        What S explains beyond L is the difference of two such, and z and p are first cleared of the given columns.
        """
        assert summary.moments is not None
        covered, values = self.covered_values(rows)
        values -= summary.moments.mean
        given, coordinates = decomposition.given.shape[1], decomposition.coordinates(values).T
        slopes, s = decomposition.tested.T @ vectors, coordinates[:, given:]
        z = values[:, summary.width : -1] - coordinates[:, :given] @ (decomposition.given.T @ vectors)
        beyond = z - s[:, :allowed] @ slopes[:allowed]
        if not eps:
            gradient, equations = (
                beyond * (s[:, allowed:] @ multipliers)[:, None],
                s[:, allowed:] * (beyond @ w)[:, None],
            )
        else:
            fitted = s[:, allowed:] @ slopes[allowed:]
            p, left, e = z @ w, beyond @ w, fitted @ w
            gradient = multipliers[0] * (beyond * e[:, None] + fitted * (left - e)[:, None] - eps * z * p[:, None])
            equations = (left * e - (e**2 + eps * p**2) / 2)[:, None]
        found = np.zeros((len(rows), rows.z.shape[1] + len(multipliers)))
        found[covered, 1:] = np.c_[gradient, equations] * (summary.weight / summary.moments.weight)
        return found[:, : rows.z.shape[1]], found[:, rows.z.shape[1] :]


@dataclass(eq=False)
class SubsetMoments:
    """The `moments` of [L, S, z, y] on the rows that a bound covers, among rows of this `weight` in all.

    `width` is the number of columns in [L, S].
    """

    moments: Moments | None
    weight: float
    width: int
    _root: Array | None = None

    def __add__(self, other: SubsetMoments) -> SubsetMoments:
        both = self.moments + other.moments if self.moments and other.moments else self.moments or other.moments
        return SubsetMoments(both, self.weight + other.weight, self.width)

    def correlations(self, columns: int, points: Array) -> Array:
        """(columns, points): of the first of [L, S] with the score at each of the points (1 + k, points)."""
        if self.moments is None:
            return np.full((columns, points.shape[1]), np.nan)
        root, sd = self.root(), self.moments.sd[:columns]
        scores = root[:, self.width : -1] @ points[1:]
        found = ratio(root[:, :columns].T @ scores, np.outer(sd, np.linalg.norm(scores, axis=0)), 0.0)
        return np.where(sd[:, None], found, np.nan)

    def slopes(self, w: Array) -> Array:
        """Of the score's regression on [L, S]."""
        if self.moments is None:
            return np.full((self.width, *w.shape[1:]), np.nan)
        return np.linalg.lstsq(self.root()[:, : self.width], self.root()[:, self.width : -1] @ w, rcond=None)[0]

    def root(self) -> Array:
        assert self.moments is not None
        if self._root is None:
            self._root = self.moments.rough_root()
        return self._root


Covers = Callable[[Array], Array] | None


class Criterion(Measure):
    """A criterion: a measure, from 0 to 1, of how far scores depend on the sensitive attributes. `eps` limits it.

    Attributes
    ----------
    kind : its name in `criterion=` too
    among : who is compared with whom, if not everyone with everyone
    covers : if the measure is over some rows only, a method that picks them by their responses
    form : if it is no CoD, the class of `Inequalities` that stands for it
    """

    among: ClassVar[str | None] = None
    covers: Covers = None
    form: ClassVar[Any] = None

    def decompose(self, root: Array, n_sensitive: int) -> Decomposition:
        """Its form for a solver, from a root of the covariance of [S, ..., y] on the rows that it covers."""
        return Decomposition.of(root, n_sensitive)

    def value(self, root: Array, n_sensitive: int) -> float:
        """For one model's scores together, from such a root of [S, scores, y]. Any predictor may have given them."""
        explained, total = self.decompose(root, n_sensitive).split(scores := root[:, n_sensitive:-1])
        return cod((explained**2).sum(), (total**2).sum(), 1e-13 * (scores**2).sum())


CRITERIA: Registry[Criterion] = Registry()
