"""The options of a model: what they are, how a call's arguments are read into them, and which go together.

Every public function that fits a model hands its arguments to `read_call`. A new option is a parameter there, a field
of `ModelOptions` if the fit needs it, and a row of `CONFLICTS` for anything that it cannot go with.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fairstats.bounds.base import Bound
from fairstats.bounds.cod import CRITERIA, CoDBound, Criterion, is_joint_cod
from fairstats.bounds.criteria.parity import Parity
from fairstats.bounds.signs import Sign
from fairstats.core.kernels import Kernel, as_kernel
from fairstats.data.frames import is_vector
from fairstats.data.sources import Source
from fairstats.errors import InputError, Message, advice, check_choice, check_flag, check_integer, check_number
from fairstats.families.base import Family, as_family
from fairstats.families.gaussian import Gaussian
from fairstats.families.links import Log
from fairstats.formula.syntax import parsing, r_habits
from fairstats.formula.syntax.parsing import Specification, specify
from fairstats.inference.sandwich import COV_TYPES, LEVERAGE_POWERS
from fairstats.solvers.quadratic import METHODS

# `eps`, unless there are `bounds`.
DEFAULT_EPS = 0.1
# Kernel features have a total variance below 1 a row, so this prior weighs about as much as one row.
KERNEL_RIDGE = 1.0
MAX_CONFIDENCE = 0.999


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """A call's arguments, once they are checked.

    Attributes
    ----------
    bounds : those of `eps`, `bounds` and `signs` together. The first leads: a path varies its limit
    prefers_plain : whether the plain fit is the result wherever it meets `eps`
    keeps_signs, free_terms : whether the plain fit's clear signs are kept, and the terms for which they are not
    confidence : None unless the bounds are to hold in the population with some probability
    aims_at_new_rows : without that, whether bounds on decisions are tightened to hold there on average
    """

    family: Family
    criterion: Criterion
    bounds: tuple[Bound, ...]
    has_legitimate: bool
    ridge: float
    kernel: Kernel | None
    method: str
    blind: bool
    prefers_plain: bool
    keeps_signs: bool
    free_terms: tuple[str, ...]
    confidence: float | None
    aims_at_new_rows: bool
    select: float | None
    threshold: float | None
    favourable: Any
    cov_type: str | None
    missing: str
    seed: int
    reference: Mapping[str, Any] = field(default_factory=dict)

    @property
    def leading(self) -> Bound:
        """The bound whose limit a path varies."""
        return self.bounds[0]

    @property
    def limit_name(self) -> str:
        """What tables call that limit."""
        return "eps" if isinstance(self.leading, CoDBound) else "limit"

    @property
    def has_decision(self) -> bool:
        return self.select is not None or self.threshold is not None

    @property
    def bounds_decision(self) -> bool:
        """Whether any bound is on the decision."""
        return any(bound.decides for bound in self.bounds)

    @property
    def has_one_cod(self) -> bool:
        """Whether a limit on one CoD is all that the solver will be given."""
        is_cod = len(self.bounds) == 1 and isinstance(self.leading, CoDBound) and self.criterion.form is None
        return is_cod and not self.keeps_signs

    @property
    def has_lone_eps(self) -> bool:
        """Whether it is Komiyama et al.'s problem: one `eps` on all attributes and all rows, and nothing else.

        That has an answer even where the fit without a bound has none, so nothing may ask for that fit.
        """
        has_more = self.has_legitimate or self.has_decision or self.missing == "keep"
        return self.has_one_cod and is_joint_cod(self.leading) and not has_more

    @property
    def reads(self) -> list[str]:
        """The data's columns that the bounds need, beyond the model's."""
        return [name for bound in self.bounds for name in bound.reads]

    @property
    def needs_rows(self) -> str | None:
        """What needs all rows in memory, if anything does."""
        if self.family.response == "time":
            return f"A {self.family.title}, which sets each event against all who are still at risk,"
        for bound in self.bounds:
            if not bound.streams(self.family):
                title = bound.title[0].lower() + bound.title[1:]
                return f"The bound on the {title}, which is no function of the moments,"
        return None


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelCall:
    """A call that is ready to be fitted. No row has been read yet.

    Attributes
    ----------
    source : the data, narrowed to the columns that the `spec` uses
    limits : of the leading bound. They are None where a path is to choose its own
    purpose : "fit", "path", "cv" or "trees"
    arguments : as they were given to `read_call`
    """

    spec: Specification
    source: Source
    options: ModelOptions
    limits: list[float] | None
    purpose: str
    arguments: Mapping[str, Any]


def read_call(
    namespace: Mapping[str, Any],
    purpose: str = "fit",
    *,
    formula: str,
    data: Any,
    sensitive: Any,
    family: Any = None,
    eps: Any = None,
    criterion: Any = "parity",
    legitimate: Any = None,
    bounds: Any = None,
    signs: Any = None,
    select: Any = None,
    threshold: Any = None,
    favourable: Any = None,
    reference: Any = None,
    ridge: Any = None,
    kernel: Any = None,
    method: Any = "exact",
    blind: Any = None,
    confidence: Any = None,
    cov_type: Any = None,
    missing: str = "drop",
    seed: Any = 0,
    weigh: Any = "rows",
    weights: Any = None,
    counts: Any = None,
    cluster: Any = None,
    offset: Any = None,
    exposure: Any = None,
    reserved: Sequence[str] = (),
) -> ModelCall:
    """Check a public function's arguments, and parse its formula in the caller's `namespace`.

    A dot in the formula leaves out the `reserved` columns. The other arguments are as in `fair_glm`.
    """
    arguments = without(locals(), "namespace", "purpose")
    check_choice("method", method, METHODS)
    check_choice("criterion", criterion, CRITERIA)
    check_choice("weigh", weigh, ("rows", "exposure"))
    if cov_type is not None:
        check_choice("cov_type", cov_type, COV_TYPES)
    measure = CRITERIA[criterion]()
    every_bound, limits = _bounds_and_limits(eps, measure, bounds, signs, purpose)

    # A model that decides about people, or that learns from rows without their attributes, is blind by default.
    decides = bounds is not None or select is not None or threshold is not None
    options = ModelOptions(
        family=_family(family, formula, namespace, purpose),
        criterion=measure,
        bounds=every_bound,
        has_legitimate=legitimate is not None,
        ridge=ridge_for(ridge, kernel),
        kernel=None if kernel is None else as_kernel(kernel),
        method=method,
        blind=(decides or missing == "keep") if blind is None else check_flag("blind", blind),
        prefers_plain=blind is None,
        keeps_signs=decides and not _is_free(signs) and kernel is None,
        free_terms=tuple(name for name, sign in signs.items() if _is_free(sign)) if isinstance(signs, Mapping) else (),
        confidence=_confidence(confidence),
        aims_at_new_rows=confidence is None,
        select=None if select is None else check_number("select", select, 0, 1, strict=True),
        threshold=None if threshold is None else check_number("threshold", threshold, -sys.float_info.max),
        favourable=favourable,
        reference=_reference(reference),
        cov_type=cov_type,
        missing=missing,
        seed=check_integer("seed", seed, 0),
    )

    spec, source = specify(
        formula,
        data,
        sensitive,
        namespace,
        response=True,
        blind=None if options.prefers_plain else options.blind,
        rather_blind=options.blind,
        response_kind=options.family.response,
        exposes=isinstance(options.family.link, Log),
        absorbs=options.family.least_squares and purpose != "trees",
        also=options.reads,
        reserved=reserved,
        legitimate=legitimate,
        weights=weights,
        counts=counts,
        cluster=cluster,
        offset=offset,
        exposure=exposure,
    )
    # An offset(log(t)) in the formula stays an offset, as it is in R.
    if weigh == "exposure" or (options.family.always_by_rate and exposure is not None):
        spec = _weighed_by_exposure(spec, options.family)
    # The formula may have settled whether the model can be blind.
    options = replace(options, blind=bool(spec.blind), prefers_plain=spec.blind is None)

    call = ModelCall(spec=spec, source=source, options=options, limits=limits, purpose=purpose, arguments=arguments)
    _check_conflicts(call)
    if purpose != "trees":  # they have a message of their own, with the memory that they would need
        _check_source(call)
    return call


def without(arguments: Mapping[str, Any], *own: str) -> dict[str, Any]:
    """A function's arguments, less those that it sees to itself. `read_call` refuses any that it does not know."""
    return {name: value for name, value in arguments.items() if name not in own}


