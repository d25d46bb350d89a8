"""What an audit found, as plain tables."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fairstats.audit.grouping import Grouping
from fairstats.audit.options import AuditOptions
from fairstats.audit.scales import Scale
from fairstats.audit.sums import AuditColumns
from fairstats.core.arrays import Array


def below(ratio: Any, limit: Any) -> Any:
    """Strictly, and not by rounding alone: 600 in 1,000 against 750 is four fifths."""
    return ratio < limit * (1 - 1e-12)


def flags(table: Mapping[str, Array], limit: float) -> Array:
    """Which groups' ratios are past the limit, and significantly apart from 1."""
    low = below(table["impact_ratio"], limit) & (table["impact_ratio_high"] < 1)
    # Above 1 / limit it is the named reference that is at a disadvantage.
    high = below(1 / limit, table["impact_ratio"]) & (table["impact_ratio_low"] > 1)
    # Where the reference's rate is 0 there is no ratio.
    unmatched = ~table["small"] & np.isnan(table["impact_ratio"]) & (table["rate_diff_low"] > 0)
    return np.asarray(low | high | unmatched)


@dataclass(frozen=True, eq=False, kw_only=True)
class AuditSetup:
    """What was audited and how."""

    columns: AuditColumns
    options: AuditOptions
    prediction: Scale
    outcome: Scale | None
    rows: int
    dropped: int
    unobserved: int
    rough_bins: tuple[str, ...]
    lines: tuple[str, ...]  # attributes that are audited by value, but are numbers in a CoD
    seen: tuple[float, float] | None  # the shares of favoured and other rows with an outcome, if they clearly differ
    estimable: bool
    notes: tuple[str, ...] = ()
    strata: Grouping | None = None
    controls: str | None = None
    logs: bool = False  # whether the predictions are logarithms of an amount

    @property
    def allowed_for(self) -> str:
        return " and ".join(filter(None, [self.strata.name if self.strata else None, self.controls]))

    @property
    def singles(self) -> list[str]:
        """The attributes, without their intersections."""
        return list(self.columns.together)

    @property
    def threshold(self) -> float:
        """As it was given, where the prediction's own is rounded to that column's precision."""
        return self.prediction.threshold if self.options.threshold is None else float(self.options.threshold)


@dataclass(frozen=True, eq=False)
class StrataTable:
    """It takes a while for many strata, and so waits until it is asked for."""

    present: Array
    compute: Callable[[], pd.DataFrame]

    @cached_property
    def table(self) -> pd.DataFrame:
        return self.compute()


@dataclass(frozen=True, eq=False, kw_only=True)
class AuditTables:
    groups: pd.DataFrame
    attributes: pd.DataFrame
    cutoffs: pd.DataFrame
    quantiles: pd.DataFrame
    unscored: pd.DataFrame
    cod: float
    rmse: float
    accuracy: float
    sd: float  # of all the predictions
    selected: float  # the share of all rows that is favoured
    named: frozenset[str]  # the attributes whose reference the caller chose
    groupings: Sequence[Grouping]
    calibration: pd.DataFrame | None = None
    strata: StrataTable | None = None
    adjustment: tuple[str, ...] = ()  # what there is to say of the strata and the controls

    def of(self, names: Collection[str]) -> Array:
        """Which rows of `groups` belong to these attributes."""
        return np.asarray(self.groups.index.get_level_values(0).isin(names))

    def _spans(self) -> pd.Series:
        """Each large group's standardised gap to a named reference, or else to the large group furthest from it.

        The reference picked from the data has the highest rate, but its mean may lie between the others'.
        """
        smd = self.groups["smd"].mask(self.groups["small"])
        ends = smd.groupby(level=0, sort=False)
        spans = np.fmax(ends.transform("max") - smd, smd - ends.transform("min"))
        return smd.abs().where(smd.index.get_level_values(0).isin(self.named), spans)

    def worst(self) -> dict[str, object]:
        """The widest gaps among the groups that are large enough to compare, and whose they are."""
        compared = self.groups.assign(span=self._spans())[~self.groups["small"] & ~self.groups["reference"]]
        spans, ratios = compared[["span", "impact_ratio"]].to_numpy().T
        with np.errstate(divide="ignore"):
            # A named reference can itself be the worst off, and a rate of 0 there leaves no ratio.
            ratios = np.where(np.isnan(ratios) & (compared["rate_diff"] > 0), 0.0, np.minimum(ratios, 1 / ratios))
        found: dict[str, object] = {}
        for name, values, pick in (("smd", spans, np.nanargmax), ("impact_ratio", ratios, np.nanargmin)):
            at = None if np.isnan(values).all() else pick(values)
            found[name] = np.nan if at is None else float(values[at])
            found[f"{name}_group"] = None if at is None else "{}: {}".format(*compared.index[at])
        return found

    def headline(self) -> dict[str, object]:
        worst = {name: value for name, value in self.worst().items() if name in ("smd", "impact_ratio")}
        gaps = self.attributes[["delta_sp", "delta_eo"]].max().to_dict()
        return {"rmse": self.rmse, "accuracy": self.accuracy, "cod": self.cod, **worst, **gaps}


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelContext:
    """What a fitted model adds to its audit: plain models' figures, and the effect of changing an attribute."""

    training: bool
    plain: str  # the kind of model that the baselines are
    baselines: Mapping[str, AuditTables]
    sensitivity: pd.DataFrame
    notes: tuple[str, ...]
    cautions: tuple[str, ...]  # what the fit warned of
    assumption: str | None
    checked: bool  # rows can be matched to the training rows only under the fit's weights
