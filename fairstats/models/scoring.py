"""A study's fits judged on other rows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fairstats.audit.tallies import Sums, add_sums
from fairstats.core.irls import unit_deviance
from fairstats.core.moments import Moments
from fairstats.design.maps import LinearMap
from fairstats.design.rows import Reader
from fairstats.design.sources import Chunk, Source
from fairstats.errors import InputError
from fairstats.models.likelihood import check_response
from fairstats.models.study import Study, constant_attributes


@dataclass(frozen=True, eq=False)
class Score:
    """`table` has a row for each of a map's outputs. Rows with an unseen level are `skipped`.

    The CoD cannot cover a sensitive attribute that is `constant` on these rows, and is NaN if all are.
    """

    table: pd.DataFrame
    count: int
    skipped: int
    constant: list[str]


def score(study: Study, linear: LinearMap, source: Source) -> Score:
    design, family, mixing = study.rows.design, study.settings.family, study.basis.sensitive
    roles = study.rows.reader.roles
    reader = Reader(
        design,
        replace(roles, cluster=None, weights=roles.weights if roles.weights in source.names else None),
        strict=False,
    )
    n_linear, s, outputs = len(design.sensitive.names), design.sensitive.width, len(linear.level)
    mixing = mixing[:, ~study.basis.standardised[: mixing.shape[1]]]

    def columns(chunk: Chunk) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
        """The linear S columns, the S features that the bound covers, the predictions, their deviances, and y."""
        for block in reader.blocks(chunk):
            values, y = block.values, block.values[:, -1:]
            check_response(family, design.outcome.name, y)
            predictions = (values[:, s * linear.blind : -1] - linear.centre) @ linear.coefficients + linear.level
            losses = unit_deviance(family, y, predictions + (0 if block.offset is None else block.offset[:, None]))
            yield (
                np.hstack([values[:, :n_linear], values[:, :s] @ mixing, predictions, np.minimum(losses, 1e140), y]),
                block.weights,
            )

    def summarise(chunk: Chunk) -> Sums:
        moments = Moments.of(columns(chunk))
        return {"usable": len(reader.usable(chunk))} | ({} if moments is None else {"moments": moments})

    found = source.reduce(summarise, add_sums) or {}
    if "moments" not in found:
        raise InputError(
            "No held-out row can be scored: each has a missing value or a level that training did not see."
        )
    moments, first = found["moments"], n_linear + mixing.shape[1]
    predicted = first + np.arange(outputs)
    cods = moments.cod(np.arange(first), predicted, -1 if study.settings.odds else None)
    correlations = moments.correlation(np.arange(n_linear), predicted)
    # Rows of one group show nothing about fairness. A CoD of 0 would say that they show it to be perfect.
    constant = constant_attributes(design, moments.sd)
    table = study.frame(
        np.where(moments.sd[:n_linear].any(), cods, np.nan),
        moments.mean[predicted + outputs],
        np.where(moments.sd[:n_linear, None] > 0, correlations, np.nan),
    )
    return Score(table, moments.count, found["usable"] - moments.count, constant)
