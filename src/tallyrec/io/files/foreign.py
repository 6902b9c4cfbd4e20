"""Moved."""

from tallyrec.io.sources.foreign import is_model_file  # noqa: F401
