"""What every model's saved form has, to and from plain data."""

from collections.abc import Callable, Mapping
from typing import Any

from fairstats.bounds.base import BOUNDS, BoundStatus
from fairstats.bounds.cod import CRITERIA
from fairstats.bounds.decisions import Decision
from fairstats.core.arrays import check_shapes
from fairstats.core.kernels import Kernel
from fairstats.core.parts import Data, P, Registry
from fairstats.data.columns import AddedColumn
from fairstats.data.roles import Roles, RowCounts
from fairstats.errors import FileFormatError
from fairstats.families.base import FAMILIES
from fairstats.formula.expressions.expression import Calculation
from fairstats.model.contributions import term_names
from fairstats.model.fit import Baseline, Fit, PredictionFit, SavedDetails
from fairstats.predictors.base import PREDICTORS, Predictor
from fairstats.predictors.neutral import AttributeMix, Mix, ShiftDistribution
from fairstats.saving.checks import check_design, conforms, require_sound
from fairstats.saving.designs import (
    Namespace,
    calculation_from_data,
    calculation_to_data,
    design_from_data,
    design_to_data,
)

# The roles that are stored, under these names and in this order.
ROLES = ("weights", "cluster", "offset", "exposure", "counts", "second_cluster", "extent")


def fit_to_data(fit: Fit) -> Data:
    return {
        "design": design_to_data(fit.predictor.design),
        "predictor": predictor_to_data(fit.predictor),
        **{role: _key_to_data(getattr(fit.roles, role)) for role in ROLES},
        "rows_given": fit.counts.total,
        "rows_used": fit.counts.used,
        "rows_of_no_weight": fit.counts.zero_weight,
        "rows_without_outcome": fit.counts.without_outcome,
        "missing": [(_key_to_data(key), count) for key, count in fit.counts.missing.items()],
        "kernel": _optional(_kernel_to_data, fit.kernel),
        "notes": fit.notes,
    }


def fit_from_data(data: Data, namespace: Namespace) -> dict[str, Any]:
    """The fields of `Fit`."""
    roles = Roles.of({role: _key_from_data(data[role], namespace) for role in ROLES})
    if isinstance(roles.extent, str) and not roles.by_rate:
        raise ValueError("rows count by a column that is not the exposure")
    design = design_from_data(data["design"], namespace)
    missing = {_key_from_data(key, None): count for key, count in data["missing"]}
    blind = data["predictor"]["blind"]
    return {
        "predictor": _part(PREDICTORS, data["predictor"], design=design, blind=blind, offsets=roles.offsets),
        "roles": roles,
        "counts": RowCounts(
            total=data["rows_given"],
            used=data["rows_used"],
            missing=missing,
            zero_weight=data["rows_of_no_weight"],
            without_outcome=data.get("rows_without_outcome", 0),
        ),
        "kernel": _optional(_kernel_from_data, data["kernel"]),
        "notes": tuple(data["notes"]),
    }


def prediction_to_data(fit: PredictionFit, details: SavedDetails) -> Data:
    return {
        **fit_to_data(fit),
        "family": fit.family.to_data(),
        "constraints": [_status_to_data(status) for status in fit.bounds],
        "decision": _optional(_decision_to_data, fit.decision),
        "references": _pairs(fit.references),
        "unknown": _optional(_pairs, fit.unknown),
        "mix": _optional(_mix_to_data, details.mix),
        "confidence": fit.confidence,
        "seed": fit.seed,
        "deviance": fit.deviance,
        "null_deviance": details.null_deviance,
        "auc": details.auc,
        "typical": _pairs(details.typical) if details.typical else details.typical,
        "rows_digest": details.digest,
        "signs": _pairs(fit.signs),
        "disclosures": details.disclosures,
        "baselines": [_baseline_to_data(baseline) for baseline in details.baselines],
    }


def prediction_from_data(data: Data, namespace: Namespace) -> tuple[dict[str, Any], dict[str, Any]]:
    """The fields of `PredictionFit`, and of `SavedDetails`."""
    fit = {
        **fit_from_data(data, namespace),
        "family": _part(FAMILIES, data["family"]),
        "confidence": data["confidence"],
        "seed": data["seed"],
        "bounds": tuple(_status_from_data(status) for status in data["constraints"]),
        "decision": _optional(_decision_from_data, data["decision"]),
        "deviance": data["deviance"],
        "references": dict(data["references"]),
        "unknown": _optional(dict, data["unknown"]),
        "signs": dict(data.get("signs", ())),
    }
    plain_first = sorted(data["baselines"], key=lambda baseline: not baseline["predictor"]["blind"])
    details = {
        "baselines": tuple(_baseline_from_data(baseline, fit["predictor"]) for baseline in plain_first),
        "null_deviance": data["null_deviance"],
        "digest": data["rows_digest"],
        "auc": data["auc"],
        "disclosures": disclosures_from_data(data),
        "mix": _optional(_mix_from_data, data["mix"]),
        "typical": _optional(dict, data["typical"]),
    }
    return fit, details


def disclosures_from_data(data: Data) -> tuple[str, ...] | None:
    disclosures = data.get("disclosures", ())
    return None if disclosures is None else tuple(disclosures)


def predictor_to_data(predictor: Predictor) -> Data:
    return {**predictor.to_data(), "blind": predictor.blind}


def predictor_like(first: Predictor, data: Data) -> Predictor:
    """A further predictor of one model, which shares the first one's design and offsets."""
    return _part(PREDICTORS, data, design=first.design, blind=data["blind"], offsets=first.offsets)


def _optional(convert: Callable[[Any], Any], value: Any) -> Any:
    return None if value is None else convert(value)


