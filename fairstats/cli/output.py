"""What a command gives back: text for a person, and the same figures as JSON for a program."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from fairstats.version import __version__


@dataclass(frozen=True)
class Output:
    """`flagged` names whatever `--fail-on-flag` would fail on. It is None if nothing was checked."""

    text: str
    figures: Mapping[str, Any] = field(default_factory=dict)
    flagged: list[str] | None = None

    def as_json(self, command: str, warnings: Sequence[str]) -> str:
        flagged = None if self.flagged is None else bool(self.flagged)
        head = {
            "command": command,
            "version": __version__,
            "flagged": flagged,
            "flags": self.flagged,
            "warnings": warnings,
        }
        return json.dumps(_plain({**head, **self.figures}), indent=2, allow_nan=False) + "\n"


def _plain(value: Any) -> Any:
    """A table is a list of rows. JSON has no NaN and no infinity, so those are null."""
    if isinstance(value, pd.DataFrame):
        value = value.reset_index().to_dict("records")
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    value = value.item() if isinstance(value, np.generic) else value
    return None if value is pd.NA or (isinstance(value, float) and not math.isfinite(value)) else value


def flagged(table: pd.DataFrame, rows: Any) -> list[str]:
    return [": ".join(map(str, key)) for key in table.index[np.asarray(rows)]]


def text_of(*results: Any) -> str:
    return "".join(each.summary().as_text() + "\n" for each in results if each is not None)
