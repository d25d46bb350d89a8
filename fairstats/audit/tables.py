"""What an audit found, as plain tables."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd

from fairstats.audit.options import AuditOptions
from fairstats.audit.reading.coding import OutcomeCoding
from fairstats.audit.reading.curves import Curves
from fairstats.audit.reading.grouping import Grouping
from fairstats.audit.reading.sums import AuditColumns
from fairstats.core.arrays import Array
from fairstats.data.columns import Label

T = TypeVar("T")

# What the fits that a model is compared with are called: the formula as it was typed, with no bound, and the same with
# the attributes among its predictors.
PLAIN = "plain fit"
WITH_ATTRIBUTES = "fit with the attributes added"


@dataclass(frozen=True, eq=False, kw_only=True)
class AuditSetup:
    """What was audited and how."""

    columns: AuditColumns
    options: AuditOptions
    prediction: OutcomeCoding
    outcome: OutcomeCoding | None
    rows: int
    dropped: int  # the rows that were left out
    unobserved: int  # the audited rows that have no outcome
    rough_bins: tuple[str, ...]  # the attributes that are cut at approximate quartiles
    refusals: Mapping[str, tuple[Label, ...]]  # by attribute, the labels that counted as unknown
    observed_shares: tuple[float, float] | None  # of favoured and other rows that have an outcome, if they differ
    estimable: bool  # whether the outcomes that are known can give error rates
    notes: tuple[str, ...] = ()
    strata: Grouping | None = None
    controls: str | None = None
    logs: bool = False  # whether the predictions are logarithms of an amount
    labels: Sequence[Label] | None = None  # of a model's response, if it has two

    @property
    def allowed_for(self) -> str:
        """The strata and the controls, in words."""
        names = [self.strata.name] if self.strata else []
        if self.controls:
            names.append(self.controls)
        return " and ".join(names)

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
class Deferred(Generic[T]):
    """A table, or a set of them, that takes a while, and so waits until it is asked for."""

    compute: Callable[[], T]

    @cached_property
    def table(self) -> T:
        return self.compute()

    def __getstate__(self) -> dict[str, Any]:
        """`compute` holds every row's score, so a pickle has only its result."""
        return {name: value for name, value in vars(self).items() if name != "compute"} | {"table": self.table}


@dataclass(frozen=True, eq=False)
class StrataTable(Deferred[pd.DataFrame]):
    present: Array  # the codes of the strata that have rows
    sizes: Array  # the rows in each of those, whether or not their groups are known


@dataclass(frozen=True, eq=False, kw_only=True)
class AuditTables:
    """One prediction's figures. The tables are described in `Audit`."""

    groups: pd.DataFrame
    attributes: pd.DataFrame
    lazy_cutoffs: Deferred[pd.DataFrame]
    lazy_quantiles: Deferred[pd.DataFrame]
    unscored: pd.DataFrame
    cod: float
    rmse: float
    accuracy: float
    sd: float  # of all the predictions
    selected: float  # the share of all rows that is favoured; NaN without a decision
    past_median: Array | None  # if a tie at the median was split, how many of each group lie strictly past it
    named: frozenset[str]  # the attributes whose reference the caller chose
    groupings: Sequence[Grouping]
    bent: tuple[str, ...] = ()  # the attributes that explain clearly more along a curve than their CoD says
    curves: Curves | None = None
    calibration: pd.DataFrame | None = None
    strata: StrataTable | None = None
    adjustment: tuple[str, ...] = ()  # what there is to say of the strata and the controls

    @property
    def cutoffs(self) -> pd.DataFrame:
        return self.lazy_cutoffs.table

    @property
    def quantiles(self) -> pd.DataFrame:
        return self.lazy_quantiles.table

    def of(self, names: Collection[str]) -> Array:
        """Which rows of `groups` belong to these attributes."""
        return np.asarray(self.groups.index.get_level_values(0).isin(names))

    def _spans(self) -> pd.Series:
        """Each large group's standardised gap to a named reference, or else to the large group furthest from it.

        The reference picked from the data has the highest rate, but its mean may lie between the others'.
        """
        smd = self.groups["smd"].mask(self.groups["small"])
        by_attribute = smd.groupby(level=0, sort=False)
        spans = np.fmax(by_attribute.transform("max") - smd, smd - by_attribute.transform("min"))
        return smd.abs().where(self.of(self.named), spans)

    def groups_of(self, name: str) -> pd.DataFrame:
        """One attribute's rows of `groups`, by group."""
        return self.groups[self.of([name])].droplevel(0)

    @property
    def is_recorded(self) -> Array:
        """Which rows of `groups` are of recorded groups, and not of those that are known by probabilities."""
        return self.of([grouping.name for grouping in self.groupings])

    @property
    def decides(self) -> bool:
        """Whether the predictions were cut into decisions, so that there are rates and flags."""
        return "rate" in self.groups

    def gaps_under(self, other: AuditTables) -> pd.DataFrame:
        """Another prediction's gaps, each from the group that is this one's reference."""
        means = other.groups.filter(["mean", "rate"]).set_axis(self.groups.index)
        only_references = means.where(self.groups["reference"], axis=0)
        reference = only_references.groupby(level=0, sort=False).transform("max")
        gaps = {"mean_diff": means["mean"] - reference["mean"]}
        if self.decides:
            gaps["rate_diff"] = means["rate"] - reference["rate"]
            gaps["impact_ratio"] = means["rate"] / reference["rate"].replace(0, np.nan)
        return pd.DataFrame(gaps)

    def flagged(self) -> list[tuple[Any, ...]]:
        """The (attribute, group) of each flag, and then the (stratum, attribute, group) of each within a stratum."""
        tables = [self.groups]
        if self.strata is not None:
            tables.append(self.strata.table)
        return [key for table in tables for key in table.index[table["flag"].to_numpy()]]

    def worst(self) -> dict[str, object]:
        """The widest gaps among the groups that are large enough to compare, and whose they are."""
        compared = ~self.groups["small"] & ~self.groups["reference"]
        worst = _extreme("smd", self._spans()[compared], np.nanargmax)
        if self.decides:
            worst |= _extreme("impact_ratio", worse_over_better(self.groups[compared]), np.nanargmin)
        return worst

    def headline(self) -> dict[str, object]:
        """The few figures by which models are set side by side."""
        worst = {name: value for name, value in self.worst().items() if name in ("smd", "impact_ratio")}
        gaps = self.attributes.filter(["delta_sp", "delta_eo"]).max().to_dict()
        return {"rmse": self.rmse, "accuracy": self.accuracy, "cod": self.cod, **worst, **gaps}


