"""Learning a design from all of the training rows: their kinds and levels, and the columns that code each term.

`learn` is the way in. It summarises the columns in one pass, learns each factor, codes the terms, and reviews the
result for what its author may not have meant. Expressions take more passes, which are in `expression_passes`.
"""

import itertools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import patsy

from fairstats.core.arrays import MAX_SIDE, check_side
from fairstats.core.garbage import collector_paused
from fairstats.data.columns import Key, fold, in_order, label_of
from fairstats.data.probabilities import ProbableGroups
from fairstats.data.roles import Roles
from fairstats.data.sources import Memory, Source
from fairstats.data.variables import (
    ABSORBED,
    BARE,
    CLUSTER,
    CODED,
    INSIDE,
    MAX_CODES,
    ColumnSummary,
    DataSummary,
    Variable,
    check_level_count,
    check_not_numbers,
    could_be_codes,
    date_error,
    measurements_note,
    merge_spellings,
    near_spellings,
)
from fairstats.errors import InputError, advice, check_choice, listing, warn
from fairstats.formula.design import Design, Factor, Subterm, Terms
from fairstats.formula.model_data import TrainingData
from fairstats.formula.syntax.parsing import ParsedFactor, Specification, TermList, factors_of, quote, variables_of
from fairstats.formula.training import contrasts
from fairstats.formula.training.expression_passes import TrainingRows, learn_expressions, summarise_expressions
from fairstats.formula.training.one_pass import SummingSource
from fairstats.formula.training.responses import LABELLED, check_response_labels, with_baseline

# A factor with more levels than this is better absorbed.
MANY_LEVELS = 300

# A term, as the positions of its factors in the design.
Term = tuple[int, ...]


class LearnedFactor(NamedTuple):
    """A factor of the design, the summary of its values, and any contrast that C() asks for."""

    factor: Factor
    summary: ColumnSummary
    contrast: Any = None


def learn(
    spec: Specification,
    source: Source,
    missing: str = "drop",
    *,
    fold_of: Design | None = None,
    gaps: bool = False,
    quiet: bool = False,
) -> TrainingData:
    """Read the rows as often as the formula needs: once, unless it has expressions.

    For a cross-validation fold, `fold_of` is the design on all rows, which has passed the checks already. A model that
    can do with `gaps` in its predictors keeps those rows too, if it keeps any.
    """
    _check_missing_option(spec, missing, gaps)
    roles, notes_on_weights = spec.roles.measured(source, quiet)
    uses = _uses_of_columns(spec)
    if missing == "keep":
        needed = variables_of([*([] if gaps else spec.predictors), *spec.response, *spec.legitimate])
    else:
        needed = list(uses)
    required = list(dict.fromkeys([*needed, *roles.names]))
    optional = set(uses).difference(needed)

    summary = _first_pass(spec, source, roles, uses, required)
    _check_rows_are_left(summary, missing, optional)
    variables, notes = _learn_variables(summary, uses)
    if fold_of is not None:
        variables = dict(fold_of.variables)
    learned = _learn_factors(spec, TrainingRows(roles, required, variables, optional), source, summary, fold_of)
    design = _assemble(spec, learned, variables, summary.counts.used)

    if fold_of is None:
        probabilities = tuple(ProbableGroups.of(attribute, source) for attribute in spec.probabilities)
        notes += [*source.notes(), *spec.notes, *_review(spec, learned, summary)]
        if not quiet:
            for note in notes:
                warn(note)
    else:
        probabilities = fold_of.probabilities
    design = replace(design, probabilities=probabilities)

    fitted_design = design
    if missing == "keep":
        fitted_design = design.response_only if gaps else design.without_attributes
    return TrainingData(
        source,
        fitted_design,
        roles,
        whole_design=design,
        counts=summary.counts,
        notes=(*notes, *notes_on_weights),
        lone_levels=_lone_levels(learned, design.absorbed),
    )


