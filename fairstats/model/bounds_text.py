"""A fit's bounds and its decision, as a table and in words."""

import numpy as np
import pandas as pd

from fairstats.bounds.base import BoundStatus
from fairstats.bounds.cod import Criterion
from fairstats.bounds.probabilities import ProbabilityCoDBound
from fairstats.bounds.signs import Sign
from fairstats.data.labels import labelled_index
from fairstats.errors import listing
from fairstats.model.fit import PredictionFit
from fairstats.render.blocks import Table, denoised, number, with_interval

EXPECTED = ("expected", "expected_low", "expected_high")
LIMITS = (
    "Each bound is on one figure, for the groups in its table, and a bound on decisions is for this cutoff alone. "
    "None limits how an individual is treated."
)


def is_single(fit: PredictionFit) -> bool:
    """Whether its only bound is one `eps`."""
    return len(fit.bounds) == 1 and fit.bounds[0].is_joint


def table(fit: PredictionFit) -> pd.DataFrame:
    everyone = fit.predictor.design.sensitive_formula
    keys = [
        (
            each.measure.title,
            each.attribute or (everyone if isinstance(each.measure, Criterion | ProbabilityCoDBound) else ""),
            "" if each.group is None else each.group,
        )
        for each in fit.bounds
    ]
    rows = [
        {
            "reference": "" if each.reference is None else each.reference, "limit": each.limit,
            "training_limit": each.training_limit, "achieved": each.value,
            "unbounded": np.nan if each.unbounded is None else each.unbounded, "binding": each.binding,
            "multiplier": each.multiplier, **dict(zip(EXPECTED, each.expected or (np.nan,) * 3, strict=True)),
        }
        for each in fit.bounds
    ]  # fmt: skip
    index = labelled_index(keys, "") if keys else pd.MultiIndex.from_arrays([[], [], []])
    columns = ["reference", "limit", "training_limit", "achieved", "unbounded", "binding", "multiplier", *EXPECTED]
    return pd.DataFrame(rows, index.rename(["bound", "attribute", "group"]), columns)


def block(fit: PredictionFit) -> Table:
    found = table(fit)
    if found["expected"].notna().any():
        found["on new rows"] = np.where(found["expected"].isna(), "", with_interval(found, "expected"))
    tightened = fit.confidence or (found["training_limit"] != found["limit"]).any()
    found = found.drop(columns=["multiplier", *EXPECTED, *([] if tightened else ["training_limit"])])
    found = found.rename(columns={"training_limit": "held to"}).assign(limit=[f"{limit:g}" for limit in found["limit"]])
    sizes = found["unbounded"].abs().fillna(1.0).groupby([each.position for each in fit.bounds]).transform("max")
    found["achieved"] = denoised(found["achieved"], sizes)  # the highest group's own gap was 0 before the bound
    if all(each.group is None for each in fit.bounds):
        found = found.drop(columns="reference").droplevel("group")
    return Table(f"Bounds, {fit.judged_on}", found)


def _by_bound(fit: PredictionFit) -> list[list[BoundStatus]]:
    found: dict[int, list[BoundStatus]] = {}
    for each in fit.bounds:
        found.setdefault(each.position, []).append(each)
    return list(found.values())


def facts(fit: PredictionFit, attributes: str) -> list[tuple[str, str]]:
    """What each kind of bound means."""
    meanings = {
        each.measure.title: each.measure.describe(fit.family.score_name, attributes)
        for each in fit.bounds
        if not isinstance(each.measure, Sign)
    }
    sure = (
        [("Confidence", f"{100 * fit.confidence:g}% that all bounds hold in the population")] if fit.confidence else []
    )
    return [*meanings.items(), *sure]


def decision(fit: PredictionFit) -> str | None:
    """Completes "The decision is ..."."""
    if (rule := fit.decision) is None:
        return None
    unit = " for one unit of exposure" if fit.roles.exposure else ""
    text = (
        f"favourable where the prediction{unit} is {'above' if rule.high else 'below'} {rule.on_mean(fit.family):.6g}"
    )
    return text if rule.selected is None else f"{text}, as it is for {rule.selected:.1%} of the training rows"


def findings(fit: PredictionFit) -> list[str]:
    """A sentence for each bound, on its worst case, and one for all of the signs."""
    lines, signs = [], [each for each in fit.bounds if isinstance(each.measure, Sign)]
    for records in _by_bound(fit):
        measure = records[0].measure
        worst = (min if measure.lower else max)(records, key=lambda each: each.value)
        if worst in signs:
            continue
        name = measure.title if measure.title.startswith("CoD") else measure.title[0].lower() + measure.title[1:]
        if worst.group is not None:
            subject = f"The {'lowest' if measure.lower else 'widest'} {name}"
            whose = f" (by {worst.attribute}, {worst.group!r} against {worst.reference!r})"
        else:
            on = f" on {worst.attribute or 'the sensitive attributes'}" if isinstance(measure, Criterion) else ""
            subject, whose = f"The {name}{on}", ""
        plain = [each.unbounded for each in records if each.unbounded is not None]
        lines.append(
            f"{subject} {fit.judged_on} is {number(denoised(worst.value, max(map(abs, plain))), 3)}{whose}. The limit "
            f"set was {worst.limit:g}, "
            f"and without bounds this model has {number((min if measure.lower else max)(plain), 3)}."
        )
        if worst.expected is not None:
            lines[-1] += " On new rows expect {:.2f} (95% interval {:.2f} to {:.2f}).".format(*worst.expected)
    if signs:
        zeros = [each.attribute for each in signs if each.binding]
        effect = f"That holds {listing(zeros, 12)} at 0." if zeros else "None of those binds."
        lines.append(f"The signs of {listing([each.attribute for each in signs], 12)} were fixed. {effect}")
    return lines


def worse_off(fit: PredictionFit) -> str | None:
    """The groups whose gap is wider than it would be without the bounds."""
    names = []
    for record in fit.bounds:
        if record.group is None or record.unbounded is None:
            continue
        widening = record.unbounded - record.value if record.measure.lower else record.value - record.unbounded
        if widening > 0.005 * max(abs(record.unbounded), abs(record.value)):
            names.append(f"{record.attribute}: {record.group}")
    return f"The gap is wider than without the bounds for {listing(dict.fromkeys(names), 12)}." if names else None


def kept_signs(signs: dict[str, bool]) -> list[tuple[str, str]]:
    """As facts for a summary."""
    rising = [name for name, positive in signs.items() if positive]
    falling = [name for name, positive in signs.items() if not positive]
    return [(label, ", ".join(names)) for label, names in (("Rises with", rising), ("Falls with", falling)) if names]


def on_new_rows(fit: PredictionFit) -> str | None:
    """What the bounds promise beyond the training rows."""
    if fit.confidence is not None:
        return "The confidence is approximate, and holds only for the population that the training rows came from."
    if any(record.expected for record in fit.bounds):
        return (
            "Bounds on decisions aim to hold on new rows on average, so those will fall either side of a limit. To be "
            "surer, see confidence=."
        )
    if not fit.bounds or all(isinstance(record.measure, Criterion) and record.limit == 1 for record in fit.bounds):
        return None
    if is_single(fit):
        return "The bound holds on the training rows. New rows may exceed it: see confidence=."
    return f"The bounds hold {fit.judged_on}. New rows may fall outside them: see confidence=."


def unknown(fit: PredictionFit) -> str | None:
    if not fit.unknown:
        return None
    counts = "; ".join(f"{name} in {count:,}" for name, count in fit.unknown.items())
    return f"Rows with an unknown attribute were fitted, and left out only of the bounds that need it: {counts}."
