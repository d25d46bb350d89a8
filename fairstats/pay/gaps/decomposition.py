"""What explains a gap: each term's coefficients times the groups' difference in its means.

The coefficients are those of the regression on everyone (Gelbach, 2016), or of one on the reference alone, as Oaxaca
and Blinder had them.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from fairstats.core.arrays import Array, ratio
from fairstats.data.columns import Label
from fairstats.data.labels import labelled_index
from fairstats.errors import ConvergenceError
from fairstats.pay.gaps.comparisons import GroupGap, GroupKey
from fairstats.pay.gaps.regression import PayFit, PayRegression

UNEXPLAINED = "(unexplained)"
COLUMNS = ("contribution", "se", "contribution_low", "contribution_high", "explained_gap")

# An attribute, one of its groups, and a term.
TermKey = tuple[str, Label, str]


class TermContribution(NamedTuple):
    """A term's part of the difference in mean response between a group and its reference."""

    estimate: float
    se: float


def pooled_decomposition(gaps: Sequence[GroupGap]) -> pd.DataFrame:
    """By (attribute, group, term), with the regression on everyone. What is unexplained is the adjusted gap."""
    rows: dict[TermKey, Array] = {}
    for gap in gaps:
        rows |= _rows(gap, _pooled_contributions(gap), gap.adjusted("adjusted_gap"))
    return _table(rows)


def reference_decomposition(gaps: Sequence[GroupGap]) -> tuple[pd.DataFrame, dict[GroupKey, int]]:
    """The same with a regression on the reference alone, and how many of each group cannot be priced by it."""
    rows: dict[TermKey, Array] = {}
    left_out = {}
    for gap in gaps:
        contributions, left_out[gap.key] = _reference_contributions(gap)
        if contributions:
            unexplained_gap = float(gap.comparison.as_gap(contributions[UNEXPLAINED].estimate))
            rows |= _rows(gap, contributions, unexplained_gap)
    return _table(rows), left_out


def _pooled_contributions(gap: GroupGap) -> dict[str, TermContribution]:
    payroll = gap.comparison.payroll
    model = gap.model
    # Other attributes explain part of the gap, as controls do. The group's own attribute explains none.
    group_terms = [None if attribute == gap.attribute else attribute for attribute, _ in model.group_columns]
    contributions = _decompose(
        model.regression,
        model.fit,
        column_terms=[*payroll.controls.column_terms, *group_terms],
        y=payroll.response,
        group_weights=model.regression.weights * gap.in_group,
        reference_weights=model.regression.weights * gap.in_reference,
    )
    contributions[UNEXPLAINED] = TermContribution(gap.adjusted("coef"), gap.adjusted("se"))
    return contributions


def _reference_contributions(gap: GroupGap) -> tuple[dict[str, TermContribution], int]:
    """With the number of the group who cannot be priced. There are no contributions if too few are left."""
    payroll = gap.comparison.payroll
    pooled = gap.model.regression
    other_attributes = {
        column: attribute for (attribute, _), column in gap.model.group_columns.items() if attribute != gap.attribute
    }
    regression = pooled.restricted_to(gap.in_reference, np.array(list(other_attributes), dtype=int))

    is_priced = _predictable_rows(regression)
    in_group = gap.in_group & is_priced
    left_out = int((gap.in_group & ~is_priced).sum())
    if in_group.sum() < gap.comparison.options.min_size:
        return {}, left_out

    y = payroll.response
    contributions = _decompose(
        regression,
        regression.solve(y),
        column_terms=[*payroll.controls.column_terms, *other_attributes.values()],
        y=y,
        group_weights=pooled.weights * in_group,
        reference_weights=pooled.weights * gap.in_reference,
    )
    return contributions, left_out


def _predictable_rows(regression: PayRegression) -> Array:
    """Which rows a regression on some of them can predict: a job that none of those has cannot be priced.

    Any response that the columns give exactly is reproduced on those rows and on no others, so a random one is tried.
    """
    generator = np.random.default_rng(0)
    coefficients = generator.normal(size=regression.z.shape[1]) * ratio(1.0, np.ptp(regression.z, axis=0), 0.0)
    effects = generator.normal(size=regression.d.shape[1])
    y = regression.z @ coefficients + regression.d @ effects
    return np.asarray(np.abs(regression.solve(y).residuals) < 1e-6)


