"""Restore pictures from incomplete linear measurements."""
