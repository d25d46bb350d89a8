"""What a prediction or an outcome means: which values are favourable, and where the line is."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from fairstats.audit.options import AuditOptions
from fairstats.audit.reading.grouping import Attribute, labelled
from fairstats.audit.statistics.distribution import Distribution
from fairstats.audit.statistics.shapes import PERCENTILES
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
    rule : completes the sentence "the value is favourable when it ...". It is only ever shown
    centre, unit : a typical value and a typical size, taken off and divided out before squares are summed
    at_median : whether the cutoff is the default one
    cutoffs : one for each of `CUTOFF_SHARES`
    tenths : the cuts between tenths of all rows
    percentiles : the 10th, 50th and 90th of all rows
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
    percentiles: tuple[float, ...] = ()
    grid: Array | None = None
    pair: tuple[float, float] | None = None

    @property
    def decides(self) -> bool:
        """Whether each value is either favourable or not."""
        return self.cutoff is not None

    @property
    def high(self) -> bool:
        """False only if low values are the favourable ones."""
        return self.cutoff is None or self.cutoff.high

    @property
    def favourable_labels(self) -> list[Label]:
        if self.labels is None:
            return []
        return [self.labels.labels[position] for position in self.chosen]

    @property
    def unfavourable_labels(self) -> list[Label]:
        if self.labels is None:
            return []
        return [label for position, label in enumerate(self.labels.labels) if position not in self.chosen]

    def numbers(self, chunk: Chunk) -> Array:
        """NaN where the value is missing."""
        if self.labels is None:
            column = chunk.columns[self.name]
            return np.where(column.missing(), np.nan, column.values.astype(float, copy=False))
        codes = self.labels.codes(chunk)
        return np.where(codes < 0, np.nan, np.isin(codes, self.chosen))

    def favours(self, values: Array) -> Array:
        """Whether each value is favourable. Where a tie is split, it is the share that is."""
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
    """Decisions that are given as labels. `argument` is the option by which the caller names the `favourable` ones.

    A list names exactly the favourable labels. One label alone is refused if another looks like it.
    """
    attribute = labelled(summary)
    given = _as_list(favourable)
    keys = [attribute.key(label) for label in attribute.labels]
    given_keys = [attribute.key(label_of(label)) for label in given]
    chosen = tuple(position for position, key in enumerate(keys) if key in given_keys)
    if not chosen:
        raise _no_favourable_label(summary, attribute.labels, favourable, bool(given), argument)

    rule = "is " + " or ".join(repr(attribute.labels[position]) for position in chosen)
    coding = OutcomeCoding(summary.name, "decisions", Cutoff(0.5, high=True), rule, labels=attribute, chosen=chosen)
    absent = [label for label, key in zip(given, given_keys, strict=True) if key not in keys]
    if absent:
        others = listing(coding.unfavourable_labels, 12)
        warn(f"{summary.name!r} is never {listing(absent)}. Its other labels, {others}, are unfavourable.")
    if not is_several(favourable):
        _check_look_alikes(coding, argument)
    return coding


def _as_list(labels: Any) -> list[Any]:
    """From None, one label or several."""
    if labels is None:
        return []
    return list(labels) if is_several(labels) else [labels]


def _no_favourable_label(
    summary: ColumnSummary, labels: tuple[Label, ...], favourable: Any, any_given: bool, argument: str
) -> InputError:
    name = summary.name
    if any_given and len(labels) == 1:
        return InputError(
            f"{name!r} is {labels[0]!r} in every row, and never {favourable!r}. "
            "If that is right, pass it as True and False values instead of labels."
        )
    if summary.kind == "category":
        note = measurements_note(name, labels)
        if note:
            return InputError(f"{note}.")
    problem = f"None is {favourable!r}. Name the favourable one" if any_given else "Say which is favourable"
    return InputError(f"{name!r} holds the labels {listing(labels)}. {problem}, ", advice("with {}.", **{argument: ""}))


def _check_look_alikes(coding: OutcomeCoding, argument: str) -> None:
    """Refuse a misspelling of the one favourable label, and warn of labels that differ from it only in case."""
    favourable = coding.favourable_labels[0]
    alike = [label for label in coding.unfavourable_labels if look_alike(label, favourable)]
    misspelt = [label for label in alike if str(label).strip().casefold() != str(favourable).strip().casefold()]
    if misspelt:
        raise InputError(
            f"{coding.name!r} also holds {listing(misspelt)}, which looks like {favourable!r} but would count as "
            "unfavourable. ",
            advice("Mend it, or give {} a list of all the favourable labels.", **{argument: ""}),
        )
    if alike:  # a category's owner chose to keep its cases apart
        warn(
            f"{coding.name!r} is a category, so only {favourable!r} counts as favourable, and not {listing(alike)}. "
            "To count them together, make the column text."
        )


def _two_values(marginal: Distribution) -> tuple[float, float] | None:
    """The two values of a binary column, or None. A column of nothing but 0, or nothing but 1, is binary too."""
    values = marginal.values
    if len(values) > 2:
        return None
    if set(values.tolist()) <= {0.0, 1.0}:
        return 0.0, 1.0
    if len(values) == 2:
        return float(values[0]), float(values[1])
    return None


def _labels_of(pair: tuple[float, float]) -> tuple[Label, ...]:
    return tuple(map(label_of, pair))


def prediction_coding(
    name: Key, marginal: ColumnSummary | Distribution, options: AuditOptions, modelled: str | None
) -> OutcomeCoding:
    """`modelled` says what a model's predictions are. They are not decisions even if they happen to take two values."""
    if isinstance(marginal, Distribution) and (modelled or _two_values(marginal) is None):
        return _scores(name, marginal, options, modelled)
    if options.select is not None:
        raise InputError(f"{name!r} holds decisions already, ", advice("so there is no share to {}.", select=""))
    if isinstance(marginal, Distribution):
        return _two_numbers(name, marginal, options)
    if options.threshold is not None:
        raise InputError(
            f"{name!r} holds labels, so a threshold has no meaning. ", advice("Use {} instead.", favourable="")
        )
    return _by_label(marginal, options.favourable, "favourable")


