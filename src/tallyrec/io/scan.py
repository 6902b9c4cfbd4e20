"""A description of files, to be read later and perhaps elsewhere."""

from dataclasses import dataclass, fields
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from tallyrec.data.dataset import Dataset
from tallyrec.errors import SettingsError
from tallyrec.io.databases.address import Address, is_database_text
from tallyrec.io.interactions import Interactions, NamesLike
from tallyrec.io.logs import LogReader
from tallyrec.io.options import ReadOptions
from tallyrec.io.reading import load_names
from tallyrec.io.sources.paths import Paths
from tallyrec.io.sources.registry import files_of
from tallyrec.messages import without_passwords


@dataclass(frozen=True, eq=False, repr=False)
class Scan:
    """Files and how to read them, not yet opened. Make one with `tallyrec.scan`.

    Any call that takes a log takes a scan. In a fit on a cluster the workers read the files, so the log
    never has to fit in one machine's memory.

    Attributes
    ----------
    paths
        The files, folders and patterns. They are absolute, because a worker may run in any folder.
    options
        The keywords of `tallyrec.read`, as attributes.
    names
        The item names as they were given, or None.

    Examples
    --------
    >>> files = tallyrec.scan("plays.csv", value="plays")
    >>> files.options.value
    'plays'
    """

    paths: tuple[str, ...]
    options: ReadOptions
    names: NamesLike | None = None

    def __repr__(self) -> str:
        return without_passwords(f"Scan(paths={self.paths}, options={self.options})")

    def read(self) -> Interactions:
        """Read the files now, in this process.

        Examples
        --------
        >>> tallyrec.scan("*.csv").read()
        Interactions(6 users, 6 items, 14 pairs, with times)
        """
        return self._read_with(LogReader(self.options))

    def _read_with(self, reader: LogReader) -> Interactions:
        names = load_names(self.names, self.options.encoding)  # first, so that a fault in them costs no wait
        data = reader.read(Interactions, self.paths[0] if is_of_database(self) else self.paths)
        return data if names is None else data.with_names(names)

    def _named(self, data: Dataset) -> Dataset:
        """Give this scan's item names to data that a cluster's workers have read."""
        names = load_names(self.names, self.options.encoding)
        return data if names is None else Interactions(**vars(data)).with_names(names)


def is_of_database(files: Scan) -> bool:
    """Whether a scan is of one database. The caller's process reads that, so no worker gets its password."""
    return len(files.paths) == 1 and Address.of(files.paths[0]) is not None


def has_times(files: Scan) -> bool:
    """Whether a scan's log has times, as the top of its first file shows."""
    return "time" in LogReader(files.options).roles(files_of(files.paths)[0])


def scan(paths: Paths, *, names: NamesLike | None = None, **options: Any) -> Scan:
    """Describe files without opening them.

    Given to ``fit`` with a Dask client, the workers read them, and must see them at these paths.
    Anywhere else, a scan is read like any file.

    Parameters
    ----------
    paths
        A file, a folder, a pattern such as ``"logs/*.parquet"``, or a list of those. A database is read
        by this process.
    names
        Item names, as `Interactions.with_names` takes them.
    **options
        The other keywords of `read`.

    Examples
    --------
    >>> files = tallyrec.scan("plays.csv", time="none")
    >>> len(tallyrec.FastHNBF(n_factors=2).fit(files).recommend("ana", n=2))
    2
    """
    given = list(paths) if isinstance(paths, list | tuple) else [paths]
    usable = [path for path in given if isinstance(path, str | PathLike) and fspath(path) not in ("", "-")]
    if not given or len(usable) < len(given):
        raise SettingsError("A scan takes files, folders or patterns, and not standard input or a table.")
    unknown = options.keys() - {field.name for field in fields(ReadOptions)}
    if unknown:
        raise SettingsError(f"scan has no option {min(unknown)!r}. It takes those of read.")
    absolute = tuple(
        str(path if is_database_text(path) else Path(path).expanduser().absolute()) for path in usable
    )
    return Scan(absolute, ReadOptions(**options), names)
