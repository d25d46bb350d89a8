"""What a fit may be bounded by. Importing a constraint here registers it."""

from fairstats.constraints import equalized_odds, parity  # noqa: F401
