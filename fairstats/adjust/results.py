"""What `fair_adjust` returns."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from fairstats.adjust import figures, text
from fairstats.adjust.fit import AdjustmentFit, blended
from fairstats.adjust.measures import AdjustedRows, AdjustmentMeasures
from fairstats.adjust.saving import adjustment_to_data
from fairstats.adjust.scores import ScoreReader, is_foreign
from fairstats.core.arrays import Array
from fairstats.data.sources import Chunk
from fairstats.errors import InputError, advice, check_choice, check_flag, listing, refuse_options, unknown_name, warn
from fairstats.files import PathLike
from fairstats.model.predictions import PredictionResults
from fairstats.model.results import is_strict, on_rows
from fairstats.render import html, plots
from fairstats.render.blocks import Notes
from fairstats.render.summary import Printable, Summary
from fairstats.saving import archive

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class AdjustmentResults(Printable):
    """A map from scores to adjusted scores, and what it did on the rows that it was learnt from."""

    _fit: AdjustmentFit
    # A saved or pickled adjustment has the measures in place of the rows.
    _details: AdjustedRows | AdjustmentMeasures
    _model: Any

    @property
    def _measures(self) -> AdjustmentMeasures:
        return self._details.measures if isinstance(self._details, AdjustedRows) else self._details

    @property
    def _our_model(self) -> PredictionResults[Any, Any] | None:
        return self._model if isinstance(self._model, PredictionResults) else None

    @property
    def strength(self) -> float:
        """The share of the way that each score moves."""
        return self._fit.strength

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self._fit.rows_used

    @property
    def dropped(self) -> int:
        """The number of rows dropped for a missing value or a zero weight."""
        return self._fit.rows_dropped

    @property
    def findings(self) -> list[str]:
        """What the adjustment did and cost, in sentences."""
        return text.findings(self._fit, self._measures)

    @property
    def attributes(self) -> pd.DataFrame:
        """For each attribute, the widest `ks` distance and `mean_gap` between two groups, and what they were before.

        `ks_chance` is the distance that chance alone puts between its two smallest groups. A number is cut into up to
        ten bands. With legitimate factors, the figures are means over their levels.
        """
        return text.attributes_table(self._fit, self._measures)

    @property
    def groups(self) -> pd.DataFrame:
        """Each group's size, and its median score before and after. A group of under 30 people has no median."""
        return text.groups_table(self._measures)

    @property
    def tradeoff(self) -> pd.DataFrame:
        """For several strengths, each attribute's KS distance and the root mean squared `change` in a score.

        With an outcome it has `rmse` and `r_squared` too.
        """
        return text.tradeoff_table(self._fit, self._measures)

    def predict(self, data: Any = None, *, prediction: Any = None, unseen: str = "raise") -> pd.Series:
        """Adjusted scores. A row with a missing score, attribute or legitimate factor gets NaN.

        Parameters
        ----------
        data : frame, dict or Parquet path, optional
            Rows with the attributes and any legitimate factors. The default is the rows that were used.
        prediction : str, array of shape (n,), or a fitted model, optional
            Their scores. The default is the column or the model that the adjustment was made with.
        unseen : {"raise", "nan"}
            What a group or a level that the adjustment never saw gives.

        Examples
        --------
        >>> import fairstats as fs
        >>> loans = fs.datasets.load("mortgages").eval("risk = pirat + lvrat")
        >>> adjusted = fs.fair_adjust(loans, prediction="risk", sensitive="afam")
        >>> adjusted.predict({"risk": [1.1, 1.1], "afam": ["no", "yes"]}).round(2).tolist()
        [1.11, 0.99]
        """
        strict = is_strict(unseen)
        if data is None:
            return self._on_rows_used(prediction)
        reader = ScoreReader.of(self._default_scores() if prediction is None else prediction, data)
        fit = self._fit

        def adjusted(chunk: Chunk) -> Array:
            scores = reader.read(chunk, unseen)
            return blended(scores, fit.score_map.apply(scores, chunk, strict), fit.strength)[:, None]

        names = [*fit.score_map.reads, *reader.reads]
        return on_rows(data, names, adjusted, ["adjusted"], reader.extras)["adjusted"]

    def _on_rows_used(self, prediction: Any) -> pd.Series:
        if prediction is not None:
            raise InputError("Pass the data too, since other scores need their rows' attributes.")
        if not isinstance(self._details, AdjustedRows):
            raise InputError("A saved or pickled adjustment holds no rows. Pass the data to adjust.")
        return pd.Series(self._details.at(self.strength), self._details.index, name="adjusted", copy=True)

    def _default_scores(self) -> Any:
        if self._model is not None:
            return self._model
        if self._fit.column is not None:
            return self._fit.column
        raise InputError(
            f"This adjustment is of {self._fit.scores}, and holds no model to score new rows with. ",
            advice("Give their scores with {}.", prediction=""),
        )

    def summary(self) -> Summary:
        """The findings, what each strength does, and each group's median.

        Examples
        --------
        >>> import fairstats as fs
        >>> loans = fs.datasets.load("mortgages").eval("risk = pirat + lvrat")
        >>> adjusted = fs.fair_adjust(loans, prediction="risk", sensitive="afam")
        >>> adjusted.summary().title
        'Fair adjustment of scores'
        """
        return Summary(text.TITLE, text.summary_blocks(self._fit, self._measures))

    def plot(self, kind: str = "tradeoff", *, attribute: str | None = None, ax: Axes | None = None) -> Axes:
        """Draw what each strength costs, or how far each group's scores move.

        Parameters
        ----------
        kind : {"tradeoff", "shifts"}
        attribute : str, optional
            Whose groups "shifts" shows. The default is the first.
        ax : matplotlib Axes, optional

        Examples
        --------
        >>> import fairstats as fs
        >>> loans = fs.datasets.load("mortgages").eval("risk = pirat + lvrat")
        >>> adjusted = fs.fair_adjust(loans, prediction="risk", sensitive="afam")
        >>> adjusted.plot("shifts").get_ylabel()
        'Change in the score'
        """
        check_choice("kind", kind, ("tradeoff", "shifts"))
        if kind == "tradeoff":
            refuse_options('plot("tradeoff")', attribute=attribute)
            return figures.tradeoff(self._fit, self._measures, ax)
        names = [column.name for column in self._fit.score_map.attributes]
        if attribute is not None and attribute not in names:
            raise unknown_name("a sensitive attribute", attribute, names)
        return figures.shifts(self._measures, attribute or names[0], ax)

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
        >>> loans = fs.datasets.load("mortgages").eval("risk = pirat + lvrat")
        >>> adjusted = fs.fair_adjust(loans, prediction="risk", sensitive="afam")
        >>> adjusted.report("adjustment.html").name
        'adjustment.html'
        """
        fit = self._fit
        measures = self._measures
        cost = "lower changes the scores less" if fit.outcome is None else "higher is more accurate"
        shifts = [
            plots.picture(f"How far the scores move, by {column.name}.", partial(figures.shifts, measures, column.name))
            for column in fit.score_map.attributes
        ]
        sections: html.Sections = {
            "Findings": [
                Notes([*self.findings, *fit.notes]),
                plots.picture(f"Left is fairer, and {cost}.", partial(figures.tradeoff, fit, measures)),
                text.shown_tradeoff(fit, measures),
            ],
            "Groups": [*shifts, text.shown_groups(fit, measures)],
            "Method": [text.facts(fit), Notes([text.METHOD, *text.remarks(fit, measures)])],
        }
        return html.write_report(path, title or text.TITLE, sections)

    def save(self, path: PathLike, *, reveal: bool = False) -> Path:
        """Write the adjustment, without its rows, for `fairstats.load`. One of our models is saved with it.

        Another library's model is not. Save that in its own way, and pass it to `predict` as `prediction`.

        Parameters
        ----------
        path : str or path
            The file to write, which is returned.
        reveal : bool
            Write it even if it has a label that only one person has, or a model that gives away one person's value.

        Examples
        --------
        >>> import fairstats as fs
        >>> loans = fs.datasets.load("mortgages").eval("risk = pirat + lvrat")
        >>> adjusted = fs.fair_adjust(loans, prediction="risk", sensitive="afam")
        >>> fs.load(adjusted.save("risk.fairstats")).predict(loans).equals(adjusted.predict(loans))
        True
        """
        disclosure = None if check_flag("reveal", reveal) else self._disclosure()
        if disclosure:
            raise InputError(disclosure, advice(" To save it all the same, pass {}.", reveal=True))
        if is_foreign(self._model):
            warn(
                f"The file holds the adjustment, but not the {type(self._model).__name__}. Save that in its own way, "
                "and after loading call predict(data, prediction=model)."
            )
        model = None if self._our_model is None else self._our_model._to_data()
        return archive.write(path, adjustment_to_data(self._fit, self._measures, model))

    def _disclosure(self) -> str | None:
        if self._fit.disclosures:
            return (
                f"Only one person has {listing(self._fit.disclosures)}, so a saved file could identify them. "
                "Merge such labels."
            )
        return None if self._our_model is None else self._our_model._disclosure()

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds what a saved file would. Another library's model may have its training rows in it."""
        return {"_fit": self._fit, "_details": self._measures, "_model": self._our_model}
