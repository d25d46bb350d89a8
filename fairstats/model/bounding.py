"""Between a caller's bounds and a fit's: the decision and the references that were meant, and what is said of them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fairstats.bounds.base import Inequalities
from fairstats.bounds.cod import CoDBound, terms_of
from fairstats.bounds.contrasts.groups import attribute_names
from fairstats.bounds.decisions import Decision
from fairstats.bounds.signs import Sign
from fairstats.bounds.status import BoundStatus
from fairstats.core.arrays import Array
from fairstats.data.columns import Label
from fairstats.data.labels import group_label, position_of
from fairstats.errors import InputError, Message, advice, listing, unknown_name
from fairstats.formula.design import Design
from fairstats.groups.favourable import direction_needed, high_is_good
from fairstats.model.auditing.rows import response_labels
from fairstats.model.options import ModelOptions

# Shares of the rows: ties may move the share selected by the first, and bounds by the second, without a warning.
TIES, DRIFT = 0.01, 0.02
MIN_EFFECTIVE = 15
# A bound on decisions that is expected to miss its limit by more than this on new rows is warned of.
SHORTFALL = 0.015


def decision_for(design: Design, options: ModelOptions) -> Decision | None:
    if options.select is None and options.threshold is None:
        return None
    family = options.family
    labels = response_labels(design, family)
    if options.favourable is None:
        raise direction_needed(f"A fit that decides by {design.outcome.name}", labels)
    high = high_is_good(options.favourable, design.outcome.name, labels)
    cutoff = None if options.threshold is None else family.link.of(options.threshold)
    if options.threshold is not None and cutoff is None:
        raise InputError(
            f"The threshold is on the predicted {family.predicts}, which cannot pass {options.threshold:g}."
        )
    return Decision(high, options.select, options.threshold, cutoff)


def references(design: Design, options: ModelOptions) -> dict[str, Label]:
    """Under the names that an audit gives the attributes."""
    found = {}
    for text, group in options.reference.items():
        names = attribute_names(design, text)
        levels = (
            design.probable[text].labels
            if text in design.probable
            else design.factors[design.attributes[names[0]]].levels
        )
        if len(names) == 1 and levels and position_of(group, levels) is None:
            raise unknown_name(f"a group of {names[0]!r}", group, levels)
        found[":".join(names)] = group_label(group)
    return found


def check_free_terms(design: Design, options: ModelOptions) -> None:
    """A misspelt name would leave the term's sign kept."""
    for name in options.free_terms:
        known = dict.fromkeys([*design.term_names(design.predictors), *design.predictors.names])
        if name not in known:
            raise unknown_name("a term of the model", name, known)


def unbounded_attributes(design: Design, options: ModelOptions) -> list[str]:
    """A warning, if an `eps` for each attribute leaves some out."""
    named = [each.attribute for each in options.bounds if isinstance(each, CoDBound) and each.attribute is not None]
    if not named or any(each.compares for each in options.bounds):
        return []
    covered = {name for attribute in named for name in design.term_names(terms_of(design, attribute))}
    if free := [name for name in design.term_names(design.sensitive) if name not in covered]:
        return [f"eps does not name {listing(free)}, so that is not bounded. To say so, give it a limit of 1."]
    return []


def on_share(decision: Decision | None, unbounded: Decision | None, rows: int, bounded: bool) -> list[str]:
    """Warnings about the share that is selected."""
    if decision is None or unbounded is None or decision.selected is None or unbounded.selected is None:
        return []
    if decision.select is not None and abs(decision.selected - decision.select) > max(TIES, 1 / rows):
        return [
            f"So many rows have the same score that {decision.selected:.1%} are selected, and not "
            f"{decision.select:.1%}. A predictor with more values would break the ties."
        ]
    if decision.select is None and bounded and abs(decision.selected - unbounded.selected) > DRIFT:
        moved = (
            f"The bounds are met in part by favouring {decision.selected:.1%} of the rows at this threshold, where the "
            f"fit without them favours {unbounded.selected:.1%}. "
        )
        return [Message(moved, advice("To hold the share fixed, use {}.", select=round(unbounded.selected, 2)))]
    return []