def learn_and_sum(spec: Specification, source: Source, missing: str) -> TrainingData:
    """As `learn`, for a caller who will ask for the moments. From files, they are summed in the same reading."""
    if source.in_memory and not any(factor.expression for factor in spec.factors):  # those may make cycles of arrays
        with collector_paused():
            return learn(spec, source, missing)
    guess = _guess_from_first_chunk(spec, source, missing)
    if guess is None:
        return learn(spec, source, missing)
    summing = SummingSource(source, guess)
    return summing.with_moments(learn(spec, summing, missing))


def _guess_from_first_chunk(spec: Specification, source: Source, missing: str) -> TrainingData | None:
    """None if a guess would save no reading of files, or could not be right."""
    if source.in_memory or spec.absorbed or any(factor.calls for factor in spec.factors):
        return None
    if (first := source.first_chunk()) is None:
        return None
    try:
        guess = learn(spec, Memory(first), missing, quiet=True)
    except InputError:  # if the rows are at fault, the real design will say so
        return None
    will_be_refused = len(guess.design.names) > MAX_SIDE
    return None if will_be_refused else guess


# The columns


def _check_missing_option(spec: Specification, missing: str, gaps: bool) -> None:
    check_choice("missing", missing, ("drop", "raise", "keep") if spec.response else ("drop", "raise"))
    if missing == "keep" and not spec.blind and not gaps:
        raise InputError(advice("{} needs {}: any other model reads the attributes.", missing="keep", blind=True))
    if missing == "keep" and spec.absorbed:
        raise InputError(
            advice("With {} the bound covers only some rows, so no factor can be absorbed. Use C().", missing="keep")
        )


def _use_of(factor: ParsedFactor) -> str:
    if factor.absorbed:
        return ABSORBED
    return CODED if factor.coding or factor.labelled else BARE


def _uses_of_columns(spec: Specification) -> dict[str, set[str]]:
    """Every way in which the terms use each column."""
    uses: dict[str, set[str]] = {}
    for factor in spec.factors:
        for name in factor.variables:
            uses.setdefault(name, set()).add(INSIDE if factor.expression else _use_of(factor))
    return uses


def _first_pass(
    spec: Specification, source: Source, roles: Roles, uses: Mapping[str, set[str]], required: Sequence[Key]
) -> DataSummary:
    """Summarise the columns on the rows that have all of the `required` ones."""
    leading_use: dict[Key, str] = dict.fromkeys(roles.clusters, CLUSTER)
    for name, column_uses in uses.items():
        # A column under C() needs its labels counted even if it is a number.
        leading_use[name] = min(column_uses, key=(CODED, ABSORBED, BARE, INSIDE).index)
    may_be_codes = set(variables_of(spec.sensitive))
    if spec.response_kind == "event":
        may_be_codes.update(variables_of(spec.response))
    summary = source.reduce(partial(DataSummary.of, names=required, uses=leading_use, roles=roles, few=may_be_codes))
    if summary is None or not summary.counts.total:
        raise InputError("The data has no rows.")
    return summary


def _check_rows_are_left(summary: DataSummary, missing: str, optional: set[str]) -> None:
    counts = summary.counts
    if missing == "raise" and counts.missing:
        raise InputError(f'Values are missing in {listing(counts.missing)}. Fill them, or pass missing="drop".')
    if not counts.used:
        raise InputError(f"No rows are left to fit. {counts.describe()}")
    if empty := list(optional.difference(summary.columns)):
        raise InputError(f"The column {empty[0]!r} is missing in every row that can be used.")


def _learn_variables(summary: DataSummary, uses: Mapping[str, set[str]]) -> tuple[dict[str, Variable], list[str]]:
    """The variables that the terms read, and notes on the spelling of any column's labels."""
    variables = {}
    notes = []
    for name, column in summary.columns.items():
        spellings = None
        if column.kind == "text" and column.counts is not None:
            spellings, note = merge_spellings(name, column.counts)
            if note:
                notes.append(note)
        if column.counts:
            notes += near_spellings(name, spellings.values() if spellings else column.counts)
        if isinstance(name, str) and name in uses:
            in_expression = INSIDE in uses[name]
            categories = column.categories() if column.kind == "category" and in_expression else None
            variables[name] = Variable(column.kind, spellings, categories, column.ordered)
    return variables, notes


