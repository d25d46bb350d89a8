"""The results of `fair_path`."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pandas as pd

from fairstats.audit import running, wording
from fairstats.audit.options import Options
from fairstats.core.arrays import Array
from fairstats.core.irls import mean_of
from fairstats.design.maps import LinearMap
from fairstats.design.rows import Rows
from fairstats.design.sources import Chunk, Source
from fairstats.errors import InputError, check_choice, check_number, refuse_options, warn
from fairstats.render import plots
from fairstats.render.blocks import Facts, Notes, Table
from fairstats.render.summary import Summary
from fairstats.results import base
from fairstats.results.records import Baseline, Settings
from fairstats.results.regression import RegressionResults
from fairstats.results.regression_text import cod_label, error_label
from fairstats.results.subjects import Subjects, assumed_direction, favourable_options

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Predictions audited in one pass over the rows.
BATCH = 12
MOST_PROFILES = 12


class PathEngine(Protocol):
    """The moments behind a path."""

    @property
    def rows(self) -> Rows: ...
    @property
    def settings(self) -> Settings: ...
    @property
    def baselines(self) -> tuple[Baseline, ...]: ...
    @property
    def column_sd(self) -> Array: ...
    def result(self, eps: float) -> RegressionResults: ...
    def score(self, linear: LinearMap, source: Source | None) -> pd.DataFrame:
        """The CoD and error of each output, on the training rows or on others."""


def error_name(settings: Settings) -> str:
    return "mean_deviance" if settings.family else "rmse"


def figures_table(caption: str, table: pd.DataFrame) -> Table:
    """A table by eps, without the many columns of correlations."""
    shown = table.drop(columns=[name for name in table if "corr[" in name]).set_index("eps")
    shown.index = pd.Index([f"{eps:.4g}" for eps in shown.index], name="eps")
    return Table(caption, shown, {name: 4 for name in shown if "cod" in name or name == "rsquared"})


@dataclass(frozen=True, eq=False, repr=False)
class PathResults(base.Printable):
    """Fits along the trade-off between fairness and error."""

    _engine: PathEngine
    _table: pd.DataFrame
    _map: LinearMap
    _test: Source | None

    @property
    def table(self) -> pd.DataFrame:
        """A row for each eps: cod, rmse (for a GLM, mean_deviance), binding, and ``corr[...]`` for each sensitive
        column. With ``test=`` the same figures follow for those rows, prefixed ``test_``."""
        return self._table.copy()

    @property
    def params(self) -> pd.DataFrame:
        """The coefficients, a row for each eps."""
        linear, template = self._map, self.at(self._table["eps"].iloc[-1]).params
        names = ["Intercept", *(name for side in linear.sides for name in side.names)]
        values = np.c_[linear.level - linear.centre @ linear.coefficients, linear.coefficients.T]
        table = pd.DataFrame(values, pd.Index(self._table["eps"]), names)[template.index]
        table.loc[:, template.isna()] = np.nan
        return table

    def at(self, eps: float) -> RegressionResults:
        """The full result at any bound, on the path's grid or not."""
        return self._engine.result(check_number("eps", eps, 0, 1))

    def _audit(self, linear: LinearMap, data: Any, given: dict[str, Any], uses: Collection[str]) -> pd.DataFrame:
        """`uses` names the figures that the caller will show, whose assumptions a bare table or curve cannot state."""
        rows, family = self._engine.rows, self._engine.settings.family
        data = self._test if data is None else data
        subjects = Subjects.of(rows.design, rows.reader.roles, rows, data)
        if not subjects.observed:
            raise InputError(f"Judging a path on other rows needs their response, {rows.design.outcome.name}.")
        options = Options.of({"intersections": False, **favourable_options(rows.design, family, given)})
        worst = []
        for start in range(0, len(linear.level), BATCH):
            part = slice(start, start + BATCH)
            batch = replace(linear, coefficients=linear.coefficients[:, part], level=linear.level[part], relations=None)
            names = [f"prediction {position}=" for position in range(len(batch.level))]
            source, layout = subjects.with_predictions(names, partial(_predict, batch, family))
            audits = running.run(source, replace(layout, outcome=None), options, modelled=True, ranks=False)
            worst += [figures.worst() for _, figures in audits]
        if "impact_ratio" in uses and (assumption := assumed_direction(rows.design, family, given)):
            warn(assumption)
        if ("impact_ratio" in uses or "smd" in uses) and (small := wording.untested(*audits[0])):
            warn(f"{small} Pass min_share=0 to count them among the worst gaps.")
        if uses and rows.reader.roles.weights and not subjects.weights:
            warn("These rows are unweighted, although the fit was weighted. Give both a weights column.")
        return pd.concat(
            [self._engine.score(linear, None if data is None else subjects.source), pd.DataFrame(worst)], axis=1
        )

    def audit(self, data: Any = None, **options: Any) -> pd.DataFrame:
        """For each eps, the error, CoD and correlations, and the worst group's gaps. This reads the rows.

        Parameters
        ----------
        data : optional
            Rows to judge on. The default is the path's `test` rows, or else its training rows.
        **options
            As in `fair_audit`, except that `intersections` is off unless asked for.

        Returns
        -------
        pandas.DataFrame
            `smd` is the largest standardised mean difference in size, between any two groups of an attribute or
            against its named `reference`, and `impact_ratio` the smallest ratio. `smd_group` and
            `impact_ratio_group` say whose they are.
        """
        return pd.concat([self._table[["eps"]], self._audit(self._map, data, options, ["impact_ratio"])], axis=1)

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

        `impact_ratio` is a floor; `smd` and `cod` are ceilings. Figures on the rows that made the choice flatter
        it, so audit the chosen fit on others.
        """
        targets = {"impact_ratio": impact_ratio, "smd": smd, "cod": cod}
        given = {name: check_number(name, value, 0) for name, value in targets.items() if value is not None}
        if not given:
            raise InputError("Give select() a target: impact_ratio=, smd= or cod=.")
        table = self._audit(self._map, data, options, given).assign(eps=self._table["eps"])
        meets = pd.Series(True, table.index)
        for name, value in given.items():
            if table[name].isna().all():
                raise InputError(f"These rows give no {name}: it needs rows from several groups of each attribute.")
            meets &= table[name] >= value if name == "impact_ratio" else table[name] <= value + 1e-10
        if not meets.any():
            best = {name: table[name].max() if name == "impact_ratio" else table[name].min() for name in given}
            reached = ", ".join(f"{name} {value:.3g}" for name, value in best.items())
            raise InputError(f"No fit on this path meets the target. The best on it: {reached}.")
        return self.at(table.loc[table.loc[meets, error_name(self._engine.settings)].idxmin(), "eps"])

    def plot(self, kind: str = "cod", ax: Axes | None = None, *, data: Any = None, **options: Any) -> Axes:
        """Draw the frontier with plain regression marked, or the coefficients' profiles.

        Parameters
        ----------
        kind : {"cod", "impact_ratio", "smd", "coefficients"}
            The first three put the error against that measure. "coefficients" shows the twelve that move most,
            each times its column's standard deviation.
        ax : matplotlib.axes.Axes, optional
            Where to draw. It is returned.
        data, **options
            As in `audit`.
        """
        settings = self._engine.settings
        labels = {
            "cod": cod_label(settings),
            "impact_ratio": "Worst impact ratio",
            "smd": "Worst standardised mean difference",
        }
        check_choice("kind", kind, [*labels, "coefficients"])
        if kind == "coefficients":
            refuse_options(f"plot({kind!r})", data=data, **options)
            design = self._map.design
            params = self.params.drop(columns="Intercept").dropna(axis=1)
            scaled = (
                params
                * pd.Series(self._engine.column_sd, design.sensitive.names + design.predictors.names)[params.columns]
            )
            moving: Sequence[str] = (scaled.max() - scaled.min()).nlargest(MOST_PROFILES).index
            return plots.lines(scaled[moving], "eps", "Coefficient times its column's SD", ax)
        columns = [kind, error_name(settings)]
        held_out = data is not None or self._test is not None
        curve = self._audit(self._map, data, options, [kind])[columns]
        curve.columns = [labels[kind], error_label(settings) + (" (held out)" if held_out else "")]
        marks = {
            each.name: tuple(self._audit(each.map, data, options, ())[columns].iloc[0])
            for each in self._engine.baselines
        }
        return plots.frontier(curve, marks, "fair fits, by eps", ax)

    def summary(self) -> Summary:
        """The table, as text, HTML or LaTeX."""
        rows, settings = self._engine.rows, self._engine.settings
        facts = base.data_facts(rows.design, rows.census, rows.reader.roles, settings.kernel, "Formula")
        hint = Notes(["audit() adds the worst group's gaps, select() picks a fit by them, and at() gives any one."])
        facts.append(("Prediction", base.reads_statement(self._map)))
        return Summary("Fairness against error", [Facts(facts), figures_table("By bound", self._table), hint])


def _predict(linear: LinearMap, family: str | None, chunk: Chunk) -> Array:
    return mean_of(family, linear.apply(chunk, strict=False))
