"""A model as the caller wrote it, checked against the data's columns but not yet against its rows."""

import ast
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from fairstats.core.arrays import MAX_SIDE, Array
from fairstats.data.clusters import cluster_roles
from fairstats.data.columns import Key
from fairstats.data.frames import attach, attribute_values, column_or_extra, open_source, variables_frame
from fairstats.data.probabilities import Probabilities, split_probabilities
from fairstats.data.roles import Roles
from fairstats.data.sources import Source
from fairstats.errors import InputError, advice, listing, unknown_column
from fairstats.formula.expressions.expression import Calculation, Expression
from fairstats.formula.syntax import bars, parsing, r_habits
from fairstats.formula.syntax.rewriting import LOGARITHMS, Rewriter, dotted


@dataclass(frozen=True, eq=False)
class ParsedFactor:
    """A factor as written.

    Attributes
    ----------
    column : its column, when it is just that, perhaps inside C()
    expression : its value otherwise
    calls : (name, code) of each transform still to be learned, inner ones first
    coding : for C(), an expression that gives (contrast, levels)
    absorbed : whether it stands after the bar
    labelled : whether it is a response whose values are labels, even if they are numbers
    """

    name: str
    column: str | None
    expression: Expression | None = None
    calls: tuple[tuple[str, str], ...] = ()
    coding: Expression | None = None
    absorbed: bool = False
    labelled: bool = False

    @property
    def variables(self) -> tuple[str, ...]:
        return self.expression.variables if self.expression else (str(self.column),)

    @property
    def identity(self) -> str:
        """Equal for x and Q("x")."""
        if self.absorbed:
            return f"absorbed {self.name if self.column is None else self.column}"
        return f"column {self.column}" if self.column is not None and self.coding is None else self.name


class Scope:
    """Resolves factors. Vectors of the caller's that have a value for each row collect in `extras`."""

    def __init__(
        self, columns: Mapping[str, None], namespace: Mapping[str, Any], rows: int | None, loose: bool
    ) -> None:
        self.columns, self.namespace, self.rows, self.loose = columns, namespace, rows, loose
        self.notes: list[str] = []
        self.quotients: list[tuple[ParsedFactor, ...]] = []
        self.extras: dict[Key, Any] = {}
        self._parsed: dict[str, ParsedFactor] = {}

    def parse(self, code: str) -> ParsedFactor:
        if code not in self._parsed:
            self._parsed[code] = self._parse(code)
        return self._parsed[code]

    def _parse(self, code: str) -> ParsedFactor:
        if code in self.columns and all(part.isidentifier() for part in code.split(".")):
            return ParsedFactor("Q('Intercept')" if code == "Intercept" else code, code)
        try:
            tree = r_habits.as_coded(ast.parse(r_habits.as_python(code), mode="eval").body, self.namespace)
        except (SyntaxError, ValueError):
            raise InputError(
                f'Cannot read {code!r} in the formula. Quote a name with spaces as `my column` or Q("my column").'
            ) from None
        if any(isinstance(node, ast.BitXor) for node in ast.walk(tree)):
            raise InputError(f"In {code}, ^ would be Python's XOR. Write powers with **, as in I(x**2).")
        coding = None
        if isinstance(tree, ast.Call) and dotted(tree.func) == "C":
            if not tree.args:
                raise InputError(f"{code} needs a column, as in C(region).")
            options = ast.Call(ast.Name("_learn", ast.Load()), tree.args[1:], tree.keywords)
            tree, coding = tree.args[0], Rewriter(self, code, constant=True).expression(options)
        column = self.column(tree)
        if column is not None:
            return ParsedFactor(code, column, coding=coding)
        name = dotted(tree)
        if name is not None and (isinstance(tree, ast.Name) or name.partition(".")[0] not in self.columns):
            raise self.unknown(name)
        rewriter = Rewriter(self, code)
        expression = rewriter.expression(tree)
        if not expression.variables:
            raise InputError(f"The term {code} uses no column of the data.")
        return ParsedFactor(code, None, expression, tuple(rewriter.calls), coding)

    def column(self, node: ast.expr) -> str | None:
        """The column that a node names: bare, dotted, or quoted with Q()."""
        if isinstance(node, ast.Call) and dotted(node.func) == "Q":
            name = getattr(node.args[0], "value", None) if len(node.args) == 1 else None
            if not isinstance(name, str):
                raise InputError('Q() takes one column name in quotes, as in Q("my column").')
            if name not in self.columns:
                raise self.unknown(name)
            return name
        name = dotted(node)
        if name is None or name in self.columns:
            return name
        # Python's parser normalises identifiers, so that a micro sign arrives as a mu.
        odd = (column for column in self.columns if not column.isascii())
        return next((column for column in odd if unicodedata.normalize("NFKC", column) == name), None)

    def unknown(self, name: str) -> InputError:
        if not self.loose:
            return unknown_column(name, self.columns)
        if name.partition(".")[0] not in self.namespace:
            return InputError(f"There is no variable {name!r}, and no data was given.")
        return InputError(
            f"{name!r} must be a vector of {self.rows:,} values, like the formula's longest variable. "
            "For a frame's columns, pass data=."
        )


