"""Giving a design its kernel features."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from fairstats.core.arrays import Array, check_side
from fairstats.core.kernels import FEATURES_PER_COLUMN, Features, Kernel
from fairstats.core.sampling import Sample
from fairstats.design.rows import Block, Rows
from fairstats.design.sources import merge_all
from fairstats.design.spec import Side
from fairstats.errors import InputError


def with_kernel(rows: Rows, kernel: Kernel | None) -> Rows:
    """The predictors become features. With on="both" the sensitive columns gain features and are kept too."""
    if kernel is None:
        return rows
    design = rows.design
    s, x = design.sensitive.width, design.predictors.width
    if not x:
        raise InputError("A kernel needs at least one predictor.")
    most = rows.census.used if kernel.kind == "nystroem" else None
    n_predictor, n_sensitive = (
        kernel.n_components or FEATURES_PER_COLUMN * x,
        FEATURES_PER_COLUMN * s * (kernel.on == "both"),
    )
    check_side(max(s + x, s + n_sensitive + min(n_predictor, most or n_predictor)), "The kernel (see n_components)")
    moments = rows.moments()

    def landmarks(columns: slice, count: int) -> Array:
        def draw(blocks: Iterator[Block]) -> Sample | None:
            return merge_all(
                Sample.__add__, (Sample.of(block.values[:, columns], count, kernel.seed) for block in blocks)
            )

        return rows.reduce(draw).rows

    def mapped(side: Side, columns: slice, count: int, gamma: float | None, keep: bool) -> Side:
        anchors = landmarks(columns, count) if kernel.kind == "nystroem" else None
        features = Features.draw(moments.mean[columns], moments.sd[columns], gamma, count, kernel.seed + keep, anchors)
        return Side(side.pieces, features, keep)

    predictors = mapped(design.predictors, slice(s, s + x), n_predictor, kernel.gamma, False)
    sensitive = mapped(design.sensitive, slice(0, s), n_sensitive, None, True) if n_sensitive else design.sensitive
    return rows.with_design(replace(design, sensitive=sensitive, predictors=predictors))
