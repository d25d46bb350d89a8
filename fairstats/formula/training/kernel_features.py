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
    n_sensitive = design.sensitive.width
    n_predictors = design.predictors.width
    if not n_predictors:
        raise InputError("A kernel needs at least one predictor.")
    if data.keeps_unknown and kernel.on == "both":
        raise InputError(
            advice('With {}, the attributes can have no features. Use Kernel(on="predictors").', missing="keep")
        )
    predictor_features = kernel.n_components or FEATURES_PER_COLUMN * n_predictors
    sensitive_features = FEATURES_PER_COLUMN * n_sensitive if kernel.on == "both" else 0
    # Nystroem's method has a feature for each landmark, so no more of them than rows.
    most_features = min(predictor_features, data.counts.used) if kernel.kind == "nystroem" else predictor_features
    check_side(n_sensitive + max(n_predictors, sensitive_features + most_features), "The kernel (see n_components)")
    moments = data.moments()

    def draw_features(columns: slice, count: int, gamma: float | None, seed: int) -> Features:
        landmarks = _landmarks(data, columns, count, kernel.seed) if kernel.kind == "nystroem" else None
        return Features.draw(moments.mean[columns], moments.sd[columns], gamma, count, seed, landmarks)

    predictor_columns = slice(n_sensitive, n_sensitive + n_predictors)
    features = draw_features(predictor_columns, predictor_features, kernel.gamma, kernel.seed)
    predictors = Terms(design.predictors.subterms, features, keep=False)
    sensitive = design.sensitive
    if sensitive_features:
        features = draw_features(slice(0, n_sensitive), sensitive_features, None, kernel.seed + 1)
        sensitive = Terms(sensitive.subterms, features, keep=True)
    design = replace(design, sensitive=sensitive, predictors=predictors)
    whole_design = replace(data.whole_design, predictors=predictors) if data.keeps_unknown else design
    return replace(data, design=design, whole_design=whole_design)


def _landmarks(data: TrainingData, columns: slice, count: int, seed: int) -> Array:
    """A sample of `count` rows of these columns. That takes a pass."""

    def draw(blocks: Iterator[Block]) -> Sample | None:
        samples = (Sample.of(block.values[:, columns], count, seed) for block in blocks)
        return merge_all(Sample.__add__, samples)

    return data.reduce(draw).rows
