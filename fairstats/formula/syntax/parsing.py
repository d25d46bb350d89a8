"""A model as the caller wrote it, checked against the data's columns but not yet against its rows.

`specify` is the way in. It splits the formula's text into terms, resolves each factor, and gives a `Specification`.
Sums are split here, because patsy's parser recurses and so cannot take a long one. Whatever is more than a sum of
columns goes to the files beside this one: `operators`, `factors`, `offsets` and `bars`.
"""

import keyword
import re
import tokenize
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import patsy

from fairstats.core.arrays import MAX_SIDE
from fairstats.core.garbage import collector_paused
from fairstats.data.clusters import cluster_roles
from fairstats.data.columns import Key
from fairstats.data.frames import attach, attribute_values, column_or_extra, open_source, variables_frame
from fairstats.data.probabilities import Probabilities, split_probabilities
from fairstats.data.roles import Roles
from fairstats.data.sources import Source
from fairstats.errors import InputError, advice, listing
from fairstats.formula.expressions.expression import Calculation, Expression
from fairstats.formula.syntax import bars, offsets, operators, r_habits
from fairstats.formula.syntax.factors import read_calculation, read_factor
from fairstats.formula.syntax.rewriting import ExpressionScope

# What pandas and Dask call an index without a name when they write Parquet. Other readers make a column of it.
STORED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")

# A pattern that starts with _STRING steps over text in quotes.
_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_TOKEN = re.compile(rf"{_STRING}|[-+*/:|~()\[\]{{}}]")
_DOT = re.compile(rf"""{_STRING}|(?<![\w.)\]'"])(\.)(?![\w.])""")
_BACKTICKED = re.compile(rf"{_STRING}|`([^`]*)`")
_OPERATOR = re.compile(r"[-+*/:^~|&<>=%,() ]")
_QUOTED = re.compile(rf"Q\((?:{_STRING})\)")

# The calls that R writes as a response, and the kind of response that each stands for.
_RESPONSE_CALLS = {"cbind": "proportion", "Surv": "time"}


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
        if self.column is not None and self.coding is None:
            return f"column {self.column}"
        return self.name


TermList = list[tuple[ParsedFactor, ...]]


def factors_of(terms: TermList) -> list[ParsedFactor]:
    return [factor for term in terms for factor in term]


def variables_of(terms: TermList) -> list[str]:
    """The data's columns that these terms read, each once."""
    return list(dict.fromkeys([name for factor in factors_of(terms) for name in factor.variables]))


