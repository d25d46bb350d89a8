"""An audit in words and display tables."""

from __future__ import annotations

import numpy as np
import pandas as pd

from fairstats.audit.figures import Context, Figures, Setting
from fairstats.errors import listing
from fairstats.render.blocks import Block, Facts, Table, number, with_interval

THIS_MODEL = "this model"
MOST_FINDINGS = 4

LIMITS = (
    "These are statistics, not legal findings. The four-fifths ratio is a rule of thumb, and a gap may have causes "
    "outside the model.",
    "Intervals allow for sampling of independent rows. They do not allow for a biased sample, mismeasured outcomes, "
    "or change over time.",
    "No flag does not mean no gap: with few rows the intervals are wide. "
    "Attributes that were not recorded are not audited.",
)


def _bare(name: str) -> str:
    return name.rstrip("=")


def rows_statement(context: Context) -> str:
    if context.training:
        return "These are the training rows, on which a model looks fairer and more accurate than on new ones."
    if not context.checked:
        return "These rows lack the fit's weights, so whether they are the training rows could not be checked."
    return "These are not the training rows. Whether some of them were among those was not checked."


def facts(setting: Setting, figures: Figures, context: Context | None) -> Facts:
    rows = f"{setting.rows:,}"
    if context is not None and context.checked:
        rows += " training rows" if context.training else " new rows"
    if setting.dropped:
        rows += f" ({setting.dropped:,} more left out: no prediction{' or no weight' * bool(setting.weights)})"
    pairs = [("Prediction", f"{_bare(setting.prediction)} ({setting.kind})"), ("Favourable", f"when it {setting.rule}")]
    if setting.outcome is not None:
        rule = f", positive when it {setting.outcome_rule}" if setting.outcome_rule else ""
        gaps = f" (missing in {setting.unobserved:,} rows)" * bool(setting.unobserved)
        pairs.append(("Outcome", _bare(setting.outcome) + rule + gaps))
    pairs += [("Rows", rows), *([("Weights", _bare(setting.weights))] if setting.weights else [])]
    return Facts([*pairs, ("Joint CoD", f"{figures.cod:.4f}")])


def findings(setting: Setting, figures: Figures, context: Context | None) -> list[str]:
    groups, limit, level = figures.groups, setting.options.ratio_limit, f"{100 * setting.options.level:g}%"
    references = {name: (group, rate) for (name, group), rate in groups.loc[groups["reference"], "rate"].items()}
    lines = [context.assumption] if context and context.assumption else []
    lines.append(f"A prediction counts as favourable when it {setting.rule}.")
    flagged = groups[groups["flag"]]
    single = flagged.index.get_level_values(0).isin(figures.attributes.index[: setting.n_attributes])
    flagged = flagged.iloc[np.lexsort((flagged["impact_ratio"], ~single))]
    for (name, group), row in flagged.head(MOST_FINDINGS).iterrows():
        reference, rate = references[name]
        line = (
            f"By {name}, {row['rate']:.0%} of {group!r} get a favourable prediction, "
            f"against {rate:.0%} of {reference!r}"
        )
        if np.isfinite(row["impact_ratio"]):
            line += (
                f": an impact ratio of {row['impact_ratio']:.2f} ({level} interval {row['impact_ratio_low']:.2f} "
                f"to {row['impact_ratio_high']:.2f})"
            )
        lines.append(line + ".")
    if len(flagged) > MOST_FINDINGS:
        lines.append(f"{len(flagged)} groups are flagged in all; the table of rates has the rest.")
    compared = groups[~groups["reference"] & groups["impact_ratio"].notna()]
    if groups["rate"].max() == 0 or groups["rate"].min() == 1:
        lines.append(
            f"{'Nobody' if groups['rate'].max() == 0 else 'Everybody'} is on the favourable side of this "
            "threshold, so rates say nothing. Choose another."
        )
    elif compared.empty and flagged.empty:
        lines.append("No two groups are large enough to be compared.")
    elif flagged.empty:
        lines.append(
            f"No group is flagged: none has an impact ratio that is both below {limit:g} and significantly below 1."
        )
    unsure = compared[~compared["flag"] & (compared["impact_ratio"] < limit)]
    if len(unsure):
        lines.append(f"The ratio is below {limit:g}, but within what chance could give, for {_names(unsure)}.")
    unsure = compared[~compared["flag"] & (compared["impact_ratio"] > 1 / limit)]
    if len(unsure):
        lines.append(f"The ratio is above {1 / limit:.3g}, but within what chance could give, for {_names(unsure)}.")
    lines += filter(None, [untested(setting, figures)])
    if _backwards(figures):
        lines.append(
            "Favourable predictions are commoner where the outcome was unfavourable. "
            "Check which values are set as favourable."
        )
    if np.isfinite(figures.cod):
        lines.append(
            f"Taken linearly, the sensitive attributes together explain {figures.cod:.1%} of the predictions' variance."
        )
    if context is not None:
        mine = figures.worst()["impact_ratio"]
        others = {name: each.worst()["impact_ratio"] for name, each in context.baselines.items()}
        if others and not pd.isna([mine, *others.values()]).any():
            beside = " and ".join(f"{value:.2f} for a {name}" for name, value in others.items())
            which = "any group or intersection" + " large enough to compare" * bool(groups["small"].any())
            turned = ", with a ratio above 1 inverted," * bool((compared["impact_ratio"] > 1).any())
            lines.append(f"The lowest impact ratio of {which}{turned} is {mine:.2f}, against {beside}.")
        lines.append(rows_statement(context))
    return lines


