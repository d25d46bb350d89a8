"""An adjustment to and from plain data."""

from collections.abc import Mapping
from typing import Any

from fairstats.adjust.attributes import GroupColumn, NumberColumn, SensitiveColumn, n_joint_cells
from fairstats.adjust.fit import AdjustmentFit, ScoreMap
from fairstats.adjust.measures import PERCENTILES, AdjustmentMeasures
from fairstats.adjust.steps import AdjustmentStep
from fairstats.core.parts import Data
from fairstats.groups.barycentre import Barycentre, GroupBarycentre, NumericBarycentre, barycentre_from_data
from fairstats.groups.cells import MAX_CELLS, Cells
from fairstats.saving.checks import require_sound


def adjustment_to_data(fit: AdjustmentFit, measures: AdjustmentMeasures, model: Data | None) -> Data:
    score_map = fit.score_map
    return {
        "kind": "adjustment",
        "model": model,
        "attributes": [_column_to_data(column) for column in score_map.attributes],
        "legitimate": [_column_to_data(column) for column in score_map.legitimate.parts],
        "steps": [(level, list(map(_step_to_data, steps))) for level, steps in score_map.steps.items()],
        "strength": fit.strength,
        "scores": fit.scores,
        "column": fit.column,
        "outcome": fit.outcome,
        "weights": fit.weights,
        "counts": fit.counts,
        "rows_used": fit.rows_used,
        "rows_dropped": fit.rows_dropped,
        "notes": fit.notes,
        "remarks": fit.remarks,
        "disclosures": fit.disclosures,
        "strengths": measures.strengths,
        "ks": measures.ks,
        "mean_gaps": measures.mean_gaps,
        "chance": measures.chance,
        "errors": measures.errors,
        "groups": measures.groups,
        "people": measures.people,
        "percentiles": measures.percentiles,
    }


def adjustment_from_data(data: Data) -> tuple[AdjustmentFit, AdjustmentMeasures]:
    """All but any wrapped `model`, which is opened like any other."""
    fit = AdjustmentFit(
        score_map=_map_from_data(data),
        strength=data["strength"],
        scores=data["scores"],
        column=data["column"],
        outcome=data["outcome"],
        weights=data["weights"],
        counts=data["counts"],
        rows_used=data["rows_used"],
        rows_dropped=data["rows_dropped"],
        notes=tuple(data["notes"]),
        remarks=tuple(data["remarks"]),
        disclosures=tuple(data["disclosures"]),
    )
    measures = AdjustmentMeasures(
        strengths=data["strengths"],
        ks=data["ks"],
        mean_gaps=data["mean_gaps"],
        chance=data["chance"],
        errors=data["errors"],
        groups=tuple(map(tuple, data["groups"])),
        people=data["people"],
        percentiles=data["percentiles"],
    )
    require_sound(0 <= fit.strength <= 1 and isinstance(fit.column, str | None))
    require_sound(measures.ks.shape == measures.mean_gaps.shape == (len(measures.strengths), len(data["attributes"])))
    require_sound(measures.percentiles.shape == (len(measures.groups), 2, len(PERCENTILES)))
    return fit, measures


def _column_to_data(column: SensitiveColumn) -> Data:
    if isinstance(column, NumberColumn):
        return {"kind": "number", "name": column.name}
    return {"kind": "groups", "name": column.name, "labels": column.labels}


def _column_from_data(data: Data) -> SensitiveColumn:
    return NumberColumn(data["name"]) if data["kind"] == "number" else _groups_from_data(data, sensitive=True)


def _groups_from_data(data: Data, sensitive: bool) -> GroupColumn:
    require_sound(data["kind"] == "groups")
    return GroupColumn(data["name"], tuple(data["labels"]), sensitive)


def _step_to_data(step: AdjustmentStep) -> Data:
    return {
        "attribute": step.attribute.name,
        "overall": step.overall.to_data(),
        "within": [column.name for column in step.within],
        "by_cell": [(cell, barycentre.to_data()) for cell, barycentre in step.by_cell.items()],
    }


def _map_from_data(data: Data) -> ScoreMap:
    attributes = {column["name"]: _column_from_data(column) for column in data["attributes"]}
    legitimate = Cells(tuple(_groups_from_data(column, sensitive=False) for column in data["legitimate"]))
    steps = {level: tuple(_step_from_data(step, attributes) for step in own) for level, own in data["steps"]}
    require_sound(steps and legitimate.size <= MAX_CELLS and set(steps) <= set(range(legitimate.size)))
    return ScoreMap(tuple(attributes.values()), legitimate, steps)


def _step_from_data(data: Data, attributes: Mapping[str, Any]) -> AdjustmentStep:
    attribute = attributes[data["attribute"]]
    within = tuple(attributes[name] for name in data["within"])
    require_sound(n_joint_cells(within) <= MAX_CELLS)
    by_cell = {cell: _barycentre_for(attribute, barycentre) for cell, barycentre in data["by_cell"]}
    require_sound(within or not by_cell)
    return AdjustmentStep(attribute, _barycentre_for(attribute, data["overall"]), within, by_cell)


def _barycentre_for(attribute: SensitiveColumn, data: Data) -> Barycentre:
    barycentre = barycentre_from_data(data)
    if isinstance(attribute, NumberColumn):
        require_sound(isinstance(barycentre, NumericBarycentre))
    else:
        require_sound(isinstance(barycentre, GroupBarycentre) and len(barycentre.map_of) == len(attribute.labels))
    return barycentre
