"""`fair_compare`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fairstats.audit.options import AuditOptions
from fairstats.audit.reading.expressions import WrittenAttributes
from fairstats.audit.reading.sums import AuditColumns
from fairstats.compare.cases import PURPOSE, Cases, Outcome, attributes_of
from fairstats.compare.comparing import compare
from fairstats.compare.results import ComparisonResults
from fairstats.compare.scores import ModelScores
from fairstats.data.columns import AddedColumn, Key
from fairstats.data.frames import attach, attribute_values, caller_namespace, column_or_extra, open_source
from fairstats.data.probabilities import ProbableGroups, split_probabilities
from fairstats.data.roles import Roles
from fairstats.data.sources import Chunk, Source
from fairstats.errors import InputError, advice, check_flag, listing, unknown_name, warn
from fairstats.groups.favourable import direction_needed, end
from fairstats.model.fit import PredictionFit
from fairstats.model.predictions import PredictionResults


def fair_compare(
    models: Mapping[str, Any] | Sequence[Any],
    data: Any,
    *,
    outcome: Any = None,
    sensitive: Any = None,
    select: float | None = None,
    favourable: Any = None,
    favourable_outcome: Any = None,
    reference: Mapping[str, Any] | None = None,
    bins: Mapping[str, Any] | None = None,
    intersections: bool | Sequence[Sequence[str]] = False,
    weights: Any = None,
    counts: Any = None,
    cluster: Any = None,
    exposure: Any = None,
    neutral: bool = False,
    assumed_rate: float | None = None,
    min_share: float = 0.02,
    ratio_limit: float = 0.8,
    level: float = 0.95,
) -> ComparisonResults:
    """Compare models' accuracy and fairness on the same rows, with each selecting the same share of them.

    `outcome`, `sensitive`, `select`, `favourable` and `reference` default to those of the first fitted model, and so do
    `weights` and `counts` if the data has their columns. Arguments not listed are as in `fair_audit`.

    Parameters
    ----------
    models : dict or list
        From a name to a fitted model, a column of scores, or a score for each row. The first is the baseline.
    data : frame or dict
        Rows that no model was fitted to. A row that any model cannot score is left out for all, with a warning.
    select : float
        The share of the rows that each model favours. Those who tie at its cutoff are favoured in proportion.
    favourable : "high", "low", a label of the outcome, or dict
        The good end of the outcome, and so of the scores. It is needed unless a fitted model decides. A dict
        gives some models' own, as in
        ``{"credit_score": "high"}``. A score that clearly runs the other way is turned round, with a warning, if a
        label or a fitted model says which outcome is good. Otherwise it is an error.
    favourable_outcome : optional
        The good end of the outcome, where `favourable` is of the scores alone.
    cluster : str or array of shape (n,), optional
        Rows that belong together, for the intervals.
    exposure : str or array of shape (n,), optional
        How long each row was observed. Outcomes are then given as rates, and scores are taken as rates, for one unit of
        it. The default is the first fitted model's.
    neutral : bool
        Compare the neutral predictions of the models that read the attributes.
    assumed_rate : float, optional
        The mean outcome that you assume for the people who are swapped in, and whose outcome is not known. Without it,
        a figure that depends on those outcomes is not given.

    Returns
    -------
    ComparisonResults

    Examples
    --------
    >>> import fairstats as fs
    >>> loans = fs.datasets.load("mortgages")
    >>> fit = fs.fair_glm("deny ~ pirat + lvrat + chist + phist", loans[::2], sensitive="afam", blind=True, eps=1)
    >>> both = fs.fair_compare({"rule": "lvrat", "logit": fit}, loans[1::2], select=0.8, favourable="no")
    >>> both.performance["auc"].round(2).tolist()
    [0.68, 0.78]
    """
    named = _by_name(models)
    source = open_source(data)
    if not source.in_memory:
        source.whole(PURPOSE)  # for its refusal, before any other work
    fits = _comparable_fits(named)
    first_fit = fits[0] if fits else None
    deciding_fit = next((fit for fit in fits if fit.decision), None)
    if first_fit is None and (outcome is None or sensitive is None):
        raise InputError(advice("With no fitted model to take them from, pass {} and {}.", outcome="", sensitive=""))

    chunk, columns = _attributes(source, sensitive, fits, caller_namespace())
    chunk, roles, notes = _with_roles(source, chunk, first_fit, weights=weights, counts=counts, cluster=cluster)

    if check_flag("neutral", neutral):
        notes.append(_about_neutral(named))

    good_ends = _good_ends_of_scores(named, favourable, favourable_outcome)
    observed = _read_outcome(source, outcome, first_fit)
    observed = _with_exposure(observed, source, exposure, fits).assuming(assumed_rate)
    observed, is_certain = _with_good_end(observed, favourable, favourable_outcome, deciding_fit)
    scores = {}
    cautions = []
    for name, model in named.items():
        unoriented = ModelScores.of(name, model, source, neutral)
        scores[name], about_direction = unoriented.oriented(name, observed, good_ends.get(name), may_turn=is_certain)
        cautions += about_direction

    options = AuditOptions(
        select=_default_share(scores, deciding_fit) if select is None else select,
        reference=_default_reference(fits, columns) if reference is None else reference,
        bins=bins,
        intersections=intersections,
        min_share=min_share,
        ratio_limit=ratio_limit,
        level=level,
    )
    cases = Cases(chunk, replace(columns, roles=roles), observed)
    comparison = compare(scores, cases, options, cautions)
    for caution in comparison.cautions:
        warn(caution)
    return ComparisonResults(replace(comparison, notes=(*comparison.notes, *notes)))


def _by_name(models: Any) -> dict[str, Any]:
    """In a list, a column goes by its own name and any other model by its number."""
    pairs = []
    if isinstance(models, list | tuple):
        for number, model in enumerate(models, 1):
            pairs.append((model if isinstance(model, str) else f"model {number}", model))
    elif isinstance(models, Mapping):
        pairs = [(str(name), model) for name, model in models.items()]
    named = dict(pairs)
    if not named or len(named) < len(pairs):
        raise InputError('models must give each model its own name, as in {"incumbent": "score", "new": fit}.')
    return named


def _comparable_fits(models: Mapping[str, Any]) -> list[PredictionFit]:
    """The records of those that are fitted models."""
    fits = [model._fit for model in models.values() if isinstance(model, PredictionResults)]
    for fit in fits:
        if fit.family.response not in ("number", "event"):
            raise InputError(
                f"A comparison needs one number or event as the outcome, which a {fit.family.title} of "
                f"{fit.predictor.design.outcome.name} lacks. Pass a column of its scores."
            )
    return fits


def _attributes(
    source: Source, sensitive: Any, fits: Sequence[PredictionFit], namespace: Mapping[str, Any]
) -> tuple[Chunk, AuditColumns]:
    """The sensitive columns: a fitted model's own, values that were given, or columns of the data."""
    for fit in fits:
        design = fit.predictor.design
        if _is_default_or(sensitive, design.sensitive_formula):
            return attributes_of(design, source)

    sensitive, probabilities = split_probabilities(sensitive)
    if not probabilities and (values := attribute_values(sensitive, True)):
        with_values = attach(source, source.names[:1], dict[Key, Any](values.items()))
        return with_values.whole(PURPOSE), AuditColumns([], list(values))

    written = WrittenAttributes.none()
    if not probabilities or sensitive:
        written = WrittenAttributes.of(sensitive, list(map(str, source.names)), namespace)
    probability_columns = [name for groups in probabilities for name in groups.columns.values()]
    source = source.select([*written.reads, *probability_columns])
    probable = [ProbableGroups.of(groups, source) for groups in probabilities]
    columns = AuditColumns([], written.names, coded=written.coded, probabilities=probable)
    return written.added_to(source).whole(PURPOSE), columns


