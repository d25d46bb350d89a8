"""Equalized odds: the partial CoD of the scores on the sensitive columns, given the response."""

from fairstats.bounds.cod import CRITERIA, Criterion
from fairstats.core.arrays import Array
from fairstats.core.moments import Decomposition


@CRITERIA.register
class EqualizedOdds(Criterion):
    """The attributes explain little of the variance that the response leaves in the scores."""

    kind = "equalized_odds"
    label = "Partial CoD given the response"
    among = "people with the same outcome"

    def decompose(self, root: Array, n_sensitive: int) -> Decomposition:
        response = root.shape[1] - 1
        return Decomposition.of(root, n_sensitive, given=[response])

    def describe(self, scores: str, attributes: str) -> str:
        return f"partial R-squared of the {scores} on the {attributes}, given the response (equalized odds)"
