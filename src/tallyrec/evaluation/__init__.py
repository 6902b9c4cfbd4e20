"""Judging a fitted model on held-out data."""
