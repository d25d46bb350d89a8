"""Choosing a limit: calibration, paths and cross-validation. They see an estimator's predictors, not its algebra."""
