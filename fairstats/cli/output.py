"""What a command gives back: text for a person, and the same figures as JSON for a program."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from fairstats.audit.results import Audit, checked_flags, flags_of
from fairstats.render.summary import Printable
from fairstats.version import __version__


@dataclass(frozen=True)
class Output:
    """A command's `text`, and its `figures` for --json.

    `flagged` names whatever --fail-on-flag would fail on. It is None if nothing was checked.
    """

    text: str
    figures: Mapping[str, Any] = field(default_factory=dict)
    flagged: list[str] | None = None

    def as_json(self, command: str, warnings: Sequence[str]) -> str:
        document = {
            "command": command,
            "version": __version__,
            "flagged": None if self.flagged is None else bool(self.flagged),
            "flags": self.flagged,
            "warnings": warnings,
            **self.figures,
        }
        return json.dumps(_for_json(document), indent=2, allow_nan=False) + "\n"


def _for_json(value: Any) -> Any:
    """A table is a list of rows. JSON has no NaN and no infinity, so those are null."""
    if isinstance(value, pd.DataFrame):
        value = value.reset_index().to_dict("records")
    if isinstance(value, Mapping):
        return {str(key): _for_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_for_json(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    if value is pd.NA or (isinstance(value, float) and not math.isfinite(value)):
        return None
    return value


def summaries(*results: Printable | None) -> str:
    """The summaries of those results that there are, one after another."""
    return "".join(result.summary().as_text() + "\n" for result in results if result is not None)


def row_names(table: pd.DataFrame, chosen: Any) -> list[str]:
    """Names such as "race: Black" for the rows at which `chosen` is true."""
    return [": ".join(map(str, key)) for key in table.index[np.asarray(chosen)]]


def flagged_in_audit(audit: Audit, verdict_needed: bool) -> list[str] | None:
    """What is flagged. If nothing could be tested that is None, or an error if a verdict is needed."""
    return checked_flags(audit) if verdict_needed else flags_of(audit)
