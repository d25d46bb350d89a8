"""The audit that users hold."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from fairstats.audit import drawing, local_law
from fairstats.audit.periods import ratios_over_time
from fairstats.audit.tables import AuditSetup, AuditTables, ModelContext
from fairstats.audit.text import display, wording
from fairstats.audit.text.leading import pictured_groups
from fairstats.audit.text.notes import table_notes
from fairstats.errors import InputError, advice, check_choice, check_flag, listing
from fairstats.files import PathLike
from fairstats.groups.favourable import direction_needed
from fairstats.render import html, plots, spreadsheet
from fairstats.render.blocks import Block, Facts, Notes
from fairstats.render.summary import Printable, Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The columns of `Audit.groups` that need a decision.
_OF_RATES = ("rate", "flag", *(name for name, axis in drawing.GAP_AXES.items() if axis.of_rates))
# A report draws the curves of so many numeric attributes.
MOST_CURVES = 4


@dataclass(frozen=True, eq=False, repr=False)
class Audit(Printable):
    """What some predictions do to each group. Made by `fair_audit` or by a fit's `audit`."""

    _setup: AuditSetup
    _tables: AuditTables
    _context: ModelContext | None = None

    @property
    def groups(self) -> pd.DataFrame:
        """A row for each (attribute, group). Every gap and ratio has ``_low`` and ``_high`` columns.

        Without `favourable` there is no decision, and so there are no columns of rates, ratios, tests or flags.
        The methods of the intervals are in brackets.

        - `n`, `share`, `mean`, `rate`: rows, share of the weight, mean prediction and favourable rate.
        - `mean_diff`: the mean less the reference's (Welch). `smd` is that over the standard deviation of all
          predictions, which is taken as fixed.
        - `auc`: the chance that a member outscores one of the reference, where a tie counts half (DeLong). It is no
          measure of accuracy.
        - `ks`, `ks_chance`: the KS distance from the reference, and the most that chance would give (Kolmogorov).
        - `q10_diff`, `q50_diff`, `q90_diff`: the gaps at those percentiles (Woodruff).
        - `rate_diff` (Newcombe), `impact_ratio` (log, with half a success added) and `odds_ratio` (Woolf).
        - `selected`, `shortfall`: how many are favoured, and how many more would be at the reference's rate.
        - `p_value`, `p_adjusted`: Fisher's exact test against the reference, and the same after Holm's adjustment for
          the attribute's comparisons.
        - `flag`: the ratio is below `ratio_limit`, or above its inverse, and `p_adjusted` is below 1 - `level`.
        - `bias` (Student), `rmse`: the mean and the typical size of the prediction less the outcome.
        - `tpr`, `fpr`, `precision`, `accuracy`: for an outcome of two values. `positives` and `negatives` count the
          rows behind the first two, and `tpr_diff` and `fpr_diff` are their gaps (Newcombe).
        - With `by` or `controls`, the gaps among like people: `adjusted_odds_ratio`, `adjusted_impact_ratio`,
          `marginal_effect` on the rate, and `adjusted_mean_diff`. `pooled_p_value` tests for no gap.
        - With `by`, `strata` counts those that have both groups, and `homogeneity_p_value` is Breslow and Day's test
          that the odds ratio is the same in all.
        """
        return self._tables.groups.copy()

    @property
    def attributes(self) -> pd.DataFrame:
        """A row for each attribute and intersection.

        - `unknown`: the rows that lack it.
        - `cod`, `cod_curved`: the share of the predictions' variance that it explains, and the same along a curve.
        - `correlation`: with a number, or with being in the second of two groups.
        - `delta_sp`, `delta_eo`: the highest group's favourable rate less the lowest group's, and the same for true
          positive rates.
        """
        return self._tables.attributes.copy()

    @property
    def cutoffs(self) -> pd.DataFrame:
        """Rates and impact ratios by (attribute, group, share of all rows to favour). Empty for decisions,
        and without `favourable`.

        Those who tie at a cutoff are favoured in proportion. `overall_rate` is the share that is in fact favoured.
        """
        return self._tables.cutoffs.copy()

    @property
    def strata(self) -> pd.DataFrame:
        """By (stratum, attribute, group): the unadjusted columns of `groups`, within each stratum of `by`.

        The threshold and the references are those of the whole audit.
        """
        if self._tables.strata is None:
            raise InputError(advice("This audit has no strata. Name their column with {}.", by=""))
        return self._tables.strata.table.copy()

    @property
    def calibration(self) -> pd.DataFrame:
        """By (attribute, group, bin): the mean `predicted` and `observed` outcome in each tenth of all predictions."""
        if self._tables.calibration is None:
            raise InputError("Calibration needs scores or probabilities, an outcome, and recorded groups.")
        return self._tables.calibration.copy()

    def curve(self, attribute: str | None = None) -> pd.DataFrame:
        """The mean prediction along a numeric attribute, as a smooth curve, and the mean error if there is an outcome.

        The first call for an attribute reads the rows again. It allows for weights and clusters, but not for
        strata, controls or the other attributes.

        Parameters
        ----------
        attribute : str, optional
            It may be left out if only one attribute is a number.

        Returns
        -------
        pandas.DataFrame
            By the attribute's value, from about its 1st to its 99th percentile: `prediction`, and `error`, which is
            the prediction less the outcome. Each has ``_low`` and ``_high`` columns, its interval at that one value.

        Examples
        --------
        >>> import fairstats as fs
        >>> audit = fs.fair_audit(fs.datasets.load("wages"), prediction="wage", sensitive="gender + age")
        >>> round(float(audit.curve("age").loc[40, "prediction"]))
        10
        """
        curves = self._tables.curves
        if curves is None or not curves.attributes:
            raise InputError(
                "A curve needs a sensitive attribute that is a number and varies, and this audit has none. "
                "Its groups are in the table of groups."
            )
        if attribute is None and len(curves.attributes) == 1:
            attribute = curves.attributes[0]
        if not isinstance(attribute, str) or attribute not in curves.attributes:
            problem = "Name the attribute" if attribute is None else f"There is no curve for {attribute!r}"
            raise InputError(f"{problem}. The attributes that are numbers are {listing(curves.attributes, 12)}.")
        return curves.of(attribute).copy()

    @property
    def flagged(self) -> bool:
        """Whether any group is flagged, on all rows or within a stratum. It needs `favourable`.

        If nothing could be tested there is no verdict, and this is an error.
        """
        return bool(checked_flags(self))

    def local_law_144(
        self,
        sex: str | None = None,
        race: str | None = None,
        *,
        exclude: bool = False,
        reason: str | None = None,
        auditor: str | None = None,
        audit_date: Any = None,
        distribution_date: Any = None,
        data_source: str | None = None,
    ) -> local_law.LocalLaw144:
        """The tables that New York City's Local Law 144 asks for. With `by`, each job gets its own too.

        Parameters
        ----------
        sex, race : str, optional
            The two attributes, if the audit has others too.
        exclude : bool
            Leave out of the ratios any category with under 2% of the applicants whose category is known. The rules
            allow that, but do not ask for it.
        reason : str, optional
            The auditor's reason for that exclusion.
        auditor, data_source : str, optional
            Who made the audit, and where its data came from, with the time that they cover.
        audit_date, distribution_date : date or str, optional
            When the audit was made, and when the employer began to use the tool.

        Examples
        --------
        >>> import fairstats as fs
        >>> audit = fs.fair_audit(fs.datasets.load("wages"), prediction="wage", favourable="high",
        ...                       sensitive="gender + ethnicity")
        >>> audit.local_law_144().table["applicants"][:3].tolist()
        [245, 289, 0]
        """
        statement = local_law.AuditorsStatement(auditor, audit_date, distribution_date, data_source, reason)
        return local_law.tabulate(self._setup, self._tables, (sex, race), exclude, statement)

    @property
    def unscored(self) -> pd.DataFrame:
        """By (attribute, group): n, the rows that were left out for want of a prediction, and their share of it."""
        return self._tables.unscored.copy()

    @property
    def cod(self) -> float:
        """The R² of the predictions on all sensitive attributes together, where all are known.

        A number that was cut into bins counts as a straight line. A fit's audit uses the fit's own terms.
        """
        return self._tables.cod

    @property
    def threshold(self) -> float | None:
        """Predictions strictly past it, in the favourable direction, count as favourable, and so do those at it if
        the audit is `inclusive`. None without a decision."""
        return self._setup.threshold

    @property
    def nobs(self) -> int:
        """The number of rows audited."""
        return self._setup.rows

    @property
    def training(self) -> bool | None:
        """Whether these were a fit's training rows; None for predictions made elsewhere."""
        return self._context.training if self._context else None

    @property
    def findings(self) -> list[str]:
        """The main results, in plain words."""
        return wording.findings(self._setup, self._tables, self._context)

    def _facts(self) -> Facts:
        return wording.facts(self._setup, self._tables, self._context)

    def _shown_tables(self) -> list[Block]:
        return display.shown_tables(self._setup, self._tables, self._context)

    def _notes(self) -> list[str]:
        return table_notes(self._setup, self._tables, self._context)

    def _figure(self, name: str | None) -> str:
        """The column of `groups` to show, if the caller named none."""
        if name is None:
            return "impact_ratio" if self._tables.decides else "smd"
        if name in _OF_RATES and not self._tables.decides:
            raise direction_needed(f"The figure {name}")
        return name

    def _model_context(self) -> ModelContext:
        if self._context is None:
            raise InputError("Only the audit of a fitted model has this: use fit.audit().")
        return self._context

    @property
    def comparison(self) -> pd.DataFrame:
        """For a fit: its headline figures beside the plain fit's, and those of a fit with the attributes added.

        `smd` is the widest gap between two large groups of an attribute, or from a reference that was named. The other
        fits have the same rows, weights, kernel and family. For least squares they have no ridge unless they need one.
        """
        return display.comparison(self._tables, self._model_context())

    def compare(self, column: str | None = None) -> pd.DataFrame:
        """For a fit: any column of `groups`, beside the same for the plain regressions.

        Parameters
        ----------
        column : str, optional
            Such as "smd" or "rmse". The default is "impact_ratio", or "smd" if there is no decision.

        Examples
        --------
        >>> import fairstats as fs
        >>> audit = fs.fair_ols("wage ~ education + union", fs.datasets.load("wages"), sensitive="gender").audit()
        >>> list(audit.compare("smd").columns)
        ['this model', 'plain fit', 'fit with the attributes added']
        """
        column = self._figure(column)
        check_choice("column", column, list(self._tables.groups))
        return display.side_by_side(self._tables, self._model_context(), column)

    @property
    def bounds(self) -> pd.DataFrame:
        """For a fit, on new rows: each bound's `limit`, its value `in_training`, and whether it is `met` here.

        `achieved` is its worst case here, which is that of `group` against `reference`, with its interval in `low`
        and `high` where the audit has one. `met` is missing if these rows lack what the bound needs."""
        bounds = self._model_context().bounds
        if bounds is None:
            raise InputError("These are the training rows, for which the fit itself has the table: use fit.bounds.")
        return bounds.copy()

    @property
    def sensitivity(self) -> pd.DataFrame:
        """For a fit: how far predictions move when one sensitive attribute changes and nothing else does.

        A label is changed from its first level to each of up to 19 others, and a number from its lower to its upper
        quartile. A number that is used inside an expression is also moved to its extremes, and into each band.
        """
        return self._model_context().sensitivity.copy()

    def summary(self, *, full: bool = False) -> Summary:
        """The findings and the main tables, as text, HTML or LaTeX.

        Parameters
        ----------
        full : bool
            Show every table, with every group and intersection.

        Examples
        --------
        >>> import fairstats as fs
        >>> audit = fs.fair_ols("wage ~ education + union", fs.datasets.load("wages"), sensitive="gender").audit()
        >>> audit.summary().title
        'Fairness audit'
        """
        full = check_flag("full", full)
        tables = self._shown_tables() if full else display.short_tables(self._setup, self._tables, self._context)
        notes = table_notes(self._setup, self._tables, self._context, full)
        notes.append(wording.LIMITS[0] if self._tables.decides else wording.NOT_LEGAL)
        return Summary("Fairness audit", [self._facts(), Notes(self.findings), *tables, Notes(notes)])

    def plot(self, kind: str | None = None, ax: Axes | None = None, *, attribute: str | None = None) -> Axes:
        """Draw a gap with its intervals, the predictions by group, or their curve along a numeric attribute.

        Parameters
        ----------
        kind : str, optional
            ``"groups"``, ``"calibration"``, ``"curve"``, or a gap that `groups` has: ``"impact_ratio"``, ``"smd"``,
            ``"mean_diff"``, ``"rate_diff"``, ``"auc"``, ``"ks"``, ``"q10_diff"``, ``"q50_diff"``, ``"q90_diff"``,
            ``"odds_ratio"``, ``"adjusted_odds_ratio"``, ``"marginal_effect"``, ``"tpr_diff"`` or ``"fpr_diff"``.
            ``"time"`` draws the impact ratios along `by`, if that is a month or another period.
            The default is the impact ratio, or ``"smd"`` if there is no decision.
        ax : matplotlib.axes.Axes, optional
            Where to draw. It is returned. A curve's errors take the lower half of its space, on axes of their own.
        attribute : str, optional
            For ``"curve"``, as in `curve`.

        Examples
        --------
        >>> import fairstats as fs
        >>> audit = fs.fair_ols("wage ~ education + union", fs.datasets.load("wages"), sensitive="gender").audit()
        >>> audit.plot("smd").get_xlabel()
        'Standardised mean difference, with its 95% interval'
        """
        kind = self._figure(kind)
        gaps = [name for name in drawing.GAP_AXES if name in self._tables.groups]
        check_choice("kind", kind, ["groups", "calibration", "curve", "time", *gaps])
        if kind == "curve":
            return drawing.draw_curve(self._setup, self.curve(attribute), ax)
        if attribute is not None:
            raise InputError(f'attribute is for the plot "curve". The plot {kind!r} shows every attribute.')
        if kind == "time":
            return drawing.draw_over_time(self._setup, self._tables, ax)
        if kind == "calibration":
            return drawing.draw_calibration(self.calibration, self._tables.groups, ax)
        if kind == "groups":
            return drawing.draw_distributions(self._setup, self._tables, ax)
        return drawing.draw_gaps(self._setup, self._tables, kind, plain=None, ax=ax)

    def to_excel(self, path: PathLike) -> Path:
        """Write a workbook, with a sheet for each table and one for the findings.

        Parameters
        ----------
        path : str or path
            The .xlsx file to write, which is returned.

        Examples
        --------
        >>> import fairstats as fs
        >>> audit = fs.fair_ols("wage ~ education + union", fs.datasets.load("wages"), sensitive="gender").audit()
        >>> audit.to_excel("audit.xlsx").name
        'audit.xlsx'
        """
        about = list(self._facts().pairs)
        about += [("Finding", line) for line in self.findings]
        about += [("Note", line) for line in (*self._notes(), *wording.LIMITS)]
        sheets = {name.capitalize(): table.reset_index() for name, table in tables_of(self).items()}
        sheets["About"] = pd.DataFrame(about, columns=["item", "text"])
        return spreadsheet.write_workbook(path, sheets, local_law.number_format)

    def to_csv(self, path: PathLike) -> Path:
        """Write `groups`. A label that a spreadsheet would run as a formula gets a leading apostrophe.

        Parameters
        ----------
        path : str or path
            The file to write, which is returned.

        Examples
        --------
        >>> import fairstats as fs
        >>> audit = fs.fair_ols("wage ~ education + union", fs.datasets.load("wages"), sensitive="gender").audit()
        >>> audit.to_csv("groups.csv").read_text()[:17]
        'attribute,group,n'
        """
        return spreadsheet.write_csv(path, self._tables.groups.reset_index())

    def report(
        self, path: PathLike, *, title: str = "Fairness audit", local_law_144: local_law.LocalLaw144 | bool = False
    ) -> Path:
        """Write one self-contained HTML page.

        Parameters
        ----------
        path : str or path
            The file to write, which is returned.
        title : str
            The page's heading.
        local_law_144 : bool or LocalLaw144
            Add that law's tables.

        Examples
        --------
        >>> import fairstats as fs
        >>> audit = fs.fair_ols("wage ~ education + union", fs.datasets.load("wages"), sensitive="gender").audit()
        >>> audit.report("audit.html").name
        'audit.html'
        """
        law = None
        if isinstance(local_law_144, local_law.LocalLaw144):
            law = local_law_144
        elif check_flag("local_law_144", local_law_144):
            law = self.local_law_144()
        answer, picture = opening(self, self._tables.decides)
        facts, *tables_and_notes = report_blocks(self)
        sections: html.Sections = {
            "Findings": [Notes(answer), picture, *more_findings(self.findings, answer)],
            "Data": [facts],
            "The audit": tables_and_notes,
            "Local Law 144": [] if law is None else law.summary().blocks,
            "Limits of the claim": [Notes(wording.LIMITS)],
        }
        return html.write_report(path, title, sections)


