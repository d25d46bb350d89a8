"""What is said of every fitted model, in its summary and its report."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fairstats.core.kernels import Kernel
from fairstats.data.columns import AddedColumn
from fairstats.data.roles import Roles, RowCounts
from fairstats.formula.design import Design
from fairstats.model.fit import Baseline, PredictionFit
from fairstats.predictors.base import Predictor

if TYPE_CHECKING:
    pass


def data_facts(design: Design, counts: RowCounts, roles: Roles, kernel: Kernel | None) -> list[tuple[str, str]]:
    pairs = [
        ("Formula", design.formula if len(design.formula) <= 400 else design.formula[:400] + " ..."),
        ("Sensitive", design.sensitive_formula),
        *([("Legitimate", " + ".join(design.term_names(design.legitimate)))] if design.legitimate.names else []),
        *([("Absorbed", design.describe_absorbed())] if design.absorbed else []),
        ("Rows", f"{counts.used:,} used, {counts.dropped:,} dropped"),
    ]
    pairs += [
        (role.capitalize(), "given as values" if isinstance(name, AddedColumn) else str(name))
        for role, name in roles.by_role.items()
        if not role.endswith("cluster")
    ]
    features = design.predictors.features
    if kernel is not None and features is not None:
        kind = "Nystroem" if kernel.kind == "nystroem" else "random Fourier"
        other = f", and {design.sensitive.features.width} of the sensitive columns" if design.sensitive.features else ""
        pairs.append(("Kernel", f"{features.width:,} {kind} features (gamma {features.gamma:.3g}){other}"))
    return pairs


def reads_statement(predictor: Predictor) -> str:
    if predictor.blind and predictor.attributes_read:
        return f"reads {', '.join(predictor.attributes_read)}, but not the sensitive attributes themselves"
    return "does not read the sensitive attributes" if predictor.blind else "reads the sensitive attributes"


def fit_facts(fit: PredictionFit) -> list[tuple[str, str]]:
    design = fit.predictor.design
    pairs = data_facts(design, fit.counts, fit.roles, fit.kernel)
    if design.labels is not None:
        zero, one = design.labels
        pairs.insert(1, ("Response", f"{design.outcome.name} is 1 for {one!r} and 0 for {zero!r}"))
    elif design.outcome.levels is not None:
        pairs.insert(
            1, ("Response", (" < " if fit.family.response == "ordered" else ", ").join(map(str, design.outcome.levels)))
        )
    if fit.roles.extent is not None or (fit.roles.exposure is not None and fit.family.by_rate):
        alike = 'each row alike, whatever its exposure (see weigh="exposure")'
        pairs.append(
            (
                "Bound weighs",
                alike
                if fit.roles.extent is None
                else f"each row by its {'exposure' if fit.roles.by_rate else 'trials'}",
            )
        )
    return pairs


def auc_finding(auc: float | None, plain: Baseline | None) -> list[str]:
    beside = f", against {plain.auc:.3f} for the {plain.name}" if plain and plain.auc else ""
    meaning = "the chance that it ranks a row with the outcome above one without"
    return [] if auc is None else [f"Its AUC, {meaning}, is {auc:.3f}{beside}."]


def reads_finding(fit: PredictionFit) -> str:
    if fit.predictor.blind:
        return f"When it predicts, it {reads_statement(fit.predictor)}."
    return (
        "It reads the sensitive attributes when it predicts, so two people who differ only in them can get "
        "different predictions. Some laws on credit and hiring forbid that."
    )
