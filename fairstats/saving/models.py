"""Whole models to and from plain data."""

from typing import Any

import pandas as pd

from fairstats.audit.tabulating import labelled_index
from fairstats.constraints.base import CONSTRAINTS
from fairstats.constraints.inequalities import BOUNDS
from fairstats.core.kernels import Kernel
from fairstats.core.parts import Data, P, Registry
from fairstats.core.solve import Certificate
from fairstats.data.columns import AddedColumn
from fairstats.data.roles import Roles, RowCounts
from fairstats.errors import FileFormatError
from fairstats.estimators import fits
from fairstats.families.base import FAMILIES
from fairstats.formula.expressions import Calculation
from fairstats.inference.covariance import Inference
from fairstats.predictors.base import PREDICTORS, Predictor
from fairstats.saving import bounds, checks
from fairstats.saving.designs import (
    Namespace,
    calculation_from_data,
    calculation_to_data,
    design_from_data,
    design_to_data,
)


def model_to_data(fit: Any, details: Any) -> Data:
    """`details` may also be a new fit's, which have the same attributes as saved ones."""
    writers: dict[type, Any] = {
        fits.RegressionFit: _regression_to_data, fits.BoostedFit: _boosted_to_data, fits.PCAFit: _pca_to_data,
    }  # fmt: skip
    return dict(writers[type(fit)](fit, details))


def _prediction_to_data(fit: fits.PredictionFit, details: fits.SavedDetails) -> Data:
    return {
        **_fit_to_data(fit),
        "family": fit.family.to_data(), "constraints": list(map(bounds.achieved_to_data, fit.bounds)),
        "decision": fit.decision and bounds.decision_to_data(fit.decision), "references": list(fit.references.items()),
        "unknown": None if fit.unknown is None else list(fit.unknown.items()),
        "mix": details.mix and bounds.mix_to_data(details.mix), "confidence": fit.confidence, "seed": fit.seed,
        "deviance": fit.deviance, "null_deviance": details.null_deviance, "auc": details.auc,
        "typical": details.typical and list(details.typical.items()), "rows_digest": details.digest,
        "signs": list(fit.signs.items()), "disclosures": details.disclosures,
        "baselines": [
            {
                "predictor": _predictor_to_data(each.predictor), "deviance": each.deviance, "value": each.value,
                "cutoff": each.cutoff, "auc": each.auc, "correlations": each.correlations,
            }
            for each in details.baselines
        ],
    }  # fmt: skip


def _prediction_from_data(data: Data, namespace: Namespace) -> tuple[dict[str, Any], dict[str, Any]]:
    """The fields of `PredictionFit`, and of `SavedDetails`."""
    shared, measures = _fit_from_data(data, namespace), Registry[Any]({**CONSTRAINTS, **BOUNDS})
    fit = {
        "family": _part(FAMILIES, data["family"]), "confidence": data["confidence"], "seed": data["seed"],
        "bounds": tuple(bounds.achieved_from_data(each, _part(measures, each)) for each in data["constraints"]),
        "decision": data["decision"] and bounds.decision_from_data(data["decision"]), "deviance": data["deviance"],
        "references": dict(data["references"]), "unknown": None if data["unknown"] is None else dict(data["unknown"]),
        "signs": dict(data.get("signs", ())),
    }  # fmt: skip
    baselines = tuple(
        fits.Baseline(
            _predictor_like(shared["predictor"], each["predictor"]),
            each["deviance"],
            each["value"],
            each["cutoff"],
            each["auc"],
            each.get("correlations"),
        )
        for each in sorted(data["baselines"], key=lambda each: not each["predictor"]["blind"])  # the plain fit first
    )
    return shared | fit, {
        "baselines": baselines, "null_deviance": data["null_deviance"], "digest": data["rows_digest"],
        "auc": data["auc"], "disclosures": _disclosures_from_data(data),
        "mix": data["mix"] and bounds.mix_from_data(data["mix"]), "typical": data["typical"] and dict(data["typical"]),
    }  # fmt: skip