def _untestable(audit: Audit) -> InputError | None:
    """Why the absence of flags would say nothing."""
    tables = audit._tables
    if not tables.decides:
        return direction_needed("A check for flags")
    if audit._setup.prediction.kind != "decisions" and tables.selected in (0, 1):
        who = "Everybody" if tables.selected else "Nobody"
        return InputError(
            f"{who} is on the favourable side of the threshold, so there is nothing to check. Choose another."
        )
    if (tables.groups["small"] | tables.groups["reference"]).all():
        return InputError("No two groups are large enough to be compared, so there is nothing to check.")
    return None


def flags_of(audit: Audit) -> list[str] | None:
    """The name of everything that is flagged, or None if nothing could be tested."""
    if _untestable(audit) is not None:
        return None
    return [": ".join(map(str, key)) for key in audit._tables.flagged()]


def checked_flags(audit: Audit) -> list[str]:
    """As `flags_of`, for a caller who wants a verdict: it is an error if nothing could be tested."""
    error = _untestable(audit)
    if error is not None:
        raise error
    return flags_of(audit) or []


def tables_of(audit: Audit) -> dict[str, pd.DataFrame]:
    """An audit's tables by name, without those that have no rows."""
    tables = audit._tables
    by_name = {
        "groups": tables.groups,
        "attributes": tables.attributes,
        "strata": None if tables.strata is None else tables.strata.table,
        "calibration": tables.calibration,
        "cutoffs": tables.cutoffs,
        "unscored": tables.unscored,
        "bounds": None if audit._context is None else audit._context.bounds,
    }
    return {name: table for name, table in by_name.items() if table is not None and len(table)}


