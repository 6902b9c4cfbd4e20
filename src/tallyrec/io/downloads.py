"""Public data sets by name, from a local folder or from their publisher."""

import os
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from zipfile import ZipFile

from tallyrec.errors import DataError, SettingsError
from tallyrec.io.interactions import Interactions
from tallyrec.io.lists import read_names
from tallyrec.io.reading import read
from tallyrec.messages import shown

_PUBLISHER = "https://files.grouplens.org/datasets/"


@dataclass(frozen=True)
class _Download:
    """Where a public data set is, and what to read of it."""

    archive: str  # below the publisher's address
    checksum: str
    log: str  # the archive's member with the interactions
    names: str  # and that with the item names
    names_encoding: str


_DATASETS = {
    "lastfm-2k": _Download(
        "hetrec2011/hetrec2011-lastfm-2k.zip",
        "sha256:6738f48195667ff03caaab4d32ca9a3133d8cc026b7c3cdaf6ce1010e913c59c",
        "user_artists.dat",
        "artists.dat",
        "utf-8",
    ),
    "movielens-100k": _Download(
        "movielens/ml-100k.zip",
        "md5:0e33842e24a9c977be4e0107933c0723",
        "ml-100k/u.data",
        "ml-100k/u.item",
        "latin-1",
    ),
    "movielens-1m": _Download(
        "movielens/ml-1m.zip",
        "md5:c4d9eecfca2ab87c1945afe126590906",
        "ml-1m/ratings.dat",
        "ml-1m/movies.dat",
        "latin-1",
    ),
}
DATASET_NAMES = tuple(_DATASETS)


def load_dataset(name: str) -> Interactions:
    """Load a public data set, with item names.

    The files come from the folder named by the environment variable ``TALLYREC_DATA`` if they are there.
    Otherwise the publisher's archive is downloaded once into the user's cache, and its checksum checked.
    The publishers allow only non-commercial or research use.

    Parameters
    ----------
    name
        ``"lastfm-2k"``, ``"movielens-100k"`` or ``"movielens-1m"``.

    Examples
    --------
    >>> tallyrec.load_dataset("lastfm-2k")  # doctest: +SKIP
    Interactions(1,892 users, 17,632 items, 92,834 pairs, with names)
    >>> tallyrec.load_dataset("lastfm")
    Traceback (most recent call last):
    tallyrec.errors.SettingsError: There is no data set 'lastfm'. Choose from lastfm-2k, ...
    """
    if name not in DATASET_NAMES:
        raise SettingsError(f"There is no data set {shown(name)}. Choose from {', '.join(DATASET_NAMES)}.")
    download = _DATASETS[name]
    if local := _local_files(name, download):
        return _read(*local, download)
    with ZipFile(_fetch(name, download)) as archive, TemporaryDirectory(prefix="tallyrec-") as folder:
        log = Path(archive.extract(download.log, folder))
        names = Path(archive.extract(download.names, folder))
        return _read(log, names, download)


def _read(log: Path, names: Path, download: _Download) -> Interactions:
    return read(log, names=read_names(names, encoding=download.names_encoding))


def _local_files(name: str, download: _Download) -> tuple[Path, Path] | None:
    """The log and the names, in a folder called after the data set or its archive, or in the root itself."""
    if not os.environ.get("TALLYREC_DATA"):
        return None
    root = Path(os.environ["TALLYREC_DATA"]).expanduser()
    log = PurePosixPath(download.log)
    for folder in (root / name, root / PurePosixPath(download.archive).stem, root / name / log.parent, root):
        names = folder / PurePosixPath(download.names).name
        for file in (log.name, f"{log.stem}.csv", f"{log.stem}.csv.gz"):
            if (folder / file).is_file() and names.is_file():
                return folder / file, names
    return None


def _fetch(name: str, download: _Download) -> str:
    """The path of the archive in the cache, downloaded if it is not there yet."""
    import pooch

    address = _PUBLISHER + download.archive
    # pooch prints each download through a logger of its own, and the library is silent.
    logger = pooch.get_logger()
    was_disabled = logger.disabled
    logger.disabled = True
    try:
        return pooch.retrieve(address, download.checksum, download.archive, pooch.os_cache("tallyrec"))
    except (OSError, ValueError) as error:
        fault = "its checksum is wrong" if type(error) is ValueError else str(error)
        raise DataError(
            f"{name} could not be downloaded from {address}: {fault}. Unpack that archive into a folder "
            f"called {name}, and set TALLYREC_DATA to the folder above it."
        ) from None
    finally:
        logger.disabled = was_disabled
