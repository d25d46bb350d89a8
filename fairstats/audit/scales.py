"""What a prediction or an outcome means: which values are favourable, and where the line is."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from fairstats.audit.distribution import Distribution
from fairstats.audit.grouping import Attribute, labelled
from fairstats.audit.options import AuditOptions
from fairstats.core.arrays import Array
from fairstats.data.columns import Key, fold, label_of
from fairstats.data.sources import Chunk
from fairstats.data.summaries import ColumnSummary
from fairstats.errors import InputError, advice, listing, warn

# The table of cutoffs: the share of all rows that each would favour.
CUTOFF_SHARES = (0.9, 0.75, 0.5, 0.25, 0.1)


@dataclass(frozen=True, eq=False)
class Scale:
    """A column as numbers. Labels count 1 for `chosen`, a position in `labels`, and 0 otherwise.

    Attributes
    ----------
    kind : "scores", "probabilities" or "decisions"
    high : whether values above the threshold are the favourable ones, or values below it
    rule : completes the sentence "the value is favourable when it ..."
    centre : a typical value, taken off before squares are summed
    pair : for decisions given as numbers, the two
    grid : on a streamed source with many values, the only ones kept for ranking
    """

    name: Key
    kind: str
    high: bool
    threshold: float
    rule: str
    _: KW_ONLY
    centre: float = 0.0
    labels: Attribute | None = None
    chosen: int = 0
    cutoffs: tuple[float, ...] = ()
    grid: Array | None = None
    pair: tuple[float, float] | None = None

    def numbers(self, chunk: Chunk) -> Array:
        """NaN where the value is missing."""
        if self.labels is None:
            column = chunk.columns[self.name]
            return np.where(column.missing(), np.nan, column.values.astype(float, copy=False))
        codes = self.labels.codes(chunk)
        return np.where(codes < 0, np.nan, codes == self.chosen)

    def favours(self, values: Array, threshold: float | None = None) -> Array:
        line = self.threshold if threshold is None else threshold
        return values > line if self.high else values < line

    def snapped(self, values: Array) -> Array:
        """Moved to the grid in the direction that keeps each value on its side of every cutoff."""
        if self.grid is None:
            return values
        if self.high:
            return self.grid[np.minimum(np.searchsorted(self.grid, values), len(self.grid) - 1)]
        return self.grid[np.maximum(np.searchsorted(self.grid, values, side="right") - 1, 0)]


def _by_label(summary: ColumnSummary, favourable: Any, argument: str) -> Scale:
    attribute = labelled(summary)
    keys = [fold(label) if attribute.text else label for label in attribute.labels]
    wanted = fold(label_of(favourable)) if attribute.text else label_of(favourable)
    if favourable is not None and wanted not in keys and len(keys) == 1:
        raise InputError(
            f"{summary.name!r} is {attribute.labels[0]!r} in every row, and never {favourable!r}. "
            "If that is right, pass it as True and False values instead of labels."
        )
    if favourable is None or wanted not in keys:
        problem = f"None is {favourable!r}. Name the favourable one"
        problem = "Say which is favourable" if favourable is None else problem
        raise InputError(
            f"{summary.name!r} holds the labels {listing(attribute.labels)}. {problem}, ",
            advice("with {}.", **{argument: ""}),
        )
    chosen = keys.index(wanted)
    if twins := [key for key in keys if key != wanted and fold(key) == fold(wanted)]:
        warn(
            f"{summary.name!r} is a category, so only {wanted!r} counts as favourable, and not {listing(twins)}. "
            "To count them together, make the column text."
        )
    rule = f"is {attribute.labels[chosen]!r}"
    return Scale(summary.name, "decisions", True, 0.5, rule, labels=attribute, chosen=chosen)


def _two_values(values: Distribution) -> tuple[float, float] | None:
    if len(values.values) > 2:
        return None
    if set(values.values.tolist()) <= {0.0, 1.0}:
        return 0.0, 1.0
    return (float(values.values[0]), float(values.values[1])) if len(values.values) == 2 else None


def _is_high(name: Key, favourable: Any, pair: tuple[float, float] | None, argument: str) -> bool:
    if favourable is None or (isinstance(favourable, str) and favourable in ("high", "low")):
        return favourable != "low"
    if pair is None or favourable not in pair:
        values = "" if pair is None else f", {pair[0]:g} or {pair[1]:g}"
        raise InputError(f'{name!r} holds numbers, so {argument} must be "high", "low"{values}, not {favourable!r}.')
    return bool(favourable == pair[1])


def prediction_scale(name: Key, found: ColumnSummary | Distribution, options: AuditOptions, modelled: bool) -> Scale:
    """`modelled` predictions are scores even if they happen to take two values."""
    if isinstance(found, ColumnSummary):
        if options.threshold is not None:
            raise InputError(
                f"{name!r} holds labels, so a threshold has no meaning. ", advice("Use {} instead.", favourable="")
            )
        return _by_label(found, options.favourable, "favourable")
    pair = _two_values(found)
    high = _is_high(name, options.favourable, None if modelled else pair, "favourable")
    median, *cutoffs = found.quantile([0.5, *(1 - share if high else share for share in CUTOFF_SHARES)]).tolist()
    threshold, origin = (median, " (the median)") if pair is None else (sum(pair) / 2, "")
    if options.threshold is not None:
        threshold, origin = found.as_stored(np.array([options.threshold], dtype=float)).item(), ""
    rule = f"is {'above' if high else 'below'} {threshold:.6g}{origin}"
    if pair is not None and not modelled:
        if not pair[0] < threshold < pair[1]:
            raise InputError(
                f"{name!r} holds only {pair[0]:g} and {pair[1]:g}, and the threshold {threshold:g} is not between them."
            )
        return Scale(name, "decisions", high, threshold, f"is {pair[high]:g}", centre=median, pair=pair)
    kind = "probabilities" if found.values[0] >= 0 and found.values[-1] <= 1 else "scores"
    grid = None if found.exact else np.unique(np.r_[found.values, threshold, cutoffs])
    return Scale(name, kind, high, threshold, rule, centre=median, cutoffs=tuple(cutoffs), grid=grid)


def outcome_scale(name: Key, found: ColumnSummary | Distribution, prediction: Scale, options: AuditOptions) -> Scale:
    """Unless told otherwise, an outcome is favourable in the way that the prediction is."""
    favourable = options.favourable_outcome
    if isinstance(found, ColumnSummary):
        inherited = options.favourable if favourable is None and prediction.labels is not None else favourable
        return _by_label(found, inherited, "favourable_outcome")
    shared = prediction.pair is not None and np.isin(found.values, prediction.pair).all()
    pair = prediction.pair if shared else _two_values(found)
    if pair is None:
        if prediction.kind == "decisions" or favourable is not None:
            raise InputError(f"The outcome {name!r} must have two values to be compared with decisions, but has more.")
        return Scale(name, "scores", prediction.high, np.nan, "")
    if favourable is None and prediction.kind == "decisions" and not shared:
        raise InputError(
            f"The outcome {name!r} is not coded as the prediction is. ",
            advice(f"Pass {{}} or {pair[0]:g}.", favourable_outcome=label_of(pair[1])),
        )
    high = prediction.high if favourable is None else _is_high(name, favourable, pair, "favourable_outcome")
    return Scale(name, "decisions", high, sum(pair) / 2, f"is {pair[high]:g}")