def _two_numbers(name: Key, marginal: Distribution, options: AuditOptions) -> OutcomeCoding:
    """Decisions that are given as two numbers, or as True and False."""
    pair = _two_values(marginal)
    assert pair is not None
    if options.favourable is None:
        raise direction_needed(f"{name!r} holds decisions, so its audit", _labels_of(pair))
    high = high_is_good(options.favourable, repr(name), _labels_of(pair))
    threshold = sum(pair) / 2 if options.threshold is None else _threshold(marginal, options, high)
    if not pair[0] < threshold < pair[1]:
        raise InputError(
            f"{name!r} holds only {pair[0]:g} and {pair[1]:g}, and the threshold {threshold:g} is not between them."
        )
    median = float(marginal.quantile([0.5])[0])
    cutoff = Cutoff(threshold, high)
    return OutcomeCoding(name, "decisions", cutoff, f"is {pair[high]:g}", centre=median, unit=marginal.unit, pair=pair)


def _scores(name: Key, marginal: Distribution, options: AuditOptions, modelled: str | None) -> OutcomeCoding:
    """Scores or probabilities. They are cut into decisions only if the caller says which end is favourable."""
    within_unit_interval = marginal.values[0] >= 0 and marginal.values[-1] <= 1
    kind = modelled or ("probabilities" if within_unit_interval else "scores")
    median = float(marginal.quantile([0.5])[0])
    tenths = tuple(np.unique(marginal.quantile(np.arange(1, 10) / 10)).tolist())
    grid = None if marginal.exact else marginal.values
    percentiles = tuple(marginal.quantile(list(PERCENTILES.values())).tolist())
    undecided = OutcomeCoding(
        name, kind, None, "", centre=median, unit=marginal.unit, tenths=tenths, percentiles=percentiles, grid=grid
    )
    at_median = options.threshold is None and options.select is None
    if options.favourable is None:
        if not at_median:
            raise direction_needed("A threshold" if options.select is None else "Selecting a share")
        return undecided

    high = high_is_good(options.favourable, repr(name))
    cutoff = _cutoff(marginal, options, high, median)
    ranked = marginal.ranked
    cutoffs = tuple(ranked.splitting_ties(share, high) for share in CUTOFF_SHARES)
    if grid is not None:
        edges = [line.edges for line in (cutoff, *cutoffs)]
        grid = np.unique(np.concatenate([grid, *edges]))
    rule = _rule(cutoff, marginal, options)
    return replace(undecided, cutoff=cutoff, rule=rule, at_median=at_median, cutoffs=cutoffs, grid=grid)


