"""The error that an option of the reader would settle."""

from collections.abc import Iterable

from tallyrec.errors import DataError


class OptionNeededError(DataError):
    """Its remedy advises the keywords in ``options``. A caller that lacks them can give another remedy."""

    def __init__(self, finding: str = "", remedy: str = "", options: Iterable[str] = ()) -> None:
        super().__init__(finding, remedy)
        self.options = frozenset(options)
