"""Getting each worker its block of users."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from distributed import Future

from tallyrec.data.dataset import Dataset
from tallyrec.data.events import Events
from tallyrec.data.merging import with_recent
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
from tallyrec.io.roles import ID_ROLES
from tallyrec.io.rows import Rows, accounted, joint_source, no_interactions
from tallyrec.io.scan import Scan
from tallyrec.io.sources.parquet import parquet_rows
from tallyrec.io.sources.registry import files_of
from tallyrec.io.summing import noting_guests
from tallyrec.numerics.threads import balanced_spans, spans
from tallyrec.storage.spool import Spool
from tallyrec.training.blocks import block_outline, joined_rows, pairs_block, user_block
from tallyrec.training.cluster import runs, transfers
from tallyrec.training.cluster.transfers import Held, Parcel
from tallyrec.training.cluster.whole_data import made_on_a_worker
from tallyrec.training.cluster.workers import Opaque, Workers

logger = logging.getLogger(__name__)

MAX_COPIED_ROWS = 2 * 10**6  # of a log that a worker may get whole. A larger one is *sharded*

_PARTITION_ROWS = 2**21
_SUMMARIES_A_MERGE = 8


class LocalSource:
    """Data that this process already has. A graph is never sharded, nor is data that ``may_be_copied``."""

    def __init__(self, data: Dataset, may_be_copied: bool = False) -> None:
        self.data = data
        self.n_rows = len(data.events) if data.events else data.n_pairs
        self.is_sharded = self.n_rows > MAX_COPIED_ROWS and not (may_be_copied or data.is_graph)

    def blocks(self, workers: Workers) -> list[Future]:
        """A block on each of the first workers, in user order. Unless they are sharded, only the pairs."""
        data = self.data
        blocks = (
            user_block(data, first, stop)
            if self.is_sharded
            else pairs_block(data.pairs.block(first, stop), first)
            for first, stop in balanced_spans(data.pairs.indptr, len(workers.addresses))
        )
        return [
            transfers.send(workers, block, [address])[0]
            for block, address in zip(blocks, workers.addresses, strict=False)
        ]


class WholeScanSource(LocalSource):
    """A graph's files, which one worker reads whole. This process keeps the data in the ``spool``."""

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
            super().__init__(self._with_catalogue(self.scan._named(data)))
            self._is_read = True
        return super().blocks(workers)


class _Summary(NamedTuple):
    """What the client learns of the partitions: ids and totals, but no pair."""

    sources: list[Source]
    ids: dict[str, Vocabulary]  # by role
    user_rows: np.ndarray
    last_times: list[float]  # of each partition that has times


