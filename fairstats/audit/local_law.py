"""The tables that New York City's Local Law 144 asks of a bias audit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from fairstats.audit.reading.grouping import Grouping
from fairstats.audit.tables import AuditSetup, AuditTables
from fairstats.core.arrays import Array, ratio
from fairstats.data.labels import labelled_index
from fairstats.errors import InputError, advice, check_flag, listing, unknown_name
from fairstats.files import PathLike
from fairstats.groups.favourable import direction_needed
from fairstats.render import bars, html, plots, spreadsheet
from fairstats.render.blocks import Block, Facts, Notes, Table, in_words, percent
from fairstats.render.summary import Printable, Summary

TITLE = "Bias audit under Local Law 144"
# The rules let an auditor leave out a category with under this percentage of the applicants.
LEAST_PERCENT = 2
UNKNOWN = "(unknown)"
LIMIT = (
    "These are the figures of the City's rules, and no legal finding. A published summary also "
    "needs an independent auditor, the audit's date, the source of the data, the EEO-1 categories of race and "
    "ethnicity, and the auditor's reason for leaving out any category."
)
# The columns of an audit's workbook that hold whole numbers or labels.
UNROUNDED_COLUMNS = (
    "n",
    "applicants",
    "selected",
    "positives",
    "negatives",
    "strata",
    "groups",
    "unknown",
    "bin",
    "group",
    "stratum",
)


class LegalRate(NamedTuple):
    """One of the law's two rates: what a sentence calls it, what a file does, and what those whom it counts are."""

    name: str
    column: str
    counted: str


SELECTION_RATE = LegalRate("selection rate", "selection_rate", "selected")
SCORING_RATE = LegalRate("scoring rate", "scoring_rate", "past the median")


