"""A fit's bounds, its decision and its mix of attributes, to and from plain data."""

from fairstats.constraints.base import Achieved, Measure
from fairstats.constraints.decisions import Decision
from fairstats.core.parts import Data
from fairstats.predictors.neutral import AttributeMix, Mix, Shifts


def achieved_to_data(record: Achieved) -> Data:
    return {
        **record.measure.to_data(), "position": record.position, "limit": record.limit,
        "training_limit": record.training_limit, "value": record.value, "unbounded": record.unbounded,
        "attribute": record.attribute, "group": record.group, "reference": record.reference, "binding": record.binding,
        "multiplier": record.multiplier, "expected": record.expected,
    }  # fmt: skip


def achieved_from_data(data: Data, measure: Measure) -> Achieved:
    return Achieved(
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
