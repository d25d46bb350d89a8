"""The adjustment of any model's scores: from the caller's arguments to its results."""

import copy
import pickle
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fairstats.adjust.attributes import as_labels_if_few, legitimate_column, level_codes, sensitive_column
from fairstats.adjust.cautions import cautions
from fairstats.adjust.fit import AdjustmentFit, ScoreMap
from fairstats.adjust.measures import AdjustedRows
from fairstats.adjust.results import AdjustmentResults
from fairstats.adjust.rows import ScoredRows
from fairstats.adjust.scores import GIVEN, ScoreReader, is_foreign, numbers_of
from fairstats.audit.reading.expressions import WrittenAttributes
from fairstats.core.arrays import Array
from fairstats.data.columns import Key, number_column
from fairstats.data.frames import attach, attribute_values, column_or_extra, is_vector, open_source
from fairstats.data.probabilities import split_probabilities
from fairstats.data.roles import Roles
from fairstats.data.sources import Chunk
from fairstats.data.variables import BARE, CODED, ColumnSummary, DataSummary
from fairstats.errors import InputError, check_number, listing, warn
from fairstats.groups.cells import MAX_CELLS, Cells
from fairstats.groups.refusals import refusals_note, split_refusals


def fair_adjust(
    data: Any,
    *,
    prediction: Any,
    sensitive: Any,
    strength: float = 1.0,
    legitimate: Any = None,
    outcome: Any = None,
    weights: Any = None,
    counts: Any = None,
) -> AdjustmentResults:
    """Give any model's scores one distribution in all groups, at the least added squared error.

    Each person keeps their rank within their group. The adjustment reads the attributes, for new rows too.

    Parameters
    ----------
    data : frame or dict
        The rows to learn the adjustment from. Use rows that the model was not fitted to.
    prediction : str, array of shape (n,), or a fitted model
        The scores, or a model that gives them: one of ours, or anything with a `predict` method. Of a classifier
        with `predict_proba`, the probability of its second class is adjusted.
    sensitive : str, list of str, array of shape (n,), frame or dict
        Columns, as in ``"sex + age"``, with ``C()`` around numbers that are labels; or the values themselves.
        A number with up to 20 whole values has a group for each, and along any other the adjustment varies smoothly.
    strength : float
        The share of the way that each score moves: 0 leaves it, and 1 makes the distributions equal.
    legitimate : str or list of str, optional
        Columns of labels that may explain a gap. Distributions are made equal within each of their levels.
    outcome : str or array of shape (n,), optional
        What really happened, on the scores' scale. It does not change the adjustment, but shows what that costs.
    weights : str or array of shape (n,), optional
        Sampling weights. For one of our models, the default is its own, if the data has their column.
    counts : str or array of shape (n,), optional
        How many times each row is repeated. The result is that of the repeated rows. Its default is like `weights`'.

    Returns
    -------
    AdjustmentResults

    Examples
    --------
    >>> import fairstats as fs
    >>> wages = fs.datasets.load("wages")
    >>> fit = fs.fair_ols("wage ~ education + experience + occupation + union", wages, sensitive="gender", eps=1)
    >>> adjusted = fs.fair_adjust(wages, prediction=fit, sensitive="gender", outcome="wage")
    >>> bool(adjusted.attributes.loc["gender", "ks"] < 0.03)
    True
    """
    strength = check_number("strength", strength, 0, 1)
    source = open_source(data)
    if not source.in_memory:
        source.whole("fair_adjust")  # for its refusal, before any other work
    if not source.length:
        raise InputError("The data has no rows.")
    reader = ScoreReader.of(prediction, data)

    # Whatever is given as values, and not by name, becomes an extra column.
    extras = dict(reader.extras)
    column_names = list(map(str, source.names))
    attribute_names, coded = sensitive_names(sensitive, column_names, extras)
    factor_names, coded_factors = _legitimate_names(legitimate, column_names)
    outcome_key = column_or_extra("outcome", outcome, extras)
    roles = _roles(reader, source.names, extras, weights=weights, counts=counts)
    names = [*attribute_names, *factor_names]
    _check_distinct([*names, *filter(None, [outcome_key, *roles.names]), *(() if reader.model else reader.reads)])

    source = attach(source, [*names, *reader.reads, *roles.names, *filter(None, [outcome_key])], extras)
    roles, remarks = roles.measured(source)
    chunk = source.whole("fair_adjust")
    score_key = GIVEN if reader.model else reader.reads[0]
    chunk = chunk.replacing({score_key: number_column(reader.read(chunk, "raise"))})

    uses: dict[Key, str] = {name: CODED if name in (*coded, *coded_factors) else BARE for name in names}
    summary = DataSummary.of(chunk, [score_key, *names, *roles.names], uses, roles, few=names)
    if not summary.counts.used:
        raise InputError(f"No row can be used. {summary.counts.describe() or 'Every count is zero.'}")
    chunk = roles.usable(chunk, [score_key, *names])
    repeats = roles.counts_of(chunk)
    summaries = {
        name: as_labels_if_few(summary.columns[name], chunk.columns[name], repeats, summary.counts.used)
        for name in names
    }
    attributes = [sensitive_column(summaries[name]) for name in attribute_names]
    factors = Cells(tuple(legitimate_column(summaries[name]) for name in factor_names))
    if factors.size > MAX_CELLS:
        raise InputError(f"The legitimate factors make {factors.size:,} cells, past the limit of {MAX_CELLS:,}.")

    rows = ScoredRows(
        scores=chunk.columns[score_key].values,
        attributes={attribute.name: attribute.read(chunk, True) for attribute in attributes},
        weights=replace(roles, counts=None).weights_of(chunk),
        counts=None if repeats is None else repeats.copy(),
    )
    levels = level_codes(factors, chunk, True)
    score_map = ScoreMap.fit(attributes, factors, rows, levels)
    adjusted = AdjustedRows(score_map, strength, chunk.index, rows, levels, _outcome(chunk, outcome_key))

    notes = cautions(adjusted)
    for note in notes:
        warn(note)
    remarks += filter(None, [summary.counts.describe()])
    remarks += _refusal_remarks([summaries[name] for name in attribute_names])
    fit = AdjustmentFit(
        score_map=score_map,
        strength=strength,
        scores=reader.description,
        column=prediction if isinstance(prediction, str) else None,
        outcome=_shown(outcome_key),
        weights=_shown(roles.weights),
        counts=_shown(roles.counts),
        rows_used=summary.counts.used,
        rows_dropped=summary.counts.dropped,
        notes=tuple(notes),
        remarks=tuple(map(str, remarks)),
        disclosures=_lone_labels(summaries, score_map),
    )
    return AdjustmentResults(fit, adjusted, _frozen(prediction) if is_foreign(prediction) else reader.model)