def as_list(name: str, values: Any) -> list[Any]:
    """One value, or several."""
    listed = list(values) if is_vector(values) else [values]
    if not listed:
        raise InputError(f"{name} is empty. Give it at least one value.")
    return listed


def ridge_for(ridge: Any, kernel: Any) -> float:
    if ridge is None:
        return 0.0 if kernel is None else KERNEL_RIDGE
    if check_number("ridge", ridge, 0) == 0 and kernel is not None:
        raise InputError(f"A kernel needs a ridge above 0. Leave ridge out for the default, {KERNEL_RIDGE:g}.")
    return float(ridge)


def _family(family: Any, formula: Any, namespace: Mapping[str, Any], purpose: str) -> Family:
    """None is least squares. A response of cbind() makes a binomial family one of trials."""
    chosen = Gaussian() if family is None else as_family(family)
    may_count_trials = purpose != "trees" and "cbind" in str(formula)
    if may_count_trials and r_habits.parsed_call(parsing.sides(formula)[0], namespace, "cbind"):
        return chosen.with_trials()
    return chosen


def _confidence(confidence: Any) -> float | None:
    """None unless it is a probability with which the bounds are to hold."""
    if confidence is None or check_number("confidence", confidence, 0, MAX_CONFIDENCE) == 0:
        return None
    if confidence < 0.5:
        raise InputError(
            f"confidence must be between 0.5 and {MAX_CONFIDENCE:g}, or 0 for limits on the training rows alone, "
            f"not {confidence!r}."
        )
    return float(confidence)


