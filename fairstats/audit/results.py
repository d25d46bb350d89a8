"""The audit that users hold."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from fairstats.audit import local_law
from fairstats.audit.tables import PLAIN, AuditSetup, AuditTables, ModelContext
from fairstats.audit.text import display, wording
from fairstats.core.arrays import Array
from fairstats.errors import InputError, advice, check_choice, check_flag
from fairstats.files import PathLike
from fairstats.groups.favourable import direction_needed
from fairstats.render import html, plots, spreadsheet
from fairstats.render.blocks import Block, Notes
from fairstats.render.summary import Printable, Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_GAPS = {
    "impact_ratio": ("Impact ratio", 1.0),
    "smd": ("Standardised mean difference", 0.0),
    "mean_diff": ("Mean difference", 0.0),
    "rate_diff": ("Difference in favourable rate", 0.0),
    "auc": ("Chance of scoring higher than the reference", 0.5),
    "odds_ratio": ("Odds ratio", 1.0),
    "adjusted_odds_ratio": ("Odds ratio among like people", 1.0),
    "marginal_effect": ("Difference in favourable rate among like people", 0.0),
    "tpr_diff": ("Difference in true positive rate", 0.0),
    "fpr_diff": ("Difference in false positive rate", 0.0),
}
_OF_RATES = ("rate", "flag", *(name for name in _GAPS if name not in ("smd", "mean_diff", "auc")))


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
        """
        return self._tables.groups.copy()

    @property
    def attributes(self) -> pd.DataFrame:
        """A row for each attribute and intersection: unknown, cod, correlation, delta_sp and delta_eo."""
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

    @property
    def flagged(self) -> bool:
        """Whether any group is flagged, on all rows or within a stratum. It needs `favourable`.

        If nothing could be tested there is no verdict, and this is an error.
        """
        return bool(checked_flags(self))

    def local_law_144(
        self, sex: str | None = None, race: str | None = None, *, exclude: bool = True
    ) -> local_law.LocalLaw144:
        """The tables that New York City's Local Law 144 asks for.

        Parameters
        ----------
        sex, race : str, optional
            The two attributes, if the audit has others too.
        exclude : bool
            Leave categories under 2% of the applicants out of the ratios, as the rules allow.

        Examples
        --------
        >>> import fairstats as fs
        >>> audit = fs.fair_audit(fs.datasets.load("wages"), prediction="wage", favourable="high",
        ...                       sensitive="gender + ethnicity")
        >>> audit.local_law_144().table["applicants"][:3].tolist()
        [245, 289, 0]
        """
        return local_law.tabulate(self._setup, self._tables, (sex, race), exclude)

    @property
    def unscored(self) -> pd.DataFrame:
        """By (attribute, group): n, the rows that were left out for want of a prediction, and their share of it."""
        return self._tables.unscored.copy()

    @property
    def cod(self) -> float:
        """The R² of the predictions on all sensitive attributes together, where all are known."""
        return self._tables.cod

    @property
    def threshold(self) -> float | None:
        """Predictions strictly past it, in the favourable direction, count as favourable. None without a decision."""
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

    def _figure(self, name: str | None) -> str:
        """The column of `groups` to show, if the caller named none."""
        if name is None:
            return "impact_ratio" if self._tables.decides else "smd"
        if name in _OF_RATES and not self._tables.decides:
            raise direction_needed(f"The figure {name}")
        return name

    def _of_fit(self) -> ModelContext:
        if self._context is None:
            raise InputError("Only the audit of a fitted model has this: use fit.audit().")
        return self._context

    @property
    def comparison(self) -> pd.DataFrame:
        """For a fit: its headline figures beside the plain fit's, and those of a fit with the attributes added."""
        return display.comparison(self._tables, self._of_fit())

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
        return display.side_by_side(self._tables, self._of_fit(), column)

    @property
    def sensitivity(self) -> pd.DataFrame:
        """For a fit: how far predictions move when one sensitive attribute changes and nothing else does."""
        return self._of_fit().sensitivity.copy()

    def summary(self) -> Summary:
        """The findings and all tables, as text, HTML or LaTeX.

        Examples
        --------
        >>> import fairstats as fs
        >>> audit = fs.fair_ols("wage ~ education + union", fs.datasets.load("wages"), sensitive="gender").audit()
        >>> audit.summary().title
        'Fairness audit'
        """
        parts = self._setup, self._tables, self._context
        blocks = [wording.facts(*parts), Notes(self.findings), *display.tables(*parts)]
        return Summary("Fairness audit", [*blocks, Notes([*wording.notes(*parts), wording.LIMITS[0]])])

    def plot(self, kind: str | None = None, ax: Axes | None = None) -> Axes:
        """Draw a gap with its intervals, or the predictions by group.

        Parameters
        ----------
        kind : str, optional
            ``"groups"``, ``"calibration"``, or a gap that `groups` has: ``"impact_ratio"``, ``"smd"``, ``"mean_diff"``,
            ``"rate_diff"``, ``"auc"``, ``"odds_ratio"``, ``"adjusted_odds_ratio"``, ``"marginal_effect"``,
            ``"tpr_diff"`` or ``"fpr_diff"``. The default is the impact ratio, or ``"smd"`` if there is no decision.
        ax : matplotlib.axes.Axes, optional
            Where to draw. It is returned.

        Examples
        --------
        >>> import fairstats as fs
        >>> audit = fs.fair_ols("wage ~ education + union", fs.datasets.load("wages"), sensitive="gender").audit()
        >>> audit.plot("smd").get_xlabel()
        'Standardised mean difference, with its 95% interval'
        """
        setup, found, kind = self._setup, self._tables, self._figure(kind)
        check_choice("kind", kind, ["groups", "calibration", *(name for name in _GAPS if name in found.groups)])
        if kind == "calibration":
            table, large = self.calibration, set(found.groups.index[~found.groups["small"]])
            own = table[[key[:2] in large for key in table.index]]
            curves = dict(list(own.groupby(np.array(["{}: {}".format(*key) for key in own.index]), sort=False)))
            return plots.calibration(curves, "outcome", ax, "bias" in found.groups)
        if kind == "groups":
            if found.quantiles.empty:
                raise InputError("The spread of predictions within a group cannot be told from probabilities.")
            return plots.boxes(
                found.quantiles[_shown(self)[found.of([each.name for each in found.groupings])]],
                "Prediction",
                setup.threshold,
                ax,
            )
        return _plot_gaps(self, kind, found.groups, ax)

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
        parts = self._setup, self._tables, self._context
        about = [*wording.facts(*parts).pairs, *(("Finding", line) for line in self.findings)]
        about += [("Note", line) for line in (*wording.notes(*parts), *wording.LIMITS)]
        sheets = {name.capitalize(): table.reset_index() for name, table in tables_of(self).items()}
        return spreadsheet.write_workbook(
            path, sheets | {"About": pd.DataFrame(about, columns=["item", "text"])}, local_law.number_format
        )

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
        law = local_law_144
        if not isinstance(law, local_law.LocalLaw144):
            law = check_flag("local_law_144", law) and self.local_law_144()
        (answer, picture), (facts, *audit) = opening(self, self._tables.decides), report_blocks(self)
        sections: html.Sections = {
            "Findings": [Notes(answer), picture, *more_findings(self.findings, answer)],
            "Data": [facts],
            "The audit": audit,
            "Local Law 144": law.summary().blocks if isinstance(law, local_law.LocalLaw144) else [],
            "Limits of the claim": [Notes(wording.LIMITS)],
        }
        return html.write_report(path, title, sections)


