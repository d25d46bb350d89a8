"""The tables that New York City's Local Law 144 asks of a bias audit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fairstats.audit.reading.grouping import Grouping
from fairstats.audit.tables import AuditSetup, AuditTables
from fairstats.core.arrays import Array, ratio
from fairstats.data.columns import Label
from fairstats.data.labels import labelled_index
from fairstats.errors import InputError, advice, check_flag, listing, unknown_name
from fairstats.files import PathLike
from fairstats.groups.favourable import direction_needed
from fairstats.render import bars, html, plots, spreadsheet
from fairstats.render.blocks import Block, Facts, Notes, Table, in_words, percent
from fairstats.render.summary import Printable, Summary

TITLE = "Bias audit under Local Law 144"
# The rules let an auditor leave out a category with under this percentage of the applicants whose category is known.
LEAST_PERCENT = 2
UNKNOWN = "(unknown)"
LIMIT = "These are the figures of the City's rules, and no legal finding. The rules use the EEO-1 categories of race."
ALL_JOBS = "(all)"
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


class AuditorsStatement(NamedTuple):
    """What a published summary says beside its figures, as `Audit.local_law_144` takes it."""

    auditor: Any
    audit_date: Any
    distribution_date: Any
    data_source: Any
    reason: Any

    def facts(self, excludes: bool) -> dict[str, str | None]:
        """By their labels. A reason is needed only if the audit `excludes` somebody."""
        facts = {
            "Independent auditor": self.auditor,
            "Date of the audit": self.audit_date,
            "Distribution date of the tool": self.distribution_date,
            "Source of the data": self.data_source,
        }
        if excludes:
            facts["Reason for the exclusion"] = self.reason
        return {
            label: None if value is None else str(value).removesuffix(" 00:00:00") for label, value in facts.items()
        }


@dataclass(frozen=True, eq=False, repr=False)
class LocalLaw144(Printable):
    """Selection or scoring rates and impact ratios by sex, by race and by both. Made by `Audit.local_law_144`."""

    _table: pd.DataFrame
    _rate: LegalRate
    _facts: Facts
    _jobs: Mapping[Label, pd.DataFrame]
    _missing: Sequence[str]

    @property
    def table(self) -> pd.DataFrame:
        """By (attribute, group): `applicants`, `selected`, `rate`, `impact_ratio`, and whether it is `excluded` from
        the ratios for being under 2% of those whose group is known. Each attribute ends with a row for those whose
        group is unknown."""
        return self._table.copy()

    @property
    def jobs(self) -> pd.DataFrame:
        """By (job, attribute, group): the same within each stratum of the audit's `by`."""
        if not self._jobs:
            raise InputError(advice("This audit has no jobs. Name their column with {}.", by=""))
        keys = [(job, *key) for job, table in self._jobs.items() for key in table.index]
        return pd.concat(self._jobs.values()).set_axis(labelled_index(keys, "").rename(["job", "attribute", "group"]))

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
                    f"{lowest['impact_ratio']:.3f}. Those two have {lowest['applicants']:,} and "
                    f"{highest['applicants']:,} applicants."
                )
        if self._jobs and (by_job := self.jobs["impact_ratio"]).notna().any():
            job, _, group = by_job.index[by_job.argmin()]
            lines.append(f"Within a job, the lowest impact ratio is {by_job.min():.3f}, for {group} in {job}.")

        applicants = self._table["applicants"]
        unknown = [
            f"{count:,} by {attribute}" for (attribute, _), count in applicants[_is_unknown(self._table)].items()
        ]
        lines.append(f"Left out as unknown: {in_words(unknown)}.")
        excluded = applicants[self._table["excluded"]]
        small = [f"{group} ({count:,})" for (_, group), count in excluded.items() if count]
        if small:
            lines.append(f"Left out of the ratios, being under 2% of the known applicants: {in_words(small)}.")
        return lines

    @property
    def _notes(self) -> list[str]:
        if not self._missing:
            return [LIMIT]
        return [f"Before it is published, this summary needs: {in_words(map(str.lower, self._missing))}.", LIMIT]

    def _tables(self, table: pd.DataFrame, heading: str) -> list[Block]:
        columns = {
            "applicants": table["applicants"],
            self._rate.counted: ["-" if np.isnan(count) else f"{count:,.0f}" for count in table["selected"]],
            self._rate.name: table["rate"].map(percent),
            "impact ratio": table["impact_ratio"],
            "": np.where(table["excluded"] & (table["applicants"] > 0), "excluded", ""),
        }
        return [
            Table(f"{heading}: by {attribute}", shown, {"impact ratio": 3})
            for attribute, shown in _by_attribute(pd.DataFrame(columns, table.index))
        ]

    @property
    def _job_tables(self) -> list[Block]:
        return [block for job, table in self._jobs.items() for block in self._tables(table, str(job))]

    def _blocks(self) -> list[Block]:
        tables = [*self._tables(self._table, "Local Law 144"), *self._job_tables]
        return [self._facts, Notes(self.findings), *tables, Notes(self._notes)]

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
            "The audit": [self._facts],
            "The tables": self._tables(self._table, "Local Law 144"),
            "Each job": self._job_tables,
            "Limits of the claim": [Notes(self._notes)],
        }
        return html.write_report(path, title, sections)

    def to_csv(self, path: PathLike) -> Path:
        """Write `table`, and any `jobs` below it, with the rate named as a selection rate or a scoring rate.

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
        about = [*self._facts.pairs, *(("Finding", line) for line in self.findings)]
        about += [("Note", note) for note in self._notes]
        sheets = {"Local Law 144": flat(self), "About": pd.DataFrame(about, columns=["item", "text"])}
        return spreadsheet.write_workbook(path, sheets, number_format)


def _by_attribute(table: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """Each attribute's name, and its rows by group."""
    return list(table.droplevel(0).groupby(table.index.get_level_values(0), sort=False))