def _reference(reference: Any) -> Mapping[str, Any]:
    if reference is None:
        return {}
    if not isinstance(reference, Mapping) or not all(isinstance(name, str) for name in reference):
        raise InputError('reference must map attributes to groups, as in reference={"gender": "male"}.')
    return reference


def _weighed_by_exposure(spec: Specification, family: Family) -> Specification:
    if spec.roles.exposure is None or not (family.by_rate or family.always_by_rate):
        raise InputError(
            advice("{} is for Poisson counts or Tweedie amounts with an {}. ", weigh="exposure", exposure=""),
            advice("With another family, fit the rate itself, and pass the exposure as {}.", weights=""),
        )
    return replace(spec, roles=replace(spec.roles, extent=spec.roles.exposure))


def _bounds_and_limits(
    eps: Any, criterion: Criterion, bounds: Any, signs: Any, purpose: str
) -> tuple[tuple[Bound, ...], list[float] | None]:
    """Every bound, and the limits of the first. A bound that was given several limits comes first."""
    several = purpose in ("path", "cv")
    limited = _given_bounds(bounds, several)
    if eps is not None:
        limited += _cod_bounds(eps, criterion, several)
    elif bounds is None and purpose != "trees":
        limited.append(CoDBound(DEFAULT_EPS, criterion))

    varied = [bound for bound in limited if isinstance(bound.limit, tuple)]
    if len(varied) > 1:
        titles = " and ".join(bound.title for bound in varied)
        raise InputError(f"Only one bound may have several limits, but {titles} do.")
    fixed = (*(bound for bound in limited if bound not in varied), *_sign_bounds(signs))
    if varied:
        return (varied[0].at(varied[0].limit[0]), *fixed), sorted(set(varied[0].limit))
    is_one_number = bounds is None and eps is not None and not isinstance(eps, Mapping)
    if not limited or (several and not is_one_number):
        return fixed, None
    return fixed, [fixed[0].limit]


