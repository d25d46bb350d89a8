"""A comparison in words, and its tables as a reader sees them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fairstats.audit.text import display, wording
from fairstats.compare.tables import ComparisonTables
from fairstats.groups.sizes import TESTED_ROWS
from fairstats.render.blocks import Block, Facts, Table, denoised, to_show_gap, with_interval

LABELS = {
    "auc": "AUC",
    "gini": "Gini",
    "ks": "KS",
    "log_loss": "log loss",
    "rmse": "RMSE",
    "bias": "bias",
    "calibration_slope": "slope",
    "outcome_rate_selected": "outcome if selected",
    "impact_ratio": "lowest ratio",
}
MEANINGS = {
    "impact_ratio": "An impact ratio is a group's rate of selection over its reference group's, so 1 is no gap.",
    "auc": "AUC is the chance that a model ranks a row with the good outcome above one with the bad: 0.5 is a coin's. "
    "Gini is twice that less 1. KS is the widest gap between the shares of good and bad rows that pass any cutoff.",
    "bias": "Bias is the mean prediction less the mean outcome, and slope is that of the outcome on the prediction. "
    "A calibrated model has 0 and 1. Lower log loss or RMSE is better.",
}


def facts(comparison: ComparisonTables) -> Facts:
    if comparison.binary:
        outcome = f"{comparison.event}, which is {'good' if comparison.high else 'bad'}"
    else:
        outcome = f"{comparison.event}, where {'more' if comparison.high else 'less'} is better"
    share = comparison.options.select or 0
    pairs = [
        ("Baseline", comparison.baseline),
        ("Outcome", outcome),
        ("Rows", f"{comparison.rows:,}"),
        ("Selected", f"the best {100 * share:.4g}% by each model"),
    ]
    pairs += [(role.capitalize(), str(name)) for role, name in comparison.roles.by_role.items()]
    return Facts(pairs)


def _outcome_in_sentence(comparison: ComparisonTables) -> str:
    label = comparison.outcome_label
    return label[0].lower() + label[1:]


def _change(comparison: ComparisonTables, model: str, figure: str, percent: bool = False) -> str:
    """Such as "from 0.65 to 0.80 (a change of 0.15, 95% interval 0.13 to 0.17)"."""
    performance = comparison.performance
    columns = [figure, f"{figure}_diff", f"{figure}_diff_low", f"{figure}_diff_high"]
    values = np.array([performance[figure].iloc[0], *performance.loc[model][columns]], dtype=float)
    lower, upper = values[-2:]
    if percent:
        before, after, change, low, high = (f"{100 * value:.2f}" for value in values)
        before += "%"
        after += "%"
        change += " points"
    elif figure == "outcome_rate_selected":
        gap = values[2] if np.isnan(lower) else 10 * (upper - lower)
        before, after, change, low, high = to_show_gap(np.nan_to_num(gap), *values)
    else:
        before, after, change, low, high = (f"{value:.3f}" for value in values)
    if np.isnan(lower):
        return f"from {before} to {after} (a change of {change}, which rests on too few cases for an interval)"
    is_significant = lower > 0 or upper < 0
    chance = "" if is_significant else ", within what chance could give"
    interval = f"{100 * comparison.options.level:g}% interval {low} to {high}"
    return f"from {before} to {after} (a change of {change}, {interval}{chance})"


def findings(comparison: ComparisonTables, model: str) -> list[str]:
    """What a move from the baseline to this model would do."""
    row = comparison.performance.loc[model]
    lines = []
    opening = f"With {model!r} in place of {comparison.baseline!r}"
    if not pd.isna(row.get("impact_ratio_diff")):
        lines.append(
            f"{opening}, the lowest impact ratio goes {_change(comparison, model, 'impact_ratio')}. It is that of "
            f"{row['impact_ratio_group']!r}."
        )
        opening = "With it"

    change = _change(comparison, model, "outcome_rate_selected", percent=comparison.binary)
    accuracy = f"{opening}, the {_outcome_in_sentence(comparison)} goes {change}."
    if comparison.binary:
        accuracy += f" The AUC goes {_change(comparison, model, 'auc')}."
    lines.append(accuracy)

    gained, lost = comparison.swaps.loc[model][["gained", "lost"]].iloc[0]
    lines.append(
        f"Of the {comparison.rows:,} rows, {gained:,} would gain a favourable decision and {lost:,} would lose one."
    )
    return lines


def meanings(comparison: ComparisonTables) -> list[str]:
    """Of the figures that it has."""
    return [meaning for figure, meaning in MEANINGS.items() if figure in comparison.performance]


def how_to_read(comparison: ComparisonTables) -> list[str]:
    """Notes on the tables' intervals, references and marks."""
    options = comparison.options
    groups = comparison.groups
    lines = [
        f"Outcome if selected is the {_outcome_in_sentence(comparison)}.",
        f"Brackets hold {100 * options.level:g}% intervals. Those of differences are paired, as all models score "
        "the same rows. Each stands alone, and takes the models as fixed.",
    ]
    if set(groups.index.get_level_values("attribute")) - comparison.named:
        lines.append(
            "Where no reference was named it is the baseline's best-off group, and the lowest ratio is against each "
            "model's own best-off group."
        )
    lines.append(
        f"FLAG marks an impact ratio below {options.ratio_limit:g}, or above its inverse, whose adjusted test "
        "is significant."
    )
    if groups["small"].any():
        lines.append(
            f"Groups with under {TESTED_ROWS} rows and under {100 * options.min_share:g}% of all have no ratio."
        )
    if "impact_ratio_weighted" in groups:
        lines.append(wording.PROBABILITIES)
    return lines


