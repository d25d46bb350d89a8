"""An audit in words: its facts, its findings in order, and the cautions about its data."""

import numpy as np

from fairstats.audit.reading.coding import OutcomeCoding
from fairstats.audit.tables import AuditSetup, AuditTables, ModelContext
from fairstats.audit.text import models, monitoring, numbers, rates
from fairstats.audit.text.adjusted import adjusted_gaps
from fairstats.audit.text.mean_gaps import intersection_gap, mean_gaps
from fairstats.audit.text.phrases import group_names, smallness
from fairstats.errors import listing
from fairstats.groups.refusals import refusals_note
from fairstats.render.blocks import Facts

NOT_LEGAL = "These are statistics, not legal findings. A gap may have causes outside the model."
LIMITS = (
    "These are statistics, not legal findings. The four-fifths ratio is a rule of thumb, and a gap may have causes "
    "outside the model.",
    "Intervals allow for the sampling of rows, which they take as independent unless clusters were given. They do not "
    "allow for a biased sample, mismeasured outcomes, or change over time.",
    "No flag does not mean no gap: with few rows the intervals are wide. "
    "Attributes that were not recorded are not audited.",
)
PROBABILITIES = (
    "Groups that are known by probabilities have two estimates. The slope, which the flags use, is right if the "
    "probabilities are calibrated and bear on decisions only through the group. The weighted one tends to understate a "
    "gap. The truth often lies between them. Intervals allow for neither fault."
)


def facts(setup: AuditSetup, tables: AuditTables, context: ModelContext | None) -> Facts:
    """What was audited."""
    prediction = setup.prediction
    favourable = f"when it {prediction.rule}" if tables.decides else "not stated, so there is no decision"
    pairs = [("Prediction", f"{prediction.name} ({prediction.kind})"), ("Favourable", favourable)]
    if setup.outcome is not None:
        pairs.append(("Outcome", _describe_outcome(setup, setup.outcome)))
    pairs.append(("Rows", _describe_rows(setup, context)))
    pairs += [(role.capitalize(), str(name)) for role, name in setup.columns.roles.by_role.items()]
    if setup.strata:
        pairs.append(("Strata", setup.strata.name))
    if setup.controls:
        pairs.append(("Controls", setup.controls))
    pairs.append(("Joint CoD", f"{tables.cod:.4f}"))
    return Facts(pairs)


def _describe_outcome(setup: AuditSetup, outcome: OutcomeCoding) -> str:
    description = f"{outcome.name}"
    if outcome.rule:
        description += f", positive when it {outcome.rule}"
    if len(outcome.unfavourable_labels) > 1:
        description += f", negative for {listing(outcome.unfavourable_labels, 20)}"
    if setup.unobserved:
        description += f" (missing in {setup.unobserved:,} rows)"
    return description


def _describe_rows(setup: AuditSetup, context: ModelContext | None) -> str:
    description = f"{setup.rows:,}"
    if context is not None and context.checked:
        description += " training rows" if context.training else " new rows"
    if setup.dropped:
        lacking = "no prediction"
        if setup.columns.roles.weights is not None:
            lacking += " or no weight"
        if setup.columns.roles.cluster is not None:
            lacking += " or no cluster"
        description += f" ({setup.dropped:,} more left out: {lacking})"
    return description


def answer(setup: AuditSetup, tables: AuditTables, context: ModelContext | None, rates_first: bool) -> list[str]:
    """The few findings that a report opens with. Where the threshold is arbitrary, means come first and not rates."""
    means = mean_gaps(setup, tables, context)
    lines = monitoring.over_time(setup, tables) + monitoring.bounds_on_new_rows(context)
    if rates_first or not means:
        lines += rates.opening(setup, tables)
        lines += means[:1]
    else:
        lines += means[:2] + numbers.bends(tables)[:1]
        lines += rates.every_flag(tables)
    lines += rates.stratum_flags(setup, tables)
    lines += models.widened_gaps(setup, tables, context)
    lines += adjusted_gaps(setup, tables)[:2]
    return lines


