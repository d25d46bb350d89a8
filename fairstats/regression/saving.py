"""A regression to and from plain data."""

from typing import Any

from fairstats.core.arrays import MAX_SIDE, check_shapes
from fairstats.core.parts import Data
from fairstats.inference.combinations import Relevelled
from fairstats.inference.sandwich import Inference
from fairstats.model.saving import check_prediction, prediction_from_data, prediction_to_data
from fairstats.regression.fit import RegressionFit, SavedRegressionDetails
from fairstats.regression.intervals.quantiles import ResidualQuantiles
from fairstats.saving.checks import require_sound
from fairstats.saving.designs import Namespace
from fairstats.solvers.certificate import Certificate


def regression_to_data(fit: RegressionFit, details: SavedRegressionDetails) -> Data:
    inference = details.inference
    return {
        "kind": "regression",
        **prediction_to_data(fit, details),
        "cod": fit.cod,
        "ridge": fit.ridge,
        "rank": fit.rank,
        "steps": fit.steps,
        "certificate": _certificate_to_data(fit.certificate),
        "marginal_cod": fit.marginal_cod,
        "correlations": fit.correlations,
        "decorrelated": fit.decorrelated,
        "log_likelihood": details.llf,
        "dispersion": details.dispersion,
        "balance": details.balance,
        "residual_quantiles": details.residual_quantiles and details.residual_quantiles.to_data(),
        "mean_extent": fit.extent,
        "frontier": details.frontier,
        "covariance": inference.covariance,
        "clusters": inference.clusters,
        "errors_note": inference.reason,
        "cov_type": inference.cov_type,
        "df": inference.df,
        "relevelled": inference.relevelled and _relevelled_to_data(inference.relevelled),
        "cod_with_offset": fit.cod_with_offset,
    }


def regression_from_data(data: Data, namespace: Namespace) -> tuple[RegressionFit, SavedRegressionDetails]:
    fit_fields, detail_fields = prediction_from_data(data, namespace)
    fit = RegressionFit(
        **fit_fields,
        cod=data["cod"],
        ridge=data["ridge"],
        rank=data["rank"],
        steps=data["steps"],
        certificate=_certificate_from_data(data["certificate"]),
        marginal_cod=data["marginal_cod"],
        correlations=data["correlations"],
        decorrelated=data["decorrelated"],
        cod_with_offset=data["cod_with_offset"],
        extent=data["mean_extent"],
    )
    quantiles: Any = data.get("residual_quantiles")
    details = SavedRegressionDetails(
        **detail_fields,
        inference=_inference_from_data(data),
        llf=data["log_likelihood"],
        dispersion=data["dispersion"],
        frontier=data["frontier"],
        balance=data.get("balance"),
        residual_quantiles=quantiles and ResidualQuantiles.from_data(quantiles, fit.predictor.design),
    )
    check_regression(fit, details)
    return fit, details


def _inference_from_data(data: Data) -> Inference:
    relevelled = None
    if saved := data.get("relevelled"):
        relevelled = Relevelled(saved["to_params"], saved["covariance"], saved["df"], saved["rough_errors"])
    return Inference(
        data["covariance"], data["clusters"], data["errors_note"], data["cov_type"], data["df"], relevelled
    )


def _relevelled_to_data(relevelled: Relevelled) -> Data:
    return {
        "to_params": relevelled.to_params,
        "covariance": relevelled.covariance,
        "df": relevelled.df,
        "rough_errors": relevelled.rough_errors,
    }


def _certificate_to_data(certificate: Certificate) -> Data:
    return {
        "kind": certificate.method,
        "case": certificate.case,
        "multiplier": certificate.multiplier,
        "gap": certificate.gap,
        "program_gap": certificate.program_gap,
        "rank_ratio": certificate.rank_ratio,
        "program_distance": certificate.program_distance,
        "is_global": certificate.is_global,
    }


def _certificate_from_data(data: Data) -> Certificate:
    return Certificate(
        method=data["kind"],
        case=data["case"],
        multiplier=data["multiplier"],
        gap=data["gap"],
        program_gap=data["program_gap"],
        rank_ratio=data["rank_ratio"],
        program_distance=data["program_distance"],
        is_global=data["is_global"],
    )


def check_regression(fit: RegressionFit, details: SavedRegressionDetails) -> None:
    """Raises a ValueError or a LookupError if it is not sound."""
    check_prediction(fit, details)
    design = fit.predictor.design
    outputs = fit.family.outputs
    require_sound(fit.bounds and fit.bounds[0].position == 0)
    most_effects = fit.counts.used if design.absorbed else 0
    most_others = 101  # the intercept, and an ordinal model's thresholds
    require_sound(0 <= fit.rank <= MAX_SIDE + most_others + most_effects)
    require_sound(fit.correlations.shape == (len(design.sensitive.names),))
    require_sound(details.frontier.shape[1:] == (2,))
    require_sound(fit.decorrelated.shape == ((design.sensitive.width + design.predictors.width) * outputs,))

    # Of several classes, the first has no coefficients of its own.
    parameters = (1 + sum(terms.width for terms in fit.predictor.terms)) * max(outputs - 1, 1)
    inference = details.inference
    require_sound(inference.covariance is None or inference.covariance.shape == (parameters, parameters))
    require_sound(inference.df is None or inference.df.shape == (parameters,))
    if relevelled := inference.relevelled:
        check_shapes((relevelled.to_params, (parameters, parameters)), (relevelled.rough_errors, (parameters,)))
        require_sound(relevelled.covariance.shape == (parameters, parameters) and relevelled.df.shape == (parameters,))
