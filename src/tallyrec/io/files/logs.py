"""Moved."""

from tallyrec.io.logs import LogColumns as Draft  # noqa: F401
from tallyrec.io.logs import checked_rows  # noqa: F401
from tallyrec.io.logs import number_texts as spellings_of  # noqa: F401
