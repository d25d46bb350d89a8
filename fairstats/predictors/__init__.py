"""What turns rows into scores. Importing a predictor here registers it."""

from fairstats.predictors import linear  # noqa: F401
