"""`fair_search`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fairstats.api.arguments import as_list, specify_regression
from fairstats.api.boost import check_in_memory, tree_options
from fairstats.audit.options import AuditOptions
from fairstats.constraints.inequalities import Bound
from fairstats.constraints.rates import ImpactRatio
from fairstats.data.frames import caller_namespace, open_source
from fairstats.data.sources import Memory, Source
from fairstats.errors import InputError, advice, check_choice, check_flag, check_number, listing, warn
from fairstats.estimators import bound_notes
from fairstats.estimators.linear import RegressionOptions
from fairstats.estimators.tree_settings import TreeSettings
from fairstats.formula.learning import learn
from fairstats.formula.model_data import TrainingData
from fairstats.predictors.forest import lightgbm
from fairstats.results.comparison_text import Compared
from fairstats.results.search import SearchResults
from fairstats.selection import search
from fairstats.selection.comparing import compare
from fairstats.selection.scored import PURPOSE, Cases, Outcome, Scored, attributes_of

INCUMBENT = "incumbent"
# Linear models cannot score a row with a missing predictor, and every model is judged on the same rows.
MOST_INCOMPLETE = 0.02


def fair_search(
    formula: str,
    data: Any,
    *,
    sensitive: Any,
    incumbent: Any,
    select: float,
    favourable: Any = None,
    reference: Mapping[str, Any] | None = None,
    family: Any = "binomial",
    bounds: Bound | Sequence[Bound] | None = None,
    signs: Mapping[str, str] | None = None,
    confidence: float | None = None,
    kinds: str | Sequence[str] = search.KINDS,
    tolerance: float | Mapping[str, float] = 0.0,
    test: Any = None,
    exposure: str | None = None,
    weights: Any = None,
    cluster: Any = None,
    params: Mapping[str, Any] | None = None,
    level: float = 0.95,
    seed: int = 0,
    progress: bool = True,
) -> SearchResults:
    """Look for a model that is fairer than the incumbent, at the same share selected and with no significant loss.

    It fits blind linear and boosted models to half of the rows: plain, under several limits on the impact ratio, and
    without each strong proxy. It chooses among them on a quarter, and reports on the last quarter. Arguments not listed
    are as in `fair_boost`.

    Parameters
    ----------
    incumbent : str, array of shape (n,) or a fitted model
        The scores in use today. A dot in the formula leaves their column out. If they were fitted to these rows,
        they will look better than they are.
    bounds : ImpactRatio, or a list of bounds that starts with one, optional
        The limits to try, as in ``ImpactRatio([0.75, 0.8, 0.85])``. Any other bounds are held fixed. The default is
        about four limits between the incumbent's ratio and 1.
    kinds : "linear", "boosted" or both
    tolerance : float or dict
        A loss that you would accept in `auc` and in `outcome_rate_selected`, or in each: ``{"auc": 0.01}``.
    test : frame, optional
        The rows to report on, such as later ones. Two thirds of `data` then fit the models, and a third chooses.
    cluster : str or array of shape (n,), optional
        Rows that belong together. They are kept in one part, and the intervals allow for them.
    level : float
        Of the intervals, which decide what is significant.

    Returns
    -------
    SearchResults

    Examples
    --------
    >>> import fairstats as fs
    >>> search = fs.fair_search("deny ~ .", fs.datasets.load("mortgages"), sensitive="afam", incumbent="lvrat",
    ...                         select=0.8, favourable="no", kinds="linear", bounds=fs.ImpactRatio([0.75, 0.8]))
    >>> list(search.models)[:3]
    ['linear', 'linear, limit 0.75', 'linear, limit 0.8']
    """
    from tqdm import tqdm

    leading, *others = as_list("bounds", ImpactRatio(0.8) if bounds is None else bounds)
    if not isinstance(leading, ImpactRatio) or leading.on is not None:
        raise InputError(
            "A search is for a better impact ratio on all of its attributes, so bounds must start with an ImpactRatio "
            "that has no on=."
        )
    limits = sorted(set(as_list("limit", leading.limit)))
    options = tree_options(
        family, blind=True, confidence=confidence, seed=seed, bounds=[leading.at(limits[0]), *others], signs=signs,
        select=check_number("select", select, 0, 1, strict=True), threshold=None, favourable=favourable,
        reference=reference,
    )  # fmt: skip
    settings, tolerance, kinds = TreeSettings.of(params), _tolerance(tolerance), _kinds(kinds, params)
    spec, source = specify_regression(
        formula, data, sensitive, caller_namespace(), options, trees=True, weights=weights, cluster=cluster,
        exposure=exposure, reserved=[incumbent] if isinstance(incumbent, str) else [],
    )  # fmt: skip
    check_in_memory(spec, source)
    whole = learn(spec, source, "keep", gaps=True)
    design, chunk = whole.whole_design, source.whole(PURPOSE)
    kinds, cautions = _usable_kinds(kinds, options, whole)
    decision = bound_notes.decision_for(design, options)
    assert decision is not None
    judging = AuditOptions(
        select=select, reference=bound_notes.references(design, options), intersections=leading.intersections,
        min_share=leading.min_share, level=level,
    )  # fmt: skip

    def cases_of(rows: Source) -> Cases:
        attributes, columns = attributes_of(design, rows)
        own = rows.select([*design.reads(design.response.factors), *whole.roles.names]).whole(PURPOSE)
        outcome = replace(Outcome.of_model(design, options.family, own), high=decision.high)
        roles = replace(whole.roles, exposure=None)
        return Cases(own.replacing(attributes.columns), replace(columns, roles=roles), outcome)

    cases = cases_of(source)
    old, turned = Scored.of(INCUMBENT, incumbent, open_source(data)).oriented(INCUMBENT, cases.outcome, None, True)
    cautions += [*bound_notes.assumptions(design, options), *turned]
    units = np.arange(len(chunk)) if whole.roles.cluster is None else chunk.columns[whole.roles.cluster].clusters()[0]
    part = search.parts(units, ["fit", "fit", "choose", *(["report"] if test is None else [])], seed)
    judged = {
        name: (Memory(chunk.take(rows)), cases.take(rows), old.take(rows))
        for name in ("fit", "choose", "report")
        for rows in [part == name]
    }
    if test is not None:
        if not isinstance(incumbent, str) and not old.fitted:
            raise InputError(advice("With {}, the incumbent must be a column's name or a fitted model.", test=""))
        later, side = cases_of(held := open_source(test)), "high" if old.high else "low"
        theirs, more = Scored.of(INCUMBENT, incumbent, held).oriented(INCUMBENT, later.outcome, side, True)
        judged["report"], cautions = (held, later, theirs), cautions + more  # type: ignore[assignment]
    start = compare({INCUMBENT: judged["fit"][2]}, judged["fit"][1], judging, seed, []).performance
    if "impact_ratio" not in start:
        raise InputError(f"No two groups of {design.sensitive_formula} are large enough to be compared.")
    limits = limits if bounds is not None else search.default_limits(start["impact_ratio"].iloc[0], judging.ratio_limit)
    fitting = search.Fitting(
        spec=spec, design=design, chunk=chunk.take(part == "fit"), options=options, settings=settings
    )
    quiet = {} if check_flag("progress", progress) else {"disable": True}
    with tqdm(desc="Search", total=0, leave=False, delay=1, **quiet) as bar:
        models, tried, notes = fitting.run(kinds, limits, decision.sign, leading.min_share, bar)

        def compared(name: str) -> Compared:
            (rows, its, baseline), scored = judged[name], {}
            for model_name, model in models.items():
                scored[model_name] = replace(Scored.of_fit(model_name, model, rows, False), high=decision.high)
                bar.update()
            return compare({INCUMBENT: baseline, **scored}, its, judging, seed, cautions)

        bar.set_postfix_str("scoring")
        choice, found = compared("choose"), compared("report")
    for caution in found.cautions:
        warn(caution)
    sizes = ", ".join(f"{len(its.chunk):,} to {name}" for name, (_, its, _) in judged.items())
    facts = [("Formula", design.formula), ("Sensitive", design.sensitive_formula), ("Rows", sizes), ("Seed", str(seed))]
    facts += [("Also held", "; ".join(each.statement for each in options.bounds[1:]))] if options.bounds[1:] else []
    facts += [("Confidence", f"{100 * confidence:g}% for each limit")] if confidence else []
    facts += (
        [("Tolerance", ", ".join(f"{name} {value:g}" for name, value in tolerance.items()))]
        if any(tolerance.values())
        else []
    )
    facts += [("Linear models", f"with a ridge of {search.RIDGE:g}")] if "linear" in kinds else []
    facts += (
        [("Trees", ", ".join(f"{name} {value}" for name, value in settings.values.items()))]
        if "boosted" in kinds
        else []
    )
    notes += dict.fromkeys([*whole.notes, *(note for model in models.values() for note in model._fit.notes)])
    notes = [note for note in notes if note not in found.cautions]
    rows = pd.Series(part, chunk.index, name="part")
    return SearchResults(found, choice, models, tried, rows, tolerance, tuple(facts), tuple(notes))


def _tolerance(tolerance: Any) -> dict[str, float]:
    names = "auc", "outcome_rate_selected"
    given = dict(tolerance) if isinstance(tolerance, Mapping) else dict.fromkeys(names, tolerance)
    for name in given:
        check_choice("A tolerance's name", name, names)
    return {name: check_number("tolerance", value, 0) for name, value in given.items()}


def _kinds(kinds: Any, params: Any) -> list[str]:
    for kind in (given := as_list("kinds", kinds)):
        check_choice("kinds", kind, search.KINDS)
    if "boosted" in given:
        lightgbm()
    elif params is not None:
        raise InputError("params are for boosted models, and this search has none.")
    return [kind for kind in search.KINDS if kind in given]


def _usable_kinds(kinds: list[str], options: RegressionOptions, data: TrainingData) -> tuple[list[str], list[str]]:
    """Those that can be tried, and a warning if linear models cannot."""
    design, chunk, problem = data.whole_design, data.source.whole(PURPOSE), None
    gaps = {name: chunk.columns[name].missing() for name in design.reads(design.predictors.factors)}
    if not (options.family.in_glm or options.family.least_squares):
        problem = f"fair_glm has no {options.family.kind} family"
    elif gaps and (share := np.any(list(gaps.values()), axis=0).mean()) > MOST_INCOMPLETE:
        names = listing(name for name, its in gaps.items() if its.any())
        problem = f"they cannot score the {share:.0%} of the rows that lack {names}. Fill those values to try them"
    if problem is None or "linear" not in kinds:
        return kinds, []
    if len(kinds) == 1:
        raise InputError(f"Linear models cannot be tried: {problem}.")
    return kinds[1:], [f"Linear models were not tried: {problem}."]
