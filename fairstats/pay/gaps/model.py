"""The fitted regression of pay on the controls and on indicators of the groups."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fairstats.audit.reading.grouping import Grouping
from fairstats.core.arrays import Array
from fairstats.pay.gaps.regression import PayFit, PayRegression
from fairstats.pay.payroll import Payroll


@dataclass(frozen=True, eq=False)
class PayModel:
    """A regression and its fit to pay. Each (attribute, code) but a reference has one of the `group_columns`."""

    regression: PayRegression
    fit: PayFit
    group_columns: dict[tuple[str, int], int]

    @classmethod
    def of(cls, payroll: Payroll, references: Mapping[Grouping, int], cov_type: str) -> PayModel:
        """People whose attribute is unknown are a group of their own, so that they count for the other attributes."""
        rows = payroll.modelled
        indicators: dict[tuple[str, int], Array] = {}
        for grouping, reference in references.items():
            codes = grouping.codes(payroll.codes)[rows]
            for code in np.unique(codes).tolist():
                if code != reference:
                    indicators[grouping.name, code] = codes == code

        # The shape is given because there may be no groups but the references.
        groups = np.array(list(indicators.values())).reshape(-1, rows.sum()).T
        regression = PayRegression(payroll.controls, groups, payroll.weights[rows], cov_type)
        first_column = len(payroll.controls.column_terms)
        group_columns = {group: column for column, group in enumerate(indicators, first_column)}
        return cls(regression, regression.solve(payroll.response), group_columns)