def _untestable(audit: Audit) -> InputError | None:
    """Why the absence of flags would say nothing."""
    found = audit._tables
    if not found.decides:
        return direction_needed("A check for flags")
    if audit._setup.prediction.kind != "decisions" and found.selected in (0, 1):
        who = "Everybody" if found.selected else "Nobody"
        return InputError(
            f"{who} is on the favourable side of the threshold, so there is nothing to check. Choose another."
        )
    if (found.groups["small"] | found.groups["reference"]).all():
        return InputError("No two groups are large enough to be compared, so there is nothing to check.")
    return None


def flags_of(audit: Audit) -> list[str] | None:
    """The name of everything that is flagged, or None if nothing could be tested."""
    return None if _untestable(audit) else [": ".join(map(str, key)) for key in audit._tables.flagged()]


def checked_flags(audit: Audit) -> list[str]:
    """The same, for a caller who wants a verdict."""
    if error := _untestable(audit):
        raise error
    return flags_of(audit) or []


def tables_of(audit: Audit) -> dict[str, pd.DataFrame]:
    """Those that have rows."""
    found = audit._tables
    tables = {
        "groups": found.groups, "attributes": found.attributes, "strata": found.strata and found.strata.table,
        "calibration": found.calibration, "cutoffs": found.cutoffs, "unscored": found.unscored,
    }  # fmt: skip
    return {name: table for name, table in tables.items() if isinstance(table, pd.DataFrame) and len(table)}


