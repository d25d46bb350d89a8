"""Between a caller's bounds and a fit's: the decision and the references that were meant, and what is said of them."""

from collections.abc import Sequence

import numpy as np

from fairstats.bounds.base import Inequalities
from fairstats.bounds.cod import CoDBound, terms_of
from fairstats.bounds.contrasts.groups import attribute_names
from fairstats.bounds.decisions import Decision
from fairstats.bounds.signs import Sign
from fairstats.core.arrays import Array
from fairstats.data.columns import Label
from fairstats.data.labels import group_label, position_of
from fairstats.errors import InputError, Message, advice, listing, unknown_name
from fairstats.formula.design import Design
from fairstats.groups.favourable import direction_needed, high_is_good
from fairstats.model.auditing.rows import response_labels
from fairstats.model.cautions import Caution, ShareMoved, Shortfall, TiedScores
from fairstats.model.options import ModelOptions

# Shares of the rows: ties may move the share selected by the first, and bounds by the second, without a warning.
TIES = 0.01
DRIFT = 0.02
# Resampling says little about a group that is worth fewer rows or clusters than this.
MIN_EFFECTIVE = 15
# A bound on decisions that is expected to miss its limit by more than this on new rows is warned of.
SHORTFALL = 0.015
# A model that gains less than this share of what the fit without bounds does is as good as constant.
USEFUL = 1e-3


def decision_for(design: Design, options: ModelOptions) -> Decision | None:
    """Before any model has fixed its cutoff."""
    if not options.has_decision:
        return None
    family = options.family
    labels = response_labels(design, family)
    if options.favourable is None:
        raise direction_needed(f"A fit that decides by {design.outcome.name}", labels)
    high = high_is_good(options.favourable, design.outcome.name, labels)
    if options.threshold is None:
        return Decision(high, options.select, None)
    cutoff = family.link.of(options.threshold)
    if cutoff is None:
        raise InputError(
            f"The threshold is on the predicted {family.predicts}, which cannot pass {options.threshold:g}."
        )
    return Decision(high, None, options.threshold, cutoff)


def references(design: Design, options: ModelOptions) -> dict[str, Label]:
    """The groups that the caller named, under the names that an audit gives the attributes."""
    named = {}
    for text, group in options.reference.items():
        attributes = attribute_names(design, text)
        if text in design.probable:
            levels = design.probable[text].labels
        else:
            levels = design.factors[design.attributes[attributes[0]]].levels or ()
        if len(attributes) == 1 and levels and position_of(group, levels) is None:
            raise unknown_name(f"a group of {attributes[0]!r}", group, levels)
        named[":".join(attributes)] = group_label(group)
    return named


def check_free_terms(design: Design, options: ModelOptions) -> None:
    """A misspelt name would leave the term's sign kept."""
    known = dict.fromkeys([*design.term_names(design.predictors), *design.predictors.names])
    for name in options.free_terms:
        if name not in known:
            raise unknown_name("a term of the model", name, known)


def check_threshold(unbounded: Decision | None, options: ModelOptions) -> None:
    """`unbounded` is the decision of the fit without bounds."""
    if unbounded and unbounded.threshold is not None and unbounded.selected in (0, 1) and options.bounds_decision:
        raise InputError(
            f"Without bounds, {'everybody' if unbounded.selected else 'nobody'} is on the favourable side of the "
            f"threshold {unbounded.threshold:g}, so there are no rates to compare. Choose another, or use select=."
        )


def unbounded_attributes(design: Design, options: ModelOptions) -> list[str]:
    """A warning, if an `eps` for each attribute leaves some out."""
    named = [bound.attribute for bound in options.bounds if isinstance(bound, CoDBound) and bound.attribute is not None]
    if not named or any(bound.compares for bound in options.bounds):
        return []
    covered = {name for attribute in named for name in design.term_names(terms_of(design, attribute))}
    if free := [name for name in design.term_names(design.sensitive) if name not in covered]:
        return [f"eps does not name {listing(free)}, so that is not bounded. To say so, give it a limit of 1."]
    return []


def unreliable(effective: float, noun: str) -> list[str]:
    """A warning, if the smallest group is worth too few rows or clusters for confidence=."""
    if effective >= MIN_EFFECTIVE:
        return []
    return [
        "The confidence is not to be relied on: some sensitive group or direction rests on the equivalent of only "
        f"{effective:.0f} {noun}, too few to resample. Merge rare groups, trim extreme weights, or get more rows."
    ]


def on_share(decision: Decision | None, unbounded: Decision | None, rows: int, bounded: bool) -> list[Caution]:
    """Whether the share that is selected is not the one that the caller would expect."""
    if decision is None or unbounded is None or decision.selected is None or unbounded.selected is None:
        return []
    if decision.select is not None and abs(decision.selected - decision.select) > max(TIES, 1 / rows):
        return [TiedScores(decision.selected, decision.select)]
    if decision.select is None and bounded and abs(decision.selected - unbounded.selected) > DRIFT:
        return [ShareMoved(decision.selected, unbounded.selected)]
    return []


def shortfalls(
    parts: Sequence[Inequalities], limits: Sequence[Array], expected: Sequence[Array | None]
) -> list[Caution]:
    """The bounds that are expected to miss their limits on new rows."""
    cautions: list[Caution] = []
    for part, own_limits, forecast in zip(parts, limits, expected, strict=True):
        if forecast is None:
            continue
        limit = own_limits[0]
        worst = part.worst(forecast[0])
        if (limit - worst if part.bound.lower else worst - limit) > SHORTFALL:
            cautions.append(Shortfall(part.bound.title, limit, worst))
    return cautions


def unmet(
    parts: Sequence[Inequalities], limits: Sequence[Array], best: Sequence[Array] | None, unbounded: Sequence[Array]
) -> str:
    """The bounds that no useful model meets, and the `best` values that one was found to have."""
    statements = []
    reached = []
    for part, own_limits, values, without in zip(parts, limits, best or unbounded, unbounded, strict=True):
        if not part.bound.listed:
            continue
        statements.append(part.bound.at(part.worst(own_limits)).statement)
        if part.held_out:
            attribute, group, reference = part.comparisons[int(np.argmax(values == part.worst(values)))]
            whose = "" if group is None else f" ({attribute}: {group} against {reference})"
            figures = f"{part.worst(values):.3g}{whose}, from {part.worst(without):.3g} without bounds"
            reached.append(f"{part.bound.title} {figures}")

    problem = f"No model was found that predicts anything and meets all of these: {'; '.join(statements)}."
    if best is None:
        problem += " Even with every limit loosened it is constant: check any signs, or add predictors."
    else:
        problem += f" The best that was reached: {'; '.join(reached)}. Loosen a limit, or add predictors."
    if kept := [part.bound.name for part in parts if isinstance(part.bound, Sign) and part.bound.by_default]:
        remedy = advice("To let them change, pass {}.", signs="free")
        return Message(f"{problem} The signs of {listing(kept, 12)} were kept as in the plain fit. ", remedy)
    return problem