def worse_over_better(groups: pd.DataFrame) -> pd.Series:
    """The impact ratios, with any above 1 inverted. A reference can be the worse off, and its rate of 0 leaves none."""
    ratios = groups["impact_ratio"]
    reference_has_none = ratios.isna() & (groups["rate_diff"] > 0)
    return ratios.where(ratios <= 1, 1 / ratios).mask(reference_has_none, 0.0)


def _extreme(name: str, values: pd.Series, pick: Callable[[Array], Any]) -> dict[str, object]:
    """The value at the position that `pick` gives, and whose it is."""
    if values.isna().all():
        return {name: np.nan, f"{name}_group": None}
    position = pick(values.to_numpy())
    attribute, group = values.index[position]
    return {name: float(values.iloc[position]), f"{name}_group": f"{attribute}: {group}"}


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelContext:
    """What a fitted model adds to its audit: plain models' figures, and the effect of changing an attribute."""

    training: bool  # whether the audited rows are the training rows
    out_of_fold: bool  # whether each was scored by a part of the model that never saw it
    plain: str  # the kind of model that the baselines are
    lazy_baselines: Deferred[Mapping[str, AuditTables]]  # they may lack the figures that need ranks
    lazy_ranked_baselines: Deferred[Mapping[str, AuditTables]]  # they have those too
    is_plain: bool  # whether the model is itself the plain fit
    lazy_sensitivity: Deferred[pd.DataFrame]
    notes: tuple[str, ...]
    cautions: tuple[str, ...]  # what the fit warned of
    checked: bool  # rows can be matched to the training rows only under the fit's weights
    bounds: pd.DataFrame | None = None  # whether each of the fit's is met, unless these are its own rows and scores

    @property
    def baselines(self) -> Mapping[str, AuditTables]:
        """By name. The plain fit comes first."""
        return self.lazy_baselines.table

    def baselines_with(self, column: str) -> Mapping[str, AuditTables]:
        """The same, with ranks if this column of their groups needs those."""
        if all(column in tables.groups for tables in self.baselines.values()):
            return self.baselines
        return self.lazy_ranked_baselines.table

    @property
    def sensitivity(self) -> pd.DataFrame:
        return self.lazy_sensitivity.table

    @property
    def first_baseline(self) -> str | None:
        """The name of the fit that findings set the model against. None if the model is itself the plain fit."""
        return None if self.is_plain else next(iter(self.baselines), None)

    @property
    def plain_fit(self) -> AuditTables | None:
        """Its figures, unless it is the model itself."""
        return None if self.is_plain else self.baselines.get(PLAIN)