def _about_neutral(models: Mapping[str, Any]) -> str:
    fitted = {name: model for name, model in models.items() if isinstance(model, PredictionResults)}
    averaged = [name for name, model in fitted.items() if not model._fit.predictor.blind]
    if not averaged:
        raise InputError(advice("No model reads the attributes, so {} has nothing to average over.", neutral=True))
    return f"The predictions of {listing(averaged)} are neutral: each is averaged over the attributes."


def _with_exposure(outcome: Outcome, source: Source, exposure: Any, fits: Sequence[PredictionFit]) -> Outcome:
    """The caller's, or that of the first fit to have one. It is no exposure of another outcome."""
    extras: dict[Key, Any] = {}
    key = column_or_extra("exposure", exposure, extras)
    for fit in fits:
        is_of_outcome = fit.predictor.design.outcome.name == outcome.name or not outcome.named
        if key is None and is_of_outcome and outcome.labels is None:
            key = fit.roles.exposure
    if key is None:
        return outcome
    if isinstance(key, AddedColumn) and key not in extras:
        raise InputError(advice("A model's exposure was given as values, so pass {} for these rows.", exposure=""))
    return outcome.with_exposure(key, attach(source, [*source.names[:1], key], extras).whole(PURPOSE))


def _is_default_or(argument: Any, text: str) -> bool:
    """Whether an argument, which may be an array, was left out or is this text."""
    return argument is None or (isinstance(argument, str) and argument == text)