def untested(setting: Setting, figures: Figures) -> str | None:
    small = figures.groups.loc[list(figures.attributes.index[: setting.n_attributes])].query("small and not reference")
    return f"Not tested, being under {_min_share(setting)}: {_names(small)}." if len(small) else None


def _backwards(figures: Figures) -> bool:
    """Whether the false positive rate is past the true one by more than chance allows."""
    if "tpr" not in figures.groups:
        return False
    groups = figures.groups.loc[figures.attributes.index[0]]
    positives, negatives = groups["positives"], groups["negatives"]
    if not positives.sum() or not negatives.sum():
        return False
    excess = (groups["fpr"] * negatives).sum() / negatives.sum() - (groups["tpr"] * positives).sum() / positives.sum()
    return bool(excess > np.sqrt(1 / positives.sum() + 1 / negatives.sum()))


def _min_share(setting: Setting) -> str:
    return f"{100 * setting.options.min_share:g}% of the {'weight' if setting.weights else 'rows'}"


def _names(groups: pd.DataFrame) -> str:
    return listing(f"{name}: {group}" for name, group in groups.index)


def notes(setting: Setting, figures: Figures, context: Context | None) -> list[str]:
    options, groups = setting.options, figures.groups
    lines = [
        f"Brackets hold {100 * options.level:g}% intervals. A group is flagged when its impact ratio is below "
        f"{options.ratio_limit:g} (or above {1 / options.ratio_limit:.3g}) and its interval leaves out 1."
    ]
    if set(figures.attributes.index) - set(options.reference or {}):
        lines.append(
            "Where no reference was named it is the group with the highest favourable rate, and the intervals are "
            "simultaneous over that attribute's pairs of groups."
        )
    if groups["small"].any():
        lines.append(
            f"Groups under {_min_share(setting)} are shown, but kept out of the ratios, delta SP and delta EO."
        )
    if "tpr" in groups and setting.kind != "decisions":
        cut = f"Accuracy and error rates are those of deciding favourably when the prediction {setting.rule}."
        usual = setting.kind == "probabilities" and options.threshold is None
        lines.append(cut + " For a classifier's usual cut, pass threshold=0.5." * usual)
    if "bias" in groups and "tpr" in groups and setting.kind == "probabilities":
        rule = setting.outcome_rule if setting.high else setting.outcome_rule.replace("is", "is not", 1)
        lines.append(f"Bias and RMSE take the prediction as the chance that the outcome {rule}.")
    if setting.rough_ranks:
        lines.append(
            "The rows were streamed, so AUC, the median and the cutoffs are approximate. "
            "Rates are exact at the thresholds shown."
        )
    if setting.rough_bins:
        lines.append(
            f"The rows were streamed, so the bins of {listing(setting.rough_bins)} are at approximate quartiles."
        )
    return [*lines, *(context.notes if context else ())]


