"""Getting each worker the pairs of one run of users."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import dask.dataframe as dd
import numpy as np
from distributed import Future

from tallyrec.data.dataset import Dataset
from tallyrec.data.event_rows import BASKET, EVENT_TYPE, EventColumn
from tallyrec.data.events import Events
from tallyrec.data.pairs import Pairs
from tallyrec.data.raw_rows import RawRows
from tallyrec.data.recency import no_times
from tallyrec.data.recent import RecentEvents, max_kept
from tallyrec.data.renumbering import Renumbering
from tallyrec.data.source import Source
from tallyrec.data.vocabulary import Vocabulary
from tallyrec.errors import DataError
from tallyrec.io.logs import LogColumns, LogReader, checked_rows, number_texts
from tallyrec.io.missing_ids import is_zero_the_guests
from tallyrec.io.number_texts import parse_together
from tallyrec.io.rows import Rows, accounted, joint_source, no_interactions
from tallyrec.io.scan import Scan
from tallyrec.io.sources.parquet import parquet_rows
from tallyrec.io.sources.registry import files_of
from tallyrec.numerics.threads import balanced_spans, spans
from tallyrec.storage.spool import Spool, concatenated
from tallyrec.training.cluster import runs, transfers
from tallyrec.training.cluster.transfers import Held, Parcel
from tallyrec.training.cluster.whole_data import made_on_a_worker
from tallyrec.training.cluster.worker_state import Block
from tallyrec.training.cluster.workers import Opaque, Workers

logger = logging.getLogger(__name__)

_PARTITION_ROWS = 2**23
_SUMMARIES_A_MERGE = 8


class LocalSource:
    """Data that this process already has."""

    def __init__(self, data: Dataset) -> None:
        self.data = data

    def blocks(self, workers: Workers) -> list[Future]:
        """A `Block` on each of the first workers, in user order."""
        pairs = self.data.pairs
        user_spans = balanced_spans(pairs.indptr, len(workers.addresses))
        return [
            transfers.send(workers, Block(pairs.block(first, stop), first), [address])[0]
            for (first, stop), address in zip(user_spans, workers.addresses, strict=False)
        ]


class WholeScanSource(LocalSource):
    """Files that one worker reads whole, with ``read``. This process keeps the data in the ``spool``."""

    def __init__(
        self,
        scan: Scan,
        read: Callable[[Scan], Dataset],
        with_catalogue: Callable[[Dataset], Dataset],
        spool: Spool,
    ) -> None:
        self.scan = scan
        self._read = read
        self._with_catalogue = with_catalogue
        self._spool = spool
        self._is_read = False

    def blocks(self, workers: Workers) -> list[Future]:
        if not self._is_read:
            data = made_on_a_worker(workers, partial(self._read, replace(self.scan, names=None)), self._spool)
            self.data = self._with_catalogue(self.scan._named(data))
            self._is_read = True
        return super().blocks(workers)


class _Summary(NamedTuple):
    """What the client learns of the partitions: ids and totals, but no pair."""

    sources: list[Source]
    ids: dict[str, Vocabulary]  # by role
    user_rows: np.ndarray
    last_times: list[float]  # of each partition that has times


class ScanSource:
    """Files that the workers read, and regroup by user with Dask's shuffle."""

    data: Dataset  # once they are read: all but the pairs, which stay on the workers
    unweighted_values: np.ndarray | None = None  # of those pairs, if they have had a half-life

    def __init__(
        self, scan: Scan, half_life: float | None, with_catalogue: Callable[[Dataset], Dataset], spool: Spool
    ) -> None:
        self.scan = scan
        self.half_life = half_life
        self._with_catalogue = with_catalogue
        self._spool = spool
        self._ids: dict[str, Vocabulary] | None = None  # as first read

    def blocks(self, workers: Workers) -> list[Future]:
        """A `Block` on each of the first workers, in user order."""
        source, numbering, held = self._runs(workers)
        counts: list[runs.Counts] = workers.results([workers.submit(runs.counts, run) for run, _ in held])
        source = _with_counts(source, counts)
        if self._ids is None:
            self.data = self._without_pairs(workers, source, numbering, held, counts)
        ids = runs.FinalIds(
            Renumbering.between(numbering.users, self.data.users).places,
            Renumbering.between(numbering.items, self.data.items).places,
            self.data.n_items,
        )
        (sent,) = workers.send(ids, workers.addresses[:1])
        held = [run for run, own in zip(held, counts, strict=True) if own.n_pairs]
        if self._ids is None and numbering.is_timed:
            self._keep_times(workers, held, sent, source.used)
        self._ids = {"user": numbering.users, "item": numbering.items}
        logger.info("%s", source.describe())
        now = self.data.last_time
        return [
            workers.submit(runs.block, run, sent, self.half_life, now, on=address) for run, address in held
        ]

    def _runs(self, workers: Workers) -> tuple[Source, runs.Numbering, list[Held]]:
        """Read the files, and leave a `Run` on each of the first workers."""
        reader = LogReader(self.scan.options)
        n_workers = len(workers.addresses)
        (partitions,) = workers.results([workers.submit(_partitions, Opaque(self.scan.paths), n_workers)])
        fetched = [workers.submit(reader.fetch, path, span) for path, span in partitions]
        texts = workers.results([workers.submit(number_texts, columns) for columns in fetched])
        tables = [
            workers.submit(_checked, columns, Opaque(parsed), reader.drop_invalid)
            for columns, parsed in zip(fetched, parse_together(texts, reader.cell_format), strict=True)
        ]
        del fetched, texts
        summary = _summarize(workers, tables)
        if not self.scan.options.literal_ids and is_zero_the_guests(summary.ids["user"], summary.user_rows):
            tables = [workers.submit(Rows.without_user_zero, table) for table in tables]
            summary = _summarize(workers, tables)
        source = self._checked_source(summary)
        files = {path: number for number, path in enumerate(dict(partitions))}
        numbering = _numbering(summary, source, len(files), n_workers)
        (sent,) = workers.send(numbering, workers.addresses[:1])
        frames = [
            workers.submit(runs.numbered, table, sent, files[path])
            for table, (path, _) in zip(tables, partitions, strict=True)
        ]
        with workers.client.as_current():
            rows = dd.from_delayed(frames, meta=numbering.columns(), verify_meta=False)
            by_run = rows.set_index("run", divisions=list(range(len(numbering.edges)))).to_delayed()
            regrouped = workers.client.compute(by_run)
        held = [
            Held(workers.submit(runs.summed, frame, sent, source.origin, first, stop, on=address), address)
            for frame, (first, stop), address in zip(
                regrouped, pairwise(numbering.edges), workers.addresses, strict=False
            )
        ]
        return source, numbering, held  # with no future of an earlier stage, so Dask frees each as it can

    def _checked_source(self, summary: _Summary) -> Source:
        """The account of the reading so far, in which every row that was not dropped counts as merged."""
        source = replace(joint_source(summary.sources), merged=int(summary.user_rows.sum()))
        users = summary.ids["user"]
        if len(users) == 0:
            raise no_interactions(source.origin, source.dropped)
        if self._ids is not None and any(summary.ids[role] != ids for role, ids in self._ids.items()):
            raise DataError(f"{source.origin} changed during the fit.")
        if self.half_life is not None and not summary.last_times:
            raise no_times()
        return source

    def _without_pairs(
        self,
        workers: Workers,
        source: Source,
        numbering: runs.Numbering,
        held: list[Held],
        counts: list[runs.Counts],
    ) -> Dataset:
        """The ids that have pairs, with the catalogue and the returns."""
        users = numbering.users.take(np.concatenate([own.has_user for own in counts]))
        items = numbering.items.take(np.any([own.has_item for own in counts], axis=0))
        rows = _joined(self._fetched(workers, held, runs.returned))
        returned = RawRows(numbering.users, numbering.items, rows).where(np.ones(len(rows), bool)) or None
        no_pairs = Pairs.empty(len(users), len(items))
        data = Dataset(users, items, no_pairs, reading=source.reading, returned=returned)
        return self._with_catalogue(self.scan._named(data))

    def _keep_times(self, workers: Workers, held: list[Held], sent: Future, n_pairs: int) -> None:
        """Give the data what `merging.for_model` keeps of its times."""
        n_kept = max_kept(n_pairs)
        times = [workers.submit(runs.own_newest_times, run, n_kept) for run, _ in held]
        (since,) = workers.results([workers.submit(runs.joint_cutoff, n_kept, *times)])
        recent = RecentEvents(_joined(self._fetched(workers, held, runs.events_after, sent, since)), since)
        self.data = replace(self.data, recent=recent, last_time=recent.present(self.data.n_users))
        if self.half_life is not None:
            self.unweighted_values = concatenated(self._fetched(workers, held, runs.unweighted_values))

    def _fetched(
        self, workers: Workers, held: list[Held], make: Callable[..., Parcel], *arguments: object
    ) -> list[Any]:
        """What ``make(run, *arguments)`` gives for each run, with its arrays in the spool."""
        parcels = [Held(workers.submit(make, run, *arguments, on=address), address) for run, address in held]
        return transfers.fetch(workers, parcels, self._spool)