@dataclass(frozen=True, eq=False, kw_only=True)
class Specification:
    """A model's terms and roles, before any row is read.

    Attributes
    ----------
    predictors : any absorbed factors come first
    quotients : the two factors of each a/b
    notes : what there is to warn of
    response_kind : how the family reads the response
    blind : None if the model may be blind, but need not be
    absorbs : whether the model could take absorbed factors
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
        """Each factor once. The terms are taken from last to first, so that the first spelling of a factor wins."""
        terms = [*self.sensitive, *self.predictors, *self.response, *self.legitimate]
        return list({factor.identity: factor for factor in factors_of(terms[::-1])}.values())


class Scope:
    """What the names in a formula can refer to: the data's `columns`, and the caller's `namespace`.

    It is `loose` if no data was given. While factors are parsed it collects `notes`, `quotients`, and in `extras` the
    caller's vectors that have a value for each of the `rows`.
    """

    def __init__(
        self, columns: Mapping[str, None], namespace: Mapping[str, Any], rows: int | None, loose: bool
    ) -> None:
        self.columns = columns
        self.namespace = namespace
        self.notes: list[str] = []
        self.quotients: TermList = []
        self.extras: dict[Key, Any] = {}
        self.of_expressions = ExpressionScope(columns, namespace, rows, loose, self.extras)
        self._parsed: dict[str, ParsedFactor] = {}

    def parse(self, code: str) -> ParsedFactor:
        if code not in self._parsed:
            self._parsed[code] = self._parse(code)
        return self._parsed[code]

    def _parse(self, code: str) -> ParsedFactor:
        if code in self.columns and all(part.isidentifier() for part in code.split(".")):
            return ParsedFactor("Q('Intercept')" if code == "Intercept" else code, code)
        return ParsedFactor(code, *read_factor(code, self.of_expressions))


# From a call to its specification


@collector_paused()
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
    **role_arguments: Any,
) -> tuple[Specification, Source]:
    """Parse and check a call. Returns the specification, and the source narrowed to the columns that it uses.

    With no formula, which only a reduction allows, the predictors are all other columns under their own names.
    A dot leaves out the columns that have a role or are `reserved`. The source keeps those in `also` too.
    If `blind` is None, the formula may settle it. Failing that, the model is blind if it would `rather_blind` be.
    """
    left, right = _checked_sides(formula, sensitive, response)
    sensitive, probabilities = _name_probability_columns(sensitive)
    attribute_vectors = {} if _is_array_of_names(sensitive) else attribute_values(sensitive, True)
    if attribute_vectors:
        sensitive = list(attribute_vectors)

    loose = data is None
    if loose:
        namespace = {**namespace, **attribute_vectors}
        mentioned = [*also, *(value for value in role_arguments.values() if isinstance(value, str))]
        if legitimate is not None:
            mentioned.append(as_right_side(legitimate, (), "legitimate"))
        data = variables_frame([left, right, as_right_side(sensitive, ()), *mentioned], namespace)
    source = open_source(data)
    scope = Scope(dict.fromkeys([*map(str, source.names), *attribute_vectors]), namespace, source.length, loose)
    scope.extras.update(attribute_vectors.items())
    roles = _read_roles(role_arguments, scope)

    sensitive_formula = as_right_side(sensitive, scope.columns)
    sensitive_terms = read_terms(sensitive_formula, scope)
    if not sensitive_terms:
        raise InputError(f"sensitive={sensitive!r} names no column.")
    legitimate_terms: TermList = []
    if legitimate is not None:
        legitimate_terms = read_terms(as_right_side(legitimate, scope.columns, "legitimate"), scope)

    check_unambiguous(f"{left} ~ {right}", scope.columns)
    response_terms, trials = _read_response(left, scope, response_kind) if response else ([], None)
    roles = replace(roles, extent=trials)
    if "offset" in right:
        right, roles = offsets.take_offsets(split(right, "+-|"), scope.of_expressions, roles, exposes)
    absorbed: TermList = []
    if "|" in right:
        right, absorbed = _take_absorbed(right, scope, source, absorbs)

    taken = {*variables_of([*sensitive_terms, *response_terms, *absorbed]), *roles.names, *reserved}
    if not response:  # a reduction would carry a label such as the diagnosis into its scores
        taken.update(variables_of(legitimate_terms))
    others = [] if loose else [name for name in scope.columns if name not in taken and not STORED_INDEX.fullmatch(name)]
    spec = Specification(
        formula=formula or ".",
        sensitive_formula=sensitive_formula,
        response=response_terms,
        sensitive=sensitive_terms,
        predictors=[*absorbed, *_read_predictors(formula, right, others, scope, response)],
        legitimate=legitimate_terms,
        roles=roles,
        quotients=scope.quotients,
        notes=scope.notes,
        response_kind=response_kind,
        blind=blind,
        absorbs=absorbs,
        probabilities=probabilities,
    )
    if blind is None:
        spec = replace(spec, blind=_implied_blindness(spec, rather_blind))
    _check_overlap(spec)
    variables = variables_of([*spec.sensitive, *spec.predictors, *spec.response, *spec.legitimate])
    return spec, attach(source, [*variables, *roles.names, *also], scope.extras)


def _checked_sides(formula: str | None, sensitive: Any, response: bool) -> tuple[str, str]:
    """A regression has a `response`, and a reduction has none."""
    left, right = sides("." if formula is None and not response else formula)
    if response:
        if not (left and right):
            raise InputError(f'The formula needs a response and predictors, as in "y ~ x1 + x2", not {formula!r}.')
    elif _name_probability_columns(sensitive)[1]:
        raise InputError(
            "A reduction takes no Probabilities. Name their columns as sensitive, to remove correlation with them."
        )
    elif left:
        raise InputError(f'A reduction has no response. Write the formula as "x1 + x2", not {formula!r}.')
    return left, right


def _name_probability_columns(sensitive: Any) -> tuple[Any, list[Probabilities]]:
    """`sensitive` with any `Probabilities` replaced by the names of their columns; and those probabilities."""
    attributes = sensitive if isinstance(sensitive, list | tuple) else [sensitive]
    if not any(isinstance(attribute, Probabilities) for attribute in attributes):
        return sensitive, []
    names, probabilities = split_probabilities(sensitive)
    columns = [name for attribute in probabilities for name in attribute.columns.values()]
    return [*(names or ()), *columns], probabilities


def _is_array_of_names(sensitive: Any) -> bool:
    """An array of distinct texts is a list of names, as frame.columns.to_numpy() gives."""
    if not isinstance(sensitive, np.ndarray) or sensitive.ndim != 1:
        return False
    return sensitive.dtype.kind in "OU" and len(set(sensitive.tolist())) == len(sensitive)


def _read_roles(arguments: dict[str, Any], scope: Scope) -> Roles:
    if arguments.get("cluster") is not None:
        arguments = arguments | cluster_roles(arguments["cluster"], scope.columns)
    return Roles.of({role: column_or_extra(role, value, scope.extras) for role, value in arguments.items()})


def _read_response(left: str, scope: Scope, kind: str) -> tuple[TermList, Calculation | None]:
    """The response, and any number of trials."""
    call = None
    if left.startswith(tuple(_RESPONSE_CALLS)):
        call = r_habits.parsed_call(left, scope.namespace, *_RESPONSE_CALLS)
    written_kind = _RESPONSE_CALLS[r_habits.function_name(call)] if call else None
    needed_kind = kind if kind in _RESPONSE_CALLS.values() else None
    if written_kind != needed_kind:
        raise InputError(
            "Surv(time, event) is the response of fair_cox, and cbind(successes, failures) that of a binomial "
            f"fair_glm. This model cannot take {left}."
        )
    if call is None:
        outcome = replace(scope.parse(response_code(left)), labelled=kind in ("ordered", "classes"))
        return [(outcome,)], None
    if kind == "time":
        name = response_code(left)
        outcome = ParsedFactor(name, *read_factor(r_habits.survival_code(call), scope.of_expressions, name))
        return [(outcome,)], None
    proportion_code, trials_code = r_habits.proportion_and_trials(call)
    outcome = ParsedFactor(left, *read_factor(f"I({proportion_code})", scope.of_expressions, left))
    return [(outcome,)], read_calculation(trials_code, scope.of_expressions)


def _take_absorbed(right: str, scope: Scope, source: Source, absorbs: bool) -> tuple[str, TermList]:
    """The right side up to its bar, and the factors after it."""
    reader = bars.BarReader(split, partial(_is_logical, scope, source))
    right, after_bar = reader.separate(right, absorbs)
    if after_bar is None:
        return right, []
    terms = read_terms(after_bar, scope)
    for term in terms:
        if len(term) > 1 or not (term[0].column or term[0].coding):
            raise InputError(
                f"{_term_name(term)} cannot be absorbed: each factor after the bar is a column, or an expression "
                "inside C(). For the cells of two factors, make a column that joins their labels."
            )
    return right, [(replace(factor, absorbed=True, coding=None),) for (factor,) in terms]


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
        return bars.looks_logical(code)
    return bars.gives_flags(source, factor.column, factor.expression)


def _read_predictors(formula: str | None, right: str, others: Sequence[str], scope: Scope, response: bool) -> TermList:
    """`others` are the columns that a dot stands for, as does the lack of a formula."""
    if formula is None:
        predictors: TermList = [(ParsedFactor(name, name),) for name in others]
    else:
        most_terms = MAX_SIDE if response else 10 * MAX_SIDE
        predictors = read_terms(right, scope, list(map(quote, others)), most_terms)
    unnamed = [name for name in variables_of(predictors) if name.startswith("Unnamed: ") and name not in right]
    if unnamed:
        scope.notes.append(f"{listing(unnamed)} is in the model, but looks like a saved row number. If it is, drop it.")
    if not predictors and not response:
        raise InputError("There is no column to reduce besides the sensitive ones.")
    return predictors


def read_terms(text: str, scope: Scope, dot: Sequence[str] | None = None, most: int = MAX_SIDE) -> TermList:
    """A right side's terms: main effects first, then interactions by their order, as R lists them."""
    side = right_side(text, dot, most)
    if not side.intercept:
        raise InputError(
            f"{text[:80]!r} removes the intercept, but the CoD is defined about the mean and needs one. "
            'Leave out the "- 1" or "0 +".'
        )
    terms: dict[frozenset[str], tuple[ParsedFactor, ...]] = {}
    for adding, codes in side.terms:
        name = ":".join(codes)
        factors = {factor.identity: factor for factor in map(scope.parse, codes)}
        if len(factors) < len(codes):
            raise InputError(f"The term {name} has one column twice. For a square write I({codes[0]}**2).")
        identities = frozenset(factors)
        if adding:
            terms.setdefault(identities, tuple(factors.values()))
        elif identities in terms:
            del terms[identities]
        elif not side.dotted:
            scope.notes.append(
                f'In a formula, "- {name}" removes that term, and the model does not have it. '
                f"For a difference write I(x - {name})."
            )
    scope.quotients += [tuple(map(scope.parse, pair)) for pair in side.quotients]
    return sorted(terms.values(), key=len)


