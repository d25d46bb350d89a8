"""What a prediction or an outcome means: which values are favourable, and where the line is."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from fairstats.audit.options import AuditOptions
from fairstats.audit.reading.grouping import Attribute, labelled
from fairstats.audit.statistics.distribution import Distribution
from fairstats.core.arrays import Array
from fairstats.data.columns import Key, Label, fold, label_of
from fairstats.data.labels import look_alike
from fairstats.data.sources import Chunk
from fairstats.data.variables import ColumnSummary, measurements_note
from fairstats.errors import InputError, advice, listing, warn
from fairstats.groups.cutoffs import Cutoff
from fairstats.groups.favourable import direction_needed, high_is_good, is_several

# The table of cutoffs: the share of all rows that each would favour.
CUTOFF_SHARES = (0.9, 0.75, 0.5, 0.25, 0.1)
# These answer a question, and one column's may be "hired?" where another's is "defaulted?".
BARE_ANSWERS = {"yes", "no", "y", "n", "true", "false", "t", "f", "0", "1"}


@dataclass(frozen=True, eq=False)
class OutcomeCoding:
    """A column as numbers. Labels count 1 for those `chosen`, which are positions in `labels`, and 0 otherwise.

    Attributes
    ----------
    kind : "decisions", or what the numbers are, such as "scores" or "probabilities"
    cutoff : which values are favourable. It is None if nobody said which end is good, and there is then no decision
    rule : completes the sentence "the value is favourable when it ..."
    centre, unit : a typical value and a typical size, taken off and divided out before squares are summed
    at_median : whether the cutoff is the default one
    cutoffs : one for each of `CUTOFF_SHARES`
    tenths : the cuts between tenths of all rows
    pair : for decisions given as numbers, the two
    grid : on a streamed source with many values, the only ones kept for ranking
    """

    name: Key
    kind: str
    cutoff: Cutoff | None
    rule: str
    _: KW_ONLY
    centre: float = 0.0
    unit: float = 1.0
    labels: Attribute | None = None
    chosen: tuple[int, ...] = ()
    at_median: bool = False
    cutoffs: tuple[Cutoff, ...] = ()
    tenths: tuple[float, ...] = ()
    grid: Array | None = None
    pair: tuple[float, float] | None = None

    @property
    def decides(self) -> bool:
        return self.cutoff is not None

    @property
    def high(self) -> bool:
        """False only if low values are the favourable ones."""
        return self.cutoff is None or self.cutoff.high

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

    def favours(self, values: Array) -> Array:
        assert self.cutoff is not None
        return self.cutoff.favours(values)

    def snapped(self, values: Array) -> Array:
        """Moved to the grid in the direction that keeps each value on its side of every cutoff."""
        if self.grid is None:
            return values
        if self.high:
            return self.grid[np.minimum(np.searchsorted(self.grid, values), len(self.grid) - 1)]
        return self.grid[np.maximum(np.searchsorted(self.grid, values, side="right") - 1, 0)]


def _by_label(summary: ColumnSummary, favourable: Any, argument: str) -> OutcomeCoding:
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
    rule = f"is {' or '.join(map(repr, named))}"
    scale = OutcomeCoding(name, "decisions", Cutoff(0.5, high=True), rule, labels=attribute, chosen=chosen)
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


def _labels_of(pair: tuple[float, float]) -> tuple[Label, ...]:
    return tuple(map(label_of, pair))


def prediction_scale(
    name: Key, found: ColumnSummary | Distribution, options: AuditOptions, modelled: str | None
) -> OutcomeCoding:
    """`modelled` says what a model's predictions are. They are not decisions even if they happen to take two values."""
    if isinstance(found, Distribution) and (modelled or _two_values(found) is None):
        return _scores(name, found, options, modelled)
    if options.select is not None:
        raise InputError(f"{name!r} holds decisions already, ", advice("so there is no share to {}.", select=""))
    if isinstance(found, Distribution):
        return _two_numbers(name, found, options)
    if options.threshold is not None:
        raise InputError(
            f"{name!r} holds labels, so a threshold has no meaning. ", advice("Use {} instead.", favourable="")
        )
    return _by_label(found, options.favourable, "favourable")


