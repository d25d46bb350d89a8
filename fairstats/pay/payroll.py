"""A payroll as arrays: who is paid what, which groups they are in, and their controls."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from fairstats.audit.reading.grouping import Attribute
from fairstats.core.arrays import Array
from fairstats.data.columns import Label

# Why a row is left out. The last is left out of the regression only.
REASONS = ("missing pay", "zero pay", "negative pay", "no weight", "missing control")
MISSING_PAY, ZERO_PAY, NEGATIVE_PAY, NO_WEIGHT, MISSING_CONTROL = range(len(REASONS))
USED = -1
# The label of people whose group or category is not known.
UNKNOWN = "(unknown)"


@dataclass(frozen=True, eq=False, kw_only=True)
class Controls:
    """The factors that may explain pay, on the rows of the regression.

    Attributes
    ----------
    columns : (rows, k)
    column_terms : the term that each column belongs to
    absorbed : for each factor that has no columns, each row's position among its levels
    variables : each column of the data behind these, as floats if it is a number, and else as such positions
    clusters : each row's position among the clusters, for each way of clustering
    rounding : a root of the covariance of the errors that single precision left in the columns
    """

    columns: Array
    column_terms: list[str]
    absorbed: dict[str, Array]
    variables: dict[str, Array]
    clusters: list[Array]
    rounding: Array

    def take(self, rows: Array) -> Controls:
        """On some of the rows. The levels and clusters that occur there are numbered afresh."""

        def renumbered(codes: Array) -> Array:
            return np.unique(codes[rows], return_inverse=True)[1]

        return Controls(
            columns=self.columns[rows],
            column_terms=self.column_terms,
            absorbed={name: renumbered(codes) for name, codes in self.absorbed.items()},
            variables={name: values[rows] for name, values in self.variables.items()},
            clusters=[renumbered(codes) for codes in self.clusters],
            rounding=self.rounding,
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Payroll:
    """The people in a pay analysis. Arrays have an entry for each row that was given.

    Attributes
    ----------
    pay, hours : the pay for one unit of the hours worked, and those hours. They are 1 if none were given
    in_logs : whether the regression is of log pay
    left_out : a position among `REASONS`, or `USED`
    codes : for each attribute, a position among its labels, or -1 if that is unknown
    variable_pay : the bonus or other variable pay in the money that is paid, with 0 for none
    category, entity : positions among the `categories` and the `entities`
    raised : if this is the payroll after a plan, who had a raise
    plain_names : from a term to the columns that it is made of
    terms : the controls' names, in the formula's order
    facts : how the analysis was asked for, as labelled values
    """

    index: pd.Index
    pay: Array
    hours: Array
    in_logs: bool
    left_out: Array
    weights: Array
    attributes: list[Attribute]
    codes: dict[str, Array]
    variable_pay: Array | None
    category: Array | None
    categories: list[Label]
    entity: Array | None
    entities: list[Label]
    raised: Array | None = None
    plain_names: dict[str, str]
    controls: Controls
    terms: list[str]
    facts: dict[str, str]
    notes: tuple[str, ...]

    @property
    def modelled(self) -> Array:
        """Which rows are in the regression."""
        return self.left_out == USED

    @property
    def paid(self) -> Array:
        """Which rows are in the raw figures."""
        return self.modelled | (self.left_out == MISSING_CONTROL)

    @cached_property
    def money(self) -> Array:
        """The ordinary pay that each person gets, for all of their hours."""
        return np.asarray(self.pay * self.hours)

    @cached_property
    def total_pay(self) -> Array:
        """Ordinary and variable pay together, for one unit of the hours."""
        return self.pay if self.variable_pay is None else self.pay + self.variable_pay / self.hours

    def plain(self, terms: Iterable[str]) -> list[str]:
        """The plain names of some terms, each once."""
        return list(dict.fromkeys(self.plain_names.get(term, term) for term in terms))

    @property
    def response(self) -> Array:
        """Pay or its logarithm, on the rows of the regression."""
        pay = self.pay[self.modelled]
        return np.log(pay) if self.in_logs else pay

    def take(self, rows: Array) -> Payroll:
        """Some of the people, without categories or entities. `rows` are rising positions."""
        modelled_rows = rows[self.left_out[rows] == USED]
        regression_rows = np.searchsorted(np.flatnonzero(self.modelled), modelled_rows)
        return replace(
            self,
            index=self.index[rows],
            pay=self.pay[rows],
            hours=self.hours[rows],
            left_out=self.left_out[rows],
            weights=self.weights[rows],
            codes={name: codes[rows] for name, codes in self.codes.items()},
            variable_pay=None if self.variable_pay is None else self.variable_pay[rows],
            category=None,
            entity=None,
            raised=None,
            controls=self.controls.take(regression_rows),
        )