# What pandas and Dask call an index without a name when they write Parquet. Other readers make a column of it.
STORED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")

TermList = list[tuple[ParsedFactor, ...]]


@dataclass(frozen=True, eq=False, kw_only=True)
class Specification:
    """`quotients` holds the factors of each a/b, and `notes` what there is to warn of.

    `response_kind` is how the family reads the response. Absorbed factors are the first `predictors`, and
    `absorbs` says whether the model could take any. `blind` is None if it may be blind, but need not be.
    """

    formula: str
    sensitive_formula: str
    response: TermList
    sensitive: TermList
    predictors: TermList
    legitimate: TermList
    roles: Roles
    quotients: TermList
    notes: list[str]
    response_kind: str
    blind: bool | None
    absorbs: bool
    probabilities: Sequence[Probabilities] = ()

    @property
    def has_intercept(self) -> bool:
        """Thresholds take its place, and so does a baseline hazard."""
        return self.response_kind not in ("ordered", "time")

    @property
    def absorbed(self) -> list[ParsedFactor]:
        return [term[0] for term in self.predictors if term[0].absorbed]

    @cached_property
    def factors(self) -> list[ParsedFactor]:
        terms = (*self.sensitive, *self.predictors, *self.response, *self.legitimate)
        return list({factor.identity: factor for term in reversed(terms) for factor in term}.values())


def variables_of(terms: TermList) -> list[str]:
    return list(dict.fromkeys([name for term in terms for factor in term for name in factor.variables]))


