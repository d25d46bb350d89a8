"""What every model's saved form has, to and from plain data."""

from typing import Any

from fairstats.bounds.base import BOUNDS, BoundStatus, Measure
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
from fairstats.predictors.neutral import AttributeMix, Mix, Shifts
from fairstats.saving.checks import check_design, conforms, require_sound
from fairstats.saving.designs import (
    Namespace,
    calculation_from_data,
    calculation_to_data,
    design_from_data,
    design_to_data,
)


def prediction_to_data(fit: PredictionFit, details: SavedDetails) -> Data:
    return {
        **fit_to_data(fit),
        "family": fit.family.to_data(), "constraints": list(map(achieved_to_data, fit.bounds)),
        "decision": fit.decision and decision_to_data(fit.decision), "references": list(fit.references.items()),
        "unknown": None if fit.unknown is None else list(fit.unknown.items()),
        "mix": details.mix and mix_to_data(details.mix), "confidence": fit.confidence, "seed": fit.seed,
        "deviance": fit.deviance, "null_deviance": details.null_deviance, "auc": details.auc,
        "typical": details.typical and list(details.typical.items()), "rows_digest": details.digest,
        "signs": list(fit.signs.items()), "disclosures": details.disclosures,
        "baselines": [
            {
                "predictor": predictor_to_data(each.predictor), "deviance": each.deviance, "value": each.value,
                "cutoff": each.cutoff, "auc": each.auc, "correlations": each.correlations,
            }
            for each in details.baselines
        ],
    }  # fmt: skip


def prediction_from_data(data: Data, namespace: Namespace) -> tuple[dict[str, Any], dict[str, Any]]:
    """The fields of `PredictionFit`, and of `SavedDetails`."""
    shared, measures = fit_from_data(data, namespace), Registry[Any]({**CRITERIA, **BOUNDS})
    fit = {
        "family": _part(FAMILIES, data["family"]), "confidence": data["confidence"], "seed": data["seed"],
        "bounds": tuple(achieved_from_data(each, _part(measures, each)) for each in data["constraints"]),
        "decision": data["decision"] and decision_from_data(data["decision"]), "deviance": data["deviance"],
        "references": dict(data["references"]), "unknown": None if data["unknown"] is None else dict(data["unknown"]),
        "signs": dict(data.get("signs", ())),
    }  # fmt: skip
    baselines = tuple(
        Baseline(
            predictor_like(shared["predictor"], each["predictor"]),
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
        "auc": data["auc"], "disclosures": disclosures_from_data(data),
        "mix": data["mix"] and mix_from_data(data["mix"]), "typical": data["typical"] and dict(data["typical"]),
    }  # fmt: skip


def disclosures_from_data(data: Data) -> tuple[str, ...] | None:
    disclosures = data.get("disclosures", ())
    return None if disclosures is None else tuple(disclosures)


def fit_to_data(fit: Fit) -> Data:
    roles, counts, kernel = fit.roles, fit.counts, fit.kernel
    return {
        "design": design_to_data(fit.predictor.design),
        "predictor": predictor_to_data(fit.predictor),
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


def fit_from_data(data: Data, namespace: Namespace) -> dict[str, Any]:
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


def predictor_to_data(predictor: Predictor) -> Data:
    return {**predictor.to_data(), "blind": predictor.blind}


def predictor_like(first: Predictor, data: Data) -> Predictor:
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


def achieved_to_data(record: BoundStatus) -> Data:
    return {
        **record.measure.to_data(), "position": record.position, "limit": record.limit,
        "training_limit": record.training_limit, "value": record.value, "unbounded": record.unbounded,
        "attribute": record.attribute, "group": record.group, "reference": record.reference, "binding": record.binding,
        "multiplier": record.multiplier, "expected": record.expected,
    }  # fmt: skip


def achieved_from_data(data: Data, measure: Measure) -> BoundStatus:
    return BoundStatus(
        measure=measure, position=data["position"], limit=data["limit"], training_limit=data["training_limit"],
        value=data["value"], unbounded=data["unbounded"], attribute=data["attribute"], group=data["group"],
        reference=data["reference"], binding=data["binding"], multiplier=data["multiplier"],
        expected=data.get("expected") and tuple(data["expected"]),
    )  # fmt: skip


def decision_to_data(decision: Decision) -> Data:
    return {
        "high": decision.high, "select": decision.select, "threshold": decision.threshold, "cutoff": decision.cutoff,
        "selected": decision.selected,
    }  # fmt: skip


def decision_from_data(data: Data) -> Decision:
    return Decision(data["high"], data["select"], data["threshold"], data["cutoff"], data["selected"])


def mix_to_data(mix: Mix) -> Data:
    if isinstance(mix, Shifts):
        return {"kind": "shifts", "values": mix.values, "shares": mix.shares}
    return {"kind": "cells", "values": list(mix.values.items()), "shares": mix.shares}


def mix_from_data(data: Data) -> Mix:
    if {"shifts": True, "cells": False}[data["kind"]]:
        return Shifts(data["values"], data["shares"])
    return AttributeMix({name: tuple(values) for name, values in data["values"]}, data["shares"])


def check_fit(fit: Fit, details: object, outputs: int) -> None:
    require_sound(conforms(fit, type(fit)) and conforms(details, type(details)))
    check_design(fit.predictor.design)
    require_sound(0 < fit.counts.used <= fit.counts.total)
    fit.predictor.check(outputs)


def check_prediction(fit: PredictionFit, details: SavedDetails) -> None:
    check_fit(fit, details, fit.family.outputs)
    design, family = fit.predictor.design, fit.family
    if design.outcome.levels is not None or family.response in ("ordered", "classes"):
        expected = family.with_labels(design.outcome.levels or ())
        require_sound((expected.outputs, len(expected.shape)) == (family.outputs, len(family.shape)))
    require_sound(len(design.response.names) == 1 and (fit.decision is None or fit.decision.cutoff is not None))
    require_sound(details.typical is None or list(details.typical) == term_names(fit.predictor.per_unit))
    if isinstance(mix := details.mix, Shifts):
        require_sound(mix.shares.ndim == 1 and mix.shares.shape == mix.values.shape)
        require_sound(not fit.predictor.blind and fit.predictor.split_attributes())
    elif mix:
        require_sound(set(mix.values) == set(design.reads(design.sensitive.factors)))
        check_shapes(*((mix.shares, (len(values),)) for values in mix.values.values()))
    for baseline in details.baselines:
        baseline.predictor.check(family.outputs)