def comparison(figures: Figures, context: Context) -> pd.DataFrame:
    models = {THIS_MODEL: figures, **context.baselines}
    table = pd.DataFrame([each.headline() for each in models.values()], index=pd.Index(list(models), name="model"))
    return table.drop(columns=[name for name in ("rmse", "accuracy", "delta_eo") if table[name].isna().all()])


def side_by_side(figures: Figures, context: Context, column: str) -> pd.DataFrame:
    models = {THIS_MODEL: figures, **context.baselines}
    return pd.DataFrame(
        {name: each.groups[column].to_numpy() for name, each in models.items()}, index=figures.groups.index
    )


def tables(setting: Setting, figures: Figures, context: Context | None) -> list[Block]:
    groups, attributes = figures.groups, figures.attributes

    def table(caption: str, columns: dict[str, object], **decimals: int) -> Table:
        return Table(caption, pd.DataFrame(columns, index=groups.index), decimals)

    remarks = np.select([groups["reference"], groups["flag"], groups["small"]], ["reference", "FLAG", "small"], "")
    rates = {
        "n": groups["n"],
        "rate": groups["rate"],
        "impact ratio": with_interval(groups, "impact_ratio"),
        "": remarks,
    }
    blocks: list[Block] = [table("Favourable rates", rates, rate=3)]
    if setting.kind != "decisions":
        gaps = {"mean": groups["mean"], "difference": groups["mean_diff"], "in SDs": with_interval(groups, "smd")}
        blocks.append(table("Predictions, against the reference", gaps | {"AUC": with_interval(groups, "auc")}))
    if "bias" in groups:
        intervals = [
            f"[{number(low)}, {number(high)}]"
            for low, high in zip(groups["bias_low"], groups["bias_high"], strict=True)
        ]
        blocks.append(
            table(
                "Errors (prediction less outcome)",
                {"bias": groups["bias"], "interval": intervals, "RMSE": groups["rmse"]},
            )
        )
    if "tpr" in groups:
        shares = {"TPR": "tpr", "FPR": "fpr", "precision": "precision", "accuracy": "accuracy"}
        columns = {"positives": groups["positives"], "negatives": groups["negatives"]} | {
            label: groups[name] for label, name in shares.items()
        }
        blocks.append(
            table("Decisions against outcomes (positive means favourable)", columns, **dict.fromkeys(shares, 3))
        )
    overall = {"unknown": attributes["unknown"], "CoD": attributes["cod"], "correlation": attributes["correlation"]}
    overall["delta SP"] = with_interval(attributes, "delta_sp")
    if "tpr" in groups:
        overall["delta EO"] = with_interval(attributes, "delta_eo")
    blocks.append(Table("By attribute", pd.DataFrame(overall), {"CoD": 4, "correlation": 3}))
    if len(figures.cutoffs):
        shares_favoured = figures.cutoffs["overall_rate"].iloc[: len(figures.cutoffs) // len(groups)]
        moved = pd.DataFrame(
            figures.cutoffs["impact_ratio"].to_numpy().reshape(len(groups), -1),
            groups.index,
            [f"{share:.0%}" for share in shares_favoured],
        )
        blocks.append(
            Table(
                "Impact ratio if this share of all rows were favoured",
                moved.loc[~groups["small"].to_numpy(), ~moved.columns.duplicated()],
                dict.fromkeys(moved, 2),
            )
        )
    if context and context.baselines:
        labels = {
            "rmse": "RMSE",
            "cod": "CoD",
            "smd": "worst SMD",
            "impact_ratio": "worst ratio",
            "delta_sp": "delta SP",
            "delta_eo": "delta EO",
        }
        beside = comparison(figures, context).rename(columns=labels)
        blocks.append(Table("Beside plain regression", beside, {name: 3 for name in beside if name != "RMSE"}))
        ratios = side_by_side(figures, context, "impact_ratio")[~groups["small"].to_numpy()]
        ratios.columns = [name.replace("plain fit", "plain").replace(" the attributes", "") for name in ratios.columns]
        blocks.append(
            Table(
                "Impact ratios beside plain regression, with and without the attributes",
                ratios,
                dict.fromkeys(ratios, 2),
            )
        )
    if context and context.sensitivity is not None and context.sensitivity["largest"].any():
        moves = context.sensitivity.rename(columns={"mean_abs": "mean size"})
        blocks.append(Table("How far a prediction moves when only a sensitive attribute changes", moves))
    return blocks
