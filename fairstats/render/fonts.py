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
    """The code points that a font can draw."""
    from matplotlib import font_manager

    try:
        path = font_manager.findfont(font_manager.FontProperties(family=[family]))
        return frozenset(font_manager.get_font(path).get_charmap())
    except (OSError, RuntimeError):  # a font of bitmaps, or one that has been removed
        return frozenset()


@cache
def _family_with(character: str) -> str | None:
    """An installed font that has the character, without serifs if there is one."""
    from matplotlib import font_manager

    families = {font.name for font in font_manager.fontManager.ttflist}
    for family in sorted(families, key=lambda name: ("Sans" not in name, name)):
        # A "last resort" font has a box for every character.
        is_last_resort = "lastresort" in family.lower().replace(" ", "")
        if not is_last_resort and ord(character) in _characters(family):
            return family
    return None


def _font_to_install(character: str) -> str:
    """The Noto font for a character's script, which is the first word of its Unicode name."""
    script = unicodedata.name(character, "").partition(" ")[0].partition("-")[0]
    if script in EAST_ASIAN:
        return "Noto Sans CJK"
    is_letter_or_mark = unicodedata.category(character)[0] in "LM"
    return f"Noto Sans {script.title()}" if is_letter_or_mark else "Noto Emoji"


def _needs_another_font(character: str) -> bool:
    is_invisible = unicodedata.category(character)[0] == "C"
    return not is_invisible and ord(character) not in _characters(DEFAULT)


def set_fonts(figure: Any) -> None:
    """Give each text in a figure installed fonts that have its characters, or say which to install."""
    from matplotlib.text import Text

    for axes in figure.axes:  # tick labels get their text when they are asked for
        axes.get_xticklabels()
        axes.get_yticklabels()

    label_by_lacking_font = {}
    for text in figure.findobj(Text):
        label = text.get_text()
        if label.isascii():
            continue
        fallbacks = []
        for character in filter(_needs_another_font, label):
            family = _family_with(character)
            if family is None:
                label_by_lacking_font[_font_to_install(character)] = label
            elif family not in fallbacks:
                fallbacks.append(family)
        if fallbacks:
            text.set_fontfamily([DEFAULT, *fallbacks])

    for font, label in label_by_lacking_font.items():
        warn(
            f"No installed font can draw the label {label!r}, so the picture shows boxes. Install the font {font}, and "
            "delete the fontlist file in matplotlib.get_cachedir(). Tables are not affected."
        )
