"""The errors that tallyrec raises on purpose."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from tallyrec.messages import without_passwords


class TallyrecError(Exception):
    """Base of every error that names a mistake in the data, the settings or a file.

    Its message is the ``finding``, and then any ``remedy``. A caller who knows a better remedy replaces it.
    """

    def __init__(self, finding: str = "", remedy: str = "") -> None:
        finding, remedy = without_passwords(finding), without_passwords(remedy)
        super().__init__(f"{finding} {remedy}" if remedy else finding)
        self.finding = finding
        self.remedy = remedy


class DataError(TallyrecError, ValueError):
    """The data cannot be read or used as it stands."""


class OptionNeededError(DataError):
    """Its remedy advises the keywords in ``options``. A caller that lacks them can give another remedy."""

    def __init__(self, finding: str = "", remedy: str = "", options: Iterable[str] = ()) -> None:
        super().__init__(finding, remedy)
        self.options = frozenset(options)


class SettingsError(TallyrecError, ValueError):
    """An argument or a setting is unknown or out of range."""


class UnknownIdError(TallyrecError, LookupError):
    """A user or an item is not in the model."""


class DatabaseError(TallyrecError):
    """A database cannot be reached, or refused to be read or written."""


class NotFittedError(TallyrecError):
    """The model has to be fitted first."""


class ModelFileError(TallyrecError):
    """A model file cannot be read or written."""


class LimitError(TallyrecError):
    """The work would pass a stated limit, such as the memory available."""


@contextmanager
def needing_extra(extra: str, work: str) -> Iterator[None]:
    """Turn a failed import of an optional package into the command that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise TallyrecError(
            f"{work} needs {error.name}, from an extra. In a clone of tallyrec: pip install '.[{extra}]'"
        ) from error
