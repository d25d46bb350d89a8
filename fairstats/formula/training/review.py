"""What a learned design has that its author may not have meant."""

from collections.abc import Collection, Iterator, Mapping

from fairstats.data.columns import Key
from fairstats.data.labels import MAX_CODES, could_be_codes, measurements_note
from fairstats.data.summaries import ColumnSummary
from fairstats.errors import InputError, listing
from fairstats.formula.design import Factor
from fairstats.formula.syntax.parsing import quote
from fairstats.formula.syntax.specification import Specification, variables_of

MANY_LEVELS = 300


def review(
    spec: Specification,
    factors: Mapping[str, Factor],
    summaries: Mapping[str, ColumnSummary],
    columns: Mapping[Key, ColumnSummary],
    rows: int,
) -> Iterator[str]:
    """Things to warn of. `factors` and their `summaries` are by identity, and the data's `columns` by name."""
    single = {identity for identity, factor in factors.items() if len(factor.levels or ()) == 1}
    for factor in (factor for term in spec.sensitive for factor in term if factor.identity in single):
        raise InputError(f"The sensitive attribute {factor.name!r} has only one value in the rows used.")
    if spec.blind:
        _check_bands(spec, factors, columns)
    if idle := [term[0].name for term in spec.predictors if len(term) == 1 and term[0].identity in single]:
        yield f"Only one level occurs in {listing(idle)}, so it adds nothing to the model."

    for first, *others in spec.predictors if spec.absorbs and rows > 10 * MANY_LEVELS else ():
        if not others and not first.absorbed and (levels := len(factors[first.identity].levels or ())) > MANY_LEVELS:
            yield (
                f"{first.name} has {levels:,} levels, and a column for each is slow. Unless you need their standard "
                f'errors, absorb it after a bar, as in "y ~ x | {first.column or first.name}".'
            )
    for a, b in spec.quotients:  # nesting one number within another is far rarer than dividing by it
        if all(each.identity in factors and factors[each.identity].levels is None for each in (a, b)):
            yield (
                f"In a formula, {a.name}/{b.name} means {a.name} + {a.name}:{b.name}, with their product. "
                f"For their ratio write I({a.name} / {b.name})."
            )

    # A column that is also in an expression, as in age + I(age**2), is plainly meant as a number.
    attributes = {factor.identity: factor for term in spec.sensitive for factor in term}.values()
    computed = {name for factor in attributes if factor.expression for name in factor.variables}
    for factor in (each for each in attributes if each.column is not None and each.column not in computed):
        values = summaries[factor.identity].values or ()
        if factor.coding is None and len(values) > 2 and could_be_codes(values, rows) and not _like_ages(values):
            name = quote(str(factor.column))
            raise InputError(
                f"The sensitive attribute {factor.name!r} holds {len(values)} whole numbers. If they are codes for "
                f"groups, write C({name}): a line through codes would miss most gaps between those. If they measure "
                f"something, and a line is meant, write I({name})."
            )

    # A reduction of a few indicators for each answer on a scale is seldom wanted; a regression on them often is.
    reduced = (
        set()
        if spec.response or not spec.sensitive
        else {factor.identity for term in spec.predictors for factor in term}
    )
    found = [
        measurements_note(each.name, factors[each.identity].levels or (), 2 if each.identity in reduced else MAX_CODES)
        for each in reversed(spec.factors)
        if each.coding is None
        and not (each.absorbed or each.labelled)
        and each.column is not None
        and summaries[each.identity].kind == "category"
    ]
    if notes := [note for note in found if note]:
        more = f" The same goes for {len(notes) - 1:,} more of the columns." if len(notes) > 1 else ""
        yield f"{notes[0]}; for levels, wrap it in C().{more}"


def _check_bands(spec: Specification, factors: Mapping[str, Factor], columns: Mapping[Key, ColumnSummary]) -> None:
    """A blind model may read a column that an attribute is made from only if the attribute has fewer values."""
    read = set(variables_of(spec.predictors))
    for factor in (factors[each.identity] for term in spec.sensitive for each in term):
        for name in read.intersection(factor.variables):
            values = columns[name].values or columns[name].counts
            if factor.levels is None or (values and len(values) <= len(factor.levels)):
                raise InputError(
                    f"A blind model must not read {name!r}, which is all but the attribute {factor.name}. "
                    f"It may if only a band of it is sensitive, as in I(age >= 62).",
                )


def _like_ages(values: Collection[float]) -> bool:
    """An unbroken run such as 18 to 25 is a measurement. Codes start lower, or leave gaps."""
    return 10 < min(values) < 100 and max(values) - min(values) == len(values) - 1
