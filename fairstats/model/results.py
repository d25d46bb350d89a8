"""What every fitted model can do: apply its predictor to rows, and be saved."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Generic, Protocol, TypeVar

import pandas as pd

from fairstats.core.arrays import Array
from fairstats.core.parts import Data
from fairstats.data.columns import Key
from fairstats.data.frames import attach, open_source
from fairstats.data.sources import Chunk
from fairstats.errors import InputError, advice, check_choice, check_flag, listing
from fairstats.files import PathLike
from fairstats.formula.applicants import applicants_of
from fairstats.formula.model_data import TrainingData, require_training
from fairstats.model.auditing.rows import AuditData
from fairstats.model.fit import Baseline, Fit
from fairstats.model.pickling import ROWS_GONE, worked_out
from fairstats.predictors.base import Predictor
from fairstats.predictors.neutral import Mix
from fairstats.render.summary import Printable
from fairstats.saving import archive

F = TypeVar("F", bound=Fit)
D = TypeVar("D", bound="Details")


class Details(Protocol):
    """What costs a fit another pass over the rows. A saved model has it worked out already, and has no `data`."""

    @property
    def data(self) -> TrainingData | None: ...

    @property
    def disclosures(self) -> tuple[str, ...] | None: ...


class PredictionDetails(Details, Protocol):
    """Those of a model of a response. `SavedDetails` says what each is."""

    @property
    def baselines(self) -> tuple[Baseline, ...]: ...

    @property
    def null_deviance(self) -> float: ...

    @property
    def digest(self) -> str | None: ...

    @property
    def mix(self) -> Mix | None: ...

    @property
    def auc(self) -> float | None: ...

    @property
    def typical(self) -> dict[str, float] | None: ...

    def verify(self) -> None:
        """Refuse to go on if the training rows have changed."""


def first_baseline(details: PredictionDetails) -> Baseline | None:
    """The plain fit. Where the formula has none, it is the fit with the attributes added."""
    return details.baselines[0] if details.baselines else None


@dataclass(frozen=True, eq=False, repr=False)
class Results(Printable, Generic[F, D]):
    """A fitted model. Its `_details` are worked out from the training rows when first asked for, or were saved."""

    _fit: F
    _details: D

    # The dataclass that takes the place of `_details` in a pickle.
    _saved_details: ClassVar[type]

    @abstractmethod
    def _to_data(self) -> Data:
        """The model as plain data, for a saved file."""

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self._fit.counts.used

    @property
    def dropped(self) -> int:
        """The number of rows dropped for a missing value or a zero weight."""
        return self._fit.counts.dropped

    def save(self, path: PathLike, *, reveal: bool = False) -> Path:
        """Write the model, without its training rows, for `fairstats.load`. The file appears whole or not at all.

        Parameters
        ----------
        path : str or path
            The file to write, which is returned.
        reveal : bool
            Write it even if it gives away one person's outcome, label or row. By default that is refused.

        Examples
        --------
        >>> import tempfile, fairstats as fs
        >>> fit = fs.fair_ols("wage ~ education", fs.datasets.load("wages"), sensitive="gender")
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     fs.load(fit.save(f"{folder}/wage.fairstats")).nobs
        534
        """
        if not check_flag("reveal", reveal):
            disclosure = self._disclosure()
            if disclosure:
                raise InputError(disclosure, advice(" To save it all the same, pass {}.", reveal=True))
        return archive.write(path, self._to_data())

    def _disclosure(self) -> str | None:
        """What a saved file would give away about one person, and what would prevent that."""
        if self._fit.kernel is not None and self._fit.kernel.kind == "nystroem":
            problem = "Nystroem landmarks are training rows, and a saved file holds them. To save none, use {}."
            return advice(problem, kernel="rff")
        disclosures = self._details.disclosures
        if disclosures is None:
            return f"{ROWS_GONE} So it is not known whether it gives away anyone's outcome."
        if not disclosures:
            return None
        labels = listing(disclosures) if len(disclosures) == 1 else f"each of {listing(disclosures)}"
        return (
            f"Only one person stands behind {labels}, so a saved file could identify them or give back their outcome. "
            "Merge such levels, or leave the column out."
        )

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds what a saved file would, and no rows."""
        return {"_fit": self._fit, "_details": worked_out(self._details, self._saved_details)}

    def _on_training(self, purpose: str, compute: Callable[[Chunk], Array], columns: Sequence[str]) -> Any:
        return on_training(self._details.data, purpose, compute, columns)

    def _audited(self, data: Any, **weighing: Any) -> AuditData:
        """The rows of `data`, or else the training rows, as an audit reads them."""
        return AuditData.of(self._fit.predictor.design, self._fit.roles, self._details.data, data, **weighing)


def is_strict(unseen: str) -> bool:
    """Whether a level that training did not see is an error."""
    check_choice("unseen", unseen, ("raise", "nan"))
    return unseen == "raise"


def on_training(
    training: TrainingData | None,
    purpose: str,
    compute: Callable[[Chunk], Array],
    columns: Sequence[str],
    of_applicants: bool = False,
) -> Any:
    """A frame of `compute` on the rows that the fit used, under their index. If they are gone, `purpose` is refused.

    One that is `of_applicants` also has the rows that counted in the fit's decision without an outcome.
    """
    training = require_training(training, purpose)
    narrow = (applicants_of(training) if of_applicants else training).narrow

    def on_usable_rows(chunk: Chunk) -> tuple[pd.Index, Array]:
        chunk = narrow(chunk)
        return chunk.index, compute(chunk)

    return training.source.map(on_usable_rows, columns)


def predict_new_rows(
    data: Any,
    predictor: Predictor,
    unseen: str,
    columns: Sequence[str],
    transform: Callable[[Array], Array] = lambda values: values,
    extras: Mapping[Key, Any] | None = None,
    mix: Mix | None = None,
) -> Any:
    """A frame of the predictor's `outputs` for every row of `data`."""
    names = list(predictor.reads)
    if mix:
        names = [name for name in names if name not in predictor.attributes_read]
    return on_rows(data, names, outputs(predictor, is_strict(unseen), transform, mix), columns, extras)


def on_rows(
    data: Any, names: Sequence[Key], compute: Callable[[Chunk], Array], columns: Sequence[str], extras: Any = None
) -> Any:
    """A frame of `compute`, which reads the columns in `names`, for every row of `data`."""
    source = open_source(data)
    source = attach(source, names or source.names[:1], extras or {})  # a constant model still needs the rows counted
    return source.map(lambda chunk: (chunk.index, compute(chunk)), columns)


def outputs(
    predictor: Predictor, strict: bool, transform: Callable[[Array], Array], mix: Mix | None
) -> Callable[[Chunk], Array]:
    """A function that gives the rows' scores after a `transform`, averaged over any `mix` of attributes."""
    if mix:
        return partial(mix.average, predictor, transform, strict)
    return lambda chunk: transform(predictor.predict(chunk, strict))
