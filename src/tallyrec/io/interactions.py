"""Who consumed what, and how often."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias, cast

import numpy as np

from tallyrec.data.dataset import Dataset
from tallyrec.data.id_text import id_text
from tallyrec.data.table import Table
from tallyrec.data.values import ValueKind, given_ratings
from tallyrec.errors import DataError
from tallyrec.io.features import FeaturesLike, FeatureTable, read_features
from tallyrec.io.lists import Names, read_names
from tallyrec.io.logs import LogReader
from tallyrec.io.matrices import read_matrix
from tallyrec.io.options import ColumnChoice, ReadOptions, WeightsLike
from tallyrec.io.types import Frame, SparseMatrix, TableLike
from tallyrec.messages import listed

NamesLike: TypeAlias = Mapping[Any, object] | TableLike
"""Item names: a mapping or pandas Series of id to name, or a file or table with a column of each."""


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Interactions(Dataset):
    """Summed counts of users by items, with the ids they came with. It never changes.

    Make one with `tallyrec.read`, `from_frame`, `from_edges` or `from_matrix`.

    Attributes
    ----------
    users, items
        Their ``ids`` are the labels of the rows and columns of `to_scipy`, in ascending order.
    names
        Each item's name, or its id as text where it has none; None if no names were given.
    events
        The rows before summing, if they had times.
    contexts
        The context of each row, or None if none were read. ``contexts.vocabulary.ids`` lists them.
    event_weights
        The weight of each event type, or None if no types were read.
    is_graph
        Whether the users and the items are the nodes of one graph. Each edge is then two pairs.
    source
        How the data was read; ``source.describe()`` says it in one line.

    Examples
    --------
    >>> log
    Interactions(6 users, 6 items, 14 pairs, with times)
    >>> log.items.ids.tolist()
    ['beans', 'cups', 'filters', 'mill', 'pot', 'tea']
    """

    @classmethod
    def from_frame(
        cls,
        frame: Frame,
        *,
        user: ColumnChoice = None,
        item: ColumnChoice = None,
        value: ColumnChoice = None,
        value_kind: str | None = None,
        time: ColumnChoice = None,
        event: ColumnChoice = None,
        weights: WeightsLike | None = None,
        context: ColumnChoice = None,
        basket: ColumnChoice = None,
        decimal: str | None = None,
        date_order: str | None = None,
        drop_invalid: bool = False,
        literal_ids: bool = False,
    ) -> "Interactions":
        """Sum the rows of a table in memory. Columns with usual names are found without being named.

        Parameters
        ----------
        frame
            A pandas, Polars or Arrow table with a row for each interaction.
        user, item, value, time
            A column's name, or its number from 1. ``"none"`` reads no value, so each row counts 1, or no
            time.
        value_kind
            What the values measure, where their column's name does not say: ``"count"``, ``"quantity"`` or
            ``"rating"``.
        event, weights
            The column of event types, and a weight for each type, such as ``{"view": 1, "purchase": 5}``. A
            row counts its weight times its count. A weight of 0 drops a type, and a type without one is
            refused. Types that undo others, such as refunds, need none.
        context
            The column of contexts, such as a tag or a time of day, from which `PowerLawMF` learns.
        basket
            The column of each row's order or session, or ``"none"``. Without users, each basket is one.
        decimal
            The decimal mark of counts that are text: ``"."`` or ``","``.
        date_order
            The order within dates that are text: ``"dmy"``, ``"mdy"`` or ``"ymd"``.
        drop_invalid
            Drop and count the rows with a missing item or a bad count or time, rather than refuse them.
        literal_ids
            Take ids such as ``NA``, ``guest`` and ``0`` as they are written. A blank user is then invalid.

        Examples
        --------
        >>> import pandas
        >>> frame = pandas.DataFrame({"who": ["ana", "ana", "bo"], "what": ["tea", "tea", "cups"]})
        >>> tallyrec.Interactions.from_frame(frame, user="who", item="what")
        Interactions(2 users, 2 items, 2 pairs)
        """
        return LogReader(ReadOptions.among(locals())).read_frame(Interactions, frame)

    @classmethod
    def from_edges(
        cls,
        frame: Frame | SparseMatrix,
        *,
        user: ColumnChoice = None,
        item: ColumnChoice = None,
        value: ColumnChoice = None,
        time: ColumnChoice = None,
        event: ColumnChoice = None,
        weights: WeightsLike | None = None,
        decimal: str | None = None,
        date_order: str | None = None,
        drop_invalid: bool = False,
        literal_ids: bool = False,
    ) -> "Interactions":
        """An undirected graph, from a table with a row for each edge. Its nodes are both users and items.

        An edge listed once or both ways is one edge. A row that joins a node to itself is dropped.

        Parameters
        ----------
        frame
            A pandas, Polars or Arrow table with two columns of node ids. Or a square SciPy sparse adjacency
            matrix, whose row numbers are the ids; of the options, only ``drop_invalid`` applies to it.
        user, item
            The columns of the edge's two ends, by name or by number from 1. Their order does not matter.
        value, time, event, weights, decimal, date_order, drop_invalid, literal_ids
            As in `from_frame`.

        Examples
        --------
        >>> import pandas
        >>> frame = pandas.DataFrame({"source": ["ana", "bo", "bo"], "target": ["bo", "ana", "cy"]})
        >>> tallyrec.Interactions.from_edges(frame)
        Interactions(3 nodes, 2 edges)
        """
        if isinstance(frame, SparseMatrix):
            return read_matrix(Interactions, frame, drop_invalid=drop_invalid, edges=True)
        return LogReader(ReadOptions.among(locals(), edges=True)).read_frame(Interactions, frame)

    @classmethod
    def from_matrix(cls, matrix: SparseMatrix, *, drop_invalid: bool = False) -> "Interactions":
        """Copy a sparse matrix. Every row and column number is an id, even where it has no entry.

        Parameters
        ----------
        matrix
            A SciPy sparse matrix or array of counts, users by items. A negative entry is a return.
        drop_invalid
            Drop and count the entries that are not finite or too large, rather than refuse them.

        Examples
        --------
        >>> from scipy.sparse import csr_array
        >>> tallyrec.Interactions.from_matrix(csr_array([[2, 0, 0], [1, 3, 0]]))
        Interactions(2 users, 3 items, 3 pairs)
        """
        return read_matrix(Interactions, matrix, drop_invalid=drop_invalid)

    def with_names(self, names: NamesLike) -> "Interactions":
        """The same data with item names, which results then show beside the ids.

        Parameters
        ----------
        names
            A mapping of id to name, or a file or table with a column of each. Items that it leaves out keep
            the name they had. Of two names for one id, the first counts.

        Examples
        --------
        >>> log.with_names({"tea": "Green tea"}).names.tolist()
        ['beans', 'cups', 'filters', 'mill', 'pot', 'Green tea']
        """
        is_series = hasattr(names, "items") and getattr(names, "ndim", None) == 1
        if not isinstance(names, Mapping) and not is_series:
            names = read_names(names)
        if isinstance(names, Names):
            names = names.for_items(self.items)
        by_id = cast(Mapping[object, object], names)
        entries = [(id_, text) for id_, name in by_id.items() if (text := id_text(name))]
        ids = [id_ for id_, _ in entries]
        indices = self.items.indices(ids)
        if entries and indices.max() < 0:
            raise DataError(
                f"The names match no item: their ids are like {listed(ids[:3])}, "
                f"and the data's are like {listed(self.items.ids[:3].tolist())}."
            )
        column = np.array(self.items.texts() if self.names is None else self.names)
        # Backwards, so that an id's first name is written last.
        for index, (_, text) in zip(indices[::-1].tolist(), entries[::-1], strict=True):
            if index >= 0:
                column[index] = text
        column.flags.writeable = False
        return replace(self, item_table=replace(self.item_table, names=column))

    def with_item_features(
        self,
        item_features: FeaturesLike,
        *,
        id_column: str | int | None = None,
        encoding: str | None = None,
        decimal: str | None = None,
        date_order: str | None = None,
    ) -> Self:
        """The same data with item features, which splits keep and every fit takes.

        Parameters
        ----------
        item_features
            A file, table or dict with a row for each item. Its cells replace any that the same items had.
        id_column, encoding, decimal, date_order
            As in `FeatureTable`.

        Examples
        --------
        >>> import pandas as pd
        >>> items = pd.DataFrame({"item": ["tea", "pot"], "tags": ["drink|green", "china"]})
        >>> log.with_item_features(items)
        Interactions(6 users, 6 items, 14 pairs, with times, with item features)
        """
        if not isinstance(item_features, FeatureTable):
            item_features = FeatureTable(
                item_features, id_column=id_column, encoding=encoding, decimal=decimal, date_order=date_order
            )
        features = read_features(item_features, self)
        return replace(self, item_table=self.item_table.with_features(self.items, features))

    def with_user_features(self, user_features: FeaturesLike) -> Self:
        """The same data with a table of users, which splits keep and every fit takes.

        Parameters
        ----------
        user_features
            A file, table, dict or `FeatureTable` with a row for each user. Its cells replace any that the
            same users had.

        Examples
        --------
        >>> log.with_user_features({"user": ["ana", "bo"], "region": ["north", "south"]})
        Interactions(6 users, 6 items, 14 pairs, with times, with user features)
        """
        features = read_features(user_features, self, "user")
        return replace(self, user_table=self.user_table.with_features(self.users, features))

    def to_table(self) -> Table:
        """A row for each event, or without times for each pair.

        The columns are ``user``, ``item`` and ``value``, and any of ``time``, ``event``, ``basket`` and
        ``context``. Times are in UTC.

        Examples
        --------
        >>> log.to_table().columns
        ['user', 'item', 'value', 'time']
        """
        pairs, events = self.pairs, self.events
        users, items, values = (
            (events.users, events.items, events.values)
            if events
            else (pairs.pair_users(), pairs.indices, pairs.values)
        )
        values = given_ratings(values) if self.value_kind is ValueKind.RATING else values
        columns = {"user": self.users.ids[users], "item": self.items.ids[items], "value": values}
        if events:
            columns["time"] = np.rint(events.times * 1e6).astype("datetime64[us]")
            columns |= {name: each.vocabulary.ids[each.indices] for name, each in events.columns.items()}
        return Table(columns)