def _given_bounds(bounds: Any, several: bool) -> list[Bound]:
    """Where there may be `several` limits, bounds that differ only in their limits are one bound with a grid."""
    given = [] if bounds is None else as_list("bounds", bounds)
    for bound in given:
        if not isinstance(bound, Bound):
            raise InputError(f"bounds takes a bound such as fs.ImpactRatio(0.8), or a list of them, not {bound!r}.")
        if isinstance(bound.limit, tuple) and not several:
            raise InputError(f"A fit takes one limit for the {bound.title.lower()}. For several, use fair_path.")
    if not several:
        return given
    by_kind: dict[Bound, Bound] = {}
    for bound in given:
        kind = bound.at(bound.span[0])
        if kind in by_kind:
            bound = replace(bound, limit=as_list("limit", by_kind[kind].limit) + as_list("limit", bound.limit))
        by_kind[kind] = bound
    return list(by_kind.values())


def _cod_bounds(eps: Any, criterion: Criterion, several: bool) -> list[Bound]:
    def limit(value: Any) -> Any:
        if several and is_vector(value):
            return np.unique([check_number("eps", number, 0, 1) for number in as_list("eps", value)]).tolist()
        return check_number("eps", value, 0, 1)

    if not isinstance(eps, Mapping):
        return [CoDBound(limit(eps), criterion)]
    if not eps or not all(isinstance(name, str) for name in eps):
        raise InputError(f'eps must map attributes to limits, as in eps={{"gender": 0.01, "age": 0.05}}, not {eps!r}.')
    return [CoDBound(limit(value), criterion, attribute) for attribute, value in eps.items()]


def _sign_bounds(signs: Any) -> list[Bound]:
    if signs is None or _is_free(signs):
        return []
    if not isinstance(signs, Mapping):
        raise InputError(
            f'signs must be "free", or map terms to signs, as in signs={{"income": "-", "debt": "+"}}, not {signs!r}.'
        )
    return [Sign.of(name, sign) for name, sign in signs.items() if not _is_free(sign)]


def _is_free(sign: Any) -> bool:
    return isinstance(sign, str) and sign == "free"


def _check_source(call: ModelCall) -> None:
    """Parquet and Dask cannot give all rows at once, and say so."""
    if call.options.confidence is not None:
        call.source.whole("confidence=, which resamples,")
    if call.options.needs_rows:
        call.source.whole(call.options.needs_rows)


def _check_conflicts(call: ModelCall) -> None:
    for conflict in CONFLICTS:
        if conflict.first.applies(call) and conflict.second.applies(call):
            raise InputError(conflict.first.name, " cannot go with ", conflict.second.name, ". ", conflict.reason)


@dataclass(frozen=True)
class Feature:
    """Something that a call may have. Its `name` is made with `advice`, so that the command line can show its flag."""

    name: str
    applies: Callable[[ModelCall], object]


@dataclass(frozen=True)
class Conflict:
    """Two features that cannot go together. The `reason` also says what to do, where that is not plain."""

    first: Feature
    second: Feature
    reason: str


def _option(name: str, value: str = "") -> Message:
    return advice("{}", **{name: value})


def _has_bound(test: Callable[[Bound], bool]) -> Callable[[ModelCall], bool]:
    return lambda call: any(map(test, call.options.bounds))


KERNEL = Feature(_option("kernel"), lambda call: call.options.kernel)
RIDGE = Feature(_option("ridge"), lambda call: call.options.ridge)
SIGNS = Feature(_option("signs"), _has_bound(lambda bound: isinstance(bound, Sign)))
BOUNDS = Feature(_option("bounds"), _has_bound(lambda bound: not isinstance(bound, CoDBound | Sign)))
SELECT = Feature(_option("select"), lambda call: call.options.select is not None)
THRESHOLD = Feature(_option("threshold"), lambda call: call.options.threshold is not None)
FAVOURABLE = Feature(_option("favourable"), lambda call: call.options.favourable is not None)
REFERENCE = Feature(_option("reference"), lambda call: call.options.reference)
LEGITIMATE = Feature(_option("legitimate"), lambda call: call.options.has_legitimate)
CONFIDENCE = Feature(_option("confidence"), lambda call: call.options.confidence)
OFFSET = Feature(_option("offset"), lambda call: call.spec.roles.offset is not None)
EXPOSURE = Feature(_option("exposure"), lambda call: call.spec.roles.exposure is not None)
SDP = Feature(_option("method", "sdp"), lambda call: call.options.method == "sdp")

