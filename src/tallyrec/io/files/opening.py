"""Moved."""

from tallyrec.io.sources.parquet import parquet_rows  # noqa: F401
from tallyrec.io.sources.registry import files_of  # noqa: F401