def _two_numbers(name: Key, found: Distribution, options: AuditOptions) -> OutcomeCoding:
    """Decisions that are given as two numbers, or as True and False."""
    pair = _two_values(found)
    assert pair is not None
    if options.favourable is None:
        raise direction_needed(f"{name!r} holds decisions, so its audit", _labels_of(pair))
    high = high_is_good(options.favourable, repr(name), _labels_of(pair))
    threshold = sum(pair) / 2 if options.threshold is None else _as_stored(found, options.threshold)
    if not pair[0] < threshold < pair[1]:
        raise InputError(
            f"{name!r} holds only {pair[0]:g} and {pair[1]:g}, and the threshold {threshold:g} is not between them."
        )
    median = float(found.quantile([0.5])[0])
    cutoff = Cutoff(threshold, high)
    return OutcomeCoding(name, "decisions", cutoff, f"is {pair[high]:g}", centre=median, unit=found.unit, pair=pair)


def _scores(name: Key, found: Distribution, options: AuditOptions, modelled: str | None) -> OutcomeCoding:
    kind = modelled or ("probabilities" if found.values[0] >= 0 and found.values[-1] <= 1 else "scores")
    median = float(found.quantile([0.5])[0])
    tenths = tuple(np.unique(found.quantile(np.arange(1, 10) / 10)).tolist())
    grid = None if found.exact else found.values
    scale = OutcomeCoding(name, kind, None, "", centre=median, unit=found.unit, tenths=tenths, grid=grid)
    if options.favourable is None:
        if options.threshold is not None or options.select is not None:
            raise direction_needed("A threshold" if options.select is None else "Selecting a share")
        return scale
    high = high_is_good(options.favourable, repr(name))
    cutoff, origin = _cutoff(found, options, high, median)
    ranked = found.ranked
    cutoffs = tuple(ranked.splitting_ties(share, high) for share in CUTOFF_SHARES)
    if grid is not None:
        grid = np.unique(np.concatenate([grid, *(each.edges for each in (cutoff, *cutoffs))]))
    rule = f"is {'above' if high else 'below'} {cutoff.value:.6g}{origin}"
    if cutoff.tie_share:
        rule += f", and for {100 * cutoff.tie_share:.3g}% of those who tie there"
    at_median = options.threshold is None and options.select is None
    return replace(scale, cutoff=cutoff, rule=rule, at_median=at_median, cutoffs=cutoffs, grid=grid)


def _cutoff(found: Distribution, options: AuditOptions, high: bool, median: float) -> tuple[Cutoff, str]:
    """With a few words on where it came from."""
    if options.threshold is not None:
        return Cutoff(_as_stored(found, options.threshold), high), ""
    if options.select is not None:
        cutoff = found.ranked.splitting_ties(options.select, high)
        selected = found.weights @ cutoff.favours(found.values) / found.total
        return cutoff, f" (the best {selected:.1%})"
    halving = found.ranked.splitting_ties(0.5, high)
    return halving if halving.tie_share else Cutoff(median, high), " (the median)"


def _as_stored(found: Distribution, threshold: float) -> float:
    return float(found.as_stored(np.array([threshold], dtype=float))[0])


def outcome_scale(
    name: Key, found: ColumnSummary | Distribution, prediction: OutcomeCoding, options: AuditOptions, modelled: bool
) -> OutcomeCoding:
    """A model's own response is favourable in the way that its prediction is. Of any other, the caller must say."""
    favourable = options.favourable_outcome
    if not prediction.decides and (favourable is not None or isinstance(found, ColumnSummary)):
        raise direction_needed(f"Setting {prediction.name!r} against a good or a bad {name!r}")
    if isinstance(found, ColumnSummary):
        if favourable is None and _says_what_happened(prediction):
            favourable = options.favourable
        return _by_label(found, favourable, "favourable_outcome")
    coded_alike = prediction.pair is not None and np.isin(found.values, prediction.pair).all()
    pair = prediction.pair if coded_alike else _two_values(found)
    if pair is None:
        if prediction.kind == "decisions" or favourable is not None:
            raise InputError(f"The outcome {name!r} must have two values to be compared with decisions, but has more.")
        return OutcomeCoding(name, "scores", None, "", unit=found.unit)
    if favourable is not None:
        high = high_is_good(favourable, repr(name), _labels_of(pair), "favourable_outcome")
    elif modelled or not prediction.decides:
        high = prediction.high
    else:
        raise direction_needed(
            f"The outcome {name!r} has two values, so the audit", _labels_of(pair), "favourable_outcome"
        )
    return OutcomeCoding(
        name, "decisions", Cutoff(sum(pair) / 2, high), f"is {pair[high]:g}" * prediction.decides, pair=pair
    )


def _says_what_happened(prediction: OutcomeCoding) -> bool:
    """Whether its favourable labels, such as "hired", would be the favourable ones in any column."""
    if prediction.labels is None:
        return False
    favourable = [prediction.labels.labels[position] for position in prediction.chosen]
    return BARE_ANSWERS.isdisjoint(str(fold(label)).lower() for label in favourable)
