"""From the text after a flag to its value. Each function is a `type` for argparse."""

import json
import re
from argparse import ArgumentTypeError
from typing import Any


def pair(text: str) -> tuple[str, str]:
    """ATTRIBUTE=VALUE. The attribute may be an expression such as I(age >= 62)."""
    match = re.fullmatch(r"(\w*\(.*?\)|[^=]*)=(.*)", text, re.DOTALL)
    if match is None:
        raise ArgumentTypeError(f"{text!r} is not of the form ATTRIBUTE=VALUE")
    return match[1], match[2]


def cuts(text: str) -> tuple[str, list[float] | dict[str, float]]:
    """An attribute, and where its bins end: age=40,60 or, with labels, age=young:40,older:inf."""
    attribute, listed = pair(text)
    try:
        if ":" not in listed:
            return attribute, [float(end) for end in listed.split(",")]
        ends = {}
        for labelled_end in listed.split(","):
            label, _, end = labelled_end.rpartition(":")
            ends[label] = float(end)
        return attribute, ends
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not of the form age=40,60 or age=young:40,older:inf") from None


def probability_column(text: str) -> tuple[tuple[str, str], str]:
    """ATTRIBUTE:GROUP=COLUMN."""
    match = re.fullmatch(r"([^:]+):(.+)=([^=]+)", text)
    if match is None:
        raise ArgumentTypeError(f"{text!r} is not of the form race:Black=p_black")
    attribute, group, column = match.groups()
    return (attribute, group), column


def setting(text: str) -> tuple[str, Any]:
    """NAME=VALUE, where the value is JSON or else plain text."""
    name, value = pair(text)
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value


def limit(text: str) -> tuple[str | None, float]:
    """ATTRIBUTE=NUMBER, or a number alone, whose attribute is None."""
    attribute, _, value = text.rpartition("=")
    try:
        return attribute or None, float(value)
    except ValueError:
        raise ArgumentTypeError(f"invalid float value: {text!r}. Give a number, or ATTRIBUTE=NUMBER") from None


def sign(text: str) -> tuple[str | None, str]:
    """TERM=SIGN, or the word free alone, whose term is None."""
    if text == "free":
        return None, text
    term, _, direction = text.rpartition("=")
    if not term:
        raise ArgumentTypeError(f"{text!r} is not of the form TERM=+ or TERM=-, and is not the word free")
    return term, direction


def count_or_share(text: str) -> float:
    """An int if it is written as one, and otherwise a float."""
    try:
        return int(text) if text.strip().lstrip("+-").isdecimal() else float(text)
    except ValueError:
        raise ArgumentTypeError(f"invalid int value: {text!r}") from None


def number_or_text(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text
