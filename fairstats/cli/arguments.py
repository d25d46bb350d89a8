"""From flags to the functions' arguments."""

from __future__ import annotations

import argparse
import re
from typing import Any

import pandas as pd

from fairstats.cli import bounds
from fairstats.cli.reading import index_columns, read_table, unnamed_columns
from fairstats.errors import listing, warn
from fairstats.formula.parsing import has_dot, sensitive_text


def pick(flags: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(flags, name) for name in names}


def sensitive_of(flags: argparse.Namespace, table: pd.DataFrame) -> str:
    """Each --sensitive is a column's name as it stands, or a formula's right side."""
    return " + ".join(sensitive_text(text, table.columns) for text in flags.sensitive)


def typed_labels(texts: list[str] | None, column: pd.Series | None) -> Any:
    """Values typed as text, in the type of the column that they are values of. One stands alone."""
    values = [] if column is None else column.dropna().unique()[:1000].tolist()
    spelt = {
        text: value
        for value in values
        if not isinstance(value, str)
        for text in (str(value), str(value).removesuffix(".0"))
    }
    spelt = {text.casefold(): value for text, value in spelt.items()}
    found = [spelt.get(text.casefold(), text) for text in texts or ()]
    return found if len(found) > 1 else next(iter(found), None)


def audit_options(flags: argparse.Namespace, predicted: pd.Series | None) -> dict[str, Any]:
    favourable = typed_labels(flags.favourable, predicted)
    by_attribute = {flag: bounds.mapping(flags, flag) or {} for flag in ("reference", "bins") if flag in flags}
    return {
        "favourable": favourable,
        **by_attribute,
        **({"threshold": flags.threshold} if "threshold" in flags else {}),
    }


def training_table(flags: argparse.Namespace) -> pd.DataFrame:
    """Without a stored index or a column that has no name, which a dot must not take for a predictor."""
    table = read_table(flags)
    typed = " ".join(
        str(value) for name, value in vars(flags).items() if name not in ("file", "save", "report", "output")
    )
    unused = [name for name in index_columns(table) if not re.search(rf"(?<!\w){re.escape(name)}(?!\w)", typed)]
    if index := [name for name in unused if name in table]:
        table = table.drop(columns=index)
        if flags.formula is None or has_dot(flags.formula):
            warn(f"{listing(index)} is taken for a stored index, and left out. To use it, name it in the formula.")
    if unnamed := unnamed_columns(table):
        warn(f"Columns without a name are left out: {listing(unnamed)}.")
    return table.drop(columns=unnamed)
