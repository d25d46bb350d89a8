"""The audit of a reduction: what its scores still reveal, and whose rows they represent worst."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from fairstats.audit.options import AuditOptions
from fairstats.files import PathLike
from fairstats.model.auditing.rows import AuditData
from fairstats.pca.auditing import probes
from fairstats.pca.auditing.reconstruction import reconstruction_errors
from fairstats.pca.auditing.recovery import recovery_table
from fairstats.pca.fit import PCAFit, Projection
from fairstats.render import bars, html, plots
from fairstats.render.blocks import Block, Notes, Table, p_value
from fairstats.render.summary import Printable, Summary

PROBE_NOTES = (
    f"Probes are {probes.FOLDS}-fold cross-validated, on a random {probes.MAX_ROWS:,} rows if there are more. With "
    "several groups, the AUC is that of the one easiest to tell from the rest, so luck alone puts it above 0.5. A "
    "number has an AUC when its bins were recovered and its value was not.",
    f"An attribute counts as recovered when a probe passes AUC {probes.SUCCESS['AUC']} or R2 {probes.SUCCESS['R2']}, "
    f"with a p-value below {probes.ALPHA}. That allows for trying every group and both probes. Cross-validation can "
    "put a linear probe below chance on exactly decorrelated rows.",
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
        """A row for each attribute: cod, the probes' metric, linear_probe, tree_probe, and the p_value of the two.

        The same four follow for plain PCA. `chance` is what a probe typically gets by luck. The rest say whether the
        attribute was `recovered` and by which probe, and how many groups were too rare and went `unprobed`.
        """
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
            if np.isnan(row["tree_probe"]):
                lines.append(f"There are too few rows to probe for {name}.")
                continue
            lines.append(_recovery_finding(str(name), row))
            if row["unprobed"]:
                lines.append(
                    f"That leaves out {row['unprobed']:,} of the groups of {name}: probes try only the "
                    f"{probes.MOST_GROUPS} commonest, and only those with at least {probes.MIN_GROUP} rows."
                )
        return lines

    def _blocks(self) -> list[Block]:
        headings = {
            "cod": "CoD",
            "linear_probe": "linear",
            "tree_probe": "trees",
            "chance": "chance",
            "p_value": "p-value",
            "plain_cod": "PCA CoD",
            "plain_linear_probe": "PCA linear",
            "plain_tree_probe": "PCA trees",
        }
        shown = self._attributes[["metric", *headings]].rename(columns=headings)
        caption = "Cross-validated probes that try to recover each attribute, beside plain PCA"
        probes_table = Table(caption, shown, dict.fromkeys(headings.values(), 3))
        return [probes_table, errors_table(self._groups), Notes(self._notes)]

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
        probed = self._attributes[list(names)].rename(columns=names)
        caption = "How well boosted trees tell each attribute from the scores."
        sections: html.Sections = {
            "Findings": [
                Notes(self.findings),
                plots.picture(caption, partial(bars.paired, probed, "AUC, or R-squared for a number")),
            ],
            "The audit": self._blocks(),
            "Limits of the claim": [Notes(LIMITS)],
        }
        return html.write_report(path, title, sections)


def _recovery_finding(name: str, row: pd.Series) -> str:
    """What the probes made of one attribute, from its row of `ReductionAudit.attributes`."""
    by_trees = row["recovered_by"] == "trees" if row["recovered"] else row["tree_probe"] >= row["linear_probe"]
    best = row["tree_probe" if by_trees else "linear_probe"]
    plain = max(row["plain_tree_probe"], row["plain_linear_probe"])
    figures = (
        f"{row['metric']} {best:.2f}, where luck gives about {row['chance']:.2f} and plain PCA {plain:.2f}; "
        f"p-value {p_value(row['p_value'])}"
    )
    if row["recovered"]:
        who = "boosted trees recover" if by_trees else "a linear probe recovers"
        return f"The scores do not hide {name}: {who} it from them ({figures})."
    if row["p_value"] < probes.ALPHA:
        return f"The scores show a little of {name}, but too little to count as recovered ({figures})."
    return f"Neither probe recovered {name} from the scores ({figures})."


def audit_reduction(
    fit: PCAFit, plain: Projection, audited: AuditData, options: AuditOptions, strict: bool, seed: int
) -> ReductionAudit:
    """Audit a reduction beside plain PCA. Unless `strict`, rows with an unseen level are left out."""
    errors = reconstruction_errors(fit, plain, audited, options, strict)
    attributes = recovery_table(fit.projection, plain, audited, options, strict, seed)
    if audited.training:
        which_rows = "These are the training rows."
    else:
        which_rows = "These rows were passed in; they may or may not be training rows."
    notes = [which_rows, *PROBE_NOTES]
    if audited.design.legitimate.width:
        notes.append("The CoDs and the probes are of what the legitimate factors leave of the scores.")
    return ReductionAudit(attributes, errors, tuple(notes))
