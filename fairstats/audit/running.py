"""Auditing one or more predictions of the same rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from fairstats.audit import grouping, scales
from fairstats.audit.distribution import Distribution
from fairstats.audit.figures import Figures, Setting
from fairstats.audit.options import Options
from fairstats.audit.tables import Tabulator, labelled_index
from fairstats.audit.tallies import SKETCH_SIZE, Layout, Sums, Tallier, total
from fairstats.design.sources import Source
from fairstats.errors import InputError, listing


def _require(found: Sums, names: Sequence[str]) -> None:
    for name in names:
        if name not in found:
            raise InputError(f"{name!r} is missing in every row that has a prediction.")


def scan(source: Source, layout: Layout, options: Options) -> tuple[Sums, list[grouping.Attribute]]:
    """The first pass, and the groups that it finds."""
    found = total(source, partial(layout.scan, limit=None if source.in_memory else SKETCH_SIZE))
    if not found.get(1):
        raise InputError("No row has a prediction to audit." if found.get(0) else "The data has no rows.")
    _require(found, layout.attributes)
    bins = options.bins or {}
    numeric = [name for name in layout.attributes if isinstance(found[name], Distribution)]
    if stray := [name for name in bins if name not in numeric]:
        raise InputError(
            f"bins names {listing(stray)}, but the numeric sensitive attributes are {listing(numeric) or 'none'}."
        )
    return found, [
        grouping.binned(name, found[name], bins.get(name)) if name in numeric else grouping.labelled(found[name])
        for name in layout.attributes
    ]


def run(
    source: Source, layout: Layout, options: Options, *, modelled: bool = False, ranks: bool = True
) -> list[tuple[Setting, Figures]]:
    """An audit for each of the layout's predictions, from two passes in all.

    `modelled` predictions are known to be on the outcome's scale. Without `ranks` there is no AUC or cutoff table.
    """
    found, attributes = scan(source, layout, options)
    groupings = grouping.groupings(attributes, options.intersections)
    names = [each.name for each in groupings]
    if stray := [name for name in options.reference or {} if name not in names]:
        raise InputError(f"reference names {listing(stray)}, but the audit's attributes are {listing(names, 12)}.")
    predictions = [scales.prediction_scale(name, found[name], options, modelled) for name in layout.predictions]
    outcome, errors = None, False
    if modelled and layout.outcome not in found:  # new rows, whose outcomes are not yet known
        layout = replace(layout, outcome=None)
    if layout.outcome is not None:
        _require(found, [layout.outcome])
        outcome = scales.outcome_scale(layout.outcome, found[layout.outcome], predictions[0], options)
        zero_or_one = outcome.threshold == 0.5
        errors = modelled or outcome.kind == "scores" or (predictions[0].kind == "probabilities" and zero_or_one)
    elif options.favourable_outcome is not None:
        raise InputError("favourable_outcome was given, but there is no outcome.")
    sums = total(source, Tallier(layout, predictions, outcome, groupings, errors, ranks))
    rough = [
        name
        for name in layout.attributes
        if not getattr(found[name], "exact", True) and name not in (options.bins or {})
    ]

    audits = []
    for position, scale in enumerate(predictions):
        parts = [Tabulator(sums, scale, each, options) for each in groupings]
        setting = Setting(
            scale.name,
            scale.kind,
            scale.high,
            scale.threshold if options.threshold is None else float(options.threshold),
            scale.rule,
            layout.outcome,
            outcome.rule if outcome else "",
            layout.weights,
            found[1],
            found[0] - found[1],
            found.get(2, 0),
            options,
            len(attributes),
            scale.grid is not None,
            tuple(rough),
        )
        audits.append((setting, _figures(parts, position, layout, ranks)))
    return audits


def _figures(parts: list[Tabulator], position: int, layout: Layout, ranks: bool) -> Figures:
    count, first = len(layout.predictions), parts[0]
    parts = [part for part in parts if len(part.present)]
    index = labelled_index([key for part in parts for key in part.keys])
    columns = [part.groups() for part in parts]
    groups = pd.DataFrame({name: np.concatenate([each[name] for each in columns]) for name in columns[0]}, index=index)
    names = pd.Index([part.grouping.name for part in parts], name="attribute")
    attributes = pd.DataFrame([part.attribute(position, count) for part in parts], index=names)
    cod = float(attributes["cod"].iloc[0])
    if len(layout.attributes) > 1:
        moments = first.sums.get((tuple(layout.attributes), "moments"))
        on = np.arange(len(moments.mean) - count) if moments else None
        cod = float(moments.cod(on, np.array([position - count]))[0]) if moments else np.nan
    overall = {name: first.overall(name) for name in ("error", "accuracy")}
    rmse = float(np.sqrt(overall["error"].mean_square[0])) if overall["error"] else np.nan
    accuracy = float(overall["accuracy"].mean[0]) if overall["accuracy"] else np.nan
    cutoffs = [row for part in parts for row in part.cutoffs()] if ranks else []
    cutoff_table = pd.DataFrame(
        [values for _, values in cutoffs],
        index=labelled_index([key for key, _ in cutoffs], "favoured") if cutoffs else None,
        columns=["threshold", "rate", "impact_ratio", "impact_ratio_low", "impact_ratio_high", "overall_rate"],
    )
    quantiles = pd.DataFrame([row for part in parts for row in part.quantiles()], index=index if ranks else None)
    return Figures(
        groups, attributes, cutoff_table, quantiles, cod, rmse, accuracy, frozenset(first.options.reference or ())
    )
