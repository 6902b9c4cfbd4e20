"""A log cut into blocks of users, and put together again.

A block is a `Dataset` whose ids are the indices in the whole log. It has every item, and no side table.
An *outline* is the whole log without its pairs and events.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from tallyrec.data.dataset import Dataset
from tallyrec.data.event_rows import EventColumn, EventRows
from tallyrec.data.events import Events
from tallyrec.data.pairs import Pairs
from tallyrec.data.raw_rows import RawRows
from tallyrec.data.renumbering import Renumbering
from tallyrec.data.vocabulary import Vocabulary
from tallyrec.storage.spool import concatenated
from tallyrec.training.validation import row_uniforms, stream_key

RowsT = TypeVar("RowsT", bound=EventRows)
Bulk = tuple[Pairs, np.ndarray | None, EventRows | None]
"""A block's pairs, their values before any half-life, and its rows."""

_SAMPLE_KEY = stream_key(0, 7)


def index_ids(first: int, stop: int) -> Vocabulary:
    """The indices from ``first`` to ``stop``, as ids."""
    return Vocabulary(np.arange(first, stop, dtype=np.int64))


def first_user(block: Dataset) -> int:
    """Its index in the whole log."""
    return int(block.users.ids[0])


def pairs_block(pairs: Pairs, first: int) -> Dataset:
    """The block that has nothing but these pairs, of the users from index ``first`` on."""
    return Dataset(index_ids(first, first + pairs.n_users), index_ids(0, pairs.n_items), pairs)


def block_outline(outline: Dataset, first: int, stop: int) -> Dataset:
    """That of some users, with their returns and as large a share of the guests' baskets."""
    block = pairs_block(Pairs.empty(stop - first, outline.n_items), first)
    returned = guests = None
    if outline.returned is not None:
        rows = _of_users(outline.returned.among(outline.users, outline.items), first, stop)
        returned = RawRows(block.users, block.items, rows)
    if outline.guests is not None:
        baskets = outline.guests.users
        span = [len(baskets) * user // outline.n_users for user in (first, stop)]
        rows = _of_users(outline.guests.among(baskets, outline.items), *span)
        guests = RawRows(index_ids(*span), block.items, rows)
    return replace(
        block,
        last_time=outline.last_time,
        reading=outline.reading,
        returned=returned or None,
        guests=guests or None,
    )


def user_block(data: Dataset, first: int, stop: int) -> Dataset:
    """All that the data has of some users."""
    return replace(
        block_outline(data, first, stop),
        pairs=data.pairs.block(first, stop),
        unweighted=data.unweighted and data.unweighted.block(first, stop),
        events=data.events and _of_users(data.events, first, stop),
        untimed_rows=data.untimed_rows and _of_users(data.untimed_rows, first, stop),
    )


def sampled(block: Dataset, share: float) -> Dataset:
    """The block with about a share of its users and guests, whatever the blocks. The rest keep their ids."""

    def are_drawn(ids: Vocabulary) -> np.ndarray:
        return np.asarray(row_uniforms(np.array(ids.ids), 1, _SAMPLE_KEY)[:, 0] < share)

    def of_drawn(raw: RawRows | None) -> RawRows | None:
        return (raw and raw.where(are_drawn(raw.users)[raw.rows.users])) or None

    is_drawn, events, rows = are_drawn(block.users), block.events, block.untimed_rows
    return replace(
        block,
        pairs=block.pairs.where(np.repeat(is_drawn, block.pairs.user_degrees())),
        unweighted=None,
        events=events and events.where(is_drawn[events.users]).compacted(),
        untimed_rows=rows and rows.where(is_drawn[rows.users]).compacted(),
        returned=of_drawn(block.returned),
        guests=of_drawn(block.guests),
    )


def bulk_of(block: Dataset) -> Bulk:
    """What `joined` needs of a block. Its rows have the users' indices in the whole log."""
    rows = block.rows and replace(block.rows, users=block.rows.users + np.int32(first_user(block)))
    return block.pairs, None if block.unweighted is None else block.unweighted.values, rows


def joined(outline: Dataset, bulks: Sequence[Bulk]) -> Dataset:
    """The whole log, from the `bulk_of` each block. Spooled arrays stay in the spool."""
    all_pairs, all_values, all_rows = zip(*bulks, strict=True)
    pairs = stacked(all_pairs)
    unweighted = None if all_values[0] is None else pairs.with_values(concatenated(all_values))
    rows = None if all_rows[0] is None else joined_rows(all_rows)
    events, untimed_rows = (rows, None) if isinstance(rows, Events) else (None, rows)
    return replace(outline, pairs=pairs, unweighted=unweighted, events=events, untimed_rows=untimed_rows)


def stacked(blocks: Sequence[Pairs]) -> Pairs:
    """`Pairs.stacked`, in the spool."""
    indptr, indices, values = stacked_arrays([block.compressed() for block in blocks])
    return Pairs(indptr, indices, values, blocks[0].n_items)


def stacked_arrays(blocks: Sequence[Sequence[np.ndarray]]) -> list[np.ndarray]:
    """The same for blocks that are each the rows' offsets, and then any arrays of their entries."""
    offsets, *entries = zip(*blocks, strict=True)
    indptr = np.cumsum(np.concatenate([[0], *map(np.diff, offsets)]), dtype=np.int64)
    return [indptr, *map(concatenated, entries)]


def joined_rows(parts: Sequence[RowsT]) -> RowsT:
    """Rows that have the same columns, end to end."""
    arrays = {name: concatenated([part.arrays()[name] for part in parts]) for name in parts[0].arrays()}
    columns = {name: _joined_column([part.columns[name] for part in parts]) for name in parts[0].columns}
    return type(parts[0])(**arrays, columns=columns)


def _joined_column(parts: Sequence[EventColumn]) -> EventColumn:
    ids = Vocabulary.union(*(part.vocabulary for part in parts))
    indices = [Renumbering.between(part.vocabulary, ids).of(part.indices) for part in parts]
    return EventColumn(ids, concatenated(indices), parts[0].source)


def _of_users(rows: RowsT, first: int, stop: int) -> RowsT:
    """The rows of some users, who are numbered from 0."""
    own = rows.where((rows.users >= first) & (rows.users < stop)).compacted()
    return replace(own, users=own.users - np.int32(first))