# The factors


def _learn_factors(
    spec: Specification, rows: TrainingRows, source: Source, summary: DataSummary, fold_of: Design | None
) -> dict[str, LearnedFactor]:
    """By identity, in the order of the design."""
    responses = {term[0].identity for term in spec.response}
    events = responses if spec.response_kind == "event" else set()
    expressions = {}
    computed: Mapping[str, ColumnSummary] = {}
    if uses := {parsed.name: _use_of(parsed) for parsed in spec.factors if parsed.expression}:
        expressions = learn_expressions(spec.factors, source, rows)
        computed = summarise_expressions(expressions, uses, source, rows, events)

    learned = {}
    for parsed in spec.factors:
        if parsed.expression:
            values = computed[parsed.name]
            variable = Variable(values.kind)
        else:
            values = summary.columns[str(parsed.column)]
            variable = rows.variables[str(parsed.column)]
        contrast = None
        if _use_of(parsed) == BARE and values.kind == "number":
            factor = Factor(parsed.name, parsed.column, expressions.get(parsed.name), width=values.width)
        else:
            factor = Factor(parsed.name, parsed.column, expressions.get(parsed.name))
            factor, contrast = _with_levels(factor, parsed, values, variable, checked=fold_of is None)
        if contrast is not None and parsed.identity in responses:
            factor = with_baseline(factor, contrast, spec.response_kind)
        numbers = () if parsed.coding else values.values or ()
        if parsed.identity in events and len(numbers) == 2 and numbers != {0, 1}:  # such as 1 and 2, which are labels
            factor = replace(factor, levels=tuple(sorted(map(label_of, numbers))))
        learned[parsed.identity] = LearnedFactor(factor, values, contrast)

    if spec.response_kind in LABELLED:
        outcome = learned[spec.response[0][0].identity]
        check_response_labels(spec, outcome.factor, outcome.summary, fold_of)
    return learned


def _with_levels(
    factor: Factor, parsed: ParsedFactor, summary: ColumnSummary, variable: Variable, checked: bool
) -> tuple[Factor, Any]:
    """A categorical factor, and the contrast asked for it. A fold's labels are not `checked` again."""
    counts = dict(summary.counts or ())
    if _use_of(parsed) == BARE and checked:
        if summary.kind == "date":
            raise date_error(summary.name)
        if summary.kind == "text":
            check_not_numbers(summary.name, counts)
            check_level_count(summary.name, len(set(map(fold, counts))))
    factor = replace(factor, levels=tuple(in_order(map(variable.spell, counts), summary.orders)))
    if parsed.coding is None:
        return factor, None
    return contrasts.apply_coding(factor, parsed.coding, variable, summary.orders, checked)


def _lone_levels(learned: Mapping[str, LearnedFactor], absorbed: Collection[int]) -> tuple[str, ...]:
    """The levels that only one row has."""
    lone = []
    for position, (factor, summary, _) in enumerate(learned.values()):
        if position not in absorbed and summary.counts:
            lone += [f"{factor.name} = {level!r}" for level in factor.levels or () if summary.counts.get(level) == 1]
    return tuple(lone)


# From terms to named columns


