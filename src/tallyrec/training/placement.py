"""Putting the training data on a back end: this machine's threads, or a cluster."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

from tallyrec.data.dataset import Dataset
from tallyrec.data.merging import for_model
from tallyrec.errors import DataError, needing_extra
from tallyrec.io.inputs import DataLike, as_interactions
from tallyrec.io.scan import Scan, is_of_database
from tallyrec.numerics.threads import Threads
from tallyrec.settings import Settings, thread_count
from tallyrec.storage.spool import Spool
from tallyrec.training.backend import Backend

if TYPE_CHECKING:
    from distributed import Client


@contextmanager
def local_backend(data: Dataset, settings: Settings) -> Iterator[Backend]:
    """Data that is ready for the fit, on this machine's threads."""
    with Threads(thread_count(settings)) as threads:
        yield Backend(data, threads)


@contextmanager
def open_backend(
    data: DataLike,
    settings: Settings,
    client: "Client | None",
    keep_events: bool,
    with_catalogue: Callable[[Dataset], Dataset],
    spool: Spool,
) -> Iterator[Backend]:
    """The caller's data, weighted by any half-life, on this machine or on a Dask ``client``'s workers.

    ``with_catalogue`` adds the item features and any items without events. It needs only the ids.
    The ``spool`` takes what a cluster's client fetches.
    """
    prepared = partial(_prepared, half_life=settings.half_life, keep_events=keep_events)
    if client is None:
        with local_backend(with_catalogue(prepared(data)), settings) as backend:
            yield backend
        return
    with needing_extra("cluster", "A cluster"):
        from tallyrec.training.cluster.backend import ClusterBackend
        from tallyrec.training.cluster.loading import LocalSource, ScanSource, WholeScanSource
    source: LocalSource | ScanSource
    if not isinstance(data, Scan) or is_of_database(data):
        source = LocalSource(with_catalogue(prepared(data)))
    elif data.options.edges:
        source = WholeScanSource(data, prepared, with_catalogue, spool)
    else:
        source = ScanSource(data, settings.half_life, keep_events, with_catalogue, spool)
    with (
        Threads(thread_count(settings)) as threads,
        ClusterBackend(client, source, threads, spool) as backend,
    ):
        yield backend


def _prepared(data: DataLike, half_life: float | None, keep_events: bool) -> Dataset:
    log = as_interactions(data)
    if log.n_pairs == 0:
        raise DataError("There is nothing to fit: the data has no pair with a count above zero.")
    return for_model(log, half_life, keep_events)
