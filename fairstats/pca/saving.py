"""A reduction to and from plain data."""

from typing import Any

import pandas as pd

from fairstats.core.arrays import Array, check_shapes
from fairstats.core.parts import Data
from fairstats.data.labels import labelled_index
from fairstats.model.saving import (
    check_fit,
    disclosures_from_data,
    fit_from_data,
    fit_to_data,
    predictor_like,
    predictor_to_data,
)
from fairstats.pca.fit import PCAFit, Projection, SavedPCADetails
from fairstats.pca.hiding.bound import RecoveryRecord
from fairstats.saving.checks import require_sound
from fairstats.saving.designs import Namespace


def pca_to_data(fit: PCAFit, details: SavedPCADetails) -> Data:
    return {
        "kind": "pca",
        **fit_to_data(fit),
        **_projection_to_data(fit.projection),
        "method": fit.method,
        "coding": fit.coding,
        "blind": fit.blind,
        "scale": fit.scale,
        "d": fit.d,
        "beta": fit.beta,
        "eps": fit.eps,
        "scales": fit.scales,
        "total_variance": fit.total_variance,
        "minimax": fit.minimax,
        "recovery": fit.recovery and fit.recovery.to_data(),
        "plain": {"predictor": predictor_to_data(details.plain.predictor), **_projection_to_data(details.plain)},
        "groups": list(details.errors.index),
        "errors": details.errors.to_numpy(),
        "frontier": details.frontier,
        "scree": details.scree,
        "disclosures": details.disclosures,
    }


def pca_from_data(data: Data, namespace: Namespace) -> tuple[PCAFit, SavedPCADetails]:
    shared = fit_from_data(data, namespace)
    fit = PCAFit(
        **shared,
        projection=_projection_from_data(data, shared["predictor"]),
        method=data["method"],
        coding=data["coding"],
        blind=data["blind"],
        scale=data["scale"],
        d=data["d"],
        beta=data["beta"],
        eps=data["eps"],
        scales=data["scales"],
        total_variance=data["total_variance"],
        minimax=None if data["minimax"] is None else tuple(data["minimax"]),
        recovery=RecoveryRecord.from_data(data["recovery"]) if data.get("recovery") else None,
    )
    plain_predictor = predictor_like(fit.predictor, data["plain"]["predictor"])
    plain = _projection_from_data(data["plain"], plain_predictor)
    errors = pd.DataFrame(data["errors"], labelled_index(data["groups"]), ["n", "error", "plain_error"])
    scree = data["scree"]
    if scree is None:  # format 1 has only the components that were kept
        scree = _scree_of_kept_components(fit, plain)
    details = SavedPCADetails(plain, errors.astype({"n": int}), data["frontier"], scree, disclosures_from_data(data))
    check_pca(fit, details)
    return fit, details


def _scree_of_kept_components(fit: PCAFit, plain: Projection) -> Array:
    """A minimax reduction can have more components than plain PCA, whose shares then end in NaN."""
    variances = pd.DataFrame({"fair": pd.Series(fit.projection.variance), "plain": pd.Series(plain.variance)})
    return variances.to_numpy() / fit.total_variance


def _projection_to_data(projection: Projection) -> Data:
    return {
        "loadings": projection.loadings,
        "variance": projection.variance,
        "correlations": projection.correlations,
        "cod": projection.cod,
        "penalty": projection.penalty,
    }


def _projection_from_data(data: Data, predictor: Any) -> Projection:
    return Projection(
        predictor=predictor,
        loadings=data["loadings"],
        variance=data["variance"],
        correlations=data["correlations"],
        cod=data["cod"],
        penalty=data["penalty"],
    )


def check_pca(fit: PCAFit, details: SavedPCADetails) -> None:
    """Refuse a file whose parts do not agree."""
    check_fit(fit, details, fit.d)
    design = fit.predictor.design
    n_columns = design.predictors.width
    require_sound(fit.scales.shape == (n_columns,))
    require_sound(details.frontier.shape[1:] == (2,))
    require_sound(details.scree.shape[1:] == (2,))
    for projection in (fit.projection, details.plain):
        d = len(projection.variance)
        projection.predictor.check(d)
        check_shapes((projection.loadings, (n_columns, d)), (projection.variance, (d,)))
        require_sound(projection.correlations.shape == (len(design.sensitive.names), d))
