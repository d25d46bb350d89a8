"""The audit of a reduction: what its scores still reveal, and whose rows they represent worst."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from fairstats.audit import running
from fairstats.audit.options import AuditOptions
from fairstats.audit.reading.grouping import Attribute
from fairstats.core.arrays import Array
from fairstats.core.moments import Moments, cod, cod_on_first
from fairstats.data.sources import Chunk, Source, merge_dicts, sample_rows
from fairstats.files import PathLike
from fairstats.model.auditing.rows import AuditData
from fairstats.pca import probes
from fairstats.render import bars, html, plots
from fairstats.render.blocks import Block, Notes, Table
from fairstats.render.summary import Printable, Summary

# Gives each row's scores, and says how many they are.
Scorer = tuple[Callable[[Chunk], Array], int]

PROBE_NOTES = (
    f"Probes are unweighted and {probes.FOLDS}-fold cross-validated, on a random {probes.MAX_ROWS:,} rows if there are "
    "more. With several groups, the AUC is that of the one easiest to tell from the rest. A number has an AUC when its "
    "bins were recovered and its value was not.",
    f"An attribute counts as recovered when a probe passes AUC {probes.SUCCESS['AUC']} or R2 {probes.SUCCESS['R2']}, "
    "and beats chance by two standard errors. Cross-validation can put a linear probe below chance on exactly "
    "decorrelated rows.",
)
LIMITS = (
    "Zero correlation is not secrecy. A probe that fails shows only that this probe failed; a stronger one may not.",
    "Fairer inputs do not make a model that is trained on them fair. Audit that model's own predictions.",
    "These are statistics, not legal findings.",
)


def errors_table(groups: pd.DataFrame) -> Table:
    shown = groups.rename(columns={"error": "this reduction", "plain_error": "plain PCA"})
    errors = shown.columns[1:]
    shown[errors] = np.where(shown[errors] < 1e-20, 0.0, shown[errors])  # with every component kept, all is rounding
    return Table("Mean squared reconstruction error by group", shown)


@dataclass(frozen=True, eq=False, repr=False)
class ReductionAudit(Printable):
    """Made by a reduction's `audit`."""

    _attributes: pd.DataFrame
    _groups: pd.DataFrame
    _notes: tuple[str, ...]

    @property
    def attributes(self) -> pd.DataFrame:
        """A row for each attribute: cod, the probes' metric, linear_probe, tree_probe, the same three for plain
        PCA, whether it was `recovered` and by which probe, and how many groups were too rare and went `unprobed`."""
        return self._attributes.copy()

    @property
    def groups(self) -> pd.DataFrame:
        """A row for each (attribute, group): n, and the mean squared reconstruction error beside plain PCA's."""
        return self._groups.copy()

    @property
    def findings(self) -> list[str]:
        """The main results, in plain words."""
        lines = []
        for name, row in self._attributes.iterrows():
            metric = row["metric"]
            trees = (
                f"{metric} {row['tree_probe']:.2f}, where chance is {probes.CHANCE[metric]:g} and plain PCA "
                f"gives {row['plain_tree_probe']:.2f}"
            )
            if np.isnan(row["tree_probe"]):
                lines.append(f"There are too few rows to probe for {name}.")
                continue
            if row["recovered_by"] == "trees":
                lines.append(
                    f"The scores do not hide {name}: boosted trees recover it from them ({trees}). "
                    f"A linear probe reaches {row['linear_probe']:.2f}."
                )
            elif row["recovered"]:
                lines.append(
                    f"The scores do not hide {name}: a linear probe recovers it from them ({metric} "
                    f"{row['linear_probe']:.2f}), although boosted trees did not ({trees})."
                )
            else:
                lines.append(f"Boosted trees did not recover {name} from the scores ({trees}).")
            if row["unprobed"]:
                lines.append(
                    f"That leaves out {row['unprobed']:,} of the groups of {name}: probes try only the "
                    f"{probes.MOST_GROUPS} commonest, and only those with at least {probes.MIN_GROUP} rows."
                )
        return lines

    def _blocks(self) -> list[Block]:
        names = {"cod": "CoD", "linear_probe": "linear", "tree_probe": "trees"}
        names |= {f"plain_{name}": f"PCA {label}" for name, label in names.items()}
        shown = self._attributes[["metric", *names]].rename(columns=names)
        caption = "Cross-validated probes that try to recover each attribute, beside plain PCA"
        return [Table(caption, shown, dict.fromkeys(names.values(), 3)), errors_table(self._groups), Notes(self._notes)]

    def summary(self) -> Summary:
        """The findings and tables, as text, HTML or LaTeX.

        Examples
        --------
        >>> import fairstats as fs
        >>> people = fs.datasets.load("personality").dropna()[:300]
        >>> audit = fs.fair_pca(people, sensitive="gender", d=2).audit()
        >>> len(audit.summary().tables)
        2
        """
        return Summary("Audit of a fair reduction", [Notes(self.findings), *self._blocks()])

    def report(self, path: PathLike, *, title: str = "Audit of a fair reduction") -> Path:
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
        >>> people = fs.datasets.load("personality").dropna()[:300]
        >>> audit = fs.fair_pca(people, sensitive="gender", d=2).audit()
        >>> audit.report("probes.html").name
        'probes.html'
        """
        names = {"tree_probe": "this reduction", "plain_tree_probe": "plain PCA"}
        probed, caption = (
            self._attributes[list(names)].rename(columns=names),
            "How well boosted trees tell each attribute from the scores.",
        )
        sections: html.Sections = {
            "Findings": [
                Notes(self.findings),
                plots.picture(caption, partial(bars.paired, probed, "AUC, or R-squared for a number")),
            ],
            "The audit": self._blocks(),
            "Limits of the claim": [Notes(LIMITS)],
        }
        return html.write_report(path, title, sections)


def group_errors(
    audited: AuditData, measures: Sequence[Callable[[Chunk], Array]], options: AuditOptions
) -> pd.DataFrame:
    """Each group's count, and its means of two `measures` of error: a reduction's, then plain PCA's."""
    source, columns = audited.with_predictions(
        ["error", "plain error"], lambda chunk: np.hstack([each(chunk) for each in measures])
    )
    mine, plain = (tables.groups for _, tables in running.run(source, columns, options, modelled="errors", ranks=False))
    return pd.DataFrame({"n": mine["n"], "error": mine["mean"], "plain_error": plain["mean"]})


