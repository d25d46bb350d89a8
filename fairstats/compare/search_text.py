"""A search's verdict in words."""

import numpy as np

from fairstats.compare import text
from fairstats.compare.outcomes import RATE
from fairstats.compare.tables import ComparisonTables
from fairstats.compare.verdicts import Judgement, Requirement
from fairstats.errors import advice, listing
from fairstats.render.blocks import in_words

# Past so many times the rows that there are, the number needed is mostly chance.
MOST_GROWTH = 100
RULE = (
    "A candidate is adopted if it is significantly fairer, and the far end of the interval for each loss lies within "
    "its tolerance. It must also predict better than chance, and leave no group both significantly worse off and below "
    "the flag's limit. Other models than these may do better."
)
SHORT_NAMES = {"impact_ratio": "not shown fairer", "auc": "AUC", RATE: "outcome if selected"}


def verdict(comparison: ComparisonTables, name: str, judgement: Judgement, tried: int) -> list[str]:
    """On the candidate that the search puts forward."""
    if judgement.verdict == "adopt":
        allowed = [_allowance(comparison, requirement) for requirement in judgement.requirements[1:]]
        return [
            f"Adopt {name!r}. Of {tried} tried, it is the fairest that is shown to be fairer than the incumbent, and "
            f"to lose no more than {in_words(allowed)}."
        ]
    if judgement.verdict == "unclear":
        doubts = " ".join(_doubt(comparison, requirement) for requirement in judgement.unmet)
        opening = f"It is unclear whether any of the {tried} models tried should be adopted. The nearest is {name!r}."
        return [f"{opening} {doubts} {_what_would_settle(judgement)}"]

    opening = f"None of the {tried} models tried should be adopted."
    if not judgement.predicts:
        return [f"{opening} None is shown to predict the outcome better than chance."]
    return [f"{opening} The nearest is {name!r}, but {in_words(_faults(comparison, judgement))}."]


def _amount(comparison: ComparisonTables, figure: str, loss: float) -> str:
    if figure == "auc":
        return f"{loss:.3g} of AUC"
    if comparison.binary:
        return f"{100 * loss:.2g} points in the {text.outcome_in_sentence(comparison)}"
    return f"{loss:.3g} in the {text.outcome_in_sentence(comparison)}"


def _allowance(comparison: ComparisonTables, requirement: Requirement) -> str:
    return _amount(comparison, requirement.figure, abs(requirement.least))


def _doubt(comparison: ComparisonTables, requirement: Requirement) -> str:
    if requirement.figure == "impact_ratio":
        return "It seems fairer, but that could be chance."
    allowance = _allowance(comparison, requirement)
    if np.isnan(requirement.gain):
        return (
            f"Some of those it swaps in or out have no outcome, so it may lose more than the tolerance of {allowance}."
        )
    if requirement.gain < requirement.least:
        return f"It seems to lose more than the tolerance of {allowance}, but that could be chance."
    return f"Its loss seems to be within the tolerance of {allowance}, but could be past it."


def _what_would_settle(judgement: Judgement) -> str:
    if any(np.isnan(requirement.gain) for requirement in judgement.unmet):
        return advice(
            "More rows of this kind would not settle that. Learn the outcomes of some of those people, or state their "
            "rate with {}.",
            assumed_rate="",
        )
    if judgement.rows_needed > MOST_GROWTH * judgement.rows:
        return f"It is so close a call that over {MOST_GROWTH} times as many rows would be needed to settle it."
    return f"About {judgement.rows_needed:,.0f} rows would settle it, against these {judgement.rows:,}."


def _faults(comparison: ComparisonTables, judgement: Judgement) -> list[str]:
    """Why it is ruled out."""
    faults = []
    for requirement in judgement.unmet:
        if not requirement.is_ruled_out:
            continue
        if requirement.figure == "impact_ratio":
            faults.append("it is not fairer")
        else:
            faults.append(f"it loses more than the tolerance of {_allowance(comparison, requirement)}")
    if judgement.harmed:
        limit = comparison.options.ratio_limit
        faults.append(f"it leaves {listing(judgement.harmed)} worse off, with a ratio below {limit:g}")
    return faults


def shortcomings(judgement: Judgement) -> str:
    """For a cell of the table of candidates."""
    return ", ".join(SHORT_NAMES.get(name, name) for name in judgement.failed)