def _pairs(mapping: Mapping[Any, Any]) -> list[tuple[Any, Any]]:
    return list(mapping.items())


def _part(kinds: Registry[P], data: Data, **shared: Any) -> P:
    """Restore a part by the class that is registered for its kind."""
    if data["kind"] not in kinds:
        raise FileFormatError(
            f"It has a part of the kind {data['kind']!r}, which is unknown here. Upgrade fairstats, or first import "
            "the module that defines it."
        )
    return kinds[data["kind"]].from_data(data, **shared)


def _key_to_data(key: Any) -> Any:
    """What fills a role: an expression, an argument that was given as values, a column's name, or None."""
    if isinstance(key, Calculation):
        return calculation_to_data(key)
    if isinstance(key, AddedColumn):
        return {"kind": "argument", "name": key.label}
    return key


def _key_from_data(data: Any, namespace: Namespace) -> Any:
    if not isinstance(data, dict):
        return data
    if data["kind"] == "expression":
        return calculation_from_data(data, namespace)
    return AddedColumn(data["name"])


def _kernel_to_data(kernel: Kernel) -> Data:
    return {
        "kind": kernel.kind,
        "on": kernel.on,
        "gamma": kernel.gamma,
        "n_components": kernel.n_components,
        "seed": kernel.seed,
    }


def _kernel_from_data(data: Data) -> Kernel:
    return Kernel(data["kind"], data["on"], data["gamma"], data["n_components"], data["seed"])


def _baseline_to_data(baseline: Baseline) -> Data:
    return {
        "predictor": predictor_to_data(baseline.predictor),
        "deviance": baseline.deviance,
        "value": baseline.value,
        "cutoff": baseline.cutoff,
        "auc": baseline.auc,
        "correlations": baseline.correlations,
    }


def _baseline_from_data(data: Data, first: Predictor) -> Baseline:
    return Baseline(
        predictor=predictor_like(first, data["predictor"]),
        deviance=data["deviance"],
        value=data["value"],
        cutoff=data["cutoff"],
        auc=data["auc"],
        correlations=data.get("correlations"),
    )


def _status_to_data(status: BoundStatus) -> Data:
    return {
        **status.measure.to_data(),
        "position": status.position,
        "limit": status.limit,
        "training_limit": status.training_limit,
        "value": status.value,
        "unbounded": status.unbounded,
        "attribute": status.attribute,
        "group": status.group,
        "reference": status.reference,
        "binding": status.binding,
        "multiplier": status.multiplier,
        "expected": status.expected,
    }


def _status_from_data(data: Data) -> BoundStatus:
    measures = Registry[Any]({**CRITERIA, **BOUNDS})
    return BoundStatus(
        measure=_part(measures, data),
        position=data["position"],
        limit=data["limit"],
        training_limit=data["training_limit"],
        value=data["value"],
        unbounded=data["unbounded"],
        attribute=data["attribute"],
        group=data["group"],
        reference=data["reference"],
        binding=data["binding"],
        multiplier=data["multiplier"],
        expected=_optional(tuple, data.get("expected")),
    )


def _decision_to_data(decision: Decision) -> Data:
    return {
        "high": decision.high,
        "select": decision.select,
        "threshold": decision.threshold,
        "cutoff": decision.cutoff,
        "selected": decision.selected,
    }


def _decision_from_data(data: Data) -> Decision:
    return Decision(data["high"], data["select"], data["threshold"], data["cutoff"], data["selected"])


def _mix_to_data(mix: Mix) -> Data:
    if isinstance(mix, ShiftDistribution):
        return {"kind": "shifts", "values": mix.values, "shares": mix.shares}
    return {"kind": "cells", "values": _pairs(mix.values), "shares": mix.shares}


def _mix_from_data(data: Data) -> Mix:
    if data["kind"] == "shifts":
        return ShiftDistribution(data["values"], data["shares"])
    if data["kind"] == "cells":
        return AttributeMix({name: tuple(values) for name, values in data["values"]}, data["shares"])
    raise KeyError(data["kind"])


def check_fit(fit: Fit, details: object, outputs: int) -> None:
    """Raises a ValueError or a LookupError if what was loaded is not sound."""
    require_sound(conforms(fit, type(fit)))
    require_sound(conforms(details, type(details)))
    check_design(fit.predictor.design)
    require_sound(fit.counts.used > 0 and fit.counts.without_outcome >= 0 and fit.counts.dropped >= 0)
    fit.predictor.check(outputs)


def check_prediction(fit: PredictionFit, details: SavedDetails) -> None:
    """`check_fit`, and the same for what only a model of a response has."""
    design = fit.predictor.design
    family = fit.family
    check_fit(fit, details, family.outputs)
    if design.outcome.levels is not None or family.response in ("ordered", "classes"):
        expected = family.with_labels(design.outcome.levels or ())
        require_sound(expected.outputs == family.outputs)
        require_sound(len(expected.shape) == len(family.shape))
    require_sound(len(design.response.names) == 1)
    require_sound(fit.decision is None or fit.decision.cutoff is not None)
    require_sound(details.typical is None or list(details.typical) == term_names(fit.predictor.per_unit))
    if details.mix is not None:
        _check_mix(details.mix, fit.predictor)
    for baseline in details.baselines:
        baseline.predictor.check(family.outputs)


def _check_mix(mix: Mix, predictor: Predictor) -> None:
    if isinstance(mix, ShiftDistribution):
        require_sound(mix.shares.ndim == 1 and mix.shares.shape == mix.values.shape)
        require_sound(not predictor.blind and predictor.split_attributes())
    else:
        design = predictor.design
        require_sound(set(mix.values) == set(design.reads(design.sensitive.factors)))
        for values in mix.values.values():
            check_shapes((mix.shares, (len(values),)))
