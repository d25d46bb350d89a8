"""What an audit found, as plain tables."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from fairstats.audit.options import Options


@dataclass(frozen=True, eq=False)
class Setting:
    """What was audited and how. A rule completes the sentence "the value is favourable when it ..."."""

    prediction: str
    kind: str
    high: bool
    threshold: float
    rule: str
    outcome: str | None
    outcome_rule: str
    weights: str | None
    rows: int
    dropped: int
    unobserved: int
    options: Options
    n_attributes: int
    rough_ranks: bool
    rough_bins: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Figures:
    groups: pd.DataFrame
    attributes: pd.DataFrame
    cutoffs: pd.DataFrame
    quantiles: pd.DataFrame
    cod: float
    rmse: float
    accuracy: float
    named: frozenset[str]  # the attributes whose reference the caller chose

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
        ratios = compared["impact_ratio"].to_numpy()
        with np.errstate(divide="ignore"):
            # A named reference can itself be the worst off, and a rate of 0 there leaves no ratio.
            ratios = np.where(np.isnan(ratios) & (compared["rate_diff"] > 0), 0.0, np.minimum(ratios, 1 / ratios))
        found: dict[str, object] = {}
        for name, values, pick in (
            ("smd", compared["span"].to_numpy(), np.nanargmax),
            ("impact_ratio", ratios, np.nanargmin),
        ):
            at = None if np.isnan(values).all() else pick(values)
            found[name] = np.nan if at is None else float(values[at])
            found[f"{name}_group"] = None if at is None else "{}: {}".format(*compared.index[at])
        return found

    def headline(self) -> dict[str, object]:
        worst = self.worst()
        return {
            "rmse": self.rmse,
            "accuracy": self.accuracy,
            "cod": self.cod,
            "smd": worst["smd"],
            "impact_ratio": worst["impact_ratio"],
            "delta_sp": self.attributes["delta_sp"].max(),
            "delta_eo": self.attributes["delta_eo"].max(),
        }


@dataclass(frozen=True, eq=False)
class Context:
    """What a fitted model adds to its audit: plain models' figures, and the effect of changing an attribute."""

    training: bool
    baselines: Mapping[str, Figures] = field(default_factory=dict)
    sensitivity: pd.DataFrame | None = None
    notes: tuple[str, ...] = ()
    assumption: str | None = None
    checked: bool = True  # rows can be matched to the training rows only under the fit's weights
