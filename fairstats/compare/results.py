"""The results of `fair_compare`."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from fairstats.audit.text import wording
from fairstats.compare.text import LABELS, Compared, facts, findings, notes, tables
from fairstats.errors import InputError, check_choice
from fairstats.files import PathLike
from fairstats.render import html, plots
from fairstats.render.blocks import Block, Notes
from fairstats.render.summary import Printable, Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_DETAILED = 6


@dataclass(frozen=True, eq=False, repr=False)
class ComparisonResults(Printable):
    """Several models on the same rows, at the same share selected. Differences are from the first, the baseline."""

    _found: Compared

    _title = "Comparison of models"

    @property
    def performance(self) -> pd.DataFrame:
        """A row for each model. Each figure has ``_diff``, ``_diff_low`` and ``_diff_high`` columns too.

        An outcome of two values has `auc`, `gini`, `ks` and `log_loss`, and any other has `rmse`. `bias` and
        `calibration_slope` are 0 and 1 for a calibrated model. `outcome_rate_selected` is the outcome's mean among the
        selected, where the later of two labels is 1. `impact_ratio` is the lowest, and is `impact_ratio_group`'s."""
        return self._found.performance.copy()

    @property
    def groups(self) -> pd.DataFrame:
        """By (model, attribute, group): an audit's columns, and `impact_ratio_diff` with its paired interval."""
        return self._found.groups.copy()

    @property
    def swaps(self) -> pd.DataFrame:
        """By (model, attribute, group), starting with "(all)": how many rows `gained` and `lost` a favourable decision
        against the baseline, the `rate_change`, and the outcome's mean among each of the two."""
        return self._found.swaps.copy()

    @property
    def calibration(self) -> pd.DataFrame:
        """By (model, bin): the `predicted` and the `observed` mean outcome in each tenth of the predictions."""
        return self._found.calibration.copy()

    @property
    def nobs(self) -> int:
        """The number of rows compared."""
        return self._found.rows

    @property
    def _detailed(self) -> list[str]:
        """The models whose groups a summary shows."""
        return list(self._found.performance.index[:MOST_DETAILED])

    @property
    def findings(self) -> list[str]:
        """The main results, in plain words."""
        lines = [line for name in self._detailed[1:] for line in findings(self._found, name)]
        return [*lines, *self._found.refusals, *self._found.cautions]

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
        found = self._found
        blocks = [facts(found), Notes(self.findings), *tables(found, self._detailed)]
        return Summary(self._title, [*blocks, *self._record(), Notes([*notes(found), wording.LIMITS[0]])])

    def _series(self) -> tuple[list[str], list[str], str | None]:
        """Each model's series in a plot, the series that are lines, and the model to mark."""
        return list(self._found.performance.index), [], None

    def plot(self, kind: str = "frontier", ax: Axes | None = None) -> Axes:
        """Draw each model's accuracy against its lowest impact ratio, or the models' calibration.

        Parameters
        ----------
        kind : str
            ``"frontier"`` takes the outcome among the selected for accuracy. ``"auc"``, ``"gini"``, ``"ks"``,
            ``"log_loss"`` and ``"rmse"`` take those. ``"calibration"`` sets the observed against the predicted.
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
        found, table = self._found, self._found.performance
        check_choice(
            "kind",
            kind,
            ["frontier", "calibration", *table.columns.intersection(["auc", "gini", "ks", "log_loss", "rmse"])],
        )
        if kind == "calibration":
            if not (
                tables := {
                    name: found.calibration.loc[name] for name in self._detailed if name in found.calibration.index
                }
            ):
                raise InputError("None of these scores is a prediction of the outcome, so none has a calibration.")
            return plots.calibration(tables, found.event, ax)
        if "impact_ratio" not in table:
            raise InputError("No two groups are large enough to be compared. Lower min_share.")
        points = table[["impact_ratio", "outcome_rate_selected" if kind == "frontier" else kind]]
        points.columns = [
            "Lowest impact ratio",
            found.outcome_label if kind == "frontier" else LABELS[kind],
        ]
        return plots.models(points, *self._series(), found.options.ratio_limit, ax)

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
        found, pictures = self._found, list[Block]()
        if "impact_ratio" in found.performance:
            better = f"Right is fairer, and {'up' if found.high else 'down'} is more accurate."
            pictures.append(plots.picture(f"{better} The level line is the baseline's.", lambda ax: self.plot(ax=ax)))
        blocks = [facts(found), *tables(found, self._detailed)]
        if any(name in found.calibration.index for name in self._detailed):
            blocks.append(
                plots.picture("Calibration, in tenths of the predictions.", lambda ax: self.plot("calibration", ax))
            )
        sections: html.Sections = {
            "Findings": [Notes(self.findings), *pictures],
            "The comparison": [*blocks, Notes(notes(found, meanings=False))],
            "What was tried": self._record(),
            "Limits of the claim": [Notes(wording.LIMITS)],
        }
        return html.write_report(path, title or self._title, sections)