def specify(
    formula: str | None,
    data: Any,
    sensitive: Any,
    namespace: Mapping[str, Any],
    *,
    response: bool,
    blind: bool | None,
    rather_blind: bool = False,
    response_kind: str = "number",
    absorbs: bool = False,
    exposes: bool = False,
    reserved: Sequence[str] = (),
    legitimate: Any = None,
    also: Sequence[str] = (),
    **roles: Any,
) -> tuple[Specification, Source]:
    """Parse and check a call. Returns the spec, and the source narrowed to the columns that it uses.

    With no formula, which only a reduction allows, the predictors are all other columns under their own names.
    A dot leaves out the columns that have a role or are `reserved`. The source keeps those in `also` too.
    If `blind` is None, the formula may settle it. Failing that, the model is blind if it would `rather_blind` be.
    """
    left, right = parsing.sides("." if formula is None and not response else formula)
    if response and not (left and right):
        raise InputError(f'The formula needs a response and predictors, as in "y ~ x1 + x2", not {formula!r}.')
    if not response and split_probabilities(sensitive)[1]:
        raise InputError(
            "A reduction takes no Probabilities. Name their columns as sensitive, to remove correlation with them."
        )
    if left and not response:
        raise InputError(f'A reduction has no response. Write the formula as "x1 + x2", not {formula!r}.')
    loose, (others_named, probabilities) = data is None, split_probabilities(sensitive)
    if probabilities:
        sensitive = [*(others_named or ()), *(name for each in probabilities for name in each.columns.values())]
    # An array of distinct texts is a list of names, as frame.columns.to_numpy() gives.
    named_by_array = isinstance(sensitive, np.ndarray) and sensitive.ndim == 1 and _are_names(sensitive)
    values = {} if named_by_array else attribute_values(sensitive, True)
    sensitive = list(values) or sensitive
    if loose:
        namespace = {**namespace, **values}
        named = [*also, *(value for value in roles.values() if isinstance(value, str))]
        named += [] if legitimate is None else [parsing.sensitive_text(legitimate, (), "legitimate")]
        data = variables_frame([left, right, parsing.sensitive_text(sensitive, ()), *named], namespace)
    source = open_source(data)
    scope = Scope(dict.fromkeys([*map(str, source.names), *values]), namespace, source.length, loose)
    scope.extras.update(values.items())
    roles |= cluster_roles(roles.get("cluster"), scope.columns)
    given = Roles.of({role: column_or_extra(role, value, scope.extras) for role, value in roles.items()})

    sensitive_formula = parsing.sensitive_text(sensitive, scope.columns)
    sensitive_terms = _terms(sensitive_formula, scope)
    if not sensitive_terms:
        raise InputError(f"sensitive={sensitive!r} names no column.")
    allowed = (
        [] if legitimate is None else _terms(parsing.sensitive_text(legitimate, scope.columns, "legitimate"), scope)
    )
    parsing.check_unambiguous(f"{left} ~ {right}", scope.columns)
    response_terms, trials = _response(left, scope, response_kind) if response else ([], None)
    right, given = _without_offsets(right, scope, replace(given, extent=trials), exposes)
    bars.check_no_random_effects(right, partial(_is_logical, scope, source))
    right, after = bars.split(right, partial(_is_logical, scope, source))
    absorbed = [] if after is None else _absorbed(after, scope, absorbs)
    taken = {*variables_of([*sensitive_terms, *response_terms, *absorbed]), *given.names, *reserved}
    others = [] if loose else [name for name in scope.columns if name not in taken and not STORED_INDEX.fullmatch(name)]
    if formula is None:
        predictors: TermList = [(ParsedFactor(name, name),) for name in others]
    else:
        predictors = _terms(right, scope, list(map(parsing.quote, others)), MAX_SIDE if response else 10 * MAX_SIDE)
    unnamed = [name for name in variables_of(predictors) if name.startswith("Unnamed: ") and name not in right]
    if unnamed:
        scope.notes.append(f"{listing(unnamed)} is in the model, but looks like a saved row number. If it is, drop it.")
    if not predictors and not response:
        raise InputError("There is no column to reduce besides the sensitive ones.")
    spec = Specification(
        formula=formula or ".", sensitive_formula=sensitive_formula, response=response_terms, sensitive=sensitive_terms,
        predictors=[*absorbed, *predictors], legitimate=allowed, roles=given, quotients=scope.quotients,
        notes=scope.notes,
        response_kind=response_kind, blind=blind, absorbs=absorbs, probabilities=probabilities,
    )  # fmt: skip
    if blind is None:
        spec = replace(spec, blind=_implied_blindness(spec, rather_blind))
    _check_overlap(spec, bool(spec.blind))
    names = [*variables_of([*sensitive_terms, *spec.predictors, *response_terms, *allowed]), *given.names, *also]
    return spec, attach(source, names, scope.extras)


def specify_controls(controls: Any, columns: Sequence[str], namespace: Mapping[str, Any]) -> Specification:
    """Predictors alone, for an audit to adjust for."""
    scope = Scope(dict.fromkeys(columns), namespace, None, False)
    terms = _terms(text := parsing.sensitive_text(controls, scope.columns, "controls"), scope)
    if not terms:
        raise InputError(f"controls={controls!r} names no column.")
    return Specification(
        formula=text, sensitive_formula="", response=[], sensitive=[], predictors=terms, legitimate=[], roles=Roles(),
        quotients=scope.quotients, notes=scope.notes, response_kind="number", blind=False, absorbs=False,
    )  # fmt: skip


def _calculation(code: str, scope: Scope) -> Calculation:
    if (factor := scope.parse(f"I({code})")).calls or factor.expression is None:
        raise InputError(f"{code} must be arithmetic on columns. Work it out as a column of the data.")
    return Calculation(replace(factor.expression, text=code))