def _assemble(
    spec: Specification, learned: Mapping[str, LearnedFactor], variables: Mapping[str, Variable], rows: int
) -> Design:
    positions = {identity: position for position, identity in enumerate(learned)}
    factors = tuple(factor for factor, _, _ in learned.values())
    coder = TermCoder(factors, [contrast for _, _, contrast in learned.values()])

    def numbered(terms: TermList) -> list[Term]:
        return [tuple(positions[factor.identity] for factor in term) for term in terms]

    absorbed = tuple(positions[factor.identity] for factor in spec.absorbed)
    sensitive = numbered(spec.sensitive)
    predictors = numbered(spec.predictors[len(absorbed) :])
    legitimate = numbered(spec.legitimate)
    response = numbered(spec.response)
    coder.check_width(sensitive + predictors, None if response else rows)
    coder.check_width(sensitive + legitimate)

    # An absorbed factor has no columns until a fit gives it some.
    stand_ins = [Subterm((position,), (np.empty((factors[position].n_levels, 0)),), ()) for position in absorbed]
    subterms = coder.full_rank(predictors, beside=sensitive) if response else coder.indicators(predictors)
    outcome = [_response_subterm(term[0], factors[term[0]], spec.response_kind) for term in response]
    return Design(
        formula=spec.formula,
        sensitive_formula=spec.sensitive_formula,
        variables=variables,
        factors=factors,
        sensitive=Terms(coder.full_rank(sensitive)),
        predictors=Terms((*stand_ins, *subterms)),
        response=Terms(tuple(outcome)),
        legitimate=Terms(coder.full_rank(legitimate)),
        absorbed=absorbed,
        has_intercept=spec.has_intercept,
    )


class TermCoder:
    """Codes terms, given each factor and the contrast asked for it. patsy sees the levels, never the rows."""

    def __init__(self, factors: Sequence[Factor], contrasts: Sequence[Any]) -> None:
        self.factors = factors
        self.contrasts = contrasts

    def check_width(self, terms: Sequence[Term], rows: int | None = None) -> None:
        """Refuse too many columns before any contrast matrix is made. A reduction of few `rows` may be wide."""
        sizes = [factor.width if factor.levels is None else max(factor.n_levels - 1, 1) for factor in self.factors]
        widths = [math.prod(sizes[position] for position in term) for term in terms]
        total = sum(widths)
        if total > MAX_SIDE:
            widest = ":".join(self.factors[position].name for position in terms[widths.index(max(widths))])
            side = max(max(widths), min(total, rows or total))
            check_side(side, f"The model, whose widest term is {widest},")

    def full_rank(self, terms: Sequence[Term], beside: Sequence[Term] = ()) -> tuple[Subterm, ...]:
        """Full-rank coding of `terms`, given an intercept and the terms `beside`.

        A subterm without columns is kept, since it still makes a new level of its factor an unseen one.
        """
        # A term's coding depends only on terms with the same numeric factors, so most need not go through patsy.
        beside_labels = {self._numeric(term) for term in terms if len(self._numeric(term)) < len(term)}
        codings = self._patsy_codings([term for term in (*beside, *terms) if self._numeric(term) in beside_labels])
        subterms = []
        for term in terms:
            if term not in codings:
                subterms.append(self._subterm(term, {}))
                continue
            for part in codings[term]:
                matrices = {prototype.position: matrix for prototype, matrix in part.contrast_matrices.items()}
                subterms.append(self._subterm(tuple(prototype.position for prototype in part.factors), matrices))
        return tuple(subterms)

    def indicators(self, terms: Sequence[Term]) -> tuple[Subterm, ...]:
        """An indicator for every level, so that no level is the reference, unless a contrast was asked for."""
        subterms = []
        for term in terms:
            matrices = {
                position: contrasts.contrast_matrix(self.factors[position], self.contrasts[position])
                for position in term
                if self.factors[position].levels
            }
            subterms.append(self._subterm(term, matrices))
        return tuple(subterms)

    def _numeric(self, term: Term) -> frozenset[int]:
        return frozenset(position for position in term if self.factors[position].levels is None)

    def _patsy_codings(self, terms: Sequence[Term]) -> dict[Term, list[patsy.SubtermInfo]]:
        if not terms:
            return {}
        prototypes = {
            position: _FactorPrototype(position, self.factors[position], self.contrasts[position])
            for term in terms
            for position in term
        }
        patsy_terms = {term: patsy.Term([prototypes[position] for position in term]) for term in terms}
        termlist = [patsy.INTERCEPT, *patsy_terms.values()]
        (info,) = patsy.design_matrix_builders([termlist], lambda: iter([{}]), patsy.EvalEnvironment([]))
        return {term: info.term_codings[patsy_term] for term, patsy_term in patsy_terms.items()}

    def _subterm(self, term: Term, matrices: Mapping[int, patsy.ContrastMatrix]) -> Subterm:
        """With its columns named as patsy names them. `matrices` code its categorical factors."""
        if len(term) == 1 and not matrices and self.factors[term[0]].width == 1:
            return Subterm(term, (None,), (self.factors[term[0]].name,))
        names_by_factor = []
        for position in term:
            factor = self.factors[position]
            if position in matrices:
                suffixes = matrices[position].column_suffixes
            elif factor.width > 1:
                suffixes = [f"[{column}]" for column in range(factor.width)]
            else:
                suffixes = [""]
            names_by_factor.append([factor.name + suffix for suffix in suffixes])
        # The first factor's columns vary fastest.
        names = tuple(":".join(reversed(parts)) for parts in itertools.product(*reversed(names_by_factor)))
        codings = tuple(matrices[position].matrix if position in matrices else None for position in term)
        return Subterm(term, codings, names)