def _boosted_to_data(fit: fits.BoostedFit, details: fits.SavedDetails) -> Data:
    return {
        "kind": "boosted", **_prediction_to_data(fit, details), "rounds": fit.rounds, "plain_rounds": fit.plain_rounds,
        "history": fit.history, "settings": list(fit.settings.items()),
    }  # fmt: skip


def boosted_from_data(data: Data, namespace: Namespace) -> tuple[fits.BoostedFit, fits.SavedDetails]:
    shared, saved = _prediction_from_data(data, namespace)
    fit = fits.BoostedFit(
        **shared, rounds=data["rounds"], plain_rounds=data["plain_rounds"], history=data["history"],
        settings=dict(data["settings"]),
    )  # fmt: skip
    checks.check_boosted(fit, details := fits.SavedDetails(**saved))
    return fit, details


def _regression_to_data(fit: fits.RegressionFit, details: fits.SavedRegressionDetails) -> Data:
    proof, inference = fit.certificate, details.inference
    return {
        "kind": "regression",
        **_prediction_to_data(fit, details),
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


def regression_from_data(data: Data, namespace: Namespace) -> tuple[fits.RegressionFit, fits.SavedRegressionDetails]:
    (shared, saved), proof = _prediction_from_data(data, namespace), data["certificate"]
    fit = fits.RegressionFit(
        **shared, cod=data["cod"], ridge=data["ridge"], rank=data["rank"], steps=data["steps"],
        certificate=Certificate(
            proof["kind"], proof["case"], proof["multiplier"], proof["gap"], proof["program_gap"], proof["rank_ratio"],
            proof["program_distance"], proof["is_global"],
        ),
        marginal_cod=data["marginal_cod"], correlations=data["correlations"], decorrelated=data["decorrelated"],
        cod_with_offset=data["cod_with_offset"], extent=data["mean_extent"],
    )  # fmt: skip
    details = fits.SavedRegressionDetails(
        inference=Inference(data["covariance"], data["clusters"], data["errors_note"], data["cov_type"], data["df"]),
        llf=data["log_likelihood"], dispersion=data["dispersion"], frontier=data["frontier"], **saved,
    )  # fmt: skip
    checks.check_regression(fit, details)
    return fit, details


def _pca_to_data(fit: fits.PCAFit, details: fits.SavedPCADetails) -> Data:
    return {
        "kind": "pca",
        **_fit_to_data(fit),
        **_projection_to_data(fit.projection),
        "method": fit.method, "coding": fit.coding, "blind": fit.blind, "scale": fit.scale, "d": fit.d,
        "beta": fit.beta, "eps": fit.eps, "scales": fit.scales, "total_variance": fit.total_variance,
        "minimax": fit.minimax,
        "plain": {"predictor": _predictor_to_data(details.plain.predictor), **_projection_to_data(details.plain)},
        "groups": list(details.errors.index), "errors": details.errors.to_numpy(), "frontier": details.frontier,
        "scree": details.scree, "disclosures": details.disclosures,
    }  # fmt: skip


def pca_from_data(data: Data, namespace: Namespace) -> tuple[fits.PCAFit, fits.SavedPCADetails]:
    shared = _fit_from_data(data, namespace)
    fit = fits.PCAFit(
        **shared,
        projection=_projection_from_data(data, shared["predictor"]),
        method=data["method"], coding=data["coding"], blind=data["blind"], scale=data["scale"], d=data["d"],
        beta=data["beta"], eps=data["eps"], scales=data["scales"], total_variance=data["total_variance"],
        minimax=data["minimax"] and tuple(data["minimax"]),
    )  # fmt: skip
    plain = _projection_from_data(data["plain"], _predictor_like(fit.predictor, data["plain"]["predictor"]))
    errors = pd.DataFrame(data["errors"], labelled_index(data["groups"]), ["n", "error", "plain_error"])
    scree = data["scree"]
    if scree is None:  # format 1 has only the components that were kept
        scree = (
            pd.DataFrame(map(pd.Series, [fit.projection.variance, plain.variance])).T.to_numpy() / fit.total_variance
        )
    details = fits.SavedPCADetails(
        plain, errors.astype({"n": int}), data["frontier"], scree, _disclosures_from_data(data)
    )
    checks.check_pca(fit, details)
    return fit, details


def _disclosures_from_data(data: Data) -> tuple[str, ...] | None:
    disclosures = data.get("disclosures", ())
    return None if disclosures is None else tuple(disclosures)


def _projection_to_data(projection: fits.Projection) -> Data:
    return {
        "loadings": projection.loadings, "variance": projection.variance, "correlations": projection.correlations,
        "cod": projection.cod, "penalty": projection.penalty,
    }  # fmt: skip


def _projection_from_data(data: Data, predictor: Any) -> fits.Projection:
    return fits.Projection(
        predictor=predictor, loadings=data["loadings"], variance=data["variance"], correlations=data["correlations"],
        cod=data["cod"], penalty=data["penalty"],
    )  # fmt: skip


def _fit_to_data(fit: fits.Fit) -> Data:
    roles, counts, kernel = fit.roles, fit.counts, fit.kernel
    return {
        "design": design_to_data(fit.predictor.design),
        "predictor": _predictor_to_data(fit.predictor),
        "weights": _key_to_data(roles.weights), "cluster": _key_to_data(roles.cluster),
        "offset": _key_to_data(roles.offset), "exposure": _key_to_data(roles.exposure),
        "counts": _key_to_data(roles.counts), "second_cluster": _key_to_data(roles.second_cluster),
        "extent": _key_to_data(roles.extent),
        "rows_given": counts.total, "rows_used": counts.used, "rows_of_no_weight": counts.zero_weight,
        "missing": [(_key_to_data(key), count) for key, count in counts.missing.items()],
        "kernel": kernel and {
            "kind": kernel.kind, "on": kernel.on, "gamma": kernel.gamma, "n_components": kernel.n_components,
            "seed": kernel.seed,
        },
        "notes": fit.notes,
    }  # fmt: skip


def _fit_from_data(data: Data, namespace: Namespace) -> dict[str, Any]:
    """The fields of `Fit`."""
    roles = Roles.of(
        {
            role: _key_from_data(data[role], namespace)
            for role in ("weights", "cluster", "offset", "exposure", "counts", "second_cluster", "extent")
        }
    )
    design, kernel = design_from_data(data["design"], namespace), data["kernel"]
    missing = {_key_from_data(key, None): count for key, count in data["missing"]}
    blind = data["predictor"]["blind"]
    return {
        "predictor": _part(PREDICTORS, data["predictor"], design=design, blind=blind, offsets=roles.offsets),
        "roles": roles,
        "counts": RowCounts(data["rows_given"], data["rows_used"], missing, data["rows_of_no_weight"]),
        "kernel": kernel and Kernel(*(kernel[key] for key in ("kind", "on", "gamma", "n_components", "seed"))),
        "notes": tuple(data["notes"]),
    }


def _predictor_to_data(predictor: Predictor) -> Data:
    return {**predictor.to_data(), "blind": predictor.blind}


def _predictor_like(first: Predictor, data: Data) -> Predictor:
    """A further predictor of one model, which shares the first one's design and offsets."""
    return _part(PREDICTORS, data, design=first.design, blind=data["blind"], offsets=first.offsets)


def _part(kinds: Registry[P], data: Data, **shared: Any) -> P:
    if data["kind"] not in kinds:
        raise FileFormatError(f"It has a part of the kind {data['kind']!r}, which is unknown here. Upgrade fairstats.")
    return kinds[data["kind"]].from_data(data, **shared)


def _key_to_data(key: Any) -> Any:
    if isinstance(key, Calculation):
        return calculation_to_data(key)
    return {"kind": "argument", "name": key.label} if isinstance(key, AddedColumn) else key


def _key_from_data(data: Any, namespace: Namespace) -> Any:
    if isinstance(data, dict) and data["kind"] == "expression":
        return calculation_from_data(data, namespace)
    return AddedColumn(data["name"]) if isinstance(data, dict) else data
