"""`fair_path`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from fairstats.core.arrays import Array
from fairstats.core.kernels import Kernel
from fairstats.design.learning import learn
from fairstats.design.maps import LinearMap
from fairstats.design.opening import caller_namespace, open_source
from fairstats.design.rows import Rows
from fairstats.design.sources import Source
from fairstats.errors import InputError, listing, warn
from fairstats.models import arguments, fitting, scoring
from fairstats.models.confidence import TooFewRows, doubt, training_bound
from fairstats.models.study import Study
from fairstats.results.path import PathResults
from fairstats.results.records import Baseline, Settings
from fairstats.results.regression import RegressionResults

DEFAULT_POINTS = 21


def fair_path(
    formula: str,
    data: Any = None,
    *,
    sensitive: Any,
    eps: float | Sequence[float] | Array | None = None,
    test: Any = None,
    family: Any = None,
    ridge: float | None = None,
    criterion: str = "parity",
    blind: bool = False,
    confidence: float | None = None,
    kernel: Kernel | str | None = None,
    weights: Any = None,
    cluster: Any = None,
    offset: Any = None,
    exposure: Any = None,
    missing: str = "drop",
    seed: int = 0,
) -> PathResults:
    """Fit at many bounds, with the exact solver and one set of moments.

    Arguments not listed are as in `fair_ols` and `fair_glm`.

    Parameters
    ----------
    eps : sequence of float, optional
        The default is 21 bounds from 0 to the unconstrained fit's CoD.
    test : optional
        Held-out rows. The table gains their figures, and `audit`, `select` and `plot` use them.
    family : {"binomial", "poisson"}, optional
        For a path of GLMs. The default is least squares.

    Returns
    -------
    PathResults

    Examples
    --------
    >>> import fairstats as fs
    >>> path = fs.fair_path("wage ~ education + occupation + union", fs.datasets.load("wages"), sensitive="gender")
    >>> path.table.shape[0]
    21
    >>> fit = path.select(impact_ratio=0.8)
    >>> bool(fit.audit().groups["impact_ratio"].min() >= 0.8)
    True
    """
    grid = None if eps is None else arguments.eps_grid(eps)
    settings = arguments.settings_of(family, ridge, "exact", criterion, blind, confidence, kernel, seed)
    roles = {"weights": weights, "cluster": cluster, "offset": offset, "exposure": exposure}
    plan, source = arguments.plan_of(formula, data, sensitive, caller_namespace(), settings, **roles)
    study = Study.of(learn(plan, source, missing), settings)
    held_out = None if test is None else _test_source(study, test)
    if grid is None:
        grid = fitting.default_bounds(study, DEFAULT_POINTS)[confidence is not None :] or [1.0]
    bounds = _training_bounds(study, grid)
    estimates = study.estimates(list(bounds.values()))
    caveats = [fitting.caveat(each) for each in estimates if each.solution.eps]
    for note in dict.fromkeys([*study.notes(), *caveats, doubt(study, grid[0])]):
        if note:
            warn(f"On this path: {note}")
    linear, engine, figures = study.linear_map(estimates), _Engine(study), study.table(estimates)
    figures.insert(0, "eps", list(bounds))
    figures.insert(3, "binding", [each.solution.certificate.case != "slack" for each in estimates])
    if confidence is not None:
        figures.insert(1, "bound", list(bounds.values()))
    if held_out is not None:
        figures = figures.join(engine.score(linear, held_out).add_prefix("test_"))
    return PathResults(engine, figures, linear, held_out)


def _test_source(study: Study, test: Any) -> Source:
    reader = study.rows.reader
    names = [*reader.design.variables, *reader.roles.offsets, *filter(None, [reader.roles.weights])]
    if loose := [name for name in names if name in ("weights=", "offset=", "exposure=")]:
        raise InputError(f"With test=, {loose[0][:-1]} must be the name of a column that both sets of rows have.")
    return open_source(test).select(names)


def _training_bounds(study: Study, grid: Sequence[float]) -> dict[float, float]:
    bounds = {}
    for eps in grid:
        try:
            bounds[eps] = training_bound(study, eps)
        except TooFewRows:
            if not bounds and eps == grid[-1]:
                raise
    if omitted := [float(f"{eps:.3g}") for eps in grid if eps not in bounds]:
        warn(
            f"The sample is too small to promise eps of {listing(omitted)} with that confidence, "
            "so the path leaves them out."
        )
    return bounds


@dataclass(frozen=True, eq=False)
class _Engine:
    study: Study

    @property
    def rows(self) -> Rows:
        return self.study.rows

    @property
    def settings(self) -> Settings:
        return self.study.settings

    @property
    def baselines(self) -> tuple[Baseline, ...]:
        return self.study.baselines

    @property
    def column_sd(self) -> Array:
        return self.study.moments.sd[:-1]

    def result(self, eps: float) -> RegressionResults:
        return fitting.fit(self.study, eps)

    def score(self, linear: LinearMap, source: Source | None) -> pd.DataFrame:
        found = scoring.score(self.study, linear, source or self.rows.source.derive(self.rows.reader.usable))
        if found.skipped:
            warn(f"{found.skipped:,} held-out rows have a level that training did not see, and are left out.")
        if found.constant:
            warn(f"{listing(found.constant)} has only one value in the held-out rows, so no CoD there covers it.")
        return found.table
