"""From the rules as a caller gives them, by ids and column names, to `Rules`."""

from collections.abc import Iterable, Mapping, Sized
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np

from tallyrec.data.dataset import Dataset
from tallyrec.data.events import sum_pairs
from tallyrec.data.pairs import Pairs
from tallyrec.data.vocabulary import Ids, Vocabulary
from tallyrec.errors import DataError, SettingsError
from tallyrec.io.interactions import Interactions
from tallyrec.io.types import Frame
from tallyrec.messages import counted, listed, option, shown
from tallyrec.query.arguments import Boost, FilterLike
from tallyrec.query.column_rules import ColumnRules, checked_factor
from tallyrec.query.declarations import RecommendFor
from tallyrec.query.ids import filter_indices, find, id_list, refuse_file
from tallyrec.query.list_requests import AudienceRequest, ItemListRequest, ListRequest, PersonalListRequest
from tallyrec.query.notes import Notes
from tallyrec.query.rankings import page_of
from tallyrec.query.rules import PerList, Rules, Seen


class _ListIds(NamedTuple):
    """The ids on the two sides of a request's lists."""

    owner: str  # "user", "query" or "item"
    entry: str  # "item" or "user"
    owners: np.ndarray  # the id of each list's owner
    known_owners: Vocabulary | None  # the model's ids of that kind, unless the owners are outsiders
    entries: Vocabulary

    def are_owners(self, ids: list[object]) -> np.ndarray:
        """Mark the ids that have a list in this call, or could have one in another."""
        marks = np.zeros(len(ids), bool) if self.known_owners is None else self.known_owners.indices(ids) >= 0
        return marks if marks.all() else marks | (Vocabulary.of(self.owners).indices(ids) >= 0)


def rules_of(
    request: ListRequest, data: Dataset, owners: np.ndarray, indices: np.ndarray, notes: Notes
) -> Rules:
    """Check a request's rules, and line them up with the lists of ``owners``, at these ``indices`` or -1."""
    known_owners = data.users if request.owner == "user" else data.items
    ids = _ListIds(
        request.owner or "user",
        request.entry,
        owners,
        None if isinstance(request, RecommendFor) else known_owners,
        data.users if request.entry == "user" else data.items,
    )
    columns = ColumnRules(data, request.entry, notes)
    passes = None if request.where is None else columns.matching(request.where)
    caps = quotas = None
    if isinstance(request, ItemListRequest):
        caps = None if request.at_most is None else columns.caps(request.at_most)
        if request.at_least is not None:
            quotas = columns.quotas(request.at_least, *page_of(request))
    per_list: dict[str, PerList] = {}
    for keyword, given in (("allow", request.allow), ("deny", request.deny)):
        if given is None:
            continue
        chosen = _FilterReader(keyword, ids, notes).read(given)
        if isinstance(chosen, PerList):
            per_list[keyword] = chosen
        else:
            kept = np.full(len(ids.entries) + 1, keyword == "deny")  # unknown ids land in the extra place
            kept[chosen] = keyword == "allow"
            passes = kept[:-1] if passes is None else passes & kept[:-1]
    boosts = None if request.boost is None else _boosts(request.boost, ids, columns)
    rules = Rules(passes, per_list.get("allow"), per_list.get("deny"), caps, boosts, _seen(request), quotas)
    return rules.without_own_items(data, indices)


def _seen(request: ListRequest) -> Seen:
    if not isinstance(request, (PersonalListRequest, AudienceRequest)):
        return Seen.EXCLUDE
    if request.only_seen:
        return Seen.ONLY
    return Seen.KEEP if request.keep_seen else Seen.EXCLUDE


