"""Komiyama et al.'s criterion: the CoD of the scores on the sensitive columns."""

from fairstats.constraints.base import CONSTRAINTS, Constraint


@CONSTRAINTS.register
class Parity(Constraint):
    kind, label = "parity", "CoD"

    def describe(self, scores: str, attributes: str) -> str:
        return f"R-squared of the {scores} on the {attributes} (CoD)"
