"""Fonts for labels in scripts that matplotlib's own font lacks."""

from __future__ import annotations

import unicodedata
from functools import cache
from typing import Any

from fairstats.errors import warn

DEFAULT = "DejaVu Sans"
EAST_ASIAN = ("CJK", "HIRAGANA", "KATAKANA", "HANGUL", "IDEOGRAPHIC", "FULLWIDTH", "HALFWIDTH", "BOPOMOFO")


@cache
def _characters(family: str) -> frozenset[int]:
    from matplotlib import font_manager

    try:
        return frozenset(
            font_manager.get_font(font_manager.findfont(font_manager.FontProperties(family=[family]))).get_charmap()
        )
    except (OSError, RuntimeError):  # a font of bitmaps, or one that has been removed
        return frozenset()


@cache
def _family_with(code: int) -> str | None:
    from matplotlib import font_manager

    # A "last resort" font has a box for every character.
    families = {
        font.name for font in font_manager.fontManager.ttflist if "lastresort" not in font.name.lower().replace(" ", "")
    }
    return next(
        (name for name in sorted(families, key=lambda name: ("Sans" not in name, name)) if code in _characters(name)),
        None,
    )


def _noto(character: str) -> str:
    script = unicodedata.name(character, "").partition(" ")[0].partition("-")[0]
    if script in EAST_ASIAN:
        return "Noto Sans CJK"
    return f"Noto Sans {script.title()}" if unicodedata.category(character)[0] in "LM" else "Noto Emoji"


def set_fonts(figure: Any) -> None:
    """Give each text in a figure installed fonts that have its characters, or say which to install."""
    from matplotlib.text import Text

    for axes in figure.axes:  # tick labels get their text when they are asked for
        axes.get_xticklabels(), axes.get_yticklabels()
    lacking: dict[str, str] = {}
    for text in (each for each in figure.findobj(Text) if not each.get_text().isascii()):
        shown = (each for each in text.get_text() if unicodedata.category(each)[0] != "C")
        found = {each: _family_with(ord(each)) for each in shown if ord(each) not in _characters(DEFAULT)}
        if any(found.values()):
            text.set_fontfamily([DEFAULT, *dict.fromkeys(filter(None, found.values()))])
        lacking |= {_noto(each): text.get_text() for each, family in found.items() if family is None}
    for font, label in lacking.items():
        warn(
            f"No installed font can draw the label {label!r}, so the picture shows boxes. Install the font {font}, and "
            "delete the fontlist file in matplotlib.get_cachedir(). Tables are not affected."
        )