def findings(setup: AuditSetup, tables: AuditTables, context: ModelContext | None) -> list[str]:
    """All of them: the gaps, then what qualifies them, then what is known of the model."""
    lines = [
        *monitoring.over_time(setup, tables),
        *monitoring.bounds_on_new_rows(context),
        *mean_gaps(setup, tables, context),
        *intersection_gap(setup, tables, context),
        *(_on_decisions if tables.decides else _on_numbers)(setup, tables, context),
        *numbers.bends(tables),
        *rates.stratum_flags(setup, tables),
        *models.widened_gaps(setup, tables, context),
        *adjusted_gaps(setup, tables),
        *tables.adjustment,
        *rates.error_rate_gaps(setup, tables),
    ]
    if setup.columns.probabilities:
        lines.append(PROBABILITIES)
    lines += rates.insignificant_ratios(setup, tables)
    lines += [refusals_note(name, labels) for name, labels in setup.refusals.items()]
    cautions = [untested(setup, tables), _unscored(setup, tables), _unobserved(setup, tables), *setup.notes]
    lines += [caution for caution in cautions if caution]
    if _looks_backwards(tables):
        lines.append(
            "Favourable predictions are commoner where the outcome was unfavourable. "
            "Check which values are set as favourable."
        )
    if np.isfinite(tables.cod):
        how = "Through the fit's terms" if setup.columns.terms else "Taken linearly"
        lines.append(f"{how}, the sensitive attributes together explain {tables.cod:.1%} of the predictions' variance.")
    if context is not None:
        lines += models.lowest_ratios(tables, context)
        lines += models.direct_effects(setup, tables, context)
        lines += context.cautions
        lines.append(models.which_rows(context))
    return list(dict.fromkeys(lines))


def _on_decisions(setup: AuditSetup, tables: AuditTables, context: ModelContext | None) -> list[str]:
    return [rates.decision_rule(setup), *rates.verdict(setup, tables)]


def _on_numbers(setup: AuditSetup, tables: AuditTables, context: ModelContext | None) -> list[str]:
    """With no decision, errors and distributions take the place of rates."""
    return [*numbers.errors(setup, tables, context), *numbers.distributions(setup, tables), rates.decision_rule(setup)]


def untested(setup: AuditSetup, tables: AuditTables) -> str | None:
    """The groups that are too small to compare, if there are any."""
    small = tables.groups.query("small and not reference")
    if not tables.decides:  # nothing is tested, and the table marks the small cells of intersections
        small = small[small.index.get_level_values(0).isin(setup.singles)]
    if small.empty:
        return None
    counts = ", ".join(f"{count:,}" for count in small["n"].head(5))
    if len(small) > 5:
        counts += ", ..."
    return f"Too small to compare, with {smallness(setup)}: {group_names(small)} (rows: {counts})."


def _unscored(setup: AuditSetup, tables: AuditTables) -> str | None:
    if tables.unscored.empty:
        return None
    shown = [
        f"{attribute}: {group} ({row['n']:,.0f}, {row['share']:.1%})"
        for (attribute, group), row in tables.unscored.iterrows()
    ]
    why = "without a prediction" if setup.dropped else "that the fit dropped"
    return f"Rows {why} are not audited. By group, with their number and their share of it: {listing(shown)}."


def _unobserved(setup: AuditSetup, tables: AuditTables) -> str | None:
    """A caution, if it seems to depend on the decision whether an outcome could be seen."""
    if setup.observed_shares is not None:
        favoured, others = setup.observed_shares
        known = (
            f"The outcome is known for {favoured:.0%} of those with a favourable prediction, and for {others:.0%} of "
            "the rest."
        )
        if setup.estimable:
            return f"{known} Error rates and delta EO may be biased by that."
        return f"{known} Error rates and delta EO cannot be estimated: nobody knows how the others would have done."
    groups = tables.groups
    if "tpr" not in groups:
        return None
    no_false_negatives = groups["tpr"].min() == 1
    some_false_positives = groups["fpr"].max() > 0
    some_refused = groups["rate"].min() < 1
    if no_false_negatives and some_false_positives and some_refused:
        return (
            "Nobody with an unfavourable prediction had a favourable outcome. If they had no chance of one, as with "
            "refused loans, error rates and delta EO cannot be estimated: mark their outcomes as missing."
        )
    return None


def _looks_backwards(tables: AuditTables) -> bool:
    """Whether the false positive rate is past the true one by more than chance allows."""
    if "tpr" not in tables.groups:
        return False
    groups = tables.groups.loc[tables.attributes.index[0]]
    positives = groups["positives"].sum()
    negatives = groups["negatives"].sum()
    if not positives or not negatives:
        return False
    tpr = (groups["tpr"] * groups["positives"]).sum() / positives
    fpr = (groups["fpr"] * groups["negatives"]).sum() / negatives
    # A rate's variance is at most 1 / 4n, so this is at least two standard errors.
    return bool(fpr - tpr > np.sqrt(1 / positives + 1 / negatives))
