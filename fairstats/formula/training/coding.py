"""From terms to named columns. patsy decides the contrasts; it sees the levels, never the rows."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import patsy
from patsy.contrasts import code_contrast_matrix

from fairstats.core.arrays import MAX_SIDE, check_side
from fairstats.errors import InputError
from fairstats.formula.design import Factor, Subterm

Term = tuple[int, ...]


class _StandIn:
    """A factor in patsy's protocol, which answers with a prototype of its value."""

    origin = None

    def __init__(self, position: int, factor: Factor, contrast: Any) -> None:
        self.position, self.factor, self.contrast = position, factor, contrast

    def name(self) -> str:
        return f"f{self.position}"

    def memorize_passes_needed(self, state: dict[str, Any], environment: Any) -> int:
        return 0

    def eval(self, state: dict[str, Any], data: Any) -> Any:
        if self.factor.levels is None:
            return np.zeros((1, self.factor.width))
        return patsy.builtins.C([], self.contrast, self.factor.levels)


def _subterm(term: Term, factors: Sequence[Factor], codings: Mapping[int, Any]) -> Subterm:
    if len(term) == 1 and not codings and factors[term[0]].width == 1:
        return Subterm(term, (None,), (factors[term[0]].name,))
    labels = []
    for position in term:
        factor = factors[position]
        numbered = [f"[{column}]" for column in range(factor.width)] if factor.width > 1 else [""]
        suffixes = codings[position].column_suffixes if position in codings else numbered
        labels.append([factor.name + suffix for suffix in suffixes])
    names = tuple(":".join(reversed(parts)) for parts in itertools.product(*reversed(labels)))
    return Subterm(term, tuple(codings[position].matrix if position in codings else None for position in term), names)


def check_width(terms: Sequence[Term], factors: Sequence[Factor], rows: int | None = None) -> None:
    """Refuse too many columns before any contrast matrix is made. A reduction of few `rows` may be wide."""
    sizes = [factor.width if factor.levels is None else max(len(factor.levels) - 1, 1) for factor in factors]
    widths = [math.prod(sizes[position] for position in term) for term in terms]
    if sum(widths) > MAX_SIDE:
        widest = ":".join(factors[position].name for position in terms[widths.index(max(widths))])
        side = max(max(widths), min(sum(widths), rows or sum(widths)))
        check_side(side, f"The model, whose widest term is {widest},")


def code_terms(
    terms: Sequence[Term], factors: Sequence[Factor], contrasts: Mapping[int, Any], beside: Sequence[Term] = ()
) -> tuple[Subterm, ...]:
    """Full-rank coding of `terms`, given an intercept and the terms `beside`."""

    def numeric(term: Term) -> frozenset[int]:
        return frozenset(position for position in term if factors[position].levels is None)

    # A term's coding depends only on terms with the same numeric factors, so most need not go through patsy.
    mixed = {numeric(term) for term in terms if len(numeric(term)) < len(term)}
    involved = [term for term in (*beside, *terms) if numeric(term) in mixed]
    stand_ins = {at: _StandIn(at, factors[at], contrasts.get(at)) for term in involved for at in term}
    as_patsy = {term: patsy.Term([stand_ins[position] for position in term]) for term in involved}
    codings = {}
    if involved:
        termlist = [patsy.INTERCEPT, *as_patsy.values()]
        (info,) = patsy.design_matrix_builders([termlist], lambda: iter([{}]), patsy.EvalEnvironment([]))
        codings = info.term_codings
    subterms = []
    for term in terms:
        if term not in as_patsy:
            subterms.append(_subterm(term, factors, {}))
            continue
        for subterm in codings[as_patsy[term]]:
            matrices = {stand_in.position: matrix for stand_in, matrix in subterm.contrast_matrices.items()}
            subterms.append(_subterm(tuple(stand_in.position for stand_in in subterm.factors), factors, matrices))
    return tuple(subterms)  # one without columns still makes a new level of its factor an unseen one


def code_indicators(
    terms: Sequence[Term], factors: Sequence[Factor], contrasts: Mapping[int, Any]
) -> tuple[Subterm, ...]:
    """An indicator for every level, so that no level is the reference."""

    def coded(at: int) -> Any:
        return code_contrast_matrix(contrasts.get(at) is None, factors[at].levels, contrasts.get(at), patsy.Treatment)

    return tuple(_subterm(term, factors, {at: coded(at) for at in term if factors[at].levels}) for term in terms)


def check_contrast(factor: Factor, contrast: Any) -> None:
    """Try a contrast on its own, so that a failure names the term."""
    levels = factor.levels or ()
    try:
        matrix = code_contrast_matrix(False, levels, contrast, default=patsy.Treatment).matrix
    except Exception as error:
        raise InputError(
            f"The contrast in {factor.name} does not suit its levels: {getattr(error, 'message', error)}."
        ) from None
    if len(matrix) != len(levels):
        raise InputError(f"The contrast in {factor.name} has {len(matrix)} rows, but {len(levels)} levels occur.")