@dataclass(frozen=True, eq=False, repr=False)
class LocalLaw144(Printable):
    """Selection or scoring rates and impact ratios by sex, by race and by both. Made by `Audit.local_law_144`."""

    _table: pd.DataFrame
    _rate: LegalRate
    _facts: Facts

    @property
    def table(self) -> pd.DataFrame:
        """By (attribute, group): `applicants`, `selected`, `rate`, `impact_ratio`, and whether it is `excluded` from
        the ratios for being under 2% of the applicants. Each attribute ends with a row for those whose group is
        unknown."""
        return self._table.copy()

    @property
    def findings(self) -> list[str]:
        """Each table's lowest ratio, and who is left out."""
        lines = []
        for attribute, table in _by_attribute(self._table):
            ratios = table["impact_ratio"]
            if ratios.notna().sum() > 1:
                lowest = table.iloc[ratios.argmin()]
                highest = table.iloc[ratios.argmax()]
                lines.append(
                    f"By {attribute}, the lowest {self._rate.name} is {percent(lowest['rate'])} for {lowest.name}, and "
                    f"the highest is {percent(highest['rate'])} for {highest.name}: an impact ratio of "
                    f"{lowest['impact_ratio']:.3f}."
                )

        applicants = self._table["applicants"]
        unknown = [f"{count:,} by {attribute}" for (attribute, _), count in applicants[self._is_unknown].items()]
        lines.append(f"Left out as unknown: {in_words(unknown)}.")
        excluded = applicants[self._table["excluded"]]
        small = [f"{group} ({count:,})" for (_, group), count in excluded.items() if count]
        if small:
            lines.append(f"Left out of the ratios, being under 2% of the applicants: {in_words(small)}.")
        return lines

    @property
    def _is_unknown(self) -> Array:
        return self._table.index.get_level_values(1) == UNKNOWN

    def _tables(self) -> list[Block]:
        table = self._table
        columns = {
            "applicants": table["applicants"],
            self._rate.counted: ["-" if np.isnan(count) else f"{count:,.0f}" for count in table["selected"]],
            self._rate.name: table["rate"].map(percent),
            "impact ratio": table["impact_ratio"],
            "": np.where(table["excluded"] & ~self._is_unknown, "small", ""),
        }
        return [
            Table(f"Local Law 144: by {attribute}", shown, {"impact ratio": 3})
            for attribute, shown in _by_attribute(pd.DataFrame(columns, table.index))
        ]

    def _blocks(self) -> list[Block]:
        return [self._facts, Notes(self.findings), *self._tables(), Notes([LIMIT])]

    def summary(self) -> Summary:
        """The three tables, as text, HTML or LaTeX.

        Examples
        --------
        >>> import fairstats as fs
        >>> audit = fs.fair_audit(fs.datasets.load("wages"), prediction="wage", favourable="high",
        ...                       sensitive="gender + ethnicity")
        >>> len(audit.local_law_144().summary().tables)
        3
        """
        return Summary(TITLE, self._blocks())

    def report(self, path: PathLike, *, title: str = TITLE) -> Path:
        """Write them as one self-contained HTML page.

        Parameters
        ----------
        path : str or path
            The file to write, which is returned.
        title : str
            The page's heading.

        Examples
        --------
        >>> import fairstats as fs
        >>> audit = fs.fair_audit(fs.datasets.load("wages"), prediction="wage", favourable="high",
        ...                       sensitive="gender + ethnicity")
        >>> audit.local_law_144().report("summary.html").name
        'summary.html'
        """
        ratios = self._table["impact_ratio"].dropna()
        picture = plots.picture(
            "Each category's rate, over the highest in its table.", partial(bars.ratios, ratios, "Impact ratio")
        )
        findings: list[Block] = [Notes(self.findings)]
        if len(ratios):
            findings.append(picture)
        sections: html.Sections = {
            "Findings": findings,
            "The tables": [self._facts, *self._tables()],
            "Limits of the claim": [Notes([LIMIT])],
        }
        return html.write_report(path, title, sections)

    def to_csv(self, path: PathLike) -> Path:
        """Write `table`, with the rate named as a selection rate or a scoring rate.

        Parameters
        ----------
        path : str or path
            The file to write, which is returned.

        Examples
        --------
        >>> import fairstats as fs
        >>> audit = fs.fair_audit(fs.datasets.load("wages"), prediction="wage", favourable="high",
        ...                       sensitive="gender + ethnicity")
        >>> audit.local_law_144().to_csv("summary.csv").read_text().splitlines()[0]
        'attribute,group,applicants,selected,scoring_rate,impact_ratio,excluded'
        """
        return spreadsheet.write_csv(path, flat(self))

    def to_excel(self, path: PathLike) -> Path:
        """Write the same as a workbook, with a second sheet for the findings.

        Parameters
        ----------
        path : str or path
            The .xlsx file to write, which is returned.

        Examples
        --------
        >>> import fairstats as fs
        >>> audit = fs.fair_audit(fs.datasets.load("wages"), prediction="wage", favourable="high",
        ...                       sensitive="gender + ethnicity")
        >>> audit.local_law_144().to_excel("summary.xlsx").name
        'summary.xlsx'
        """
        about = [*self._facts.pairs, *(("Finding", line) for line in self.findings), ("Note", LIMIT)]
        sheets = {"Local Law 144": flat(self), "About": pd.DataFrame(about, columns=["item", "text"])}
        return spreadsheet.write_workbook(path, sheets, number_format)


