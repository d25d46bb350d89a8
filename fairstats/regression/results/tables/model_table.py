"""`model_table`, which sets several regressions side by side."""

from collections.abc import Mapping, Sequence
from typing import Any

from fairstats.errors import InputError, check_flag, check_integer
from fairstats.regression.results.tables.side_by_side import column_of, side_by_side
from fairstats.render.summary import Summary


def model_table(models: Sequence[Any] | Mapping[str, Any], *, digits: int = 3, stars: bool = True) -> Summary:
    """Several regressions side by side: coefficients, standard errors, each bound with what was achieved, and the fit.

    Parameters
    ----------
    models : list or dict
        Results of `fair_ols`, `fair_glm`, `fair_cox` or statsmodels. A dict's keys head the columns.
    digits : int
        Decimals for the coefficients. One gets more if its standard error would show under two digits.
    stars : bool
        Mark p-values below 0.05, 0.01 and 0.001.

    Returns
    -------
    Summary
        It prints as text, and has `as_html` and `as_latex`. Its cells are in ``tables[0]``.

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
    return side_by_side(columns, check_integer("digits", digits, 1), check_flag("stars", stars))