def check_threshold(unbounded: Decision | None, options: ModelOptions) -> None:
    if unbounded and unbounded.threshold is not None and unbounded.selected in (0, 1) and options.decides:
        raise InputError(
            f"Without bounds, {'everybody' if unbounded.selected else 'nobody'} is on the favourable side of the "
            f"threshold {unbounded.threshold:g}, so there are no rates to compare. Choose another, or use select=."
        )


def unreliable(effective: float, noun: str) -> list[str]:
    """A warning, if the smallest group is worth too few rows or clusters for confidence=."""
    if effective >= MIN_EFFECTIVE:
        return []
    return [
        "The confidence is not to be relied on: some sensitive group or direction rests on the equivalent of only "
        f"{effective:.0f} {noun}, too few to resample. Merge rare groups, trim extreme weights, or get more rows."
    ]


def records(
    parts: Sequence[Inequalities],
    asked: Sequence[Array],
    held: Sequence[Array],
    values: Sequence[Array],
    prices: Sequence[Array],
    unbounded: Sequence[Array],
    expected: Sequence[Array | None] | None,
) -> tuple[BoundStatus, ...]:
    """Each argument has an entry for each part, as in `BoundedEstimate`.

    A price that is NaN binds, by an amount that is not known.
    """
    found = []
    for at, part in enumerate(parts):
        if not part.bound.listed:
            continue
        tightest = np.max if part.bound.lower else np.min
        forecast = expected[at] if expected else None
        rows = zip(part.shown(values[at]), part.shown(unbounded[at]), strict=True)
        for (comparison, value, places), (_, plain, _) in rows:
            on_new_rows = None
            if forecast is not None and comparison.group != comparison.reference:
                worst = places[np.argmax(values[at][places] == value)]
                on_new_rows = tuple(forecast[:, worst].tolist())
            record = BoundStatus(
                measure=part.bound.measure, position=at, limit=float(asked[at][0]),
                training_limit=float(tightest(held[at][places])), value=value, unbounded=plain, expected=on_new_rows,
                binding=not (prices[at][places] <= 0).all(), multiplier=float(prices[at][places].sum()),
                **comparison._asdict(),
            )  # fmt: skip
            found.append(record)
    return tuple(found)


def shortfalls(
    parts: Sequence[Inequalities], asked: Sequence[Array], expected: Sequence[Array | None] | None
) -> list[str]:
    """A warning for each bound that the fit could not tighten enough to expect it to hold on new rows."""
    notes = []
    for part, limits, forecast in zip(parts, asked, expected or (), strict=False):
        if forecast is None:
            continue
        worst = part.worst(forecast[0])
        if (limits[0] - worst if part.bound.lower else worst - limits[0]) > SHORTFALL:
            notes.append(
                f"The {part.bound.title.lower()} meets its limit of {limits[0]:g} on these rows, but expect about "
                f"{worst:.2f} on new ones: no model was found that allows for more. Get more rows, or add predictors."
            )
    return notes


def unmet(
    parts: Sequence[Inequalities], limits: Sequence[Array], best: Sequence[Array] | None, unbounded: Sequence[Array]
) -> str:
    """The bounds that no useful model meets, and the `best` values that one was found to have."""
    named, reached = [], []
    for at, part in enumerate(parts):
        title = part.bound.title
        if not part.bound.listed:
            continue
        named.append(part.bound.at(part.worst(limits[at])).statement)
        if not part.held_out:
            continue
        values = (best or unbounded)[at]
        each = part.comparisons[int(np.argmax(values == part.worst(values)))]
        whose = "" if each.group is None else f" ({each.attribute}: {each.group} against {each.reference})"
        reached.append(f"{title} {part.worst(values):.3g}{whose}, from {part.worst(unbounded[at]):.3g} without bounds")
    problem = f"No model was found that predicts anything and meets all of these: {'; '.join(named)}."
    if best is None:
        problem += " Even with every limit loosened it is constant: check any signs, or add predictors."
    else:
        problem += f" The best that was reached: {'; '.join(reached)}. Loosen a limit, or add predictors."
    if kept := [part.bound.name for part in parts if isinstance(part.bound, Sign) and part.bound.by_default]:
        lifted = advice("To let them change, pass {}.", signs="free")
        return Message(f"{problem} The signs of {listing(kept, 12)} were kept as in the plain fit. ", lifted)
    return problem


# A model that gains less than this share of what the fit without bounds does is as good as constant.
USEFUL = 1e-3
