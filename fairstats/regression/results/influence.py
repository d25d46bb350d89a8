"""How much each training row moves a fit, under its bounds."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from fairstats.core.arrays import Array, ratio
from fairstats.errors import InputError
from fairstats.formula.model_data import Block
from fairstats.regression.covariance.binding import BindingBounds
from fairstats.regression.covariance.scores import RowScores
from fairstats.regression.covariance.standard_errors import binding_equations
from fairstats.regression.model import BoundedEstimate, BoundedRegression


@dataclass(frozen=True, eq=False, repr=False)
class RowInfluence:
    """Diagnostics for each training row, under statsmodels' names. Without a bound they are statsmodels' figures.

    Under one, a row also moves the fit by moving the bound. What leaving it out would do is then found by one Newton
    step. Distances are in the classical standard errors of a fit without the bound.
    """

    _table: pd.DataFrame

    @property
    def hat_matrix_diag(self) -> pd.Series:
        """Leverage: by how much a row's fitted value follows its own response."""
        return self._table["hat_diag"].copy()

    @property
    def dfbetas(self) -> pd.DataFrame:
        """What each row adds to each coefficient, in standard errors."""
        return self._table.filter(regex="^dfb_").rename(columns=lambda name: name.removeprefix("dfb_"))

    def summary_frame(self) -> pd.DataFrame:
        """A `dfb_` column for each coefficient; cooks_d, standard_resid, hat_diag and dffits_internal; and for least
        squares student_resid and dffits.

        Examples
        --------
        >>> import fairstats as fs
        >>> fit = fs.fair_ols("wage ~ education", fs.datasets.load("wages"), sensitive="gender", eps=1)
        >>> fit.get_influence().summary_frame().shape
        (534, 8)
        """
        return self._table.copy()

    def __repr__(self) -> str:
        return repr(self._table)


def row_influence(
    regression: BoundedRegression, estimate: BoundedEstimate, dispersion: float, names: Sequence[str]
) -> RowInfluence:
    """`names` are the coefficients, in the order in which they are shown."""
    _check_has_influence(regression)
    coordinates = regression.coordinates
    curvature, descent = regression.likelihood.derivatives(estimate.optimum)
    scores = RowScores.of(regression, estimate.optimum, _binding(regression, estimate, curvature, descent), "HC0")
    regression.likelihood.verify()
    rows = pd.concat(regression.data.reduce(partial(_deletions, scores), centre=coordinates.centre))
    leverage, pearson = rows.to_numpy().T[:2]
    steps = rows.to_numpy()[:, 2:]

    count = regression.data.counts.used
    rank = regression.likelihood.rank(estimate.optimum)
    information = curvature * count * coordinates.extent / dispersion
    standard = ratio(pearson * np.sqrt(coordinates.extent / dispersion), np.sqrt(np.maximum(1 - leverage, 0)))
    reach = np.sqrt(np.maximum(ratio(leverage, 1 - leverage), 0))
    figures = {
        "cooks_d": ((steps @ information) * steps).sum(axis=1) / rank,
        "standard_resid": standard,
        "hat_diag": leverage,
        "dffits_internal": standard * reach,
    }

    to_params = coordinates.to_params
    errors = np.sqrt(np.diag(to_params @ np.linalg.solve(information, to_params.T)))
    dfbetas = ratio(steps @ to_params.T, errors)
    if regression.options.family.least_squares:  # the errors' spread is estimated without the row too
        without_row = np.sqrt(ratio(count - rank - 1, np.maximum(count - rank - standard**2, 0)))
        dfbetas *= without_row[:, None]
        figures |= {"student_resid": standard * without_row, "dffits": standard * without_row * reach}
    own_order = ["Intercept", *regression.data.design.names[coordinates.read]]
    table = pd.DataFrame(dfbetas, rows.index, own_order)[list(names)].add_prefix("dfb_")
    return RowInfluence(table.assign(**figures))


def _binding(
    regression: BoundedRegression, estimate: BoundedEstimate, curvature: Array, descent: Array
) -> BindingBounds:
    equations = None if estimate.optimum.certificate.case == "degenerate" else binding_equations(regression, estimate)
    binding = None if equations is None else BindingBounds.of(equations, curvature, descent)
    if binding is None:
        raise InputError("This fit has no influence measures, as no formula gives how its optimum moves with the data.")
    return binding


def _check_has_influence(regression: BoundedRegression) -> None:
    family = regression.options.family
    if family.likelihood not in ("least_squares", "glm"):
        raise InputError(f"A {family.title} has no influence measures, as a row bears on more than its own score.")
    if regression.data.design.absorbed:
        raise InputError("Influence measures need every coefficient. Add the absorbed factors as terms with C().")


def _deletions(scores: RowScores, blocks: Iterator[Block]) -> list[pd.DataFrame]:
    return [pd.DataFrame(np.column_stack(scores.deletions(block)), block.chunk.index[block.rows]) for block in blocks]
