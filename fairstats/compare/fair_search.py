"""`fair_search`."""

from collections.abc import Mapping, Sequence
from typing import Any

from fairstats.boost.fair_boost import check_in_memory
from fairstats.boost.forest import lightgbm
from fairstats.boost.settings import TreeSettings
from fairstats.bounds.base import Bound
from fairstats.bounds.rates import ImpactRatio
from fairstats.compare.candidates import KINDS
from fairstats.compare.search import Search
from fairstats.compare.search_results import SearchResults
from fairstats.data.frames import caller_namespace, open_source
from fairstats.errors import InputError, check_choice, check_flag, check_number
from fairstats.families.base import as_family, tree_families
from fairstats.formula.applicants import counting_applicants
from fairstats.formula.training.learning import learn
from fairstats.model.options import as_list, read_call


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
    signs: Mapping[str, str] | str | None = None,
    confidence: float | None = None,
    kinds: str | Sequence[str] = KINDS,
    tolerance: float | Mapping[str, float] | None = None,
    assumed_rate: float | None = None,
    test: Any = None,
    exposure: str | None = None,
    weights: Any = None,
    cluster: Any = None,
    params: Mapping[str, Any] | None = None,
    level: float = 0.95,
    seed: int = 0,
    progress: bool = True,
) -> SearchResults:
    """Look for a model that is fairer than the incumbent, at the same share selected, and loses next to nothing.

    It tries blind linear and boosted models: plain, under several limits on the impact ratio, and without each strong
    proxy. Each row is scored by a fit that did not see it, and the intervals allow for the number of models. The
    result's `verdict` is "adopt", "unclear" or "none". Arguments not listed are as in `fair_boost`.

    Parameters
    ----------
    favourable : "high", "low" or a label of the response
        Which end of the response is the good one for the person. It is needed.
    incumbent : str, array of shape (n,) or a fitted model
        The scores in use today. A dot in the formula leaves their column out. If they were fitted to these rows,
        they will look better than they are.
    bounds : ImpactRatio, or a list of bounds that starts with one, optional
        The limits to try, as in ``ImpactRatio([0.75, 0.8, 0.85])``. Any other bounds are held fixed. The default is
        about four limits between the incumbent's ratio and 1.
    kinds : "linear", "boosted" or both
    tolerance : float or dict, optional
        A loss that you would accept in `auc` and in `outcome_rate_selected`, or in each: ``{"auc": 0.02}``. The
        defaults are 0.01 of AUC, and a twentieth of the incumbent's rate of bad outcomes. For an amount, it is a
        fiftieth of its standard deviation among those whom the incumbent selects.
    assumed_rate : float, optional
        As in `fair_compare`.
    test : frame, optional
        The rows to judge on, such as later ones, in place of those of `data`.
    cluster : str or array of shape (n,), optional
        Rows that belong together. They are kept in one fold, and the intervals allow for them.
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
    leading, *others = as_list("bounds", ImpactRatio(0.8) if bounds is None else bounds)
    if not isinstance(leading, ImpactRatio) or leading.on is not None:
        raise InputError(
            "A search is for a better impact ratio on all of its attributes, so bounds must start with an ImpactRatio "
            "that has no on=."
        )
    limits = sorted(set(as_list("limit", leading.limit)))
    call = read_call(
        caller_namespace(),
        "trees",
        formula=formula,
        data=data,
        sensitive=sensitive,
        family=as_family(family, tree_families()),
        bounds=[leading.at(limits[0]), *others],
        signs=signs,
        select=check_number("select", select, 0, 1, strict=True),
        favourable=favourable,
        reference=reference,
        blind=True,
        confidence=confidence,
        seed=seed,
        weights=weights,
        cluster=cluster,
        exposure=exposure,
        reserved=[incumbent] if isinstance(incumbent, str) else [],
    )
    settings = TreeSettings.of(params)
    tolerance = _checked_tolerance(tolerance)
    kinds = _checked_kinds(kinds, params)
    check_in_memory(call.spec, call.source)
    search = Search(
        spec=call.spec,
        whole=counting_applicants(learn(call.spec, call.source, "keep", gaps=True)),
        options=call.options,
        settings=settings,
        tolerance=tolerance,
        assumed_rate=assumed_rate,
        level=level,
        kinds=kinds,
        limits=None if bounds is None else limits,
    )
    source = open_source(data)
    test_source = None if test is None else open_source(test)
    return search.run(incumbent, source, test_source, check_flag("progress", progress))


def _checked_tolerance(tolerance: Any) -> dict[str, float]:
    """By the figure that it is for. One number is for both."""
    if tolerance is None:
        return {}
    names = ("auc", "outcome_rate_selected")
    by_name = dict(tolerance) if isinstance(tolerance, Mapping) else dict.fromkeys(names, tolerance)
    for name in by_name:
        check_choice("A tolerance's name", name, names)
    return {name: check_number("tolerance", value, 0) for name, value in by_name.items()}


def _checked_kinds(kinds: Any, params: Any) -> list[str]:
    """Each once, in the order of `KINDS`."""
    kinds = as_list("kinds", kinds)
    for kind in kinds:
        check_choice("kinds", kind, KINDS)
    if "boosted" in kinds:
        lightgbm()  # if it is not installed, say so before any work is done
    elif params is not None:
        raise InputError("params are for boosted models, and this search has none.")
    return [kind for kind in KINDS if kind in kinds]