def _response(left: str, scope: Scope, kind: str) -> tuple[TermList, Calculation | None]:
    """The response, and any number of trials."""
    call = r_habits.parsed_call(left, scope.namespace, "cbind", "Surv")
    written = {"cbind": "proportion", "Surv": "time"}[str(dotted(call.func))] if call else None
    if written != (kind if kind in ("proportion", "time") else None):
        raise InputError(
            "Surv(time, event) is the response of fair_cox, and cbind(successes, failures) that of a binomial "
            "fair_glm. "
            f"This model cannot take {left}."
        )
    if call is None:
        return [(replace(scope.parse(parsing.response_code(left)), labelled=kind in ("ordered", "classes")),)], None
    if kind == "time":
        r_habits.arguments(call, "time", "event")
        return [(scope.parse(parsing.response_code(left)),)], None
    successes, failures = map(ast.unparse, r_habits.arguments(call, "successes", "failures", least=2).values())
    share = scope.parse(f"I(({successes}) / (({successes}) + ({failures})))")
    assert share.expression is not None
    return [(replace(share, name=left, expression=replace(share.expression, text=left)),)], _calculation(
        f"({successes}) + ({failures})", scope
    )


def _without_offsets(right: str, scope: Scope, roles: Roles, exposes: bool) -> tuple[str, Roles]:
    """Terms such as offset(x) become roles. offset(log(t)) is the exposure t, if the model `exposes`."""
    if "offset" not in right:
        return right, roles
    kept, offsets = [], []
    for sign, part in parsing.split(right, "+-|"):
        if sign == "-" or not (call := r_habits.parsed_call(part, scope.namespace, "offset")):
            kept.append(f"{sign} {part}")
            continue
        inner = r_habits.arguments(call, "x")["x"]
        logged = r_habits.called(inner, scope.namespace, *LOGARITHMS)
        if (
            logged
            and len(logged.args) == 1
            and (column := scope.column(logged.args[0]))
            and exposes
            and roles.exposure is None
        ):
            roles = replace(roles, exposure=column)
        else:
            offsets.append(inner)
    if offsets and roles.offset is not None:
        raise InputError("There is an offset in the formula and another in offset=. Add them up in one place.")
    if offsets:
        column = None if offsets[1:] else scope.column(offsets[0])
        roles = replace(
            roles, offset=column or _calculation(" + ".join(f"({ast.unparse(each)})" for each in offsets), scope)
        )
    text = " ".join(kept).strip().removeprefix("+").strip()
    return f"1 {text}" if text[:1] in ("", "|") else text, roles


def _is_logical(scope: Scope, source: Source, code: str) -> bool:
    """Whether one side of a bar gives True or False."""
    try:
        factor = scope.parse(code)
    except InputError:  # such as a dot, or a sum in brackets
        return False
    if factor.coding is not None:
        return False
    extras: dict[Key, Any] = {name: values for name, values in scope.extras.items() if name in factor.variables}
    source = attach(source, factor.variables, extras)
    if factor.calls:  # its transforms are not learned yet
        return isinstance(ast.parse(code, mode="eval").body, ast.Compare | ast.BinOp)
    return bars.gives_flags(source, factor.column, factor.expression)


def _absorbed(text: str, scope: Scope, allowed: bool) -> TermList:
    if not allowed:
        raise InputError(
            f"Only least squares and fair_gap absorb factors after a bar, as in | {text[:60]}. Here, add each as a "
            'term with C(). For "or", both sides of the bar must be True or False.'
        )
    if len(list(parsing.split(text, "|"))) > 1 or not text:
        raise InputError('A formula takes one bar, with factors after it, as in "y ~ x | firm + year".')
    terms = _terms(text, scope)
    for term in (term for term in terms if len(term) > 1 or not (term[0].column or term[0].coding)):
        raise InputError(
            f"{':'.join(factor.name for factor in term)} cannot be absorbed: each factor after the bar is a column, or "
            "an expression inside C(). For the cells of two factors, make a column that joins their labels."
        )
    return [(replace(factor, absorbed=True, coding=None),) for (factor,) in terms]


