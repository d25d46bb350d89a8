"""The results of `fair_gap`, and a plan of raises."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fairstats.errors import InputError, advice, check_choice, check_number, refuse_options, warn
from fairstats.files import PathLike
from fairstats.model.pickling import NoRows
from fairstats.pay.analysis import PayAnalysis
from fairstats.pay.cautions import gap_cautions
from fairstats.pay.filing import ITEMS, filing
from fairstats.pay.gaps.decomposition import UNEXPLAINED, reference_decomposition
from fairstats.pay.raises.allocation import Allocation, allocate
from fairstats.pay.raises.arguments import column_of, planner_for
from fairstats.pay.reporting import figures
from fairstats.pay.reporting.findings import gap_findings
from fairstats.pay.reporting.people import write_people
from fairstats.pay.reporting.plans import plan_summary
from fairstats.pay.reporting.report import write_pay_report
from fairstats.pay.reporting.summary import gap_summary
from fairstats.pay.reporting.units import PLAIN_UNITS, PayUnits
from fairstats.pay.reporting.workbook import write_pay_workbook
from fairstats.render.summary import Printable, Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class GapResults(Printable):
    """A pay analysis. Every gap is a share of the reference's pay, and is positive when the group is paid less."""

    _analysis: PayAnalysis
    _cautions: tuple[str, ...]
    _data: Any

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the tables and the summary, and nothing about any one person."""
        table_names = ("gaps", "decomposition", "quartiles", "categories", "entities", "entity_quartiles", "excluded")
        tables = {name: getattr(self._analysis, name) for name in table_names}
        kept = {name: getattr(self, name) for name in ("_cautions", "nobs", "_findings", "_summary")}
        return {"_analysis": NoRows(**tables), "_data": NoRows(), **kept}

    @cached_property
    def _findings(self) -> list[str]:
        return gap_findings(self._analysis, PLAIN_UNITS)

    @cached_property
    def _summary(self) -> Summary:
        return gap_summary(self._analysis, self._cautions)

    @cached_property
    def nobs(self) -> int:
        """The number of people in the raw gaps."""
        return int(self._analysis.payroll.paid.sum())

    @property
    def gaps(self) -> pd.DataFrame:
        """A row for each (attribute, group): the raw gaps, the adjusted gap with its test, and any in variable pay.

        - `n`, `mean`, `median`: the number of people, and their pay. `mean_gap` and `median_gap` are the raw gaps.
        - `adjusted_gap`, `adjusted_amount`: as a share, and as how much more the group's average member would get
          without it. Each has ``_low`` and ``_high`` columns.
        - `coef`, `se`, `coef_low`, `coef_high`, `df`, `p_value`: the group's coefficient in the regression. It is in
          logs, and negative when the group is paid less. `raw_coef` is the same without controls.
        - `n_adjusted`: the number of people in that regression.
        - `verdict`, `p_exceeds`: the test against the tolerance.
        - `variable_n`, `variable_share`: how many get any variable pay, and their share of the group.
          `variable_mean_gap` and `variable_median_gap` are the raw gaps among them.
        - `total_gap`, `total_median_gap`: the raw gaps in ordinary and variable pay together.
        - `held_back`: whether figures are hidden, so that nobody's pay can be worked out.
        """
        return self._analysis.gaps.copy()

    @property
    def decomposition(self) -> pd.DataFrame:
        """By (attribute, group, term): each control's `contribution`. They add up to `raw_coef` less `coef`.

        Those are in logs. `explained_gap` is the same part as a share of pay.
        """
        table = self._analysis.decomposition
        return table[table.index.get_level_values("term") != UNEXPLAINED].copy()

    @property
    def quartiles(self) -> pd.DataFrame:
        """By (attribute, group, quartile): the group's number and share in each quarter of the staff, ranked by pay.

        People on one pay who straddle a boundary are shared across it, each group in the same proportion.
        """
        return self._analysis.quartiles.copy()

    @property
    def categories(self) -> pd.DataFrame:
        """By (category, attribute, group): the gaps within each category of `by`. `flag` marks a `total_gap` that
        reaches the limit, and `direction` says whether the group is then paid "less" or "more"."""
        table = self._analysis.categories
        if table is None:
            raise InputError(advice("There are no categories of worker. Name their column with {}.", by=""))
        return table.copy()

    @property
    def entities(self) -> pd.DataFrame:
        """By (entity, attribute, group): the gaps within each legal entity."""
        return _of_entities(self._analysis.entities)

    @property
    def entity_quartiles(self) -> pd.DataFrame:
        """By (entity, attribute, group, quartile): as `quartiles`, with each entity's staff ranked by themselves."""
        return _of_entities(self._analysis.entity_quartiles)

    def filing(self, rules: str) -> pd.DataFrame:
        """The figures that the UK's or the EU's rules ask for, as shares, with a column for each entity.

        Parameters
        ----------
        rules : {"uk", "eu"}
            The UK's six figures, or points (a) to (f) of the Directive's Article 9(1). Point (g) is `categories`.

        Examples
        --------
        >>> import fairstats as fs
        >>> gap = fs.fair_gap("np.log(wage) ~ education", fs.datasets.load("wages"), sensitive="gender")
        >>> gap.filing("uk").iloc[:2, 0].round(3).tolist()
        [0.212, 0.239]
        """
        check_choice("rules", rules, ITEMS)
        return filing(self._analysis, rules)

    @property
    def employees(self) -> pd.DataFrame:
        """For each row: the pay `expected` of someone in the reference groups with the same controls, and the
        interval in which such a person's pay would fall. `flag` marks pay below it, `review` marks pay so far off that
        the data may be wrong, and `excluded` says why a row has no figures. This table is confidential."""
        return self._analysis.employees.copy()

    @property
    def excluded(self) -> pd.DataFrame:
        """By (attribute, group): the number of rows given, and how many were left out for each reason."""
        return self._analysis.excluded.copy()

    @property
    def findings(self) -> list[str]:
        """The main results, in plain words."""
        return list(self._findings)

    def test(self, tolerance: float) -> pd.DataFrame:
        """Test each adjusted gap against another tolerance.

        Parameters
        ----------
        tolerance : float
            A gap "exceeds" it or is "within" it if its whole interval does, and is otherwise "unclear".

        Examples
        --------
        >>> import fairstats as fs
        >>> gap = fs.fair_gap("np.log(wage) ~ education", fs.datasets.load("wages"), sensitive="gender")
        >>> gap.test(0.025)["verdict"].tolist()
        ['exceeds']
        """
        return self._analysis.test(check_number("tolerance", tolerance, 0, 0.9))

    def decompose(self, coefficients: str = "pooled") -> pd.DataFrame:
        """Like `decomposition`, with a last term for what is unexplained, so that the terms add up to the raw gap.

        Parameters
        ----------
        coefficients : {"pooled", "reference"}
            Price the controls by the regression on everyone, or by one on the reference group alone, as Oaxaca and
            Blinder did. The second leaves out anyone whose controls the reference gives no price for, and warns.

        Examples
        --------
        >>> import fairstats as fs
        >>> gap = fs.fair_gap("np.log(wage) ~ education + union", fs.datasets.load("wages"), sensitive="gender")
        >>> round(float(gap.decompose("reference")["contribution"].sum()), 4)
        -0.2312
        """
        check_choice("coefficients", coefficients, ("pooled", "reference"))
        if coefficients == "pooled":
            return self._analysis.decomposition.copy()
        table, left_out = reference_decomposition(self._analysis.explained_gaps)
        counts = [f"{count:,} with {attribute} {group}" for (attribute, group), count in left_out.items() if count]
        if counts:
            warn(f"Left out, as nobody in the reference has controls like theirs: {', '.join(counts)}.")
        return table

    def raises(
        self,
        target: float | None = None,
        *,
        budget: float | None = None,
        within: str | None = None,
        minimum: float | None = None,
        round_to: float | None = None,
        cap: Any = 0.3,
        rule: str = "underpaid",
        eligible: Any = None,
        groups: Sequence[tuple[str, Any]] | None = None,
        anyone: bool = False,
        measure: str = "adjusted_gap",
        include_review: bool = False,
    ) -> RaisePlan:
        """Plan raises that close the adjusted gaps. No pay is cut, and the plan is checked by fitting again.

        Parameters
        ----------
        target : float, optional
            The largest gap to leave. The default is 0.01, or 0 with a budget.
        budget : float, optional
            The most to spend, in the money that is paid. The plan makes the widest gap as small as that allows.
        within : "category", optional
            Close the gap in mean total pay in each flagged category of worker, in place of the adjusted gaps.
        minimum, round_to : float, optional
            The least raise to give, and a sum that every raise is to be a multiple of.
        cap : float, str, array of shape (n,) or None
            The largest raise, as a share of pay: one for all, or each person's.
        rule : {"underpaid", "least_cost", "uniform"}
            Serve first those furthest below their expected pay; spend least, which favours the low-paid whatever
            their merit; or give a whole group one percentage.
        eligible : str or array of shape (n,), optional
            True for those who may get a raise.
        groups : list of (attribute, group), optional
            Whose gaps to close. The default is every group, the reference too, that is significantly behind.
        anyone : bool
            Let the "least_cost" rule also raise people outside those groups, where that narrows a gap.
        measure : {"adjusted_gap", "coef"}
            What the target is for. With "coef" it is in logs: 0.01 brings the coefficient to -0.01.
        include_review : bool
            Also raise those whose pay is so far from the expected that it needs review.

        Raises
        ------
        InfeasibleError
            If, without a budget, the caps keep the target out of reach. The message says what they allow.

        Examples
        --------
        >>> import fairstats as fs
        >>> gap = fs.fair_gap("np.log(wage) ~ education + union", fs.datasets.load("wages"), sensitive="gender")
        >>> plan = gap.raises(target=0.05)
        >>> round(float(plan.after.gaps.loc[("gender", "female"), "adjusted_gap"]), 6)
        0.05
        """
        planner = planner_for(
            self._analysis,
            self._data,
            cap=cap,
            eligible=eligible,
            groups=groups,
            anyone=anyone,
            measure=measure,
            within=within,
            minimum=minimum,
            round_to=round_to,
            include_review=include_review,
        )
        allocation = allocate(planner, rule, target, budget)
        for caution in allocation.cautions:
            warn(caution)
        return RaisePlan(allocation, self)

    def summary(self) -> Summary:
        """The findings and all tables, as text, HTML or LaTeX.

        Examples
        --------
        >>> import fairstats as fs
        >>> fs.fair_gap("np.log(wage) ~ education", fs.datasets.load("wages"), sensitive="gender").summary().title
        'Pay gaps'
        """
        return self._summary

    def plot(
        self, kind: str = "decomposition", ax: Axes | None = None, *, attribute: str | None = None, group: Any = None
    ) -> Axes:
        """Draw what explains a gap, all of the gaps, the quartiles, or the cost of closing the gaps.

        Parameters
        ----------
        kind : {"decomposition", "gaps", "quartiles", "costs"}
            The first is a waterfall from the gap in mean pay to the adjusted gap. The last has the default caps.
        ax : matplotlib.axes.Axes, optional
            Where to draw. It is returned.
        attribute, group : optional
            Whose waterfall, or which attribute's quartiles. The default is the first attribute's widest clear gap.

        Examples
        --------
        >>> import fairstats as fs
        >>> gap = fs.fair_gap("np.log(wage) ~ education + union", fs.datasets.load("wages"), sensitive="gender")
        >>> gap.plot().get_yticklabels()[0].get_text()
        'Gap in mean pay'
        """
        check_choice("kind", kind, ("decomposition", "gaps", "quartiles", "costs"))
        if kind == "decomposition":
            return figures.plot_waterfall(self._analysis, attribute, group, ax)
        if kind == "quartiles":
            refuse_options(f"plot({kind!r})", group=group)
            return figures.plot_quartiles(self._analysis, attribute, ax)
        refuse_options(f"plot({kind!r})", group=group, attribute=attribute)
        if kind == "costs":
            return figures.plot_costs(planner_for(self._analysis, self._data), None, ax)
        return figures.plot_gaps(self._analysis, ax)

    def _allocation_of(self, plan: RaisePlan | None) -> Allocation | None:
        """What is inside a plan, which must have been made from this analysis."""
        if plan is None:
            return None
        if not isinstance(plan, RaisePlan) or plan.before._analysis is not self._analysis:
            raise InputError("plan must come from this analysis, by its raises().")
        return plan._allocation

    def report(
        self,
        path: PathLike,
        *,
        plan: RaisePlan | None = None,
        title: str = "Pay gaps",
        currency: str | None = None,
        period: str | None = None,
    ) -> Path:
        """Write one self-contained HTML page, for a reader who is no statistician. It names nobody.

        Parameters
        ----------
        path : str or path
            The file to write, which is returned.
        plan : RaisePlan, optional
            Adds its cost and effect, beside those of the other rules.
        title : str
            The page's heading.
        currency, period : str, optional
            Of the pay column, such as "£" and "year".

        Examples
        --------
        >>> import fairstats as fs
        >>> gap = fs.fair_gap("np.log(wage) ~ education + union", fs.datasets.load("wages"), sensitive="gender")
        >>> gap.report("pay.html").name
        'pay.html'
        """
        return write_pay_report(
            path, title, self._analysis, self._cautions, self._allocation_of(plan), PayUnits(currency, period)
        )

    def to_excel(
        self, path: PathLike, *, plan: RaisePlan | None = None, currency: str | None = None, period: str | None = None
    ) -> Path:
        """Write a workbook with a sheet for each table. It lists nobody, and can be published.

        Parameters
        ----------
        path : str or path
            The .xlsx file to write, which is returned.
        plan, currency, period
            As in `report`.

        Examples
        --------
        >>> import fairstats as fs
        >>> gap = fs.fair_gap("np.log(wage) ~ education + union", fs.datasets.load("wages"), sensitive="gender")
        >>> gap.to_excel("pay.xlsx", plan=gap.raises(0.05)).name
        'pay.xlsx'
        """
        units = PayUnits(currency, period)
        return write_pay_workbook(path, self._analysis, self._cautions, self._allocation_of(plan), units)

    def list_people(self, path: PathLike, *, plan: RaisePlan | None = None, identify: Any = None) -> Path:
        """Write a confidential workbook of people: any raises, and pay that is low or that needs review.

        Parameters
        ----------
        path : str or path
            The .xlsx file to write, which is returned.
        plan : RaisePlan, optional
            Adds each raise.
        identify : str or array of shape (n,), optional
            Names or staff numbers. Without them, people go by their row number in the data, counted from 1.

        Examples
        --------
        >>> import fairstats as fs
        >>> gap = fs.fair_gap("np.log(wage) ~ education + union", fs.datasets.load("wages"), sensitive="gender")
        >>> gap.list_people("confidential.xlsx", plan=gap.raises(0.05)).name
        'confidential.xlsx'
        """
        names = None if identify is None else column_of(self._data, "identify", identify)
        return write_people(path, self._analysis, self._allocation_of(plan), names)


