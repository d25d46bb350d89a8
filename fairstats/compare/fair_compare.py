"""`fair_compare`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fairstats.audit.fair_audit import named_attributes
from fairstats.audit.options import AuditOptions
from fairstats.audit.reading.sums import AuditColumns
from fairstats.compare.comparing import compare
from fairstats.compare.results import ComparisonResults
from fairstats.compare.scored import PURPOSE, Cases, Outcome, Scored, attributes_of
from fairstats.data.columns import Key
from fairstats.data.frames import attach, attribute_values, column_or_extra, open_source
from fairstats.data.probabilities import ProbableGroups, split_probabilities
from fairstats.data.roles import Roles
from fairstats.data.sources import Chunk, Source
from fairstats.errors import InputError, advice, unknown_name, warn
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
    named, source = _named(models), open_source(data)
    if not source.in_memory:
        source.whole(PURPOSE)
    fits: list[PredictionFit] = [each._fit for each in named.values() if isinstance(each, PredictionResults)]
    for fit in (each for each in fits if each.family.response not in ("number", "event")):
        raise InputError(
            f"A comparison needs one number or event as the outcome, which a {fit.family.title} of "
            f"{fit.predictor.design.outcome.name} lacks. Pass a column of its scores."
        )
    first, decided = next(iter(fits), None), next((each for each in fits if each.decision), None)
    if first is None and (outcome is None or sensitive is None):
        raise InputError(advice("With no fitted model to take them from, pass {} and {}.", outcome="", sensitive=""))
    chunk, columns = _attributes(source, sensitive, fits)
    chunk, roles, notes = _with_roles(source, chunk, first, weights=weights, counts=counts, cluster=cluster)
    told = dict(favourable) if isinstance(favourable, Mapping) else {}
    for name in (name for name in told if name not in named):
        raise unknown_name("one of the models", name, named)
    if favourable_outcome is not None and favourable in ("high", "low"):
        told = {name: favourable for name, each in named.items() if not isinstance(each, PredictionResults)}
    elif favourable_outcome is not None and not isinstance(favourable, Mapping | None):
        raise InputError('Beside favourable_outcome, favourable is of the scores: "high", "low", or a dict of those.')
    good = favourable_outcome if favourable_outcome is not None or isinstance(favourable, Mapping) else favourable
    argument = "favourable_outcome" if isinstance(favourable, Mapping) else "favourable"
    found, sure = _outcome(source, outcome, good, first, decided, argument)
    scored, cautions = {}, []
    for name, model in named.items():
        certain = sure or favourable_outcome is not None
        scored[name], more = Scored.of(name, model, source).oriented(name, found, told.get(name), certain)
        cautions += more
    if reference is None:
        own = next((each.references for each in fits if each.references), {})
        reference = {name: group for name, group in own.items() if name in columns.together}
    options = AuditOptions(
        select=_share(scored, decided) if select is None else select, reference=reference, bins=bins,
        intersections=intersections, min_share=min_share, ratio_limit=ratio_limit, level=level,
    )  # fmt: skip
    cases = Cases(chunk, replace(columns, roles=roles), found)
    compared = compare(scored, cases, options, cautions)
    for caution in compared.cautions:
        warn(caution)
    return ComparisonResults(replace(compared, notes=(*compared.notes, *notes)))


def _named(models: Any) -> dict[str, Any]:
    if isinstance(models, list | tuple):
        names = [each if isinstance(each, str) else f"model {at}" for at, each in enumerate(models, 1)]
        pairs = list(zip(names, models, strict=True))
    else:
        pairs = [(str(name), each) for name, each in models.items()] if isinstance(models, Mapping) else []
    if not pairs or len(dict(pairs)) < len(pairs):
        raise InputError('models must give each model its own name, as in {"incumbent": "score", "new": fit}.')
    return dict(pairs)


def _attributes(source: Source, sensitive: Any, fits: Sequence[PredictionFit]) -> tuple[Chunk, AuditColumns]:
    for design in (each.predictor.design for each in fits):
        if sensitive is None or (isinstance(sensitive, str) and sensitive == design.sensitive_formula):
            return attributes_of(design, source)
    sensitive, probabilities = split_probabilities(sensitive)
    if not probabilities and (loose := attribute_values(sensitive, True)):
        return attach(source, source.names[:1], dict[Key, Any](loose.items())).whole(PURPOSE), AuditColumns(
            [], list(loose)
        )
    names, coded = (
        ([], []) if probabilities and not sensitive else named_attributes(sensitive, list(map(str, source.names)))
    )
    source = source.select([*names, *(name for each in probabilities for name in each.columns.values())])
    probable = [ProbableGroups.of(each, source) for each in probabilities]
    return source.whole(PURPOSE), AuditColumns([], names, coded=coded, probabilities=probable)


def _with_roles(
    source: Source, chunk: Chunk, first: PredictionFit | None, **given: Any
) -> tuple[Chunk, Roles, list[str]]:
    extras, own = dict[Key, Any](), first.roles.by_role if first else {}
    own = {role: name for role, name in own.items() if name in source.names}
    roles = Roles.of({role: column_or_extra(role, value, extras) or own.get(role) for role, value in given.items()})
    with_roles = attach(source, [*source.names[:1], *roles.names], extras)
    columns = with_roles.whole(PURPOSE).columns
    return chunk.replacing({name: columns[name] for name in roles.names}), *roles.measured(with_roles)


def _outcome(
    source: Source, outcome: Any, good: Any, first: PredictionFit | None, decided: PredictionFit | None, argument: str
) -> tuple[Outcome, bool]:
    """With its `good` end, which the `argument` gives; and whether that is beyond doubt."""
    design = first.predictor.design if first else None
    if first and design and (outcome is None or (isinstance(outcome, str) and outcome == design.outcome.name)):
        found = Outcome.of_model(
            design, first.family, source.select(design.reads(design.response.factors)).whole(PURPOSE)
        )
    else:
        extras = dict[Key, Any]()
        key = column_or_extra("outcome", outcome, extras)
        assert key is not None
        found = Outcome.of_column(key, attach(source, [*source.names[:1], key], extras).whole(PURPOSE).columns[key])
    own = None
    if decided and decided.decision and decided.predictor.design.outcome.name == found.name:
        labels = decided.predictor.design.labels or decided.family.outcomes
        own = labels[decided.decision.high] if labels else end(decided.decision.high)
    if good is None and own is None:
        raise direction_needed(f"A comparison by {found.name}", found.labels, argument)
    return found.favouring(own if good is None else good), own is not None or found.position(good) is not None


def _share(scored: Mapping[str, Scored], decided: PredictionFit | None) -> float | None:
    """A fitted model's, or else the baseline's if it is a decision already."""
    if decided and decided.decision:
        return decided.decision.select or decided.decision.selected
    goodness = next(iter(scored.values())).goodness
    if len(values := np.unique(goodness := goodness[~np.isnan(goodness)])) != 2:
        raise InputError(advice("Say what share of the rows each model is to favour, as with {}.", select=0.7))
    return float(np.mean(goodness == values[1]))
