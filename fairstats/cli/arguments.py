"""From flags to the functions' arguments."""

from __future__ import annotations

import argparse
import re
from typing import Any

import pandas as pd

from fairstats.cli import bounds
from fairstats.cli.reading import index_columns, read_table, unnamed_columns
from fairstats.core.kernels import Kernel
from fairstats.data.probabilities import Probabilities
from fairstats.errors import InputError, listing, warn
from fairstats.families.tweedie import Tweedie
from fairstats.formula.syntax.parsing import has_dot, sensitive_text


def pick(flags: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(flags, name) for name in names}


def given(flags: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Those that were passed. The others keep the function's own defaults."""
    return {name: value for name in names if (value := getattr(flags, name, None)) is not None}


def sensitive_of(flags: argparse.Namespace, table: pd.DataFrame) -> Any:
    """Each --sensitive is a column's name as it stands, or a formula's right side."""
    columns: dict[str, dict[str, str]] = {}
    for (name, group), column in (bounds.mapping(flags, "probabilities") or {}).items():
        columns.setdefault(name, {})[group] = column
    if columns:
        texts = [
            [text] if text in table else [part.strip() for part in text.split("+")] for text in flags.sensitive or ()
        ]
        return [*(name for names in texts for name in names), *map(Probabilities, columns, columns.values())]
    return " + ".join(sensitive_text(text, table.columns) for text in flags.sensitive or ()) or None


def family_of(flags: argparse.Namespace) -> Any:
    if flags.power is not None and flags.family != Tweedie.kind:
        raise InputError("--power is a setting of --family tweedie, so it needs that.")
    return flags.family if flags.power is None else Tweedie(flags.power)


def kernel_of(flags: argparse.Namespace) -> Kernel | None:
    settings = given(flags, "kernel_on", "gamma", "n_components")
    if flags.kernel is None:
        for name in settings:
            raise InputError(f"--{name.replace('_', '-')} is a setting of --kernel, so it needs that.")
        return None
    return Kernel(
        flags.kernel, seed=flags.seed, **{name.removeprefix("kernel_"): value for name, value in settings.items()}
    )


def intersections_of(flags: argparse.Namespace) -> dict[str, Any]:
    named, none = getattr(flags, "intersection", None), getattr(flags, "no_intersections", False)
    if named and none:
        raise InputError("Pass --intersection or --no-intersections, but not both.")
    return {"intersections": [tuple(text.split(":")) for text in named] if named else False} if named or none else {}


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
        **given(flags, "min_share", "ratio_limit", "level", "by", "controls"),
        **intersections_of(flags),
    }


def training_table(flags: argparse.Namespace) -> pd.DataFrame:
    """Without a stored index or a column that has no name, which a dot must not take for a predictor."""
    table = read_table(flags)
    typed = " ".join(
        str(value)
        for name, value in vars(flags).items()
        if name not in ("file", "save", "report", "output", "json", "title", "second")
    )
    unused = [name for name in index_columns(table) if not re.search(rf"(?<!\w){re.escape(name)}(?!\w)", typed)]
    if index := [name for name in unused if name in table]:
        table = table.drop(columns=index)
        if flags.formula is None or has_dot(flags.formula):
            warn(f"{listing(index)} is taken for a stored index, and left out. To use it, name it in the formula.")
    if unnamed := unnamed_columns(table):
        warn(f"Columns without a name are left out: {listing(unnamed)}.")
    return table.drop(columns=unnamed)
