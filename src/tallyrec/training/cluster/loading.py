"""Getting each worker the pairs of one run of users."""

import logging
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Future

from tallyrec.data import recency
from tallyrec.data.dataset import Dataset
from tallyrec.data.events import check_sums, sum_pairs
from tallyrec.data.pairs import Pairs
from tallyrec.data.source import Source
from tallyrec.data.vocabulary import Vocabulary
from tallyrec.errors import DataError
from tallyrec.io.logs import LogColumns, LogReader, checked_rows, number_texts
from tallyrec.io.number_texts import parse_together
from tallyrec.io.rows import Rows, joint_source, no_interactions, warn_of_missing_marks, warn_of_small_times
from tallyrec.io.scan import Scan
from tallyrec.io.sources.parquet import parquet_rows
from tallyrec.io.sources.registry import files_of
from tallyrec.numerics.threads import balanced_spans, spans
from tallyrec.storage.spool import Spool
from tallyrec.training.cluster import transfers
from tallyrec.training.cluster.whole_data import made_on_a_worker
from tallyrec.training.cluster.worker_state import Block
from tallyrec.training.cluster.workers import Opaque, Workers

logger = logging.getLogger(__name__)

_PARTITION_ROWS = 2**23
_SUMMARIES_A_MERGE = 8
_COLUMNS = {"block": np.int32, "user": np.int32, "item": np.int32, "value": np.float32}


