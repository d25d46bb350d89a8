"""What an audit found, as plain tables."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fairstats.audit.options import AuditOptions
from fairstats.audit.reading.grouping import Grouping
from fairstats.audit.reading.scales import OutcomeCoding
from fairstats.audit.reading.sums import AuditColumns
from fairstats.core.arrays import Array
from fairstats.data.columns import Label

# What the fits that a model is compared with are called: the formula as it was typed, with no bound, and the same with
# the attributes among its predictors.
PLAIN, WITH_ATTRIBUTES = "plain fit", "fit with the attributes added"


@dataclass(frozen=True, eq=False, kw_only=True)
class AuditSetup:
    """What was audited and how."""

    columns: AuditColumns
    options: AuditOptions
    prediction: OutcomeCoding
    outcome: OutcomeCoding | None
    rows: int
    dropped: int
    unobserved: int
    rough_bins: tuple[str, ...]
    refusals: Mapping[str, tuple[Label, ...]]  # by attribute, the labels that counted as unknown
    seen: tuple[float, float] | None  # the shares of favoured and other rows with an outcome, if they clearly differ
    estimable: bool
    notes: tuple[str, ...] = ()
    strata: Grouping | None = None
    controls: str | None = None
    logs: bool = False  # whether the predictions are logarithms of an amount
    labels: Sequence[Label] | None = None  # of a model's response, if it has two

    @property
    def allowed_for(self) -> str:
        return " and ".join(filter(None, [self.strata.name if self.strata else None, self.controls]))

    @property
    def singles(self) -> list[str]:
        """The attributes, without their intersections."""
        return list(self.columns.together)

    @property
    def threshold(self) -> float | None:
        """As it was given, where the prediction's own is rounded to that column's precision."""
        if self.prediction.cutoff is None:
            return None
        return self.prediction.cutoff.value if self.options.threshold is None else float(self.options.threshold)


@dataclass(frozen=True, eq=False)
class StrataTable:
    """It takes a while for many strata, and so waits until it is asked for."""

    present: Array
    compute: Callable[[], pd.DataFrame]

    @cached_property
    def table(self) -> pd.DataFrame:
        return self.compute()

    def __getstate__(self) -> dict[str, Any]:
        """`compute` holds every row's score, so a pickle has only its result."""
        return {"present": self.present, "table": self.table}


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
    selected: float  # the share of all rows that is favoured; NaN without a decision
    past_median: Array | None  # if a tie at the median was split, how many of each group lie strictly past it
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

    @property
    def decides(self) -> bool:
        return "rate" in self.groups

    def flagged(self) -> list[tuple[Any, ...]]:
        """The (attribute, group) of each flag, and then the (stratum, attribute, group) of each within a stratum."""
        tables = [self.groups, *([self.strata.table] if self.strata else [])]
        return [key for table in tables for key in table.index[table["flag"].to_numpy()]]

    def worst(self) -> dict[str, object]:
        """The widest gaps among the groups that are large enough to compare, and whose they are."""
        compared = ~self.groups["small"] & ~self.groups["reference"]
        worst = _extreme("smd", self._spans()[compared], np.nanargmax)
        if self.decides:
            worst |= _extreme("impact_ratio", worse_over_better(self.groups[compared]), np.nanargmin)
        return worst

    def headline(self) -> dict[str, object]:
        worst = {name: value for name, value in self.worst().items() if name in ("smd", "impact_ratio")}
        gaps = self.attributes.filter(["delta_sp", "delta_eo"]).max().to_dict()
        return {"rmse": self.rmse, "accuracy": self.accuracy, "cod": self.cod, **worst, **gaps}


def worse_over_better(groups: pd.DataFrame) -> pd.Series:
    """The impact ratios, with any above 1 inverted. A reference can be the worse off, and its rate of 0 leaves none."""
    ratios = groups["impact_ratio"]
    return ratios.where(ratios <= 1, 1 / ratios).mask(ratios.isna() & (groups["rate_diff"] > 0), 0.0)


def _extreme(name: str, values: pd.Series, pick: Callable[[Array], Any]) -> dict[str, object]:
    if values.isna().all():
        return {name: np.nan, f"{name}_group": None}
    position = pick(values.to_numpy())
    return {name: float(values.iloc[position]), f"{name}_group": "{}: {}".format(*values.index[position])}


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelContext:
    """What a fitted model adds to its audit: plain models' figures, and the effect of changing an attribute."""

    training: bool
    plain: str  # the kind of model that the baselines are
    baselines: Mapping[str, AuditTables]  # the plain fit comes first
    is_plain: bool  # whether the model is itself the plain fit
    sensitivity: pd.DataFrame
    notes: tuple[str, ...]
    cautions: tuple[str, ...]  # what the fit warned of
    checked: bool  # rows can be matched to the training rows only under the fit's weights
