"""The rows that a comparison is made on, with their groups and outcomes."""

from __future__ import annotations

import sys
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fairstats.audit.reading import grouping
from fairstats.audit.reading.sums import AuditColumns
from fairstats.core.arrays import Array
from fairstats.data.columns import Column, Key, Label, check_finite, label_of
from fairstats.data.roles import Roles
from fairstats.data.sources import Chunk, Source
from fairstats.data.variables import BARE, ColumnSummary
from fairstats.errors import InputError, advice, check_number, listing
from fairstats.families.base import Family
from fairstats.formula.design import Design
from fairstats.formula.model_data import factor_values
from fairstats.groups.favourable import high_is_good, label_position
from fairstats.model.auditing.rows import AuditData

PURPOSE = "A comparison, which ranks the scores,"


@dataclass(frozen=True, eq=False)
class Outcome:
    """`values` are NaN where unknown. With two `labels` they are 0 and 1. `high` says whether more is better.

    `assumed_rate` is the caller's word on the mean outcome of those who are swapped in and have none.
    """

    name: str
    values: Array
    labels: tuple[Label, ...] | None
    high: bool = True
    named: bool = True  # unless it was given as values
    exposure: Array | None = None
    assumed_rate: float | None = None

    @classmethod
    def of_model(cls, design: Design, family: Family, chunk: Chunk) -> Outcome:
        """A model's response, on these rows."""
        values = factor_values(chunk, design, design.response.factors[0], True)
        family.check(design.outcome.name, values[~np.isnan(values)])
        return cls(design.outcome.name, values, design.labels or family.outcomes)

    @classmethod
    def of_column(cls, name: Key, column: Column) -> Outcome:
        """Any numbers, or two labels. Numbers that take only two values count as labels."""
        check_finite(name, column)
        known = ~column.missing()
        if not known.any():
            raise InputError(f"The outcome {name!r} is missing in every row.")
        if column.kind == "number":
            values = column.values.astype(float)
            distinct = np.unique(values[known])
            if len(distinct) != 2:
                return cls(str(name), values, None, named=isinstance(name, str))
            is_event = np.where(known, values == distinct[1], np.nan)
            return cls(str(name), is_event, tuple(map(label_of, distinct)))

        attribute = grouping.labelled(ColumnSummary.of(name, BARE, column[known]))
        if len(attribute.labels) != 2:
            raise InputError(
                f"The outcome {name!r} must be numbers or have two labels, but has {listing(attribute.labels)}."
            )
        codes = attribute.codes(Chunk(pd.RangeIndex(len(column)), {name: column}))
        return cls(str(name), np.where(codes < 0, np.nan, codes), attribute.labels)

    def position(self, label: Any) -> int | None:
        """Of one of its two labels."""
        return None if label is None else label_position(label, self.labels)

    def favouring(self, favourable: Any) -> Outcome:
        """With its good end, which is "high", "low" or one of its labels."""
        return replace(self, high=high_is_good(favourable, self.name, self.labels))

    def with_exposure(self, name: Key | None, chunk: Chunk) -> Outcome:
        """From the chunk's column of this name, if any. An outcome whose exposure is missing counts as unknown."""
        if name is None:
            return self
        if self.labels is not None:
            raise InputError(f"An exposure is for counts or amounts, but {self.name!r} has two values.")
        known = ~np.isnan(self.values) & ~chunk.columns[name].missing()
        exposure = np.full(len(known), np.nan)
        exposure[known] = np.exp(np.asarray(Roles(exposure=name).offset_of(chunk.take(known))))
        return replace(self, values=np.where(known, self.values, np.nan), exposure=exposure)

    def assuming(self, rate: Any) -> Outcome:
        if rate is None:
            return self
        if not np.isnan(self.values).any():
            raise InputError(advice("Every row has an outcome, so nothing would use {}.", assumed_rate=""))
        least, most = (0.0, 1.0) if self.labels is not None else (-sys.float_info.max, sys.float_info.max)
        return replace(self, assumed_rate=check_number("assumed_rate", rate, least, most))

    def take(self, rows: Array | slice) -> Outcome:
        return replace(self, values=self.values[rows], exposure=None if self.exposure is None else self.exposure[rows])

    @property
    def event(self) -> str:
        """What its mean is of."""
        return self.name if self.labels is None else f"{self.name} = {self.labels[1]!r}"


@dataclass(frozen=True, eq=False)
class Cases:
    """`columns` says which of the chunk's are the attributes, the weights, the counts and the clusters."""

    chunk: Chunk
    columns: AuditColumns
    outcome: Outcome

    def take(self, rows: Array | slice) -> Cases:
        return Cases(self.chunk.take(rows), self.columns, self.outcome.take(rows))


def attributes_of(design: Design, source: Source) -> tuple[Chunk, AuditColumns]:
    """A model's attributes, as its audit has them."""
    audited = AuditData(design, source.select(design.reads(design.sensitive.factors)), Roles(), False, False)
    with_attributes, columns = audited.with_predictions([], lambda chunk: np.empty((len(chunk), 0)))
    return with_attributes.whole(PURPOSE), columns
