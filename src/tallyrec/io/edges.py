"""Moved."""

from tallyrec.io.rows import sum_edges  # noqa: F401
