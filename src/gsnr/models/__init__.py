"""Saved and shipped models."""