class LocalSource:
    """Data that this process already has."""

    def __init__(self, data: Dataset) -> None:
        self.data = data

    def blocks(self, workers: Workers) -> list[Future]:
        """A `Block` on each of the first workers, in user order."""
        pairs = self.data.pairs
        runs = balanced_spans(pairs.indptr, len(workers.addresses))
        return [
            transfers.send(workers, Block(pairs.block(first, stop), first), [address])[0]
            for (first, stop), address in zip(runs, workers.addresses, strict=False)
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
    users: Vocabulary
    items: Vocabulary
    user_rows: np.ndarray
    latest_times: list[float]  # of each partition that has times
    events_by_day: Counter[int]


class _Numbering(NamedTuple):
    """What a worker needs to turn a partition's rows into those of the whole data."""

    users: Vocabulary
    items: Vocabulary
    edges: list[int]  # the first user of each block, and then their number
    half_life: float | None
    latest_time: float | None


class ScanSource:
    """Files that the workers read, and regroup by user with Dask's shuffle."""

    data: Dataset  # once they are read: all but the pairs, which stay on the workers

    def __init__(
        self, scan: Scan, half_life: float | None, with_catalogue: Callable[[Dataset], Dataset]
    ) -> None:
        self.scan = scan
        self.half_life = half_life
        self._with_catalogue = with_catalogue
        self._ids: tuple[Vocabulary, Vocabulary] | None = None  # of the users and items, as first read

    def blocks(self, workers: Workers) -> list[Future]:
        """A `Block` on each of the first workers, in user order."""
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
        source = self._take_ids(summary)
        user_rows = summary.user_rows

        runs = balanced_spans(np.append(0, np.cumsum(user_rows)), n_workers)
        edges = [0, *(stop for _, stop in runs)]
        numbering = _Numbering(self.data.users, self.data.items, edges, self.half_life, self.data.last_time)
        (sent,) = workers.send(numbering, workers.addresses[:1])
        frames = [workers.submit(_numbered, table, sent) for table in tables]
        with workers.client.as_current():
            rows = dd.from_delayed(frames, meta=_COLUMNS, verify_meta=False)
            by_block = rows.set_index("block", divisions=list(range(len(edges)))).to_delayed()
            regrouped = workers.client.compute(by_block)
        blocks = [
            workers.submit(_summed, frame, sent, source.origin, first, stop, on=address)
            for frame, (first, stop), address in zip(
                regrouped, pairwise(edges), workers.addresses, strict=False
            )
        ]
        del tables, frames, rows, by_block, regrouped  # so that Dask frees each stage as the next one ends
        n_pairs = sum(workers.results([workers.submit(_n_pairs, block) for block in blocks]))
        logger.info("%s", replace(source, used=n_pairs, merged=int(user_rows.sum()) - n_pairs).describe())
        return blocks

    def _take_ids(self, summary: _Summary) -> Source:
        """Set `data`, and return the account of the reading."""
        dropped = dict(sum((Counter(source.dropped) for source in summary.sources), Counter()))
        source = replace(joint_source(summary.sources), dropped=dropped)
        users = summary.users
        items = summary.items
        if len(users) == 0:
            raise no_interactions(source.origin, dropped)
        if self._ids is not None and (users, items) != self._ids:
            raise DataError(f"{source.origin} changed during the fit.")
        users.warn_of_float_ids()
        items.warn_of_float_ids()
        times = summary.latest_times
        if self.half_life is not None and not times:
            raise recency.no_times()
        if self.half_life is not None:
            recency.warn_of_leap(summary.events_by_day, self.half_life)
        if self._ids is None:
            no_pairs = Pairs.empty(len(users), len(items))
            last_time = max(times, default=None)
            data = Dataset(users, items, no_pairs, last_time=last_time, event_weights=source.weights)
            self.data = self._with_catalogue(self.scan._named(data))
            self._ids = users, items
        warn_of_missing_marks(source.origin, "user", users, lambda index: summary.user_rows[index])
        warn_of_small_times(source.origin, max(times, default=-math.inf))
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
    users = Vocabulary.union(*(summary.users for summary in summaries))
    user_rows = np.zeros(len(users), np.int64)
    for summary in summaries:
        user_rows[users.indices(summary.users.ids)] += summary.user_rows
    return _Summary(
        sources=[source for summary in summaries for source in summary.sources],
        users=users,
        items=Vocabulary.union(*(summary.items for summary in summaries)),
        user_rows=user_rows,
        latest_times=[time for summary in summaries for time in summary.latest_times],
        events_by_day=sum((summary.events_by_day for summary in summaries), Counter()),
    )


def _summary(rows: Rows) -> _Summary:
    user_rows = np.bincount(rows.arrays["user"], minlength=len(rows.users))
    item_rows = np.bincount(rows.arrays["item"], minlength=len(rows.items))
    times = rows.arrays.get("time", ())
    return _Summary(
        sources=[replace(rows.source, dropped=rows.dropped)],
        users=rows.users.take(user_rows > 0),
        items=rows.items.take(item_rows > 0),
        user_rows=user_rows[user_rows > 0],
        latest_times=[float(np.max(times))] if len(times) else [],
        events_by_day=recency.events_by_day(np.asarray(times)),
    )


def _numbered(rows: Rows, sent: Opaque[_Numbering]) -> pd.DataFrame:
    """A partition's rows by their indices in the whole data, each with the block that it belongs to."""
    numbering = sent.content
    users = numbering.users.indices(rows.users.ids).astype(np.int32)[rows.arrays["user"]]
    items = numbering.items.indices(rows.items.ids).astype(np.int32)[rows.arrays["item"]]
    values = rows.arrays["value"]
    if numbering.half_life is not None and numbering.latest_time is not None:
        values = recency.decayed(values, numbering.latest_time - rows.arrays["time"], numbering.half_life)
    blocks = (np.searchsorted(numbering.edges, users, side="right") - 1).astype(np.int32)
    return pd.DataFrame({"block": blocks, "user": users, "item": items, "value": values})


def _summed(
    frame: pd.DataFrame, sent: Opaque[_Numbering], origin: str, first: int, stop: int
) -> Opaque[Block]:
    numbering = sent.content
    shape = (stop - first, len(numbering.items))
    pairs = sum_pairs(
        frame["user"].to_numpy() - first, frame["item"].to_numpy(), frame["value"].to_numpy(), shape
    )
    check_sums(pairs, numbering.users.ids[first:stop], numbering.items.ids, origin)
    return Opaque(Block(pairs, first))


def _n_pairs(block: Opaque[Block]) -> int:
    return block.content.pairs.n_pairs
