"""A regression to and from plain data."""

from fairstats.core.arrays import MAX_SIDE
from fairstats.core.parts import Data
from fairstats.inference.sandwich import Inference
from fairstats.model.saving import check_prediction, prediction_from_data, prediction_to_data
from fairstats.regression.fit import RegressionFit, SavedRegressionDetails
from fairstats.saving.checks import require_sound
from fairstats.saving.designs import (
    Namespace,
)
from fairstats.solvers.certificate import Certificate


def regression_to_data(fit: RegressionFit, details: SavedRegressionDetails) -> Data:
    proof, inference = fit.certificate, details.inference
    return {
        "kind": "regression",
        **prediction_to_data(fit, details),
        "cod": fit.cod, "ridge": fit.ridge, "rank": fit.rank, "steps": fit.steps,
        "certificate": {
            "kind": proof.method, "case": proof.case, "multiplier": proof.multiplier, "gap": proof.gap,
            "program_gap": proof.program_gap, "rank_ratio": proof.rank_ratio,
            "program_distance": proof.program_distance, "is_global": proof.is_global,
        },
        "marginal_cod": fit.marginal_cod, "correlations": fit.correlations, "decorrelated": fit.decorrelated,
        "log_likelihood": details.llf, "dispersion": details.dispersion, "mean_extent": fit.extent,
         "frontier": details.frontier,
        "covariance": inference.covariance, "clusters": inference.clusters, "errors_note": inference.reason,
        "cov_type": inference.cov_type, "df": inference.df, "cod_with_offset": fit.cod_with_offset,
    }  # fmt: skip


def regression_from_data(data: Data, namespace: Namespace) -> tuple[RegressionFit, SavedRegressionDetails]:
    (shared, saved), proof = prediction_from_data(data, namespace), data["certificate"]
    fit = RegressionFit(
        **shared, cod=data["cod"], ridge=data["ridge"], rank=data["rank"], steps=data["steps"],
        certificate=Certificate(
            proof["kind"], proof["case"], proof["multiplier"], proof["gap"], proof["program_gap"], proof["rank_ratio"],
            proof["program_distance"], proof["is_global"],
        ),
        marginal_cod=data["marginal_cod"], correlations=data["correlations"], decorrelated=data["decorrelated"],
        cod_with_offset=data["cod_with_offset"], extent=data["mean_extent"],
    )  # fmt: skip
    details = SavedRegressionDetails(
        inference=Inference(data["covariance"], data["clusters"], data["errors_note"], data["cov_type"], data["df"]),
        llf=data["log_likelihood"], dispersion=data["dispersion"], frontier=data["frontier"], **saved,
    )  # fmt: skip
    check_regression(fit, details)
    return fit, details


def check_regression(fit: RegressionFit, details: SavedRegressionDetails) -> None:
    """Raises a ValueError or a LookupError if it is not sound."""
    check_prediction(fit, details)
    design, inference = fit.predictor.design, details.inference
    require_sound(
        fit.bounds
        and fit.bounds[0].position == 0
        and 0 <= fit.rank <= MAX_SIDE + 101 + fit.counts.used * bool(design.absorbed)
    )
    require_sound(fit.correlations.shape == (len(design.sensitive.names),) and details.frontier.shape[1:] == (2,))
    require_sound(fit.decorrelated.shape == ((design.sensitive.width + design.predictors.width) * fit.family.outputs,))
    side = (1 + sum(terms.width for terms in fit.predictor.terms)) * max(fit.family.outputs - 1, 1)
    require_sound(inference.covariance is None or inference.covariance.shape == (side, side))
    require_sound(inference.df is None or inference.df.shape == (side,))
