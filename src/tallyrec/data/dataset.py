"""The one object that carries data from the reader, through the fit, into the fitted model."""

from collections.abc import Collection, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from tallyrec.data.contexts import CONTEXT, Contexts
from tallyrec.data.event_rows import BASKET, EVENT_TYPE, OPTIONAL_COLUMNS, EventColumn, EventRows
from tallyrec.data.event_weights import EventWeights
from tallyrec.data.events import Events
from tallyrec.data.pairs import Pairs
from tallyrec.data.raw_rows import RawRows
from tallyrec.data.reading import Reading
from tallyrec.data.recent import RecentEvents
from tallyrec.data.removed import Removed
from tallyrec.data.renumbering import Renumbering, moved_pairs
from tallyrec.data.returns import settled
from tallyrec.data.side_table import SideTable
from tallyrec.data.source import Source
from tallyrec.data.summary import iso_time, summary_of_counts
from tallyrec.data.values import ValueKind, given_ratings, rated_pairs
from tallyrec.data.vocabulary import Vocabulary
from tallyrec.errors import DataError
from tallyrec.messages import counted

if TYPE_CHECKING:
    from scipy.sparse import csr_array

DatasetT = TypeVar("DatasetT", bound="Dataset")


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Ids, summed pairs, a table for each side, and events with named columns. It never changes.

    Users hold the subclass `tallyrec.Interactions`, which adds the constructors that read frames and files.
    """

    users: Vocabulary
    items: Vocabulary
    pairs: Pairs
    _: KW_ONLY
    user_table: SideTable = field(default_factory=SideTable)
    item_table: SideTable = field(default_factory=SideTable)
    events: Events | None = None
    untimed_rows: EventRows | None = None  # the distinct rows, if there are event columns but no events
    source: Source | None = None
    last_time: float | None = None  # of a model's data: its `latest_time`
    reading: Reading = field(default_factory=Reading)  # of the first log, kept for reading later ones
    returned: RawRows | None = None  # every row of each pair that has a return; see `data.returns`
    guests: RawRows | None = None  # the rows of guests' baskets, whose ids stand in the users' place
    removed: Removed = field(default_factory=Removed)
    untimed_updates: RawRows | None = None  # what the newest added, with each one's number as the time
    recent: RecentEvents | None = None  # of a model's data that has times but no `events`
    unweighted: Pairs | None = None  # of the same: the counts before a half-life
    is_graph: bool = False  # the users and the items are the same nodes; see `data.graph`

    def __post_init__(self) -> None:
        if self.pairs.shape != (len(self.users), len(self.items)):
            raise DataError(f"A matrix of shape {self.pairs.shape} needs as many user and item ids.")
        if self.names is not None and len(self.names) != len(self.items):
            raise DataError(f"There are {len(self.names):,} names for {len(self.items):,} items.")

    @property
    def n_users(self) -> int:
        """The number of users."""
        return self.pairs.n_users

    @property
    def n_items(self) -> int:
        """The number of items."""
        return self.pairs.n_items

    @property
    def n_pairs(self) -> int:
        """The number of distinct pairs of a user and an item."""
        return self.pairs.n_pairs

    @property
    def names(self) -> np.ndarray | None:
        """Each item's name, or its id as text where it has none. None if no names were given."""
        return self.item_table.names

    @property
    def value_kind(self) -> ValueKind:
        """What the values measure."""
        return self.reading.value_kind

    @property
    def event_weights(self) -> EventWeights | None:
        """The weight of each event type, which the counts include."""
        return self.reading.weights

    @property
    def rows(self) -> EventRows | None:
        """The events, or else the untimed rows. Their users and items are exactly the pairs."""
        return self.untimed_rows if self.events is None else self.events

    @property
    def event_columns(self) -> Mapping[str, EventColumn]:
        """The named columns of `rows` that a model may learn from."""
        columns = {} if self.rows is None else self.rows.columns
        return {name: column for name, column in columns.items() if name not in OPTIONAL_COLUMNS}

    @property
    def contexts(self) -> Contexts | None:
        """The context of each row, or None if none were read."""
        if self.rows is None or (column := self.rows.columns.get(CONTEXT)) is None:
            return None
        return Contexts(column.vocabulary, self.rows.users, self.rows.items, column.indices)

    def to_scipy(self) -> "csr_array":
        """A copy of the counts, whose rows follow ``users.ids`` and whose columns follow ``items.ids``.

        In a log of ratings, each pair has its latest rating, or NaN if it has none.

        Examples
        --------
        >>> log.to_scipy().shape
        (6, 6)
        """
        if self.value_kind is not ValueKind.RATING:
            return self.pairs.to_scipy()
        pairs, events = self.pairs, self.events
        if events is not None:
            pairs = rated_pairs(events.users, events.items, events.values, pairs.shape, events.times)
        return pairs.with_values(given_ratings(pairs.values)).to_scipy()

    def summary(self) -> dict[str, object]:
        """Size, shape and origin, as a dict that is ready for JSON.

        ``overdispersion`` is the variance of the pairs' counts over their mean; Poisson counts stay below 1.

        Examples
        --------
        >>> summary = log.summary()
        >>> summary["pairs"], summary["total"], summary["last_time"]
        (14, 36, '2024-01-21T00:00:00+00:00')
        """
        summary = summary_of_counts(self.pairs)
        if self.is_graph:
            summary["edges"] = n_edges(self)
        if self.rows is not None and CONTEXT in self.rows.columns:
            summary["contexts"] = len(self.rows.columns[CONTEXT].vocabulary)
            summary["triples"] = len(self.rows.with_only([CONTEXT]).distinct())
        if self.names is not None:
            summary["named_items"] = int(np.count_nonzero(self.names != self.items.texts()))
        if (features := self.item_table.features) is not None:
            summary["featured_items"] = len(features.vocabulary)
            summary["item_features"] = {name: column.kind.value for name, column in features.columns.items()}
        if (features := self.user_table.features) is not None:
            summary["featured_users"] = len(features.vocabulary)
            summary["user_features"] = {name: column.kind.value for name, column in features.columns.items()}
        if self.events:
            summary["first_time"] = iso_time(self.events.times.min())
            summary["last_time"] = iso_time(self.events.times.max())
        return {**summary, **self.source.summary()} if self.source else summary

    def __repr__(self) -> str:
        counts = sizes(self) | {name: len(column.vocabulary) for name, column in self.event_columns.items()}
        phrases = [counted(size, noun) for noun, size in counts.items()]
        extras = {
            "names": self.names,
            "times": self.events,
            "item features": self.item_table.features,
            "user features": self.user_table.features,
        }
        phrases += [f"with {name}" for name, extra in extras.items() if extra is not None]
        return f"{type(self).__name__}({', '.join(phrases)})"