def sensitive_names(sensitive: Any, columns: Sequence[str], extras: dict[Key, Any]) -> tuple[list[str], list[str]]:
    """The attributes, and those of them that are inside C(). Any that are given as values go into `extras`."""
    sensitive, probabilities = split_probabilities(sensitive)
    if probabilities:
        raise InputError("An adjustment moves each person's score by their own group, so Probabilities cannot serve.")
    values = attribute_values(sensitive, True)
    extras.update(values.items())
    if values:
        return list(values), []
    return _named_columns(sensitive, columns)


def _legitimate_names(legitimate: Any, columns: Sequence[str]) -> tuple[list[str], list[str]]:
    refusal = 'An adjustment\'s legitimate factors must be columns, as in "grade + site".'
    if legitimate is None:
        return [], []
    if is_vector(legitimate) and not isinstance(legitimate, list | tuple):
        raise InputError(refusal)
    return _named_columns(legitimate, columns)


def _roles(reader: ScoreReader, columns: Collection[Key], extras: dict[Key, Any], **given: Any) -> Roles:
    """Those that are not `given` are the model's own, if the data has their columns."""
    fitted = {} if reader.model is None else reader.model._fit.roles.by_role
    defaults = {role: name for role, name in fitted.items() if name in columns}
    return Roles.of({role: column_or_extra(role, value, extras) or defaults.get(role) for role, value in given.items()})


def _check_distinct(names: list[Key]) -> None:
    repeated = [name for name in dict.fromkeys(names) if names.count(name) > 1]
    if repeated:
        raise InputError(
            f"{listing(repeated)} is given for more than one of prediction, sensitive, legitimate, outcome, weights "
            "and counts."
        )


def _outcome(chunk: Chunk, key: Key | None) -> Array | None:
    """With NaN where it is not known. Those rows still shape the adjustment."""
    if key is None:
        return None
    remedy = " For a probability, pass True or False: whether the event happened."
    outcome = numbers_of(key, chunk.columns[key], "outcome", remedy)
    if np.isnan(outcome).all():
        raise InputError(f"The outcome ({key!r}) is missing in every row that has a score.")
    return outcome


def _refusal_remarks(summaries: Sequence[ColumnSummary]) -> list[str]:
    remarks = []
    for summary in summaries:
        _, refusals = split_refusals(summary.counts or ())
        if refusals:
            remarks.append(f"{refusals_note(str(summary.name), refusals)} They follow the map of all groups pooled.")
    return remarks


def _lone_labels(summaries: Mapping[str, ColumnSummary], score_map: ScoreMap) -> tuple[str, ...]:
    """The stored labels that only one person has, and which may be their name."""
    lone = []
    for column in score_map.labelled:
        people = np.zeros(len(column.labels))
        for spelling, count in (summaries[column.name].counts or {}).items():
            if (position := column.position(spelling)) >= 0:
                people[position] += count
        lone += [f"{column.name} = {column.labels[position]!r}" for position in np.flatnonzero(people == 1)]
    return tuple(lone)


def _shown(key: Key | None) -> str | None:
    return None if key is None else str(key)


def _frozen(model: Any) -> Any:
    """A copy, since the adjustment would no longer suit a model that was fitted again. Some cannot be copied."""
    try:
        return copy.deepcopy(model)
    except (TypeError, NotImplementedError, pickle.PicklingError):
        return model


def _named_columns(text: Any, columns: Sequence[str]) -> tuple[list[str], list[str]]:
    """The columns, and those of them that are inside C()."""
    written = WrittenAttributes.of(text, columns, {})
    if written.expressions:
        raise InputError(
            f'An adjustment reads columns, as in "sex + age". Make a column of {next(iter(written.expressions))}.'
        )
    return written.names, written.coded