class ScanSource:
    """Files that the workers read, and regroup by user."""

    # Once they are read:
    data: Dataset  # the outline. The pairs and the events stay on the workers
    n_rows: int

    def __init__(
        self,
        scan: Scan,
        half_life: float | None,
        keep_events: bool,
        with_catalogue: Callable[[Dataset], Dataset],
        spool: Spool,
    ) -> None:
        self.scan = scan
        self.half_life = half_life
        self._keep_events = keep_events
        self._with_catalogue = with_catalogue
        self._spool = spool
        self._ids: dict[str, Vocabulary] | None = None  # as first read

    @property
    def is_sharded(self) -> bool:
        return self.n_rows > MAX_COPIED_ROWS

    def blocks(self, workers: Workers) -> list[Future]:
        """A block on each of the first workers, in user order."""
        source, numbering, held, guests = self._runs(workers)
        counts: list[runs.Counts] = workers.results([workers.submit(runs.counts, run) for run, _ in held])
        source = noting_guests(_with_counts(source, counts), guests)
        if self._ids is None:
            self.data = self._outline(workers, source, numbering, held, counts, guests)
            self.n_rows = source.used + source.merged
        ids = runs.FinalIds(
            Renumbering.between(numbering.users, self.data.users).places,
            Renumbering.between(numbering.items, self.data.items).places,
            self.data.n_items,
            set(self.data.event_columns),
        )
        (sent,) = workers.send(ids, workers.addresses[:1])
        held = [
            Held(workers.submit(runs.renumbered, run, sent, on=address), address)
            for (run, address), own in zip(held, counts, strict=True)
            if own.n_pairs
        ]
        if self._ids is None and self.data.events is not None:
            self._keep_times(workers, held, source.used)
        self._ids = {"user": numbering.users, "item": numbering.items}
        logger.info("%s", source.describe())
        edges = np.cumsum([0, *(own.has_user.sum() for own in counts if own.n_pairs)]).tolist()
        blocks = []
        for (block, address), span in zip(held, pairwise(edges), strict=True):
            (outline,) = transfers.send(workers, block_outline(self.data, *span), [address])
            blocks.append(
                workers.submit(runs.prepared, block, outline, self.half_life, self._keep_events, on=address)
            )
        return blocks

    def _runs(self, workers: Workers) -> tuple[Source, runs.Numbering, list[Held], RawRows | None]:
        """Read the files, and leave a `Run` on each of the first workers. The guests' rows come here."""
        reader = LogReader(self.scan.options)
        addresses = workers.addresses
        (partitions,) = workers.results(
            [workers.submit(_partitions, Opaque(self.scan.paths), len(addresses))]
        )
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
        guests = _guests(workers, tables, self._spool)
        numbering = _numbering(summary, [path for path, _ in partitions], len(addresses))
        (sent,) = workers.send(numbering, addresses[:1])
        pieces = [workers.submit(runs.pieces, table, sent) for table in tables]
        held = []
        for number, address in enumerate(addresses[: len(numbering.edges) - 1]):
            own = [workers.submit(runs.piece, each, number) for each in pieces]
            held.append(Held(workers.submit(runs.summed, sent, number, *own, on=address), address))
        return source, numbering, held, guests  # no future of an earlier stage, so Dask frees each as it can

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

    def _outline(
        self,
        workers: Workers,
        source: Source,
        numbering: runs.Numbering,
        held: list[Held],
        counts: list[runs.Counts],
        guests: RawRows | None,
    ) -> Dataset:
        """The ids that have pairs, with the catalogue, the returns and the guests."""
        users = numbering.users.take(np.concatenate([own.has_user for own in counts]))
        items = numbering.items.take(np.any([own.has_item for own in counts], axis=0))
        rows = joined_rows(self._fetched(workers, held, runs.returned))
        returned = RawRows(numbering.users, numbering.items, rows).where(np.ones(len(rows), bool)) or None
        no_pairs = Pairs.empty(len(users), len(items))
        data = Dataset(users, items, no_pairs, reading=source.reading, returned=returned, guests=guests)
        no_rows = next(own.no_rows for own in counts if own.n_pairs)  # whose columns the catalogue chooses
        if isinstance(no_rows, Events):
            return self._with_catalogue(self.scan._named(replace(data, events=no_rows)))
        return self._with_catalogue(self.scan._named(replace(data, untimed_rows=no_rows)))

    def _keep_times(self, workers: Workers, held: list[Held], n_pairs: int) -> None:
        """Give the data what `merging.for_model` keeps of its times. The newest events set its present."""
        n_kept = max_kept(n_pairs)
        times = [workers.submit(runs.own_newest_times, block, n_kept) for block, _ in held]
        (since,) = workers.results([workers.submit(runs.joint_cutoff, n_kept, *times)])
        recent = RecentEvents(joined_rows(self._fetched(workers, held, runs.events_after, since)), since)
        if self._keep_events:
            self.data = replace(self.data, last_time=recent.present(self.data.n_users))
        else:
            self.data = replace(with_recent(self.data, recent), events=None)

    def _fetched(
        self, workers: Workers, held: list[Held], make: Callable[..., Parcel], *arguments: object
    ) -> list[Any]:
        """What ``make(run, *arguments)`` gives for each run, with its arrays in the spool."""
        parcels = [Held(workers.submit(make, run, *arguments, on=address), address) for run, address in held]
        return transfers.fetch(workers, parcels, self._spool)


def _numbering(summary: _Summary, paths: list[Path], n_workers: int) -> runs.Numbering:
    """The whole log's ids, and runs of users with about equally many rows."""
    edges = [0, *(stop for _, stop in balanced_spans(np.append(0, np.cumsum(summary.user_rows)), n_workers))]
    files = {path: number for number, path in enumerate(dict.fromkeys(paths))}
    return runs.Numbering(summary.ids["user"], summary.ids["item"], edges, [files[path] for path in paths])


def _guests(workers: Workers, tables: list[Future], spool: Spool) -> RawRows | None:
    """The rows of guests' baskets, which the last worker puts together."""
    own, address = [workers.submit(runs.guests_of, table) for table in tables], workers.addresses[-1]
    guests: list[RawRows | None] = transfers.fetch(
        workers, [Held(workers.submit(runs.joint_guests, *own, on=address), address)], spool
    )
    return guests[0]


def _with_counts(source: Source, counts: list[runs.Counts]) -> Source:
    """The account of the reading, once the runs have been summed."""
    n_pairs = sum(own.n_pairs for own in counts)
    n_events = sum(own.n_events for own in counts)
    n_repeated = sum(own.n_repeated for own in counts)
    source = accounted(source, source.merged, n_repeated, n_events, n_pairs)
    if n_pairs == 0:
        raise no_interactions(source.origin, source.dropped)
    return source


def _partitions(paths: Opaque[tuple[str, ...]], n_workers: int) -> list[tuple[Path, tuple[int, int] | None]]:
    """Parquet files in runs of rows, at least one for each worker; other files whole."""
    sizes = {path: parquet_rows(path) for path in files_of(paths.content)}
    max_rows = min(_PARTITION_ROWS, math.ceil(sum(filter(None, sizes.values())) / n_workers))
    return [
        (path, span) for path, size in sizes.items() for span in (spans(size, max_rows) if size else [None])
    ]


def _checked(columns: LogColumns, parsed: Opaque[dict[str, np.ndarray]], drop_invalid: bool) -> Rows:
    """`checked_rows`, leaving the columns whole in case the task is run again."""
    return checked_rows(columns.copy(), parsed.content, drop_invalid)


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
        ids={role: rows.ids[role].take(rows.arrays[role]) for role in ID_ROLES},
        user_rows=user_rows[user_rows > 0],
        last_times=[float(np.max(times))] if len(times) else [],
    )
