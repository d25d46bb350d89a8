"""What a comparison found, as plain tables, and in words."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairstats.audit.options import AuditOptions
from fairstats.audit.text import display, wording
from fairstats.data.roles import Roles
from fairstats.groups.sizes import TESTED_ROWS
from fairstats.render.blocks import Block, Facts, Table, denoised, to_show_gap, with_interval

LABELS = {
    "auc": "AUC", "gini": "Gini", "ks": "KS", "log_loss": "log loss", "rmse": "RMSE", "bias": "bias",
    "calibration_slope": "slope", "outcome_rate_selected": "outcome if selected", "impact_ratio": "lowest ratio",
}  # fmt: skip
MEANINGS = {
    "impact_ratio": "An impact ratio is a group's rate of selection over its reference group's, so 1 is no gap.",
    "auc": "AUC is the chance that a model ranks a row with the good outcome above one with the bad: 0.5 is a coin's. "
    "Gini is twice that less 1. KS is the widest gap between the shares of good and bad rows that pass any cutoff.",
    "bias": "Bias is the mean prediction less the mean outcome, and slope is that of the outcome on the prediction. "
    "A calibrated model has 0 and 1. Lower log loss or RMSE is better.",
}


@dataclass(frozen=True, eq=False, kw_only=True)
class Compared:
    """The first model is the baseline.

    Attributes
    ----------
    event, binary, high : what the outcome's mean is of, whether that is a rate, and whether more is better
    cautions, notes : what was warned of, and what else a reader should know
    refusals : what to say of labels that counted as unknown
    named : the attributes whose reference the caller chose
    """

    performance: pd.DataFrame
    groups: pd.DataFrame
    swaps: pd.DataFrame
    calibration: pd.DataFrame
    options: AuditOptions
    roles: Roles
    rows: int
    event: str
    binary: bool
    high: bool
    cautions: tuple[str, ...]
    notes: tuple[str, ...]
    refusals: tuple[str, ...]
    named: frozenset[str]

    @property
    def baseline(self) -> str:
        return str(self.performance.index[0])

    @property
    def outcome_label(self) -> str:
        return f"{'Share with' if self.binary else 'Mean'} {self.event} among the selected"


def facts(found: Compared) -> Facts:
    outcome = (
        f"{found.event}, which is {'good' if found.high else 'bad'}"
        if found.binary
        else f"{found.event}, where {'more' if found.high else 'less'} is better"
    )
    pairs = [("Baseline", found.baseline), ("Outcome", outcome), ("Rows", f"{found.rows:,}")]
    pairs.append(("Selected", f"the best {100 * (found.options.select or 0):.4g}% by each model"))
    return Facts([*pairs, *((role.capitalize(), str(name)) for role, name in found.roles.by_role.items())])


def _change(found: Compared, model: str, name: str, percent: bool = False) -> str:
    """Such as "from 0.65 to 0.80 (a change of 0.15, 95% interval 0.13 to 0.17)"."""
    row = found.performance.loc[model]
    values = np.array(
        [found.performance[name].iloc[0], *row[[name, f"{name}_diff", f"{name}_diff_low", f"{name}_diff_high"]]],
        dtype=float,
    )
    if percent:
        before, after, change, low, high = (f"{100 * each:.2f}" for each in values)
        before, after, change = f"{before}%", f"{after}%", f"{change} points"
    elif name == "outcome_rate_selected":
        before, after, change, low, high = to_show_gap(10 * (values[4] - values[3]), *values)
    else:
        before, after, change, low, high = (f"{each:.3f}" for each in values)
    chance = "" if values[3] > 0 or values[4] < 0 else ", within what chance could give"
    interval = f"{100 * found.options.level:g}% interval {low} to {high}"
    return f"from {before} to {after} (a change of {change}, {interval}{chance})"


def findings(found: Compared, model: str) -> list[str]:
    """What a move from the baseline to this model would do."""
    row, swaps, lines = found.performance.loc[model], found.swaps.loc[model], []
    start = f"With {model!r} in place of {found.baseline!r}"
    if not pd.isna(row.get("impact_ratio_diff")):
        lines.append(
            f"{start}, the lowest impact ratio goes {_change(found, model, 'impact_ratio')}. It is that of "
            f"{row['impact_ratio_group']!r}."
        )
        start = "With it"
    outcome = found.outcome_label[0].lower() + found.outcome_label[1:]
    lines.append(f"{start}, the {outcome} goes {_change(found, model, 'outcome_rate_selected', found.binary)}.")
    if found.binary:
        lines[-1] += f" The AUC goes {_change(found, model, 'auc')}."
    gained, lost = swaps[["gained", "lost"]].iloc[0]
    lines.append(
        f"Of the {found.rows:,} rows, {gained:,} would gain a favourable decision and {lost:,} would lose one."
    )
    return lines


def notes(found: Compared, meanings: bool = True) -> list[str]:
    """A report has the `meanings` of its terms already."""
    lines = [meaning for name, meaning in MEANINGS.items() if meanings and name in found.performance]
    lines.append(f"Outcome if selected is the {found.outcome_label[0].lower()}{found.outcome_label[1:]}.")
    lines.append(
        f"Brackets hold {100 * found.options.level:g}% intervals. Those of differences are paired, as all models score "
        "the same rows. Each stands alone, and takes the models as fixed."
    )
    if set(found.groups.index.get_level_values("attribute")) - found.named:
        lines.append(
            "Where no reference was named it is the baseline's best-off group, and the lowest ratio is against each "
            "model's own best-off group."
        )
    lines.append(
        f"FLAG marks an impact ratio below {found.options.ratio_limit:g}, or above its inverse, whose adjusted test "
        "is significant."
    )
    if found.groups["small"].any():
        lines.append(
            f"Groups with under {TESTED_ROWS} rows and under {100 * found.options.min_share:g}% of all have no ratio."
        )
    if "impact_ratio_weighted" in found.groups:
        lines.append(wording.PROBABILITIES)
    return [*found.notes, *lines]


def tables(found: Compared, detailed: Sequence[str]) -> list[Block]:
    """Every model's figures, and the groups of those that are `detailed`."""
    table = found.performance
    shown = [name for name in LABELS if name in table]
    decimals = {LABELS[name]: 4 for name in shown if found.binary or name in ("impact_ratio", "calibration_slope")}
    if "bias" in table:
        table = table.assign(bias=denoised(table["bias"], table.get("rmse", 1.0)))
    blocks: list[Block] = [
        Table("Each model", table[shown].rename(columns=LABELS), decimals | {"lowest ratio": 3, "slope": 2})
    ]
    if len(table) > 1:
        main = [
            name
            for name in ("impact_ratio", "outcome_rate_selected", "auc" if found.binary else "rmse")
            if name in table
        ]
        cells = {
            LABELS[name]: with_interval(table[1:], f"{name}_diff", 3 if name == "impact_ratio" else 4) for name in main
        }
        blocks.append(Table(f"Differences from {found.baseline}", pd.DataFrame(cells, table.index[1:])))
    groups = found.groups[
        found.groups.index.isin(detailed, "model") & (~found.groups["small"] | found.groups["reference"])
    ]
    rates: dict[str, object] = {
        "n": groups["n"],
        "rate": groups["rate"],
        "impact ratio": with_interval(groups, "impact_ratio", 3),
    }
    changed = ~groups["reference"] & (groups.index.get_level_values("model") != found.baseline)
    rates["change"] = np.where(changed, with_interval(groups, "impact_ratio_diff", 3), "")
    rates[""] = display.marks(groups)
    blocks.append(Table("Rates of selection", pd.DataFrame(rates, groups.index), {"rate": 3}))
    swaps = found.swaps[found.swaps.index.isin([name for name in detailed if name != found.baseline], "model")]
    if len(swaps):
        labels = {"outcome_rate_gained": "outcome if gained", "outcome_rate_lost": "outcome if lost"}
        swaps = swaps.drop(columns="rate_change").rename(columns=labels)
        blocks.append(Table("Who gains and who loses a favourable decision", swaps, dict.fromkeys(labels.values(), 3)))
    return blocks
