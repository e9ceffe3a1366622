"""Scoring restorations of true pictures, beside other methods."""
