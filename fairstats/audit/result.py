"""The audit that users hold."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from fairstats.audit import wording
from fairstats.audit.tables import AuditSetup, AuditTables, ModelContext
from fairstats.errors import InputError, check_choice
from fairstats.files import PathLike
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
    "tpr_diff": ("Difference in true positive rate", 0.0),
    "fpr_diff": ("Difference in false positive rate", 0.0),
}


@dataclass(frozen=True, eq=False, repr=False)
class Audit(Printable):
    """What some predictions do to each group. Made by `fair_audit` or by a fit's `audit`."""

    _setup: AuditSetup
    _tables: AuditTables
    _context: ModelContext | None = None

    @property
    def groups(self) -> pd.DataFrame:
        """A row for each (attribute, group). Every gap and ratio has ``_low`` and ``_high`` columns."""
        return self._tables.groups.copy()

    @property
    def attributes(self) -> pd.DataFrame:
        """A row for each attribute and intersection: unknown, cod, correlation, delta_sp and delta_eo."""
        return self._tables.attributes.copy()

    @property
    def cutoffs(self) -> pd.DataFrame:
        """Rates and impact ratios by (attribute, group, share of all rows to favour). Empty for decisions.

        Tied scores stay together, so `overall_rate`, the share that is in fact favoured, can be less.
        """
        return self._tables.cutoffs.copy()

    @property
    def unscored(self) -> pd.DataFrame:
        """By (attribute, group): n, the rows that were left out for want of a prediction, and their share of it."""
        return self._tables.unscored.copy()

    @property
    def cod(self) -> float:
        """The R² of the predictions on all sensitive attributes together, where all are known."""
        return self._tables.cod

    @property
    def threshold(self) -> float:
        """Predictions strictly past it, in the favourable direction, count as favourable."""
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

    def _of_fit(self) -> ModelContext:
        if self._context is None:
            raise InputError("Only the audit of a fitted model has this: use fit.audit().")
        return self._context

    @property
    def comparison(self) -> pd.DataFrame:
        """For a fit: its headline figures beside plain regression's, with and without the sensitive attributes."""
        return wording.comparison(self._tables, self._of_fit())

    def compare(self, column: str = "impact_ratio") -> pd.DataFrame:
        """For a fit: any column of `groups`, beside the same for the plain regressions.

        Parameters
        ----------
        column : str
            Such as "impact_ratio", "smd" or "rmse".

        Examples
        --------
        >>> import fairstats as fs
        >>> audit = fs.fair_ols("wage ~ education + union", fs.datasets.load("wages"), sensitive="gender").audit()
        >>> list(audit.compare("smd").columns)
        ['this model', 'plain fit with the attributes', 'plain fit without them']
        """
        check_choice("column", column, list(self._tables.groups))
        return wording.side_by_side(self._tables, self._of_fit(), column)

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
        blocks = [wording.facts(*parts), Notes(self.findings), *wording.tables(*parts)]
        return Summary("Fairness audit", [*blocks, Notes([*wording.notes(*parts), wording.LIMITS[0]])])

    def plot(self, kind: str = "impact_ratio", ax: Axes | None = None) -> Axes:
        """Draw a gap with its intervals, or the predictions by group.

        Parameters
        ----------
        kind : str
            ``"groups"``, or a gap: ``"impact_ratio"``, ``"smd"``, ``"mean_diff"``, ``"rate_diff"``, ``"auc"`` and,
            with a two-valued outcome, ``"tpr_diff"`` or ``"fpr_diff"``.
        ax : matplotlib.axes.Axes, optional
            Where to draw. It is returned.

        Examples
        --------
        >>> import fairstats as fs
        >>> audit = fs.fair_ols("wage ~ education + union", fs.datasets.load("wages"), sensitive="gender").audit()
        >>> audit.plot("smd").get_xlabel()
        'Standardised mean difference, with its 95% interval'
        """
        setup, groups = self._setup, self._tables.groups
        check_choice("kind", kind, ["groups", *(name for name in _GAPS if name in groups)])
        # Small intersections can run to hundreds of rows. They stay in the tables.
        singles = self._tables.attributes.index[: len(setup.columns.attributes)]
        shown = (~groups["small"] | groups.index.get_level_values(0).isin(singles)).to_numpy()
        if kind == "groups":
            return plots.boxes(self._tables.quantiles[shown], "Prediction", setup.threshold, ax)
        label, even = _GAPS[kind]
        limit = setup.options.ratio_limit if kind == "impact_ratio" else None
        return plots.gaps(
            groups[shown], kind, f"{label}, with its {100 * setup.options.level:g}% interval", even, limit, ax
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

    def report(self, path: PathLike, *, title: str = "Fairness audit") -> Path:
        """Write one self-contained HTML page.

        Parameters
        ----------
        path : str or path
            The file to write, which is returned.
        title : str
            The page's heading.

        Examples
        --------
        >>> import fairstats as fs
        >>> audit = fs.fair_ols("wage ~ education + union", fs.datasets.load("wages"), sensitive="gender").audit()
        >>> audit.report("audit.html").name
        'audit.html'
        """
        facts, *audit = report_blocks(self)
        sections: html.Sections = {"Findings": [Notes(self.findings)], "Data": [facts], "The audit": audit}
        return html.write_report(path, title, sections | {"Limits of the claim": [Notes(wording.LIMITS)]})


def report_blocks(audit: Audit) -> list[Block]:
    """An audit's facts, pictures, tables and notes."""
    parts = audit._setup, audit._tables, audit._context
    pictures = [plots.picture("Each group's favourable rate over the reference group's.", lambda ax: audit.plot(ax=ax))]
    if audit._setup.prediction.kind != "decisions":
        pictures.append(plots.picture("The predictions in each group.", lambda ax: audit.plot("groups", ax)))
    return [wording.facts(*parts), *pictures, *wording.tables(*parts), Notes(wording.notes(*parts))]
