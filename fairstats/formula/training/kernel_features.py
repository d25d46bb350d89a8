"""Giving a design its kernel features."""

from collections.abc import Iterator
from dataclasses import replace

from fairstats.core.arrays import Array, check_side
from fairstats.core.kernels import FEATURES_PER_COLUMN, Features, Kernel
from fairstats.core.sampling import Sample
from fairstats.data.sources import merge_all
from fairstats.errors import InputError, advice
from fairstats.formula.design import Terms
from fairstats.formula.model_data import Block, TrainingData


def with_kernel(data: TrainingData, kernel: Kernel) -> TrainingData:
    """The predictors become features. With on="both" the sensitive columns gain features and are kept too."""
    design = data.design
    s, x = design.sensitive.width, design.predictors.width
    if not x:
        raise InputError("A kernel needs at least one predictor.")
    if data.keeps_unknown and kernel.on == "both":
        raise InputError(
            advice('With {}, the attributes can have no features. Use Kernel(on="predictors").', missing="keep")
        )
    most = data.counts.used if kernel.kind == "nystroem" else None
    n_predictor = kernel.n_components or FEATURES_PER_COLUMN * x
    n_sensitive = FEATURES_PER_COLUMN * s if kernel.on == "both" else 0
    check_side(max(s + x, s + n_sensitive + min(n_predictor, most or n_predictor)), "The kernel (see n_components)")
    moments = data.moments()

    def landmarks(columns: slice, count: int) -> Array:
        def draw(blocks: Iterator[Block]) -> Sample | None:
            samples = (Sample.of(block.values[:, columns], count, kernel.seed) for block in blocks)
            return merge_all(Sample.__add__, samples)

        return data.reduce(draw).rows

    def mapped(terms: Terms, columns: slice, count: int, gamma: float | None, keep: bool) -> Terms:
        anchors = landmarks(columns, count) if kernel.kind == "nystroem" else None
        features = Features.draw(moments.mean[columns], moments.sd[columns], gamma, count, kernel.seed + keep, anchors)
        return Terms(terms.subterms, features, keep)

    predictors = mapped(design.predictors, slice(s, s + x), n_predictor, kernel.gamma, False)
    sensitive = mapped(design.sensitive, slice(0, s), n_sensitive, None, True) if n_sensitive else design.sensitive
    design = replace(design, sensitive=sensitive, predictors=predictors)
    whole = replace(data.whole_design, predictors=predictors) if data.keeps_unknown else design
    return replace(data, design=design, whole_design=whole)
