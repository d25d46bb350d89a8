"""An audit in words and display tables."""

import numpy as np
import pandas as pd

from fairstats.audit.tables import AuditSetup, AuditTables, ModelContext, below
from fairstats.errors import listing
from fairstats.render.blocks import Block, Facts, Table, number, to_show_gap, with_interval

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


def rows_statement(context: ModelContext) -> str:
    if context.training:
        return "These are the training rows, on which a model looks fairer and more accurate than on new ones."
    if not context.checked:
        return "These rows lack the fit's weights, so whether they are the training rows could not be checked."
    return "These are not the training rows. Whether some of them were among those was not checked."


def facts(setup: AuditSetup, found: AuditTables, context: ModelContext | None) -> Facts:
    rows = f"{setup.rows:,}"
    if context is not None and context.checked:
        rows += " training rows" if context.training else " new rows"
    if setup.dropped:
        rows += (
            f" ({setup.dropped:,} more left out: no prediction{' or no weight' if setup.columns.roles.weights else ''})"
        )
    pairs = [
        ("Prediction", f"{setup.prediction.name} ({setup.prediction.kind})"),
        ("Favourable", f"when it {setup.prediction.rule}"),
    ]
    if setup.outcome is not None:
        rule = f", positive when it {setup.outcome.rule}" if setup.outcome.rule else ""
        rule += f", negative for {listing(setup.outcome.others, 20)}" if len(setup.outcome.others) > 1 else ""
        gaps = f" (missing in {setup.unobserved:,} rows)" if setup.unobserved else ""
        pairs.append(("Outcome", f"{setup.outcome.name}{rule}{gaps}"))
    pairs += [("Rows", rows), *((role.capitalize(), str(name)) for role, name in setup.columns.roles.by_role.items())]
    return Facts([*pairs, ("Joint CoD", f"{found.cod:.4f}")])