def n_edges(data: Dataset) -> int:
    """The number of pairs, counting the two directions of a graph's edge once."""
    return data.n_pairs // 2 if data.is_graph else data.n_pairs


def sizes(data: Dataset) -> dict[str, int]:
    """The numbers of users, items and pairs, or of a graph's nodes and edges, by their singular nouns."""
    if data.is_graph:
        return {"node": data.n_users, "edge": n_edges(data)}
    return {"user": data.n_users, "item": data.n_items, "pair": data.n_pairs}


def own_items(data: Dataset, users: np.ndarray) -> np.ndarray | None:
    """The index of the item that each of these users is, or None if users are not items. -1 stays -1."""
    return users if data.is_graph else None


def left_out(data: Dataset, users: np.ndarray, seen: Pairs | None = None) -> Pairs:
    """The pairs that these users' lists must leave out: their rows of any ``seen``, and `own_items`."""
    seen = Pairs.empty(len(users), data.n_items) if seen is None else seen
    own = own_items(data, users)
    return seen if own is None else seen.with_items(own)


def pairs_with_own_items(data: Dataset) -> Pairs:
    """All the pairs, and one of each user with any item that the user is."""
    return left_out(data, np.arange(data.n_users), data.pairs)


def with_rows(data: DatasetT, rows: EventRows | None) -> DatasetT:
    """The data with other rows for the same pairs. Untimed ones are kept only for their columns."""
    if isinstance(rows, Events):
        return replace(data, events=rows, untimed_rows=None)
    rows = rows and rows.without(EVENT_TYPE)
    if rows and len(rows.columns) > 1:  # baskets would multiply the distinct rows of the other columns
        rows = rows.without(BASKET)
    return replace(data, events=None, untimed_rows=rows.distinct() if rows and rows.columns else None)


def with_only_columns(data: DatasetT, names: Collection[str]) -> DatasetT:
    """The data without the event columns that are not named."""
    if data.rows is None or all(name in names for name in data.event_columns):
        return data
    names = {*names, *OPTIONAL_COLUMNS}
    recent, returned = data.recent, data.returned
    data = replace(
        data,
        recent=recent and replace(recent, events=recent.events.with_only(names)),
        returned=returned and replace(returned, rows=returned.rows.with_only(names)),
    )
    return with_rows(data, None if data.rows is None else data.rows.with_only(names))


def with_ids(data: DatasetT, users: Renumbering, items: Renumbering) -> DatasetT:
    """The data with other ids. A dropped id takes its pairs and events along, and a new one has none."""
    result = replace(
        data,
        users=users.new,
        items=items.new,
        pairs=moved_pairs(data.pairs, users, items),
        unweighted=data.unweighted and moved_pairs(data.unweighted, users, items),
        recent=data.recent and replace(data.recent, events=data.recent.events.moved(users, items)),
        user_table=data.user_table.moved(users),
        item_table=data.item_table.moved(items),
    )
    return result if data.rows is None else with_rows(result, data.rows.moved(users, items))


def latest_time(data: Dataset) -> float | None:
    """The data's `present`, in seconds since 1970, or None if it had no times."""
    if data.last_time is None and data.events:
        return data.events.present
    return data.last_time


def has_times(data: Dataset) -> bool:
    """Whether the data was read with times, even if it has kept no event."""
    return data.events is not None or data.last_time is not None


def without_events(data: DatasetT) -> DatasetT:
    """The data with no time but its `latest_time`, for a model that needs no more. Event columns stay."""
    if data.events is None:
        return data
    return with_rows(replace(data, last_time=latest_time(data)), data.events.without_times().without(BASKET))


def with_every_featured_item(data: DatasetT) -> DatasetT:
    """The data with the items that have only features, as items without pairs.

    A graph gains none, since each of its items must be a user.
    """
    features = None if data.is_graph else data.item_table.features
    if features is None or np.count_nonzero(featured(data)) == len(features.vocabulary):
        return data
    return _with_more_items(data, features.vocabulary)


def with_guests_items(data: DatasetT) -> DatasetT:
    """The data with the items that only guests have kept, as items without pairs."""
    if data.guests is None:
        return data
    kept = data.guests.items.take(settled(data.guests.rows)[0].items)
    return data if (data.items.indices(kept.ids) >= 0).all() else _with_more_items(data, kept)


def _with_more_items(data: DatasetT, more: Vocabulary) -> DatasetT:
    items = Renumbering.between(data.items, data.items.joined(more))
    return with_ids(data, Renumbering.unchanged(data.users), items)


def featured(data: Dataset) -> np.ndarray:
    """Mark the items that have a row of features."""
    table = data.item_table
    return np.zeros(data.n_items, bool) if table.features is None else table.feature_rows >= 0
