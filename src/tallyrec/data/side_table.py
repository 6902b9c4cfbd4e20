"""What is known about the users, or about the items, besides their events."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from tallyrec.data.column_index import ColumnIndex
from tallyrec.data.features import FeatureColumn, Features
from tallyrec.data.pairs import Pairs
from tallyrec.data.renumbering import Renumbering
from tallyrec.data.tokens import tokenized
from tallyrec.data.vocabulary import Vocabulary


@dataclass(frozen=True, eq=False)
class SideTable:
    """The names and the features of one side's ids, in index order. Either may be absent."""

    names: np.ndarray | None = None  # an id without a name has itself, as text
    features: Features | None = None  # the caller's whole table, which may have rows for other ids too
    feature_rows: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # each id's, or -1

    def with_features(self, ids: Vocabulary, new: Features | None) -> "SideTable":
        """The table of ``ids``, with the rows of ``new`` added or put in place of the same ids' rows.

        The features name each id that has no name, or that has its name from them.
        """
        old = self.features
        features = old.updated(new) if old and new else old or new
        if features is None:
            return self
        rows = features.vocabulary.indices(ids.ids)
        offered = features.names(rows)
        if offered is None:
            return SideTable(self.names, features, rows)
        names = ids.texts() if self.names is None else self.names
        is_open = names == ids.texts()
        if old and new and old.name_column is not None:
            is_open |= names == old.names(old.vocabulary.indices(ids.ids))
        offered = np.where(offered == "", ids.texts(), offered)
        return SideTable(np.where(is_open, offered, names), features, rows)

    def moved(self, change: Renumbering) -> "SideTable":
        """The table of the new ids. The features keep all their rows."""
        if np.count_nonzero(change.kept) == len(change.new) and change.keeps_order:
            names = None if self.names is None else self.names[change.kept]
            rows = self.feature_rows if self.features is None else self.feature_rows[change.kept]
            return SideTable(names, self.features, rows)
        return self.joined(change, SideTable(), change)

    def joined(self, change: Renumbering, later: "SideTable", later_change: Renumbering) -> "SideTable":
        """The table of the ids that both changes lead to. The ``later`` names and features count most."""
        names = None
        for table, own in ((self, change), (later, later_change)):
            if table.names is not None:
                names = np.array(change.new.texts()) if names is None else names
                is_named = own.kept & (table.names != own.old.texts())
                names[own.places[is_named]] = table.names[is_named]
        return replace(self, names=names).with_features(change.new, later.features)

    def without_features_of(self, marked: np.ndarray) -> "SideTable":
        """The table with the marked ids' rows deleted from the features."""
        if self.features is None:
            return self
        all_rows = np.arange(len(self.features.vocabulary))
        change = Renumbering.keeping(self.features.vocabulary, ~np.isin(all_rows, self.feature_rows[marked]))
        rows = np.append(change.places, -1)[self.feature_rows]
        return SideTable(self.names, self.features.where(change.kept), rows)

    def feature_columns(self) -> dict[str, FeatureColumn]:
        """Each feature with a cell for each id, which is blank for an id without a row."""
        columns = {} if self.features is None else self.features.columns
        return {name: column.take(self.feature_rows) for name, column in columns.items()}

    def index(self, name: str) -> ColumnIndex:
        """One feature, arranged for rules. Built on first use; threads that race build equal ones."""
        if name not in self._indexes:
            assert self.features is not None
            self._indexes[name] = ColumnIndex.of(self.features.columns[name].take(self.feature_rows))
        return self._indexes[name]

    @cached_property
    def tokens(self) -> Pairs | None:
        """Ids by tokens, numbered afresh for each table and with values of 1. None if no id has a feature."""
        tokens = tokenized(self.feature_columns(), len(self.feature_rows))
        return None if tokens is None else tokens.pairs

    @cached_property
    def _indexes(self) -> dict[str, ColumnIndex]:
        return {}