def tables(comparison: ComparisonTables, detailed: Sequence[str]) -> list[Block]:
    """Every model's figures, and the groups of those that are `detailed`."""
    blocks: list[Block] = [_performance_table(comparison)]
    if len(comparison.performance) > 1:
        blocks.append(_differences_table(comparison))
    blocks.append(_rates_table(comparison, detailed))
    challengers = [name for name in detailed if name != comparison.baseline]
    swaps = comparison.swaps[comparison.swaps.index.isin(challengers, "model")]
    if len(swaps):
        blocks.append(_swaps_table(swaps))
    return blocks


def _performance_table(comparison: ComparisonTables) -> Table:
    table = comparison.performance
    figures = [figure for figure in LABELS if figure in table]
    # Any other outcome's figures are in its own units, for which no number of decimals is right.
    decimals = {LABELS[figure]: 4 for figure in figures} if comparison.binary else {}
    decimals[LABELS["impact_ratio"]] = 3
    decimals[LABELS["calibration_slope"]] = 2
    if "bias" in table:
        table = table.assign(bias=denoised(table["bias"], table.get("rmse", 1.0)))
    return Table("Each model", table[figures].rename(columns=LABELS), decimals)


def _differences_table(comparison: ComparisonTables) -> Table:
    challengers = comparison.performance[1:]
    accuracy = "auc" if comparison.binary else "rmse"
    decimals = {"impact_ratio": 3, "outcome_rate_selected": 4, accuracy: 4}
    cells = {
        LABELS[figure]: with_interval(challengers, f"{figure}_diff", places)
        for figure, places in decimals.items()
        if figure in challengers
    }
    return Table(f"Differences from {comparison.baseline}", pd.DataFrame(cells, challengers.index))


def _rates_table(comparison: ComparisonTables, detailed: Sequence[str]) -> Table:
    groups = comparison.groups
    has_ratio = ~groups["small"] | groups["reference"]
    groups = groups[groups.index.isin(detailed, "model") & has_ratio]
    can_change = ~groups["reference"] & (groups.index.get_level_values("model") != comparison.baseline)
    cells = {
        "n": groups["n"],
        "rate": groups["rate"],
        "impact ratio": with_interval(groups, "impact_ratio", 3),
        "change": np.where(can_change, with_interval(groups, "impact_ratio_diff", 3), ""),
        "": display.marks(groups),
    }
    return Table("Rates of selection", pd.DataFrame(cells, groups.index), {"rate": 3})


def _swaps_table(swaps: pd.DataFrame) -> Table:
    labels = {"outcome_rate_gained": "outcome if gained", "outcome_rate_lost": "outcome if lost"}
    shown = swaps.drop(columns="rate_change").rename(columns=labels)
    return Table("Who gains and who loses a favourable decision", shown, dict.fromkeys(labels.values(), 3))
