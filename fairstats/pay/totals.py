"""Rows of a spreadsheet that are sums of other rows, and no employees.

One person's pay may equal a few neighbours' by chance, above all where salaries are round. So a match counts only
together with evidence that chance does not give.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from fairstats.core.arrays import Array
from fairstats.data.sources import Chunk
from fairstats.errors import InputError, listing

# A sum may be off by this share, since a sheet adds up its amounts before it rounds them.
ROUNDING = 1e-4
# A sum of fewer rows than this proves nothing by itself.
MANY_ROWS = 5

_SAYS_TOTAL = re.compile(r"(?i)^\W*(grand )?(sub)?total\b|\b(sub)?totals?\W*$")


def check_no_totals(name: str, amounts: Array, chunk: Chunk, attributes: Sequence[str]) -> None:
    """Refuse a payroll with totals or subtotals of these `amounts`, which have NaN where they are missing."""
    is_nobody = _labelled_as_total(chunk)
    for attribute in attributes:
        is_nobody |= chunk.columns[attribute].missing()
    is_total = np.zeros(len(amounts), dtype=bool)
    while True:  # a total of subtotals shows once those are gone
        rows = np.flatnonzero(~is_total & (np.nan_to_num(amounts) != 0))
        found = _totals(amounts[rows], is_nobody[rows])
        if not found.any():
            break
        is_total[rows[found]] = True

    if is_total.any():
        sums = [int(amount) if amount.is_integer() else round(amount, 2) for amount in amounts[is_total].tolist()]
        where = "1 row" if len(sums) == 1 else f"{len(sums):,} rows"
        raise InputError(
            f"In {where}, {name} is the sum of other rows: {listing(sums)}, at index "
            f"{listing(chunk.index[is_total].tolist())}. A total would count as an employee, so remove every total "
            "and subtotal."
        )


def _labelled_as_total(chunk: Chunk) -> Array:
    labelled = np.zeros(len(chunk), dtype=bool)
    for column in chunk.columns.values():
        if column.kind in ("text", "category"):
            codes = [code for code, label in enumerate(column.labels) if _SAYS_TOTAL.search(str(label))]
            labelled |= np.isin(column.values, codes)
    return labelled


def _totals(amounts: Array, is_nobody: Array) -> Array:
    """Which rows are sums. `is_nobody` marks those that lack a group, or are labelled as a total."""
    if len(amounts) <= MANY_ROWS:
        return np.zeros(len(amounts), dtype=bool)
    below_their_rows = _subtotals(amounts, is_nobody)
    above_their_rows = _subtotals(amounts[::-1], is_nobody[::-1])[::-1]
    subtotals = max(below_their_rows, above_their_rows, key=np.count_nonzero)
    return subtotals | _grand_total(amounts)


def _grand_total(amounts: Array) -> Array:
    """Wherever sorting has put it. Beside subtotals, the other rows come to twice as much."""
    others = amounts.sum() - amounts
    is_total = np.isclose(others, amounts, rtol=ROUNDING, atol=0)
    if len(amounts) > 2 * MANY_ROWS:
        is_total |= np.isclose(others / 2, amounts, rtol=ROUNDING, atol=0)
    return is_total


def _subtotals(amounts: Array, is_nobody: Array) -> Array:
    """The sums of the rows just before them, if they cover most of the sheet or one is above everybody's pay."""
    lengths = _rows_summed(amounts)
    suspects = lengths >= np.where(is_nobody, 2, MANY_ROWS)
    covers_most = lengths[suspects].sum() >= max(MANY_ROWS, np.count_nonzero(~suspects) / 2)
    if covers_most:
        return suspects | (is_nobody & (lengths == 1))
    if is_nobody.all():
        return np.zeros(len(amounts), dtype=bool)
    return is_nobody & (lengths >= MANY_ROWS) & (amounts > amounts[~is_nobody].max())


def _rows_summed(amounts: Array) -> Array:
    """For each row, how many of those just before it add up to its amount, or 0 if no number of them does."""
    before = np.cumsum(amounts) - amounts
    wanted = before - amounts
    tolerance = ROUNDING * np.abs(amounts)
    order = np.argsort(before, kind="stable")  # negative pay makes the running sum fall
    nearest = np.searchsorted(before[order], wanted - tolerance)
    starts = order[np.minimum(nearest, len(amounts) - 1)]
    lengths = np.arange(len(amounts)) - starts
    return np.where((np.abs(before[starts] - wanted) <= tolerance) & (amounts > 0), np.maximum(lengths, 0), 0)