def _with_roles(
    source: Source, chunk: Chunk, fit: PredictionFit | None, **given: Any
) -> tuple[Chunk, Roles, list[str]]:
    """The chunk with its weights, counts and clusters, their roles, and any notes on them.

    Those not `given` are the fit's, if the data has their columns.
    """
    defaults = {} if fit is None else {role: name for role, name in fit.roles.by_role.items() if name in source.names}
    extras: dict[Key, Any] = {}
    roles = Roles.of(
        {role: column_or_extra(role, value, extras) or defaults.get(role) for role, value in given.items()}
    )
    with_roles = attach(source, [*source.names[:1], *roles.names], extras)
    columns = with_roles.whole(PURPOSE).columns
    chunk = chunk.replacing({name: columns[name] for name in roles.names})
    roles, notes = roles.measured(with_roles)
    return chunk, roles, notes


def _good_ends_of_scores(models: Mapping[str, Any], favourable: Any, favourable_outcome: Any) -> dict[str, Any]:
    """For the models of which the caller said it, whether "high" or "low" scores are the good ones."""
    if isinstance(favourable, Mapping):
        for name in favourable:
            if name not in models:
                raise unknown_name("one of the models", name, models)
        return dict(favourable)
    if favourable is None or favourable_outcome is None:
        return {}
    if favourable not in ("high", "low"):
        raise InputError('Beside favourable_outcome, favourable is of the scores: "high", "low", or a dict of those.')
    return {name: favourable for name, model in models.items() if not isinstance(model, PredictionResults)}


def _read_outcome(source: Source, outcome: Any, fit: PredictionFit | None) -> Outcome:
    """The fit's response, unless the caller gave another."""
    if fit is not None and _is_default_or(outcome, fit.predictor.design.outcome.name):
        design = fit.predictor.design
        chunk = source.select(design.reads(design.response.factors)).whole(PURPOSE)
        return Outcome.of_model(design, fit.family, chunk)
    extras: dict[Key, Any] = {}
    key = column_or_extra("outcome", outcome, extras)
    assert key is not None
    chunk = attach(source, [*source.names[:1], key], extras).whole(PURPOSE)
    return Outcome.of_column(key, chunk.columns[key])


def _with_good_end(
    outcome: Outcome, favourable: Any, favourable_outcome: Any, deciding_fit: PredictionFit | None
) -> tuple[Outcome, bool]:
    """The outcome with its good end, and whether that is beyond doubt.

    A bare "high" or "low" in `favourable` leaves a doubt, as the caller may have meant it of the scores.
    """
    is_by_model = isinstance(favourable, Mapping)
    stated = favourable_outcome
    if stated is None and not is_by_model:
        stated = favourable
    fitted = _end_favoured_by(deciding_fit, outcome)
    if stated is None and fitted is None:
        argument = "favourable_outcome" if is_by_model else "favourable"
        raise direction_needed(f"A comparison by {outcome.name}", outcome.labels, argument)
    oriented = outcome.favouring(fitted if stated is None else stated)
    is_certain = fitted is not None or outcome.position(stated) is not None or favourable_outcome is not None
    return oriented, is_certain


def _end_favoured_by(fit: PredictionFit | None, outcome: Outcome) -> Any:
    """The label or the end that a fit's decision favours, if the fit is of this outcome."""
    if fit is None or fit.decision is None or fit.predictor.design.outcome.name != outcome.name:
        return None
    labels = fit.predictor.design.labels or fit.family.outcomes
    return labels[fit.decision.high] if labels else end(fit.decision.high)


def _default_reference(fits: Sequence[PredictionFit], columns: AuditColumns) -> dict[str, Any]:
    """That of the first fit to name one, for the attributes that are compared."""
    references = next((fit.references for fit in fits if fit.references), {})
    return {name: group for name, group in references.items() if name in columns.together}


def _default_share(scores: Mapping[str, ModelScores], deciding_fit: PredictionFit | None) -> float | None:
    """A fitted model's, or else the baseline's if it is a decision already."""
    if deciding_fit and deciding_fit.decision:
        return deciding_fit.decision.select or deciding_fit.decision.selected
    goodness = next(iter(scores.values())).goodness
    goodness = goodness[~np.isnan(goodness)]
    distinct = np.unique(goodness)
    if len(distinct) != 2:
        raise InputError(advice("Say what share of the rows each model is to favour, as with {}.", select=0.7))
    return float(np.mean(goodness == distinct[1]))
