"""The distributions that a response may have. Importing one here registers it."""

from fairstats.families import binomial, gamma, gaussian, poisson, tweedie  # noqa: F401
