"""What explains a gap: each term's coefficients times the groups' difference in its means (Gelbach, 2016)."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from fairstats.core.arrays import Array, ratio
from fairstats.errors import ConvergenceError
from fairstats.pay.gaps.regression import PayFit, Regression

UNEXPLAINED = "(unexplained)"


def decompose(
    regression: Regression, solution: PayFit, owners: list[str], y: Array, group: Array, reference: Array
) -> dict[str, tuple[float, float]]:
    """Each term's part of the difference in mean y, and then the rest, with their standard errors.

    `group` and `reference` are the rows' weights in the two means. `owners` names each column's term, or is "" for a
    column that explains nothing. A part errs both through the two means and through the coefficients.
    """
    group, reference = group / group.sum(), reference / reference.sum()
    contrast, errors, found = group - reference, regression.errors(solution), {}
    # Each mean has used up one of its rows' degrees of freedom.
    scales = [np.sqrt(1 / max(1 - each @ each, 0.5)) * each for each in (group, reference)]

    def of_means(values: Array) -> Array:
        return np.asarray(scales[0] * (values - group @ values) - scales[1] * (values - reference @ values))

    rest, its_influence = float(contrast @ y), of_means(y)
    for term, values, row_weights in _terms(regression, solution, owners, contrast):
        part, influence = float(contrast @ values), of_means(values) + row_weights * errors
        found[term] = part, regression.standard_error(influence)
        rest, its_influence = rest - part, its_influence - influence
    return found | {UNEXPLAINED: (rest, regression.standard_error(its_influence))}


def _terms(
    regression: Regression, solution: PayFit, owners: list[str], contrast: Array
) -> Iterator[tuple[str, Array, Array]]:
    """Each term's name, its part of each fitted value, and the rows' weights in its coefficients' contrast."""
    differences, by_level = contrast @ regression.z, regression.d.T @ contrast
    for term in filter(None, dict.fromkeys(owners)):
        own = np.array(owners) == term
        yield term, regression.z[:, own] @ solution.coefficients[own], regression.row_weights(differences * own)
    factors = zip(regression.controls.absorbed.items(), regression.effects.levels, strict=False)
    for (term, codes), levels in factors:
        on_levels = np.zeros(len(by_level))
        on_levels[levels] = by_level[levels]
        try:
            row_weights = regression.row_weights(0 * differences, on_levels)
        except ConvergenceError:  # the factors coincide in a way that leaves this one's share open
            row_weights = np.full(len(contrast), np.nan)
        yield term, solution.effects[levels][codes], row_weights


def predictable(regression: Regression) -> Array:
    """Which rows a regression on some of them can predict: a job that none of those has cannot be priced.

    Any response that the columns give exactly is reproduced on those rows and on no others, so a random one is tried.
    """
    generator, z, d = np.random.default_rng(0), regression.z, regression.d
    y = z @ (generator.normal(size=z.shape[1]) * ratio(1.0, np.ptp(z, axis=0), 0.0)) + d @ generator.normal(
        size=d.shape[1]
    )
    return np.asarray(np.abs(regression.solve(y).residuals) < 1e-6)
