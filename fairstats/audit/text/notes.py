"""The notes under an audit's tables, on how to read them."""

from fairstats.audit.reading.coding import OutcomeCoding
from fairstats.audit.statistics.shapes import PERCENTILES
from fairstats.audit.tables import AuditSetup, AuditTables, ModelContext
from fairstats.audit.text.leading import printed_groups
from fairstats.audit.text.phrases import smallness
from fairstats.errors import listing


def table_notes(setup: AuditSetup, tables: AuditTables, context: ModelContext | None, full: bool = True) -> list[str]:
    """Under all of the tables, or unless `full`, under the short ones."""
    groups = tables.groups
    lines = _on_intervals(setup, tables)
    if full or not tables.decides:
        lines += _on_distributions(setup, tables)
    if setup.controls:
        lines.append("A control may itself carry bias, which the adjusted figures then hide.")
    if tables.strata is not None:
        lines.append(f"There are {len(tables.strata.present):,} strata. The audit's table of strata has every one.")
    shown = groups if full else groups[printed_groups(setup, tables)]
    if shown["small"].any():
        lines.append(f"Groups with {smallness(setup)} are shown, but kept out of the figures that sum up an attribute.")
    if full and setup.prediction.kind != "decisions" and "auc" in groups:
        lines.append(
            "The chance of scoring higher is that of a member of the group against one of the reference, so 0.5 is no "
            "gap. It is the column auc, and says nothing of the model's accuracy."
        )
    lines += _on_error_rates(setup, tables)
    lines += _on_bias(setup, tables)
    lines += _on_streaming(setup)
    if context is not None:
        lines += context.notes
    if not full:
        lines.append(_on_the_rest(setup, tables))
    return lines


def _on_the_rest(setup: AuditSetup, tables: AuditTables) -> str:
    """What a short summary leaves out, and where that is."""
    left_out = tables.groups[~printed_groups(setup, tables)]
    rest = "More tables"
    if len(left_out):
        flags = int(left_out["flag"].sum()) if tables.decides else 0
        flagged = f" ({flags:,} flagged)" if flags else ""
        rest += f" and {len(left_out):,} more {'group' if len(left_out) == 1 else 'groups'}{flagged}"
    return f"{rest} are in summary(full=True), the report and the workbook."


def _on_distributions(setup: AuditSetup, tables: AuditTables) -> list[str]:
    """What the KS distance is, and why it or a percentile's interval is absent."""
    if setup.prediction.kind == "decisions":
        return []
    lines = []
    groups = tables.groups
    compared = groups[groups["ks"].notna() & ~groups["reference"]] if "ks" in groups else groups[:0]
    if len(compared):
        lines.append(
            "KS is the widest gap between two groups' shares below any one score. Chance alone passes the figure "
            f"beside it at most {100 * (1 - setup.options.level):g}% of the time."
        )
        if compared[[f"{name}_low" for name in PERCENTILES]].isna().any(axis=None):
            lines.append("A gap at a percentile has no interval if too few rows or clusters lie beyond it.")
        if setup.allowed_for:
            lines.append(f"KS, the percentiles and any curves do not allow for {setup.allowed_for}.")
    if setup.columns.probabilities:
        lines.append("Groups that are known by probabilities have no KS or percentiles, which need each row's group.")
    return lines


def _on_intervals(setup: AuditSetup, tables: AuditTables) -> list[str]:
    """And on the flags and references, which the intervals depend on."""
    options = setup.options
    brackets = f"Brackets hold {100 * options.level:g}% intervals."
    has_default_reference = not set(tables.attributes.index) <= tables.named
    if not tables.decides:
        if has_default_reference:
            return [f"{brackets} Where no reference was named it is the largest group."]
        return [brackets]

    lines = [
        f"{brackets} A group is flagged when its impact ratio is below {options.ratio_limit:g} (or above "
        f"{1 / options.ratio_limit:.3g}) and its adjusted p-value is below {1 - options.level:.3g}."
    ]
    if has_default_reference:
        lines.append(
            "Where no reference was named it is the group with the highest favourable rate, of those that are not "
            "small, and the intervals are simultaneous over that attribute's pairs of groups."
        )
    if setup.columns.roles.weights or setup.columns.roles.cluster:
        lines.append("With weights or clusters, the tests are approximate. The number selected counts rows.")
    return lines


def _on_error_rates(setup: AuditSetup, tables: AuditTables) -> list[str]:
    """Where scores were cut to get them."""
    prediction = setup.prediction
    if "tpr" not in tables.groups or not setup.estimable or prediction.kind == "decisions":
        return []
    line = f"Accuracy and error rates are those of deciding favourably when the prediction {prediction.rule}."
    if prediction.kind == "probabilities" and prediction.at_median:
        line += " For a classifier's usual cut, pass threshold=0.5."
    return [line]


def _on_bias(setup: AuditSetup, tables: AuditTables) -> list[str]:
    """Which event a probability is taken to be that of."""
    outcome = setup.outcome
    if outcome is None or "bias" not in tables.groups or setup.prediction.kind != "probabilities":
        return []
    if "tpr" in tables.groups:
        verb = "is" if setup.prediction.high else "is not"
        event = f"{verb} {_favourable_outcome(setup, outcome)}"
    elif outcome.pair is not None:
        event = f"is {outcome.pair[1]:g}"
    else:
        return []
    return [f"Bias and RMSE take the prediction as the chance that the outcome {event}."]


def _favourable_outcome(setup: AuditSetup, outcome: OutcomeCoding) -> str:
    """A model's response reaches the audit as 0 and 1, but is named by its own labels."""
    if setup.labels is not None:
        return repr(setup.labels[setup.prediction.high])
    if outcome.pair is not None:
        return f"{outcome.pair[outcome.high]:g}"
    return " or ".join(map(repr, outcome.favourable_labels))


def _on_streaming(setup: AuditSetup) -> list[str]:
    lines = []
    if setup.prediction.grid is not None:
        lines.append(
            "The rows were streamed, so AUC, KS, the percentiles, the median and the cutoffs are approximate. "
            "Rates are exact at the thresholds shown."
        )
    if setup.rough_bins:
        lines.append(
            f"The rows were streamed, so the bins of {listing(setup.rough_bins)} are at approximate quartiles."
        )
    return lines
