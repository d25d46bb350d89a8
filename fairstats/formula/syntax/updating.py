"""A formula that is written in terms of an older one, as R's update() takes it."""

import re

from fairstats.errors import InputError
from fairstats.formula.syntax.parsing import sides

# Quoted text, which is passed over, or a dot that stands alone.
_DOT = re.compile(r"""`[^`]*`|'[^']*'|"[^"]*"|(?P<dot>(?<![\w.`)\]])\.(?![\w.]))""")
# A bar with no closing bracket after it, unless that was opened after it too.
_BAR = re.compile(r"\|(?=(?:[^()]|\((?:[^()]|\([^()]*\))*\))*$)")


def updated_formula(old: str, new: object) -> str:
    """Each dot in the `new` one is that side of the `old`. Absorbed factors stay, unless the new one has a bar."""
    if not isinstance(new, str):
        raise InputError(f'formula must be text, such as ". ~ . + age", not {new!r}.')
    old_left, old_right = sides(old)
    new_left, new_right = sides(f". {new}" if new.lstrip().startswith("~") else new)
    old_terms, *old_absorbed = _BAR.split(old_right, maxsplit=1)
    new_terms, *new_absorbed = _BAR.split(new_right, maxsplit=1)

    left = old_left if new_left.strip() == "." else _substituted(new_left, f"({old_left.strip()})")
    adds_or_removes = re.match(r"\s*\.\s*([-+]|$)", new_terms)
    if adds_or_removes:
        terms = new_terms.replace(".", old_terms.strip(), 1)
    else:
        terms = _substituted(new_terms, f"({old_terms.strip()})")
    absorbed = [_substituted(part, "".join(old_absorbed).strip()) for part in new_absorbed] or old_absorbed
    return f"{left.strip()} ~ {' | '.join(part.strip() for part in (terms, *absorbed))}"


def _substituted(text: str, old: str) -> str:
    return _DOT.sub(lambda match: old if match["dot"] else match.group(), text)
