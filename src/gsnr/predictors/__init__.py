"""Predictors: pictures whose null-space part estimates what the instrument did not see."""
