"""The figures of all the groupings, put together as an audit's tables."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd

from fairstats.audit.reading.sums import AuditColumns, AuditSums
from fairstats.audit.tables import AuditTables, Deferred
from fairstats.audit.tabulating.groups import CUTOFF_COLUMNS, Tabulator
from fairstats.audit.tabulating.probable import ProbableTabulator
from fairstats.audit.tabulating.unscored import unscored_table
from fairstats.core.arrays import triangle
from fairstats.core.kernels import feature_directions
from fairstats.core.moments import Moments, cod_on_first
from fairstats.core.threads import in_threads
from fairstats.data.columns import Label
from fairstats.data.labels import labelled_index

AnyTabulator = Tabulator | ProbableTabulator
# With more rows than this, comparing the groups' ranks is most of the work, and pays for threads.
THREADED_RANKS = 200_000


def audit_tables(
    recorded: Sequence[Tabulator],
    probable: Sequence[ProbableTabulator],
    *,
    columns: AuditColumns,
    sums: AuditSums,
    position: int,
    ranks: bool,
    unscored: Counter[tuple[str, Label]],
) -> AuditTables:
    """One prediction's tables. Its `position` among the moments is counted from the end."""
    all_rows = recorded[0]  # any grouping gives the figures of all rows together
    recorded = [tabulator for tabulator in recorded if len(tabulator.present) and tabulator.grouping.parts]
    singles = recorded[: len(columns.attributes)]
    intersections = recorded[len(columns.attributes) :]
    tabulators: list[AnyTabulator] = [*singles, *probable, *intersections]
    ranked = recorded if ranks else []

    groups = _groups_table(tabulators, all_rows.everyone.count.sum() if ranks else 0)
    curved = {name: _explained(moments, columns, position, 0) for name, moments in sums.spline_moments.items()}
    attributes = _attributes_table(tabulators, sums.moments, curved, position)
    for names, moments in sums.term_moments.items():
        if len(names) == 1:
            n_features = columns.kernel_features if names == columns.together else 0
            attributes.loc[names[0], "cod"] = _explained(moments, columns, position, n_features)
    bent = [
        tabulator.grouping.name
        for tabulator in singles
        if tabulator.bends(*attributes.loc[tabulator.grouping.name, ["cod", "cod_curved"]])
    ]
    past_median = None
    if "past_median" in all_rows.sums.means:
        past_median = np.concatenate([tabulator.past_median() for tabulator in tabulators])
    error = all_rows.overall("error")
    accuracy = all_rows.overall("accuracy") if all_rows.estimable else None
    rate = all_rows.overall("rate")
    return AuditTables(
        groups=groups,
        attributes=attributes,
        lazy_cutoffs=Deferred(partial(_cutoffs_table, ranked)),
        lazy_quantiles=Deferred(partial(_quantiles_table, ranked)),
        unscored=unscored_table(unscored, groups["n"]),
        cod=_joint_cod(attributes, columns, {**sums.moments, **sums.term_moments}, position),
        rmse=np.nan if error is None else float(np.sqrt(error.mean_square[0]) * all_rows.error_unit),
        accuracy=np.nan if accuracy is None else float(accuracy.mean[0]),
        sd=float(np.sqrt(all_rows.everyone.pooled().within_variance[0]) * all_rows.prediction.unit),
        selected=np.nan if rate is None else float(rate.mean[0]),
        past_median=past_median,
        named=frozenset(tabulator.grouping.name for tabulator in tabulators if tabulator.named_reference is not None),
        bent=tuple(bent),
        groupings=[tabulator.grouping for tabulator in recorded],
    )


def _groups_table(tabulators: Sequence[AnyTabulator], n_rows: int) -> pd.DataFrame:
    """Recorded and probable groups each have columns that the others lack, and which are NaN for those."""
    apply = in_threads if n_rows > THREADED_RANKS else map
    tables = list(apply(lambda tabulator: tabulator.groups(), tabulators))
    names = dict.fromkeys(name for table in tables for name in table)
    blanks = [np.full(len(tabulator.present), np.nan) for tabulator in tabulators]
    columns = {
        name: np.concatenate([table.get(name, blank) for table, blank in zip(tables, blanks, strict=True)])
        for name in names
    }
    keys = [key for tabulator in tabulators for key in tabulator.keys]
    return pd.DataFrame(columns, labelled_index(keys))


def _attributes_table(
    tabulators: Sequence[AnyTabulator],
    moments: Mapping[tuple[str, ...], Moments],
    curved: Mapping[str, float],
    position: int,
) -> pd.DataFrame:
    rows = []
    for tabulator in tabulators:
        if isinstance(tabulator, Tabulator):
            name = tabulator.grouping.name
            rows.append(tabulator.attribute(moments.get((name,)), curved.get(name), position))
        else:
            rows.append(tabulator.attribute())
    names = [tabulator.grouping.name for tabulator in tabulators]
    return pd.DataFrame(rows, pd.Index(names, name="attribute"))


def _joint_cod(
    attributes: pd.DataFrame, columns: AuditColumns, moments: Mapping[tuple[str, ...], Moments], position: int
) -> float:
    """The R² of the prediction on all the attributes. NaN if no row has all of them."""
    joint = moments.get(columns.together)
    if joint is not None:
        return _explained(joint, columns, position, columns.kernel_features)
    if len(columns.together) == 1:
        return float(attributes["cod"].iloc[0])
    return np.nan


def _explained(moments: Moments, columns: AuditColumns, position: int, n_features: int) -> float:
    """The R² of the prediction on the columns that come before the predictions."""
    regressors = len(moments.mean) - len(columns.predictions)
    root = moments.rough_root()
    if n_features:  # only the directions that a fit would bound
        n_linear = regressors - n_features
        directions = feature_directions(root, np.arange(n_linear), np.arange(n_linear, regressors))
        root = triangle(np.hstack([root[:, :n_linear], root[:, :regressors] @ directions, root[:, regressors:]]))
        regressors = n_linear + directions.shape[1]
    return float(cod_on_first(root, regressors)[position])


def _cutoffs_table(tabulators: Sequence[Tabulator]) -> pd.DataFrame:
    keyed_rows = [keyed_row for tabulator in tabulators for keyed_row in tabulator.cutoffs()]
    keys = [key for key, _ in keyed_rows]
    rows = [row for _, row in keyed_rows]
    return pd.DataFrame(rows, labelled_index(keys, "favoured") if keys else None, CUTOFF_COLUMNS)


def _quantiles_table(tabulators: Sequence[Tabulator]) -> pd.DataFrame:
    keys = [key for tabulator in tabulators for key in tabulator.keys]
    rows = [row for tabulator in tabulators for row in tabulator.quantiles()]
    return pd.DataFrame(rows, labelled_index(keys) if keys else None)
