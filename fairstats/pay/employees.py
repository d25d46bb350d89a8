"""Each person's pay beside what the regression expects of someone like them in the reference groups."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy

from fairstats.core.arrays import Array, ratio
from fairstats.pay.gaps.model import PayModel
from fairstats.pay.payroll import REASONS, Payroll

# Pay that differs from another figure by less than this share of it differs only by rounding.
ROUNDING = 1e-9
# Pay is a question about the data if it is so many robust standard deviations from the fit, and off by this factor.
REVIEW_SDS = 3.5
REVIEW_FACTOR = 1.25


@dataclass(frozen=True, eq=False)
class ExpectedPay:
    """Predictions as if everyone were of the reference groups, on the regression's rows and scale.

    Attributes
    ----------
    sd : of a person's pay about the `fitted` value, if the errors are alike. It includes the error of the fit
    df : the degrees of freedom of that
    is_doubtful : whether the pay is so far from that of like people in the person's own group that it needs review
    """

    fitted: Array
    sd: Array
    df: int
    is_doubtful: Array

    @classmethod
    def of(cls, payroll: Payroll, model: PayModel) -> ExpectedPay:
        regression = model.regression
        residuals = model.fit.residuals

        # The columns are centred, so a group's members are the rows at which its column is positive.
        group_columns = list(model.group_columns.values())
        membership = np.zeros_like(regression.z)
        membership[:, group_columns] = regression.z[:, group_columns] > 0
        fitted = payroll.response - residuals - membership @ model.fit.coefficients

        df = regression.count - regression.rank
        error_variance = ratio(regression.weights @ residuals**2, df)
        variance = error_variance * (1 + regression.prediction_variance(membership))
        return cls(fitted, np.sqrt(variance), df, _are_doubtful(payroll, residuals))


def _are_doubtful(payroll: Payroll, residuals: Array) -> Array:
    """The spread is measured by the median deviation, which the doubtful cannot inflate."""
    deviations = residuals - np.median(residuals)
    robust_sd = np.median(np.abs(deviations)) / scipy.special.ndtri(0.75)
    if payroll.in_logs:
        is_far = np.abs(deviations) > np.log(REVIEW_FACTOR)
    else:
        usual = payroll.response - deviations
        is_far = (payroll.response > REVIEW_FACTOR * usual) | (REVIEW_FACTOR * payroll.response < usual)
    return np.asarray(is_far & (np.abs(deviations) > REVIEW_SDS * robust_sd))


def employee_table(payroll: Payroll, expected: ExpectedPay, level: float) -> pd.DataFrame:
    """For each row that was given, the expected pay with its prediction interval, and how the pay compares."""

    def on_all_rows(values: Array) -> Array:
        column = np.full(len(payroll.pay), np.nan)
        column[payroll.modelled] = values
        return column

    def in_money(response: Array) -> Array:
        return on_all_rows(np.exp(response) if payroll.in_logs else response)

    half_width = scipy.special.stdtrit(expected.df, (1 + level) / 2) * expected.sd
    expected_pay = in_money(expected.fitted)
    low = in_money(expected.fitted - half_width)
    high = in_money(expected.fitted + half_width)
    z = ratio(payroll.response - expected.fitted, np.maximum(expected.sd, ROUNDING * np.abs(expected.fitted)))
    columns = {
        "pay": payroll.pay,
        "expected": expected_pay,
        "expected_low": low,
        "expected_high": high,
        "z": on_all_rows(z),
        "shortfall": expected_pay - payroll.pay,
        "flag": payroll.pay < low * (1 - ROUNDING),
        "review": on_all_rows(expected.is_doubtful) == 1,
        "excluded": pd.Categorical.from_codes(payroll.left_out, REASONS),
    }
    return pd.DataFrame(columns, payroll.index)
