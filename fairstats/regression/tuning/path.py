"""The results of `fair_path`."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from fairstats.data.sources import Source
from fairstats.errors import (
    check_choice,
    check_number,
    refuse_options,
)
from fairstats.model.pickling import NoRows, attempt
from fairstats.model.text import data_facts, reads_statement
from fairstats.regression.details import baselines
from fairstats.regression.fitting import fit_within
from fairstats.regression.model import BoundedRegression
from fairstats.regression.results.coefficients import flat_params
from fairstats.regression.results.regression import RegressionResults
from fairstats.regression.scoring import (
    leading_column,
)
from fairstats.regression.tuning.path_audit import audit_baseline, audit_path, most_accurate_within, read_targets
from fairstats.regression.tuning.stretches import Stretch, in_order_of_limits
from fairstats.regression.tuning.text import bound_facts, table_by_limit
from fairstats.render import plots
from fairstats.render.blocks import Block, Facts, Notes
from fairstats.render.summary import Printable, Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_PROFILES = 12
GAP_LABELS = {"impact_ratio": "Worst impact ratio", "smd": "Worst standardised mean difference"}


@dataclass(frozen=True, eq=False, repr=False)
class PathResults(Printable):
    """Fits along the trade-off between fairness and error."""

    _regression: BoundedRegression
    _stretches: Sequence[Stretch]
    _table: pd.DataFrame
    _test: Source | None
    _notes: tuple[str, ...]

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the table, the coefficients and the summary. It has no rows, so it can fit nothing more."""
        return {
            "_regression": NoRows(),
            "_stretches": NoRows(),
            "_test": NoRows(),
            "_table": self._table,
            "_summary": self._summary,
            "_params": attempt(lambda: self._params, NoRows()),
        }

    @property
    def _limits(self) -> pd.Series:
        return self._table.iloc[:, 0]

    @property
    def table(self) -> pd.DataFrame:
        """A row for each eps: cod, rmse (for a GLM, mean_deviance), binding, and ``corr[...]`` for each sensitive
        column. A response of two values adds `auc`. With ``test=`` the same figures follow for those rows, prefixed
        ``test_``.

        If the path varies one of `bounds`, the first column is `limit`. `achieved` is the worst value of the bound
        that varies, ``achieved[...]`` that of any other, and `selected` the share that gets a favourable decision."""
        return self._table.copy()

    @property
    def params(self) -> pd.DataFrame:
        """The coefficients, a row for each eps. Where the fit is the plain one, the attributes' are 0."""
        return self._params.copy()

    @cached_property
    def _params(self) -> pd.DataFrame:
        tables = [_coefficient_table(stretch) for stretch in self._stretches]
        all_names = max((table.columns for table in tables), key=len)
        tables = [table.reindex(columns=all_names, fill_value=0.0) for table in tables]
        return in_order_of_limits(self._stretches, tables).set_axis(pd.Index(self._limits))

    def at(self, eps: float) -> RegressionResults:
        """The full result at one bound.

        Parameters
        ----------
        eps : float
            Any limit of the bound that the path varies, on its grid or not.

        Examples
        --------
        >>> import fairstats as fs
        >>> path = fs.fair_path("wage ~ education + union", fs.datasets.load("wages"), sensitive="gender + age")
        >>> round(path.at(0.003).cod, 6)
        0.003
        """
        options = self._regression.options
        return fit_within(self._regression, check_number(options.limit_name, eps, *options.leading.span))

    def _rows(self, data: Any) -> Any:
        """Those to judge on. None stands for the training rows."""
        return self._test if data is None else data

    def _audit(self, data: Any, options: dict[str, Any], uses: Collection[str]) -> pd.DataFrame:
        return audit_path(self._regression, self._stretches, self._rows(data), options, uses)

    def audit(self, data: Any = None, **options: Any) -> pd.DataFrame:
        """For each eps, the error, CoD and correlations, and the worst group's gaps. This reads the rows.

        Parameters
        ----------
        data : optional
            Rows to judge on. The default is the path's `test` rows, or else its training rows.
        **options
            As in `fair_audit`, except that `intersections` is off unless asked for. A fit that makes a decision is
            judged at its own cutoff.

        Returns
        -------
        pandas.DataFrame
            `smd` is the largest standardised mean difference in size, between any two groups of an attribute or
            against its named `reference`, and `impact_ratio` the smallest ratio. `smd_group` and
            `impact_ratio_group` say whose they are. `selected` is the share of all rows that is favoured. The last
            three need `favourable`, or a path whose fits decide.

        Examples
        --------
        >>> import fairstats as fs
        >>> path = fs.fair_path("wage ~ education + union", fs.datasets.load("wages"), sensitive="gender")
        >>> path.audit(favourable="high")["impact_ratio_group"].iloc[-1]
        'gender: female'
        """
        return pd.concat([self._limits, self._audit(data, options, ["smd"])], axis=1)

    def select(
        self,
        *,
        impact_ratio: float | None = None,
        smd: float | None = None,
        cod: float | None = None,
        data: Any = None,
        **options: Any,
    ) -> RegressionResults:
        """The most accurate fit on the grid that meets every target given, judged as in `audit`.

        Figures on the rows that made the choice flatter it, so audit the chosen fit on others. At a `threshold`, a fit
        can reach an impact ratio by favouring more people. Pass ``select=0.7`` to judge every fit at that share.

        Parameters
        ----------
        impact_ratio : float, optional
            The least that any group's impact ratio may be. It needs `favourable`, unless the fits decide.
        smd, cod : float, optional
            The most that the worst standardised mean difference, or the CoD, may be.
        data, **options
            As in `audit`.

        Examples
        --------
        >>> import fairstats as fs
        >>> path = fs.fair_path("wage ~ education + union", fs.datasets.load("wages"), sensitive="gender")
        >>> bool(path.select(cod=0.05).cod <= 0.05)
        True
        """
        targets = read_targets(impact_ratio, smd, cod)
        table = self._audit(data, options, targets)
        chosen = most_accurate_within(table, targets, self._regression.options.family.error_name)
        return self.at(self._limits[chosen])

    def plot(self, kind: str = "cod", ax: Axes | None = None, *, data: Any = None, **options: Any) -> Axes:
        """Draw the frontier with plain regression marked, or the coefficients' profiles.

        Parameters
        ----------
        kind : {"cod", "achieved", "impact_ratio", "smd", "coefficients"}
            All but the last put the error against that measure, where "achieved" is the bound that the path varies.
            "coefficients" shows the twelve that move most, each times its column's standard deviation.
        ax : matplotlib.axes.Axes, optional
            Where to draw. It is returned.
        data, **options
            As in `audit`.

        Examples
        --------
        >>> import fairstats as fs
        >>> path = fs.fair_path("wage ~ education + union", fs.datasets.load("wages"), sensitive="gender")
        >>> path.plot("smd").get_xlabel()
        'Worst standardised mean difference'
        """
        model_options = self._regression.options
        labels = {"cod": model_options.criterion.label, "achieved": model_options.leading.title, **GAP_LABELS}
        check_choice("kind", kind, [*labels, "coefficients"])
        if kind == "coefficients":
            refuse_options(f"plot({kind!r})", data=data, **options)
            return self._plot_coefficients(ax)
        measure = leading_column(self._table) if kind == "achieved" else kind
        return self._plot_frontier(measure, labels[measure], data, options, ax)

    def _plot_coefficients(self, ax: Axes | None) -> Axes:
        params = self.params
        scaled = (params * _column_sds(self._regression).reindex(params.columns)).dropna(axis=1)
        ranges = scaled.max() - scaled.min()
        moving_most = ranges.nlargest(MOST_PROFILES).index
        limit_name = self._regression.options.limit_name
        return plots.lines(scaled[moving_most], limit_name, "Coefficient times its column's SD", ax)

    def _plot_frontier(self, measure: str, label: str, data: Any, options: dict[str, Any], ax: Axes | None) -> Axes:
        regression = self._regression
        family = regression.options.family
        rows = self._rows(data)
        columns = [measure, family.error_name]
        curve = self._audit(data, options, [measure])[columns]
        curve.columns = [label, family.error_label if rows is None else f"{family.error_label} (held out)"]

        marks = {}
        for baseline in baselines(regression):
            table = audit_baseline(self._stretches[0], baseline, rows, options)
            marks[baseline.name] = tuple(table[columns].iloc[0])
        return plots.frontier(curve, marks, f"fair fits, by {regression.options.limit_name}", ax)

    def _reads_statement(self) -> str:
        """Whether the predictions read the attributes, and from which limit on they do not."""
        first = self._stretches[0]
        statement = reads_statement(first.regression.predictor(first.estimates))
        blind_from = [min(stretch.limits) for stretch in self._stretches if stretch.regression.options.blind]
        if first.regression.options.blind or not blind_from:
            return statement
        return f"{statement}, but not from an eps of {min(blind_from):.4g} on, where the plain fit meets the bound"

    def summary(self) -> Summary:
        """The table, as text, HTML or LaTeX.

        Examples
        --------
        >>> import fairstats as fs
        >>> path = fs.fair_path("wage ~ education + union", fs.datasets.load("wages"), sensitive="gender")
        >>> path.summary().title
        'Fairness against error'
        """
        return self._summary

    @cached_property
    def _summary(self) -> Summary:
        data = self._regression.data
        facts = data_facts(data.whole_design, data.counts, data.roles, self._regression.options.kernel)
        facts += bound_facts(self._regression.options)
        facts.append(("Prediction", self._reads_statement()))
        hint = "audit() adds the worst group's gaps, select() picks a fit by them, and at() gives any one."
        blocks: list[Block] = [Facts(facts), table_by_limit("By bound", self._table), Notes([*self._notes, hint])]
        return Summary("Fairness against error", blocks)


def _coefficient_table(stretch: Stretch) -> pd.DataFrame:
    return pd.DataFrame([flat_params(stretch.regression.predictor([estimate])) for estimate in stretch.estimates])


def _column_sds(regression: BoundedRegression) -> pd.Series:
    """The standard deviation of each coefficient's column, under the name that `params` gives the coefficient."""
    design = regression.data.design
    sds = pd.Series(regression.coordinates.moments.sd[:-1], design.names)
    if regression.options.family.outputs == 1:
        return sds
    return pd.concat([sds.add_prefix(f"{label}:") for label in design.outcome.levels or ()])
