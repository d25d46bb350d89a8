"""The audit of a reduction: what its scores still reveal, and whose rows they represent worst."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from fairstats.audit import probes
from fairstats.audit.grouping import Attribute
from fairstats.audit.tallies import add_sums
from fairstats.core.arrays import Array, ratio
from fairstats.core.moments import Moments
from fairstats.design.sampling import sample_rows
from fairstats.design.sources import Chunk, Source
from fairstats.files import PathLike
from fairstats.render import html
from fairstats.render.blocks import Block, Notes, Table
from fairstats.render.summary import Summary

LIMITS = (
    "Zero correlation is not secrecy. A probe that fails shows only that this probe failed; a stronger one may not.",
    "Fairer inputs do not make a model that is trained on them fair. Audit that model's own predictions.",
    "These are statistics, not legal findings.",
)


def errors_table(groups: pd.DataFrame) -> Table:
    shown = groups.rename(columns={"error": "this reduction", "plain_error": "plain PCA"})
    return Table("Mean squared reconstruction error by group", shown)


@dataclass(frozen=True, eq=False, repr=False)
class ReductionAudit:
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
        """The findings and tables, as text, HTML or LaTeX."""
        return Summary("Audit of a fair reduction", [Notes(self.findings), *self._blocks()])

    def report(self, path: PathLike, *, title: str = "Audit of a fair reduction") -> Path:
        """Write one self-contained HTML page, and return its path."""
        sections: html.Sections = {
            "Findings": [Notes(self.findings)],
            "The audit": self._blocks(),
            "Limits of the claim": [Notes(LIMITS)],
        }
        return html.write_report(path, title, sections)

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()


def targets(chunk: Chunk, attributes: Sequence[Attribute]) -> Array:
    """(rows, attributes): a number's values, or else group positions; NaN where unknown."""
    columns = []
    for attribute in attributes:
        codes = attribute.codes(chunk)
        columns.append(
            np.where(codes < 0, np.nan, chunk.columns[attribute.name].values if _continuous(attribute) else codes)
        )
    return np.column_stack(columns)


def _continuous(attribute: Attribute) -> bool:
    return attribute.edges is not None and isinstance(attribute.labels[0], str)


def _probes(scores: Array, target: Array, grouped: bool, seed: int) -> list[probes.Probe]:
    """The linear probe, then the trees."""
    return [probes.probe(scores, target, grouped, trees, seed) for trees in (False, True)]


def audit_scores(
    source: Source,
    attributes: Sequence[Attribute],
    scorers: Mapping[str, Callable[[Chunk], Array]],
    widths: Sequence[int],
    weights: str | None,
    seed: int,
) -> pd.DataFrame:
    """The table of attributes. Each of `scorers` is for one prefix of its columns, the empty one first."""

    def together(chunk: Chunk) -> Array:
        mass = np.ones(len(chunk)) if weights is None else chunk.columns[weights].values
        rows = np.column_stack([mass, targets(chunk, attributes), *(score(chunk) for score in scorers.values())])
        return rows[~np.isnan(rows[:, -sum(widths) :]).any(axis=1) & (mass > 0)]

    def moments(chunk: Chunk) -> dict[str, Moments]:
        rows, found = together(chunk), {}
        for position, attribute in enumerate(attributes, 1):
            known = rows[~np.isnan(rows[:, position])]
            on = (
                known[:, [position]]
                if attribute.edges is not None
                else known[:, [position]] == np.arange(1, len(attribute.labels))
            )
            if summary := Moments.of([(np.hstack([on, known[:, -sum(widths) :]]), known[:, 0])]):
                found[attribute.name] = summary
        return found

    totals = source.reduce(moments, add_sums) or {}
    sample = sample_rows(source, together, probes.MAX_ROWS, seed)
    parts = np.split(np.arange(-sum(widths), 0), np.cumsum(widths)[:-1])
    table = []
    for position, attribute in enumerate(attributes, 1):
        row: dict[str, object] = {}
        summary = totals[attribute.name]
        target, grouped = sample[:, position], not _continuous(attribute)
        own = _probes(sample[:, parts[0]], target, grouped, seed)
        if not grouped and attribute.edges is not None and not any(each.succeeds for each in own):
            # Scores can show which bin a number is in and leave its mean alone.
            bins = np.where(np.isnan(target), np.nan, np.searchsorted(attribute.edges, target, side="right"))
            binned = _probes(sample[:, parts[0]], bins, True, seed)
            if any(each.succeeds for each in binned):
                target, grouped, own = bins, True, binned
        for prefix, columns in zip(scorers, parts, strict=True):
            shares = summary.cod(np.arange(len(summary.mean) - sum(widths)), columns)
            row[f"{prefix}cod"] = float(ratio(shares @ summary.sd[columns] ** 2, (summary.sd[columns] ** 2).sum(), 0.0))
            linear, trees = _probes(sample[:, columns], target, grouped, seed) if prefix else own
            row |= {"metric": trees.metric, f"{prefix}linear_probe": linear.score, f"{prefix}tree_probe": trees.score}
            if not prefix:
                by = "trees" if trees.succeeds else "linear" if linear.succeeds else ""
                row |= {"recovered": bool(by), "recovered_by": by, "unprobed": trees.left_out}
        table.append(row)
    return pd.DataFrame(table, index=pd.Index([attribute.name for attribute in attributes], name="attribute"))