def _numbering(summary: _Summary, source: Source, n_files: int, n_workers: int) -> runs.Numbering:
    """The whole log's ids, and runs of users with about equally many rows."""
    edges = [0, *(stop for _, stop in balanced_spans(np.append(0, np.cumsum(summary.user_rows)), n_workers))]
    types = None
    if EVENT_TYPE in summary.ids:
        types = EventColumn(summary.ids[EVENT_TYPE], np.empty(0, np.int32), source.columns[EVENT_TYPE])
    users, items = summary.ids["user"], summary.ids["item"]
    return runs.Numbering(
        users, items, types, edges, bool(summary.last_times), n_files, source.reading.value_kind
    )


def _with_counts(source: Source, counts: list[runs.Counts]) -> Source:
    """The account of the reading, once the runs have been summed."""
    n_pairs = sum(own.n_pairs for own in counts)
    n_events = sum(own.n_events for own in counts)
    n_repeated = sum(own.n_repeated for own in counts)
    source = accounted(source, source.merged, n_repeated, n_events, n_pairs)
    if n_pairs == 0:
        raise no_interactions(source.origin, source.dropped)
    return source


def _joined(runs_events: list[Events]) -> Events:
    """The events of all the runs, whose arrays stay in the spool."""
    arrays = {
        name: concatenated([each.arrays()[name] for each in runs_events]) for name in runs_events[0].arrays()
    }
    columns = {
        name: reduce(EventColumn.followed_by, [each.columns[name] for each in runs_events]).compacted()
        for name in runs_events[0].columns
    }
    return Events(**arrays, columns=columns)


