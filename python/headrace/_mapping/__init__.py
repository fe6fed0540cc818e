"""Applies Python functions to batches: see docs/python.md."""
