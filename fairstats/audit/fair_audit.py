"""The audit of predictions that were made elsewhere: from the caller's arguments to the columns to audit."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from fairstats.audit import running
from fairstats.audit.adjusting.adjustment import CovariateAdjustment
from fairstats.audit.options import AuditOptions
from fairstats.audit.reading.expressions import WrittenAttributes
from fairstats.audit.reading.sums import AuditColumns
from fairstats.audit.results import Audit
from fairstats.data.columns import Key
from fairstats.data.frames import (
    attach,
    attribute_values,
    caller_namespace,
    column_or_extra,
    frame_of,
    open_source,
)
from fairstats.data.probabilities import ProbableGroups, split_probabilities
from fairstats.data.roles import Roles
from fairstats.errors import InputError, listing
from fairstats.groups.favourable import is_several


def fair_audit(
    data: Any = None,
    *,
    prediction: Any,
    sensitive: Any,
    outcome: Any = None,
    threshold: float | None = None,
    inclusive: bool = False,
    select: float | None = None,
    reference: Mapping[str, Any] | None = None,
    favourable: Any = None,
    favourable_outcome: Any = None,
    bins: Mapping[str, Any] | None = None,
    intersections: bool | Sequence[Sequence[str]] = True,
    weights: Any = None,
    counts: Any = None,
    min_share: float = 0.02,
    ratio_limit: float = 0.8,
    level: float = 0.95,
    by: Any = None,
    controls: Any = None,
    cluster: Any = None,
) -> Audit:
    """Audit any model's scores, probabilities or decisions by group, with intervals.

    Parameters
    ----------
    data : optional
        Any source that `fair_ols` takes. It may be left out if the other arguments are arrays.
    prediction : str or array of shape (n,)
        Scores, probabilities, or decisions: two numbers, booleans, or labels. A Series is aligned by its index.
    sensitive : str, list of str, array of shape (n,) or (n, attributes), frame or dict
        Columns or expressions, as in ``"race + I(age >= 62)"``, with ``C()`` around numbers that are labels; or the
        values themselves. Groups that were not recorded can be given as `Probabilities`.
    outcome : str or array of shape (n,), optional
        What really happened. Numbers give bias and RMSE; two values give error rates.
    threshold : float, optional
        Scores strictly past it are favourable. The default is to favour the better half.
    inclusive : bool
        Count a score that equals the threshold as favourable too, as with a pass mark.
    select : float, optional
        Or else, favour this share of the rows. Those who tie at the cutoff are favoured in proportion.
    reference : dict, optional
        From attribute to the group that others are compared with. The default is the group with the highest
        favourable rate, of those that are not small, and the intervals are then simultaneous. With no decision it is
        the largest group. An intersection takes its attributes' references.
    favourable : "high", "low", a label or a list of labels, optional
        Which predictions are the good ones for the person. It is never assumed: decisions, `threshold` and `select`
        need it, and scores without it get an audit of their means and errors alone.
    favourable_outcome : optional
        The same for an outcome of two values. The favourable outcome is the positive one. It may be left out if both
        columns use a label that speaks for itself, such as "hired".
    bins : dict, optional
        From a numeric attribute to its cut points, as in ``{"age": [40]}``, or to its bins' names and ends, as in
        ``{"age": {"young": 40, "older": math.inf}}``. The default is quartiles, or each value if they are few.
    intersections : bool or list of tuples
        Every pair of attributes, none, or those listed.
    weights : str or array of shape (n,), optional
        Sampling weights.
    counts : str or array of shape (n,), optional
        How many times each row is repeated, as in a table of frequencies. The result is that of the repeated rows.
    min_share : float
        A group is tested if it has this share of the rows, or 30 rows. Any other is shown, but has no ratio.
    ratio_limit : float
        A group is flagged when its impact ratio is below this, and its adjusted test is significant.
    level : float
        Of the intervals.
    by : str, list of str or array of shape (n,), optional
        Strata, such as the job applied for. Each gets its own table, and they are pooled into adjusted figures.
    controls : str or list of str, optional
        A formula's right side, such as ``"income + C(grade)"``. The adjusted figures come from a regression on it.
    cluster : str or array of shape (n,), optional
        Rows that belong together, such as one person's applications. Intervals and p-values allow for that.

    Returns
    -------
    Audit

    Examples
    --------
    >>> import fairstats as fs
    >>> audit = fs.fair_audit(fs.datasets.load("mortgages"), prediction="deny", favourable="no", sensitive="afam")
    >>> round(float(audit.groups.loc[("afam", "yes"), "impact_ratio"]), 3)
    0.79
    """
    options = AuditOptions(
        threshold=threshold,
        inclusive=inclusive,
        select=select,
        reference=reference,
        favourable=favourable,
        favourable_outcome=favourable_outcome,
        bins=bins,
        intersections=intersections,
        min_share=min_share,
        ratio_limit=ratio_limit,
        level=level,
    )
    sensitive, probabilities = split_probabilities(sensitive)

    # Whatever is given as values, and not by name, becomes an extra column.
    attribute_arrays = {} if probabilities else attribute_values(sensitive, data is not None)
    extras = dict[Key, Any](attribute_arrays.items())
    prediction_key = column_or_extra("prediction", prediction, extras)
    outcome_key = column_or_extra("outcome", outcome, extras)
    weights_key = column_or_extra("weights", weights, extras)
    counts_key = column_or_extra("counts", counts, extras)
    cluster_key = column_or_extra("cluster", cluster, extras)
    if prediction_key is None:
        raise InputError("prediction must be a column's name or one value for each row.")
    column_names = [] if data is None else list(map(str, open_source(data).names))
    namespace = caller_namespace()
    adjustment = CovariateAdjustment.of(by, controls, cluster, column_names, extras, namespace)

    if data is None:
        keys = [prediction_key, outcome_key, weights_key, counts_key, cluster_key, *adjustment.reads]
        if not attribute_arrays or any(key is not None and key not in extras for key in keys):
            raise InputError("Columns were named, but no data was given.")
        data = frame_of(extras)
        extras = {}
    source = open_source(data)
    written = WrittenAttributes.none()
    if not attribute_arrays and (sensitive or not probabilities):
        written = WrittenAttributes.of(sensitive, column_names, namespace)
    attributes = [*attribute_arrays, *written.names]

    probability_columns = [name for attribute in probabilities for name in attribute.columns.values()]
    may_be_controls = [outcome_key, weights_key, counts_key]
    audited = [*attributes, *probability_columns, *filter(None, [prediction_key, *may_be_controls])]
    _check_distinct(audited)
    adjustment.check([name for name in audited if name not in (*may_be_controls, cluster_key)], may_be_controls)

    given = [name for name in audited if name not in written.expressions]
    source = attach(source, [*given, *written.reads, *adjustment.reads, *filter(None, [cluster_key])], extras)
    roles, notes = Roles(weights=weights_key, counts=counts_key, cluster=cluster_key).measured(source)
    probable = [ProbableGroups.of(attribute, source) for attribute in probabilities]
    source = written.added_to(source)
    columns = AuditColumns(
        predictions=[prediction_key],
        attributes=attributes,
        outcome=outcome_key,
        roles=roles,
        coded=[*written.coded, *_listed_as_labels(prediction_key, outcome_key, options)],
        by=adjustment.by,
        probabilities=probable,
    )
    setup, tables = running.run(source, columns, options)[0]
    setup, tables = adjustment.adjusted(setup, tables, source)
    return Audit(replace(setup, notes=tuple(notes)), tables)


def _check_distinct(names: list[Key]) -> None:
    repeated = [name for name in dict.fromkeys(names) if names.count(name) > 1]
    if repeated:
        raise InputError(
            f"{listing(repeated)} is given for more than one of prediction, outcome, sensitive, weights and counts."
        )


def _listed_as_labels(prediction: Key, outcome: Key | None, options: AuditOptions) -> list[Key]:
    """A list of favourable values makes a column of numbers one of labels."""
    listed = [prediction] if is_several(options.favourable) else []
    favourable_outcome = options.favourable if options.favourable_outcome is None else options.favourable_outcome
    if outcome is not None and is_several(favourable_outcome):
        listed.append(outcome)
    return listed