def _shown(audit: Audit) -> Array:
    """Small intersections can run to hundreds of rows. They stay in the tables."""
    return np.asarray(~audit._tables.groups["small"] | audit._tables.of(audit._setup.singles))


def _plot_gaps(audit: Audit, kind: str, groups: pd.DataFrame, ax: Axes | None) -> Axes:
    (label, even), options = _GAPS[kind], audit._setup.options
    if kind == "mean_diff" and audit._setup.logs:
        names, label = groups.columns[groups.columns.str.startswith(("mean_diff", "plain"))], "Difference in percent"
        groups = groups.assign(**{name: 100 * np.expm1(groups[name]) for name in names})
    limit = options.ratio_limit if kind == "impact_ratio" else None
    return plots.gaps(
        groups[_shown(audit)], kind, f"{label}, with its {100 * options.level:g}% interval", even, limit, ax
    )


def opening(audit: Audit, rates: bool) -> tuple[list[str], Block]:
    """A report's answer and its one picture: of the favourable rates, or else of the mean predictions."""
    found, context, groups = audit._tables, audit._context, audit._tables.groups
    if rates := rates and found.decides:
        kind, caption = "impact_ratio", "Each group's favourable rate over the reference group's."
    else:
        kind, caption = "mean_diff", "Each group's mean prediction, against the reference group's."
    if context and PLAIN in context.baselines and not context.is_plain:
        groups = groups.assign(**{PLAIN: wording.beside_plain(found, context.baselines[PLAIN])[kind].to_numpy()})
    picture = plots.picture(caption, partial(_plot_gaps, audit, kind, groups))
    return wording.answer(audit._setup, found, context, rates), picture


def more_findings(findings: Sequence[str], said: Collection[str]) -> list[Block]:
    return [Notes(rest, "In more detail")] if (rest := [line for line in findings if line not in said]) else []


def report_blocks(audit: Audit) -> list[Block]:
    """An audit's facts, its other pictures, its tables and its notes."""
    parts = audit._setup, audit._tables, audit._context
    wanted = {
        "groups": audit._setup.prediction.kind != "decisions"
        and len(audit._tables.quantiles)
        and "The predictions in each group.",
        "calibration": audit._context is None
        and audit._tables.calibration is not None
        and not audit._tables.groups["small"].all()
        and (
            "The outcome in each tenth of the predictions. Where the lines lie together, a prediction means the same "
            "in every group."
        ),
    }
    pictures = [plots.picture(str(caption), partial(audit.plot, kind)) for kind, caption in wanted.items() if caption]
    return [wording.facts(*parts), *display.tables(*parts), *pictures, Notes(wording.notes(*parts))]