CRITERION = Feature(_option("criterion"), lambda call: not isinstance(call.options.criterion, Parity))
INDIVIDUAL = Feature(_option("criterion", "individual"), lambda call: call.options.criterion.form)
SOME_ROWS = Feature(advice("A {} that covers some rows only", criterion=""), lambda call: call.options.criterion.covers)

COV_TYPE = Feature(_option("cov_type"), lambda call: call.options.cov_type)
CLASSICAL = Feature(_option("cov_type", "classical"), lambda call: call.options.cov_type == "classical")
LEVERAGE = Feature(advice("{} or HC3", cov_type="HC2"), lambda call: call.options.cov_type in LEVERAGE_POWERS)
CLUSTER = Feature(_option("cluster"), lambda call: call.spec.roles.cluster is not None)
TWO_WAYS = Feature(advice("two columns in {}", cluster=""), lambda call: call.spec.roles.second_cluster is not None)

ON_DECISION = Feature("A bound on decisions", lambda call: call.options.bounds_decision)
CUSTOM = Feature("A custom bound", _has_bound(lambda bound: bound.resampled and not isinstance(bound, CoDBound)))
NO_DECISION = Feature("a fit that makes no decision", lambda call: not call.options.has_decision)
NO_EPS = Feature(
    advice("a fit that has {} and no {}", bounds="", eps=""),
    lambda call: not any(isinstance(bound, CoDBound) for bound in call.options.bounds),
)
MORE_THAN_A_COD = Feature("any bound but one on a CoD", lambda call: not call.options.has_one_cod)
ABSORBED = Feature("absorbed factors", lambda call: call.spec.absorbed)

TREES = Feature("trees", lambda call: call.purpose == "trees")
UNBOUNDED_TREES = Feature(
    "trees that have no bound",
    lambda call: call.purpose == "trees" and not any(bound.compares for bound in call.options.bounds),
)
CV = Feature("cross-validation", lambda call: call.purpose == "cv")
CV_WITHOUT_DECISIONS = Feature(
    "a cross-validation that has no bound on decisions",
    lambda call: call.purpose == "cv" and not call.options.bounds_decision,
)
CV_WITHOUT_GROUPS = Feature(
    "a cross-validation that has no bound on groups",
    lambda call: call.purpose == "cv" and not any(bound.compares for bound in call.options.bounds),
)

LEAST_SQUARES = Feature("least squares", lambda call: call.options.family.least_squares and call.purpose != "trees")
OTHER_LINK = Feature("a link other than the log", lambda call: not isinstance(call.options.family.link, Log))
NOT_SIMPLE = Feature(
    "an ordinal, multinomial or Cox model, or a negative binomial whose alpha is estimated",
    lambda call: not call.options.family.simple,
)
LABELS = Feature("an ordinal or multinomial model", lambda call: call.options.family.response in ("ordered", "classes"))
MULTINOMIAL = Feature("a multinomial model", lambda call: call.options.family.outputs > 1)
COX = Feature("Cox's model", lambda call: call.options.family.response == "time")
COX_WITH_MORE = Feature(
    advice("a Cox model that has more than one plain {}", eps=""),
    lambda call: COX.applies(call) and not call.options.has_lone_eps,
)

_MAKE_A_DECISION = advice(
    "Pass {} to favour that share of the rows, or {} to favour the predictions past that value.",
    select="",
    threshold="",
)
_USE_TERMS = "Add the factors as terms with C()."
_WHOLE_CLUSTERS = "That draws whole clusters, which cannot be done in two ways at once."
_BY_RESAMPLING = "Standard errors under that bound come from resampling."
_NO_NUMBER = "It needs the response to be a number."

