"""What is left of a result when it is pickled. Pickles get passed on, so they hold nothing about any one row."""

import warnings
from collections.abc import Callable
from dataclasses import fields
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from fairstats.errors import FairstatsError, FairstatsWarning, InputError
from fairstats.inference.sandwich import Inference

T = TypeVar("T")

NEEDS_ROWS = "This needs the rows, which a pickle does not hold. Run the analysis again on the data."
ROWS_GONE = "The training rows could no longer be read when this model was pickled."
# What stands in for a detail that cannot be worked out, because the files behind the rows have changed or gone.
_UNKNOWN: dict[str, Any] = {
    "baselines": (),
    "null_deviance": np.nan,
    "llf": np.nan,
    "dispersion": np.nan,
    "frontier": np.empty((0, 2)),
    "inference": Inference(None, reason=ROWS_GONE),
    "disclosures": None,
    "errors": pd.DataFrame(columns=["n", "error", "plain_error"], index=pd.MultiIndex.from_arrays([[], []])),
}


class NoRows:
    """Takes the place of something that held rows. It has the attributes that were `kept`, and refuses any other."""

    def __init__(self, **kept: Any) -> None:
        vars(self).update(kept)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # pickle itself asks for these
            raise AttributeError(name)
        raise InputError(NEEDS_ROWS)

    def __getitem__(self, key: Any) -> Any:
        raise InputError(NEEDS_ROWS)


def attempt(compute: Callable[[], T], otherwise: T) -> T:
    """What `compute` gives, or `otherwise` if it cannot.

    Pickling must not fail, or warn, since a parallel search does it unasked.
    """
    with warnings.catch_warnings(action="ignore", category=FairstatsWarning):
        try:
            return compute()
        except (FairstatsError, OSError):
            return otherwise


def worked_out(details: Any, saved_form: type) -> Any:
    """A model's details as a saved file has them. `saved_form` is the dataclass that holds those."""
    names = [field.name for field in fields(saved_form) if field.name != "data"]
    return saved_form(**{name: attempt(partial(getattr, details, name), _UNKNOWN.get(name)) for name in names})
