"""Moved."""

from tallyrec.io.number_texts import parse_together  # noqa: F401