def flat(law: LocalLaw144) -> pd.DataFrame:
    """Its table as files have it, with a first column for the job if there are any."""
    table = law.table.reset_index()
    if law._jobs:
        table.insert(0, "job", ALL_JOBS)
        table = pd.concat([table, law.jobs.reset_index()], ignore_index=True)
    return table.astype({"selected": "Int64"}).rename(columns={"rate": law._rate.column})


def _is_unknown(table: pd.DataFrame) -> Array:
    return table.index.get_level_values(1) == UNKNOWN


def number_format(column: str) -> str:
    """Excel's, for an audit's columns."""
    return "General" if column in UNROUNDED_COLUMNS else "0.0000"


def tabulate(
    setup: AuditSetup, tables: AuditTables, names: Sequence[str | None], exclude: bool, statement: AuditorsStatement
) -> LocalLaw144:
    """`names` are those of the sex and the race, which may be left out if there are no other attributes."""
    if not setup.prediction.decides:
        raise direction_needed("An audit under Local Law 144")
    if setup.columns.roles.weights is not None or setup.columns.roles.extent is not None:
        raise InputError(
            advice("Local Law 144 counts people, so its tables cannot come from an audit with {}.", weights="")
        )
    groupings = _required_groupings(setup, tables, names)
    exclude = check_flag("exclude", exclude)
    if statement.reason is not None and not exclude:
        raise InputError(advice("{} is for an exclusion, so it needs {}.", reason="", exclude=True))

    groups = tables.groups if tables.past_median is None else tables.groups.assign(past_median=tables.past_median)
    table = _three_tables(groups, setup.rows, groupings, exclude)
    jobs = {}
    if tables.strata is not None and setup.strata is not None:
        strata = tables.strata.table
        for code, size in zip(tables.strata.present.tolist(), tables.strata.sizes.tolist(), strict=True):
            job = setup.strata.label(code)
            of_job = strata[strata.index.get_level_values(0) == job].droplevel(0)
            jobs[job] = _three_tables(of_job, round(size), groupings, exclude)

    excludes = any((own["excluded"] & (own["applicants"] > 0)).any() for own in (table, *jobs.values()))
    stated = statement.facts(excludes)
    rate = SCORING_RATE if setup.prediction.at_median else SELECTION_RATE
    facts = Facts([*((label, text) for label, text in stated.items() if text), *_facts(setup, rate)])
    return LocalLaw144(table, rate, facts, jobs, [label for label, text in stated.items() if not text])


def _three_tables(
    groups: pd.DataFrame, n_applicants: int, groupings: Sequence[Grouping], exclude: bool
) -> pd.DataFrame:
    """From an audit's table of groups. The scoring rate counts those strictly past the median, however many tie."""
    counts = groups[["n", "past_median" if "past_median" in groups else "selected"]]
    keys = []
    parts = []
    for grouping in groupings:
        present = counts[counts.index.get_level_values(0) == grouping.name].droplevel(0)
        every_category = present.reindex(pd.Index(grouping.labels, dtype=object), fill_value=0)
        applicants, selected = every_category.to_numpy().T
        parts.append(_category_rows(applicants, selected, exclude))
        parts.append(pd.DataFrame({"applicants": [n_applicants - applicants.sum()], "excluded": False}))
        keys += [(grouping.name, label) for label in (*grouping.labels, UNKNOWN)]
    return pd.concat(parts).set_axis(labelled_index(keys))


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


def _category_rows(applicants: Array, selected: Array, exclude: bool) -> pd.DataFrame:
    """Each category's rate, and its ratio to the highest rate of those that are not excluded."""
    rates = ratio(selected, applicants)
    excluded = exclude & (100 * applicants < LEAST_PERCENT * applicants.sum())
    highest_rate = np.nanmax(np.where(excluded, 0.0, rates), initial=0.0)
    columns = {
        "applicants": applicants,
        "selected": selected,
        "rate": rates,
        "impact_ratio": np.where(excluded, np.nan, ratio(rates, highest_rate)),
        "excluded": excluded,
    }
    return pd.DataFrame(columns)


def _facts(setup: AuditSetup, rate: LegalRate) -> list[tuple[str, str]]:
    prediction = setup.prediction
    assert prediction.cutoff is not None
    if prediction.at_median:  # the audit's own rule may split a tie there, which the law's does not
        side = "above" if prediction.high else "below"
        rule = f"is {side} {prediction.cutoff.value:.6g} (the median of all applicants)"
    else:
        rule = prediction.rule
    applicants = f"{setup.rows:,}"
    if setup.dropped:
        applicants += f", and {setup.dropped:,} more who have no result"
    return [
        ("Tool's output", str(prediction.name)),
        ("Applicants", applicants),
        (rate.name.capitalize(), f"the share whose result {rule}"),
        ("Impact ratio", "a category's rate, divided by the highest rate in its table"),
    ]
