"""A payroll as arrays: who is paid what, which groups they are in, and their controls."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fairstats.audit.reading.grouping import Attribute
from fairstats.core.arrays import Array
from fairstats.data.columns import Label

# Why a row is left out. The last is left out of the regression only.
REASONS = ("missing pay", "zero pay", "negative pay", "no weight", "missing control")
USED, MISSING_CONTROL = -1, len(REASONS) - 1


@dataclass(frozen=True, eq=False, kw_only=True)
class Controls:
    """The factors that may explain pay, on the rows of the regression.

    Attributes
    ----------
    columns, owners : (rows, k), and the term that each column belongs to
    absorbed : for each factor that has no columns, each row's position among its levels
    variables : each column of the data behind these, as floats if it is a number, and else as such positions
    clusters : each row's position among the clusters, for each way of clustering
    """

    columns: Array
    owners: list[str]
    absorbed: dict[str, Array]
    variables: dict[str, Array]
    clusters: list[Array]

    def take(self, rows: Array) -> Controls:
        def recoded(codes: Array) -> Array:
            return np.unique(codes[rows], return_inverse=True)[1]

        return Controls(
            columns=self.columns[rows], owners=self.owners, clusters=list(map(recoded, self.clusters)),
            absorbed={name: recoded(codes) for name, codes in self.absorbed.items()},
            variables={name: values[rows] for name, values in self.variables.items()},
        )  # fmt: skip


@dataclass(frozen=True, eq=False, kw_only=True)
class Payroll:
    """Arrays have an entry for each row that was given.

    Attributes
    ----------
    logs : whether the regression is of log pay
    left_out : a position among `REASONS`, or `USED`
    codes : for each attribute, a position among its labels, or -1 if that is unknown
    variable : the bonus or other variable pay, with 0 for none
    category : a position among the `categories`
    terms : the controls' names, in the formula's order
    facts : how it was asked for, as labelled values
    """

    index: pd.Index
    pay: Array
    logs: bool
    left_out: Array
    weights: Array
    attributes: list[Attribute]
    codes: dict[str, Array]
    variable: Array | None
    category: Array | None
    categories: list[Label]
    controls: Controls
    terms: list[str]
    facts: dict[str, str]
    notes: tuple[str, ...]

    @property
    def modelled(self) -> Array:
        return self.left_out == USED

    @property
    def paid(self) -> Array:
        """The rows of the raw figures."""
        return self.modelled | (self.left_out == MISSING_CONTROL)

    @property
    def response(self) -> Array:
        return np.log(self.pay[self.modelled]) if self.logs else self.pay[self.modelled]

    def take(self, rows: Array) -> Payroll:
        """`rows` are rising positions."""
        within = np.searchsorted(np.flatnonzero(self.modelled), rows[self.left_out[rows] == USED])
        return replace(
            self, index=self.index[rows], pay=self.pay[rows], left_out=self.left_out[rows], weights=self.weights[rows],
            codes={name: codes[rows] for name, codes in self.codes.items()}, category=None,
            variable=None if self.variable is None else self.variable[rows], controls=self.controls.take(within),
        )  # fmt: skip
