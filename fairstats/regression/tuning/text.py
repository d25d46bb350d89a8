"""The sentences and tables that paths and cross-validations share."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence

import pandas as pd

from fairstats.errors import (
    listing,
    warn,
)
from fairstats.model.cautions import Caution
from fairstats.model.options import ModelOptions
from fairstats.regression.scoring import (
    Score,
)
from fairstats.render.blocks import Table, decimals_for


def list_limits(limits: Sequence[float]) -> str:
    return listing([float(f"{limit:.3g}") for limit in limits])


def notes_by_limit(cautions: Mapping[float, Sequence[Caution]], where: str, limit_name: str) -> list[str]:
    """Each kind of caution once, with the limits that it applies to. Its figures are those of the first."""
    first: dict[Hashable, Caution] = {}
    limits: dict[Hashable, list[float]] = {}
    for limit, at_limit in cautions.items():
        for caution in at_limit:
            first.setdefault(caution.kind, caution)
            if limit not in limits.setdefault(caution.kind, []):
                limits[caution.kind].append(limit)
    return [
        f"{where}, at {limit_name} of {list_limits(limits[kind])}: {caution.text}" for kind, caution in first.items()
    ]


def warn_of_held_out_rows(scored: Score) -> None:
    """Of any that were skipped, and of attributes that do not vary among them."""
    if scored.skipped:
        warn(f"{scored.skipped:,} held-out rows have a level that training did not see, and are left out.")
    if scored.constant:
        warn(f"{listing(scored.constant)} has only one value in the held-out rows, so no CoD there covers it.")


def bound_facts(options: ModelOptions) -> list[tuple[str, str]]:
    """Which bound a table varies, and which it holds fixed."""
    facts = []
    if not options.has_lone_eps:
        facts.append(("Varied", options.leading.title))
    if fixed := options.bounds[1:]:
        facts.append(("Fixed", "; ".join(bound.statement for bound in fixed)))
    return facts


def table_by_limit(caption: str, table: pd.DataFrame) -> Table:
    """A table by its first column, the limit, without the many columns of correlations."""
    limit_name = table.columns[0]
    correlations = [name for name in table if "corr[" in name]
    shown = table.drop(columns=correlations).set_index(limit_name)
    shown.index = pd.Index([f"{limit:.4g}" for limit in shown.index], name=limit_name)
    decimals = {name: 4 for name in shown if "cod" in name or name == "rsquared"}
    if "cost" in shown:
        decimals |= dict.fromkeys(["cost", "cost_se"], min(decimals_for(shown["cost"].abs().max()) + 1, 8))
    return Table(caption, shown, decimals)
