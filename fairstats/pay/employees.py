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


@dataclass(frozen=True, eq=False)
class ExpectedPay:
    """Predictions as if everyone were of the reference groups, on the regression's rows and scale.

    Attributes
    ----------
    sd : of a person's pay about the `fitted` value, if the errors are alike. It includes the error of the fit
    df : the degrees of freedom of that
    """

    fitted: Array
    sd: Array
    df: int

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
        return cls(fitted, np.sqrt(variance), df)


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
        "excluded": pd.Categorical.from_codes(payroll.left_out, REASONS),
    }
    return pd.DataFrame(columns, payroll.index)