def _by_attribute(table: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """Each attribute's name, and its rows by group."""
    return list(table.droplevel(0).groupby(table.index.get_level_values(0), sort=False))


def flat(law: LocalLaw144) -> pd.DataFrame:
    """Its table, as files have it."""
    return law.table.astype({"selected": "Int64"}).rename(columns={"rate": law._rate.column}).reset_index()


def number_format(column: str) -> str:
    """Excel's, for an audit's columns."""
    return "General" if column in UNROUNDED_COLUMNS else "0.0000"


def tabulate(setup: AuditSetup, tables: AuditTables, names: Sequence[str | None], exclude: bool) -> LocalLaw144:
    """`names` are those of the sex and the race, which may be left out if there are no other attributes."""
    if not setup.prediction.decides:
        raise direction_needed("An audit under Local Law 144")
    if setup.columns.roles.weights is not None or setup.columns.roles.extent is not None:
        raise InputError(
            advice("Local Law 144 counts people, so its tables cannot come from an audit with {}.", weights="")
        )
    groupings = _required_groupings(setup, tables, names)
    exclude = check_flag("exclude", exclude)

    counts = tables.groups[["n", "selected"]]
    if tables.past_median is not None:
        # The law's scoring rate counts those strictly past the median, however many tie there.
        counts = counts.assign(selected=tables.past_median)
    keys = []
    parts = []
    for grouping in groupings:
        present = counts[tables.of([grouping.name])].droplevel(0)
        every_category = present.reindex(pd.Index(grouping.labels, dtype=object), fill_value=0)
        applicants, selected = every_category.to_numpy().T
        parts.append(_category_rows(applicants, selected, setup.rows, exclude))
        parts.append(pd.DataFrame({"applicants": [setup.rows - applicants.sum()], "excluded": False}))
        keys += [(grouping.name, label) for label in (*grouping.labels, UNKNOWN)]

    rate = SCORING_RATE if setup.prediction.at_median else SELECTION_RATE
    return LocalLaw144(pd.concat(parts).set_axis(labelled_index(keys)), rate, _facts(setup, rate))


def _required_groupings(setup: AuditSetup, tables: AuditTables, names: Sequence[str | None]) -> list[Grouping]:
    """The sex, the race and their intersection."""
    recorded = list(setup.columns.attributes)
    for name in names:
        if name is not None and name not in recorded:
            raise unknown_name("a recorded attribute of this audit", name, recorded)
    chosen = recorded if None in names and len(recorded) == 2 else [str(name) for name in names if name]
    if len(set(chosen)) != 2:
        raise InputError(
            f"Local Law 144 needs a recorded sex and race. Name those two among the audit's {listing(recorded)}."
        )
    groupings = [grouping for grouping in tables.groupings if all(part.name in chosen for part in grouping.parts)]
    if len(groupings) < 3:
        raise InputError(
            f"Local Law 144 needs the intersection of {chosen[0]} and {chosen[1]}. Audit with intersections."
        )
    return groupings[:3]


def _category_rows(applicants: Array, selected: Array, all_applicants: int, exclude: bool) -> pd.DataFrame:
    """Each category's rate, and its ratio to the highest rate of those that are not excluded."""
    rates = ratio(selected, applicants)
    excluded = exclude & (100 * applicants < LEAST_PERCENT * all_applicants)
    highest_rate = np.nanmax(np.where(excluded, 0.0, rates), initial=0.0)
    columns = {
        "applicants": applicants,
        "selected": selected,
        "rate": rates,
        "impact_ratio": np.where(excluded, np.nan, ratio(rates, highest_rate)),
        "excluded": excluded,
    }
    return pd.DataFrame(columns)


def _facts(setup: AuditSetup, rate: LegalRate) -> Facts:
    prediction = setup.prediction
    assert prediction.cutoff is not None
    if prediction.at_median:  # the audit's own rule may split a tie there, which the law's does not
        side = "above" if prediction.high else "below"
        rule = f"is {side} {prediction.cutoff.value:.6g} (the median)"
    else:
        rule = prediction.rule
    applicants = f"{setup.rows:,}"
    if setup.dropped:
        applicants += f", and {setup.dropped:,} more who have no result"
    pairs = [
        ("Tool's output", str(prediction.name)),
        ("Applicants", applicants),
        (rate.name.capitalize(), f"the share whose result {rule}"),
        ("Impact ratio", "a category's rate, divided by the highest rate in its table"),
    ]
    return Facts(pairs)
