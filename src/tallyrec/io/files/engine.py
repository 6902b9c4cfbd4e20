"""Moved."""

from tallyrec.io.sources.engine import connected  # noqa: F401
