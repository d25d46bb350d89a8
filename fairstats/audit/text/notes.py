"""The notes under an audit's tables, on how to read them."""

from fairstats.audit.reading.coding import OutcomeCoding
from fairstats.audit.tables import AuditSetup, AuditTables, ModelContext
from fairstats.audit.text.phrases import smallness
from fairstats.errors import listing


def table_notes(setup: AuditSetup, tables: AuditTables, context: ModelContext | None) -> list[str]:
    groups = tables.groups
    lines = _on_intervals(setup, tables)
    if setup.controls:
        lines.append("A control may itself carry bias, which the adjusted figures then hide.")
    if tables.strata is not None:
        lines.append(f"There are {len(tables.strata.present):,} strata. The audit's table of strata has every one.")
    if groups["small"].any():
        lines.append(f"Groups with {smallness(setup)} are shown, but kept out of the figures that sum up an attribute.")
    if setup.prediction.kind != "decisions" and "auc" in groups:
        lines.append(
            "The chance of scoring higher is that of a member of the group against one of the reference, so 0.5 is no "
            "gap. It is the column auc, and says nothing of the model's accuracy."
        )
    lines += _on_error_rates(setup, tables)
    lines += _on_bias(setup, tables)
    lines += _on_streaming(setup)
    if context is not None:
        lines += context.notes
    return lines


def _on_intervals(setup: AuditSetup, tables: AuditTables) -> list[str]:
    """And on the flags and references, which the intervals depend on."""
    options = setup.options
    brackets = f"Brackets hold {100 * options.level:g}% intervals."
    has_default_reference = not set(tables.attributes.index) <= tables.named
    if not tables.decides:
        lines = [brackets]
        if has_default_reference:
            lines.append("Where no reference was named it is the largest group.")
        return lines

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
            "The rows were streamed, so AUC, the median and the cutoffs are approximate. "
            "Rates are exact at the thresholds shown."
        )
    if setup.rough_bins:
        lines.append(
            f"The rows were streamed, so the bins of {listing(setup.rough_bins)} are at approximate quartiles."
        )
    return lines
