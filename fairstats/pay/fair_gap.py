"""`fair_gap`: from its arguments to a payroll, and from that to its analysis."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from fairstats.audit.adjusting.strata import by_columns
from fairstats.audit.options import AuditOptions
from fairstats.data.columns import Key
from fairstats.data.frames import attach, caller_namespace, column_or_extra, open_source, snapshot
from fairstats.errors import InputError, advice, check_choice, check_integer, check_number, warn
from fairstats.formula.syntax import parsing, r_habits
from fairstats.formula.syntax.parsing import specify
from fairstats.formula.syntax.rewriting import LOGARITHMS, dotted
from fairstats.inference.sandwich import LEVERAGE_POWERS
from fairstats.pay.analysis import PayAnalysis
from fairstats.pay.cautions import gap_cautions
from fairstats.pay.options import GapOptions
from fairstats.pay.reading import read_payroll
from fairstats.pay.references import choose_references
from fairstats.pay.results import GapResults


def fair_gap(
    formula: str,
    data: Any,
    *,
    sensitive: Any,
    reference: Mapping[str, Any] | None = None,
    by: Any = None,
    variable: Any = None,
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
        From attribute to the group that the others are compared with. The default is the best-paid group of those
        with a tenth of the people.
    by : str, list of str or array of shape (n,), optional
        The category of worker. Each is also analysed by itself.
    variable : str or array of shape (n,), optional
        Bonuses or other variable pay.
    weights : str or array of shape (n,), optional
        Sampling weights.
    cluster : str or array of shape (n,), optional
        Clusters for the standard errors, or two columns of them, as in ``"site + year"``.
    bins, intersections
        As in `fair_audit`.
    limit : float
        A category is flagged when its gap in mean pay or mean variable pay is at least this, in either direction.
    tolerance : float
        Each adjusted gap is tested against this.
    min_size : int
        Figures for fewer people than this are held back.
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
    pay_code, in_logs = _pay_code(left)
    extras: dict[Key, Any] = {}
    category_keys = by_columns(by, column_names, extras)
    variable_key = column_or_extra("variable", variable, extras)
    spec, formula_source = specify(
        f"{pay_code} ~ {right}",
        source,
        sensitive,
        caller_namespace(),
        response=True,
        blind=False,
        absorbs=True,
        reserved=[variable] if isinstance(variable, str) else [],
        weights=weights,
        cluster=cluster,
    )
    parsing.check_not_relevelled(parsing.factors_of(spec.sensitive))
    if spec.roles.offset is not None:
        raise InputError("A pay analysis takes no offset(). For pay by the hour, write np.log(pay / hours).")

    chunk = formula_source.whole("fair_gap")
    other_keys = [*category_keys, variable_key] if variable_key else category_keys
    if other_keys:
        chunk = chunk.replacing(attach(source, other_keys, extras).whole("fair_gap").columns)
    spec = replace(spec, formula=formula)
    payroll = read_payroll(spec, chunk, in_logs=in_logs, by=category_keys, variable=variable_key, bins=bins)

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


def _pay_code(left: str) -> tuple[str, bool]:
    """The pay inside a formula's left side, and whether that takes its logarithm."""
    try:
        tree = r_habits.parse(parsing.response_code(left))
    except SyntaxError:
        return left, False  # reading the formula says what is wrong

    if isinstance(tree, ast.Call) and dotted(tree.func) in LOGARITHMS and len(tree.args) == 1 and not tree.keywords:
        _check_not_transformed(tree.args[0], left)
        return ast.unparse(tree.args[0]), True
    _check_not_transformed(tree, left)
    return left, False


def _check_not_transformed(pay: ast.expr, left: str) -> None:
    """Pay may be arithmetic on columns, but no function of them, as it must be money."""
    functions = [dotted(node.func) for node in ast.walk(pay) if isinstance(node, ast.Call)]
    if any(function not in ("I", "Q") for function in functions):
        raise InputError(
            f"The left side must be pay or its logarithm, as in np.log(pay) or np.log(salary / hours), not {left}. "
            "Make any other measure of pay a column first."
        )