# The manual's "What goes together" shows this table. The first row that applies gives the error.
CONFLICTS = [
    Conflict(SELECT, THRESHOLD, "Each makes the decision, so pass one of them."),
    Conflict(
        ON_DECISION, NO_DECISION, Message(_MAKE_A_DECISION, advice(" Say which end is good with {}.", favourable=""))
    ),
    Conflict(FAVOURABLE, NO_DECISION, Message("It says which side of a decision is good. ", _MAKE_A_DECISION)),
    Conflict(CRITERION, NO_EPS, advice("It applies to the bound that {} sets, so pass that too.", eps="")),
    Conflict(LEGITIMATE, NO_EPS, advice("It applies to the bound that {} sets, so pass that too.", eps="")),
    Conflict(SDP, MORE_THAN_A_COD, advice("The semidefinite program solves no other. Use {}.", method="exact")),
    Conflict(SIGNS, KERNEL, "A kernel fit has no meaningful coefficients."),
    Conflict(COV_TYPE, KERNEL, "A kernel fit has no standard errors."),
    Conflict(CLASSICAL, INDIVIDUAL, "That bound depends on the errors' whole distribution. Use HC0 or HC1."),
    Conflict(CUSTOM, COV_TYPE, _BY_RESAMPLING),
    Conflict(CLASSICAL, CLUSTER, "It treats rows as independent."),
    Conflict(LEVERAGE, CLUSTER, "It treats rows as independent."),
    Conflict(OFFSET, LEAST_SQUARES, "Subtract it from the response."),
    Conflict(EXPOSURE, OTHER_LINK, advice("Use {}, or another with the log link.", family="poisson")),
    Conflict(BOUNDS, NOT_SIMPLE, "Bound its CoD instead."),
    Conflict(INDIVIDUAL, NOT_SIMPLE, _NO_NUMBER),
    Conflict(LEVERAGE, NOT_SIMPLE, "Use HC0 or HC1."),
    Conflict(SELECT, LABELS, "Audit its predictions at that share instead."),
    Conflict(THRESHOLD, LABELS, "Audit its predictions at that value instead."),
    Conflict(CRITERION, MULTINOMIAL, _NO_NUMBER),
    Conflict(SIGNS, MULTINOMIAL, "Each term has a coefficient for each class."),
    Conflict(OFFSET, MULTINOMIAL, "It would add the same to every class."),
    Conflict(CONFIDENCE, MULTINOMIAL, "Use fair_cv to see the bound on new rows."),
    Conflict(CLASSICAL, MULTINOMIAL, "Use HC0 or HC1."),
    Conflict(CRITERION, COX, _NO_NUMBER),
    Conflict(CONFIDENCE, COX_WITH_MORE, "Use fair_cv to see the bounds on new rows."),
    Conflict(KERNEL, ABSORBED, f"It mixes a column for each level into its features. {_USE_TERMS}"),
    Conflict(RIDGE, ABSORBED, f"It would shrink a coefficient for each level. {_USE_TERMS}"),
    Conflict(CONFIDENCE, ABSORBED, f"It fits every level again to each resample. {_USE_TERMS}"),
    Conflict(INDIVIDUAL, ABSORBED, f"It needs a column for each level. {_USE_TERMS}"),
    Conflict(SOME_ROWS, ABSORBED, f"It needs a column for each level. {_USE_TERMS}"),
    Conflict(BOUNDS, ABSORBED, f"They need a column for each level. {_USE_TERMS}"),
    Conflict(LEVERAGE, ABSORBED, f"It needs each row's leverage. {_USE_TERMS}"),
    Conflict(CONFIDENCE, TWO_WAYS, _WHOLE_CLUSTERS),
    Conflict(CUSTOM, TWO_WAYS, _WHOLE_CLUSTERS),
    Conflict(TWO_WAYS, TREES, "Each cluster stays in one fold, which cannot be done in two ways at once."),
    Conflict(TWO_WAYS, CV, "Each cluster stays in one fold, which cannot be done in two ways at once."),
    Conflict(CUSTOM, TREES, "They cannot follow it row by row. They take ImpactRatio, RateGap and MeanGap."),
    Conflict(CONFIDENCE, UNBOUNDED_TREES, "It is for a bound."),
    Conflict(SELECT, CV_WITHOUT_DECISIONS, "Nothing would use it. Add a bound such as ImpactRatio."),
    Conflict(THRESHOLD, CV_WITHOUT_DECISIONS, "Nothing would use it. Add a bound such as ImpactRatio."),
    Conflict(REFERENCE, CV_WITHOUT_GROUPS, "Nothing would use it."),
]
