"""`fair_gap`: from its arguments to a payroll, and from that to its analysis."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from fairstats.audit.adjusting.strata import by_columns
from fairstats.audit.options import AuditOptions
from fairstats.data.columns import Key
from fairstats.data.frames import attach, caller_namespace, column_or_extra, open_source, snapshot
from fairstats.errors import InputError, advice, check_choice, check_integer, check_number, warn
from fairstats.formula.syntax import parsing
from fairstats.formula.syntax.parsing import specify
from fairstats.inference.sandwich import LEVERAGE_POWERS
from fairstats.pay.analysis import PayAnalysis
from fairstats.pay.cautions import gap_cautions
from fairstats.pay.left_side import LeftSide
from fairstats.pay.options import GapOptions
from fairstats.pay.reading import PayColumns, read_payroll
from fairstats.pay.references import choose_references
from fairstats.pay.results import GapResults


def fair_gap(
    formula: str,
    data: Any,
    *,
    sensitive: Any,
    reference: Mapping[str, Any] | None = None,
    hours: Any = None,
    variable: Any = None,
    by: Any = None,
    entity: Any = None,
    weights: Any = None,
    cluster: Any = None,
    bins: Mapping[str, Any] | None = None,
    intersections: bool | Sequence[Sequence[str]] = True,
    limit: float = 0.05,
    tolerance: float = 0.05,
    min_size: int = 5,
    cov_type: str | None = None,
    level: float = 0.95,
) -> GapResults:
    """Measure pay gaps, before and after allowing for jobs and experience, and find what explains them.

    Every gap is a share of the reference group's pay, and is positive when the group is paid less.

    Parameters
    ----------
    formula : str
        Log pay and the controls that may rightly explain it, as in ``"np.log(pay) ~ tenure + grade | site"``. Factors
        after the bar may have any number of levels. Without the logarithm, the model is in money.
    data : frame
        A row for each person, in memory.
    sensitive : str or list of str
        The attributes' columns. One regression has them all, so each adjusted gap holds the others equal.
    reference : dict, optional
        From attribute to the group that the others are compared with. The default is the men, where the labels say who
        they are, and otherwise the largest group.
    hours : str or array of shape (n,), optional
        The hours that the pay is for, or a share of full time. Gaps are then in pay for one unit of those, while raises
        and budgets are in the money that is paid. A left side that divides by a column means the same.
    variable : str, list of str or array of shape (n,), optional
        Bonuses or other variable pay, in the money that is paid. Several columns are added up.
    by : str, list of str or array of shape (n,), optional
        The category of worker. Each is also analysed by itself.
    entity : str or array of shape (n,), optional
        The legal entity that employs each person. Each gets its own gaps, quartiles and categories.
    weights : str or array of shape (n,), optional
        Sampling weights.
    cluster : str or array of shape (n,), optional
        Clusters for the standard errors, or two columns of them, as in ``"site + year"``.
    bins, intersections
        As in `fair_audit`.
    limit : float
        A category is flagged when its gap in mean total pay, ordinary and variable together, is at least this, in
        either direction.
    tolerance : float
        Each adjusted gap is tested against this.
    min_size : int
        No published figure, and no sum or difference of them, is of fewer people than this.
    cov_type : {"HC0", "HC1", "HC2", "HC3"}, optional
        The standard errors. The default is HC3, or HC1 with clusters or a bar.
    level : float
        Of the intervals and tests.

    Returns
    -------
    GapResults

    Examples
    --------
    >>> import fairstats as fs
    >>> wages = fs.datasets.load("wages")
    >>> gap = fs.fair_gap("np.log(wage) ~ education + experience + occupation", wages, sensitive="gender")
    >>> gap.gaps.loc[("gender", "female"), ["mean_gap", "adjusted_gap"]].astype(float).round(2).tolist()
    [0.21, 0.2]
    """
    AuditOptions(reference=reference, bins=bins, level=level)  # checks them
    _check_cov_type(cov_type, cluster)
    options = GapOptions(
        min_size=check_integer("min_size", min_size, 1),
        limit=check_number("limit", limit, 0, 1, strict=True),
        tolerance=check_number("tolerance", tolerance, 0, 0.9),
        level=level,
        cov_type=cov_type or "HC3",
    )
    left, right = parsing.sides(formula)
    if not (left and right):
        raise InputError(
            f'The formula needs pay and controls, as in "np.log(pay) ~ grade", not {formula!r}. For none, write ~ 1.'
        )

    data = snapshot(data)
    source = open_source(data)
    column_names = [str(name) for name in source.names]
    parsing.check_unambiguous(left, column_names)
    left_side = LeftSide.of(left)
    if hours is not None and left_side.money is not None:
        raise InputError(advice("The formula's pay is divided by a column already, so it cannot go with {}.", hours=""))
    namespace = caller_namespace()
    extras: dict[Key, Any] = {}
    columns = PayColumns(
        by=by_columns(by, column_names, extras),
        entity=column_or_extra("entity", entity, extras),
        variable=_variable_columns(variable, column_names, extras),
        hours=column_or_extra("hours", hours, extras),
        money=None,
    )
    spec, formula_source = specify(
        f"{left_side.pay} ~ {right}",
        source,
        sensitive,
        namespace,
        response=True,
        blind=False,
        absorbs=True,
        reserved=[name for name in (*columns.variable, columns.hours) if isinstance(name, str)],
        weights=weights,
        cluster=cluster,
    )
    parsing.check_not_relevelled(parsing.factors_of(spec.sensitive))
    if spec.roles.offset is not None:
        raise InputError(advice("A pay analysis takes no offset(). For pay by the hour, pass {}.", hours=""))

    chunk = formula_source.whole("fair_gap")
    if columns.names:
        chunk = chunk.replacing(attach(source, columns.names, extras).whole("fair_gap").columns)
    if left_side.money is not None:
        scope = parsing.Scope(dict.fromkeys(column_names), namespace, len(chunk), loose=False)
        columns = replace(columns, money=scope.parse(left_side.money))
    payroll = read_payroll(replace(spec, formula=formula), chunk, columns, in_logs=left_side.in_logs, bins=bins)

    if cov_type is None and (spec.absorbed or cluster is not None):
        options = replace(options, cov_type="HC1")
    references = choose_references(payroll, reference or {}, intersections)
    analysis = PayAnalysis(payroll, references, options)
    cautions = gap_cautions(analysis)
    for caution in cautions:
        warn(caution)
    return GapResults(analysis, tuple(cautions), data)


def _check_cov_type(cov_type: str | None, cluster: Any) -> None:
    if cov_type is not None:
        check_choice("cov_type", cov_type, ("HC0", "HC1", *LEVERAGE_POWERS))
    if cluster is not None and cov_type in LEVERAGE_POWERS:
        raise InputError(
            advice("{} treats rows as independent, so it cannot go with {}.", cov_type=cov_type, cluster="")
        )


def _variable_columns(variable: Any, column_names: list[str], extras: dict[Key, Any]) -> list[Key]:
    """One column, several, or values."""
    are_names = isinstance(variable, list | tuple) and all(isinstance(name, str) for name in variable)
    if are_names or (isinstance(variable, str) and variable not in column_names):
        names = list(variable) if are_names else [name.strip().strip("`") for name in variable.split("+")]
        if len(set(names)) < len(names):
            raise InputError(f"variable names a column twice, in {variable!r}.")
        return names
    key = column_or_extra("variable", variable, extras)
    return [] if key is None else [key]