@dataclass(frozen=True)
class _FilterReader:
    """Reads ``allow`` or ``deny``. The form of the argument says what it binds, whatever ids it holds."""

    keyword: str
    ids: _ListIds
    notes: Notes

    def read(self, given: FilterLike) -> np.ndarray | PerList:
        """The indices that hold for all lists, or each list's own."""
        is_table = len(getattr(given, "columns", ())) > 1
        if (is_table or isinstance(given, Mapping)) and isinstance(given, Sized) and len(given) == 0:
            n_lists = len(self.ids.owners)
            return PerList(Pairs.empty(n_lists, len(self.ids.entries)), np.zeros(n_lists, bool))
        if isinstance(given, Mapping):
            return self._of_mapping(given)
        if isinstance(given, Dataset):
            return self._of_log(given)
        if is_table:
            return self._of_table(cast(Frame, given))
        refuse_file(self.ids.entries, given)
        return self._indices(id_list(cast(Ids, given)))

    def _of_mapping(self, mapping: Mapping[object, Ids | None]) -> PerList:
        """Only the entries of the lists that are asked for are read. None sets no rule."""
        self._check_gives_lists(mapping)
        owners, codes = Vocabulary.encode(list(mapping))
        if (codes < 0).any():
            raise DataError(f"{option(self.keyword)} has a blank in the place of an id among its keys.")
        has_rule = np.array([entries is not None for entries in mapping.values()])
        is_asked = has_rule & np.isin(codes, owners.indices(self.ids.owners))
        lists = [entries for entries, asked in zip(mapping.values(), is_asked.tolist(), strict=True) if asked]
        vectors = [id_list(cast(Ids, entries)) for entries in lists]
        rows = np.repeat(codes[is_asked], [len(vector) for vector in vectors])
        columns = self._indices(id_list([id_ for vector in vectors for id_ in vector]))
        found = self._lined_up(owners, self._known_pairs(rows, columns, len(owners)))
        return found._replace(is_named=np.isin(owners.indices(self.ids.owners), codes[has_rule]))

    def _check_gives_lists(self, mapping: Mapping[object, Ids | None]) -> None:
        """Refuse a history or a catalogue, whose items could pass for owners."""
        given = [entries for entries in mapping.values() if entries is not None]
        if not given or any(
            isinstance(each, str | Mapping) or not isinstance(each, Iterable) for each in given
        ):
            raise DataError(
                f"A mapping in {option(self.keyword)} must give a {self.ids.owner} a list, even of one id.",
                "To use its keys as ids, pass list(mapping).",
            )

    def _of_table(self, table: Frame) -> PerList:
        ids = self.ids
        owner = "query" if ids.owner == "query" else None
        try:
            log = Interactions.from_frame(table, user=owner, value="none", time="none", event="none")
        except DataError as error:  # whose remedy names keywords that no query has
            raise DataError(
                error.finding,
                f"{option(self.keyword)} takes one column of ids, such as table[{ids.entry!r}], or a table "
                f"with the columns {ids.owner} and {ids.entry}.",
            ) from None
        return self._of_log(log)

    def _of_log(self, log: Dataset) -> PerList:
        owners, entries, pairs = log.users, log.items, log.pairs
        if self.ids.owner == "item":
            owners, entries, pairs = entries, owners, pairs.transposed()
        if entries is not self.ids.entries:
            columns = self._indices(entries.ids)[pairs.indices]
            pairs = self._known_pairs(pairs.pair_users(), columns, len(owners))
        return self._lined_up(owners, pairs)

    def _indices(self, entries: np.ndarray) -> np.ndarray:
        return filter_indices(self.ids.entries, entries, self.keyword, self.notes)

    def _known_pairs(self, rows: np.ndarray, columns: np.ndarray, n_rows: int) -> Pairs:
        known = columns >= 0
        ones = np.ones(np.count_nonzero(known), np.float32)
        return sum_pairs(rows[known], columns[known], ones, (n_rows, len(self.ids.entries)))

    def _lined_up(self, owners: Vocabulary, pairs: Pairs) -> PerList:
        """Each list's row of ``pairs``, which has one for each of ``owners``."""
        ids = self.ids
        rows = owners.indices(ids.owners)
        is_named = rows >= 0
        if np.count_nonzero(np.bincount(rows[is_named])) < len(owners):
            strangers = owners.ids[~ids.are_owners(owners.ids.tolist())].tolist()
            if strangers:
                whose = "history" if ids.known_owners is None else "user" if ids.owner == "user" else "item"
                self.notes.notices.append(
                    f"{option(self.keyword)} has {counted(len(strangers), 'list')} for no known {whose}, "
                    f"which changed nothing: {listed(strangers, 5)}."
                )
        return PerList(pairs.take_or_empty(rows), is_named)


def _boosts(boost: Boost, ids: _ListIds, columns: ColumnRules) -> np.ndarray | None:
    """A factor for each entry, or None if nothing is boosted. A key that holds a mapping names a column."""
    boost = _series_as_mapping(boost)
    if not isinstance(boost, Mapping):
        raise SettingsError(
            f"{option('boost')} takes a mapping of {ids.entry} to factor, not {shown(boost)}."
        )
    if not boost:
        return None
    boosts = np.ones(len(ids.entries) + 1)  # unknown ids land in the extra place
    by_id = {
        id_: checked_factor(id_, factor) for id_, factor in boost.items() if not hasattr(factor, "items")
    }
    if by_id:
        boosted = id_list(list(by_id))
        indices = find(ids.entries, boosted)
        if unknown := boosted[indices < 0].tolist():
            columns.notes.add_unknown(unknown)
            count = counted(len(unknown), ids.entry)
            columns.notes.notices.append(
                f"{option('boost')} names {count} that the model does not have: {listed(unknown, 5)}."
            )
        boosts[indices] = list(by_id.values())
    for name in [name for name in boost if name not in by_id]:
        columns.apply_boosts(name, _series_as_mapping(cast(Boost, boost[name])), boosts)
    return boosts[:-1]


def _series_as_mapping(given: Boost) -> Boost:
    """A pandas Series as a mapping from its index, and anything else as it is."""
    return dict(given.items()) if getattr(given, "ndim", None) == 1 and hasattr(given, "items") else given
