"""What a prediction or an outcome means: which values are favourable, and where the line is."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from fairstats.audit.distribution import Distribution
from fairstats.audit.grouping import Attribute, labelled
from fairstats.audit.options import AuditOptions
from fairstats.core.arrays import Array
from fairstats.data.columns import Key, Label, fold, label_of
from fairstats.data.labels import look_alike, measurements_note
from fairstats.data.sources import Chunk
from fairstats.data.summaries import ColumnSummary
from fairstats.errors import InputError, advice, listing, warn

# The table of cutoffs: the share of all rows that each would favour.
CUTOFF_SHARES = (0.9, 0.75, 0.5, 0.25, 0.1)


@dataclass(frozen=True, eq=False)
class Scale:
    """A column as numbers. Labels count 1 for those `chosen`, which are positions in `labels`, and 0 otherwise.

    Attributes
    ----------
    kind : "decisions", or what the numbers are, such as "scores" or "probabilities"
    high : whether values above the threshold are the favourable ones, or values below it
    rule : completes the sentence "the value is favourable when it ..."
    centre, unit : a typical value and a typical size, taken off and divided out before squares are summed
    tenths : the cuts between tenths of all rows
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
    unit: float = 1.0
    labels: Attribute | None = None
    chosen: tuple[int, ...] = ()
    cutoffs: tuple[float, ...] = ()
    tenths: tuple[float, ...] = ()
    grid: Array | None = None
    pair: tuple[float, float] | None = None

    @property
    def others(self) -> list[Label]:
        """The labels that are not favourable."""
        return [label for at, label in enumerate(self.labels.labels if self.labels else ()) if at not in self.chosen]

    def numbers(self, chunk: Chunk) -> Array:
        """NaN where the value is missing."""
        if self.labels is None:
            column = chunk.columns[self.name]
            return np.where(column.missing(), np.nan, column.values.astype(float, copy=False))
        codes = self.labels.codes(chunk)
        return np.where(codes < 0, np.nan, np.isin(codes, self.chosen))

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


def is_several(favourable: Any) -> bool:
    return isinstance(favourable, list | tuple | set | frozenset | np.ndarray)


def _by_label(summary: ColumnSummary, favourable: Any, argument: str) -> Scale:
    """A list names exactly the favourable labels. One label alone is refused if another looks like it."""
    name, attribute = summary.name, labelled(summary)
    keys = [fold(label) if attribute.text else label for label in attribute.labels]
    given = list(favourable) if is_several(favourable) else [] if favourable is None else [favourable]
    wanted = [fold(label_of(each)) if attribute.text else label_of(each) for each in given]
    chosen = tuple(position for position, key in enumerate(keys) if key in wanted)
    if given and not chosen and len(keys) == 1:
        raise InputError(
            f"{name!r} is {attribute.labels[0]!r} in every row, and never {favourable!r}. "
            "If that is right, pass it as True and False values instead of labels."
        )
    if not chosen:
        if summary.kind == "category" and (note := measurements_note(name, attribute.labels)):
            raise InputError(f"{note}.")
        problem = f"None is {favourable!r}. Name the favourable one" if given else "Say which is favourable"
        raise InputError(
            f"{name!r} holds the labels {listing(attribute.labels)}. {problem}, ", advice("with {}.", **{argument: ""})
        )
    named = [attribute.labels[position] for position in chosen]
    scale = Scale(name, "decisions", True, 0.5, f"is {' or '.join(map(repr, named))}", labels=attribute, chosen=chosen)
    if absent := [each for each, key in zip(given, wanted, strict=True) if key not in keys]:
        warn(f"{name!r} is never {listing(absent)}. Its other labels, {listing(scale.others, 12)}, are unfavourable.")
    alike = [] if is_several(favourable) else [label for label in scale.others if look_alike(label, named[0])]
    if near := [label for label in alike if str(label).strip().casefold() != str(named[0]).strip().casefold()]:
        raise InputError(
            f"{name!r} also holds {listing(near)}, which looks like {named[0]!r} but would count as unfavourable. ",
            advice("Mend it, or give {} a list of all the favourable labels.", **{argument: ""}),
        )
    if alike:  # a category's owner chose to keep its cases apart
        warn(
            f"{name!r} is a category, so only {named[0]!r} counts as favourable, and not {listing(alike)}. "
            "To count them together, make the column text."
        )
    return scale


