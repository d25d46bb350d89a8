"""A comparison in words, and its tables as a reader sees them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fairstats.audit.text import display, wording
from fairstats.compare.tables import ComparisonTables
from fairstats.groups.sizes import TESTED_ROWS
from fairstats.render.blocks import Block, Facts, Table, denoised, in_words, to_show_gap, with_interval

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


def outcome_in_sentence(comparison: ComparisonTables) -> str:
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
    if figure == "impact_ratio":
        before += f" for {performance['impact_ratio_group'].iloc[0]!r}"
        after += f" for {performance.loc[model, 'impact_ratio_group']!r}"
    if np.isnan(lower):
        return f"from {before} to {after} (a change of {change}, which rests on too few cases for an interval)"
    is_significant = lower > 0 or upper < 0
    chance = "" if is_significant else ", within what chance could give"
    interval = f"{100 * comparison.options.level:g}% interval {low} to {high}"
    if np.isnan(values[:2]).any():  # some whom both models select have no outcome
        return f"{'up' if values[2] > 0 else 'down'} by {change.lstrip('-')} ({interval} for the change{chance})"
    return f"from {before} to {after} (a change of {change}, {interval}{chance})"


def findings(comparison: ComparisonTables, model: str) -> list[str]:
    """What a move from the baseline to this model would do."""
    row = comparison.performance.loc[model]
    lines = []
    opening = f"With {model!r} in place of {comparison.baseline!r}"
    if not pd.isna(row.get("impact_ratio_diff")):
        lines.append(f"{opening}, the lowest impact ratio goes {_change(comparison, model, 'impact_ratio')}.")
        lines += _worse_off(comparison, model)
        opening = "With it"

    if np.isnan(row["outcome_rate_selected_diff"]):
        accuracy = f"{opening}, the {outcome_in_sentence(comparison)} cannot be known."
    else:
        change = _change(comparison, model, "outcome_rate_selected", percent=comparison.binary)
        accuracy = f"{opening}, the {outcome_in_sentence(comparison)} goes {change}."
    lines.append(" ".join([accuracy, *_unknown_outcomes(comparison, model)]))
    if comparison.binary:
        among = "Among those with an outcome, the" if "gained_unknown" in comparison.swaps else "The"
        lines.append(f"{among} AUC goes {_change(comparison, model, 'auc')}.")

    gained, lost = comparison.swaps.loc[model][["gained", "lost"]].iloc[0]
    lines.append(
        f"Of the {comparison.rows:,} rows, {gained:,} would gain a favourable decision and {lost:,} would lose one."
    )
    return lines


def _worse_off(comparison: ComparisonTables, model: str) -> list[str]:
    """The groups whose ratio to the best-off group falls significantly."""
    standings = comparison.standings
    falls = [
        f"{f'{attribute}: {group}'!r} (from {row['before']:.2f} to {row['after']:.2f})"
        for (name, attribute, group), row in standings[standings["worse_off"]].sort_values("after").iterrows()
        if name == model
    ]
    return [f"The impact ratio falls significantly for {in_words(falls)}."] if falls else []


def _unknown_outcomes(comparison: ComparisonTables, model: str) -> list[str]:
    """How many of those who are swapped have no outcome, and what theirs would have to be."""
    everyone = comparison.swaps.loc[model].iloc[0]
    sentences = []
    if everyone.get("gained_unknown", 0):
        sentences.append(
            f"Of the {everyone['gained']:,.0f} who are swapped in, {everyone['gained_unknown']:,.0f} have no outcome."
        )
        sentences.append(_break_even(comparison, comparison.performance.loc[model]["outcome_break_even"]))
        if comparison.assumed_rate is not None:
            sentences.append(f"It was assumed to be {_rate(comparison, comparison.assumed_rate)}.")
    if everyone.get("lost_unknown", 0):
        sentences.append(
            f"The outcome is also unknown for {everyone['lost_unknown']:,.0f} of the {everyone['lost']:,.0f} who are "
            "swapped out, and is taken to be like that of the others."
        )
    return sentences


def _break_even(comparison: ComparisonTables, rate: float) -> str:
    if comparison.binary and not 0 <= rate <= 1:
        side = "better" if (rate > 1) != comparison.high else "worse"
        return f"On these rows it does {side} than {comparison.baseline!r} whatever those outcomes are."
    figure = f"share with {comparison.event}" if comparison.binary else f"mean {comparison.event}"
    if comparison.per_unit:
        figure = f"rate of {comparison.event}"
    return f"The two models break even if the {figure} among them is {_rate(comparison, rate)}."


def _rate(comparison: ComparisonTables, rate: float) -> str:
    return f"{rate:.1%}" if comparison.binary else f"{rate:.4g}"


def meanings(comparison: ComparisonTables) -> list[str]:
    """Of the figures that it has."""
    return [meaning for figure, meaning in MEANINGS.items() if figure in comparison.performance]


def how_to_read(comparison: ComparisonTables) -> list[str]:
    """Notes on the tables' intervals, references and marks."""
    options = comparison.options
    groups = comparison.groups
    allowance = "Each stands alone."
    if comparison.tries > 2:
        allowance = f"They are widened to allow for picking one of {comparison.tries} models."
    lines = [
        f"Outcome if selected is the {outcome_in_sentence(comparison)}.",
        f"Brackets hold {100 * options.level:g}% intervals. Those of differences are paired, as all models score "
        f"the same rows, and take the models as fixed. {allowance}",
    ]
    if comparison.performance["outcome_rate_selected"].isna().any():
        lines.append("An outcome is left blank where it depends on people whose own outcome is not known.")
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
    counts = {"gained_unknown": "gained, no outcome", "lost_unknown": "lost, no outcome"}
    shown = swaps.drop(columns="rate_change").rename(columns=labels | counts)
    return Table("Who gains and who loses a favourable decision", shown, dict.fromkeys(labels.values(), 3))
