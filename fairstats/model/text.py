"""What is said of every fitted model, in its summary and its report."""

from fairstats.core.kernels import Kernel
from fairstats.data.columns import AddedColumn
from fairstats.data.roles import Roles, RowCounts
from fairstats.formula.design import Design
from fairstats.model import bounds_text
from fairstats.model.auditing.rows import response_label
from fairstats.model.fit import Baseline, PredictionFit
from fairstats.predictors.base import Predictor

LONGEST_FORMULA = 400


def data_facts(design: Design, counts: RowCounts, roles: Roles, kernel: Kernel | None) -> list[tuple[str, str]]:
    """The formula, the rows, the columns that have a role, and any kernel."""
    formula = design.formula
    if len(formula) > LONGEST_FORMULA:
        formula = formula[:LONGEST_FORMULA] + " ..."
    facts = [("Formula", formula), ("Sensitive", design.sensitive_formula)]
    if design.legitimate.names:
        facts.append(("Legitimate", " + ".join(design.term_names(design.legitimate))))
    if design.absorbed:
        facts.append(("Absorbed", design.describe_absorbed()))
    undecided = f", {counts.without_outcome:,} more with no outcome" if counts.without_outcome else ""
    facts.append(("Rows", f"{counts.used:,} used{undecided}, {counts.dropped:,} dropped"))
    for role, name in roles.by_role.items():
        if role not in ("cluster", "second_cluster"):  # those are named with the standard errors
            facts.append((role.capitalize(), "given as values" if isinstance(name, AddedColumn) else str(name)))

    features = design.predictors.features
    if kernel is not None and features is not None:
        kind = "Nystroem" if kernel.kind == "nystroem" else "random Fourier"
        description = f"{features.width:,} {kind} features (gamma {features.gamma:.3g})"
        if design.sensitive.features:
            description += f", and {design.sensitive.features.width} of the sensitive columns"
        facts.append(("Kernel", description))
    return facts


def fit_facts(fit: PredictionFit) -> list[tuple[str, str]]:
    """`data_facts`, with how the response is coded and how the bound weighs rows."""
    design = fit.predictor.design
    roles = fit.roles
    facts = data_facts(design, fit.counts, roles, fit.kernel)
    if design.labels is not None:
        zero, one = design.labels
        facts.insert(1, ("Response", f"{design.outcome.name} is 1 for {one!r} and 0 for {zero!r}"))
    elif design.outcome.levels is not None:
        separator = " < " if fit.family.response == "ordered" else ", "
        facts.insert(1, ("Response", separator.join(map(str, design.outcome.levels))))

    if roles.extent is not None:
        facts.append(("Bound weighs", f"each row by its {'exposure' if roles.by_rate else 'trials'}"))
    elif roles.exposure is not None and fit.family.by_rate:
        remedy = ' (see weigh="exposure")' if fit.learner == "regression" else ""
        facts.append(("Bound weighs", f"each row alike, whatever its exposure{remedy}"))
    return facts


def reads_statement(predictor: Predictor) -> str:
    """Completes "When it predicts, it ..."."""
    if not predictor.blind:
        return "reads the sensitive attributes"
    if predictor.attributes_read:
        return f"reads {', '.join(predictor.attributes_read)}, but not the sensitive attributes themselves"
    return "does not read the sensitive attributes"


def auc_finding(auc: float | None, plain: Baseline | None) -> list[str]:
    """A sentence, if the model has an AUC."""
    if auc is None:
        return []
    against = f", against {plain.auc:.3f} for the {plain.name}" if plain and plain.auc else ""
    return [f"Its AUC, the chance that it ranks a row with the outcome above one without, is {auc:.3f}{against}."]


def prediction_finding(fit: PredictionFit, subject: str) -> str:
    """What is predicted, and any decision. `subject` is such as "The model predicts"."""
    finding = f"{subject} {response_label(fit.predictor.design)}."
    if rule := bounds_text.decision(fit):
        finding += f" The decision is {rule}."
    return finding


def reads_finding(fit: PredictionFit) -> str:
    if fit.predictor.blind:
        return f"When it predicts, it {reads_statement(fit.predictor)}."
    return (
        "It reads the sensitive attributes when it predicts, so two people who differ only in them can get "
        "different predictions. Some laws on credit and hiring forbid that."
    )
