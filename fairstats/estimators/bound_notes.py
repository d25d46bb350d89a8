"""Between a caller's bounds and a fit's: the decision and the references that were meant, and what is said of them."""

from collections.abc import Sequence

import numpy as np

from fairstats.audit.model_data import assumed_direction, favourable_options
from fairstats.constraints.base import Achieved
from fairstats.constraints.decisions import Decision
from fairstats.constraints.groups import attribute_names
from fairstats.constraints.inequalities import Inequalities
from fairstats.constraints.shares import Share, terms_of
from fairstats.core.arrays import Array
from fairstats.data.cells import group_label, position_of
from fairstats.data.columns import Label
from fairstats.errors import InputError, Message, advice, listing, unknown_name
from fairstats.estimators.linear import RegressionOptions
from fairstats.formula.design import Design

# Shares of the rows: ties may move the share selected by the first, and bounds by the second, without a warning.
TIES, DRIFT = 0.01, 0.02
MIN_EFFECTIVE = 15


def decision_for(design: Design, options: RegressionOptions) -> Decision | None:
    if options.select is None and options.threshold is None:
        return None
    family = options.family
    favourable = favourable_options(design, family, {"favourable": options.favourable})["favourable"]
    if not isinstance(favourable, str | None) or favourable not in (None, "high", "low"):
        labels = ["high", "low", *(design.labels or family.outcomes or ())]
        raise InputError(f"favourable must be one of {listing(labels)}, not {favourable!r}.")
    cutoff = None if options.threshold is None else family.link.of(options.threshold)
    if options.threshold is not None and cutoff is None:
        raise InputError(
            f"The threshold is on the predicted {family.predicts}, which cannot pass {options.threshold:g}."
        )
    return Decision(favourable != "low", options.select, options.threshold, cutoff)


def references(design: Design, options: RegressionOptions) -> dict[str, Label]:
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


def assumptions(design: Design, options: RegressionOptions) -> list[str]:
    decided = options.select is not None or options.threshold is not None
    found = [decided and assumed_direction(design, options.family, {"favourable": options.favourable})]
    named = [each.attribute for each in options.bounds if isinstance(each, Share) and each.attribute is not None]
    if named and not any(each.compares for each in options.bounds):
        covered = {name for attribute in named for name in design.term_names(terms_of(design, attribute))}
        if free := [name for name in design.term_names(design.sensitive) if name not in covered]:
            found.append(f"eps does not name {listing(free)}, so that is not bounded. To say so, give it a limit of 1.")
    return [note for note in found if note]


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


def check_threshold(unbounded: Decision | None, options: RegressionOptions) -> None:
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


def records(parts: Sequence[Inequalities], *figures: Sequence[Array]) -> tuple[Achieved, ...]:
    """From each part's limits as asked for and as held, values, prices and values without bounds.

    A price that is NaN binds, by an amount that is not known.
    """
    found, (asked, held, values, every, unbounded) = [], figures
    for at, part in enumerate(parts):
        tightest, prices = np.max if part.bound.lower else np.min, every[at]
        for (each, value, places), (_, plain, _) in zip(part.shown(values[at]), part.shown(unbounded[at]), strict=True):
            record = Achieved(
                measure=part.bound.measure, position=at, limit=float(asked[at][0]),
                training_limit=float(tightest(held[at][places])), value=value, unbounded=plain,
                binding=not (prices[places] <= 0).all(), multiplier=float(prices[places].sum()), **each._asdict(),
            )  # fmt: skip
            found.append(record)
    return tuple(found)


def unmet(
    parts: Sequence[Inequalities], limits: Sequence[Array], best: Sequence[Array] | None, unbounded: Sequence[Array]
) -> str:
    """The bounds that no useful model meets, and the `best` values that one was found to have."""
    named, reached = [], []
    for at, part in enumerate(parts):
        title = part.bound.title
        named.append(part.bound.at(part.worst(limits[at])).statement)
        if not part.held_out:
            continue
        values = (best or unbounded)[at]
        each = part.comparisons[int(np.argmax(values == part.worst(values)))]
        whose = "" if each.group is None else f" ({each.attribute}: {each.group} against {each.reference})"
        reached.append(f"{title} {part.worst(values):.3g}{whose}, from {part.worst(unbounded[at]):.3g} without bounds")
    problem = f"No model was found that predicts anything and meets all of these: {'; '.join(named)}."
    if best is None:
        return f"{problem} Even with every limit loosened it is constant: check any signs, or add predictors."
    return f"{problem} The best that was reached: {'; '.join(reached)}. Loosen a limit, or add predictors."
