"""The file's table as each use needs it: to fit a model, to apply one, or to be copied to an output."""

import re
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import pandas as pd

from fairstats.adjust.results import AdjustmentResults
from fairstats.cli.reading.table import read_table, unnamed_columns
from fairstats.errors import InputError, listing, warn
from fairstats.formula.syntax.parsing import has_dot

# A word in one of these is no mention of a column. `second` is a file, or else a copy of the formula.
_NOT_ABOUT_COLUMNS = ("file", "save", "report", "output", "people", "json", "title", "second")


def training_table(flags: Namespace) -> pd.DataFrame:
    """Without a stored index or a column that has no name, which a dot must not take for a predictor."""
    table = read_table(flags)
    index = [name for name in _index_columns(table) if name in table and not _is_mentioned(name, flags)]
    if index:
        table = table.drop(columns=index)
        if flags.formula is None or has_dot(flags.formula):
            warn(f"{listing(index)} is taken for a stored index, and left out. To use it, name it in the formula.")
    unnamed = unnamed_columns(table)
    if unnamed:
        warn(f"Columns without a name are left out: {listing(unnamed)}.")
    return table.drop(columns=unnamed)


def _index_columns(table: pd.DataFrame) -> list[str]:
    """The columns that hold a pandas index: Parquet says which, and Stata files get one called index."""
    names = list(table.attrs.get("index", []))
    for name in ("index", "level_0"):
        if name in table and table[name].dtype.kind in "iu" and table[name].is_unique and len(table) > 10:
            names.append(name)
    return names


def _is_mentioned(column: str, flags: Namespace) -> bool:
    """Whether the formula or a flag has the column's name as a word."""
    typed = " ".join(str(value) for name, value in vars(flags).items() if name not in _NOT_ABOUT_COLUMNS)
    return re.search(rf"(?<!\w){re.escape(column)}(?!\w)", typed) is not None


def table_for_models(flags: Namespace, models: Sequence[Any]) -> pd.DataFrame:
    """With the columns that were text for these models as text.

    Labels such as "02" are read as numbers if none in the file has a letter.
    """
    table = read_table(flags)
    misread = []
    for model in models:
        for name in _text_columns(model):
            read_as_numbers = name in table and table[name].dtype.kind in "biuf"
            if read_as_numbers and name not in misread:
                misread.append(name)
    if misread:
        as_written = read_table(flags, verbatim=True)[misread]
        table[misread] = as_written.where(table[misread].notna())
    return table


def _text_columns(model: Any) -> list[str]:
    if isinstance(model, AdjustmentResults):
        wrapped = [] if model._our_model is None else _text_columns(model._our_model)
        return [*model._fit.score_map.text_columns, *wrapped]
    return [name for name, variable in model._fit.predictor.design.variables.items() if variable.kind == "text"]


def input_with(results: pd.DataFrame, flags: Namespace) -> pd.DataFrame:
    """The file's rows as they were written, with the `results` in new columns."""
    original = read_table(flags, verbatim=True)
    if taken := [name for name in results if name in original]:
        raise InputError(
            f"{flags.file} already has a column {listing(taken)}, which the output would repeat. Rename it."
        )
    joined = original.join(results)
    return joined.rename(columns=dict.fromkeys(unnamed_columns(original), ""))