def check_not_relevelled(attributes: Iterable[ParsedFactor]) -> None:
    """For an analysis that compares groups with a reference of its own, and so would pass over the formula's."""
    for attribute in attributes:
        if attribute.coding is not None and re.search(r"\b_refs=|\bTreatment\([^)]", attribute.coding.code):
            raise InputError(
                f"{attribute.name} does not set the group that the others are compared with. ",
                advice("Name the column alone, and give that group as {}.", reference=""),
            )


def _term_name(term: tuple[ParsedFactor, ...]) -> str:
    return ":".join(factor.name for factor in term)


# Which columns the parts of a model may share


def _banded_columns(spec: Specification) -> set[str]:
    """The columns of which only a band is sensitive, as age is with I(age >= 62). A reduction has none."""
    if not spec.response:
        return set()
    return set(variables_of(spec.sensitive)) - {factor.column for factor in factors_of(spec.sensitive)}


def _implied_blindness(spec: Specification, rather_blind: bool) -> bool | None:
    """An interaction with an attribute cannot be blind. Age by itself, where a band of it is sensitive, must be."""
    sensitive = set(variables_of(spec.sensitive))
    banded = _banded_columns(spec)
    attributes = {factor.identity for factor in factors_of(spec.sensitive)}
    overlapping = [term for term in spec.predictors if sensitive.intersection(variables_of([term]))]
    if any(factor.identity in attributes for factor in factors_of(overlapping)):
        return False
    if (sensitive - banded).intersection(variables_of(overlapping)):
        return False
    if sensitive.intersection(spec.roles.offsets.names):
        return False
    if rather_blind or any(banded.issuperset(variables_of([term])) for term in overlapping):
        return True
    return False if overlapping else None


