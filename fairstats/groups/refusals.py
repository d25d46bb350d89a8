"""Labels that record a refusal to answer, or that no answer was had. Those people are in no group."""

import re
from collections.abc import Iterable

from fairstats.data.columns import Label, fold

_ANSWER = r"(say|answer|state|disclose|respond|specify|provide|share|report|(self )?identify)"
_WORDINGS = re.compile(
    "|".join(
        [
            rf"(i )?(declined?|declines|refused?|refuses)( to {_ANSWER}.*)?",
            rf"(i )?(would |d )?(prefer(s|red)?|choose|chose|chooses|rather) (not|to not)( to)? {_ANSWER}.*",
            rf"(i )?((do|does|did) not|don t|doesn t|didn t) ((wish|want) to )?{_ANSWER}( my .*)?",
            r"((information|race|ethnicity|sex|gender|age) )?not "
            r"(known|stated|disclosed|specified|provided|reported|recorded|given|answered|declared|available"
            r"|applicable|collected|(self )?identified)( by .*)?",
            r"un(known|disclosed|specified|stated|reported|declared|recorded|answered|available)"
            r"( (race|ethnicity|sex|gender))?",
            r"no (answer|response|reply|data|information)",
            r"(don t|do not) know",
            r"missing|withheld|refusal|opt(ed)? out|n a",
        ]
    )
)


def is_refusal(label: Label) -> bool:
    """Whether it is one of the usual wordings, or joins several, as "Unknown/Declined" does."""
    if not isinstance(label, str):
        return False
    text = str(fold(label))
    return _is_wording(text) or all(_is_wording(part) for part in re.split(r"/|,| or ", text))


def _is_wording(text: str) -> bool:
    """Whether its words, without their punctuation, are one of the usual wordings."""
    words = " ".join(re.findall(r"\w+", text.replace("_", " ")))
    return _WORDINGS.fullmatch(words) is not None


def split_refusals(labels: Iterable[Label]) -> tuple[tuple[Label, ...], tuple[Label, ...]]:
    """The labels that are groups, and then the refusals."""
    labels = tuple(labels)
    refusals = tuple(filter(is_refusal, labels))
    groups = tuple(label for label in labels if label not in refusals)
    return groups, refusals


def refusals_note(attribute: str, refusals: Iterable[Label]) -> str:
    quoted = " or ".join(map(repr, refusals))
    return f"People whose {attribute} is {quoted} count as unknown, and not as a group."
