"""`fair_gap`."""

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
from fairstats.formula.syntax import parsing
from fairstats.formula.syntax.parsing import specify
from fairstats.formula.syntax.rewriting import LOGARITHMS, dotted
from fairstats.inference.sandwich import LEVERAGE_POWERS
from fairstats.pay.analysis import Analysis, references
from fairstats.pay.cautions import cautions
from fairstats.pay.gaps.comparisons import GapOptions
from fairstats.pay.reading import read_payroll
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
    if cov_type is not None:
        check_choice("cov_type", cov_type, ("HC0", "HC1", *LEVERAGE_POWERS))
    if cluster is not None and cov_type in LEVERAGE_POWERS:
        raise InputError(
            advice("{} treats rows as independent, so it cannot go with {}.", cov_type=cov_type, cluster="")
        )
    options = GapOptions(
        min_size=check_integer("min_size", min_size, 1), limit=check_number("limit", limit, 0, 1, strict=True),
        tolerance=check_number("tolerance", tolerance, 0, 0.9), level=level, cov_type=cov_type or "HC3",
    )  # fmt: skip
    left, right = parsing.sides(formula)
    if not (left and right):
        raise InputError(
            f'The formula needs pay and controls, as in "np.log(pay) ~ grade", not {formula!r}. For none, write ~ 1.'
        )
    source, extras = open_source(data := snapshot(data)), dict[Key, Any]()
    parsing.check_unambiguous(left, map(str, source.names))
    (pay, logs), categories = _pay_code(left), by_columns(by, list(map(str, source.names)), extras)
    bonus = column_or_extra("variable", variable, extras)
    spec, used = specify(
        f"{pay} ~ {right}", source, sensitive, caller_namespace(), response=True, blind=False, absorbs=True,
        reserved=[variable] if isinstance(variable, str) else [], weights=weights, cluster=cluster,
    )  # fmt: skip
    if spec.roles.offset is not None:
        raise InputError("A pay analysis takes no offset(). For pay by the hour, write np.log(pay / hours).")
    chunk = used.whole("fair_gap")
    if others := [*categories, *filter(None, [bonus])]:
        chunk = chunk.replacing(attach(source, others, extras).whole("fair_gap").columns)
    payroll = read_payroll(replace(spec, formula=formula), chunk, logs=logs, by=categories, variable=bonus, bins=bins)
    if cov_type is None and (spec.absorbed or cluster is not None):
        options = replace(options, cov_type="HC1")
    analysis = Analysis(payroll, references(payroll, reference or {}, intersections), options)
    for note in (notes := cautions(analysis)):
        warn(note)
    return GapResults(analysis, tuple(notes), data)


def _pay_code(left: str) -> tuple[str, bool]:
    """The pay inside a formula's left side, and whether that takes its logarithm."""
    try:
        tree = ast.parse(parsing.response_code(left), mode="eval").body
    except SyntaxError:
        return left, False  # reading the formula says what is wrong
    logs = isinstance(tree, ast.Call) and dotted(tree.func) in LOGARITHMS and len(tree.args) == 1
    pay = tree.args[0] if isinstance(tree, ast.Call) and logs else tree
    if any(dotted(node.func) not in ("I", "Q") for node in ast.walk(pay) if isinstance(node, ast.Call)):
        raise InputError(
            f"The left side must be pay or its logarithm, as in np.log(pay) or np.log(salary / hours), not {left}. "
            "Make any other measure of pay a column first."
        )
    return ast.unparse(pay) if logs else left, logs