def _check_overlap(spec: Specification) -> None:
    """Refuse a column that is in two parts of the model which must not share it."""
    sensitive = set(variables_of(spec.sensitive))
    response = set(variables_of(spec.response))
    if response & sensitive:
        raise InputError(f"{listing(sorted(response & sensitive))} is both in the response and sensitive.")
    restricted = sensitive | response
    if illegitimate := sorted(restricted.intersection(variables_of(spec.legitimate))):
        raise InputError(f"{listing(illegitimate)} cannot be a legitimate factor, as it is sensitive or the response.")

    must_not_read = advice("With {} prediction must not read ", blind=True) if spec.blind else ""
    # A blind model may read age when only a band of it is sensitive. Learning checks that it is a band.
    banded = _banded_columns(spec) if spec.blind else set()
    attributes = {factor.identity for factor in factors_of(spec.sensitive)}
    for term in spec.predictors:
        used = {name for factor in term for name in factor.variables}
        if restricted.isdisjoint(used):
            continue
        if attributes.isdisjoint(factor.identity for factor in term):
            used -= banded
        name = _term_name(term)
        if used & response:
            raise InputError(f"{listing(sorted(used & response))} is on both sides of the formula. Remove it from one.")
        if used and used <= sensitive:
            raise InputError(
                f"The predictor {name} uses only sensitive columns. ",
                advice("Put it in {} alone: the model includes those terms itself. ", sensitive=""),
                "For an interaction with a sensitive column write x:s, not x*s.",
            )
        if spec.blind and used & sensitive:
            raise InputError(must_not_read, f"{listing(sorted(used & sensitive))}, but the predictor {name} does.")
    if spec.blind and sensitive.intersection(spec.roles.offsets.names):
        raise InputError(must_not_read, "a sensitive column, but the offset or exposure is one.")


# A formula's text


def quote(column: str) -> str:
    """A column's name as a formula spells it."""
    plain = all(part.isidentifier() and not keyword.iskeyword(part) for part in column.split("."))
    return column if plain and column.isascii() and column != "Intercept" else f"Q({column!r})"


def _without_backticks(text: str) -> str:
    """With R's `my column` spelt as patsy spells it."""
    text = _BACKTICKED.sub(lambda match: match.group() if match.group(1) is None else quote(match.group(1)), text)
    if "`" in re.sub(_STRING, "", text):
        raise InputError(f"A backtick in {text[:80]!r} is not closed.")
    return text


def check_unambiguous(text: str, columns: Iterable[str]) -> None:
    """Refuse text that spells out a column's whole name, such as Race/Ethnicity, but would be read in parts."""
    unquoted = re.sub(_STRING, "''", text)
    for name in columns:
        suspect = name in unquoted and _OPERATOR.search(name.strip()) and any(map(str.isalpha, name))
        if suspect and re.search(rf"(?<![\w.]){re.escape(name)}(?![\w.])", unquoted):
            raise InputError(
                f"{name!r} is ambiguous: it is the name of a column, but a formula would read it in parts. For the "
                f"column write `{name}` or Q({name!r}). For the formula's meaning, put a space inside it."
            )


