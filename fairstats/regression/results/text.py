"""A regression's summary: its facts, its tables and its notes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fairstats.audit.tables import PLAIN
from fairstats.bounds.cod import Criterion
from fairstats.errors import listing
from fairstats.inference.sandwich import Inference, clustered_by
from fairstats.model import bounds_text
from fairstats.model.fit import Baseline
from fairstats.model.results import first_baseline
from fairstats.model.text import fit_facts, reads_statement
from fairstats.regression.details import AnyRegressionDetails
from fairstats.regression.fit import RegressionFit
from fairstats.regression.results.coefficients import CoefficientTable
from fairstats.regression.results.goodness_of_fit import GoodnessOfFit
from fairstats.render.blocks import Block, Facts, Notes, Table, denoised, fixed
from fairstats.render.summary import Summary
from fairstats.solvers.certificate import Certificate

FEW_CLUSTERS = 30
FEW_UNITS = (
    "A coefficient with a finite df rests on few rows or clusters, so its standard error is unsteady and may be too "
    "small. Its p-value and interval allow for both, by the t distribution with those degrees of freedom."
)
# A correlation counts as wider than the plain fit's if it is so by more than this.
NOTICEABLE = 0.001


def regression_summary(
    fit: RegressionFit, details: AnyRegressionDetails, goodness: GoodnessOfFit, tables: Sequence[Table]
) -> Summary:
    remarks = notes(fit, details)
    blocks: list[Block] = [Facts(fit_facts(fit) + model_facts(fit, details, goodness)), *tables]
    if remarks:
        blocks.append(Notes(remarks))
    return Summary(f"Fair {fit.family.title}", blocks)


def model_facts(fit: RegressionFit, details: AnyRegressionDetails, goodness: GoodnessOfFit) -> list[tuple[str, str]]:
    """The bounds, the decision, how well the model fits, and how it was fitted."""
    facts = _bound_facts(fit, first_baseline(details))
    if rule := bounds_text.decision(fit):
        facts.append(("Decision", rule))
    if not fit.is_plain:
        facts += bounds_text.kept_signs(fit.signs)
    if fit.cod_with_offset is not None and isinstance(fit.bounds[0].measure, Criterion):
        facts.append(("With the offset", f"{fixed(fit.cod_with_offset)}, which is not bounded"))
    facts += goodness.facts()
    if fit.ridge:
        facts.append(("Ridge", f"{fit.ridge:g}"))
    facts.append(("Prediction", reads_statement(fit.predictor)))
    facts.append(("Solver", _solver(fit)))
    if details.inference.covariance is not None:
        facts.append(("Std. errors", _kind_of_errors(fit, details.inference)))
    return facts


def _bound_facts(fit: RegressionFit, plain: Baseline | None) -> list[tuple[str, str]]:
    design = fit.predictor.design
    attributes = "sensitive columns"
    if design.sensitive.features:
        attributes += " and their kernel features"
    if design.legitimate.names:
        attributes += " beyond the legitimate ones"

    if not bounds_text.is_single(fit):  # their figures have a table of their own
        facts = bounds_text.facts(fit, attributes)
        if fit.is_plain:
            facts.append(("Bounds", "not needed, so this is the plain fit"))
        return facts

    bound = fit.bounds[0]
    criterion = bound.measure
    assert isinstance(criterion, Criterion)
    limit = f"{bound.limit:g}"
    if fit.confidence is not None:
        limit += (
            f" with {100 * fit.confidence:g}% confidence, by holding the training rows to {bound.training_limit:.4g}"
        )
    facts = [("Bounded", criterion.describe(fit.family.score_name, attributes)), ("Bound (eps)", limit)]
    achieved = f"{fixed(bound.value)} ({_whether_needed(fit, plain)})"
    if criterion.among is None and criterion.form is None and not design.legitimate.names:
        return [*facts, ("Achieved CoD", achieved)]
    return [*facts, ("Achieved", achieved), ("Marginal CoD", fixed(fit.marginal_cod))]


def _whether_needed(fit: RegressionFit, plain: Baseline | None) -> str:
    if fit.is_plain:
        return "the bound was not needed, so this is the plain fit"
    binds = "the bound does not bind" if fit.certificate.case == "slack" else "the bound binds"
    return f"{binds}; the {plain.name} has {fixed(plain.value)}" if plain else binds


def _solver(fit: RegressionFit) -> str:
    """The method, and what shows that it found the optimum."""
    certificate = fit.certificate
    if np.isnan(certificate.gap):
        return f"sequential quadratic programming, {fit.steps} steps; local optimum"
    if fit.steps:
        optimum = "optimum" if certificate.is_global else "local optimum"
        return f"{certificate.method}, {fit.steps} reweighted steps; {optimum}: {_proof(fit, certificate)}"
    if certificate.is_global:
        return f"{certificate.method}; certified global optimum: {_proof(fit, certificate)}"
    return f"{certificate.method}; local optimum"


def _proof(fit: RegressionFit, certificate: Certificate) -> str:
    if certificate.case == "slack":
        unbounded = "plain" if fit.is_plain else "unconstrained"
        bounds = "bound" if bounds_text.is_single(fit) else "bounds"
        return f"the {unbounded} fit meets the {bounds}"
    if certificate.case == "null space":
        return "closed form on the null space of the bound"
    proof = f"duality gap {_order_of_size(certificate.gap)}"
    if certificate.rank_ratio is not None:
        proof += f", eigenvalue ratio {_order_of_size(certificate.rank_ratio)}"
    return proof


def _order_of_size(share: float) -> str:
    """Below a billionth it is the arithmetic's own rounding."""
    return f"{share:.0e}" if abs(share) >= 1e-9 else "0"


