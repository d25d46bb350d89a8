"""The results of `fair_compare`."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from fairstats.audit.text import wording
from fairstats.compare import text
from fairstats.compare.tables import ComparisonTables
from fairstats.errors import InputError, check_choice
from fairstats.files import PathLike
from fairstats.render import html, plots
from fairstats.render.blocks import Block, Notes
from fairstats.render.summary import Printable, Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_DETAILED = 6
# The measures of accuracy that a plot can be asked for by name.
ACCURACIES = ["auc", "gini", "ks", "log_loss", "rmse"]


@dataclass(frozen=True, eq=False, repr=False)
class ComparisonResults(Printable):
    """Several models on the same rows, at the same share selected. Differences are from the first, the baseline."""

    _tables: ComparisonTables

    _title = "Comparison of models"

    @property
    def performance(self) -> pd.DataFrame:
        """A row for each model. Each figure has ``_diff``, ``_diff_low`` and ``_diff_high`` columns too.

        An outcome of two values has `auc`, `gini`, `ks` and `log_loss`, and any other has `rmse`. `bias` and
        `calibration_slope` are 0 and 1 for a calibrated model. `outcome_rate_selected` is the outcome's mean among the
        selected, where the later of two labels is 1. `impact_ratio` is the lowest, and is `impact_ratio_group`'s.

        `gini` is twice the AUC less 1, and `ks` the widest gap between the shares of good and of bad rows that pass
        any cutoff.

        An outcome rate is NaN where it depends on outcomes that are not known. `outcome_break_even` is then the rate,
        among those swapped in without one, at which the model equals the baseline. `outcome_diff_least` and
        `outcome_diff_most` are the ends of the difference's interval if those outcomes are at their most extreme."""
        return self._tables.performance.copy()

    @property
    def groups(self) -> pd.DataFrame:
        """By (model, attribute, group): an audit's columns, and `impact_ratio_diff` with its paired interval.
        A group is `worse_off` if its ratio to the best-off group is significantly lower than under the baseline."""
        return self._tables.groups.copy()

    @property
    def swaps(self) -> pd.DataFrame:
        """By (model, attribute, group), starting with "(all)": how many rows `gained` and `lost` a favourable decision
        against the baseline, the `rate_change`, and the outcome's mean among each of the two. If some outcomes
        are not known, `gained_unknown` and `lost_unknown` count those."""
        return self._tables.swaps.copy()

    @property
    def calibration(self) -> pd.DataFrame:
        """By (model, bin): the `predicted` and the `observed` mean outcome in each tenth of the predictions."""
        return self._tables.calibration.copy()

    @property
    def nobs(self) -> int:
        """The number of rows compared."""
        return self._tables.rows

    @property
    def _detailed(self) -> list[str]:
        """The models whose groups a summary shows."""
        return list(self._tables.performance.index[:MOST_DETAILED])

    @property
    def findings(self) -> list[str]:
        """The main results, in plain words."""
        lines = [line for name in self._detailed[1:] for line in text.findings(self._tables, name)]
        return [*lines, *self._tables.refusals, *self._tables.cautions]

    def _record(self) -> list[Block]:
        """How the models came to be."""
        return []

    def summary(self) -> Summary:
        """The findings and the tables, as text, HTML or LaTeX.

        Examples
        --------
        >>> import fairstats as fs
        >>> loans = fs.datasets.load("mortgages").eval("rule = pirat + lvrat")
        >>> both = fs.fair_compare(["lvrat", "rule"], loans, outcome="deny", sensitive="afam", select=0.8,
        ...                        favourable="no")
        >>> both.summary().title
        'Comparison of models'
        """
        comparison = self._tables
        notes = [*comparison.notes, *text.meanings(comparison), *text.how_to_read(comparison), wording.LIMITS[0]]
        blocks = [
            text.facts(comparison),
            Notes(self.findings),
            *text.tables(comparison, self._detailed),
            *self._record(),
            Notes(notes),
        ]
        return Summary(self._title, blocks)

    def _series(self) -> tuple[list[str], list[str], str | None]:
        """Each model's series in a plot, the series that are lines, and the model to mark."""
        return list(self._tables.performance.index), [], None

    def plot(self, kind: str = "frontier", ax: Axes | None = None) -> Axes:
        """Draw each model's accuracy against its lowest impact ratio, or the models' calibration.

        Parameters
        ----------
        kind : str
            ``"frontier"`` takes the outcome among the selected for accuracy, if that is known. ``"auc"``, ``"gini"``,
            ``"ks"``, ``"log_loss"`` and ``"rmse"`` take those. ``"calibration"`` sets the observed against the
            predicted.
        ax : matplotlib.axes.Axes, optional
            Where to draw. It is returned.

        Examples
        --------
        >>> import fairstats as fs
        >>> loans = fs.datasets.load("mortgages").eval("rule = pirat + lvrat")
        >>> both = fs.fair_compare(["lvrat", "rule"], loans, outcome="deny", sensitive="afam", select=0.8,
        ...                        favourable="no")
        >>> both.plot("auc").get_xlabel()
        'Lowest impact ratio'
        """
        performance = self._tables.performance
        check_choice("kind", kind, ["frontier", "calibration", *performance.columns.intersection(ACCURACIES)])
        if kind == "calibration":
            return self._plot_calibration(ax)
        if kind == "frontier" and performance["outcome_rate_selected"].isna().any():
            kind = "auc" if "auc" in performance else "rmse"
            return self._plot_against_ratio(kind, f"{text.LABELS[kind]} among those with an outcome", ax)
        if kind == "frontier":
            return self._plot_against_ratio("outcome_rate_selected", self._tables.outcome_label, ax)
        return self._plot_against_ratio(kind, text.LABELS[kind], ax)

    @property
    def _calibrations(self) -> dict[str, pd.DataFrame]:
        """Those of the detailed models that have one."""
        calibration = self._tables.calibration
        return {name: calibration.loc[name] for name in self._detailed if name in calibration.index}

    def _plot_calibration(self, ax: Axes | None) -> Axes:
        calibrations = self._calibrations
        if not calibrations:
            raise InputError("None of these scores is a prediction of the outcome, so none has a calibration.")
        return plots.calibration(calibrations, self._tables.event, ax)

    def _plot_against_ratio(self, accuracy: str, label: str, ax: Axes | None) -> Axes:
        performance = self._tables.performance
        if "impact_ratio" not in performance:
            raise InputError("No two groups are large enough to be compared. Lower min_share.")
        points = performance.reindex(columns=["impact_ratio", accuracy])
        points.columns = ["Lowest impact ratio", label]
        series, lines, marked = self._series()
        return plots.models(points, series, lines, marked, self._tables.options.ratio_limit, ax)

    def report(self, path: PathLike, *, title: str | None = None) -> Path:
        """Write one self-contained HTML page.

        Parameters
        ----------
        path : str or path
            The file to write, which is returned.
        title : str, optional
            The page's heading.

        Examples
        --------
        >>> import fairstats as fs
        >>> loans = fs.datasets.load("mortgages").eval("rule = pirat + lvrat")
        >>> both = fs.fair_compare(["lvrat", "rule"], loans, outcome="deny", sensitive="afam", select=0.8,
        ...                        favourable="no")
        >>> both.report("comparison.html").name
        'comparison.html'
        """
        comparison = self._tables
        findings: list[Block] = [Notes(self.findings)]
        if "impact_ratio" in comparison.performance:
            is_known = comparison.performance["outcome_rate_selected"].notna().all()
            better = "up" if (comparison.high if is_known else comparison.binary) else "down"
            caption = f"Right is fairer, and {better} is more accurate. The level line is the baseline's."
            findings.append(plots.picture(caption, lambda ax: self.plot(ax=ax)))

        details = [text.facts(comparison), *text.tables(comparison, self._detailed)]
        if self._calibrations:
            details.append(plots.picture("Calibration, in tenths of the predictions.", self._plot_calibration))
        # A report has the meanings of its terms already.
        details.append(Notes([*comparison.notes, *text.how_to_read(comparison)]))

        sections: html.Sections = {
            "Findings": findings,
            "The comparison": details,
            "What was tried": self._record(),
            "Limits of the claim": [Notes(wording.LIMITS)],
        }
        return html.write_report(path, title or self._title, sections)
