"""Opening a saved model of any kind."""

from fairstats.adjust.results import AdjustmentResults
from fairstats.adjust.saving import adjustment_from_data
from fairstats.boost.results import BoostedResults
from fairstats.boost.saving import boosted_from_data
from fairstats.core.parts import Data
from fairstats.data.frames import caller_namespace
from fairstats.errors import check_flag
from fairstats.files import PathLike
from fairstats.pca.results import PCAResults
from fairstats.pca.saving import pca_from_data
from fairstats.regression.fitting import results_for
from fairstats.regression.results.regression import RegressionResults
from fairstats.regression.saving import regression_from_data
from fairstats.saving import archive
from fairstats.saving.checks import require_sound
from fairstats.saving.designs import Namespace

Loaded = RegressionResults | BoostedResults | PCAResults | AdjustmentResults


def load(path: PathLike, *, trusted: bool = False) -> Loaded:
    """Open a result written by its `save` method.

    Parameters
    ----------
    path : str or path
    trusted : bool
        A formula is code. By default only arithmetic, comparisons and common row-wise functions may run.
        Pass True, for a file that you trust, to allow any; your own functions are then taken from where you call.
        It also lifts the limit on how large the file may be once it is unpacked.

    Returns
    -------
    RegressionResults, GLMResults, BoostedResults, PCAResults or AdjustmentResults
        It predicts, summarises and audits new rows as before. It holds no training rows.

    Examples
    --------
    >>> import tempfile, fairstats as fs
    >>> fit = fs.fair_ols("wage ~ education", fs.datasets.load("wages"), sensitive="gender")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     loaded = fs.load(fit.save(f"{folder}/wage.fairstats"))
    >>> loaded.params.equals(fit.params)
    True
    """
    namespace = caller_namespace() if check_flag("trusted", trusted) else None
    with archive.opened(path, trusted) as data:
        result = _from_data(data, namespace)
        result.summary().as_text()  # fails now, not later, if the parts do not fit together
    return result


def _from_data(data: Data, namespace: Namespace) -> Loaded:
    if data["kind"] == "pca":
        return PCAResults(*pca_from_data(data, namespace))
    if data["kind"] == "boosted":
        return BoostedResults(*boosted_from_data(data, namespace))
    if data["kind"] != "adjustment":
        return results_for(*regression_from_data(data, namespace))
    wrapped = data["model"]
    require_sound(wrapped is None or wrapped["kind"] in ("regression", "boosted"))
    model = None if wrapped is None else _from_data(wrapped, namespace)
    return AdjustmentResults(*adjustment_from_data(data), model)