def _of_entities(table: pd.DataFrame | None) -> pd.DataFrame:
    if table is None:
        raise InputError(advice("There are no legal entities. Name their column with {}.", entity=""))
    return table.copy()


@dataclass(frozen=True, eq=False, repr=False)
class RaisePlan(Printable):
    """Raises that close some gaps. Made by `GapResults.raises`; `before` is the analysis that it was made from."""

    _allocation: Allocation
    before: GapResults

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the cost, the summary and both analyses' tables, but nobody's raise."""
        kept = {name: getattr(self, name) for name in ("before", "after", "_summary")}
        shows_cost = self._allocation.shows_cost
        return {"_allocation": NoRows(cost=self.cost if shows_cost else np.nan, shows_cost=shows_cost), **kept}

    @cached_property
    def _summary(self) -> Summary:
        return plan_summary(self._allocation)

    @property
    def raises(self) -> pd.Series:
        """Each row's raise, in the money that is paid."""
        return pd.Series(self._allocation.raises, self._allocation.after.payroll.index, name="raise", copy=True)

    @property
    def cost(self) -> float:
        """The sum of the raises."""
        return self._allocation.cost

    @cached_property
    def after(self) -> GapResults:
        """The whole analysis, on the new pay."""
        analysis = self._allocation.after
        return GapResults(analysis, tuple(gap_cautions(analysis)), self.before._data)

    @property
    def costs(self) -> pd.DataFrame:
        """For all three rules under this plan's caps: the `cost` of leaving ever smaller a widest `gap`."""
        return self._allocation.planner.cost_curves.copy()

    def summary(self) -> Summary:
        """The cost, and each gap before and after.

        Examples
        --------
        >>> import fairstats as fs
        >>> gap = fs.fair_gap("np.log(wage) ~ education", fs.datasets.load("wages"), sensitive="gender")
        >>> gap.raises(0.05).summary().title
        'Raises'
        """
        return self._summary

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw cost against gap for all three rules, with this plan marked.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. It is returned.

        Examples
        --------
        >>> import fairstats as fs
        >>> gap = fs.fair_gap("np.log(wage) ~ education", fs.datasets.load("wages"), sensitive="gender")
        >>> gap.raises(0.05).plot().get_ylabel()
        'Cost of the raises'
        """
        return figures.plot_costs(self._allocation.planner, self._allocation, ax)
