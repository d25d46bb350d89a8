"""Whether a fit's bounds hold on the rows of an audit."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fairstats.audit.statistics.intervals import column_names
from fairstats.audit.tables import AuditTables
from fairstats.bounds.base import BoundStatus
from fairstats.bounds.cod import CoDBound, Criterion
from fairstats.bounds.means import MeanGap
from fairstats.bounds.probabilities import ProbabilityCoDBound
from fairstats.bounds.rates import ImpactRatio, RateGap
from fairstats.bounds.rows import Rows
from fairstats.bounds.signs import Sign
from fairstats.core.arrays import Array, ratio
from fairstats.data.sources import Chunk
from fairstats.formula.model_data import factor_values
from fairstats.model.auditing.rows import AuditData
from fairstats.model.bounds_text import worst_status
from fairstats.model.fit import PredictionFit

RATE_COLUMNS = {"selection": "rate", "true_positive": "tpr", "false_positive": "fpr"}
UNCHECKED = {"attribute": "", "group": "", "reference": "", "achieved": np.nan, "low": np.nan, "high": np.nan}
# A value that is past its limit by this share of it is so by rounding alone.
ROUNDING = 1e-9

# From rows to the model's score for each, without any offset.
Scorer = Callable[[Chunk], Array]


def bounds_table(fit: PredictionFit, audited: AuditData, tables: AuditTables, score: Scorer) -> pd.DataFrame:
    """A row for each bound, with its worst case. Signs hold on any rows, and so does an `eps` of 1."""
    by_bound: dict[int, list[BoundStatus]] = {}
    for status in fit.bounds:
        always_holds = isinstance(status.measure, Sign) or (status.measure.limited_by_eps and status.limit == 1)
        if not always_holds:
            by_bound.setdefault(status.position, []).append(status)

    names = []
    rows = []
    for statuses in by_bound.values():
        status = worst_status(statuses)
        if status.group is not None:
            found = _worst_group(statuses, tables, fit)
        else:
            found = {"attribute": status.attribute or "", "achieved": _cod(status, fit, audited, tables, score)}
        row: dict[str, Any] = {"limit": status.limit, "in_training": status.value, **UNCHECKED, **found}
        excess = status.limit - row["achieved"] if status.measure.lower else row["achieved"] - status.limit
        row["met"] = pd.NA if np.isnan(excess) else excess <= ROUNDING * max(status.limit, ROUNDING)
        is_on_one = status.group is None and status.attribute is not None
        names.append(f"{status.measure.title} on {status.attribute}" if is_on_one else status.measure.title)
        rows.append(row)
    columns = ["limit", "in_training", *UNCHECKED, "met"]
    return pd.DataFrame(rows, pd.Index(names, name="bound"), columns).astype({"met": "boolean"})


def _worst_group(statuses: Sequence[BoundStatus], tables: AuditTables, fit: PredictionFit) -> dict[str, Any]:
    """Among the groups that the fit bounded. There is none if the audit lacks the figure, or one of the attributes."""
    measure = statuses[0].measure
    column = "mean" if isinstance(measure, MeanGap) else RATE_COLUMNS[getattr(measure, "rate", "selection")]
    if column not in tables.groups or not isinstance(measure, ImpactRatio | RateGap | MeanGap):
        return {}

    cases = []
    for attribute in dict.fromkeys(str(status.attribute) for status in statuses):
        own = [status for status in statuses if status.attribute == attribute]
        if not tables.of([attribute]).any():
            return {}
        groups = tables.groups_of(attribute)
        is_named = all(part in fit.references for part in attribute.split(":")) or attribute in fit.references
        bounded = {label for status in own for label in (status.group, status.reference)}
        is_bounded = np.array([label in bounded for label in groups.index])
        groups = groups[is_bounded & (~groups["small"] | groups["reference"])]
        values = groups[column].dropna()
        if len(values) < 2 or (is_named and own[0].reference not in values.index):
            continue
        reference = own[0].reference if is_named else values.idxmax()
        for group in values.index.drop(reference):
            case = {"attribute": attribute, "group": group, "reference": reference}
            cases.append(case | _comparison(groups, values, group, reference, measure.lower))
    cases = [case for case in cases if not np.isnan(case["achieved"])]
    worst = min if measure.lower else max
    return worst(cases, key=lambda case: case["achieved"], default={})


def _comparison(
    groups: pd.DataFrame, values: pd.Series, group: Any, reference: Any, is_ratio: bool
) -> dict[str, float]:
    """A ratio or the size of a gap, with the audit's interval if that is against the same reference."""
    value = values.loc[group]
    of_reference = values.loc[reference]
    achieved = float(ratio(value, of_reference)) if is_ratio else abs(value - of_reference)
    figure = "impact_ratio" if is_ratio else f"{values.name}_diff"
    if not groups.loc[reference, "reference"] or figure not in groups:
        return {"achieved": achieved}
    estimate, low, high = groups.loc[group, list(column_names(figure))].to_numpy(dtype=float)
    if not is_ratio and estimate < 0:
        low, high = -high, -low
    return {"achieved": achieved, "low": low, "high": high}


def _cod(status: BoundStatus, fit: PredictionFit, audited: AuditData, tables: AuditTables, score: Scorer) -> float:
    """The value of a bound that is on all rows together. NaN if these rows lack what it needs."""
    design = fit.predictor.design
    criterion = status.measure
    is_plain = status.attribute is None and not design.legitimate.names
    if isinstance(criterion, ProbabilityCoDBound):
        return tables.cod if is_plain else np.nan
    if not isinstance(criterion, Criterion) or criterion.form is not None or fit.family.outputs > 1:
        return np.nan
    if is_plain and criterion.among is None and fit.family.least_squares:
        return tables.cod
    has_factors = set(design.reads(design.legitimate.factors)) <= set(audited.source.names)
    if design.sensitive.features or not has_factors or (criterion.among and not audited.observed):
        return np.nan

    part = CoDBound(status.limit, criterion, status.attribute).on(design, None)
    roles = audited.roles
    point = np.array([0.0, 1.0])

    def summarise(chunk: Chunk) -> Any:
        chunk = roles.usable(chunk, design.reads(design.legitimate.factors))
        scores = score(chunk)
        y = factor_values(chunk, design, design.response.factors[0], True) if criterion.among else np.zeros(len(chunk))
        known = ~np.isnan(scores) & ~np.isnan(y)
        chunk = chunk.take(known)
        z = np.c_[np.ones(len(chunk)), scores[known]]
        weights = roles.weights_of(chunk)
        return part.summarise(
            Rows(chunk=chunk, columns=z, y=y[known], offset=0.0, weights=weights, counts=None, unbounded=point)
        )

    return float(part.values(audited.source.reduce(summarise), point, None)[0])