def opening(audit: Audit, rates: bool) -> tuple[list[str], Block]:
    """A report's answer and its one picture: of the favourable rates, or else of the mean predictions."""
    rates_first = rates and audit._tables.decides
    if rates_first:
        kind = "impact_ratio"
        caption = "Each group's favourable rate over the reference group's."
    else:
        kind = "mean_diff"
        caption = "Each group's mean prediction, against the reference group's."
    plain = None if audit._context is None else audit._context.plain_fit
    drawn = pictured_groups(audit._setup, audit._tables)
    if not drawn.all():
        caption += f" The tables have {(~drawn).sum():,} more."
    picture = plots.picture(caption, partial(drawing.draw_gaps, audit._setup, audit._tables, kind, plain, drawn=drawn))
    if ratios_over_time(audit._setup, audit._tables):
        picture = plots.picture("The lowest impact ratios, period by period.", partial(audit.plot, "time"))
    return wording.answer(audit._setup, audit._tables, audit._context, rates_first), picture


def more_findings(findings: Sequence[str], said: Collection[str]) -> list[Block]:
    """The findings that a report did not open with, if there are any."""
    rest = [line for line in findings if line not in said]
    return [Notes(rest, "In more detail")] if rest else []


def report_blocks(audit: Audit) -> list[Block]:
    """An audit's facts, its tables, its other pictures and its notes."""
    tables = audit._tables
    pictures = []
    if audit._setup.prediction.kind != "decisions" and len(tables.quantiles):
        pictures.append(plots.picture("The predictions in each group.", partial(audit.plot, "groups")))
    if audit._context is None and tables.calibration is not None and not tables.groups["small"].all():
        caption = (
            "The outcome in each tenth of the predictions. Where the lines lie together, a prediction means the same "
            "in every group."
        )
        pictures.append(plots.picture(caption, partial(audit.plot, "calibration")))
    return [audit._facts(), *audit._shown_tables(), *pictures, *_curve_pictures(audit), Notes(audit._notes())]


def _curve_pictures(audit: Audit) -> list[Block]:
    """For the numeric attributes that explain most."""
    curves = audit._tables.curves
    if curves is None or audit._setup.prediction.kind == "decisions":
        return []
    explained = audit._tables.attributes.loc[curves.attributes, "cod_curved"]
    blocks: list[Block] = []
    for attribute in explained.nlargest(MOST_CURVES).index:
        if curves.can_fit(attribute):
            caption = f"The predictions along {attribute}, as a smooth curve."
            blocks.append(plots.picture(caption, partial(audit.plot, "curve", attribute=attribute)))
        else:
            blocks.append(Notes([f"There is no curve along {attribute}, as the rows can no longer be read."]))
    return blocks
