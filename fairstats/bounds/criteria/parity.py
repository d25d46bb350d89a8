"""Komiyama et al.'s criterion: the CoD of the scores on the sensitive columns."""

from fairstats.bounds.cod import CRITERIA, Criterion


@CRITERIA.register
class Parity(Criterion):
    """Statistical parity: the attributes explain little of the scores' variance."""

    kind = "parity"
    label = "CoD"

    def describe(self, scores: str, attributes: str) -> str:
        return f"R-squared of the {scores} on the {attributes} (CoD)"
