"""`fair_boost`."""

from collections.abc import Mapping, Sequence
from typing import Any

from fairstats.boost.forest import lightgbm
from fairstats.boost.model import BoostedModel
from fairstats.boost.results import BoostedResults
from fairstats.boost.settings import TreeSettings
from fairstats.boost.signs import check_signed_terms
from fairstats.bounds.base import Bound
from fairstats.data.frames import caller_namespace
from fairstats.data.sources import Source
from fairstats.errors import InputError, SolverError, advice, check_flag, warn
from fairstats.families.base import as_family, tree_families
from fairstats.formula.applicants import counting_applicants
from fairstats.formula.syntax.parsing import Specification
from fairstats.formula.training.learning import learn
from fairstats.model.options import read_call, without

# What a fit holds for each value of the data, and for each row besides.
BYTES_PER_CELL = 18
BYTES_PER_ROW = 400


def fair_boost(
    formula: str,
    data: Any = None,
    *,
    sensitive: Any,
    family: Any = "binomial",
    bounds: Bound | Sequence[Bound] | None = None,
    select: float | None = None,
    threshold: float | None = None,
    favourable: Any = None,
    reference: Mapping[str, Any] | None = None,
    signs: Mapping[str, str] | str | None = None,
    confidence: float | None = None,
    blind: bool = True,
    offset: Any = None,
    exposure: Any = None,
    weights: Any = None,
    counts: Any = None,
    cluster: Any = None,
    missing: str = "keep",
    params: Mapping[str, Any] | None = None,
    seed: int = 0,
    progress: bool = True,
) -> BoostedResults:
    """Boosted trees, by LightGBM, with bounds on groups' decisions or mean predictions.

    The bounds are met out of fold, on rows that the trees scoring them had not seen. The model stops growing when it
    stops improving there, and its predictions are calibrated. Arguments not listed are as in `fair_glm`.

    Parameters
    ----------
    formula : str
        The trees split on its terms, and find curves and interactions by themselves.
    family : {"binomial", "gaussian", "poisson", "gamma", "tweedie"} or a statsmodels family
        The last three have the log link. Tweedie's power is 1.5, unless a statsmodels family gives another.
    bounds : ImpactRatio, RateGap, MeanGap, or a list of them, optional
    signs : dict, optional
        From a term to "+" or "-": the score may then only rise, or only fall, as the term does. Trees keep no sign by
        default, and refuse one that another term of the same variable could undo.
    blind : bool
        With False, the trees may split on the sensitive attributes too.
    offset : str or array of shape (n,), optional
        A score to start from, such as an incumbent's log odds. The bounds are on the whole.
    cluster : str or array of shape (n,), optional
        Rows that belong together, such as one person's. They stay in one fold, and `confidence` allows for them.
    missing : {"keep", "drop", "raise"}
        By default a row is used even if it lacks some predictors or attributes.
    params : dict, optional
        LightGBM's settings, such as `num_leaves` (16), `learning_rate` (0.1), `early_stopping_round` (20) and
        `num_iterations` (2,000 without the bounds, and as many again to meet them).
    seed : int
        For the folds, and for any sampling in `params`.
    progress : bool
        Show a progress bar if the fit takes over a second.

    Returns
    -------
    BoostedResults

    Raises
    ------
    InfeasibleError
        If no useful model was found within the bounds.

    Examples
    --------
    >>> import fairstats as fs
    >>> loans = fs.datasets.load("mortgages")
    >>> fit = fs.fair_boost("deny ~ .", loans, sensitive="afam", bounds=fs.ImpactRatio(0.8), select=0.8,
    ...                     favourable="no", signs={"pirat": "+"})
    >>> bool(fit.bounds["achieved"].min() >= 0.8), round(float(fit.decide(loans).mean()), 2)
    (True, 0.8)
    """
    arguments = without(locals(), "family", "params", "progress")
    lightgbm()  # if it is not installed, say so before any data is read
    call = read_call(caller_namespace(), "trees", family=as_family(family, tree_families()), **arguments)
    settings = TreeSettings.of(params)
    check_in_memory(call.spec, call.source)
    training_data = learn(call.spec, call.source, missing, gaps=True)
    if call.options.has_decision:
        training_data = counting_applicants(training_data)
    return fit_trees(BoostedModel(training_data, call.options, settings), check_flag("progress", progress))


def check_in_memory(spec: Specification, source: Source) -> None:
    """Refuse a source that is read in parts, and say how much memory the whole would take."""
    if source.in_memory:
        return
    n_rows = source.select(source.names[:1]).reduce(len) or 0
    n_bytes = n_rows * (BYTES_PER_CELL * len(spec.factors) + BYTES_PER_ROW)
    needed = f"{n_bytes / 1e9:.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:.1f} MB"
    raise InputError(
        f"Boosted trees need all rows at once, so they cannot run on a Parquet or Dask source. These {n_rows:,} rows "
        f"would take about {needed} of memory. Load them, or a sample of them, into a pandas frame."
    )


def fit_trees(model: BoostedModel, progress: bool) -> BoostedResults:
    """Fit the model, and warn of its notes."""
    check_signed_terms(model.signs, model.features, model.data.roles)
    model.settings.check_rows(len(model.rows))
    try:
        fit, details = model.fit(progress)
    except lightgbm().basic.LightGBMError as error:
        reason = str(error).partition(" at /")[0].strip(" .\n")
        raise SolverError(
            f"LightGBM could not grow the trees ({reason}). ",
            advice("Try milder settings in {}, or less extreme weights.", params=""),
        ) from error
    # The data's own notes come first, and were warned of when it was read.
    for note in fit.notes[len(model.data.notes) :]:
        warn(note)
    return BoostedResults(fit, details)