def _decompose(
    regression: PayRegression,
    fit: PayFit,
    *,
    column_terms: Sequence[str | None],
    y: Array,
    group_weights: Array,
    reference_weights: Array,
) -> dict[str, TermContribution]:
    """Each term's part of the difference in mean y, and then the rest.

    The weights are the rows' in the two means. `column_terms` has None for a column that explains nothing. A part errs
    both through the two means and through the coefficients, so each row's influence on it is the sum of the two.
    """
    group_weights = group_weights / group_weights.sum()
    reference_weights = reference_weights / reference_weights.sum()
    contrast = group_weights - reference_weights
    residuals = regression.adjusted_residuals(fit)

    def influence_on_means(values: Array) -> Array:
        return np.asarray(_influence_on_mean(values, group_weights) - _influence_on_mean(values, reference_weights))

    contributions = {}
    unexplained = float(contrast @ y)
    unexplained_influence = influence_on_means(y)
    for term, fitted, row_weights in _fitted_terms(regression, fit, column_terms, contrast):
        estimate = float(contrast @ fitted)
        influence = influence_on_means(fitted) + row_weights * residuals
        contributions[term] = TermContribution(estimate, regression.standard_error(influence))
        unexplained = unexplained - estimate
        unexplained_influence = unexplained_influence - influence
    contributions[UNEXPLAINED] = TermContribution(unexplained, regression.standard_error(unexplained_influence))
    return contributions


def _influence_on_mean(values: Array, weights: Array) -> Array:
    """Each row's part in the error of a mean whose weights add up to 1."""
    # The mean has used up one of its rows' degrees of freedom.
    correction = np.sqrt(1 / max(1 - weights @ weights, 0.5))
    return np.asarray(correction * weights * (values - weights @ values))


def _fitted_terms(
    regression: PayRegression, fit: PayFit, column_terms: Sequence[str | None], contrast: Array
) -> Iterator[tuple[str, Array, Array]]:
    """Each term's name, its part of each fitted value, and the rows' weights in its coefficients' contrast."""
    column_differences = contrast @ regression.z
    for term in dict.fromkeys(column_terms):
        if term is None:
            continue
        in_term = np.array(column_terms) == term
        fitted = regression.z[:, in_term] @ fit.coefficients[in_term]
        yield term, fitted, regression.row_weights(column_differences * in_term)

    level_differences = regression.d.T @ contrast
    # Without absorbed factors, the one level is the intercept, which is no term.
    for (term, codes), levels in zip(regression.controls.absorbed.items(), regression.effects.levels, strict=False):
        level_contrast = np.zeros(len(level_differences))
        level_contrast[levels] = level_differences[levels]
        try:
            row_weights = regression.row_weights(np.zeros_like(column_differences), level_contrast)
        except ConvergenceError:  # the factors coincide in a way that leaves this one's share open
            row_weights = np.full(len(contrast), np.nan)
        yield term, fit.effects[levels][codes], row_weights


def _rows(gap: GroupGap, contributions: Mapping[str, TermContribution], unexplained_gap: float) -> dict[TermKey, Array]:
    """One group's rows of the table: the controls as they were written, the other attributes, and the rest."""
    payroll = gap.comparison.payroll
    in_order = dict.fromkeys([*payroll.terms, *payroll.codes, UNEXPLAINED])
    terms = [term for term in in_order if term in contributions]
    estimates, se = np.array([contributions[term] for term in terms]).T
    half_width = scipy.special.stdtrit(gap.adjusted("df"), (1 + gap.comparison.options.level) / 2) * se

    shares = _as_shares_of_pay(gap, estimates)
    shares[-1] = unexplained_gap
    figures = np.column_stack([estimates, se, estimates - half_width, estimates + half_width, shares])
    return {(*gap.key, term): row for term, row in zip(terms, figures, strict=True)}


def _as_shares_of_pay(gap: GroupGap, estimates: Array) -> Array:
    """In percent the parts cannot add up exactly and in any order, so all are converted at one rate.

    That is the slope of the gap between the last of the estimates, which is unexplained, and their sum.
    """
    unexplained = estimates[-1]
    explained = estimates.sum() - unexplained
    step = explained if abs(explained) > 1e-8 else 1e-8
    change = float(gap.comparison.as_gap(unexplained + step) - gap.comparison.as_gap(unexplained))
    return np.asarray(estimates * change / step)


def _table(rows: Mapping[TermKey, Array]) -> pd.DataFrame:
    if rows:
        index = labelled_index(list(rows), "term")
    else:
        index = pd.MultiIndex.from_tuples([], names=["attribute", "group", "term"])
    return pd.DataFrame(list(rows.values()), index, list(COLUMNS), float)