def has_dot(text: str) -> bool:
    return any(match.group(1) for match in _DOT.finditer(text))


def split(text: str, separators: str) -> Iterator[tuple[str, str]]:
    """The parts between separators that are outside brackets and quotes, each with the separator before it."""
    depth = 0
    start = 0
    separator = ""
    for match in _TOKEN.finditer(text):
        token = match.group()
        if token in "([{":
            depth += 1
        elif token in ")]}":
            depth -= 1
        elif depth == 0 and token in separators:
            yield separator, text[start : match.start()].strip()
            separator = token
            start = match.end()
    yield separator, text[start:].strip()


def sides(formula: object) -> tuple[str, str]:
    """What stands left and right of the tilde. Without one, all of it is the right side."""
    if not isinstance(formula, str):
        raise InputError(f'The formula must be text such as "y ~ x1 + x2", not {type(formula).__name__}.')
    parts = [part for _, part in split(_without_backticks(formula), "~")]
    if len(parts) > 2:
        raise InputError(f"The formula {formula!r} has more than one ~.")
    return ("", parts[0]) if len(parts) == 1 else (parts[0], parts[1])


def response_code(text: str) -> str:
    """The left side is one Python expression, so its operators are arithmetic, as in R."""
    if _QUOTED.fullmatch(text):
        return text
    try:
        return str(patsy.EvalFactor(" ".join(text.splitlines())).code)
    except (patsy.PatsyError, AssertionError, SyntaxError, tokenize.TokenError):
        r_habits.check_syntax(text)
        raise InputError(f"Cannot read the response {text[:80]!r}.") from None


def as_right_side(sensitive: object, columns: Collection[str], argument: str = "sensitive") -> str:
    """`sensitive`, or an `argument` like it, as a formula's right side."""
    if isinstance(sensitive, str):
        if sensitive in columns:
            return quote(sensitive)
        left, right = sides(sensitive)
        if left:
            raise InputError(f'{argument} takes only a formula\'s right side, such as "race + age", not {sensitive!r}.')
        if right:
            check_unambiguous(right, columns)
            return right
    elif isinstance(sensitive, Collection) and not hasattr(sensitive, "iloc"):
        names = [quote(str(name)) for name in sensitive if isinstance(name, str | int)]
        if 0 < len(names) == len(sensitive):
            return " + ".join(names)
    raise InputError(f'{argument} must name at least one column, as in "race + age" or ["race", "age"].')


@dataclass
class RightSide:
    """Each term with whether it is added or removed, each a/b, and whether there is an intercept and a dot."""

    terms: list[tuple[bool, operators.TermCodes]] = field(default_factory=list)
    quotients: list[operators.TermCodes] = field(default_factory=list)
    intercept: bool = True
    dotted: bool = False


def right_side(text: str, dot: Sequence[str] | None = None, most: int = MAX_SIDE) -> RightSide:
    """`dot` holds the quoted names that "." stands for. No part of the sum may expand to over `most` terms."""
    parts = list(split(text, "+-"))
    if not parts[-1][1]:
        raise InputError(f"A term is missing at the end of {text!r}.")
    side = RightSide()
    adding = True
    for sign, part in parts:
        if sign == "-":
            adding = not adding
        if not part:  # signs in a row combine
            continue
        if part == "1":
            side.intercept = adding
        elif part == "0":
            side.intercept = not adding
        elif part.isidentifier() or _QUOTED.fullmatch(part):
            side.terms.append((adding, (part,)))
        else:
            part = " ".join(part.splitlines())
            side.dotted |= has_dot(part)
            expansion = _expand(part, dot, most)
            side.terms += [(adding, term) for term in expansion.terms]
            side.quotients += expansion.quotients
            removes_only_intercept = not adding and not expansion.terms
            if removes_only_intercept or not expansion.keeps_intercept:
                side.intercept = False
        adding = True
    return side


def _expand(part: str, dot: Sequence[str] | None, most: int) -> operators.Expansion:
    """The terms of a part of a sum that is more than a name."""
    if not has_dot(part):
        return operators.expand(part, most, from_dot=False)
    if not dot:
        raise InputError('"." stands for the data\'s other columns, and here there are none. Name the columns.')
    if part == ".":
        return operators.Expansion([(name,) for name in dot], [], True)
    everything = operators.balanced_sum(dot)
    part = _DOT.sub(lambda match: everything if match.group(1) else match.group(), part)
    return operators.expand(part, most, from_dot=True)
