"""The distributions that a response may have. Importing one here registers it."""

from fairstats.families import (  # noqa: F401
    binomial,
    cloglog,
    cox,
    gamma,
    gaussian,
    multinomial,
    negative_binomial,
    ordinal,
    poisson,
    probit,
    tweedie,
)
