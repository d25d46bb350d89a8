"""What a fit may be bounded by. Importing a bound or a criterion here registers it."""

# isort: off
from fairstats.bounds.criteria import parity  # the default, so that lists of the choices start with it
from fairstats.bounds.criteria import equalized_odds, individual
from fairstats.bounds import custom, means, probabilities, rates, signs

__all__ = ["custom", "equalized_odds", "individual", "means", "parity", "probabilities", "rates", "signs"]