def _are_names(values: Array) -> bool:
    return values.dtype.kind in "OU" and len(set(values.tolist())) == len(values)


def _terms(text: str, scope: Scope, dot: Sequence[str] | None = None, most: int = MAX_SIDE) -> TermList:
    """Main effects first, then interactions by their order, as R lists them."""
    side = parsing.right_side(text, dot, most)
    if not side.intercept:
        raise InputError(
            f"{text[:80]!r} removes the intercept, but the CoD is defined about the mean and needs one. "
            'Leave out the "- 1" or "0 +".'
        )
    terms: dict[frozenset[str], tuple[ParsedFactor, ...]] = {}
    for adding, codes in side.terms:
        factors = {factor.identity: factor for factor in map(scope.parse, codes)}
        if len(factors) < len(codes):
            raise InputError(f"The term {':'.join(codes)} has one column twice. For a square write I({codes[0]}**2).")
        if adding:
            terms.setdefault(frozenset(factors), tuple(factors.values()))
        elif terms.pop(frozenset(factors), None) is None and not side.dotted:
            name = ":".join(codes)
            scope.notes.append(
                f'In a formula, "- {name}" removes that term, and the model does not have it. '
                f"For a difference write I(x - {name})."
            )
    scope.quotients += [tuple(map(scope.parse, pair)) for pair in side.quotients]
    return sorted(terms.values(), key=len)


def _implied_blindness(spec: Specification, rather_blind: bool) -> bool | None:
    """An interaction with an attribute cannot be blind. Age by itself, where a band of it is sensitive, must be."""
    sensitive = set(variables_of(spec.sensitive))
    banded = sensitive - {factor.column for term in spec.sensitive for factor in term} if spec.response else set()
    attributes = {factor.identity for term in spec.sensitive for factor in term}
    reading = [term for term in spec.predictors if sensitive.intersection(variables_of([term]))]
    reads_attribute = any(factor.identity in attributes for term in reading for factor in term)
    reads_attribute |= bool((sensitive - banded).intersection(variables_of(reading)))
    if reads_attribute or sensitive.intersection(spec.roles.offsets.names):
        return False
    if rather_blind or any(banded.issuperset(variables_of([term])) for term in reading):
        return True
    return False if reading else None


def _check_overlap(spec: Specification, blind: bool) -> None:
    sensitive, response = set(variables_of(spec.sensitive)), set(variables_of(spec.response))
    must_not = advice("With {} prediction must not read ", blind=True) if blind else ""
    if response & sensitive:
        raise InputError(f"{listing(sorted(response & sensitive))} is both in the response and sensitive.")
    if both := sorted((sensitive | response).intersection(variables_of(spec.legitimate))):
        raise InputError(f"{listing(both)} cannot be a legitimate factor, as it is sensitive or the response.")
    # A blind model may read age when only a band of it is sensitive. `review` checks that it is a band.
    bare = {factor.column for term in spec.sensitive for factor in term}
    banded = sensitive - bare if blind and spec.response else set()
    attributes = {factor.identity for term in spec.sensitive for factor in term}
    shared = sensitive | response
    for term in (each for each in spec.predictors for factor in each if not shared.isdisjoint(factor.variables)):
        used, name = set(variables_of([term])), ":".join(factor.name for factor in term)
        used -= banded if attributes.isdisjoint(factor.identity for factor in term) else set()
        if used & response:
            raise InputError(f"{listing(sorted(used & response))} is on both sides of the formula. Remove it from one.")
        if used and used <= sensitive:
            raise InputError(
                f"The predictor {name} uses only sensitive columns. ",
                advice("Put it in {} alone: the model includes those terms itself. ", sensitive=""),
                "For an interaction with a sensitive column write x:s, not x*s.",
            )
        if blind and used & sensitive:
            raise InputError(must_not, f"{listing(sorted(used & sensitive))}, but the predictor {name} does.")
    if blind and sensitive.intersection(spec.roles.offsets.names):
        raise InputError(must_not, "a sensitive column, but the offset or exposure is one.")
