"""The tables that New York City's Local Law 144 asks of a bias audit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from fairstats.audit.tables import AuditSetup, AuditTables
from fairstats.core.arrays import ratio
from fairstats.data.labels import labelled_index
from fairstats.errors import InputError, advice, check_flag, listing, unknown_name
from fairstats.files import PathLike
from fairstats.groups.favourable import direction_needed
from fairstats.render import bars, html, plots, spreadsheet
from fairstats.render.blocks import Block, Facts, Notes, Table, in_words, percent
from fairstats.render.summary import Printable, Summary

TITLE = "Bias audit under Local Law 144"
LEAST_PERCENT = 2
UNKNOWN = "(unknown)"
LIMIT = (
    "These are the figures of the City's rules, and no legal finding. A published summary also "
    "needs an independent auditor, the audit's date, the source of the data, the EEO-1 categories of race and "
    "ethnicity, and the auditor's reason for leaving out any category."
)


@dataclass(frozen=True, eq=False, repr=False)
class LocalLaw144(Printable):
    """Selection or scoring rates and impact ratios by sex, by race and by both. Made by `Audit.local_law_144`."""

    _table: pd.DataFrame
    _rate: str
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
        lines, table = [], self._table
        for name, own in table.droplevel(0).groupby(table.index.get_level_values(0), sort=False):
            if own["impact_ratio"].notna().sum() > 1:
                low, high = own.iloc[own["impact_ratio"].argmin()], own.iloc[own["impact_ratio"].argmax()]
                lines.append(
                    f"By {name}, the lowest {self._rate} is {percent(low['rate'])} for {low.name}, and the highest is "
                    f"{percent(high['rate'])} for {high.name}: an impact ratio of {low['impact_ratio']:.3f}."
                )
        unknown = table[table.index.get_level_values(1) == UNKNOWN]["applicants"]
        lines.append(f"Left out as unknown: {in_words(f'{count:,} by {key[0]}' for key, count in unknown.items())}.")
        if small := [
            f"{group} ({count:,})" for (_, group), count in table.loc[table["excluded"], "applicants"].items() if count
        ]:
            lines.append(f"Left out of the ratios, being under 2% of the applicants: {in_words(small)}.")
        return lines

    def _tables(self) -> list[Block]:
        table, counted = self._table, "past the median" if self._rate == "scoring rate" else "selected"
        unknown = table.index.get_level_values(1) == UNKNOWN
        shown = {
            "applicants": table["applicants"],
            counted: ["-" if np.isnan(count) else f"{count:,.0f}" for count in table["selected"]],
            self._rate: table["rate"].map(percent),
        }
        shown |= {"impact ratio": table["impact_ratio"], "": np.where(table["excluded"] & ~unknown, "small", "")}
        by_attribute = (
            pd.DataFrame(shown, table.index).droplevel(0).groupby(table.index.get_level_values(0), sort=False)
        )
        return [Table(f"Local Law 144: by {name}", own, {"impact ratio": 3}) for name, own in by_attribute]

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
        sections: html.Sections = {
            "Findings": [Notes(self.findings), *[picture] * bool(len(ratios))],
            "The tables": [self._facts, *self._tables()],
        }
        return html.write_report(path, title, sections | {"Limits of the claim": [Notes([LIMIT])]})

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


def flat(law: LocalLaw144) -> pd.DataFrame:
    """Its table, as files have it."""
    return law.table.astype({"selected": "Int64"}).rename(columns={"rate": law._rate.replace(" ", "_")}).reset_index()


def number_format(column: str) -> str:
    """Excel's, for an audit's columns."""
    whole = (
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
    return "General" if column in whole else "0.0000"


def tabulate(setup: AuditSetup, found: AuditTables, names: Sequence[str | None], exclude: bool) -> LocalLaw144:
    """`names` are those of the sex and the race, which may be left out if there are no other attributes."""
    recorded, prediction = list(setup.columns.attributes), setup.prediction
    if prediction.cutoff is None:
        raise direction_needed("An audit under Local Law 144")
    if setup.columns.roles.weights is not None or setup.columns.roles.extent is not None:
        raise InputError(
            advice("Local Law 144 counts people, so its tables cannot come from an audit with {}.", weights="")
        )
    for name in (name for name in names if name is not None and name not in recorded):
        raise unknown_name("a recorded attribute of this audit", name, recorded)
    chosen = recorded if None in names and len(recorded) == 2 else [str(name) for name in names if name]
    if len(set(chosen)) != 2:
        raise InputError(
            f"Local Law 144 needs a recorded sex and race. Name those two among the audit's {listing(recorded)}."
        )
    groupings = [each for each in found.groupings if {part.name for part in each.parts} <= set(chosen)]
    if len(groupings) < 3:
        raise InputError(
            f"Local Law 144 needs the intersection of {chosen[0]} and {chosen[1]}. Audit with intersections."
        )
    # The law's scoring rate counts those strictly past the median, however many tie there.
    groups = found.groups if found.past_median is None else found.groups.assign(selected=found.past_median)
    keys, parts = [], []
    for grouping in groupings[:3]:
        own = groups[found.of([grouping.name])].droplevel(0)[["n", "selected"]]
        applicants, selected = own.reindex(pd.Index(grouping.labels, dtype=object), fill_value=0).to_numpy().T
        rates, small = (
            ratio(selected, applicants),
            check_flag("exclude", exclude) & (100 * applicants < LEAST_PERCENT * setup.rows),
        )
        best = np.nanmax(np.where(small, 0.0, rates), initial=0.0)
        columns = {
            "applicants": applicants,
            "selected": selected,
            "rate": rates,
            "impact_ratio": np.where(small, np.nan, ratio(rates, best)),
            "excluded": small,
        }
        unknown = {"applicants": [setup.rows - applicants.sum()], "excluded": False}
        keys += [(grouping.name, label) for label in (*grouping.labels, UNKNOWN)]
        parts += [pd.DataFrame(columns), pd.DataFrame(unknown)]
    rate, rule = "selection rate", prediction.rule
    if prediction.at_median:
        rate = "scoring rate"
        rule = f"is {'above' if prediction.high else 'below'} {prediction.cutoff.value:.6g} (the median)"
    people = f"{setup.rows:,}" + (f", and {setup.dropped:,} more who have no result" if setup.dropped else "")
    facts = [
        ("Tool's output", str(prediction.name)),
        ("Applicants", people),
        (rate.capitalize(), f"the share whose result {rule}"),
    ]
    facts.append(("Impact ratio", "a category's rate, divided by the highest rate in its table"))
    return LocalLaw144(pd.concat(parts).set_axis(labelled_index(keys)), rate, Facts(facts))