def _two_values(values: Distribution) -> tuple[float, float] | None:
    if len(values.values) > 2:
        return None
    if set(values.values.tolist()) <= {0.0, 1.0}:
        return 0.0, 1.0
    return (float(values.values[0]), float(values.values[1])) if len(values.values) == 2 else None


def _is_high(name: Key, favourable: Any, pair: tuple[float, float] | None, argument: str) -> bool:
    if favourable is None or (isinstance(favourable, str) and favourable in ("high", "low")):
        return favourable != "low"
    if pair is None or is_several(favourable) or favourable not in pair:
        values = "" if pair is None else f", {pair[0]:g} or {pair[1]:g}"
        raise InputError(f'{name!r} holds numbers, so {argument} must be "high", "low"{values}, not {favourable!r}.')
    return bool(favourable == pair[1])


def _selecting(found: Distribution, share: float, high: bool) -> tuple[float, float]:
    """The threshold that comes nearest to favouring this share without splitting a tie, and the share that it does."""
    if len(found.values) == 1:
        return float(found.values[0]), 0.0
    below = np.cumsum(found.weights)[:-1] / found.total
    favoured = 1 - below if high else below
    at = int(np.abs(favoured - share).argmin())
    return float(found.values[at : at + 2].mean()), float(favoured[at])


def prediction_scale(
    name: Key, found: ColumnSummary | Distribution, options: AuditOptions, modelled: str | None
) -> Scale:
    """`modelled` says what a model's predictions are. They are not decisions even if they happen to take two values."""
    if options.select is not None and (isinstance(found, ColumnSummary) or (not modelled and _two_values(found))):
        raise InputError(f"{name!r} holds decisions already, ", advice("so there is no share to {}.", select=""))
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
    if options.select is not None:
        threshold, selected = _selecting(found, options.select, high)
        origin = f" (the best {selected:.1%})"
        if abs(selected - options.select) > max(0.01, found.squares.sum() / found.total**2):
            warn(f"So many rows have the same {name} that {selected:.1%} are selected, and not {options.select:.1%}.")
    rule = f"is {'above' if high else 'below'} {threshold:.6g}{origin}"
    if pair is not None and not modelled:
        if not pair[0] < threshold < pair[1]:
            raise InputError(
                f"{name!r} holds only {pair[0]:g} and {pair[1]:g}, and the threshold {threshold:g} is not between them."
            )
        return Scale(
            name, "decisions", high, threshold, f"is {pair[high]:g}", centre=median, unit=found.unit, pair=pair
        )
    kind = modelled or ("probabilities" if found.values[0] >= 0 and found.values[-1] <= 1 else "scores")
    grid = None if found.exact else np.unique(np.r_[found.values, threshold, cutoffs])
    tenths = tuple(np.unique(found.quantile(np.arange(1, 10) / 10)).tolist())
    return Scale(
        name,
        kind,
        high,
        threshold,
        rule,
        centre=median,
        unit=found.unit,
        cutoffs=tuple(cutoffs),
        tenths=tenths,
        grid=grid,
    )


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
        return Scale(name, "scores", prediction.high, np.nan, "", unit=found.unit)
    if favourable is None and prediction.kind == "decisions" and not shared:
        raise InputError(
            f"The outcome {name!r} is not coded as the prediction is. ",
            advice(f"Pass {{}} or {pair[0]:g}.", favourable_outcome=label_of(pair[1])),
        )
    high = prediction.high if favourable is None else _is_high(name, favourable, pair, "favourable_outcome")
    return Scale(name, "decisions", high, sum(pair) / 2, f"is {pair[high]:g}")
