"""What a fit may be bounded by. Importing a constraint here registers it."""

from fairstats.constraints import custom, equalized_odds, individual, means, parity, probabilities, rates, signs  # noqa: F401
