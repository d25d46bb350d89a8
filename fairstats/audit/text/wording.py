"""An audit in words."""

import numpy as np
import pandas as pd

from fairstats.audit.tables import PLAIN, AuditSetup, AuditTables, ModelContext, worse_over_better
from fairstats.errors import listing
from fairstats.groups.favourable import direction_needed
from fairstats.groups.flags import below
from fairstats.groups.refusals import refusals_note
from fairstats.groups.sizes import TESTED_ROWS
from fairstats.render.blocks import Facts, fixed, in_words, p_value, percent, to_show_gap

MOST_FINDINGS = 4
MOST_NAMED = 12
# A gap is wider than the plain fit's if it is so by this much: in standard deviations, or as an impact ratio.
WIDER_MEAN, WIDER_RATIO = 0.001, 0.005

LIMITS = (
    "These are statistics, not legal findings. The four-fifths ratio is a rule of thumb, and a gap may have causes "
    "outside the model.",
    "Intervals allow for the sampling of rows, which they take as independent unless clusters were given. They do not "
    "allow for a biased sample, mismeasured outcomes, "
    "or change over time.",
    "No flag does not mean no gap: with few rows the intervals are wide. "
    "Attributes that were not recorded are not audited.",
)
PROBABILITIES = (
    "Groups that are known by probabilities have two estimates. The slope, which the flags use, is right if the "
    "probabilities are calibrated and bear on decisions only through the group. The weighted one tends to understate a "
    "gap. The truth often lies between them. Intervals allow for neither fault."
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
        lacking = ["prediction", *(role for role in ("weights", "cluster") if role in setup.columns.roles.by_role)]
        rows += f" ({setup.dropped:,} more left out: no {' or no '.join(lacking).replace('weights', 'weight')})"
    pairs = [
        ("Prediction", f"{setup.prediction.name} ({setup.prediction.kind})"),
        ("Favourable", f"when it {setup.prediction.rule}" if found.decides else "not stated, so there is no decision"),
    ]
    if setup.outcome is not None:
        rule = f", positive when it {setup.outcome.rule}" if setup.outcome.rule else ""
        rule += f", negative for {listing(setup.outcome.others, 20)}" if len(setup.outcome.others) > 1 else ""
        gaps = f" (missing in {setup.unobserved:,} rows)" if setup.unobserved else ""
        pairs.append(("Outcome", f"{setup.outcome.name}{rule}{gaps}"))
    pairs += [("Rows", rows), *((role.capitalize(), str(name)) for role, name in setup.columns.roles.by_role.items())]
    pairs += [("Strata", setup.strata.name)] if setup.strata else []
    pairs += [("Controls", setup.controls)] if setup.controls else []
    return Facts([*pairs, ("Joint CoD", f"{found.cod:.4f}")])


def answer(setup: AuditSetup, found: AuditTables, context: ModelContext | None, rates: bool = True) -> list[str]:
    """The few findings that a report opens with. Without `rates`, any threshold is arbitrary, and means come first."""
    means, flags = _mean_gaps(setup, found, context), _flags(setup, found)
    lines = [*flags[:2], *means[:1]] if rates or not means else means[:2]
    return [*lines, *_stratum_flags(setup, found), *_wider(setup, found, context), *_like_with_like(setup, found)[:2]]


def _flags(setup: AuditSetup, found: AuditTables) -> list[str]:
    """The verdict on all rows together."""
    if not found.decides:
        return []
    groups = found.groups
    if groups["rate"].max() == 0 or groups["rate"].min() == 1:
        who = "Nobody" if groups["rate"].max() == 0 else "Everybody"
        return [f"{who} is on the favourable side of this threshold, so rates say nothing. Choose another."]
    references = {name: (group, rate) for (name, group), rate in groups.loc[groups["reference"], "rate"].items()}
    flagged = groups[groups["flag"]]
    if len(flagged):
        intersections_last = ~found.of(setup.singles)[groups["flag"]]
        worst = flagged.iloc[np.lexsort((flagged["impact_ratio"], intersections_last))].head(MOST_FINDINGS)
        lines = [_flag(setup, name, group, row, *references[name]) for (name, group), row in worst.iterrows()]
        if len(flagged) > MOST_FINDINGS:
            lines.append(f"{len(flagged)} groups are flagged in all; the table of rates has the rest.")
        return lines
    compared = groups[~groups["reference"] & groups["impact_ratio"].notna()]
    if compared.empty:
        return ["No two groups are large enough to be compared."]
    lowest = compared.iloc[compared["impact_ratio"].argmin()]
    name, group = lowest.name
    reference, its_rate = references[name]
    verdict = (
        f"No group is flagged: none has an impact ratio that is both below {setup.options.ratio_limit:g} and "
        "significantly below 1."
    )
    if found.flagged():
        verdict = "Some strata are flagged, although over all rows together no group is."
    return [
        verdict,
        f"The lowest impact ratio is by {name}, where {lowest['rate']:.0%} of {group!r} get a favourable prediction, "
        f"against {its_rate:.0%} of {reference!r}.",
    ]


def _flag(setup: AuditSetup, name: str, group: object, row: pd.Series, reference: object, its_rate: float) -> str:
    estimated = not np.isnan(row.get("rate_weighted", np.nan))
    line = (
        f"By {name}, {'an estimated ' * estimated}{row['rate']:.0%} of {group!r} get a favourable prediction, "
        f"against {its_rate:.0%} of {reference!r}"
    )
    evidence = f"adjusted p-value {p_value(row['p_adjusted'])}"
    if np.isfinite(row["impact_ratio"]):
        # The interval is an approximation, and more cautious than the test, so it can reach 1 where the test does not.
        if _clear(row, "impact_ratio", 1):
            ends = f"{row['impact_ratio_low']:.2f} to {row['impact_ratio_high']:.2f}"
            evidence = f"{100 * setup.options.level:g}% interval {ends}"
        line += f": an impact ratio of {_clear_of(row['impact_ratio'], setup.options.ratio_limit)}"
    line += f" ({evidence})."
    if row["shortfall"] >= 0.5:
        line += f" At the same rate, {row['shortfall']:,.0f} more of those {row['n']:,} would get one."
    if estimated:
        line += f" By weighting, the ratio is {row['impact_ratio_weighted']:.2f}."
    return line


def _stratum_flags(setup: AuditSetup, found: AuditTables) -> list[str]:
    if found.strata is None or setup.strata is None or not found.decides:
        return []
    flagged = found.strata.table.query("flag").sort_values("p_adjusted")
    lines = [
        f"Where {setup.strata.name} is {stratum!r}, {group!r} is flagged by {name}: {row['rate']:.0%} get a favourable "
        f"prediction, an impact ratio of {fixed(row['impact_ratio'], 2)} (p-value {p_value(row['p_adjusted'])}, "
        "adjusted for the number of strata)."
        for (stratum, name, group), row in flagged.head(MOST_FINDINGS).iterrows()
    ]
    if len(flagged) > MOST_FINDINGS:
        lines.append(f"There are {len(flagged):,} flags within strata in all; the table of strata has the rest.")
    return lines


def beside_plain(found: AuditTables, plain: AuditTables) -> pd.DataFrame:
    """The plain fit's gaps, each from the group that is this audit's reference."""
    groups = found.groups
    own = plain.groups.filter(["mean", "rate"]).set_axis(groups.index)
    reference = own.where(groups["reference"], axis=0).groupby(level=0, sort=False).transform("max")
    gaps = {"mean_diff": own["mean"] - reference["mean"]}
    if found.decides:
        gaps["rate_diff"] = own["rate"] - reference["rate"]
        gaps["impact_ratio"] = own["rate"] / reference["rate"].replace(0, np.nan)
    return pd.DataFrame(gaps)


def _wider(setup: AuditSetup, found: AuditTables, context: ModelContext | None) -> list[str]:
    """The groups that are further from their reference than they are under the plain fit."""
    if context is None or context.is_plain or PLAIN not in context.baselines:
        return []
    groups = found.groups
    compared = (found.of(setup.singles) & ~groups["small"] & ~groups["reference"]).to_numpy()
    own, plain = groups[compared], beside_plain(found, context.baselines[PLAIN])[compared]
    if found.decides and not setup.prediction.at_median:
        figure, name = "impact_ratio", "an impact ratio of"
        wider = worse_over_better(own) < worse_over_better(plain) - WIDER_RATIO
    else:
        figure, name = "mean_diff", "a mean gap of"
        wider = own[figure].abs() > plain[figure].abs() + WIDER_MEAN * found.sd
    named = []
    for (attribute, group), now, before in zip(own.index[wider], own[figure][wider], plain[figure][wider], strict=True):
        shown = to_show_gap(min(abs(now - before), abs(now)) or 1.0, now, before)
        named.append(f"{attribute}: {group} ({name} {shown[0]}, against {shown[1]})")
    if len(named) > MOST_NAMED:
        named[MOST_NAMED:] = [f"{len(named) - MOST_NAMED:,} more"]
    return [f"The gap is wider than in the plain fit for {in_words(named)}."] if named else []


def _like_with_like(setup: AuditSetup, found: AuditTables) -> list[str]:
    """The flagged groups first, then any whose gap is reversed, then each attribute's clearest adjusted gap."""
    if not found.decides:
        return _adjusted_means(setup, found)
    ranked = []
    for name in setup.singles if "adjusted_odds_ratio" in found.groups else ():
        own = found.groups[found.of([name])].droplevel(0)
        compared = own[~own["small"] & own["adjusted_odds_ratio_low"].notna()].sort_values("pooled_p_value")
        for place, (_, row) in enumerate(compared.iterrows()):
            # Two gaps that may both be chance often differ in sign.
            opposed = (row["odds_ratio"] - 1) * (row["adjusted_odds_ratio"] - 1) < -1e-12
            reverses = opposed and (_clear(row, "odds_ratio", 1) or _clear(row, "adjusted_odds_ratio", 1))
            if row["flag"] or reverses or not place:
                line = _adjusted(setup, row, own.index[own["reference"]][0], reverses)
                ranked.append(((not row["flag"], not reverses, place), line))
    return [line for _, line in sorted(ranked, key=lambda each: each[0])[: MOST_FINDINGS + len(setup.singles)]]


def _adjusted_means(setup: AuditSetup, found: AuditTables) -> list[str]:
    """Without a decision: each attribute's widest gap in the mean, among like people."""
    lines = []
    for name in setup.singles if "adjusted_mean_diff" in found.groups else ():
        own = found.groups[found.of([name])].droplevel(0)
        compared = own[~own["small"] & own["adjusted_mean_diff_low"].notna()]
        if compared.empty:
            continue
        row = compared.iloc[compared["adjusted_mean_diff"].abs().argmax()]
        figures = row[["adjusted_mean_diff", "adjusted_mean_diff_low", "adjusted_mean_diff_high", "mean_diff"]]
        gap, low, high, raw = to_show_gap(figures.iloc[2] - figures.iloc[1], *figures)
        chance = "" if _clear(row, "adjusted_mean_diff", 0) else ", within what chance could give"
        lines.append(
            f"Allowing for {setup.allowed_for}, the gap in the mean prediction between {row.name!r} and "
            f"{own.index[own['reference']][0]!r} is {gap} ({100 * setup.options.level:g}% interval {low} to {high})"
            f"{chance}. It is {raw} without allowing for that."
        )
    return lines


def _clear(row: pd.Series, figure: str, no_gap: float) -> bool:
    return bool(row[f"{figure}_low"] > no_gap or row[f"{figure}_high"] < no_gap)


def _adjusted(setup: AuditSetup, row: pd.Series, reference: object, reverses: bool) -> str:
    effect, low, high = 100 * row[["marginal_effect", "marginal_effect_low", "marginal_effect_high"]]
    line = (
        f"Allowing for {setup.allowed_for}, the rate for {row.name!r} is {abs(effect):.1f} points "
        f"{'above' if effect > 0 else 'below'} that for {reference!r} "
        f"({100 * setup.options.level:g}% interval {low:+.1f} to {high:+.1f})"
        f"{'' if _clear(row, 'adjusted_odds_ratio', 1) else ', within what chance could give'}. "
        f"The odds ratio is {row['adjusted_odds_ratio']:.2f}, against {row['odds_ratio']:.2f} "
        "without allowing for that."
    )
    if reverses:
        line += " So the gap reverses when like is compared with like: it comes from how the groups are spread."
    if row.get("homogeneity_p_value", 1) < 1 - setup.options.level:
        line += " The gap differs between the strata by more than chance, so read each one's own figures."
    return line


def _error_gaps(setup: AuditSetup, found: AuditTables) -> list[str]:
    """For the true and for the false positive rate, the gap that is furthest beyond chance, if any is."""
    lines, groups = [], found.groups[found.of(setup.singles)]
    for rate, outcome in (("tpr", "favourable"), ("fpr", "unfavourable")) if "tpr_diff" in groups else ():
        least = np.fmax(groups[f"{rate}_diff_low"], -groups[f"{rate}_diff_high"]).mask(groups["small"])
        if least.max() > 0:
            row = groups.iloc[least.argmax()]
            (name, group), (gap, low, high) = (
                row.name,
                100 * row[[f"{rate}_diff{end}" for end in ("", "_low", "_high")]],
            )
            reference = groups[groups["reference"]].loc[name].iloc[0]
            lines.append(
                f"Among people whose outcome was {outcome}, by {name}, {row[rate]:.0%} of {group!r} get a favourable "
                f"prediction, against {reference[rate]:.0%} of {reference.name!r}: "
                f"a gap of {gap:+.1f} points ({100 * setup.options.level:g}% interval {low:+.1f} to {high:+.1f})."
            )
    return lines


def _rule(setup: AuditSetup) -> str:
    if setup.threshold is None:
        needed = direction_needed("To give rates, impact ratios and flags, an audit", setup.labels)
        return f"Nobody is counted as favoured or flagged. {needed}"
    rule = f"A prediction counts as favourable when it {setup.prediction.rule}"
    if labels := setup.prediction.others:
        rule += f", and as unfavourable when it is {'any of ' if labels[1:] else ''}{listing(labels, 20)}"
    if setup.logs and abs(setup.threshold) < 700:
        rule += f", which is {to_show_gap(np.exp(setup.threshold), np.exp(setup.threshold))[0]} without the logarithm"
    return rule + "."


def _unflagged(setup: AuditSetup, found: AuditTables) -> list[str]:
    """The ratios that are past the limit, but whose test does not rule out chance."""
    if not found.decides:
        return []
    limit, lines = setup.options.ratio_limit, []
    unflagged = found.groups[~found.groups["flag"]]
    sides = {
        f"below {limit:g}": below(unflagged["impact_ratio"], limit),
        f"above {1 / limit:.3g}": below(1 / limit, unflagged["impact_ratio"]),
    }
    for side, past in sides.items():
        if past.any():
            lines.append(f"The ratio is {side}, but within what chance could give, for {_names(unflagged[past])}.")
    return lines


def _lowest_ratios(found: AuditTables, context: ModelContext) -> list[str]:
    if not found.decides or context.is_plain or not context.baselines:
        return []
    name, other = next(iter(context.baselines.items()))
    mine, theirs = found.worst()["impact_ratio"], other.worst()["impact_ratio"]
    if pd.isna([mine, theirs]).any():
        return []
    which = "any group or intersection" + " large enough to compare" * bool(found.groups["small"].any())
    turned = ", with a ratio above 1 inverted," * bool((found.groups["impact_ratio"] > 1).any())
    return [f"The lowest impact ratio of {which}{turned} is {mine:.2f}, against {theirs:.2f} for the {name}."]


def findings(setup: AuditSetup, found: AuditTables, context: ModelContext | None) -> list[str]:
    lines = [*_mean_gaps(setup, found, context), _rule(setup), *_flags(setup, found), *_stratum_flags(setup, found)]
    lines += [*_wider(setup, found, context), *_like_with_like(setup, found), *found.adjustment]
    lines += _error_gaps(setup, found)
    lines += [PROBABILITIES] * bool(setup.columns.probabilities)
    lines += _unflagged(setup, found)
    lines += [refusals_note(name, labels) for name, labels in setup.refusals.items()]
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
    if context is not None:
        lines += [*_lowest_ratios(found, context), *_direct_effects(context, setup, found)]
        lines += [*context.cautions, rows_statement(context)]
    return list(dict.fromkeys(lines))


def _direct_effects(context: ModelContext, setup: AuditSetup, found: AuditTables) -> list[str]:
    """For each attribute that the model reads, the change of it that moves a prediction most."""
    moves, lines = context.sensitivity[context.sensitivity["largest"] > 1e-9 * found.sd], []
    for name in moves.index.unique(0)[:MOST_FINDINGS] if len(moves) else ():
        row = moves.loc[name].iloc[moves.loc[name, "mean_abs"].argmax()]
        mean, size, largest = to_show_gap(row["mean_abs"], abs(row["mean"]), row["mean_abs"], row["largest"])
        if setup.logs:
            sign = np.sign(row["mean"]) if mean == size else 1
            mean, size, largest = (
                percent(abs(np.expm1(sign * abs(row[each])))) for each in ("mean", "mean_abs", "largest")
            )
        change = f"moves it by {size}" if mean != size else f"{'raises' if row['mean'] > 0 else 'lowers'} it by {mean}"
        lines.append(
            f"Two people who differ only in {name} get different predictions: a change from {row.name} {change}"
            + ("." if largest == size else f" on average, and by up to {largest}.")
        )
    return lines


def _mean_gaps(setup: AuditSetup, found: AuditTables, context: ModelContext | None) -> list[str]:
    """Each attribute's widest gap in the mean, the clearest first. A split at a threshold throws most of that away."""
    if setup.prediction.kind == "decisions":
        return []
    gaps, confidence = [], f"{100 * setup.options.level:g}%"
    plain = next(iter(context.baselines.items()), None) if context and not context.is_plain else None
    for name in setup.singles:
        groups = found.groups[found.of([name])].droplevel(0)
        compared = groups[~groups["reference"] & ~groups["small"] & groups["mean_diff_low"].notna()]
        if compared.empty or not compared["smd"].any():
            continue
        clear = (compared["mean_diff_low"] > 0) | (compared["mean_diff_high"] < 0)
        at = np.lexsort((compared["smd"].abs(), clear))[-1]
        row, reference = compared.iloc[at], groups[groups["reference"]].iloc[0]
        figures = [*row[["mean_diff", "mean_diff_low", "mean_diff_high"]]]
        if plain is not None:
            means = plain[1].groups.loc[plain[1].of([name]), "mean"].droplevel(0)
            figures.append(means[row.name] - means[reference.name])
        size = max(abs(row["mean_diff"]), (figures[2] - figures[1]) / 20, 1e-6 * found.sd)
        mean, theirs, gap, low, high, *before = to_show_gap(size, row["mean"], reference["mean"], *figures)
        if setup.logs:
            amounts = np.exp([row["mean"], reference["mean"]])
            (mean, theirs), (gap, low, high, *before) = (
                to_show_gap(amounts[0], *amounts),
                map(percent, np.expm1(figures)),
            )
        elif context and setup.prediction.kind == "probabilities":
            mean, theirs = (percent(each["mean"]) for each in (row, reference))
            gap, low, high, *before = (fixed(100 * each, 1) for each in figures)
            gap, before = f"{gap} points", [f"{each} points" for each in before]
        line = (
            f"By {name}, the {'typical' if setup.logs else 'mean'} prediction is {mean} for {row.name!r}, against "
            f"{theirs} for {reference.name!r}: a gap of {gap} ({confidence} interval {low} to {high})"
        )
        line += "." if clear.iloc[at] else ", within what chance could give."
        line += f" The gap is {before[0]} for the {plain[0]}." if plain else ""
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
    counts += ", ..." if len(small) > 5 else ""
    return f"Too small to compare, with {_too_small(setup)}: {names} (rows: {counts})."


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


def _too_small(setup: AuditSetup) -> str:
    whole = "the weight" if setup.columns.roles.weights else "all"
    return f"under {TESTED_ROWS} rows and under {100 * setup.options.min_share:g}% of {whole}"


def _names(groups: pd.DataFrame) -> str:
    return listing(f"{name}: {group}" for name, group in groups.index)


def _how_to_read(setup: AuditSetup, found: AuditTables) -> list[str]:
    options = setup.options
    lines = [f"Brackets hold {100 * options.level:g}% intervals."]
    picked = set(found.attributes.index) - found.named
    if not found.decides:
        return lines + ["Where no reference was named it is the largest group."] * bool(picked)
    lines[0] += (
        f" A group is flagged when its impact ratio is below {options.ratio_limit:g} (or above "
        f"{1 / options.ratio_limit:.3g}) and its adjusted p-value is below {1 - options.level:.3g}."
    )
    if picked:
        lines.append(
            "Where no reference was named it is the group with the highest favourable rate, of those that are not "
            "small, and the intervals are simultaneous over that attribute's pairs of groups."
        )
    if setup.columns.roles.weights or setup.columns.roles.cluster:
        lines.append("With weights or clusters, the tests are approximate. The number selected counts rows.")
    return lines


def notes(setup: AuditSetup, found: AuditTables, context: ModelContext | None) -> list[str]:
    groups = found.groups
    lines = _how_to_read(setup, found)
    if setup.controls:
        lines.append("A control may itself carry bias, which the adjusted figures then hide.")
    if found.strata is not None:
        lines.append(f"There are {len(found.strata.present):,} strata. The audit's table of strata has every one.")
    if groups["small"].any():
        lines.append(
            f"Groups with {_too_small(setup)} are shown, but kept out of the figures that sum up an attribute."
        )
    if setup.prediction.kind != "decisions" and "auc" in groups:
        lines.append(
            "The chance of scoring higher is that of a member of the group against one of the reference, so 0.5 is no "
            "gap. It is the column auc, and says nothing of the model's accuracy."
        )
    if "tpr" in groups and setup.estimable and setup.prediction.kind != "decisions":
        cut = f"Accuracy and error rates are those of deciding favourably when the prediction {setup.prediction.rule}."
        usual = setup.prediction.kind == "probabilities" and setup.prediction.at_median
        lines.append(f"{cut} For a classifier's usual cut, pass threshold=0.5." if usual else cut)
    if setup.outcome and "bias" in groups and "tpr" in groups and setup.prediction.kind == "probabilities":
        rule = setup.outcome.rule if setup.prediction.high else setup.outcome.rule.replace("is", "is not", 1)
        lines.append(f"Bias and RMSE take the prediction as the chance that the outcome {rule}.")
    elif setup.outcome and setup.outcome.pair and "bias" in groups and setup.prediction.kind == "probabilities":
        lines.append(f"Bias and RMSE take the prediction as the chance that the outcome is {setup.outcome.pair[1]:g}.")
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