def findings(setup: AuditSetup, found: AuditTables, context: ModelContext | None) -> list[str]:
    groups, limit, confidence = found.groups, setup.options.ratio_limit, f"{100 * setup.options.level:g}%"
    references = {name: (group, rate) for (name, group), rate in groups.loc[groups["reference"], "rate"].items()}
    lines = [context.assumption] if context and context.assumption else []
    lines += _mean_gaps(setup, found)
    rule = f"A prediction counts as favourable when it {setup.prediction.rule}"
    if labels := setup.prediction.others:
        rule += f", and as unfavourable when it is {'any of ' if labels[1:] else ''}{listing(labels, 20)}"
    lines.append(rule + ".")
    flagged = groups[groups["flag"]]
    single = flagged.index.get_level_values(0).isin(found.attributes.index[: len(setup.columns.attributes)])
    flagged = flagged.iloc[np.lexsort((flagged["impact_ratio"], ~single))]
    for (name, group), row in flagged.head(MOST_FINDINGS).iterrows():
        reference, rate = references[name]
        line = (
            f"By {name}, {row['rate']:.0%} of {group!r} get a favourable prediction, "
            f"against {rate:.0%} of {reference!r}"
        )
        if np.isfinite(row["impact_ratio"]):
            line += (
                f": an impact ratio of {_clear_of(row['impact_ratio'], limit)} "
                f"({confidence} interval {row['impact_ratio_low']:.2f} to {row['impact_ratio_high']:.2f})"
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
    unsure = compared[~compared["flag"] & below(compared["impact_ratio"], limit)]
    if len(unsure):
        lines.append(f"The ratio is below {limit:g}, but within what chance could give, for {_names(unsure)}.")
    unsure = compared[~compared["flag"] & below(1 / limit, compared["impact_ratio"])]
    if len(unsure):
        lines.append(f"The ratio is above {1 / limit:.3g}, but within what chance could give, for {_names(unsure)}.")
    lines += filter(None, [untested(setup, found), _unscored(setup, found), _unobserved(setup, found), *setup.notes])
    if _backwards(found):
        lines.append(
            "Favourable predictions are commoner where the outcome was unfavourable. "
            "Check which values are set as favourable."
        )
    if np.isfinite(found.cod):
        lines.append(
            f"Taken linearly, the sensitive attributes together explain {found.cod:.1%} of the predictions' variance."
        )
    if setup.lines and context is None:
        lines.append(
            f"That takes {listing(setup.lines)} as a line through its values. If they are codes for groups, it misses "
            f"most gaps between those: write C({setup.lines[0]})."
        )
    if context is not None:
        mine = found.worst()["impact_ratio"]
        others = {name: each.worst()["impact_ratio"] for name, each in context.baselines.items()}
        if others and not pd.isna([mine, *others.values()]).any():
            beside = " and ".join(f"{value:.2f} for a {name}" for name, value in others.items())
            which = "any group or intersection" + (" large enough to compare" if groups["small"].any() else "")
            turned = ", with a ratio above 1 inverted," if (compared["impact_ratio"] > 1).any() else ""
            lines.append(f"The lowest impact ratio of {which}{turned} is {mine:.2f}, against {beside}.")
        lines += [*_direct_effects(context), *context.cautions, rows_statement(context)]
    return lines


def _direct_effects(context: ModelContext) -> list[str]:
    """For each attribute that the model reads, the change of it that moves a prediction most."""
    moves, lines = context.sensitivity[context.sensitivity["largest"] > 0], []
    for name in moves.index.unique(0)[:MOST_FINDINGS] if len(moves) else ():
        row = moves.loc[name].iloc[moves.loc[name, "mean_abs"].argmax()]
        mean, size, largest = to_show_gap(row["mean_abs"], abs(row["mean"]), row["mean_abs"], row["largest"])
        change = f"moves it by {size}" if mean != size else f"{'raises' if row['mean'] > 0 else 'lowers'} it by {mean}"
        lines.append(
            f"Two people who differ only in {name} get different predictions: a change from {row.name} {change}"
            + ("." if largest == size else f" on average, and by up to {largest}.")
        )
    return lines


def _mean_gaps(setup: AuditSetup, found: AuditTables) -> list[str]:
    """Each attribute's widest gap in the mean, the clearest first. A split at a threshold throws most of that away."""
    if setup.prediction.kind == "decisions":
        return []
    gaps, confidence = [], f"{100 * setup.options.level:g}%"
    for name in found.attributes.index[: len(setup.columns.attributes)]:
        groups = found.groups.loc[name]
        compared = groups[~groups["reference"] & ~groups["small"] & groups["mean_diff_low"].notna()]
        if compared.empty or not compared["smd"].any():
            continue
        clear = (compared["mean_diff_low"] > 0) | (compared["mean_diff_high"] < 0)
        at = np.lexsort((compared["smd"].abs(), clear))[-1]
        row, reference = compared.iloc[at], groups[groups["reference"]].iloc[0]
        mean, theirs, gap, low, high = to_show_gap(
            row["mean_diff"], row["mean"], reference["mean"], *row[["mean_diff", "mean_diff_low", "mean_diff_high"]]
        )
        line = (
            f"By {name}, the mean prediction is {mean} for {row.name!r}, against {theirs} for {reference.name!r}: "
            f"a gap of {gap} ({confidence} interval {low} to {high})"
        )
        line += "." if clear.iloc[at] else ", within what chance could give."
        gaps.append((not clear.iloc[at], -abs(row["smd"]), line))
    return [line for *_, line in sorted(gaps)[:MOST_FINDINGS]]


def _clear_of(ratio: float, limit: float) -> str:
    """With enough digits to show that a flagged ratio is not the limit itself."""
    digits = next(
        (digits for digits in range(2, 6) if round(ratio, digits) not in (limit, round(1 / limit, digits))), 6
    )
    return f"{ratio:.{digits}f}"


def untested(setup: AuditSetup, found: AuditTables) -> str | None:
    small = found.groups.query("small and not reference")
    if small.empty:
        return None
    names = listing(f"{name}: {group}" for name, group in small.index)
    counts = ", ".join(f"{count:,}" for count in small["n"].head(5))
    return f"Not tested, being under {_min_share(setup)}: {names} (rows: {counts}{', ...' if len(small) > 5 else ''})."


def _unscored(setup: AuditSetup, found: AuditTables) -> str | None:
    if found.unscored.empty:
        return None
    shown = [f"{name}: {group} ({row.n:,.0f}, {row.share:.1%})" for (name, group), row in found.unscored.iterrows()]
    why = "without a prediction" if setup.dropped else "that the fit dropped"
    return f"Rows {why} are not audited. By group, with their number and their share of it: {listing(shown)}."


def _unobserved(setup: AuditSetup, found: AuditTables) -> str | None:
    if setup.seen is not None:
        known = "The outcome is known for {:.0%} of those with a favourable prediction, and for {:.0%} of the rest. "
        effect = "Error rates and delta EO may be biased by that."
        if not setup.estimable:
            effect = "Error rates and delta EO cannot be estimated: nobody knows how the others would have done."
        return known.format(*setup.seen) + effect
    if (
        "tpr" in found.groups
        and found.groups["tpr"].min() == 1
        and found.groups["fpr"].max() > 0
        and found.groups["rate"].min() < 1
    ):
        return (
            "Nobody with an unfavourable prediction had a favourable outcome. If they had no chance of one, as with "
            "refused loans, error rates and delta EO cannot be estimated: mark their outcomes as missing."
        )
    return None


def _backwards(found: AuditTables) -> bool:
    """Whether the false positive rate is past the true one by more than chance allows."""
    if "tpr" not in found.groups:
        return False
    groups = found.groups.loc[found.attributes.index[0]]
    positives, negatives = groups["positives"], groups["negatives"]
    if not positives.sum() or not negatives.sum():
        return False
    excess = (groups["fpr"] * negatives).sum() / negatives.sum() - (groups["tpr"] * positives).sum() / positives.sum()
    return bool(excess > np.sqrt(1 / positives.sum() + 1 / negatives.sum()))


def _min_share(setup: AuditSetup) -> str:
    return f"{100 * setup.options.min_share:g}% of the {'weight' if setup.columns.roles.weights else 'rows'}"


def _names(groups: pd.DataFrame) -> str:
    return listing(f"{name}: {group}" for name, group in groups.index)


def notes(setup: AuditSetup, found: AuditTables, context: ModelContext | None) -> list[str]:
    options, groups = setup.options, found.groups
    lines = [
        f"Brackets hold {100 * options.level:g}% intervals. A group is flagged when its impact ratio is below "
        f"{options.ratio_limit:g} (or above {1 / options.ratio_limit:.3g}) and its interval leaves out 1."
    ]
    if set(found.attributes.index) - found.named:
        lines.append(
            "Where no reference was named it is the group with the highest favourable rate, and the intervals are "
            "simultaneous over that attribute's pairs of groups."
        )
    if groups["small"].any():
        lines.append(f"Groups under {_min_share(setup)} are shown, but kept out of the ratios, delta SP and delta EO.")
    if setup.prediction.kind != "decisions":
        lines.append(
            "The chance of scoring higher is that of a member of the group against one of the reference, so 0.5 is no "
            "gap. It is the column auc, and says nothing of the model's accuracy."
        )
    if "tpr" in groups and setup.estimable and setup.prediction.kind != "decisions":
        cut = f"Accuracy and error rates are those of deciding favourably when the prediction {setup.prediction.rule}."
        usual = setup.prediction.kind == "probabilities" and options.threshold is None and options.select is None
        lines.append(f"{cut} For a classifier's usual cut, pass threshold=0.5." if usual else cut)
    if setup.outcome and "bias" in groups and "tpr" in groups and setup.prediction.kind == "probabilities":
        rule = setup.outcome.rule if setup.prediction.high else setup.outcome.rule.replace("is", "is not", 1)
        lines.append(f"Bias and RMSE take the prediction as the chance that the outcome {rule}.")
    if setup.prediction.grid is not None:
        lines.append(
            "The rows were streamed, so AUC, the median and the cutoffs are approximate. "
            "Rates are exact at the thresholds shown."
        )
    if setup.rough_bins:
        lines.append(
            f"The rows were streamed, so the bins of {listing(setup.rough_bins)} are at approximate quartiles."
        )
    return [*lines, *(context.notes if context else ())]


def comparison(found: AuditTables, context: ModelContext) -> pd.DataFrame:
    models = {THIS_MODEL: found, **context.baselines}
    table = pd.DataFrame([each.headline() for each in models.values()], index=pd.Index(list(models), name="model"))
    return table.drop(columns=[name for name in ("rmse", "accuracy", "delta_eo") if table[name].isna().all()])


def side_by_side(found: AuditTables, context: ModelContext, column: str) -> pd.DataFrame:
    models = {THIS_MODEL: found, **context.baselines}
    return pd.DataFrame({name: each.groups[column].to_numpy() for name, each in models.items()}, found.groups.index)


def tables(setup: AuditSetup, found: AuditTables, context: ModelContext | None) -> list[Block]:
    groups, attributes = found.groups, found.attributes

    def table(caption: str, columns: dict[str, object], **decimals: int) -> Table:
        return Table(caption, pd.DataFrame(columns, index=groups.index), decimals)

    remarks = np.select([groups["reference"], groups["flag"], groups["small"]], ["reference", "FLAG", "small"], "")
    ratio = with_interval(groups, "impact_ratio")
    rates = {"n": groups["n"], "rate": groups["rate"], "impact ratio": ratio, "": remarks}
    blocks: list[Block] = [table("Favourable rates", rates, rate=3)]
    if setup.prediction.kind != "decisions":
        gaps = {"mean": groups["mean"], "difference": groups["mean_diff"], "in SDs": with_interval(groups, "smd")}
        gaps["chance of scoring higher"] = with_interval(groups, "auc")
        blocks.append(table("Predictions, against the reference", gaps))
    if "bias" in groups:
        intervals = [f"[{number(low)}, {number(high)}]" for low, high in groups[["bias_low", "bias_high"]].to_numpy()]
        errors = {"bias": groups["bias"], "interval": intervals, "RMSE": groups["rmse"]}
        blocks.append(table("Errors (prediction less outcome)", errors))
    if "tpr" in groups:
        shares = {"TPR": "tpr", "FPR": "fpr", "precision": "precision", "accuracy": "accuracy"}
        columns = {"positives": "positives", "negatives": "negatives", **shares}
        shown = {label: groups[name] for label, name in columns.items()}
        caption = "Decisions against outcomes (positive means favourable)"
        blocks.append(table(caption, shown, **dict.fromkeys(shares, 3)))
    overall = {"unknown": attributes["unknown"], "CoD": attributes["cod"], "correlation": attributes["correlation"]}
    overall["delta SP"] = with_interval(attributes, "delta_sp")
    if "tpr" in groups:
        overall["delta EO"] = with_interval(attributes, "delta_eo")
    blocks.append(Table("By attribute", pd.DataFrame(overall), {"CoD": 4, "correlation": 3}))
    if len(found.cutoffs):
        shares_favoured = found.cutoffs["overall_rate"].iloc[: len(found.cutoffs) // len(groups)]
        by_group = found.cutoffs["impact_ratio"].to_numpy().reshape(len(groups), -1)
        moved = pd.DataFrame(by_group, groups.index, [f"{share:.0%}" for share in shares_favoured])
        moved = moved.loc[~groups["small"].to_numpy(), ~moved.columns.duplicated()]
        blocks.append(Table("Impact ratio if this share of all rows were favoured", moved, dict.fromkeys(moved, 2)))
    if context and context.baselines:
        labels = {"rmse": "RMSE", "cod": "CoD", "smd": "worst SMD", "impact_ratio": "worst ratio"}
        labels |= {"delta_sp": "delta SP", "delta_eo": "delta EO"}
        beside = comparison(found, context).rename(columns=labels)
        blocks.append(Table(f"Beside plain {context.plain}", beside, {name: 3 for name in beside if name != "RMSE"}))
        ratios = side_by_side(found, context, "impact_ratio")[~groups["small"].to_numpy()]
        ratios.columns = [name.replace("plain fit", "plain").replace(" the attributes", "") for name in ratios.columns]
        caption = f"Impact ratios beside plain {context.plain}" + ", with and without the attributes" * (
            len(context.baselines) > 1
        )
        blocks.append(Table(caption, ratios, dict.fromkeys(ratios, 2)))
    if context and context.sensitivity["largest"].any():
        moves = context.sensitivity.rename(columns={"mean_abs": "mean size"})
        blocks.append(Table("How far a prediction moves when only a sensitive attribute changes", moves))
    return blocks
