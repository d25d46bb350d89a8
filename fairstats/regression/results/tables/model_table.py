"""`model_table`, which sets several regressions side by side."""

from collections.abc import Mapping, Sequence
from typing import Any

from fairstats.data.frames import is_vector
from fairstats.errors import InputError, check_flag, check_integer
from fairstats.regression.results.tables.columns import column_of
from fairstats.regression.results.tables.side_by_side import TableLayout, side_by_side
from fairstats.render.summary import Summary


def model_table(
    models: Sequence[Any] | Mapping[str, Any],
    *,
    digits: int | None = None,
    stars: bool = True,
    intervals: bool = False,
    rename: Mapping[str, str] | None = None,
    omit: str | Sequence[str] = (),
) -> Summary:
    """Several regressions side by side: coefficients, standard errors, each bound with what was achieved, and the fit.

    Parameters
    ----------
    models : list or dict
        Results of `fair_ols`, `fair_glm`, `fair_cox` or statsmodels. A dict's keys head the columns.
    digits : int, optional
        Decimals for every coefficient. The default is 3, or more if a standard error would show under two digits.
    stars : bool
        Mark p-values below 0.05, 0.01 and 0.001.
    intervals : bool
        Show 95% intervals in place of standard errors.
    rename : dict, optional
        From a coefficient or a whole term to the name to show.
    omit : str or list of str
        Coefficients or whole terms to leave out. A note names them.

    Returns
    -------
    Summary
        It prints as text, and has `as_html`, `as_latex` and `as_markdown`. Its cells are in ``tables[0]``.

    Examples
    --------
    >>> import fairstats as fs
    >>> wages = fs.datasets.load("wages")
    >>> fits = {eps: fs.fair_ols("wage ~ education", wages, sensitive="gender", eps=eps) for eps in (1, 0.05)}
    >>> fs.model_table(fits).tables[0].loc["Bound: CoD on gender"].tolist()
    ['<= 1', '<= 0.05']
    """
    if not isinstance(models, Mapping):
        listed = models if isinstance(models, list | tuple) else [models]
        models = {f"({place})": model for place, model in enumerate(listed, 1)}
    if not models:
        raise InputError("models is empty. Give it at least one fitted regression.")
    columns = {str(name): column_of(str(name), model) for name, model in models.items()}
    if not isinstance(rename, Mapping | None):
        raise InputError(f'rename must map names to new ones, as in {{"educ": "Education"}}, not {rename!r}.')
    layout = TableLayout(
        digits=None if digits is None else check_integer("digits", digits, 0),
        stars=check_flag("stars", stars),
        intervals=check_flag("intervals", intervals),
        rename={name: str(shown) for name, shown in (rename or {}).items()},
        omit=list(map(str, omit)) if is_vector(omit) else [str(omit)],
    )
    return side_by_side(columns, layout)