class _FactorPrototype:
    """A factor in patsy's protocol, which answers with a prototype of its value."""

    origin = None

    def __init__(self, position: int, factor: Factor, contrast: Any) -> None:
        self.position = position
        self.factor = factor
        self.contrast = contrast

    def name(self) -> str:
        return f"f{self.position}"

    def memorize_passes_needed(self, state: dict[str, Any], environment: Any) -> int:
        return 0

    def eval(self, state: dict[str, Any], data: Any) -> Any:
        if self.factor.levels is None:
            return np.zeros((1, self.factor.width))
        return patsy.builtins.C([], self.contrast, self.factor.levels)


def _response_subterm(position: int, factor: Factor, kind: str) -> Subterm:
    """The response as one column of numbers: an amount, 0 or 1, or a position among labels."""
    if factor.levels is None:
        if factor.width != 1:
            raise InputError(f"The response must be one column, but {factor.name} gives {factor.width}.")
        return Subterm((position,), (None,), (factor.name,))
    if factor.n_levels == 1:
        raise InputError(f"The response {factor.name!r} has only one value, {factor.levels[0]!r}.")
    if factor.n_levels > 2 and kind not in LABELLED:
        if note := measurements_note(factor.name, factor.levels, 2):
            raise InputError(f"The response {note}.")
        raise InputError(
            f"The response {factor.name!r} must be numbers or have two labels, but has {listing(factor.levels)}. "
            f"To model one of them write I({factor.name} == {factor.levels[-1]!r}). For all, fair_glm has multinomial "
            "and ordinal families."
        )
    ranks = np.arange(factor.n_levels, dtype=float)
    return Subterm((position,), (ranks[:, None],), (factor.name,))


# What a design has that its author may not have meant


def _review(spec: Specification, learned: Mapping[str, LearnedFactor], summary: DataSummary) -> list[str]:
    """Refuse attributes that cannot be meant, and return what there is to warn of."""
    factors = {identity: factor for identity, (factor, _, _) in learned.items()}
    for attribute in factors_of(spec.sensitive):
        if factors[attribute.identity].n_levels == 1:
            raise InputError(f"The sensitive attribute {attribute.name!r} has only one value in the rows used.")
    if spec.blind:
        _check_bands(spec, factors, summary.columns)
    _check_not_codes(spec, learned, summary.counts.used)
    return [
        *_notes_on_levels(spec, factors, summary.counts.used),
        *_notes_on_quotients(spec, factors),
        *_notes_on_measurements(spec, learned),
    ]


def _check_bands(spec: Specification, factors: Mapping[str, Factor], columns: Mapping[Key, ColumnSummary]) -> None:
    """A blind model may read a column that an attribute is made from only if the attribute has fewer values."""
    predictor_columns = set(variables_of(spec.predictors))
    for parsed in factors_of(spec.sensitive):
        attribute = factors[parsed.identity]
        for name in predictor_columns.intersection(attribute.variables):
            values = columns[name].values or columns[name].counts
            if attribute.levels is None or (values and len(values) <= attribute.n_levels):
                raise InputError(
                    f"A blind model must not read {name!r}, which is all but the attribute {attribute.name}. "
                    "It may if only a band of it is sensitive, as in I(age >= 62)."
                )


