"""A regression's rows reduced to moments. Every bound, and the plain fits beside them, are solved from one study."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from fairstats.core import problem, programs, screening
from fairstats.core.arrays import Array, ratio, triangle
from fairstats.core.irls import Estimate
from fairstats.core.moments import Moments
from fairstats.core.solve import solve_many
from fairstats.design.features import with_kernel
from fairstats.design.maps import LinearMap
from fairstats.design.rows import Roles, Rows
from fairstats.design.spec import Design
from fairstats.errors import ConvergenceError, InputError, SeparationError, listing, warn
from fairstats.models import likelihood
from fairstats.results.path import error_name
from fairstats.results.records import Baseline, Settings
from fairstats.results.regression_text import WITH, WITHOUT, error_of


def constant_attributes(design: Design, sd: Array) -> list[str]:
    """The sensitive attributes with one value, given the standard deviations of [S, ...]."""
    found, start = [], 0
    for piece in design.sensitive.pieces:
        if len(piece.factors) == 1 and not sd[start : start + len(piece.names)].any():
            found.append(design.factors[piece.factors[0]].name)
        start += len(piece.names)
    return found


def check_sensitive_varies(rows: Rows, sd: Array) -> None:
    for name in constant_attributes(rows.design, sd):
        raise InputError(f"The sensitive attribute {name!r} has only one value in the rows used.")


@dataclass(frozen=True, eq=False)
class Study:
    """`root` is a triangular root of the covariance of [S, X, y].

    For a plain fit without S, `only` holds the positions of the predictors that it may use.
    """

    rows: Rows
    settings: Settings
    moments: Moments
    root: Array
    only: Array | None = None

    @classmethod
    def of(cls, rows: Rows, settings: Settings, checked: bool = True) -> Study:
        """Unless `checked`, as for a fold, a sensitive column may be constant."""
        rows = with_kernel(rows, settings.kernel)
        design, count = rows.design, rows.census.used
        width = design.sensitive.width + design.predictors.width
        programs.check_size(settings.method, width)
        if width + 1 > count and not settings.ridge:
            raise InputError(
                f"The model has more columns ({width + 1:,}) than rows ({count:,}). Use fewer terms, or a ridge."
            )
        # Kernel features are always too collinear for cross-products.
        moments = rows.moments(factored=settings.kernel is not None)
        if (root := moments.root()) is None:
            moments = rows.moments(factored=True)
            root = moments.root()
        assert root is not None
        if not moments.sd[-1]:
            raise InputError(f"The response {design.outcome.name!r} has only one value in the rows used.")
        if checked:
            check_sensitive_varies(rows, moments.sd)
        return cls(rows, settings, moments, root)

    @cached_property
    def basis(self) -> screening.Basis:
        design, settings, mean = self.rows.design, self.settings, self.moments.mean
        s, width, kernel = design.sensitive.width, len(mean) - 1, settings.kernel is not None
        keep_all = kernel or width + 1 > self.moments.count
        if self.only is None:
            return screening.screen(
                self.root,
                mean,
                len(design.sensitive.names),
                s,
                np.arange(s, width),
                kernel=kernel,
                keep_all=keep_all,
                blind=settings.blind,
            )
        return screening.screen(self.root, mean, 0, 0, self.only, kernel=kernel, keep_all=keep_all, blind=False)

    def geometry_from(self, root: Array) -> problem.Geometry:
        settings = self.settings
        return problem.build(
            root, self.basis.n_sensitive, blind=settings.blind, odds=settings.odds,
            ridge=settings.ridge / self.moments.count, standardised=self.basis.standardised,
        )  # fmt: skip

    @cached_property
    def geometry(self) -> problem.Geometry:
        return self.geometry_from(self.basis.root)

    @cached_property
    def to_coefficients(self) -> Array:
        """(S and X columns, k): a solution's w as coefficients on the design."""
        return self.basis.expand(self.geometry.to_params)

    @property
    def names(self) -> list[str]:
        return self.rows.design.sensitive.names + self.rows.design.predictors.names

    def estimates(self, bounds: Sequence[float], method: str = "exact") -> list[Estimate]:
        geometry = self.geometry
        if self.settings.family:
            names = None if self.settings.kernel else self.names
            return likelihood.fit_all(
                self.rows, self.settings.family, geometry, self.moments, self.to_coefficients, bounds, method, names
            )
        solutions = solve_many([(geometry.problem, bound) for bound in bounds], method)
        residuals = geometry.root[:, -1:] - geometry.fitted @ np.array([solution.w for solution in solutions]).T
        level = float(self.moments.mean[-1])
        return [
            Estimate(solution, level, float(error))
            for solution, error in zip(solutions, (residuals**2).sum(axis=0), strict=True)
        ]

    def coefficients(self, estimates: Sequence[Estimate]) -> Array:
        """(S and X columns, estimates)."""
        return self.to_coefficients @ np.array([estimate.solution.w for estimate in estimates]).T

    def linear_map(self, estimates: Sequence[Estimate]) -> LinearMap:
        design, roles, blind = self.rows.design, self.rows.reader.roles, self.settings.blind
        coefficients, level = self.coefficients(estimates), np.array([estimate.level for estimate in estimates])
        if not self.settings.family:  # a GLM's level was fitted to the rounded means themselves
            level += self.moments.rounding[:-1] @ coefficients
        read = slice(design.sensitive.width * blind, None)
        relations, aliased = self._relations
        return LinearMap(
            design, blind, self.moments.mean[:-1][read], coefficients[read], level,
            Roles(offset=roles.offset, exposure=roles.exposure), relations[read] if aliased else None, aliased,
        )  # fmt: skip

    @cached_property
    def _relations(self) -> tuple[Array, tuple[str, ...]]:
        """The dependencies among the columns that prediction reads."""
        basis, s = self.basis, self.rows.design.sensitive.width
        if self.settings.kernel or not len(basis.aliased):
            return np.empty((0, 0)), ()
        kept, aliased = np.setdiff1d(np.r_[np.arange(s), basis.predictors], basis.aliased), basis.aliased
        if self.settings.blind:
            kept, aliased = kept[kept >= s], aliased[aliased >= s]
        relations = screening.relations(self.root, self.moments.mean, kept, aliased)
        hold = np.linalg.norm(self.root[:, :-1] @ relations, axis=0) < 0.01
        return relations[:, hold], tuple(self.names[position] for position in aliased[hold])

    def correlations(self, coefficients: Array) -> Array:
        """(linear S columns, estimates)."""
        s, predictions = len(self.rows.design.sensitive.names), self.root[:, :-1] @ coefficients
        return ratio(
            self.root[:, :s].T @ predictions, np.outer(self.moments.sd[:s], np.linalg.norm(predictions, axis=0)), 0.0
        )

    def table(self, estimates: Sequence[Estimate]) -> pd.DataFrame:
        """CoD, error and correlations on the training rows."""
        deviances = np.array([estimate.deviance for estimate in estimates])
        cods = np.array([estimate.solution.cod for estimate in estimates])
        return self.frame(cods, deviances, self.correlations(self.coefficients(estimates)))

    def frame(self, cods: Array, deviances: Array, correlations: Array) -> pd.DataFrame:
        names = ["cod", error_name(self.settings), *(f"corr[{name}]" for name in self.rows.design.sensitive.names)]
        return pd.DataFrame(np.c_[cods, error_of(self.settings, deviances), correlations.T], columns=names)

    def variant(self, only: Array | None = None, **changes: object) -> Study:
        """Other settings on the same moments."""
        return Study(self.rows, replace(self.settings, **changes), self.moments, self.root, only)  # type: ignore[arg-type]

    @cached_property
    def baselines(self) -> tuple[Baseline, ...]:
        """Unconstrained fits with and without S. They keep a ridge only if they cannot do without one."""
        design = self.rows.design
        sensitive = set(design.reads(design.sensitive))
        free = [
            not any(sensitive.intersection(design.factors[position].variables) for position in piece.factors)
            for piece in design.predictors.pieces
            for _ in piece.names
        ]
        choices: dict[str, Array | None] = {WITH: None}
        if not self.settings.kernel:
            choices[WITHOUT] = design.sensitive.width + np.flatnonzero(free)
        elif all(free):
            choices[WITHOUT] = design.sensitive.width + np.arange(design.predictors.width)
        needs_ridge = self.settings.kernel or self.settings.family or len(self.root) > self.moments.count
        found = []
        for name, only in choices.items():
            plain = self.variant(
                only, blind=only is not None, criterion="parity", ridge=self.settings.ridge if needs_ridge else 0.0
            )
            try:
                estimates = plain.estimates([1.0])
            except (SeparationError, ConvergenceError) as error:
                warn(f"Comparisons leave out the model {name!r}, which has no fit. {error}")
                continue
            linear = plain.linear_map(estimates)
            found.append(Baseline(name, linear, estimates[0].deviance, self._cod(plain.coefficients(estimates)[:, 0])))
        return tuple(found)

    def _cod(self, coefficients: Array) -> float:
        """The bounded quantity, for any coefficients on the design."""
        s = self.rows.design.sensitive.width
        columns = [
            self.root[:, :s] @ self.basis.sensitive,
            self.root[:, :-1] @ coefficients[:, None],
            self.root[:, -1:],
        ]
        root = triangle(np.hstack(columns))
        summary, count = Moments(1, 1.0, np.zeros(len(root)), np.zeros(len(root)), root, True), self.basis.n_sensitive
        return float(summary.cod(np.arange(count), np.array([count]), -1 if self.settings.odds else None)[0])

    @cached_property
    def null_deviance(self) -> float:
        if not self.settings.family:
            return float(self.root[:, -1] @ self.root[:, -1])
        return self.variant(np.arange(0), blind=True, criterion="parity").estimates([1.0])[0].deviance

    def notes(self) -> list[str]:
        aliased = [self.names[position] for position in self.basis.aliased]
        if not aliased:
            return []
        return [f"Aliased, being constant or determined by other columns, and left out: {listing(aliased, 12)}."]
