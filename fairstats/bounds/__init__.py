"""What a fit may be bounded by. Importing a bound or a criterion here registers it."""

from fairstats.bounds import custom, means, probabilities, rates, signs  # noqa: F401
from fairstats.bounds.criteria import equalized_odds, individual, parity  # noqa: F401
