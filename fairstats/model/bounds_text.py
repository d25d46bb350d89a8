"""A fit's bounds and its decision, as a table and in words."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fairstats.bounds.base import BoundStatus
from fairstats.bounds.cod import Criterion
from fairstats.bounds.probabilities import ProbabilityCoDBound
from fairstats.bounds.signs import Sign
from fairstats.data.columns import Label
from fairstats.data.labels import labelled_index
from fairstats.errors import listing
from fairstats.model.fit import PredictionFit
from fairstats.render.blocks import Table, denoised, number, with_interval

EXPECTED = ("expected", "expected_low", "expected_high")
COLUMNS = ("reference", "limit", "training_limit", "achieved", "unbounded", "binding", "multiplier", *EXPECTED)
# A gap counts as wider if it grew by more than this share of its size.
NOTICEABLE = 0.005
LIMITS = (
    "Each bound is on one figure, for the groups in its table, and a bound on decisions is for this cutoff alone. "
    "None limits how an individual is treated."
)


def is_single(fit: PredictionFit) -> bool:
    """Whether its only bound is one `eps`."""
    return len(fit.bounds) == 1 and fit.bounds[0].is_joint


def worst_status(statuses: Sequence[BoundStatus]) -> BoundStatus:
    """Among those of one bound, the least fair."""
    worst = min if statuses[0].measure.lower else max
    return worst(statuses, key=lambda status: status.value)


def table(fit: PredictionFit) -> pd.DataFrame:
    """A row for each bound, attribute and group."""
    keys = [_key(status, fit.predictor.design.sensitive_formula) for status in fit.bounds]
    index = labelled_index(keys, "") if keys else pd.MultiIndex.from_arrays([[], [], []])
    rows = [_row(status) for status in fit.bounds]
    return pd.DataFrame(rows, index.rename(["bound", "attribute", "group"]), list(COLUMNS))


def _key(status: BoundStatus, all_attributes: str) -> tuple[str, str, Label]:
    is_on_attributes = isinstance(status.measure, Criterion | ProbabilityCoDBound)
    attribute = status.attribute or (all_attributes if is_on_attributes else "")
    return status.measure.title, attribute, "" if status.group is None else status.group


def _row(status: BoundStatus) -> dict[str, object]:
    expected = status.expected or (np.nan, np.nan, np.nan)
    return {
        "reference": "" if status.reference is None else status.reference,
        "limit": status.limit,
        "training_limit": status.training_limit,
        "achieved": status.value,
        "unbounded": np.nan if status.unbounded is None else status.unbounded,
        "binding": status.binding,
        "multiplier": status.multiplier,
        **dict(zip(EXPECTED, expected, strict=True)),
    }


def block(fit: PredictionFit) -> Table:
    """The `table` as a summary shows it, without the columns that have nothing to say."""
    frame = table(fit).astype({"reference": object})
    if frame["expected"].notna().any():
        frame["on new rows"] = np.where(frame["expected"].isna(), "", with_interval(frame, "expected"))
    frame = frame.drop(columns=["multiplier", *EXPECTED])

    if fit.confidence or (frame["training_limit"] != frame["limit"]).any():
        frame = frame.rename(columns={"training_limit": "held to"})
    else:
        frame = frame.drop(columns="training_limit")
    frame["limit"] = [f"{limit:g}" for limit in frame["limit"]]

    # Rounding is judged by the largest of a bound's gaps, as the highest group's own was 0 before the bound.
    positions = [status.position for status in fit.bounds]
    sizes = frame["unbounded"].abs().fillna(1.0).groupby(positions).transform("max")
    frame["achieved"] = denoised(frame["achieved"], sizes)

    frame.loc[[_is_own_reference(status) for status in fit.bounds], "reference"] = "(highest)"
    if all(status.group is None for status in fit.bounds):
        frame = frame.drop(columns="reference").droplevel("group")
    return Table(f"Bounds, {fit.judged_on}", frame)


def _is_own_reference(status: BoundStatus) -> bool:
    """Whether it is the highest group's, which has nobody to be behind."""
    return status.group is not None and status.group == status.reference


