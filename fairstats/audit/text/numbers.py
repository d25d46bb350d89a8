"""Findings that an audit of numbers has beyond the mean: on errors, on whole distributions, and on curves."""

import numpy as np
import pandas as pd

from fairstats.audit.statistics.intervals import column_names
from fairstats.audit.statistics.shapes import PERCENTILES
from fairstats.audit.tables import AuditSetup, AuditTables, ModelContext
from fairstats.audit.text.phrases import MOST_FINDINGS, beyond_chance_among, interval_phrase, reference_row
from fairstats.render.blocks import in_words, percent, to_show_gap


def _large_groups(setup: AuditSetup, tables: AuditTables) -> pd.DataFrame:
    """Of the attributes themselves, and not of their intersections."""
    return tables.groups[tables.of(setup.singles) & ~tables.groups["small"]]


def errors(setup: AuditSetup, tables: AuditTables, context: ModelContext | None) -> list[str]:
    """The largest bias of any group, and the range of the groups' RMSEs."""
    if "bias" not in tables.groups:
        return []
    groups = _large_groups(setup, tables)
    groups = groups[groups["bias_low"].notna()]
    if groups.empty:
        return []
    is_biased = beyond_chance_among(setup, groups, "bias") & (groups["bias"].abs() > 1e-9 * tables.sd)
    if is_biased.any():
        line = _largest_bias(setup, groups[is_biased], tables, context)
    else:
        line = "No group's predictions are too high or too low on average by more than chance could give."
    if len(groups) > 1 and groups["rmse"].max() > 1e-9 * tables.sd:
        best = groups.iloc[groups["rmse"].argmin()]
        worst = groups.iloc[groups["rmse"].argmax()]
        lowest, highest = to_show_gap(worst["rmse"], best["rmse"], worst["rmse"])
        line += f" The RMSE runs from {lowest} ({_named(best)}) to {highest} ({_named(worst)})."
    return [line]


def _named(row: pd.Series) -> str:
    attribute, group = row.name
    return f"{attribute}: {group}"


def _largest_bias(setup: AuditSetup, biased: pd.DataFrame, tables: AuditTables, context: ModelContext | None) -> str:
    row = biased.iloc[biased["bias"].abs().argmax()]
    figures = row[list(column_names("bias"))].tolist()
    plain = None if context is None else context.plain_fit
    if plain is not None:
        figures.append(plain.groups["bias"].iloc[tables.groups.index.get_loc(row.name)])
    bias, low, high, *plain_bias = to_show_gap(row["bias"], *figures)
    side = "high" if row["bias"] > 0 else "low"
    logs = " in logarithms" if setup.logs else ""
    beside = f", against {plain_bias[0]} for the plain fit" if plain_bias else ""
    return (
        f"Predictions are too {side} for {_named(row)}, whose bias{logs} is the largest: {bias} "
        f"({interval_phrase(setup, low, high)}){beside}."
    )


def distributions(setup: AuditSetup, tables: AuditTables) -> list[str]:
    """The group whose distribution is furthest from its reference's, of those that are clearly apart."""
    if "ks" not in tables.groups:
        return []
    groups = _large_groups(setup, tables)
    groups = groups[groups["ks_chance"].notna()]
    if groups.empty:
        return []
    # Chance passes a KS distance d with a probability of about 2 exp(-c d²). So this is Bonferroni's allowance.
    alpha = 1 - setup.options.level
    allowance = np.sqrt(np.log(2 * len(groups) / alpha) / np.log(2 / alpha))
    apart = groups[groups["ks"] > allowance * groups["ks_chance"]]
    if apart.empty:
        return [
            "Allowing for the number of groups, no distribution differs from its reference's by more than chance could "
            f"give. KS distances of up to {groups['ks_high'].max():.2f} cannot be ruled out."
        ]

    row = apart.iloc[apart["ks"].argmax()]
    attribute, group = row.name
    gaps = row[list(PERCENTILES)].to_numpy(dtype=float)
    shown = map(percent, np.expm1(gaps)) if setup.logs else to_show_gap(np.abs(gaps).max(), *gaps)
    return [
        f"Distributions differ most by {attribute}, between {group!r} and "
        f"{reference_row(tables.groups_of(attribute)).name!r}: a KS distance of {row['ks']:.3f}, where chance "
        f"could give {row['ks_chance']:.3f}. The gaps at the 10th, 50th and 90th percentiles are {in_words(shown)}."
    ]


def bends(tables: AuditTables) -> list[str]:
    """The numeric attributes whose CoD misses much of what they explain."""
    attributes = tables.attributes.loc[list(tables.bent)].sort_values("cod_curved", ascending=False)
    return [
        f"Along a curve, {name} explains {row['cod_curved']:.1%} of the predictions' variance, where its CoD is "
        f"{row['cod']:.1%}."
        for name, row in attributes.head(MOST_FINDINGS).iterrows()
    ]
