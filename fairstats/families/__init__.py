"""The distributions that a response may have. Importing one here registers it."""

from fairstats.families import binomial, gaussian, poisson  # noqa: F401