def _partitions(paths: Opaque[tuple[str, ...]], n_workers: int) -> list[tuple[Path, tuple[int, int] | None]]:
    """Parquet files in runs of rows, at least one for each worker; other files whole."""
    sizes = {path: parquet_rows(path) for path in files_of(paths.content)}
    max_rows = min(_PARTITION_ROWS, math.ceil(sum(filter(None, sizes.values())) / n_workers))
    return [
        (path, span) for path, size in sizes.items() for span in (spans(size, max_rows) if size else [None])
    ]


def _checked(columns: LogColumns, parsed: Opaque[dict[str, np.ndarray]], drop_invalid: bool) -> Rows:
    """`checked_rows` without their baskets, leaving the columns whole in case the task is run again."""
    rows = checked_rows(columns.copy(), parsed.content, drop_invalid)
    rows.ids.pop(BASKET, None)
    rows.arrays.pop(BASKET, None)
    return replace(rows, guests=[])


def _summarize(workers: Workers, tables: list[Future]) -> _Summary:
    """The workers merge their summaries, since each partition may name most of the ids."""
    summaries = [workers.submit(_summary, table) for table in tables]
    checked = [workers.submit(len, summary) for summary in summaries]
    workers.results(checked)  # of several faults, this raises the first in the files' order
    while len(summaries) > 1:
        summaries = [
            workers.submit(_merged, *summaries[first:stop])
            for first, stop in spans(len(summaries), _SUMMARIES_A_MERGE)
        ]
    summary: _Summary = workers.results(summaries)[0]
    return summary


def _merged(*summaries: _Summary) -> _Summary:
    ids = {role: Vocabulary.union(*(summary.ids[role] for summary in summaries)) for role in summaries[0].ids}
    user_rows = np.zeros(len(ids["user"]), np.int64)
    for summary in summaries:
        np.add.at(user_rows, ids["user"].indices(summary.ids["user"].ids), summary.user_rows)
    return _Summary(
        sources=[source for summary in summaries for source in summary.sources],
        ids=ids,
        user_rows=user_rows,
        last_times=[time for summary in summaries for time in summary.last_times],
    )


def _summary(rows: Rows) -> _Summary:
    user_rows = np.bincount(rows.arrays["user"], minlength=len(rows.users))
    times = rows.arrays.get("time", ())
    return _Summary(
        sources=[replace(rows.source, dropped=rows.dropped)],
        ids={role: ids.take(rows.arrays[role]) for role, ids in rows.ids.items()},
        user_rows=user_rows[user_rows > 0],
        last_times=[float(np.max(times))] if len(times) else [],
    )