def _check_not_codes(spec: Specification, learned: Mapping[str, LearnedFactor], rows: int) -> None:
    """Refuse an attribute of a few whole numbers, unless the formula says whether they are groups or amounts."""
    attributes = {factor.identity: factor for factor in factors_of(spec.sensitive)}.values()
    # A column that is also in an expression, as in age + I(age**2), is plainly meant as a number.
    in_expressions = {name for attribute in attributes if attribute.expression for name in attribute.variables}
    for attribute in attributes:
        if attribute.column is None or attribute.column in in_expressions or attribute.coding is not None:
            continue
        values = learned[attribute.identity].summary.values or ()
        if len(values) > 2 and could_be_codes(values, rows) and not _like_ages(values):
            name = quote(attribute.column)
            raise InputError(
                f"The sensitive attribute {attribute.name!r} holds {len(values)} whole numbers. If they are codes for "
                f"groups, write C({name}): a line through codes would miss most gaps between those. If they measure "
                f"something, and a line is meant, write I({name})."
            )


def _like_ages(values: Collection[float]) -> bool:
    """An unbroken run such as 18 to 25 is a measurement. Codes start lower, or leave gaps."""
    return 10 < min(values) < 100 and max(values) - min(values) == len(values) - 1


def _notes_on_levels(spec: Specification, factors: Mapping[str, Factor], rows: int) -> Iterator[str]:
    """Of predictors with one level, or with very many."""
    main_effects = [term[0] for term in spec.predictors if len(term) == 1]
    if constant := [parsed.name for parsed in main_effects if factors[parsed.identity].n_levels == 1]:
        yield f"Only one level occurs in {listing(constant)}, so it adds nothing to the model."
    if not spec.absorbs or rows <= 10 * MANY_LEVELS:
        return
    for parsed in main_effects:
        n_levels = factors[parsed.identity].n_levels
        if n_levels > MANY_LEVELS and not parsed.absorbed:
            yield (
                f"{parsed.name} has {n_levels:,} levels, and a column for each is slow. Unless you need their standard "
                f'errors, absorb it after a bar, as in "y ~ x | {parsed.column or parsed.name}".'
            )


def _notes_on_quotients(spec: Specification, factors: Mapping[str, Factor]) -> Iterator[str]:
    """Nesting one number within another is far rarer than dividing by it."""
    for a, b in spec.quotients:
        if all(parsed.identity in factors and factors[parsed.identity].levels is None for parsed in (a, b)):
            yield (
                f"In a formula, {a.name}/{b.name} means {a.name} + {a.name}:{b.name}, with their product. "
                f"For their ratio write I({a.name} / {b.name})."
            )


def _notes_on_measurements(spec: Specification, learned: Mapping[str, LearnedFactor]) -> Iterator[str]:
    """One note for all the categories whose labels look like measurements."""
    # A reduction of a few indicators for each answer on a scale is seldom wanted; a regression on them often is.
    is_reduction = bool(spec.sensitive) and not spec.response
    reduced = {parsed.identity for parsed in factors_of(spec.predictors)} if is_reduction else set()
    notes = []
    for parsed in reversed(spec.factors):
        factor, summary, _ = learned[parsed.identity]
        if summary.kind == "category" and parsed.column is not None and _use_of(parsed) == BARE:
            most_levels = 2 if parsed.identity in reduced else MAX_CODES
            if note := measurements_note(parsed.name, factor.levels or (), most_levels):
                notes.append(note)
    if notes:
        more = f" The same goes for {len(notes) - 1:,} more of the columns." if len(notes) > 1 else ""
        yield f"{notes[0]}; for levels, wrap it in C().{more}"