def facts(fit: PredictionFit, attributes: str) -> list[tuple[str, str]]:
    """What each kind of bound means, and with what confidence they hold."""
    meanings = {
        status.measure.title: status.measure.describe(fit.family.score_name, attributes)
        for status in fit.bounds
        if not isinstance(status.measure, Sign)
    }
    pairs = list(meanings.items())
    if fit.confidence:
        pairs.append(("Confidence", f"{100 * fit.confidence:g}% that all bounds hold in the population"))
    return pairs


def decision(fit: PredictionFit) -> str | None:
    """Completes "The decision is ..."."""
    rule = fit.decision
    if rule is None:
        return None
    unit = " for one unit of exposure" if fit.roles.exposure else ""
    side = "above" if rule.high else "below"
    text = f"favourable where the prediction{unit} is {side} {rule.on_mean(fit.family):.6g}"
    if rule.selected is not None:
        text += f", as it is for {rule.selected:.1%} of the training rows"
    return text


def findings(fit: PredictionFit) -> list[str]:
    """A sentence for each bound, on its worst case, and one for all of the signs."""
    signs = []
    by_bound: dict[int, list[BoundStatus]] = {}
    for status in fit.bounds:
        if isinstance(status.measure, Sign):
            signs.append(status)
        else:
            by_bound.setdefault(status.position, []).append(status)

    sentences = [_bound_finding(statuses, fit.judged_on) for statuses in by_bound.values()]
    if signs:
        sentences.append(_signs_finding(signs))
    return sentences


def _bound_finding(statuses: Sequence[BoundStatus], judged_on: str) -> str:
    measure = statuses[0].measure
    worst = worst_status(statuses)
    name = measure.title if measure.title.startswith("CoD") else measure.title[0].lower() + measure.title[1:]
    subject = f"The {name}"
    whose = ""
    if worst.group is not None:
        subject = f"The {'lowest' if measure.lower else 'widest'} {name}"
        against = "is highest" if _is_own_reference(worst) else f"against {worst.reference!r}"
        whose = f" (by {worst.attribute}, {worst.group!r} {against})"
    elif isinstance(measure, Criterion):
        subject += f" on {worst.attribute or 'the sensitive attributes'}"

    unbounded = [status.unbounded for status in statuses if status.unbounded is not None]
    worst_unbounded = min(unbounded) if measure.lower else max(unbounded)
    achieved = denoised(worst.value, max(map(abs, unbounded)))
    finding = (
        f"{subject} {judged_on} is {number(achieved, 3)}{whose}. The limit set was {worst.limit:g}, "
        f"and without bounds this model has {number(worst_unbounded, 3)}."
    )
    if worst.expected is not None:
        expected, low, high = worst.expected
        finding += f" On new rows expect {expected:.2f} (95% interval {low:.2f} to {high:.2f})."
    return finding


def _signs_finding(signs: Sequence[BoundStatus]) -> str:
    terms = [status.attribute for status in signs]
    zeros = [status.attribute for status in signs if status.binding]
    effect = f"That holds {listing(zeros, 12)} at 0." if zeros else "None of those binds."
    return f"The signs of {listing(terms, 12)} were fixed. {effect}"


def worse_off(fit: PredictionFit) -> str | None:
    """The groups whose gap is wider than it would be without the bounds."""
    names = []
    for status in fit.bounds:
        if status.group is None or status.unbounded is None:
            continue
        widening = status.unbounded - status.value if status.measure.lower else status.value - status.unbounded
        if widening > NOTICEABLE * max(abs(status.unbounded), abs(status.value)):
            names.append(f"{status.attribute}: {status.group}")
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
    if any(status.expected for status in fit.bounds):
        return (
            "Bounds on decisions aim to hold on new rows on average, so those will fall either side of a limit. To be "
            "surer, see confidence=."
        )
    if not fit.bounds or all(isinstance(status.measure, Criterion) and status.limit == 1 for status in fit.bounds):
        return None
    if is_single(fit):
        return "The bound holds on the training rows. New rows may exceed it: see confidence=."
    return f"The bounds hold {fit.judged_on}. New rows may fall outside them: see confidence=."


def unknown(fit: PredictionFit) -> str | None:
    """What became of the rows that lack an attribute, if any were kept."""
    if not fit.unknown:
        return None
    counts = "; ".join(f"{name} in {count:,}" for name, count in fit.unknown.items())
    return f"Rows with an unknown attribute were fitted, and left out only of the bounds that need it: {counts}."
