"""From a log's values to the strengths of liking that a model learns from.

A count is a strength as it stands. A quantity is measured against its item's usual one, so that no unit makes
an item popular. A low rating has no strength: its pair is *disliked*, and only keeps the item out of lists.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from tallyrec.data.dataset import Dataset, DatasetT, latest_time, with_rows
from tallyrec.data.events import MAX_VALUE, Events, places_in, sum_pairs
from tallyrec.data.pairs import Pairs
from tallyrec.data.recency import weighted
from tallyrec.data.scales import RatingScale, are_in_own_units, log_sums, look_like_ratings, usual_quantities
from tallyrec.data.side_table import SideTable
from tallyrec.data.team import ALONE, Team
from tallyrec.data.values import UNRATED, ValueKind, given_ratings, held_ratings, rated_pairs
from tallyrec.data.vocabulary import Vocabulary

_MIN_STRENGTH = 1e-30


class LikedRows(NamedTuple):
    """Pairs and any events behind them, parted by liking."""

    pairs: Pairs  # the liked ones, with strengths as values
    events: Events | None  # of those pairs
    disliked: Pairs | None  # None if there are none


@dataclass(frozen=True, eq=False)
class Liking:
    """The strength that each value of one log stands for. By default, the value itself."""

    units: np.ndarray | None = None  # of quantities: each item's usual one, or NaN if nobody has the item
    scale: RatingScale | None = None  # of ratings

    @classmethod
    def of(cls, data: Dataset, drops_low_ratings: bool = True, team: Team = ALONE) -> "Liking":
        """The liking that the data's values show. Unless it ``drops_low_ratings``, a rating is a count."""
        kind = data.value_kind
        if kind is ValueKind.COUNT or data.is_graph:
            return cls()
        if kind is ValueKind.RATING and not drops_low_ratings:
            return cls(scale=RatingScale.of_counts())
        pairs = undecayed_pairs(data)
        if kind is ValueKind.RATING or (
            kind is ValueKind.UNSTATED and drops_low_ratings and look_like_ratings(pairs.values, team)
        ):
            return cls(scale=RatingScale.of(given_ratings(_rated(pairs, data.events).values), team))
        sums = team.all_sum(log_sums(pairs))
        is_quantity = kind is ValueKind.QUANTITY or are_in_own_units(sums)
        return cls(units=usual_quantities(sums)) if is_quantity else cls()

    @property
    def takes_values_as_counts(self) -> bool:
        return self.units is None and self.scale is None

    def with_values(self, log: DatasetT, items: Vocabulary) -> DatasetT:
        """Another ``log``, in which any events without values have the ordinary ones of these ``items``."""
        if self.takes_values_as_counts or has_values(log):
            return log
        ordinary = self.held(items.indices(log.items.ids), np.full(log.n_items, np.nan, np.float32))
        pairs = log.pairs.with_values(log.pairs.values * ordinary[log.pairs.indices])
        events = log.events and replace(log.events, values=log.events.values * ordinary[log.events.items])
        return replace(log, pairs=pairs, events=events)

    def for_events_of(self, data: Dataset) -> "Liking":
        """The liking in which an item's usual quantity is that of an event of the data, not of a pair."""
        events = data.events or (data.recent and data.recent.events)
        if self.units is None or not isinstance(events, Events):
            return self
        as_one_user = Pairs(np.array([0, len(events)]), events.items, events.values, data.n_items)
        return replace(self, units=usual_quantities(log_sums(as_one_user)))

    def held(self, items: np.ndarray, values: np.ndarray) -> np.ndarray:
        """A caller's values as the log would hold them. NaN becomes the value of an ordinary event."""
        if self.scale is not None:
            return np.where(np.isnan(values), UNRATED, held_ratings(values))
        usual = 1 if self.units is None else np.where(items >= 0, np.nan_to_num(self.units[items], nan=1), 1)
        return np.where(np.isnan(values), usual, values)

    def strengths(self, items: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The strength of each item's value, which is 0 for a low rating."""
        if self.scale is not None:
            return self.scale.strengths(given_ratings(values))
        if self.units is None:
            return values
        relative = np.nan_to_num(values / self.units[items], nan=1, copy=False)
        return _rounded(np.clip(relative, _MIN_STRENGTH, MAX_VALUE, out=relative))

    def of_pairs(self, pairs: Pairs) -> Pairs:
        """The liked pairs, with their strengths."""
        return self.of_rows(pairs, None).pairs

    def of_rows(self, pairs: Pairs, events: Events | None) -> LikedRows:
        """Part the rows by liking. Of a pair's several ratings, the latest says whether it is liked."""
        if self.takes_values_as_counts:
            return LikedRows(pairs, events, None)
        current = pairs if self.scale is None else _rated(pairs, events)
        strengths = self.strengths(current.indices, current.values)
        liked, disliked = current.with_values(strengths), None
        if not strengths.all():
            liked, disliked = liked.where(strengths > 0), current.where(strengths == 0)
        if events is None:
            return LikedRows(liked, None, disliked)
        events = replace(events, values=self.strengths(events.items, events.values))
        if self.scale is not None:
            events = events.where((events.values > 0) & (strengths > 0)[places_in(pairs, events)])
            liked = sum_pairs(events.users, events.items, events.values, pairs.shape)
        return LikedRows(liked, events, disliked)

    def liked(self, log: DatasetT) -> DatasetT:
        """Any log without its disliked pairs, such as a test log. It keeps its ids and its values."""
        if self.scale is None or not has_values(log):
            return log
        disliked = self.of_rows(log.pairs, log.events).disliked
        if disliked is None:
            return log
        is_kept = ~log.pairs.are_in(disliked)
        rows = log.rows and log.rows.where(is_kept[places_in(log.pairs, log.rows)])
        return with_rows(replace(log, pairs=log.pairs.where(is_kept)), rows)


AS_COUNTS = Liking()


class LikedLog(NamedTuple):
    """A log as a model learns from it."""

    liking: Liking
    data: Dataset  # with the log's ids, its liked pairs and their strengths
    disliked: Pairs | None


_liked_logs: WeakKeyDictionary[Dataset, dict[tuple[bool, float | None], LikedLog | None]] = (
    WeakKeyDictionary()
)


def liked_log(data: Dataset, drops_low_ratings: bool = True, half_life: float | None = None) -> LikedLog:
    """The data by its own `Liking`, worked out once. ``half_life`` is the one that its pairs have had."""
    known = _liked_logs.setdefault(data, {})
    key = drops_low_ratings, half_life
    if key not in known:
        liking = Liking.of(data, drops_low_ratings)
        # Data that stays as it is gets None, because a cached result must not keep its key alive.
        known[key] = None if liking.takes_values_as_counts else changed_log(data, liking, half_life)
    return known[key] or LikedLog(AS_COUNTS, data, None)


def has_values(log: Dataset) -> bool:
    """Whether the log has a column of values, or is a matrix that holds more than ones."""
    columns = log.reading.columns
    return "value" in columns if columns else bool((log.pairs.values != 1).any())


def undecayed_pairs(data: Dataset) -> Pairs:
    """The pairs as they are without a half-life."""
    events = data.events
    if events is None:
        return data.unweighted or data.pairs
    return sum_pairs(events.users, events.items, events.values, data.pairs.shape)


def rated_again(rows: LikedRows, disliked: Pairs | None) -> LikedRows:
    """Let later verdicts prevail. ``rows`` have the old and the new likings, and only the old dislikes."""
    pairs, events, earlier = rows
    if disliked is not None:
        is_kept = ~pairs.are_in(disliked)
        events = events and events.where(is_kept[places_in(pairs, events)])
        pairs = pairs.where(is_kept)
    if earlier is None:
        return LikedRows(pairs, events, disliked)
    earlier = earlier.where(~earlier.are_in(pairs))
    if disliked is not None:
        earlier = joined(earlier.where(~earlier.are_in(disliked)), disliked)
    return LikedRows(pairs, events, earlier)


def joined(pairs: Pairs, others: Pairs) -> Pairs:
    """The pairs of two matrices of one shape that have none in common."""
    order = np.argsort(np.append(pairs.cells(pairs.n_items), others.cells(pairs.n_items)), kind="stable")
    indices, values = np.append(pairs.indices, others.indices), np.append(pairs.values, others.values)
    return Pairs(pairs.indptr + others.indptr, indices[order], values[order], pairs.n_items)


def changed_log(data: Dataset, liking: Liking, half_life: float | None) -> LikedLog:
    """`liked_log` for a given liking, which does not take values as counts."""
    liked = replace(data, unweighted=None, recent=None)
    if liking.scale is None:  # a unit divides a decayed quantity as it does any other
        pairs, events, _ = liking.of_rows(data.pairs, data.events)
        return LikedLog(liking, replace(liked, pairs=pairs, events=events), None)
    rated = undecayed_pairs(data)
    pairs, events, disliked = liking.of_rows(rated, data.events)
    is_liked = rated.are_in(pairs)
    liked = replace(liked, pairs=pairs, events=events)
    if events is not None:
        liked = weighted(liked, half_life, latest_time(data))
    elif half_life is not None:
        fading = (data.pairs.values / rated.values)[is_liked]
        liked = replace(liked, pairs=pairs.with_values(pairs.values * fading))
    if (rows := data.untimed_rows) is not None:
        liked = replace(liked, untimed_rows=rows.where(is_liked[places_in(rated, rows)]))
    if disliked is not None:
        table = without_panned(data.item_table, pairs.item_degrees(), disliked.item_degrees())
        liked = replace(liked, item_table=table)
    return LikedLog(liking, liked, disliked)


def without_panned(table: SideTable, n_likes: np.ndarray, n_dislikes: np.ndarray) -> SideTable:
    """The table without the features of mostly disliked items, which would pass for promising new ones."""
    return table.without_features_of(n_dislikes > n_likes)


def _rounded(strengths: np.ndarray) -> np.ndarray:
    """Round to 12 significant bits, so that a change of unit does not even move the last one."""
    fractions, exponents = np.frexp(strengths)
    return np.asarray(np.ldexp(np.rint(fractions * 2**12), exponents - 12), np.float32)


def _rated(pairs: Pairs, events: Events | None) -> Pairs:
    """The same pairs, each with its one rating."""
    if events is None:
        return pairs
    return rated_pairs(events.users, events.items, events.values, pairs.shape, events.times)
