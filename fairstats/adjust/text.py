"""An adjustment's findings, tables and summary."""

import math

import numpy as np
import pandas as pd

from fairstats.adjust.attributes import NumberColumn
from fairstats.adjust.fit import AdjustmentFit
from fairstats.adjust.measures import PERCENTILES, AdjustmentMeasures
from fairstats.core.arrays import Array
from fairstats.data.labels import labelled_index
from fairstats.render.blocks import Block, Facts, Notes, Table, decimals_for, fixed, in_words

TITLE = "Fair adjustment of scores"
METHOD = (
    "Each person keeps their rank within their group, and moves towards the mean of all groups' scores at that rank. "
    "Of all ways to give the groups one distribution, that changes the scores least (Chzhen et al., 2020)."
)
KS_MEANING = (
    "The KS distance is the widest gap between two groups' shares that score below any one value. 0 means one "
    "distribution."
)


def _names(fit: AdjustmentFit) -> list[str]:
    return [attribute.name for attribute in fit.score_map.attributes]


def attributes_table(fit: AdjustmentFit, measures: AdjustmentMeasures) -> pd.DataFrame:
    chosen = measures.position(fit.strength)
    columns = {
        "ks_before": measures.ks[0],
        "ks": measures.ks[chosen],
        "ks_chance": measures.chance,
        "mean_gap_before": measures.mean_gaps[0],
        "mean_gap": measures.mean_gaps[chosen],
    }
    return pd.DataFrame(columns, pd.Index(_names(fit), name="attribute"))


def tradeoff_table(fit: AdjustmentFit, measures: AdjustmentMeasures) -> pd.DataFrame:
    columns = [*(f"ks_{name}" for name in _names(fit)), "change", "rmse", "r_squared"]
    table = pd.DataFrame(np.c_[measures.ks, measures.errors], pd.Index(measures.strengths, name="strength"), columns)
    return table.iloc[:, :-2] if fit.outcome is None else table


def groups_table(measures: AdjustmentMeasures) -> pd.DataFrame:
    before, after = measures.percentiles[:, :, PERCENTILES.index(50)].T
    columns = {"n": measures.people, "median_before": before, "median": after}
    return pd.DataFrame(columns, labelled_index(list(measures.groups)), copy=True)


def findings(fit: AdjustmentFit, measures: AdjustmentMeasures) -> list[str]:
    """What it did to each attribute's gap, what that cost, and that it reads the attributes."""
    chosen = measures.position(fit.strength)
    legitimate = fit.score_map.legitimate
    within = f" within levels of {legitimate.name}, on average," if legitimate.parts else ""
    sentences = []
    for attribute, distances in zip(fit.score_map.attributes, measures.ks.T, strict=True):
        groups = f"bands of {attribute.name}" if isinstance(attribute, NumberColumn) else f"groups of {attribute.name}"
        if math.isnan(distances[0]):
            sentences.append(f"No two {groups} are large enough to measure the distance between them.")
        else:
            sentences.append(
                f"On these rows, the KS distance between {groups}{within} goes from {fixed(distances[0], 3)} to "
                f"{fixed(distances[chosen], 3)}."
            )
    if fit.outcome is not None:
        sentences.append(_cost(fit.outcome, measures.errors[0], measures.errors[chosen]))
    sentences.append(
        f"The adjustment reads {in_words(_names(fit))}, so two people with one score can get different adjusted "
        "scores. The law may forbid that in decisions about them."
    )
    return sentences


def _cost(outcome: str, errors_before: Array, errors_after: Array) -> str:
    _, rmse_before, r_squared_before = errors_before
    _, rmse_after, r_squared_after = errors_after
    decimals = decimals_for(rmse_before)
    sentence = (
        f"Against {outcome}, R-squared goes from {fixed(r_squared_before, 3)} to {fixed(r_squared_after, 3)}, and the "
        f"RMSE from {fixed(rmse_before, decimals)} to {fixed(rmse_after, decimals)}."
    )
    if r_squared_before < 0:
        sentence += " The scores predict it worse than its mean does, so check that they are on its scale."
    return sentence


def facts(fit: AdjustmentFit) -> Facts:
    legitimate = [factor.name for factor in fit.score_map.legitimate.parts]
    pairs = {
        "Scores": fit.scores,
        "Sensitive": " + ".join(_names(fit)),
        "Legitimate": " + ".join(legitimate),
        "Strength": f"{fit.strength:g}",
        "Rows": f"{fit.rows_used:,}",
        "Weights": fit.weights,
        "Counts": fit.counts,
    }
    return Facts([(label, value) for label, value in pairs.items() if value])


def shown_tradeoff(fit: AdjustmentFit, measures: AdjustmentMeasures) -> Table:
    table = tradeoff_table(fit, measures)
    headings = [*(f"KS by {name}" for name in _names(fit)), "Typical change", "RMSE", "R-squared"][: table.shape[1]]
    decimals = dict.fromkeys(headings, 3)
    decimals["Typical change"] = decimals_for(table["change"].max())
    if fit.outcome is not None:
        decimals["RMSE"] = decimals_for(table["rmse"].max())
    strengths = [f"{strength:g}{' (chosen)' if strength == fit.strength else ''}" for strength in table.index]
    shown = table.set_axis(headings, axis=1).set_axis(pd.Index(strengths, name="Strength"))
    return Table("What each strength does", shown, decimals)


def shown_groups(fit: AdjustmentFit, measures: AdjustmentMeasures) -> Table:
    table = groups_table(measures).set_axis(["n", "Before", "After"], axis=1)
    medians = table[["Before", "After"]]
    decimals = decimals_for(medians.max().max() - medians.min().min())
    across = ", over all levels" if fit.score_map.legitimate.parts else ""
    return Table(f"Each group's median score{across}", table, dict.fromkeys(medians, decimals))


def remarks(fit: AdjustmentFit, measures: AdjustmentMeasures) -> list[str]:
    lines = [*fit.remarks, f"{KS_MEANING} The typical change is the root mean square of the scores' moves."]
    chances = [
        f"{fixed(chance, 3)} by {name}"
        for name, chance in zip(_names(fit), measures.chance, strict=True)
        if not math.isnan(chance)
    ]
    if chances:
        lines.append(
            "These are the rows that the adjustment was learnt from. On others, expect a KS distance of about "
            f"{in_words(chances)} or more, since each group's quantiles are estimates."
        )
    return lines


def summary_blocks(fit: AdjustmentFit, measures: AdjustmentMeasures) -> list[Block]:
    return [
        Notes([*findings(fit, measures), *fit.notes]),
        facts(fit),
        shown_tradeoff(fit, measures),
        shown_groups(fit, measures),
        Notes(remarks(fit, measures)),
    ]
