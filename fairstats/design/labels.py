"""Text labels: merging their spellings, and noticing text that is not labels at all."""

from __future__ import annotations

import re
from collections.abc import Mapping

from fairstats.design.columns import Label, fold
from fairstats.errors import InputError, listing

MAX_LEVELS = 1_000

_PLAIN_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_LOOKS_NUMERIC = re.compile(r"[\s$€£¥(+−-]*[.,]?\d[\d.,\s'’_]*([eE][+-]?\d+)?[\s%)$€£¥]*")
_LOOKS_DATED = re.compile(r"\s*(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d)([ T].*)?")


def merge_spellings(name: str, counts: Mapping[Label, int]) -> tuple[dict[Label, Label], str | None]:
    """Map each folded label to its commonest spelling. Also a note, if any label had several."""
    spellings: dict[Label, list[Label]] = {}
    for label in sorted(counts, key=lambda label: (-counts[label], str(label))):
        spellings.setdefault(fold(label), []).append(label)
    canonical: dict[Label, Label] = {key: str(found[0]).strip() for key, found in spellings.items()}
    merged = [" = ".join(map(repr, found[:6])) for found in spellings.values() if len(found) > 1]
    if not merged:
        return canonical, None
    shown = "; ".join(merged[:5]) + (f"; and {len(merged) - 5:,} more" if len(merged) > 5 else "")
    return canonical, (
        f"Labels of {name!r} that differ only by case or outer spaces were merged: {shown}. "
        "To keep them apart, make the column a category."
    )


def check_not_numbers(name: str, counts: Mapping[Label, int]) -> None:
    """Refuse text that is mostly numbers or dates, which would become hundreds of dummies."""
    total = sum(counts.values())

    def mostly(pattern: re.Pattern[str]) -> bool:
        hits = [count for label, count in counts.items() if pattern.fullmatch(str(label))]
        return 2 * sum(hits) > total or (len(hits) > 10 and 2 * len(hits) > len(counts))

    if mostly(_LOOKS_DATED):
        raise date_error(name)
    if not mostly(_LOOKS_NUMERIC):
        return
    offending = [label for label in counts if not _PLAIN_NUMBER.fullmatch(str(label).strip())]
    offending.sort(key=lambda label: bool(_LOOKS_NUMERIC.fullmatch(str(label))))  # a stray word before "5,1"
    if {str(label).strip() for label in counts} - {"0", "1"}:  # those two give one fit whichever they are taken for
        found = (
            f"these values are not plain numbers: {listing(offending)}"
            if offending
            else f"such as {listing(counts, 3)}"
        )
        raise InputError(
            f"{name!r} is text that mostly holds numbers; {found}. Mend it and convert it with pd.to_numeric, "
            "or wrap it in C() if the values are labels."
        )


def check_level_count(name: str, count: int) -> None:
    if count > MAX_LEVELS:
        raise InputError(
            f"{name!r} is text with over {MAX_LEVELS:,} different values, so it looks like an identifier. "
            "Leave it out, or wrap it in C() to fit a level for each."
        )


def date_error(name: str) -> InputError:
    return InputError(
        f"{name!r} holds dates or times. Use elapsed time instead, such as a number of days since a fixed date, "
        "or wrap it in C() for a level for each."
    )