def _cutoff(marginal: Distribution, options: AuditOptions, high: bool, median: float) -> Cutoff:
    """At the caller's threshold, or where it selects the caller's share, or else at the median."""
    if options.threshold is not None:
        return Cutoff(_threshold(marginal, options, high), high)
    if options.select is not None:
        return marginal.ranked.splitting_ties(options.select, high)
    halving = marginal.ranked.splitting_ties(0.5, high)
    return halving if halving.tie_share else Cutoff(median, high)


def _rule(cutoff: Cutoff, marginal: Distribution, options: AuditOptions) -> str:
    """The cutoff in words, with where it came from."""
    side = "above" if cutoff.high else "below"
    rule = f"is at or {side} {options.threshold:.6g}" if options.inclusive else f"is {side} {cutoff.value:.6g}"
    if options.select is not None:
        selected = marginal.weights @ cutoff.favours(marginal.values) / marginal.total
        rule += f" (the best {selected:.1%})"
    elif options.threshold is None:
        rule += " (the median)"
    if cutoff.tie_share:
        rule += f", and for {100 * cutoff.tie_share:.3g}% of those who tie there"
    return rule


def _threshold(marginal: Distribution, options: AuditOptions, high: bool) -> float:
    """The caller's, as the column would store it. One that is inclusive moves just enough to let equal scores pass."""
    threshold = marginal.as_stored(np.array([options.threshold], dtype=float))[0]
    return float(np.nextafter(threshold, -np.inf if high else np.inf) if options.inclusive else threshold)


def outcome_coding(
    name: Key, marginal: ColumnSummary | Distribution, prediction: OutcomeCoding, options: AuditOptions, modelled: bool
) -> OutcomeCoding:
    """A model's own response is favourable in the way that its prediction is. Of any other, the caller must say."""
    favourable = options.favourable_outcome
    if not prediction.decides and (favourable is not None or isinstance(marginal, ColumnSummary)):
        raise direction_needed(f"Setting {prediction.name!r} against a good or a bad {name!r}")
    if isinstance(marginal, ColumnSummary):
        if favourable is None and _says_what_happened(prediction):
            favourable = options.favourable
        return _by_label(marginal, favourable, "favourable_outcome")
    coded_alike = prediction.pair is not None and np.isin(marginal.values, prediction.pair).all()
    pair = prediction.pair if coded_alike else _two_values(marginal)
    if pair is None:
        if prediction.kind == "decisions" or favourable is not None:
            raise InputError(f"The outcome {name!r} must have two values to be compared with decisions, but has more.")
        return OutcomeCoding(name, "scores", None, "", unit=marginal.unit)
    if favourable is not None:
        high = high_is_good(favourable, repr(name), _labels_of(pair), "favourable_outcome")
    elif modelled or not prediction.decides:
        high = prediction.high
    else:
        raise direction_needed(
            f"The outcome {name!r} has two values, so the audit", _labels_of(pair), "favourable_outcome"
        )
    rule = f"is {pair[high]:g}" if prediction.decides else ""
    return OutcomeCoding(name, "decisions", Cutoff(sum(pair) / 2, high), rule, pair=pair)


def _says_what_happened(prediction: OutcomeCoding) -> bool:
    """Whether its favourable labels, such as "hired", would be the favourable ones in any column."""
    if prediction.labels is None:
        return False
    return BARE_ANSWERS.isdisjoint(str(fold(label)).lower() for label in prediction.favourable_labels)