def _kind_of_errors(fit: RegressionFit, inference: Inference) -> str:
    if inference.clusters is not None:
        kind = clustered_by(fit.roles, inference.clusters)
        if inference.cov_type == "bootstrap":
            kind = f"bootstrap, {kind}"
    elif inference.cov_type in ("classical", "bootstrap"):
        kind = inference.cov_type
    else:
        kind = f"robust ({inference.cov_type})"
    return kind if fit.certificate.case == "slack" else f"{kind}, allowing for the bound"


def coefficient_table(coefficients: CoefficientTable, alpha: float) -> Table:
    """Under statsmodels' headings."""
    if coefficients.inference.covariance is None:
        frame = coefficients.params.to_frame("coef")
    else:
        headings = ["coef", "std err", "z", "P>|z|", f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
        frame = coefficients.by_term(alpha).rename_axis(None).set_axis(headings, axis=1)
        frame["coef"] = denoised(frame["coef"], frame["std err"].fillna(0))
        if coefficients.inference.df is not None:
            frame["df"] = coefficients.df
    return Table("Coefficients", frame, {"z": 2, "P>|z|": 3, "df": 1})


def correlation_table(fit: RegressionFit, details: AnyRegressionDetails) -> Table:
    """Each sensitive column's correlation with the scores, and with the plain fit's if that is another model."""
    frame = pd.DataFrame({"correlation": fit.correlations}, fit.predictor.design.sensitive.names)
    plain = first_baseline(details)
    if plain and plain.predictor.blind and plain.correlations is not None and not fit.is_plain:
        frame[PLAIN] = plain.correlations
    caption = f"Correlation of each sensitive column with the {fit.family.score_name}"
    return Table(caption, frame, dict.fromkeys(frame, 4))


def notes(fit: RegressionFit, details: AnyRegressionDetails) -> list[str]:
    """What the fit warned of, and what to bear in mind about its rows, its errors and its bounds."""
    inference = details.inference
    remarks = [
        _wider_gaps(fit, details),
        fit.counts.describe(),
        bounds_text.unknown(fit),
        *fit.notes,
        inference.reason if fit.predictor.has_params else None,
        *_notes_on_errors(fit, inference),
        *_notes_on_bounds(fit),
        bounds_text.on_new_rows(fit),
    ]
    return [remark for remark in remarks if remark]


def _wider_gaps(fit: RegressionFit, details: AnyRegressionDetails) -> str | None:
    """The sensitive columns that go with this model's scores more closely than with the plain fit's."""
    if any(status.group is not None for status in fit.bounds):
        return bounds_text.worse_off(fit)
    sizes = correlation_table(fit, details).frame.abs()
    if PLAIN not in sizes:
        return None
    wider = sizes["correlation"] > sizes[PLAIN] + NOTICEABLE
    if not wider.any():
        return None
    names = listing(sizes.index[wider], 12)
    return f"The gap by {names} is wider than in the plain fit, as its correlation shows. The audit gives each group's."


def _notes_on_errors(fit: RegressionFit, inference: Inference) -> list[str]:
    remarks = []
    if inference.covariance is not None:
        if fit.ridge:
            remarks.append("Standard errors describe the penalised estimate, and do not allow for its bias.")
        if fit.confidence is not None or any(status.training_limit != status.limit for status in fit.bounds):
            remarks.append("Standard errors take the tighter bound as fixed.")
        if inference.clusters and inference.clusters < FEW_CLUSTERS:
            remarks.append(f"With under {FEW_CLUSTERS} clusters, standard errors tend to be too small.")
    if inference.cov_type == "classical":
        if fit.roles.weights:
            remarks.append("Classical errors take the weights for precisions.")
    elif inference.df is not None and np.isfinite(inference.df).any():
        remarks.append(FEW_UNITS)
    return remarks


def _notes_on_bounds(fit: RegressionFit) -> list[str]:
    remarks = []
    if fit.roles.offsets.names:
        if bounds_text.is_single(fit):
            remarks.append("The bound leaves out the offset and exposure.")
        else:
            remarks.append(
                "A bound on a CoD leaves out the offset. Any other includes it, and is for one unit of any exposure."
            )
    if fit.signs and not fit.is_plain:
        remarks.append(
            "The signs that the score rises or falls with were clear in the plain fit, and were kept. To let them "
            'change, pass signs="free".'
        )
    return remarks