def attributes_of(audited: AuditData, options: AuditOptions) -> tuple[Source, Sequence[Attribute]]:
    source, columns = audited.with_predictions([], lambda chunk: np.empty((len(chunk), 0)))
    return source, running.scan(source, replace(columns, outcome=None), options)[1]


def targets(chunk: Chunk, attributes: Sequence[Attribute]) -> Array:
    """(rows, attributes): a number's values, or else group positions; NaN where unknown."""
    columns = []
    for attribute in attributes:
        codes = attribute.codes(chunk)
        values = chunk.columns[attribute.name].values if _continuous(attribute) else codes
        columns.append(np.where(codes < 0, np.nan, values))
    return np.column_stack(columns)


def _continuous(attribute: Attribute) -> bool:
    return attribute.edges is not None and not attribute.by_value


def _probes(scores: Array, target: Array, grouped: bool, seed: int) -> list[probes.Probe]:
    """The linear probe, then the trees."""
    return [probes.probe(scores, target, grouped, trees, seed) for trees in (False, True)]


def audit_reduction(
    audited: AuditData, options: AuditOptions, scorers: Mapping[str, Scorer], errors: pd.DataFrame, seed: int
) -> ReductionAudit:
    """Each of `scorers` gives the scores behind one prefix of the table's columns, the empty prefix first."""
    (source, attributes), roles = attributes_of(audited, options), audited.roles
    widths = [width for _, width in scorers.values()]

    def together(chunk: Chunk) -> Array:
        chunk = roles.usable(chunk, ())
        mass = np.ones(len(chunk)) if (weights := roles.weights_of(chunk)) is None else weights
        rows = np.column_stack([mass, targets(chunk, attributes), *(score(chunk) for score, _ in scorers.values())])
        return rows[~np.isnan(rows[:, -sum(widths) :]).any(axis=1)]

    def moments(chunk: Chunk) -> dict[str, Moments]:
        rows, found = together(chunk), {}
        for position, attribute in enumerate(attributes, 1):
            known = rows[~np.isnan(rows[:, position])]
            on = known[:, [position]]
            on = on == np.arange(1, len(attribute.labels)) if attribute.edges is None else on
            if summary := Moments.of([(np.hstack([on, known[:, -sum(widths) :]]), known[:, 0])]):
                found[attribute.name] = summary
        return found

    totals = source.reduce(moments, merge_dicts) or {}
    repeated = source.derive(lambda chunk: chunk.take(roles.repeated(chunk, "A reduction's audit")))
    sample = sample_rows(repeated, together, probes.MAX_ROWS, seed)
    parts = np.split(np.arange(-sum(widths), 0), np.cumsum(widths)[:-1])
    table = []
    for position, attribute in enumerate(attributes, 1):
        row: dict[str, object] = {}
        summary = totals[attribute.name]
        variances = summary.sd**2
        explained = variances[-sum(widths) :] * cod_on_first(summary.rough_root(), len(variances) - sum(widths))
        target, grouped = sample[:, position], not _continuous(attribute)
        own = _probes(sample[:, parts[0]], target, grouped, seed)
        if not grouped and attribute.edges is not None and not any(each.succeeds for each in own):
            # Scores can show which bin a number is in and leave its mean alone.
            bins = np.where(np.isnan(target), np.nan, np.searchsorted(attribute.edges, target, side="right"))
            binned = _probes(sample[:, parts[0]], bins, True, seed)
            if any(each.succeeds for each in binned):
                target, grouped, own = bins, True, binned
        for prefix, columns in zip(scorers, parts, strict=True):
            row[f"{prefix}cod"] = cod(explained[columns].sum(), variances[columns].sum())
            linear, trees = _probes(sample[:, columns], target, grouped, seed) if prefix else own
            row |= {"metric": trees.metric, f"{prefix}linear_probe": linear.score, f"{prefix}tree_probe": trees.score}
            if not prefix:
                by = "trees" if trees.succeeds else "linear" if linear.succeeds else ""
                row |= {"recovered": bool(by), "recovered_by": by, "unprobed": trees.left_out}
        table.append(row)
    names = pd.Index([attribute.name for attribute in attributes], name="attribute")
    passed = "These rows were passed in; they may or may not be training rows."
    notes = ("These are the training rows." if audited.training else passed, *PROBE_NOTES)
    return ReductionAudit(pd.DataFrame(table, names), errors, notes)
